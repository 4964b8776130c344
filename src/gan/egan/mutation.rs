//! The losses by which a parent makes children.

use std::sync::Arc;

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use crate::{
    compute::{self, graph, host::detached},
    gan::{
        networks::Rows,
        terms::{Term, as_real, sigmoid, softplus},
    },
};

/// A function from logits to their loss, and to the gradient of that loss by them.
type Loss<B> = dyn Fn(&Rows<B>) -> (f64, Rows<B>) + Send + Sync;

/// A generator's loss as a function of the discriminator's logits `d`.
#[derive(Clone)]
pub struct Mutation<B: AutodiffBackend> {
    name: Arc<str>,
    pub(super) loss: Arc<Loss<B>>,
    /// Whether the gradient comes from Burn's autodiff, and not from a formula.
    pub(super) uses_autodiff: bool,
}

impl<B: AutodiffBackend> Mutation<B> {
    /// `mean log(1 − σ(d))`
    pub fn minimax() -> Self {
        Self::from_term("minimax", |d| (-softplus(d), -sigmoid(d)))
    }

    /// `−mean log σ(d)`
    pub fn heuristic() -> Self {
        Self::from_term("heuristic", as_real)
    }

    /// `mean (d − 1)²`
    pub fn least_squares() -> Self {
        Self::from_term("least_squares", |d| ((d - 1.0).powi(2), 2.0 * (d - 1.0)))
    }

    /// Your own loss of the logits, `[rows, 1]`. Burn's autodiff gives its gradient.
    pub fn new(name: &str, loss: impl Fn(Tensor<B, 2>) -> Tensor<B, 1> + Send + Sync + 'static) -> Self {
        let loss = move |logits: &Rows<B>| {
            graph::exclusive(|| {
                let leaf = Tensor::<B, 2>::from_inner(logits.clone()).require_grad();
                let value = loss(leaf.clone()).mean();
                let gradient = leaf.grad(&value.backward()).map_or_else(|| logits.zeros_like(), detached);
                (value.into_scalar().elem(), gradient)
            })
        };
        Self { name: name.into(), loss: Arc::new(loss), uses_autodiff: true }
    }

    fn from_term(name: &str, term: Term) -> Self {
        Self { name: name.into(), loss: Arc::new(move |logits| mean_loss(logits, term)), uses_autodiff: false }
    }

    /// The name under which reports and checkpoints list the mutation.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<B: AutodiffBackend> std::fmt::Debug for Mutation<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Mutation({})", self.name)
    }
}

/// The mean of `term` over the logits, and its gradient by them. It is computed on the host, since selection reads the
/// logits anyway, and in f64, where no logit can make it overflow.
pub(super) fn mean_loss<I: Backend>(logits: &Tensor<I, 2>, term: Term) -> (f64, Tensor<I, 2>) {
    let (losses, slopes): (Vec<f64>, Vec<f64>) = compute::to_f64s(logits.clone()).into_iter().map(term).unzip();
    let count = losses.len() as f64;
    let gradient = TensorData::new(slopes.into_iter().map(|slope| slope / count).collect(), logits.dims());
    (losses.iter().sum::<f64>() / count, Tensor::from_data(gradient, (&logits.device(), logits.dtype())))
}
