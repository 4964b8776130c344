//! `--checkpoint` and `--resume`.

use std::path::Path;

use backburn::{
    DefaultBackend as B, Result,
    checkpoint::{DataInfo, check_same},
    data::Split,
    pc::{FitConfig, Progress, Trainer},
};

use crate::{
    common::{self, Outcome, progress::Bar, results::Epoch},
    flags::Flags,
};

/// Trains, or goes on training, and saves after every epoch and on Ctrl-C.
pub fn fit(
    flags: &Flags,
    path: &Path,
    mut trainer: Trainer<B>,
    resumes: bool,
    data: &Split,
    config: &FitConfig,
) -> Outcome<Vec<Epoch>> {
    let (info, bar) = (DataInfo::new(&data.train, &data.feature_names), Bar::new());
    let save = |trainer: &Trainer<B>| if common::leads() { trainer.save(path, &info) } else { Ok(()) };
    let on_progress = |progress: &mut Progress<'_, B>| {
        flags.run.show(&bar, progress);
        if common::interrupted() {
            progress.stop();
        }
        if progress.finished.is_some() { save(progress.trainer) } else { Ok(()) }
    };
    common::catch_interrupts()?;
    let report = if resumes {
        trainer.resume(&data.train, Some(&data.test), on_progress)?
    } else {
        common::keep_previous(path)?;
        trainer.fit(&data.train, Some(&data.test), config, on_progress)?
    };
    if report.steps < report.total_steps {
        save(&trainer)?;
        return Err(format!("interrupted and saved at step {}; go on with --resume", report.steps).into());
    }
    Ok(Epoch::all(&report))
}

/// Takes over the saved run, if the flags and the data describe that very run. It keeps its own rule and rates.
pub fn restore(flags: &Flags, path: &Path, trainer: &mut Trainer<B>, data: &Split, config: &FitConfig) -> Result<()> {
    let (network, inference) = (trainer.network_config().clone(), trainer.inference());
    check_same("data", &trainer.restore(path)?, &DataInfo::new(&data.train, &data.feature_names))?;
    let direct = flags.direct.unwrap_or(trainer.network_config().direct);
    check_same("network", trainer.network_config(), &network.with_direct(direct))?;
    let mut flagged = trainer.clone();
    flags.rates.configure(&mut flagged)?;
    check_same("learning", &trainer.learning(), &flagged.learning())?;
    check_same("inference", &trainer.inference(), &inference)?;
    check_same("fit", &trainer.fit_config(), &Some(config))
}
