//! The definition of every kernel, in Burn tensor operations.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use burn::{
    prelude::*,
    tensor::activation::{log_softmax, sigmoid, softmax},
};

use super::{
    Activated, Activation, Buffer, Convolution, Descent, Matrices, Moments, Nonlinearity, Onto, Operand, Product,
    activation::LEAK, patches,
};

/// The kernels of any backend that has no tuned ones.
pub(crate) struct Portable;

impl<B: Backend> Kernels<B> for Portable {}

pub(crate) trait Kernels<B: Backend>: Sync {
    /// Whether these kernels run on the host's thread pool, where reading a result costs nothing.
    fn on_host(&self) -> bool {
        false
    }

    /// Whether independent pieces of work should run on several threads at once.
    fn side_by_side(&self) -> bool {
        false
    }

    /// The bytes of the largest data set that is better kept on the device than sent batch by batch.
    fn resident_bytes(&self, _device: &B::Device) -> u64 {
        0
    }

    /// Whether a kernel costs so much to start that equal layers should share one.
    fn prefers_stacks(&self) -> bool {
        false
    }

    fn product(&self, out: &mut Buffer<B>, product: Product<'_, B>) {
        let factor = |operand: Operand<'_, B>| match operand.transposed {
            true => operand.tensor.clone().transpose(),
            false => operand.tensor.clone(),
        };
        let term = scale(factor(product.left).matmul(factor(product.right)), product.scale);
        match product.onto {
            Onto::Zero => out.set(term),
            Onto::Itself => out.update(|out| out + term),
            Onto::Row(row) => out.set(term + row.clone()),
        }
    }

    /// `out ← factor · pool(input ∗ weight) + bias`, with flat samples and a `[patch, channels]` weight.
    /// Max pooling writes the winning cell of each window to `switches`.
    fn convolve(
        &self,
        out: &mut Buffer<B>,
        switches: &mut Buffer<B>,
        shape: &Convolution,
        factor: f64,
        [input, weight]: [&Matrices<B>; 2],
        bias: Option<&Matrices<B>>,
    ) {
        let pooled = scale(patches::forward(self, shape, switches, input, weight), &[factor]);
        let biased = bias.into_iter().fold(pooled, |pooled, bias| pooled + bias.clone().transpose());
        out.set(biased.reshape([1, input.dims()[1], shape.widths()[1]]));
    }

    /// The gradient that an error at the output of [`convolve`](Self::convolve) gives its input.
    fn convolve_back(
        &self,
        out: &mut Buffer<B>,
        switches: Option<&Matrices<B>>,
        shape: &Convolution,
        factor: f64,
        [error, weight]: [&Matrices<B>; 2],
    ) {
        out.set(scale(patches::input_gradient(self, shape, switches, error, weight), &[factor]));
    }

    /// The gradient that it gives the weight.
    fn correlate(
        &self,
        out: &mut Buffer<B>,
        switches: Option<&Matrices<B>>,
        shape: &Convolution,
        factor: f64,
        [input, error]: [&Matrices<B>; 2],
    ) {
        out.set(scale(patches::weight_gradient(self, shape, switches, input, error), &[factor]));
    }

    /// `out ← f(z)`
    fn apply(&self, out: &mut Buffer<B>, function: Activation, z: &Matrices<B>) {
        out.set(value(function, z.clone()));
    }

    /// `out ← f(z), f′(z)`
    fn activate(&self, out: &mut Activated<B>, f: Nonlinearity, z: &Matrices<B>) {
        out.value.set(value(f.function, z.clone()));
        out.slope.set(slope(f.derivative, z.clone()));
    }

    /// `drive ← rate · (slope ⊙ drive − error)`, where a missing slope is 1 and a missing error 0.
    fn state_step(
        &self,
        drive: &mut Buffer<B>,
        rate: &[f64],
        slope: Option<&Matrices<B>>,
        error: Option<&Matrices<B>>,
    ) {
        drive.update(|drive| {
            let gated = slope.into_iter().fold(drive, |drive, slope| drive * slope.clone());
            scale(error.into_iter().fold(gated, |gated, error| gated - error.clone()), rate)
        });
    }

    /// `z ← z + step`; activates `z` again, and writes how far `f(z)` moved to `change`.
    fn advance(
        &self,
        z: &mut Buffer<B>,
        step: &Matrices<B>,
        f: Nonlinearity,
        activated: &mut Activated<B>,
        change: &mut Buffer<B>,
    ) {
        let before = activated.value.get().clone();
        z.update(|z| z + step.clone());
        self.activate(activated, f, z.get());
        change.set(activated.value.get().clone() - before);
    }

    /// `out ← keep · out + weight · other`
    fn blend(&self, out: &mut Buffer<B>, keep: f64, weight: &[f64], other: &Matrices<B>) {
        out.update(|out| scale(out, &[keep]) + scale(other.clone(), weight));
    }

    /// `out ← out ⊙ other`
    fn multiply(&self, out: &mut Buffer<B>, other: &Matrices<B>) {
        out.update(|out| out * other.clone());
    }

    /// `out ← left − right`
    fn subtract(&self, out: &mut Buffer<B>, left: &Matrices<B>, right: &Matrices<B>) {
        out.set(left.clone() - right.clone());
    }

    /// `out ← source`, in memory that does not stand in the way of updating `source` in place.
    fn copy(&self, out: &mut Buffer<B>, source: &Matrices<B>) {
        out.set(source.clone());
    }

    /// `out ← 0`, with the shape of `like`.
    fn zero(&self, out: &mut Buffer<B>, like: &Matrices<B>) {
        out.set(like.zeros_like());
    }

    /// `out ← target − softmax(logits)`, row by row.
    fn softmax_error(&self, out: &mut Buffer<B>, target: &Matrices<B>, logits: &Matrices<B>) {
        out.set(target.clone() - softmax(logits.clone(), 2));
    }

    /// `out ← scale · Σ rows`, as `[layers, 1, columns]`.
    fn sum_rows(&self, out: &mut Buffer<B>, factor: f64, source: &Matrices<B>) {
        out.set(scale(source.clone().sum_dim(1), &[factor]));
    }

    /// Each layer's sum of squares, as `[layers, 1, 1]`.
    fn sum_squares(&self, source: &Matrices<B>) -> Matrices<B> {
        source.clone().square().sum_dim(2).sum_dim(1)
    }

    /// `−Σ target ⊙ log softmax(logits)` over one matrix, as `[1, 1, 1]`.
    fn cross_entropy(&self, target: &Matrices<B>, logits: &Matrices<B>) -> Matrices<B> {
        -(target.clone() * log_softmax(logits.clone(), 2)).sum_dim(2).sum_dim(1)
    }

    /// How many rows of two matrices peak in the same column, as `[1, 1, 1]`.
    fn count_agreements(&self, left: &Matrices<B>, right: &Matrices<B>) -> Matrices<B> {
        left.clone().argmax(2).equal(right.clone().argmax(2)).float().sum_dim(1).cast(left.dtype())
    }

    /// See [`Descent`]. Adam needs `moments` to hold values.
    fn descend(&self, parameter: &mut Buffer<B>, moments: &mut Moments<B>, gradient: &Matrices<B>, descent: &Descent) {
        let mut direction = gradient.clone();
        if descent.penalty.iter().any(|&penalty| penalty != 0.0) {
            direction = direction + scale(parameter.get().clone(), &descent.penalty);
        }
        if let Some(adam) = descent.adam {
            let average =
                |mean: Matrices<B>, beta: f64, sample: Matrices<B>| flush(mean * beta + sample * (1.0 - beta));
            moments.first.update(|first| average(first, adam.beta_1, direction.clone()));
            moments.second.update(|second| average(second, adam.beta_2, direction.square()));
            let spread = moments.second.get().clone().sqrt() * adam.root_correction + adam.epsilon;
            direction = moments.first.get().clone() / spread;
        }
        parameter.update(|parameter| scale(parameter, &descent.keep) - scale(direction, &descent.rate));
    }
}

