//! The handle itself.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::prelude::*;

use super::{Array, Origin};
use crate::{Error, Result, support::error::check_shape};

/// A cheap, shared handle to data, its gradient, and the function that made it.
///
/// Clones are the same variable. Use [`copy`](Self::copy) or [`detach`](Self::detach) for another.
#[derive(Clone)]
pub struct Variable<B: Backend>(pub(super) Arc<Mutex<Node<B>>>);

pub(super) struct Node<B: Backend> {
    pub data: Array<B>,
    pub gradient: Option<Array<B>>,
    pub requires_grad: bool,
    /// Counts changes of the data.
    pub version: u64,
    /// With the version of the data that it made.
    pub origin: Option<(Origin<B>, u64)>,
}

impl<B: Backend> Variable<B> {
    /// A leaf that asks for no gradient yet.
    pub fn new(data: impl Into<Array<B>>) -> Self {
        Self::made_by(data.into(), None)
    }

    pub(super) fn made_by(data: Array<B>, origin: Option<Origin<B>>) -> Self {
        let (requires_grad, origin) = (origin.is_some(), origin.map(|origin| (origin, 0)));
        Self(Arc::new(Mutex::new(Node { data, gradient: None, requires_grad, version: 0, origin })))
    }

    /// No change of a node can be left half done, so a panic elsewhere does it no harm.
    pub(super) fn node(&self) -> MutexGuard<'_, Node<B>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// This variable, now asking for its gradient.
    pub fn require_grad(self) -> Self {
        self.set_requires_grad(true);
        self
    }

    /// Whether gradients reach this variable.
    pub fn requires_grad(&self) -> bool {
        self.node().requires_grad
    }

    /// Decides whether gradients reach this variable, and through it those that it was made from.
    pub fn set_requires_grad(&self, requires_grad: bool) {
        self.node().requires_grad = requires_grad;
    }

    /// The data.
    pub fn data(&self) -> Array<B> {
        self.node().data.clone()
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.node().data.shape()
    }

    /// Replaces the data by other data of the same shape. A graph that used the old data can no
    /// longer be run backward.
    pub fn set_data(&self, data: impl Into<Array<B>>) -> Result<()> {
        let (data, mut node) = (data.into(), self.node());
        check_shape("the new data", &node.data.shape(), &data.shape())?;
        (node.data, node.version) = (data, node.version + 1);
        Ok(())
    }

    /// Sets every value, with the same effect on graphs as [`set_data`](Self::set_data).
    pub fn fill(&self, value: f64) {
        let mut node = self.node();
        (node.data, node.version) = (node.data.filled(value), node.version + 1);
    }

    /// The sum of all gradients that have reached this variable, or `None` before the first.
    pub fn grad(&self) -> Option<Array<B>> {
        self.node().gradient.clone()
    }

    /// Sets the gradient to zero.
    pub fn zero_grad(&self) {
        let mut node = self.node();
        node.gradient = Some(node.data.filled(0.0));
    }

    /// Adds to the gradient.
    pub fn add_grad(&self, gradient: impl Into<Array<B>>) -> Result<()> {
        let (gradient, mut node) = (gradient.into(), self.node());
        check_shape("the gradient", &node.data.shape(), &gradient.shape())?;
        node.gradient = Some(node.gradient.iter().cloned().fold(gradient, Array::plus));
        Ok(())
    }

    /// The call that made this variable, or `None` for a leaf.
    pub fn function(&self) -> Option<Origin<B>> {
        self.node().origin.as_ref().map(|(origin, _)| origin.clone())
    }

    /// Says which call made this variable: gradients will flow into it. `None` makes a leaf.
    pub fn set_function(&self, origin: Option<Origin<B>>) -> Result<()> {
        if let Some(origin) = &origin {
            check_shape("the function's output", &self.shape(), &origin.output().shape())?;
            if super::backward::depends_on(origin, self) {
                return Err(Error::invalid(
                    "the function",
                    origin.name(),
                    "one whose inputs do not depend on this variable",
                ));
            }
        }
        let mut node = self.node();
        node.requires_grad |= origin.is_some();
        let (version, _old) = (node.version, node.origin.take());
        node.origin = origin.map(|origin| (origin, version));
        // The old graph is dropped after the lock is.
        drop(node);
        Ok(())
    }

    /// An independent leaf with the same data, gradient and `requires_grad`.
    pub fn copy(&self) -> Self {
        let node = self.node();
        let (data, gradient) = (node.data.clone(), node.gradient.clone());
        Self(Arc::new(Mutex::new(Node { data, gradient, requires_grad: node.requires_grad, version: 0, origin: None })))
    }

    /// An independent leaf with the same data, which no gradient reaches.
    pub fn detach(&self) -> Self {
        Self::new(self.data())
    }
}

impl<B: Backend> std::fmt::Display for Variable<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let precision = formatter.precision().unwrap_or(4);
        write!(formatter, "Variable({:.precision$}, shape {:?}", self.data(), self.shape())?;
        if let Some(gradient) = self.grad() {
            write!(formatter, ", grad {gradient:.precision$}")?;
        }
        match self.function() {
            Some(origin) => write!(formatter, ", from {})", origin.name()),
            None if self.requires_grad() => formatter.write_str(", requires grad)"),
            None => formatter.write_str(")"),
        }
    }
}

/// Like `Display`. A derived one would recurse through the whole graph.
impl<B: Backend> std::fmt::Debug for Variable<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}
