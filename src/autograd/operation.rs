//! The built-in operations. Each is written once, for any backend, and most get their derivative by
//! running again on Burn's autodiff.

use burn::{
    prelude::*,
    tensor::{
        BoolDType, Slice, TensorMetadata, get_device_settings,
        ops::{BoolTensor, FloatTensor},
    },
};

use super::{
    array::Array,
    bridge::differentiate,
    function::{Function, Saved},
};
use crate::Result;

#[derive(Clone, Debug)]
pub(super) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Matmul,
    Negate,
    Exp,
    Log,
    Sqrt,
    Abs,
    Sin,
    Cos,
    Tan,
    Tanh,
    Clamp(f64, f64),
    Sum(usize),
    Max(usize),
    Min(usize),
    Product(usize),
    Transpose(usize, usize),
    Reshape(Vec<usize>),
}

#[derive(Clone, Copy)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Greater,
    GreaterEqual,
    Lower,
    LowerEqual,
}

impl Operation {
    pub fn function<B: Backend>(self) -> Function<B> {
        let debug = format!("{self:?}").to_lowercase();
        let forward = self.clone();
        Function::new(
            debug.split('(').next().unwrap_or_default(),
            move |inputs| Ok(vec![forward.apply(inputs)]),
            move |saved, gradients| self.pull_back(saved, &gradients[0]),
        )
    }

    /// Computes the result. The caller has checked the inputs' shapes.
    fn apply<B: Backend>(&self, inputs: &[Array<B>]) -> Array<B> {
        let x = inputs[0].raised(rank(inputs)).0;
        let y = || inputs[1].raised(rank(inputs)).0;
        Array(match *self {
            Self::Add => B::float_add(x, y()),
            Self::Subtract => B::float_sub(x, y()),
            Self::Multiply => B::float_mul(x, y()),
            Self::Divide => B::float_div(x, y()),
            Self::Power => {
                // burn-ndarray's power does not broadcast.
                let y = y();
                let shape: Vec<usize> = x
                    .shape()
                    .iter()
                    .zip(y.shape().iter())
                    .map(|(&left, &right)| if left == 1 { right } else { left })
                    .collect();
                B::float_powf(B::float_expand(x, shape.clone().into()), B::float_expand(y, shape.into()))
            }
            Self::Matmul => B::float_matmul(x, y()),
            Self::Negate => B::float_neg(x),
            Self::Exp => B::float_exp(x),
            Self::Log => B::float_log(x),
            Self::Sqrt => B::float_sqrt(x),
            // burn-ndarray's own `abs` scrambles a transposed tensor that has a clone.
            Self::Abs => B::float_mul(B::float_sign(B::float_detach(x.clone())), x),
            Self::Sin => B::float_sin(x),
            Self::Cos => B::float_cos(x),
            Self::Tan => B::float_tan(x),
            Self::Tanh => B::float_tanh(x),
            Self::Clamp(low, high) => keeping_nan::<B>(B::float_clamp(x.clone(), low.into(), high.into()), x, None),
            Self::Sum(axis) => B::float_sum_dim(x, axis),
            Self::Max(axis) => keeping_nan::<B>(B::float_max_dim(x.clone(), axis), x, Some(axis)),
            Self::Min(axis) => keeping_nan::<B>(B::float_min_dim(x.clone(), axis), x, Some(axis)),
            // Burn's own product is the exponential of a sum of logarithms.
            Self::Product(axis) => slice_axis::<B>(&Array(B::float_cumprod(x, axis)), axis, -1, None).0,
            Self::Transpose(first, second) => B::float_swap_dims(x, first, second),
            Self::Reshape(ref shape) => return inputs[0].reshaped(shape),
        })
    }

