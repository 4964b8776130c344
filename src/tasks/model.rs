//! A trained classifier or regressor.

use std::{marker::PhantomData, path::Path};

use burn::prelude::*;

use super::{
    History,
    fit::Fitted,
    score::{Exit, Outcomes, Scores, largest},
    setup::standardized,
};
use crate::{
    Error, Result,
    batch::{Examples, Samples},
    checkpoint::DataInfo,
    data::Loader,
    pc::{DirectFeedback, KppcNetwork, Output, Predictions, Trainer},
    support::error::check_shape,
};

/// What a [`Model`] predicts: [`Classification`] or [`Regression`].
pub trait Task {
    /// Whether it predicts classes, and not numbers.
    const CLASSIFIES: bool;
}

/// The task of predicting one of several classes.
#[derive(Clone, Copy, Debug)]
pub struct Classification;

/// The task of predicting one or several numbers.
#[derive(Clone, Copy, Debug)]
pub struct Regression;

impl Task for Classification {
    const CLASSIFIES: bool = true;
}

impl Task for Regression {
    const CLASSIFIES: bool = false;
}

/// A [`Model`] of classes, as [`ClassifierConfig`](super::ClassifierConfig) fits it.
pub type Classifier<B> = Model<B, Classification>;

/// A [`Model`] of numbers, as [`RegressorConfig`](super::RegressorConfig) fits it. It predicts in the targets' own units.
pub type Regressor<B> = Model<B, Regression>;

/// A trained network that knows its data's columns, scaling and names. All its methods take raw data.
#[derive(Clone, Debug)]
pub struct Model<B: Backend, T: Task> {
    fitted: Fitted<B>,
    task: PhantomData<T>,
}

impl<B: Backend, T: Task> Model<B, T> {
    pub(super) fn new(fitted: Fitted<B>) -> Self {
        Self { fitted, task: PhantomData }
    }

    /// Opens what [`save`](Self::save) wrote, or the checkpoint of a fit, on any backend.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<Self> {
        load(path.as_ref(), T::CLASSIFIES, device).map(Self::new)
    }

    /// Saves all that predicting needs, in one step. Only a [checkpoint](super::TaskConfig::with_checkpoint) can be resumed.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save(&self.fitted, path.as_ref())
    }

    /// Compares the predictions for these examples with their labels. They must have the training data's features and
    /// classes, as the test set of the same [`Split`](crate::data::Split) has.
    pub fn score(&self, examples: &Examples) -> Result<Scores> {
        score(&self.fitted, "test", examples)
    }

    /// The [`score`](Self::score) on the data's test set or, under [validation](super::TaskConfig::with_validation), on the
    /// part of the training set that took its place.
    pub fn score_held_out(&self) -> Result<Scores> {
        let Some((set, examples)) = &self.fitted.held_out else {
            return Err(Error::other("A loaded model has no held-out set. Give `score` the examples to measure on."));
        };
        score(&self.fitted, set, examples)
    }

    /// Predicts from each row or image of a file or folder, which is read as the training data was.
    pub fn predict(&self, path: impl AsRef<Path>) -> Result<Predictions> {
        Predictions::read(self.network(), &self.fitted.info, path.as_ref(), &Loader::new())
    }

    /// Predicts from samples in memory.
    pub fn predict_samples(&self, samples: &Samples) -> Result<Predictions> {
        Predictions::of(self.network(), &self.fitted.info, &self.standardized(samples)?)
    }

    /// The last hidden state of each sample before its activation, `[samples, width]`.
    pub fn features(&self, samples: &Samples) -> Result<Tensor<B, 2>> {
        last_hidden_state(self.network(), &self.standardized(samples)?)
    }

    /// The part below cut number `cut`, from 0, which answers by that cut's readout. It predicts, scores and saves like any
    /// model. A fit's model and a checkpoint have readouts, but what [`save`](Self::save) wrote has none.
    pub fn exit(&self, cut: usize) -> Result<Self> {
        exit(&self.fitted, cut).map(Self::new)
    }

    /// How the fit went.
    pub fn history(&self) -> &History {
        &self.fitted.history
    }

    /// The network, which takes standardised samples.
    pub fn network(&self) -> &KppcNetwork<B> {
        self.fitted.network()
    }

    /// The training data's columns, standardisers and names.
    pub fn info(&self) -> &DataInfo {
        &self.fitted.info
    }

    /// Charts of each layer on held-out samples: how the error spreads with and without direct feedback, the energy, and
    /// the angle of the update to backprop's. The model must come from a fit by a local method.
    #[cfg(feature = "plot")]
    pub fn diagnostic_panels(&self) -> Result<Vec<super::plot::Panel>> {
        match (&self.fitted.trainer, &self.fitted.held_out) {
            (Some(trainer), Some((_, examples))) => super::diagnostics::panels(trainer, examples),
            _ => Err(Error::other("Only a model that a local method has just trained can be diagnosed.")),
        }
    }

    /// The trainer as the fit left it, for diagnostics. A loaded model has none, nor has one that backprop trained.
    pub fn trainer(&self) -> Option<&Trainer<B>> {
        self.fitted.trainer.as_ref()
    }

    /// Samples as the network takes them.
    pub fn standardized(&self, samples: &Samples) -> Result<Samples> {
        Ok(standardized(&Examples::unlabeled(samples.clone()), &self.fitted.info)?.samples().clone())
    }
}

