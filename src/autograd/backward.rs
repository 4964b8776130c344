//! The backward pass.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use burn::prelude::*;

use super::{
    array::Array,
    function::Saved,
    graph::calls_in_reverse_order,
    variable::{Call, Variable},
};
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
        let mut pass = BackwardPass { totals: HashMap::new(), waiting: HashMap::new() };
        pass.deliver(self, gradient)?;
        for call in calls_in_reverse_order(self.function(), Variable::requires_grad) {
            pass.run(&call)?;
        }
        pass.totals.into_values().try_for_each(|(variable, gradient)| variable.add_grad(gradient))
    }
}

/// The gradients of one pass. They reach the variables only once all of it has succeeded.
struct BackwardPass<B: Backend> {
    /// Each variable that a gradient has reached, by its address, with the sum so far.
    totals: HashMap<*const (), (Variable<B>, Array<B>)>,
    /// For each call, the variables that it made and that have a gradient, with their output index.
    waiting: HashMap<*const Call<B>, Vec<(usize, *const ())>>,
}

impl<B: Backend> BackwardPass<B> {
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
            let parts =
                reached.iter().filter(|(output, _)| *output == index).map(|(_, key)| self.totals[key].1.clone());
            parts.reduce(Array::plus).unwrap_or_else(|| output.filled(0.0))
        };
        let gradients: Vec<Array<B>> = call.outputs.iter().enumerate().map(gradient).collect();
        let needed: Vec<bool> = call.inputs.iter().map(Variable::requires_grad).collect();
        let results = call
            .function
            .pull_back(&Saved { inputs: &call.data, outputs: &call.outputs, needed: &needed }, &gradients)?;
        for ((input, result), needed) in call.inputs.iter().zip(results).zip(needed) {
            if needed && let Some(result) = result {
                self.deliver(input, result)?;
            }
        }
        Ok(())
    }
}

fn changed(what: String) -> Error {
    Error::other(format!("the data of {what} has changed since the graph was built. Run the forward pass again."))
}
