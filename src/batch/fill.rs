//! Seeded random fills.

use burn::{
    prelude::*,
    tensor::{DType, Element},
};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::{
    Error, Result,
    compute::random::{self, Purpose},
    support::error::check_rate,
};

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// From `closed · scale` towards `open · scale`, which is never reached.
    Uniform {
        closed: f64,
        open: f64,
    },
    Normal,
}

/// A distribution with a scale `s`, an offset and a seed. It gives the same values on every backend.
#[derive(Clone, Copy, Debug)]
pub struct Fill {
    kind: Kind,
    scale: f64,
    offset: f64,
    seed: u64,
}

impl Fill {
    fn new(kind: Kind, scale: f64) -> Self {
        Self { kind, scale, offset: 0.0, seed: 0 }
    }

    /// Uniform in `[−s, s)`.
    pub fn uniform(scale: f64) -> Self {
        Self::new(Kind::Uniform { closed: -1.0, open: 1.0 }, scale)
    }

    /// Uniform in `[0, s)`.
    pub fn positive(scale: f64) -> Self {
        Self::new(Kind::Uniform { closed: 0.0, open: 1.0 }, scale)
    }

    /// Uniform in `(−s, 0]`.
    pub fn negative(scale: f64) -> Self {
        Self::new(Kind::Uniform { closed: 0.0, open: -1.0 }, scale)
    }

    /// Uniform in `[−2s, s)`.
    pub fn negative_biased(scale: f64) -> Self {
        Self::new(Kind::Uniform { closed: -2.0, open: 1.0 }, scale)
    }

    /// Normal, with deviation `s`.
    pub fn normal(scale: f64) -> Self {
        Self::new(Kind::Normal, scale)
    }

    /// Adds `offset` to every value.
    pub fn with_offset(self, offset: f64) -> Self {
        Self { offset, ..self }
    }

    /// Decides the values. The default is 0.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// A tensor of such values.
    pub fn tensor<B: Backend, const D: usize>(&self, shape: [usize; D], device: &B::Device) -> Result<Tensor<B, D>> {
        check_rate("the scale of a fill", self.scale)?;
        if !(self.offset as f32).is_finite() {
            return Err(Error::invalid("the offset of a fill", self.offset, "finite"));
        }
        let mut generator = random::generator(self.seed, Purpose::Fill, 0);
        let stored = |unit: f64| (self.offset + self.scale * unit).elem::<B::FloatElem>();
        let mut draw = || match self.kind {
            Kind::Normal => stored(generator.sample(StandardNormal)),
            Kind::Uniform { closed, open } => {
                // Rounding to the element type may reach the open end, which then wraps around.
                let value = stored(closed + (open - closed) * generator.random::<f64>());
                if value.elem::<f64>() == stored(open).elem::<f64>() { stored(closed) } else { value }
            }
        };
        let values: Vec<B::FloatElem> = (0..check_allocation::<B>(&shape)?).map(|_| draw()).collect();
        Ok(Tensor::from_data(TensorData::new(values, shape), crate::compute::home::<B>(device)))
    }
}

/// The number of values in a tensor of this shape, or an error if it would pass the memory limit.
pub(super) fn check_allocation<B: Backend>(shape: &[usize]) -> Result<usize> {
    let values = crate::support::error::size_of_shape(shape);
    let bytes = (values as u64).saturating_mul(DType::size(&B::FloatElem::dtype()) as u64);
    crate::support::error::check_size(format_args!("a tensor of shape {shape:?}"), bytes, crate::memory_limit())
        .map(|()| values)
}
