//! What one layer computes.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::WrappedModule;
use crate::{
    Activation, Error, Result,
    config::config,
    error::{check_positive, check_rate, check_shape, size_of_shape},
    kernel::{Convolution, Nonlinearity, Shrinking},
};

/// The primed rule reads an image out from a grid with at most this many cells along each side.
const READOUT_SIDE: usize = 4;

/// The map from a layer's activations to its prediction. States are always flat, `[batch, width]`,
/// so layers of all kinds follow one another freely.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LayerKind {
    /// `a W + b`, where W is `[d_input, d_output]`.
    Dense,
    /// `pool(a ∗ W) + b` on images flattened as `[channels, height, width]`. W is
    /// `[input channels · kernel height · kernel width, channels]`, and b has one value for each channel.
    Convolution(Convolution),
    /// Any Burn module. W is one row of all its matrices, and b holds all its vectors.
    Module(WrappedModule),
}

config! {
    /// Configuration of a [`KppcLayer`](crate::pc::KppcLayer).
    #[derive(Debug, PartialEq)]
    pub struct KppcLayerConfig {
        /// The width of the layer's input state.
        pub d_input: usize,
        /// The width of the state that it predicts.
        pub d_output: usize,
    } defaults {
        /// An activation whose derivative the local rules use instead: a straight-through estimator.
        pub derivative: Option<Activation> = None,
        /// Adds an earlier state to the prediction: 1 is the layer's own input, 2 the state below that.
        pub skip: Option<usize> = None,
        /// The deviation of the first weights. Without one, it is `√(2 / (fan in + fan out))`.
        pub deviation: Option<f64> = None,
        /// Dense, unless it is made by [`convolution`](Self::convolution) or [`module`](Self::module).
        pub kind: LayerKind = LayerKind::Dense,
        /// Applied to the layer's *input*.
        pub activation: Activation = Activation::Linear,
        /// Whether the layer has a bias.
        pub bias: bool = true,
        /// A fixed factor on `a W`, or on all that a module returns.
        pub scale: f64 = 1.0,
    }
}

impl KppcLayerConfig {
    /// A convolutional layer.
    pub fn convolution(convolution: Convolution) -> Self {
        let [d_input, d_output] = convolution.widths();
        Self::new(d_input, d_output).with_kind(LayerKind::Convolution(convolution))
    }

    /// [`check_layout`](Self::check_layout), and that the layer can run on this backend.
    pub(in crate::pc) fn check<B: Backend>(&self, name: &str) -> Result<()> {
        if let LayerKind::Module(module) = &self.kind {
            module.check::<B>(name)?;
        }
        self.check_layout(name)
    }

    pub(in crate::pc) fn check_layout(&self, name: &str) -> Result<()> {
        let widths = match &self.kind {
            LayerKind::Dense => [self.d_input, self.d_output],
            LayerKind::Convolution(convolution) => convolution.check(name).map(|()| convolution.widths())?,
            LayerKind::Module(module) => module.widths(),
        };
        check_shape(format_args!("the pair of widths of {name}"), &widths, &[self.d_input, self.d_output])?;
        check_positive(format_args!("the input width of {name}"), self.d_input)?;
        check_positive(format_args!("the output width of {name}"), self.d_output)?;
        check_positive(format_args!("the skip of {name}"), self.skip.unwrap_or(1))?;
        check_rate(format_args!("the deviation of {name}"), self.deviation.unwrap_or(0.0))?;
        if self.scale > 0.0 && (self.scale as f32).is_normal() {
            return Ok(());
        }
        Err(Error::invalid(format!("the scale of {name}"), self.scale, "positive and finite"))
    }

    /// The shapes of a sample of the input and of the output, if the layer sees them as more than a row.
    pub(in crate::pc) fn sample_shapes(&self) -> [Option<Vec<usize>>; 2] {
        let shapes = match &self.kind {
            LayerKind::Dense => None,
            LayerKind::Convolution(convolution) => Some([convolution.input.into(), convolution.output().into()]),
            LayerKind::Module(module) => module.code.as_ref().map(|code| code.shapes.clone()),
        };
        // Sides of 1 do not change which value is which.
        let sides = |shape: &Vec<usize>| shape.iter().filter(|&&side| side > 1).count();
        shapes.unwrap_or_default().map(|shape| Some(shape).filter(|shape| sides(shape) > 1))
    }

    /// How the primed rule shrinks the image that the layer predicts, if it does.
    pub(in crate::pc) fn readout_grid(&self) -> Option<Shrinking> {
        let LayerKind::Convolution(convolution) = &self.kind else { return None };
        Some(Shrinking::new(convolution.output(), READOUT_SIDE)).filter(|shrinking| shrinking.grid != shrinking.image)
    }

    pub(in crate::pc) fn weight_shape(&self) -> [usize; 2] {
        match &self.kind {
            LayerKind::Dense => [self.d_input, self.d_output],
            LayerKind::Convolution(convolution) => [convolution.patch(), convolution.channels],
            LayerKind::Module(module) => module.weight_shape(),
        }
    }

    pub(in crate::pc) fn bias_width(&self) -> Option<usize> {
        match &self.kind {
            LayerKind::Module(module) => module.bias_width(),
            _ => self.bias.then_some(self.weight_shape()[1]),
        }
    }

    /// The values in W and b.
    pub(in crate::pc) fn parameter_count(&self) -> u128 {
        let [rows, columns] = self.weight_shape();
        (rows as u128 * columns as u128 + self.bias_width().unwrap_or(0) as u128).min(u64::MAX.into())
    }

    /// The values that a convolution needs to work on one sample.
    pub(in crate::pc) fn scratch_count(&self) -> u128 {
        let LayerKind::Convolution(convolution) = &self.kind else { return 0 };
        let depth = convolution.patch().saturating_add(convolution.channels);
        let patches = convolution.unpooled().into_iter().fold(depth, usize::saturating_mul);
        // Pooling keeps a table of indices, each worth a few values.
        let [_, height, width] = convolution.output();
        let table =
            convolution.pooling.map_or(0, |pooling| size_of_shape(&[height, width, pooling.window().area(), 4]));
        patches as u128 + table as u128
    }

    /// Whether the prediction is `a W + b` and nothing else.
    pub(in crate::pc) fn is_bare_dense(&self) -> bool {
        self.kind == LayerKind::Dense && self.scale == 1.0 && self.skip.is_none()
    }

    pub(in crate::pc) fn nonlinearity(&self) -> Nonlinearity {
        Nonlinearity { function: self.activation, derivative: self.derivative.unwrap_or(self.activation) }
    }
}
