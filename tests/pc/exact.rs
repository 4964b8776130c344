//! The independent truth: a network in Burn's own operations and autodiff, in f64.

use backburn::{
    Activation,
    pc::{Convolution, KppcNetwork, KppcNetworkConfig, LayerKind, Output, Pooling, StateDict},
};
use burn::{
    backend::{Autodiff, Flex},
    prelude::*,
    tensor::{
        activation as nn, module,
        ops::{ConvOptions, ConvTransposeOptions},
    },
};

use crate::common::*;

/// Its tensors are made as f64 by `leaf`.
pub type Exact = Autodiff<Flex>;

pub fn leaf<const D: usize>(data: TensorData) -> Tensor<Exact, D> {
    Tensor::from_data(data, (&Default::default(), burn::tensor::DType::F64)).require_grad()
}

pub fn activate<const D: usize>(activation: Activation, z: Tensor<Exact, D>) -> Tensor<Exact, D> {
    match activation {
        Activation::Linear => z,
        Activation::Relu => nn::relu(z),
        Activation::LeakyRelu => nn::leaky_relu(z, 0.01),
        Activation::Gelu => crate::common::exact_gelu(z),
        Activation::Sigmoid => ((z / 2.0).tanh() + 1.0) / 2.0,
        Activation::ElliottSigmoid => z.clone() * (z.abs() + 1.0).powf_scalar(-1.0) / 2.0 + 0.5,
        Activation::Tanh => z.tanh(),
        Activation::HardTanh => z.clamp(-1.0, 1.0),
        Activation::Silu => z.clone() * activate(Activation::Sigmoid, z),
        Activation::Mish => z.clone() * activate(Activation::Softplus, z).tanh(),
        Activation::Elu => (z.clone().exp() - 1.0).mask_where(z.clone().greater_elem(0.0), z),
        Activation::Softplus => (z.exp() + 1.0).log(),
        _ => unreachable!(),
    }
}

pub fn loss(output: Output, prediction: Tensor<Exact, 2>, target: Tensor<Exact, 2>) -> Tensor<Exact, 1> {
    match output {
        Output::Squared => (target - prediction).square().sum() / 2.0,
        _ => -(target * nn::log_softmax(prediction, 1)).sum(),
    }
}

fn convolve(shape: &Convolution, rows: Tensor<Exact, 2>, weight: Tensor<Exact, 2>) -> Tensor<Exact, 4> {
    let ([channels, height, width], window) = (shape.input, shape.window);
    let images = rows.clone().reshape([rows.dims()[0], channels, height, width]);
    let [first, second] = if shape.transposed { [channels, shape.channels] } else { [shape.channels, channels] };
    let kernel = weight.transpose().reshape([first, second / shape.groups, window.size[0], window.size[1]]);
    let (stride, padding, dilation, groups) = (window.stride, window.padding, shape.dilation, shape.groups);
    let full = if shape.transposed {
        let options = ConvTransposeOptions::new(stride, padding, shape.output_padding, dilation, groups);
        module::conv_transpose2d(images, kernel, None, options)
    } else {
        module::conv2d(images, kernel, None, ConvOptions::new(stride, padding, dilation, groups))
    };
    match shape.pooling {
        Some(Pooling::Max(pool)) => module::max_pool2d(full, pool.size, pool.stride, pool.padding, [1, 1], false),
        Some(Pooling::Average(pool)) => module::avg_pool2d(full, pool.size, pool.stride, pool.padding, true, false),
        _ => full,
    }
}

pub struct Reference {
    config: KppcNetworkConfig,
    weights: Vec<Tensor<Exact, 2>>,
    biases: Vec<Option<Tensor<Exact, 1>>>,
}

impl Reference {
    pub fn new(network: &KppcNetwork<B>) -> Self {
        Self {
            config: network.config().clone(),
            weights: network.layers().iter().map(|layer| leaf(layer.weight().into_data())).collect(),
            biases: network.layers().iter().map(|layer| layer.bias().map(|bias| leaf(bias.into_data()))).collect(),
        }
    }

    pub fn predict(&self, layer: usize, states: &[Tensor<Exact, 2>]) -> Tensor<Exact, 2> {
        let (own, bias) = (&self.config.layers[layer], self.biases[layer].iter().cloned());
        let (input, weight) =
            (activate(own.unit.activation, states[layer].clone()), self.weights[layer].clone() * own.unit.scale);
        let prediction = match &own.unit.kind {
            LayerKind::Convolution(shape) => {
                bias.fold(convolve(shape, input, weight), |sum, bias| sum + bias.reshape([1, -1, 1, 1])).flatten(1, 3)
            }
            _ => bias.fold(input.matmul(weight), |sum, bias| sum + bias.unsqueeze()),
        };
        own.skip.iter().fold(prediction, |sum, skip| sum + states[layer + 1 - skip].clone())
    }

    /// All states of a forward pass.
    pub fn forward(&self, input: Tensor<Exact, 2>) -> Vec<Tensor<Exact, 2>> {
        let mut states = vec![input];
        (0..self.weights.len()).for_each(|layer| states.push(self.predict(layer, &states)));
        states
    }

    /// The gradients of W and b, by name.
    pub fn gradients(&self, found: &<Exact as burn::tensor::backend::AutodiffBackend>::Gradients) -> StateDict {
        let mut named = StateDict::new();
        for (layer, (weight, bias)) in self.weights.iter().zip(&self.biases).enumerate() {
            named.extend(weight.grad(found).map(|gradient| (format!("layers.{layer}.weight"), gradient.into_data())));
            let gradient = bias.as_ref().and_then(|bias| bias.grad(found));
            named.extend(gradient.map(|gradient| (format!("layers.{layer}.bias"), gradient.into_data())));
        }
        named
    }

    /// Backprop's gradients of the mean loss.
    pub fn backprop(&self, (input, target): &(Tensor<B, 2>, Tensor<B, 2>)) -> StateDict {
        let output = self.forward(leaf(input.to_data())).pop().unwrap();
        self.gradients(&(loss(self.config.output, output, leaf(target.to_data())) / input.dims()[0] as f64).backward())
    }
}

/// The largest relative distance between a tensor of `expected` and that of `found`.
pub fn distance(found: &StateDict, expected: &StateDict) -> f64 {
    let relative = |(name, data): (&String, &TensorData)| {
        let pairs = numbers(&found[name]).into_iter().zip(numbers(data));
        let [off, size] =
            pairs.fold([0.0; 2], |[off, size], (own, true_)| [off + (own - true_).powi(2), size + true_ * true_]);
        (off / size).sqrt()
    };
    expected.iter().map(relative).max_by(f64::total_cmp).unwrap()
}

/// `before − after`, which under SGD at rate 1 is the gradient.
pub fn descent(before: &StateDict, after: &StateDict) -> StateDict {
    let moved = |(name, data): (&String, &TensorData)| {
        let steps = numbers(data).into_iter().zip(numbers(&after[name])).map(|(before, after)| before - after);
        (name.clone(), TensorData::new(steps.collect(), data.shape.clone()))
    };
    before.iter().map(moved).collect()
}
