//! A network as evolution holds it: plain tensors with their optimiser's state, outside any graph.

use std::sync::Arc;

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    architecture::Architecture,
    optimizer::{Optimizer, State},
    tape::Tape,
};
use crate::{
    Result,
    checkpoint::Tensors,
    error::check_shape,
    graph,
    kernel::{
        self, Buffer, Kernels, Matrices,
        host::{self, lift, lower},
    },
    optimizer::Parameter,
};

/// Rows of samples, logits or noise, as a stack of one.
pub(super) type Rows<B> = Matrices<<B as AutodiffBackend>::InnerBackend>;
/// One for each value. Those of running statistics are empty.
pub(super) type Gradients<B> = Vec<Buffer<<B as AutodiffBackend>::InnerBackend>>;

#[derive(Clone)]
pub(super) struct Individual<B: AutodiffBackend> {
    pub architecture: Arc<Architecture>,
    /// The index of the first member that it descends from.
    pub founder: usize,
    /// The shape of one row of the input.
    pub input_shape: Vec<usize>,
    /// Kernels never change a tensor that is shared, so a clone is a true copy.
    parameters: Vec<(Parameter<B::InnerBackend>, State)>,
}

impl<B: AutodiffBackend> Individual<B> {
    pub fn new(architecture: Arc<Architecture>, input_shape: Vec<usize>, values: Vec<Tensor<B, 1>>) -> Self {
        let parameter = |(value, gene): (Tensor<B, 1>, &crate::genes::Gene)| {
            let columns = gene.shape[gene.shape.len() - 1];
            (
                Parameter {
                    value: host::reshape(value.inner(), [1, gene.size() / columns.max(1), columns]).into(),
                    ..Parameter::default()
                },
                None,
            )
        };
        Self {
            parameters: values.into_iter().zip(&architecture.genes).map(parameter).collect(),
            founder: 0,
            architecture,
            input_shape,
        }
    }

    pub fn kernels(&self) -> &'static dyn Kernels<B::InnerBackend> {
        kernel::select(self.parameters[0].0.value.get().dtype())
    }

    fn matrices(&self) -> impl Iterator<Item = Rows<B>> {
        self.parameters.iter().map(|(parameter, _)| parameter.value.get().clone())
    }

    pub fn values(&self) -> Vec<Tensor<B::InnerBackend, 1>> {
        self.matrices().zip(&self.architecture.genes).map(|(value, gene)| host::reshape(value, [gene.size()])).collect()
    }

    pub fn is_finite(&self) -> bool {
        norm(self.kernels(), &self.matrices().map(Buffer::from).collect::<Vec<_>>()).is_finite()
    }

    /// The output in inference mode.
    pub fn infer(&self, input: Rows<B>) -> Rows<B> {
        match self.prepare(input) {
            Prepared::Taped(tape) => tape.output,
            Prepared::Deferred(_, input) => {
                lift(self.architecture.run(&self.values(), lower(input), &self.input_shape).rows)
            }
        }
    }

    /// A pass in training mode, ready to be run backward.
    pub fn prepare(&self, input: Rows<B>) -> Prepared<'_, B> {
        match self.architecture.mlp {
            Some(activation) => {
                Prepared::Taped(Tape::new(self.kernels(), activation, self.matrices().collect(), input))
            }
            None => Prepared::Deferred(self, input),
        }
    }

    /// Takes one optimiser step, and the running statistics of the pass that gave the gradients.
    pub fn descend(&mut self, optimizer: &Optimizer<B::InnerBackend>, scale: f64, gradients: Gradients<B>) {
        let kernels = self.kernels();
        for (((parameter, state), gene), mut gradient) in
            self.parameters.iter_mut().zip(&self.architecture.genes).zip(gradients)
        {
            match (gradient.take(), &optimizer.custom) {
                (None, _) => {}
                (Some(gradient), Some(custom)) => parameter
                    .value
                    .update(|value| custom.step(scale * optimizer.config.rate, &gene.shape, value, gradient, state)),
                (Some(gradient), None) => {
                    let decay = if gene.shape.len() > 1 { optimizer.config.decay } else { 0.0 };
                    parameter.descend(kernels, &optimizer.config.with_decay(decay), scale, &gradient);
                }
            }
        }
    }

    /// Stores the values under `name.0`, `name.1` and so on, with this optimiser's state if one is
    /// given. Returns the updates that each one's moments have seen.
    pub fn put(
        &self,
        tensors: &mut Tensors,
        name: &str,
        optimizer: Option<&Optimizer<B::InnerBackend>>,
    ) -> Result<Vec<u64>> {
        let mut updates = Vec::new();
        for (index, ((parameter, state), gene)) in self.parameters.iter().zip(&self.architecture.genes).enumerate() {
            let kept = Parameter { updates: optimizer.map_or(0, |_| parameter.updates), ..parameter.clone() };
            tensors.put_parameter(&format!("{name}.{index}"), &kept, &gene.shape)?;
            updates.push(kept.updates);
            if let Some(custom) = optimizer.and_then(|optimizer| optimizer.custom.as_ref()) {
                custom
                    .encode(state)?
                    .into_iter()
                    .for_each(|bytes| tensors.put_bytes(format!("{name}.{index}.state"), bytes));
            }
        }
        Ok(updates)
    }

    /// The inverse of [`put`](Self::put).
    pub fn take(
        &mut self,
        tensors: &mut Tensors,
        name: &str,
        updates: &[u64],
        optimizer: &Optimizer<B::InnerBackend>,
    ) -> Result<()> {
        check_shape(format_args!("the list of updates of `{name}`"), &[self.parameters.len()], &[updates.len()])?;
        for (index, ((parameter, state), gene)) in self.parameters.iter_mut().zip(&self.architecture.genes).enumerate()
        {
            let (device, dtype) = (parameter.value.get().device(), parameter.value.get().dtype());
            *parameter =
                tensors.take_parameter(&format!("{name}.{index}"), &gene.shape, updates[index], (&device, dtype))?;
            let stored = optimizer
                .custom
                .as_ref()
                .and_then(|custom| Some((custom, tensors.0.remove(&format!("{name}.{index}.state"))?)));
            *state = stored.map_or(Ok(None), |(custom, data)| custom.decode(data.as_bytes(), &device))?;
        }
        Ok(())
    }

    pub fn keep_statistics(&mut self, statistics: Statistics<B>) {
        for (((parameter, _), gene), value) in
            self.parameters.iter_mut().zip(&self.architecture.genes).zip(statistics.0)
        {
            if !gene.trainable {
                parameter.value.update(|old| host::reshape(value, old.dims()));
            }
        }
    }
}

