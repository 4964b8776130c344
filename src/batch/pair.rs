//! A value with its gradient.

use burn::prelude::*;

use super::{Fill, checks, fill::check_allocation};
use crate::{Result, support::error::check_shape};

/// A value and a gradient of one shape: a batch of samples along the first axis, or a parameter.
#[derive(Clone, Debug)]
pub struct Batch<B: Backend, const D: usize = 2> {
    pub(super) value: Tensor<B, D>,
    pub(super) gradient: Tensor<B, D>,
}

impl<B: Backend, const D: usize> Batch<B, D> {
    /// This value, with a gradient of zero.
    pub fn new(value: Tensor<B, D>) -> Self {
        Self { gradient: value.zeros_like(), value }
    }

    /// All zeros.
    pub fn zeros(shape: [usize; D], device: &B::Device) -> Result<Self> {
        check_allocation::<B>(&shape)?;
        Ok(Self::new(Tensor::zeros(shape, crate::compute::home::<B>(device))))
    }

    /// Zeros of another batch's shape, on its device.
    pub fn like(other: &Self) -> Self {
        Self::new(other.value.zeros_like())
    }

    /// The shape of the value and of the gradient.
    pub fn dims(&self) -> [usize; D] {
        self.value.dims()
    }

    /// The value.
    pub fn value(&self) -> Tensor<B, D> {
        self.value.clone()
    }

    /// The gradient.
    pub fn gradient(&self) -> Tensor<B, D> {
        self.gradient.clone()
    }

    /// Replaces the value by one of the same shape.
    pub fn set_value(&mut self, value: Tensor<B, D>) -> Result<()> {
        check_shape("the value", &self.dims(), &value.dims())?;
        self.value = value.to_device(&self.value.device()).cast(self.value.dtype());
        Ok(())
    }

    /// Adds to the gradient.
    pub fn add_gradient(&mut self, gradient: Tensor<B, D>) -> Result<()> {
        check_shape("the gradient", &self.dims(), &gradient.dims())?;
        self.gradient.inplace(|sum| gradient.to_device(&sum.device()).cast(sum.dtype()) + sum);
        Ok(())
    }

    /// Sets the gradient to zero.
    pub fn zero_gradient(&mut self) {
        self.gradient = self.gradient.zeros_like();
    }

    /// Draws a new value. The gradient stays.
    pub fn fill(&mut self, fill: Fill) -> Result<()> {
        self.set_value(fill.tensor(self.dims(), &self.value.device())?)
    }

    /// Takes a shape, and zeroes the value and the gradient even if it is the same.
    pub fn resize(&mut self, shape: [usize; D]) -> Result<()> {
        check_allocation::<B>(&shape)?;
        *self = Self::new(Tensor::zeros(shape, (&self.value.device(), self.value.dtype())));
        Ok(())
    }

    /// Gives up the memory: every axis gets length 0.
    pub fn clear(&mut self) {
        self.resize([0; D]).expect("an empty tensor passes no limit");
    }

    /// The same batch on another device.
    pub fn to_device(self, device: &B::Device) -> Self {
        Self { value: self.value.to_device(device), gradient: self.gradient.to_device(device) }
    }

    /// An error that locates the first NaN or infinity in the value or the gradient.
    pub fn check_finite(&self) -> Result<()> {
        checks::finite("value", self.value(), &["sample"])?;
        checks::finite("gradient", self.gradient(), &["sample"])
    }

    /// An error that names the first sample whose values do not sum to 1 within 1e-5.
    pub fn check_sums_to_one(&self) -> Result<()> {
        checks::sums_to_one(self.value(), &["sample"], |_| true)
    }
}
