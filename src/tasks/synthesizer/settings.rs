//! What a user has set for a synthesizer, and the checks of it.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use crate::{
    Error, Result,
    checkpoint::check_same,
    cluster::Cluster,
    data::{Label, Loader},
    gan::{AdversarialLoss, Diversity, Selection},
    support::{error::check_positive, names::by_name},
};

/// The largest population. The discriminators' seeds are numbered from above it.
const MOST_MEMBERS: usize = 1024;
const MOST_DISCRIMINATORS: usize = 64;

/// How a population of generators is trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Scheme {
    /// A [`Coevolution`](crate::gan::Coevolution), whose members each specialise on a part of the data.
    Coevolution,
    /// An [`Evolution`](crate::gan::Evolution), which is the Evolutionary GAN.
    Egan,
    /// For tables: members that share the rows out by their likelihood, without a discriminator.
    Likelihood,
}

by_name!(Scheme, "the scheme");

/// The kind of networks that a coevolution trains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum GeneratorKind {
    /// Multi-layer perceptrons, for any data.
    Mlp,
    /// Convolutional networks, for images.
    Dcgan,
}

by_name!(GeneratorKind, "the model");

/// The settings of the training. `None` leaves one to the data, or to the checkpoint of a resumed run.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Settings {
    pub seed: Option<u64>,
    pub population: Option<usize>,
    pub generations: Option<usize>,
    /// For both schemes that have a discriminator.
    pub instance_noise: Option<f64>,
    #[serde(flatten)]
    pub coevolution: CoevolutionSettings,
    #[serde(flatten)]
    pub egan: EganSettings,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct CoevolutionSettings {
    pub model: Option<GeneratorKind>,
    pub loss: Option<AdversarialLoss>,
    pub discriminators: Option<usize>,
    pub member_selection: Option<bool>,
    pub placement: Option<bool>,
    pub control: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct EganSettings {
    pub selection: Option<Selection>,
    pub diversity: Option<Diversity>,
    pub diversity_weight: Option<f64>,
    pub crossover: Option<bool>,
    pub mixture: Option<bool>,
    pub packing: Option<usize>,
    pub noise_centers: Option<usize>,
}

/// All that a fit is told: its settings, how it reads files, and where it runs and saves.
#[derive(Clone, Debug)]
pub(super) struct Request {
    pub scheme: Option<Scheme>,
    pub settings: Settings,
    pub loader: Loader,
    pub label: Option<Label>,
    pub checkpoint: Option<PathBuf>,
    pub checkpoint_interval: usize,
    pub resumes: bool,
    pub cluster: Cluster,
}

impl Request {
    /// The checkpoint that the fit goes on from, if it is to resume and the file exists yet.
    pub fn resumed(&self) -> Option<&Path> {
        self.checkpoint.as_deref().filter(|path| self.resumes && path.exists())
    }

    /// Checks the request, and returns its scheme: the one that is set, or else the `saved` one, or else coevolution if a
    /// setting is its own. `None` leaves the scheme to the data.
    pub fn check(&self, saved: Option<Scheme>) -> Result<Option<Scheme>> {
        let of_coevolution = set_fields(&self.settings.coevolution).into_iter().map(|(name, _)| name);
        let of_egan = set_fields(&self.settings.egan).into_iter().map(|(name, _)| name);
        let mut owned = Vec::from_iter(of_coevolution.map(|name| (name, Scheme::Coevolution)));
        owned.extend(of_egan.map(|name| (name, Scheme::Egan)));
        let is_adversarial = !owned.is_empty() || self.settings.instance_noise.is_some();
        let scheme = self.scheme.or(saved).or(is_adversarial.then_some(Scheme::Coevolution));
        if let Some((saved, scheme)) = saved.zip(scheme).filter(|(saved, scheme)| saved != scheme) {
            return Err(Error::other(format!(
                "The checkpoint holds a run of the scheme `{saved}`, which cannot go on as `{scheme}`. Leave out `--scheme` \
                 (`with_scheme` in code) to resume it."
            )));
        }
        if scheme == Some(Scheme::Likelihood) && self.settings.instance_noise.is_some() {
            owned.push(("instance_noise".into(), Scheme::Coevolution));
        }
        if let Some(scheme) = scheme
            && let Some((name, other)) = owned.iter().find(|(_, owner)| *owner != scheme)
        {
            return Err(Error::other(format!(
                "The setting `{name}` belongs to the scheme `{other}`, but this run's scheme is `{scheme}`. Leave the \
                 setting out, or start a run with `--scheme {other}` (`with_scheme` in code)."
            )));
        }
        check_positive("the checkpoint interval", self.checkpoint_interval)?;
        check_positive("the number of generations", self.settings.generations.unwrap_or(1))?;
        check_count("the size of the population", self.settings.population, MOST_MEMBERS)?;
        check_count("the number of discriminators", self.settings.coevolution.discriminators, MOST_DISCRIMINATORS)?;
        Ok(scheme)
    }
}

impl Settings {
    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    pub fn is_control(&self) -> bool {
        self.coevolution.control == Some(true)
    }

    /// An error unless all that is set equals the settings of the `saved` run.
    pub fn check_resumes(&self, saved: &Self) -> Result<()> {
        let saved = set_fields(saved);
        for (name, given) in set_fields(self) {
            // A control has one member whatever the population is, and a file does not say whether its run is a control.
            // The fit compares the size of a control instead.
            if name == "population" && self.is_control() {
                continue;
            }
            if let Some((_, saved)) = saved.iter().find(|(saved_name, _)| *saved_name == name) {
                check_same(&name, saved, &given)?;
            }
        }
        Ok(())
    }
}

/// The names and values of those settings that are not `None`.
fn set_fields(settings: &impl Serialize) -> Vec<(String, Value)> {
    match serde_json::to_value(settings) {
        Ok(Value::Object(fields)) => fields.into_iter().filter(|(_, value)| !value.is_null()).collect(),
        _ => unreachable!("settings are a struct of plain values"),
    }
}

fn check_count(what: &str, count: Option<usize>, most: usize) -> Result<()> {
    match count {
        Some(count) if !(1..=most).contains(&count) => Err(Error::invalid(what, count, format!("from 1 to {most}"))),
        _ => Ok(()),
    }
}
