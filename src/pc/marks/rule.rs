//! The value that trains a marked model, as a Burn module.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::{
    module::{
        AutodiffModule, Content, HasAutodiffModule, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor,
    },
    optim::{GradientsParams, Optimizer},
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{
    MarkedRuleConfig, MarkedRuleRecord, Outputs, States,
    flat::{Flat, leaf},
    original::Original,
    readouts::Readouts,
    step::{Descend, Outcome, Step},
    survey::{self, Survey},
    task::{Head, Task},
};
use crate::{
    Error, Result,
    cluster::Cluster,
    compute::{self, Draw, Matrices, graph, random},
    nn::config::DirectFeedback,
    pc::train::Warning,
    support::error::check_rate,
};

/// A local rule for your own Burn model, whose `forward` marks its [`States`].
///
/// ```
/// use backburn::pc::{MarkedRuleConfig, States};
/// use burn::{nn::*, optim::{AdamConfig, Optimizer}, prelude::*};
/// type A = burn::backend::Autodiff<backburn::DefaultBackend>;
///
/// let device = Default::default();
/// let mut model = [(2, 8), (8, 1)].map(|(from, to)| LinearConfig::new(from, to).init::<A>(&device));
/// let (rule, mut optimizer) = (MarkedRuleConfig::new().init()?, AdamConfig::new().init());
/// let forward = |model: &[Linear<A>; 2], states: &mut States<A>| {
///     let hidden = states.mark(model[0].forward(Tensor::<A, 2>::ones([4, 2], &device)));
///     model[1].forward(hidden.tanh())
/// };
/// let step = rule.gradients(&model, forward, |output| (output - 1.0).square().mean())?;
/// model = optimizer.step(1e-2, model, step.gradients);
/// # Ok::<(), backburn::Error>(())
/// ```
///
/// It owns the readouts Ψ, which it sizes in its first step and trains by an optimiser of its own. It is a `Module`
/// without parameters whose record holds them: save it beside the model, or make it a field of the model. Clones share
/// them, as clones of a `BatchNorm` share its statistics.
#[derive(Clone, Debug)]
pub struct MarkedRule<B: Backend> {
    config: MarkedRuleConfig,
    cluster: Cluster,
    run: Arc<Mutex<Run<B>>>,
}

#[derive(Clone, Debug)]
struct Run<B: Backend> {
    record: MarkedRuleRecord<B>,
    rate_scale: f64,
    survey: Option<Arc<Survey>>,
}

/// What a [`MarkedRule`] makes of a batch. All but the gradients are those of this rank's shard.
#[derive(Debug)]
#[non_exhaustive]
pub struct MarkedStep<B: Backend, O> {
    /// For Burn's optimisers.
    pub gradients: GradientsParams,
    /// The loss of the output.
    pub loss: Tensor<B, 1>,
    /// What `forward` gave before any state or weight moved, outside any graph.
    pub output: O,
    /// Each mark's `½ ‖e‖²` after settling, as a mean over the samples.
    pub energies: Vec<f64>,
    /// What looks wrong with the marks. They are also logged once.
    pub warnings: Vec<Warning>,
}

impl MarkedRuleConfig {
    /// A rule that has no readouts yet.
    pub fn init<B: Backend>(&self) -> Result<MarkedRule<B>> {
        let run = Run { record: MarkedRuleRecord::default(), rate_scale: 1.0, survey: None };
        self.check().map(|()| MarkedRule { config: *self, cluster: Cluster::alone(), run: Arc::new(run.into()) })
    }
}

impl<B: Backend> MarkedRule<B> {
    /// Its settings.
    pub fn config(&self) -> &MarkedRuleConfig {
        &self.config
    }

    /// Sets the factor on the feedback rate, as a [`Schedule`](crate::Schedule) gives it.
    pub fn set_rate_scale(&self, scale: f64) -> Result<()> {
        check_rate("the rate scale", scale).map(|()| self.lock().rate_scale = scale)
    }

