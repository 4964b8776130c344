//! One generator of any type, as a Burn module.

use std::sync::Arc;

use burn::{
    module::{AutodiffModule, Param, ParamId},
    optim::GradientsParams,
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{
    Generator,
    architecture::{Architecture, Pass},
};
use crate::{
    Result,
    error::{check_positive, check_shape},
    kernel,
};

/// One generator of any type. Its parameters are flat vectors, one for each of the module's own.
#[derive(Module, Debug)]
pub struct Member<B: Backend> {
    pub(super) values: Vec<Param<Tensor<B, 1>>>,
    #[module(skip)]
    pub(super) kind: Kind,
}

/// What a member shares with its founder and all that founder's descendants.
#[derive(Clone, Debug)]
pub(super) struct Kind {
    pub architecture: Arc<Architecture>,
    pub d_noise: usize,
    /// The shape of one sample.
    pub shape: Vec<usize>,
}

impl<B: AutodiffBackend> Member<B> {
    /// Wraps a generator. The member shares nothing with it, nor with any other made from it.
    pub fn new<const D: usize, G>(generator: G) -> Result<Self>
    where
        G: Generator<B, D> + AutodiffModule<B, InnerModule: Generator<B::InnerBackend, D> + 'static> + 'static,
    {
        let d_noise = generator.d_noise();
        check_positive("the generator's `d_noise`", d_noise)?;
        let (architecture, values) = Architecture::new(&generator, G::generate, G::InnerModule::generate)?;
        let inner: Vec<_> = values.iter().cloned().map(Tensor::inner).collect();
        let trial =
            architecture.run(&inner, Tensor::zeros([2, d_noise], (&inner[0].device(), inner[0].dtype())), &[d_noise]);
        check_shape("the number of samples from 2 rows of noise", &[2], &trial.rows.dims()[..1])?;
        Ok(Self::from_values(Kind { architecture, d_noise, shape: trial.shape }, values))
    }

    /// This member's part of `gradients`, laid out like [`flatten`](super::flatten), with zeros where
    /// there is none.
    pub fn gradient(&self, gradients: &GradientsParams) -> Tensor<B::InnerBackend, 1> {
        let part =
            |value: &Param<Tensor<B, 1>>| gradients.get(value.id).unwrap_or_else(|| value.val().inner().zeros_like());
        Tensor::cat(self.values.iter().map(part).collect(), 0)
    }
}

impl<B: Backend> Member<B> {
    pub(super) fn from_values(kind: Kind, values: Vec<Tensor<B, 1>>) -> Self {
        let trainable = kind.architecture.genes.iter().map(|gene| gene.trainable);
        let leaf = |(value, trainable)| {
            Param::initialized(ParamId::new(), kernel::untracked(value).set_require_grad(trainable))
        };
        Self { values: values.into_iter().zip(trainable).map(leaf).collect(), kind }
    }

    /// The number of noise values for each sample.
    pub fn d_noise(&self) -> usize {
        self.kind.d_noise
    }

    /// The shape of one sample.
    pub fn sample_shape(&self) -> &[usize] {
        &self.kind.shape
    }

    /// An independent module of the generator's own type, with this member's parameters.
    pub fn to_module<M: Module<B> + 'static>(&self) -> Result<M> {
        self.kind.architecture.build(&self.checked_values()?)
    }

    /// A record can put tensors of any length into a module.
    pub(super) fn checked_values(&self) -> Result<Vec<Tensor<B, 1>>> {
        let sizes: Vec<usize> = self.kind.architecture.genes.iter().map(|gene| gene.size()).collect();
        check_shape(
            "the list of a member's parameter sizes",
            &sizes,
            &self.values.iter().map(|value| value.dims()[0]).collect::<Vec<_>>(),
        )?;
        Ok(self.values.iter().map(Param::val).collect())
    }

    pub(super) fn run(&self, noise: Tensor<B, 2>) -> Result<Pass<B>> {
        Ok(self.kind.architecture.run(&self.checked_values()?, noise, &[self.d_noise()]))
    }
}
