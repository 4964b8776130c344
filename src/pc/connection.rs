//! The map from a layer's activations to its prediction, and that map's two local derivatives.

use burn::prelude::*;

use super::{Activation, KppcLayerConfig};
use crate::kernel::{Buffer, Kernels, Matrices, Onto, Operand, Product};

/// A view of one layer's weights, or of a stack of equal layers'.
pub(super) struct Connection<'a, B: Backend> {
    pub kernels: &'a dyn Kernels<B>,
    pub config: &'a KppcLayerConfig,
    pub weight: &'a Matrices<B>,
    pub bias: Option<&'a Matrices<B>>,
}

impl<B: Backend> Connection<'_, B> {
    /// `out ← a W + b`
    pub fn predict(&self, out: &mut Buffer<B>, activated: &Matrices<B>) {
        let onto = self.bias.map_or(Onto::Zero, Onto::Row);
        self.kernels.product(out, Product::new(Operand::of(activated), Operand::of(self.weight)).onto(onto));
    }

    /// `out ← f(z) W + b`
    pub fn predict_from_state(&self, out: &mut Buffer<B>, z: &Matrices<B>) {
        if self.config.activation == Activation::Linear {
            return self.predict(out, z);
        }
        let mut activated = Buffer::default();
        self.kernels.apply(&mut activated, self.config.activation, z);
        self.predict(out, activated.get());
    }

    /// `error ← error − Δa W`: what a change of the activations does to the error above.
    pub fn shift_error(&self, error: &mut Buffer<B>, change: &Matrices<B>) {
        let product = Product::new(Operand::of(change), Operand::of(self.weight));
        self.kernels.product(error, product.scaled(&[-1.0]).onto(Onto::Itself));
    }

    /// `out ← e Wᵀ`
    pub fn send_back(&self, out: &mut Buffer<B>, error: &Matrices<B>) {
        self.kernels.product(out, Product::new(Operand::of(error), Operand::transposed(self.weight)));
    }
}

/// `scale · aᵀ e`: the gradient that an error gives W.
pub(super) fn weight_gradient<'a, B: Backend>(
    scale: &'a [f64],
    activated: &'a Matrices<B>,
    error: &'a Matrices<B>,
) -> Product<'a, B> {
    Product::new(Operand::transposed(activated), Operand::of(error)).scaled(scale)
}
