//! A user's model, split at its marks over the ranks of a cluster.

use std::path::Path;

use burn::{module::AutodiffModule, optim::Optimizer, prelude::*, tensor::backend::AutodiffBackend};
use serde::{Deserialize, Serialize};

use super::{
    stage::{Request, Segment, Stage},
    stored::{self, Shapes, StoredModel},
};
use crate::{
    Error, Result,
    checkpoint::{self, Reader, Tensors},
    cluster::{Cluster, Leader},
    support::error::check_rate,
};

const KIND: &str = "marked-pipeline";

#[derive(Serialize, Deserialize)]
struct Description {
    steps_taken: u64,
    seed: u64,
    /// The tensors of each segment.
    shapes: Vec<Shapes>,
    notes: serde_json::Value,
}

type Handler<A, M, O> = fn(&mut Stage<A, M, O>, &mut Request) -> Result<()>;

/// Your own model as a chain of [`Segment`]s, which the ranks of a cluster share out. Each segment learns from its own
/// readout, as under `primed` with no inference steps, and hands its state on. No error comes back.
///
/// Only the first rank runs your training loop. The result does not depend on the number of ranks.
/// `docs/cluster.md` has a whole program.
pub struct MarkedPipeline<A: AutodiffBackend, M, O> {
    stage: Stage<A, M, O>,
    handle: Handler<A, M, O>,
    leader: Leader,
    seed: u64,
    steps_taken: u64,
    sends_bf16: bool,
}

impl<A: AutodiffBackend, M: AutodiffModule<A>, O: Optimizer<M, A>> MarkedPipeline<A, M, O> {
    /// All ranks call this. Each takes an equal share of the `segments`, and calls `build` with their numbers for each
    /// one's module and optimiser. The seed decides what the modules draw from Burn's generator.
    ///
    /// The first rank gets the pipeline at once. The others work for it until it is dropped, and then get `None`.
    pub fn join<const D: usize, const E: usize>(
        cluster: &Cluster,
        segments: usize,
        seed: u64,
        device: &A::Device,
        build: impl Fn(usize) -> (M, O),
    ) -> Result<Option<Self>>
    where
        M: Segment<A, D, E>,
        M::InnerModule: Segment<A::InnerBackend, D, E>,
    {
        cluster.check_same(|| format!("{segments} {seed}").into_bytes())?;
        if segments < cluster.size() {
            let requirement = format!("at least {}, one for each rank", cluster.size());
            return Err(Error::invalid("the number of segments", segments, requirement));
        }
        let mut stage = Stage::new(cluster.shard(segments), segments, seed, device, &build);
        let handle: Handler<A, M, O> = Stage::handle::<D, E>;
        let leader = cluster.lead_or_serve(&mut |request| handle(&mut stage, request))?;
        Ok(leader.map(|leader| Self { stage, handle, leader, seed, steps_taken: 0, sends_bf16: false }))
    }

    /// Lets the states travel between ranks as bf16 in training, which halves the traffic.
    pub fn with_bf16(self, sends_bf16: bool) -> Self {
        Self { sends_bf16, ..self }
    }

    /// Trains on one batch at this learning rate. It returns once the first rank's segments have learned.
    ///
    /// If a later rank fails, as on a loss that is not finite, the next call that waits for all ranks returns that error.
    pub fn step(&mut self, input: TensorData, target: TensorData, rate: f64) -> Result<()> {
        check_rate("the learning rate", rate)?;
        let as_bf16 = self.sends_bf16 && self.leader.size() > 1;
        let mut request = Request::Step { state: input, target, rate, number: self.steps_taken + 1, as_bf16 };
        (self.handle)(&mut self.stage, &mut request)?;
        self.leader.tell(request);
        self.steps_taken += 1;
        Ok(())
    }

    /// The number of steps so far.
    pub fn steps_taken(&self) -> u64 {
        self.steps_taken
    }

    /// The model's loss in the last step, if there was one. It waits for all ranks, so ask only now and then.
    pub fn loss(&mut self) -> Result<Option<f64>> {
        let Request::Loss(loss) = self.ask(Request::Loss(None))? else { unreachable!("a request keeps its kind") };
        Ok(loss)
    }

    /// The model's prediction, without autodiff and dropout.
    pub fn predict(&mut self, input: TensorData) -> Result<TensorData> {
        let Request::Predict(prediction) = self.ask(Request::Predict(input))? else {
            unreachable!("a request keeps its kind")
        };
        Ok(prediction)
    }

    /// Saves all segments, their optimisers and any notes of yours in one file, which [`checkpoint::notes`] reads. One
    /// segment at a time comes here, and the file is replaced in one step.
    pub fn save(&mut self, path: impl AsRef<Path>, notes: &impl Serialize) -> Result<()> {
        // A failed step is not a fault of the file.
        self.loss()?;
        checkpoint::save_in_parts(path.as_ref(), KIND, |writer| {
            let mut shapes = Vec::new();
            for segment in 0..self.stage.count {
                let answer = self.ask(Request::Get { segment, stored: None })?;
                let Request::Get { stored: Some(stored), .. } = answer else { unreachable!("some rank holds it") };
                let named = names(segment).into_iter().zip([stored.model, stored.optimizer]);
                writer.add(Tensors(named.collect()))?;
                shapes.push(stored.shapes);
            }
            Ok(Description {
                steps_taken: self.steps_taken,
                seed: self.seed,
                shapes,
                notes: stored::notes_as_json(notes)?,
            })
        })
    }

    /// Takes over a saved run of the same segments and seed, from any number of ranks. After an error nothing has changed.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let stashed = Reader::load(path.as_ref(), &[KIND], |reader| {
            let saved: Description = reader.state()?;
            checkpoint::check_same("segments", &saved.shapes.len(), &self.stage.count)?;
            checkpoint::check_same("seed", &saved.seed, &self.seed)?;
            for (segment, shapes) in saved.shapes.into_iter().enumerate() {
                let mut tensors = reader.take(&format!("segments.{segment}."))?;
                let [model, optimizer] = names(segment).map(|name| {
                    tensors.0.remove(&name).ok_or_else(|| Error::other(format!("the tensor `{name}` is missing")))
                });
                tensors.finish()?;
                let stored = Some(StoredModel { shapes, model: model?, optimizer: optimizer? });
                self.ask(Request::Stash { segment, stored })?;
            }
            Ok(saved.steps_taken)
        });
        self.ask(Request::Commit(stashed.is_ok()))?;
        self.steps_taken = stashed?;
        Ok(())
    }

    /// Lets all ranks work on a request, this one first.
    fn ask(&mut self, mut request: Request) -> Result<Request> {
        (self.handle)(&mut self.stage, &mut request)?;
        self.leader.ask(request)
    }
}

/// The names of a segment's two records in a file.
fn names(segment: usize) -> [String; 2] {
    ["model", "optimizer"].map(|record| format!("segments.{segment}.{record}"))
}

impl<A: AutodiffBackend, M, O> std::fmt::Debug for MarkedPipeline<A, M, O> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("MarkedPipeline");
        fields.field("segments", &self.stage.count).field("steps_taken", &self.steps_taken).finish_non_exhaustive()
    }
}
