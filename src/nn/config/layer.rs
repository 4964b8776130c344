//! The configuration of a layer: one or more units between two states, with an optional skip connection.

use burn::prelude::*;

use super::{LayerKind, NormConfig, PrecisionConfig, Resize, UnitConfig};
use crate::{
    Activation, Error, Result,
    compute::{Convolution, Shrinking},
    support::error::{check_positive, check_shape, size_of_shape},
};

/// The primed rule reads an image out from a grid with at most this many cells along each side.
const READOUT_SIDE: usize = 4;

/// Configuration of a [`KppcLayer`](crate::pc::KppcLayer), which predicts one state from the state below it.
///
/// The input state goes through [`unit`](Self::unit), then through the units in [`rest`](Self::rest), and then the skip
/// is added. A `with_…` method that is named after a field of [`UnitConfig`] sets that field in the first unit.
#[derive(Clone, Debug, PartialEq)]
pub struct KppcLayerConfig {
    /// The first unit. Most layers have no other. Its activation is applied to the layer's input state.
    pub unit: UnitConfig,
    /// Further units with no states between them, as [`then`](Self::then) adds them.
    pub rest: Vec<UnitConfig>,
    /// Adds an earlier state to the prediction: 1 is the layer's own input, 2 the state below that.
    pub skip: Option<usize>,
    /// What the skip adds.
    pub shortcut: Shortcut,
    /// The weights of the layer's errors in the energy. `None` gives every error the weight 1.
    pub precision: Option<PrecisionConfig>,
    /// Predicts the input state from the state above: bidirectional predictive coding.
    pub reverse: Option<ReverseConfig>,
    /// Whether the output is a state of the primed rule: a [cut](super::Cuts). If not, errors pass through it by the
    /// chain rule.
    pub ends_in_state: bool,
    /// The units by which the primed rule predicts the target from the output's activation. Without any, the readout is
    /// the matrix Ψ.
    pub readout: Vec<UnitConfig>,
    /// Whether a layer that was merged into this one had a skip, a precision or a reverse, which a unit cannot keep.
    /// `check_layout` then refuses this layer.
    pub(super) has_lost_options: bool,
}

/// What a skip connection adds to a layer's prediction, given the earlier state `z`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Shortcut {
    /// The state `z` itself.
    State,
    /// The activation `f(z)`, as in the original ResNet.
    Activation,
    /// This unit, applied to `f(z)`. The two states may then differ in shape.
    Projection(Box<UnitConfig>),
}

/// Configuration of a layer's reverse, which predicts the layer's input state from the state above.
#[derive(Clone, Debug, PartialEq)]
pub struct ReverseConfig {
    /// A dense or convolutional unit without a norm.
    pub unit: UnitConfig,
    /// The weights of the reverse's errors in the energy. `None` gives every error the weight 1.
    pub precision: Option<PrecisionConfig>,
}

/// What a unit does in its layer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    First,
    Rest,
    Projection,
    Reverse,
    /// The unit with this number in the readout network.
    Readout(usize),
}

impl From<UnitConfig> for KppcLayerConfig {
    fn from(unit: UnitConfig) -> Self {
        Self {
            unit,
            rest: Vec::new(),
            skip: None,
            shortcut: Shortcut::State,
            precision: None,
            reverse: None,
            ends_in_state: true,
            readout: Vec::new(),
            has_lost_options: false,
        }
    }
}

/// Declares `with_field` for each of these fields of the layer, or of its first unit.
macro_rules! setters {
    ($owner:literal: $($($part:ident).+ as $field:ident: $type:ty,)*) => {
        pastey::paste! {$(
            #[doc = concat!("Sets [`", stringify!($field), "`](", $owner, "::", stringify!($field), ").")]
            pub fn [<with_ $field>](mut self, $field: $type) -> Self {
                self.$($part).+ = $field;
                self
            }
        )*}
    };
}

impl KppcLayerConfig {
    /// A dense layer between states of these widths.
    pub fn new(d_input: usize, d_output: usize) -> Self {
        UnitConfig::new(d_input, d_output).into()
    }

    /// A convolutional layer.
    pub fn convolution(convolution: Convolution) -> Self {
        UnitConfig::convolution(convolution).into()
    }

