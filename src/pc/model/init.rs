//! How layers and networks get their first parameters.

use burn::{module::Param, prelude::*, tensor::Distribution};

use super::{KppcLayer, KppcNetwork, memory, network::glorot_deviation};
use crate::{
    Result,
    error::{MEMORY_LIMIT, check_size},
    kernel,
    pc::config::{KppcLayerConfig, KppcNetworkConfig, LayerKind},
    random::{self, Purpose, Rng},
};

impl KppcLayerConfig {
    /// A layer whose weights are drawn from the backend's generator, like those of Burn's own modules.
    pub fn init<B: Backend>(&self, device: &B::Device) -> Result<KppcLayer<B>> {
        let draws = Tensor::<B, 1>::random([4], Distribution::Default, device);
        let seed = kernel::to_f64s(draws).into_iter().fold(0, |seed, draw| seed << 16 | (draw * 65_536.0) as u64);
        self.init_seeded(seed, device)
    }

    /// A layer whose weights depend on `seed` alone, on every backend.
    pub fn init_seeded<B: Backend>(&self, seed: u64, device: &B::Device) -> Result<KppcLayer<B>> {
        self.check::<B>("the layer")?;
        check_size("the layer", memory::bytes::<B>(self.parameter_count() + self.scratch_count()), MEMORY_LIMIT)?;
        Ok(draw(self, &mut random::generator(seed, Purpose::Weights, 0), device))
    }
}

impl KppcNetworkConfig {
    /// A network with W as its layers say, Ψ from `N(0, 2 / (rows + columns))`, and zero biases.
    #[inline(never)]
    pub fn init<B: Backend>(&self, device: &B::Device) -> Result<KppcNetwork<B>> {
        self.check::<B>().and_then(|()| self.check_skipped_images()).and_then(|()| self.check_memory::<B>(1))?;
        let layer = |(index, layer): (u64, &KppcLayerConfig)| {
            draw(layer, &mut random::generator(self.seed, Purpose::Weights, index), device)
        };
        Ok(KppcNetwork::assemble((0..).zip(&self.layers).map(layer).collect(), self))
    }
}

fn draw<B: Backend>(config: &KppcLayerConfig, generator: &mut Rng, device: &B::Device) -> KppcLayer<B> {
    let ([rows, columns], home) = (config.weight_shape(), kernel::home::<B>(device));
    let mut glorot = |fan_out: usize| {
        let deviation = config.deviation.unwrap_or(glorot_deviation(rows, fan_out));
        let zeros = config.bias_width().map(|width| Tensor::zeros([width], home));
        (random::normal([rows, columns], deviation, generator, device), zeros)
    };
    let (weight, bias) = match &config.kind {
        LayerKind::Dense => glorot(columns),
        LayerKind::Convolution(convolution) => glorot(columns * convolution.window.area()),
        LayerKind::Module(module) => {
            let [mut weight, bias] = module.code.as_ref().expect("the layer was checked").first_values.clone();
            weight.resize(columns, 0.0);
            let bias = module.bias_width().map(|width| Tensor::from_data(TensorData::new(bias, [width]), home));
            (Tensor::from_data(TensorData::new(weight, [rows, columns]), home), bias)
        }
    };
    KppcLayer::new(config.clone(), Param::from_tensor(weight), bias.map(Param::from_tensor))
}

impl<B: Backend> KppcNetwork<B> {
    /// The same network with new parameters: those that its configuration gives with this seed.
    pub fn reinitialize(&self, seed: u64) -> Result<Self> {
        self.config().clone().with_seed(seed).init(&self.device())
    }
}
