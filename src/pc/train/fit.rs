//! Training on a whole data set.

use std::time::Instant;

use burn::{data::dataset::Dataset, prelude::*};

use super::{
    Epoch, FitConfig, Report, Trainer, Warning, admission,
    divergence::{self, Fallback},
    readings,
    report::Position,
    trainer::Rule,
};
use crate::{
    Error, Result,
    batch::{self, Batches, DenseBreeder, Feed, Item},
    compute::Buffer,
    compute::Threads,
    nn::model::{Metrics, Sums, Tally, survey},
    support::error::check_positive,
};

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
    /// back at the parameters and optimiser state of the last good check. If it merely ends badly, the report has a
    /// [`warning`](Report::warning).
    pub fn fit<I: Item, S: Dataset<I> + ?Sized>(
        &mut self,
        train: &S,
        held_out: Option<&S>,
        config: &FitConfig,
        on_progress: impl FnMut(&mut Progress<'_, B>) -> Result<()>,
    ) -> Result<Report> {
        check_positive("the batch size", config.batch_size)?;
        let position = Position::new(*config, train.len(), admission::measures_batches(&self.engine));
        self.fit_from(position, train, held_out, on_progress)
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

    /// The size of that fit's training set.
    pub(crate) fn fit_samples(&self) -> Option<usize> {
        self.position.as_ref().map(|position| position.samples)
    }

    fn fit_from<I: Item, S: Dataset<I> + ?Sized>(
        &mut self,
        position: Position,
        train: &S,
        held_out: Option<&S>,
        mut on_progress: impl FnMut(&mut Progress<'_, B>) -> Result<()>,
    ) -> Result<Report> {
        self.check_rule()?;
        let config = position.config;
        check_positive("the number of epochs", config.epochs)?;
        check_positive("the check interval", config.check_interval)?;
        config.schedule.check()?;
        let breeder = DenseBreeder::new(config.batch_size)?
            .with_shuffle(config.seed)
            .with_drop_last(position.drops_last)
            .with_augmentation(config.augmentation, config.seed);
        let on_train = survey(self.network_config(), train)?;
        let constant = held_out.map_or(Ok(on_train), |held_out| survey(self.network_config(), held_out))?;
        admission::batch_size(&self.engine, config.batch_size.min(train.len()))?;
        self.engine.check_memory(config.batch_size.min(train.len()))?;

        let feed = Feed::new(breeder, train, self.engine.cluster(), self.home().0)?;
        let data = Data {
            batches: &|epoch, skipped| feed.batches(epoch, skipped),
            evaluate: &|trainer| held_out.map(|held_out| trainer.network().evaluate(held_out)).transpose(),
            first_samples: &|| batch::first_samples(train),
            classifies: on_train.accuracy.is_some(),
            constant,
        };
        run(self, position, &data, &mut on_progress)
    }
}

/// The data sets of a fit, without their types.
pub(super) struct Data<'a, B: Backend> {
    /// Those of an epoch, after skipping some.
    batches: &'a dyn Fn(usize, usize) -> Result<Batches<'a, B>>,
    evaluate: &'a dyn Fn(&Trainer<B>) -> Result<Option<Metrics>>,
    first_samples: &'a dyn Fn() -> Vec<Vec<f64>>,
    classifies: bool,
    /// What the best constant prediction reaches.
    constant: Metrics,
}

type OnProgress<'a, B> = &'a mut dyn FnMut(&mut Progress<'_, B>) -> Result<()>;

#[inline(never)]
pub(super) fn run<B: Backend>(
    trainer: &mut Trainer<B>,
    position: Position,
    data: &Data<'_, B>,
    on_progress: OnProgress<'_, B>,
) -> Result<Report> {
    admission::something_learns(&trainer.engine)?;
    // Ranks that hold different runs would silently average them.
    trainer.engine.cluster().check_same(|| {
        let learns: Vec<bool> = trainer.engine.identities().iter().map(|identity| identity.learns).collect();
        let run = (position.config, position.samples, position.report.steps, (data.first_samples)(), learns);
        let description = (run, trainer.network_config(), trainer.learning(), trainer.inference());
        let parameters = trainer.network().state_dict().into_values().flat_map(|data| data.as_bytes().to_vec());
        serde_json::to_vec(&description).unwrap_or_default().into_iter().chain(parameters).collect()
    })?;

    let mut tally = Tally::new(trainer.network_config().objective(), data.classifies);
    tally.sums = position.report.sums;
    let mut run = Run { position, tally, target: Buffer::default(), fallback: Fallback::new(&trainer.engine) };
    let outcome = run.epochs(trainer, data, on_progress);
    if let Err(Error::Diverged { .. }) = outcome {
        run.fallback.restore(&mut trainer.engine)?;
    }
    outcome.map(|()| run.position.report)
}

struct Run<B: Backend> {
    position: Position,
    tally: Tally<B>,
    target: Buffer<B>,
    fallback: Fallback<B>,
}

impl<B: Backend> Run<B> {
    fn epochs(&mut self, trainer: &mut Trainer<B>, data: &Data<'_, B>, on_progress: OnProgress<'_, B>) -> Result<()> {
        let (config, steps_in_epoch) = (self.position.config, self.position.steps_in_epoch());
        let runs_own_code = trainer.network_config().uses_autodiff() || !matches!(trainer.rule, Rule::BuiltIn);
        let threads = Threads::new::<B>(trainer.home().1, runs_own_code);
        for epoch in self.position.report.epochs.len()..config.epochs {
            let mut started = Instant::now();
            let done = self.position.report.steps.saturating_sub(epoch * steps_in_epoch);
            let mut batches = (data.batches)(epoch, done)?;
            while batches.len() > 0 {
                // After an error from here to the check, the weights are at no position that could be resumed.
                trainer.position = None;
                let scale = trainer.engine.settings().rate_scale;
                let (steps_taken, place) = (trainer.steps_taken(), steps_in_epoch - batches.len());
                let running = threads.run(|| self.until_check(trainer, &mut batches));
                trainer.engine.set_rate_scale(scale);
                let running = running.map_err(|error| {
                    let again = || (data.batches)(epoch, place).into_iter().flatten().map_while(Result::ok);
                    divergence::trace_to_batch(&trainer.engine, error, steps_taken, again)
                })?;
                self.position.report.train_seconds += started.elapsed().as_secs_f64();
                if batches.len() == 0 {
                    self.end_epoch(trainer, data, running)?;
                }
                self.position.report.sums = self.tally.sums;
                trainer.position = Some(self.position.clone());
                let report = &self.position.report;
                let mut progress =
                    Progress { trainer, report, running, finished: report.epochs.get(epoch), stopped: false };
                on_progress(&mut progress)?;
                if trainer.engine.cluster().any(progress.stopped) {
                    return Ok(());
                }
                started = Instant::now();
            }
        }
        Ok(())
    }

    fn until_check(&mut self, trainer: &mut Trainer<B>, batches: &mut Batches<'_, B>) -> Result<Metrics> {
        let Position { config, report, .. } = &mut self.position;
        for batch in batches.take(config.check_interval) {
            let batch = batch?;
            let is_empty = batch.size() == 0;
            trainer.engine.set_rate_scale(config.schedule.factor(report.steps, report.total_steps));
            trainer.take_step(batch.inputs, batch.targets, &[])?;
            if !is_empty {
                readings::target(&trainer.engine, &mut self.target);
                self.tally.add(trainer.first_prediction.get(), self.target.get());
            }
            report.steps += 1;
            if report.first_loss.is_none() {
                report.first_loss = Some(self.tally.read(trainer.engine.cluster()).loss);
            }
        }
        if divergence::check_health(&trainer.engine, report.first_loss.unwrap_or(1.0))? {
            self.fallback.record(&trainer.engine);
        }
        Ok(self.tally.read(trainer.engine.cluster()))
    }

    fn end_epoch(&mut self, trainer: &Trainer<B>, data: &Data<'_, B>, train: Metrics) -> Result<()> {
        let (energies, held_out) =
            (readings::energies(&trainer.engine, 0..trainer.learning().len())?, (data.evaluate)(trainer)?);
        let report = &mut self.position.report;
        report.epochs.push(Epoch { train, held_out, energies, train_seconds: report.train_seconds });
        self.tally.sums = Sums::default();
        if report.epochs.len() == self.position.config.epochs {
            let results: Vec<Metrics> =
                report.epochs.iter().map(|epoch| epoch.held_out.unwrap_or(epoch.train)).collect();
            report.warning = Warning::against(&results, data.constant, || {
                if Warning::is_overfitting(&report.epochs, data.constant) {
                    return "it does far better on the training set, so it overfits: stop earlier, raise the decay, or give it more samples or more telling features".into();
                }
                divergence::advice(&trainer.engine, false)
            });
        }
        Ok(())
    }
}
