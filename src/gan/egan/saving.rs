//! Checkpoints of an evolution.

use std::path::Path;

use burn::tensor::{DType, TensorData, backend::AutodiffBackend};
use serde::{Deserialize, Serialize};

use super::{Evolution, EvolutionConfig, parents::Parent};
use crate::{
    Result,
    checkpoint::{self, DataInfo, Stored, check_same},
    gan::{Member, Population, fitting::Position, networks::Layout, sampling},
    support::error::{check_index, check_shape},
};

const RUN: &str = "gan-run";
const MODEL: &str = "gan-model";
/// The seed would give them again, but only while the `rand` crates keep their algorithms.
const CENTERS: &str = "noise.centers";

/// What must be the same for a file to fit an evolution.
#[derive(Serialize, Deserialize)]
struct Setting {
    config: EvolutionConfig,
    founders: Vec<Layout>,
    discriminator: Layout,
}

#[derive(Serialize, Deserialize)]
struct SavedMember {
    founder: usize,
    fitness: Option<f64>,
    weight: f64,
    updates: Vec<u64>,
}

/// Which parts are the user's own code.
#[derive(Serialize, Deserialize)]
struct Custom {
    fitness: bool,
    generator_optimizer: bool,
    discriminator_optimizer: bool,
}

/// What only a whole run has.
#[derive(Serialize, Deserialize)]
struct Run {
    mutations: Vec<String>,
    custom: Custom,
    discriminator_updates: Vec<u64>,
    rate_scale: f64,
    instance_noise: f64,
    draws: u64,
    fit: Option<Position>,
}

#[derive(Serialize, Deserialize)]
struct State {
    #[serde(flatten)]
    setting: Setting,
    data: DataInfo,
    members: Vec<SavedMember>,
    generations: u64,
    run: Option<Run>,
}

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Saves the whole run. Called from `fit`'s callback, it also saves how far the fit has come.
    ///
    /// The file is replaced in one step and synced, so a kill or a full disk leaves the old one whole.
    pub fn save(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        self.write(path.as_ref(), data, true)
    }

    /// Saves what sampling needs: the generators, without the discriminator or any optimiser.
    pub fn export(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        self.write(path.as_ref(), data, false)
    }

    /// Takes over a saved run, or the generators of an export. This evolution must have been built as
    /// the saved one was, from the same kinds of founders in the same order. After an error it is as it was.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<DataInfo> {
        let (restored, data) = Stored::load(path.as_ref(), &[RUN, MODEL], |stored| self.clone().filled(stored))?;
        *self = restored;
        Ok(data)
    }

    fn setting(&self) -> Setting {
        let (founders, discriminator) =
            (self.parents.founders.iter().map(Layout::of).collect(), Layout::of(&self.critic.network));
        Setting { config: self.config.clone(), founders, discriminator }
    }

    fn custom(&self) -> Custom {
        Custom {
            fitness: self.scoring.fitness.is_some(),
            generator_optimizer: self.variation.optimizer.is_custom(),
            discriminator_optimizer: self.critic.optimizer.is_custom(),
        }
    }

    fn mutation_names(&self) -> Vec<String> {
        self.variation.mutations.iter().map(|mutation| mutation.name().into()).collect()
    }

    fn write(&self, path: &Path, data: &DataInfo, whole: bool) -> Result<()> {
        checkpoint::save(path, if whole { RUN } else { MODEL }, |tensors| {
            if self.config.noise_centers > 0 {
                tensors.0.insert(
                    CENTERS.into(),
                    TensorData::new(self.draws.centers.to_vec(), [self.config.noise_centers, self.draws.width]),
                );
            }
            let mut members = Vec::new();
            for (index, Parent { individual, fitness, weight }) in self.parents.members.iter().enumerate() {
                let optimizer = whole.then_some(&self.variation.optimizer);
                let updates = individual.put(tensors, &format!("members.{index}"), optimizer)?;
                members.push(SavedMember { founder: individual.founder, fitness: *fitness, weight: *weight, updates });
            }
            let mut progress = || -> Result<Run> {
                Ok(Run {
                    mutations: self.mutation_names(),
                    custom: self.custom(),
                    discriminator_updates: self.critic.network.put(
                        tensors,
                        "discriminator",
                        Some(&self.critic.optimizer),
                    )?,
                    rate_scale: self.rate_scale,
                    instance_noise: self.draws.instance_noise,
                    draws: self.draws.count,
                    fit: self.position,
                })
            };
            let run = whole.then(&mut progress).transpose()?;
            Ok(State { setting: self.setting(), data: data.clone(), members, generations: self.generations, run })
        })
    }

    fn filled(mut self, mut stored: Stored) -> Result<(Self, DataInfo)> {
        let state: State = stored.state()?;
        check_same("evolution", &state.setting, &self.setting())?;
        check_shape("the list of members", &[self.parents.size()], &[state.members.len()])?;
        let tensors = &mut stored.tensors;
        self.position = None;
        if self.config.noise_centers > 0 {
            self.draws.centers = tensors
                .take_checked(CENTERS, &[self.config.noise_centers, self.draws.width], DType::F64)?
                .iter()
                .collect();
        }
        if let Some(run) = &state.run {
            check_same("mutations", &run.mutations, &self.mutation_names())?;
            check_same("custom", &run.custom, &self.custom())?;
            self.critic.network.take(tensors, "discriminator", &run.discriminator_updates, &self.critic.optimizer)?;
            self.set_rate_scale(run.rate_scale)?;
            self.set_instance_noise(run.instance_noise)?;
            (self.draws.count, self.position) = (run.draws, run.fit);
        }
        for (index, (parent, saved)) in self.parents.members.iter_mut().zip(state.members).enumerate() {
            check_index("founder", saved.founder, self.parents.founders.len())?;
            *parent = Parent {
                individual: self.parents.founders[saved.founder].clone(),
                fitness: saved.fitness,
                weight: saved.weight,
            };
            parent.individual.take(tensors, &format!("members.{index}"), &saved.updates, &self.variation.optimizer)?;
        }
        sampling::check_weights(&self.parents.weights())?;
        self.generations = state.generations;
        tensors.finish().map(|()| (self, state.data))
    }
}

impl<B: AutodiffBackend> Evolution<B, 2> {
    /// The run or the export of an evolution that is made of [`Mlp`](crate::gan::Mlp)s and the built-in
    /// mutations. Any other needs [`restore`](Self::restore), since no file holds code.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        Stored::load(path.as_ref(), &[RUN, MODEL], |stored| {
            let Setting { config, founders, discriminator } = stored.state::<State>()?.setting;
            Layout::check_sizes(founders.iter().chain([&discriminator]))?;
            let member = |founder: &Layout| Member::new(founder.as_mlp()?.init::<B>(device)?);
            let population = Population::new(founders.iter().map(member).collect::<Result<_>>()?)?;
            config.init(population, discriminator.as_mlp()?.init::<B>(device)?)?.filled(stored)
        })
    }
}
