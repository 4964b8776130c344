//! The backward pass.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    sync::Arc,
};

use burn::prelude::*;

use super::{Array, Origin, Saved, Variable, function::Call};
use crate::{Error, Result, support::error::check_shape};

impl<B: Backend> Variable<B> {
    /// Adds this variable's gradient, seeded with ones, to every variable that it depends on and that
    /// requires one. The graph stays, so it can be run again.
    ///
    /// If data that the graph used has changed, this is an error, and no gradient changes.
    pub fn backward(&self) -> Result<()> {
        self.backward_with(self.data().filled(1.0))
    }

    /// [`backward`](Self::backward), seeded with `gradient`.
    pub fn backward_with(&self, gradient: impl Into<Array<B>>) -> Result<()> {
        let gradient = gradient.into();
        check_shape("the seed gradient", &self.shape(), &gradient.shape())?;
        if !self.requires_grad() {
            return Err(Error::NotReady {
                what: "the graph".into(),
                remedy: "call `require_grad` on a variable before using it",
            });
        }
        let mut pass = Pass { totals: HashMap::new(), waiting: HashMap::new() };
        pass.deliver(self, gradient)?;
        for call in calls_in_reverse_order(self.function(), Variable::requires_grad) {
            pass.run(&call)?;
        }
        pass.totals.into_values().try_for_each(|(variable, gradient)| variable.add_grad(gradient))
    }
}

/// The gradients of one pass. They reach the variables only once all of it has succeeded.
struct Pass<B: Backend> {
    totals: HashMap<*const (), (Variable<B>, Array<B>)>,
    /// For each call, the variables that it made and that have a gradient, with their output index.
    waiting: HashMap<*const Call<B>, Vec<(usize, *const ())>>,
}

impl<B: Backend> Pass<B> {
    fn deliver(&mut self, variable: &Variable<B>, gradient: Array<B>) -> Result<()> {
        let key = Arc::as_ptr(&variable.0).cast();
        match self.totals.entry(key) {
            Entry::Occupied(mut entry) => entry.get_mut().1 = entry.get().1.clone().plus(gradient),
            Entry::Vacant(entry) => {
                let node = variable.node();
                if let Some((origin, version)) = &node.origin {
                    if *version != node.version {
                        return Err(changed(format!("output {} of `{}`", origin.index, origin.name())));
                    }
                    self.waiting.entry(Arc::as_ptr(&origin.call)).or_default().push((origin.index, key));
                }
                entry.insert((variable.clone(), gradient));
            }
        }
        Ok(())
    }

    fn run(&mut self, call: &Arc<Call<B>>) -> Result<()> {
        let Some(reached) = self.waiting.remove(&Arc::as_ptr(call)) else { return Ok(()) };
        if let Some(index) =
            call.inputs.iter().zip(&call.versions).position(|(input, &version)| input.node().version != version)
        {
            return Err(changed(format!("input {index} of `{}`", call.function.name())));
        }
        let gradient = |(index, output): (usize, &Array<B>)| {
            let parts = reached.iter().filter(|(own, _)| *own == index).map(|(_, key)| self.totals[key].1.clone());
            parts.reduce(Array::plus).unwrap_or_else(|| output.filled(0.0))
        };
        let gradients: Vec<Array<B>> = call.outputs.iter().enumerate().map(gradient).collect();
        let needed: Vec<bool> = call.inputs.iter().map(Variable::requires_grad).collect();
        let results = call
            .function
            .pull_back(&Saved { inputs: &call.data, outputs: &call.outputs, needed: &needed }, &gradients)?;
        for ((input, result), needed) in call.inputs.iter().zip(results).zip(needed) {
            result.filter(|_| needed).map(|result| self.deliver(input, result)).transpose()?;
        }
        Ok(())
    }
}

fn changed(what: String) -> Error {
    Error::invalid(
        format!("the data of {what}"),
        "changed",
        "as it was when the graph was built; run the forward pass again",
    )
}

/// Every call behind `root` once, each before those that made its inputs. It loops, since a graph
/// may be far deeper than the stack.
fn calls_in_reverse_order<B: Backend>(root: Option<Origin<B>>, follow: fn(&Variable<B>) -> bool) -> Vec<Arc<Call<B>>> {
    let mut path: Vec<(Arc<Call<B>>, usize)> = root.into_iter().map(|origin| (origin.call, 0)).collect();
    let (mut seen, mut order) = (HashSet::new(), Vec::new());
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

pub(super) fn depends_on<B: Backend>(origin: &Origin<B>, variable: &Variable<B>) -> bool {
    let calls = calls_in_reverse_order(Some(origin.clone()), |_| true);
    calls.iter().flat_map(|call| &call.inputs).any(|input| Arc::ptr_eq(&input.0, &variable.0))
}
