//! The settings of a synthesizer, and the calls that train one.

use std::path::PathBuf;

use burn::prelude::Backend;

use super::{
    data::SynthesizerData,
    fit::fit,
    model::Synthesizer,
    progress::SynthesizerProgress,
    settings::{GeneratorKind, Request, Scheme, Settings},
};
use crate::{
    Result,
    cluster::Cluster,
    data::{Label, Loader},
    gan::{AdversarialLoss, Diversity, Selection},
};

/// How a [`Synthesizer`] is trained. Whatever is not set follows from the data, or from the checkpoint of a resumed run.
///
/// Where a setting may be left open, its method takes a value or an `Option`. A setting of one [`Scheme`] is an error under
/// another. `docs/evolution.md` lists the defaults.
#[derive(Clone, Debug)]
pub struct SynthesizerConfig {
    request: Request,
}

impl Default for SynthesizerConfig {
    fn default() -> Self {
        Self::new()
    }
}

/// Declares methods that each set the optional field at a path in the [`Request`].
macro_rules! setters {
    ($($(#[$doc:meta])* $method:ident($($path:ident).+: $type:ty);)*) => {$(
        $(#[$doc])*
        pub fn $method(mut self, value: impl Into<Option<$type>>) -> Self {
            self.request.$($path).+ = value.into();
            self
        }
    )*};
}

/// Settings of all schemes.
impl SynthesizerConfig {
    /// With nothing set.
    pub fn new() -> Self {
        let request = Request {
            scheme: None,
            settings: Settings::default(),
            loader: Loader::new(),
            label: None,
            checkpoint: None,
            checkpoint_interval: 500,
            resumes: false,
            cluster: Cluster::alone(),
        };
        Self { request }
    }

    setters! {
        /// How the population is trained. The default is the scheme of a resumed checkpoint, and else likelihood for a
        /// table and coevolution for other data, or if one of its settings is given.
        with_scheme(scheme: Scheme);
        /// The number of generators, from 1 to 1,024.
        with_population(settings.population: usize);
        /// The number of generations. In each, every network takes one optimiser step, or under likelihood
        /// every member learns from all rows.
        with_generations(settings.generations: usize);
        /// The deviation, at the start, of the noise that is added to all samples that the discriminators see.
        with_instance_noise(settings.instance_noise: f64);
        /// Decides the first parameters, all noise, the rows that a file holds out, and the points of a mixture.
        with_seed(settings.seed: u64);
        /// A table's column of classes, which is then not generated, but used to score the samples. By default every
        /// column is generated.
        with_label(label: Label);
    }

    /// Saves the whole run to this file at every interval, at the end, and when the fit is stopped. A run that is already
    /// there, and is not resumed, is first copied to `FILE.previous`.
    pub fn with_checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        self.request.checkpoint = Some(path.into());
        self
    }

    /// Reads a file or folder by this loader. Its label and seed are replaced by those of this configuration.
    pub fn with_loader(mut self, loader: Loader) -> Self {
        self.request.loader = loader;
        self
    }

    /// The number of generations from one save of the checkpoint to the next. The default is 500.
    pub fn with_checkpoint_interval(mut self, generations: usize) -> Self {
        self.request.checkpoint_interval = generations;
        self
    }

    /// Goes on from the checkpoint, if there is one yet. Data or settings that differ from the saved run's are an error.
    pub fn with_resume(mut self, resumes: bool) -> Self {
        self.request.resumes = resumes;
        self
    }

    /// Spreads the members of a coevolution, or an E-GAN's children, over the ranks. Under likelihood, each rank does the
    /// whole fit. All ranks must make the same calls, and only the first writes the checkpoint.
    pub fn with_cluster(mut self, cluster: Cluster) -> Self {
        self.request.cluster = cluster;
        self
    }
}

/// Settings of coevolution.
impl SynthesizerConfig {
    setters! {
        /// The kind of the generators and discriminators.
        with_model(settings.coevolution.model: GeneratorKind);
        /// The adversarial loss.
        with_loss(settings.coevolution.loss: AdversarialLoss);
        /// The number of discriminators, from 1 to 64.
        with_discriminators(settings.coevolution.discriminators: usize);
        /// Whether selection replaces idle members and weighs the mixture.
        with_member_selection(settings.coevolution.member_selection: bool);
        /// Whether each member starts narrowly around a real point.
        with_placement(settings.coevolution.placement: bool);
        /// For comparison: trains one generator with as many parameters as the whole population, and changes nothing else.
        with_control(settings.coevolution.control: bool);
    }
}

/// Settings of E-GAN.
impl SynthesizerConfig {
    setters! {
        /// Which children survive. [`Selection::None`] makes it an ordinary GAN.
        with_selection(settings.egan.selection: Selection);
        /// The diversity score.
        with_diversity(settings.egan.diversity: Diversity);
        /// γ, the weight of the diversity score in a child's fitness.
        with_diversity_weight(settings.egan.diversity_weight: f64);
        /// Whether each parent has one more child, by crossover.
        with_crossover(settings.egan.crossover: bool);
        /// Whether samples come from an evolving mixture of all members, and not from the best one.
        with_mixture(settings.egan.mixture: bool);
        /// The number of samples that the discriminator sees at once.
        with_packing(settings.egan.packing: usize);
        /// The number of fixed points that the generators' noise lies around, or 0 for a plain normal.
        with_noise_centers(settings.egan.noise_centers: usize);
    }
}

/// Training.
impl SynthesizerConfig {
    /// Trains generators on a path, a [`Split`](crate::data::Split), [`Examples`](crate::batch::Examples) or a
    /// [`GaussianMixture`](crate::data::GaussianMixture). `B` is a plain backend, without `Autodiff`.
    pub fn fit<B: Backend>(&self, data: impl Into<SynthesizerData>, device: &B::Device) -> Result<Synthesizer<B>> {
        self.fit_with(data, device, |_| Ok(()))
    }

    /// [`fit`](Self::fit) with a callback, which can show the progress and stop the fit.
    pub fn fit_with<B: Backend>(
        &self,
        data: impl Into<SynthesizerData>,
        device: &B::Device,
        mut on_progress: impl FnMut(&mut SynthesizerProgress<'_>) -> Result<()>,
    ) -> Result<Synthesizer<B>> {
        fit::<B>(&self.request, data.into(), device, &mut on_progress)
    }
}
