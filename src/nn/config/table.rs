//! A network as a table for people to read.

use super::{KppcLayerConfig, KppcNetworkConfig, LayerKind, NormKind, Shortcut, UnitConfig, layer_entries};
use crate::{Activation, compute::Pooling};

fn sides(sides: &[usize]) -> String {
    sides.iter().map(usize::to_string).collect::<Vec<_>>().join("×")
}

/// The name of each step that a unit computes, in order.
fn steps(unit: &UnitConfig) -> Vec<String> {
    let option = |name: &str, values: [usize; 2], usual: usize| match values {
        _ if values == [usual; 2] => String::new(),
        [down, across] if down == across => format!(" {name} {down}"),
        _ => format!(" {name} {}", sides(&values)),
    };
    let (map, pooling) = match &unit.kind {
        LayerKind::Dense => ("dense".into(), None),
        LayerKind::Module(module) => {
            (module.name.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or("").into(), None)
        }
        LayerKind::Convolution(convolution) => {
            let name = if convolution.transposed { "transposed conv" } else { "conv" };
            let options = [
                ("stride", convolution.window.stride),
                ("dilation", convolution.dilation),
                ("groups", [convolution.groups; 2]),
            ];
            let options = options.map(|(name, values)| option(name, values, 1)).concat();
            (format!("{name} {}{options}", sides(&convolution.window.size)), convolution.pooling)
        }
    };
    let steps = [
        (unit.activation != Activation::Linear).then(|| unit.activation.to_string()),
        unit.resize.map(|resize| format!("resize to {}", sides(&resize.to))),
        (unit.dropout > 0.0).then(|| format!("dropout {}", unit.dropout)),
        Some(map),
        unit.norm.map(|norm| match norm.kind {
            NormKind::Batch => "batch norm".into(),
            NormKind::Group(groups) => format!("norm of {groups} groups"),
            NormKind::Layer => "layer norm".into(),
        }),
        pooling.map(|pooling| {
            let name = if matches!(pooling, Pooling::Max(_)) { "max" } else { "average" };
            format!("{name} pool {}", sides(&pooling.window().size))
        }),
    ];
    steps.into_iter().flatten().collect()
}

/// What layer number `index` computes, such as "gelu, conv 3×3, batch norm; + a1".
pub(crate) fn describe_layer(index: usize, layer: &KppcLayerConfig) -> String {
    let units = [&layer.unit].into_iter().chain(&layer.rest).flat_map(steps).collect::<Vec<_>>().join(", ");
    let skip = layer.skip.and_then(|skip| (index + 1).checked_sub(skip)).map(|state| match &layer.shortcut {
        Shortcut::State => format!("+ z{state}"),
        Shortcut::Activation => format!("+ a{state}"),
        Shortcut::Projection(projection) => format!("+ a{state} by {}", steps(projection).join(", ")),
    });
    let reverse = layer.reverse.as_ref().map(|reverse| format!("back by {}", steps(&reverse.unit).join(", ")));
    [units].into_iter().chain(skip).chain(reverse).collect::<Vec<_>>().join("; ")
}

impl KppcNetworkConfig {
    /// A table for people to read, with each layer's shapes, its number of parameters, and what it computes.
    ///
    /// A network with segments or readout networks has a row for each cut. The total leaves out the readouts.
    pub fn table(&self) -> String {
        let mut rows = vec![["layer", "input", "output", "parameters", "computes"].map(String::from)];
        let mut total = 0;
        let (network, shows_cuts) = (self.in_effect(), self.has_own_cuts());
        for (index, layer) in network.layers.iter().enumerate() {
            let entries = layer_entries(layer, network.feedback_shape(index));
            let [count, in_readout] = [false, true].map(|is_readout| {
                let counted =
                    entries.iter().filter(|entry| entry.is_readout == is_readout && !entry.part.is_statistic());
                counted.map(|entry| entry.size()).fold(0, u128::saturating_add)
            });
            total = count.saturating_add(total);
            let (input, output) = (sides(&layer.input_shape()), sides(&layer.output_shape()));
            rows.push([index.to_string(), input, output.clone(), count.to_string(), describe_layer(index, layer)]);
            if shows_cuts && layer.ends_in_state && index + 1 < network.layers.len() {
                let units: Vec<String> = layer.readout.iter().flat_map(steps).collect();
                let readout = if units.is_empty() { "a matrix".into() } else { units.join(", ") };
                let computes = format!("reads out a{} by {readout}", index + 1);
                rows.push(["cut".into(), output, self.d_target().to_string(), in_readout.to_string(), computes]);
            }
        }
        rows.push(["all".into(), String::new(), String::new(), total.to_string(), String::new()]);
        let [a, b, c, d] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        let line = |[layer, input, output, count, computes]: &[String; 5]| {
            format!("{layer:>a$}  {input:>b$}  {output:>c$}  {count:>d$}  {computes}").trim_end().to_string()
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
