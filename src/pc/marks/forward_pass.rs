//! One run of the model whose graph is kept until the run has ended.

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    analysis::GraphAnalysis,
    callbacks::{Callbacks, Mark},
    flat::{Flat, Inner, Values, leaf},
    states::MarkConfig,
};
use crate::{
    Error, Result,
    compute::{graph, random},
    nn::parameters::{Form, Gradients, Template},
};

/// What a pass can be differentiated by. A `backward` consumes the graph, so each pass serves one purpose.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tracking {
    States,
    Parameters,
}

/// Where a pass puts the states. Without values, each state is at its prediction.
#[derive(Clone, Copy)]
pub(super) enum Placement<'a, A: AutodiffBackend> {
    /// The values are the states.
    States(Option<&'a [Flat<Inner<A>>]>),
    /// The values are errors, which are added to the predictions. They are tracked through all marks above them.
    Errors(Option<&'a [Flat<Inner<A>>]>),
}

pub(super) struct ForwardPass<A: AutodiffBackend, M> {
    /// The copy of the model that ran.
    pub model: M,
    pub configs: Vec<MarkConfig>,
    /// For each mark, whether it cut the graph. One that did not has no error.
    pub cuts: Vec<bool>,
    pub predictions: Vec<Flat<A>>,
    pub outputs: Vec<Flat<A>>,
    /// Where Burn's generator stood when `forward` returned.
    pub generator_position: u64,
    /// For each mark, the autodiff leaf of its state or its error.
    leaves: Vec<Tensor<A, 1>>,
}

impl<A: AutodiffBackend, M: AutodiffModule<A>> ForwardPass<A, M> {
    pub fn run(
        callbacks: &Callbacks<'_, A, M>,
        template: &Template<A, M>,
        analysis: &GraphAnalysis,
        tracking: Tracking,
        placement: Placement<'_, A>,
    ) -> Result<Self> {
        let (Placement::States(given) | Placement::Errors(given)) = placement;
        let tracks_states = tracking == Tracking::States;
        let model = template.copy(if tracks_states { Form::Constants } else { Form::Leaves });
        let (mut configs, mut cuts, mut predictions, mut leaves) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());

        let outputs = callbacks.run(&model, &mut |Mark { index, name, config }, prediction| {
            let given = given.and_then(|given| given.get(index));
            if let Some(given) = given.filter(|given| given.shape != prediction.shape) {
                return Err(changed(&format!("the shape of mark {index}"), &prediction.shape, &given.shape));
            }
            let given = given.map(|given| given.values.clone());
            let predicted = prediction.values.clone().inner();
            configs.push(config);
            cuts.push(analysis.uses(index) && !analysis.uncut.contains(&name));
            if !cuts[index] {
                // The model goes on with the prediction, and the mark is left with a constant that no error passes.
                leaves.push(leaf(predicted, false));
                predictions.push(prediction.with(leaves[index].clone()));
                return Ok(prediction.values);
            }
            let is_error = tracks_states && matches!(placement, Placement::Errors(_));
            let variable = match (&placement, given) {
                (Placement::Errors(_), Some(error)) if !is_error => predicted + error,
                (_, Some(given)) => given,
                (_, None) if is_error => predicted.zeros_like(),
                (_, None) => predicted,
            };
            let variable: Tensor<A, 1> = leaf(variable, tracks_states);
            let state = if is_error { variable.clone() + prediction.values.clone() } else { variable.clone() };
            leaves.push(variable);
            predictions.push(prediction);
            Ok(state)
        })?;
        let generator_position = random::position::<A>(&callbacks.device);
        if let Some(given) = given.filter(|given| given.len() != leaves.len()) {
            return Err(changed("the number of marks", &leaves.len(), &given.len()));
        }
        Ok(Self { model, configs, cuts, predictions, outputs, generator_position, leaves })
    }

    /// The values of all predictions and outputs, outside any graph.
    pub fn results(&self) -> Vec<Values<A>> {
        self.predictions.iter().chain(&self.outputs).map(|result| result.values.clone().inner()).collect()
    }

    /// What the errors of the marks, followed by those of the outputs, send back to each state.
    pub fn send_back(self, errors: Vec<Values<A>>) -> Vec<Values<A>> {
        let found = backward(self.predictions.into_iter().chain(self.outputs).collect(), errors, 1.0);
        self.leaves.iter().map(|state| graph::gradient(state, &found)).collect()
    }

    /// What the errors of the outputs send back to each of the errors of [`Placement::Errors`].
    pub fn send_through(self, errors: Vec<Values<A>>) -> Vec<Values<A>> {
        Self { predictions: Vec::new(), ..self }.send_back(errors)
    }

    /// `factor` times what the errors of the marks, followed by those of the outputs, send to the parameters.
    pub fn gradients(self, template: &Template<A, M>, errors: Vec<Values<A>>, factor: f64) -> Gradients<A> {
        let mut found = backward(self.predictions.into_iter().chain(self.outputs).collect(), errors, factor);
        template.gradients(&self.model, &mut found)
    }
}

/// Runs the graph backward from these ends, each with `factor` times its error. Ends past the last error are left out.
pub(super) fn backward<A: AutodiffBackend>(ends: Vec<Flat<A>>, errors: Vec<Values<A>>, factor: f64) -> A::Gradients {
    let scaled = errors.into_iter().map(|error| if factor == 1.0 { error } else { error * factor });
    graph::backward_from_all(ends.into_iter().map(|end| end.values).zip(scaled).collect())
}

fn changed(what: &str, found: &dyn std::fmt::Debug, first: &dyn std::fmt::Debug) -> Error {
    Error::other(format!(
        "{what} is {found:?}, but was {first:?} in the step's first pass. Let `forward` do the same whenever it is called"
    ))
}
