//! A pass of any network in training mode, ready to be run backward.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    individual::{Gradients, Individual, Rows, Statistics},
    planned::Planned,
};
use crate::{
    compute::{
        Activated, Buffer, Nonlinearity, graph,
        host::{self, detached},
    },
    nn::{model::Trace, parameters::ParameterInfo},
};

/// A function from a network's output to the gradient of some loss by that output.
type OutputGradient<'a, B> = dyn FnMut(&Rows<B>) -> Rows<B> + 'a;

/// What a backward pass gives one network.
pub(in crate::gan) struct Update<B: AutodiffBackend> {
    pub gradients: Gradients<B>,
    /// The network's running statistics after the pass.
    pub statistics: Statistics<B>,
}

/// The forward pass of a network, in the form that suits its kind.
pub(in crate::gan) enum Prepared<'a, B: AutodiffBackend> {
    Planned(Box<PlannedPass<'a, B>>),
    /// A user's module and its input. Burn's `backward` consumes the graph, so each backward pass runs forward again.
    Deferred(&'a Individual<B>, Rows<B>),
}

pub(in crate::gan) struct PlannedPass<'a, B: AutodiffBackend> {
    planned: &'a Planned,
    trace: Trace<'a, B::InnerBackend>,
    /// The output, and the slope of the activation after the last layer if there is one.
    last: Activated<B::InnerBackend>,
}

impl<B: AutodiffBackend> PlannedPass<'_, B> {
    /// The gradient of a loss by the last layer's output.
    fn error(&self, by_output: &mut OutputGradient<'_, B>) -> Rows<B> {
        let gradient = by_output(self.last.value.get());
        self.planned.side_by_side(match self.last.slope.peek() {
            Some(slope) => gradient * slope.clone(),
            None => gradient,
        })
    }
}

impl<'a, B: AutodiffBackend> Prepared<'a, B> {
    pub fn new(network: &'a Individual<B>, input: Rows<B>) -> Self {
        let Some(planned) = network.planned() else { return Self::Deferred(network, input) };
        let trace = planned.backprop.forward(network.matrices().collect(), planned.input(input));
        let (output, mut last) = (planned.in_turn(trace.output()), Activated::default());
        match planned.last_activation() {
            Some(function) => {
                network.kernels().activate(&mut last, Nonlinearity { function, derivative: function }, &output)
            }
            None => last.value.set(output),
        }
        Self::Planned(Box::new(PlannedPass { planned, trace, last }))
    }

    /// The output in inference mode. A perceptron has no other mode, so it runs on its plan.
    pub fn infer(network: &'a Individual<B>, input: Rows<B>) -> Rows<B> {
        if network.is_mlp() { Self::new(network, input).output() } else { network.infer_as_module(input) }
    }

    pub fn output(&self) -> Rows<B> {
        match self {
            Self::Planned(pass) => pass.last.value.get().clone(),
            Self::Deferred(individual, input) => graph::forward_only::<B, _>(&input.device(), || {
                let values: Vec<_> = individual.values().into_iter().map(Tensor::<B, 1>::from_inner).collect();
                let rows = Tensor::from_inner(input.clone());
                detached(individual.architecture.run(&values, rows, &individual.input_shape).rows.inner())
            }),
        }
    }

    /// The gradient of a loss by the first `width` columns of the input. Any others hold a condition.
    pub fn input_gradient(&mut self, width: usize, by_output: &mut OutputGradient<'_, B>) -> Rows<B> {
        let gradient = match self {
            Self::Planned(pass) => {
                let error = pass.error(by_output);
                pass.planned.in_turn(pass.trace.input_gradient(error))
            }
            Self::Deferred(individual, input) => {
                let mut found = differentiate(individual, input, true, by_output).gradients;
                found[0].take().unwrap_or_else(|| input.zeros_like())
            }
        };
        if gradient.dims()[1] > width { gradient.narrow(1, 0, width) } else { gradient }
    }

    /// The gradients of a loss by the parameters, and the running statistics after the pass.
    pub fn update(&mut self, by_output: &mut OutputGradient<'_, B>) -> Update<B> {
        match self {
            Self::Planned(pass) => {
                let error = pass.error(by_output);
                Update { gradients: pass.trace.value_gradients(error), statistics: pass.trace.statistics() }
            }
            Self::Deferred(individual, input) => differentiate(individual, input, false, by_output),
        }
    }
}

/// Runs a user's module forward and backward by Burn's autodiff. If `by_input` is set, the one gradient that it returns is
/// that by the input. Otherwise they are those by the parameters.
fn differentiate<B: AutodiffBackend>(
    individual: &Individual<B>,
    input: &Rows<B>,
    by_input: bool,
    by_output: &mut OutputGradient<'_, B>,
) -> Update<B> {
    graph::exclusive(|| {
        let parameters = &individual.architecture.parameters;
        let leaf =
            |(value, trainable): (_, bool)| Tensor::<B, 1>::from_inner(value).set_require_grad(trainable && !by_input);
        let values: Vec<_> =
            individual.values().into_iter().zip(parameters.iter().map(|info| info.trainable)).map(leaf).collect();
        let rows = Tensor::<B, 2>::from_inner(input.clone()).set_require_grad(by_input);
        let output = individual.architecture.run(&values, rows.clone(), &individual.input_shape);

        let gradient = by_output(&detached(output.rows.clone().inner()));
        let found = graph::backward_from(output.rows, gradient);
        let buffer = |gradient: Option<Rows<B>>| gradient.map_or_else(Buffer::default, Buffer::from);
        let gradients = if by_input {
            vec![buffer(rows.grad(&found).map(detached))]
        } else {
            let shaped = |(value, like): (&Tensor<B, 1>, Rows<B>)| {
                value.grad(&found).map(|gradient| host::reshape(gradient, like.dims()))
            };
            values.iter().zip(individual.matrices()).map(shaped).map(buffer).collect()
        };
        let statistic = |((value, info), like): ((Tensor<B, 1>, &ParameterInfo), Rows<B>)| {
            buffer((!info.trainable).then(|| host::reshape(value.inner(), like.dims())))
        };
        let after = output.values.into_iter().flatten().zip(parameters).zip(individual.matrices());
        Update { gradients, statistics: after.map(statistic).collect() }
    })
}
