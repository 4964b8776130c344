//! The functions that Burn applies to a parameter when it is saved or loaded.
//!
//! A `Linear` in column layout has them, to transpose its weight. Burn's `valid` and `from_inner` drop them, after
//! which a save holds the weight the wrong way round. So a module that is handed back to the user gets them again.

use std::{any::Any, marker::PhantomData};

use burn::{
    module::{ModuleMapper, ModuleVisitor, Param, ParamMapper, Parameter},
    prelude::*,
    tensor::{BasicAutodiffOps, backend::AutodiffBackend},
};

type AnyMapper = Box<dyn Any + Send + Sync>;

/// The `ParamMapper` of each of a module's tensors, in the order of Burn's visitors.
pub(super) struct Mappers(Vec<AnyMapper>);

impl Mappers {
    pub fn of<A: AutodiffBackend>(module: &impl Module<A>) -> Self {
        let mut mappers = Self(Vec::new());
        module.visit(&mut mappers);
        mappers
    }

    /// Gives the mappers to a copy of the module that they came from.
    pub fn restore<A: AutodiffBackend, M: Module<A>>(&self, copy: M) -> M {
        copy.map(&mut Restore(self.0.iter()))
    }

    /// Gives the mappers to a copy on the inner backend.
    pub fn restore_inner<A: AutodiffBackend, M: Module<A::InnerBackend>>(&self, copy: M) -> M {
        copy.map(&mut RestoreInner(Restore(self.0.iter()), PhantomData::<A>))
    }

    fn push<T: Parameter + 'static>(&mut self, param: &Param<T>) {
        let (_, _, mapper) = param.clone().consume();
        self.0.push(Box::new(mapper));
    }
}

impl<B: Backend> ModuleVisitor<B> for Mappers {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.push(param);
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<B, D, Int>>) {
        self.push(param);
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<B, D, Bool>>) {
        self.push(param);
    }
}

/// Implements `ModuleMapper` by the type's method `attach`, for all three kinds of tensor.
macro_rules! attach_to_all_kinds {
    ($backend:ty) => {
        attach_to_all_kinds!($backend, map_float: Float, map_int: Int, map_bool: Bool);
    };
    ($backend:ty, $($method:ident: $kind:ty),*) => {$(
        fn $method<const D: usize>(
            &mut self,
            param: Param<Tensor<$backend, D, $kind>>,
        ) -> Param<Tensor<$backend, D, $kind>> {
            self.attach::<A, D, $kind>(param)
        }
    )*};
}

struct Restore<'a>(std::slice::Iter<'a, AnyMapper>);

impl Restore<'_> {
    fn next<T: Parameter + 'static>(&mut self) -> ParamMapper<T> {
        let mapper = self.0.next().and_then(|mapper| mapper.downcast_ref::<ParamMapper<T>>());
        mapper.expect("a copy has the tensors of its original, in the same order").clone()
    }

    fn attach<A: AutodiffBackend, const D: usize, K: BasicAutodiffOps<A> + 'static>(
        &mut self,
        param: Param<Tensor<A, D, K>>,
    ) -> Param<Tensor<A, D, K>>
    where
        Tensor<A, D, K>: Parameter,
    {
        let (id, tensor, _) = param.consume();
        Param::from_mapped_value(id, tensor, self.next())
    }
}

impl<A: AutodiffBackend> ModuleMapper<A> for Restore<'_> {
    attach_to_all_kinds!(A);
}

struct RestoreInner<'a, A>(Restore<'a>, PhantomData<A>);

impl<O> RestoreInner<'_, O> {
    /// The mappers take tensors of the autodiff backend, so each tensor goes there and back.
    fn attach<A: AutodiffBackend, const D: usize, K: BasicAutodiffOps<A> + 'static>(
        &mut self,
        param: Param<Tensor<A::InnerBackend, D, K::InnerKind>>,
    ) -> Param<Tensor<A::InnerBackend, D, K::InnerKind>>
    where
        Tensor<A, D, K>: Parameter,
        Tensor<A::InnerBackend, D, K::InnerKind>: Parameter,
    {
        let saving: ParamMapper<Tensor<A, D, K>> = self.0.next();
        let loading = saving.clone();
        param
            .save_mapper(move |tensor| saving.on_save(Tensor::<A, D, K>::from_inner(tensor)).inner())
            .load_mapper(move |tensor| loading.on_load(Tensor::<A, D, K>::from_inner(tensor)).inner())
    }
}

impl<A: AutodiffBackend> ModuleMapper<A::InnerBackend> for RestoreInner<'_, A> {
    attach_to_all_kinds!(A::InnerBackend);
}
