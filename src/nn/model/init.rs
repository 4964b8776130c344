//! The initial parameters of layers and networks.

use std::ops::Range;

use burn::{module::Param, prelude::*};

use super::{
    KppcLayer, KppcNetwork, bytes,
    network::{glorot_deviation, with_readout},
};
use crate::{
    Result,
    compute::{
        self,
        random::{self, Purpose, Rng},
    },
    nn::config::{Entry, KppcLayerConfig, KppcNetworkConfig, LayerKind, Part, UnitConfig, layer_entries},
    support::error::check_size,
};

impl KppcLayerConfig {
    /// Creates a layer whose weights are drawn from the backend's generator, like those of Burn's own modules.
    pub fn init<B: Backend>(&self, device: &B::Device) -> Result<KppcLayer<B>> {
        let seed = random::backend_seed::<B>(device);
        self.check::<B>("the layer")?;
        check_size("the layer", bytes::<B>(self.parameter_count() + self.scratch_count()), crate::memory_limit())?;
        let layer = draw(self, &mut random::generator(seed, Purpose::Weights, 0), device);
        Ok(layer.with_cut_of(self, &mut random::generator(seed, Purpose::Feedback, 0)))
    }
}

impl KppcNetworkConfig {
    /// Creates the network. W is drawn as each unit's `deviation` says, and Ψ from `N(0, 2 / (rows + columns))`. Biases
    /// start at 0, and gains at 1.
    #[inline(never)]
    pub fn init<B: Backend>(&self, device: &B::Device) -> Result<KppcNetwork<B>> {
        let config = &*self.in_effect();
        Ok(KppcNetwork::new(config.init_layers(0..config.layers.len(), device)?, config))
    }

    /// Creates only these layers of a network that is [in effect](Self::in_effect). They are those that `init` gives.
    pub(crate) fn init_layers<B: Backend>(
        &self,
        layers: Range<usize>,
        device: &B::Device,
    ) -> Result<Vec<KppcLayer<B>>> {
        self.check::<B>()?;
        self.check_skipped_images()?;
        self.check_size_of::<B>(layers.clone(), device)?;
        let layer = |index: usize| {
            let mut generator = random::generator(self.seed, Purpose::Weights, index as u64);
            with_readout(draw(&self.layers[index], &mut generator, device), self, index)
        };
        Ok(layers.map(layer).collect())
    }
}

/// Draws a layer without its cut, and so without Ψ or a readout network.
fn draw<B: Backend>(config: &KppcLayerConfig, generator: &mut Rng, device: &B::Device) -> KppcLayer<B> {
    let config = config.clone().without_cut();
    let mut values = draw_values::<B>(&config, layer_entries(&config, None), generator, device).into_iter();
    let weight = Param::from_tensor(values.next().expect("every layer has W"));
    let bias = config.unit.bias_width().and_then(|_| values.next()).map(|row| Param::from_tensor(row.squeeze_dim(0)));
    KppcLayer::new(config, weight, bias, values.collect())
}

/// The initial values of these entries of a layer.
pub(super) fn draw_values<B: Backend>(
    config: &KppcLayerConfig,
    entries: Vec<Entry>,
    generator: &mut Rng,
    device: &B::Device,
) -> Vec<Tensor<B, 2>> {
    let units: Vec<&UnitConfig> = config.all_units().collect();
    let home = compute::home::<B>(device);
    let values = entries.into_iter().map(|Entry { unit, part, dims, .. }| {
        let precision = config.precision_of(unit);
        let unit = units[unit];
        match (part, &unit.kind) {
            (Part::Precision, _) => {
                let logs = precision.expect("only a unit with a precision has this entry").logs();
                Tensor::from_data(TensorData::new(logs, dims), home)
            }
            (_, LayerKind::Module(module)) => {
                let row = match part {
                    Part::Weight => 0,
                    Part::Bias => 1,
                    _ => 2,
                };
                let mut values = module.code.as_ref().expect("the layer was checked").first_values[row].clone();
                values.resize(dims[1], 0.0);
                Tensor::from_data(TensorData::new(values, dims), home)
            }
            (Part::Weight, _) => {
                let fan_out = unit
                    .convolves()
                    .map_or(dims[1], |convolution| dims[1] / convolution.groups * convolution.window.area());
                random::normal(dims, unit.deviation.unwrap_or(glorot_deviation(dims[0], fan_out)), generator, device)
            }
            (Part::Gain | Part::Variance, _) => Tensor::ones(dims, home),
            _ => Tensor::zeros(dims, home),
        }
    });
    values.collect()
}
