//! Checkpoints of an evolution.

use std::path::Path;

use burn::tensor::{DType, TensorData, backend::AutodiffBackend};
use serde::{Deserialize, Serialize};

use super::{
    Evolution, EvolutionConfig, Member, MlpConfig, Population, evolution::Parent, individual::Individual,
    position::Position,
};
use crate::{
    Activation, Error, Result,
    checkpoint::{self, DataInfo, Stored, check_same},
    error::{MEMORY_LIMIT, check_index, check_shape, check_size, size_of_shape},
};

const RUN: &str = "gan-run";
const MODEL: &str = "gan-model";
/// The seed would give them again, but only while the `rand` crates keep their algorithms.
const CENTERS: &str = "noise.centers";

/// A network without its values.
#[derive(Serialize, Deserialize, PartialEq)]
struct Layout {
    shapes: Vec<Vec<usize>>,
    input_shape: Vec<usize>,
    /// The activation, if it is an `Mlp`.
    mlp: Option<Activation>,
}

impl Layout {
    fn of<B: AutodiffBackend>(network: &Individual<B>) -> Self {
        let shapes = network.architecture.genes.iter().map(|gene| gene.shape.clone()).collect();
        Self { shapes, input_shape: network.input_shape.clone(), mlp: network.architecture.mlp }
    }

    fn as_mlp(&self) -> Result<MlpConfig> {
        let remedy = "an `Mlp` to be loaded alone: build the evolution from your founders, and call `restore`";
        let activation = self.mlp.ok_or_else(|| Error::invalid("a network", "a module of your own", remedy))?;
        let outputs = self.shapes.iter().skip(1).step_by(2).flatten();
        let sizes = self.input_shape.iter().chain(outputs).copied().collect();
        Ok(MlpConfig::new(sizes).with_activation(activation))
    }
}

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
            (self.founders.iter().map(Layout::of).collect(), Layout::of(&self.discriminator));
        Setting { config: self.config.clone(), founders, discriminator }
    }

    fn custom(&self) -> Custom {
        Custom {
            fitness: self.fitness.is_some(),
            generator_optimizer: self.generator_optimizer.is_custom(),
            discriminator_optimizer: self.discriminator_optimizer.is_custom(),
        }
    }

    fn mutation_names(&self) -> Vec<String> {
        self.mutations.iter().map(|mutation| mutation.name().into()).collect()
    }

    fn write(&self, path: &Path, data: &DataInfo, whole: bool) -> Result<()> {
        checkpoint::save(path, if whole { RUN } else { MODEL }, |tensors| {
            if self.config.noise_centers > 0 {
                tensors.0.insert(
                    CENTERS.into(),
                    TensorData::new(self.noise.centers.to_vec(), [self.config.noise_centers, self.noise.width]),
                );
            }
            let mut members = Vec::new();
            for (index, Parent { individual, fitness, weight }) in self.parents.iter().enumerate() {
                let optimizer = whole.then_some(&self.generator_optimizer);
                let updates = individual.put(tensors, &format!("members.{index}"), optimizer)?;
                members.push(SavedMember { founder: individual.founder, fitness: *fitness, weight: *weight, updates });
            }
            let mut progress = || -> Result<Run> {
                Ok(Run {
                    mutations: self.mutation_names(),
                    custom: self.custom(),
                    discriminator_updates: self.discriminator.put(
                        tensors,
                        "discriminator",
                        Some(&self.discriminator_optimizer),
                    )?,
                    rate_scale: self.rate_scale,
                    instance_noise: self.instance_noise,
                    draws: self.draws,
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
        check_shape("the list of members", &[self.parents.len()], &[state.members.len()])?;
        let tensors = &mut stored.tensors;
        self.position = None;
        if self.config.noise_centers > 0 {
            self.noise.centers = tensors
                .take_checked(CENTERS, &[self.config.noise_centers, self.noise.width], DType::F64)?
                .iter()
                .collect();
        }
        if let Some(run) = &state.run {
            check_same("mutations", &run.mutations, &self.mutation_names())?;
            check_same("custom", &run.custom, &self.custom())?;
            self.discriminator.take(
                tensors,
                "discriminator",
                &run.discriminator_updates,
                &self.discriminator_optimizer,
            )?;
            self.set_rate_scale(run.rate_scale)?;
            self.set_instance_noise(run.instance_noise)?;
            (self.draws, self.position) = (run.draws, run.fit);
        }
        for (index, (parent, saved)) in self.parents.iter_mut().zip(state.members).enumerate() {
            check_index("founder", saved.founder, self.founders.len())?;
            if !(saved.weight > 0.0 && saved.weight <= 1.0) {
                return Err(Error::invalid(
                    format!("the share of member {index}"),
                    saved.weight,
                    "above 0 and at most 1",
                ));
            }
            *parent = Parent {
                individual: self.founders[saved.founder].clone(),
                fitness: saved.fitness,
                weight: saved.weight,
            };
            parent.individual.take(tensors, &format!("members.{index}"), &saved.updates, &self.generator_optimizer)?;
        }
        self.generations = state.generations;
        tensors.finish().map(|()| (self, state.data))
    }
}

impl<B: AutodiffBackend> Evolution<B, 2> {
    /// The run or the export of an evolution that is made of [`Mlp`](super::Mlp)s and the built-in
    /// mutations. Any other needs [`restore`](Self::restore), since no file holds code.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        Stored::load(path.as_ref(), &[RUN, MODEL], |stored| {
            let Setting { config, founders, discriminator } = stored.state::<State>()?.setting;
            // The description alone must not be able to make us allocate without end.
            let shapes = founders.iter().chain([&discriminator]).flat_map(|layout| &layout.shapes);
            let bytes =
                shapes.fold(0u64, |bytes, shape| bytes.saturating_add((size_of_shape(shape) as u64).saturating_mul(4)));
            check_size("its networks", bytes, MEMORY_LIMIT)?;
            let member = |founder: &Layout| Member::new(founder.as_mlp()?.init::<B>(device)?);
            let population = Population::new(founders.iter().map(member).collect::<Result<_>>()?)?;
            config.init(population, discriminator.as_mlp()?.init::<B>(device)?)?.filled(stored)
        })
    }
}
