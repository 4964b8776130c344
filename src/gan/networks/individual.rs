//! A network as evolution holds it: plain tensors with their optimiser's state, outside any graph.

use std::sync::Arc;

use burn::{
    prelude::*,
    tensor::{DType, backend::AutodiffBackend},
};

use super::{
    architecture::Architecture,
    optimizer::{Optimizer, State},
    tape::Tape,
};
use crate::{
    Result,
    checkpoint::Tensors,
    compute::{
        self, Buffer, Kernels, Matrices, graph,
        host::{self, lift, lower},
    },
    optim::optimizer::Parameter,
    support::error::check_shape,
};

/// Rows of samples, logits or noise, as a stack of one.
pub(in crate::gan) type Rows<B> = Matrices<<B as AutodiffBackend>::InnerBackend>;
/// One for each value. Those of running statistics are empty.
pub(in crate::gan) type Gradients<B> = Vec<Buffer<<B as AutodiffBackend>::InnerBackend>>;
/// One for each value: the running statistics after a pass in training mode. Until they are kept, it has changed nothing.
pub(in crate::gan) type Statistics<B> = Gradients<B>;

#[derive(Clone)]
pub(in crate::gan) struct Individual<B: AutodiffBackend> {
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
        let parameter = |(value, info): (Tensor<B, 1>, &crate::nn::parameters::ParameterInfo)| {
            let columns = info.shape[info.shape.len() - 1];
            (
                Parameter {
                    value: host::reshape(value.inner(), [1, info.size() / columns.max(1), columns]).into(),
                    ..Parameter::default()
                },
                None,
            )
        };
        Self {
            parameters: values.into_iter().zip(&architecture.parameters).map(parameter).collect(),
            founder: 0,
            architecture,
            input_shape,
        }
    }

    pub fn kernels(&self) -> &'static dyn Kernels<B::InnerBackend> {
        compute::select(self.dtype())
    }

    pub fn dtype(&self) -> DType {
        self.parameters[0].0.value.get().dtype()
    }

    pub fn device(&self) -> B::Device {
        self.parameters[0].0.value.get().device()
    }

    /// The dimensions of its output for two rows of this width.
    pub fn trial(&self, width: usize) -> [usize; 3] {
        self.infer(Tensor::zeros([1, 2, width], (&self.device(), self.dtype()))).dims()
    }

    pub fn matrices(&self) -> impl Iterator<Item = Rows<B>> {
        self.parameters.iter().map(|(parameter, _)| parameter.value.get().clone())
    }

    pub fn values(&self) -> Vec<Tensor<B::InnerBackend, 1>> {
        self.matrices()
            .zip(&self.architecture.parameters)
            .map(|(value, info)| host::reshape(value, [info.size()]))
            .collect()
    }

    /// A copy as the module that it was made from, which has the type `M`.
    pub fn module<M: Module<B> + 'static>(&self) -> Result<M> {
        let values: Vec<Tensor<B, 1>> = self.values().into_iter().map(Tensor::from_inner).collect();
        graph::forward_only::<B, _>(&self.device(), || self.architecture.build(&values))
    }

    /// How many equal networks it holds. Only [`Mlp`](super::Mlp)s are ever stacked.
    pub fn count(&self) -> usize {
        self.parameters[0].0.value.get().dims()[0]
    }

    pub fn is_finite(&self) -> bool {
        norm(self.kernels(), &self.matrices().map(Buffer::from).collect::<Vec<_>>()).is_finite()
    }

    /// The output in inference mode.
    pub fn infer(&self, input: Rows<B>) -> Rows<B> {
        match self.architecture.mlp {
            Some(activation) => Tape::new(self.kernels(), activation, self.matrices().collect(), input).output,
            None => lift(self.architecture.run(&self.values(), lower(input), &self.input_shape).rows),
        }
    }

    /// Takes one optimiser step.
    pub fn descend(&mut self, optimizer: &Optimizer<B::InnerBackend>, scale: f64, gradients: Gradients<B>) {
        let kernels = self.kernels();
        for (((parameter, state), info), mut gradient) in
            self.parameters.iter_mut().zip(&self.architecture.parameters).zip(gradients)
        {
            match (gradient.take(), &optimizer.custom) {
                (None, _) => {}
                (Some(gradient), Some(custom)) => parameter
                    .value
                    .update(|value| custom.step(scale * optimizer.config.rate, &info.shape, value, gradient, state)),
                (Some(gradient), None) => {
                    let decay = if info.shape.len() > 1 { optimizer.config.decay } else { 0.0 };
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
        for (index, ((parameter, state), info)) in self.parameters.iter().zip(&self.architecture.parameters).enumerate()
        {
            let kept = Parameter { updates: optimizer.map_or(0, |_| parameter.updates), ..parameter.clone() };
            tensors.put_parameter(&format!("{name}.{index}"), &kept, &info.shape)?;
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
        for (index, ((parameter, state), info)) in
            self.parameters.iter_mut().zip(&self.architecture.parameters).enumerate()
        {
            let (device, dtype) = (parameter.value.get().device(), parameter.value.get().dtype());
            *parameter =
                tensors.take_parameter(&format!("{name}.{index}"), &info.shape, updates[index], (&device, dtype))?;
            let stored = optimizer
                .custom
                .as_ref()
                .and_then(|custom| Some((custom, tensors.0.remove(&format!("{name}.{index}.state"))?)));
            *state = stored.map_or(Ok(None), |(custom, data)| custom.decode(data.as_bytes(), &device))?;
        }
        Ok(())
    }

    pub fn keep_statistics(&mut self, statistics: Statistics<B>) {
        for ((parameter, _), mut value) in self.parameters.iter_mut().zip(statistics) {
            value.take().into_iter().for_each(|value| parameter.value.set(value));
        }
    }
}

/// Stacks, and changes other than learning.
impl<B: AutodiffBackend> Individual<B> {
    /// Equal networks that have had the same number of updates, as one.
    pub fn stack(all: &[&Self]) -> Self {
        let mut stack = all[0].clone();
        let mut buffers: Vec<_> = all.iter().map(|network| network.buffers()).collect();
        stack.change_buffers(|_| Tensor::cat(buffers.iter_mut().flat_map(Iterator::next).cloned().collect(), 0));
        stack
    }

    /// A stack of its networks with these indices.
    pub fn pick(&self, indices: &[usize]) -> Self {
        let mut picked = self.clone();
        if self.count() > 1 {
            picked.change_buffers(|buffer| select(buffer, 0, indices.iter().copied()));
        }
        picked
    }

    /// Moves every value this share of the way to the other's.
    pub fn approach(&mut self, other: &Self, share: f64) {
        let (kernels, mut difference) = (self.kernels(), Buffer::default());
        for ((parameter, _), other) in self.parameters.iter_mut().zip(other.matrices()) {
            kernels.subtract(&mut difference, &other, parameter.value.get());
            kernels.add(&mut parameter.value, share, difference.get());
        }
    }

    /// If it is an `Mlp`, its output becomes `factor` times what it was, plus a row for each network.
    pub fn move_output(&mut self, factor: f64, offsets: Rows<B>) {
        if let (Some(_), [.., (weight, _), (bias, _)]) = (self.architecture.mlp, &mut self.parameters[..]) {
            weight.value.update(|weight| weight * factor);
            bias.value.update(|bias| bias * factor + offsets);
        }
    }

    fn buffers(&self) -> impl Iterator<Item = &Rows<B>> {
        let all = self.parameters.iter().flat_map(|(own, _)| [&own.value, &own.moments.first, &own.moments.second]);
        all.filter_map(Buffer::peek)
    }

    fn change_buffers(&mut self, mut change: impl FnMut(Rows<B>) -> Rows<B>) {
        let all = self.parameters.iter_mut().map(|(own, _)| own);
        let all = all.flat_map(|own| [&mut own.value, &mut own.moments.first, &mut own.moments.second]);
        all.filter(|buffer| buffer.peek().is_some()).for_each(|buffer| buffer.update(&mut change));
    }
}

pub(in crate::gan) fn select<I: Backend, const D: usize>(
    tensor: Tensor<I, D>,
    axis: usize,
    indices: impl ExactSizeIterator<Item = usize>,
) -> Tensor<I, D> {
    let (count, device) = (indices.len(), tensor.device());
    let indices = TensorData::new(indices.map(|index| index as i64).collect(), [count]);
    tensor.select(axis, Tensor::from_data(indices, &device))
}

/// `sum ← sum + other`
pub(in crate::gan) fn accumulate<I: Backend>(kernels: &dyn Kernels<I>, sum: &mut [Buffer<I>], other: &[Buffer<I>]) {
    for (sum, other) in sum.iter_mut().zip(other) {
        match (sum.peek(), other.peek()) {
            (Some(_), Some(other)) => kernels.add(sum, 1.0, other),
            (None, _) => *sum = other.clone(),
            (_, None) => {}
        }
    }
}

/// The Euclidean norm of all gradients together.
pub(in crate::gan) fn norm<I: Backend>(kernels: &dyn Kernels<I>, gradients: &[Buffer<I>]) -> f64 {
    // The sum would overflow in f16.
    let widened = |gradient: &Matrices<I>| match gradient.dtype() {
        DType::F16 | DType::BF16 => gradient.clone().cast(DType::F32),
        _ => gradient.clone(),
    };
    let squares = gradients.iter().filter_map(Buffer::peek).map(|gradient| kernels.sum_squares(&widened(gradient)));
    squares.reduce(Tensor::add).map_or(0.0, |sum| compute::to_f64s(sum)[0].sqrt())
}
