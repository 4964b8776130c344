//! Checkpoints of an evolution.

use std::path::Path;

use burn::tensor::{DType, TensorData, backend::AutodiffBackend};
use serde::{Deserialize, Serialize};

use super::{config::EvolutionConfig, evolution::Evolution, parents::Parent};
use crate::{
    Result,
    checkpoint::{self, DataInfo, Stored, Tensors, check_same},
    gan::{
        fitting::Position,
        networks::Layout,
        population::{Member, Population},
        sampling,
    },
    support::error::{check_index, check_rate, check_shape},
};

const RUN: &str = "gan-run";
const MODEL: &str = "gan-model";
/// The kinds of file that hold an evolution: a whole run, and an export.
pub(crate) const KINDS: [&str; 2] = [RUN, MODEL];
/// The tensor of the noise centres. The seed would give them again, but only while the `rand` crates keep their algorithms.
const CENTERS: &str = "noise.centers";

/// What must be the same for a file to fit an evolution.
#[derive(Serialize, Deserialize)]
struct StoredSetup {
    config: EvolutionConfig,
    founders: Vec<Layout>,
    discriminator: Layout,
}

#[derive(Serialize, Deserialize)]
struct StoredMember {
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

/// What a whole run holds beyond an export.
#[derive(Serialize, Deserialize)]
struct StoredRun {
    mutations: Vec<String>,
    custom: Custom,
    discriminator_updates: Vec<u64>,
    rate_scale: f64,
    instance_noise: f64,
    /// The number of random streams used.
    draws: u64,
    fit: Option<Position>,
}

#[derive(Serialize, Deserialize)]
struct Description {
    #[serde(flatten)]
    setup: StoredSetup,
    data: DataInfo,
    members: Vec<StoredMember>,
    generations: u64,
    run: Option<StoredRun>,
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
        Stored::load(path.as_ref(), &KINDS, |stored| self.restore_stored(stored))
    }

    /// [`restore`](Self::restore) from a file that has been read already.
    pub(crate) fn restore_stored(&mut self, stored: Stored) -> Result<DataInfo> {
        let mut restored = self.clone();
        let data = restored.read(stored)?;
        *self = restored;
        Ok(data)
    }

    fn stored_setup(&self) -> StoredSetup {
        StoredSetup {
            config: self.config.clone(),
            founders: self.parents.founders.iter().map(Layout::of).collect(),
            discriminator: Layout::of(&self.discriminator.network),
        }
    }

    fn custom(&self) -> Custom {
        Custom {
            fitness: self.scoring.fitness.is_some(),
            generator_optimizer: self.variation.optimizer.is_custom(),
            discriminator_optimizer: self.discriminator.optimizer.is_custom(),
        }
    }

    fn mutation_names(&self) -> Vec<String> {
        self.variation.mutations.iter().map(|mutation| mutation.name().into()).collect()
    }

    /// Saves the whole run, or only what sampling needs.
    fn write(&self, path: &Path, data: &DataInfo, whole_run: bool) -> Result<()> {
        checkpoint::save(path, if whole_run { RUN } else { MODEL }, |tensors| {
            if self.config.noise_centers > 0 {
                let centers =
                    TensorData::new(self.noise.centers.to_vec(), [self.config.noise_centers, self.noise.width]);
                tensors.0.insert(CENTERS.into(), centers);
            }
            let mut members = Vec::new();
            for (index, Parent { individual, fitness, weight }) in self.parents.members.iter().enumerate() {
                let optimizer = whole_run.then_some(&self.variation.optimizer);
                let updates = individual.put(tensors, &format!("members.{index}"), optimizer)?;
                members.push(StoredMember { founder: individual.founder, fitness: *fitness, weight: *weight, updates });
            }
            let run = if whole_run { Some(self.put_run(tensors)?) } else { None };
            Ok(Description {
                setup: self.stored_setup(),
                data: data.clone(),
                members,
                generations: self.generations,
                run,
            })
        })
    }

    /// Stores the discriminator, and describes all else that only a whole run holds.
    fn put_run(&self, tensors: &mut Tensors) -> Result<StoredRun> {
        let discriminator = &self.discriminator;
        Ok(StoredRun {
            mutations: self.mutation_names(),
            custom: self.custom(),
            discriminator_updates: discriminator.network.put(
                tensors,
                "discriminator",
                Some(&discriminator.optimizer),
            )?,
            rate_scale: self.rate_scale,
            instance_noise: self.noise.instance_deviation,
            draws: self.noise.streams,
            fit: self.position,
        })
    }

    /// Takes over the file's state. An error may leave a part of it taken over.
    fn read(&mut self, mut stored: Stored) -> Result<DataInfo> {
        let Description { setup, data, members, generations, run } = stored.state()?;
        check_same("evolution", &setup, &self.stored_setup())?;
        check_shape("the list of members", &[self.parents.size()], &[members.len()])?;
        let tensors = &mut stored.tensors;
        self.position = None;
        if self.config.noise_centers > 0 {
            let centers = tensors.take_checked(CENTERS, &[self.config.noise_centers, self.noise.width], DType::F64)?;
            self.noise.centers = centers.iter().collect();
        }
        if let Some(run) = run {
            check_same("mutations", &run.mutations, &self.mutation_names())?;
            check_same("custom", &run.custom, &self.custom())?;
            check_rate("the rate scale", run.rate_scale)?;
            check_rate("the instance noise", run.instance_noise)?;
            let discriminator = &mut self.discriminator;
            discriminator.network.take(
                tensors,
                "discriminator",
                &run.discriminator_updates,
                &discriminator.optimizer,
            )?;
            self.rate_scale = run.rate_scale;
            self.noise.instance_deviation = run.instance_noise;
            self.noise.streams = run.draws;
            self.position = run.fit;
        }
        for (index, (parent, member)) in self.parents.members.iter_mut().zip(members).enumerate() {
            check_index("founder", member.founder, self.parents.founders.len())?;
            let mut individual = self.parents.founders[member.founder].clone();
            individual.take(tensors, &format!("members.{index}"), &member.updates, &self.variation.optimizer)?;
            *parent = Parent { individual, fitness: member.fitness, weight: member.weight };
        }
        sampling::check_weights(&self.parents.weights())?;
        self.generations = generations;
        tensors.finish().map(|()| data)
    }
}

impl<B: AutodiffBackend> Evolution<B, 2> {
    /// Opens the run or the export of an evolution that is made of [`Mlp`](crate::gan::Mlp)s and the built-in
    /// mutations. Any other needs [`restore`](Self::restore), since no file holds code.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        Stored::load(path.as_ref(), &KINDS, |stored| Self::from_stored(stored, device))
    }

    /// [`load`](Self::load) from a file that has been read already.
    pub(crate) fn from_stored(stored: Stored, device: &B::Device) -> Result<(Self, DataInfo)> {
        let StoredSetup { config, founders, discriminator } = stored.state::<Description>()?.setup;
        Layout::check_sizes(founders.iter().chain([&discriminator]))?;
        let member = |founder: &Layout| Member::new(founder.as_mlp()?.init::<B>(device)?);
        let population = Population::new(founders.iter().map(member).collect::<Result<_>>()?)?;
        let mut evolution: Self = config.init(population, discriminator.as_mlp()?.init::<B>(device)?)?;
        let data = evolution.read(stored)?;
        Ok((evolution, data))
    }
}
