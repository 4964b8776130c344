//! The serialized form of a layer in all file formats so far. It must not change when the live types do.

// The macro makes a setter for every field.
#![allow(dead_code)]

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{KppcLayerConfig, LayerKind, NormConfig, PrecisionConfig, Resize, ReverseConfig, Shortcut, UnitConfig};
use crate::{Activation, support::config::config};

config! {
    /// A layer in a file. Further units, projections, reverses and readouts are also stored as layers.
    #[derive(Debug)]
    pub struct StoredLayer {
        pub d_input: usize,
        /// The output width of the layer's last unit.
        pub d_output: usize,
    } defaults {
        pub derivative: Option<Activation> = None,
        pub skip: Option<usize> = None,
        pub deviation: Option<f64> = None,
        pub kind: LayerKind = LayerKind::Dense,
        pub activation: Activation = Activation::Linear,
        pub bias: bool = true,
        pub scale: f64 = 1.0,
        pub resize: Option<Resize> = None,
        pub dropout: f64 = 0.0,
        pub norm: Option<NormConfig> = None,
        pub shortcut: StoredShortcut = StoredShortcut::State,
        pub rest: Vec<StoredLayer> = Vec::new(),
        pub precision: Option<PrecisionConfig> = None,
        pub reverse: Option<Box<StoredLayer>> = None,
        #[serde(skip_serializing_if = "Clone::clone")]
        pub ends_in_state: bool = true,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub readout: Vec<StoredLayer> = Vec::new(),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredShortcut {
    State,
    Activation,
    Projection(Box<StoredLayer>),
}

impl StoredLayer {
    fn of_unit(unit: &UnitConfig) -> Self {
        Self::new(unit.d_input, unit.d_output)
            .with_kind(unit.kind.clone())
            .with_activation(unit.activation)
            .with_derivative(unit.derivative)
            .with_deviation(unit.deviation)
            .with_bias(unit.bias)
            .with_scale(unit.scale)
            .with_resize(unit.resize)
            .with_dropout(unit.dropout)
            .with_norm(unit.norm)
    }

    fn of_layer(layer: &KppcLayerConfig) -> Self {
        let reverse =
            |reverse: &ReverseConfig| Self::of_unit(&reverse.unit).with_precision(reverse.precision.clone()).into();
        Self::of_unit(&layer.unit)
            .with_skip(layer.skip)
            .with_shortcut(match &layer.shortcut {
                Shortcut::State => StoredShortcut::State,
                Shortcut::Activation => StoredShortcut::Activation,
                Shortcut::Projection(unit) => StoredShortcut::Projection(Self::of_unit(unit).into()),
            })
            .with_rest(layer.rest.iter().map(Self::of_unit).collect())
            .with_precision(layer.precision.clone())
            .with_reverse(layer.reverse.as_ref().map(reverse))
            .with_ends_in_state(layer.ends_in_state)
            .with_readout(layer.readout.iter().map(Self::of_unit).collect())
    }

    fn into_layer(self) -> KppcLayerConfig {
        let first = UnitConfig {
            d_input: self.d_input,
            d_output: self.rest.first().map_or(self.d_output, |next| next.d_input),
            kind: self.kind,
            activation: self.activation,
            derivative: self.derivative,
            deviation: self.deviation,
            bias: self.bias,
            scale: self.scale,
            resize: self.resize,
            dropout: self.dropout,
            norm: self.norm,
        };
        let mut layer = self.rest.into_iter().map(Self::into_layer).fold(first.into(), KppcLayerConfig::then);

        let mut single_unit = |part: KppcLayerConfig| {
            layer.has_lost_options |= part.has_layer_options() || !part.rest.is_empty();
            part.unit
        };
        let shortcut = match self.shortcut {
            StoredShortcut::State => Shortcut::State,
            StoredShortcut::Activation => Shortcut::Activation,
            StoredShortcut::Projection(projection) => Shortcut::Projection(single_unit(projection.into_layer()).into()),
        };
        let reverse = self.reverse.map(|mut reverse| {
            let precision = reverse.precision.take();
            ReverseConfig { unit: single_unit(reverse.into_layer()), precision }
        });
        let readout = self.readout.into_iter().map(|unit| single_unit(unit.into_layer())).collect();
        let layer = KppcLayerConfig { ends_in_state: self.ends_in_state, readout, ..layer };
        layer.with_skip(self.skip).with_shortcut(shortcut).with_precision(self.precision).with_reverse(reverse)
    }
}

impl Serialize for KppcLayerConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredLayer { d_output: self.d_output(), ..StoredLayer::of_layer(self) }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for KppcLayerConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StoredLayer::deserialize(deserializer).map(StoredLayer::into_layer)
    }
}

impl burn::config::Config for KppcLayerConfig {}

impl std::fmt::Display for KppcLayerConfig {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&burn::config::config_to_json(self))
    }
}
