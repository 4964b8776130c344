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

/// From an output to the gradient of some loss by it.
pub(in crate::gan) type Seed<'a, B> = dyn FnMut(&Rows<B>) -> Rows<B> + 'a;

pub(in crate::gan) enum Prepared<'a, B: AutodiffBackend> {
    Taped(Tape<B::InnerBackend>),
    /// With what its last activation gave.
    Planned(Mutex<Trace<'a, B::InnerBackend>>, Activated<B::InnerBackend>),
    /// Burn keeps no graph, so each backward pass needs a forward pass of its own.
    Deferred(&'a Individual<B>, Rows<B>),
}

impl<'a, B: AutodiffBackend> Prepared<'a, B> {
    pub fn new(network: &'a Individual<B>, input: Rows<B>) -> Self {
        let (kernels, values) = (network.kernels(), network.matrices().collect());
        match (network.architecture.mlp, &network.architecture.planned) {
            (Some(activation), _) => Self::Taped(Tape::new(kernels, activation, values, input)),
            (_, Some(planned)) => {
                let (trace, mut last) = (planned.backprop.forward(values, input), Activated::default());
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
                lift(
                    individual
                        .architecture
                        .run(&values, Tensor::from_inner(lower(input.clone())), &individual.input_shape)
                        .rows
                        .inner(),
                )
            }),
        }
    }

    pub fn input_gradient(&self, seed: &mut Seed<'_, B>) -> Rows<B> {
        match self {
            Self::Taped(tape) => tape.input_gradient(seed(&tape.output)),
            Self::Planned(trace, last) => lock(trace).input_gradient(seed(last.value.get()) * last.slope.get().clone()),
            Self::Deferred(individual, input) => {
                differentiate(individual, input, true, seed).0.remove(0).take().unwrap_or_else(|| input.zeros_like())
            }
        }
    }

    pub fn value_gradients(&self, seed: &mut Seed<'_, B>) -> (Gradients<B>, Statistics<B>) {
        match self {
            Self::Taped(tape) => (tape.value_gradients(seed(&tape.output)), Vec::new()),
            Self::Planned(trace, last) => {
                let (gradient, mut trace) = (seed(last.value.get()) * last.slope.get().clone(), lock(trace));
                (trace.value_gradients(gradient), trace.statistics())
            }
            Self::Deferred(individual, input) => differentiate(individual, input, false, seed),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The gradient of the input alone, or those of the values, by Burn's autodiff.
fn differentiate<B: AutodiffBackend>(
    individual: &Individual<B>,
    input: &Rows<B>,
    by_input: bool,
    seed: &mut Seed<'_, B>,
) -> (Gradients<B>, Statistics<B>) {
    graph::exclusive(|| {
        let parameters = &individual.architecture.parameters;
        let leaf =
            |(value, trainable): (_, bool)| Tensor::<B, 1>::from_inner(value).set_require_grad(trainable && !by_input);
        let values: Vec<_> =
            individual.values().into_iter().zip(parameters.iter().map(|info| info.trainable)).map(leaf).collect();
        let rows = Tensor::<B, 2>::from_inner(lower(input.clone())).set_require_grad(by_input);
        let pass = individual.architecture.run(&values, rows.clone(), &individual.input_shape);

        let gradient = lower(seed(&lift(pass.rows.clone().inner())));
        let found = graph::backward_from(pass.rows, gradient);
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
        let after = pass.values.into_iter().flatten().zip(parameters).zip(individual.matrices());
        (gradients, after.map(statistic).collect())
    })
}
