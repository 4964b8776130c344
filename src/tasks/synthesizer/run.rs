//! A run of any scheme, behind one interface that does not name the backend.

use std::path::Path;

use burn::{backend::Autodiff, prelude::*, tensor::backend::AutodiffBackend};

use super::settings::{CoevolutionSettings, EganSettings, GeneratorKind, Scheme, Settings};
use crate::{
    Result,
    batch::Examples,
    checkpoint::{DataInfo, Stored},
    cluster::Cluster,
    compute,
    gan::{Coevolution, Coevolving, Egan, Evolution, Gan, Generation, Likelihood, Progress, Round, Steps},
};

/// What any scheme reports after a generation.
pub(super) struct Report<'a> {
    pub run: &'a dyn Run,
    /// The number of generations that the fit has run.
    pub done: usize,
    /// The discriminators' loss, or the rows' negative log-likelihood.
    pub loss: f64,
    /// In an E-GAN, the mutation that has won.
    pub winner: Option<&'a str>,
}

/// Takes a report, and returns whether the fit is to stop.
pub(super) type OnReport<'a> = dyn FnMut(Report<'_>) -> Result<bool> + 'a;

pub(super) trait Run: std::fmt::Debug + Send + Sync {
    fn scheme(&self) -> Scheme;
    /// The settings that the run was built with. `generations` is the length of the fit that it is in, if any.
    fn settings(&self) -> Settings;
    /// The number of generations so far.
    fn generations(&self) -> usize;
    /// The number of parameters in all generators together.
    fn parameters(&self) -> usize;
    /// Each member's share of the mixture.
    fn shares(&self) -> Vec<f64>;
    fn set_cluster(&mut self, cluster: Cluster);
    /// Starts a fit of so many `generations` or, with `None`, goes on with the one that the run is in.
    fn fit(&mut self, train: &Examples, generations: Option<usize>, on_report: &mut OnReport<'_>) -> Result<()>;
    /// Flat samples as the generators make them, laid end to end.
    fn sample(&self, count: usize, seed: u64) -> Result<Vec<f64>>;
    /// Saves the whole run, or only what sampling needs.
    fn save(&self, path: &Path, info: &DataInfo, whole_run: bool) -> Result<()>;
}

/// Opens a run or an export of any scheme, and reads its file once.
#[inline(never)]
pub(super) fn open<B: Backend>(path: &Path, device: &B::Device) -> Result<(Box<dyn Run>, DataInfo)> {
    fn boxed((run, info): (impl Run + 'static, DataInfo)) -> (Box<dyn Run>, DataInfo) {
        (Box::new(run), info)
    }
    let [coevolution, evolution] = [Coevolution::<Autodiff<B>>::KINDS, Evolution::<Autodiff<B>, 2>::KINDS];
    Stored::load(path, &[coevolution, evolution, Likelihood::KINDS].concat(), |stored| match stored.kind.as_str() {
        kind if coevolution.contains(&kind) => Coevolution::<Autodiff<B>>::from_stored(stored, device).map(boxed),
        kind if evolution.contains(&kind) => Evolution::<Autodiff<B>, 2>::from_stored(stored, device).map(boxed),
        _ => Likelihood::from_stored(stored).map(boxed),
    })
}

/// What tells the two kinds of [`Gan`] apart for a synthesizer.
trait Adversarial<B: AutodiffBackend>: Steps<B> {
    const SCHEME: Scheme;
    /// The settings but for the size of the population and the length of the fit.
    fn settings_of(run: &Gan<B, Self>) -> Settings;
    /// The discriminators' loss, and any mutation that has won.
    fn outcome(generation: &Self::Generation) -> (f64, Option<&str>);
    fn samples(run: &Gan<B, Self>, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, 2>>;
}

impl<B: AutodiffBackend> Adversarial<B> for Coevolving {
    const SCHEME: Scheme = Scheme::Coevolution;

    fn settings_of(run: &Coevolution<B>) -> Settings {
        let config = run.config();
        let coevolution = CoevolutionSettings {
            model: Some(if run.has_dcgans() { GeneratorKind::Dcgan } else { GeneratorKind::Mlp }),
            loss: Some(config.loss),
            discriminators: Some(run.discriminator_count()),
            member_selection: Some(config.selection_interval > 0),
            placement: Some(config.placement),
            control: None,
        };
        Settings {
            seed: Some(config.seed),
            instance_noise: Some(config.instance_noise),
            coevolution,
            ..Settings::default()
        }
    }

    fn outcome(round: &Round) -> (f64, Option<&str>) {
        (round.discriminator_loss, None)
    }

    fn samples(run: &Coevolution<B>, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, 2>> {
        run.sample(count, seed)
    }
}

impl<B: AutodiffBackend> Adversarial<B> for Egan<B, 2> {
    const SCHEME: Scheme = Scheme::Egan;

    fn settings_of(run: &Evolution<B, 2>) -> Settings {
        let config = run.config();
        let egan = EganSettings {
            selection: Some(config.selection),
            diversity: Some(config.diversity),
            diversity_weight: Some(config.diversity_weight),
            crossover: Some(config.crossover),
            mixture: Some(config.mixture),
            packing: Some(config.packing),
            noise_centers: Some(config.noise_centers),
        };
        Settings { seed: Some(config.seed), instance_noise: Some(config.instance_noise), egan, ..Settings::default() }
    }

    fn outcome(generation: &Generation) -> (f64, Option<&str>) {
        (generation.discriminator_loss, Some(generation.winner().unwrap_or("none valid")))
    }

    fn samples(run: &Evolution<B, 2>, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, 2>> {
        if run.config().mixture { run.sample_mixture(count, seed) } else { run.sample(count, seed) }
    }
}

impl<B: AutodiffBackend, S: Adversarial<B>> Run for Gan<B, S> {
    fn scheme(&self) -> Scheme {
        S::SCHEME
    }

    fn settings(&self) -> Settings {
        Settings {
            population: Some(Gan::shares(self).len()),
            generations: self.fit_generations(),
            ..S::settings_of(self)
        }
    }

    fn generations(&self) -> usize {
        Gan::generations(self) as usize
    }

    fn parameters(&self) -> usize {
        self.population().num_params()
    }

    fn shares(&self) -> Vec<f64> {
        Gan::shares(self).to_vec()
    }

    fn set_cluster(&mut self, cluster: Cluster) {
        Gan::set_cluster(self, cluster);
    }

    fn fit(&mut self, train: &Examples, generations: Option<usize>, on_report: &mut OnReport<'_>) -> Result<()> {
        let on_progress = |progress: &mut Progress<'_, B, S>| {
            let (loss, winner) = S::outcome(progress.generation);
            if on_report(Report { run: progress.run, done: progress.done, loss, winner })? {
                progress.stop();
            }
            Ok(())
        };
        match generations {
            Some(generations) => Gan::fit(self, train, generations, on_progress),
            None => self.resume(train, on_progress),
        }
    }

    fn sample(&self, count: usize, seed: u64) -> Result<Vec<f64>> {
        S::samples(self, count, seed).map(compute::to_f64s)
    }

    fn save(&self, path: &Path, info: &DataInfo, whole_run: bool) -> Result<()> {
        if whole_run { Gan::save(self, path, info) } else { self.export(path, info) }
    }
}

impl Run for Likelihood {
    fn scheme(&self) -> Scheme {
        Scheme::Likelihood
    }

    fn settings(&self) -> Settings {
        let (seed, population) = (Some(self.config().seed), Some(self.config().members));
        Settings { seed, population, generations: self.fit_generations(), ..Settings::default() }
    }

    fn generations(&self) -> usize {
        Likelihood::generations(self) as usize
    }

    fn parameters(&self) -> usize {
        Likelihood::parameters(self)
    }

    fn shares(&self) -> Vec<f64> {
        Likelihood::shares(self).to_vec()
    }

    fn set_cluster(&mut self, cluster: Cluster) {
        Likelihood::set_cluster(self, cluster);
    }

    fn fit(&mut self, train: &Examples, generations: Option<usize>, on_report: &mut OnReport<'_>) -> Result<()> {
        Likelihood::fit(self, train.samples(), generations, |run, done, loss| {
            on_report(Report { run, done, loss, winner: None })
        })
    }

    fn sample(&self, count: usize, seed: u64) -> Result<Vec<f64>> {
        Ok(Likelihood::sample(self, count, seed))
    }

    fn save(&self, path: &Path, info: &DataInfo, whole_run: bool) -> Result<()> {
        Likelihood::save(self, path, info, whole_run)
    }
}