    /// Trains data-parallel from now on. Each rank hands in its own shard, and gets the gradients of all shards together.
    ///
    /// All ranks must start from the same model. If a step fails on one, it is an error on all.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        (self.cluster, self.lock().survey) = (cluster, None);
    }

    /// The number of steps that have succeeded.
    pub fn steps_taken(&self) -> u64 {
        self.lock().record.steps
    }

    /// Each Ψ, `[output features, seen features]`: for each state in turn, one for each output.
    pub fn feedback(&self) -> Vec<Tensor<B, 2>> {
        self.lock().record.matrices()
    }

    /// Replaces them, and starts their optimiser afresh. The next step checks their shapes.
    pub fn set_feedback(&self, feedback: Vec<Tensor<B, 2>>) {
        let record = &mut self.lock().record;
        record.feedback.clear();
        record.extend(feedback);
    }

    fn lock(&self) -> MutexGuard<'_, Run<B>> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A rule that shares nothing with this one.
    fn convert<C: Backend>(&self, convert: impl Fn(Matrices<B>) -> Matrices<C>) -> MarkedRule<C> {
        let Run { record, rate_scale, survey } = &*self.lock();
        let run = Run { record: record.map(convert), rate_scale: *rate_scale, survey: survey.clone() };
        MarkedRule { config: self.config, cluster: self.cluster.clone(), run: Arc::new(run.into()) }
    }
}

impl<A: AutodiffBackend> MarkedRule<A> {
    /// The local gradients of one batch. It also trains the readouts, and moves the model's running statistics once.
    ///
    /// `forward` is called several times, on copies of the model, and must use the one that it is handed. `loss` gives the
    /// mean over the batch, or values whose mean that is. It also scores each readout's prediction, so it must depend on the
    /// model only through its argument. After an error, such as a loss that is not finite, model and rule are as they were.
    pub fn gradients<M: AutodiffModule<A>, O: Outputs<A>>(
        &self,
        model: &M,
        forward: impl Fn(&M, &mut States<A>) -> O,
        loss: impl Fn(O) -> Tensor<A, 1>,
    ) -> Result<MarkedStep<A, O>> {
        self.learn(model, &forward, None, &loss, None).map(|(step, _)| step)
    }

    /// [`gradients`](Self::gradients) with the model's own head as every state's readout, in place of Ψ. The head
    /// itself learns from the model's output alone.
    pub fn gradients_by_head<M: AutodiffModule<A>, O: Outputs<A>, const D: usize>(
        &self,
        model: &M,
        forward: impl Fn(&M, &mut States<A>) -> O,
        head: impl Fn(&M, Tensor<A, D>) -> O,
        loss: impl Fn(O) -> Tensor<A, 1>,
    ) -> Result<MarkedStep<A, O>> {
        let head = |model: &M, state: Flat<A>| match state.shape.len() == D {
            true => Ok(head(model, state.into_tensor()).into_parts()),
            false => Err(Error::invalid(
                "the shape of a state",
                format!("{:?}", state.shape),
                format!("one of {D} axes, which the head takes; or else use `gradients`"),
            )),
        };
        self.learn(model, &forward, Some(&head), &loss, None).map(|(step, _)| step)
    }

    /// [`gradients`](Self::gradients), and then a step of the optimiser, which uses them up. The gated rule needs this
    /// form, since it also takes a step before the states settle. If it fails after that, only the optimiser has changed.
    pub fn step<M: AutodiffModule<A>, O: Outputs<A>>(
        &self,
        model: &mut M,
        optimizer: &mut impl Optimizer<M, A>,
        rate: f64,
        forward: impl Fn(&M, &mut States<A>) -> O,
        loss: impl Fn(O) -> Tensor<A, 1>,
    ) -> Result<MarkedStep<A, O>> {
        check_rate("the learning rate", rate)?;
        let mut descend = |model: M, gradients: GradientsParams| optimizer.step(rate, model, gradients);
        let (mut step, pushed) = self.learn(model, &forward, None, &loss, Some(&mut descend))?;
        *model = descend(pushed, std::mem::take(&mut step.gradients));
        Ok(step)
    }

