//! Direct access to the f32 memory of the CPU backends' tensors, under a plain `B: Backend`.

use std::{
    any::{Any, TypeId},
    ops::Range,
};

use burn::{
    prelude::*,
    tensor::{DType, TensorPrimitive, ops::FloatTensor},
};

use super::unbox;

/// A CPU backend's own tensor type.
trait Storage: Any + Send + Sync {
    /// The values, if they lie in row-major order.
    fn values(&self) -> Option<&[f32]>;

    /// The values in row-major order, without a copy if nothing shares them.
    fn into_values(self: Box<Self>) -> Vec<f32>;

    fn is_unique(&self) -> bool;

    /// The same values under another shape, in the same memory if its layout allows that.
    fn reshaped(self: Box<Self>, shape: &[usize]) -> Box<dyn Any>;
}

#[cfg(feature = "ndarray")]
mod ndarray {
    use burn_ndarray::{NdArrayTensor, SharedArray};

    use super::{Any, Storage};

    fn into_array(tensor: NdArrayTensor) -> SharedArray<f32> {
        let NdArrayTensor::F32(storage) = tensor else { unreachable!("only f32 tensors are opened") };
        let array = storage.into_shared();
        if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned().into_shared() }
    }

    impl Storage for NdArrayTensor {
        fn values(&self) -> Option<&[f32]> {
            let Self::F32(storage) = self else { return None };
            storage.view().to_slice()
        }

        fn into_values(self: Box<Self>) -> Vec<f32> {
            let array = into_array(*self);
            let length = array.len();
            match array.try_into_owned_nocopy() {
                Ok(owned) => {
                    let (mut values, offset) = owned.into_raw_vec_and_offset();
                    values.drain(..offset.unwrap_or(0));
                    values.truncate(length);
                    values
                }
                Err(shared) => shared.as_slice().expect("the layout is standard").to_vec(),
            }
        }

        fn is_unique(&self) -> bool {
            matches!(self, Self::F32(storage) if storage.is_unique())
        }

        fn reshaped(self: Box<Self>, shape: &[usize]) -> Box<dyn Any> {
            let array = into_array(*self).into_shape_with_order(shape).expect("the sizes agree");
            Box::new(NdArrayTensor::from(array))
        }
    }
}

#[cfg(feature = "flex")]
mod flex {
    use burn_flex::{Flex, FlexTensor};

    use super::{Any, Storage};
    use burn::tensor::ops::FloatTensorOps;

    impl Storage for FlexTensor {
        fn values(&self) -> Option<&[f32]> {
            self.as_slice()
        }

        fn into_values(self: Box<Self>) -> Vec<f32> {
            match self.as_slice() {
                Some(values) if !FlexTensor::is_unique(&self) => values.to_vec(),
                _ => self.into_data().into_vec().expect("only f32 tensors are opened"),
            }
        }

        fn is_unique(&self) -> bool {
            FlexTensor::is_unique(self)
        }

        fn reshaped(self: Box<Self>, shape: &[usize]) -> Box<dyn Any> {
            Box::new(Flex::float_reshape(*self, shape.to_vec().into()))
        }
    }
}

/// How to open and close the tensors of one backend.
struct Access {
    primitive: TypeId,
    open: fn(Box<dyn Any>) -> Box<dyn Storage>,
    close: fn(Box<dyn Any>) -> Box<dyn Any>,
}

/// The ways into `C` and into `Autodiff<C>`, whose tensors come back outside any graph.
#[cfg(any(feature = "ndarray", feature = "flex"))]
const fn accesses<C: Backend<FloatTensorPrimitive: Storage>>() -> [Access; 2] {
    use burn::{backend::Autodiff, tensor::backend::AutodiffBackend};
    [
        Access {
            primitive: TypeId::of::<FloatTensor<C>>(),
            open: |tensor| Box::new(unbox::<FloatTensor<C>>(tensor)),
            close: |tensor| tensor,
        },
        Access {
            primitive: TypeId::of::<FloatTensor<Autodiff<C>>>(),
            open: |tensor| Box::new(Autodiff::<C>::inner(unbox(tensor))),
            close: |tensor| Box::new(Autodiff::<C>::from_inner(unbox(tensor))),
        },
    ]
}

static ACCESSES: &[[Access; 2]] = &[
    #[cfg(feature = "ndarray")]
    accesses::<burn_ndarray::NdArray>(),
    #[cfg(feature = "flex")]
    accesses::<burn_flex::Flex>(),
];

