//! Elementwise operations on Flex's tensors, in place where nothing else holds an operand.

use burn_flex::FlexTensor;

use super::tensor::{is_row_major, new, reshape, shape, view};
use crate::compute::{
    Floats,
    cpu::arrays::{self, Strided},
};

/// `f` of tensors that [suit](super::tensor::suit) the kernels, which are broadcast to one shape.
#[inline(always)]
pub(super) fn map<const N: usize>(
    tensors: [FlexTensor; N],
    values_per_thread: usize,
    f: impl Fn([f32; N]) -> f32 + Sync,
) -> FlexTensor {
    with_output(tensors, &|out, shape, inputs| arrays::map(out, shape, inputs, values_per_thread, &f))
}

type Compute<'a, const N: usize> = &'a dyn Fn(&mut [f32], &[usize], [Option<Strided<'_>>; N]);

#[inline(never)]
fn with_output<const N: usize>(tensors: [FlexTensor; N], compute: Compute<'_, N>) -> FlexTensor {
    let longest = |axis: usize| tensors.iter().map(|tensor| shape(tensor)[axis]).max().unwrap_or(1);
    let whole: Vec<usize> = (0..shape(&tensors[0]).len()).map(longest).collect();
    let size = whole.iter().product();
    let is_free = |tensor: &FlexTensor| {
        let fills_buffer = tensor.bytes().len() == size * size_of::<f32>();
        tensor.is_unique() && shape(tensor) == whole && is_row_major(tensor.layout()) && fills_buffer
    };
    let free = tensors.iter().position(is_free);
    let mut tensors = tensors.map(Some);
    let mut out = match free.and_then(|index| tensors[index].take()) {
        Some(tensor) => reshape(tensor, &whole),
        None => new(Floats::new(size), &whole),
    };
    compute(out.storage_mut(), &whole, tensors.each_ref().map(|tensor| Some(view(tensor.as_ref()?).broadcast(&whole))));
    out
}

/// Implements operations by functions of single values, and leaves to Flex the tensors that do not suit the kernels.
macro_rules! elementwise {
    ($($name:ident($($tensor:ident),+ $(; $scalar:ident)?), $cost:ident => $value:expr;)*) => {$(
        fn $name($($tensor: FlexTensor),+ $(, $scalar: Scalar)?) -> FlexTensor {
            if !suit([$(&$tensor),+]) {
                return Flex::$name($($tensor),+ $(, $scalar)?);
            }
            $(let $scalar: f32 = $scalar.elem();)?
            map([$($tensor),+], $cost, #[inline(always)] move |[$($tensor),+]| $value)
        }
    )*};
}

pub(super) use elementwise;
