//! Compiles the tasks and the trainer for the default backend here, once, instead of in every program that uses it.
//!
//! A generic function is compiled in the crate that uses it, with all of Burn that it calls. But if it is marked
//! `#[inline(never)]` and this crate has used it with the same types, rustc links to that copy.

use std::path::Path;

use super::{Classifier, ClassifierConfig, Synthesizer, SynthesizerConfig};
use crate::{
    DefaultBackend as B, Result,
    batch::{DenseBreeder, Examples},
    cluster::Cluster,
    data::{Loader, Split},
    pc::{FitConfig, KppcNetwork, KppcNetworkConfig, Pipeline, Trainer},
};

/// A static is compiled even if nothing uses it, and the linker then drops it. A regressor runs the same code.
#[allow(dead_code)]
static TASK_CALLS: fn(&ClassifierConfig, &Loader, &Path) -> Result<()> = |config, loader, path| {
    let (device, data) = (crate::default_device()?, loader.load(path)?);
    config.cross_validate::<B>(loader, path, 2, &device, |_| Ok(()))?;
    Pipeline::join::<B>(&Cluster::alone(), &device)?;
    config.trainer::<B>(&data, &device)?;
    config.plan::<B>(&data, &device)?;
    config.fit::<B>(&data, &device)?.save(path)?;
    let model = Classifier::<B>::load(path, &device)?;
    model.score(&data.test)?;
    model.exit(0)?;
    model.classes(data.test.samples())?;
    model.features(data.test.samples())?;
    #[cfg(feature = "plot")]
    model.diagnostic_panels()?;
    model.predict(path).map(drop)
};

#[allow(dead_code)]
static SYNTHESIZER_CALLS: fn(&SynthesizerConfig, &Split, &Path) -> Result<()> = |config, data, path| {
    let device = crate::default_device()?;
    config.fit::<B>(data, &device)?.save(path)?;
    Synthesizer::<B>::load(path, &device)?.score(data).map(drop)
};

#[allow(dead_code)]
static TRAINER_CALLS: fn(&KppcNetworkConfig, &Examples, &Path) -> Result<()> = |config, examples, path| {
    let device = crate::default_device()?;
    let mut trainer = Trainer::<B>::new(config.init(&device)?)?;
    trainer.fit(examples, Some(examples), &FitConfig::new(), |_| Ok(()))?;
    trainer.save(path, &Trainer::<B>::load(path, &device)?.1)?;
    let batch = DenseBreeder::new(1)?.breed::<B, _>(examples, &device)?.remove(0);
    trainer.reserve(1)?;
    trainer.step(batch.inputs.clone(), batch.targets.clone())?;
    trainer.clamp_target(batch.targets.clone())?;
    trainer.diagnose(batch.inputs.clone(), batch.targets)?;
    let (network, data) = KppcNetwork::<B>::load(path, &device)?;
    network.export(path, &data)?;
    trainer.clamp_input(network.forward(batch.inputs))?;
    trainer.state(0).map(drop)
};
