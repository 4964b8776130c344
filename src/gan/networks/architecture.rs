//! Users' modules without their types.
//!
//! `Module` is not object-safe, and clones of one share ids, graphs and running statistics. So a
//! module is taken apart once: into an architecture, which never changes and is shared, and its
//! values, which are plain tensors. Each pass puts the two together again.

use std::{any::Any, sync::Arc};

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::planned::Planned;
use crate::{
    Error, Result,
    compute::graph,
    nn::parameters::check_strides,
    nn::parameters::{Form, ParameterInfo, Template},
};

/// One flat tensor for each parameter.
type Values<B> = Vec<Tensor<B, 1>>;

/// What a module's forward pass gives.
pub(in crate::gan) struct ModuleOutput<B: Backend> {
    /// The output, with each row flattened.
    pub rows: Tensor<B, 2>,
    /// The shape of one row before it was flattened.
    pub shape: Vec<usize>,
    /// The module's values after the pass, if training mode may have moved running statistics.
    pub values: Option<Values<B>>,
}

/// Runs a module with these values, on flat rows that each have this shape.
type Run<B> = Box<dyn Fn(&[Tensor<B, 1>], Tensor<B, 2>, &[usize]) -> ModuleOutput<B> + Send + Sync>;
/// A module's forward pass in one of its roles, on flat rows that each have this shape.
type Forward<M, B, const O: usize> = fn(&M, Tensor<B, 2>, &[usize]) -> Tensor<B, O>;
/// Builds an independent module from these values.
type Build<M, B> = Box<dyn Fn(&[Tensor<B, 1>]) -> M + Send + Sync>;

/// All of a module but its values.
pub(in crate::gan) struct Architecture {
    /// The name of the module's type, for messages.
    pub name: &'static str,
    pub parameters: Vec<ParameterInfo>,
    /// The plans of the passes, if the module is one of this crate's networks.
    pub planned: Option<Planned>,
    /// Frees the autodiff graphs that nothing holds, for callers that cannot name the autodiff backend.
    pub free_graphs: Box<dyn Fn() + Send + Sync>,
    /// A `Run` and a `Build`, for the autodiff backend and for its inner one.
    parts: [Box<dyn Any + Send + Sync>; 4],
}

impl std::fmt::Debug for Architecture {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

impl Architecture {
    /// Takes a module apart. `train` and `infer` are the module's forward pass on the two backends.
    pub fn new<B: AutodiffBackend, M: AutodiffModule<B, InnerModule: 'static> + 'static, const O: usize>(
        module: &M,
        train: Forward<M, B, O>,
        infer: Forward<M::InnerModule, B::InnerBackend, O>,
    ) -> Result<(Arc<Self>, Values<B>)> {
        let name = std::any::type_name::<M>();
        check_strides(module)?;
        let template = Arc::new(Template::new(module));
        let parameters = template.parameters().to_vec();
        if !parameters.iter().any(|info| info.trainable) {
            return Err(Error::invalid(format!("the number of trainable parameters of `{name}`"), 0, "at least 1"));
        }
        let values: Values<B> = template.values().iter().cloned().map(Tensor::from_inner).collect();
        let has_statistics = parameters.iter().any(|info| !info.trainable);

        let shared = template.clone();
        let training: Run<B> = Box::new(move |values, rows, shape| {
            let module = shared.training(values, Form::Tracked);
            let output = train(&module, rows, shape);
            let after = has_statistics.then(|| shared.values_of(&module).into_iter().map(Tensor::from_inner).collect());
            ModuleOutput::new(output, after)
        });
        let shared = template.clone();
        let inference: Run<B::InnerBackend> =
            Box::new(move |values, rows, shape| ModuleOutput::new(infer(&shared.inference(values), rows, shape), None));
        let shared = template.clone();
        let build: Build<M, B> = Box::new(move |values| shared.export(values));
        let build_inner: Build<M::InnerModule, B::InnerBackend> = Box::new(move |values| template.export_inner(values));

        let device = values[0].device();
        let planned = Planned::of::<B>(module, !has_statistics);
        let free_graphs = Box::new(move || graph::forward_only::<B, _>(&device, || ()));
        let parts: [Box<dyn Any + Send + Sync>; 4] =
            [Box::new(training), Box::new(inference), Box::new(build), Box::new(build_inner)];
        Ok((Arc::new(Self { name, parameters, planned, free_graphs, parts }), values))
    }

    /// The number of values in a row of the input. It is known only for `Mlp`s and DCGANs.
    pub fn input_width(&self) -> Option<usize> {
        self.planned.as_ref().map(Planned::input_width)
    }

    /// Runs the module with these values: in training mode on an autodiff backend, and in inference mode on its inner one.
    pub fn run<B: Backend>(&self, values: &[Tensor<B, 1>], rows: Tensor<B, 2>, shape: &[usize]) -> ModuleOutput<B> {
        let run = self.parts.iter().find_map(|part| part.downcast_ref::<Run<B>>());
        run.expect("a member stays on the backend that it was made on, or on its inner one")(values, rows, shape)
    }

    /// An independent module of the type `M` with these values.
    pub fn build<B: Backend, M: 'static>(&self, values: &[Tensor<B, 1>]) -> Result<M> {
        let build = self.parts.iter().find_map(|part| part.downcast_ref::<Build<M, B>>());
        match build {
            Some(build) => Ok(build(values)),
            None => Err(Error::other(format!(
                "A module of type `{}` was asked for, but this network was made from a `{}`. Ask for that type.",
                std::any::type_name::<M>(),
                self.name
            ))),
        }
    }
}

impl<B: Backend> ModuleOutput<B> {
    fn new<const D: usize>(output: Tensor<B, D>, values: Option<Values<B>>) -> Self {
        let rows = output.dims()[0];
        let shape = output.dims()[1..].to_vec();
        Self { rows: output.reshape([rows, shape.iter().product()]), shape, values }
    }
}
