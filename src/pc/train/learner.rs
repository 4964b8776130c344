//! Training under Burn's own `Learner`.
//!
//! Burn hands a batch to the model and gradients to the optimiser, while DKP-PC changes the weights in
//! the middle of a batch. So the model passes the batch on in the gradients' place, and the optimiser
//! runs the whole step. Burn's stock training loop then works as it is.

use std::sync::Arc;

use burn::{
    data::dataloader::DataLoader,
    lr_scheduler::LrScheduler,
    module::{AutodiffModule, ParamId},
    optim::{GradientsParams, MultiGradientsParams, Optimizer},
    prelude::*,
    tensor::backend::AutodiffBackend,
    train::{ClassificationOutput, InferenceStep, Learner, LearningComponentsMarker, TrainOutput, TrainStep},
};

use super::{
    Trainer, checks,
    engine::{Counts, Engine},
    step,
};
use crate::{
    Error, Result,
    batch::Minibatch,
    compute::{
        self, Buffer,
        host::{self, detached},
    },
    nn::model::{KppcNetwork, check_targets},
    support::error::{Cause, check_positive, check_rate, check_shape},
};

/// The ids under which a batch's inputs and targets are passed to the optimiser in `GradientsParams`.
const INPUTS: u64 = 0;
const TARGETS: u64 = 1;

/// What [`Trainer::into_learner`] returns.
pub type KppcLearner<B, S> = Learner<LearningComponentsMarker<B, S, LearnerModel<B>, LocalRules<B>>>;

/// A network inside a `Learner`. Its batches are those of a [`DenseBreeder`](crate::batch::DenseBreeder).
#[derive(Module, Debug)]
pub struct LearnerModel<B: Backend> {
    network: KppcNetwork<B>,
}

impl<B: Backend> LearnerModel<B> {
    /// The network.
    pub fn network(&self) -> &KppcNetwork<B> {
        &self.network
    }
}

/// A [`Trainer`] as a `Learner`'s optimiser.
#[derive(Clone, Debug)]
pub struct LocalRules<B: AutodiffBackend>(Trainer<B::InnerBackend>);

impl<I: Backend> Trainer<I> {
    /// Turns this trainer into Burn's `Learner`, for `SupervisedTraining::launch` with these two loaders. It needs the
    /// feature `train`.
    ///
    /// The scheduler's value is a *factor* on the trainer's rates, so start it from 1. Steps give a
    /// `ClassificationOutput`, whose loss also serves regression.
    ///
    /// Burn's loop has no way to return an error. So this call first passes over both loaders, which uses up one order
    /// of a loader that shuffles. It refuses an empty loader, a batch that does not fit or is not finite, a network
    /// that is all frozen, and a factor in the scheduler's first epoch that is negative or not finite. Divergence,
    /// gradient accumulation or a second device still panics with its cause.
    pub fn into_learner<B: AutodiffBackend<InnerBackend = I>, S: LrScheduler + 'static>(
        mut self,
        scheduler: S,
        train: &Loader<B>,
        validation: &Loader<I>,
    ) -> Result<KppcLearner<B, S>> {
        self.check_rule()?;
        checks::something_learns(&self.engine)?;
        let inner = |batch: Minibatch<B, 2>| Minibatch { inputs: batch.inputs.inner(), targets: batch.targets.inner() };
        let steps = check_batches(&mut self.engine, "training", &mut train.iter().map(|batch| batch.map(inner)))?;
        check_batches(&mut self.engine, "validation", &mut validation.iter())?;
        let mut trial = scheduler.clone();
        for step in 1..=steps {
            check_rate(format_args!("the scheduler's factor in step {step}"), trial.step())?;
        }
        let model = LearnerModel { network: KppcNetwork::from_inner(self.network()) };
        Ok(Learner::new(model, LocalRules(self), scheduler))
    }
}

type Loader<B> = Arc<dyn DataLoader<B, Result<Minibatch<B, 2>>>>;

/// Checks every batch of the "training" or "validation" `set`, and returns the number of batches.
fn check_batches<B: Backend>(
    engine: &mut Engine<B>,
    set: &str,
    batches: &mut dyn Iterator<Item = Result<Minibatch<B, 2>>>,
) -> Result<usize> {
    let mut count = 0;
    for batch in batches {
        let checked = batch.and_then(|batch| check_batch(engine, batch, set == "training"));
        checked.map_err(|cause| Error::Other {
            cause: format!("batch {count} of the {set} set: {cause}"),
            source: Some(Cause::from(cause).into()),
        })?;
        count += 1;
    }
    check_positive(format_args!("the number of batches in the {set} set"), count)?;
    Ok(count)
}

