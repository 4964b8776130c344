//! One training step: which phases go into which plan.

use std::{ops::Range, sync::Arc};

use burn::prelude::*;
use rand::RngExt;

use super::{
    admission, divergence,
    engine::{Batch, Engine, ShardStatus},
    memory::busiest_step,
    readings,
};
use crate::{
    Result,
    compute::{
        Buffer, Matrices,
        plan::Plan,
        random::{self, Purpose},
    },
    nn::wiring::Net,
    pc::{
        config::{InferenceConfig, Nudging},
        rules::{self, Phase, Planner, Settling},
    },
    support::error::check_shape,
};

/// A longer loop is cut into plans of so many settling steps, which repeat.
const STEPS_IN_A_PLAN: usize = 4;

/// Sees the engine before settling, and after each step of it.
pub(super) type Observer<'a, B> = &'a mut dyn FnMut(&Engine<B>) -> Result<()>;

/// Forgets these states, and what the batch owes. A stand-in stays one until all of it is forgotten.
pub(super) fn reset<B: Backend>(engine: &mut Engine<B>, states: Range<usize>) -> Result<()> {
    let status = if states.len() == engine.net().states.len() { ShardStatus::Real } else { engine.batch.status };
    engine.batch = Batch { status, owes_multipliers: false, is_counted: false, ..engine.batch };
    engine.run(&[Phase::Reset(states)])
}

/// Checks a batch. A rank whose shard is empty gets none.
pub(super) fn admit<B: Backend>(
    engine: &mut Engine<B>,
    input: Tensor<B, 2>,
    target: Tensor<B, 2>,
) -> Result<Option<[Matrices<B>; 2]>> {
    let ([rows, _], config) = (input.dims(), engine.config());
    if rows == 0 && engine.cluster().size() > 1 {
        check_shape("the input", &[0, config.layers[0].d_input()], &input.dims())?;
        return check_shape("the target", &[0, config.d_target()], &target.dims()).map(|()| None);
    }
    let input = admission::state(engine, 0, rows, input)?;
    let target = admission::state(engine, config.layers.len(), rows, target)?;
    admission::target(engine, &target)?;
    engine.check_memory(rows).map(|()| Some([input, target]))
}

/// A row of zeros, for a rank that must take the step without a batch.
pub(super) fn dummy_batch<B: Backend>(engine: &Engine<B>) -> [Matrices<B>; 2] {
    [engine.config().layers[0].d_input(), engine.config().d_target()]
        .map(|width| Tensor::zeros([1, 1, width], engine.home()))
}

/// The part of a step that changes no parameter. It leaves the output in `prediction`.
#[inline(never)]
pub(super) fn present<B: Backend>(
    engine: &mut Engine<B>,
    [input, target]: [Matrices<B>; 2],
    status: ShardStatus,
    prediction: &mut Buffer<B>,
) -> Result<()> {
    let net = engine.net().clone();
    if !engine.has_reserved(input.dims()[1]) {
        reserve(engine, input.dims()[1])?;
    }
    reset(engine, 0..net.states.len())?;
    (engine.batch.rows, engine.batch.status) = (input.dims()[1], status);
    engine.batch.first_row = first_row(engine);
    engine.write(net.states[0].z, input);
    engine.write(net.target(), target);
    engine.run(&rules::presenting(&net))?;
    engine.read(net.layers[net.depth() - 1].prediction, prediction);
    // One rank must not stop alone. The cluster notices together, at `fit`'s next check.
    if engine.cluster().size() == 1 && !admission::seems_finite(engine.kernels(), prediction.get()) {
        return Err(divergence::error(engine, "the prediction is not finite".into()));
    }
    Ok(())
}

/// A sample has the same dropout masks and noise on whichever rank it is. That takes a message, which other runs are spared.
fn first_row<B: Backend>(engine: &Engine<B>) -> usize {
    let (cluster, mut units) = (engine.cluster(), engine.config().layers.iter().flat_map(|layer| layer.units()));
    if cluster.size() == 1 || engine.settings().inference.noise == 0.0 && units.all(|unit| unit.dropout == 0.0) {
        return cluster.rank() * engine.batch.rows;
    }
    let mut rows = vec![0.0; cluster.size()];
    rows[cluster.rank()] = engine.counted_rows().unwrap_or(0) as f64;
    cluster.sum(&mut rows);
    rows[..cluster.rank()].iter().sum::<f64>() as usize
}

/// Draws β for a nudge that is about to happen.
pub(super) fn prepare_nudge<B: Backend>(engine: &mut Engine<B>) {
    let (Some(nudging), false) = (engine.settings().inference.nudging, engine.facts().has(engine.net().true_target))
    else {
        return;
    };
    let is_positive = || random::generator(engine.config().seed, Purpose::Nudging, engine.counts.draws).random();
    engine.batch.beta = match nudging {
        Nudging::Positive(size) => size,
        Nudging::Centered(size) if is_positive() => size,
        Nudging::Negative(size) | Nudging::Centered(size) => -size,
    };
    engine.counts.draws += 1;
}

