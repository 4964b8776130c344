//! The optimiser of a network: one of this crate's fused ones, or any of Burn's with its type erased.

use std::{
    any::Any,
    sync::{Arc, Mutex, PoisonError},
};

use burn::{
    optim::SimpleOptimizer,
    prelude::*,
    record::{DoublePrecisionSettings, Record},
};

use crate::{
    Error, OptimizerConfig, Result,
    compute::{Matrix, host},
};

/// What one of Burn's optimisers keeps for one tensor.
pub(in crate::gan) type State = Option<Arc<dyn Any + Send + Sync>>;

/// One of Burn's `SimpleOptimizer`s, in a form that is object-safe.
pub(in crate::gan) trait Custom<I: Backend>: Send + Sync {
    /// The new value of a parameter of this `shape`, after one step that also updates `state`.
    fn step(&self, rate: f64, shape: &[usize], value: Matrix<I>, gradient: Matrix<I>, state: &mut State) -> Matrix<I>;
    /// The state's record, as MessagePack.
    fn encode(&self, state: &State) -> Result<Option<Vec<u8>>>;
    /// The inverse of [`encode`](Self::encode).
    fn decode(&self, bytes: &[u8], device: &I::Device) -> Result<State>;
}

#[derive(Clone)]
pub(in crate::gan) struct Optimizer<I: Backend> {
    pub config: OptimizerConfig,
    /// One of Burn's optimisers, which takes the place of the configured one but keeps its rate.
    pub custom: Option<Arc<dyn Custom<I>>>,
}

impl<I: Backend> Optimizer<I> {
    pub fn new(config: OptimizerConfig) -> Self {
        Self { config, custom: None }
    }

    pub fn replace(&mut self, optimizer: impl SimpleOptimizer<I> + 'static) {
        self.custom = Some(Arc::new(optimizer));
    }

    pub fn is_custom(&self) -> bool {
        self.custom.is_some()
    }
}

/// A copy of the state, if it has the type `S`. One that another optimiser has left does not.
fn downcast<S: Clone + 'static>(state: &State) -> Option<S> {
    Some(state.as_ref()?.downcast_ref::<Mutex<S>>()?.lock().unwrap_or_else(PoisonError::into_inner).clone())
}

fn unreadable_state(cause: impl ToString) -> Error {
    Error::other(format!("The state of an optimiser does not fit that optimiser: {}.", cause.to_string()))
}

impl<I: Backend, O: SimpleOptimizer<I>> Custom<I> for O {
    fn step(&self, rate: f64, shape: &[usize], value: Matrix<I>, gradient: Matrix<I>, state: &mut State) -> Matrix<I> {
        // Every parameter goes in as a matrix. Muon takes nothing else, and the other optimisers ignore the shape.
        let matrix = [shape[0], shape[1..].iter().product()];
        let dims = value.dims();
        let [value, gradient] = [value, gradient].map(|tensor| host::reshape(tensor, matrix));
        let (value, next) = SimpleOptimizer::step(self, rate, value, gradient, downcast::<O::State<2>>(state));
        *state = next.map(|next| Arc::new(Mutex::new(next)) as _);
        host::reshape(value, dims)
    }

    fn encode(&self, state: &State) -> Result<Option<Vec<u8>>> {
        let item = downcast::<O::State<2>>(state).map(Record::into_item::<DoublePrecisionSettings>);
        item.map(|item| rmp_serde::to_vec_named(&item).map_err(unreadable_state)).transpose()
    }

    fn decode(&self, bytes: &[u8], device: &I::Device) -> Result<State> {
        let item = rmp_serde::from_slice(bytes).map_err(unreadable_state)?;
        Ok(Some(Arc::new(Mutex::new(O::State::<2>::from_item::<DoublePrecisionSettings>(item, device)))))
    }
}