    /// A block of this layer and the next, with no state between them. Errors pass through it by the chain rule.
    ///
    /// A skip, a precision or a reverse belongs to the whole block, so `next` must have none.
    pub fn then(mut self, next: Self) -> Self {
        self.has_lost_options |= next.has_layer_options();
        self.rest.push(next.unit);
        self.rest.extend(next.rest);
        Self { ends_in_state: next.ends_in_state, readout: next.readout, ..self }
    }

    setters! { "Self":
        skip as skip: Option<usize>,
        shortcut as shortcut: Shortcut,
        precision as precision: Option<PrecisionConfig>,
        reverse as reverse: Option<ReverseConfig>,
    }

    setters! { "UnitConfig":
        unit.kind as kind: LayerKind,
        unit.activation as activation: Activation,
        unit.derivative as derivative: Option<Activation>,
        unit.deviation as deviation: Option<f64>,
        unit.bias as bias: bool,
        unit.scale as scale: f64,
        unit.resize as resize: Option<Resize>,
        unit.dropout as dropout: f64,
        unit.norm as norm: Option<NormConfig>,
    }

    /// The width of the layer's input state.
    pub fn d_input(&self) -> usize {
        self.unit.d_input
    }

    /// The width of the state that the layer predicts.
    pub fn d_output(&self) -> usize {
        self.last_unit().d_output
    }
}

/// Units and shapes.
impl KppcLayerConfig {
    /// The layer's own [units](Self::units), and then those of its readout network.
    pub(crate) fn all_units(&self) -> impl Iterator<Item = &UnitConfig> {
        self.units().chain(&self.readout)
    }

    /// The layer's own units: the [forward units](Self::forward_units), and then the reverse's unit.
    pub(crate) fn units(&self) -> impl Iterator<Item = &UnitConfig> {
        self.forward_units().chain(self.reverse.as_ref().map(|reverse| &reverse.unit))
    }

    /// The units that make the layer's prediction: the first unit, the further units, and the skip's projection.
    pub(crate) fn forward_units(&self) -> impl Iterator<Item = &UnitConfig> {
        let projection = if let Shortcut::Projection(projection) = &self.shortcut { Some(&**projection) } else { None };
        [&self.unit].into_iter().chain(&self.rest).chain(projection)
    }

    /// The role of the unit with this index in [`all_units`](Self::all_units).
    pub(crate) fn role(&self, unit: usize) -> Role {
        match unit {
            0 => Role::First,
            _ if unit <= self.rest.len() => Role::Rest,
            _ if unit < self.forward_units().count() => Role::Projection,
            _ => unit.checked_sub(self.units().count()).map_or(Role::Reverse, Role::Readout),
        }
    }

    /// The precision that is stored with a unit's parameters. The first unit has the layer's, and the reverse's unit
    /// has the reverse's.
    pub(crate) fn precision_of(&self, unit: usize) -> Option<&PrecisionConfig> {
        match self.role(unit) {
            Role::First => self.precision.as_ref(),
            Role::Reverse => self.reverse.as_ref()?.precision.as_ref(),
            Role::Rest | Role::Projection | Role::Readout(_) => None,
        }
    }

    pub(crate) fn last_unit(&self) -> &UnitConfig {
        self.rest.last().unwrap_or(&self.unit)
    }

    pub(super) fn last_unit_mut(&mut self) -> &mut UnitConfig {
        self.rest.last_mut().unwrap_or(&mut self.unit)
    }

    /// Whether the layer has an option that a single unit cannot have.
    pub(super) fn has_layer_options(&self) -> bool {
        self.skip.is_some() || self.shortcut != Shortcut::State || self.extends_energy() || self.has_lost_options
    }

    /// Whether a precision or a reverse makes the layer's energy differ from `½ ‖e‖²`.
    pub(crate) fn extends_energy(&self) -> bool {
        self.precision.is_some() || self.reverse.is_some()
    }

    pub(crate) fn wraps_module(&self) -> bool {
        self.units().any(|unit| unit.wrapped().is_some())
    }

    pub(crate) fn input_shape(&self) -> Vec<usize> {
        self.unit.input_shape()
    }

    pub(crate) fn output_shape(&self) -> Vec<usize> {
        self.last_unit().output_shape()
    }

    /// The average pooling that the primed rule's readout applies to the layer's output. Only large images have one.
    pub(crate) fn readout_grid(&self) -> Option<Shrinking> {
        let shrinking = Shrinking::new(self.last_unit().convolves()?.output(), READOUT_SIDE);
        Some(shrinking).filter(|shrinking| shrinking.grid != shrinking.image)
    }

