//! Checkpoints of a trainer.

use std::path::Path;

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Trainer, engine::Counts, report::Position, settings::Settings, trainer::Rule};
use crate::{
    Result,
    checkpoint::{self, DataInfo, Stored},
    nn::{
        config::entries,
        model::{Description, RUN},
    },
};

/// The metadata of a checkpoint.
#[derive(Serialize, Deserialize)]
struct Run {
    #[serde(flatten)]
    model: Description,
    #[serde(flatten)]
    settings: Settings,
    #[serde(flatten)]
    counts: Counts,
    fit: Option<Position>,
    /// Whether the run learns by a rule of the user's own.
    #[serde(default)]
    own_rule: bool,
}

impl<B: Backend> Trainer<B> {
    /// Saves the whole run. Called from `fit`'s callback, it also saves how far the fit has come.
    ///
    /// The file is replaced in one step and synced, so a kill or a full disk leaves the old one whole.
    pub fn save(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        save(self, path.as_ref(), data)
    }

    /// Loads the run that [`save`](Self::save) wrote, on any backend. [`resume`](Self::resume) continues its fit.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        load(path.as_ref(), None, device)
    }

    /// Loads a run into this trainer, which must have the same layers. The trainer keeps the code of its wrapped
    /// modules, its cluster and any rule of your own. After an error it is unchanged.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<DataInfo> {
        let (mut loaded, data) = load(path.as_ref(), Some(self), self.home().0)?;
        loaded.set_cluster(self.engine.cluster().clone());
        loaded.wavefront = self.wavefront;
        if let Rule::Custom(_) = self.rule {
            loaded.rule = self.rule.clone();
        }
        *self = loaded;
        Ok(data)
    }
}

#[inline(never)]
pub(super) fn save<B: Backend>(trainer: &Trainer<B>, path: &Path, data: &DataInfo) -> Result<()> {
    let engine = &trainer.engine;
    let mut parameters = Vec::new();
    engine.read_parameters(&mut parameters);
    checkpoint::save(path, RUN, |tensors| {
        let mut model = Description {
            network: engine.config().clone(),
            data: data.clone(),
            updates: Default::default(),
            frozen: Vec::new(),
        };
        for ((entry, parameter), meta) in
            entries(engine.config()).into_iter().zip(parameters).zip(engine.parameter_meta())
        {
            tensors.put_parameter(&entry.name, &parameter, entry.shape())?;
            if !meta.learns {
                model.frozen.push(entry.name.clone());
            }
            model.updates.insert(entry.name, parameter.updates);
        }
        let own_rule = !matches!(trainer.rule, Rule::BuiltIn);
        Ok(Run {
            model,
            own_rule,
            settings: engine.settings().clone(),
            counts: engine.counts,
            fit: trainer.position.clone(),
        })
    })
}

#[inline(never)]
pub(super) fn load<B: Backend>(
    path: &Path,
    template: Option<&Trainer<B>>,
    device: &B::Device,
) -> Result<(Trainer<B>, DataInfo)> {
    Stored::load(path, &[RUN], |mut stored| {
        let run: Run = stored.state()?;
        let template = template.map(|template| (template.network_config(), template.engine.parameter_meta().to_vec()));
        let (network, parameters, data) = run.model.open(&mut stored, template, device)?;
        let mut trainer = Trainer::new(network)?;
        trainer.set_settings(run.settings)?;
        trainer.engine.set_parameters(parameters);
        trainer.engine.counts = run.counts;
        trainer.position = run.fit;
        if run.own_rule {
            trainer.rule = Rule::Missing;
        }
        Ok((trainer, data))
    })
}
