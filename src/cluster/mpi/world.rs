//! The started MPI library, which threads share.

use std::{
    mem::ManuallyDrop,
    sync::{Arc, Mutex, PoisonError},
};

use mpi::{environment::Universe, topology::SimpleCommunicator};

/// The most values in one message. MPI counts them in 32 bits.
pub(super) const LARGEST_MESSAGE: usize = 1 << 28;

/// Dropping the `Universe` waits for all ranks, which a failing rank must not do, so only `finish` drops it. The lock
/// makes threads call MPI one at a time, as `Threading::Serialized` demands.
#[derive(Clone)]
pub(super) struct World(Arc<Mutex<Option<ManuallyDrop<Universe>>>>);

impl World {
    pub fn new(universe: ManuallyDrop<Universe>) -> Self {
        Self(Arc::new(Mutex::new(Some(universe))))
    }

    /// Runs calls to MPI, unless it has finished.
    pub fn try_with<T>(&self, work: impl FnOnce(SimpleCommunicator) -> T) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(|universe| work(universe.world()))
    }

    pub fn with<T>(&self, work: impl FnOnce(SimpleCommunicator) -> T) -> T {
        self.try_with(work).expect("a cluster is not used after `finish`")
    }

    pub fn finish(&self) {
        drop(self.0.lock().unwrap_or_else(PoisonError::into_inner).take().map(ManuallyDrop::into_inner));
    }
}