fn access<B: Backend>() -> Option<&'static Access> {
    ACCESSES.iter().flatten().find(|access| access.primitive == TypeId::of::<FloatTensor<B>>())
}

fn open<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Box<dyn Storage> {
    let access = access::<B>().expect("callers ask `holds` first");
    (access.open)(Box::new(tensor.into_primitive().tensor()))
}

/// Whether tensors of this backend and element type can be opened.
pub(crate) fn holds<B: Backend>(dtype: DType) -> bool {
    dtype == DType::F32 && access::<B>().is_some()
}

/// A tensor's values in row-major order. They are copied only if they lie in another.
pub(crate) struct Values(Held);

enum Held {
    Shared(Box<dyn Storage>),
    Copied(Vec<f32>),
}

impl std::ops::Deref for Values {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match &self.0 {
            Held::Shared(storage) => storage.values().expect("the layout was checked"),
            Held::Copied(values) => values,
        }
    }
}

pub(crate) fn read<B: Backend, const D: usize>(tensor: &Tensor<B, D>) -> Values {
    let storage = open(tensor.clone());
    Values(if storage.values().is_some() { Held::Shared(storage) } else { Held::Copied(storage.into_values()) })
}

/// The tensor's own memory, or a copy if anything shares it.
pub(crate) fn into_vec<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f32> {
    open(tensor).into_values()
}

/// Memory for `length` values that will all be overwritten: the spare's own, if nothing shares it.
pub(crate) fn reuse<B: Backend, const D: usize>(spare: Option<Tensor<B, D>>, length: usize) -> Vec<f32> {
    let unique = spare.filter(|spare| holds::<B>(spare.dtype())).map(open).filter(|storage| storage.is_unique());
    match unique.map(Storage::into_values) {
        Some(mut values) if values.capacity() >= length => {
            values.resize(length, 0.0);
            values
        }
        _ => vec![0.0; length],
    }
}

pub(crate) fn from_vec<B: Backend, const D: usize>(
    values: Vec<f32>,
    shape: [usize; D],
    device: &B::Device,
) -> Tensor<B, D> {
    Tensor::from_data(TensorData::new(values, shape), (device, DType::F32))
}

/// `reshape`, outside any graph and without the copy that burn-ndarray makes.
#[inline(never)]
pub(crate) fn reshape<B: Backend, const D: usize, const E: usize>(
    tensor: Tensor<B, D>,
    shape: [usize; E],
) -> Tensor<B, E> {
    match access::<B>() {
        Some(access) if tensor.dtype() == DType::F32 => {
            Tensor::from_primitive(TensorPrimitive::Float(unbox((access.close)(open(tensor).reshaped(&shape)))))
        }
        _ => super::untracked(tensor).reshape(shape),
    }
}

/// Some of a tensor's values in row-major order, outside any graph.
pub(crate) fn cut<B: Backend, const D: usize>(tensor: &Tensor<B, D>, range: Range<usize>) -> Tensor<B, 1> {
    match holds::<B>(tensor.dtype()) {
        true => from_vec(read(tensor)[range.clone()].to_vec(), [range.len()], &tensor.device()),
        false => reshape(tensor.clone(), [tensor.shape().num_elements()]).slice(range),
    }
}

/// The values of these tensors one after another, outside any graph.
pub(crate) fn join<B: Backend, const D: usize, const E: usize>(
    parts: Vec<Tensor<B, D>>,
    shape: [usize; E],
) -> Tensor<B, E> {
    if parts.len() == 1 || !holds::<B>(parts[0].dtype()) {
        return reshape(if let [only] = &parts[..] { only.clone() } else { Tensor::cat(parts, 0) }, shape);
    }
    let mut values = Vec::with_capacity(shape.iter().product());
    parts.iter().for_each(|part| values.extend_from_slice(&read(part)));
    from_vec(values, shape, &parts[0].device())
}

/// A matrix as a stack of one, outside any graph.
pub(crate) fn lift<B: Backend>(matrix: Tensor<B, 2>) -> super::Matrices<B> {
    let [rows, columns] = matrix.dims();
    reshape(matrix, [1, rows, columns])
}

/// The matrix in a stack of one.
pub(crate) fn lower<B: Backend>(stack: super::Matrices<B>) -> Tensor<B, 2> {
    let [_, rows, columns] = stack.dims();
    reshape(stack, [rows, columns])
}
