//! Building the graph of calls, and walking it.

use std::{collections::HashSet, sync::Arc};

use burn::prelude::*;

use super::{
    array::Array,
    function::Function,
    variable::{Call, Origin, Variable},
};
use crate::{Error, Result, support::error::check_shape};

impl<B: Backend> Function<B> {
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
}

impl<B: Backend> Variable<B> {
    /// Says which call made this variable: gradients will flow into it. `None` makes a leaf.
    pub fn set_function(&self, origin: Option<Origin<B>>) -> Result<()> {
        if let Some(origin) = &origin {
            check_shape("the function's output", &self.shape(), &origin.output().shape())?;
            if depends_on(origin, self) {
                return Err(Error::other(format!(
                    "the inputs of `{}` depend on this variable, so the graph would have a cycle.",
                    origin.name()
                )));
            }
        }
        let mut node = self.node();
        node.requires_grad |= origin.is_some();
        let version = node.version;
        let old_graph = std::mem::replace(&mut node.origin, origin.map(|origin| (origin, version)));
        // Dropping a graph can take long, so the lock is released first.
        drop(node);
        drop(old_graph);
        Ok(())
    }
}

/// Lists every call behind `root` once, each before the calls that made its inputs, and only through inputs for which
/// `follow` is true. It does not recurse, because a graph may be far deeper than the stack.
pub(super) fn calls_in_reverse_order<B: Backend>(
    root: Option<Origin<B>>,
    follow: fn(&Variable<B>) -> bool,
) -> Vec<Arc<Call<B>>> {
    let mut path: Vec<(Arc<Call<B>>, usize)> = root.into_iter().map(|origin| (origin.call, 0)).collect();
    let mut seen = HashSet::new();
    let mut order = Vec::new();
    while let Some((call, next)) = path.pop() {
        let Some(input) = call.inputs.get(next) else {
            order.push(call);
            continue;
        };
        let below = input.function().filter(|origin| follow(input) && seen.insert(Arc::as_ptr(&origin.call)));
        path.push((call, next + 1));
        path.extend(below.map(|origin| (origin.call, 0)));
    }
    order.reverse();
    order
}

fn depends_on<B: Backend>(origin: &Origin<B>, variable: &Variable<B>) -> bool {
    let calls = calls_in_reverse_order(Some(origin.clone()), |_| true);
    calls.iter().flat_map(|call| &call.inputs).any(|input| Arc::ptr_eq(&input.0, &variable.0))
}
