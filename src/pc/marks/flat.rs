//! Tensors of any rank, and the outputs that a model may have.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

pub(super) type Inner<A> = <A as AutodiffBackend>::InnerBackend;
/// Values outside any graph, without their shape.
pub(super) type Values<A> = Tensor<Inner<A>, 1>;

/// A tensor whose rank is not part of its type.
#[derive(Clone, Debug)]
pub struct Flat<B: Backend> {
    pub values: Tensor<B, 1>,
    pub shape: Vec<usize>,
}

impl<B: Backend> Flat<B> {
    pub fn new<const D: usize>(tensor: Tensor<B, D>) -> Self {
        let shape = tensor.dims().to_vec();
        Self { values: tensor.reshape([shape.iter().product::<usize>()]), shape }
    }

    /// The tensor in its shape, whose rank `D` must be.
    pub fn into_tensor<const D: usize>(self) -> Tensor<B, D> {
        self.values.reshape(std::array::from_fn::<usize, D, _>(|axis| self.shape[axis]))
    }

    /// Other values in the same shape.
    pub fn with<C: Backend>(&self, values: Tensor<C, 1>) -> Flat<C> {
        Flat { values, shape: self.shape.clone() }
    }
}

impl<A: AutodiffBackend> Flat<A> {
    pub fn inner(&self) -> Flat<Inner<A>> {
        self.with(self.values.clone().inner())
    }
}

/// A new autodiff leaf with these values, or a constant if `tracks` is false.
pub(super) fn leaf<A: AutodiffBackend>(values: Values<A>, tracks: bool) -> Tensor<A, 1> {
    Tensor::from_inner(values).set_require_grad(tracks)
}

/// What a marked model may hand to its loss: a float tensor, or a pair, triple or array of outputs.
pub trait Outputs<B: Backend> {
    #[doc(hidden)]
    fn into_parts(self) -> Vec<Flat<B>>;

    #[doc(hidden)]
    fn from_parts(parts: &mut dyn Iterator<Item = Flat<B>>) -> Self;
}

impl<B: Backend, const D: usize> Outputs<B> for Tensor<B, D> {
    fn into_parts(self) -> Vec<Flat<B>> {
        vec![Flat::new(self)]
    }

    fn from_parts(parts: &mut dyn Iterator<Item = Flat<B>>) -> Self {
        parts.next().expect("the parts come from outputs of this type").into_tensor()
    }
}

impl<B: Backend, O: Outputs<B>, const N: usize> Outputs<B> for [O; N] {
    fn into_parts(self) -> Vec<Flat<B>> {
        const { assert!(N > 0, "a model needs an output") };
        self.into_iter().flat_map(O::into_parts).collect()
    }

    fn from_parts(parts: &mut dyn Iterator<Item = Flat<B>>) -> Self {
        std::array::from_fn(|_| O::from_parts(parts))
    }
}

macro_rules! tuple {
    ($($kind:ident $index:tt),*) => {
        impl<B: Backend, $($kind: Outputs<B>),*> Outputs<B> for ($($kind,)*) {
            fn into_parts(self) -> Vec<Flat<B>> {
                [$(self.$index.into_parts()),*].concat()
            }

            fn from_parts(parts: &mut dyn Iterator<Item = Flat<B>>) -> Self {
                ($($kind::from_parts(parts),)*)
            }
        }
    };
}

tuple!(O 0, P 1);
tuple!(O 0, P 1, Q 2);
