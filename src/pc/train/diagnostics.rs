//! What a training step does in each layer.

use burn::prelude::*;

use super::{
    engine::{Engine, ShardStatus},
    readings, step,
    trainer::{Rule, Trainer},
};
use crate::{
    Result,
    cluster::Cluster,
    compute::{self, Buffer, Slot},
    pc::rules::Phase,
};

/// What one layer did in a training step.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The layer's share of the energy when settling ends.
    pub energy: f64,
    /// The root mean square of its error: when settling starts, and after each step. Under a rule of your own, it is
    /// measured before the rule and after it.
    pub error_sizes: Vec<f64>,
    /// The angle in degrees between backprop's gradient of W and that of the learning phase. `None`
    /// where either is zero, as it is until the error has reached the layer.
    pub angle: Option<f64>,
    /// The angle in degrees between backprop's gradient of W and that of direct feedback, if there is one.
    pub direct_angle: Option<f64>,
}

impl<B: Backend> Trainer<B> {
    /// Takes a [`step`](Self::step) on a copy, by [your rule](Self::set_rule) if there is one, and reports on every
    /// layer. The trainer does not change.
    pub fn diagnose(&self, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<Vec<Diagnosis>> {
        self.check_rule()?;
        diagnose(self.clone(), input, target)
    }
}

#[inline(never)]
fn diagnose<B: Backend>(mut trainer: Trainer<B>, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<Vec<Diagnosis>> {
    let engine = &mut trainer.engine;
    engine.set_cluster(Cluster::alone());
    engine.refresh_options(true);
    let batch =
        step::check_batch(engine, input, target, None)?.expect("only a rank of several may have an empty batch");
    step::present(engine, batch, ShardStatus::Real, &mut Buffer::default())?;
    engine.run(&[Phase::ForgetGradients, Phase::Backpropagate])?;

    let net = engine.net().clone();
    let mut sizes = Vec::new();
    let values = |engine: &Engine<B>, slot: Slot| {
        if engine.facts().has(slot) { compute::to_f64s(engine.get(slot)) } else { Vec::new() }
    };
    let mut observe = |now: &Engine<B>| {
        let size = |error: Vec<f64>| (dot(&error, &error) / error.len() as f64).sqrt();
        sizes.push(net.layers.iter().map(|layer| size(values(now, layer.error))).collect::<Vec<f64>>());
        Ok(())
    };
    match trainer.rule.clone() {
        Rule::Custom(rule) => {
            observe(&trainer.engine)?;
            rule(&mut trainer)?;
            observe(&trainer.engine)?;
        }
        _ => step::learn(&mut trainer.engine, Some(&mut observe))?,
    }
    let engine = &trainer.engine;
    step::energy(engine, 0..net.depth())?;
    let diagnosis = |(layer, energy): (usize, f64)| {
        let exact = values(engine, net.layers[layer].exact_gradient);
        Diagnosis {
            energy,
            error_sizes: sizes.iter().map(|step| step[layer]).collect(),
            angle: angle(&values(engine, net.parameters_of(layer)[0].gradient), &exact),
            direct_angle: angle(&values(engine, net.layers[layer].direct_gradient), &exact),
        }
    };
    Ok(readings::energies(engine, 0..net.depth())?.into_iter().enumerate().map(diagnosis).collect())
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// The angle between two vectors in degrees, or `None` if either is zero or empty.
fn angle(left: &[f64], right: &[f64]) -> Option<f64> {
    let cosine = dot(left, right) / (dot(left, left).sqrt() * dot(right, right).sqrt());
    cosine.is_finite().then(|| cosine.clamp(-1.0, 1.0).acos().to_degrees())
}
