//! What a rule keeps from step to step, and its place in Burn's records.

use burn::{
    prelude::*,
    record::{PrecisionSettings, Record},
};
use serde::{Deserialize, Serialize};

use super::{
    segments::Cut,
    tower::{self, TowerShape},
};
use crate::{
    OptimizerConfig, Result,
    compute::{self, Buffer, Matrix, Moments, host},
    optim::optimizer::Parameter,
    support::error::check_shape,
};

/// The record of a [`MarkedRule`](super::MarkedRule): its steps, its cuts, and each readout with its optimiser's state.
/// Every recorder saves it in full precision, since f16 would round Adam's moments to zero.
#[derive(Clone, Debug, Default)]
pub struct MarkedRuleRecord<B: Backend> {
    pub(super) steps: u64,
    /// The marks that are used, if not all are.
    pub(super) cuts: Option<Vec<Cut>>,
    pub(super) feedback: Vec<Parameter<B>>,
}

impl<B: Backend> MarkedRuleRecord<B> {
    pub(super) fn matrices(&self) -> Vec<Tensor<B, 2>> {
        self.feedback.iter().map(|matrix| matrix.value.get().clone()).collect()
    }

    /// Adds those of `matrices` that lie past the ones that the record has.
    pub(super) fn extend(&mut self, matrices: Vec<Tensor<B, 2>>) {
        let new = matrices.into_iter().skip(self.feedback.len()).map(|matrix| host::detached(matrix).into());
        self.feedback.extend(new.map(|value| Parameter { value, ..Parameter::default() }).collect::<Vec<_>>());
    }

    /// Takes an optimiser step on each Ψ, and on the tensors of towers, which have the indices `in_towers`.
    pub(super) fn descend(
        &mut self,
        optimizer: &OptimizerConfig,
        scale: f64,
        gradients: Vec<Tensor<B, 1>>,
        in_towers: &[usize],
    ) -> Result<()> {
        for (index, (matrix, gradient)) in self.feedback.iter_mut().zip(gradients).enumerate() {
            let dims = matrix.value.get().dims();
            for moment in [&matrix.moments.first, &matrix.moments.second].into_iter().filter_map(Buffer::peek) {
                check_shape("a moment in the rule's record", &dims, &moment.dims())?;
            }
            let (optimizer, scale) = match dims {
                _ if !in_towers.contains(&index) => (*optimizer, scale),
                // Biases, gains and statistics do not decay.
                [1, _] => (optimizer.with_decay(0.0), scale * tower::RATE_SHARE),
                _ => (*optimizer, scale * tower::RATE_SHARE),
            };
            matrix.descend(compute::select(gradient.dtype()), &optimizer, scale, &host::reshape(gradient, dims));
        }
        Ok(())
    }

    pub(super) fn map<C: Backend>(&self, convert: impl Fn(Matrix<B>) -> Matrix<C>) -> MarkedRuleRecord<C> {
        let feedback = self.feedback.iter().map(|matrix| assemble(matrix.updates, tensors(matrix).map(&convert)));
        MarkedRuleRecord { steps: self.steps, cuts: self.cuts.clone(), feedback: feedback.collect() }
    }
}

/// A matrix's value, followed by its optimiser's moments if there are any.
fn tensors<B: Backend>(matrix: &Parameter<B>) -> impl Iterator<Item = Matrix<B>> {
    [&matrix.value, &matrix.moments.first, &matrix.moments.second].into_iter().filter_map(Buffer::peek).cloned()
}

/// The inverse of [`tensors`].
fn assemble<B: Backend>(updates: u64, mut tensors: impl Iterator<Item = Matrix<B>>) -> Parameter<B> {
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

/// The `updates` of a last entry that holds the cuts. They have no field of their own, because a recorder that goes by
/// position could then not read the records that lack it.
const CUTS_ENTRY: u64 = u64::MAX;

/// A cut's mark, followed by its tower's shape or by zeros.
type StoredCut = [usize; 7];

impl StoredFeedback {
    fn of_cuts(cuts: &[Cut]) -> Self {
        let store = |cut: &Cut| -> StoredCut {
            match cut.tower {
                Some(TowerShape { state: [channels, down, across], image_side, width, d_target }) => {
                    [cut.mark, channels, down, across, image_side, width, d_target]
                }
                None => [cut.mark, 0, 0, 0, 0, 0, 0],
            }
        };
        let numbers: Vec<i64> = cuts.iter().flat_map(store).map(|number| number as i64).collect();
        let shape = [numbers.len()];
        Self { updates: CUTS_ENTRY, value: TensorData::new(numbers, shape), moments: Vec::new() }
    }

    fn to_cuts(&self) -> Vec<Cut> {
        let (numbers, _) = self.value.as_bytes().as_chunks::<8>();
        let numbers: Vec<usize> = numbers.iter().map(|&bytes| i64::from_ne_bytes(bytes) as usize).collect();
        let open = |&[mark, channels, down, across, image_side, width, d_target]: &StoredCut| {
            let tower = TowerShape { state: [channels, down, across], image_side, width, d_target };
            Cut { mark, tower: (channels > 0).then_some(tower) }
        };
        numbers.as_chunks().0.iter().map(open).collect()
    }
}

impl<B: Backend> Record<B> for MarkedRuleRecord<B> {
    type Item<S: PrecisionSettings> = Stored;

    fn into_item<S: PrecisionSettings>(self) -> Stored {
        let store = |matrix: &Parameter<B>| {
            let mut moments: Vec<TensorData> = tensors(matrix).map(compute::to_data).collect();
            StoredFeedback { updates: matrix.updates, value: moments.remove(0), moments }
        };
        let cuts = self.cuts.as_deref().map(StoredFeedback::of_cuts);
        Stored { steps: self.steps, feedback: self.feedback.iter().map(store).chain(cuts).collect() }
    }

    fn from_item<S: PrecisionSettings>(mut stored: Stored, device: &B::Device) -> Self {
        let cuts = stored.feedback.pop_if(|last| last.updates == CUTS_ENTRY).map(|entry| entry.to_cuts());
        let open = |stored: StoredFeedback| {
            let matrix = |mut data: TensorData| {
                // Formats 1 and 2 stored each matrix with a first axis of length 1.
                if let [1, rows, columns] = data.shape[..] {
                    data.shape = [rows, columns].into();
                }
                Tensor::from_data(data, compute::home::<B>(device))
            };
            assemble(stored.updates, [stored.value].into_iter().chain(stored.moments).map(matrix))
        };
        Self { steps: stored.steps, cuts, feedback: stored.feedback.into_iter().map(open).collect() }
    }
}
