//! The tensors that layers hold, in the one order in which they are kept and handed around.

use super::{KppcLayerConfig, KppcNetworkConfig, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Weight,
    Bias,
    Feedback,
    Gain,
    /// `ln π`, if it learns.
    Precision,
    /// Batch norm's running statistics.
    Mean,
    Variance,
    /// All of a wrapped module's.
    Statistics,
}

impl Part {
    /// Those of the value, of its gradient and of its two moments.
    pub fn symbols(self) -> [&'static str; 4] {
        match self {
            Self::Weight => ["W", "∇W", "mW", "vW"],
            Self::Bias => ["b", "∇b", "mb", "vb"],
            Self::Feedback => ["Ψ", "∇Ψ", "mΨ", "vΨ"],
            Self::Gain => ["γ", "∇γ", "mγ", "vγ"],
            Self::Precision => ["ln π", "∇ln π", "m ln π", "v ln π"],
            Self::Mean => ["running mean"; 4],
            Self::Variance => ["running variance"; 4],
            Self::Statistics => ["running statistics"; 4],
        }
    }

    /// Whether it follows the batches' statistics, rather than a gradient.
    pub fn is_statistic(self) -> bool {
        matches!(self, Self::Mean | Self::Variance | Self::Statistics)
    }
}

/// One tensor of a layer.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// Its place in [`KppcLayerConfig::units`].
    pub unit: usize,
    pub part: Part,
    /// As a matrix.
    pub dims: [usize; 2],
    pub name: String,
}

impl Entry {
    /// As users see it.
    pub fn shape(&self) -> &[usize] {
        &self.dims[usize::from(!matches!(self.part, Part::Weight | Part::Feedback))..]
    }

    pub fn size(&self) -> u128 {
        self.dims[0] as u128 * self.dims[1] as u128
    }

    /// Whether it is the layer's own W, b or Ψ.
    pub fn is_basic(&self) -> bool {
        self.unit == 0 && matches!(self.part, Part::Weight | Part::Bias | Part::Feedback)
    }
}

/// Those of a layer, named within it: its own W, b and Ψ as far as they exist, and then all others.
pub(crate) fn layer_entries(layer: &KppcLayerConfig, feedback: Option<[usize; 2]>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (unit, config) in layer.units().enumerate() {
        let prefix = match layer.role(unit) {
            Role::First => String::new(),
            Role::Rest => format!("rest.{}.", unit - 1),
            Role::Projection => "projection.".into(),
            Role::Reverse => "reverse.".into(),
        };
        let precisions =
            layer.precision_of(unit).filter(|precision| precision.learns).map(|precision| precision.values.len());
        let row = |width: Option<usize>| width.map(|width| [1, width]);
        let normed = config.norm.map(|_| config.channels());
        let running = normed.filter(|_| config.has_batch_norm());
        let wrapped = config.wrapped().and_then(|module| module.statistics_width());
        let parts = [
            (Part::Weight, "weight", Some(config.weight_shape())),
            (Part::Bias, "bias", row(config.bias_width())),
            (Part::Feedback, "feedback", feedback.filter(|_| unit == 0)),
            (Part::Gain, "gain", row(normed)),
            (Part::Mean, "running_mean", row(running)),
            (Part::Variance, "running_var", row(running)),
            (Part::Statistics, "statistics", row(wrapped)),
            (Part::Precision, "log_precision", row(precisions)),
        ];
        let entry = |(part, name, dims): (Part, &str, Option<[usize; 2]>)| {
            dims.map(|dims| Entry { unit, part, dims, name: format!("{prefix}{name}") })
        };
        entries.extend(parts.into_iter().filter_map(entry));
    }
    entries
}

/// Those of each layer in turn, under their names in a state dictionary.
pub(crate) fn entries(network: &KppcNetworkConfig) -> Vec<Entry> {
    let of_layer = |(index, layer): (usize, &KppcLayerConfig)| {
        let own = layer_entries(layer, network.feedback_shape(index)).into_iter();
        own.map(move |entry| Entry { name: format!("layers.{index}.{}", entry.name), ..entry })
    };
    network.layers.iter().enumerate().flat_map(of_layer).collect()
}

impl KppcLayerConfig {
    /// The values in all the layer's tensors but Ψ.
    pub(crate) fn parameter_count(&self) -> u128 {
        layer_entries(self, None).iter().map(|entry| entry.size().min(u64::MAX.into())).sum()
    }
}
