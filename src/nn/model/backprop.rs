//! Plain backprop through native layers, on parameter values that the caller holds.

use std::{
    any::Any,
    sync::{Mutex, MutexGuard, PoisonError},
};

use burn::prelude::*;

use crate::{
    compute::{Buffer, Matrix, RandomKey, Runner, Slot, plan::Plan},
    nn::{
        config::KppcNetworkConfig,
        wiring::{BackpropPlans, Parameter},
    },
};

/// The forward and backward plans of one architecture, which any number of networks can share.
pub(crate) struct Backprop {
    plans: BackpropPlans,
    /// The runners of finished passes. Later passes reuse their memory.
    spare: Mutex<Vec<Box<dyn Any + Send>>>,
}

/// A forward pass in training mode, which can be run backward any number of times.
pub(crate) struct Trace<'a, B: Backend> {
    owner: &'a Backprop,
    /// This is `Some` until `drop` hands the runner back to the owner.
    runner: Option<Runner<B>>,
    rows: usize,
}

impl Backprop {
    pub fn new(config: &KppcNetworkConfig) -> Self {
        Self { plans: BackpropPlans::new(config), spare: Mutex::default() }
    }

    /// Runs a forward pass. `values` are all tensors of the network, in the order in which `Module::visit` meets them.
    pub fn forward<B: Backend>(&self, values: Vec<Matrix<B>>, input: Matrix<B>) -> Trace<'_, B> {
        let net = &self.plans.net;
        let rows = input.dims()[0];
        let spare = self.spare().pop().and_then(|runner| runner.downcast().ok());
        let mut runner = spare.map_or_else(|| Runner::new(&input.device(), input.dtype()), |runner| *runner);
        for (parameter, value) in net.parameters.iter().zip(values) {
            runner.write(parameter.value, value);
        }
        let mut trace = Trace { owner: self, runner: Some(runner), rows };
        trace.run(&self.plans.forward, net.states[0].z, input);
        trace
    }

    fn spare(&self) -> MutexGuard<'_, Vec<Box<dyn Any + Send>>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<B: Backend> Trace<'_, B> {
    pub fn output(&self) -> Matrix<B> {
        self.read(self.owner.plans.net.target()).into_tensor()
    }

    pub fn input_gradient(&mut self, gradient: Matrix<B>) -> Matrix<B> {
        let BackpropPlans { net, to_input, .. } = &self.owner.plans;
        self.run(to_input, net.output_error(), gradient);
        self.read(net.input_gradient).into_tensor()
    }

    /// One gradient for each of the network's values. The buffer of a running statistic is empty.
    pub fn value_gradients(&mut self, gradient: Matrix<B>) -> Vec<Buffer<B>> {
        let BackpropPlans { net, to_parameters, .. } = &self.owner.plans;
        self.run(to_parameters, net.output_error(), gradient);
        self.read_each(|parameter| (!parameter.part.is_statistic()).then_some(parameter.gradient))
    }

    /// One buffer for each of the network's values. A running statistic has its value after this pass, and the other
    /// buffers are empty.
    pub fn statistics(&self) -> Vec<Buffer<B>> {
        self.read_each(|parameter| parameter.part.is_statistic().then_some(parameter.value))
    }

    fn read_each(&self, slot: impl Fn(&Parameter) -> Option<Slot>) -> Vec<Buffer<B>> {
        let slots = self.owner.plans.net.parameters.iter().map(slot);
        slots.map(|slot| slot.map(|slot| self.read(slot)).unwrap_or_default()).collect()
    }

    fn read(&self, slot: Slot) -> Buffer<B> {
        let mut out = Buffer::default();
        if let Some(runner) = &self.runner {
            runner.read(slot, &mut out);
        }
        out
    }

    fn run(&mut self, plan: &Plan, slot: Slot, given: Matrix<B>) {
        let runner = self.runner.as_mut().expect("only dropping takes the runner");
        runner.write(slot, given);
        runner
            .pass(plan, self.owner.plans.slots.shapes(), self.rows, RandomKey::default())
            .expect("native layers that were checked cannot fail");
    }
}

impl<B: Backend> Drop for Trace<'_, B> {
    fn drop(&mut self) {
        let Some(mut runner) = self.runner.take() else { return };
        // While the runner shares a value, an optimiser's step would have to copy it.
        for parameter in &self.owner.plans.net.parameters {
            if runner.holds(parameter.value) {
                runner.release(parameter.value);
            }
        }
        self.owner.spare().push(Box::new(runner));
    }
}
