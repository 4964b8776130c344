//! Users' modules without their types.
//!
//! `Module` is not object-safe, and clones of one share ids, graphs and running statistics. So a
//! module is taken apart once: into an architecture, which never changes and is shared, and its
//! values, which are plain tensors. Each pass puts the two together again.

use std::{any::Any, sync::Arc};

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::{DcganDiscriminator, DcganGenerator, Mlp, dcgan::Planned};
use crate::{
    Error, Result,
    compute::{Activation, graph},
    nn::parameters::{Form, ParameterInfo, Template},
};

/// One flat tensor for each parameter.
type Values<B> = Vec<Tensor<B, 1>>;

/// A module's result: rows flattened, and the shape of one.
pub(in crate::gan) struct Pass<B: Backend> {
    pub rows: Tensor<B, 2>,
    pub shape: Vec<usize>,
    /// All values afterwards, if training mode may have moved running statistics.
    pub values: Option<Values<B>>,
}

/// Runs a module with these values, on flat rows that each have this shape.
type Run<B> = Box<dyn Fn(&[Tensor<B, 1>], Tensor<B, 2>, &[usize]) -> Pass<B> + Send + Sync>;
type Forward<M, B, const O: usize> = fn(&M, Tensor<B, 2>, &[usize]) -> Tensor<B, O>;
type Build<M, B> = Box<dyn Fn(&[Tensor<B, 1>]) -> M + Send + Sync>;

pub(in crate::gan) struct Architecture {
    pub name: &'static str,
    pub parameters: Vec<ParameterInfo>,
    /// The activation, if the module is our own [`Mlp`], whose passes are written by hand.
    pub mlp: Option<Activation>,
    /// The plans, if it is one of our DCGAN pair.
    pub planned: Option<Planned>,
    /// Frees the autodiff graphs that nothing holds, for callers that cannot name the autodiff backend.
    pub sweep: Box<dyn Fn() + Send + Sync>,
    /// A `Run` and a `Build`, for the autodiff backend and for its inner one.
    parts: [Box<dyn Any + Send + Sync>; 4],
}

impl std::fmt::Debug for Architecture {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

impl Architecture {
    /// `train` and `infer` are the module's forward pass on the two backends.
    pub fn new<B: AutodiffBackend, M: AutodiffModule<B, InnerModule: 'static> + 'static, const O: usize>(
        module: &M,
        train: Forward<M, B, O>,
        infer: Forward<M::InnerModule, B::InnerBackend, O>,
    ) -> Result<(Arc<Self>, Values<B>)> {
        let name = std::any::type_name::<M>();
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
            Pass::new(output, after)
        });
        let shared = template.clone();
        let inference: Run<B::InnerBackend> =
            Box::new(move |values, rows, shape| Pass::new(infer(&shared.inference(values), rows, shape), None));
        let shared = template.clone();
        let build: Build<M, B> = Box::new(move |values| shared.export(values));
        let build_inner: Build<M::InnerModule, B::InnerBackend> = Box::new(move |values| template.export_inner(values));
        let (any, device) = (module as &dyn Any, values[0].device());
        let mlp = any.downcast_ref::<Mlp<B>>().filter(|_| !has_statistics).map(Mlp::activation);
        let planned = (any.downcast_ref().map(DcganGenerator::<B>::planned))
            .or_else(|| any.downcast_ref().map(DcganDiscriminator::<B>::planned));
        let sweep = Box::new(move || graph::forward_only::<B, _>(&device, || ()));
        let parts: [Box<dyn Any + Send + Sync>; 4] =
            [Box::new(training), Box::new(inference), Box::new(build), Box::new(build_inner)];
        Ok((Arc::new(Self { name, parameters, mlp, planned, sweep, parts }), values))
    }

    /// The values in a row of its input, where its design says so.
    pub fn input_width(&self) -> Option<usize> {
        self.mlp.map(|_| self.parameters[0].shape[0]).or(self.planned.as_ref().map(|planned| planned.input_width))
    }

    /// In training mode on an autodiff backend, and in inference mode on its inner one.
    pub fn run<B: Backend>(&self, values: &[Tensor<B, 1>], rows: Tensor<B, 2>, shape: &[usize]) -> Pass<B> {
        let run = self.parts.iter().find_map(|part| part.downcast_ref::<Run<B>>());
        run.expect("a member stays on the backend that it was made on, or on its inner one")(values, rows, shape)
    }

    pub fn build<B: Backend, M: 'static>(&self, values: &[Tensor<B, 1>]) -> Result<M> {
        let build = self.parts.iter().find_map(|part| part.downcast_ref::<Build<M, B>>());
        let wrong = || {
            Error::invalid("the module's type", self.name, format!("{}, as was asked for", std::any::type_name::<M>()))
        };
        Ok(build.ok_or_else(wrong)?(values))
    }
}

impl<B: Backend> Pass<B> {
    fn new<const D: usize>(output: Tensor<B, D>, values: Option<Values<B>>) -> Self {
        let (rows, shape) = (output.dims()[0], output.dims()[1..].to_vec());
        Self { rows: output.reshape([rows, shape.iter().product()]), shape, values }
    }
}
