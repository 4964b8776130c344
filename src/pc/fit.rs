//! Training on a whole data set.

use std::time::Instant;

use burn::{data::dataset::Dataset, prelude::*};
use serde::{Deserialize, Serialize};

use super::{
    Metrics, Trainer,
    divergence::Fallback,
    metrics::{Sums, Tally},
};
use crate::{
    Error, Result, Schedule,
    batch::{self, Batches, DenseBreeder, Feed, Item},
    error::check_positive,
};

/// Settings of [`Trainer::fit`].
#[derive(Config, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FitConfig {
    /// Passes over the training set.
    #[config(default = 20)]
    pub epochs: usize,
    /// Rows in a batch. The last of an epoch may have fewer.
    #[config(default = 64)]
    pub batch_size: usize,
    /// Decides the order of the samples, which is new in every epoch.
    #[config(default = 0)]
    pub seed: u64,
    /// The factor on the learning, feedback and direct rates.
    #[config(default = "Schedule::new()")]
    pub schedule: Schedule,
    /// Steps from one check for divergence to the next. Every epoch also ends with one.
    #[config(default = 100)]
    pub check_interval: usize,
}

/// The results of one epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// On the training batches, each before it was learned from.
    pub train: Metrics,
    /// On the held-out set, after the epoch.
    pub held_out: Option<Metrics>,
    /// Each layer's energy after settling, on the epoch's last batch.
    pub energies: Vec<f64>,
    /// The training time up to here, without evaluation and callbacks.
    pub train_seconds: f64,
}

/// The record of a fit, as far as it has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The finished epochs.
    pub epochs: Vec<Epoch>,
    /// The steps taken.
    pub steps: usize,
    /// The steps of the whole fit.
    pub total_steps: usize,
    /// The training time, without evaluation and callbacks.
    pub train_seconds: f64,
    first_loss: Option<f64>,
    /// Of the unfinished epoch.
    sums: Sums,
}

/// All that it takes to go on with a fit. The order of the samples follows from the seed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Position {
    config: FitConfig,
    samples: usize,
    report: Report,
}

/// What the callback of a fit sees, after each check for divergence.
#[non_exhaustive]
pub struct Progress<'a, B: Backend> {
    /// The trainer.
    pub trainer: &'a Trainer<B>,
    /// The fit so far.
    pub report: &'a Report,
    /// On this epoch's training batches so far.
    pub running: Metrics,
    /// The epoch, if one has just ended.
    pub finished: Option<&'a Epoch>,
    stopped: bool,
}

impl<B: Backend> Progress<'_, B> {
    /// Ends the fit once the callback returns, on all ranks.
    pub fn stop(&mut self) {
        self.stopped = true;
    }
}

