//! The settings of a classifier or a regressor, and the calls that train one.

use std::{
    marker::PhantomData,
    path::{Path, PathBuf},
};

use burn::prelude::Backend;

use super::{
    Architecture, Classification, Model, Progress, Rates, Regression, Task, fit, score::Scores, settings::Settings,
    setup::Setup,
};
use crate::{
    Activation, Error, Result,
    batch::Augmentation,
    checkpoint::DataInfo,
    cluster::Cluster,
    data::{Loader, Split},
    pc::{Cuts, DirectFeedback, FitConfig, Method, Output, Pipeline, Trainer},
};

/// The [`TaskConfig`] of a [`Classifier`](super::Classifier).
pub type ClassifierConfig = TaskConfig<Classification>;

/// The [`TaskConfig`] of a [`Regressor`](super::Regressor).
pub type RegressorConfig = TaskConfig<Regression>;

/// How a [`Model`] is trained. Whatever is not set follows from the data, or from the checkpoint of a resumed run.
///
/// Where a setting may be left open, its method takes a value or an `Option`. `docs/tasks.md` lists the defaults.
#[derive(Clone, Debug)]
pub struct TaskConfig<T: Task> {
    settings: Settings,
    task: PhantomData<T>,
}

impl<T: Task> Default for TaskConfig<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// Declares methods that each set an optional field of the [`Settings`].
macro_rules! optional_settings {
    ($($(#[$doc:meta])* $method:ident($field:ident: $type:ty);)*) => {$(
        $(#[$doc])*
        pub fn $method(mut self, $field: impl Into<Option<$type>>) -> Self {
            self.settings.$field = $field.into();
            self
        }
    )*};
}

/// Settings.
impl<T: Task> TaskConfig<T> {
    /// With nothing set.
    pub fn new() -> Self {
        Self { settings: Settings::new(T::CLASSIFIES), task: PhantomData }
    }

    optional_settings! {
        /// The layers of the network.
        with_architecture(architecture: Architecture);
        /// The activation of every hidden state.
        with_activation(activation: Activation);
        /// The way to train, which sets the direct feedback, the settling and the rates together.
        with_method(method: Method);
        /// The direct feedback alone, in place of a method. The states then settle for one step.
        with_direct(direct: DirectFeedback);
        /// The hidden states that the primed rule keeps as states, in place of the architecture's own choice.
        with_cuts(cuts: Cuts);
        /// The share of the steps in which only the last layer and the readouts learn. With 1, no other layer ever does.
        with_readouts_first(readouts_first: f64);
        /// The inference steps for each batch.
        with_steps(steps: usize);
        /// The passes over the training set.
        with_epochs(epochs: usize);
        /// The samples in a batch.
        with_batch_size(batch_size: usize);
        /// The flips and crops of the training images.
        with_augmentation(augmentation: Augmentation);
        /// Decides the first parameters, the order of the samples, and those that a patience holds out.
        with_seed(seed: u64);
        /// Holds out a tenth of the training set, stops once its loss has not fallen for so many epochs, and keeps the best
        /// epoch.
        with_patience(patience: usize);
    }

    /// Dense layers with hidden states of these widths. It is short for [`Architecture::Dense`].
    pub fn with_hidden(self, widths: impl Into<Vec<usize>>) -> Self {
        self.with_architecture(Architecture::Dense(widths.into()))
    }

    /// Changes the method's own optimisers and rates.
    pub fn with_rates(mut self, rates: Rates) -> Self {
        self.settings.rates = rates;
        self
    }

    /// For tuning: measures on a tenth of the training set, and leaves the test set untouched.
    pub fn with_validation(mut self, validates: bool) -> Self {
        self.settings.validates = validates;
        self
    }

    /// Saves the whole run to this file after every epoch, and when the fit is stopped. Under a patience, the file stays at
    /// the best epoch. A run that is already there, and is not resumed, is first copied to `FILE.previous`.
    pub fn with_checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.checkpoint = Some(path.into());
        self
    }

    /// Goes on from the checkpoint, if there is one yet. Data or settings that differ from the saved run's are an error.
    pub fn with_resume(mut self, resumes: bool) -> Self {
        self.settings.resumes = resumes;
        self
    }

    /// Trains data-parallel. All ranks must make the same calls, and only the first writes the checkpoint.
    pub fn with_cluster(mut self, cluster: Cluster) -> Self {
        self.settings.cluster = cluster;
        self
    }

    /// Splits the layers over the ranks of a pipeline, under `primed` with no inference steps.
    ///
    /// The model's layers stay on their ranks while it scores and saves. Its other methods gather them here.
    pub fn with_pipeline(mut self, pipeline: Pipeline) -> Self {
        self.settings.pipeline = Some(pipeline);
        self
    }

    /// The seed that a fit will take: the one that is set, that of a resumed run, or 0.
    pub fn seed(&self) -> Result<u64> {
        let saved = self.settings.resumed().map(FitConfig::saved_in).transpose()?.flatten();
        Ok(self.settings.seed.or(saved.map(|fit| fit.seed)).unwrap_or(0))
    }
}

/// Settings of classifiers alone.
impl ClassifierConfig {
    optional_settings! {
        /// The output loss.
        with_output(output: Output);
    }

    /// Weighs the loss so that every class counts the same, however few samples it has.
    pub fn with_balance(mut self, balances: bool) -> Self {
        self.settings.balances = balances;
        self
    }
}

/// Training.
impl<T: Task> TaskConfig<T> {
    /// Standardises the data, and trains on its training set. The test set is only measured, after every epoch.
    ///
    /// A fit that diverges is an error. One that merely ends badly has a [warning](super::History::warning).
    pub fn fit<B: Backend>(&self, data: &Split, device: &B::Device) -> Result<Model<B, T>> {
        self.fit_with(data, device, |_| Ok(()))
    }

    /// [`fit`](Self::fit) with a callback, which can show the [`Progress`] and stop the fit.
    pub fn fit_with<B: Backend>(
        &self,
        data: &Split,
        device: &B::Device,
        mut on_progress: impl FnMut(&mut Progress<'_>) -> Result<()>,
    ) -> Result<Model<B, T>> {
        fit::fit(&self.settings, data, device, Vec::new(), &mut on_progress).map(Model::new)
    }

    /// Trains once for each of so many folds of a file's training samples, and scores every sample by the run that held it
    /// out. Stopping a fit ends all of them with an error.
    pub fn cross_validate<B: Backend>(
        &self,
        loader: &Loader,
        path: impl AsRef<Path>,
        folds: usize,
        device: &B::Device,
        mut on_progress: impl FnMut(&mut Progress<'_>) -> Result<()>,
    ) -> Result<Scores> {
        let loader = self.loader(loader.clone())?;
        fit::cross_validate::<B>(&self.settings, &loader, path.as_ref(), folds, device, &mut on_progress)
    }

    /// A loader that reads data for this fit: with numeric targets for a regressor, as RGB for a pretrained network, and as
    /// the saved run read it for a resume.
    pub fn loader(&self, loader: Loader) -> Result<Loader> {
        let loader = loader.with_regression(!T::CLASSIFIES);
        let loader = if self.settings.is_pretrained() { loader.with_rgb(true) } else { loader };
        match self.settings.resumed() {
            Some(path) => Ok(DataInfo::read(path)?.loader(loader)),
            None => Ok(loader),
        }
    }

    /// The trainer that a fit on this data would start with, for a look at its network or its rates.
    pub fn trainer<B: Backend>(&self, data: &Split, device: &B::Device) -> Result<Trainer<B>> {
        Ok(self.local_setup(data, device)?.trainer)
    }

    /// The [schedule and the stages](Trainer::fit_plan) of a step of a fit on this data, as text for people to read.
    pub fn plan<B: Backend>(&self, data: &Split, device: &B::Device) -> Result<String> {
        let setup = self.local_setup::<B>(data, device)?;
        Ok(setup.trainer.fit_plan(setup.fit.batch_size))
    }

    fn local_setup<B: Backend>(&self, data: &Split, device: &B::Device) -> Result<Setup<B>> {
        if self.settings.uses_backprop() {
            return Err(Error::other("`backprop` is Burn's autodiff, and has no trainer. Choose a local method."));
        }
        Setup::new(&self.settings, data, device)
    }
}
