//! What a training step does in each layer.

use burn::prelude::*;

use super::{DirectFeedback, Trainer};
use crate::{
    Result,
    cluster::Cluster,
    kernel::{self, Buffer},
};

/// One layer's part in a training step.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Its share of the energy when settling ends.
    pub energy: f64,
    /// The root mean square of its error: when settling starts, and after each step.
    pub error_sizes: Vec<f64>,
    /// The angle in degrees between backprop's gradient of W and that of the learning phase. `None`
    /// where either is zero, as it is until the error has reached the layer.
    pub angle: Option<f64>,
    /// The same for the gradient of direct feedback.
    pub direct_angle: Option<f64>,
}

impl<B: Backend> Trainer<B> {
    /// Takes a [`step`](Self::step) on a copy, and reports on every layer. The trainer does not change.
    pub fn diagnose(&self, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<Vec<Diagnosis>> {
        let mut copy = Self { stacking: Some(false), cluster: Cluster::alone(), ..self.clone() };
        copy.present(input, target)?;
        let mut exact = Vec::new();
        copy.backpropagate(&mut |connection, at, above| {
            let mut gradient = Buffer::default();
            connection.gradients(&mut gradient, None, 1.0, at, above);
            exact.insert(0, kernel::to_f64s(gradient.get().clone()));
        });

        let (mut direct, mut sizes) = (Vec::new(), Vec::new());
        copy.learn_observed(&mut |now| {
            if sizes.is_empty() {
                direct = (0..now.depth()).map(|layer| now.direct_gradient(layer)).collect();
            }
            let size = |layer: usize| {
                let error = kernel::to_f64s(now.error(layer)?);
                Ok((dot(&error, &error) / error.len() as f64).sqrt())
            };
            sizes.push((0..now.depth()).map(size).collect::<Result<Vec<f64>>>()?);
            Ok(())
        })?;
        copy.energy(..)?;
        let diagnosis = |(layer, energy): (usize, f64)| Diagnosis {
            energy,
            error_sizes: sizes.iter().map(|step| step[layer]).collect(),
            angle: angle(&kernel::to_f64s(copy.stacks[layer].weight.gradient.get().clone()), &exact[layer]),
            direct_angle: angle(&direct[layer], &exact[layer]),
        };
        Ok(copy.energies(0..copy.depth())?.into_iter().enumerate().map(diagnosis).collect())
    }

    /// The gradient that direct feedback has just taken, or nothing.
    fn direct_gradient(&self, layer: usize) -> Vec<f64> {
        let stack = &self.stacks[layer];
        match &stack.feedback {
            _ if self.config.direct == DirectFeedback::None || layer + 1 == self.depth() => Vec::new(),
            Some(feedback) if super::feedback::is_low_rank(&self.config, layer, self.batch_size()) => {
                kernel::to_f64s(-self.activity.errors[layer].factor.get().clone().matmul(feedback.value.get().clone()))
            }
            _ => kernel::to_f64s(stack.weight.gradient.get().clone()),
        }
    }
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

fn angle(left: &[f64], right: &[f64]) -> Option<f64> {
    let cosine = dot(left, right) / (dot(left, left).sqrt() * dot(right, right).sqrt());
    cosine.is_finite().then(|| cosine.clamp(-1.0, 1.0).acos().to_degrees())
}
