//! Differentiable functions.

use std::sync::Arc;

use burn::{backend::Autodiff, prelude::*};

use super::array::Array;
use crate::{Error, Result, support::error::check_shape};

type Forward<B> = dyn Fn(&[Array<B>]) -> Result<Vec<Array<B>>> + Send + Sync;
type Backward<B> = dyn Fn(&Saved<'_, B>, &[Array<B>]) -> Result<Vec<Option<Array<B>>>> + Send + Sync;

/// A function of any number of arrays to any number of arrays, with its derivative.
///
/// ```
/// use backburn::autograd::{Function, Variable};
/// use burn::Tensor;
/// # type B = backburn::DefaultBackend;
///
/// // Rounds, but lets the gradient pass straight through.
/// let round = Function::<B>::new(
///     "round",
///     |inputs| Ok(vec![inputs[0].tensor::<1>()?.round().into()]),
///     |_saved, gradients| Ok(vec![Some(gradients[0].clone())]),
/// );
/// let x = Variable::new(Tensor::<B, 1>::from_data([0.7], &Default::default())).require_grad();
/// round.call(&[&x])?[0].backward()?;
/// assert_eq!(x.grad().unwrap().to_vec(), [1.0]);
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone)]
pub struct Function<B: Backend> {
    name: Arc<str>,
    pub(super) forward: Arc<Forward<B>>,
    backward: Arc<Backward<B>>,
    /// The closure of a function [from Burn](Self::from_burn), which Burn can differentiate itself.
    pub(super) traced: Option<Arc<Forward<Autodiff<B>>>>,
}

/// What a call keeps for its backward pass.
#[non_exhaustive]
pub struct Saved<'a, B: Backend> {
    /// The inputs.
    pub inputs: &'a [Array<B>],
    /// The outputs.
    pub outputs: &'a [Array<B>],
    /// For each input, whether its gradient will be used.
    pub needed: &'a [bool],
}

impl<B: Backend> Function<B> {
    /// A function from its two passes. `backward` gets a gradient for each output, and returns one
    /// for each input, or `None` where there is none.
    pub fn new(
        name: &str,
        forward: impl Fn(&[Array<B>]) -> Result<Vec<Array<B>>> + Send + Sync + 'static,
        backward: impl Fn(&Saved<'_, B>, &[Array<B>]) -> Result<Vec<Option<Array<B>>>> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), forward: Arc::new(forward), backward: Arc::new(backward), traced: None }
    }

    /// The name that messages and `Display` use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs the backward pass, and checks what it returns.
    pub(super) fn pull_back(&self, saved: &Saved<'_, B>, gradients: &[Array<B>]) -> Result<Vec<Option<Array<B>>>> {
        let results = (self.backward)(saved, gradients)?;
        if results.len() != saved.inputs.len() {
            let requirement = format!("{}, one for each input", saved.inputs.len());
            return Err(Error::invalid(
                format!("the number of gradients from `{}`", self.name),
                results.len(),
                requirement,
            ));
        }
        for (index, (result, input)) in results.iter().zip(saved.inputs).enumerate() {
            let what = format_args!("the gradient that `{}` gives its input {index}", self.name);
            if let Some(result) = result {
                check_shape(what, &input.shape(), &result.shape())?;
            }
        }
        Ok(results)
    }
}

impl<B: Backend> std::fmt::Debug for Function<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Function({})", self.name)
    }
}
