//! Reading a layer's gradients from a trainer, and applying gradients that the user has computed.

use std::collections::BTreeMap;

use burn::prelude::*;

use super::{checks, engine::Engine};
use crate::{
    Error, Result,
    compute::{self, host},
    nn::{
        config::{Entry, entries, layer_entries},
        model::StateDict,
        wiring::Parameter,
    },
    pc::rules::Phase,
};

/// The names of the parameters that have a field of their own in [`LayerGradient`].
const BASIC: [&str; 3] = ["weight", "bias", "feedback"];

/// Gradients of one layer's parameters, each in that parameter's shape. One that is `None` is left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LayerGradient<B: Backend> {
    /// The gradient of W.
    pub weight: Option<Tensor<B, 2>>,
    /// The gradient of b.
    pub bias: Option<Tensor<B, 1>>,
    /// The gradient of Ψ.
    pub feedback: Option<Tensor<B, 2>>,
    /// The gradients of the other parameters, by their names within the layer, such as `gain` or `projection.weight`. A
    /// vector is one row.
    pub others: BTreeMap<String, Tensor<B, 2>>,
}

impl<B: Backend> Default for LayerGradient<B> {
    fn default() -> Self {
        Self { weight: None, bias: None, feedback: None, others: BTreeMap::new() }
    }
}

impl<B: Backend> LayerGradient<B> {
    /// Computes the gradients that the learning phase would use for this layer.
    pub(super) fn take(engine: &mut Engine<B>, layer: usize) -> Result<Self> {
        engine.run(&[Phase::Gradients(layer..layer + 1)])?;
        let mut all: BTreeMap<String, Tensor<B, 2>> = named(engine, layer)
            .filter(|(_, parameter)| engine.planner().options().descends(parameter))
            .map(|(entry, parameter)| (entry.name, engine.get(parameter.gradient)))
            .collect();
        let [weight, bias, feedback] = BASIC.map(|name| all.remove(name));
        Ok(Self { weight, bias: bias.map(|row| host::reshape(row.clone(), [row.dims()[1]])), feedback, others: all })
    }

    /// Takes one optimiser step on these gradients. After an error nothing has changed.
    pub(super) fn apply(mut self, engine: &mut Engine<B>, layer: usize) -> Result<()> {
        let basic = BASIC.into_iter().zip([self.weight, self.bias.map(Tensor::unsqueeze), self.feedback]);
        self.others.extend(basic.filter_map(|(name, gradient)| Some((name.into(), gradient?))));
        let mut checked = Vec::new();
        for (name, gradient) in self.others {
            let found = named(engine, layer).find(|(entry, _)| entry.name == name && !entry.part.is_statistic());
            let symbol = BASIC.iter().position(|&basic| basic == name).map_or(&*name, |at| ["W", "b", "Ψ"][at]);
            let what = format!("the gradient of {symbol} in layer {layer}");
            let missing = || Error::invalid(&what, "given", "left out, as the layer has no such parameter");
            let (entry, parameter) = found.ok_or_else(missing)?;
            checked.push((parameter, checks::computed(engine, &what, entry.dims, gradient)?));
        }
        checked.retain(|(parameter, _)| engine.parameter_meta()[parameter.number].learns);
        let numbers: Vec<usize> = checked.iter().map(|(parameter, _)| parameter.number).collect();
        for (parameter, gradient) in checked {
            engine.write(parameter.gradient, gradient);
        }
        let given = numbers.iter().copied().map(Phase::GivenGradient);
        engine.run(&given.chain([Phase::Descend(numbers.clone())]).collect::<Vec<_>>())
    }
}

/// Each parameter of a layer, with its name within the layer.
fn named<B: Backend>(engine: &Engine<B>, layer: usize) -> impl Iterator<Item = (Entry, Parameter)> {
    let entries = layer_entries(&engine.config().layers[layer], engine.config().feedback_shape(layer));
    entries.into_iter().zip(engine.net().parameters_of(layer).iter().copied())
}

/// The gradients of all layers, by their names in a state dictionary.
pub(super) fn all<B: Backend>(mut engine: Engine<B>) -> Result<StateDict> {
    engine.run(&[Phase::Gradients(0..engine.net().depth())])?;
    let named = entries(engine.config()).into_iter().zip(&engine.net().parameters);
    let named =
        named.filter(|(_, parameter)| engine.planner().options().descends(parameter)).map(|(entry, parameter)| {
            let mut data = compute::to_data(engine.get(parameter.gradient));
            data.shape = entry.shape().to_vec().into();
            (entry.name, data)
        });
    Ok(named.collect())
}
