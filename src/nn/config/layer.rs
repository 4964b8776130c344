//! What one layer computes.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::{NormConfig, PrecisionConfig, Resize, Shortcut, WrappedModule, layer_entries};
use crate::{
    Activation, Error, Result,
    compute::{Convolution, Nonlinearity, Pooled, Shrinking},
    support::{
        config::config,
        error::{check_fraction, check_positive, check_rate, check_shape, size_of_shape},
    },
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
    /// `[input channels / groups · kernel height · kernel width, channels]`, and b has one value for each channel.
    /// In the W of a transposed convolution, the two sides' channels change places.
    Convolution(Convolution),
    /// Any Burn module. W is one row of all its matrices, and b holds all its vectors.
    Module(WrappedModule),
}

config! {
    /// Configuration of a [`KppcLayer`](crate::pc::KppcLayer), which predicts
    /// `pool(norm(scale · map(dropout(resize(f(z)))))) + b`, takes that through the [`rest`](Self::rest), and adds its skip.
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
        /// Global average pooling or upsampling, before the map. `d_input` is the width before it.
        pub resize: Option<Resize> = None,
        /// The probability that training drops an input of the map.
        pub dropout: f64 = 0.0,
        /// Applied to the map's output, before any pooling.
        pub norm: Option<NormConfig> = None,
        /// What the skip adds.
        pub shortcut: Shortcut = Shortcut::State,
        /// More layers with no states between them, as [`then`](Self::then) adds them. `d_output` is that of the last.
        pub rest: Vec<KppcLayerConfig> = Vec::new(),
        /// The weights of its errors. Without them, all are 1.
        pub precision: Option<PrecisionConfig> = None,
        /// A dense or convolutional layer without a norm, which predicts the input state from the state above: bidirectional
        /// predictive coding. Its precision weighs its errors.
        pub reverse: Option<Box<KppcLayerConfig>> = None,
    }
}

/// What a unit does in its layer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Own,
    Rest,
    Projection,
    Reverse,
}

impl KppcLayerConfig {
    /// A convolutional layer.
    pub fn convolution(convolution: Convolution) -> Self {
        let [d_input, d_output] = convolution.widths();
        Self::new(d_input, d_output).with_kind(LayerKind::Convolution(convolution))
    }

    /// A block of this layer and the next, with no state between them. Errors pass through it by the chain rule.
    pub fn then(mut self, mut next: Self) -> Self {
        let (further, d_output) = (std::mem::take(&mut next.rest), next.d_output);
        next.d_output = further.first().map_or(d_output, |further| further.d_input);
        self.rest.extend([next].into_iter().chain(further));
        Self { d_output, ..self }
    }

    /// Each map with what surrounds it: those of its [prediction](Self::forward_units), and its reverse.
    pub(crate) fn units(&self) -> impl Iterator<Item = &Self> {
        self.forward_units().chain(self.reverse.as_deref())
    }

    /// The layer itself, the rest of its block, and its projection.
    pub(crate) fn forward_units(&self) -> impl Iterator<Item = &Self> {
        let projection = if let Shortcut::Projection(projection) = &self.shortcut { Some(&**projection) } else { None };
        [self].into_iter().chain(&self.rest).chain(projection)
    }

    pub(crate) fn role(&self, unit: usize) -> Role {
        match unit {
            0 => Role::Own,
            _ if unit <= self.rest.len() => Role::Rest,
            _ if unit < self.forward_units().count() => Role::Projection,
            _ => Role::Reverse,
        }
    }

    /// Whether its share of the energy is more than `½ ‖e‖²`.
    pub(crate) fn extends_energy(&self) -> bool {
        self.precision.is_some() || self.reverse.is_some()
    }

    pub(crate) fn last_unit(&self) -> &Self {
        self.rest.last().unwrap_or(self)
    }

    pub(super) fn last_unit_mut(&mut self) -> &mut Self {
        match self.rest.len() {
            0 => self,
            count => &mut self.rest[count - 1],
        }
    }

