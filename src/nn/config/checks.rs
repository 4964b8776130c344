//! Checks that the layers of a network fit together, and fit its rule and its loss.

use burn::prelude::*;

use super::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, Output, Shortcut};
use crate::{Error, Result};

impl KppcNetworkConfig {
    /// Checks the [layout](Self::check_layout), and that the layers can run on this backend.
    pub(crate) fn check<B: Backend>(&self) -> Result<()> {
        for (index, layer) in self.layers.iter().enumerate() {
            layer.check::<B>(&format!("layer {index}"))?;
        }
        self.check_layout()
    }

    /// Checks the layers and the loss, and that the direct feedback and the loss can be combined with these layers.
    pub(crate) fn check_layout(&self) -> Result<()> {
        self.check_layers()?;
        self.in_effect().check_cuts()?;
        self.objective().check(self.d_target())?;
        if self.direct != DirectFeedback::None && self.layers.iter().any(KppcLayerConfig::extends_energy) {
            let requirement = "`none` in a network with precisions or reverse layers, which direct feedback ignores";
            return Err(Error::invalid("the direct feedback", self.direct, requirement));
        }
        let has_precision = self.layers.last().is_some_and(|last| last.precision.is_some());
        if has_precision && (self.output != Output::Squared || self.loss.is_some()) {
            let requirement = "left out unless the output loss is `Output::Squared`, the only one with a variance";
            return Err(Error::invalid("the precision of the last layer", "set", requirement));
        }
        Ok(())
    }

    /// Checks each layer, and that its widths fit its neighbours and the source of its skip.
    pub(crate) fn check_layers(&self) -> Result<()> {
        if self.layers.is_empty() {
            return Err(Error::invalid("the number of layers", 0, "at least 1, which takes two sizes"));
        }
        let with_shape = |width: usize, shape: Vec<usize>| {
            if shape.len() > 1 { format!("{width} as {shape:?}") } else { width.to_string() }
        };
        for (index, layer) in self.layers.iter().enumerate() {
            layer.check_layout(&format!("layer {index}"))?;
            let Some(skip) = layer.skip else { continue };
            let source = (index + 1).checked_sub(skip).map(|source| &self.layers[source]);
            let (whose, width, shape) = match &layer.shortcut {
                Shortcut::Projection(projection) => ("its projection's", projection.d_input, projection.input_shape()),
                _ => ("its output's", layer.d_output(), layer.output_shape()),
            };
            if source.is_none_or(|source| source.d_input() != width) {
                let state = |source: &KppcLayerConfig| {
                    format!("from a state of width {}", with_shape(source.d_input(), source.input_shape()))
                };
                return Err(Error::invalid(
                    format!("the skip of layer {index}"),
                    format!("{skip}, {}", source.map_or("below the input".into(), state)),
                    format!("from a state of {whose} width, {}", with_shape(width, shape)),
                ));
            }
        }
        for (index, pair) in self.layers.windows(2).enumerate() {
            if pair[0].d_output() != pair[1].d_input() {
                return Err(Error::invalid(
                    format!("the input width of layer {}", index + 1),
                    with_shape(pair[1].d_input(), pair[1].input_shape()),
                    format!(
                        "{}, the output width of layer {index}",
                        with_shape(pair[0].d_output(), pair[0].output_shape())
                    ),
                ));
            }
        }
        Ok(())
    }

    /// Refuses a skip between images of the same size but different shapes, which would add unrelated pixels.
    ///
    /// A stored network is not checked in this way, since it has learned with whatever its skips add.
    pub(crate) fn check_skipped_images(&self) -> Result<()> {
        // Sides of length 1 do not change the order of the values.
        let sides = |shape: &[usize]| shape.iter().copied().filter(|&side| side > 1).collect::<Vec<usize>>();
        for (index, layer) in self.layers.iter().enumerate() {
            let output = layer.output_shape();
            let Some(skip) = layer.skip.filter(|_| sides(&output).len() > 1) else { continue };
            // The skipped state has two shapes: that of the output below it, and that of the input above it.
            let source = index + 1 - skip;
            let made = source.checked_sub(1).map(|below| self.layers[below].output_shape());
            let mut shapes: Vec<Vec<usize>> = match &layer.shortcut {
                Shortcut::Projection(projection) => vec![projection.output_shape()],
                _ => made.into_iter().chain([self.layers[source].input_shape()]).collect(),
            };
            shapes.retain(|shape| sides(shape).len() > 1);
            if let Some(shape) = shapes.first()
                && shapes.iter().all(|shape| sides(shape) != sides(&output))
            {
                let requirement = format!("from a state of its output's shape, {output:?}");
                return Err(Error::invalid(
                    format!("the skip of layer {index}"),
                    format!("{skip}, from a state of shape {shape:?}"),
                    requirement,
                ));
            }
        }
        Ok(())
    }
}
