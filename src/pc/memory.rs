//! The memory that training needs: counted before it is allocated, or reserved up front.

use burn::prelude::*;

use super::{KppcNetworkConfig, Trainer, feedback::is_low_rank};
use crate::{
    Result,
    error::check_positive,
    kernel::{Buffer, Nonlinearity},
};

/// Bytes that training holds on the tuned CPU kernels, with Adam. The portable kernels need
/// temporaries besides, as do wrapped modules and the Lagrangian, and SGD needs no moments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// W, b and Ψ.
    pub parameters: u64,
    /// Their gradients and Adam's two moments.
    pub optimizer: u64,
    /// One batch with its states, errors and working space.
    pub activity: u64,
    /// The copy of the parameters and moments that `fit` falls back on if training diverges.
    pub fallback: u64,
}

pub(super) fn bytes<B: Backend>(values: u128) -> u64 {
    u64::try_from(values.saturating_mul(size_of::<B::FloatElem>() as u128)).unwrap_or(u64::MAX)
}

impl MemoryUse {
    pub(super) fn new<B: Backend>(config: &KppcNetworkConfig, batch_size: usize) -> Self {
        let (rows, d_target) = (batch_size as u128, config.d_target() as u128);
        let (mut parameters, mut per_row, mut factors) = (0u128, 2 * d_target, 0u128);
        for (index, layer) in config.layers.iter().enumerate() {
            let [d_input, d_output] = [layer.d_input as u128, layer.d_output as u128];
            let has_feedback = config.feedback_shape(index).is_some();
            let feedback = if has_feedback { d_target * d_output } else { 0 };
            parameters = parameters.saturating_add(layer.parameter_count()).saturating_add(feedback);
            // A state with its activation, slope, step and change; a prediction with its error.
            per_row += 2 * d_output
                + d_input
                    * match index {
                        0 if layer.nonlinearity() == Nonlinearity::IDENTITY => 1,
                        0 => 3,
                        _ => 5,
                    };
            per_row += if layer.has_switches() { d_output } else { 0 };
            factors = factors.saturating_add(layer.scratch_count());
            if is_low_rank(config, index, batch_size) {
                factors = factors.saturating_add((d_input + rows).saturating_mul(d_target));
            }
        }
        let activity = bytes::<B>(per_row.saturating_mul(rows).saturating_add(factors));
        let [parameters, thrice] = [1, 3].map(|copies| bytes::<B>(parameters.saturating_mul(copies)));
        Self { parameters, optimizer: thrice, activity, fallback: thrice }
    }

    /// All of it.
    pub fn total(&self) -> u64 {
        [self.optimizer, self.activity, self.fallback].into_iter().fold(self.parameters, u64::saturating_add)
    }
}

impl<B: Backend> Trainer<B> {
    /// Allocates now what steps on batches of up to `batch_size` rows need, and forgets the present
    /// batch. On the tuned CPU kernels, such steps then allocate no tensor.
    pub fn reserve(&mut self, batch_size: usize) -> Result<()> {
        check_positive("the batch size", batch_size)?;
        self.config.check_memory::<B>(batch_size)?;
        self.start_batch();
        let (kernels, d_target) = (self.kernels(), self.config.d_target());
        let zeros = |dims: [usize; 3]| {
            // The kernels can reuse only memory that they allocated themselves.
            let mut buffer = Buffer::default();
            kernels.zero(&mut buffer, &Tensor::zeros(dims, (&self.device, self.dtype)));
            buffer
        };
        for ((stack, states), errors) in
            self.stacks.iter_mut().zip(&mut self.activity.states).zip(&mut self.activity.errors)
        {
            let (index, layers) = (stack.layers.start, stack.layers.len());
            let learning = &self.learning[index];
            stack.weight.reserve(kernels, &learning.weights);
            stack.bias.iter_mut().for_each(|bias| bias.reserve(kernels, &learning.weights));
            stack.feedback.iter_mut().for_each(|feedback| feedback.reserve(kernels, &learning.feedback));

            let [below, above] = [stack.config.d_input, stack.config.d_output].map(|width| [layers, batch_size, width]);
            (errors.prediction, errors.error) = (zeros(above), zeros(above));
            if states.nonlinearity.is_some() {
                (states.activated.value, states.activated.slope) = (zeros(below), zeros(below));
            }
            if index > 0 {
                (states.z, states.step, states.change) = (zeros(below), zeros(below), zeros(below));
            }
            if stack.config.has_switches() {
                errors.switches = zeros(above);
            }
            if is_low_rank(&self.config, index, batch_size) {
                errors.factor = zeros([layers, stack.config.d_input, d_target]);
                errors.projection = zeros([layers, batch_size, d_target]);
            }
        }
        self.first_prediction = zeros([1, batch_size, d_target]);
        Ok(())
    }
}
