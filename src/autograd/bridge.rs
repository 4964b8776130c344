//! Using Burn's autodiff inside a `Function`, and a `Function` inside Burn's autodiff.

use std::sync::Arc;

use burn::{
    backend::{
        Autodiff,
        autodiff::{
            checkpoint::{base::Checkpointer, strategy::NoCheckpointing},
            grads::Gradients,
            ops::{Backward, Ops, OpsKind},
        },
    },
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{
    array::Array,
    function::{Function, Saved},
};
use crate::{Error, Result, compute::graph};

type Tracked<B> = Array<Autodiff<B>>;
type Traced<'a, B> = dyn Fn(&[Tracked<B>]) -> Result<Vec<Tracked<B>>> + 'a;

impl<B: Backend> Function<B> {
    /// A function from any closure over Burn tensors. Burn's autodiff gives its derivative.
    ///
    /// Burn keeps no graph, so each backward pass runs the closure again. If the result then differs,
    /// as it does with dropout, that is an error: draw random numbers outside, and pass them in.
    ///
    /// ```
    /// use backburn::autograd::Function;
    /// # type B = backburn::DefaultBackend;
    ///
    /// let softmax = Function::<B>::from_burn("softmax", |inputs| {
    ///     Ok(vec![burn::tensor::activation::softmax(inputs[0].tensor::<2>()?, 1).into()])
    /// });
    /// ```
    pub fn from_burn(
        name: &str,
        closure: impl Fn(&[Array<Autodiff<B>>]) -> Result<Vec<Array<Autodiff<B>>>> + Send + Sync + 'static,
    ) -> Self {
        let closure = Arc::new(closure);
        let (forward, again) = (closure.clone(), closure.clone());
        let function_name = name.to_string();
        let mut function = Self::new(
            name,
            move |inputs| {
                let lifted = || inputs.iter().map(|input| input.lifted(false)).collect::<Vec<_>>();
                let device = inputs.first().map(|input| B::float_device(&input.0)).unwrap_or_default();
                graph::forward_only::<Autodiff<B>, _>(&device, || {
                    Ok(forward(&lifted())?.iter().map(Array::inner).collect())
                })
            },
            move |saved, gradients| {
                differentiate(saved, gradients, &|inputs| {
                    let outputs = again(inputs)?;
                    if outputs.len() == saved.outputs.len()
                        && outputs.iter().zip(saved.outputs).all(|(now, then)| agree(&now.inner(), then))
                    {
                        return Ok(outputs);
                    }
                    Err(Error::other(format!(
                        "the result of `{function_name}` is different each time. Pass random numbers in as inputs."
                    )))
                })
            },
        );
        function.traced = Some(closure);
        function
    }

    /// Applies the function inside an ordinary `Autodiff<B>` model, whose `backward` then runs this
    /// function's. Burn's `backward` cannot return an error, so there one becomes a panic.
    pub fn call_in_burn<const N: usize>(&self, inputs: [Array<Autodiff<B>>; N]) -> Result<Vec<Array<Autodiff<B>>>> {
        // One of Burn's backward passes inside another would deadlock.
        if let Some(closure) = &self.traced {
            return closure(&inputs);
        }
        let data: Vec<Array<B>> = inputs.iter().map(Array::inner).collect();
        let outputs = (self.forward)(&data)?;
        if outputs.is_empty() {
            return Ok(Vec::new());
        }
        // Burn's operations have one output, so several travel as one vector.
        let packed = Array::from(Tensor::cat(outputs.iter().map(Array::flat).collect(), 0)).0;
        let nodes = inputs.each_ref().map(|input| input.0.node.clone());
        let packed = match Bridge.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
            OpsKind::Tracked(step) => step.finish((self.clone(), data, outputs.clone()), packed),
            OpsKind::UnTracked(step) => step.finish(packed),
        };
        Ok(unpack(&Array(packed), &outputs))
    }
}

/// Splits a vector into arrays with the shapes of those in `like`.
fn unpack<B: Backend, L: Backend>(packed: &Array<B>, like: &[Array<L>]) -> Vec<Array<B>> {
    let mut start = 0;
    let part = |like: &Array<L>| {
        start += like.size();
        Array::from(packed.flat().slice(start - like.size()..start)).reshaped(&like.shape())
    };
    like.iter().map(part).collect()
}

#[derive(Debug)]
struct Bridge;

impl<B: Backend, const N: usize> Backward<B, N> for Bridge {
    type State = (Function<B>, Vec<Array<B>>, Vec<Array<B>>);

    fn backward(self, ops: Ops<Self::State, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let (function, inputs, outputs) = &ops.state;
        let incoming = unpack(&Array::<B>(gradients.consume::<B>(&ops.node)), outputs);
        let saved = Saved { inputs, outputs, needed: &ops.parents.each_ref().map(Option::is_some) };
        let results = function.pull_back(&saved, &incoming).unwrap_or_else(|error| panic!("{error}"));
        for ((parent, result), input) in ops.parents.iter().zip(results).zip(inputs) {
            if let Some(parent) = parent {
                // Burn expects a gradient for every tracked input.
                gradients.register::<B>(parent.id, result.unwrap_or_else(|| input.filled(0.0)).0);
            }
        }
    }
}

/// Whether two results are equal, apart from the rounding of sums that a GPU takes in another order.
fn agree<B: Backend>(left: &Array<B>, right: &Array<B>) -> bool {
    let (left, right) = (left.to_vec(), right.to_vec());
    let tolerance =
        1e-4 * right.iter().filter(|value| value.is_finite()).fold(0.0, |size: f64, value| size.max(value.abs()));
    left.len() == right.len()
        && left
            .iter()
            .zip(right)
            .all(|(left, right)| left.to_bits() == right.to_bits() || (left - right).abs() <= tolerance)
}

/// The gradients of `forward`'s inputs, by running it under Burn's autodiff.
pub(super) fn differentiate<B: Backend>(
    saved: &Saved<'_, B>,
    gradients: &[Array<B>],
    forward: &Traced<'_, B>,
) -> Result<Vec<Option<Array<B>>>> {
    graph::exclusive(|| {
        let leaves: Vec<Tracked<B>> =
            saved.inputs.iter().zip(saved.needed).map(|(input, &needed)| input.lifted(needed)).collect();
        let outputs = forward(&leaves)?;
        let seeded = outputs.iter().zip(gradients).filter(|(output, _)| output.0.is_tracked());
        let terms = seeded.map(|(output, gradient)| (output.flat() * Tensor::from_inner(gradient.flat())).sum());
        let Some(total) = terms.reduce(Tensor::add) else { return Ok(vec![None; leaves.len()]) };
        let found = total.backward();
        Ok(leaves.iter().map(|leaf| Autodiff::<B>::grad(&leaf.0, &found).map(Array)).collect())
    })
}
