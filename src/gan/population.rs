//! Generators of any types, as one Burn module.

use std::{ops::Range, sync::Arc};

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
    Error, Result,
    error::{check_index, check_positive, check_shape},
    genes::unflatten,
    graph, kernel,
};

/// One generator of any type. Its parameters are flat vectors, one for each of the module's own.
#[derive(Module, Debug)]
pub struct Member<B: Backend> {
    values: Vec<Param<Tensor<B, 1>>>,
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

    fn run(&self, noise: Tensor<B, 2>) -> Result<Pass<B>> {
        Ok(self.kind.architecture.run(&self.checked_values()?, noise, &[self.d_noise()]))
    }
}

/// One or more generators whose samples have one shape.
#[derive(Module, Debug)]
pub struct Population<B: Backend> {
    members: Vec<Member<B>>,
}

impl<B: Backend> Population<B> {
    /// Members that are clones of one another become independent.
    pub fn new(members: Vec<Member<B>>) -> Result<Self> {
        check_positive("the size of the population", members.len())?;
        let mut population = Self { members: members.clone() };
        members.into_iter().enumerate().try_for_each(|(index, member)| population.replace(index, member).map(drop))?;
        Ok(population)
    }

    /// The number of members.
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// A member by its index.
    pub fn member(&self, index: usize) -> Result<&Member<B>> {
        check_index("member", index, self.size()).map(|()| &self.members[index])
    }

    /// Puts an independent copy of `member` at `index`, and returns the one that was there.
    pub fn replace(&mut self, index: usize, member: Member<B>) -> Result<Member<B>> {
        self.member(index)?;
        check_shape(format_args!("a sample of member {index}"), self.members[0].sample_shape(), member.sample_shape())?;
        let copy = Member::from_values(member.kind.clone(), member.checked_values()?);
        Ok(std::mem::replace(&mut self.members[index], copy))
    }

    /// Gives each member its own noise, of any number of rows, and joins their samples in order.
    ///
    /// On an autodiff backend the members run in training mode, and their running statistics move.
    pub fn pool<const D: usize>(&mut self, noise: &[Tensor<B, 2>]) -> Result<Pool<B, D>> {
        check_shape("the list of noise batches", &[self.size()], &[noise.len()])?;
        check_rank::<D>(self.members[0].sample_shape())?;
        let counts: Vec<usize> = noise.iter().map(|noise| noise.dims()[0]).collect();
        check_positive("the number of pooled rows", counts.iter().sum())?;
        for (index, (member, noise)) in self.members.iter().zip(noise).enumerate() {
            check_shape(
                format_args!("the noise of member {index}"),
                &[counts[index], member.d_noise()],
                &noise.dims(),
            )?;
            member.checked_values()?;
        }

        let mut parts = Vec::new();
        for (member, noise) in self.members.iter_mut().zip(noise).filter(|(_, noise)| noise.dims()[0] > 0) {
            let pass = graph::exclusive(|| member.run(noise.clone()))?;
            let moved =
                member.values.iter_mut().zip(&member.kind.architecture.genes).zip(pass.values.into_iter().flatten());
            moved
                .filter(|((_, gene), _)| !gene.trainable)
                .for_each(|((own, _), value)| *own = Param::initialized(own.id, value));
            parts.push(pass.rows);
        }
        Ok(Pool { parts, counts, population: self.clone() })
    }
}

pub(super) fn check_rank<const D: usize>(shape: &[usize]) -> Result<()> {
    if shape.len() + 1 == D {
        Ok(())
    } else {
        Err(Error::invalid("the rank", D, format!("{}, for samples of shape {shape:?}", shape.len() + 1)))
    }
}

/// The samples of all members.
#[derive(Debug)]
pub struct Pool<B: Backend, const D: usize> {
    /// Held so that no other thread's `backward` frees them while they are joined.
    parts: Vec<Tensor<B, 2>>,
    counts: Vec<usize>,
    population: Population<B>,
}

impl<B: Backend, const D: usize> Pool<B, D> {
    /// All samples as one batch, outside the members' graph, so that no other pass can use that up.
    pub fn samples(&self) -> Tensor<B, D> {
        kernel::untracked(self.joined())
    }

    /// All samples as one batch, in the members' graph, for a loss that Burn's own `backward` runs through.
    pub fn into_tracked(self) -> Tensor<B, D> {
        self.joined()
    }

    fn joined(&self) -> Tensor<B, D> {
        unflatten(Tensor::cat(self.parts.clone(), 0), self.population.members[0].sample_shape())
    }

    /// Each member's number of rows.
    pub fn counts(&self) -> &[usize] {
        &self.counts
    }
}

impl<B: AutodiffBackend, const D: usize> Pool<B, D> {
    /// Gives each member the gradient of its own rows, for any Burn optimiser on the population.
    ///
    /// It consumes the pool, because Burn would silently lose the gradients of a second pass.
    pub fn backward(self, gradient: Tensor<B::InnerBackend, D>, counts: &[usize]) -> Result<GradientsParams> {
        if counts != self.counts {
            return Err(Error::invalid(
                "the list of row counts",
                format!("{counts:?}"),
                format!("{:?}, as pooled", self.counts),
            ));
        }
        let shape = [&[counts.iter().sum()], self.population.members[0].sample_shape()].concat();
        check_shape("the gradient of the pool", &shape, &gradient.dims())?;
        let gradients = graph::exclusive(|| (self.joined() * Tensor::from_inner(gradient)).sum().backward());
        Ok(GradientsParams::from_grads(gradients, &self.population))
    }
}

/// These rows of a batch. Burn's own `slice` silently shortens a range that runs past the end.
pub fn slice_rows<B: Backend, const D: usize>(batch: Tensor<B, D>, rows: Range<usize>) -> Result<Tensor<B, D>> {
    match batch.dims()[0] {
        count if rows.start < rows.end && rows.end <= count => Ok(batch.narrow(0, rows.start, rows.len())),
        count => {
            Err(Error::invalid("the range of rows", format!("{rows:?}"), format!("not empty, and within 0..{count}")))
        }
    }
}
