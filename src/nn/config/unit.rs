//! The configuration of a unit: one dense, convolutional or wrapped map, and the steps before and after it.

use serde::{Deserialize, Serialize};

use super::{NormConfig, Resize, WrappedModule};
use crate::{
    Activation, Error, Result,
    compute::{Convolution, Nonlinearity, PoolShape},
    support::{
        config::config,
        error::{check_fraction, check_positive, check_rate, check_shape, size_of_shape},
    },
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
    /// `[input channels / groups · kernel height · kernel width, channels]`, and b has one value for each channel.
    /// In the W of a transposed convolution, the two sides' channels change places.
    Convolution(Convolution),
    /// Any Burn module. W is one row of all its matrices, and b holds all its vectors.
    Module(WrappedModule),
}

config! {
    /// Configuration of a unit, which computes `pool(norm(scale · map(dropout(resize(f(x)))))) + b`.
    ///
    /// A [layer](super::KppcLayerConfig) consists of one or more units.
    #[derive(Debug, PartialEq)]
    pub struct UnitConfig {
        /// The width of its input, before any resizing.
        pub d_input: usize,
        /// The width of its output, after any pooling.
        pub d_output: usize,
    } defaults {
        /// The kind of map: dense, convolutional or a wrapped module.
        pub kind: LayerKind = LayerKind::Dense,
        /// The activation f, which is applied to the unit's *input*.
        pub activation: Activation = Activation::Linear,
        /// An activation whose derivative the local rules use in place of f′: a straight-through estimator.
        pub derivative: Option<Activation> = None,
        /// The standard deviation of the initial weights. `None` means `√(2 / (fan in + fan out))`.
        pub deviation: Option<f64> = None,
        /// Whether the unit has a bias.
        pub bias: bool = true,
        /// A fixed factor on `a W`, or on all that a module returns.
        pub scale: f64 = 1.0,
        /// Average pooling or upsampling, before the map.
        pub resize: Option<Resize> = None,
        /// The probability that training drops an input of the map.
        pub dropout: f64 = 0.0,
        /// A norm on the map's output, before any pooling.
        pub norm: Option<NormConfig> = None,
    }
}

impl UnitConfig {
    /// A convolutional unit, whose widths follow from the convolution's shape.
    pub fn convolution(convolution: Convolution) -> Self {
        let [d_input, d_output] = convolution.widths();
        Self::new(d_input, d_output).with_kind(LayerKind::Convolution(convolution))
    }

    pub(super) fn check(&self, name: &str) -> Result<()> {
        if let Some(resize) = &self.resize {
            resize.check(name)?;
        }
        let given = [self.map_widths()[0], self.d_output];
        let widths = match &self.kind {
            LayerKind::Dense => given,
            LayerKind::Convolution(convolution) => {
                convolution.check(name)?;
                convolution.widths()
            }
            LayerKind::Module(_) if self.norm.is_some() => {
                return Err(Error::invalid(format!("the norm of {name}"), "beside a wrapped module", "inside it"));
            }
            LayerKind::Module(module) => module.widths(),
        };
        check_shape(format_args!("the map of {name}, from its input width to its output width,"), &widths, &given)?;
        let resized = self.resize.map_or(self.d_input, |resize| size_of_shape(&resize.image));
        check_shape(format_args!("the input width of {name}, which it resizes,"), &[resized], &[self.d_input])?;
        check_positive(format_args!("the input width of {name}"), self.d_input)?;
        check_positive(format_args!("the output width of {name}"), self.d_output)?;
        check_rate(format_args!("the deviation of {name}"), self.deviation.unwrap_or(0.0))?;
        check_fraction(format_args!("the dropout of {name}"), self.dropout)?;
        if let Some(norm) = &self.norm {
            norm.check(name, self.channels())?;
        }
        if !(self.scale > 0.0 && (self.scale as f32).is_normal()) {
            return Err(Error::invalid(format!("the scale of {name}"), self.scale, "positive and finite"));
        }
        Ok(())
    }

    /// The shape of one sample of the unit's input.
    pub(crate) fn input_shape(&self) -> Vec<usize> {
        match (&self.resize, &self.kind) {
            (Some(resize), _) => resize.image.into(),
            (_, LayerKind::Convolution(convolution)) => convolution.input.into(),
            (_, LayerKind::Module(WrappedModule { code: Some(code), .. })) => code.shapes[0].clone(),
            _ => vec![self.d_input],
        }
    }

    /// The shape of one sample of the unit's output.
    pub(crate) fn output_shape(&self) -> Vec<usize> {
        match &self.kind {
            LayerKind::Convolution(convolution) => convolution.output().into(),
            LayerKind::Module(WrappedModule { code: Some(code), .. }) => code.shapes[1].clone(),
            _ => vec![self.d_output],
        }
    }

    /// The widths of the map's input after resizing, and of its output before pooling.
    pub(crate) fn map_widths(&self) -> [usize; 2] {
        let unpooled = |pooled: PoolShape| size_of_shape(&[pooled.channels, pooled.image[0], pooled.image[1]]);
        [
            self.resize.map_or(self.d_input, |resize| size_of_shape(&resize.output())),
            self.pooled().map_or(self.d_output, unpooled),
        ]
    }

    /// The unit's convolution, if its map is one.
    pub(crate) fn convolves(&self) -> Option<&Convolution> {
        if let LayerKind::Convolution(convolution) = &self.kind { Some(convolution) } else { None }
    }

    pub(crate) fn wrapped(&self) -> Option<&WrappedModule> {
        if let LayerKind::Module(module) = &self.kind { Some(module) } else { None }
    }

    /// The pooling after the unit's convolution, if there is any.
    pub(crate) fn pooled(&self) -> Option<PoolShape> {
        self.convolves()?.pooled()
    }

    /// The channels of the map's output. Each output of a dense map is a channel.
    pub(crate) fn channels(&self) -> usize {
        self.convolves().map_or(self.d_output, |convolution| convolution.channels)
    }

    pub(crate) fn has_batch_norm(&self) -> bool {
        self.norm.is_some_and(|norm| norm.kind == super::NormKind::Batch)
    }

    pub(crate) fn weight_shape(&self) -> [usize; 2] {
        match &self.kind {
            LayerKind::Dense => self.map_widths(),
            LayerKind::Convolution(convolution) => [convolution.bare().patch(), convolution.bare().channels],
            LayerKind::Module(module) => module.weight_shape(),
        }
    }

    pub(crate) fn bias_width(&self) -> Option<usize> {
        match &self.kind {
            LayerKind::Module(module) => module.bias_width(),
            _ => self.bias.then_some(self.channels()),
        }
    }

    pub(crate) fn nonlinearity(&self) -> Nonlinearity {
        Nonlinearity { function: self.activation, derivative: self.derivative.unwrap_or(self.activation) }
    }
}

impl UnitConfig {
    /// The multiplications by a weight in the forward pass of one sample.
    pub(super) fn multiply_adds(&self) -> u64 {
        let [rows, columns] = self.weight_shape();
        let [height, width] = self.convolves().map_or([1; 2], |convolution| convolution.bare().unpooled());
        [rows, columns, height, width].into_iter().fold(1, |product: u64, side| product.saturating_mul(side as u64))
    }
}