fn check_batch<B: Backend>(engine: &mut Engine<B>, batch: Minibatch<B, 2>, is_training: bool) -> Result<()> {
    if is_training {
        checks::batch_size(engine, batch.size())?;
    }
    let Some([input, target]) = step::check_batch(engine, batch.inputs, batch.targets, None)? else { return Ok(()) };
    // A step does not read the values on a GPU, so they are checked here.
    checks::finite("the input", &input)?;
    checks::finite("the target", &target)?;
    let width = target.dims()[1];
    check_targets(engine.config().output, &compute::to_f64s(target), width, checks::target_row)
}

#[track_caller]
fn or_panic<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}

impl<B: Backend> InferenceStep for LearnerModel<B> {
    type Input = Result<Minibatch<B, 2>>;
    type Output = ClassificationOutput<B>;

    fn step(&self, batch: Self::Input) -> Self::Output {
        let batch = or_panic(batch);
        let rows = batch.size();
        let output = self.network.forward(batch.inputs);
        or_panic(check_shape("the target", &output.dims(), &batch.targets.dims()));
        let kernels = compute::select(output.dtype());
        let targets = detached(batch.targets.clone());
        let objective = self.network.config().objective();
        let loss = objective.loss(kernels, &mut Buffer::default(), &targets, &detached(output.clone()));
        ClassificationOutput::new(loss.reshape([1]) / rows as f64, output, batch.targets.argmax(1).reshape([rows]))
    }
}

impl<B: AutodiffBackend> TrainStep for LearnerModel<B> {
    type Input = Result<Minibatch<B, 2>>;
    type Output = ClassificationOutput<B::InnerBackend>;

    fn step(&self, batch: Self::Input) -> TrainOutput<Self::Output> {
        let batch = or_panic(batch);
        let batch = Minibatch { inputs: batch.inputs.inner(), targets: batch.targets.inner() };
        let mut grads = GradientsParams::new();
        grads.register(ParamId::from(INPUTS), batch.inputs.clone());
        grads.register(ParamId::from(TARGETS), batch.targets.clone());
        TrainOutput { grads, item: InferenceStep::step(&self.valid(), Ok(batch)) }
    }
}

/// The numbers of steps and of random draws so far, and for each parameter its number of updates and its two moments.
/// Stored records hold each moment as `[1, rows, columns]`.
type RulesRecord<B> = (u64, u64, Vec<(u64, Option<Tensor<B, 3>>, Option<Tensor<B, 3>>)>);

impl<B: AutodiffBackend> Optimizer<LearnerModel<B>, B> for LocalRules<B> {
    type Record = RulesRecord<B>;

    fn step(&mut self, factor: f64, model: LearnerModel<B>, mut batch: GradientsParams) -> LearnerModel<B> {
        // Accumulation keeps only the gradients of the model's own parameters, and so drops the batch.
        let [inputs, targets] = [INPUTS, TARGETS].map(|id| {
            batch.remove(ParamId::from(id)).expect("local rules learn from each batch, and cannot accumulate gradients")
        });
        or_panic(self.0.set_network(model.network.valid()));
        drop(model);
        or_panic(self.0.set_rate_scale(factor));
        or_panic(self.0.step(inputs, targets));
        LearnerModel { network: KppcNetwork::from_inner(self.0.network()) }
    }

    fn step_multi(&mut self, _: f64, _: LearnerModel<B>, _: MultiGradientsParams) -> LearnerModel<B> {
        panic!("a `Learner` runs local rules on one device; for more, see `backburn::cluster`")
    }

    fn to_record(&self) -> Self::Record {
        let Counts { steps_taken, draws, .. } = self.0.engine.counts;
        let mut parameters = Vec::new();
        self.0.engine.read_parameters(self.0.engine.held(), &mut parameters);
        let saved = |moment: &Buffer<B::InnerBackend>| {
            moment.peek().map(|moment| Tensor::from_inner(moment.clone().unsqueeze()))
        };
        let states = parameters
            .iter()
            .map(|parameter| (parameter.updates, saved(&parameter.moments.first), saved(&parameter.moments.second)));
        (steps_taken, draws, states.collect())
    }

    fn load_record(mut self, (steps_taken, draws, states): Self::Record) -> Self {
        let mut parameters = Vec::new();
        self.0.engine.read_parameters(self.0.engine.held(), &mut parameters);
        or_panic(check_shape("the record's list of parameters", &[parameters.len()], &[states.len()]));
        for (parameter, (updates, first, second)) in parameters.iter_mut().zip(states) {
            let dims = parameter.value.get().dims();
            let [first, second] = [first, second].map(|moment| {
                moment.map_or_else(Buffer::default, |moment| {
                    or_panic(check_shape("a moment in the record", &[1, dims[0], dims[1]], &moment.dims()));
                    host::reshape(moment.inner(), dims).into()
                })
            });
            parameter.updates = updates;
            parameter.moments.first = first;
            parameter.moments.second = second;
        }
        self.0.engine.set_parameters(self.0.engine.held(), parameters);
        self.0.engine.counts = Counts { steps_taken, draws, ..self.0.engine.counts };
        self
    }
}
