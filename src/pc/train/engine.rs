//! The engine owns the parameters, the plans and the runner. It runs whichever phases the trainer gives it.

use std::{ops::Range, sync::Arc};

use burn::{module::ParamId, prelude::*, tensor::DType};

use super::settings::Settings;
use crate::{
    Error, Result,
    cluster::{Cluster, Shard},
    compute::{
        self, Buffer, Kernels, Matrix, RandomKey, Run, Runner, Slot,
        plan::{Facts, Plan, Setting},
    },
    nn::{
        config::KppcNetworkConfig,
        model::{ForwardPlan, KppcLayer, KppcNetwork, ParameterMeta},
        wiring::Net,
    },
    optim::optimizer::Parameter,
    pc::rules::{Phase, PlanOptions, Planner, Wavefront},
};

#[derive(Clone)]
pub(super) struct Engine<B: Backend> {
    config: KppcNetworkConfig,
    /// The layers whose parameters are here. Only a rank of a pipeline lacks any.
    held: Range<usize>,
    parameter_meta: Vec<ParameterMeta>,
    /// For each parameter, the number of updates that its moments have seen.
    updates: Vec<u64>,
    settings: Settings,
    cluster: Cluster,
    planner: Planner,
    /// The forward plan of the held layers, which every network that the engine returns shares.
    forward: ForwardPlan,
    runner: Runner<B>,
    pub batch: Batch,
    pub counts: Counts,
    side_by_side: Capacity,
    wavefront: Capacity,
}

/// The batch sizes that one schedule is ready for.
#[derive(Clone, Copy, Default)]
struct Capacity {
    /// The largest batch size that is known to fit the memory limit.
    rows_that_fit: usize,
    /// The largest batch size whose memory has been allocated.
    reserved_rows: usize,
}

/// The facts about the present batch that are not in its slots.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Batch {
    /// The batch size of the states that have values.
    pub rows: usize,
    /// The index of this rank's first row in the whole cluster's batch.
    pub first_row: usize,
    pub status: ShardStatus,
    /// The β of the last nudge.
    pub beta: f64,
    /// Whether settling has left out its last update of λ, because learning uses λ from before that update.
    pub owes_multipliers: bool,
    /// Whether the batch has been counted in `steps_taken`.
    pub is_counted: bool,
    /// Whether a wavefront has freed the hidden states and errors.
    pub is_freed: bool,
}

/// The status of this rank's shard of the batch. All ranks must take every step, so a rank without a usable shard takes
/// it on a dummy batch, which has no weight in the means.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum ShardStatus {
    #[default]
    Real,
    /// The shard has no rows.
    Empty,
    /// The shard has failed its checks, which makes the step an error on all ranks.
    Refused,
}

/// The counters from which a run's random numbers follow.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Counts {
    pub steps_taken: u64,
    /// The number of nudge signs and noise matrices that have been drawn so far.
    #[serde(rename = "nudges")]
    pub draws: u64,
    /// A run of format 2 goes on with the noise that it began with.
    #[serde(default)]
    pub hashes_noise: bool,
}

impl<B: Backend> Engine<B> {
    /// Creates the engine of a network that the caller has checked.
    #[inline(never)]
    pub fn new(network: &KppcNetwork<B>) -> Self {
        let held = 0..network.layers().len();
        Self::holding(network.config().clone(), held, network.parts(), network.forward_plan().clone())
    }

    /// Creates only these layers of a new network, and their engine.
    #[inline(never)]
    pub fn of_layers(config: &KppcNetworkConfig, held: Range<usize>, device: &B::Device) -> Result<Self> {
        let config = config.in_effect().into_owned();
        let parts = config.init_layers::<B>(held.clone(), device)?.iter().flat_map(KppcLayer::parts).collect();
        Ok(Self::holding(config, held, parts, ForwardPlan::default()))
    }

    fn holding(
        config: KppcNetworkConfig,
        held: Range<usize>,
        parts: Vec<(ParameterMeta, Matrix<B>)>,
        forward: ForwardPlan,
    ) -> Self {
        let planner = Planner::new(&config);
        let count = planner.net().parameters.len();
        let mut engine = Self {
            held,
            parameter_meta: (0..count).map(|_| ParameterMeta { id: ParamId::new(), learns: true }).collect(),
            updates: vec![0; count],
            settings: Settings::recommended(&config),
            cluster: Cluster::alone(),
            planner,
            runner: Runner::new(&parts[0].1.device(), parts[0].1.dtype()),
            batch: Batch::default(),
            counts: Counts { hashes_noise: true, ..Counts::default() },
            side_by_side: Capacity::default(),
            wavefront: Capacity::default(),
            forward,
            config,
        };
        for (slot, row) in engine.net().constants.clone() {
            engine.write(slot, Tensor::from_data(row, engine.home()));
        }
        engine.set_parts(parts);
        engine
    }

