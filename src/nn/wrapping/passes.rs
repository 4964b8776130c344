//! Running a wrapped module forward and backward.

use std::{
    any::Any,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};
use pulp::bytemuck::cast_slice;

use super::{
    masks::MaskGuard,
    packing::{Packing, Row},
};
use crate::{
    Error, Result,
    compute::{self, CallContext, Callee, Function, Matrix, graph, host, random},
    nn::{config::ModuleFunctions, parameters::Form},
};

/// Takes a module and rows of input. It gives the rows of output, and the shape of one sample of that.
pub type Apply<M, B> = Box<dyn Fn(&M, Matrix<B>) -> (Matrix<B>, Vec<usize>) + Send + Sync>;
type Inner<A> = Matrix<<A as AutodiffBackend>::InnerBackend>;
/// One of the [`ModuleFunctions`], which takes its arguments and the seed of the step.
type PassFunction<A, M> = fn(&ModulePasses<A, M>, Vec<Inner<A>>, u64) -> Result<Vec<Inner<A>>>;

/// The rows on which a module is tried when it is wrapped.
const TRIAL_ROWS: usize = 3;

/// The code behind a wrapped layer's [`ModuleFunctions`].
pub struct ModulePasses<A: AutodiffBackend, M: AutodiffModule<A>> {
    packing: Arc<Packing<A, M>>,
    train: Apply<M, A>,
    infer: Apply<M::InnerModule, A::InnerBackend>,
    /// Only a module that draws from Burn's generator, as dropout does, has one.
    masks: Option<MaskGuard>,
    latest: Mutex<Option<Prediction<A, M>>>,
    forecast: Mutex<Forecast>,
}

/// Guesses which gradient comes next, since steps repeat. A wrong guess costs one more forward pass.
#[derive(Default)]
struct Forecast {
    /// Whether the last gradient was the parameters', which ends a step.
    is_new_step: bool,
    /// Whether the last step began with the input's gradient.
    begins_with_input: bool,
}

impl Forecast {
    fn observe(&mut self, tracking: Tracking) {
        if self.is_new_step {
            self.begins_with_input = tracking == Tracking::Input;
        }
        self.is_new_step = tracking == Tracking::Parameters;
    }

    fn next(&self) -> Tracking {
        if self.is_new_step && self.begins_with_input { Tracking::Input } else { Tracking::Parameters }
    }
}

/// A prediction with its graphs. Burn can run each backward once, which saves a gradient its forward pass.
struct Prediction<A: AutodiffBackend, M> {
    arguments: Vec<Inner<A>>,
    seed: u64,
    output: Inner<A>,
    graphs: Vec<Graph<A, M>>,
}

struct Graph<A: AutodiffBackend, M> {
    tracking: Tracking,
    input: Matrix<A>,
    module: M,
    output: Matrix<A>,
}

/// What a graph can be differentiated by.
#[derive(Clone, Copy, PartialEq)]
enum Tracking {
    Nothing,
    Input,
    Parameters,
}

impl<A: AutodiffBackend, M> Prediction<A, M> {
    fn is_of(&self, arguments: &[Inner<A>], seed: u64) -> bool {
        let is_same = |(kept, given): (&Inner<A>, &Inner<A>)| {
            if host::holds::<A::InnerBackend>(kept.dtype()) {
                // Bytes are compared many at a time, and floats one by one.
                cast_slice::<f32, u8>(&host::read(kept)) == cast_slice::<f32, u8>(&host::read(given))
            } else {
                kept.dims() == given.dims() && compute::to_f64s((kept.clone() - given.clone()).abs().max())[0] == 0.0
            }
        };
        self.seed == seed && self.arguments.iter().zip(arguments).all(is_same)
    }
}

impl<A: AutodiffBackend, M> Graph<A, M> {
    fn backward(&self, error: Inner<A>) -> A::Gradients {
        graph::backward_from_all(vec![(self.output.clone(), error)])
    }
}

