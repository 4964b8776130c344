//! `--checkpoint` and `--resume`.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use backburn::{
    DefaultBackend as B, Result,
    checkpoint::{DataInfo, check_same},
    pc::{FitConfig, Progress, Trainer},
};

use crate::common::Outcome;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Lets the fit reach its next check after Ctrl-C, so that it can be saved there.
pub fn catch_interrupts() -> Outcome {
    Ok(ctrlc::set_handler(|| INTERRUPTED.store(true, Relaxed))?)
}

pub fn save_if_due(progress: &mut Progress<'_, B>, path: &Path, data: &DataInfo) -> Result<()> {
    let interrupted = INTERRUPTED.load(Relaxed);
    if interrupted {
        progress.stop();
    }
    if interrupted || progress.finished.is_some() { progress.trainer.save(path, data) } else { Ok(()) }
}

/// The saved run, if the flags and the data describe that very run.
pub fn load(path: &Path, fresh: &Trainer<B>, config: &FitConfig, data: &DataInfo) -> Result<Trainer<B>> {
    let (trainer, stored) = Trainer::load(path, &Default::default())?;
    check_same("data", &stored, data)?;
    check_same("network", trainer.network_config(), fresh.network_config())?;
    check_same("learning", &trainer.learning(), &fresh.learning())?;
    check_same("inference", &trainer.inference(), &fresh.inference())?;
    check_same("fit", &trainer.fit_config(), &Some(config))?;
    Ok(trainer)
}
