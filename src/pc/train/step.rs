//! Running one training step on an engine: checking the batch, presenting it, settling and learning.

use std::{ops::Range, sync::Arc};

use burn::prelude::*;
use rand::RngExt;

use super::{
    checks, divergence,
    engine::{Batch, Engine, ShardStatus},
    memory::busiest_plans,
    readings,
};
use crate::{
    Result,
    compute::{
        Buffer, Matrix,
        plan::Plan,
        random::{self, Purpose},
    },
    nn::wiring::Net,
    pc::{
        config::{InferenceConfig, Nudging},
        rules::{self, Phase, Planner, Settling, Wavefront},
    },
    support::error::check_shape,
};

/// A callback that sees the engine before settling, and after each settling step.
pub(super) type Observer<'a, B> = &'a mut dyn FnMut(&Engine<B>) -> Result<()>;

/// Forgets these states, and any pending update of the multipliers. A dummy batch keeps its status until all its states
/// are forgotten.
pub(super) fn reset<B: Backend>(engine: &mut Engine<B>, states: Range<usize>) -> Result<()> {
    if states.len() == engine.net().states.len() {
        engine.batch = Batch { status: ShardStatus::Real, is_freed: false, ..engine.batch };
    }
    engine.batch = Batch { owes_multipliers: false, is_counted: false, ..engine.batch };
    engine.run(&[Phase::Reset(states)])
}

/// Checks a batch, and returns its input and target in the engine's layout. An empty shard in a cluster gives `None`.
pub(super) fn check_batch<B: Backend>(
    engine: &mut Engine<B>,
    input: Tensor<B, 2>,
    target: Tensor<B, 2>,
    wavefront: Option<Wavefront>,
) -> Result<Option<[Matrix<B>; 2]>> {
    let [rows, _] = input.dims();
    let config = engine.config();
    if rows == 0 && engine.cluster().size() > 1 {
        check_shape("the input", &[0, config.d_input()], &input.dims())?;
        check_shape("the target", &[0, config.d_target()], &target.dims())?;
        return Ok(None);
    }
    let input = checks::state(engine, 0, rows, input)?;
    let target = checks::state(engine, config.layers.len(), rows, target)?;
    checks::target(engine, &target)?;
    engine.check_memory(rows, wavefront)?;
    Ok(Some([input, target]))
}

/// A row of zeros, for a rank that must take the step without a batch.
pub(super) fn dummy_batch<B: Backend>(engine: &Engine<B>) -> [Matrix<B>; 2] {
    [engine.config().d_input(), engine.config().d_target()].map(|width| Tensor::zeros([1, width], engine.home()))
}

/// Clamps a batch, and computes the forward pass and the first errors. It changes no parameter, and copies the
/// network's output into `prediction`.
#[inline(never)]
pub(super) fn present<B: Backend>(
    engine: &mut Engine<B>,
    batch: [Matrix<B>; 2],
    status: ShardStatus,
    prediction: &mut Buffer<B>,
) -> Result<()> {
    write_batch(engine, batch, status, None)?;
    engine.run(&rules::presentation_phases(engine.net()))?;
    read_prediction(engine, prediction)
}

/// Takes a whole step as a wavefront, and copies the output of the held layers into `prediction`.
#[inline(never)]
pub(super) fn run_wavefront<B: Backend>(
    engine: &mut Engine<B>,
    batch: [Matrix<B>; 2],
    wavefront: Wavefront,
    prediction: &mut Buffer<B>,
) -> Result<()> {
    write_batch(engine, batch, ShardStatus::Real, Some(wavefront))?;
    engine.run(&[Phase::Wavefront(wavefront)])?;
    engine.batch.is_freed = true;
    read_prediction(engine, prediction)?;
    count_step(engine);
    Ok(())
}

/// Forgets the last batch, and writes the input and the target of a new one.
fn write_batch<B: Backend>(
    engine: &mut Engine<B>,
    [input, target]: [Matrix<B>; 2],
    status: ShardStatus,
    wavefront: Option<Wavefront>,
) -> Result<()> {
    let net = engine.net().clone();
    if !engine.has_reserved(input.dims()[0], wavefront) {
        reserve(engine, input.dims()[0], wavefront)?;
    }
    reset(engine, 0..net.states.len())?;
    engine.batch.rows = input.dims()[0];
    engine.batch.status = status;
    engine.batch.first_row = first_row(engine);
    engine.write(net.states[engine.held().start].z, input);
    engine.write(net.target(), target);
    Ok(())
}

/// Copies the output of the held layers into `prediction`. If that is the network's and is not finite, it is reported
/// as a divergence.
fn read_prediction<B: Backend>(engine: &Engine<B>, prediction: &mut Buffer<B>) -> Result<()> {
    let net = engine.net();
    if engine.held().end < net.depth() {
        engine.read(net.states[engine.held().end].z, prediction);
        return Ok(());
    }
    engine.read(net.layers[net.depth() - 1].prediction, prediction);
    // One rank must not fail alone, so a cluster leaves this to `fit`'s next check, which all ranks make together.
    if engine.cluster().size() == 1 && !checks::seems_finite(engine.kernels(), prediction.get()) {
        return Err(divergence::error(engine, "the prediction is not finite".into()));
    }
    Ok(())
}

