//! Checkpoints of a trainer, and exports of a network.

use std::{collections::BTreeMap, path::Path};

use burn::{module::ParamId, prelude::*};
use serde::{Deserialize, Serialize};

use super::{
    DirectFeedback, InferenceConfig, KppcNetwork, KppcNetworkConfig, LearningConfig, Trainer,
    fit::Position,
    stack::{Identity, Stack, identity},
    state_dict::layout,
};
use crate::{
    Result,
    checkpoint::{self, DataInfo, Stored},
    error::check_shape,
    kernel,
};

const RUN: &str = "pc-run";
const MODEL: &str = "pc-model";

/// What both kinds of file describe.
#[derive(Serialize, Deserialize)]
struct Model {
    network: KppcNetworkConfig,
    data: DataInfo,
}

impl Model {
    fn borrow_layers(&mut self, like: Option<&KppcNetworkConfig>) -> Result<()> {
        let Some(like) = like else { return Ok(()) };
        if self.network.layers != like.layers {
            checkpoint::check_same("layers", &self.network.layers, &like.layers)?;
        }
        self.network.layers.clone_from(&like.layers);
        Ok(())
    }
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
    nudges: u64,
    /// For each parameter, the updates that its moments have seen.
    updates: BTreeMap<String, u64>,
    fit: Option<Position>,
}

/// Parameters keep their ids and whether they are frozen. Only a Ψ that is new takes a new identity.
fn merge(loaded: &[Identity], own: &[Identity]) -> Vec<Identity> {
    let pick = |(loaded, own): (&Identity, &Identity)| {
        [0, 1, 2].map(|part| if own[part].0 == ParamId::from(0) { loaded[part] } else { own[part] })
    };
    loaded.iter().zip(own).map(pick).collect()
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
                nudges: self.nudges,
                updates,
                fit: self.position.clone(),
            })
        })
    }

    /// The run that [`save`](Self::save) wrote, on any backend. [`resume`](Self::resume) goes on with its fit.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        Stored::load(path.as_ref(), &[RUN], |stored| Self::from_stored(stored, None, device))
    }

    /// [`load`](Self::load) into a trainer with the same layers, which lends its wrapped modules' code.
    /// After an error it is as it was.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<DataInfo> {
        let (loaded, data) =
            Stored::load(path.as_ref(), &[RUN], |stored| Self::from_stored(stored, Some(&self.config), &self.device))?;
        *self =
            Self { cluster: self.cluster.clone(), identities: merge(&loaded.identities, &self.identities), ..loaded };
        Ok(data)
    }

    fn from_stored(
        mut stored: Stored,
        like: Option<&KppcNetworkConfig>,
        device: &B::Device,
    ) -> Result<(Self, DataInfo)> {
        if stored.kind == MODEL {
            let mut model: Model = stored.state()?;
            model.borrow_layers(like)?;
            return Ok((Self::with_parameters(&mut stored, &model.network, &BTreeMap::new(), device)?, model.data));
        }
        let mut run: Run = stored.state()?;
        run.model.borrow_layers(like)?;
        let mut trainer = Self::with_parameters(&mut stored, &run.model.network, &run.updates, device)?;
        check_shape("the list of layer settings", &[trainer.depth()], &[run.learning.len()])?;
        for (layer, settings) in run.learning.into_iter().enumerate() {
            trainer.configure(layer, |own| *own = settings)?;
        }
        trainer.set_inference(run.inference)?;
        trainer.set_rate_scale(run.rate_scale)?;
        (trainer.stacking, trainer.steps_taken, trainer.position) = (run.stacking, run.steps_taken, run.fit);
        trainer.nudges = run.nudges;
        Ok((trainer, run.model.data))
    }

    fn with_parameters(
        stored: &mut Stored,
        config: &KppcNetworkConfig,
        updates: &BTreeMap<String, u64>,
        device: &B::Device,
    ) -> Result<Self> {
        config.check::<B>()?;
        let mut stacks = Vec::new();
        for (layer, own) in config.layers.iter().enumerate() {
            let mut parts = layout(config, layer).into_iter().map(|(name, shape)| {
                let updates = updates.get(&name).copied().unwrap_or(0);
                stored.tensors.take_parameter(&name, &shape, updates, kernel::home::<B>(device))
            });
            let weight = parts.next().expect("every layer has W")?;
            let bias = own.bias_width().and_then(|_| parts.next()).transpose()?;
            let feedback = parts.next().transpose()?;
            stacks.push(Stack { layers: layer..layer + 1, config: own.clone(), weight, bias, feedback, version: 0 });
        }
        let layers =
            stacks.iter().map(|stack| stack.layer(stack.layers.start, [(); 3].map(|()| (ParamId::new(), true))));
        let trainer = Self {
            stacks: stacks.clone(),
            ..Self::new(KppcNetwork { layers: layers.collect(), config: config.clone() })?
        };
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
        let (trainer, data) =
            Stored::load(path.as_ref(), &[MODEL, RUN], |stored| Trainer::from_stored(stored, None, device))?;
        Ok((trainer.network(), data))
    }

    /// [`load`](Self::load) into a network with the same layers, which lends its wrapped modules' code.
    /// After an error it is as it was.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<DataInfo> {
        let read = |stored| Trainer::from_stored(stored, Some(&self.config), &self.device());
        let (trainer, data) = Stored::load(path.as_ref(), &[MODEL, RUN], read)?;
        let identities = merge(&trainer.identities, &self.layers.iter().map(identity).collect::<Vec<_>>());
        *self = Trainer { identities, ..trainer }.network();
        Ok(data)
    }
}
