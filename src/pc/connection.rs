//! The map from a layer's activations to its prediction, and that map's local derivatives.

use burn::prelude::*;

use super::{Activation, KppcLayerConfig, LayerKind, wrapped::Arguments};
use crate::kernel::{Buffer, Kernels, Matrices, Onto, Operand, Product};

/// A view of one layer's weights, or of a stack of equal layers'.
pub(super) struct Connection<'a, B: Backend> {
    pub kernels: &'a dyn Kernels<B>,
    pub config: &'a KppcLayerConfig,
    pub weight: &'a Matrices<B>,
    pub bias: Option<&'a Matrices<B>>,
}

/// The point at which the derivatives are taken.
pub(super) struct Point<'a, B: Backend> {
    pub activated: &'a Matrices<B>,
    /// Those that max pooling set in the last prediction.
    pub switches: Option<&'a Matrices<B>>,
}

impl<B: Backend> Connection<'_, B> {
    /// `out ← c · a W + b + skipped`
    pub fn predict(
        &self,
        out: &mut Buffer<B>,
        switches: &mut Buffer<B>,
        activated: &Matrices<B>,
        skipped: Option<&Matrices<B>>,
    ) {
        let (kernels, scale) = (self.kernels, [self.config.scale]);
        match &self.config.kind {
            LayerKind::Dense => {
                let product = Product::new(Operand::of(activated), Operand::of(self.weight)).scaled(&scale);
                kernels.product(out, product.onto(self.bias.map_or(Onto::Zero, Onto::Row)));
            }
            LayerKind::Convolution(shape) => {
                kernels.convolve(out, switches, shape, scale[0], [activated, self.weight], self.bias)
            }
            LayerKind::Module(module) => out.set((module.passes().forward)(self.arguments(activated)) * scale[0]),
        }
        skipped.into_iter().for_each(|skipped| kernels.blend(out, 1.0, &[1.0], skipped));
    }

    /// The prediction from a state that has not been activated yet.
    pub fn predict_from_state(&self, z: &Matrices<B>, skipped: Option<&Matrices<B>>) -> Matrices<B> {
        let (mut activated, mut prediction) = (Buffer::default(), Buffer::default());
        if self.config.activation != Activation::Linear {
            self.kernels.apply(&mut activated, self.config.activation, z);
        }
        self.predict(&mut prediction, &mut Buffer::default(), activated.peek().unwrap_or(z), skipped);
        prediction.get().clone()
    }

    /// `error ← error − c · Δa W`: what a change of the activations does to the error above a dense layer.
    pub fn shift_error(&self, error: &mut Buffer<B>, change: &Matrices<B>) {
        let product = Product::new(Operand::of(change), Operand::of(self.weight));
        self.kernels.product(error, product.scaled(&[-self.config.scale]).onto(Onto::Itself));
    }

    /// `out ← c · e Wᵀ`
    pub fn send_back(&self, out: &mut Buffer<B>, at: &Point<'_, B>, error: &Matrices<B>) {
        let (kernels, scale) = (self.kernels, [self.config.scale]);
        match &self.config.kind {
            LayerKind::Dense => {
                kernels.product(out, Product::new(Operand::of(error), Operand::transposed(self.weight)).scaled(&scale))
            }
            LayerKind::Convolution(shape) => {
                kernels.convolve_back(out, at.switches, shape, scale[0], [error, self.weight])
            }
            LayerKind::Module(module) => {
                out.set((module.passes().backward)(self.arguments(at.activated), error.clone() * scale[0]).0)
            }
        }
    }

    /// `weight ← factor · c · aᵀ e` and `bias ← factor · Σ e`
    pub fn gradients(
        &self,
        weight: &mut Buffer<B>,
        bias: Option<&mut Buffer<B>>,
        factor: f64,
        at: &Point<'_, B>,
        error: &Matrices<B>,
    ) {
        let (kernels, scale) = (self.kernels, [factor * self.config.scale]);
        match &self.config.kind {
            LayerKind::Dense => {
                kernels.product(
                    weight,
                    Product::new(Operand::transposed(at.activated), Operand::of(error)).scaled(&scale),
                );
                bias.into_iter().for_each(|bias| kernels.sum_rows(bias, factor, error));
            }
            LayerKind::Convolution(shape) => {
                kernels.correlate(weight, at.switches, shape, scale[0], [at.activated, error]);
                if let Some(bias) = bias {
                    let [channels, height, width] = shape.output();
                    kernels.sum_rows(bias, factor, error);
                    bias.update(|sums| {
                        sums.reshape([1, channels, height * width]).sum_dim(2).reshape([1, 1, channels])
                    });
                }
            }
            LayerKind::Module(module) => {
                let found = (module.passes().backward)(self.arguments(at.activated), error.clone() * scale[0]);
                weight.set(found.1);
                bias.into_iter().zip(found.2).for_each(|(bias, gradient)| bias.set(gradient));
            }
        }
    }

    fn arguments(&self, activated: &Matrices<B>) -> Arguments<B> {
        (activated.clone(), self.weight.clone(), self.bias.cloned())
    }
}
