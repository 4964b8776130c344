//! Operations with a backward pass of our own, in the graphs of Burn's autodiff on the CPU backends.

use std::any::Any;

use burn::{
    backend::{
        Autodiff,
        autodiff::{
            NodeId,
            checkpoint::{base::Checkpointer, strategy::NoCheckpointing},
            grads::Gradients,
            ops::{Backward, Ops, OpsKind},
        },
    },
    prelude::*,
    tensor::{Shape, TensorMetadata, backend::AutodiffBackend, ops::FloatTensor},
};

use super::tensors::unbox;

/// An operation of Burn's autodiff has a fixed number of parents.
const ARITY: usize = 4;

/// A primitive tensor of the autodiff backend.
pub(super) type Primitive = Box<dyn Any>;
/// From the output's gradient to that of each input that is tracked.
type Derivative = Box<dyn FnOnce(Primitive) -> Vec<Primitive> + Send>;

/// What a custom operation needs of one autodiff backend.
pub(super) struct GraphAccess {
    pub is_tracked: fn(&dyn Any) -> bool,
    pub attach: fn(Vec<Primitive>, Primitive, Derivative) -> Primitive,
}

impl GraphAccess {
    #[cfg_attr(not(any(feature = "ndarray", feature = "flex")), expect(dead_code))]
    pub const fn of<C: Backend>() -> Self {
        Self {
            is_tracked: |tensor| tensor.downcast_ref().is_some_and(FloatTensor::<Autodiff<C>>::is_tracked),
            attach: attach::<C>,
        }
    }
}

/// A step of the backward pass. One without a derivative only joins inputs, so that a later step can have them all as
/// ancestors.
struct Step(Option<(Derivative, Vec<(NodeId, Shape)>)>);

impl std::fmt::Debug for Step {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Step")
    }
}

impl<C: Backend> Backward<C, ARITY> for Step {
    type State = ();

    fn backward(self, ops: Ops<(), ARITY>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let Some((derivative, inputs)) = self.0 else { return };
        let found = derivative(Box::new(Autodiff::<C>::from_inner(gradients.consume::<C>(&ops.node))));
        assert_eq!(found.len(), inputs.len(), "each tracked input has a gradient");
        for ((node, shape), gradient) in inputs.into_iter().zip(found) {
            let gradient = Autodiff::<C>::inner(unbox(gradient));
            let gradient = if gradient.shape() == shape { gradient } else { C::float_reshape(gradient, shape) };
            gradients.register::<C>(node, gradient);
        }
    }
}

fn attach<C: Backend>(inputs: Vec<Primitive>, output: Primitive, derivative: Derivative) -> Primitive {
    let mut inputs: Vec<FloatTensor<Autodiff<C>>> = inputs.into_iter().map(unbox).collect();
    let output = Autodiff::<C>::inner(unbox(output));
    let record = |step: Step, parents: &[FloatTensor<Autodiff<C>>]| {
        let nodes = std::array::from_fn(|index| parents[index.min(parents.len() - 1)].node.clone());
        match Backward::<C, ARITY>::prepare::<NoCheckpointing>(step, nodes).compute_bound().stateful() {
            OpsKind::Tracked(prepared) => prepared.finish((), output.clone()),
            OpsKind::UnTracked(prepared) => prepared.finish(output.clone()),
        }
    };
    let targets = inputs.iter().map(|input| (input.node.id, input.primitive.shape())).collect();
    // A node is kept only while a tensor refers to it, or to one of its descendants.
    let mut joined = Vec::new();
    while inputs.len() > ARITY {
        let joins = inputs.chunks(ARITY).map(|parents| record(Step(None), parents)).collect();
        joined.push(std::mem::replace(&mut inputs, joins));
    }
    Box::new(record(Step(Some((derivative, targets))), &inputs))
}
