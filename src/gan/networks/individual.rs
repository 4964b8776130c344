//! A network as evolution holds it: plain tensors with their optimiser's state, outside any graph.

use std::sync::Arc;

use burn::{
    prelude::*,
    tensor::{DType, backend::AutodiffBackend},
};

use super::{
    architecture::Architecture,
    optimizer::{Optimizer, State},
    planned::{Design, Planned},
};
use crate::{
    Result,
    checkpoint::Tensors,
    compute::{
        self, Buffer, Kernels, Matrix, graph,
        host::{self, detached},
    },
    nn::parameters::ParameterInfo,
    optim::optimizer::Parameter,
    support::error::check_shape,
};

/// Rows of samples, logits or noise, with one for each sample. A stack has those of one network after another.
pub(in crate::gan) type Rows<B> = Matrix<<B as AutodiffBackend>::InnerBackend>;
/// A gradient for each of a network's parameters. Those of running statistics are empty.
pub(in crate::gan) type Gradients<B> = Vec<Buffer<<B as AutodiffBackend>::InnerBackend>>;
/// The running statistics after a pass in training mode, laid out like [`Gradients`]. The pass itself does not change the
/// network: [`Individual::keep_statistics`] does.
pub(in crate::gan) type Statistics<B> = Gradients<B>;

/// One generator or discriminator, or a stack of equal `Mlp`s.
#[derive(Clone)]
pub(in crate::gan) struct Individual<B: AutodiffBackend> {
    pub architecture: Arc<Architecture>,
    /// The index of the network, among those that the run started with, that this one descends from.
    pub founder: usize,
    /// The shape of one row of the input.
    pub input_shape: Vec<usize>,
    /// The plans of a stack of several networks.
    stack: Option<Arc<Planned>>,
    /// Each parameter with its optimiser's state. Kernels never change a tensor that is shared, so a clone is a true copy.
    parameters: Vec<(Parameter<B::InnerBackend>, State)>,
}

impl<B: AutodiffBackend> Individual<B> {
    pub fn new(architecture: Arc<Architecture>, input_shape: Vec<usize>, values: Vec<Tensor<B, 1>>) -> Self {
        let parameter = |(value, info): (Tensor<B, 1>, &ParameterInfo)| {
            let columns = info.shape[info.shape.len() - 1];
            let matrix = host::reshape(value.inner(), [info.size() / columns.max(1), columns]);
            (Parameter { value: matrix.into(), ..Parameter::default() }, None)
        };
        Self {
            parameters: values.into_iter().zip(&architecture.parameters).map(parameter).collect(),
            founder: 0,
            stack: None,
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

    /// The plans that the network runs on. A user's module has none.
    pub fn planned(&self) -> Option<&Planned> {
        self.stack.as_deref().or(self.architecture.planned.as_ref())
    }

    pub fn is_mlp(&self) -> bool {
        self.planned().is_some_and(|planned| matches!(planned.design, Design::Mlp { .. }))
    }

    /// The dimensions of the output for two rows of this width.
    pub fn trial(&self, width: usize) -> [usize; 2] {
        self.infer_as_module(Tensor::zeros([2, width], (&self.device(), self.dtype()))).dims()
    }

    /// The parameters as the kernels take them.
    pub fn matrices(&self) -> impl Iterator<Item = Rows<B>> {
        self.parameters.iter().map(|(parameter, _)| parameter.value.get().clone())
    }

    /// The parameters as flat vectors.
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

    /// The number of networks in this stack. Only [`Mlp`](super::Mlp)s are ever stacked.
    pub fn count(&self) -> usize {
        self.planned().map_or(1, Planned::count)
    }

    /// Whether all parameters are finite.
    pub fn is_finite(&self) -> bool {
        norm(self.kernels(), &self.matrices().map(Buffer::from).collect::<Vec<_>>()).is_finite()
    }

    /// The output of the module itself, in inference mode.
    pub(super) fn infer_as_module(&self, input: Rows<B>) -> Rows<B> {
        detached(self.architecture.run(&self.values(), input, &self.input_shape).rows)
    }

    /// Takes one optimiser step, with `scale` as the factor on the rate.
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
    /// given. Returns, for each parameter, the number of updates that its moments have seen.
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
            if let Some(custom) = optimizer.and_then(|optimizer| optimizer.custom.as_ref())
                && let Some(bytes) = custom.encode(state)?
            {
                tensors.put_bytes(format!("{name}.{index}.state"), bytes);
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
            *state = None;
            if let Some(custom) = &optimizer.custom
                && let Some(data) = tensors.0.remove(&format!("{name}.{index}.state"))
            {
                *state = custom.decode(data.as_bytes(), &device)?;
            }
        }
        Ok(())
    }

    /// Takes over the running statistics that a pass has left.
    pub fn keep_statistics(&mut self, statistics: Statistics<B>) {
        for ((parameter, _), mut value) in self.parameters.iter_mut().zip(statistics) {
            if let Some(value) = value.take() {
                parameter.value.set(value);
            }
        }
    }
}

/// Stacks, and changes other than learning.
impl<B: AutodiffBackend> Individual<B> {
    /// Stacks equal perceptrons that have had the same number of updates.
    pub fn stack(all: &[&Self]) -> Self {
        let mut stack = all[0].clone();
        if let (Some(Design::Mlp { sizes, activation, .. }), 2..) =
            (all[0].planned().map(|planned| &planned.design), all.len())
        {
            stack.stack = Some(Arc::new(Planned::mlp(sizes.clone(), *activation, all.len())));
            let mut buffers: Vec<_> = all.iter().map(|network| network.buffers()).collect();
            stack.change_buffers(|_| Tensor::cat(buffers.iter_mut().flat_map(Iterator::next).cloned().collect(), 1));
        }
        stack
    }

