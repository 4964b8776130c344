//! Direct access to the memory of the CPU backends' tensors, under a plain `B: Backend`.

use std::{
    any::{Any, TypeId},
    ops::Range,
};

use burn::{
    prelude::*,
    tensor::{DType, TensorPrimitive, ops::FloatTensor},
};

use super::{
    Floats,
    custom::GraphAccess,
    tensors::{Matrix, unbox, untracked},
};

/// A CPU backend's primitive float tensor. All methods but `reshaped` need its elements to be f32.
trait Storage: Any + Send + Sync {
    /// The values, if they lie in row-major order.
    fn values(&self) -> Option<&[f32]>;

    /// The values in row-major order. They are copied at most once, and not at all if [`owns_vec`](Self::owns_vec).
    fn into_values(self: Box<Self>) -> Vec<f32>;

    /// Whether the tensor's memory can be taken over as a `Vec`.
    fn owns_vec(&self) -> bool;

    /// Whether [`into_floats`](Self::into_floats) makes no copy.
    fn owns_floats(&self) -> bool {
        self.owns_vec()
    }

    /// Like [`into_values`](Self::into_values), for memory that need not be that of a `Vec`.
    fn into_floats(self: Box<Self>) -> Floats {
        self.into_values().into()
    }

    /// Some of the values as a vector, in the same memory if the backend has views.
    fn part(self: Box<Self>, range: std::ops::Range<usize>) -> Box<dyn Any>;

    /// The same f32 or f64 values under another shape, in the same memory if they lie in row-major order.
    fn reshaped(self: Box<Self>, shape: &[usize]) -> Box<dyn Any>;
}

#[cfg(feature = "ndarray")]
mod ndarray {
    use burn_ndarray::{NdArrayTensor, SharedArray};

    use super::{Any, Storage};

    fn row_major<E: Clone>(array: SharedArray<E>) -> SharedArray<E> {
        if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned().into_shared() }
    }

    impl Storage for NdArrayTensor {
        fn values(&self) -> Option<&[f32]> {
            let Self::F32(storage) = self else { return None };
            storage.view().to_slice()
        }

        fn into_values(self: Box<Self>) -> Vec<f32> {
            let Self::F32(storage) = *self else { unreachable!("only f32 tensors are opened") };
            let array = row_major(storage.into_shared());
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

        fn owns_vec(&self) -> bool {
            matches!(self, Self::F32(storage) if storage.is_unique())
        }

        fn part(self: Box<Self>, range: std::ops::Range<usize>) -> Box<dyn Any> {
            let values = self
                .values()
                .map_or_else(|| self.clone().into_values()[range.clone()].to_vec(), |all| all[range.clone()].to_vec());
            Box::new(Self::from(SharedArray::from_shape_vec(&[range.len()][..], values).expect("the shape fits")))
        }

        fn reshaped(self: Box<Self>, shape: &[usize]) -> Box<dyn Any> {
            fn reshape<E: Clone>(array: SharedArray<E>, shape: &[usize]) -> SharedArray<E> {
                row_major(array).into_shape_with_order(shape).expect("a reshape keeps the number of values")
            }
            Box::new(match *self {
                Self::F32(storage) => Self::from(reshape(storage.into_shared(), shape)),
                Self::F64(storage) => Self::from(reshape(storage.into_shared(), shape)),
                _ => unreachable!("a float tensor is f32 or f64"),
            })
        }
    }
}

#[cfg(feature = "flex")]
mod flex {
    use burn_flex::{FlexTensor, Layout};

    use super::{Any, Floats, Storage};
    use crate::compute::tuned::{is_row_major, reshape};

    impl Storage for FlexTensor {
        fn values(&self) -> Option<&[f32]> {
            let layout = self.layout();
            let range = layout.start_offset()..layout.start_offset() + layout.num_elements();
            if is_row_major(layout) { self.storage().get(range) } else { None }
        }

        fn into_values(self: Box<Self>) -> Vec<f32> {
            let whole = match self.values() {
                Some(values) if !self.owns_vec() => return values.to_vec(),
                Some(_) => {
                    let layout = Layout::contiguous(self.layout().shape().clone());
                    self.with_layout(layout)
                }
                None => self.to_contiguous(),
            };
            whole.into_data().into_vec().expect("only f32 tensors are opened")
        }

