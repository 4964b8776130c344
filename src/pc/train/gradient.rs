//! One layer's gradients, on their way out of the trainer or into it.

use burn::prelude::*;

use super::{admission, engine::Engine};
use crate::{
    Error, Result,
    kernel::{self, host},
    pc::{
        model::{StateDict, entries},
        rules::{Part, Phase},
    },
};

/// Gradients of one layer's parameters, each in that parameter's shape. One that is `None` is left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LayerGradient<B: Backend> {
    /// Of W.
    pub weight: Option<Tensor<B, 2>>,
    /// Of b.
    pub bias: Option<Tensor<B, 1>>,
    /// Of Ψ.
    pub feedback: Option<Tensor<B, 2>>,
}

impl<B: Backend> Default for LayerGradient<B> {
    fn default() -> Self {
        Self { weight: None, bias: None, feedback: None }
    }
}

impl<B: Backend> LayerGradient<B> {
    /// Those that the learning phase would take.
    pub(super) fn take(engine: &mut Engine<B>, layer: usize) -> Result<Self> {
        engine.run(&[Phase::Gradients(layer..layer + 1)])?;
        let [weight, bias, feedback] = Part::ALL.map(|part| {
            let parameter = engine.net().parameter(layer, part).filter(|own| engine.identities()[own.number].learns)?;
            Some(host::lower(engine.get(parameter.gradient)))
        });
        Ok(Self { weight, bias: bias.map(|row| host::reshape(row.clone(), [row.dims()[1]])), feedback })
    }

    /// Steps down these gradients. After an error nothing has changed.
    pub(super) fn apply(self, engine: &mut Engine<B>, layer: usize) -> Result<()> {
        let mut admitted = Vec::new();
        for (part, gradient) in
            Part::ALL.into_iter().zip([self.weight, self.bias.map(Tensor::unsqueeze), self.feedback])
        {
            let (Some(gradient), what) = (gradient, format!("the gradient of {} in layer {layer}", part.symbols()[0]))
            else {
                continue;
            };
            let missing = || Error::invalid(&what, "given", "left out, as the layer has no such parameter");
            let (parameter, dims) =
                engine.net().parameter(layer, part).zip(part.dims(engine.config(), layer)).ok_or_else(missing)?;
            admitted.push((parameter, admission::computed(engine, &what, dims, gradient)?));
        }
        admitted.retain(|(parameter, _)| engine.identities()[parameter.number].learns);
        let numbers: Vec<usize> = admitted.iter().map(|(parameter, _)| parameter.number).collect();
        admitted.into_iter().for_each(|(parameter, gradient)| engine.write(parameter.gradient, gradient));
        let given = numbers.iter().copied().map(Phase::GivenGradient);
        engine.run(&given.chain([Phase::Descend(numbers.clone())]).collect::<Vec<_>>())
    }
}

/// Those of all layers, by name.
pub(super) fn all<B: Backend>(mut engine: Engine<B>) -> Result<StateDict> {
    engine.run(&[Phase::Gradients(0..engine.net().depth())])?;
    let named = entries(engine.config()).into_iter().zip(&engine.net().parameters);
    let named =
        named.filter(|(_, parameter)| engine.identities()[parameter.number].learns).map(|(entry, parameter)| {
            let mut data = kernel::to_data(engine.get(parameter.gradient));
            data.shape = entry.shape.into();
            (entry.name, data)
        });
    Ok(named.collect())
}