/// The part of a step that follows the first errors.
#[inline(never)]
pub(super) fn learn<B: Backend>(engine: &mut Engine<B>, observer: Option<Observer<'_, B>>) -> Result<()> {
    engine.net().require_states(engine.facts(), 0..engine.net().states.len())?;
    prepare_nudge(engine);
    let config = engine.settings().inference;
    let (before, update) = rules::learning(engine.net(), &config);
    settle(engine, config, before, Some(update), observer)?;
    (engine.counts.steps_taken, engine.batch.is_counted) = (engine.counts.steps_taken + 1, true);
    Ok(())
}

/// The one settling loop, between other phases. Returns its number of steps, which a tolerance may have cut short.
#[inline(never)]
pub(super) fn settle<B: Backend>(
    engine: &mut Engine<B>,
    config: InferenceConfig,
    before: Vec<Phase>,
    after: Option<Phase>,
    mut observer: Option<Observer<'_, B>>,
) -> Result<usize> {
    let settling = Settling { depth: engine.net().depth(), config, owes_multipliers: engine.batch.owes_multipliers };
    let looks = observer.is_some() || config.tolerance.is_some();
    let (mut last_energy, mut taken) = (None, 0);
    for (steps, phases) in sequences(settling, before, after.clone().filter(|_| !looks), looks) {
        engine.run(&phases)?;
        taken = steps;
        observer.iter_mut().try_for_each(|observe| observe(engine))?;
        if let Some(tolerance) = config.tolerance {
            let beta = if engine.facts().has(engine.net().true_target) { engine.batch.beta } else { 1.0 };
            let now = energy(engine, 0..settling.depth)?;
            if last_energy.replace(now).is_some_and(|last: f64| (now - last).abs() < tolerance * beta * beta) {
                break;
            }
        }
    }
    engine.batch.owes_multipliers = if taken > 0 { config.lagrangian.is_some() } else { settling.owes_multipliers };
    after.filter(|_| looks).map_or(Ok(()), |after| engine.run(&[after])).map(|()| taken)
}

/// The phases of each plan of a settling loop, and the steps that are done once it has run. With `looks`, a plan
/// ends before the first step and after each.
fn sequences(
    settling: Settling,
    mut before: Vec<Phase>,
    after: Option<Phase>,
    looks: bool,
) -> impl Iterator<Item = (usize, Vec<Phase>)> {
    let (steps, length) = (settling.config.steps, if looks { 1 } else { STEPS_IN_A_PLAN });
    let first_end = if looks { 0 } else { length.min(steps) };
    let ends = std::iter::successors(Some(first_end), move |&end| {
        (end < steps).then(|| steps.min(end.saturating_add(length)))
    });
    before.push(Phase::Errors(0..settling.depth));
    ends.scan(0, move |done, end| {
        let mut phases = std::mem::take(&mut before);
        phases.extend((std::mem::replace(done, end)..end).flat_map(|step| settling.step(step + 1)));
        phases.extend(after.clone().filter(|_| end == steps));
        Some((end, phases))
    })
}

/// The phases of each plan of a whole step, as far as they can be known ahead.
fn whole_step(net: &Net, config: InferenceConfig) -> impl Iterator<Item = Vec<Phase>> + use<> {
    let (before, update) = rules::learning(net, &config);
    // Under a tolerance, the number of steps is only a limit.
    let config = config.with_steps(config.tolerance.map_or(config.steps, |_| config.steps.min(STEPS_IN_A_PLAN)));
    let settling = Settling { depth: net.depth(), config, owes_multipliers: false };
    let looks = config.tolerance.is_some();
    let rest = sequences(settling, before, Some(update.clone()).filter(|_| !looks), looks).map(|(_, phases)| phases);
    let first = [vec![Phase::Reset(0..net.states.len())], rules::presenting(net).into()];
    first.into_iter().chain(rest).chain(looks.then(|| vec![update]))
}

/// Each stage of a step, as text.
pub(super) fn list<B: Backend>(engine: &Engine<B>) -> Vec<String> {
    let mut planner = engine.planner().clone();
    let stages = whole_step(engine.net(), engine.settings().inference).map(|phases| planner.list(&phases));
    stages.flat_map(|stages| stages.expect("each phase follows those that it needs")).collect()
}

/// Plans a step, and allocates what it needs.
pub(super) fn reserve<B: Backend>(engine: &mut Engine<B>, rows: usize) -> Result<()> {
    let (net, config) = (engine.net().clone(), engine.settings().inference);
    engine.reserve(rows, &|planner: &mut Planner| {
        let mut plans = busiest_step(planner);
        planner.forget_plans();
        // The first step leaves facts that no reset clears, so the second may have other plans.
        let steps = (0..2).flat_map(|_| whole_step(&net, config)).chain([vec![Phase::Reset(0..net.states.len())]]);
        for phases in steps {
            let plan = planner.advance(&phases)?;
            // A long settling loop repeats its plans.
            if !plans.last().is_some_and(|last: &Arc<Plan>| Arc::ptr_eq(last, &plan)) {
                plans.push(plan);
            }
        }
        Ok(plans)
    })?;
    reset(engine, 0..net.states.len())
}

/// The batch-mean energy in these layers' errors.
pub(super) fn energy<B: Backend>(engine: &Engine<B>, layers: Range<usize>) -> Result<f64> {
    let energy: f64 = readings::energies(engine, layers)?.iter().sum();
    if energy.is_finite() { Ok(energy) } else { Err(divergence::error(engine, format!("the energy is {energy}"))) }
}