impl<B: Backend> Classifier<B> {
    /// The index of each sample's most likely class.
    pub fn classes(&self, samples: &Samples) -> Result<Vec<usize>> {
        Ok(self.predict_samples(samples)?.values.iter().map(|row| largest(row)).collect())
    }
}

#[inline(never)]
fn load<B: Backend>(path: &Path, classifies: bool, device: &B::Device) -> Result<Fitted<B>> {
    let (network, info) = KppcNetwork::load(path, device)?;
    let (names, other_kind) =
        if classifies { (&info.class_names, "`Regressor`") } else { (&info.target_names, "`Classifier`") };
    if info.class_names.is_empty() && info.target_names.is_empty() {
        return Err(Error::file(path, "it names neither classes nor targets, so open it with `KppcNetwork::load`"));
    }
    if names.is_empty() {
        return Err(Error::file(path, format!("it holds a {other_kind}, so open it as one")));
    }
    Ok(Fitted::of_network(network, info, None))
}

#[inline(never)]
fn save<B: Backend>(fitted: &Fitted<B>, path: &Path) -> Result<()> {
    match fitted.split() {
        Some(trainer) => trainer.export(path, &fitted.info),
        None => fitted.network().export(path, &fitted.info),
    }
}

#[inline(never)]
fn score<B: Backend>(fitted: &Fitted<B>, set: &'static str, examples: &Examples) -> Result<Scores> {
    let examples = standardized(examples, &fitted.info)?;
    let outcomes = Outcomes::new(fitted.predictor(), &fitted.info, &examples)?;
    let exits = fitted.network.get().map_or(Ok(Vec::new()), |network| Exit::all(network, &examples))?;
    Ok(Scores::new(set, vec![(outcomes, fitted.history.clone())])?.with_exits(exits))
}

#[inline(never)]
fn exit<B: Backend>(fitted: &Fitted<B>, cut: usize) -> Result<Fitted<B>> {
    // The history's results are those of the whole network.
    Ok(Fitted::of_network(fitted.network().exit(cut)?, fitted.info.clone(), fitted.held_out.clone()))
}

#[inline(never)]
fn last_hidden_state<B: Backend>(network: &KppcNetwork<B>, samples: &Samples) -> Result<Tensor<B, 2>> {
    let hidden = &network.layers()[..network.layers().len() - 1];
    if hidden.is_empty() {
        return Err(Error::invalid("the number of hidden states", 0, "at least 1 for a model to have features"));
    }
    check_shape("a flattened sample", &network.config().sizes()[..1], &[samples.width()])?;
    let body = KppcNetwork::from_layers(hidden.to_vec(), DirectFeedback::None, Output::Squared)?;
    Ok(body.forward(samples.to_tensor(&network.device())))
}
