//! The definition of every kernel, in Burn tensor operations.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use burn::{
    prelude::*,
    tensor::activation::{log_softmax, sigmoid},
};

use super::{
    buffer::Buffer,
    operands::{Activated, Moments, Operand, Product},
};
use crate::compute::{Activation, Descent, Draw, Matrix, Nonlinearity, Onto, ScaledConvolution, operations::LEAK};

/// The kernels of any backend that has no tuned ones.
pub(crate) struct Portable;

impl<B: Backend> Kernels<B> for Portable {}

/// Kernels on matrices. The default methods define the results, and tuned kernels override them.
pub(crate) trait Kernels<B: Backend>: Sync {
    /// Whether these kernels run on the host's thread pool, where reading a result costs nothing.
    fn on_host(&self) -> bool {
        false
    }

    /// The bytes of the largest data set that is better kept on the device than sent batch by batch.
    fn resident_bytes(&self, _device: &B::Device) -> u64 {
        0
    }

    /// The bytes of the largest tensor that these kernels can work on.
    fn largest_buffer(&self, _device: &B::Device) -> u64 {
        u64::MAX
    }

    /// `out ← onto + scale · left × right`
    fn product(&self, out: &mut Buffer<B>, product: Product<'_, B>) {
        let factor = |operand: Operand<'_, B>| {
            let tensor = operand.tensor.clone();
            if operand.transposed { tensor.transpose() } else { tensor }
        };
        let term = scale(factor(product.left).matmul(factor(product.right)), product.scale);
        match product.onto {
            Onto::Zero => out.set(term),
            Onto::Itself => out.update(|out| out + term),
            Onto::Row(row) => out.set(term + row.clone()),
        }
    }

    /// One pass of a convolution with its scale and its bias, if these kernels have a better way than Burn's operations.
    fn convolve(
        &self,
        _how: &ScaledConvolution,
        _scale: f64,
        _operands: &[Matrix<B>; 2],
        _bias: Option<&Matrix<B>>,
    ) -> Option<Matrix<B>> {
        None
    }

    /// Random values in the shape of `like`. Each row has its own `bits`.
    fn draw(&self, draw: Draw, bits: Vec<u64>, like: &Matrix<B>) -> Matrix<B> {
        let [rows, columns] = like.dims();
        let values = bits.into_iter().flat_map(|bits| (0..columns).map(move |column| draw.value(bits, column)));
        Tensor::from_data(TensorData::new(values.collect(), [rows, columns]), (&like.device(), like.dtype()))
    }

    /// `out ← f(z)`
    fn apply(&self, out: &mut Buffer<B>, function: Activation, z: &Matrix<B>) {
        out.set(value(function, z.clone()));
    }

    /// `out ← f(z), f′(z)`
    fn activate(&self, out: &mut Activated<B>, f: Nonlinearity, z: &Matrix<B>) {
        out.value.set(value(f.function, z.clone()));
        out.slope.set(slope(f.derivative, z.clone()));
    }

    /// `out ← out + weight · other`
    fn add(&self, out: &mut Buffer<B>, weight: f64, other: &Matrix<B>) {
        out.update(|out| out + scale(other.clone(), weight));
    }

    /// `out ← (1 − share) · out + share · other`
    fn blend(&self, out: &mut Buffer<B>, share: f64, other: &Matrix<B>) {
        out.update(|out| out * (1.0 - share) + other.clone() * share);
    }

    /// `out ← left − right`
    fn subtract(&self, out: &mut Buffer<B>, left: &Matrix<B>, right: &Matrix<B>) {
        out.set(left.clone() - right.clone());
    }

    /// `out ← 0`, with the shape of `like`.
    fn zero(&self, out: &mut Buffer<B>, like: &Matrix<B>) {
        out.set(like.zeros_like());
    }

    /// `out ← scale · Σ rows`, as one row.
    fn sum_rows(&self, out: &mut Buffer<B>, factor: f64, source: &Matrix<B>) {
        out.set(scale(source.clone().sum_dim(0), factor));
    }

    /// The sum of squares, as `[1, 1]`.
    fn sum_squares(&self, source: &Matrix<B>) -> Matrix<B> {
        source.clone().square().sum_dim(1).sum_dim(0)
    }

    /// `−Σ target ⊙ log softmax(logits)`, as `[1, 1]`.
    fn cross_entropy(&self, target: &Matrix<B>, logits: &Matrix<B>) -> Matrix<B> {
        -(target.clone() * log_softmax(logits.clone(), 1)).sum_dim(1).sum_dim(0)
    }

    /// How many rows of two matrices peak in the same column, as `[1, 1]`.
    fn count_agreements(&self, left: &Matrix<B>, right: &Matrix<B>) -> Matrix<B> {
        left.clone().argmax(1).equal(right.clone().argmax(1)).float().sum_dim(0).cast(left.dtype())
    }

    /// One optimiser update, as [`Descent`] defines it. Adam needs `moments` to hold values.
    fn descend(&self, parameter: &mut Buffer<B>, moments: &mut Moments<B>, gradient: &Matrix<B>, descent: &Descent) {
        let mut direction = gradient.clone();
        if descent.penalty != 0.0 {
            direction = direction + scale(parameter.get().clone(), descent.penalty);
        }
        if let Some(adam) = descent.adam {
            let average = |mean: Matrix<B>, beta: f64, sample: Matrix<B>| flush(mean * beta + sample * (1.0 - beta));
            moments.first.update(|first| average(first, adam.beta_1, direction.clone()));
            moments.second.update(|second| average(second, adam.beta_2, direction.square()));
            let spread = moments.second.get().clone().sqrt() * adam.root_correction + adam.epsilon;
            direction = moments.first.get().clone() / spread;
        }
        parameter.update(|parameter| scale(parameter, descent.keep) - scale(direction, descent.rate));
    }
}

