//! A variable, and the record of the call that made it. Each refers to the other.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::prelude::*;

use super::{array::Array, function::Function};
use crate::{Result, support::error::check_shape};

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
    /// The call that made this variable, and the version of the data that the call gave it.
    pub origin: Option<(Origin<B>, u64)>,
}

impl<B: Backend> Variable<B> {
    /// A leaf that asks for no gradient yet.
    pub fn new(data: impl Into<Array<B>>) -> Self {
        Self::made_by(data.into(), None)
    }

    pub(super) fn made_by(data: Array<B>, origin: Option<Origin<B>>) -> Self {
        let requires_grad = origin.is_some();
        let origin = origin.map(|origin| (origin, 0));
        Self(Arc::new(Mutex::new(Node { data, gradient: None, requires_grad, version: 0, origin })))
    }

    /// Locks the node. A poisoned lock is harmless, because no change of a node can be left half done.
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
        let data = data.into();
        let mut node = self.node();
        check_shape("the new data", &node.data.shape(), &data.shape())?;
        node.data = data;
        node.version += 1;
        Ok(())
    }

    /// Sets every value, with the same effect on graphs as [`set_data`](Self::set_data).
    pub fn fill(&self, value: f64) {
        let mut node = self.node();
        node.data = node.data.filled(value);
        node.version += 1;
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
        let gradient = gradient.into();
        let mut node = self.node();
        check_shape("the gradient", &node.data.shape(), &gradient.shape())?;
        node.gradient = Some(match node.gradient.clone() {
            Some(sum) => gradient.plus(sum),
            None => gradient,
        });
        Ok(())
    }

    /// The call that made this variable, or `None` for a leaf.
    pub fn function(&self) -> Option<Origin<B>> {
        self.node().origin.as_ref().map(|(origin, _)| origin.clone())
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

/// The same as `Display`. A derived `Debug` would recurse through the whole graph.
impl<B: Backend> std::fmt::Debug for Variable<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

/// The record of one call of a [`Function`], which its outputs keep alive.
pub(super) struct Call<B: Backend> {
    pub function: Function<B>,
    pub inputs: Vec<Variable<B>>,
    /// The inputs' versions and data at the time of the call.
    pub versions: Vec<u64>,
    pub data: Vec<Array<B>>,
    pub outputs: Vec<Array<B>>,
}

/// Takes the graph apart in a loop. Recursion would overflow the stack on a long chain.
impl<B: Backend> Drop for Call<B> {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.inputs);
        while let Some(variable) = pending.pop() {
            let node = Arc::into_inner(variable.0).and_then(|node| node.into_inner().ok());
            if let Some(mut call) = node.and_then(|node| Arc::into_inner(node.origin?.0.call)) {
                pending.append(&mut call.inputs);
            }
        }
    }
}

/// One output of one call of a [`Function`].
#[derive(Clone)]
pub struct Origin<B: Backend> {
    pub(super) call: Arc<Call<B>>,
    pub(super) index: usize,
}

impl<B: Backend> Origin<B> {
    /// The function's name.
    pub fn name(&self) -> &str {
        self.call.function.name()
    }

    /// The variables that it was called on.
    pub fn inputs(&self) -> &[Variable<B>] {
        &self.call.inputs
    }

    /// Which of its outputs this is.
    pub fn output_index(&self) -> usize {
        self.index
    }

    pub(super) fn output(&self) -> &Array<B> {
        &self.call.outputs[self.index]
    }
}

impl<B: Backend> std::fmt::Debug for Origin<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "output {} of {}", self.index, self.name())
    }
}
