//! The memory that training needs, counted from its plans before anything is allocated.

use std::{collections::BTreeSet, sync::Arc};

use burn::{prelude::*, tensor::Element};

use crate::{
    Result,
    compute::{self, Frame, Slot, plan::Plan},
    nn::{
        config::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, UnitConfig},
        model::bytes,
    },
    pc::{
        config::InferenceConfig,
        rules::{self, Phase, Planner, Settling},
    },
    support::error::check_size,
};

/// No machine holds a matrix with so long a side, and counting with it could overflow.
const ABSURD: u128 = 1 << 40;

/// About what the plans of a map and their tables take, in values. Those of a norm take twice as many.
const BOOKKEEPING: u128 = 3500;

/// Bytes that training holds on the tuned kernels, with Adam. SGD needs no moments. Burn's own operations, such as a
/// convolution on a GPU, and ranks and the settling options hold some gradients and temporaries besides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// W, b and Ψ, with gains and running statistics.
    pub parameters: u64,
    /// Adam's two moments. On the CPU a dense layer's gradient is used up block by block, and never held.
    pub optimizer: u64,
    /// One batch with its states and errors, the plans, and the threads' working space.
    pub activity: u64,
    /// The copy of the parameters and moments that `fit` falls back on if training diverges.
    pub fallback: u64,
}

impl MemoryUse {
    /// All of it.
    pub fn total(&self) -> u64 {
        [self.optimizer, self.activity, self.fallback].into_iter().fold(self.parameters, u64::saturating_add)
    }
}

/// The plans of steps with one and with two settling steps. Without direct feedback, all states count as reached.
pub(in crate::pc) fn busiest_step(planner: &mut Planner) -> Vec<Arc<Plan>> {
    let net = planner.net().clone();
    let sequences = [1, 2].into_iter().flat_map(|steps| {
        let config = InferenceConfig::new().with_steps(steps);
        let (mut phases, update) = rules::learning(&net, &config);
        let settling = Settling { depth: net.depth(), config, owes_multipliers: false };
        let learning = |mut phases: Vec<Phase>| {
            phases.extend((1..=steps).flat_map(|step| settling.step(step)).chain([update.clone()]));
            [vec![Phase::Reset(0..net.depth() + 1)], rules::presenting(&net).into(), phases]
        };
        let usual = learning(phases.clone());
        phases.extend((1..net.depth()).map(Phase::GivenState));
        let reached = (net.direct == DirectFeedback::None).then(|| learning(phases));
        usual.into_iter().chain(reached.into_iter().flatten())
    });
    sequences.map(|phases| planner.advance(&phases).expect("each phase follows those that it needs")).collect()
}

/// Counts of values.
#[derive(Default)]
struct Activity {
    /// In a batch's slots.
    slots: u128,
    /// In the plans and the threads' working space.
    overhead: u128,
    /// In the largest slot of any kind.
    largest: u128,
}

fn activity(config: &KppcNetworkConfig, batch: usize, on_host: bool) -> Activity {
    let sides = config.sizes().into_iter().chain([batch]).map(|side| side as u128);
    let inner = config.layers.iter().flat_map(KppcLayerConfig::units).flat_map(UnitConfig::map_widths);
    let counts = config.layers.iter().flat_map(|layer| [layer.parameter_count(), layer.scratch_count()]);
    let counts = counts.chain(inner.map(|width| width as u128));
    if sides.chain(counts).any(|count| count > ABSURD) {
        return Activity { slots: u128::MAX, ..Activity::default() };
    }
    let mut planner = Planner::new(config);
    let plans = busiest_step(&mut planner);
    let mut slots: BTreeSet<Slot> = plans.iter().flat_map(|plan| plan.program.touched.iter().copied()).collect();
    // Only the CPU keeps what a single chain uses out of memory.
    slots.extend(plans.iter().filter(|_| !on_host).flat_map(|plan| plan.program.all_written()));
    let frame = Frame::bare(planner.shapes(), batch);
    let largest = slots.iter().map(|&slot| frame.size(slot) as u128).max().unwrap_or(0);
    for parameter in &planner.net().parameters {
        [parameter.value].iter().chain(&parameter.moments).for_each(|slot| _ = slots.remove(slot));
    }
    let mut chains = plans.iter().flat_map(|plan| &plan.program.stages).flat_map(|stage| &stage.chains);
    let units = config.layers.iter().flat_map(KppcLayerConfig::units);
    let maps: u128 = units.map(|unit| if unit.norm.is_some() { 3 } else { 1 }).sum();
    // A step hands out its prediction in a tensor of its own.
    let handed_out = batch as u128 * config.d_target() as u128;
    let working_space = if on_host { compute::working_space(&mut chains, &frame) } else { 0 };
    Activity {
        slots: slots.into_iter().map(|slot| frame.size(slot) as u128).sum::<u128>() + handed_out,
        overhead: working_space + maps * BOOKKEEPING,
        largest,
    }
}

fn count<B: Backend>(config: &KppcNetworkConfig, batch_size: usize) -> (MemoryUse, Activity) {
    let parameters = config.parameter_count();
    let [parameters, optimizer, fallback] = [1, 2, 3].map(|copies| bytes::<B>(parameters.saturating_mul(copies)));
    let on_host = compute::select::<B>(B::FloatElem::dtype()).on_host();
    let own = config.check_layout().map(|()| activity(config, batch_size.max(1), on_host)).unwrap_or_default();
    (MemoryUse { parameters, optimizer, activity: bytes::<B>(own.slots.saturating_add(own.overhead)), fallback }, own)
}

impl KppcNetworkConfig {
    /// The bytes that training on batches of `batch_size` will hold. Nothing of that size is allocated.
    pub fn memory<B: Backend>(&self, batch_size: usize) -> MemoryUse {
        count::<B>(self, batch_size).0
    }

    /// Of the working space it counts one thread's for convolutions, so that a limit means the same on every machine.
    pub(in crate::pc) fn check_memory<B: Backend>(&self, batch_size: usize, device: &B::Device) -> Result<()> {
        let what = format_args!("training {} layers on batches of {batch_size}", self.layers.len());
        let (memory, Activity { overhead, largest, .. }) = count::<B>(self, batch_size);
        let scratch = bytes::<B>(self.layers.iter().map(KppcLayerConfig::scratch_count).sum());
        let needed = (memory.total() - bytes::<B>(overhead)).saturating_add(scratch);
        check_size(format_args!("{what} (see `memory_limit`)"), needed, self.allowed_memory())?;
        let limit = compute::select::<B>(compute::home::<B>(device).1).largest_buffer(device);
        check_size(format_args!("for {what}, a single buffer on {device:?}"), bytes::<B>(largest), limit)
    }
}
