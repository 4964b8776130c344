//! A chain of layers, as a Burn module.

use burn::{
    module::{Content, ModuleDisplay, Param},
    prelude::*,
    tensor::DType,
};

use super::{DirectFeedback, KppcLayer, KppcNetworkConfig, LayerKind, Output, connection::Connection};
use crate::{
    Result,
    error::check_shape,
    kernel::{
        self, Kernels, Matrices,
        host::{lift, lower},
    },
    random::{self, Purpose},
};

/// A predictive-coding network: the parameters W, b and Ψ, and nothing about any batch.
///
/// Build it from a [`KppcNetworkConfig`] or [from layers](Self::from_layers), and train it with a
/// [`Trainer`](super::Trainer).
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct KppcNetwork<B: Backend> {
    pub(super) layers: Vec<KppcLayer<B>>,
    #[module(skip)]
    pub(super) config: KppcNetworkConfig,
}

impl<B: Backend> KppcNetwork<B> {
    /// Chains separately built layers. A layer keeps a Ψ that fits, and otherwise gets a new one.
    pub fn from_layers(layers: Vec<KppcLayer<B>>, direct: DirectFeedback, output: Output) -> Result<Self> {
        let configs = layers.iter().map(|layer| layer.config.clone()).collect();
        let config = KppcNetworkConfig::new(configs).with_direct(direct).with_output(output);
        config.check::<B>()?;
        let network = Self::assemble(layers, &config);
        network.check_shapes()?;
        Ok(network)
    }

    pub(super) fn assemble(mut layers: Vec<KppcLayer<B>>, config: &KppcNetworkConfig) -> Self {
        for (index, layer) in layers.iter_mut().enumerate() {
            let own = layer.feedback.take();
            layer.feedback = config.feedback_shape(index).map(|shape| {
                own.filter(|feedback| feedback.dims() == shape).unwrap_or_else(|| {
                    let mut generator = random::generator(config.seed, Purpose::Feedback, index as u64);
                    let deviation = super::layer_config::glorot_deviation(shape[0], shape[1]);
                    Param::from_tensor(random::normal(shape, deviation, &mut generator, &layer.weight.device()))
                })
            });
        }
        Self { layers, config: config.clone() }
    }

    /// The network's prediction: logits under a cross-entropy output. It is differentiable on an
    /// autodiff backend.
    ///
    /// # Shapes
    /// `[batch, d_input]` to `[batch, d_target]`. Any other input panics, as in Burn.
    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        forward(&self.layers, input)
    }

    /// The same network with new parameters: those that its configuration gives with this seed.
    pub fn reinitialize(&self, seed: u64) -> Result<Self> {
        self.config.clone().with_seed(seed).init(&self.device())
    }

    /// The layers, from the input up.
    pub fn layers(&self) -> &[KppcLayer<B>] {
        &self.layers
    }

    /// The sizes, activations and rules.
    pub fn config(&self) -> &KppcNetworkConfig {
        &self.config
    }

    /// `forward` outside any graph, on an input that is known to fit.
    pub(super) fn infer(&self, input: Tensor<B, 2>) -> Matrices<B> {
        chain(&self.layers, input, lift)
    }

    pub(super) fn device(&self) -> B::Device {
        self.layers[0].weight.device()
    }

    pub(super) fn check_shapes(&self) -> Result<()> {
        for (index, layer) in self.layers.iter().enumerate() {
            layer.check_shapes(index)?;
            let shapes = [self.config.feedback_shape(index), layer.feedback.as_ref().map(|feedback| feedback.dims())];
            let [expected, found] = shapes.map(|shape| shape.map_or(Vec::new(), Vec::from));
            check_shape(format_args!("the feedback of layer {index}"), &expected, &found)?;
        }
        Ok(())
    }
}

pub(super) fn forward<B: Backend>(layers: &[KppcLayer<B>], input: Tensor<B, 2>) -> Tensor<B, 2> {
    let [rows, width] = input.dims();
    let (d_input, d_output) = (layers[0].config.d_input, layers[layers.len() - 1].config.d_output);
    if let Err(error) = check_shape("the input of `forward`", &[rows, d_input], &[rows, width]) {
        panic!("{error}");
    }
    if rows == 0 {
        return Tensor::zeros([0, d_output], (&input.device(), input.dtype()));
    }
    if B::ad_enabled(&input.device()) {
        // The tuned kernels work outside the graph.
        kernel::with_portable_kernels(|| chain(layers, input, Tensor::unsqueeze)).reshape([rows, d_output])
    } else {
        lower(chain(layers, input, lift))
    }
}

fn chain<B: Backend>(
    layers: &[KppcLayer<B>],
    input: Tensor<B, 2>,
    lift: fn(Tensor<B, 2>) -> Matrices<B>,
) -> Matrices<B> {
    let kernels = kernels_for::<B>(has_modules(layers), input.dtype());
    let reach = layers.iter().filter_map(|layer| layer.config.skip).max().unwrap_or(1);
    kernel::on_workers(kernels, || {
        // The latest state first, and only as many as a skip can need.
        let mut states = std::collections::VecDeque::from([lift(input)]);
        for layer in layers {
            let (weight, bias) = (lift(layer.weight()), layer.bias().map(|bias| lift(bias.unsqueeze())));
            let connection = Connection { kernels, config: &layer.config, weight: &weight, bias: bias.as_ref() };
            let skipped = layer.config.skip.map(|skip| states.get(skip - 1).expect("a skip starts within the layers"));
            states.push_front(connection.predict_from_state(&states[0], skipped));
            states.truncate(reach);
        }
        states.swap_remove_back(0).expect("there is a layer")
    })
}

pub(super) fn has_modules<B: Backend>(layers: &[KppcLayer<B>]) -> bool {
    layers.iter().any(|layer| matches!(layer.config.kind, LayerKind::Module(_)))
}

/// Wrapped modules call Burn's autodiff, so their networks run one layer at a time.
pub(super) fn kernels_for<B: Backend>(has_modules: bool, dtype: DType) -> &'static dyn Kernels<B> {
    if has_modules { kernel::select_in_turn(dtype) } else { kernel::select(dtype) }
}

impl<B: Backend> ModuleDisplay for KppcNetwork<B> {
    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add("direct", &self.config.direct.to_string())
            .add("output", &self.config.output.to_string())
            .add("layers", &self.layers)
            .optional()
    }
}
