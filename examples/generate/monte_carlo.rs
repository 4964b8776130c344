//! A generative network whose states sample: the posterior in training and completion, and the prior in drawing.

use backburn::{Activation, DefaultBackend as B, Result, batch::*, data::Split, pc::*, tasks::image_shape};
use burn::prelude::*;

use crate::common::{images::*, print};

/// The index of the last state, which is the image.
const IMAGE: usize = 4;

/// Trains a network that leads from a constant, whose weights are the prior's mean, through a code to the image.
fn train(images: &Samples, fit: &FitConfig, device: &Device<B>) -> Result<Trainer<B>> {
    let precision = |value: f64| Some(PrecisionConfig::new(vec![value]));
    let network = KppcNetworkConfig::new(vec![
        KppcLayerConfig::new(1, 12),
        KppcLayerConfig::new(12, 64).with_precision(precision(4.0)),
        KppcLayerConfig::new(64, 64).with_precision(precision(4.0)).with_activation(Activation::Gelu),
        KppcLayerConfig::new(64, images.width()).with_precision(precision(8.0)).with_activation(Activation::Gelu),
    ]);
    let mut trainer = Method::MonteCarlo.trainer(network.with_output(Output::Squared).with_seed(fit.seed), device)?;
    trainer.set_inference(InferenceConfig::new().with_steps(100).with_momentum(0.9).with_noise(1.0))?;
    trainer.configure(.., |layer| layer.inference_rate = 0.01)?;
    trainer.configure(.., |layer| layer.weights.rate = 0.02)?;
    let constants = Samples::new(vec![1.0; images.count()], &[1])?;
    trainer.fit(&Examples::new(constants, images.clone())?, None, fit, |_| Ok(()))?;
    // With part of the image free, the states take far longer to forget where they began.
    trainer.set_inference(trainer.inference().with_steps(3000)).map(|()| trainer)
}

/// The images that the network expects after settling, with whatever is clamped.
fn sample(trainer: &mut Trainer<B>, count: usize, device: &Device<B>) -> Result<Tensor<B, 2>> {
    trainer.clamp_input(Tensor::ones([count, 1], device))?;
    trainer.initialize(..)?;
    trainer.settle()?;
    trainer.energy(..)?;
    trainer.prediction(IMAGE - 1)
}

pub fn run(data: &Split, fit: &FitConfig, judge: &KppcNetwork<B>, device: &Device<B>) -> Result<Vec<Sheet>> {
    let mut trainer = train(data.train.samples(), fit, device)?;
    trainer.reset(..)?;
    let drawn = sample(&mut trainer, 500, device)?;
    let classes = judge.forward(drawn.clone()).argmax(1);
    let shares = classes.squeeze_dim::<1>(1).one_hot::<2>(data.train.d_target()).float().mean_dim(0);
    print(format!("share of the rarest class among new images: {:.1}%", 100.0 * shares.min().into_scalar()))?;

    let count = data.test.samples().count().min(500);
    let test = DenseBreeder::new(count)?.breed::<B, _>(&data.test, device)?.remove(0);
    let is_top = top_halves(count, image_shape(data.test.samples().shape())?, device);
    trainer.reset(..)?;
    trainer.clamp_where(IMAGE, test.inputs.clone(), is_top.clone())?;
    let completed = sample(&mut trainer, count, device)?.mask_where(is_top.clone(), test.inputs.clone());
    let mean = data.train.samples().to_tensor::<B>(device).mean_dim(0).repeat_dim(0, count);
    let cues = mean.mask_where(is_top, test.inputs.clone());
    for (name, images) in [("the mean image", cues.clone()), ("the network", completed.clone())] {
        let kept = judge.forward(images).argmax(1).equal(test.targets.clone().argmax(1)).float().mean().into_scalar();
        print(format!("top halves that keep their class when {name} completes them: {:.1}%", 100.0 * kept))?;
    }
    let rows = [cues, completed, test.inputs].map(|images| images.narrow(0, 0, count.min(10)));
    let completions = ("Top half, completion and original".into(), Tensor::cat(rows.into(), 0));
    Ok(vec![("New images".into(), drawn.narrow(0, 0, 30)), completions])
}
