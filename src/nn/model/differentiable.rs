//! A network's `forward` as one operation of Burn's autodiff, which runs forward and backward on the tuned kernels.

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use burn::prelude::*;

use crate::{
    compute::{
        Inputs, RandomKey, Runner, Scalar, Shape, Slot, host,
        plan::{Draft, Facts, Plan, Slots},
    },
    nn::{
        config::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, Part, Shortcut},
        maps::{GradientRequest, Mode},
        wiring::{Net, Parameter, backpropagate_error},
    },
};

/// The plans of some layers in inference mode, whose forward pass keeps what a backward pass needs.
pub(super) struct Differentiable {
    net: Net,
    forward: Plan,
    /// The facts that the forward pass leaves.
    facts: Facts,
    shared: Mutex<Shared>,
}

struct Shared {
    slots: Slots,
    /// The backward pass for each choice of the tensors that need a gradient: the input, and then the parameters.
    backward: HashMap<Vec<bool>, Arc<Plan>>,
    /// The runners of finished passes. Later passes reuse their memory.
    spare: Vec<Box<dyn Any + Send>>,
}

impl Differentiable {
    pub fn new(mut layers: Vec<KppcLayerConfig>) -> Self {
        for layer in &mut layers {
            let projection =
                if let Shortcut::Projection(unit) = &mut layer.shortcut { Some(&mut **unit) } else { None };
            for unit in [&mut layer.unit].into_iter().chain(&mut layer.rest).chain(projection) {
                (unit.dropout, unit.derivative) = (0.0, None);
            }
        }
        let mut slots = Slots::default();
        let mut net = Net::new(&KppcNetworkConfig::new(layers).with_direct(DirectFeedback::None), &mut slots);
        // A frozen norm uses its running statistics.
        net.freeze(&vec![false; net.parameters.len()]);
        let mut plan = Draft::new(&mut slots, Facts::default(), false);
        for layer in 0..net.depth() {
            net.activate(&mut plan, layer, None);
            net.predict_into(&mut plan, layer, Mode::Training, net.states[layer + 1].z);
        }
        let (forward, facts) = plan.finish();
        Self { net, forward, facts, shared: Mutex::new(Shared { slots, backward: HashMap::new(), spare: Vec::new() }) }
    }

    /// The prediction, in the graph of the input and of `values`, which are all tensors of the layers.
    pub fn run<B: Backend>(
        self: Arc<Self>,
        mut inputs: Inputs<B>,
        values: Vec<Tensor<B, 2>>,
        input: Tensor<B, 2>,
    ) -> Tensor<B, 2> {
        let (net, rows) = (&self.net, input.dims()[0]);
        let spare = self.lock().spare.pop().and_then(|runner| runner.downcast().ok());
        let mut runner = spare.map_or_else(|| Runner::<B>::new(&input.device(), input.dtype()), |runner| *runner);
        runner.write(net.states[0].z, host::detached(input.clone()));
        inputs.push(input);
        for (parameter, value) in net.parameters.iter().zip(values) {
            runner.write(parameter.value, host::detached(value.clone()));
            if self.has_gradient(parameter) {
                inputs.push(value);
            }
        }
        self.pass(&mut runner, &self.forward, rows);
        let output = runner.get(net.target());
        let is_tracked = inputs.is_tracked.clone();
        let mut pass = Pass { owner: self, runner: Some(runner) };
        inputs.attach(output, move |gradient| {
            let Pass { owner, runner } = &mut pass;
            let runner = runner.as_mut().expect("only dropping takes the runner");
            runner.write(owner.net.output_error(), host::detached(gradient));
            owner.pass(runner, &owner.backward(&is_tracked), rows);
            owner.gradient_slots(&is_tracked).map(|slot| runner.get(slot).into_primitive().tensor()).collect()
        })
    }

    fn has_gradient(&self, parameter: &Parameter) -> bool {
        let is_reverse =
            self.net.reverse(parameter.layer).is_some_and(|reverse| reverse.parameters.contains(&parameter.value));
        matches!(parameter.part, Part::Weight | Part::Bias | Part::Gain) && !is_reverse
    }

    fn tracked<'a>(&'a self, is_tracked: &'a [bool]) -> impl Iterator<Item = &'a Parameter> {
        let parameters = self.net.parameters.iter().filter(|parameter| self.has_gradient(parameter));
        parameters.zip(&is_tracked[1..]).filter(|&(_, &is_tracked)| is_tracked).map(|(parameter, _)| parameter)
    }

    fn gradient_slots<'a>(&'a self, is_tracked: &'a [bool]) -> impl Iterator<Item = Slot> {
        let input = is_tracked[0].then_some(self.net.input_gradient);
        input.into_iter().chain(self.tracked(is_tracked).map(|parameter| parameter.gradient))
    }

    fn backward(&self, is_tracked: &[bool]) -> Arc<Plan> {
        let Shared { slots, backward, .. } = &mut *self.lock();
        let plan = backward.entry(is_tracked.to_vec()).or_insert_with(|| {
            let mut wanted = vec![Vec::new(); self.net.depth()];
            for parameter in self.tracked(is_tracked) {
                wanted[parameter.layer].push((parameter.value, parameter.gradient));
            }
            let mut plan = Draft::new(slots, self.facts.clone(), false);
            let request = |layer: usize| GradientRequest { slots: wanted[layer].clone(), factor: Scalar::ONE };
            let sent = backpropagate_error(&mut plan, &self.net, &request);
            if is_tracked[0] {
                plan.set(self.net.input_gradient, sent);
            }
            Arc::new(plan.finish().0)
        });
        plan.clone()
    }

    fn pass<B: Backend>(&self, runner: &mut Runner<B>, plan: &Plan, rows: usize) {
        let shapes: Vec<Shape> = self.lock().slots.shapes().into();
        runner.pass(plan, &shapes, rows, RandomKey::default()).unwrap_or_else(|error| panic!("{error}"));
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A forward pass that waits for its backward pass.
struct Pass<B: Backend> {
    owner: Arc<Differentiable>,
    runner: Option<Runner<B>>,
}

impl<B: Backend> Drop for Pass<B> {
    fn drop(&mut self) {
        let Some(mut runner) = self.runner.take() else { return };
        // An optimiser would have to copy parameters that the runner still reads in place.
        for parameter in &self.owner.net.parameters {
            runner.clear(parameter.value, [0; 2]);
        }
        self.owner.lock().spare.push(Box::new(runner));
    }
}
