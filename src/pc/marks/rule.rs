//! The rule that trains a marked model. It is a Burn module, so that it can be saved with that model.

use std::{
    rc::Rc,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use burn::{
    module::{
        AutodiffModule, Content, HasAutodiffModule, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor,
    },
    optim::{GradientsParams, Optimizer},
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{
    analysis::GraphAnalysis,
    callbacks::{Callbacks, Head},
    config::MarkedRuleConfig,
    flat::{Flat, Inner, Outputs, leaf},
    masks::{self, Failure},
    readouts::Readouts,
    record::MarkedRuleRecord,
    states::States,
    step::{DirectStep, Step, StepResults},
};
use crate::{
    Error, Result,
    cluster::Cluster,
    compute::{
        self, Matrix, RandomKey, graph,
        random::{self, Retries},
    },
    nn::{
        config::DirectFeedback,
        parameters::{Form, Template, check_strides},
    },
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
/// without parameters whose record holds them: [`save`](Self::save) it with the model, or make it a field of the model.
/// Clones share them, as clones of a `BatchNorm` share its statistics.
#[derive(Clone, Debug)]
pub struct MarkedRule<B: Backend> {
    config: MarkedRuleConfig,
    cluster: Cluster,
    shared: Arc<Mutex<Shared<B>>>,
}

/// The state that all clones of a rule share.
#[derive(Clone, Debug)]
struct Shared<B: Backend> {
    record: MarkedRuleRecord<B>,
    rate_scale: f64,
    analysis: Option<Arc<GraphAnalysis>>,
}

/// What a [`MarkedRule`] makes of a batch. All but the gradients are those of this rank's shard.
#[derive(Debug)]
#[non_exhaustive]
pub struct MarkedStep<B: Backend, O> {
    /// The gradients of the model's parameters, for Burn's optimisers.
    pub gradients: GradientsParams,
    /// The loss of the output.
    pub loss: Tensor<B, 1>,
    /// What `forward` gave before any state or weight moved, outside any graph.
    pub output: O,
    /// Each mark's `½ ‖e‖²` after settling, as a mean over the samples.
    pub energies: Vec<f64>,
    /// What looks wrong with the marks. The first step also logs these warnings.
    pub warnings: Vec<Warning>,
}

impl MarkedRuleConfig {
    /// A rule that has no readouts yet.
    pub fn init<B: Backend>(&self) -> Result<MarkedRule<B>> {
        self.check()?;
        let shared = Shared { record: MarkedRuleRecord::default(), rate_scale: 1.0, analysis: None };
        Ok(MarkedRule { config: *self, cluster: Cluster::alone(), shared: Arc::new(shared.into()) })
    }
}

impl<B: Backend> MarkedRule<B> {
    /// The rule's settings.
    pub fn config(&self) -> &MarkedRuleConfig {
        &self.config
    }

    /// Sets the factor on the feedback rate, as a [`Schedule`](crate::Schedule) gives it.
    pub fn set_rate_scale(&self, scale: f64) -> Result<()> {
        check_rate("the rate scale", scale)?;
        self.lock().rate_scale = scale;
        Ok(())
    }

    /// Trains data-parallel from now on. Each rank hands in its own shard, and gets the gradients of all shards together.
    ///
    /// All ranks must start from the same model. If a step fails on one, it is an error on all.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        self.cluster = cluster;
        // The next analysis also checks that all ranks hold the same model.
        self.lock().analysis = None;
    }

    /// The number of steps that have succeeded.
    pub fn steps_taken(&self) -> u64 {
        self.lock().record.steps
    }

    /// The numbers of the marks that the first step has chosen to use. It is `None` before that, and if all are used.
    pub fn cuts(&self) -> Option<Vec<usize>> {
        self.lock().record.cuts.as_ref().map(|cuts| cuts.iter().map(|cut| cut.mark).collect())
    }

    /// Each Ψ, `[output features, seen features]`: for each state in turn, one for each output. A state that has a
    /// tower has the tower's tensors here instead.
    pub fn feedback(&self) -> Vec<Tensor<B, 2>> {
        self.lock().record.matrices()
    }

    /// Replaces the readouts Ψ, and starts their optimiser afresh. The next step checks their shapes.
    pub fn set_feedback(&self, feedback: Vec<Tensor<B, 2>>) {
        let record = &mut self.lock().record;
        record.feedback.clear();
        record.extend(feedback);
    }

    pub(super) fn rate_scale(&self) -> f64 {
        self.lock().rate_scale
    }

    fn lock(&self) -> MutexGuard<'_, Shared<B>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A rule that shares nothing with this one.
    fn convert<C: Backend>(&self, convert: impl Fn(Matrix<B>) -> Matrix<C>) -> MarkedRule<C> {
        let Shared { record, rate_scale, analysis } = &*self.lock();
        let shared = Shared { record: record.map(convert), rate_scale: *rate_scale, analysis: analysis.clone() };
        MarkedRule { config: self.config, cluster: self.cluster.clone(), shared: Arc::new(shared.into()) }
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
        self.learn_by_modules(model, &forward, &|model, _, state| head(model, state), false, &loss)
    }

    /// [`gradients`](Self::gradients) with modules of your own as the readouts. They are fields of the model that
    /// `forward` need not use.
    ///
    /// `readout` takes the number of a cut, from 0, and its state. Whatever it uses learns from the loss of its
    /// prediction, so call `no_grad` on a clone of a part that should not. The gradients come with the model's.
    pub fn gradients_by_readouts<M: AutodiffModule<A>, O: Outputs<A>, const D: usize>(
        &self,
        model: &M,
        forward: impl Fn(&M, &mut States<A>) -> O,
        readout: impl Fn(&M, usize, Tensor<A, D>) -> O,
        loss: impl Fn(O) -> Tensor<A, 1>,
    ) -> Result<MarkedStep<A, O>> {
        self.learn_by_modules(model, &forward, &readout, true, &loss)
    }

    fn learn_by_modules<M: AutodiffModule<A>, O: Outputs<A>, const D: usize>(
        &self,
        model: &M,
        forward: &dyn Fn(&M, &mut States<A>) -> O,
        readout: &dyn Fn(&M, usize, Tensor<A, D>) -> O,
        learns: bool,
        loss: &dyn Fn(O) -> Tensor<A, 1>,
    ) -> Result<MarkedStep<A, O>> {
        let predict = |model: &M, cut: usize, state: Flat<A>| {
            if state.shape.len() != D {
                let name = if learns { "readout" } else { "head" };
                return Err(Error::other(format!(
                    "a state has the shape {:?}, but the {name} takes {D} axes. Mark only tensors that the {name} \
                     takes, or use `gradients`",
                    state.shape
                )));
            }
            Ok(readout(model, cut, state.into_tensor()).into_parts())
        };
        self.learn(model, forward, Some(Head { predict: &predict, learns }), loss, None).map(|(step, _)| step)
    }

    /// [`gradients`](Self::gradients), and then a step of the optimiser, which uses them up. The gated rule needs this
    /// form, since it also takes a step before the states settle.
    pub fn step<M: AutodiffModule<A>, O: Outputs<A>>(
        &self,
        model: &mut M,
        optimizer: &mut impl Optimizer<M, A>,
        rate: f64,
        forward: impl Fn(&M, &mut States<A>) -> O,
        loss: impl Fn(O) -> Tensor<A, 1>,
    ) -> Result<MarkedStep<A, O>> {
        check_rate("the learning rate", rate)?;
        // The direct step runs on a copy of the optimiser, so that a step that fails or is done again leaves no trace.
        let mut copy = None;
        let mut direct_step =
            |model: M, gradients: GradientsParams| copy.insert(optimizer.clone()).step(rate, model, gradients);
        let (mut step, moved) = self.learn(model, &forward, None, &loss, Some(&mut direct_step))?;
        if let Some(copy) = copy {
            *optimizer = copy;
        }
        *model = optimizer.step(rate, moved, std::mem::take(&mut step.gradients));
        Ok(step)
    }

    /// Runs a step. It also gives the model that the gradients belong to, which a direct step has moved.
    fn learn<M: AutodiffModule<A>, O: Outputs<A>>(
        &self,
        model: &M,
        forward: &dyn Fn(&M, &mut States<A>) -> O,
        head: Option<Head<'_, A, M>>,
        loss: &dyn Fn(O) -> Tensor<A, 1>,
        direct_step: Option<&mut DirectStep<'_, M>>,
    ) -> Result<(MarkedStep<A, O>, M)> {
        if self.config.chosen_direct() == DirectFeedback::Gated && direct_step.is_none() {
            return Err(Error::other(
                "the gated rule moves the weights before the states settle, and so cannot give gradients alone. \
                 Call `MarkedRule::step`, which takes the optimiser",
            ));
        }
        // Threads that share the rule must not start from the same record.
        let _lock = graph::GraphLock::take();
        // The model may hold this rule, so the lock is not held while the model is copied.
        let template = Rc::new(Template::new(model));
        let Shared { record, rate_scale, analysis } = self.lock().clone();
        let Some(trainable) = template.parameters().iter().position(|info| info.trainable) else {
            return Err(Error::other(
                "every parameter of the model is frozen. Leave out `no_grad` for those that are to learn",
            ));
        };
        let callbacks = Callbacks {
            forward: &|model, states| forward(model, states).into_parts(),
            head,
            loss: &|parts| loss(O::from_parts(&mut parts.into_iter())),
            device: template.values()[trainable].device(),
            seed: RandomKey { seed: self.config.seed, step: record.steps, ..RandomKey::default() }
                .bits(0, self.cluster.rank()),
        };
        let mut record = record.map(|matrix| matrix.inner().to_device(&callbacks.device));

        random::with_backend_seed::<A, _>(&callbacks.device, callbacks.seed, || {
            let analysis = match analysis {
                Some(known) if known.describes(template.parameters()) => known,
                _ => self.analyze(&callbacks, &template, &record)?,
            };
            let (step, results) = self.attempt(&callbacks, &analysis, model, &template, &record, direct_step)?;
            let StepResults { first, gradients, energies } = results;

            record.steps = step.number;
            record.cuts.clone_from(&analysis.cuts);
            record.extend(step.readouts.feedback);
            record.descend(&self.config.feedback, rate_scale, step.readouts.gradients, &step.readouts.in_towers)?;
            template.write_statistics(model, &analysis.statistics, first.statistics);
            let mut outputs = first.outputs.iter().map(|output| output.with(leaf(output.values.clone(), false)));
            let result = MarkedStep {
                gradients: step.template.for_optimizer(gradients),
                loss: Tensor::from_inner(first.score.loss),
                output: O::from_parts(&mut outputs),
                energies,
                warnings: analysis.warnings.clone(),
            };
            *self.lock() =
                Shared { record: record.map(Tensor::from_inner), rate_scale, analysis: Some(analysis.clone()) };
            Ok((result, step.model))
        })
    }

    /// Attempts a step until no other thread has disturbed its dropout masks.
    fn attempt<'a, M: AutodiffModule<A>>(
        &'a self,
        callbacks: &'a Callbacks<'a, A, M>,
        analysis: &'a GraphAnalysis,
        model: &M,
        template: &Rc<Template<A, M>>,
        record: &MarkedRuleRecord<Inner<A>>,
        mut direct_step: Option<&mut DirectStep<'_, M>>,
    ) -> Result<(Step<'a, A, M>, StepResults<A>)> {
        let mut retries = Retries::new();
        let mut checks_masks = true;
        loop {
            let mut step = Step {
                callbacks,
                config: &analysis.config,
                analysis,
                cluster: &self.cluster,
                model: model.clone(),
                template: template.clone(),
                readouts: Readouts::new(callbacks.head.as_ref(), template, analysis, record.matrices()),
                number: record.steps + 1,
                checks_masks,
            };
            match step.run(direct_step.as_deref_mut()) {
                Ok(results) => return Ok((step, results)),
                Err(Failure::Error(error)) => return Err(error),
                Err(Failure::Disturbed) => {}
            }
            if retries.count() == 0 {
                checks_masks = self.cluster.agree(masks::is_random(callbacks, template))?;
            }
            self.cluster.agree(retries.allow_another())?;
        }
    }

    fn analyze<M: AutodiffModule<A>>(
        &self,
        callbacks: &Callbacks<'_, A, M>,
        template: &Template<A, M>,
        record: &MarkedRuleRecord<Inner<A>>,
    ) -> Result<Arc<GraphAnalysis>> {
        // Ranks that hold different models would silently average their gradients.
        self.cluster.check_same(|| {
            let mut bytes = format!("{:?} {}", self.config, self.steps_taken()).into_bytes();
            for values in template.values() {
                bytes.extend_from_slice(compute::to_data(values.clone()).as_bytes());
            }
            bytes
        })?;
        check_strides(&template.copy(Form::Constants))?;
        let analysis = self.cluster.agree(GraphAnalysis::new(callbacks, template, &self.config, record))?;
        // Shards of different lengths could be balanced by different cuts, or need different towers.
        self.cluster.check_same(|| {
            let marks: Vec<usize> = analysis.cuts.iter().flatten().map(|cut| cut.mark).collect();
            let tensors = analysis.towers.iter().flat_map(|tower| &tower.first_values);
            format!("{marks:?} {}", tensors.map(TensorData::num_elements).sum::<usize>()).into_bytes()
        })?;
        for warning in &analysis.warnings {
            log::warn!("{warning}");
        }
        Ok(Arc::new(analysis))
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
        *loaded.lock() = Shared { record, rate_scale: self.rate_scale(), analysis: None };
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
        let content = content.set_top_level_type("MarkedRule").add("method", &self.config.method.to_string());
        let content = content.add("direct", &self.config.chosen_direct().to_string());
        match self.config.inference {
            Some(inference) => content.add("steps", &inference.steps).optional(),
            None => content.optional(),
        }
    }
}

impl<B: Backend> ModuleDisplay for MarkedRule<B> {}
