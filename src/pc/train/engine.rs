//! The owner of the parameters, the plans and the runner. It runs phases, and knows none of them.

use std::sync::Arc;

use burn::prelude::*;

use super::settings::Settings;
use crate::{
    Result,
    cluster::{Cluster, Shard},
    compute::{
        self, Buffer, Draw, Kernels, Matrices, Run, Runner, Slot,
        plan::{Facts, Plan, Setting},
    },
    nn::{
        config::KppcNetworkConfig,
        model::{ForwardPlan, Identity, KppcNetwork},
        wiring::Net,
    },
    optim::optimizer::Parameter,
    pc::rules::{Phase, PlanOptions, Planner},
};

#[derive(Clone)]
pub(super) struct Engine<B: Backend> {
    config: KppcNetworkConfig,
    identities: Vec<Identity>,
    /// For each parameter, the updates that its moments have seen.
    updates: Vec<u64>,
    settings: Settings,
    cluster: Cluster,
    planner: Planner,
    /// Lent to every network that the engine hands out.
    forward: ForwardPlan,
    runner: Runner<B>,
    pub batch: Batch,
    pub counts: Counts,
    /// The most rows that are known to fit the memory limit.
    rows_that_fit: usize,
    reserved_rows: usize,
}

/// What there is to know about the present batch, beside its slots.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Batch {
    /// Of the states that have values.
    pub rows: usize,
    /// Where they start in the whole cluster's batch.
    pub first_row: usize,
    pub status: ShardStatus,
    /// Of the last nudge.
    pub beta: f64,
    /// Whether settling has stopped before the update of λ, since learning uses λ from before it.
    pub owes_multipliers: bool,
    /// Whether it has counted as a step.
    pub is_counted: bool,
}

/// What this rank's batch counts for among the ranks. All must take each step, so one that has no batch takes a stand-in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum ShardStatus {
    #[default]
    Real,
    Empty,
    Refused,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Counts {
    pub steps_taken: u64,
    /// The signs of nudges and the matrices of noise that have been drawn so far.
    #[serde(rename = "nudges")]
    pub draws: u64,
}

