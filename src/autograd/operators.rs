//! The operators of [`Variable`], with their shape checks.

use std::ops::{Add, Div, Mul, Neg, Sub};

use burn::prelude::*;

use super::{
    array::MAX_RANK,
    operation::{Comparison, Operation},
    variable::Variable,
};
use crate::{
    Error, Result,
    support::error::{check_index, check_positive},
};

/// Shapes are aligned at their last axis, and a length of 1 stretches.
fn check_broadcast(left: &[usize], right: &[usize]) -> Result<()> {
    if left.iter().rev().zip(right.iter().rev()).all(|(&left, &right)| left == right || left == 1 || right == 1) {
        return Ok(());
    }
    Err(Error::invalid("the right operand's shape", format!("{right:?}"), format!("one that broadcasts with {left:?}")))
}

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident => $operation:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> Self {
            self.unary(Operation::$operation)
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident => $operation:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, other: &Self) -> Result<Self> {
            check_broadcast(&self.shape(), &other.shape())?;
            Ok(Operation::$operation.function().call(&[self, other])?.remove(0))
        }
    )*};
}

macro_rules! comparisons {
    ($($name:ident $sign:literal => $comparison:ident;)*) => {$(
        #[doc = concat!("1 where `self ", $sign, " other` and 0 elsewhere, with broadcasting and without a gradient.")]
        pub fn $name(&self, other: &Self) -> Result<Self> {
            check_broadcast(&self.shape(), &other.shape())?;
            Ok(Self::new(Comparison::$comparison.apply(&self.data(), &other.data())))
        }
    )*};
}

macro_rules! reductions {
    ($($whole:ident, $along:ident, $what:literal => $operation:ident;)*) => {$(
        #[doc = concat!("The ", $what, " of all values, with shape `[1]`. With no values it panics.")]
        pub fn $whole(&self) -> Self {
            let flat = self.unary(Operation::Reshape(vec![self.data().size()]));
            flat.$along(0).unwrap_or_else(|error| panic!("{error}"))
        }

        #[doc = concat!("The ", $what, " along an axis, which stays with length 1.")]
        pub fn $along(&self, axis: usize) -> Result<Self> {
            check_positive(format_args!("the length of axis {axis}"), self.length(axis)?)?;
            Ok(self.unary(Operation::$operation(axis)))
        }
    )*};
}

impl<B: Backend> Variable<B> {
    fn unary(&self, operation: Operation) -> Self {
        operation.function().call(&[self]).expect("built-in operations return no errors").remove(0)
    }

    fn length(&self, axis: usize) -> Result<usize> {
        let shape = self.shape();
        check_index("axis", axis, shape.len()).map(|()| shape[axis])
    }

    fn constant(&self, value: f64) -> Self {
        Self::new(self.data().like(vec![1], value))
    }

    unary! {
        /// `eˣ`
        exp => Exp;
        /// The natural logarithm.
        log => Log;
        /// The square root.
        sqrt => Sqrt;
        /// The absolute value.
        abs => Abs;
        /// The sine.
        sin => Sin;
        /// The cosine.
        cos => Cos;
        /// The tangent.
        tan => Tan;
        /// The hyperbolic tangent.
        tanh => Tanh;
    }

    binary! {
        /// `self + other`, with broadcasting. The operator panics where this is an error.
        try_add => Add;
        /// `self − other`, with broadcasting. The operator panics where this is an error.
        try_sub => Subtract;
        /// `self · other`, with broadcasting. The operator panics where this is an error.
        try_mul => Multiply;
        /// `self / other`, with broadcasting. The operator panics where this is an error.
        try_div => Divide;
        /// `self` to the power `other`, with broadcasting.
        pow => Power;
    }

    comparisons! {
        equal "==" => Equal;
        not_equal "!=" => NotEqual;
        greater ">" => Greater;
        greater_equal ">=" => GreaterEqual;
        lower "<" => Lower;
        lower_equal "<=" => LowerEqual;
    }

    reductions! {
        sum, sum_dim, "sum" => Sum;
        max, max_dim, "maximum" => Max;
        min, min_dim, "minimum" => Min;
        prod, prod_dim, "product" => Product;
    }

