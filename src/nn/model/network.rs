//! A chain of layers, as a Burn module.

use burn::{
    data::dataset::Dataset,
    module::{AutodiffModule, DisplaySettings, ModuleDisplay, ModuleMapper, Param},
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{
    KppcLayer, Metrics, ParameterMeta,
    evaluation::{self, BatchPredictor, OnPrediction},
    forward::ForwardPlan,
    module::{delegate_module, module_traits},
};
use crate::{
    Error, Result,
    batch::{Batches, Item},
    compute::{
        Matrix,
        random::{self, Purpose},
    },
    nn::config::{DirectFeedback, KppcNetworkConfig, Output, Span},
    support::error::check_shape,
};

/// A predictive-coding network: the parameters W, b and Ψ, and nothing about any batch.
///
/// Build it from a [`KppcNetworkConfig`] or [from layers](Self::from_layers), and train it with a
/// [`Trainer`](crate::pc::Trainer).
#[derive(Clone, Debug)]
pub struct KppcNetwork<B: Backend> {
    pub(super) fields: derived::KppcNetwork<B>,
    forward: ForwardPlan,
}

/// The layers, under Burn's derive. The public type wraps them, so that it can implement parts of `Module` itself.
mod derived {
    use super::*;

    #[derive(Module, Debug)]
    pub struct KppcNetwork<B: Backend> {
        pub layers: Vec<KppcLayer<B>>,
        #[module(skip)]
        pub config: KppcNetworkConfig,
    }
}

pub(super) fn glorot_deviation(fan_in: usize, fan_out: usize) -> f64 {
    (2.0 / (fan_in + fan_out) as f64).sqrt()
}

/// The initial Ψ of layer number `index`, which depends only on the seed.
pub(crate) fn first_feedback<B: Backend>(
    shape: [usize; 2],
    seed: u64,
    index: usize,
    device: &B::Device,
) -> Tensor<B, 2> {
    let mut generator = random::generator(seed, Purpose::Feedback, index as u64);
    random::normal(shape, glorot_deviation(shape[0], shape[1]), &mut generator, device)
}

/// Gives layer number `index` of a network its cut and its feedback. It keeps a Ψ or a readout network that fits.
pub(super) fn with_readout<B: Backend>(layer: KppcLayer<B>, network: &KppcNetworkConfig, index: usize) -> KppcLayer<B> {
    let mut generator = random::generator(network.seed, Purpose::Feedback, index as u64);
    let mut layer = layer.with_cut_of(&network.layers[index], &mut generator);
    let existing = layer.fields.feedback.take();
    let device = layer.weight().device();
    let learns = !layer.frozen_parts()[2];
    layer.fields.feedback = network.feedback_shape(index).map(|shape| {
        existing.filter(|feedback| feedback.dims() == shape).unwrap_or_else(|| {
            Param::from_tensor(first_feedback(shape, network.seed, index, &device)).set_require_grad(learns)
        })
    });
    layer
}

impl<B: Backend> KppcNetwork<B> {
    /// Chains separately built layers. A layer keeps a Ψ or a readout network that fits, and otherwise gets a new one.
    pub fn from_layers(layers: Vec<KppcLayer<B>>, direct: DirectFeedback, output: Output) -> Result<Self> {
        let configs = layers.iter().map(|layer| layer.config().clone()).collect();
        let config = KppcNetworkConfig::new(configs).with_direct(direct).with_output(output).in_effect().into_owned();
        config.check::<B>()?;
        config.check_skipped_images()?;
        config.check_size::<B>(&layers[0].devices()[0])?;
        let network = Self::assemble(layers, &config);
        network.check_shapes()?;
        Ok(network)
    }

    /// Gives each layer the cut and the feedback that the configuration asks for, and chains the layers without
    /// checking them.
    pub(super) fn assemble(layers: Vec<KppcLayer<B>>, config: &KppcNetworkConfig) -> Self {
        let config = &*config.in_effect();
        Self::new(
            layers.into_iter().enumerate().map(|(index, layer)| with_readout(layer, config, index)).collect(),
            config,
        )
    }

    pub(super) fn new(layers: Vec<KppcLayer<B>>, config: &KppcNetworkConfig) -> Self {
        Self { fields: derived::KppcNetwork { layers, config: config.clone() }, forward: ForwardPlan::default() }
    }

    pub(crate) fn forward_plan(&self) -> &ForwardPlan {
        &self.forward
    }

    /// Shares the plan of another network that has the same layers.
    pub(crate) fn with_forward_plan(self, forward: ForwardPlan) -> Self {
        Self { forward, ..self }
    }

    fn values(&self) -> Vec<Tensor<B, 2>> {
        self.layers().iter().flat_map(KppcLayer::values).collect()
    }

    /// Like Burn's `load_record`, but returns an error for a record of a network with another depth, or with other
    /// sizes, activations or steps in a layer. `load_file` makes the same check.
    ///
    /// `load_record` itself cannot fail, and is what a module of yours calls for its fields. After such a record the
    /// network keeps its parameters, and its next use reports the error: as a panic in `forward` and `state_dict`,
    /// which cannot return one, and as an `Err` elsewhere.
    pub fn try_load_record(mut self, record: <Self as Module<B>>::Record) -> Result<Self> {
        let depth = self.layers().len();
        if record.layers.len() != depth {
            let requirement = format!("{depth}, as in the network");
            return Err(Error::invalid("the number of layers in the record", record.layers.len(), requirement));
        }
        let pairs = self.fields.layers.into_iter().zip(record.layers).enumerate();
        self.fields.layers =
            pairs.map(|(index, (layer, record))| layer.load_checked(record, index)).collect::<Result<_>>()?;
        Ok(self)
    }

    /// The inverse of [`parts`](Self::parts).
    #[inline(never)]
    pub(crate) fn from_parts(config: &KppcNetworkConfig, parts: Vec<(ParameterMeta, Matrix<B>)>) -> Self {
        let config = &*config.in_effect();
        let mut parts = parts.into_iter();
        let layers = config.layers.iter().enumerate().map(|(index, layer)| {
            KppcLayer::from_parts(layer.clone(), config.feedback_shape(index).is_some(), &mut parts)
        });
        Self::new(layers.collect(), config)
    }

    /// All tensors, in the order of their entries.
    #[inline(never)]
    pub(crate) fn parts(&self) -> Vec<(ParameterMeta, Matrix<B>)> {
        self.layers().iter().flat_map(KppcLayer::parts).collect()
    }

    /// Freezes these layers, as `no_grad` does. Their batch norm then uses its running statistics in training too.
    pub fn freeze(mut self, layers: impl Into<Span>) -> Result<Self> {
        for index in layers.into().resolve("layer", self.fields.layers.len())? {
            self.fields.layers[index] = self.fields.layers[index].clone().no_grad();
        }
        Ok(self)
    }

    /// The network's prediction: logits under a cross-entropy output. It uses running statistics and no dropout, and is
    /// differentiable on an autodiff backend.
    ///
    /// # Shapes
    /// `[batch, d_input]` to `[batch, d_target]`. Any other input panics, as in Burn.
    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        self.layers().iter().for_each(KppcLayer::assert_loaded);
        self.forward.run(&self.config().layers, self.values(), input)
    }

    /// The loss and accuracy of [`forward`](Self::forward) on a data set.
    pub fn evaluate<I: Item>(&self, dataset: &(impl Dataset<I> + ?Sized)) -> Result<Metrics> {
        evaluation::evaluate(self, dataset)
    }

    /// The layers, from the input up.
    pub fn layers(&self) -> &[KppcLayer<B>] {
        &self.fields.layers
    }

    /// The sizes, activations and rules.
    pub fn config(&self) -> &KppcNetworkConfig {
        &self.fields.config
    }

    pub(crate) fn device(&self) -> B::Device {
        self.layers()[0].weight().device()
    }

    pub(crate) fn check_shapes(&self) -> Result<()> {
        for (index, layer) in self.layers().iter().enumerate() {
            layer.check_shapes(index)?;
            let shapes = [self.config().feedback_shape(index), layer.feedback().map(|feedback| feedback.dims())];
            let [expected, found] = shapes.map(|shape| shape.map_or(Vec::new(), Vec::from));
            check_shape(format_args!("the feedback of layer {index}"), &expected, &found)?;
        }
        Ok(())
    }
}

