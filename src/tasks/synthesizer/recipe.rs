//! The networks and the settings that suit each kind of data.

use burn::{backend::Autodiff, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    run::Run,
    settings::{GeneratorKind, Scheme, Settings},
};
use crate::{
    OptimizerKind, Result,
    batch::Examples,
    checkpoint::DataInfo,
    gan::{
        Coevolution, CoevolutionConfig, DcganConfig, Evolution, EvolutionConfig, LikelihoodConfig, Member, MlpConfig,
        Population,
    },
    support::error::size_of_shape,
    tasks::architecture::image_shape,
};

/// Points of up to this many features tend to lie in sharp, separate modes, and need other settings than wider data.
const MOST_POINT_FEATURES: usize = 3;
/// The number of noise values for each sample, unless a recipe says otherwise.
const D_NOISE: usize = 32;
/// A coevolution's discriminators are numbered from here, which is above the members of any population.
const FIRST_DISCRIMINATOR: usize = 2000;
const EGAN_GENERATIONS: usize = 8000;
const LIKELIHOOD_GENERATIONS: usize = 60;
const MOST_TABLE_MEMBERS: usize = 128;

/// Builds a fresh run for the data that `info` describes. It also returns the number of generations that suits the run.
#[inline(never)]
pub(super) fn build<B: Backend>(
    scheme: Scheme,
    settings: &Settings,
    (train, info): (&Examples, &DataInfo),
    device: &B::Device,
) -> Result<(Box<dyn Run>, usize)> {
    let width = size_of_shape(&info.sample_shape);
    match scheme {
        Scheme::Coevolution => {
            let recipe = Recipe::new(settings, info)?;
            Ok((Box::new(recipe.init::<Autodiff<B>>(settings, device)?), recipe.generations))
        }
        Scheme::Egan => Ok((Box::new(egan::<Autodiff<B>>(settings, width, device)?), EGAN_GENERATIONS)),
        Scheme::Likelihood => likelihood(settings, train, info),
    }
}

/// A population for the levels of a table, and its number of generations.
pub(super) fn likelihood(settings: &Settings, train: &Examples, info: &DataInfo) -> Result<(Box<dyn Run>, usize)> {
    let levels = info.levels.as_ref().expect("the rows have been coded as levels");
    let members = settings.population.unwrap_or((train.samples().count().isqrt() / 2).clamp(1, MOST_TABLE_MEMBERS));
    let config =
        LikelihoodConfig { ranges: levels.ranges(), members, fewest_rows: levels.crowd_rows, seed: settings.seed() };
    Ok((Box::new(config.init(train.samples())?), LIKELIHOOD_GENERATIONS))
}

/// The seed of a run's network with this number. Members are numbered from 1, and an E-GAN's discriminator is 0.
fn network_seed(run_seed: u64, number: usize) -> u64 {
    run_seed.wrapping_mul(1 << 20).wrapping_add(number as u64)
}

/// The hidden layers of a network. A DCGAN's depth follows from its image, and its width is its number of channels.
#[derive(Clone, Copy)]
struct Hidden {
    depth: usize,
    width: usize,
}

impl Hidden {
    fn mlp(self, d_input: usize, d_output: usize) -> MlpConfig {
        MlpConfig::new([vec![d_input], vec![self.width; self.depth], vec![d_output]].concat())
    }
}

/// A coevolution that suits some data.
struct Recipe {
    config: CoevolutionConfig,
    generations: usize,
    population: usize,
    d_noise: usize,
    /// The number of values in a sample.
    d_sample: usize,
    /// The shape of a sample, if the networks are DCGANs.
    image: Option<[usize; 3]>,
    member: Hidden,
    discriminator: Hidden,
    /// The gain on the first layer of a discriminator that is an `Mlp`.
    input_gain: f64,
}

