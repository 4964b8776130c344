//! Charts of a trained network, layer by layer.

use burn::prelude::Backend;

use super::plot::{Line, Panel};
use crate::{
    Result,
    batch::{DenseBreeder, Examples, Minibatch},
    pc::{Diagnosis, DirectFeedback, InferenceConfig, KppcNetwork, Method, Trainer},
};

/// The samples that are diagnosed.
const BATCH_SIZE: usize = 128;
/// The inference steps over which the spread of the error is followed.
const STEPS: usize = 16;

/// The examples must be standardised.
#[inline(never)]
pub(super) fn panels<B: Backend>(trainer: &Trainer<B>, examples: &Examples) -> Result<Vec<Panel>> {
    let network = trainer.network();
    let first = examples.select(&Vec::from_iter(0..examples.samples().count().min(BATCH_SIZE)))?;
    let batch = DenseBreeder::new(BATCH_SIZE)?.breed::<B, _>(&first, &network.device())?.remove(0);
    let without_feedback = spread(&network, DirectFeedback::None, &batch)?;
    let with_feedback = spread(&network, DirectFeedback::Gated, &batch)?;

    let layers = trainer.diagnose(batch.inputs, batch.targets)?;
    let line = |name: &str, value: fn(&Diagnosis) -> Option<f64>| {
        Line::counted(name, layers.iter().map(|layer| value(layer).unwrap_or(f64::NAN)))
    };
    let energies = vec![line("after settling", |layer| Some(layer.energy.log10()))];
    let angles = vec![line("learning phase", |layer| layer.angle), line("direct feedback", |layer| layer.direct_angle)];
    Ok(vec![
        Panel::lines("Error (log10) without direct feedback", "layer", without_feedback),
        Panel::lines("Error (log10) with direct feedback", "layer", with_feedback),
        Panel::lines("Energy (log10)", "layer", energies),
        Panel::lines("Angle to backprop (degrees)", "layer", angles),
    ])
}

/// The size of each layer's error after 0, 1, 2, 4, … steps of standard settling under this direct feedback.
fn spread<B: Backend>(network: &KppcNetwork<B>, direct: DirectFeedback, batch: &Minibatch<B, 2>) -> Result<Vec<Line>> {
    let mut trainer =
        Trainer::new(KppcNetwork::from_layers(network.layers().to_vec(), direct, network.config().output)?)?;
    trainer.set_inference(InferenceConfig::new().with_steps(STEPS))?;
    trainer.configure(.., |layer| layer.inference_rate = Method::Pc.inference_rate())?;
    let layers = trainer.diagnose(batch.inputs.clone(), batch.targets.clone())?;
    let line =
        |step: usize| Line::counted(format!("step {step}"), layers.iter().map(|layer| layer.error_sizes[step].log10()));
    Ok((0..=STEPS).filter(|step| step.count_ones() <= 1).map(line).collect())
}