        /// Flex allocates some tensors as bytes. A `Vec<f32>` cannot free those, since their alignment differs.
        fn owns_vec(&self) -> bool {
            self.owns_floats() && self.data_arc().align() == align_of::<f32>()
        }

        fn owns_floats(&self) -> bool {
            self.values().is_some_and(|values| size_of_val(values) == self.bytes().len()) && self.is_unique()
        }

        fn into_floats(self: Box<Self>) -> Floats {
            match self.values() {
                Some(values) if !self.owns_floats() => Floats::copy_of(values),
                _ => {
                    let length = self.layout().num_elements();
                    Floats(reshape(*self, &[length]).into_data().bytes)
                }
            }
        }

        fn part(self: Box<Self>, range: std::ops::Range<usize>) -> Box<dyn Any> {
            let length = self.layout().num_elements();
            Box::new(reshape(*self, &[length]).narrow(0, range.start, range.len()))
        }

        fn reshaped(self: Box<Self>, shape: &[usize]) -> Box<dyn Any> {
            Box::new(reshape(*self, shape))
        }
    }
}

/// How to get from the primitive tensors of one backend to their [`Storage`], and back.
struct Adapter {
    primitive: TypeId,
    open: fn(Box<dyn Any>) -> Box<dyn Storage>,
    close: fn(Box<dyn Any>) -> Box<dyn Any>,
    /// Memory of any content for a tensor of so many values.
    allocate: fn(usize) -> Floats,
    /// It is `None` without autodiff.
    graph: Option<GraphAccess>,
}

/// The adapters for `C` and for `Autodiff<C>`, whose tensors come back outside any graph.
#[cfg(any(feature = "ndarray", feature = "flex"))]
const fn adapters<C: Backend<FloatTensorPrimitive: Storage>>(allocate: fn(usize) -> Floats) -> [Adapter; 2] {
    use burn::{backend::Autodiff, tensor::backend::AutodiffBackend};
    [
        Adapter {
            primitive: TypeId::of::<FloatTensor<C>>(),
            open: |tensor| Box::new(unbox::<FloatTensor<C>>(tensor)),
            close: |tensor| tensor,
            allocate,
            graph: None,
        },
        Adapter {
            primitive: TypeId::of::<FloatTensor<Autodiff<C>>>(),
            open: |tensor| Box::new(Autodiff::<C>::inner(unbox(tensor))),
            close: |tensor| Box::new(Autodiff::<C>::from_inner(unbox(tensor))),
            allocate,
            graph: Some(GraphAccess::of::<C>()),
        },
    ]
}

static ADAPTERS: &[[Adapter; 2]] = &[
    #[cfg(feature = "ndarray")]
    adapters::<burn_ndarray::NdArray>(|length| vec![0.0; length].into()),
    #[cfg(feature = "flex")]
    adapters::<super::Tuned>(Floats::new),
    #[cfg(feature = "flex")]
    adapters::<burn_flex::Flex>(Floats::new),
];

/// The way into the graphs of `B`, if it is `Autodiff` of a CPU backend.
pub(super) fn graph_access<B: Backend>() -> Option<&'static GraphAccess> {
    adapter::<B>()?.graph.as_ref()
}

fn adapter<B: Backend>() -> Option<&'static Adapter> {
    ADAPTERS.iter().flatten().find(|adapter| adapter.primitive == TypeId::of::<FloatTensor<B>>())
}

fn open<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Box<dyn Storage> {
    let adapter = adapter::<B>().expect("callers ask `holds` first");
    (adapter.open)(Box::new(tensor.into_primitive().tensor()))
}

/// Whether the values of tensors of this backend and element type can be reached as a slice of f32.
pub(crate) fn holds<B: Backend>(dtype: DType) -> bool {
    dtype == DType::F32 && adapter::<B>().is_some()
}

/// A tensor's values in row-major order. They are copied only if they lie in another order.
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

/// Borrows the values of a tensor for which [`holds`] is true.
pub(crate) fn read<B: Backend, const D: usize>(tensor: &Tensor<B, D>) -> Values {
    let storage = open(tensor.clone());
    Values(if storage.values().is_some() { Held::Shared(storage) } else { Held::Copied(storage.into_values()) })
}

/// The values of a tensor for which [`holds`] is true: in the tensor's memory, or in a copy if anything shares that.
pub(crate) fn into_vec<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f32> {
    open(tensor).into_values()
}