impl<B: Backend> Trainer<B> {
    /// Trains on shuffled batches, and evaluates on `held_out` after every epoch.
    ///
    /// If training diverges, the error names the step and the likely setting, and the trainer is
    /// back at the parameters and optimiser state of the last good check.
    pub fn fit<I: Item, S: Dataset<I> + ?Sized>(
        &mut self,
        train: &S,
        held_out: Option<&S>,
        config: &FitConfig,
        on_progress: impl FnMut(&mut Progress<'_, B>) -> Result<()>,
    ) -> Result<Report> {
        let total_steps = DenseBreeder::new(config.batch_size)?.batch_count(train.len()).saturating_mul(config.epochs);
        let report = Report {
            epochs: Vec::new(),
            steps: 0,
            total_steps,
            train_seconds: 0.0,
            first_loss: None,
            sums: Sums::default(),
        };
        self.fit_from(Position { config: *config, samples: train.len(), report }, train, held_out, on_progress)
    }

    /// Goes on with a fit that was stopped, or [loaded](Self::load), on the same data. The result is
    /// that of a fit that never stopped, and the report covers all of it.
    pub fn resume<I: Item, S: Dataset<I> + ?Sized>(
        &mut self,
        train: &S,
        held_out: Option<&S>,
        on_progress: impl FnMut(&mut Progress<'_, B>) -> Result<()>,
    ) -> Result<Report> {
        let position = self.position.clone().ok_or(Error::NotReady { what: "the fit".into(), remedy: "call `fit`" })?;
        batch::check_same_length(position.samples, train.len())?;
        self.fit_from(position, train, held_out, on_progress)
    }

    /// The settings of the fit that [`resume`](Self::resume) would go on with.
    pub fn fit_config(&self) -> Option<&FitConfig> {
        self.position.as_ref().map(|position| &position.config)
    }

    fn fit_from<I: Item, S: Dataset<I> + ?Sized>(
        &mut self,
        Position { config, samples, report }: Position,
        train: &S,
        held_out: Option<&S>,
        mut on_progress: impl FnMut(&mut Progress<'_, B>) -> Result<()>,
    ) -> Result<Report> {
        let config = &config;
        check_positive("the number of epochs", config.epochs)?;
        check_positive("the check interval", config.check_interval)?;
        config.schedule.check()?;
        let breeder = DenseBreeder::new(config.batch_size)?.with_shuffle(config.seed);
        for dataset in [train].into_iter().chain(held_out) {
            check_positive("the number of samples", dataset.len())?;
            self.config.check_fits(&batch::fetch(dataset, 0)?)?;
        }
        self.config.check_memory::<B>(config.batch_size.min(train.len()))?;

        self.fit_rows = Some(config.batch_size.min(samples));
        self.start_batch();
        // Ranks that hold different runs would silently average them.
        self.cluster.check_same(|| {
            let stacks: Vec<_> = self.stacks.iter().map(|stack| &stack.layers).collect();
            let run = (config, samples, report.steps, batch::first_samples(train), stacks);
            let description =
                serde_json::to_vec(&(run, &self.config, &self.learning, self.inference)).unwrap_or_default();
            let parameters = self.network().state_dict().into_values().flat_map(|data| data.as_bytes().to_vec());
            description.into_iter().chain(parameters).collect()
        })?;

        let mut tally = Tally::for_dataset(self.config.output, train)?;
        tally.sums = report.sums;
        let mut run = Run { config, samples, report, tally, fallback: Fallback::new(self) };
        let feed = Feed::new(breeder, train, &self.cluster, &self.device)?;
        let outcome = run.epochs(
            self,
            &|epoch, skipped| feed.batches(epoch, skipped),
            &|trainer| held_out.map(|held_out| trainer.network().evaluate(held_out)).transpose(),
            &mut on_progress,
        );
        self.is_idle = false;
        if let Err(Error::Diverged { .. }) = outcome {
            run.fallback.restore(self);
        }
        self.fit_rows = None;
        outcome.map(|()| run.report)
    }
}

struct Run<'a, B: Backend> {
    config: &'a FitConfig,
    samples: usize,
    report: Report,
    tally: Tally<B>,
    fallback: Fallback<B>,
}

impl<B: Backend> Run<'_, B> {
    fn epochs<'a>(
        &mut self,
        trainer: &mut Trainer<B>,
        batches: &dyn Fn(usize, usize) -> Result<Batches<'a, B>>,
        evaluate: &dyn Fn(&Trainer<B>) -> Result<Option<Metrics>>,
        on_progress: &mut dyn FnMut(&mut Progress<'_, B>) -> Result<()>,
    ) -> Result<()> {
        for epoch in self.report.epochs.len()..self.config.epochs {
            let mut started = Instant::now();
            let done = self.report.steps.saturating_sub(epoch * self.samples.div_ceil(self.config.batch_size));
            let mut batches = batches(epoch, done)?;
            while batches.len() > 0 {
                // After an error from here to the check, the weights are at no position that could be resumed.
                trainer.position = None;
                let scale = trainer.rate_scale;
                let running = trainer.run(|trainer| self.until_check(trainer, &mut batches));
                trainer.rate_scale = scale;
                let running = running?;
                self.report.train_seconds += started.elapsed().as_secs_f64();
                if batches.len() == 0 {
                    let (energies, held_out) = (trainer.energies(0..trainer.depth())?, evaluate(trainer)?);
                    self.report.epochs.push(Epoch {
                        train: running,
                        held_out,
                        energies,
                        train_seconds: self.report.train_seconds,
                    });
                    self.tally.sums = Sums::default();
                }
                trainer.is_idle = false;
                self.report.sums = self.tally.sums;
                trainer.position =
                    Some(Position { config: *self.config, samples: self.samples, report: self.report.clone() });
                let finished = self.report.epochs.get(epoch);
                let mut progress = Progress { trainer, report: &self.report, running, finished, stopped: false };
                on_progress(&mut progress)?;
                if trainer.cluster.any(progress.stopped) {
                    return Ok(());
                }
                started = Instant::now();
            }
        }
        Ok(())
    }

    fn until_check(&mut self, trainer: &mut Trainer<B>, batches: &mut Batches<'_, B>) -> Result<Metrics> {
        for batch in batches.take(self.config.check_interval) {
            let (batch, is_idle) = batch?;
            trainer.is_idle = is_idle;
            trainer.rate_scale = self.config.schedule.factor(self.report.steps, self.report.total_steps);
            trainer.step(batch.inputs, batch.targets)?;
            if !is_idle {
                self.tally.add(trainer.first_prediction.get(), trainer.activity.target());
            }
            self.report.steps += 1;
            if self.report.first_loss.is_none() {
                self.report.first_loss = Some(self.tally.read(&trainer.cluster).loss);
            }
        }
        if trainer.check_health(self.report.first_loss.unwrap_or(1.0))? {
            self.fallback.record(trainer);
        }
        Ok(self.tally.read(&trainer.cluster))
    }
}
