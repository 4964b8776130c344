//! One layer's parameters.

use burn::{
    module::{AutodiffModule, Content, DisplaySettings, ModuleDisplay, Param, ParamId},
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{
    forward::ForwardPlan,
    module::{delegate_module, is_no_grad, module_traits},
    signature,
};
use crate::{
    Error, Result,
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
        /// All further tensors, in the order of their entries. A record ends this list with the layer's signature.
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
    forward: ForwardPlan,
    /// Why the last `load_record` was refused. Burn gives that no way to fail, so the next use of the layer does.
    pub(super) refusal: Option<Error>,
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
        Self { fields, config, frozen, forward: ForwardPlan::default(), refusal: None }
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
        let (weight, bias, feedback) = (next(true), next(config.unit.bias_width().is_some()), next(has_feedback));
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
        Self { fields, config, frozen, forward: ForwardPlan::default(), refusal: None }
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
        self.assert_loaded();
        self.forward.run(std::slice::from_ref(&self.config), self.values(), input)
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

    /// All tensors but Ψ, in the order of their entries, and in their autodiff graph.
    pub(in crate::nn) fn values(&self) -> Vec<Tensor<B, 2>> {
        let mut values: Vec<_> = [self.weight()].into_iter().chain(self.bias().map(Tensor::unsqueeze)).collect();
        if !self.others().is_empty() {
            for (other, entry) in self.others().iter().zip(other_entries(&self.config)) {
                values.push(if entry.part.is_statistic() { compute::untracked(other.val()) } else { other.val() });
            }
        }
        values
    }

    /// Burn's `load_record`, but a record of a layer with other sizes, activations or steps is an error.
    ///
    /// After `load_record` itself has met such a record, the layer keeps its parameters, and its next use is that error.
    pub fn try_load_record(self, record: <Self as Module<B>>::Record) -> Result<Self> {
        self.load_checked(record, 0)
    }

    /// [`try_load_record`](Self::try_load_record) for the layer with this number.
    pub(super) fn load_checked(mut self, mut record: <Self as Module<B>>::Record, index: usize) -> Result<Self> {
        let mut others = record.others.take().unwrap_or_default();
        signature::take_and_check(&mut others, &self.config, index)?;
        let what = format_args!("the list of further tensors in layer {index} of the record");
        check_shape(what, &[self.others().len()], &[others.len()])?;
        let what = format_args!("the list of biases in layer {index} of the record");
        check_shape(what, &[self.fields.bias.iter().len()], &[record.bias.iter().len()])?;
        record.others = Some(others).filter(|others| !others.is_empty());
        // Ψ belongs to the rule, so a layer keeps its own if the record has none that fits.
        let recorded = record.feedback.take();
        record.feedback = self
            .fields
            .feedback
            .clone()
            .map(|feedback| recorded.filter(|recorded| recorded.dims() == feedback.dims()).unwrap_or(feedback));
        (self.fields, self.refusal) = (self.fields.load_record(record), None);
        self.check_shapes(index).map(|()| self)
    }

    pub(super) fn assert_loaded(&self) {
        if let Some(refusal) = &self.refusal {
            panic!("{refusal}");
        }
    }

    /// A record or a mapper can put tensors of any shape into a module.
    pub(in crate::nn) fn check_shapes(&self, index: usize) -> Result<()> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        check_shape(
            format_args!("the weight of layer {index}"),
            &self.config().unit.weight_shape(),
            &self.weight().dims(),
        )?;
        let bias = self.bias().map(|bias| bias.dims()[0]);
        check_shape(
            format_args!("the bias of layer {index}"),
            self.config().unit.bias_width().as_slice(),
            bias.as_slice(),
        )?;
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

    delegate_module!();

    fn map<M: burn::module::ModuleMapper<B>>(mut self, mapper: &mut M) -> Self {
        if is_no_grad::<B, M>() {
            self.frozen.fill(true);
        }
        Self { fields: self.fields.map(mapper), ..self }
    }

    fn load_record(self, record: Self::Record) -> Self {
        self.clone().try_load_record(record).unwrap_or_else(|error| Self { refusal: Some(error), ..self })
    }

    fn into_record(self) -> Self::Record {
        let signature = signature::write(&self.config, &self.weight().device());
        let mut record = self.fields.into_record();
        record.others.get_or_insert_default().push(signature);
        record
    }
}

module_traits!(KppcLayer);

impl<B: AutodiffBackend> AutodiffModule<B> for KppcLayer<B> {
    type InnerModule = KppcLayer<B::InnerBackend>;

    fn valid(&self) -> Self::InnerModule {
        KppcLayer {
            fields: self.fields.valid(),
            config: self.config.clone(),
            frozen: self.frozen_parts(),
            forward: self.forward.clone(),
            refusal: self.refusal.clone(),
        }
    }

    fn from_inner(KppcLayer { fields, config, frozen, forward, refusal }: Self::InnerModule) -> Self {
        let derived::KppcLayer { weight, bias, feedback, others } = derived::KppcLayer::<B>::from_inner(fields);
        let (weight, bias) = (weight.set_require_grad(!frozen[0]), bias.map(|bias| bias.set_require_grad(!frozen[1])));
        let feedback = feedback.map(|feedback| feedback.set_require_grad(!frozen[2]));
        let learns =
            other_entries(&config).zip(&frozen[3..]).map(|(entry, frozen)| !frozen && !entry.part.is_statistic());
        let others = others
            .map(|all| all.into_iter().zip(learns).map(|(other, learns)| other.set_require_grad(learns)).collect());
        Self { fields: derived::KppcLayer { weight, bias, feedback, others }, config, frozen, forward, refusal }
    }
}

impl<B: Backend> ModuleDisplay for KppcLayer<B> {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        DisplaySettings::new().with_new_line_after_attribute(false).optional()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let config = self.config();
        let kind = match &config.unit.kind {
            LayerKind::Dense => "dense",
            LayerKind::Convolution(_) => "convolution",
            LayerKind::Module(module) => &module.name,
        };
        content
            .add("kind", &kind.to_string())
            .add("d_input", &config.d_input())
            .add("d_output", &config.d_output())
            .add("activation", &config.unit.activation.to_string())
            .add("bias", &self.fields.bias.is_some())
            .add("feedback", &self.fields.feedback.is_some())
            .optional()
    }
}
