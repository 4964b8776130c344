//! Running a wrapped module forward and back.

use std::{
    any::Any,
    sync::{Arc, Mutex, PoisonError},
};

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::packing::{Packing, Row};
use crate::{
    Result,
    compute::{
        self, Call, Callee, Function, Matrices,
        graph::{self, gradient},
        host, random,
    },
    nn::{config::Passes, parameters::Form},
    support::error::check_shape,
};

/// From a module and its input to its output, and the shape of one sample of that.
pub type Apply<M, B> = Box<dyn Fn(&M, Matrices<B>) -> (Matrices<B>, Vec<usize>) + Send + Sync>;
type Inner<A> = Matrices<<A as AutodiffBackend>::InnerBackend>;
type Pass<A, M> = fn(&Runner<A, M>, Vec<Inner<A>>, u64) -> Vec<Inner<A>>;

pub struct Runner<A: AutodiffBackend, M: AutodiffModule<A>> {
    packing: Arc<Packing<A, M>>,
    forward: Apply<M, A>,
    infer: Option<Apply<M::InnerModule, A::InnerBackend>>,
    /// Whether the module draws from Burn's generator, as dropout does.
    draws: bool,
    /// The last prediction's graph. Burn can run it backward once, which saves the parameters' gradients a forward pass.
    kept: Mutex<Option<Graph<A, M>>>,
}

struct Graph<A: AutodiffBackend, M> {
    arguments: Vec<Inner<A>>,
    seed: u64,
    input: Matrices<A>,
    module: M,
    output: Matrices<A>,
}

#[derive(Clone, Copy, PartialEq)]
enum Tracking {
    Nothing,
    Input,
    Parameters,
}

impl<A: AutodiffBackend, M> Graph<A, M> {
    fn is_of(&self, arguments: &[Inner<A>], seed: u64) -> bool {
        let same = |(own, other): (&Inner<A>, &Inner<A>)| host::read(own)[..] == host::read(other)[..];
        self.seed == seed && self.arguments.iter().zip(arguments).all(same)
    }

    fn backward(&self, error: Inner<A>) -> A::Gradients {
        graph::backward_from_all(vec![(self.output.clone(), error)])
    }
}

impl<A: AutodiffBackend, M: AutodiffModule<A> + 'static> Runner<A, M> {
    /// Runs the module once on zeros, for the shape of a sample of its output.
    pub fn new(
        packing: Arc<Packing<A, M>>,
        forward: Apply<M, A>,
        infer: Option<Apply<M::InnerModule, A::InnerBackend>>,
        d_input: usize,
    ) -> Result<(Self, Vec<usize>)> {
        let (device, rows) = (packing.template.device(), 3);
        let module = packing.template.training_from_inner(packing.template.values(), Form::Constants);
        let input = Tensor::zeros([1, rows, d_input], compute::home::<A>(&device));
        let ((output, shape), draws) = graph::forward_only::<A, _>(&device, || {
            let next = || random::backend_seed::<A>(&device);
            let (result, after) = random::with_backend_seed::<A, _>(&device, 0, || (forward(&module, input), next()));
            (result, after != random::with_backend_seed::<A, _>(&device, 0, next))
        });
        check_shape("the module's list of output rows", &[rows], &output.dims()[1..2])?;
        Ok((Self { packing, forward, infer, draws, kept: Mutex::new(None) }, shape))
    }

    /// Each pass for the autodiff backend and for its inner one.
    pub fn passes(self) -> Passes {
        let runner = Arc::new(self);
        let callee = |pass: Pass<A, M>| {
            let (outer, inner) = (runner.clone(), runner.clone());
            let inner: Function<A::InnerBackend> =
                Box::new(move |arguments, call| graph::exclusive(|| pass(&inner, arguments, call.seed)));
            let outer: Function<A> = Box::new(move |arguments, Call { seed, tracks }| {
                if tracks {
                    let module =
                        outer.packing.template.training(&outer.packing.unpack_tracked(&arguments[1..]), Form::Tracked);
                    return vec![(outer.forward)(&module, arguments[0].clone()).0];
                }
                let results =
                    graph::exclusive(|| pass(&outer, arguments.into_iter().map(Tensor::inner).collect(), seed));
                results.into_iter().map(Tensor::from_inner).collect()
            });
            Callee(vec![Arc::new(outer) as Arc<dyn Any + Send + Sync>, Arc::new(inner)])
        };
        Passes {
            forward: callee(Self::predict),
            infer: callee(Self::infer),
            to_input: callee(Self::input_gradient),
            to_parameters: callee(Self::parameter_gradients),
        }
    }

    /// All passes with one seed see the same dropout masks.
    fn run(&self, arguments: Vec<Inner<A>>, seed: u64, tracking: Tracking) -> Graph<A, M> {
        let form = if tracking == Tracking::Parameters { Form::Leaves } else { Form::Constants };
        let module = self.packing.template.training_from_inner(&self.packing.unpack(&arguments[1..]), form);
        let input = Matrices::<A>::from_inner(arguments[0].clone()).set_require_grad(tracking == Tracking::Input);
        let forward = || (self.forward)(&module, input.clone()).0;
        let output =
            if self.draws { random::with_backend_seed::<A, _>(&input.device(), seed, forward) } else { forward() };
        Graph { arguments, seed, input, module, output }
    }

    fn predict(&self, arguments: Vec<Inner<A>>, seed: u64) -> Vec<Inner<A>> {
        // Elsewhere, seeing whether a kept graph fits would stall the device.
        let keeps = host::holds::<A::InnerBackend>(arguments[0].dtype())
            && (self.packing.has(Row::Weights) || self.packing.has(Row::Biases));
        graph::forward_only::<A, _>(&arguments[0].device(), || {
            let graph = self.run(arguments, seed, if keeps { Tracking::Parameters } else { Tracking::Nothing });
            let results = [graph.output.clone().inner()].into_iter().chain(self.packing.statistics(&graph.module));
            *self.kept.lock().unwrap_or_else(PoisonError::into_inner) = keeps.then_some(graph);
            results.collect()
        })
    }

    fn infer(&self, arguments: Vec<Inner<A>>, seed: u64) -> Vec<Inner<A>> {
        vec![match &self.infer {
            Some(infer) => {
                let module = self.packing.template.inference(&self.packing.unpack(&arguments[1..]));
                infer(&module, arguments[0].clone()).0
            }
            None => graph::forward_only::<A, _>(&arguments[0].device(), || {
                self.run(arguments, seed, Tracking::Nothing).output.inner()
            }),
        }]
    }

    fn input_gradient(&self, mut arguments: Vec<Inner<A>>, seed: u64) -> Vec<Inner<A>> {
        let error = arguments.remove(0);
        let graph = self.run(arguments, seed, Tracking::Input);
        vec![gradient(&graph.input, &graph.backward(error))]
    }

    fn parameter_gradients(&self, mut arguments: Vec<Inner<A>>, seed: u64) -> Vec<Inner<A>> {
        let error = arguments.remove(0);
        let kept =
            self.kept.lock().unwrap_or_else(PoisonError::into_inner).take().filter(|kept| kept.is_of(&arguments, seed));
        let graph = kept.unwrap_or_else(|| self.run(arguments, seed, Tracking::Parameters));
        let [weights, biases] = self.packing.gradients(&graph.module, graph.backward(error));
        // A module without matrices has one unused weight.
        [weights.unwrap_or_else(|| graph.arguments[1].zeros_like())].into_iter().chain(biases).collect()
    }
}
