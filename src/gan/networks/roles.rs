//! What a module implements to take part in a GAN.

use burn::prelude::*;

use crate::nn::parameters::unflatten;

/// A module that turns noise into samples of rank `D`. Implement it for every `B: Backend`.
///
/// ```
/// use backburn::gan::{Generator, Member, MlpConfig, Population};
/// use burn::{nn::{Linear, LinearConfig}, prelude::*};
/// type A = burn::backend::Autodiff<backburn::DefaultBackend>;
///
/// #[derive(Module, Debug)]
/// struct Affine<B: Backend> {
///     linear: Linear<B>,
/// }
///
/// impl<B: Backend> Generator<B, 2> for Affine<B> {
///     fn d_noise(&self) -> usize {
///         4
///     }
///
///     fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, 2> {
///         self.linear.forward(noise)
///     }
/// }
///
/// let device = Default::default();
/// let affine = Member::new(Affine::<A> { linear: LinearConfig::new(4, 2).init(&device) })?;
/// let perceptron = Member::new(MlpConfig::new(vec![8, 16, 2]).init::<A>(&device)?)?;
/// assert_eq!(Population::new(vec![affine, perceptron])?.size(), 2);
/// # Ok::<(), backburn::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    note = "implement it for every `B: Backend`, since evolution also samples without autodiff"
)]
pub trait Generator<B: Backend, const D: usize>: Module<B> {
    /// The number of noise values for each sample.
    fn d_noise(&self) -> usize;

    /// Maps `[rows, d_noise]` to `[rows, …]`.
    fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, D>;
}

/// A module that tells real samples of rank `D` from generated ones.
pub trait Discriminator<B: Backend, const D: usize>: Module<B> {
    /// Maps `[rows, …]` to logits, `[rows, 1]`. Under packing, axis 1 holds several samples. For a
    /// [`Coevolution`](crate::gan::Coevolution), a logit for each member follows the first.
    fn discriminate(&self, samples: Tensor<B, D>) -> Tensor<B, 2>;

    /// Whether each logit depends on its own row alone, as it does without batch norm and dropout.
    /// Children then share passes.
    fn rows_are_independent(&self) -> bool {
        false
    }
}

/// A generator that is told what to make. See [`Member::conditional`](crate::gan::Member::conditional).
#[diagnostic::on_unimplemented(note = "implement it for every `B: Backend`, since sampling runs without autodiff")]
pub trait ConditionalGenerator<B: Backend, const D: usize>: Module<B> {
    /// Maps `[rows, d_noise]` and `[rows, d_condition]` to `[rows, …]`.
    fn generate_given(&self, noise: Tensor<B, 2>, conditions: Tensor<B, 2>) -> Tensor<B, D>;
}

/// A discriminator that is told what each sample should be.
pub trait ConditionalDiscriminator<B: Backend, const D: usize>: Module<B> {
    /// Maps `[rows, …]` and `[rows, d_condition]` to logits, as [`Discriminator::discriminate`] gives them.
    fn discriminate_given(&self, samples: Tensor<B, D>, conditions: Tensor<B, 2>) -> Tensor<B, 2>;

    /// See [`Discriminator::rows_are_independent`].
    fn rows_are_independent_given(&self) -> bool {
        false
    }
}

// The functions below call a module in each of its roles on flat rows. A row holds an input of the given shape, and then
// any condition.

pub(in crate::gan) fn generate<B: Backend, const D: usize>(
    module: &impl Generator<B, D>,
    rows: Tensor<B, 2>,
    _: &[usize],
) -> Tensor<B, D> {
    module.generate(rows)
}

pub(in crate::gan) fn generate_given<B: Backend, const D: usize>(
    module: &impl ConditionalGenerator<B, D>,
    rows: Tensor<B, 2>,
    shape: &[usize],
) -> Tensor<B, D> {
    let (noise, conditions) = split(rows, shape);
    module.generate_given(noise, conditions)
}

pub(in crate::gan) fn discriminate<B: Backend, const D: usize>(
    module: &impl Discriminator<B, D>,
    rows: Tensor<B, 2>,
    shape: &[usize],
) -> Tensor<B, 2> {
    module.discriminate(unflatten(rows, shape))
}

pub(in crate::gan) fn discriminate_given<B: Backend, const D: usize>(
    module: &impl ConditionalDiscriminator<B, D>,
    rows: Tensor<B, 2>,
    shape: &[usize],
) -> Tensor<B, 2> {
    let (samples, conditions) = split(rows, shape);
    module.discriminate_given(samples, conditions)
}

/// Splits flat rows into inputs of this shape and their conditions.
fn split<B: Backend, const D: usize>(rows: Tensor<B, 2>, shape: &[usize]) -> (Tensor<B, D>, Tensor<B, 2>) {
    let width: usize = shape.iter().product();
    (unflatten(rows.clone().slice_dim(1, ..width), shape), rows.slice_dim(1, width..))
}