/// The values after a pass in training mode. Until they are kept, the pass has changed nothing.
pub(super) struct Statistics<B: AutodiffBackend>(Vec<Tensor<B::InnerBackend, 1>>);

/// From an output to the gradient of some loss by it.
pub(super) type Seed<'a, B> = dyn FnMut(&Rows<B>) -> Rows<B> + 'a;

pub(super) enum Prepared<'a, B: AutodiffBackend> {
    Taped(Tape<B::InnerBackend>),
    /// Burn keeps no graph, so each backward pass needs a forward pass of its own.
    Deferred(&'a Individual<B>, Rows<B>),
}

impl<B: AutodiffBackend> Prepared<'_, B> {
    pub fn output(&self) -> Rows<B> {
        match self {
            Self::Taped(tape) => tape.output.clone(),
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
            Self::Deferred(individual, input) => {
                differentiate(individual, input, true, seed).0.remove(0).take().unwrap_or_else(|| input.zeros_like())
            }
        }
    }

    pub fn value_gradients(&self, seed: &mut Seed<'_, B>) -> (Gradients<B>, Statistics<B>) {
        match self {
            Self::Taped(tape) => (tape.value_gradients(seed(&tape.output)), Statistics(Vec::new())),
            Self::Deferred(individual, input) => differentiate(individual, input, false, seed),
        }
    }
}

/// The gradient of the input alone, or those of the values, by Burn's autodiff.
fn differentiate<B: AutodiffBackend>(
    individual: &Individual<B>,
    input: &Rows<B>,
    by_input: bool,
    seed: &mut Seed<'_, B>,
) -> (Gradients<B>, Statistics<B>) {
    graph::exclusive(|| {
        let genes = &individual.architecture.genes;
        let leaf =
            |(value, trainable): (_, bool)| Tensor::<B, 1>::from_inner(value).set_require_grad(trainable && !by_input);
        let values: Vec<_> =
            individual.values().into_iter().zip(genes.iter().map(|gene| gene.trainable)).map(leaf).collect();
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
        (gradients, Statistics(pass.values.into_iter().flatten().map(Tensor::inner).collect()))
    })
}

/// `sum ← sum + other`
pub(super) fn accumulate<I: Backend>(kernels: &dyn Kernels<I>, sum: &mut [Buffer<I>], other: &[Buffer<I>]) {
    for (sum, other) in sum.iter_mut().zip(other) {
        match (sum.peek(), other.peek()) {
            (Some(_), Some(other)) => kernels.add(sum, 1.0, other),
            (None, _) => *sum = other.clone(),
            (_, None) => {}
        }
    }
}

/// The Euclidean norm of all gradients together.
pub(super) fn norm<I: Backend>(kernels: &dyn Kernels<I>, gradients: &[Buffer<I>]) -> f64 {
    let squares = gradients.iter().filter_map(Buffer::peek).map(|gradient| kernels.sum_squares(gradient));
    squares.reduce(Tensor::add).map_or(0.0, |sum| kernel::to_f64s(sum)[0].sqrt())
}
