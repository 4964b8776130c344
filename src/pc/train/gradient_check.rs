//! Checking a rule's gradients against autodiff's gradients of the energy.

use std::fmt;

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    Trainer, checks,
    engine::{Engine, ShardStatus},
    readings,
    settings::Settings,
    step,
};
use crate::{
    Result,
    cluster::Cluster,
    compute::{self, Buffer, CallContext, Matrix, Portable, Runner, Slot, graph},
    nn::{
        config::{DirectFeedback, entries},
        model::KppcNetwork,
        wiring::Predictions,
    },
    pc::rules::Phase,
};

/// A gradient smaller than this share of the largest one is mostly the rounding error of `z − μ`.
const FLOOR: f64 = 1e-3;

/// How far one gradient lies from autodiff's.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The layer that the gradient belongs to.
    pub layer: usize,
    /// The parameter's name in a [`StateDict`](crate::pc::StateDict), or `state l` for the input state of layer `l`.
    pub name: String,
    /// The relative error `‖found − exact‖ / ‖exact‖`. The denominator is at least a thousandth of the largest
    /// gradient's norm. Rounding alone gives up to 1e-3.
    pub relative: f64,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { layer, name, relative } = self;
        write!(formatter, "layer {layer}: the gradient of `{name}` is off by {relative:.1e} of its size")
    }
}

impl<B: Backend> Trainer<B> {
    /// Takes a [`step`](Self::step) on a copy, by [your rule](Self::set_rule) if there is one, and compares its
    /// gradients with those of the energy under the autodiff backend `A`. The worst comes first.
    ///
    /// The energy is taken at the states that the step ends with, and at the weights from before the step. The check
    /// covers each parameter's last gradient, and each hidden state's gradient under standard settling.
    ///
    /// A rule that does not descend this energy differs by design. That holds for direct feedback, which includes the
    /// default rule `primed`, and for nudging, the Lagrangian and any other [time of the
    /// updates](crate::pc::WeightUpdates). A wrapped module is checked in training mode, so it must neither draw random
    /// numbers nor be frozen with a batch norm.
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
        checks::something_learns(&self.engine)?;
        gradients::<A>(self.clone(), input, target)
    }
}

/// Takes a step on `trainer`, which is a copy, and compares the step's gradients with autodiff's.
fn gradients<A: AutodiffBackend>(
    mut trainer: Trainer<A::InnerBackend>,
    input: Tensor<A::InnerBackend, 2>,
    target: Tensor<A::InnerBackend, 2>,
) -> Result<Vec<Mismatch>> {
    trainer.engine.set_cluster(Cluster::alone());
    trainer.engine.refresh_options(true);
    let mut standard = standard(&trainer.engine);
    // A rule may leave a layer out. That layer's gradient slot must then not pass for a result of this step.
    trainer.take_step(input, target, &[Phase::ForgetGradients])?;
    let stepped = &trainer.engine;
    let depth = standard.net().depth();
    let states = (0..=depth).map(|state| readings::state(stepped, state)).collect::<Result<Vec<_>>>()?;
    set_states(&mut standard, &states)?;
    let [by_parameters, by_states] = exact::<A>(&standard, states)?;

    let rows = standard.batch.rows as f64;
    // The layer, the name, the rule's gradient if it took one, and autodiff's gradient.
    let mut compared = Vec::new();
    let read = |engine: &Engine<A::InnerBackend>, slot: Slot| engine.facts().has(slot).then(|| engine.get(slot));
    let named = entries(stepped.config()).into_iter().zip(&stepped.net().parameters);
    for ((entry, parameter), exact) in named.filter(|(entry, _)| !entry.is_readout).zip(by_parameters) {
        if stepped.planner().options().descends(parameter) {
            compared.push((parameter.layer, entry.name, read(stepped, parameter.gradient), exact));
        }
    }
    standard.run(&[Phase::UpdateStates(1..depth)])?;
    for (state, exact) in by_states.into_iter().enumerate().take(depth).skip(1) {
        let found = read(&standard, standard.net().states[state].step).map(|step| step / -rows);
        compared.push((state, format!("state {state}"), found, exact));
    }

    let size = |values: Matrix<A::InnerBackend>| compute::to_f64s(values).iter().map(|x| x * x).sum::<f64>().sqrt();
    let floor = compared.iter().map(|(.., exact)| FLOOR * size(exact.clone())).fold(f64::MIN_POSITIVE, f64::max);
    let mut mismatches = Vec::new();
    for (layer, name, found, exact) in compared {
        let difference = match found {
            Some(found) => exact.clone() - found,
            None => exact.clone(),
        };
        let relative = size(difference) / size(exact).max(floor);
        mismatches.push(Mismatch { layer, name, relative });
    }
    // `abs` clears the sign of a NaN, so that it sorts as the worst.
    mismatches.sort_by(|left, right| right.relative.abs().total_cmp(&left.relative.abs()));
    Ok(mismatches)
}