    pub fn config(&self) -> &KppcNetworkConfig {
        &self.config
    }

    pub fn held(&self) -> Range<usize> {
        self.held.clone()
    }

    /// Refuses what only an engine with all layers can do.
    pub fn require_whole(&self) -> Result<()> {
        if self.held.len() == self.config.layers.len() {
            return Ok(());
        }
        Err(Error::other(
            "The layers of a pipeline lie on several ranks, and train by `fit` or `resume` alone. \
             Single steps, phases and diagnostics need a trainer in one process.",
        ))
    }

    /// The numbers of these layers' parameters.
    pub fn parameter_numbers(&self, layers: Range<usize>) -> Range<usize> {
        let all = &self.net().layers;
        all[layers.start].parameters.start..all[layers.end - 1].parameters.end
    }

    pub fn net(&self) -> &Arc<Net> {
        self.planner.net()
    }

    pub fn facts(&self) -> &Facts {
        self.planner.facts()
    }

    pub fn planner(&self) -> &Planner {
        &self.planner
    }

    pub fn parameter_meta(&self) -> &[ParameterMeta] {
        &self.parameter_meta
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn home(&self) -> (&B::Device, DType) {
        self.runner.home()
    }

    pub fn kernels(&self) -> &'static dyn Kernels<B> {
        compute::select(self.home().1)
    }

    /// Replaces the settings, which the caller has checked.
    pub fn set_settings(&mut self, settings: Settings) {
        if settings.inference != self.settings.inference {
            // A wavefront's memory depends on the number of settling steps.
            self.wavefront = Capacity::default();
        }
        self.settings = settings;
        self.refresh_options(self.planner.options().keeps_gradients);
    }

    pub fn set_rate_scale(&mut self, scale: f64) {
        self.settings.rate_scale = scale;
    }

    /// Says whether only the readouts and the last layer learn.
    pub fn hold_hidden(&mut self, holds_hidden: bool) {
        if holds_hidden != self.planner.options().holds_hidden {
            self.planner.set_options(PlanOptions { holds_hidden, ..self.planner.options().clone() });
        }
    }

    pub fn set_cluster(&mut self, cluster: Cluster) {
        self.cluster = cluster;
        self.refresh_options(self.planner.options().keeps_gradients);
    }

    /// Passes the settings on to the planner. With `keeps_gradients`, plans keep every gradient for diagnostics.
    pub fn refresh_options(&mut self, keeps_gradients: bool) {
        let has_moments = |parameter| self.settings.optimizer(parameter).has_moments();
        let has_moments = self.net().parameters.iter().map(has_moments).collect();
        self.planner.set_options(PlanOptions {
            learns: self.parameter_meta.iter().map(|meta| meta.learns).collect(),
            has_moments,
            has_momentum: self.settings.inference.momentum > 0.0,
            has_multipliers: self.settings.inference.lagrangian.is_some(),
            has_noise: self.settings.inference.noise > 0.0,
            has_spike: self.settings.inference.spike.is_some(),
            is_spread: self.cluster.size() > 1,
            keeps_gradients,
            holds_hidden: self.planner.options().holds_hidden,
        });
    }

    /// The network of an engine that holds all layers.
    #[inline(never)]
    pub fn network(&self) -> KppcNetwork<B> {
        let values = self.net().parameters.iter().map(|parameter| self.get(parameter.value));
        KppcNetwork::from_parts(&self.config, self.parameter_meta.iter().copied().zip(values).collect())
            .with_forward_plan(self.forward.clone())
    }

