//! One rank's segments of a user's model, and what it does with each request of the first rank.

use std::{collections::BTreeMap, ops::Range};

use burn::{
    module::AutodiffModule,
    optim::{GradientsParams, Optimizer},
    prelude::*,
    tensor::backend::AutodiffBackend,
};
use serde::{Deserialize, Serialize};

use super::stored::{self, StoredModel};
use crate::{
    Error, Result,
    cluster::{sent_state, take_state},
    compute::{self, RandomKey, graph, random},
};

/// The part of your model from one mark to the next, with the readout that it learns from, for a
/// [`MarkedPipeline`](super::MarkedPipeline). A state has `D` axes, and a prediction has `E`.
///
/// What enters a segment may come from another machine, so it comes as data: use `Tensor::from_data`.
pub trait Segment<B: Backend, const D: usize, const E: usize = D>: Module<B> {
    /// The state at the segment's mark, from the state below it or, in the first segment, from the model's input.
    fn state(&self, input: TensorData) -> Tensor<B, D>;

    /// Predicts the target from that state. The last segment's readout is the model's head.
    fn readout(&self, state: Tensor<B, D>) -> Tensor<B, E>;

    /// The batch's mean loss.
    fn loss(&self, prediction: Tensor<B, E>, target: TensorData) -> Tensor<B, 1>;
}

/// Each rank works on a request in turn, and may change it for the next.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// A training step, whose number counts from 1. Each rank replaces its input by its last state.
    Step { state: TensorData, target: TensorData, rate: f64, number: u64, as_bf16: bool },
    /// Each rank writes the loss of its last segment in the last step.
    Loss(Option<f64>),
    /// Each rank replaces its input by its last state, and the last rank by the prediction.
    Predict(TensorData),
    /// The rank that holds this segment adds its records.
    Get { segment: usize, stored: Option<StoredModel> },
    /// The rank that holds this segment reads these records, and keeps them for `Commit`.
    Stash { segment: usize, stored: Option<StoredModel> },
    /// Puts the stashed segments in place of the present ones, or forgets them.
    Commit(bool),
}

pub(super) struct Stage<A: AutodiffBackend, M, O> {
    /// This rank's segments with their optimisers, by their numbers.
    segments: BTreeMap<usize, (M, O)>,
    stashed: BTreeMap<usize, (M, O)>,
    /// The number of segments on all ranks.
    pub count: usize,
    seed: u64,
    loss: Option<f64>,
    device: A::Device,
}

impl<A: AutodiffBackend, M: AutodiffModule<A>, O: Optimizer<M, A>> Stage<A, M, O> {
    /// Builds the `held` ones of `count` segments.
    pub fn new(
        held: Range<usize>,
        count: usize,
        seed: u64,
        device: &A::Device,
        build: &dyn Fn(usize) -> (M, O),
    ) -> Self {
        let build = |index: usize| {
            random::with_backend_seed::<A, _>(device, segment_seed(seed, 0, index), || {
                let (segment, optimizer) = build(index);
                // Counting makes lazy parameters draw their values now.
                segment.num_params();
                (index, (segment, optimizer))
            })
        };
        Self {
            segments: held.map(build).collect(),
            stashed: BTreeMap::new(),
            count,
            seed,
            loss: None,
            device: device.clone(),
        }
    }

    pub fn handle<const D: usize, const E: usize>(&mut self, request: &mut Request) -> Result<()>
    where
        M: Segment<A, D, E>,
        M::InnerModule: Segment<A::InnerBackend, D, E>,
    {
        match request {
            Request::Step { state, target, rate, number, as_bf16 } => {
                let last = self.segments.keys().last().copied();
                for (&index, (segment, optimizer)) in &mut self.segments {
                    let seed = segment_seed(self.seed, *number, index);
                    let pass = || backward(segment, take_state(state), target.clone());
                    let (output, loss, gradients) = random::with_backend_seed::<A, _>(&self.device, seed, pass);
                    if !loss.is_finite() {
                        let symptom = format!("the loss of segment {index} is {loss}");
                        return Err(Error::Diverged {
                            step: *number,
                            symptom,
                            advice: "lower the learning rate".into(),
                        });
                    }
                    *segment = optimizer.step(*rate, segment.clone(), gradients);
                    *state = sent_state(output, *as_bf16 && Some(index) == last);
                    self.loss = Some(loss);
                }
            }
            Request::Loss(loss) => *loss = self.loss,
            Request::Predict(values) => {
                for (&index, (segment, _)) in &self.segments {
                    let segment = segment.valid();
                    let state = segment.state(take_state(values));
                    let is_top = index + 1 == self.count;
                    *values = if is_top { compute::to_data(segment.readout(state)) } else { compute::to_data(state) };
                }
            }
            Request::Get { segment, stored } => {
                if let Some((segment, optimizer)) = self.segments.get(segment) {
                    *stored = Some(StoredModel::new(segment, optimizer)?);
                }
            }
            Request::Stash { segment: index, stored } => {
                if let Some((segment, optimizer)) = self.segments.get(index)
                    && let Some(stored) = stored.take()
                {
                    stored::check_shapes(&stored.shapes, segment)?;
                    let segment =
                        segment.clone().load_record(stored::decode::<A, _>("model", &stored.model, &self.device)?);
                    let moments = stored::decode::<A, _>("optimizer", &stored.optimizer, &self.device)?;
                    self.stashed.insert(*index, (segment, optimizer.clone().load_record(moments)));
                }
            }
            Request::Commit(true) => {
                self.segments.append(&mut self.stashed);
                self.loss = None;
            }
            Request::Commit(false) => self.stashed.clear(),
        }
        Ok(())
    }
}

/// What a segment draws from Burn's generator depends on nothing but these, and so not on its rank.
fn segment_seed(seed: u64, step: u64, segment: usize) -> u64 {
    RandomKey { seed, step, ..RandomKey::default() }.bits(0, segment)
}

/// A segment's state, its readout's loss, and that loss's gradients.
fn backward<A: AutodiffBackend, M: AutodiffModule<A> + Segment<A, D, E>, const D: usize, const E: usize>(
    segment: &M,
    input: TensorData,
    target: TensorData,
) -> (Tensor<A::InnerBackend, D>, f64, GradientsParams) {
    let _lock = graph::GraphLock::take();
    let state = segment.state(input);
    let loss = segment.loss(segment.readout(state.clone()), target).mean();
    let gradients = GradientsParams::from_grads(loss.backward(), segment);
    (state.inner(), compute::to_f64s(loss.inner())[0], gradients)
}