    /// The step, and the model that its gradients belong to.
    fn learn<M: AutodiffModule<A>, O: Outputs<A>>(
        &self,
        model: &M,
        forward: &dyn Fn(&M, &mut States<A>) -> O,
        head: Option<Head<'_, A, M>>,
        loss: &dyn Fn(O) -> Tensor<A, 1>,
        descend: Option<Descend<'_, M>>,
    ) -> Result<(MarkedStep<A, O>, M)> {
        if self.config.direct == DirectFeedback::Gated && descend.is_none() {
            let remedy =
                "run by `MarkedRule::step`, which takes the optimiser: it moves the weights before the states settle";
            return Err(Error::invalid("the gated rule", "asked for gradients alone", remedy));
        }
        // Threads that share the rule must not start from the same record.
        let _turn = graph::Turn::take();
        // The model may hold this rule, so the lock is not held while it is copied.
        let (original, Run { record, rate_scale, survey }) = (Original::new(model), { self.lock().clone() });
        let Some((_, learning)) =
            original.template.parameters().iter().zip(original.template.values()).find(|(gene, _)| gene.trainable)
        else {
            return Err(Error::invalid("every parameter", "frozen", "at least one that learns: leave out `no_grad`"));
        };
        let task = Task {
            forward: &|model, states| forward(model, states).into_parts(),
            head,
            loss: &|parts| loss(O::from_parts(&mut parts.into_iter())),
            device: learning.device(),
            seed: Draw { seed: self.config.seed, step: record.steps, ..Draw::default() }.bits(0, self.cluster.rank()),
        };
        let mut record = record.map(|matrix| matrix.inner().to_device(&task.device));
        let work = || {
            let known = survey.filter(|survey| survey.subject == survey::subject(&original));
            let survey = known.map_or_else(|| self.survey(&task, &original), Ok)?;
            let readouts =
                Readouts::new(head.map(|head| (head, original.copy(false))), record.matrices(), self.config.seed);
            let (config, cluster, number) = (&self.config, &self.cluster, record.steps + 1);
            let mut step = Step { task: &task, config, survey: &survey, cluster, original, readouts, number };
            let Outcome { first, gradients, energies } = step.take(descend)?;

            record.steps = number;
            record.extend(step.readouts.feedback);
            record.descend(&config.feedback, rate_scale, step.readouts.gradients)?;
            let (gradients, pushed) = (step.original.template.for_optimizer(gradients), step.original.model.clone());
            step.original.template.write_statistics(model, &survey.statistics, first.statistics);
            let mut parts = first.outputs.iter().map(|output| output.with(leaf(output.values.clone(), false)));
            let (loss, output) = (Tensor::from_inner(first.score.loss), O::from_parts(&mut parts));
            let warnings = survey.warnings.clone();
            *self.lock() = Run { record: record.map(Tensor::from_inner), rate_scale, survey: Some(survey) };
            Ok((MarkedStep { gradients, loss, output, energies, warnings }, pushed))
        };
        random::with_backend_seed::<A, _>(&task.device, task.seed, work)
    }

    fn survey<M: AutodiffModule<A>>(&self, task: &Task<'_, A, M>, original: &Original<A, M>) -> Result<Arc<Survey>> {
        // Ranks that hold different models would silently average their gradients.
        self.cluster.check_same(|| {
            let values = original
                .template
                .values()
                .iter()
                .flat_map(|values| compute::to_data(values.clone()).as_bytes().to_vec());
            format!("{:?} {}", self.config, self.steps_taken()).into_bytes().into_iter().chain(values).collect()
        })?;
        let survey = self.cluster.agree(Survey::new(task, original, &self.config))?;
        survey.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(survey.into())
    }
}

impl<B: Backend> Module<B> for MarkedRule<B> {
    type Record = MarkedRuleRecord<B>;

    fn collect_devices(&self, devices: Vec<B::Device>) -> Vec<B::Device> {
        devices
    }

    /// The readouts follow the model to its device.
    fn fork(self, _: &B::Device) -> Self {
        self
    }

    fn to_device(self, _: &B::Device) -> Self {
        self
    }

    fn visit<V: ModuleVisitor<B>>(&self, _: &mut V) {}

    fn map<V: ModuleMapper<B>>(self, _: &mut V) -> Self {
        self
    }

    fn load_record(self, record: Self::Record) -> Self {
        let loaded = self.convert(std::convert::identity);
        loaded.lock().record = record;
        loaded
    }

    fn into_record(self) -> Self::Record {
        self.lock().record.clone()
    }
}

impl<A: AutodiffBackend> AutodiffModule<A> for MarkedRule<A> {
    type InnerModule = MarkedRule<A::InnerBackend>;

    fn valid(&self) -> Self::InnerModule {
        self.convert(Tensor::inner)
    }

    fn from_inner(rule: Self::InnerModule) -> Self {
        rule.convert(Tensor::from_inner)
    }
}

impl<A: AutodiffBackend> HasAutodiffModule<A> for MarkedRule<A::InnerBackend> {
    type TrainModule = MarkedRule<A>;
}

impl<B: Backend> ModuleDisplayDefault for MarkedRule<B> {
    fn content(&self, content: Content) -> Option<Content> {
        let content = content.set_top_level_type("MarkedRule").add("direct", &self.config.direct.to_string());
        content.add("steps", &self.config.inference.steps).optional()
    }
}

impl<B: Backend> ModuleDisplay for MarkedRule<B> {}
