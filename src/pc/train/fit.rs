//! Training on a whole data set.

use std::time::Instant;

use burn::{data::dataset::Dataset, prelude::*};

use super::{
    Epoch, FitConfig, Report, Trainer, Warning,
    advice::advice,
    checks,
    divergence::{self, Fallback},
    readings,
    report::Position,
    request::{Request, Step},
    trainer::Rule,
};
use crate::{
    Error, Result,
    batch::{self, Batches, DenseBreeder, Feed, Item},
    cluster::sent_state,
    compute::{self, Buffer, Threads},
    nn::model::{Metrics, Sums, Tally, baseline_metrics},
    pc::rules::Wavefront,
    support::error::check_positive,
};

/// What the callback of a fit sees, after each check for divergence.
#[non_exhaustive]
pub struct Progress<'a, B: Backend> {
    /// The trainer.
    pub trainer: &'a Trainer<B>,
    /// The fit so far.
    pub report: &'a Report,
    /// The metrics on this epoch's training batches so far.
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
        let position = Position::new(*config, train.len(), checks::measures_batches(&self.engine));
        self.fit_from(position, train, held_out, on_progress)
    }

    /// Continues a fit that was stopped, or [loaded](Self::load), on the same data. The result is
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

    /// The settings of the fit that [`resume`](Self::resume) would continue.
    pub fn fit_config(&self) -> Option<&FitConfig> {
        self.position.as_ref().map(|position| &position.config)
    }

    /// The number of training samples in the fit that [`resume`](Self::resume) would continue.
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
        self.check_pipeline()?;
        let config = position.config;
        check_positive("the number of epochs", config.epochs)?;
        check_positive("the check interval", config.check_interval)?;
        config.schedule.check()?;
        if !(0.0..=1.0).contains(&config.readouts_first) {
            return Err(Error::invalid("`readouts_first`", config.readouts_first, "a share of the steps, from 0 to 1"));
        }
        let breeder = DenseBreeder::new(config.batch_size)?
            .with_shuffle(config.seed)
            .with_drop_last(position.drops_last)
            .with_augmentation(config.augmentation, config.seed);
        let on_train = baseline_metrics(self.network_config(), train)?;
        let baseline = match held_out {
            Some(held_out) => baseline_metrics(self.network_config(), held_out)?,
            None => on_train,
        };
        checks::batch_size(&self.engine, position.rows())?;
        self.engine.check_memory(position.rows(), self.fit_wavefront(position.rows()).ok())?;

        let feed = Feed::new(breeder, train, self.engine.cluster(), self.home().0)?;
        let data = Data {
            batches: &|epoch, skipped| feed.batches(epoch, skipped),
            evaluate: &|trainer| held_out.map(|held_out| trainer.evaluate(held_out)).transpose(),
            first_samples: &|| batch::first_samples(train),
            classifies: on_train.accuracy.is_some(),
            baseline,
        };
        run(self, position, &data, &mut on_progress)
    }
}

/// The data sets of a fit behind closures, so that the training loop is not compiled again for each type of data set.
pub(super) struct Data<'a, B: Backend> {
    /// Given an epoch and a number of batches to skip, returns the remaining batches of that epoch.
    batches: &'a dyn Fn(usize, usize) -> Result<Batches<'a, B>>,
    /// Evaluates on the held-out set, if there is one.
    evaluate: &'a dyn Fn(&Trainer<B>) -> Result<Option<Metrics>>,
    /// Returns the first training samples, by which the ranks check that they have the same data.
    first_samples: &'a dyn Fn() -> Vec<Vec<f64>>,
    classifies: bool,
    /// The metrics of the best constant prediction.
    baseline: Metrics,
}

