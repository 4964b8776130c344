//! What one layer computes, and how it gets its first parameters.

use burn::{module::Param, prelude::*, tensor::Distribution};
use serde::{Deserialize, Serialize};

use super::{Activation, Convolution, KppcLayer, WrappedModule, memory};
use crate::{
    Error, Result,
    error::{MEMORY_LIMIT, check_positive, check_rate, check_shape, check_size, size_of_shape},
    kernel::{self, Nonlinearity},
    random::{self, Purpose, Rng},
};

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

/// Configuration of a [`KppcLayer`].
#[derive(Config, Debug, PartialEq)]
#[non_exhaustive]
pub struct KppcLayerConfig {
    /// The width of the layer's input state.
    pub d_input: usize,
    /// The width of the state that it predicts.
    pub d_output: usize,
    /// Dense, unless it is made by [`convolution`](Self::convolution) or [`module`](Self::module).
    #[config(default = "LayerKind::Dense")]
    pub kind: LayerKind,
    /// Applied to the layer's *input*.
    #[config(default = "Activation::Linear")]
    pub activation: Activation,
    /// An activation whose derivative the local rules use instead: a straight-through estimator.
    pub derivative: Option<Activation>,
    /// Whether the layer has a bias.
    #[config(default = true)]
    pub bias: bool,
    /// A fixed factor on `a W`, or on all that a module returns.
    #[config(default = 1.0)]
    pub scale: f64,
    /// Adds an earlier state to the prediction: 1 is the layer's own input, 2 the state below that.
    pub skip: Option<usize>,
    /// The deviation of the first weights. The default is `√(2 / (fan in + fan out))`.
    pub deviation: Option<f64>,
}

impl KppcLayerConfig {
    /// A convolutional layer.
    pub fn convolution(convolution: Convolution) -> Self {
        let [d_input, d_output] = convolution.widths();
        Self::new(d_input, d_output).with_kind(LayerKind::Convolution(convolution))
    }

    /// A layer whose weights are drawn from the backend's generator, like those of Burn's own modules.
    pub fn init<B: Backend>(&self, device: &B::Device) -> Result<KppcLayer<B>> {
        let draws = Tensor::<B, 1>::random([4], Distribution::Default, device);
        let seed = kernel::to_f64s(draws).into_iter().fold(0, |seed, draw| seed << 16 | (draw * 65_536.0) as u64);
        self.init_seeded(seed, device)
    }

    /// A layer whose weights depend on `seed` alone, on every backend.
    pub fn init_seeded<B: Backend>(&self, seed: u64, device: &B::Device) -> Result<KppcLayer<B>> {
        self.check::<B>("the layer")?;
        check_size("the layer", memory::bytes::<B>(self.parameter_count() + self.scratch_count()), MEMORY_LIMIT)?;
        Ok(self.draw(&mut random::generator(seed, Purpose::Weights, 0), device))
    }

    pub(super) fn check<B: Backend>(&self, name: &str) -> Result<()> {
        let widths = match &self.kind {
            LayerKind::Dense => [self.d_input, self.d_output],
            LayerKind::Convolution(convolution) => convolution.check(name).map(|()| convolution.widths())?,
            LayerKind::Module(module) => module.check::<B>(name).map(|()| module.widths())?,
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

    pub(super) fn draw<B: Backend>(&self, generator: &mut Rng, device: &B::Device) -> KppcLayer<B> {
        let ([rows, columns], home) = (self.weight_shape(), kernel::home::<B>(device));
        let mut glorot = |fan_out: usize| {
            let deviation = self.deviation.unwrap_or(glorot_deviation(rows, fan_out));
            let zeros = self.bias_width().map(|width| Tensor::zeros([width], home));
            (random::normal([rows, columns], deviation, generator, device), zeros)
        };
        let (weight, bias) = match &self.kind {
            LayerKind::Dense => glorot(columns),
            LayerKind::Convolution(convolution) => glorot(columns * convolution.window.area()),
            LayerKind::Module(module) => module.first_parameters(device),
        };
        let (weight, bias) = (Param::from_tensor(weight), bias.map(Param::from_tensor));
        KppcLayer { weight, bias, feedback: None, config: self.clone() }
    }

    pub(super) fn weight_shape(&self) -> [usize; 2] {
        match &self.kind {
            LayerKind::Dense => [self.d_input, self.d_output],
            LayerKind::Convolution(convolution) => [convolution.patch(), convolution.channels],
            LayerKind::Module(module) => module.weight_shape(),
        }
    }

    pub(super) fn bias_width(&self) -> Option<usize> {
        match &self.kind {
            LayerKind::Module(module) => module.bias_width(),
            _ => self.bias.then_some(self.weight_shape()[1]),
        }
    }

    /// The values in W and b.
    pub(super) fn parameter_count(&self) -> u128 {
        let [rows, columns] = self.weight_shape();
        (rows as u128 * columns as u128 + self.bias_width().unwrap_or(0) as u128).min(u64::MAX.into())
    }

    /// The values that a convolution needs to work on one sample.
    pub(super) fn scratch_count(&self) -> u128 {
        let LayerKind::Convolution(convolution) = &self.kind else { return 0 };
        let depth = convolution.patch().saturating_add(convolution.channels);
        let patches = convolution.unpooled().into_iter().fold(depth, usize::saturating_mul);
        // Pooling keeps a table of indices, each worth a few values.
        let [_, height, width] = convolution.output();
        let table =
            convolution.pooling.map_or(0, |pooling| size_of_shape(&[height, width, pooling.window().area(), 4]));
        patches as u128 + table as u128
    }

    pub(super) fn has_switches(&self) -> bool {
        matches!(&self.kind, LayerKind::Convolution(convolution) if convolution.has_switches())
    }

    /// Whether the prediction is `a W + b` and nothing else.
    pub(super) fn is_bare_dense(&self) -> bool {
        self.kind == LayerKind::Dense && self.scale == 1.0 && self.skip.is_none()
    }

    pub(super) fn nonlinearity(&self) -> Nonlinearity {
        Nonlinearity { function: self.activation, derivative: self.derivative.unwrap_or(self.activation) }
    }
}

pub(super) fn glorot_deviation(fan_in: usize, fan_out: usize) -> f64 {
    (2.0 / (fan_in + fan_out) as f64).sqrt()
}