impl<B: Backend> Engine<B> {
    /// For a network that has been checked.
    #[inline(never)]
    pub fn new(network: &KppcNetwork<B>) -> Self {
        let (config, parts) = (network.config().clone(), network.parts());
        let mut engine = Self {
            identities: Vec::new(),
            updates: vec![0; parts.len()],
            settings: Settings::recommended(&config),
            cluster: Cluster::alone(),
            planner: Planner::new(&config),
            runner: Runner::new(&network.device(), parts[0].1.dtype()),
            batch: Batch::default(),
            counts: Counts::default(),
            rows_that_fit: 0,
            reserved_rows: 0,
            forward: network.forward_plan().clone(),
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

    pub fn net(&self) -> &Arc<Net> {
        self.planner.net()
    }

    pub fn facts(&self) -> &Facts {
        self.planner.facts()
    }

    pub fn planner(&self) -> &Planner {
        &self.planner
    }

    pub fn identities(&self) -> &[Identity] {
        &self.identities
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn home(&self) -> (&B::Device, burn::tensor::DType) {
        self.runner.home()
    }

    pub fn kernels(&self) -> &'static dyn Kernels<B> {
        compute::select(self.home().1)
    }

    /// For settings that have been checked.
    pub fn set_settings(&mut self, settings: Settings) {
        self.settings = settings;
        self.refresh_options(self.planner.options().keeps_gradients);
    }

    pub fn set_rate_scale(&mut self, scale: f64) {
        self.settings.rate_scale = scale;
    }

    pub fn set_cluster(&mut self, cluster: Cluster) {
        self.cluster = cluster;
        self.refresh_options(self.planner.options().keeps_gradients);
    }

    /// Makes plans fit the settings, and keep every gradient or not.
    pub fn refresh_options(&mut self, keeps_gradients: bool) {
        self.planner.set_options(PlanOptions {
            learns: self.identities.iter().map(|identity| identity.learns).collect(),
            has_moments: self.net().parameters.iter().map(|own| self.settings.optimizer(own).has_moments()).collect(),
            has_momentum: self.settings.inference.momentum > 0.0,
            has_multipliers: self.settings.inference.lagrangian.is_some(),
            has_noise: self.settings.inference.noise > 0.0,
            has_spike: self.settings.inference.spike.is_some(),
            is_spread: self.cluster.size() > 1,
            keeps_gradients,
        });
    }

    #[inline(never)]
    pub fn network(&self) -> KppcNetwork<B> {
        let values = self.net().parameters.iter().map(|parameter| self.get(parameter.value));
        KppcNetwork::from_parts(&self.config, self.identities.iter().copied().zip(values).collect())
            .with_forward_plan(self.forward.clone())
    }

    /// Replaces the parameters' values, and leaves their moments.
    #[inline(never)]
    pub fn set_parts(&mut self, parts: Vec<(Identity, Matrices<B>)>) {
        self.identities = parts.iter().map(|(identity, _)| *identity).collect();
        for (parameter, (_, value)) in self.net().clone().parameters.iter().zip(parts) {
            self.write(parameter.value, value);
        }
        self.refresh_options(self.planner.options().keeps_gradients);
        self.planner.advance(&[Phase::GivenParameters]).expect("parameters need nothing before them");
    }

    /// Copies each parameter with its optimiser's state, into the memory that `out` has from the last time.
    #[inline(never)]
    pub fn read_parameters(&self, out: &mut Vec<Parameter<B>>) {
        out.resize_with(self.updates.len(), Parameter::default);
        for ((slots, &updates), out) in self.net().parameters.iter().zip(&self.updates).zip(out) {
            self.runner.read(slots.value, &mut out.value);
            for (slot, moment) in slots.moments.into_iter().zip([&mut out.moments.first, &mut out.moments.second]) {
                if updates > 0 { self.runner.read(slot, moment) } else { *moment = Buffer::default() }
            }
            out.updates = updates;
        }
    }

    /// The inverse of [`read_parameters`](Self::read_parameters).
    #[inline(never)]
    pub fn set_parameters(&mut self, parameters: Vec<Parameter<B>>) {
        let (net, mut parts) = (self.net().clone(), Vec::new());
        for (slots, parameter) in net.parameters.iter().zip(parameters) {
            for (slot, mut moment) in slots.moments.into_iter().zip([parameter.moments.first, parameter.moments.second])
            {
                match moment.take() {
                    Some(moment) => self.write(slot, moment),
                    None if self.runner.holds(slot) => self.clear(slot),
                    None => {}
                }
            }
            self.updates[slots.number] = parameter.updates;
            parts.push((self.identities[slots.number], parameter.value.into_tensor()));
        }
        self.set_parts(parts);
    }

    /// Copies a slot that has a value, perhaps into the memory that `out` has.
    pub fn read(&self, slot: Slot, out: &mut Buffer<B>) {
        if self.facts().is_zero(slot) {
            out.set(self.zeros(slot))
        } else {
            self.runner.read(self.facts().holder(slot), out)
        }
    }

    pub fn get(&self, slot: Slot) -> Matrices<B> {
        let mut out = Buffer::default();
        self.read(slot, &mut out);
        out.into_tensor()
    }

    /// Gives a slot a value. A `Given…` phase must follow, which tells the planner.
    pub fn write(&mut self, slot: Slot, value: Matrices<B>) {
        self.runner.write(slot, value);
    }

    pub fn check_memory(&mut self, rows: usize) -> Result<()> {
        if rows > self.rows_that_fit {
            self.config.check_memory::<B>(rows, self.home().0)?;
            self.rows_that_fit = rows;
        }
        Ok(())
    }

    /// The rows that this rank adds to the cluster's batch.
    pub fn counted_rows(&self) -> Option<usize> {
        match self.batch.status {
            ShardStatus::Real => Some(self.batch.rows),
            ShardStatus::Empty => Some(0),
            ShardStatus::Refused => None,
        }
    }

    pub fn draw(&self) -> Draw {
        // A batch keeps its masks after it has counted as a step.
        let step = self.counts.steps_taken.saturating_sub(self.batch.is_counted.into());
        Draw { seed: self.config.seed, step, first_row: self.batch.first_row, normals: self.counts.draws }
    }

    #[inline(never)]
    pub fn run(&mut self, phases: &[Phase]) -> Result<()> {
        let (was_nudged, net) = (self.facts().has(self.net().true_target), self.net().clone());
        let plan = self.planner.advance(phases)?;
        if plan.program.stages.is_empty() {
            return Ok(());
        }
        self.start_moments(&plan);
        let beta = if was_nudged || self.facts().has(net.true_target) { self.batch.beta } else { 1.0 };
        let (rows, draw) = (self.batch.rows, self.draw());
        let peers = &Shard { cluster: &self.cluster, rows: self.counted_rows() };
        let (settings, updates) = (&self.settings, &mut self.updates);
        let optimizer = |number: usize| settings.optimizer(&net.parameters[number]);
        let setting = &|setting: Setting| settings.value(setting, rows, beta);
        let descent = &mut |number: usize| optimizer(number).descent(settings.rate_scale, &mut updates[number]);
        self.counts.draws += plan.normals;
        let outcome = self.runner.run(&plan, self.planner.shapes(), Run { rows, draw, setting, descent, peers });
        if outcome.is_err() {
            // The ranks call a step off at their first message, before any parameter has moved.
            for &number in &plan.updates {
                updates[number] -= u64::from(optimizer(number).has_moments());
            }
            self.planner.advance(&[Phase::Reset(0..net.states.len())]).expect("a reset needs nothing before it");
        }
        outcome
    }

    /// Lets `plan` make plans, and allocates what they need for so many rows. Its phases do not run, so they must end in a reset.
    #[inline(never)]
    pub fn reserve(&mut self, rows: usize, plan: &dyn Fn(&mut Planner) -> Result<Vec<Arc<Plan>>>) -> Result<()> {
        let plans = plan(&mut self.planner)?;
        for plan in &plans {
            self.start_moments(plan);
        }
        let plans: Vec<&Plan> = plans.iter().map(Arc::as_ref).collect();
        self.runner.reserve(&plans, self.planner.shapes(), rows);
        self.reserved_rows = self.reserved_rows.max(rows);
        Ok(())
    }

    pub fn has_reserved(&self, rows: usize) -> bool {
        rows <= self.reserved_rows
    }

    fn clear(&mut self, slot: Slot) {
        self.runner.clear(slot, self.planner.shapes()[slot.index()].dims(self.batch.rows));
    }

    #[inline(never)]
    fn zeros(&self, slot: Slot) -> Matrices<B> {
        let [rows, columns] = self.planner.shapes()[slot.index()].dims(self.batch.rows);
        Tensor::zeros([1, rows, columns], self.home())
    }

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