impl Recipe {
    fn new(settings: &Settings, info: &DataInfo) -> Result<Self> {
        let mut recipe = Self {
            config: CoevolutionConfig::new().with_seed(settings.seed()),
            generations: 5000,
            population: 8,
            d_noise: D_NOISE,
            d_sample: size_of_shape(&info.sample_shape),
            image: None,
            member: Hidden { depth: 2, width: 64 },
            discriminator: Hidden { depth: 2, width: 128 },
            input_gain: 1.0,
        };
        if settings.coevolution.model == Some(GeneratorKind::Dcgan) {
            recipe.suit_dcgans(image_shape(&info.sample_shape)?);
        } else if recipe.d_sample <= MOST_POINT_FEATURES {
            recipe.suit_points();
        } else {
            recipe.suit_wide_data(info.codec.is_some());
        }
        recipe.apply(settings);
        Ok(recipe)
    }

    fn suit_dcgans(&mut self, image: [usize; 3]) {
        self.image = Some(image);
        self.generations = 15_000;
        self.member.width = 16;
        self.discriminator.width = 16;
        self.config.batch_size = 128;
        self.config.generator_optimizer.rate = 1e-3;
    }

    fn suit_points(&mut self) {
        self.generations = 10_000;
        self.population = 128;
        self.d_noise = self.d_sample;
        self.member = Hidden { depth: 2, width: 16 };
        self.discriminator = Hidden { depth: 5, width: 64 };
        self.input_gain = 3.0;
        let config = &mut self.config;
        config.batch_size = 512;
        config.specialization = 5.0;
        config.placement = true;
        config.generator_optimizer.rate = 1e-4;
        config.generator_optimizer.beta_1 = 0.5;
        config.discriminator_optimizer.rate = 3e-3;
        config.discriminator_optimizer.beta_1 = 0.5;
    }

    fn suit_wide_data(&mut self, is_table: bool) {
        self.config.instance_noise = 1.0;
        self.config.last_instance_noise = 0.5;
        if !is_table {
            // A discriminator that is free to tell images apart for certain teaches the generators nothing.
            let optimizer = &mut self.config.discriminator_optimizer;
            optimizer.kind = OptimizerKind::AdamW;
            optimizer.rate = 3e-3;
            optimizer.decay = 3.0;
        }
    }

    /// Puts all that the user has set in place of what suits the data.
    fn apply(&mut self, settings: &Settings) {
        let config = &mut self.config;
        self.population = settings.population.unwrap_or(self.population);
        config.loss = settings.coevolution.loss.unwrap_or(config.loss);
        config.placement = settings.coevolution.placement.unwrap_or(config.placement);
        if settings.coevolution.member_selection == Some(false) {
            config.selection_interval = 0;
        }
        if let Some(first) = settings.instance_noise {
            config.instance_noise = first;
            config.last_instance_noise = config.last_instance_noise.min(first / 2.0);
        }
    }

    fn init<B: AutodiffBackend>(&self, settings: &Settings, device: &B::Device) -> Result<Coevolution<B>> {
        let (size, width) = if settings.is_control() {
            (1, self.control_width::<B>(device)?)
        } else {
            (self.population, self.member.width)
        };
        let members = (1..=size).map(|number| self.member::<B>(width, number, device));
        let population = Population::new(members.collect::<Result<_>>()?)?;

        let logits = if size > 1 { 1 + size } else { 1 };
        let numbers = (FIRST_DISCRIMINATOR..).take(settings.coevolution.discriminators.unwrap_or(1));
        match self.image {
            Some(image) => {
                let dcgan = |number: usize| {
                    self.dcgan(image, self.discriminator.width, number).discriminator::<B>(logits, device)
                };
                self.config.init(population, numbers.map(dcgan).collect::<Result<_>>()?)
            }
            None => {
                let config = self.discriminator.mlp(self.d_sample, logits).with_input_gain(self.input_gain);
                let mlp =
                    |number: usize| config.clone().with_seed(network_seed(self.config.seed, number)).init::<B>(device);
                self.config.init(population, numbers.map(mlp).collect::<Result<_>>()?)
            }
        }
    }

