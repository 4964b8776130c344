//! Clones of a lazy module each draw parameters of their own (burn#5040). Members made from them must be equal all the same.

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
};

use burn::{
    module::{ModuleMapper, Param, ParamId},
    prelude::*,
};

use crate::compute;

type Value = dyn Any + Send + Sync;

/// What a module's lazy parameters drew. Its clones draw the same for as long as this is held.
pub(super) type Drawn = Vec<Arc<Value>>;

/// The value that each lazy parameter drew first, by its id.
static KNOWN: LazyLock<Mutex<HashMap<ParamId, Weak<Value>>>> = LazyLock::new(Mutex::default);

/// Initialises the module's lazy parameters, to the values that a clone of it has drawn if there is one.
pub(super) fn draw<B: Backend, M: Module<B>>(module: M) -> (M, Drawn) {
    struct Draw(Drawn);
    impl<B: Backend> ModuleMapper<B> for Draw {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
            if param.is_initialized() {
                return param;
            }
            let id = param.id;
            param.map(|fresh| {
                let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
                known.retain(|_, value| value.strong_count() > 0);
                let first = known.get(&id).and_then(Weak::upgrade);
                let first = first.unwrap_or_else(|| Arc::new(compute::untracked(fresh.clone())));
                known.insert(id, Arc::downgrade(&first));
                self.0.push(first.clone());
                let value: &Tensor<B, D> = first.downcast_ref().unwrap_or(&fresh);
                compute::untracked(value.clone().to_device(&fresh.device())).set_require_grad(fresh.is_require_grad())
            })
        }
    }
    let mut draw = Draw(Vec::new());
    (module.map(&mut draw), draw.0)
}
