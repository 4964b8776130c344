//! Our fused optimisers, or any of Burn's without its type.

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
    compute::{Matrices, host},
};

/// What one of Burn's optimisers keeps for one tensor.
pub(in crate::gan) type State = Option<Arc<dyn Any + Send + Sync>>;

pub(in crate::gan) trait Custom<I: Backend>: Send + Sync {
    fn step(
        &self,
        rate: f64,
        shape: &[usize],
        value: Matrices<I>,
        gradient: Matrices<I>,
        state: &mut State,
    ) -> Matrices<I>;
    /// The state's record, as MessagePack.
    fn encode(&self, state: &State) -> Result<Option<Vec<u8>>>;
    fn decode(&self, bytes: &[u8], device: &I::Device) -> Result<State>;
}

#[derive(Clone)]
pub(in crate::gan) struct Optimizer<I: Backend> {
    pub config: OptimizerConfig,
    /// It runs at the configuration's rate.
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

/// A state that another optimiser left is of another type, and is dropped.
fn open<S: Clone + 'static>(state: &State) -> Option<S> {
    Some(state.as_ref()?.downcast_ref::<Mutex<S>>()?.lock().unwrap_or_else(PoisonError::into_inner).clone())
}

fn misfit(cause: impl ToString) -> Error {
    Error::invalid("the state of an optimiser", format!("unreadable ({})", cause.to_string()), "that optimiser's own")
}

impl<I: Backend, O: SimpleOptimizer<I>> Custom<I> for O {
    fn step(
        &self,
        rate: f64,
        shape: &[usize],
        value: Matrices<I>,
        gradient: Matrices<I>,
        state: &mut State,
    ) -> Matrices<I> {
        // Muon takes matrices alone, and to the other optimisers the shape means nothing.
        let (dims, matrix) = (value.dims(), [shape[0], shape[1..].iter().product()]);
        let [value, gradient] = [value, gradient].map(|tensor| host::reshape(tensor, matrix));
        let (value, next) = SimpleOptimizer::step(self, rate, value, gradient, open::<O::State<2>>(state));
        *state = next.map(|next| Arc::new(Mutex::new(next)) as _);
        host::reshape(value, dims)
    }

    fn encode(&self, state: &State) -> Result<Option<Vec<u8>>> {
        let item = open::<O::State<2>>(state).map(Record::into_item::<DoublePrecisionSettings>);
        item.map(|item| rmp_serde::to_vec_named(&item).map_err(misfit)).transpose()
    }

    fn decode(&self, bytes: &[u8], device: &I::Device) -> Result<State> {
        let item = rmp_serde::from_slice(bytes).map_err(misfit)?;
        Ok(Some(Arc::new(Mutex::new(O::State::<2>::from_item::<DoublePrecisionSettings>(item, device)))))
    }
}
