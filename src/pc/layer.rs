//! One layer's parameters.

use burn::{
    module::{Content, DisplaySettings, ModuleDisplay, Param},
    prelude::*,
};

use super::{KppcLayerConfig, LayerKind};
use crate::{Result, error::check_shape};

/// A Kolen-Pollack predictive-coding layer: it predicts `μ = f(z) W + b` from its input state `z`, or
/// does the same by a convolution or a wrapped module.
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
    /// `[batch, d_input]` to `[batch, d_output]`. Any other input panics, as in Burn, and so does a skip
    /// from below the layer's own input.
    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        super::network::forward(std::slice::from_ref(self), input)
    }

    /// The layer's configuration.
    pub fn config(&self) -> &KppcLayerConfig {
        &self.config
    }

    /// W, in the shape that its [`LayerKind`] gives.
    pub fn weight(&self) -> Tensor<B, 2> {
        self.weight.val()
    }

    /// b, likewise.
    pub fn bias(&self) -> Option<Tensor<B, 1>> {
        self.bias.as_ref().map(Param::val)
    }

    /// Ψ, `[d_target, d_output]`.
    pub fn feedback(&self) -> Option<Tensor<B, 2>> {
        self.feedback.as_ref().map(Param::val)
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
        let kind = match &self.config.kind {
            LayerKind::Dense => "dense",
            LayerKind::Convolution(_) => "convolution",
            LayerKind::Module(module) => module.name(),
        };
        content
            .add("kind", &kind.to_string())
            .add("d_input", &self.config.d_input)
            .add("d_output", &self.config.d_output)
            .add("activation", &self.config.activation.to_string())
            .add("bias", &self.bias.is_some())
            .add("feedback", &self.feedback.is_some())
            .optional()
    }
}
