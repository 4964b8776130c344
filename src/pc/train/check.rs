//! A rule's gradients against autodiff of the energy.

use std::fmt;

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    Trainer, admission,
    engine::{Engine, ShardStatus},
    readings,
    settings::Settings,
    step,
};
use crate::{
    Result,
    cluster::Cluster,
    compute::{self, Buffer, Call, Matrices, Portable, Runner, Slot, graph},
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

impl<B: Backend> Trainer<B> {
    /// Takes a [`step`](Self::step) on a copy, by [your rule](Self::set_rule) if there is one, and compares its gradients with
    /// those of the energy under the autodiff backend `A`. The worst comes first.
    ///
    /// The energy is that of the states that the step ends with, and of the weights before it. Each parameter's last gradient is
    /// checked, and each hidden state's in standard settling. A rule that does not descend this energy differs by design, as direct
    /// feedback, nudging, the Lagrangian and any other [time of the updates](crate::pc::WeightUpdates) do. A wrapped module is checked as it
    /// trains, so it must not draw random numbers, or be frozen with a batch norm.
    ///
    /// ```
    /// use backburn::pc::{DirectFeedback, KppcNetworkConfig, Trainer};
    /// use burn::{Tensor, backend::Autodiff};
    /// type B = backburn::DefaultBackend;
    ///
    /// let (config, device) = (KppcNetworkConfig::from_sizes(&[2, 8, 2]), Default::default());
    /// let mut trainer = Trainer::<B>::new(config.with_direct(DirectFeedback::None).init(&device)?)?;
    /// trainer.set_rule(|trainer| trainer.settle().and_then(|_| trainer.update_weights(..)));
    /// let (input, target) = (Tensor::from_data([[0.5, -1.0]], &device), Tensor::from_data([[0.0, 1.0]], &device));
    /// let worst = &trainer.check_gradients::<Autodiff<B>>(input, target)?[0];
    /// assert!(worst.relative < 1e-3, "{worst}");
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn check_gradients<A: AutodiffBackend<InnerBackend = B>>(
        &self,
        input: Tensor<B, 2>,
        target: Tensor<B, 2>,
    ) -> Result<Vec<Mismatch>> {
        admission::something_learns(&self.engine).and_then(|()| gradients::<A>(self.clone(), input, target))
    }
}

/// Takes a step on this copy of a trainer.
fn gradients<A: AutodiffBackend>(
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

    let mut runner = Runner::<A>::tracking(device, dtype);
    let given = net.parameters.iter().map(|own| own.value).zip(&parameters);
    given
        .chain(net.states.iter().map(|own| own.z).zip(&states))
        .for_each(|(slot, own)| runner.write(slot, own.clone()));
    net.constants.iter().for_each(|(slot, row)| runner.write(*slot, Tensor::from_data(row.clone(), (device, dtype))));
    runner.pass(&plan, slots.shapes(), rows, engine.draw())?;
    let get = |slot: Slot| runner.get(slot);

    let mut terms = Vec::new();
    for (index, layer) in net.layers.iter().enumerate() {
        let (state, prediction) = (&states[index + 1], get(layer.preview));
        terms.extend(match (net.is_gaussian(index), &net.objective.own) {
            (true, _) => readings::gaussian(&Portable, state.clone() - prediction, layer.log_precision.map(get)),
            // Its code gives autodiff's derivative, but keeps no graph.
            (false, Some(own)) => {
                let code = own.code.function::<A>().expect("the loss was checked for its code");
                let error = code(vec![prediction.clone(), state.clone()], Call { seed: 0, tracks: false })?.remove(0);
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
