//! One layer's parameters.

use burn::{
    module::{AutodiffModule, Content, DisplaySettings, ModuleDisplay, Param, ParamId},
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::forward;
use crate::{
    Result,
    compute::{self, Matrices, host},
    nn::config::{Entry, KppcLayerConfig, LayerKind, layer_entries},
    support::error::check_shape,
};

mod derived {
    use super::*;

    #[derive(Module, Debug)]
    pub struct KppcLayer<B: Backend> {
        pub weight: Param<Tensor<B, 2>>,
        pub bias: Option<Param<Tensor<B, 1>>>,
        pub feedback: Option<Param<Tensor<B, 2>>>,
        /// In the order of their entries. A record of a layer without any is as it was before they existed.
        pub others: Option<Vec<Param<Tensor<B, 2>>>>,
    }
}

/// A Kolen-Pollack predictive-coding layer: it predicts `μ = f(z) W + b` from its input state `z`, or
/// does the same by a convolution or a wrapped module.
///
/// Inside a network, every layer but the last also holds the matrix Ψ that carries the network's
/// output error to the state that it predicts. After `no_grad`, on any backend, a trainer leaves it as it is.
#[derive(Clone, Debug)]
pub struct KppcLayer<B: Backend> {
    pub(super) fields: derived::KppcLayer<B>,
    config: KppcLayerConfig,
    /// For W, b and Ψ, and then for each of the other tensors. A running statistic is frozen with W.
    frozen: Vec<bool>,
}

/// What Burn knows a parameter by, and whether it learns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub id: ParamId,
    pub learns: bool,
}

impl<B: Backend> KppcLayer<B> {
    pub(super) fn new(
        config: KppcLayerConfig,
        weight: Param<Tensor<B, 2>>,
        bias: Option<Param<Tensor<B, 1>>>,
        others: Vec<Tensor<B, 2>>,
    ) -> Self {
        let is_untracked = |weight: Tensor<B, 2>| B::ad_enabled(&weight.device()) && !weight.is_require_grad();
        let frozen = vec![is_untracked(weight.val()); 3 + others.len()];
        let other = |(value, entry): (Tensor<B, 2>, Entry)| {
            Param::from_tensor(value).set_require_grad(!entry.part.is_statistic())
        };
        let others: Vec<_> = others.into_iter().zip(other_entries(&config)).map(other).collect();
        let fields =
            derived::KppcLayer { weight, bias, feedback: None, others: Some(others).filter(|all| !all.is_empty()) };
        Self { fields, config, frozen }
    }

    /// The inverse of [`parts`](Self::parts). It takes as many as the layer has.
    pub(super) fn from_parts(
        config: KppcLayerConfig,
        has_feedback: bool,
        parts: &mut dyn Iterator<Item = (Identity, Matrices<B>)>,
    ) -> Self {
        fn param<B: Backend, const D: usize>((identity, value): (Identity, Matrices<B>)) -> Param<Tensor<B, D>> {
            let dims = value.dims();
            let value = host::reshape(value, std::array::from_fn(|axis| dims[axis + 3 - D]));
            Param::initialized(identity.id, value.set_require_grad(identity.learns))
        }
        let mut frozen = Vec::new();
        let mut next = |exists: bool| {
            let part = exists.then(|| parts.next().expect("there is a value for each entry"));
            frozen.push(part.as_ref().is_some_and(|(identity, _)| !identity.learns));
            part
        };
        let (weight, bias, feedback) = (next(true), next(config.bias_width().is_some()), next(has_feedback));
        let other = |entry: Entry| {
            next(true).map(|(own, value)| {
                param((Identity { learns: own.learns && !entry.part.is_statistic(), ..own }, value))
            })
        };
        let others: Vec<_> = other_entries(&config).filter_map(other).collect();
        let fields = derived::KppcLayer {
            weight: param(weight.expect("every layer has W")),
            bias: bias.map(param),
            feedback: feedback.map(param),
            others: Some(others).filter(|all| !all.is_empty()),
        };
        Self { fields, config, frozen }
    }

