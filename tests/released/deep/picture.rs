//! The diagnostics of a trained network, layer by layer.

use std::path::Path;

use backburn::{
    DefaultBackend as B, Result,
    batch::{DenseBreeder, Examples, Minibatch},
    pc::{Diagnosis, DirectFeedback, InferenceConfig, KppcNetwork, Trainer},
};
use burn::tensor::Device;

use crate::common::{
    Outcome,
    plot::{self, Line},
};

/// The settling steps that the first two panels follow.
const STEPS: usize = 16;

/// The size of each layer's error after 0, 1, 2, 4, … steps of ordinary settling under this rule.
fn spread(trained: &Trainer<B>, direct: DirectFeedback, batch: &Minibatch<B, 2>) -> Result<Vec<Line>> {
    let network = trained.network();
    let mut trainer =
        Trainer::new(KppcNetwork::from_layers(network.layers().to_vec(), direct, network.config().output)?)?;
    trainer.set_inference(InferenceConfig::new().with_steps(STEPS))?;
    trainer.configure(.., |layer| layer.inference_rate = 0.25)?;
    let layers = trainer.diagnose(batch.inputs.clone(), batch.targets.clone())?;
    let line =
        |step: usize| Line::counted(format!("step {step}"), layers.iter().map(|layer| layer.error_sizes[step].log10()));
    Ok((0..=STEPS).filter(|step| step.count_ones() <= 1).map(line).collect())
}

pub fn draw(path: &Path, trainer: &Trainer<B>, test: &Examples, device: &Device<B>) -> Outcome {
    let batch = DenseBreeder::new(128)?.batches(test, 0, device)?.next().ok_or("there are no test samples")??;
    let [without, with] = [DirectFeedback::None, DirectFeedback::Gated].map(|direct| spread(trainer, direct, &batch));
    let layers = trainer.diagnose(batch.inputs, batch.targets)?;
    let line = |name: &str, pick: fn(&Diagnosis) -> Option<f64>| {
        Line::counted(name, layers.iter().map(|layer| pick(layer).unwrap_or(f64::NAN)))
    };
    let angles = [line("learning phase", |layer| layer.angle), line("direct feedback", |layer| layer.direct_angle)];
    plot::figure(path, 4, |panels| {
        plot::lines(&panels[0], "Error (log10) without direct feedback", "layer", &without?)?;
        plot::lines(&panels[1], "Error (log10) with direct feedback", "layer", &with?)?;
        plot::lines(
            &panels[2],
            "Energy (log10)",
            "layer",
            &[line("after settling", |layer| Some(layer.energy.log10()))],
        )?;
        plot::lines(&panels[3], "Angle to backprop (degrees)", "layer", &angles)
    })
}
