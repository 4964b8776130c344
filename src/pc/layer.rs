//! One layer's parameters.

use burn::{
    module::{Content, DisplaySettings, ModuleDisplay, Param},
    prelude::*,
    tensor::Distribution,
};

use super::{Activation, connection::Connection, memory};
use crate::{
    Result,
    error::{MEMORY_LIMIT, check_positive, check_shape, check_size},
    kernel::{self, Buffer, Matrices, Nonlinearity},
    random::{self, Generator, Purpose},
};

/// Configuration of a [`KppcLayer`].
#[derive(Config, Debug, PartialEq)]
#[non_exhaustive]
pub struct KppcLayerConfig {
    /// The width of the layer's input state.
    pub d_input: usize,
    /// The width of the state that it predicts.
    pub d_output: usize,
    /// Applied to the layer's *input*.
    #[config(default = "Activation::Linear")]
    pub activation: Activation,
    /// An activation whose derivative the local rules use instead: a straight-through estimator.
    pub derivative: Option<Activation>,
    /// Whether the layer has a bias.
    #[config(default = true)]
    pub bias: bool,
}

impl KppcLayerConfig {
    /// A layer whose weights are drawn from the backend's generator, like those of Burn's own modules.
    pub fn init<B: Backend>(&self, device: &B::Device) -> Result<KppcLayer<B>> {
        let draws = Tensor::<B, 1>::random([4], Distribution::Default, device);
        let seed = kernel::to_f64s(draws).into_iter().fold(0, |seed, draw| seed << 16 | (draw * 65_536.0) as u64);
        self.init_seeded(seed, device)
    }

    /// A layer whose weights depend on `seed` alone, on every backend.
    pub fn init_seeded<B: Backend>(&self, seed: u64, device: &B::Device) -> Result<KppcLayer<B>> {
        self.check("the layer")?;
        check_size("the layer", memory::bytes::<B>(self.parameter_count()), MEMORY_LIMIT)?;
        Ok(self.draw(&mut random::generator(seed, Purpose::Weights, 0), device))
    }

    pub(super) fn check(&self, name: &str) -> Result<()> {
        check_positive(format_args!("the input width of {name}"), self.d_input)?;
        check_positive(format_args!("the output width of {name}"), self.d_output)
    }

    pub(super) fn draw<B: Backend>(&self, generator: &mut Generator, device: &B::Device) -> KppcLayer<B> {
        KppcLayer {
            weight: Param::from_tensor(glorot(self.weight_shape(), generator, device)),
            bias: self.bias_width().map(|width| Param::from_tensor(Tensor::zeros([width], kernel::home::<B>(device)))),
            feedback: None,
            config: self.clone(),
        }
    }

    pub(super) fn weight_shape(&self) -> [usize; 2] {
        [self.d_input, self.d_output]
    }

    pub(super) fn bias_width(&self) -> Option<usize> {
        self.bias.then_some(self.d_output)
    }

    /// The values in W and b.
    pub(super) fn parameter_count(&self) -> u128 {
        let [rows, columns] = self.weight_shape();
        rows as u128 * columns as u128 + self.bias_width().unwrap_or(0) as u128
    }

    pub(super) fn nonlinearity(&self) -> Nonlinearity {
        Nonlinearity { function: self.activation, derivative: self.derivative.unwrap_or(self.activation) }
    }
}

/// Draws from `N(0, 2 / (rows + columns))`.
pub(super) fn glorot<B: Backend>(shape: [usize; 2], generator: &mut Generator, device: &B::Device) -> Tensor<B, 2> {
    random::normal(shape, (2.0 / (shape[0] + shape[1]) as f64).sqrt(), generator, device)
}

/// A Kolen-Pollack predictive-coding layer: it predicts `μ = f(z) W + b` from its input state `z`.
///
/// Inside a network, every layer but the last also holds the matrix Ψ that carries the network's
/// output error to the state that it predicts.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct KppcLayer<B: Backend> {
    pub(super) weight: Param<Tensor<B, 2>>,
    pub(super) bias: Option<Param<Tensor<B, 1>>>,
    pub(super) feedback: Option<Param<Tensor<B, 2>>>,
    #[module(skip)]
    pub(super) config: KppcLayerConfig,
}

impl<B: Backend> KppcLayer<B> {
    /// The layer's prediction. It is differentiable on an autodiff backend.
    ///
    /// # Shapes
    /// `[batch, d_input]` to `[batch, d_output]`. Any other input panics, as in Burn.
    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        super::network::forward(std::slice::from_ref(self), input)
    }

    /// The layer's configuration.
    pub fn config(&self) -> &KppcLayerConfig {
        &self.config
    }

    /// W, `[d_input, d_output]`.
    pub fn weight(&self) -> Tensor<B, 2> {
        self.weight.val()
    }

    /// b, `[d_output]`.
    pub fn bias(&self) -> Option<Tensor<B, 1>> {
        self.bias.as_ref().map(Param::val)
    }

    /// Ψ, `[d_target, d_output]`.
    pub fn feedback(&self) -> Option<Tensor<B, 2>> {
        self.feedback.as_ref().map(Param::val)
    }

    /// `f(z) W + b` on rows of any kind, with `lift` to make a stack of one from a matrix.
    pub(super) fn predict(&self, z: &Matrices<B>, lift: fn(Tensor<B, 2>) -> Matrices<B>) -> Matrices<B> {
        let weight = lift(self.weight());
        let bias = self.bias().map(|bias| lift(bias.unsqueeze()));
        let connection = Connection {
            kernels: kernel::select(weight.dtype()),
            config: &self.config,
            weight: &weight,
            bias: bias.as_ref(),
        };
        let mut prediction = Buffer::default();
        connection.predict_from_state(&mut prediction, z);
        prediction.get().clone()
    }

    /// A record or a mapper can put tensors of any shape into a module.
    pub(super) fn check_shapes(&self, index: usize) -> Result<()> {
        check_shape(format_args!("the weight of layer {index}"), &self.config.weight_shape(), &self.weight.dims())?;
        let bias = self.bias.as_ref().map(|bias| bias.dims()[0]);
        check_shape(format_args!("the bias of layer {index}"), self.config.bias_width().as_slice(), bias.as_slice())
    }
}

impl<B: Backend> ModuleDisplay for KppcLayer<B> {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        DisplaySettings::new().with_new_line_after_attribute(false).optional()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add("d_input", &self.config.d_input)
            .add("d_output", &self.config.d_output)
            .add("activation", &self.config.activation.to_string())
            .add("bias", &self.bias.is_some())
            .add("feedback", &self.feedback.is_some())
            .optional()
    }
}
