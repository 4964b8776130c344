//! Which layers the trainer stacks into one tensor.
//!
//! Within a phase, layers do not depend on one another. A run of equal hidden layers can therefore
//! be one batched product, which makes a phase's cost in kernel launches independent of the depth.

use std::ops::Range;

use burn::prelude::*;

use super::{LayerKind, Order, Span, Trainer, activity::Activity, stack::Stack};
use crate::Result;

/// On a CPU, stacks win up to about this many values in a state. Beyond it, their copies cost more
/// than the calls that they save.
const NARROW: usize = 256;

impl<B: Backend> Trainer<B> {
    /// Whether [`step`](Self::step) runs equal dense hidden layers as one batched product. `None`, the
    /// default, stacks on a GPU, and in a CPU's `fit` if the states are tiny. Results differ only by rounding.
    pub fn set_stacking(&mut self, stacking: Option<bool>) {
        self.stacking = stacking;
    }

    /// Forgets the batch, and groups the layers for the next one.
    pub(super) fn start_batch(&mut self) {
        self.activity.forget(0..self.activity.states.len());
        let runs =
            self.runs(self.stacking.unwrap_or(self.kernels().prefers_stacks() || self.is_narrow()) && self.can_stack());
        if !runs.iter().eq(self.stacks.iter().map(|stack| &stack.layers)) {
            self.unstack();
            let kernels = self.kernels();
            let mut singles = std::mem::take(&mut self.stacks).into_iter();
            self.stacks =
                runs.into_iter().map(|run| Stack::join(kernels, singles.by_ref().take(run.len()).collect())).collect();
            self.activity = Activity::new(&self.stacks);
        }
    }

    /// Only a fit knows its batch size ahead, and regrouping for each batch would cost more than it gains.
    fn is_narrow(&self) -> bool {
        let fits =
            |rows: usize| self.config.layers[1..].iter().all(|layer| layer.d_input.saturating_mul(rows) <= NARROW);
        self.fit_rows.is_some_and(fits) && self.kernels().on_host()
    }

    /// A sweep takes the layers in turn, and a long skip would start in the middle of a stack.
    fn can_stack(&self) -> bool {
        self.inference.order == Order::Parallel && self.config.layers.iter().all(|layer| layer.skip <= Some(1))
    }

    fn runs(&self, stacking: bool) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for layer in 0..self.depth() {
            match runs.last_mut() {
                Some(run) if stacking && self.stacks_on_previous(layer) => run.end += 1,
                _ => runs.push(layer..layer + 1),
            }
        }
        runs
    }

    /// The first layer's input and the last one's target are clamped, so those two stay single.
    fn stacks_on_previous(&self, layer: usize) -> bool {
        if layer < 2 || layer + 1 == self.depth() {
            return false;
        }
        let (this, previous) = (&self.learning[layer], &self.learning[layer - 1]);
        let updates = |layer: usize| self.stack_of(layer).parameters().map(|parameter| parameter.updates);
        self.config.layers[layer].kind == LayerKind::Dense
            && self.config.layers[layer] == self.config.layers[layer - 1]
            && this.weights.stacks_with(&previous.weights)
            && this.feedback.stacks_with(&previous.feedback)
            && updates(layer).eq(updates(layer - 1))
    }

    pub(super) fn stack_of(&self, layer: usize) -> &Stack<B> {
        &self.stacks[self.stacks.partition_point(|stack| stack.layers.end <= layer)]
    }

    pub(super) fn is_stacked(&self) -> bool {
        self.stacks.len() < self.depth()
    }

    /// Gives every layer a stack of its own. Groups and layers then have the same numbers.
    pub(super) fn unstack(&mut self) {
        if self.is_stacked() {
            self.stacks =
                self.stacks.iter().flat_map(|stack| stack.layers.clone().map(|index| stack.single(index))).collect();
            self.activity = self.activity.singles();
        }
    }

    pub(super) fn unstack_if_unequal(&mut self) {
        if !self.stacks.iter().all(|stack| stack.layers.clone().skip(1).all(|layer| self.stacks_on_previous(layer))) {
            self.unstack();
        }
    }

    /// The groups of these layers. Anything less than the whole network needs single layers.
    pub(super) fn layer_groups(&mut self, layers: Span) -> Result<Range<usize>> {
        self.groups(layers, "layer", 0)
    }

    /// The groups of these states, likewise.
    pub(super) fn state_groups(&mut self, states: Span) -> Result<Range<usize>> {
        self.groups(states, "state", 1)
    }

    /// These groups of layers without the last of the network.
    pub(super) fn hidden(&self, groups: Range<usize>) -> Range<usize> {
        let last = self.stacks.len() - 1;
        groups.start.min(last)..groups.end.min(last)
    }

    fn groups(&mut self, span: Span, what: &'static str, extra: usize) -> Result<Range<usize>> {
        let indices = span.resolve(what, self.depth() + extra)?;
        if indices.len() == self.depth() + extra {
            return Ok(0..self.stacks.len() + extra);
        }
        self.unstack();
        Ok(indices)
    }
}