    /// An estimate of the scratch values that the layer's convolutions need for one sample.
    pub(crate) fn scratch_count(&self) -> u128 {
        let count = |convolution: &Convolution| {
            let shape = convolution.bare();
            let [_, down, across] = convolution.output();
            let [height, width] = shape.unpooled();
            let depth = size_of_shape(&[shape.patch(), shape.groups]).saturating_add(shape.channels);
            let cells =
                convolution.pooling.map_or(0, |pooling| size_of_shape(&[down, across, pooling.window().area()]));
            [size_of_shape(&[height, width, depth]), shape.widths()[0], cells].map(|values| values as u128)
        };
        self.all_units().filter_map(UnitConfig::convolves).flat_map(count).sum()
    }

    /// Whether the prediction is `scale · a W + b`, plus at most a skipped state.
    pub(crate) fn is_affine(&self) -> bool {
        let UnitConfig { kind, resize, norm, dropout, .. } = &self.unit;
        let is_one_unit = self.rest.is_empty() && self.shortcut == Shortcut::State;
        is_one_unit && *kind == LayerKind::Dense && resize.is_none() && norm.is_none() && *dropout == 0.0
    }

    /// Whether the prediction is `a W + b` and nothing else.
    pub(crate) fn is_bare_dense(&self) -> bool {
        self.is_affine() && self.unit.scale == 1.0 && self.skip.is_none()
    }
}

/// The checks.
impl KppcLayerConfig {
    /// Checks the [layout](Self::check_layout), and that the layer can run on this backend.
    pub(crate) fn check<B: Backend>(&self, name: &str) -> Result<()> {
        for module in self.units().filter_map(UnitConfig::wrapped) {
            module.check::<B>(name)?;
        }
        self.check_layout(name)
    }

    /// Checks each unit's settings, and that the units fit together.
    pub(crate) fn check_layout(&self, name: &str) -> Result<()> {
        if self.has_lost_options {
            return Err(Error::other(format!(
                "A part of {name} has a skip, a precision or a reverse, which only a whole layer can have. \
                 Set it on the layer after joining the parts."
            )));
        }
        check_positive(format_args!("the skip of {name}"), self.skip.unwrap_or(1))?;
        if self.skip.is_none() && self.shortcut != Shortcut::State {
            let requirement = "set by `with_skip`, as the layer has a shortcut";
            return Err(Error::invalid(format!("the skip of {name}"), "missing", requirement));
        }
        for (index, unit) in self.units().enumerate() {
            let (name, next) = match self.role(index) {
                Role::First => (name.into(), self.rest.first()),
                Role::Rest => (format!("part {index} of {name}"), self.rest.get(index)),
                Role::Projection => (format!("the projection of {name}"), None),
                Role::Reverse | Role::Readout(_) => (format!("the reverse of {name}"), None),
            };
            unit.check(&name)?;
            let is_reverse = self.role(index) == Role::Reverse;
            if let Some(precision) = self.precision_of(index) {
                precision.check(&name, if is_reverse { unit.d_output } else { self.d_output() })?;
            }
            if is_reverse {
                self.check_reverse(unit, &name)?;
                break;
            }
            // A unit's output must fit the next unit. The last unit and a projection must give the layer's output.
            let (expected, shape) =
                next.map_or((self.d_output(), self.output_shape()), |next| (next.d_input, next.input_shape()));
            if unit.d_output != expected {
                let found = format!("{} values of shape {:?}", unit.d_output, unit.output_shape());
                let requirement = format!("{expected} values, to fit the shape {shape:?}");
                return Err(Error::invalid(format!("the output of {name}"), found, requirement));
            }
        }
        self.check_readout(name)
    }

    fn check_reverse(&self, reverse: &UnitConfig, name: &str) -> Result<()> {
        if reverse.norm.is_some() || reverse.wrapped().is_some() {
            let found = "a unit with a norm or a wrapped module";
            return Err(Error::invalid(name, found, "dense or convolutional, without a norm"));
        }
        let widths = [reverse.d_input, reverse.d_output];
        let what = format_args!("the map of {name}, from its input width to its output width,");
        check_shape(what, &[self.d_output(), self.d_input()], &widths)
    }
}
