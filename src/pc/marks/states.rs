//! The marks, as a model's `forward` sets them.

use burn::prelude::*;

use super::flat::Flat;
use crate::{Activation, support::config::config};

config! {
    /// How a readout sees a state, for [`States::mark_as`].
    #[derive(Copy, Debug, PartialEq)]
    pub struct MarkConfig {} defaults {
        /// The activation that the readout applies first. Without it, that is GELU, or none for a sequence.
        pub activation: Option<Activation> = None,
        /// The axis of the features. Without it, that is the last of three axes, or else axis 1. A state with more than
        /// two axes is a sequence if its features come last, and an image otherwise.
        pub features: Option<usize> = None,
        /// Marks with the same number here are the time steps of one state. They share its readout, and their count may
        /// differ from batch to batch.
        pub series: Option<usize> = None,
    }
}

pub(super) type OnMark<'a, B> = &'a mut dyn FnMut(MarkConfig, Flat<B>) -> Flat<B>;

/// The argument of a `forward` by which it marks its states for a [`MarkedRule`](super::MarkedRule).
pub struct States<'a, B: Backend>(pub(super) Option<OnMark<'a, B>>);

impl<B: Backend> States<'_, B> {
    /// For inference and backprop: a mark returns its argument.
    pub fn off() -> Self {
        Self(None)
    }

    /// Takes a block's output as the prediction of a state, and returns that state. No gradient passes through it,
    /// unless nothing above it can adapt, as under a frozen head.
    ///
    /// The first axis must count the samples.
    #[must_use = "go on with the state, or else the model learns by backprop"]
    pub fn mark<const D: usize>(&mut self, prediction: Tensor<B, D>) -> Tensor<B, D> {
        self.mark_as(MarkConfig::new(), prediction)
    }

    /// [`mark`](Self::mark), for a state in a loop over time or one that its readout should see in another way.
    #[must_use = "go on with the state, or else the model learns by backprop"]
    pub fn mark_as<const D: usize>(&mut self, config: MarkConfig, prediction: Tensor<B, D>) -> Tensor<B, D> {
        match &mut self.0 {
            Some(on_mark) => on_mark(config, Flat::new(prediction)).into_tensor(),
            None => prediction,
        }
    }
}

impl<B: Backend> std::fmt::Debug for States<'_, B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(if self.0.is_some() { "States(on)" } else { "States(off)" })
    }
}