/// The index of this rank's first row in the cluster's batch, which gives a sample the same dropout masks and noise on
/// any rank.
///
/// The exact index costs a message between the ranks. A run without dropout and noise does not need it.
fn first_row<B: Backend>(engine: &Engine<B>) -> usize {
    let cluster = engine.cluster();
    let mut units = engine.config().layers.iter().flat_map(|layer| layer.all_units());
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
    let Some(nudging) = engine.settings().inference.nudging else { return };
    if engine.facts().has(engine.net().true_target) {
        // The output is nudged already.
        return;
    }
    let is_positive = || random::generator(engine.config().seed, Purpose::Nudging, engine.counts.draws).random();
    engine.batch.beta = match nudging {
        Nudging::Positive(size) => size,
        Nudging::Centered(size) if is_positive() => size,
        Nudging::Negative(size) | Nudging::Centered(size) => -size,
    };
    engine.counts.draws += 1;
}

/// The part of a step that follows the first errors: nudging, direct feedback, settling and the weight update.
#[inline(never)]
pub(super) fn learn<B: Backend>(engine: &mut Engine<B>, observer: Option<Observer<'_, B>>) -> Result<()> {
    engine.require_states(0..engine.net().states.len())?;
    prepare_nudge(engine);
    let config = engine.settings().inference;
    let (before, update) = rules::learning_phases(engine.net(), &config);
    settle(engine, config, before, Some(update), observer)?;
    count_step(engine);
    Ok(())
}

fn count_step<B: Backend>(engine: &mut Engine<B>) {
    engine.counts.steps_taken += 1;
    engine.batch.is_counted = true;
}

/// Runs the settling loop between the phases `before` and `after`. Returns the number of steps, which a tolerance may
/// have cut short.
#[inline(never)]
pub(super) fn settle<B: Backend>(
    engine: &mut Engine<B>,
    config: InferenceConfig,
    before: Vec<Phase>,
    after: Option<Phase>,
    mut observer: Option<Observer<'_, B>>,
) -> Result<usize> {
    let settling = Settling { depth: engine.net().depth(), config, owes_multipliers: engine.batch.owes_multipliers };
    let pauses = observer.is_some() || config.tolerance.is_some();
    // A loop that pauses may end early, so `after` cannot be part of its last plan.
    let (in_last_plan, separate) = if pauses { (None, after) } else { (after, None) };
    let mut last_energy = None;
    let mut taken = 0;
    for (steps, phases) in rules::settling_plans(settling, before, in_last_plan, pauses) {
        engine.run(&phases)?;
        taken = steps;
        if let Some(observe) = &mut observer {
            observe(engine)?;
        }
        if let Some(tolerance) = config.tolerance {
            let beta = if engine.facts().has(engine.net().true_target) { engine.batch.beta } else { 1.0 };
            let now = energy(engine, 0..settling.depth)?;
            if last_energy.replace(now).is_some_and(|last: f64| (now - last).abs() < tolerance * beta * beta) {
                break;
            }
        }
    }
    engine.batch.owes_multipliers = if taken > 0 { config.lagrangian.is_some() } else { settling.owes_multipliers };
    if let Some(after) = separate {
        engine.run(&[after])?;
    }
    Ok(taken)
}

/// The phases of each plan of a whole step, under a wavefront or else side by side.
fn whole_step(
    net: &Net,
    config: InferenceConfig,
    wavefront: Option<Wavefront>,
) -> Box<dyn Iterator<Item = Vec<Phase>>> {
    match wavefront {
        Some(wavefront) => {
            Box::new([vec![Phase::Reset(0..net.states.len())], vec![Phase::Wavefront(wavefront)]].into_iter())
        }
        None => Box::new(rules::whole_step(net, config, &[])),
    }
}

/// The stages of a step, as text.
pub(super) fn list<B: Backend>(engine: &Engine<B>, wavefront: Option<Wavefront>) -> String {
    let mut planner = engine.planner().clone();
    let stages = whole_step(engine.net(), engine.settings().inference, wavefront)
        .flat_map(|phases| planner.list(&phases).expect("each phase follows those that it needs"));
    (1..).zip(stages).map(|(number, stage)| format!("stage {number}: {stage}\n")).collect()
}

/// Plans a step, and allocates what it needs.
pub(super) fn reserve<B: Backend>(engine: &mut Engine<B>, rows: usize, wavefront: Option<Wavefront>) -> Result<()> {
    let net = engine.net().clone();
    let config = engine.settings().inference;
    engine.reserve(rows, wavefront, &|planner: &mut Planner| {
        let mut plans = busiest_plans(planner, wavefront);
        planner.forget_plans();
        // The first step leaves facts that no reset clears, so the second may have other plans.
        let two_steps = (0..2).flat_map(|_| whole_step(&net, config, wavefront));
        let steps = two_steps.chain([vec![Phase::Reset(0..net.states.len())]]);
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

/// The batch-mean energy in these layers' errors. An energy that is not finite is reported as a divergence.
pub(super) fn energy<B: Backend>(engine: &Engine<B>, layers: Range<usize>) -> Result<f64> {
    let energy: f64 = readings::energies(engine, layers)?.iter().sum();
    if energy.is_finite() { Ok(energy) } else { Err(divergence::error(engine, format!("the energy is {energy}"))) }
}
