//! Early exits: the part of a network below a cut, which answers by that cut's readout.

use burn::prelude::*;

use super::KppcNetwork;
use crate::{
    Result,
    compute::Shrinking,
    nn::config::{DirectFeedback, KppcLayerConfig, Resize, UnitConfig, layer_entries},
    support::error::check_index,
};

impl<B: Backend> KppcNetwork<B> {
    /// The layers below cut number `cut` of [`cuts`](crate::pc::KppcNetworkConfig::cuts), with that cut's readout as
    /// the last layer. It predicts, evaluates and exports like any network, and has no direct feedback.
    ///
    /// ```
    /// use backburn::pc::KppcNetworkConfig;
    ///
    /// let config = KppcNetworkConfig::residual(64, 32, 12, 10)?.with_cuts(2)?;
    /// let exit = config.init::<backburn::DefaultBackend>(&Default::default())?.exit(0)?;
    /// assert_eq!(exit.config().sizes(), [64, 32, 32, 32, 32, 10]);
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn exit(&self, cut: usize) -> Result<Self> {
        self.check_shapes()?;
        let whole = self.config();
        whole.require_primed("readouts to exit by. An export has none, so take the exit first")?;
        let cuts = whole.cuts();
        check_index("cut", cut, cuts.len())?;
        let state = cuts[cut];

        let (mut parts, mut readout) = (Vec::new(), Vec::new());
        for (index, layer) in self.layers()[..state].iter().enumerate() {
            for (entry, part) in layer_entries(layer.config(), whole.feedback_shape(index)).iter().zip(layer.parts()) {
                if !entry.is_readout {
                    parts.push(part);
                } else if index + 1 == state {
                    readout.push(part);
                }
            }
        }
        let below = &whole.layers[state - 1];
        let units = below.readout.iter().cloned().map(KppcLayerConfig::from);
        let head = units.reduce(KppcLayerConfig::then).unwrap_or_else(|| {
            readout[0].1 = readout[0].1.clone().transpose();
            let resize = |Shrinking { channels, image: [height, width], grid, .. }: Shrinking| {
                Resize::new([channels, height, width], grid)
            };
            let matrix = UnitConfig::new(below.d_output(), whole.d_target()).with_bias(false);
            matrix.with_resize(below.readout_grid().map(resize)).into()
        });
        parts.extend(readout);

        let mut config = whole.clone().with_direct(DirectFeedback::None).without_cuts();
        let above = &whole.layers[state].unit;
        config.layers.truncate(state);
        config.layers.push(head.with_activation(above.activation).with_derivative(above.derivative));
        Ok(Self::from_parts(&config, parts))
    }
}