    /// `self` to a constant power.
    pub fn pow_scalar(&self, exponent: f64) -> Self {
        self.pow(&self.constant(exponent)).expect("one value broadcasts with anything")
    }

    /// Each value, kept within `low..=high`.
    pub fn clamp(&self, low: f64, high: f64) -> Result<Self> {
        if low <= high {
            Ok(self.unary(Operation::Clamp(low, high)))
        } else {
            Err(Error::invalid("the lower bound", low, format!("at most {high}")))
        }
    }

    /// The matrix product over the last two axes, with broadcasting of the others.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let (left, right) = (self.shape(), other.shape());
        match (&left[..], &right[..]) {
            ([left_batch @ .., _, columns], [right_batch @ .., rows, _])
                if columns == rows && check_broadcast(left_batch, right_batch).is_ok() =>
            {
                Ok(Operation::Matmul.function().call(&[self, other])?.remove(0))
            }
            _ => Err(Error::invalid(
                "the right factor's shape",
                format!("{right:?}"),
                format!("one that a matrix of shape {left:?} can multiply"),
            )),
        }
    }

    /// Swaps two axes.
    pub fn transpose(&self, first: usize, second: usize) -> Result<Self> {
        self.length(first.max(second))?;
        Ok(self.unary(Operation::Transpose(first, second)))
    }

    /// The same values under another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let size = shape.iter().try_fold(1usize, |size, &length| size.checked_mul(length));
        if size != Some(self.data().size()) || !(1..=MAX_RANK).contains(&shape.len()) {
            let requirement = format!("of rank 1 to {MAX_RANK}, and as large as {:?}", self.shape());
            return Err(Error::invalid("the new shape", format!("{shape:?}"), requirement));
        }
        Ok(self.unary(Operation::Reshape(shape.to_vec())))
    }

    /// Removes an axis of length 1.
    pub fn squeeze(&self, axis: usize) -> Result<Self> {
        let (length, mut shape) = (self.length(axis)?, self.shape());
        if length != 1 {
            return Err(Error::invalid(format!("the length of axis {axis}"), length, 1));
        }
        shape.remove(axis);
        self.reshape(&shape)
    }

    /// Inserts an axis of length 1.
    pub fn unsqueeze(&self, axis: usize) -> Result<Self> {
        let mut shape = self.shape();
        check_index("place for an axis", axis, shape.len() + 1)?;
        shape.insert(axis, 1);
        self.reshape(&shape)
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident $checked:ident),*) => {$(
        arithmetic!(@pair $operator $method $checked; Variable<B>, Variable<B>; |left, right| (&left, &right));
        arithmetic!(@pair $operator $method $checked; Variable<B>, &Variable<B>; |left, right| (&left, right));
        arithmetic!(@pair $operator $method $checked; &Variable<B>, Variable<B>; |left, right| (left, &right));
        arithmetic!(@pair $operator $method $checked; &Variable<B>, &Variable<B>; |left, right| (left, right));
        arithmetic!(@pair $operator $method $checked; Variable<B>, f64; |left, right| (&left, &left.constant(right)));
        arithmetic!(@pair $operator $method $checked; &Variable<B>, f64; |left, right| (left, &left.constant(right)));
        arithmetic!(@pair $operator $method $checked; f64, Variable<B>; |left, right| (&right.constant(left), &right));
        arithmetic!(@pair $operator $method $checked; f64, &Variable<B>; |left, right| (&right.constant(left), right));
    )*};
    (@pair $operator:ident $method:ident $checked:ident; $left:ty, $right:ty; |$a:ident, $b:ident| ($first:expr, $second:expr)) => {
        impl<B: Backend> $operator<$right> for $left {
            type Output = Variable<B>;

            fn $method(self, $b: $right) -> Variable<B> {
                let $a = self;
                Variable::$checked($first, $second).unwrap_or_else(|error| panic!("{error}"))
            }
        }
    };
}

arithmetic!(Add add try_add, Sub sub try_sub, Mul mul try_mul, Div div try_div);

impl<B: Backend> Neg for &Variable<B> {
    type Output = Variable<B>;

    fn neg(self) -> Variable<B> {
        self.unary(Operation::Negate)
    }
}

impl<B: Backend> Neg for Variable<B> {
    type Output = Self;

    fn neg(self) -> Self {
        -&self
    }
}
