//! Checkpoints of a trainer.

use std::path::Path;

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::{FitConfig, Trainer, engine::Counts, report::Position, settings::Settings, trainer::Rule};
use crate::{
    Result,
    checkpoint::{self, DataInfo, Reader, Stored, Tensors},
    nn::{
        config::{Entry, KppcNetworkConfig, entries_of},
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
}

impl FitConfig {
    /// The settings of the fit in a checkpoint, if it was saved in one. No tensor is read.
    pub(crate) fn saved_in(path: &Path) -> Result<Option<Self>> {
        Reader::state_of(path).map(|run: Run| run.fit.map(|position| position.config))
    }
}

#[inline(never)]
pub(super) fn save<B: Backend>(trainer: &Trainer<B>, path: &Path, data: &DataInfo) -> Result<()> {
    let engine = &trainer.engine;
    checkpoint::save_in_parts(path, RUN, |writer| {
        let mut model = Description {
            network: engine.config().clone(),
            data: data.clone(),
            updates: Default::default(),
            frozen: Vec::new(),
        };
        let mut all_meta = engine.parameter_meta().iter();
        for layer in 0..trainer.depth() {
            let mut tensors = Tensors::default();
            for (entry, parameter) in entries_of(engine.config(), layer).into_iter().zip(trainer.parameters_of(layer)?)
            {
                tensors.put_parameter(&entry.name, &parameter, entry.shape())?;
                if all_meta.next().is_some_and(|meta| !meta.learns) {
                    model.frozen.push(entry.name.clone());
                }
                model.updates.insert(entry.name, parameter.updates);
            }
            writer.add(tensors)?;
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
        let Run { model, settings, counts, fit, own_rule } = stored.state()?;
        let template = template.map(|template| (template.network_config(), template.engine.parameter_meta().to_vec()));
        let (network, parameters, data) = model.open(&mut stored, template, device)?;
        let mut trainer = Trainer::new(network)?;
        take_over(&mut trainer, settings, counts, fit, own_rule)?;
        trainer.engine.set_parameters(trainer.engine.held(), parameters);
        Ok((trainer, data))
    })
}

/// Loads a run one layer at a time, into the trainer that `build` makes for its network.
pub(super) fn load_by_layers<B: Backend>(
    path: &Path,
    build: &dyn Fn(&KppcNetworkConfig) -> Result<Trainer<B>>,
) -> Result<(Trainer<B>, DataInfo)> {
    Reader::load(path, &[RUN], |reader| {
        let Run { model, settings, counts, fit, own_rule } = reader.state()?;
        let mut trainer = build(&model.network)?;
        take_over(&mut trainer, settings, counts, fit, own_rule)?;
        trainer.check_pipeline()?;
        for layer in 0..trainer.depth() {
            let (entries, mut tensors) =
                (entries_of(trainer.network_config(), layer), reader.take(&format!("layers.{layer}."))?);
            let take = |entry: &Entry| model.take_parameter(&mut tensors, entry, trainer.home().0);
            let parameters = entries.iter().map(take).collect::<Result<_>>()?;
            tensors.finish()?;
            let learns = entries.iter().map(|entry| !model.frozen.contains(&entry.name)).collect();
            trainer.set_parameters_of(layer, parameters, learns)?;
        }
        Ok((trainer, model.data))
    })
}

/// Gives a trainer all of a saved run but its parameters.
fn take_over<B: Backend>(
    trainer: &mut Trainer<B>,
    settings: Settings,
    counts: Counts,
    fit: Option<Position>,
    own_rule: bool,
) -> Result<()> {
    trainer.engine.counts = counts;
    trainer.position = fit;
    if own_rule {
        trainer.rule = Rule::Missing;
    }
    trainer.set_settings(settings)
}
