//! Saving and loading a network, as an export or as part of a trainer's checkpoint.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use burn::{module::ParamId, prelude::*};
use serde::{Deserialize, Serialize};

use super::{KppcNetwork, ParameterMeta};
use crate::{
    Result,
    checkpoint::{self, DataInfo, Stored, Tensors},
    compute::{self, Matrix},
    nn::config::{DirectFeedback, Entry, KppcNetworkConfig, entries, entries_of},
    optim::optimizer::Parameter,
};

/// The kind of file that holds a trainer's checkpoint.
pub(crate) const RUN: &str = "pc-run";
/// The kind of file that holds an exported network.
const MODEL: &str = "pc-model";

/// The metadata that checkpoints and exports have in common.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    pub network: KppcNetworkConfig,
    pub data: DataInfo,
    /// For each parameter, the updates that its moments have seen. An export has none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub updates: BTreeMap<String, u64>,
    /// The names of the parameters that do not learn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frozen: Vec<String>,
}

impl Description {
    /// Removes a parameter with its optimiser's state from the file's tensors.
    pub fn take_parameter<B: Backend>(
        &self,
        tensors: &mut Tensors,
        entry: &Entry,
        device: &B::Device,
    ) -> Result<Parameter<B>> {
        let updates = self.updates.get(&entry.name).copied().unwrap_or(0);
        tensors.take_parameter(&entry.name, entry.shape(), updates, compute::home::<B>(device))
    }

    /// Reads the file's network, and each of its parameters with its optimiser's state.
    ///
    /// `template` describes a network with the same layers. It supplies the code of wrapped modules and of a custom
    /// loss, the parameters' ids, and whether each parameter is frozen. The cuts and readouts are the file's.
    pub fn open<B: Backend>(
        mut self,
        stored: &mut Stored,
        template: Option<(&KppcNetworkConfig, Vec<ParameterMeta>)>,
        device: &B::Device,
    ) -> Result<(KppcNetwork<B>, Vec<Parameter<B>>, DataInfo)> {
        let mut from_template = BTreeMap::new();
        if let Some((config, parameter_meta)) = template {
            let layers = config.clone().with_cuts_of(&self.network).layers;
            if self.network.layers != layers {
                checkpoint::check_same("layers", &self.network.layers, &layers)?;
            }
            self.network.layers = layers;
            if let Some((stored_loss, loss)) = self.network.loss.as_mut().zip(config.loss.as_ref()) {
                stored_loss.clone_from(loss);
            }
            from_template.extend(entries(config).into_iter().map(|entry| entry.name).zip(parameter_meta));
        }
        self.network.check::<B>()?;
        self.network.check_size::<B>(device)?;
        let frozen: BTreeSet<&String> = self.frozen.iter().collect();
        let (mut parts, mut parameters) = (Vec::new(), Vec::new());
        for entry in entries(&self.network) {
            let name = &entry.name;
            let parameter = self.take_parameter::<B>(&mut stored.tensors, &entry, device)?;
            let mut meta =
                from_template.remove(name).unwrap_or_else(|| ParameterMeta { id: ParamId::new(), learns: true });
            meta.learns &= !frozen.contains(name);
            parts.push((meta, parameter.value.get().clone()));
            parameters.push(parameter);
        }
        stored.tensors.finish()?;
        Ok((KppcNetwork::from_parts(&self.network, parts), parameters, self.data))
    }
}

/// Writes an export layer by layer. `values` gives all tensors of a layer, in the order of their entries.
#[inline(never)]
pub(crate) fn export<B: Backend>(
    path: &Path,
    config: &KppcNetworkConfig,
    data: &DataInfo,
    values: &dyn Fn(usize) -> Result<Vec<Matrix<B>>>,
) -> Result<()> {
    checkpoint::save_in_parts(path, MODEL, |writer| {
        for layer in 0..config.layers.len() {
            let mut tensors = Tensors::default();
            for (entry, value) in entries_of(config, layer).into_iter().zip(values(layer)?) {
                if !entry.is_readout {
                    tensors.put(entry.name.clone(), &value, entry.shape())?;
                }
            }
            writer.add(tensors)?;
        }
        let network = config.clone().with_direct(DirectFeedback::None).without_cuts();
        Ok(Description { network, data: data.clone(), updates: BTreeMap::new(), frozen: Vec::new() })
    })
}

impl<B: Backend> KppcNetwork<B> {
    /// Saves what prediction needs, which is everything except Ψ, the readouts and the optimisers. The file is replaced
    /// in one step, as by [`Trainer::save`](crate::pc::Trainer::save).
    pub fn export(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        self.check_shapes()?;
        let values = |layer: usize| Ok(self.layers()[layer].parts().into_iter().map(|(_, value)| value).collect());
        export::<B>(path.as_ref(), self.config(), data, &values)
    }

    /// Loads the network of an export or of a checkpoint, on any backend. An exported network has no direct feedback.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        Self::read(path.as_ref(), None, device)
    }

    /// Loads a file into this network, which must have the same layers. Unlike [`load`](Self::load), this works with
    /// wrapped modules, whose code the network keeps. After an error the network is unchanged.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<DataInfo> {
        let parameter_meta = self.parts().into_iter().map(|(meta, _)| meta).collect();
        let (network, data) = Self::read(path.as_ref(), Some((self.config(), parameter_meta)), &self.device())?;
        *self = network;
        Ok(data)
    }

    #[inline(never)]
    fn read(
        path: &Path,
        template: Option<(&KppcNetworkConfig, Vec<ParameterMeta>)>,
        device: &B::Device,
    ) -> Result<(Self, DataInfo)> {
        Stored::load(path, &[MODEL, RUN], |mut stored| {
            let (network, _, data) = stored.state::<Description>()?.open(&mut stored, template, device)?;
            Ok((network, data))
        })
    }
}
