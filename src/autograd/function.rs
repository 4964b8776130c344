//! Differentiable functions, and the record of one call.

use std::sync::Arc;

use burn::{backend::Autodiff, prelude::*};

use super::{Array, Variable};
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

    /// Applies the function, and records the call if any input requires a gradient.
    pub fn call(&self, inputs: &[&Variable<B>]) -> Result<Vec<Variable<B>>> {
        let (data, versions): (Vec<Array<B>>, Vec<u64>) =
            inputs.iter().map(|input| input.node()).map(|node| (node.data.clone(), node.version)).unzip();
        let outputs = (self.forward)(&data)?;
        if !inputs.iter().any(|input| input.requires_grad()) {
            return Ok(outputs.into_iter().map(Variable::new).collect());
        }
        let inputs = inputs.iter().map(|&input| input.clone()).collect();
        let call = Arc::new(Call { function: self.clone(), inputs, versions, data, outputs });
        let output = |(index, data): (usize, &Array<B>)| {
            Variable::made_by(data.clone(), Some(Origin { call: call.clone(), index }))
        };
        Ok(call.outputs.iter().enumerate().map(output).collect())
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
            result.iter().try_for_each(|result| check_shape(what, &input.shape(), &result.shape()))?;
        }
        Ok(results)
    }
}

impl<B: Backend> std::fmt::Debug for Function<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Function({})", self.name)
    }
}

pub(super) struct Call<B: Backend> {
    pub function: Function<B>,
    pub inputs: Vec<Variable<B>>,
    /// The inputs' versions and data at the time of the call.
    pub versions: Vec<u64>,
    pub data: Vec<Array<B>>,
    pub outputs: Vec<Array<B>>,
}

/// Takes the graph apart in a loop. Recursion would overflow the stack on a long chain.
impl<B: Backend> Drop for Call<B> {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.inputs);
        while let Some(variable) = pending.pop() {
            let node = Arc::into_inner(variable.0).and_then(|node| node.into_inner().ok());
            if let Some(mut call) = node.and_then(|node| Arc::into_inner(node.origin?.0.call)) {
                pending.append(&mut call.inputs);
            }
        }
    }
}

/// One output of one call of a [`Function`].
#[derive(Clone)]
pub struct Origin<B: Backend> {
    pub(super) call: Arc<Call<B>>,
    pub(super) index: usize,
}

impl<B: Backend> Origin<B> {
    /// The function's name.
    pub fn name(&self) -> &str {
        self.call.function.name()
    }

    /// The variables that it was called on.
    pub fn inputs(&self) -> &[Variable<B>] {
        &self.call.inputs
    }

    /// Which of its outputs this is.
    pub fn output_index(&self) -> usize {
        self.index
    }

    pub(super) fn output(&self) -> &Array<B> {
        &self.call.outputs[self.index]
    }
}

impl<B: Backend> std::fmt::Debug for Origin<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "output {} of {}", self.index, self.name())
    }
}
