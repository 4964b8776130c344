//! Users' modules without their types.
//!
//! `Module` is not object-safe, and clones of one share ids, graphs and running statistics. So a
//! module is taken apart once: into an architecture, which never changes and is shared, and its
//! values, which are plain tensors. Each pass puts the two together again.

use std::{
    any::Any,
    sync::{Arc, Mutex, PoisonError},
};

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::Mlp;
use crate::{
    Error, Result,
    genes::{Form, Gene, express, genes, unflatten},
    kernel::Activation,
};

/// A module that turns noise into samples of rank `D`. Implement it for every `B: Backend`.
///
/// ```
/// use backburn::gan::{Generator, Member, MlpConfig, Population};
/// use burn::{nn::{Linear, LinearConfig}, prelude::*};
/// type A = burn::backend::Autodiff<backburn::DefaultBackend>;
///
/// #[derive(Module, Debug)]
/// struct Affine<B: Backend> {
///     linear: Linear<B>,
/// }
///
/// impl<B: Backend> Generator<B, 2> for Affine<B> {
///     fn d_noise(&self) -> usize {
///         4
///     }
///
///     fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, 2> {
///         self.linear.forward(noise)
///     }
/// }
///
/// let device = Default::default();
/// let affine = Member::new(Affine::<A> { linear: LinearConfig::new(4, 2).init(&device) })?;
/// let perceptron = Member::new(MlpConfig::new(vec![8, 16, 2]).init::<A>(&device)?)?;
/// assert_eq!(Population::new(vec![affine, perceptron])?.size(), 2);
/// # Ok::<(), backburn::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    note = "implement it for every `B: Backend`, since evolution also samples without autodiff"
)]
pub trait Generator<B: Backend, const D: usize>: Module<B> {
    /// The number of noise values for each sample.
    fn d_noise(&self) -> usize;

    /// `[rows, d_noise]` to `[rows, …]`.
    fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, D>;
}

/// A module that tells real samples of rank `D` from generated ones.
pub trait Discriminator<B: Backend, const D: usize>: Module<B> {
    /// `[rows, …]` to logits, `[rows, 1]`. Under packing, axis 1 holds several samples.
    fn discriminate(&self, samples: Tensor<B, D>) -> Tensor<B, 2>;

    /// Whether each logit depends on its own row alone, as it does without batch norm and dropout.
    /// Children then share passes.
    fn rows_are_independent(&self) -> bool {
        false
    }
}

/// One flat tensor for each gene.
type Values<B> = Vec<Tensor<B, 1>>;

/// A module's result: rows flattened, and the shape of one.
pub(super) struct Pass<B: Backend> {
    pub rows: Tensor<B, 2>,
    pub shape: Vec<usize>,
    /// All values afterwards, if training mode may have moved running statistics.
    pub values: Option<Values<B>>,
}

/// Runs a module with these values, on flat rows that each have this shape.
type Run<B> = Box<dyn Fn(&[Tensor<B, 1>], Tensor<B, 2>, &[usize]) -> Pass<B> + Send + Sync>;
type Forward<M, B, const I: usize, const O: usize> = fn(&M, Tensor<B, I>) -> Tensor<B, O>;
type Build<M, B> = Box<dyn Fn(&[Tensor<B, 1>]) -> M + Send + Sync>;

pub(super) struct Architecture {
    pub name: &'static str,
    pub genes: Vec<Gene>,
    /// The activation, if the module is our own [`Mlp`], whose passes are written by hand.
    pub mlp: Option<Activation>,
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
    pub fn new<
        B: AutodiffBackend,
        M: AutodiffModule<B, InnerModule: 'static> + 'static,
        const I: usize,
        const O: usize,
    >(
        module: &M,
        train: Forward<M, B, I, O>,
        infer: Forward<M::InnerModule, B::InnerBackend, I, O>,
    ) -> Result<(Arc<Self>, Values<B>)> {
        let (name, (all, values)) = (std::any::type_name::<M>(), genes(module));
        if !all.iter().any(|gene| gene.trainable) {
            return Err(Error::invalid(format!("the number of trainable parameters of `{name}`"), 0, "at least 1"));
        }
        let template = Arc::new((Mutex::new(module.valid().no_grad()), all.clone()));
        // Only the way through `from_inner` gives a module running statistics of its own.
        let fresh = move || {
            (M::from_inner(template.0.lock().unwrap_or_else(PoisonError::into_inner).clone()), template.clone())
        };
        let [a, b, c, d] = [(); 4].map(|()| fresh.clone());
        let has_statistics = all.iter().any(|gene| !gene.trainable);

        let training: Run<B> = Box::new(move |values, rows, shape| {
            let (module, template) = a();
            let module = express(module, &template.1, values, Form::Tracked);
            let output = train(&module, unflatten(rows, shape));
            Pass::new(output, has_statistics.then(|| genes(&module).1))
        });
        let inference: Run<B::InnerBackend> = Box::new(move |values, rows, shape| {
            let (module, template) = b();
            Pass::new(infer(&express(module.valid(), &template.1, values, Form::Tracked), unflatten(rows, shape)), None)
        });
        let build: Build<M, B> = Box::new(move |values| {
            let (module, template) = c();
            express(module, &template.1, values, Form::Offspring)
        });
        let build_inner: Build<M::InnerModule, B::InnerBackend> = Box::new(move |values| {
            let (module, template) = d();
            express(module.valid(), &template.1, values, Form::Offspring)
        });
        let mlp = (module as &dyn Any).downcast_ref::<Mlp<B>>().filter(|_| !has_statistics).map(Mlp::activation);
        let parts: [Box<dyn Any + Send + Sync>; 4] =
            [Box::new(training), Box::new(inference), Box::new(build), Box::new(build_inner)];
        Ok((Arc::new(Self { name, genes: all, mlp, parts }), values))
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
