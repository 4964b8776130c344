//! A rule's gradients against autodiff of the energy.

use std::fmt;

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    Trainer,
    engine::{Engine, ShardStatus},
    readings,
    settings::Settings,
    step,
};
use crate::{
    Result,
    cluster::{Cluster, Shard},
    compute::{self, Arena, Buffer, Call, Frame, Matrices, Portable, Slot, graph},
    nn::{
        config::{DirectFeedback, Part, entries},
        model::KppcNetwork,
        wiring::Predictions,
    },
    pc::rules::Phase,
};

/// A gradient below this share of the largest one is mostly rounding in `z − μ`.
const FLOOR: f64 = 1e-3;

/// How far one gradient lies from autodiff's.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The layer that it belongs to.
    pub layer: usize,
    /// The parameter's name in a [`StateDict`](crate::pc::StateDict), or `state l` for the input state of layer `l`.
    pub name: String,
    /// `‖found − exact‖ / ‖exact‖`, where `‖exact‖` counts as at least a thousandth of the largest. Rounding gives up to 1e-3.
    pub relative: f64,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { layer, name, relative } = self;
        write!(formatter, "layer {layer}: the gradient of `{name}` is off by {relative:.1e} of its size")
    }
}

/// Takes a step on this copy of a trainer.
pub(super) fn gradients<A: AutodiffBackend>(
    mut trainer: Trainer<A::InnerBackend>,
    input: Tensor<A::InnerBackend, 2>,
    target: Tensor<A::InnerBackend, 2>,
) -> Result<Vec<Mismatch>> {
    trainer.engine.set_cluster(Cluster::alone());
    trainer.engine.refresh_options(true);
    let mut standard = standard(&trainer.engine);
    // The rule may leave a layer out, whose gradient is then an earlier step's, or was only ever planned.
    trainer.take_step(input, target, &[Phase::ForgetGradients])?;
    let (taken, depth) = (&trainer.engine, standard.net().depth());
    let states = (0..=depth).map(|state| readings::state(taken, state)).collect::<Result<Vec<_>>>()?;
    place(&mut standard, &states)?;
    let [by_parameters, by_states] = exact::<A>(&standard, states)?;

    let (rows, mut compared) = (standard.batch.rows as f64, Vec::new());
    let read = |engine: &Engine<A::InnerBackend>, slot: Slot| engine.facts().has(slot).then(|| engine.get(slot));
    let own = entries(taken.config()).into_iter().zip(&taken.net().parameters);
    for ((entry, parameter), exact) in own.filter(|(entry, _)| entry.part != Part::Feedback).zip(by_parameters) {
        if taken.planner().options().descends(parameter) {
            compared.push((parameter.layer, entry.name, read(taken, parameter.gradient), exact));
        }
    }
    standard.run(&[Phase::UpdateStates(1..depth)])?;
    for (state, exact) in by_states.into_iter().enumerate().take(depth).skip(1) {
        let found = read(&standard, standard.net().states[state].step).map(|step| step / -rows);
        compared.push((state, format!("state {state}"), found, exact));
    }

    let size = |values: Matrices<A::InnerBackend>| compute::to_f64s(values).iter().map(|x| x * x).sum::<f64>().sqrt();
    let floor = compared.iter().map(|own| FLOOR * size(own.3.clone())).fold(f64::MIN_POSITIVE, f64::max);
    let mut mismatches = Vec::new();
    for (layer, name, found, exact) in compared {
        let relative = size(found.into_iter().fold(exact.clone(), Tensor::sub)) / size(exact).max(floor);
        mismatches.push(Mismatch { layer, name, relative });
    }
    // NaN comes first.
    mismatches.sort_by(|left, right| right.relative.abs().total_cmp(&left.relative.abs()));
    Ok(mismatches)
}

