//! A pass of any network in training mode, ready to be run backward.

use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    individual::{Gradients, Individual, Rows, Statistics},
    tape::Tape,
};
use crate::{
    compute::{
        Activated, Buffer, Nonlinearity, graph,
        host::{self, lift, lower},
    },
    nn::{model::Trace, parameters::ParameterInfo},
};

/// A function from a network's output to the gradient of some loss by that output.
type OutputGradient<'a, B> = dyn FnMut(&Rows<B>) -> Rows<B> + 'a;

/// The forward pass of a network, in the form that suits its kind.
pub(in crate::gan) enum Prepared<'a, B: AutodiffBackend> {
    /// An `Mlp`'s pass, which is differentiated by hand.
    Taped(Tape<B::InnerBackend>),
    /// A DCGAN's pass on its plans, with the value and the slope of its last activation.
    Planned(Mutex<Trace<'a, B::InnerBackend>>, Activated<B::InnerBackend>),
    /// A user's module and its input. Burn's `backward` consumes the graph, so each backward pass runs forward again.
    Deferred(&'a Individual<B>, Rows<B>),
}

impl<'a, B: AutodiffBackend> Prepared<'a, B> {
    pub fn new(network: &'a Individual<B>, input: Rows<B>) -> Self {
        let kernels = network.kernels();
        let values = network.matrices().collect();
        match (network.architecture.mlp, &network.architecture.planned) {
            (Some(activation), _) => Self::Taped(Tape::new(kernels, activation, values, input)),
            (_, Some(planned)) => {
                let trace = planned.backprop.forward(values, input);
                let mut last = Activated::default();
                let f = Nonlinearity { function: planned.last, derivative: planned.last };
                kernels.activate(&mut last, f, &trace.output());
                Self::Planned(Mutex::new(trace), last)
            }
            _ => Self::Deferred(network, input),
        }
    }

    pub fn output(&self) -> Rows<B> {
        match self {
            Self::Taped(tape) => tape.output.clone(),
            Self::Planned(_, last) => last.value.get().clone(),
            Self::Deferred(individual, input) => graph::forward_only::<B, _>(&input.device(), || {
                let values: Vec<_> = individual.values().into_iter().map(Tensor::<B, 1>::from_inner).collect();
                let rows = Tensor::from_inner(lower(input.clone()));
                lift(individual.architecture.run(&values, rows, &individual.input_shape).rows.inner())
            }),
        }
    }

    /// The gradient of a loss by the input.
    pub fn input_gradient(&self, by_output: &mut OutputGradient<'_, B>) -> Rows<B> {
        match self {
            Self::Taped(tape) => tape.input_gradient(by_output(&tape.output)),
            Self::Planned(trace, last) => {
                lock(trace).input_gradient(by_output(last.value.get()) * last.slope.get().clone())
            }
            Self::Deferred(individual, input) => differentiate(individual, input, true, by_output)
                .0
                .remove(0)
                .take()
                .unwrap_or_else(|| input.zeros_like()),
        }
    }

    /// The gradients of a loss by the parameters, and the running statistics after the pass.
    pub fn value_gradients(&self, by_output: &mut OutputGradient<'_, B>) -> (Gradients<B>, Statistics<B>) {
        match self {
            Self::Taped(tape) => (tape.value_gradients(by_output(&tape.output)), Vec::new()),
            Self::Planned(trace, last) => {
                let gradient = by_output(last.value.get()) * last.slope.get().clone();
                let mut trace = lock(trace);
                (trace.value_gradients(gradient), trace.statistics())
            }
            Self::Deferred(individual, input) => differentiate(individual, input, false, by_output),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a user's module forward and backward by Burn's autodiff. If `by_input` is set, the one gradient that it returns is
/// that by the input. Otherwise they are those by the parameters.
fn differentiate<B: AutodiffBackend>(
    individual: &Individual<B>,
    input: &Rows<B>,
    by_input: bool,
    by_output: &mut OutputGradient<'_, B>,
) -> (Gradients<B>, Statistics<B>) {
    graph::exclusive(|| {
        let parameters = &individual.architecture.parameters;
        let leaf =
            |(value, trainable): (_, bool)| Tensor::<B, 1>::from_inner(value).set_require_grad(trainable && !by_input);
        let values: Vec<_> =
            individual.values().into_iter().zip(parameters.iter().map(|info| info.trainable)).map(leaf).collect();
        let rows = Tensor::<B, 2>::from_inner(lower(input.clone())).set_require_grad(by_input);
        let output = individual.architecture.run(&values, rows.clone(), &individual.input_shape);

        let gradient = lower(by_output(&lift(output.rows.clone().inner())));
        let found = graph::backward_from(output.rows, gradient);
        let buffer = |gradient: Option<Rows<B>>| gradient.map_or_else(Buffer::default, Buffer::from);
        let gradients = if by_input {
            vec![buffer(rows.grad(&found).map(lift))]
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
        (gradients, after.map(statistic).collect())
    })
}
