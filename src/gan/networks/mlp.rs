//! A multi-layer perceptron that serves as generator and as discriminator.

use burn::{module::Param, nn::Linear, prelude::*};

use super::roles::{ConditionalDiscriminator, ConditionalGenerator, Discriminator, Generator};
use crate::{
    Error, Result,
    compute::{
        Activation, Buffer, Kernels, Portable,
        random::{self, Purpose},
    },
    support::{
        config::config,
        error::{check_positive, check_rate, check_size},
    },
};

config! {
    /// Configuration of an [`Mlp`].
    #[derive(Debug)]
    pub struct MlpConfig {
        /// The widths, from the input to the output.
        pub sizes: Vec<usize>,
    } defaults {
        /// The activation between the layers. The output has none.
        pub activation: Activation = Activation::LeakyRelu,
        /// Scales the first layer's weights, and the spread of its biases. A large value lets a
        /// discriminator see fine detail in few dimensions from the start.
        pub input_gain: f64 = 1.0,
        /// Decides the first parameters.
        pub seed: u64 = 0,
    }
}

impl MlpConfig {
    /// A perceptron with weights from `N(0, 1 / d_input)`, and zero biases above the first layer.
    pub fn init<B: Backend>(&self, device: &B::Device) -> Result<Mlp<B>> {
        if self.sizes.len() < 2 {
            return Err(Error::invalid("the number of sizes", self.sizes.len(), "at least 2"));
        }
        (0..).zip(&self.sizes).try_for_each(|(index, &size)| check_positive(format_args!("size {index}"), size))?;
        check_rate("the input gain", self.input_gain)?;
        let weights = self
            .sizes
            .windows(2)
            .fold(0u64, |sum, pair| sum.saturating_add((pair[0] as u64).saturating_mul(pair[1] as u64)));
        check_size("the perceptron", weights.saturating_mul(size_of::<B::FloatElem>() as u64), crate::memory_limit())?;

        let layer = |(index, pair): (u64, &[usize])| {
            let mut rng = random::generator(self.seed, Purpose::Weights, index);
            let (gain, spread) = if index == 0 { (self.input_gain, 0.5 * self.input_gain) } else { (1.0, 0.0) };
            let weight = random::normal([pair[0], pair[1]], gain / (pair[0] as f64).sqrt(), &mut rng, device);
            let bias = random::normal([pair[1]], spread, &mut rng, device);
            Linear { weight: Param::from_tensor(weight), bias: Some(Param::from_tensor(bias)) }
        };
        Ok(Mlp { layers: (0..).zip(self.sizes.windows(2)).map(layer).collect(), activation: self.activation })
    }
}

/// Linear layers with an activation between them. In a GAN it runs as native layers, which is
/// several times faster than autodiff on a CPU. It takes a condition as the last columns of its input.
#[derive(Module, Debug)]
pub struct Mlp<B: Backend> {
    layers: Vec<Linear<B>>,
    #[module(skip)]
    activation: Activation,
}

impl<B: Backend> Mlp<B> {
    /// Maps `[rows, sizes[0]]` to `[rows, sizes[last]]`.
    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        self.layers[1..].iter().fold(self.layers[0].forward(input), |z, layer| {
            let mut activated = Buffer::default();
            Portable.apply(&mut activated, self.activation, &z);
            layer.forward(activated.into_tensor())
        })
    }

    /// The widths, from the input to the output.
    pub(super) fn sizes(&self) -> Vec<usize> {
        let outputs = self.layers.iter().map(|layer| layer.weight.dims()[1]);
        [self.layers[0].weight.dims()[0]].into_iter().chain(outputs).collect()
    }

    pub(super) fn activation(&self) -> Activation {
        self.activation
    }
}

impl<B: Backend> Generator<B, 2> for Mlp<B> {
    fn d_noise(&self) -> usize {
        self.layers[0].weight.dims()[0]
    }

    fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, 2> {
        self.forward(noise)
    }
}

impl<B: Backend> Discriminator<B, 2> for Mlp<B> {
    fn discriminate(&self, samples: Tensor<B, 2>) -> Tensor<B, 2> {
        self.forward(samples)
    }

    fn rows_are_independent(&self) -> bool {
        true
    }
}

impl<B: Backend> ConditionalGenerator<B, 2> for Mlp<B> {
    fn generate_given(&self, noise: Tensor<B, 2>, conditions: Tensor<B, 2>) -> Tensor<B, 2> {
        self.forward(Tensor::cat(vec![noise, conditions], 1))
    }
}

impl<B: Backend> ConditionalDiscriminator<B, 2> for Mlp<B> {
    fn discriminate_given(&self, samples: Tensor<B, 2>, conditions: Tensor<B, 2>) -> Tensor<B, 2> {
        self.forward(Tensor::cat(vec![samples, conditions], 1))
    }

    fn rows_are_independent_given(&self) -> bool {
        true
    }
}
