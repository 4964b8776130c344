//! Checkpoints of a trainer, and exports of a network.

use std::{collections::BTreeMap, path::Path};

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    DirectFeedback, InferenceConfig, KppcNetwork, KppcNetworkConfig, LearningConfig, Trainer, fit::Position,
    stack::Stack, state_dict::name,
};
use crate::{
    Result,
    checkpoint::{self, DataInfo, Stored},
    error::check_shape,
};

const RUN: &str = "pc-run";
const MODEL: &str = "pc-model";

/// What both kinds of file describe.
#[derive(Serialize, Deserialize)]
struct Model {
    network: KppcNetworkConfig,
    data: DataInfo,
}

#[derive(Serialize, Deserialize)]
struct Run {
    #[serde(flatten)]
    model: Model,
    learning: Vec<LearningConfig>,
    inference: InferenceConfig,
    rate_scale: f64,
    stacking: Option<bool>,
    steps_taken: u64,
    /// For each parameter, the updates that its moments have seen.
    updates: BTreeMap<String, u64>,
    fit: Option<Position>,
}

/// The names and shapes of a layer's parameters, in the order of [`Stack::parameters`].
fn layout(config: &KppcNetworkConfig, layer: usize) -> Vec<(String, Vec<usize>)> {
    let own = &config.layers[layer];
    let shapes = [
        ("weight", Some(own.weight_shape().into())),
        ("bias", own.bias_width().map(|width| vec![width])),
        ("feedback", config.feedback_shape(layer).map(Vec::from)),
    ];
    shapes.into_iter().filter_map(|(part, shape)| Some((name(layer, part), shape?))).collect()
}

impl<B: Backend> Trainer<B> {
    /// Saves the whole run. Called from `fit`'s callback, it also saves how far the fit has come.
    ///
    /// The file is replaced in one step and synced, so a kill or a full disk leaves the old one whole.
    pub fn save(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        checkpoint::save(path.as_ref(), RUN, |tensors| {
            let mut updates = BTreeMap::new();
            for layer in 0..self.depth() {
                for ((name, shape), parameter) in
                    layout(&self.config, layer).into_iter().zip(self.stack_of(layer).single(layer).parameters())
                {
                    tensors.put_parameter(&name, parameter, &shape)?;
                    updates.insert(name, parameter.updates);
                }
            }
            Ok(Run {
                model: Model { network: self.config.clone(), data: data.clone() },
                learning: self.learning.clone(),
                inference: self.inference,
                rate_scale: self.rate_scale,
                stacking: self.stacking,
                steps_taken: self.steps_taken,
                updates,
                fit: self.position.clone(),
            })
        })
    }

    /// The run that [`save`](Self::save) wrote, on any backend. [`resume`](Self::resume) goes on with its fit.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        Stored::load(path.as_ref(), &[RUN], |stored| Self::from_stored(stored, device))
    }

    fn from_stored(mut stored: Stored, device: &B::Device) -> Result<(Self, DataInfo)> {
        let run: Run = stored.state()?;
        let mut trainer = Self::with_parameters(&mut stored, &run.model.network, &run.updates, device)?;
        check_shape("the list of layer settings", &[trainer.depth()], &[run.learning.len()])?;
        for (layer, settings) in run.learning.into_iter().enumerate() {
            trainer.configure(layer, |own| *own = settings)?;
        }
        trainer.set_inference(run.inference)?;
        trainer.set_rate_scale(run.rate_scale)?;
        (trainer.stacking, trainer.steps_taken, trainer.position) = (run.stacking, run.steps_taken, run.fit);
        Ok((trainer, run.model.data))
    }

    fn with_parameters(
        stored: &mut Stored,
        config: &KppcNetworkConfig,
        updates: &BTreeMap<String, u64>,
        device: &B::Device,
    ) -> Result<Self> {
        // The description alone must not be able to make us allocate.
        for (name, shape) in (0..config.layers.len()).flat_map(|layer| layout(config, layer)) {
            let data = stored.tensors.take_data(&name)?;
            check_shape(format_args!("the tensor `{name}`"), &shape, &data.shape)?;
            stored.tensors.0.insert(name, data);
        }
        let mut trainer = Self::new(config.init(device)?)?;
        for (layer, stack) in trainer.stacks.iter_mut().enumerate() {
            for ((name, shape), parameter) in layout(config, layer).into_iter().zip(Stack::parameters_mut(stack)) {
                *parameter = stored.tensors.take_parameter(
                    &name,
                    &shape,
                    updates.get(&name).copied().unwrap_or(0),
                    parameter.value.get(),
                )?;
            }
        }
        stored.tensors.finish().map(|()| trainer)
    }
}

impl<B: Backend> KppcNetwork<B> {
    /// Saves what prediction needs: W and b, without Ψ or any optimiser. It is as safe as [`Trainer::save`].
    pub fn export(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        self.check_shapes()?;
        let network = self.config.clone().with_direct(DirectFeedback::None);
        checkpoint::save(path.as_ref(), MODEL, |tensors| {
            for (index, layer) in self.layers.iter().enumerate() {
                for ((name, shape), parameter) in
                    layout(&network, index).into_iter().zip(Stack::new(index, layer).parameters())
                {
                    tensors.put(name, parameter.value.get(), &shape)?;
                }
            }
            Ok(Model { network, data: data.clone() })
        })
    }

    /// The network of an export or of a checkpoint, on any backend. That of an export has no direct feedback.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        let (trainer, data) = Stored::load(path.as_ref(), &[MODEL, RUN], |mut stored| {
            if stored.kind == RUN {
                return Trainer::from_stored(stored, device);
            }
            let model: Model = stored.state()?;
            Ok((Trainer::with_parameters(&mut stored, &model.network, &BTreeMap::new(), device)?, model.data))
        })?;
        Ok((trainer.network(), data))
    }
}
