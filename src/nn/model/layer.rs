//! A layer as a Burn module.

use burn::{
    module::{AutodiffModule, Content, DisplaySettings, ModuleDisplay, Param, ParamId},
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{
    forward::ForwardPlan,
    init::draw_values,
    module::{delegate_module, is_no_grad, module_traits},
    signature,
};
use crate::{
    Error, Result,
    compute::{self, Matrix, host, random::Rng},
    nn::config::{Entry, KppcLayerConfig, LayerKind, layer_entries},
    support::error::check_shape,
};

/// The tensors, under Burn's derive. The public type wraps them, so that it can implement parts of `Module` itself.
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
/// Inside a network, a layer that ends in a hidden state also holds that state's feedback: the matrix Ψ, or a readout
/// network. After `no_grad`, on any backend, a trainer leaves it as it is.
#[derive(Clone, Debug)]
pub struct KppcLayer<B: Backend> {
    pub(super) fields: derived::KppcLayer<B>,
    config: KppcLayerConfig,
    /// Whether each tensor is frozen: W, b and Ψ, and then each of the others. A running statistic is frozen with W.
    frozen: Vec<bool>,
    forward: ForwardPlan,
    /// The error of the last `load_record`. Burn does not let that call fail, so the next use of the layer reports it.
    pub(super) refusal: Option<Error>,
}

/// A parameter's id in Burn, and whether it learns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ParameterMeta {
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

    /// Gives the layer the cut and the readout network of `config`, which otherwise describes this layer. The layer
    /// keeps a readout that fits. A new one is frozen if Ψ would be.
    pub(super) fn with_cut_of(mut self, config: &KppcLayerConfig, generator: &mut Rng) -> Self {
        if self.config.readout != config.readout {
            let own = other_entries(config).filter(|entry| !entry.is_readout).count();
            let entries: Vec<Entry> = other_entries(config).skip(own).collect();
            let is_frozen = self.frozen_parts()[2];
            let values = draw_values::<B>(config, entries.clone(), generator, &self.weight().device());
            let readout = values.into_iter().zip(&entries).map(|(value, entry)| {
                Param::from_tensor(value).set_require_grad(!is_frozen && !entry.part.is_statistic())
            });
            let others: Vec<_> = self.others().iter().take(own).cloned().chain(readout).collect();
            self.fields.others = Some(others).filter(|all| !all.is_empty());
            self.frozen.truncate(3 + own);
            self.frozen.resize(3 + own + entries.len(), is_frozen);
        }
        self.config.ends_in_state = config.ends_in_state;
        self.config.readout.clone_from(&config.readout);
        self
    }

    /// The inverse of [`parts`](Self::parts). It takes as many items from `parts` as the layer has tensors.
    pub(super) fn from_parts(
        config: KppcLayerConfig,
        has_feedback: bool,
        parts: &mut dyn Iterator<Item = (ParameterMeta, Matrix<B>)>,
    ) -> Self {
        fn param<B: Backend, const D: usize>((meta, value): (ParameterMeta, Matrix<B>)) -> Param<Tensor<B, D>> {
            let dims = value.dims();
            let value = host::reshape(value, std::array::from_fn(|axis| dims[axis + 2 - D]));
            Param::initialized(meta.id, value.set_require_grad(meta.learns))
        }
        let mut frozen = Vec::new();
        let mut next = |exists: bool| {
            let part = exists.then(|| parts.next().expect("there is a value for each entry"));
            frozen.push(part.as_ref().is_some_and(|(meta, _)| !meta.learns));
            part
        };
        let weight = next(true);
        let bias = next(config.unit.bias_width().is_some());
        let feedback = next(has_feedback);
        let other = |entry: Entry| {
            let (mut meta, value) = next(true)?;
            meta.learns &= !entry.part.is_statistic();
            Some(param((meta, value)))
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

    /// The layer's tensors in the order of their entries, each as a stack of one matrix outside any autodiff graph.
    pub(crate) fn parts(&self) -> Vec<(ParameterMeta, Matrix<B>)> {
        let fields = &self.fields;
        let basic = [
            Some((fields.weight.id, host::detached(fields.weight.val()))),
            fields.bias.as_ref().map(|bias| (bias.id, host::reshape(bias.val(), [1, bias.dims()[0]]))),
            fields.feedback.as_ref().map(|feedback| (feedback.id, host::detached(feedback.val()))),
        ];
        basic
            .into_iter()
            .chain(self.others().iter().map(|other| Some((other.id, host::detached(other.val())))))
            .zip(self.frozen_parts())
            .filter_map(|(part, frozen)| part.map(|(id, value)| (ParameterMeta { id, learns: !frozen }, value)))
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

    /// The bias b, if the layer has one.
    pub fn bias(&self) -> Option<Tensor<B, 1>> {
        self.fields.bias.as_ref().map(Param::val)
    }

    /// The feedback matrix Ψ, `[d_target, d_output]`, if the layer has one.
    ///
    /// The primed rule averages a convolution's output down to a coarse grid, and Ψ then has a column for each value of
    /// that grid.
    pub fn feedback(&self) -> Option<Tensor<B, 2>> {
        self.fields.feedback.as_ref().map(Param::val)
    }

    /// All tensors but those of the readout, in the order of their entries, and in their autodiff graph.
    pub(in crate::nn) fn values(&self) -> Vec<Tensor<B, 2>> {
        let mut values: Vec<_> = [self.weight()].into_iter().chain(self.bias().map(Tensor::unsqueeze)).collect();
        if !self.others().is_empty() {
            for (other, entry) in
                self.others().iter().zip(other_entries(&self.config).filter(|entry| !entry.is_readout))
            {
                values.push(if entry.part.is_statistic() { compute::untracked(other.val()) } else { other.val() });
            }
        }
        values
    }

    /// Like Burn's `load_record`, but returns an error for a record of a layer with other sizes, activations or steps.
    ///
    /// `load_record` itself cannot fail. After such a record the layer keeps its parameters, and its next use reports
    /// the error.
    pub fn try_load_record(self, record: <Self as Module<B>>::Record) -> Result<Self> {
        self.load_checked(record, 0)
    }

    /// [`try_load_record`](Self::try_load_record) for the layer with this number.
    pub(super) fn load_checked(mut self, mut record: <Self as Module<B>>::Record, index: usize) -> Result<Self> {
        let mut others = record.others.take().unwrap_or_default();
        let recorded = signature::take_and_check(&mut others, &self.config, index)?;
        let in_readout = |config: &KppcLayerConfig| other_entries(config).filter(|entry| entry.is_readout).count();
        let readout = others.split_off(others.len().saturating_sub(recorded.as_ref().map_or(0, in_readout)));
        // A readout belongs to the rule, so a layer keeps its own if the record has none that fits.
        if recorded.is_some_and(|recorded| recorded.readout == self.config.readout) {
            others.extend(readout);
        } else {
            others.extend_from_slice(&self.others()[self.others().len().saturating_sub(in_readout(&self.config))..]);
        }
        let what = format_args!("the list of further tensors in layer {index} of the record");
        check_shape(what, &[self.others().len()], &[others.len()])?;
        let what = format_args!("the list of biases in layer {index} of the record");
        check_shape(what, &[self.fields.bias.iter().len()], &[record.bias.iter().len()])?;
        record.others = Some(others).filter(|others| !others.is_empty());
        // The same holds for Ψ.
        let recorded = record.feedback.take();
        record.feedback = self
            .fields
            .feedback
            .clone()
            .map(|feedback| recorded.filter(|recorded| recorded.dims() == feedback.dims()).unwrap_or(feedback));
        self.fields = self.fields.load_record(record);
        self.refusal = None;
        self.check_shapes(index)?;
        Ok(self)
    }

    pub(super) fn assert_loaded(&self) {
        if let Some(refusal) = &self.refusal {
            panic!("{refusal}");
        }
    }

    /// Checks the tensors against the configuration, since a record or a mapper can put any shape into a module.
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
        for (entry, other) in expected.iter().zip(self.others()) {
            check_shape(format_args!("the `{}` of layer {index}", entry.name), &entry.dims, &other.dims())?;
        }
        Ok(())
    }

    /// Whether each tensor is frozen now. A tensor that requires its gradient again is no longer frozen.
    pub(super) fn frozen_parts(&self) -> Vec<bool> {
        let bias = self.bias().map(|bias| bias.is_require_grad());
        let feedback = self.feedback().map(|feedback| feedback.is_require_grad());
        let tracked = [Some(self.weight().is_require_grad()), bias, feedback];
        let mut frozen: Vec<bool> = (0..3).map(|part| self.frozen[part] && tracked[part] != Some(true)).collect();
        for ((other, entry), &flag) in self.others().iter().zip(other_entries(&self.config)).zip(&self.frozen[3..]) {
            frozen.push(if entry.part.is_statistic() { frozen[0] } else { flag && !other.val().is_require_grad() });
        }
        frozen
    }
}

/// The entries of all tensors except the first unit's W, b and Ψ.
pub(super) fn other_entries(config: &KppcLayerConfig) -> impl Iterator<Item = Entry> + use<> {
    layer_entries(config, None).into_iter().filter(|entry| !entry.is_basic())
}

/// This is written out because Burn's derive would lose `no_grad`. Without autodiff a tensor cannot record that it is
/// frozen, and with autodiff a tensor that a mapper has computed looks frozen when it is not.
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
        let weight = weight.set_require_grad(!frozen[0]);
        let bias = bias.map(|bias| bias.set_require_grad(!frozen[1]));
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
