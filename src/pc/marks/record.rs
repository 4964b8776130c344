//! What a rule keeps from step to step, and its place in Burn's records.

use burn::{
    prelude::*,
    record::{PrecisionSettings, Record},
};
use serde::{Deserialize, Serialize};

use crate::{
    OptimizerConfig, Result,
    compute::{self, Buffer, Matrices, Moments, host},
    optim::optimizer::Parameter,
    support::error::check_shape,
};

/// The record of a [`MarkedRule`](super::MarkedRule): its number of steps, and each Ψ with its optimiser's state. Every
/// recorder saves it in full precision, since f16 would round Adam's moments to zero.
#[derive(Clone, Debug, Default)]
pub struct MarkedRuleRecord<B: Backend> {
    pub(super) steps: u64,
    pub(super) feedback: Vec<Parameter<B>>,
}

impl<B: Backend> MarkedRuleRecord<B> {
    pub(super) fn matrices(&self) -> Vec<Tensor<B, 2>> {
        self.feedback.iter().map(|matrix| host::lower(matrix.value.get().clone())).collect()
    }

    /// Adds those of `matrices` that lie past the ones that the record has.
    pub(super) fn extend(&mut self, matrices: Vec<Tensor<B, 2>>) {
        let new = matrices.into_iter().skip(self.feedback.len()).map(|matrix| host::lift(matrix).into());
        self.feedback.extend(new.map(|value| Parameter { value, ..Parameter::default() }).collect::<Vec<_>>());
    }

    /// Takes an optimiser step on each Ψ.
    pub(super) fn descend(
        &mut self,
        optimizer: &OptimizerConfig,
        scale: f64,
        gradients: Vec<Tensor<B, 1>>,
    ) -> Result<()> {
        for (matrix, gradient) in self.feedback.iter_mut().zip(gradients) {
            let dims = matrix.value.get().dims();
            for moment in [&matrix.moments.first, &matrix.moments.second].into_iter().filter_map(Buffer::peek) {
                check_shape("a moment in the rule's record", &dims, &moment.dims())?;
            }
            matrix.descend(compute::select(gradient.dtype()), optimizer, scale, &host::reshape(gradient, dims));
        }
        Ok(())
    }

    pub(super) fn map<C: Backend>(&self, convert: impl Fn(Matrices<B>) -> Matrices<C>) -> MarkedRuleRecord<C> {
        let feedback = self.feedback.iter().map(|matrix| assemble(matrix.updates, tensors(matrix).map(&convert)));
        MarkedRuleRecord { steps: self.steps, feedback: feedback.collect() }
    }
}

/// A matrix's value, followed by its optimiser's moments if there are any.
fn tensors<B: Backend>(matrix: &Parameter<B>) -> impl Iterator<Item = Matrices<B>> {
    [&matrix.value, &matrix.moments.first, &matrix.moments.second].into_iter().filter_map(Buffer::peek).cloned()
}

/// The inverse of [`tensors`].
fn assemble<B: Backend>(updates: u64, mut tensors: impl Iterator<Item = Matrices<B>>) -> Parameter<B> {
    let mut next = || tensors.next().map(Buffer::from).unwrap_or_default();
    Parameter { value: next(), moments: Moments { first: next(), second: next() }, updates }
}

/// The record as a file holds it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    steps: u64,
    feedback: Vec<StoredFeedback>,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredFeedback {
    updates: u64,
    value: TensorData,
    moments: Vec<TensorData>,
}

impl<B: Backend> Record<B> for MarkedRuleRecord<B> {
    type Item<S: PrecisionSettings> = Stored;

    fn into_item<S: PrecisionSettings>(self) -> Stored {
        let store = |matrix: &Parameter<B>| {
            let mut moments: Vec<TensorData> = tensors(matrix).map(compute::to_data).collect();
            StoredFeedback { updates: matrix.updates, value: moments.remove(0), moments }
        };
        Stored { steps: self.steps, feedback: self.feedback.iter().map(store).collect() }
    }

    fn from_item<S: PrecisionSettings>(stored: Stored, device: &B::Device) -> Self {
        let open = |stored: StoredFeedback| {
            let all = [stored.value].into_iter().chain(stored.moments);
            assemble(stored.updates, all.map(|data| Tensor::from_data(data, compute::home::<B>(device))))
        };
        Self { steps: stored.steps, feedback: stored.feedback.into_iter().map(open).collect() }
    }
}
