//! One network that runs both ways, beside one that only classifies.

use backburn::{DefaultBackend as B, Result, data::Split, pc::*};
use burn::prelude::*;

use crate::common::{images::Sheet, print};

pub fn run(data: &Split, fit: &FitConfig, judge: &KppcNetwork<B>, device: &Device<B>) -> Result<Vec<Sheet>> {
    let train = |name: &str, network: KppcNetworkConfig| {
        let mut trainer = Trainer::<B>::new(network.with_seed(fit.seed).init(device)?)?;
        trainer.set_inference(InferenceConfig::new().with_steps(8))?;
        trainer.fit(&data.train, None, fit, |_| Ok(()))?;
        let accuracy = trainer.network().evaluate(&data.test)?.accuracy.unwrap_or(0.0);
        print(format!("accuracy of the {name} network: {:.2}%", 100.0 * accuracy)).map(|()| trainer)
    };
    let classes = data.train.d_target();
    let network = KppcNetworkConfig::from_sizes(&[data.train.d_input(), 128, 128, classes]);
    train("discriminative", network.clone().with_direct(DirectFeedback::None))?;
    // A small weight on the reverse layers' errors leaves the states to the labels. Adam learns from them all the same.
    let mut trainer = train("bidirectional", network.bidirectional(1e-3))?;

    trainer.reset(..)?;
    trainer.clamp_target(Tensor::eye(classes, device))?;
    trainer.initialize_from_above(..)?;
    let judged = judge.forward(trainer.state(0)?).argmax(1).into_data();
    let recognised = judged.iter::<i64>().zip(0..).filter(|(judged, label)| judged == label).count();
    print(format!("labels whose image another classifier recognises: {recognised} of {classes}"))?;
    Ok(vec![("An image for each label".into(), trainer.state(0)?)])
}