impl<B: Backend> BatchPredictor<B> for KppcNetwork<B> {
    fn network_config(&self) -> &KppcNetworkConfig {
        self.config()
    }

    fn input_device(&self) -> B::Device {
        self.device()
    }

    #[inline(never)]
    fn predict_batches(&self, batches: Batches<'_, B>, on_prediction: OnPrediction<'_, B>) -> Result<()> {
        self.check_shapes()?;
        let dtype = self.layers()[0].weight().dtype();
        let mut predictor =
            self.forward.predictor(&self.config().layers, self.values(), (&self.device(), dtype), false);
        for batch in batches {
            let batch = batch?;
            on_prediction(predictor.predict(batch.inputs.cast(dtype))?, batch.targets);
        }
        Ok(())
    }
}

impl<B: Backend> Module<B> for KppcNetwork<B> {
    type Record = <derived::KppcNetwork<B> as Module<B>>::Record;

    delegate_module!();

    fn map<M: ModuleMapper<B>>(self, mapper: &mut M) -> Self {
        Self { fields: self.fields.map(mapper), ..self }
    }

    fn load_record(mut self, record: Self::Record) -> Self {
        self.clone().try_load_record(record).unwrap_or_else(|error| {
            self.fields.layers[0].refusal = Some(error);
            self
        })
    }

    fn into_record(self) -> Self::Record {
        self.fields.into_record()
    }
}

module_traits!(KppcNetwork);

impl<B: AutodiffBackend> AutodiffModule<B> for KppcNetwork<B> {
    type InnerModule = KppcNetwork<B::InnerBackend>;

    fn valid(&self) -> Self::InnerModule {
        KppcNetwork { fields: self.fields.valid(), forward: self.forward.clone() }
    }

    fn from_inner(module: Self::InnerModule) -> Self {
        Self { fields: AutodiffModule::from_inner(module.fields), forward: module.forward }
    }
}

impl<B: Backend> ModuleDisplay for KppcNetwork<B> {
    fn format(&self, _: DisplaySettings) -> String {
        let config = self.config();
        format!("KppcNetwork, direct: {}, output: {}\n{}", config.direct, config.output, config.table())
    }
}