    /// The least hidden width at which one generator has as many parameters as the whole population.
    fn control_width<B: AutodiffBackend>(&self, device: &B::Device) -> Result<usize> {
        let parameters = |width: usize| self.member::<B>(width, 1, device).map(|member| member.num_params());
        let wanted = self.population * parameters(self.member.width)?;
        let widths: Vec<usize> = (self.member.width..self.member.width * self.population).collect();
        // A generator that is refused for its size is too wide as well.
        Ok(self.member.width + widths.partition_point(|&width| parameters(width).is_ok_and(|count| count < wanted)))
    }

    fn member<B: AutodiffBackend>(&self, width: usize, number: usize, device: &B::Device) -> Result<Member<B>> {
        match self.image {
            Some(image) => Member::new(self.dcgan(image, width, number).generator::<B>(device)?),
            None => {
                let config = Hidden { width, ..self.member }.mlp(self.d_noise, self.d_sample);
                Member::new(config.with_seed(network_seed(self.config.seed, number)).init::<B>(device)?)
            }
        }
    }

    fn dcgan(&self, image: [usize; 3], width: usize, number: usize) -> DcganConfig {
        DcganConfig::new(image)
            .with_width(width)
            .with_d_noise(self.d_noise)
            .with_seed(network_seed(self.config.seed, number))
    }
}

/// An E-GAN that suits samples of `d_sample` values.
fn egan<B: AutodiffBackend>(settings: &Settings, d_sample: usize, device: &B::Device) -> Result<Evolution<B, 2>> {
    let are_points = d_sample <= MOST_POINT_FEATURES;
    let config = egan_config(settings, are_points);
    let hidden = Hidden { depth: if are_points { 3 } else { 2 }, width: 128 };
    let member = |number: usize| {
        Member::new(hidden.mlp(D_NOISE, d_sample).with_seed(network_seed(config.seed, number)).init::<B>(device)?)
    };
    let population = Population::new((1..=settings.population.unwrap_or(1)).map(member).collect::<Result<_>>()?)?;
    let discriminator = hidden
        .mlp(d_sample.saturating_mul(config.packing), 1)
        .with_input_gain(if are_points { 4.0 } else { 1.0 })
        .with_seed(network_seed(config.seed, 0));
    config.init(population, discriminator.init::<B>(device)?)
}

fn egan_config(settings: &Settings, are_points: bool) -> EvolutionConfig {
    let given = &settings.egan;
    let mut config = EvolutionConfig::new().with_seed(settings.seed());
    config.selection = given.selection.unwrap_or(config.selection);
    config.diversity = given.diversity.unwrap_or(config.diversity);
    config.diversity_weight = given.diversity_weight.unwrap_or(config.diversity_weight);
    config.crossover = given.crossover.unwrap_or(config.crossover);
    config.mixture = given.mixture.unwrap_or(config.mixture);
    config.packing = given.packing.unwrap_or(config.packing);
    config.batch_size = config.batch_size.next_multiple_of(config.packing.max(1));
    config.noise_centers = given.noise_centers.unwrap_or(if are_points { 400 } else { 0 });
    config.instance_noise = settings.instance_noise.unwrap_or(if are_points { 0.5 } else { 1.0 });
    if !are_points {
        // Noise and decay keep the discriminator from telling images apart for certain, as in a coevolution.
        config.last_instance_noise = config.instance_noise / 2.0;
        config.discriminator_optimizer.kind = OptimizerKind::AdamW;
        config.discriminator_optimizer.decay = 3.0;
        config.discriminator_optimizer.beta_1 = 0.0;
        config.generator_optimizer.rate = 2e-3;
        config.generator_optimizer.beta_1 = 0.0;
    }
    config
}
