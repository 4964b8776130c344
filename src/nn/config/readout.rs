//! Readouts that are small networks: the default one for images, and their checks.

use super::{KppcLayerConfig, KppcNetworkConfig, NormConfig, NormKind, Resize, UnitConfig};
use crate::{
    Activation, Error, Result,
    compute::Convolution,
    support::error::{check_shape, size_of_shape},
};

/// The tower's dense end reads a grid with at most this many cells along each side.
const LAST_SIDE: usize = 2;

/// The default readout of an image of the shape `state`, in a network whose input has sides of `image_side` and whose
/// first convolution has `width` channels.
///
/// It averages the image down to half the input's side, applies two convolutions of stride 2 with batch norm and GELU,
/// averages again, and ends in a dense map.
pub(crate) fn tower(state: [usize; 3], image_side: usize, width: usize, d_target: usize) -> Vec<UnitConfig> {
    let at_most = |image: [usize; 3], side: usize| Resize::new(image, [image[1].min(side), image[2].min(side)]);
    let after = |resize: Resize, unit: UnitConfig| UnitConfig {
        d_input: size_of_shape(&resize.image),
        resize: Some(resize).filter(|resize| resize.output() != resize.image),
        ..unit
    };
    let halving = |image: [usize; 3], factor: usize| {
        Convolution::new(image, state[0].max(width.saturating_mul(factor)), 3).with_stride(2).with_padding(1)
    };
    let normed = |convolution: Convolution| {
        UnitConfig::convolution(convolution).with_norm(Some(NormConfig::new(NormKind::Batch)))
    };
    let start = at_most(state, (image_side / 2).max(1));
    let first = halving(start.output(), 2);
    let second = halving(first.output(), 4);
    let end = at_most(second.output(), LAST_SIDE);
    vec![
        after(start, normed(first)),
        normed(second).with_activation(Activation::Gelu),
        after(end, UnitConfig::new(size_of_shape(&end.output()), d_target).with_activation(Activation::Gelu)),
    ]
}

impl KppcNetworkConfig {
    /// Gives the cut at this state a readout of these units, or a matrix if there are none.
    ///
    /// The first unit reads the state's activation, and has none of its own. The last is as wide as the target.
    ///
    /// ```
    /// use backburn::{Activation, pc::{KppcNetworkConfig, UnitConfig}};
    ///
    /// let readout = vec![UnitConfig::new(32, 16), UnitConfig::new(16, 10).with_activation(Activation::Gelu)];
    /// let network = KppcNetworkConfig::residual(64, 32, 8, 10)?.with_cuts(1)?.with_readout(4, readout)?;
    /// assert_eq!(network.layers[3].readout.len(), 2);
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn with_readout(self, state: usize, units: Vec<UnitConfig>) -> Result<Self> {
        self.require_primed("readouts")?;
        self.check_hidden(state)?;
        let mut network = self.in_effect().into_owned();
        network.layers[state - 1].readout = units;
        network.check_layers()?;
        network.check_cuts()?;
        Ok(network)
    }

    /// The tower if a convolution makes this state, and else no units, which means a matrix.
    pub(super) fn default_readout(&self, state: usize) -> Vec<UnitConfig> {
        let Some(last) = self.layers[state - 1].last_unit().convolves() else { return Vec::new() };
        let mut units = self.layers.iter().flat_map(KppcLayerConfig::forward_units);
        let first = units.find_map(UnitConfig::convolves).unwrap_or(last);
        tower(last.output(), first.input[1].max(first.input[2]), first.channels, self.d_target())
    }
}

impl KppcLayerConfig {
    /// Checks the units of the readout network, and that they fit the layer's output and one another.
    pub(super) fn check_readout(&self, layer: &str) -> Result<()> {
        let mut width = self.d_output();
        for (index, unit) in self.readout.iter().enumerate() {
            let name = format!("part {index} of the readout of {layer}");
            if unit.wrapped().is_some() {
                return Err(Error::invalid(name, "a wrapped module", "dense or convolutional"));
            }
            if index == 0 && (unit.activation != Activation::Linear || unit.derivative.is_some()) {
                let requirement = "left out, as a readout reads the activation of its state";
                return Err(Error::invalid(format!("the activation of {name}"), "set", requirement));
            }
            unit.check(&name)?;
            check_shape(format_args!("the input width of {name}"), &[width], &[unit.d_input])?;
            width = unit.d_output;
        }
        Ok(())
    }
}
