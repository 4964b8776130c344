//! The user's model. Passes run on copies of it, so it changes only once a step has succeeded.

use burn::{
    module::{AutodiffModule, ModuleVisitor, Param},
    optim::GradientsParams,
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{Inner, Values};
use crate::{
    compute::host,
    nn::parameters::{Form, Gene, express, genes, gradients, learner, values_in},
};

/// One for each gene that has any.
pub(super) type Gradients<A> = Vec<Option<Values<A>>>;

pub(super) struct Original<A: AutodiffBackend, M> {
    pub model: M,
    pub genes: Vec<Gene>,
    pub values: Vec<Tensor<A, 1>>,
}

impl<A: AutodiffBackend, M: AutodiffModule<A>> Original<A, M> {
    pub fn new(model: &M) -> Self {
        let (genes, values) = genes(model);
        Self { model: model.clone(), genes, values }
    }

    /// It has running statistics of its own.
    pub fn copy(&self, tracks_parameters: bool) -> M {
        let form = if tracks_parameters { Form::Leaves } else { Form::Constants };
        express(M::from_inner(self.model.valid()), &self.genes, &self.values, form)
    }

    pub fn no_gradients(&self) -> Gradients<A> {
        vec![None; self.genes.len()]
    }

    /// Adds the gradients of a copy's parameters to `sums`.
    pub fn gather(&self, copy: &M, found: &mut A::Gradients, sums: &mut Gradients<A>) {
        for (sum, gradient) in sums.iter_mut().zip(gradients(copy, &self.genes, found)) {
            *sum = sum.take().into_iter().chain(gradient).reduce(Tensor::add);
        }
    }

    pub fn for_optimizer(&self, gradients: Gradients<A>) -> GradientsParams {
        struct Register<'a, A: AutodiffBackend>(&'a [Gene], Gradients<A>, GradientsParams);
        impl<A: AutodiffBackend> ModuleVisitor<A> for Register<'_, A> {
            fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<A, D>>) {
                if let Some(gradient) = learner(self.0, param.id).and_then(|at| self.1[at].take()) {
                    self.2.register::<Inner<A>, D>(param.id, host::reshape(gradient, param.dims()));
                }
            }
        }
        let mut register = Register(&self.genes, gradients, GradientsParams::new());
        self.model.visit(&mut register);
        register.2
    }

    /// What a copy that has run holds for the genes with these numbers.
    pub fn statistics_of(&self, copy: &M, numbers: &[usize]) -> Vec<Values<A>> {
        let values = values_in(&copy.valid(), &self.genes);
        numbers.iter().map(|&number| values[number].clone()).collect()
    }

    /// Writes through to the user's model, as clones share their running statistics.
    pub fn set_statistics(mut self, numbers: &[usize], statistics: Vec<Values<A>>) {
        numbers.iter().zip(statistics).for_each(|(&number, value)| self.values[number] = Tensor::from_inner(value));
        if !numbers.is_empty() {
            express(self.model, &self.genes, &self.values, Form::Tracked);
        }
    }
}