/// An engine with the same weights and dropout masks under standard predictive coding, whose settling step is
/// `−∂E / ∂z`.
fn standard<B: Backend>(engine: &Engine<B>) -> Engine<B> {
    let config = engine.config().clone().with_direct(DirectFeedback::None).without_cuts();
    let parts = engine.network().parts().into_iter().zip(&engine.net().parameters);
    let parts = parts.filter(|(_, parameter)| !parameter.is_readout).map(|(part, _)| part).collect();
    let mut standard = Engine::new(&KppcNetwork::from_parts(&config, parts));
    let mut settings = Settings::recommended(&config);
    for layer in &mut settings.learning {
        layer.inference_rate = 1.0;
    }
    standard.set_settings(settings);
    standard.counts = engine.counts;
    standard
}

/// Gives the states these values, and computes their errors.
fn set_states<B: Backend>(engine: &mut Engine<B>, states: &[Matrix<B>]) -> Result<()> {
    let depth = engine.net().depth();
    step::present(engine, [states[0].clone(), states[depth].clone()], ShardStatus::Real, &mut Buffer::default())?;
    for (state, value) in states.iter().enumerate().take(depth).skip(1) {
        engine.write(engine.net().states[state].z, value.clone());
    }
    engine.run(&(1..depth).map(Phase::GivenState).chain([Phase::Errors(0..depth)]).collect::<Vec<_>>())?;
    step::energy(engine, 0..depth).map(drop)
}

/// Autodiff's gradients of the batch-mean energy: those of the parameters, and those of the states.
fn exact<A: AutodiffBackend>(
    engine: &Engine<A::InnerBackend>,
    states: Vec<Matrix<A::InnerBackend>>,
) -> Result<[Vec<Matrix<A::InnerBackend>>; 2]> {
    let Predictions { net, slots, plan } = Predictions::new(engine.config(), &engine.planner().options().learns);
    let (device, dtype) = engine.home();
    let rows = engine.batch.rows;
    let _lock = graph::GraphLock::take();
    engine.config().check::<A>()?;
    net.objective.check_code::<A>()?;
    let leaf = |values: Matrix<A::InnerBackend>| Matrix::<A>::from_inner(values).require_grad();
    let parameters: Vec<_> =
        engine.net().parameters.iter().map(|parameter| leaf(engine.get(parameter.value))).collect();
    let states: Vec<_> = states.into_iter().map(leaf).collect();

    let mut runner = Runner::<A>::tracking(device, dtype);
    for (parameter, value) in net.parameters.iter().zip(&parameters) {
        runner.write(parameter.value, value.clone());
    }
    for (state, value) in net.states.iter().zip(&states) {
        runner.write(state.z, value.clone());
    }
    for (slot, row) in &net.constants {
        runner.write(*slot, Tensor::from_data(row.clone(), (device, dtype)));
    }
    runner.pass(&plan, slots.shapes(), rows, engine.draw())?;
    let get = |slot: Slot| runner.get(slot);

    let mut terms = Vec::new();
    for (index, layer) in net.layers.iter().enumerate() {
        let state = &states[index + 1];
        let prediction = get(layer.preview);
        terms.extend(match (net.is_gaussian(index), &net.objective.custom_loss) {
            (true, _) => readings::gaussian(&Portable, state.clone() - prediction, layer.log_precision.map(get)),
            // A custom loss returns its derivative without a graph. This linear term has the same derivative.
            (false, Some(custom)) => {
                let code = custom.code.function::<A>().expect("the loss was checked for its code");
                let error =
                    code(vec![prediction.clone(), state.clone()], CallContext { seed: 0, tracks: false })?.remove(0);
                vec![-(prediction * error).sum().unsqueeze()]
            }
            (false, None) => vec![net.objective.loss(&Portable, &mut Buffer::default(), state, &prediction)],
        });
        if let Some(reverse) = &layer.reverse {
            // `Predictions` has left the reverse's prediction in its error slot.
            let error = states[index].clone() - get(reverse.weighted_error.error);
            terms.extend(readings::gaussian(&Portable, error, reverse.weighted_error.log_precision.map(get)));
        }
    }
    let found = (Tensor::cat(terms, 0).sum() / rows as f64).backward();
    Ok([parameters, states].map(|leaves| leaves.iter().map(|leaf| graph::gradient(leaf, &found)).collect()))
}
