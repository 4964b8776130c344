//! The exact gradient of `forward`: what an encoder below needs, and what diagnostics compare with.

use burn::prelude::*;

use super::{
    Trainer,
    activity::position,
    connection::{Connection, Point},
    stack::member,
};
use crate::kernel::{Activated, Buffer, Matrices, Nonlinearity};

/// Sees each layer from the top down, with the gradient of the mean loss by its prediction.
type Visitor<'a, B> = dyn FnMut(&Connection<'_, B>, &Point<'_, B>, &Matrices<B>) + 'a;

impl<B: Backend> Trainer<B> {
    /// The gradient of the mean output loss by the input. Expects every state to be at its prediction.
    pub(super) fn backpropagate(&self, visit: &mut Visitor<'_, B>) -> Matrices<B> {
        let (kernels, activity) = (self.kernels(), &self.activity);
        let mut gradients = vec![Buffer::default(); self.depth()];
        gradients.push((activity.output_error().clone() * -activity.per_sample()).into());
        let add = |sum: &mut Buffer<B>, term: &Matrices<B>| match sum.peek() {
            Some(_) => kernels.blend(sum, 1.0, &[1.0], term),
            None => sum.set(term.clone()),
        };
        for layer in (0..self.depth()).rev() {
            let group = position(&activity.states, layer);
            let (stack, above) = (&self.stacks[group], gradients[layer + 1].take().expect("every state is predicted"));
            let offset = layer - stack.layers.start;
            // A substitute derivative belongs to the local rules alone.
            let (function, mut exact) = (stack.config.activation, Activated::default());
            let z = member(activity.states[group].z.get(), offset);
            kernels.activate(&mut exact, Nonlinearity { function, derivative: function }, &z);

            let at = Point { activated: exact.value.get(), switches: activity.errors[group].switches.peek() };
            let mut below = Buffer::default();
            stack.with_member(kernels, offset, |connection| {
                visit(connection, &at, &above);
                connection.send_back(&mut below, &at, &above);
            });
            kernels.multiply(&mut below, exact.slope.get());
            add(&mut gradients[layer], below.get());
            stack.config.skip.into_iter().for_each(|skip| add(&mut gradients[layer + 1 - skip], &above));
        }
        gradients[0].get().clone()
    }
}