impl<A: AutodiffBackend, M: AutodiffModule<A> + 'static> ModulePasses<A, M> {
    /// Also gives the shape of a sample of the output, for which it runs the module on zeros.
    pub fn new(
        packing: Arc<Packing<A, M>>,
        train: Apply<M, A>,
        infer: Apply<M::InnerModule, A::InnerBackend>,
        d_input: usize,
    ) -> Result<(Self, Vec<usize>)> {
        let (template, device) = (&packing.template, packing.template.device());
        let input = Matrix::<A>::zeros([TRIAL_ROWS, d_input], compute::home::<A>(&device));
        let ((output, shape), draws) = graph::forward_only::<A, _>(&device, || {
            random::with_backend_seed::<A, _>(&device, 0, || {
                let trial = train(&template.copy(Form::Constants), input.clone());
                (trial, !random::is_start::<A>(&device, 0, random::position::<A>(&device)))
            })
        });
        let (inferred, inferred_shape) = infer(&template.inference(template.values()), input.inner());
        if let Some(rows) = [output.dims()[0], inferred.dims()[0]].into_iter().find(|&rows| rows != TRIAL_ROWS) {
            return Err(Error::other(format!(
                "the module gives {rows} output rows for {TRIAL_ROWS} samples. Keep the samples on the first axis"
            )));
        }
        if inferred_shape != shape {
            return Err(Error::other(format!(
                "a sample of the module's output has the shape {shape:?} in training, but {inferred_shape:?} in \
                 inference. Pass the same function for both"
            )));
        }
        let masks = draws.then(MaskGuard::default);
        Ok((Self { packing, train, infer, masks, latest: Mutex::new(None), forecast: Mutex::default() }, shape))
    }

    /// Each pass for the autodiff backend and for its inner one.
    pub fn into_functions(self) -> ModuleFunctions {
        let shared = Arc::new(self);
        let callee = |pass: PassFunction<A, M>| {
            let this = shared.clone();
            let inner: Function<A::InnerBackend> =
                Box::new(move |arguments, call| graph::exclusive(|| pass(&this, arguments, call.seed)));
            let this = shared.clone();
            let outer: Function<A> = Box::new(move |arguments, CallContext { seed, tracks }| {
                if tracks {
                    let values = this.packing.unpack_tracked(&arguments[1..]);
                    let module = this.packing.template.training(&values, Form::Tracked);
                    return Ok(vec![(this.train)(&module, arguments[0].clone()).0]);
                }
                let results =
                    graph::exclusive(|| pass(&this, arguments.into_iter().map(Tensor::inner).collect(), seed))?;
                Ok(results.into_iter().map(Tensor::from_inner).collect())
            });
            Callee(vec![Arc::new(outer) as Arc<dyn Any + Send + Sync>, Arc::new(inner)])
        };
        ModuleFunctions {
            forward: callee(Self::predict),
            infer: callee(Self::infer),
            to_input: callee(Self::input_gradient),
            to_parameters: callee(Self::parameter_gradients),
        }
    }

    fn predict(&self, arguments: Vec<Inner<A>>, seed: u64) -> Result<Vec<Inner<A>>> {
        // Seeing whether a kept graph fits would stall a GPU, unless the check of the masks does so anyway.
        let keeps = self.masks.is_some() || host::holds::<A::InnerBackend>(arguments[0].dtype());
        let learns = self.packing.has(Row::Weights) || self.packing.has(Row::Biases);
        // The check of the masks runs the module a second time, and that run tracks the input.
        let next = if self.masks.is_some() { Tracking::Parameters } else { self.forecast().next() };
        let tracking = if keeps && learns { next } else { Tracking::Nothing };
        graph::forward_only::<A, _>(&arguments[0].device(), || {
            let mut graphs = self.run(&arguments, seed, tracking, None)?;
            let output = graphs[0].output.clone().inner();
            let results = [output.clone()].into_iter().chain(self.packing.statistics(&graphs[0].module)).collect();
            graphs.retain(|graph| graph.tracking != Tracking::Nothing);
            let is_useful = self.masks.is_some() || !graphs.is_empty();
            *self.latest() = is_useful.then_some(Prediction { arguments, seed, output, graphs });
            Ok(results)
        })
    }

    fn infer(&self, arguments: Vec<Inner<A>>, _seed: u64) -> Result<Vec<Inner<A>>> {
        let module = self.packing.template.inference(&self.packing.unpack(&arguments[1..]));
        Ok(vec![(self.infer)(&module, arguments[0].clone()).0])
    }

    fn input_gradient(&self, mut arguments: Vec<Inner<A>>, seed: u64) -> Result<Vec<Inner<A>>> {
        let error = arguments.remove(0);
        let graph = self.graph_for(&arguments, seed, Tracking::Input)?;
        Ok(vec![graph::gradient(&graph.input, &graph.backward(error))])
    }

    fn parameter_gradients(&self, mut arguments: Vec<Inner<A>>, seed: u64) -> Result<Vec<Inner<A>>> {
        let error = arguments.remove(0);
        let graph = self.graph_for(&arguments, seed, Tracking::Parameters)?;
        let [weights, biases] = self.packing.gradients(&graph.module, graph.backward(error));
        // A module without matrices has one unused weight.
        Ok([weights.unwrap_or_else(|| arguments[1].zeros_like())].into_iter().chain(biases).collect())
    }

    /// A graph of the latest prediction if one fits, or else a new one.
    fn graph_for(&self, arguments: &[Inner<A>], seed: u64, tracking: Tracking) -> Result<Graph<A, M>> {
        self.forecast().observe(tracking);
        let mut expected = None;
        let mut latest = self.latest();
        if let Some(prediction) = latest.as_mut() {
            let kept = prediction.graphs.iter().position(|graph| graph.tracking == tracking);
            if (kept.is_some() || self.masks.is_some()) && prediction.is_of(arguments, seed) {
                match kept {
                    Some(index) => return Ok(prediction.graphs.swap_remove(index)),
                    None => expected = Some(prediction.output.clone()),
                }
            }
        }
        drop(latest);
        Ok(self.run(arguments, seed, tracking, expected)?.swap_remove(0))
    }

    /// Runs the module in training mode. All passes with one seed see the same dropout masks.
    ///
    /// The first graph has this tracking. If the check of the masks needs a second run, that one tracks the input.
    fn run(
        &self,
        arguments: &[Inner<A>],
        seed: u64,
        tracking: Tracking,
        expected: Option<Inner<A>>,
    ) -> Result<Vec<Graph<A, M>>> {
        let values = self.packing.unpack(&arguments[1..]);
        let run = |is_second: bool| {
            let tracking = if is_second { Tracking::Input } else { tracking };
            let form = if tracking == Tracking::Parameters { Form::Leaves } else { Form::Constants };
            let module = self.packing.template.training_from_inner(&values, form);
            let input = Matrix::<A>::from_inner(arguments[0].clone()).set_require_grad(tracking == Tracking::Input);
            let (output, _) = (self.train)(&module, input.clone());
            (Graph { tracking, input, module, output: output.clone() }, output.inner())
        };
        match &self.masks {
            Some(masks) => masks.run::<A, _>(&arguments[0], seed, expected, &run),
            None => Ok(vec![run(false).0]),
        }
    }

    fn forecast(&self) -> MutexGuard<'_, Forecast> {
        self.forecast.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn latest(&self) -> MutexGuard<'_, Option<Prediction<A, M>>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
