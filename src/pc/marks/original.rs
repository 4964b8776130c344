//! The user's model. Passes run on copies of it, so it changes only once a step has succeeded.

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::Values;
use crate::nn::parameters::{Form, Template};

/// One for each parameter that has any.
pub(super) type Gradients<A> = Vec<Option<Values<A>>>;

pub(super) struct Original<A: AutodiffBackend, M> {
    pub model: M,
    pub template: Template<A, M>,
}

impl<A: AutodiffBackend, M: AutodiffModule<A>> Original<A, M> {
    pub fn new(model: &M) -> Self {
        Self { template: Template::new(model), model: model.clone() }
    }

    pub fn copy(&self, tracks_parameters: bool) -> M {
        let form = if tracks_parameters { Form::Leaves } else { Form::Constants };
        self.template.training_from_inner(self.template.values(), form)
    }

    pub fn no_gradients(&self) -> Gradients<A> {
        vec![None; self.template.parameters().len()]
    }

    /// Adds the gradients of a copy's parameters to `sums`.
    pub fn gather(&self, copy: &M, found: &mut A::Gradients, sums: &mut Gradients<A>) {
        for (sum, gradient) in sums.iter_mut().zip(self.template.gradients(copy, found)) {
            *sum = sum.take().into_iter().chain(gradient).reduce(Tensor::add);
        }
    }

    pub fn statistics_of(&self, copy: &M, numbers: &[usize]) -> Vec<Values<A>> {
        let values = self.template.values_of(copy);
        numbers.iter().map(|&number| values[number].clone()).collect()
    }
}