    pub(crate) fn wraps_module(&self) -> bool {
        self.units().any(|unit| matches!(unit.kind, LayerKind::Module(_)))
    }

    /// [`check_layout`](Self::check_layout), and that the layer can run on this backend.
    pub(crate) fn check<B: Backend>(&self, name: &str) -> Result<()> {
        for unit in self.units() {
            if let LayerKind::Module(module) = &unit.kind {
                module.check::<B>(name)?;
            }
        }
        self.check_layout(name)
    }

    pub(crate) fn check_layout(&self, name: &str) -> Result<()> {
        check_positive(format_args!("the skip of {name}"), self.skip.unwrap_or(1))?;
        if self.skip.is_none() && self.shortcut != Shortcut::State {
            return Err(Error::invalid(format!("the skip of {name}"), "missing", "given, as the layer has a shortcut"));
        }
        self.check_unit(name)?;
        for (index, unit) in self.units().enumerate().skip(1) {
            let name = match self.role(index) {
                Role::Projection => format!("the projection of {name}"),
                Role::Reverse => format!("the reverse of {name}"),
                _ => format!("part {index} of {name}"),
            };
            if unit.skip.is_some() || unit.forward_units().count() > 1 {
                return Err(Error::invalid(name, "a block or a layer with a skip", "a single layer"));
            }
            let is_reverse = self.role(index) == Role::Reverse;
            if unit.reverse.is_some() || unit.precision.is_some() && !is_reverse {
                return Err(Error::invalid(
                    format!("a precision or reverse of {name}"),
                    "set",
                    "set on the whole layer",
                ));
            }
            unit.check_unit(&name)?;
            if is_reverse {
                return self.check_reverse(unit, &name);
            }
            // A part feeds the next one, and the last gives the layer's output, as a projection does.
            let expected = self.rest.get(index).map_or(self.d_output, |next| next.d_input);
            if unit.d_output != expected {
                let wanted = self.rest.get(index).map_or(self.output_shape(), Self::input_shape);
                let requirement = format!("of the {expected} values of {wanted:?}");
                return Err(Error::invalid(
                    format!("the output of {name}"),
                    format!("{:?}", unit.output_shape()),
                    requirement,
                ));
            }
        }
        Ok(())
    }

    fn check_reverse(&self, reverse: &Self, name: &str) -> Result<()> {
        if reverse.norm.is_some() || reverse.wraps_module() {
            return Err(Error::invalid(name, "normed or wrapped", "dense or convolutional, without a norm"));
        }
        let widths = [reverse.d_input, reverse.d_output];
        check_shape(format_args!("the pair of widths of {name}"), &[self.d_output, self.d_input], &widths)
    }

    fn check_unit(&self, name: &str) -> Result<()> {
        self.precision.iter().try_for_each(|precision| precision.check(name, self.d_output))?;
        self.resize.iter().try_for_each(|resize| resize.check(name))?;
        let given = [self.map_widths()[0], self.own_output()];
        let widths = match &self.kind {
            LayerKind::Dense => given,
            LayerKind::Convolution(convolution) => convolution.check(name).map(|()| convolution.widths())?,
            LayerKind::Module(_) if self.norm.is_some() => {
                return Err(Error::invalid(format!("the norm of {name}"), "beside a wrapped module", "inside it"));
            }
            LayerKind::Module(module) => module.widths(),
        };
        check_shape(format_args!("the pair of widths of {name}"), &widths, &given)?;
        let resized = self.resize.map_or(self.d_input, |resize| size_of_shape(&resize.image));
        check_shape(format_args!("the input width of {name}, which it resizes,"), &[resized], &[self.d_input])?;
        check_positive(format_args!("the input width of {name}"), self.d_input)?;
        check_positive(format_args!("the output width of {name}"), self.own_output())?;
        check_rate(format_args!("the deviation of {name}"), self.deviation.unwrap_or(0.0))?;
        check_fraction(format_args!("the dropout of {name}"), self.dropout)?;
        self.norm.iter().try_for_each(|norm| norm.check(name, self.channels()))?;
        if self.scale > 0.0 && (self.scale as f32).is_normal() {
            return Ok(());
        }
        Err(Error::invalid(format!("the scale of {name}"), self.scale, "positive and finite"))
    }

