//! A marked run in one file: the model, its optimiser, the rule, and the user's notes.

use std::path::{Path, PathBuf};

use burn::{module::AutodiffModule, optim::Optimizer, prelude::*, record::Record, tensor::backend::AutodiffBackend};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    config::MarkedRuleConfig,
    rule::MarkedRule,
    stored::{self, Shapes, StoredModel},
};
use crate::{
    Error, Result,
    checkpoint::{self, Stored, Tensors},
};

const KIND: &str = "marked-run";

#[derive(Serialize, Deserialize)]
struct Description {
    rule: MarkedRuleConfig,
    rate_scale: f64,
    shapes: Shapes,
    notes: serde_json::Value,
}

impl<A: AutodiffBackend> MarkedRule<A> {
    /// Saves the model, its optimiser, this rule and any notes of yours in one file, which [`MarkedRun`] opens.
    ///
    /// The file is replaced in one step, so a save that fails leaves the earlier one. A model whose parameters are not
    /// finite is refused, and so is a path that holds anything but a checkpoint.
    pub fn save<M: AutodiffModule<A>>(
        &self,
        path: impl AsRef<Path>,
        model: &M,
        optimizer: &impl Optimizer<M, A>,
        notes: &impl Serialize,
    ) -> Result<()> {
        checkpoint::save(path.as_ref(), KIND, |tensors| {
            let stored = StoredModel::new(model, optimizer)?;
            tensors.0.insert("model".into(), stored.model);
            tensors.0.insert("optimizer".into(), stored.optimizer);
            tensors.0.insert("rule".into(), stored::encode::<A>(self.clone().into_record(), model)?);
            let notes = stored::notes_as_json(notes)?;
            Ok(Description { rule: *self.config(), rate_scale: self.rate_scale(), shapes: stored.shapes, notes })
        })
    }
}

/// A run that [`MarkedRule::save`] has saved. Build the model and the optimiser as that run did, and load them from here.
pub struct MarkedRun {
    path: PathBuf,
    description: Description,
    tensors: Tensors,
}

impl MarkedRun {
    /// Reads the file whole, and verifies it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Stored::load(path, &[KIND], |stored| {
            Ok(Self { path: path.into(), description: stored.state()?, tensors: stored.tensors })
        })
    }

    /// The notes that were saved with the run.
    pub fn notes<N: DeserializeOwned>(&self) -> Result<N> {
        N::deserialize(&self.description.notes)
            .map_err(|error| Error::file(&self.path, format!("its notes are not understood: {error}")))
    }

    /// The rule, with its settings, its readouts and its number of steps.
    pub fn rule<B: Backend>(&self, device: &B::Device) -> Result<MarkedRule<B>> {
        let in_file = |cause: Error| Error::in_file(&self.path, "", cause);
        let rule = self.description.rule.init::<B>().map_err(in_file)?;
        rule.set_rate_scale(self.description.rate_scale).map_err(in_file)?;
        Ok(rule.load_record(self.decode::<B, _>("rule", device)?))
    }

    /// Gives `model` with the saved parameters. Its backend need not have autodiff. A model with other tensors or other
    /// shapes is an error.
    pub fn load_model<B: Backend, M: Module<B>>(&self, model: M, device: &B::Device) -> Result<M> {
        stored::check_shapes(&self.description.shapes, &model).map_err(|cause| Error::file(&self.path, cause))?;
        Ok(model.load_record(self.decode("model", device)?))
    }

    /// Gives `optimizer` with the saved moments. They belong to the model that [`load_model`](Self::load_model) gives.
    pub fn load_optimizer<A: AutodiffBackend, M: AutodiffModule<A>, O: Optimizer<M, A>>(
        &self,
        optimizer: O,
        device: &A::Device,
    ) -> Result<O> {
        Ok(optimizer.load_record(self.decode("optimizer", device)?))
    }

    fn decode<B: Backend, R: Record<B>>(&self, name: &str, device: &B::Device) -> Result<R> {
        let data = self.tensors.0.get(name).ok_or_else(|| Error::file(&self.path, format!("its {name} is missing")))?;
        stored::decode::<B, R>(name, data, device).map_err(|cause| Error::file(&self.path, cause))
    }
}

impl std::fmt::Debug for MarkedRun {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("MarkedRun").field(&self.path).finish()
    }
}
