//! Values and gradients for many time steps, in one tensor.

use burn::prelude::*;

use super::{Batch, Fill, checks, fill::check_allocation};
use crate::{
    Result,
    support::error::{check_index, check_shape},
};

const VALUES: usize = 0;
const GRADIENTS: usize = 1;

/// Steps of `[batch, features]` values and gradients, in one `[2, steps, batch, features]` tensor.
///
/// On the default backend and on ndarray, reading or writing a step costs the same however many there are. Tensors
/// that show the whole sequence share its memory, so while one is held the next write copies it once.
#[derive(Clone, Debug)]
pub struct Sequence<B: Backend> {
    buffer: Tensor<B, 4>,
}

impl<B: Backend> Sequence<B> {
    /// All zeros, with the shape `[steps, batch, features]`.
    pub fn zeros([steps, batch, features]: [usize; 3], device: &B::Device) -> Result<Self> {
        check_allocation::<B>(&[2, steps, batch, features])?;
        Ok(Self { buffer: Tensor::zeros([2, steps, batch, features], crate::compute::home::<B>(device)) })
    }

    /// Zeros of another sequence's shape, on its device.
    pub fn like(other: &Self) -> Self {
        Self { buffer: other.buffer.zeros_like() }
    }

    /// From values laid out as `[steps, batch, features]`, with gradients of zero.
    pub fn from_values(values: Tensor<B, 3>) -> Self {
        let [steps, batch, features] = values.dims();
        let mut sequence =
            Self { buffer: Tensor::zeros([2, steps, batch, features], (&values.device(), values.dtype())) };
        sequence.assign(VALUES, 0..steps, values);
        sequence
    }

    /// From Burn's `[batch, time, features]`, with gradients of zero.
    pub fn from_batch_major(values: Tensor<B, 3>) -> Self {
        Self::from_values(values.swap_dims(0, 1))
    }

    /// The values as Burn's `[batch, time, features]`.
    pub fn to_batch_major(&self) -> Tensor<B, 3> {
        self.values().swap_dims(0, 1)
    }

    /// `[steps, batch, features]`
    pub fn dims(&self) -> [usize; 3] {
        let [_, steps, batch, features] = self.buffer.dims();
        [steps, batch, features]
    }

    /// The number of steps.
    pub fn len(&self) -> usize {
        self.dims()[0]
    }

    /// Whether there are no steps.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of values and gradients together.
    pub fn element_count(&self) -> usize {
        self.buffer.shape().num_elements()
    }

    /// The bytes that the values and gradients take.
    pub fn byte_count(&self) -> usize {
        self.element_count() * self.buffer.dtype().size()
    }

    /// The whole buffer, `[2, steps, batch, features]`: the values, then the gradients.
    pub fn buffer(&self) -> Tensor<B, 4> {
        self.buffer.clone()
    }

    /// All values, `[steps, batch, features]`.
    pub fn values(&self) -> Tensor<B, 3> {
        self.read(VALUES, 0..self.len())
    }

    /// All gradients, `[steps, batch, features]`.
    pub fn gradients(&self) -> Tensor<B, 3> {
        self.read(GRADIENTS, 0..self.len())
    }

    /// A copy of one step.
    pub fn step(&self, step: usize) -> Result<Batch<B>> {
        check_index("step", step, self.len())?;
        Ok(Batch { value: self.copy_of(VALUES, step), gradient: self.copy_of(GRADIENTS, step) })
    }

