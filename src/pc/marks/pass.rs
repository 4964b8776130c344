//! One run of the model whose graph is kept to its end.

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    Inner, MarkConfig, Values,
    flat::{Flat, leaf},
    original::{Gradients, Original},
    task::Task,
};
use crate::{Error, Result, compute::graph};

/// Burn keeps no graph, so a pass serves for one of the two.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tracking {
    States,
    Parameters,
}

/// Where a pass puts the states.
#[derive(Clone, Copy)]
pub(super) enum Placing<'a, A: AutodiffBackend> {
    /// At these values, or else at their predictions.
    At(Option<&'a [Flat<Inner<A>>]>),
    /// These errors away from their predictions. The errors are then what is tracked, through all marks above them.
    Off(Option<&'a [Flat<Inner<A>>]>),
}

pub(super) struct Pass<A: AutodiffBackend, M> {
    pub model: M,
    pub configs: Vec<MarkConfig>,
    pub predictions: Vec<Flat<A>>,
    pub outputs: Vec<Flat<A>>,
    states: Vec<Tensor<A, 1>>,
}

impl<A: AutodiffBackend, M: AutodiffModule<A>> Pass<A, M> {
    pub fn run(
        task: &Task<'_, A, M>,
        original: &Original<A, M>,
        tracking: Tracking,
        placing: Placing<'_, A>,
    ) -> Result<Self> {
        let (Placing::At(given) | Placing::Off(given)) = placing;
        let model = original.copy(tracking == Tracking::Parameters);
        let (mut configs, mut predictions, mut states) = (Vec::new(), Vec::new(), Vec::new());
        let changed = |what: String, found: String, first: String| {
            let remedy =
                format!("{first}, as in the step's first pass: let `forward` do the same whenever it is called");
            Error::invalid(what, found, remedy)
        };
        let outputs = task.run(&model, &mut |index, config, prediction| {
            let own = given.and_then(|given| given.get(index));
            if let Some(own) = own.filter(|own| own.shape != prediction.shape) {
                let [found, first] = [&prediction.shape, &own.shape].map(|shape| format!("{shape:?}"));
                return Err(changed(format!("the shape of mark {index}"), found, first));
            }
            let (own, predicted, tracks) =
                (own.map(|own| own.values.clone()), prediction.inner().values, tracking == Tracking::States);
            let (variable, base) = match placing {
                Placing::At(_) => (own.unwrap_or(predicted), None),
                Placing::Off(_) if tracks => {
                    (own.unwrap_or_else(|| predicted.zeros_like()), Some(prediction.values.clone()))
                }
                Placing::Off(_) => (own.into_iter().fold(predicted, Tensor::add), None),
            };
            configs.push(config);
            predictions.push(prediction);
            states.push(leaf(variable, tracks));
            Ok(base.into_iter().fold(states[index].clone(), Tensor::add))
        })?;
        match given.filter(|given| given.len() != states.len()) {
            Some(given) => {
                Err(changed("the number of marks".into(), states.len().to_string(), given.len().to_string()))
            }
            None => Ok(Self { model, configs, predictions, outputs, states }),
        }
    }

    /// What the errors of the marks, and then those of the outputs, send back to each state.
    pub fn send_back(self, errors: impl Iterator<Item = Values<A>>) -> Vec<Values<A>> {
        let found = backward(self.predictions, self.outputs, errors);
        self.states.iter().map(|state| graph::gradient(state, &found)).collect()
    }

    /// What the errors of the outputs send back to each of the errors of [`Placing::Off`].
    pub fn send_through(self, errors: impl Iterator<Item = Values<A>>) -> Vec<Values<A>> {
        Self { predictions: Vec::new(), ..self }.send_back(errors)
    }

    /// `factor` times what those errors send to the parameters.
    pub fn gradients(
        self,
        original: &Original<A, M>,
        factor: f64,
        errors: impl Iterator<Item = Values<A>>,
    ) -> Gradients<A> {
        let mut found = backward(self.predictions, self.outputs, errors.map(|error| error * factor));
        let mut gradients = original.no_gradients();
        original.gather(&self.model, &mut found, &mut gradients);
        gradients
    }
}

fn backward<A: AutodiffBackend>(
    predictions: Vec<Flat<A>>,
    outputs: Vec<Flat<A>>,
    errors: impl Iterator<Item = Values<A>>,
) -> A::Gradients {
    graph::backward_from_all(predictions.into_iter().chain(outputs).map(|end| end.values).zip(errors).collect())
}
