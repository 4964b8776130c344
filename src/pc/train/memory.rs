//! The memory that training needs, counted from its plans before anything is allocated.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use burn::{prelude::*, tensor::Element};

use super::settings::Settings;
use crate::{
    Result,
    compute::{self, Frame, Slot, plan::Plan},
    nn::{
        config::{KppcLayerConfig, KppcNetworkConfig, UnitConfig},
        model::bytes,
    },
    pc::rules::{Phase, Planner, Wavefront, busiest_steps},
};

/// No machine can hold this many values, and counting with larger numbers could overflow.
const ABSURD: u128 = 1 << 40;

/// An estimate of the memory that one unit's plans and their tables take, in values. A norm adds twice as much again.
const BOOKKEEPING: u128 = 3500;

/// Up to this many bytes, states stay near the cache, and layers side by side need fewer stages.
const SMALL_STATES: u64 = 16 << 20;
/// About how many matrices of its output's size a unit holds side by side: z, a, f′ or a norm's input, and e.
const MATRICES_PER_UNIT: u128 = 4;

/// The bytes that training holds on the tuned kernels with Adam. SGD needs no moments.
///
/// Some gradients and temporaries come on top in a cluster, with the settling options, and where Burn's own operations
/// run, such as a convolution on a GPU.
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
    /// The sum of all four parts.
    pub fn total(&self) -> u64 {
        [self.optimizer, self.activity, self.fallback].into_iter().fold(self.parameters, u64::saturating_add)
    }
}

/// Whether a fit is better off with the wavefront. A GPU prefers few large launches, so it takes the wavefront only for
/// segments, which are there to save memory.
pub(super) fn wavefront_pays<B: Backend>(config: &KppcNetworkConfig, rows: usize, on_host: bool) -> bool {
    let width: u128 = config.layers.iter().flat_map(KppcLayerConfig::units).map(|unit| unit.d_output as u128).sum();
    let states = bytes::<B>(width.saturating_mul(MATRICES_PER_UNIT * rows as u128));
    config.has_segments() || on_host && states > SMALL_STATES
}

/// The plans of the steps that need the most memory, under a wavefront or else side by side.
pub(super) fn busiest_plans(planner: &mut Planner, wavefront: Option<Wavefront>) -> Vec<Arc<Plan>> {
    let steps = match wavefront {
        Some(wavefront) => {
            vec![
                vec![Phase::Reset(0..planner.net().states.len())],
                vec![Phase::Wavefront(wavefront.keeping_energies())],
            ]
        }
        None => busiest_steps(planner.net()),
    };
    steps.iter().map(|phases| planner.advance(phases).expect("each phase follows those that it needs")).collect()
}

/// The memory that a batch needs, in values.
#[derive(Default)]
struct Activity {
    /// The values in the batch's slots.
    slots: u128,
    /// The values that the plans and the threads' working space take.
    overhead: u128,
    /// The values in the largest slot, which may be a parameter's.
    largest: u128,
}

/// Gives the wavefront that is to be counted, or `None` for all layers side by side.
type Choice<'a> = &'a dyn Fn(&Planner) -> Option<Wavefront>;