/// The same weights and dropout masks under standard predictive coding, where a settling step is `−∂E / ∂z`.
fn standard<B: Backend>(engine: &Engine<B>) -> Engine<B> {
    let config = engine.config().clone().with_direct(DirectFeedback::None);
    let parts = engine.network().parts().into_iter().zip(&engine.net().parameters);
    let parts = parts.filter(|(_, parameter)| parameter.part != Part::Feedback).map(|(part, _)| part).collect();
    let (mut standard, mut settings) =
        (Engine::new(&KppcNetwork::from_parts(&config, parts)), Settings::recommended(&config));
    settings.learning.iter_mut().for_each(|layer| layer.inference_rate = 1.0);
    standard.set_settings(settings);
    standard.counts = engine.counts;
    standard
}

/// Gives the states these values, and computes their errors.
fn place<B: Backend>(engine: &mut Engine<B>, states: &[Matrices<B>]) -> Result<()> {
    let depth = engine.net().depth();
    step::present(engine, [states[0].clone(), states[depth].clone()], ShardStatus::Real, &mut Buffer::default())?;
    (1..depth).for_each(|state| engine.write(engine.net().states[state].z, states[state].clone()));
    engine.run(&(1..depth).map(Phase::GivenState).chain([Phase::Errors(0..depth)]).collect::<Vec<_>>())?;
    step::energy(engine, 0..depth).map(drop)
}

/// Autodiff's gradients of the batch-mean energy, by each parameter and by each state.
fn exact<A: AutodiffBackend>(
    engine: &Engine<A::InnerBackend>,
    states: Vec<Matrices<A::InnerBackend>>,
) -> Result<[Vec<Matrices<A::InnerBackend>>; 2]> {
    let Predictions { net, slots, plan } = Predictions::new(engine.config(), &engine.planner().options().learns);
    let ((device, dtype), rows, _turn) = (engine.home(), engine.batch.rows, graph::Turn::take());
    engine.config().check::<A>().and_then(|()| net.objective.check_code::<A>())?;
    let leaf = |values: Matrices<A::InnerBackend>| Matrices::<A>::from_inner(values).require_grad();
    let parameters: Vec<_> = engine.net().parameters.iter().map(|own| leaf(engine.get(own.value))).collect();
    let states: Vec<_> = states.into_iter().map(leaf).collect();

    let mut arena = Arena::<A>::tracking(device, dtype);
    let given = net.parameters.iter().map(|own| own.value).zip(&parameters);
    given.chain(net.states.iter().map(|own| own.z).zip(&states)).for_each(|(slot, own)| arena.write(slot, own.clone()));
    net.constants.iter().for_each(|(slot, row)| arena.write(*slot, Tensor::from_data(row.clone(), (device, dtype))));
    let scalars: Vec<f64> = plan.settings.iter().map(|&own| engine.settings().value(own, rows, 1.0)).collect();
    let frame = Frame { scalars: &scalars, draw: engine.draw(), tracks: true, ..Frame::bare(slots.shapes(), rows) };
    arena.run(&plan.program, &frame, &Shard { cluster: &Cluster::alone(), rows: None })?;

    let get = |slot: Slot| {
        let mut out = Buffer::default();
        arena.read(slot, &mut out);
        out.into_tensor()
    };
    let mut terms = Vec::new();
    for (index, layer) in net.layers.iter().enumerate() {
        let (state, prediction) = (&states[index + 1], get(layer.preview));
        terms.extend(match (net.is_gaussian(index), &net.objective.own) {
            (true, _) => readings::gaussian(&Portable, state.clone() - prediction, layer.log_precision.map(get)),
            // Its code gives autodiff's derivative, but keeps no graph.
            (false, Some(own)) => {
                let code = own.code.function::<A>().expect("the loss was checked for its code");
                let error = code(vec![prediction.clone(), state.clone()], Call { seed: 0, tracks: false }).remove(0);
                vec![-(prediction * error).sum().unsqueeze()]
            }
            (false, None) => vec![net.objective.loss(&Portable, &mut Buffer::default(), state, &prediction)],
        });
        terms.extend(layer.reverse.iter().flat_map(|reverse| {
            let own = reverse.weighed;
            readings::gaussian(&Portable, states[index].clone() - get(own.error), own.log_precision.map(get))
        }));
    }
    let found = (Tensor::cat(terms, 0).sum() / rows as f64).backward();
    Ok([parameters, states].map(|leaves| leaves.iter().map(|leaf| graph::gradient(leaf, &found)).collect()))
}