    /// The network at this index of a stack.
    pub fn unstacked(&self, index: usize) -> Self {
        let (mut one, count) = (Self { stack: None, ..self.clone() }, self.count());
        if count > 1 {
            one.change_buffers(|buffer| {
                let columns = buffer.dims()[1] / count;
                detached(buffer.narrow(1, index * columns, columns))
            });
        }
        one
    }

    /// Makes each network of a stack a copy of the one at its index in `sources`.
    pub fn rearrange(&mut self, sources: &[usize]) {
        self.change_buffers(|buffer| {
            let [rows, columns] = buffer.dims();
            let networks = host::reshape(buffer, [rows, sources.len(), columns / sources.len()]);
            host::reshape(select(networks, 1, sources.iter().copied()), [rows, columns])
        });
    }

    /// Moves every parameter by this share of the way to that of `other`.
    pub fn approach(&mut self, other: &Self, share: f64) {
        let kernels = self.kernels();
        for ((parameter, _), other) in self.parameters.iter_mut().zip(other.matrices()) {
            if share < 1.0 {
                kernels.blend(&mut parameter.value, share, &other);
            } else {
                parameter.value.set(other);
            }
        }
    }

    /// Changes an `Mlp`'s last layer so that its output is `factor` times what it was, plus the network's row of `offsets`.
    /// Any other module stays as it is.
    pub fn move_output(&mut self, factor: f64, offsets: Rows<B>) {
        if let (true, [.., (weight, _), (bias, _)]) = (self.is_mlp(), &mut self.parameters[..]) {
            let offsets = host::reshape(offsets, bias.value.get().dims());
            weight.value.update(|weight| weight * factor);
            bias.value.update(|bias| bias * factor + offsets);
        }
    }

    /// The tensors that are there of all parameters and of their moments.
    fn buffers(&self) -> impl Iterator<Item = &Rows<B>> {
        let all = self
            .parameters
            .iter()
            .flat_map(|(parameter, _)| [&parameter.value, &parameter.moments.first, &parameter.moments.second]);
        all.filter_map(Buffer::peek)
    }

    /// Replaces each of the [`buffers`](Self::buffers).
    fn change_buffers(&mut self, mut change: impl FnMut(Rows<B>) -> Rows<B>) {
        let all = self.parameters.iter_mut().map(|(parameter, _)| parameter);
        let all = all
            .flat_map(|parameter| [&mut parameter.value, &mut parameter.moments.first, &mut parameter.moments.second]);
        for buffer in all.filter(|buffer| buffer.peek().is_some()) {
            buffer.update(&mut change);
        }
    }
}

/// The slices of `tensor` at these indices along `axis`.
pub(in crate::gan) fn select<I: Backend, const D: usize>(
    tensor: Tensor<I, D>,
    axis: usize,
    indices: impl ExactSizeIterator<Item = usize>,
) -> Tensor<I, D> {
    let count = indices.len();
    let device = tensor.device();
    let indices = TensorData::new(indices.map(|index| index as i64).collect(), [count]);
    tensor.select(axis, Tensor::from_data(indices, &device))
}

/// Adds each buffer of `other` to that of `sum`. An empty buffer counts as zero.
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
    let widened = |gradient: &Matrix<I>| match gradient.dtype() {
        DType::F16 | DType::BF16 => gradient.clone().cast(DType::F32),
        _ => gradient.clone(),
    };
    let squares = gradients.iter().filter_map(Buffer::peek).map(|gradient| kernels.sum_squares(&widened(gradient)));
    squares.reduce(Tensor::add).map_or(0.0, |sum| compute::to_f64s(sum)[0].sqrt())
}