/// Memory for `length` values that will all be overwritten. It is that of the `spare` tensor, if nothing shares it.
pub(crate) fn reuse<B: Backend, const D: usize>(spare: Option<Tensor<B, D>>, length: usize) -> Vec<f32> {
    let reusable = spare.filter(|spare| holds::<B>(spare.dtype())).map(open).filter(|storage| storage.owns_vec());
    match reusable.map(Storage::into_values) {
        Some(mut values) if values.capacity() >= length => {
            values.resize(length, 0.0);
            values
        }
        _ => vec![0.0; length],
    }
}

/// Like [`into_vec`], for [`from_floats`] to take back.
pub(crate) fn into_floats<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Floats {
    open(tensor).into_floats()
}

/// Like [`reuse`], for [`from_floats`] to take back. The backend must be one for which [`holds`] is true.
pub(crate) fn reuse_floats<B: Backend, const D: usize>(spare: Option<Tensor<B, D>>, length: usize) -> Floats {
    match spare.filter(|spare| holds::<B>(spare.dtype())).map(open) {
        Some(storage) if storage.owns_floats() && storage.values().map(<[f32]>::len) == Some(length) => {
            storage.into_floats()
        }
        Some(storage) if storage.owns_vec() => {
            let mut values = storage.into_values();
            values.resize(length, 0.0);
            values.into()
        }
        _ => (adapter::<B>().expect("callers ask `holds` first").allocate)(length),
    }
}

/// A tensor of a CPU backend, which takes over the memory of `values`.
pub(crate) fn from_floats<B: Backend, const D: usize>(values: Floats, shape: [usize; D]) -> Tensor<B, D> {
    Tensor::from_data(TensorData::from_bytes(values.0, shape, DType::F32), (&Default::default(), DType::F32))
}

/// An f32 tensor, which on a CPU backend takes over the memory of `values`.
pub(crate) fn from_vec<B: Backend, const D: usize>(
    values: Vec<f32>,
    shape: [usize; D],
    device: &B::Device,
) -> Tensor<B, D> {
    Tensor::from_data(TensorData::new(values, shape), (device, DType::F32))
}

/// Reads a tensor's values back to the host, in row-major order.
pub(crate) fn to_f64s<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f64> {
    if holds::<B>(tensor.dtype()) {
        read(&tensor).iter().copied().map(f64::from).collect()
    } else {
        tensor.into_data().convert::<f64>().into_vec().expect("the data was converted to f64")
    }
}

/// `into_data`, which burn-ndarray does value by value for a tensor that has a clone.
#[inline(never)]
pub(crate) fn to_data<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> TensorData {
    let dims = tensor.dims();
    if holds::<B>(tensor.dtype()) { TensorData::new(into_vec(tensor), dims) } else { tensor.into_data() }
}

/// `reshape`, outside any graph and without the copies that the CPU backends make.
#[inline(never)]
pub(crate) fn reshape<B: Backend, const D: usize, const E: usize>(
    tensor: Tensor<B, D>,
    shape: [usize; E],
) -> Tensor<B, E> {
    match adapter::<B>() {
        Some(adapter) if matches!(tensor.dtype(), DType::F32 | DType::F64) => {
            Tensor::from_primitive(TensorPrimitive::Float(unbox((adapter.close)(open(tensor).reshaped(&shape)))))
        }
        _ => untracked(tensor).reshape(shape),
    }
}

/// Some of a tensor's values in row-major order, outside any graph. The result may share the tensor's memory.
pub(crate) fn cut<B: Backend, const D: usize>(tensor: &Tensor<B, D>, range: Range<usize>) -> Tensor<B, 1> {
    match adapter::<B>().filter(|_| tensor.dtype() == DType::F32) {
        Some(adapter) => {
            Tensor::from_primitive(TensorPrimitive::Float(unbox((adapter.close)(open(tensor.clone()).part(range)))))
        }
        None => reshape(tensor.clone(), [tensor.shape().num_elements()]).slice(range),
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
    let mut values = reuse_floats::<B, 1>(None, shape.iter().product());
    let mut rest = &mut values[..];
    for part in parts.iter().map(read) {
        rest.split_off_mut(..part.len()).expect("the shape fits the parts").copy_from_slice(&part);
    }
    from_floats(values, shape)
}

/// The same matrix outside any graph, as kernels and arenas take it.
pub(crate) fn detached<B: Backend>(matrix: Matrix<B>) -> Matrix<B> {
    let dims = matrix.dims();
    reshape(matrix, dims)
}
