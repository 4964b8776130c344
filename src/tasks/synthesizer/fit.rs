//! The course of a synthesizer's fit: from the checkpoint and the data, through the generations, to the last save.

use std::{path::Path, time::Instant};

use burn::prelude::Backend;

use super::{
    data::{RealData, SynthesizerData},
    model::Synthesizer,
    progress::{OnProgress, SynthesizerHistory, SynthesizerProgress},
    recipe,
    run::{self, Report, Run},
    sampler::Sampler,
    settings::{Request, Settings},
};
use crate::{
    Error, Result,
    batch::Examples,
    checkpoint::{self, DataInfo, check_same},
    tasks::history::Interruption,
};

/// A run that is ready to be trained.
struct Setup {
    run: Box<dyn Run>,
    real: RealData,
    /// The training set as the networks see it.
    train: Examples,
    info: DataInfo,
    /// The number of generations in the whole fit.
    total: usize,
    is_resumed: bool,
    notes: Vec<String>,
}

#[inline(never)]
pub(super) fn fit<B: Backend>(
    request: &Request,
    data: SynthesizerData,
    device: &B::Device,
    on_progress: &mut OnProgress<'_>,
) -> Result<Synthesizer<B>> {
    let mut setup = request.cluster.agree(Setup::new::<B>(request, data, device))?;
    let history = setup.train(request, on_progress)?;
    Ok(Synthesizer::new(Sampler { run: setup.run, info: setup.info }, history, Some(setup.real), device.clone()))
}

impl Setup {
    fn new<B: Backend>(request: &Request, data: SynthesizerData, device: &B::Device) -> Result<Self> {
        let saved = match request.resumed() {
            Some(path) => Some(run::open::<B>(path, device)?),
            None => None,
        };
        let scheme = request.check(saved.as_ref().map(|(run, _)| run.scheme()))?;
        let settings = match request.resumed().zip(saved.as_ref()) {
            Some((path, (run, _))) => resumed_settings(&request.settings, run.settings(), path)?,
            None => request.settings.clone(),
        };
        let checkpoint = checkpoint_to_write(request);
        if let Some(path) = checkpoint {
            let input = if let SynthesizerData::Path(input) = &data { Some(input.as_path()) } else { None };
            checkpoint::check_output(path, input.as_slice())?;
        }

        let mut notes = Vec::new();
        let saved_info = saved.as_ref().map(|(_, info)| info);
        let real = RealData::new(data, request, scheme, settings.seed(), saved_info, &mut notes)?;
        let scheme = scheme.unwrap_or_else(|| real.scheme());
        let (train, info) = real.encode(scheme, &settings, saved_info)?;
        let samples = real.split.train.samples();
        notes.push(format!("{} real samples of shape {:?}", samples.count(), samples.shape()));

        let is_resumed = saved.is_some();
        let (mut run, default_total) = match saved {
            Some((run, _)) => {
                if settings.is_control() {
                    let (control, _) = recipe::build::<B>(scheme, &settings, (&train, &info), device)?;
                    check_same("control.parameters", &run.parameters(), &control.parameters())?;
                }
                let total = run.settings().generations.unwrap_or_default();
                (run, total)
            }
            None => recipe::build::<B>(scheme, &settings, (&train, &info), device)?,
        };
        run.set_cluster(request.cluster.clone());
        notes.push(format!("{} generators with {} parameters in all", run.shares().len(), run.parameters()));
        if let Some(path) = checkpoint
            && !is_resumed
            && let Some(previous) = checkpoint::keep_previous(path)?
        {
            notes.push(format!("starting afresh; the earlier run is now in {}", previous.display()));
        }
        Ok(Self { run, real, train, info, total: settings.generations.unwrap_or(default_total), is_resumed, notes })
    }

    fn train(&mut self, request: &Request, on_progress: &mut OnProgress<'_>) -> Result<SynthesizerHistory> {
        let total_generations = self.total;
        let mut tell = |generations: usize, loss: Option<f64>, notes: &[String], is_stopped: bool| {
            let mut progress = SynthesizerProgress { generations, total_generations, loss, notes, is_stopped };
            on_progress(&mut progress).map(|()| progress.is_stopped)
        };
        // If the first rank cannot save, the others must end too, and not wait for it.
        let save = |run: &dyn Run| {
            request.cluster.agree(checkpoint_to_write(request).map_or(Ok(()), |path| run.save(path, &self.info, true)))
        };
        let mut is_stopped = request.cluster.agree(tell(self.run.generations(), None, &self.notes, false))?;

        let mut history = SynthesizerHistory::default();
        let mut done = total_generations;
        let started = Instant::now();
        let generations = if self.is_resumed { None } else { Some(total_generations) };
        self.run.fit(&self.train, generations, &mut |report: Report<'_>| {
            done = report.done;
            history.winners.extend(report.winner.map(String::from));
            if done.is_multiple_of(request.checkpoint_interval) {
                save(report.run)?;
            }
            is_stopped = tell(done, Some(report.loss), &[], is_stopped)?;
            Ok(is_stopped)
        })?;
        history.train_seconds = started.elapsed().as_secs_f64();
        history.generations = self.run.generations();
        save(&*self.run)?;
        if done < total_generations {
            history.interruption =
                Some(Interruption { step: done, saved_step: request.checkpoint.as_ref().map(|_| done) });
        }
        Ok(history)
    }
}

/// The checkpoint, on the one rank that writes it.
fn checkpoint_to_write(request: &Request) -> Option<&Path> {
    request.checkpoint.as_deref().filter(|_| request.cluster.rank() == 0)
}

/// The settings of the run that is `saved` at `path`, unless the `given` ones contradict them.
fn resumed_settings(given: &Settings, mut saved: Settings, path: &Path) -> Result<Settings> {
    if saved.generations.is_none() {
        return Err(Error::file(
            path,
            "It holds generators, but no fit to go on with. Only a checkpoint can be resumed.",
        ));
    }
    given.check_resumes(&saved)?;
    if given.is_control() {
        saved.coevolution.control = Some(true);
        saved.population = given.population;
    }
    Ok(saved)
}