type OnProgress<'a, B> = &'a mut dyn FnMut(&mut Progress<'_, B>) -> Result<()>;

#[inline(never)]
pub(super) fn run<B: Backend>(
    trainer: &mut Trainer<B>,
    position: Position,
    data: &Data<'_, B>,
    on_progress: OnProgress<'_, B>,
) -> Result<Report> {
    checks::something_learns(&trainer.engine)?;
    // Ranks that hold different runs would silently average them.
    trainer.engine.cluster().check_same(|| {
        let learns: Vec<bool> = trainer.engine.parameter_meta().iter().map(|meta| meta.learns).collect();
        let run = (position.config, position.samples, position.report.steps, (data.first_samples)(), learns);
        let description = (run, trainer.network_config(), trainer.learning(), trainer.inference());
        let parameters = trainer.network().state_dict().into_values().flat_map(|data| data.as_bytes().to_vec());
        serde_json::to_vec(&description).unwrap_or_default().into_iter().chain(parameters).collect()
    })?;

    if let Some(upper) = &trainer.upper {
        let settings = serde_json::to_string(trainer.engine.settings()).map_err(Error::from_source)?;
        let (rows, steps_taken) = (position.rows(), trainer.steps_taken());
        upper.ask(Request::Begin { settings, rows, classifies: data.classifies, steps_taken })?;
    }
    let mut tally = Tally::new(trainer.network_config().objective(), data.classifies);
    tally.sums = position.report.sums;
    let mut run = Run { position, tally, target: Buffer::default(), fallback: Fallback::new(&trainer.engine) };
    let outcome = run.epochs(trainer, data, on_progress);
    let falls_back = matches!(outcome, Err(Error::Diverged { .. }));
    let ended = trainer.upper.as_ref().map(|upper| upper.ask(Request::End { falls_back })).transpose();
    if falls_back {
        run.fallback.restore(&mut trainer.engine)?;
    }
    outcome.and(ended)?;
    Ok(run.position.report)
}

/// The state of the training loop.
struct Run<B: Backend> {
    position: Position,
    tally: Tally<B>,
    target: Buffer<B>,
    fallback: Fallback<B>,
}

impl<B: Backend> Run<B> {
    fn epochs(&mut self, trainer: &mut Trainer<B>, data: &Data<'_, B>, on_progress: OnProgress<'_, B>) -> Result<()> {
        let config = self.position.config;
        let steps_in_epoch = self.position.steps_in_epoch();
        let runs_user_code = trainer.network_config().uses_autodiff() || !matches!(trainer.rule, Rule::BuiltIn);
        let threads = Threads::new::<B>(trainer.home().1, runs_user_code);
        for epoch in self.position.report.epochs.len()..config.epochs {
            let mut started = Instant::now();
            let done = self.position.report.steps.saturating_sub(epoch * steps_in_epoch);
            let mut batches = (data.batches)(epoch, done)?;
            while batches.len() > 0 {
                // Until the next check the weights are ahead of the position, so a fit that fails here cannot be
                // resumed.
                trainer.position = None;
                let scale = trainer.engine.settings().rate_scale;
                let steps_taken = trainer.steps_taken();
                let batches_done = steps_in_epoch - batches.len();
                let running = threads.run(|| self.until_check(trainer, &mut batches));
                trainer.engine.set_rate_scale(scale);
                trainer.engine.hold_hidden(false);
                let running = running.map_err(|error| {
                    let again = || (data.batches)(epoch, batches_done).into_iter().flatten().map_while(Result::ok);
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

    /// Trains up to the next check for divergence, makes that check, and returns the epoch's metrics so far.
    fn until_check(&mut self, trainer: &mut Trainer<B>, batches: &mut Batches<'_, B>) -> Result<Metrics> {
        let wavefront = trainer.fit_wavefront(self.position.rows()).ok();
        let steps = batches.len().min(self.position.config.check_interval);
        for (step, batch) in (1..).zip(batches.take(steps)) {
            let batch = batch?;
            let (holds_hidden, keeps_energies) = (self.position.holds_hidden(), step == steps);
            let Position { config, report, .. } = &self.position;
            let rate_scale = config.schedule.factor(report.steps, report.total_steps);
            let (is_empty, steps_taken) = (batch.size() == 0, trainer.steps_taken());
            trainer.engine.hold_hidden(holds_hidden);
            trainer.engine.set_rate_scale(rate_scale);
            // The callback and the epoch's record read the energies of the last step before the check.
            let wavefront = if keeps_energies { wavefront.map(Wavefront::keeping_energies) } else { wavefront };
            trainer.take_step_as(batch.inputs, batch.targets, &[], wavefront)?;
            if !is_empty {
                readings::target(&trainer.engine, &mut self.target);
                let (output, target) = (trainer.first_prediction.get(), self.target.get());
                if let Some(upper) = &trainer.upper {
                    let (state, target) =
                        (sent_state(output.clone(), upper.sends_bf16), compute::to_data(target.clone()));
                    upper.tell(Request::Step(Step {
                        state,
                        target,
                        steps_taken,
                        rate_scale,
                        holds_hidden,
                        keeps_energies,
                    }));
                } else {
                    self.tally.add(output, target);
                }
            }
            self.position.report.steps += 1;
            if self.position.report.first_loss.is_none() {
                self.position.report.first_loss = Some(self.metrics(trainer)?.loss);
            }
        }
        trainer.engine.release_overlay();
        if let Some(upper) = &trainer.upper {
            upper.ask(Request::Check)?;
        }
        if divergence::check_health(&trainer.engine, trainer, self.position.report.first_loss.unwrap_or(1.0))? {
            if let Some(upper) = &trainer.upper {
                upper.tell(Request::Record);
            }
            self.fallback.record(&trainer.engine);
        }
        self.metrics(trainer)
    }

    /// The epoch's metrics so far, over all ranks.
    fn metrics(&mut self, trainer: &Trainer<B>) -> Result<Metrics> {
        if let Some(upper) = &trainer.upper {
            self.tally.sums = upper.tally(self.tally.sums)?;
        }
        Ok(self.tally.read(trainer.engine.cluster()))
    }

    fn end_epoch(&mut self, trainer: &Trainer<B>, data: &Data<'_, B>, train: Metrics) -> Result<()> {
        let mut energies = readings::energies(&trainer.engine, trainer.engine.held())?;
        if let Some(upper) = &trainer.upper {
            energies.extend(upper.energies()?);
        }
        let held_out = (data.evaluate)(trainer)?;
        let report = &mut self.position.report;
        report.epochs.push(Epoch { train, held_out, energies, train_seconds: report.train_seconds });
        self.tally.sums = Sums::default();
        if report.epochs.len() == self.position.config.epochs {
            let results: Vec<Metrics> =
                report.epochs.iter().map(|epoch| epoch.held_out.unwrap_or(epoch.train)).collect();
            let overfits = held_out.is_some_and(|held_out| Warning::is_overfitting(&train, &held_out, &data.baseline));
            report.warning = Warning::against(&results, data.baseline, || {
                if overfits {
                    "it does far better on the training set, so it overfits: stop earlier, raise the decay, \
                     or give it more samples or more telling features"
                        .into()
                } else {
                    advice(trainer.network_config(), trainer.engine.settings(), false)
                }
            });
        }
        Ok(())
    }
}
