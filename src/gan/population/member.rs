//! One generator of any type, as a Burn module.

use std::sync::Arc;

use burn::{
    module::{AutodiffModule, Param, ParamId},
    optim::GradientsParams,
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{
    lazy::{self, Drawn},
    open_pools::OpenPools,
};
use crate::{
    Result, compute,
    gan::networks::{Architecture, ConditionalGenerator, Generator, Individual, ModuleOutput, roles},
    support::error::{check_positive, check_shape, check_size},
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
    pub d_condition: usize,
    /// The shape of one sample.
    pub shape: Vec<usize>,
    pub open_pools: Arc<OpenPools>,
    /// Keeps the values that the module's lazy parameters drew, so that its clones draw the same.
    _drawn: Drawn,
}

impl<B: AutodiffBackend> Member<B> {
    /// Wraps a generator. The member shares nothing with it, nor with any other made from it.
    pub fn new<const D: usize, G>(generator: G) -> Result<Self>
    where
        G: Generator<B, D> + AutodiffModule<B, InnerModule: Generator<B::InnerBackend, D> + 'static> + 'static,
    {
        let (generator, drawn) = lazy::draw(generator);
        Self::from_parts(
            Architecture::new(&generator, roles::generate, roles::generate)?,
            drawn,
            generator.d_noise(),
            0,
        )
    }

    /// Wraps a generator that takes `d_noise` values of noise and a condition of `d_condition` values.
    pub fn conditional<const D: usize, G>(generator: G, d_noise: usize, d_condition: usize) -> Result<Self>
    where
        G: ConditionalGenerator<B, D>
            + AutodiffModule<B, InnerModule: ConditionalGenerator<B::InnerBackend, D> + 'static>
            + 'static,
    {
        check_positive("`d_condition`", d_condition)?;
        let (generator, drawn) = lazy::draw(generator);
        let parts = Architecture::new(&generator, roles::generate_given, roles::generate_given)?;
        Self::from_parts(parts, drawn, d_noise, d_condition)
    }

    /// Runs the generator once, to check it and to learn the shape of its samples.
    fn from_parts(
        (architecture, values): (Arc<Architecture>, Vec<Tensor<B, 1>>),
        drawn: Drawn,
        d_noise: usize,
        d_condition: usize,
    ) -> Result<Self> {
        let width = d_noise.saturating_add(d_condition);
        check_positive("the generator's `d_noise`", d_noise)?;
        check_size("a row of noise", (width as u64).saturating_mul(8), crate::memory_limit())?;
        let what = "the generator's input, which is noise and any condition,";
        check_shape(what, &[width], &[architecture.input_width().unwrap_or(width)])?;
        let inner: Vec<_> = values.iter().cloned().map(Tensor::inner).collect();
        let input = Tensor::zeros([2, width], (&inner[0].device(), inner[0].dtype()));
        let trial = architecture.run(&inner, input, &[d_noise]);
        check_shape("the number of samples from 2 rows of noise", &[2], &trial.rows.dims()[..1])?;
        Ok(Self::from_values(
            Kind { architecture, d_noise, d_condition, shape: trial.shape, open_pools: Arc::default(), _drawn: drawn },
            values,
        ))
    }

    /// A copy of a generator as evolution holds it, whose samples have this shape.
    pub(in crate::gan) fn of(network: &Individual<B>, d_condition: usize, shape: &[usize]) -> Self {
        let architecture = network.architecture.clone();
        let d_noise = network.input_shape[0];
        let values = network.values().into_iter().map(Tensor::from_inner).collect();
        Self::from_values(
            Kind {
                architecture,
                d_noise,
                d_condition,
                shape: shape.to_vec(),
                open_pools: Arc::default(),
                _drawn: Vec::new(),
            },
            values,
        )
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
        let trainable = kind.architecture.parameters.iter().map(|info| info.trainable);
        let leaf = |(value, trainable)| {
            Param::initialized(ParamId::new(), compute::untracked(value).set_require_grad(trainable))
        };
        Self { values: values.into_iter().zip(trainable).map(leaf).collect(), kind }
    }

    /// The number of noise values for each sample.
    pub fn d_noise(&self) -> usize {
        self.kind.d_noise
    }

    /// The number of values in a condition, which is 0 unless it is [conditional](Self::conditional).
    pub fn d_condition(&self) -> usize {
        self.kind.d_condition
    }

    /// The shape of one sample.
    pub fn sample_shape(&self) -> &[usize] {
        &self.kind.shape
    }

    /// An independent module of the generator's own type, with this member's parameters.
    pub fn to_module<M: Module<B> + 'static>(&self) -> Result<M> {
        self.kind.architecture.build(&self.checked_values()?)
    }

    /// The parameters, once their sizes are checked. A loaded record can have put tensors of any length there.
    pub(super) fn checked_values(&self) -> Result<Vec<Tensor<B, 1>>> {
        let sizes: Vec<usize> = self.kind.architecture.parameters.iter().map(|info| info.size()).collect();
        check_shape(
            "the list of a member's parameter sizes",
            &sizes,
            &self.values.iter().map(|value| value.dims()[0]).collect::<Vec<_>>(),
        )?;
        Ok(self.values.iter().map(Param::val).collect())
    }

    /// Takes over the running statistics among the values that a pass has left.
    pub(super) fn keep_statistics(&mut self, values: Vec<Tensor<B, 1>>) {
        for ((parameter, info), value) in self.values.iter_mut().zip(&self.kind.architecture.parameters).zip(values) {
            if !info.trainable {
                *parameter = Param::initialized(parameter.id, value);
            }
        }
    }

    pub(super) fn run(&self, noise: Tensor<B, 2>) -> Result<ModuleOutput<B>> {
        Ok(self.kind.architecture.run(&self.checked_values()?, noise, &[self.d_noise()]))
    }
}
