//! The networks that run on plans of native layers: perceptrons, stacks of them, and DCGANs.

use std::any::Any;

use burn::prelude::*;

use super::{
    dcgan::{DcganDesign, DcganDiscriminator, DcganGenerator},
    mlp::Mlp,
};
use crate::{
    compute::{Activation, Convolution, Matrix, host},
    nn::{
        config::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, Output},
        model::Backprop,
    },
};

/// All that it takes to build a network again.
#[derive(Clone)]
pub(in crate::gan) enum Design {
    /// `count` equal perceptrons side by side. Each of their parameters has the columns of one after those of another.
    Mlp {
        sizes: Vec<usize>,
        activation: Activation,
        count: usize,
    },
    Dcgan(DcganDesign),
}

/// A network's plans, with what comes before and after them.
pub(in crate::gan) struct Planned {
    pub design: Design,
    pub(super) backprop: Backprop,
}

impl Planned {
    /// The plans of a module, if it is one of this crate's networks.
    pub(super) fn of<B: Backend>(module: &dyn Any, is_all_trainable: bool) -> Option<Self> {
        if let Some(mlp) = module.downcast_ref::<Mlp<B>>() {
            return is_all_trainable.then(|| Self::mlp(mlp.sizes(), mlp.activation(), 1));
        }
        let generator = module.downcast_ref().map(DcganGenerator::<B>::design);
        let (design, layers) = generator.or_else(|| module.downcast_ref().map(DcganDiscriminator::<B>::design))?;
        Some(Self { design: Design::Dcgan(design), backprop: Backprop::new(layers) })
    }

    pub(super) fn mlp(sizes: Vec<usize>, activation: Activation, count: usize) -> Self {
        let layer = |pair: &[usize]| match count {
            1 => KppcLayerConfig::new(pair[0], pair[1]),
            _ => KppcLayerConfig::convolution(
                Convolution::new([count * pair[0], 1, 1], count * pair[1], 1).with_groups(count),
            ),
        };
        let layers = KppcNetworkConfig::new(sizes.windows(2).map(layer).collect()).with_activation(activation);
        let backprop = Backprop::new(&layers.with_direct(DirectFeedback::None).with_output(Output::Squared));
        Self { design: Design::Mlp { sizes, activation, count }, backprop }
    }

    /// The number of networks side by side.
    pub(super) fn count(&self) -> usize {
        if let Design::Mlp { count, .. } = self.design { count } else { 1 }
    }

    /// The number of values in a row of the input, with any condition.
    pub(super) fn input_width(&self) -> usize {
        match &self.design {
            Design::Mlp { sizes, .. } => sizes[0],
            Design::Dcgan(design) => design.input_width(),
        }
    }

    /// The activation that follows the last layer, if any does.
    pub(super) fn last_activation(&self) -> Option<Activation> {
        matches!(self.design, Design::Dcgan(DcganDesign { logits: None, .. })).then_some(Activation::Tanh)
    }

    /// The input as the first layer takes it.
    pub(super) fn input<I: Backend>(&self, rows: Matrix<I>) -> Matrix<I> {
        match &self.design {
            Design::Mlp { .. } => self.side_by_side(rows),
            Design::Dcgan(design) => design.input(rows),
        }
    }

    /// Takes the rows of one network after those of another, and lays them side by side.
    pub(super) fn side_by_side<I: Backend>(&self, rows: Matrix<I>) -> Matrix<I> {
        let ([length, width], count) = (rows.dims(), self.count());
        if count == 1 {
            return rows;
        }
        host::reshape(
            host::reshape(rows, [count, length / count, width]).swap_dims(0, 1),
            [length / count, count * width],
        )
    }

    /// The inverse of [`side_by_side`](Self::side_by_side).
    pub(super) fn in_turn<I: Backend>(&self, rows: Matrix<I>) -> Matrix<I> {
        let ([length, width], count) = (rows.dims(), self.count());
        if count == 1 {
            return rows;
        }
        host::reshape(
            host::reshape(rows, [length, count, width / count]).swap_dims(0, 1),
            [length * count, width / count],
        )
    }
}
