//! The transport on the `mpi` crate.

mod neighbours;
mod world;

use std::{
    mem::ManuallyDrop,
    sync::{Arc, Mutex, OnceLock},
};

use mpi::{Threading, collective::SystemOperation, topology::SimpleCommunicator, traits::*};
use neighbours::Neighbours;
use world::{LARGEST_MESSAGE, World};

use super::link::{Link, Transport};
use crate::{Error, Result};

struct Mpi {
    world: World,
    neighbours: Neighbours,
}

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
    let world = World::new(universe);
    let transport = Box::new(Mpi { neighbours: Neighbours::new(world.clone(), rank, size), world });
    let (bytes_sent, is_leading) = Default::default();
    Ok(Arc::new(Link { rank, local_rank, size, transport, bytes_sent, is_leading, buffers: Mutex::default() }))
}

impl Mpi {
    fn sum<T: Equivalence>(&self, local: &[T], total: &mut [T]) {
        self.world.with(|world| {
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
        self.world.with(|world| {
            let root = world.process_at_rank(root as i32);
            let mut length = bytes.len();
            root.broadcast_into(&mut length);
            bytes.resize(length, 0);
            bytes.chunks_mut(LARGEST_MESSAGE).for_each(|part| root.broadcast_into(part));
        });
    }

    fn send(&self, bytes: Vec<u8>) {
        self.neighbours.send(bytes);
    }

    fn receive(&self) -> Vec<u8> {
        self.neighbours.receive()
    }

    /// Aborting does not take the lock, because its holder may be waiting for a rank that will never answer.
    fn abort(&self, code: i32) {
        if !mpi::environment::is_finalized() {
            SimpleCommunicator::world().abort(code);
        }
    }

    fn flush(&self) {
        self.neighbours.flush();
    }

    fn finish(&self) {
        self.flush();
        self.world.finish();
    }
}
