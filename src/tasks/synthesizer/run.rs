//! A run of either scheme, behind one interface that does not name the backend.

use std::path::Path;

use burn::{backend::Autodiff, prelude::*, tensor::backend::AutodiffBackend};

use super::settings::{CoevolutionSettings, EganSettings, GeneratorKind, Scheme, Settings};
use crate::{
    Result,
    batch::Examples,
    checkpoint::{DataInfo, Stored},
    cluster::Cluster,
    compute,
    gan::{COEVOLUTION_KINDS, Coevolution, CoevolutionProgress, EVOLUTION_KINDS, Evolution, Progress},
};

/// What either scheme reports after a generation.
pub(super) struct Report<'a> {
    pub run: &'a dyn Run,
    /// The number of generations that the fit has run.
    pub done: usize,
    pub discriminator_loss: f64,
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
    /// Spreads an E-GAN over the ranks. A coevolution runs in one process, and ignores this.
    fn set_cluster(&mut self, _cluster: Cluster) {}
    /// Starts a fit of so many `generations` or, with `None`, goes on with the one that the run is in.
    fn fit(&mut self, train: &Examples, generations: Option<usize>, on_report: &mut OnReport<'_>) -> Result<()>;
    /// Flat samples as the generators make them, laid end to end.
    fn sample(&self, count: usize, seed: u64) -> Result<Vec<f64>>;
    /// Saves the whole run.
    fn save(&self, path: &Path, info: &DataInfo) -> Result<()>;
    /// Saves only what sampling needs.
    fn export(&self, path: &Path, info: &DataInfo) -> Result<()>;
}

/// Opens a run or an export of either scheme, and reads its file once.
#[inline(never)]
pub(super) fn open<B: Backend>(path: &Path, device: &B::Device) -> Result<(Box<dyn Run>, DataInfo)> {
    Stored::load(path, &[COEVOLUTION_KINDS, EVOLUTION_KINDS].concat(), |stored| {
        if EVOLUTION_KINDS.contains(&stored.kind.as_str()) {
            let (run, info) = Evolution::<Autodiff<B>, 2>::from_stored(stored, device)?;
            Ok((Box::new(run) as Box<dyn Run>, info))
        } else {
            let (run, info) = Coevolution::<Autodiff<B>>::from_stored(stored, device)?;
            Ok((Box::new(run) as Box<dyn Run>, info))
        }
    })
}

impl<B: AutodiffBackend> Run for Coevolution<B> {
    fn scheme(&self) -> Scheme {
        Scheme::Coevolution
    }

    fn settings(&self) -> Settings {
        let config = self.config();
        Settings {
            seed: Some(config.seed),
            population: Some(self.mixture_weights().len()),
            generations: self.fit_generations(),
            instance_noise: Some(config.instance_noise),
            coevolution: CoevolutionSettings {
                model: Some(if self.has_dcgans() { GeneratorKind::Dcgan } else { GeneratorKind::Mlp }),
                loss: Some(config.loss),
                discriminators: Some(self.discriminator_count()),
                member_selection: Some(config.selection_interval > 0),
                placement: Some(config.placement),
                control: None,
            },
            egan: EganSettings::default(),
        }
    }

    fn generations(&self) -> usize {
        Coevolution::generations(self) as usize
    }

    fn parameters(&self) -> usize {
        self.population().num_params()
    }

    fn shares(&self) -> Vec<f64> {
        self.mixture_weights().to_vec()
    }

    fn fit(&mut self, train: &Examples, generations: Option<usize>, on_report: &mut OnReport<'_>) -> Result<()> {
        let on_progress = |progress: &mut CoevolutionProgress<'_, B>| {
            let discriminator_loss = progress.round.discriminator_loss;
            if on_report(Report { run: progress.coevolution, done: progress.done, discriminator_loss, winner: None })? {
                progress.stop();
            }
            Ok(())
        };
        match generations {
            Some(generations) => Coevolution::fit(self, train, generations, on_progress),
            None => self.resume(train, on_progress),
        }
    }

    fn sample(&self, count: usize, seed: u64) -> Result<Vec<f64>> {
        Coevolution::sample::<2>(self, count, seed).map(compute::to_f64s)
    }

    fn save(&self, path: &Path, info: &DataInfo) -> Result<()> {
        Coevolution::save(self, path, info)
    }

    fn export(&self, path: &Path, info: &DataInfo) -> Result<()> {
        Coevolution::export(self, path, info)
    }
}

impl<B: AutodiffBackend> Run for Evolution<B, 2> {
    fn scheme(&self) -> Scheme {
        Scheme::Egan
    }

    fn settings(&self) -> Settings {
        let config = self.config();
        Settings {
            seed: Some(config.seed),
            population: Some(self.mixture_weights().len()),
            generations: self.fit_generations(),
            instance_noise: Some(config.instance_noise),
            coevolution: CoevolutionSettings::default(),
            egan: EganSettings {
                selection: Some(config.selection),
                diversity: Some(config.diversity),
                diversity_weight: Some(config.diversity_weight),
                crossover: Some(config.crossover),
                mixture: Some(config.mixture),
                packing: Some(config.packing),
                noise_centers: Some(config.noise_centers),
            },
        }
    }

    fn generations(&self) -> usize {
        Evolution::generations(self) as usize
    }

    fn parameters(&self) -> usize {
        self.population().num_params()
    }

    fn shares(&self) -> Vec<f64> {
        self.mixture_weights()
    }

    fn set_cluster(&mut self, cluster: Cluster) {
        Evolution::set_cluster(self, cluster);
    }

    fn fit(&mut self, train: &Examples, generations: Option<usize>, on_report: &mut OnReport<'_>) -> Result<()> {
        let on_progress = |progress: &mut Progress<'_, B, 2>| {
            let report = Report {
                run: progress.evolution,
                done: progress.done,
                discriminator_loss: progress.generation.discriminator_loss,
                winner: Some(progress.generation.winner().unwrap_or("none valid")),
            };
            if on_report(report)? {
                progress.stop();
            }
            Ok(())
        };
        match generations {
            Some(generations) => Evolution::fit(self, train, generations, on_progress),
            None => self.resume(train, on_progress),
        }
    }

    fn sample(&self, count: usize, seed: u64) -> Result<Vec<f64>> {
        let samples =
            if self.config().mixture { self.sample_mixture(count, seed) } else { Evolution::sample(self, count, seed) };
        samples.map(compute::to_f64s)
    }

    fn save(&self, path: &Path, info: &DataInfo) -> Result<()> {
        Evolution::save(self, path, info)
    }

    fn export(&self, path: &Path, info: &DataInfo) -> Result<()> {
        Evolution::export(self, path, info)
    }
}
