//! The trainer's own copy of the parameters, in which a run of equal layers is one tensor.

use std::ops::Range;

use burn::{
    module::{Param, ParamId},
    prelude::*,
};

use super::{
    KppcLayer, KppcLayerConfig,
    connection::{Connection, Point},
    optimizer::Parameter,
};
use crate::kernel::host::{lift, lower};
use crate::kernel::{Buffer, Kernels, Matrices, host};

/// Layers `layers` of a network, which all have one configuration. Often it is a single layer.
#[derive(Clone, Debug)]
pub(super) struct Stack<B: Backend> {
    pub layers: Range<usize>,
    pub config: KppcLayerConfig,
    pub weight: Parameter<B>,
    pub bias: Option<Parameter<B>>,
    pub feedback: Option<Parameter<B>>,
    /// Counts changes of W and b, so that what was computed from them can tell that it is stale.
    pub version: u64,
}

/// What Burn knows a layer's W, b and Ψ by, and whether it tracks their gradients.
pub(super) type Identity = [(ParamId, bool); 3];

pub(super) fn identity<B: Backend>(layer: &KppcLayer<B>) -> Identity {
    fn of<B: Backend, const D: usize>(parameter: Option<&Param<Tensor<B, D>>>) -> (ParamId, bool) {
        parameter.map_or((ParamId::from(0), false), |parameter| {
            (parameter.id, parameter.is_require_grad() || !B::ad_enabled(&parameter.device()))
        })
    }
    [of(Some(&layer.weight)), of(layer.bias.as_ref()), of(layer.feedback.as_ref())]
}

impl<B: Backend> Stack<B> {
    pub fn new(index: usize, layer: &KppcLayer<B>) -> Self {
        let parameter = |value: Tensor<B, 2>| Parameter { value: lift(value).into(), ..Parameter::default() };
        Self {
            layers: index..index + 1,
            config: layer.config.clone(),
            weight: parameter(layer.weight()),
            bias: layer.bias.as_ref().map(|bias| parameter(host::reshape(bias.val(), [1, bias.dims()[0]]))),
            feedback: layer.feedback().map(parameter),
            version: 0,
        }
    }

    /// Layer `index` of the network, as a module.
    pub fn layer(&self, index: usize, [weight, bias, feedback]: Identity) -> KppcLayer<B> {
        fn param<B: Backend, const D: usize>(
            (id, tracked): (ParamId, bool),
            value: Tensor<B, D>,
        ) -> Param<Tensor<B, D>> {
            // Only a lazy parameter remembers, on a backend without autodiff, that `from_inner` is to track it.
            let (device, shape) = (value.device(), value.shape());
            let parameter = Param::uninitialized(
                id,
                move |_, tracked| value.clone().set_require_grad(tracked),
                device,
                tracked,
                shape,
            );
            parameter.val();
            parameter
        }
        let matrix = |parameter: &Parameter<B>| lower(member(parameter.value.get(), index - self.layers.start));
        let vector = |row: Tensor<B, 2>| host::reshape(row.clone(), [row.dims()[1]]);
        KppcLayer {
            weight: param(weight, matrix(&self.weight)),
            bias: self.bias.as_ref().map(|parameter| param(bias, vector(matrix(parameter)))),
            feedback: self.feedback.as_ref().map(|parameter| param(feedback, matrix(parameter))),
            config: self.config.clone(),
        }
    }

    pub fn connection<'a>(&'a self, kernels: &'a dyn Kernels<B>) -> Connection<'a, B> {
        let bias = self.bias.as_ref().map(|bias| bias.value.get());
        Connection { kernels, config: &self.config, weight: self.weight.value.get(), bias }
    }

    /// Gives `work` the connection of the stack's layer number `offset`.
    pub fn with_member<T>(
        &self,
        kernels: &dyn Kernels<B>,
        offset: usize,
        work: impl FnOnce(&Connection<'_, B>) -> T,
    ) -> T {
        let whole = self.connection(kernels);
        let (weight, bias) = (member(whole.weight, offset), whole.bias.map(|bias| member(bias, offset)));
        work(&Connection { weight: &weight, bias: bias.as_ref(), ..whole })
    }

    /// Writes the gradient of W, and perhaps that of b, for this error times `factor`.
    pub fn take_gradients(
        &mut self,
        kernels: &dyn Kernels<B>,
        factor: f64,
        at: &Point<'_, B>,
        error: &Matrices<B>,
        with_bias: bool,
    ) {
        let (bias, bias_gradient) = self.bias.as_mut().map(|bias| (bias.value.get(), &mut bias.gradient)).unzip();
        let connection = Connection { kernels, config: &self.config, weight: self.weight.value.get(), bias };
        connection.gradients(&mut self.weight.gradient, bias_gradient.filter(|_| with_bias), factor, at, error);
    }

    /// The group of states that this stack, which is number `group`, adds to its prediction.
    pub fn skipped(&self, group: usize) -> Option<usize> {
        self.config.skip.map(|skip| group + 1 - skip)
    }

    /// W, b and Ψ, as far as they exist.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter<B>> {
        [Some(&self.weight), self.bias.as_ref(), self.feedback.as_ref()].into_iter().flatten()
    }

    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter<B>> {
        [Some(&mut self.weight), self.bias.as_mut(), self.feedback.as_mut()].into_iter().flatten()
    }

    /// Layer `index` of the network as a stack of its own, with its optimiser state.
    pub fn single(&self, index: usize) -> Self {
        let mut single = Self { layers: index..index + 1, ..self.clone() };
        for parameter in single.parameters_mut() {
            parameter.gradient = Buffer::default();
            parameter.lasting().into_iter().for_each(|buffer| *buffer = member_of(buffer, index - self.layers.start));
        }
        single
    }

    /// One stack from consecutive ones, whose optimisers have made equally many updates.
    pub fn join(kernels: &dyn Kernels<B>, mut parts: Vec<Self>) -> Self {
        let mut joined = Self { layers: parts[0].layers.start..parts[parts.len() - 1].layers.end, ..parts[0].clone() };
        if parts.len() == 1 {
            return joined;
        }
        for (role, parameter) in joined.parameters_mut().enumerate() {
            let mut own: Vec<_> = parts.iter_mut().filter_map(|part| part.parameters_mut().nth(role)).collect();
            if own.iter().any(|part| part.moments.first.peek().is_some()) {
                own.iter_mut().for_each(|part| part.start_moments(kernels));
            }
            for (slot, buffer) in parameter.lasting().into_iter().enumerate() {
                let members: Vec<_> = own.iter_mut().filter_map(|part| part.lasting()[slot].take()).collect();
                if !members.is_empty() {
                    buffer.set(Tensor::cat(members, 0));
                }
            }
        }
        joined
    }
}

/// Members `range` of a stack of matrices.
pub(super) fn members<B: Backend>(stack: &Matrices<B>, range: Range<usize>) -> Matrices<B> {
    if range.len() == stack.dims()[0] { stack.clone() } else { stack.clone().narrow(0, range.start, range.len()) }
}

pub(super) fn member<B: Backend>(stack: &Matrices<B>, index: usize) -> Matrices<B> {
    members(stack, index..index + 1)
}

pub(super) fn member_of<B: Backend>(buffer: &Buffer<B>, index: usize) -> Buffer<B> {
    buffer
        .peek()
        .filter(|stack| index < stack.dims()[0])
        .map_or_else(Buffer::default, |stack| member(stack, index).into())
}