    /// The shapes of a sample of its own map's input, and of its output after pooling.
    fn own_shapes(&self) -> [Vec<usize>; 2] {
        match &self.kind {
            LayerKind::Convolution(convolution) => [convolution.input.into(), convolution.output().into()],
            LayerKind::Module(WrappedModule { code: Some(code), .. }) => code.shapes.clone(),
            _ => [vec![self.d_input], vec![self.own_output()]],
        }
    }

    pub(crate) fn input_shape(&self) -> Vec<usize> {
        let [own, _] = self.own_shapes();
        self.resize.map_or(own, |resize| resize.image.into())
    }

    pub(crate) fn output_shape(&self) -> Vec<usize> {
        let [_, output] = self.last_unit().own_shapes();
        output
    }

    /// The width before the rest of its block.
    pub(crate) fn own_output(&self) -> usize {
        self.rest.first().map_or(self.d_output, |next| next.d_input)
    }

    /// The widths of its own map's input, and of its output before pooling.
    pub(crate) fn map_widths(&self) -> [usize; 2] {
        let unpooled = |pooled: Pooled| size_of_shape(&[pooled.channels, pooled.image[0], pooled.image[1]]);
        [
            self.resize.map_or(self.d_input, |resize| size_of_shape(&resize.output())),
            self.pooled().map_or(self.own_output(), unpooled),
        ]
    }

    pub(crate) fn convolves(&self) -> Option<&Convolution> {
        if let LayerKind::Convolution(convolution) = &self.kind { Some(convolution) } else { None }
    }

    pub(crate) fn pooled(&self) -> Option<Pooled> {
        self.convolves()?.pooled()
    }

    /// Those of its own map's output. Each output of a dense layer is one.
    pub(crate) fn channels(&self) -> usize {
        self.convolves().map_or(self.own_output(), |convolution| convolution.channels)
    }

    /// How the primed rule shrinks the image that the layer predicts, if it does.
    pub(crate) fn readout_grid(&self) -> Option<Shrinking> {
        let shrinking = Shrinking::new(self.last_unit().convolves()?.output(), READOUT_SIDE);
        Some(shrinking).filter(|shrinking| shrinking.grid != shrinking.image)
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

    /// The values in all its tensors but Ψ.
    pub(crate) fn parameter_count(&self) -> u128 {
        layer_entries(self, None).iter().map(|entry| entry.size().min(u64::MAX.into())).sum()
    }

    /// About the values that its convolutions need to work on one sample.
    pub(crate) fn scratch_count(&self) -> u128 {
        let count = |convolution: &Convolution| {
            let (shape, [_, down, across]) = (convolution.bare(), convolution.output());
            let [height, width] = shape.unpooled();
            let depth = size_of_shape(&[shape.patch(), shape.groups]).saturating_add(shape.channels);
            let cells =
                convolution.pooling.map_or(0, |pooling| size_of_shape(&[down, across, pooling.window().area()]));
            [size_of_shape(&[height, width, depth]), shape.widths()[0], cells].map(|values| values as u128)
        };
        self.units().filter_map(Self::convolves).flat_map(count).sum()
    }

    /// Whether the prediction is `scale · a W + b`, plus at most a skipped state.
    pub(crate) fn is_affine(&self) -> bool {
        let is_alone = self.rest.is_empty() && self.shortcut == Shortcut::State;
        is_alone && self.kind == LayerKind::Dense && self.resize.is_none() && self.norm.is_none() && self.dropout == 0.0
    }

    /// Whether the prediction is `a W + b` and nothing else.
    pub(crate) fn is_bare_dense(&self) -> bool {
        self.is_affine() && self.scale == 1.0 && self.skip.is_none()
    }

    pub(crate) fn nonlinearity(&self) -> Nonlinearity {
        Nonlinearity { function: self.activation, derivative: self.derivative.unwrap_or(self.activation) }
    }
}