    /// The gradients of the inputs. Four operations are differentiated here and not by Burn: its derivatives of the
    /// logarithm and the quotient use a reciprocal that burn-ndarray computes to only four digits, and those of the
    /// power and the product are NaN at zeros.
    fn pull_back<B: Backend>(&self, saved: &Saved<'_, B>, gradient: &Array<B>) -> Result<Vec<Option<Array<B>>>> {
        let binary =
            |operation: Self, left: &Array<B>, right: &Array<B>| operation.apply(&[left.clone(), right.clone()]);
        let (x, y, output) = (&saved.inputs[0], &saved.inputs[saved.inputs.len() - 1], &saved.outputs[0]);
        let gradient_of = |input: usize| match (self, input) {
            (Self::Log, _) => binary(Self::Divide, gradient, x),
            (Self::Divide, 0) => binary(Self::Divide, gradient, y),
            (Self::Divide, _) => {
                Self::Negate.apply(&[binary(Self::Multiply, &binary(Self::Divide, gradient, y), output)])
            }
            (Self::Power, 0) => {
                // y xʸ⁻¹, with the exponent 0 in place of −1 where y is 0.
                let exponent = binary(Self::Subtract, y, &Comparison::NotEqual.apply(y, &y.filled(0.0)));
                binary(Self::Multiply, &binary(Self::Multiply, gradient, y), &binary(Self::Power, x, &exponent))
            }
            (Self::Power, _) => {
                // xʸ log x, with 1 in place of a base of 0.
                let base = binary(Self::Add, x, &Comparison::Equal.apply(x, &x.filled(0.0)));
                binary(Self::Multiply, &binary(Self::Multiply, gradient, output), &Self::Log.apply(&[base]))
            }
            (&Self::Product(axis), _) => {
                let flip = |array: &Array<B>| Array::<B>(B::float_flip(array.0.clone(), &[axis]));
                let others = binary(Self::Multiply, &product_before(x, axis), &flip(&product_before(&flip(x), axis)));
                binary(Self::Multiply, gradient, &others)
            }
            _ => unreachable!("Burn differentiates the rest"),
        };
        if !matches!(self, Self::Log | Self::Divide | Self::Power | Self::Product(_)) {
            return differentiate(saved, std::slice::from_ref(gradient), &|inputs| Ok(vec![self.apply(inputs)]));
        }
        let result = |(input, data): (usize, &Array<B>)| {
            saved.needed[input].then(|| gradient_of(input).summed_to(&data.shape()))
        };
        Ok(saved.inputs.iter().enumerate().map(result).collect())
    }
}

/// `result`, with NaN wherever `input` has one along `axis`. Backends' extrema may pass over NaN.
fn keeping_nan<B: Backend>(result: FloatTensor<B>, input: FloatTensor<B>, axis: Option<usize>) -> FloatTensor<B> {
    let bool = get_device_settings::<B>(&B::float_device(&input)).bool_dtype;
    let is_nan = axis.into_iter().fold(B::bool_not(equal::<B>(input.clone(), input, bool)), B::bool_any_dim);
    B::float_mask_fill(result, is_nan, f64::NAN.into())
}

/// Elementwise equality. The `equal` of burn-ndarray, and so its `is_nan`, finds NaN equal to NaN in tensors of 32
/// elements or more.
fn equal<B: Backend>(x: FloatTensor<B>, y: FloatTensor<B>, bool: BoolDType) -> BoolTensor<B> {
    B::bool_and(B::float_greater_equal(x.clone(), y.clone(), bool), B::float_lower_equal(x, y, bool))
}

fn rank<B: Backend>(arrays: &[Array<B>]) -> usize {
    arrays.iter().map(|array| array.shape().len()).max().unwrap_or(0)
}

fn slice_axis<B: Backend>(array: &Array<B>, axis: usize, start: isize, end: Option<isize>) -> Array<B> {
    let shape = array.shape();
    let mut slices: Vec<Slice> = shape.iter().map(|&length| Slice::from(0..length)).collect();
    slices[axis] = Slice::from(Slice::new(start, end, 1).to_range(shape[axis]));
    Array(B::float_slice(array.0.clone(), &slices))
}

/// For each value, the product of those before it along `axis`.
fn product_before<B: Backend>(array: &Array<B>, axis: usize) -> Array<B> {
    let ones = slice_axis(array, axis, 0, Some(1)).filled(1.0);
    let running = B::float_cumprod(B::float_cat(vec![ones.0, array.0.clone()], axis), axis);
    slice_axis(&Array(running), axis, 0, Some(-1))
}

impl Comparison {
    /// 1 where the comparison holds and 0 elsewhere.
    pub fn apply<B: Backend>(self, left: &Array<B>, right: &Array<B>) -> Array<B> {
        let rank = left.shape().len().max(right.shape().len());
        let (x, y) = (left.raised(rank).0, right.raised(rank).0);
        let (float, bool) = (x.dtype().into(), get_device_settings::<B>(&B::float_device(&x)).bool_dtype);
        let holds = match self {
            Self::Equal => equal::<B>(x, y, bool),
            Self::NotEqual => B::bool_not(equal::<B>(x, y, bool)),
            Self::Greater => B::float_greater(x, y, bool),
            Self::GreaterEqual => B::float_greater_equal(x, y, bool),
            Self::Lower => B::float_lower(x, y, bool),
            Self::LowerEqual => B::float_lower_equal(x, y, bool),
        };
        Array(B::bool_into_float(holds, float))
    }
}
