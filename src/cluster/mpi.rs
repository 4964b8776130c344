//! The collective operations on the `mpi` crate.

use std::{
    mem::ManuallyDrop,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use mpi::{Threading, collective::SystemOperation, environment::Universe, topology::SimpleCommunicator, traits::*};

use super::link::{Link, Transport};
use crate::{Error, Result};

/// The most values in one message. MPI counts them in 32 bits.
const LARGEST_MESSAGE: usize = 1 << 28;

/// The started MPI library. Dropping its `Universe` waits for all ranks, which a failing rank must not do, so only
/// `finish` drops it. The lock makes threads call MPI one at a time, as `Threading::Serialized` demands.
struct Mpi(Mutex<Option<ManuallyDrop<Universe>>>);

/// Starts MPI, or returns the link of an earlier call, because MPI can be started only once in a process.
pub(super) fn join(launched: usize) -> Result<Arc<Link>> {
    static LINK: OnceLock<Result<Arc<Link>>> = OnceLock::new();
    LINK.get_or_init(|| start(launched)).clone()
}

fn start(launched: usize) -> Result<Arc<Link>> {
    let started = mpi::initialize_with_threading(Threading::Serialized);
    let (universe, threading) =
        started.ok_or_else(|| Error::other("MPI has already been started. Leave starting it to `Cluster::join`."))?;
    let universe = ManuallyDrop::new(universe);
    let rank = universe.world().rank() as usize;
    let size = universe.world().size() as usize;
    if threading < Threading::Serialized {
        return Err(Error::invalid("MPI's thread support", format!("{threading:?}"), "at least Serialized"));
    }
    if size != launched {
        return Err(Error::other(format!(
            "MPI sees {size} ranks, but {launched} were launched. \
             Use the `mpirun` of the MPI that this program was built with."
        )));
    }
    let local_rank = universe.world().split_shared(rank as i32).rank() as usize;
    let transport = Box::new(Mpi(Mutex::new(Some(universe))));
    Ok(Arc::new(Link { rank, local_rank, size, transport, bytes_sent: 0.into(), buffers: Mutex::default() }))
}

impl Mpi {
    fn with_world(&self, work: impl FnOnce(SimpleCommunicator)) {
        let universe = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        work(universe.as_ref().expect("a cluster is not used after `finish`").world());
    }

    fn sum<T: Equivalence>(&self, local: &[T], total: &mut [T]) {
        self.with_world(|world| {
            for (local, total) in local.chunks(LARGEST_MESSAGE).zip(total.chunks_mut(LARGEST_MESSAGE)) {
                world.all_reduce_into(local, total, SystemOperation::sum());
            }
        });
    }
}

impl Transport for Mpi {
    fn sum_f32(&self, local: &[f32], total: &mut [f32]) {
        self.sum(local, total);
    }

    fn sum_f64(&self, local: &[f64], total: &mut [f64]) {
        self.sum(local, total);
    }

    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>) {
        self.with_world(|world| {
            let root = world.process_at_rank(root as i32);
            let mut length = bytes.len();
            root.broadcast_into(&mut length);
            bytes.resize(length, 0);
            bytes.chunks_mut(LARGEST_MESSAGE).for_each(|part| root.broadcast_into(part));
        });
    }

    /// Aborting does not take the lock, because its holder may be waiting for a rank that will never answer.
    fn abort(&self, code: i32) {
        if !mpi::environment::is_finalized() {
            SimpleCommunicator::world().abort(code);
        }
    }

    fn finish(&self) {
        drop(self.0.lock().unwrap_or_else(PoisonError::into_inner).take().map(ManuallyDrop::into_inner));
    }
}
