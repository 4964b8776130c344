//! A module that has been taken apart, and can be built again with any values.

use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::{
    module::{AutodiffModule, ModuleVisitor, Param},
    optim::GradientsParams,
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{
    flat::{Form, ParameterInfo, find_trainable, load, read},
    mappers::Mappers,
};
use crate::compute::{self, host};

/// The flat values of one tensor, on the inner backend.
type Values<A> = Tensor<<A as AutodiffBackend>::InnerBackend, 1>;
/// The flat gradient of each tensor that has one.
pub(crate) type Gradients<A> = Vec<Option<Values<A>>>;

/// The structure of a user's module, with the values that it had when it was taken apart.
///
/// All lists of values and of gradients have one entry for each of [`parameters`](Self::parameters). The modules that
/// it builds share no graph and no running statistics with each other or with the user's.
pub(crate) struct Template<A: AutodiffBackend, M> {
    /// A copy without autodiff leaves. The lock makes the template `Sync`, which a module need not be.
    module: Mutex<M>,
    parameters: Vec<ParameterInfo>,
    values: Vec<Values<A>>,
    mappers: Mappers,
}

impl<A: AutodiffBackend, M> Template<A, M> {
    pub fn parameters(&self) -> &[ParameterInfo] {
        &self.parameters
    }

    /// The values that the module had when it was taken apart.
    pub fn values(&self) -> &[Values<A>] {
        &self.values
    }

    /// The device of the module's first tensor, or the default one if it has none.
    pub fn device(&self) -> A::Device {
        self.values.first().map(Tensor::device).unwrap_or_default()
    }

    fn lock(&self) -> MutexGuard<'_, M> {
        self.module.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<A: AutodiffBackend, M: AutodiffModule<A>> Template<A, M> {
    pub fn new(module: &M) -> Self {
        let (parameters, values) = read(module);
        Self {
            module: Mutex::new(M::from_inner(module.valid().no_grad())),
            parameters,
            values: values.into_iter().map(Tensor::inner).collect(),
            mappers: Mappers::of(module),
        }
    }

    /// The module in training mode, with these values.
    pub fn training(&self, values: &[Tensor<A, 1>], form: Form) -> M {
        // Only `valid` and `from_inner` copy running statistics. A clone would share them.
        let copy = M::from_inner(self.lock().valid());
        load(copy, &self.parameters, values, form)
    }

    /// [`training`](Self::training) with values of the inner backend.
    pub fn training_from_inner(&self, values: &[Values<A>], form: Form) -> M {
        self.training(&lifted(values), form)
    }

    /// The module in training mode, with the values that it had when it was taken apart.
    pub fn copy(&self, form: Form) -> M {
        self.training_from_inner(&self.values, form)
    }

    /// The module in inference mode, with these values.
    pub fn inference(&self, values: &[Values<A>]) -> M::InnerModule {
        let copy = self.lock().valid();
        load(copy, &self.parameters, values, Form::Constants)
    }

    /// A module to hand to the user, with these values. It has new ids, and saves and loads as the original does.
    pub fn export(&self, values: &[Tensor<A, 1>]) -> M {
        self.mappers.restore(self.training(values, Form::Exported))
    }

    /// [`export`](Self::export) on the inner backend.
    pub fn export_inner(&self, values: &[Values<A>]) -> M::InnerModule {
        let copy = self.lock().valid();
        self.mappers.restore_inner::<A, _>(load(copy, &self.parameters, values, Form::Exported))
    }

    /// The values in a module that this template built. Running it in training mode moves its running statistics.
    pub fn values_of(&self, module: &M) -> Vec<Values<A>> {
        struct Reader<'a, B: Backend> {
            parameters: &'a [ParameterInfo],
            values: Vec<Tensor<B, 1>>,
        }
        impl<B: Backend> ModuleVisitor<B> for Reader<'_, B> {
            fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
                let index = self.values.len();
                if find_trainable(&self.parameters[..index], param.id).is_none() {
                    self.values.push(host::reshape(param.val(), [self.parameters[index].size()]));
                }
            }
        }
        let mut reader = Reader { parameters: &self.parameters, values: Vec::new() };
        // `valid` folds batch norm's last update into the statistics.
        module.valid().visit(&mut reader);
        reader.values
    }

    /// The indices of the running statistics.
    ///
    /// Visitors cannot tell them from frozen parameters. But they are what a module shares with its clones, so this
    /// writes NaN into a clone and sees where it shows.
    pub fn find_statistics(&self) -> Vec<usize> {
        let fill = |value: f32| -> Vec<Tensor<A, 1>> {
            self.values.iter().map(|like| Tensor::from_inner(like.full_like(value))).collect()
        };
        let module = self.training(&fill(0.0), Form::Constants);
        load(module.clone(), &self.parameters, &fill(f32::NAN), Form::Constants);
        let after = self.values_of(&module);
        let is_shared =
            |index: usize| compute::to_f64s(after[index].clone()).first().is_some_and(|value| value.is_nan());
        (0..after.len()).filter(|&index| !self.parameters[index].trainable && is_shared(index)).collect()
    }

    /// Overwrites the running statistics with these indices in the module that the template was made from.
    pub fn write_statistics(&self, original: &M, indices: &[usize], statistics: Vec<Values<A>>) {
        if indices.is_empty() {
            return;
        }
        let mut values = self.values.clone();
        for (&index, statistic) in indices.iter().zip(statistics) {
            values[index] = statistic;
        }
        // The clone shares the statistics with the original, and nothing else.
        load(original.clone(), &self.parameters, &lifted(&values), Form::Constants);
    }

    /// Takes the flat gradients of a module in [`Form::Leaves`] out of the result of a `backward`.
    pub fn gradients(&self, module: &M, found: &mut A::Gradients) -> Gradients<A> {
        struct Gather<'a, A: AutodiffBackend> {
            parameters: &'a [ParameterInfo],
            found: &'a mut A::Gradients,
            gradients: Gradients<A>,
        }
        impl<A: AutodiffBackend> ModuleVisitor<A> for Gather<'_, A> {
            fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<A, D>>) {
                let Some(index) = find_trainable(self.parameters, param.id) else { return };
                if let Some(gradient) = param.grad_remove(self.found) {
                    self.gradients[index] = Some(host::reshape(gradient, [self.parameters[index].size()]));
                }
            }
        }
        let mut gather = Gather { parameters: &self.parameters, found, gradients: vec![None; self.parameters.len()] };
        module.visit(&mut gather);
        gather.gradients
    }

    /// Flat gradients in the form that Burn's optimisers take, for the module that the template was made from.
    pub fn for_optimizer(&self, gradients: Gradients<A>) -> GradientsParams {
        struct Register<'a, A: AutodiffBackend> {
            parameters: &'a [ParameterInfo],
            gradients: Gradients<A>,
            registered: GradientsParams,
        }
        impl<A: AutodiffBackend> ModuleVisitor<A> for Register<'_, A> {
            fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<A, D>>) {
                let Some(index) = find_trainable(self.parameters, param.id) else { return };
                if let Some(gradient) = self.gradients[index].take() {
                    self.registered.register::<A::InnerBackend, D>(param.id, host::reshape(gradient, param.dims()));
                }
            }
        }
        let mut register =
            Register::<A> { parameters: &self.parameters, gradients, registered: GradientsParams::new() };
        self.lock().visit(&mut register);
        register.registered
    }
}

fn lifted<A: AutodiffBackend>(values: &[Values<A>]) -> Vec<Tensor<A, 1>> {
    values.iter().cloned().map(Tensor::from_inner).collect()
}
