//! Operators on slots, so that rules read like their equations.

use std::ops::{Add, Mul, Neg, Sub};

use crate::compute::{Factor, Scalar, Slot, Term};

/// `Σ scale · slot ⊙ gate`
#[derive(Clone, Debug, Default)]
pub(crate) struct Sum(pub(super) Vec<Term>);

impl Scalar {
    pub(crate) const ONE: Self = Self { constant: 1.0, variable: None };
}

impl Slot {
    /// The transpose, as a factor of a product.
    pub(crate) fn t(self) -> Factor {
        Factor { slot: self, transposed: true }
    }

    /// `gate ⊙ self`, where a missing gate is 1.
    pub(crate) fn gated(self, gate: impl Into<Option<Slot>>) -> Sum {
        Sum(vec![Term { scale: Scalar::ONE, slot: self, gate: gate.into() }])
    }
}

impl From<Slot> for Factor {
    fn from(slot: Slot) -> Self {
        Self { slot, transposed: false }
    }
}

impl From<Slot> for Sum {
    fn from(slot: Slot) -> Self {
        slot.gated(None)
    }
}

/// `None` counts as zero.
impl<T: Into<Sum>> From<Option<T>> for Sum {
    fn from(term: Option<T>) -> Self {
        term.map(Into::into).unwrap_or_default()
    }
}

impl Mul<f64> for Scalar {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { constant: self.constant * factor, ..self }
    }
}

impl Neg for Scalar {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

impl Mul<Sum> for Scalar {
    type Output = Sum;

    fn mul(self, mut sum: Sum) -> Sum {
        for Term { scale, .. } in &mut sum.0 {
            assert!(self.variable.is_none() || scale.variable.is_none(), "a term has at most one setting");
            *scale = Self { constant: self.constant * scale.constant, variable: self.variable.or(scale.variable) };
        }
        sum
    }
}

impl Mul<Slot> for Scalar {
    type Output = Sum;

    fn mul(self, slot: Slot) -> Sum {
        self * Sum::from(slot)
    }
}

macro_rules! add_and_subtract {
    ($($kind:ty),*) => {$(
        impl<T: Into<Sum>> Add<T> for $kind {
            type Output = Sum;

            fn add(self, other: T) -> Sum {
                let mut sum = Sum::from(self);
                sum.0.extend(other.into().0);
                sum
            }
        }

        impl<T: Into<Sum>> Sub<T> for $kind {
            type Output = Sum;

            fn sub(self, other: T) -> Sum {
                self.add((-Scalar::ONE).mul(other.into()))
            }
        }
    )*};
}

add_and_subtract!(Slot, Sum);
