//! Joining a custom operation to the graph of its inputs.

use burn::{
    prelude::*,
    tensor::{DType, TensorPrimitive, ops::FloatTensor},
};

use super::{
    choice::{self, Kind},
    custom::{GraphAccess, Primitive},
    host,
    tensors::unbox,
};

/// The inputs of a custom operation on `B`.
pub(crate) struct Inputs<B: Backend> {
    access: &'static GraphAccess,
    /// The inputs that need a gradient.
    tracked: Vec<FloatTensor<B>>,
    /// For each input, whether it is among those.
    pub is_tracked: Vec<bool>,
}

impl<B: Backend> Inputs<B> {
    /// It is `None` unless `B` is `Autodiff` of a CPU backend, and the tuned kernels run on this type.
    pub fn new(dtype: DType) -> Option<Self> {
        let access = host::graph_access::<B>().filter(|_| choice::kind::<B>(dtype) == Kind::Cpu)?;
        Some(Self { access, tracked: Vec::new(), is_tracked: Vec::new() })
    }

    pub fn push<const D: usize>(&mut self, input: Tensor<B, D>) {
        let input = input.into_primitive().tensor();
        let is_tracked = (self.access.is_tracked)(&input);
        self.is_tracked.push(is_tracked);
        self.tracked.extend(is_tracked.then_some(input));
    }

    /// Puts `output` into the inputs' graph. From its gradient, `backward` must give that of each tracked input, in any
    /// shape of the right size. It runs inside Burn's `backward`, and so must not compute by Burn's operations on `B`.
    pub fn attach<const D: usize>(
        self,
        output: Tensor<B, D>,
        backward: impl FnOnce(Tensor<B, D>) -> Vec<FloatTensor<B>> + Send + 'static,
    ) -> Tensor<B, D> {
        if self.tracked.is_empty() {
            return output;
        }
        let wrap = |primitive: Primitive| Tensor::from_primitive(TensorPrimitive::Float(unbox(primitive)));
        let erase = |tensors: Vec<FloatTensor<B>>| tensors.into_iter().map(|tensor| Box::new(tensor) as _).collect();
        let derivative = Box::new(move |gradient: Primitive| erase(backward(wrap(gradient))));
        wrap((self.access.attach)(erase(self.tracked), Box::new(output.into_primitive().tensor()), derivative))
    }
}