fn activity(config: &KppcNetworkConfig, batch: usize, on_host: bool, choose: Choice<'_>) -> Activity {
    let config = &*config.in_effect();
    let sides = config.sizes().into_iter().chain([batch]).map(|side| side as u128);
    let inner = config.layers.iter().flat_map(KppcLayerConfig::units).flat_map(UnitConfig::map_widths);
    let counts = config.layers.iter().flat_map(|layer| [layer.parameter_count(), layer.scratch_count()]);
    let counts = counts.chain(inner.map(|width| width as u128));
    if sides.chain(counts).any(|count| count > ABSURD) {
        return Activity { slots: u128::MAX, ..Activity::default() };
    }
    let mut planner = Planner::new(config);
    let wavefront = choose(&planner);
    let plans = busiest_plans(&mut planner, wavefront);
    let mut slots: BTreeSet<Slot> =
        plans.iter().flat_map(|plan| plan.program.without_overlaid(&plan.program.touched)).collect();
    if !on_host {
        // Only the CPU's executor avoids storing a value that a single chain of operations both writes and reads,
        // and only it overlays slots.
        slots.extend(plans.iter().flat_map(|plan| plan.program.all_written()));
    }
    let frame = Frame::bare(planner.shapes(), batch);
    let largest = slots.iter().map(|&slot| frame.size(slot) as u128).max().unwrap_or(0);
    for parameter in &planner.net().parameters {
        for slot in [parameter.value].iter().chain(&parameter.moments) {
            slots.remove(slot);
        }
    }
    let mut chains = plans.iter().flat_map(|plan| &plan.program.stages).flat_map(|stage| &stage.chains);
    let units = config.layers.iter().flat_map(KppcLayerConfig::all_units);
    let maps: u128 = units.map(|unit| if unit.norm.is_some() { 3 } else { 1 }).sum();
    // A step returns its prediction in a tensor of its own.
    let returned = batch as u128 * config.d_target() as u128;
    let working_space = if on_host { compute::working_space(&mut chains, &frame) } else { 0 };
    let overlays = plans.iter().filter(|_| on_host).map(|plan| compute::overlay_length(&plan.program, &frame));
    let overlay = overlays.max().unwrap_or(0) as u128;
    Activity {
        slots: slots.into_iter().map(|slot| frame.size(slot) as u128).sum::<u128>() + overlay + returned,
        overhead: working_space + maps * BOOKKEEPING,
        largest,
    }
}

fn on_host<B: Backend>() -> bool {
    compute::select::<B>(B::FloatElem::dtype()).on_host()
}

/// The memory of a process that holds these layers.
fn count<B: Backend>(
    config: &KppcNetworkConfig,
    layers: Range<usize>,
    batch_size: usize,
    choose: Choice<'_>,
) -> (MemoryUse, Activity) {
    let parameters = config.parameter_count(layers);
    let [parameters, optimizer, fallback] = [1, 2, 3].map(|copies| bytes::<B>(parameters.saturating_mul(copies)));
    // An invalid network cannot be planned. `init` reports why.
    let is_valid = config.check_layout().is_ok();
    let counted =
        if is_valid { activity(config, batch_size.max(1), on_host::<B>(), choose) } else { Activity::default() };
    let activity = bytes::<B>(counted.slots.saturating_add(counted.overhead));
    (MemoryUse { parameters, optimizer, activity, fallback }, counted)
}

impl KppcNetworkConfig {
    /// The bytes that a [fit](super::Trainer::fit) on batches of `batch_size` will hold, under the recommended settings
    /// and the [schedule](super::Trainer::set_wavefront) that it picks. Nothing of that size is allocated.
    pub fn memory<B: Backend>(&self, batch_size: usize) -> MemoryUse {
        let choose = |planner: &Planner| {
            let allowed = Wavefront::new(planner.net(), planner.options(), &Settings::recommended(self).inference);
            allowed.ok().filter(|_| wavefront_pays::<B>(self, batch_size, on_host::<B>()))
        };
        count::<B>(self, 0..self.layers.len(), batch_size, &choose).0
    }

    /// Refuses a batch size at which training would exceed the memory limit.
    ///
    /// Only one thread's working space for convolutions is counted, so that a limit means the same on every machine.
    pub(in crate::pc) fn check_memory<B: Backend>(
        &self,
        batch_size: usize,
        wavefront: Option<Wavefront>,
        device: &B::Device,
    ) -> Result<()> {
        let layers = wavefront.map_or(0..self.layers.len(), Wavefront::layers);
        let what = format!("training {} layers on batches of {batch_size}", layers.len());
        let (memory, Activity { overhead, largest, .. }) = count::<B>(self, layers.clone(), batch_size, &|_| wavefront);
        let scratch = bytes::<B>(self.layers[layers].iter().map(KppcLayerConfig::scratch_count).sum());
        let needed = (memory.total() - bytes::<B>(overhead)).saturating_add(scratch);
        self.check_limits::<B>(&what, needed, largest, device)
    }
}