    /// The held layers' prediction in inference, from their input state.
    #[inline(never)]
    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        let parameters = self.net().parameters[self.parameter_numbers(self.held())].iter();
        let values = parameters.filter(|parameter| !parameter.is_readout).map(|parameter| self.get(parameter.value));
        self.forward.run(&self.config.layers[self.held()], values.collect(), input.cast(self.home().1))
    }

    /// Says which of a layer's parameters learn. The layer need not be held.
    pub fn set_learning(&mut self, layer: usize, learns: &[bool]) {
        for (number, &learns) in self.parameter_numbers(layer..layer + 1).zip(learns) {
            self.parameter_meta[number].learns = learns;
        }
        self.refresh_options(self.planner.options().keeps_gradients);
    }

    /// Replaces the held parameters' values, and keeps their moments.
    pub fn set_parts(&mut self, parts: Vec<(ParameterMeta, Matrix<B>)>) {
        self.set_parts_of(self.held(), parts);
    }

    #[inline(never)]
    fn set_parts_of(&mut self, layers: Range<usize>, parts: Vec<(ParameterMeta, Matrix<B>)>) {
        for (parameter, (meta, value)) in
            self.net().clone().parameters[self.parameter_numbers(layers)].iter().zip(parts)
        {
            self.parameter_meta[parameter.number] = meta;
            self.write(parameter.value, value);
        }
        self.refresh_options(self.planner.options().keeps_gradients);
        self.planner.advance(&[Phase::GivenParameters]).expect("parameters need nothing before them");
    }

    /// Copies each parameter of these held layers with its optimiser's state into `out`, whose memory is reused.
    #[inline(never)]
    pub fn read_parameters(&self, layers: Range<usize>, out: &mut Vec<Parameter<B>>) {
        let numbers = self.parameter_numbers(layers);
        out.resize_with(numbers.len(), Parameter::default);
        for (slots, out) in self.net().parameters[numbers].iter().zip(out) {
            let updates = self.updates[slots.number];
            self.runner.read(slots.value, &mut out.value);
            for (slot, moment) in slots.moments.into_iter().zip([&mut out.moments.first, &mut out.moments.second]) {
                if updates > 0 { self.runner.read(slot, moment) } else { *moment = Buffer::default() }
            }
            out.updates = updates;
        }
    }

    /// The inverse of [`read_parameters`](Self::read_parameters).
    #[inline(never)]
    pub fn set_parameters(&mut self, layers: Range<usize>, parameters: Vec<Parameter<B>>) {
        let net = self.net().clone();
        let mut parts = Vec::new();
        for (slots, parameter) in net.parameters[self.parameter_numbers(layers.clone())].iter().zip(parameters) {
            for (slot, mut moment) in slots.moments.into_iter().zip([parameter.moments.first, parameter.moments.second])
            {
                match moment.take() {
                    Some(moment) => self.write(slot, moment),
                    None if self.runner.holds(slot) => self.clear(slot),
                    None => {}
                }
            }
            self.updates[slots.number] = parameter.updates;
            parts.push((self.parameter_meta[slots.number], parameter.value.into_tensor()));
        }
        self.set_parts_of(layers, parts);
    }

    /// Copies a slot that has a value into `out`, whose memory is reused where possible.
    pub fn read(&self, slot: Slot, out: &mut Buffer<B>) {
        if self.facts().is_zero(slot) {
            out.set(self.zeros(slot))
        } else {
            self.runner.read(self.facts().holder(slot), out)
        }
    }

    pub fn get(&self, slot: Slot) -> Matrix<B> {
        let mut out = Buffer::default();
        self.read(slot, &mut out);
        out.into_tensor()
    }

    /// Gives a slot a value. A `Given…` phase must follow, which tells the planner.
    pub fn write(&mut self, slot: Slot, value: Matrix<B>) {
        self.runner.write(slot, value);
    }

    /// Checks that batches of this many rows fit the memory limit, under a wavefront or else side by side.
    pub fn check_memory(&mut self, rows: usize, wavefront: Option<Wavefront>) -> Result<()> {
        if wavefront.is_none() {
            self.require_whole()?;
        }
        if rows > self.capacity(wavefront).rows_that_fit {
            self.config.check_memory::<B>(rows, wavefront, self.home().0)?;
            self.capacity(wavefront).rows_that_fit = rows;
        }
        Ok(())
    }

    fn capacity(&mut self, wavefront: Option<Wavefront>) -> &mut Capacity {
        if wavefront.is_some() { &mut self.wavefront } else { &mut self.side_by_side }
    }

    /// Frees a wavefront's memory until its next step, so that an evaluation in between does not add to it.
    pub fn release_overlay(&mut self) {
        self.runner.release_overlay();
    }

    pub fn require_states(&self, states: impl IntoIterator<Item = usize>) -> Result<()> {
        self.net().require_states(self.facts(), states).map_err(|error| self.explain(error))
    }

    pub fn require_errors(&self, layers: impl IntoIterator<Item = usize>) -> Result<()> {
        self.net().require_errors(self.facts(), layers).map_err(|error| self.explain(error))
    }

    /// Gives the true cause of a missing value, if a wavefront has freed it.
    fn explain(&self, error: Error) -> Error {
        match error {
            Error::NotReady { what, .. } if self.batch.is_freed => Error::other(format!(
                "The last step ran as a wavefront, which has freed {what} to save memory. \
                 Call `set_wavefront(Some(false))` before you train, to keep all states and errors."
            )),
            other => other,
        }
    }

    /// The number of rows that this rank adds to the cluster's batch, or `None` if it has refused its shard.
    pub fn counted_rows(&self) -> Option<usize> {
        match self.batch.status {
            ShardStatus::Real => Some(self.batch.rows),
            ShardStatus::Empty => Some(0),
            ShardStatus::Refused => None,
        }
    }

    /// What the present batch's dropout masks and noise follow from.
    pub fn draw(&self) -> RandomKey {
        // A batch must keep its dropout masks after it has been counted as a step.
        let step = self.counts.steps_taken.saturating_sub(self.batch.is_counted.into());
        RandomKey {
            seed: self.config.seed,
            step,
            first_row: self.batch.first_row,
            normals: self.counts.draws,
            hashes_noise: self.counts.hashes_noise,
        }
    }

    /// Plans and runs these phases.
    #[inline(never)]
    pub fn run(&mut self, phases: &[Phase]) -> Result<()> {
        if !matches!(phases, [Phase::Reset(_) | Phase::Wavefront(_)]) {
            self.require_whole()?;
        }
        let net = self.net().clone();
        let was_nudged = self.facts().has(net.true_target);
        let plan = self.planner.advance(phases).map_err(|error| self.explain(error))?;
        if plan.program.stages.is_empty() {
            return Ok(());
        }
        self.start_moments(&plan);
        let beta = if was_nudged || self.facts().has(net.true_target) { self.batch.beta } else { 1.0 };
        let rows = self.batch.rows;
        let draw = self.draw();
        let peers = &Shard { cluster: &self.cluster, rows: self.counted_rows() };
        let (settings, updates) = (&self.settings, &mut self.updates);
        let optimizer = |number: usize| settings.optimizer(&net.parameters[number]);
        let setting = &|setting: Setting| settings.value(setting, rows, beta);
        let descent = &mut |number: usize| optimizer(number).descent(settings.rate_scale, &mut updates[number]);
        self.counts.draws += plan.normals;
        let outcome = self.runner.run(&plan, self.planner.shapes(), Run { rows, draw, setting, descent, peers });
        if outcome.is_err() {
            // The ranks cancel a step at their first message, before any parameter has changed. So undo the counting.
            for &number in &plan.updates {
                updates[number] -= u64::from(optimizer(number).has_moments());
            }
            self.planner.advance(&[Phase::Reset(0..net.states.len())]).expect("a reset needs nothing before it");
        }
        outcome
    }

    /// Allocates what the plans that `plan` makes need for this many rows. The plans do not run, so their phases must
    /// end in a reset.
    #[inline(never)]
    pub fn reserve(
        &mut self,
        rows: usize,
        wavefront: Option<Wavefront>,
        plan: &dyn Fn(&mut Planner) -> Result<Vec<Arc<Plan>>>,
    ) -> Result<()> {
        let plans = plan(&mut self.planner)?;
        for plan in &plans {
            self.start_moments(plan);
        }
        let plans: Vec<&Plan> = plans.iter().map(Arc::as_ref).collect();
        self.runner.reserve(&plans, self.planner.shapes(), rows);
        let capacity = self.capacity(wavefront);
        capacity.reserved_rows = capacity.reserved_rows.max(rows);
        Ok(())
    }

    pub fn has_reserved(&mut self, rows: usize, wavefront: Option<Wavefront>) -> bool {
        rows <= self.capacity(wavefront).reserved_rows
    }

    fn clear(&mut self, slot: Slot) {
        self.runner.clear(slot, self.planner.shapes()[slot.index()].dims(self.batch.rows));
    }

    #[inline(never)]
    fn zeros(&self, slot: Slot) -> Matrix<B> {
        Tensor::zeros(self.planner.shapes()[slot.index()].dims(self.batch.rows), self.home())
    }

    /// Sets to zero those moments that the plan updates for the first time.
    fn start_moments(&mut self, plan: &Plan) {
        for &number in &plan.updates {
            for slot in self.net().parameters[number].moments {
                if self.planner.options().has_moments[number] && !self.runner.holds(slot) {
                    self.clear(slot);
                }
            }
        }
    }
}