    /// Its tensors in the order of their entries, each as a stack of one matrix outside any graph.
    pub(crate) fn parts(&self) -> Vec<(Identity, Matrices<B>)> {
        let own = &self.fields;
        let basic = [
            Some((own.weight.id, host::lift(own.weight.val()))),
            own.bias.as_ref().map(|bias| (bias.id, host::reshape(bias.val(), [1, 1, bias.dims()[0]]))),
            own.feedback.as_ref().map(|feedback| (feedback.id, host::lift(feedback.val()))),
        ];
        basic
            .into_iter()
            .chain(self.others().iter().map(|other| Some((other.id, host::lift(other.val())))))
            .zip(self.frozen_parts())
            .filter_map(|(part, frozen)| part.map(|(id, value)| (Identity { id, learns: !frozen }, value)))
            .collect()
    }

    pub(super) fn others(&self) -> &[Param<Tensor<B, 2>>] {
        self.fields.others.as_deref().unwrap_or_default()
    }

    /// The layer's prediction in inference, by running statistics and without dropout. It is differentiable on an
    /// autodiff backend.
    ///
    /// # Shapes
    /// `[batch, d_input]` to `[batch, d_output]`. Any other input panics, as in Burn, and so does a skip
    /// from below the layer's own input.
    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        forward::forward(vec![self.applied()], input)
    }

    /// The layer's configuration.
    pub fn config(&self) -> &KppcLayerConfig {
        &self.config
    }

    /// W, in the shape that its [`LayerKind`] gives.
    pub fn weight(&self) -> Tensor<B, 2> {
        self.fields.weight.val()
    }

    /// b, likewise.
    pub fn bias(&self) -> Option<Tensor<B, 1>> {
        self.fields.bias.as_ref().map(Param::val)
    }

    /// Ψ, `[d_target, d_output]`. Under the primed rule, that of a convolution has a column for each value of its readout's grid.
    pub fn feedback(&self) -> Option<Tensor<B, 2>> {
        self.fields.feedback.as_ref().map(Param::val)
    }

    pub(in crate::nn) fn applied(&self) -> forward::Applied<B> {
        let other = |(other, entry): (&Param<Tensor<B, 2>>, Entry)| {
            if entry.part.is_statistic() { compute::untracked(other.val()) } else { other.val() }
        };
        let basic = [self.weight()].into_iter().chain(self.bias().map(Tensor::unsqueeze));
        (self.config.clone(), basic.chain(self.others().iter().zip(other_entries(&self.config)).map(other)).collect())
    }

    /// A record or a mapper can put tensors of any shape into a module.
    pub(in crate::nn) fn check_shapes(&self, index: usize) -> Result<()> {
        check_shape(format_args!("the weight of layer {index}"), &self.config().weight_shape(), &self.weight().dims())?;
        let bias = self.bias().map(|bias| bias.dims()[0]);
        check_shape(format_args!("the bias of layer {index}"), self.config().bias_width().as_slice(), bias.as_slice())?;
        let expected: Vec<Entry> = other_entries(&self.config).collect();
        check_shape(
            format_args!("the list of further tensors of layer {index}"),
            &[expected.len()],
            &[self.others().len()],
        )?;
        expected.iter().zip(self.others()).try_for_each(|(entry, other)| {
            check_shape(format_args!("the `{}` of layer {index}", entry.name), &entry.dims, &other.dims())
        })
    }

    /// A tensor that has been made to ask for its gradient again has thawed.
    pub(super) fn frozen_parts(&self) -> Vec<bool> {
        let bias = self.bias().map(|bias| bias.is_require_grad());
        let tracked = [Some(self.weight().is_require_grad()), bias, self.feedback().map(|own| own.is_require_grad())];
        let mut frozen: Vec<bool> = (0..3).map(|part| self.frozen[part] && tracked[part] != Some(true)).collect();
        for ((other, entry), &flag) in self.others().iter().zip(other_entries(&self.config)).zip(&self.frozen[3..]) {
            frozen.push(if entry.part.is_statistic() { frozen[0] } else { flag && !other.val().is_require_grad() });
        }
        frozen
    }
}