    /// The steps, from either end.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Batch<B>> + ExactSizeIterator {
        (0..self.len()).map(|step| self.step(step).expect("the step is in range"))
    }

    /// Writes a step's value and gradient.
    pub fn set_step(&mut self, step: usize, batch: &Batch<B>) -> Result<()> {
        self.set_value(step, batch.value())?;
        self.write(GRADIENTS, step, batch.gradient(), false)
    }

    /// Writes a step's value.
    pub fn set_value(&mut self, step: usize, value: Tensor<B, 2>) -> Result<()> {
        self.write(VALUES, step, value, false)
    }

    /// Adds to a step's value.
    pub fn add_value(&mut self, step: usize, value: Tensor<B, 2>) -> Result<()> {
        self.write(VALUES, step, value, true)
    }

    /// Adds to a step's gradient.
    pub fn add_gradient(&mut self, step: usize, gradient: Tensor<B, 2>) -> Result<()> {
        self.write(GRADIENTS, step, gradient, true)
    }

    /// Draws new values. The gradients stay.
    pub fn fill(&mut self, fill: Fill) -> Result<()> {
        let values = fill.tensor(self.dims(), &self.buffer.device())?;
        self.assign(VALUES, 0..self.len(), values);
        Ok(())
    }

    /// Sets all values and gradients to zero.
    pub fn zero(&mut self) {
        *self = Self::like(self);
    }

    /// Sets all gradients to zero.
    pub fn zero_gradients(&mut self) {
        let zeros = Tensor::zeros(self.dims(), (&self.buffer.device(), self.buffer.dtype()));
        self.assign(GRADIENTS, 0..self.len(), zeros);
    }

    /// Takes the shape `[steps, batch, features]`, and zeroes everything even if it is the same.
    pub fn resize(&mut self, [steps, batch, features]: [usize; 3]) -> Result<()> {
        check_allocation::<B>(&[2, steps, batch, features])?;
        self.buffer = Tensor::zeros([2, steps, batch, features], (&self.buffer.device(), self.buffer.dtype()));
        Ok(())
    }

    /// Gives up the memory: every axis gets length 0.
    pub fn clear(&mut self) {
        self.resize([0; 3]).expect("an empty tensor passes no limit");
    }

    /// A copy in memory of its own. A clone is just as independent, but copies at the first write.
    pub fn deep_copy(&self) -> Self {
        Self { buffer: self.buffer.clone() * 1.0 }
    }

    /// The same sequence on another device.
    pub fn to_device(self, device: &B::Device) -> Self {
        Self { buffer: self.buffer.to_device(device) }
    }

    /// An error unless the two sequences can be used step for step: same shape, device and element type.
    /// Within one sequence all steps agree by construction.
    pub fn check_consistent_with(&self, other: &Self) -> Result<()> {
        check_shape("the other sequence", &self.dims(), &other.dims())?;
        let [expected, found] =
            [self, other].map(|sequence| format!("{:?} on {:?}", sequence.buffer.dtype(), sequence.buffer.device()));
        if found == expected { Ok(()) } else { Err(crate::Error::invalid("the other sequence", found, expected)) }
    }

    /// An error that locates the first NaN or infinity in the values or the gradients.
    pub fn check_finite(&self) -> Result<()> {
        checks::finite("value", self.values(), &["step", "sample", "feature"])?;
        checks::finite("gradient", self.gradients(), &["step", "sample", "feature"])
    }

    /// An error that names the first step and sample whose values do not sum to 1 within 1e-5.
    pub fn check_sums_to_one(&self) -> Result<()> {
        checks::sums_to_one(self.values(), &["step", "sample"], |_| true)
    }

    fn read(&self, half: usize, steps: std::ops::Range<usize>) -> Tensor<B, 3> {
        let [_, batch, features] = self.dims();
        if self.element_count() == 0 {
            return Tensor::zeros([steps.len(), batch, features], (&self.buffer.device(), self.buffer.dtype()));
        }
        self.buffer.clone().slice([half..half + 1, steps]).squeeze_dim(0)
    }

    /// A copy of one step's values or gradients. A slice may share the buffer, and the next write would then have to copy all of it.
    fn copy_of(&self, half: usize, step: usize) -> Tensor<B, 2> {
        self.read(half, step..step + 1).squeeze_dim(0) * 1.0
    }

    fn write(&mut self, half: usize, step: usize, tensor: Tensor<B, 2>, accumulate: bool) -> Result<()> {
        check_index("step", step, self.len())?;
        check_shape(format_args!("the tensor for step {step}"), &self.dims()[1..], &tensor.dims())?;
        let tensor = tensor.to_device(&self.buffer.device()).cast(self.buffer.dtype());
        let tensor = if accumulate { self.copy_of(half, step) + tensor } else { tensor };
        self.assign(half, step..step + 1, tensor.unsqueeze());
        Ok(())
    }

    fn assign(&mut self, half: usize, steps: std::ops::Range<usize>, tensor: Tensor<B, 3>) {
        if self.element_count() > 0 {
            let tensor = tensor.cast(self.buffer.dtype()).unsqueeze();
            self.buffer.inplace(|buffer| buffer.slice_assign([half..half + 1, steps], tensor));
        }
    }
}