fn scale<B: Backend>(tensor: Matrices<B>, factors: &[f64]) -> Matrices<B> {
    let first = factors[0];
    if factors.iter().any(|&factor| factor != first) {
        let data = TensorData::new(factors.to_vec(), [factors.len(), 1, 1]);
        let factors = Tensor::from_data(data, (&tensor.device(), tensor.dtype()));
        tensor * factors
    } else if first == 1.0 {
        tensor
    } else {
        tensor * first
    }
}

/// A decaying moment would otherwise pass through the subnormal numbers, which are slow on CPUs.
fn flush<B: Backend>(moment: Matrices<B>) -> Matrices<B> {
    let subnormal = magnitude(moment.clone()).lower_elem(f32::MIN_POSITIVE);
    moment.mask_fill(subnormal, 0.0)
}

/// burn-ndarray's own `abs` scrambles a transposed tensor that has a clone.
fn magnitude<B: Backend>(z: Matrices<B>) -> Matrices<B> {
    z.clone().mask_where(z.clone().lower_elem(0.0), -z)
}

fn normal_cdf<B: Backend>(z: Matrices<B>) -> Matrices<B> {
    ((z * FRAC_1_SQRT_2).erf() + 1.0) * 0.5
}

/// Masks stand in for `max` and `clamp`, which hide NaN on some backends.
fn value<B: Backend>(function: Activation, z: Matrices<B>) -> Matrices<B> {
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
    }
}

fn slope<B: Backend>(function: Activation, z: Matrices<B>) -> Matrices<B> {
    match function {
        Activation::Linear => z.ones_like(),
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
    }
}