/// `factor · tensor`, with no work for a factor of 1.
pub(in crate::compute) fn scale<B: Backend, const D: usize>(tensor: Tensor<B, D>, factor: f64) -> Tensor<B, D> {
    if factor == 1.0 { tensor } else { tensor * factor }
}

/// Rounds subnormal numbers to zero. A decaying moment would otherwise pass through them, and they are slow on CPUs.
fn flush<B: Backend>(moment: Matrix<B>) -> Matrix<B> {
    let subnormal = magnitude(moment.clone()).lower_elem(f32::MIN_POSITIVE);
    moment.mask_fill(subnormal, 0.0)
}

/// `|z|`. burn-ndarray's `abs` scrambles a transposed tensor that has a clone.
fn magnitude<B: Backend>(z: Matrix<B>) -> Matrix<B> {
    z.clone().mask_where(z.clone().lower_elem(0.0), -z)
}

/// `min(z, 0)`
fn below_zero<B: Backend>(z: Matrix<B>) -> Matrix<B> {
    z.clone().mask_fill(z.greater_elem(0.0), 0.0)
}

fn normal_cdf<B: Backend>(z: Matrix<B>) -> Matrix<B> {
    ((z * FRAC_1_SQRT_2).erf() + 1.0) * 0.5
}

/// `f(z)`. Masks stand in for `max` and `clamp`, which hide NaN on some backends.
fn value<B: Backend>(function: Activation, z: Matrix<B>) -> Matrix<B> {
    match function {
        Activation::Linear => z,
        Activation::Relu => z.clone().mask_fill(z.lower_equal_elem(0.0), 0.0),
        Activation::LeakyRelu => z.clone().mask_where(z.clone().lower_equal_elem(0.0), z * LEAK),
        Activation::Gelu => z.clone() * normal_cdf(z),
        Activation::Sigmoid => sigmoid(z),
        Activation::ElliottSigmoid => z.clone() / (magnitude(z) + 1.0) * 0.5 + 0.5,
        Activation::Tanh => z.tanh(),
        Activation::HardTanh => {
            z.clone().mask_fill(z.clone().lower_equal_elem(-1.0), -1.0).mask_fill(z.greater_equal_elem(1.0), 1.0)
        }
        Activation::Silu => z.clone() * sigmoid(z),
        Activation::Mish => z.clone() * value(Activation::Softplus, z).tanh(),
        Activation::Elu => (below_zero(z.clone()).exp() - 1.0).mask_where(z.clone().greater_elem(0.0), z),
        // The mask gives zero to the same side as `magnitude` does, so that autodiff finds the slope ½ there.
        Activation::Softplus => z.clone().mask_fill(z.clone().lower_elem(0.0), 0.0) + (-magnitude(z)).exp().log1p(),
    }
}

/// `f′(z)`
fn slope<B: Backend>(function: Activation, z: Matrix<B>) -> Matrix<B> {
    match function {
        // Burn 0.21's fusion panics on a reduction of a constant, so the ones are made to depend on `z`.
        Activation::Linear => z.ones_like().mask_fill(z.lower_elem(0.0), 1.0),
        Activation::Relu => z.ones_like().mask_fill(z.lower_equal_elem(0.0), 0.0),
        Activation::LeakyRelu => z.ones_like().mask_fill(z.lower_equal_elem(0.0), LEAK),
        Activation::Gelu => normal_cdf(z.clone()) + (z.clone().square() * -0.5).exp() * z / TAU.sqrt(),
        Activation::Sigmoid => {
            let value = sigmoid(z);
            value.clone() - value.square()
        }
        Activation::ElliottSigmoid => z.full_like(0.5) / (magnitude(z) + 1.0).square(),
        Activation::Tanh => -z.tanh().square() + 1.0,
        Activation::HardTanh => z.ones_like().mask_fill(magnitude(z).greater_equal_elem(1.0), 0.0),
        Activation::Silu => sigmoid(z.clone()) + slope(Activation::Sigmoid, z.clone()) * z,
        Activation::Mish => {
            let gate = value(Activation::Softplus, z.clone()).tanh();
            (-gate.clone().square() + 1.0) * sigmoid(z.clone()) * z + gate
        }
        Activation::Elu => below_zero(z).exp(),
        Activation::Softplus => sigmoid(z),
    }
}