/// Those of all tensors but the layer's own W, b and Ψ.
pub(super) fn other_entries(config: &KppcLayerConfig) -> impl Iterator<Item = Entry> + use<> {
    layer_entries(config, None).into_iter().filter(|entry| !entry.is_basic())
}

/// Burn's derive would lose `no_grad`: without autodiff a tensor cannot say it, and with autodiff one that a mapper has
/// computed says it wrongly.
impl<B: Backend> Module<B> for KppcLayer<B> {
    type Record = <derived::KppcLayer<B> as Module<B>>::Record;

    fn collect_devices(&self, devices: Vec<B::Device>) -> Vec<B::Device> {
        self.fields.collect_devices(devices)
    }

    fn fork(self, device: &B::Device) -> Self {
        Self { fields: self.fields.fork(device), ..self }
    }

    fn to_device(self, device: &B::Device) -> Self {
        Self { fields: self.fields.to_device(device), ..self }
    }

    fn visit<V: burn::module::ModuleVisitor<B>>(&self, visitor: &mut V) {
        self.fields.visit(visitor)
    }

    fn map<M: burn::module::ModuleMapper<B>>(self, mapper: &mut M) -> Self {
        // `no_grad`, on this layer or on any module around it, arrives as a mapper that is declared inside it.
        let freezes = std::any::type_name::<M>().contains("::no_grad::");
        Self {
            fields: self.fields.map(mapper),
            frozen: self.frozen.iter().map(|&frozen| frozen || freezes).collect(),
            ..self
        }
    }

    fn load_record(self, record: Self::Record) -> Self {
        Self { fields: self.fields.load_record(record), ..self }
    }

    fn into_record(self) -> Self::Record {
        self.fields.into_record()
    }
}

impl<B: burn::tensor::backend::AutodiffBackend> burn::module::HasAutodiffModule<B> for KppcLayer<B::InnerBackend> {
    type TrainModule = KppcLayer<B>;
}

impl<B: Backend> burn::module::ModuleDisplayDefault for KppcLayer<B> {
    fn content(&self, content: burn::module::Content) -> Option<burn::module::Content> {
        self.fields.content(content)
    }

    fn num_params(&self) -> usize {
        Module::num_params(self)
    }
}

impl<B: Backend> std::fmt::Display for KppcLayer<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&burn::module::ModuleDisplay::format(self, Default::default()))
    }
}

impl<B: AutodiffBackend> AutodiffModule<B> for KppcLayer<B> {
    type InnerModule = KppcLayer<B::InnerBackend>;

    fn valid(&self) -> Self::InnerModule {
        KppcLayer { fields: self.fields.valid(), config: self.config.clone(), frozen: self.frozen_parts() }
    }

    fn from_inner(KppcLayer { fields, config, frozen }: Self::InnerModule) -> Self {
        let derived::KppcLayer { weight, bias, feedback, others } = derived::KppcLayer::<B>::from_inner(fields);
        let (weight, bias) = (weight.set_require_grad(!frozen[0]), bias.map(|bias| bias.set_require_grad(!frozen[1])));
        let feedback = feedback.map(|feedback| feedback.set_require_grad(!frozen[2]));
        let learns =
            other_entries(&config).zip(&frozen[3..]).map(|(entry, frozen)| !frozen && !entry.part.is_statistic());
        let others = others
            .map(|all| all.into_iter().zip(learns).map(|(other, learns)| other.set_require_grad(learns)).collect());
        Self { fields: derived::KppcLayer { weight, bias, feedback, others }, config, frozen }
    }
}

impl<B: Backend> ModuleDisplay for KppcLayer<B> {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        DisplaySettings::new().with_new_line_after_attribute(false).optional()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let config = self.config();
        let kind = match &config.kind {
            LayerKind::Dense => "dense",
            LayerKind::Convolution(_) => "convolution",
            LayerKind::Module(module) => &module.name,
        };
        content
            .add("kind", &kind.to_string())
            .add("d_input", &config.d_input)
            .add("d_output", &config.d_output)
            .add("activation", &config.activation.to_string())
            .add("bias", &self.fields.bias.is_some())
            .add("feedback", &self.fields.feedback.is_some())
            .optional()
    }
}
