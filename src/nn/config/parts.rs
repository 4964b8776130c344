//! The list of a layer's tensors. Layers, plans and files all keep the tensors in the order of this list.

use super::{KppcLayerConfig, KppcNetworkConfig, Role};

/// The role of a tensor in its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Weight,
    Bias,
    /// The feedback matrix Ψ.
    Feedback,
    /// A norm's gain γ.
    Gain,
    /// The log-precision `ln π`, if it is learned.
    Precision,
    /// Batch norm's running mean.
    Mean,
    /// Batch norm's running variance.
    Variance,
    /// All running statistics of a wrapped module, as one row.
    Statistics,
}

impl Part {
    /// The symbols that a plan's listing shows for the tensor, its gradient and its two moments.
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

    /// Whether the tensor is a running statistic, which no gradient updates.
    pub fn is_statistic(self) -> bool {
        matches!(self, Self::Mean | Self::Variance | Self::Statistics)
    }
}

/// The description of one tensor of a layer.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// The index of its unit in [`KppcLayerConfig::all_units`].
    pub unit: usize,
    pub part: Part,
    /// Whether it is Ψ or belongs to the readout network, so that no prediction depends on it.
    pub is_readout: bool,
    /// The tensor's shape as a matrix. A vector is one row.
    pub dims: [usize; 2],
    pub name: String,
}

impl Entry {
    /// The shape in a state dictionary or a file, where a vector has one axis.
    pub fn shape(&self) -> &[usize] {
        if matches!(self.part, Part::Weight | Part::Feedback) { &self.dims } else { &self.dims[1..] }
    }

    pub fn size(&self) -> u128 {
        self.dims[0] as u128 * self.dims[1] as u128
    }

    /// Whether the tensor is W, b or Ψ of the layer's first unit.
    pub fn is_basic(&self) -> bool {
        self.unit == 0 && matches!(self.part, Part::Weight | Part::Bias | Part::Feedback)
    }
}

/// The tensors of a layer, with their names within the layer. W, b and Ψ of the first unit come first, and the
/// readout network comes last.
///
/// `feedback` is the shape of Ψ, if the layer has one.
pub(crate) fn layer_entries(layer: &KppcLayerConfig, feedback: Option<[usize; 2]>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (unit, config) in layer.all_units().enumerate() {
        let prefix = match layer.role(unit) {
            Role::First => String::new(),
            Role::Rest => format!("rest.{}.", unit - 1),
            Role::Projection => "projection.".into(),
            Role::Reverse => "reverse.".into(),
            Role::Readout(index) => format!("readout.{index}."),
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
            let is_readout = part == Part::Feedback || matches!(layer.role(unit), Role::Readout(_));
            dims.map(|dims| Entry { unit, part, is_readout, dims, name: format!("{prefix}{name}") })
        };
        entries.extend(parts.into_iter().filter_map(entry));
    }
    entries
}

/// The tensors of all layers in order, with their names in a state dictionary.
pub(crate) fn entries(network: &KppcNetworkConfig) -> Vec<Entry> {
    let network = network.in_effect();
    (0..network.layers.len()).flat_map(|layer| entries_of(&network, layer)).collect()
}

/// The [`entries`] of one layer, in a network that is [in effect](KppcNetworkConfig::in_effect).
pub(crate) fn entries_of(network: &KppcNetworkConfig, layer: usize) -> Vec<Entry> {
    let entries = layer_entries(&network.layers[layer], network.feedback_shape(layer)).into_iter();
    entries.map(|entry| Entry { name: format!("layers.{layer}.{}", entry.name), ..entry }).collect()
}

impl KppcLayerConfig {
    /// The number of values in all tensors of the layer except Ψ.
    pub(crate) fn parameter_count(&self) -> u128 {
        layer_entries(self, None).iter().map(|entry| entry.size().min(u64::MAX.into())).sum()
    }
}
