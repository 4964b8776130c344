//! A network in a file: an export, or the part of a checkpoint that is not the trainer's.

use std::{collections::BTreeMap, path::Path};

use burn::{module::ParamId, prelude::*};
use serde::{Deserialize, Serialize};

use super::{Identity, KppcNetwork};
use crate::{
    Result,
    checkpoint::{self, DataInfo, Stored},
    compute,
    nn::config::{DirectFeedback, KppcNetworkConfig, entries},
    optim::optimizer::Parameter,
};

pub(crate) const RUN: &str = "pc-run";
const MODEL: &str = "pc-model";

/// What both kinds of file describe.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    pub network: KppcNetworkConfig,
    pub data: DataInfo,
    /// For each parameter, the updates that its moments have seen. An export has none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub updates: BTreeMap<String, u64>,
    /// The parameters that do not learn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frozen: Vec<String>,
}

impl Description {
    /// The file's network, and each of its parameters with its optimiser's state. A network with the same
    /// layers, `like`, lends its wrapped modules' code, its parameters' ids, and whether each is frozen.
    pub fn open<B: Backend>(
        mut self,
        stored: &mut Stored,
        like: Option<(&KppcNetworkConfig, Vec<Identity>)>,
        device: &B::Device,
    ) -> Result<(KppcNetwork<B>, Vec<Parameter<B>>, DataInfo)> {
        let mut lent = BTreeMap::new();
        if let Some((config, identities)) = like {
            if self.network.layers != config.layers {
                checkpoint::check_same("layers", &self.network.layers, &config.layers)?;
            }
            self.network.layers.clone_from(&config.layers);
            if let Some((stored, own)) = self.network.loss.as_mut().zip(config.loss.as_ref()) {
                stored.clone_from(own);
            }
            lent.extend(entries(config).into_iter().map(|entry| entry.name).zip(identities));
        }
        self.network.check::<B>().and_then(|()| self.network.check_size::<B>(device))?;
        let (mut parts, mut parameters) = (Vec::new(), Vec::new());
        for entry in entries(&self.network) {
            let (name, shape) = (&entry.name, entry.shape());
            let updates = self.updates.get(name).copied().unwrap_or(0);
            let parameter = stored.tensors.take_parameter::<B>(name, shape, updates, compute::home::<B>(device))?;
            let mut identity = lent.remove(name).unwrap_or_else(|| Identity { id: ParamId::new(), learns: true });
            identity.learns &= !self.frozen.contains(name);
            parts.push((identity, parameter.value.get().clone()));
            parameters.push(parameter);
        }
        stored.tensors.finish()?;
        Ok((KppcNetwork::from_parts(&self.network, parts), parameters, self.data))
    }
}

impl<B: Backend> KppcNetwork<B> {
    /// Saves what prediction needs: all but Ψ and the optimisers. It is as safe as
    /// [`Trainer::save`](crate::pc::Trainer::save).
    pub fn export(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        self.check_shapes()?;
        let network = self.config().clone().with_direct(DirectFeedback::None);
        checkpoint::save(path.as_ref(), MODEL, |tensors| {
            for (entry, (_, value)) in
                entries(&network).into_iter().zip(Self::assemble(self.layers().to_vec(), &network).parts())
            {
                tensors.put(entry.name.clone(), &value, entry.shape())?;
            }
            Ok(Description { network, data: data.clone(), updates: BTreeMap::new(), frozen: Vec::new() })
        })
    }

    /// The network of an export or of a checkpoint, on any backend. That of an export has no direct feedback.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        Self::read(path.as_ref(), None, device)
    }

    /// [`load`](Self::load) into a network with the same layers, which lends its wrapped modules' code.
    /// After an error it is as it was.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<DataInfo> {
        let identities = self.parts().into_iter().map(|(identity, _)| identity).collect();
        let (network, data) = Self::read(path.as_ref(), Some((self.config(), identities)), &self.device())?;
        *self = network;
        Ok(data)
    }

    #[inline(never)]
    fn read(
        path: &Path,
        like: Option<(&KppcNetworkConfig, Vec<Identity>)>,
        device: &B::Device,
    ) -> Result<(Self, DataInfo)> {
        Stored::load(path, &[MODEL, RUN], |mut stored| {
            let (network, _, data) = stored.state::<Description>()?.open(&mut stored, like, device)?;
            Ok((network, data))
        })
    }
}
