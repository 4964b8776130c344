//! The ranks of a job, and what they do together.

use std::{
    ops::Range,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use serde::{Serialize, de::DeserializeOwned};

use super::link::Link;
use crate::{Error, Result};

/// The number of ranks that were launched together, by Open MPI, by MPICH or by Slurm with PMIx. Without PMI or PMIx,
/// the tasks of a Slurm step are independent runs.
fn launched(variable: impl Fn(&str) -> Option<String>) -> Option<usize> {
    let has_pmix = cfg!(feature = "mpi") && variable("PMIX_RANK").is_some();
    let mut names = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].into_iter().chain(has_pmix.then_some("SLURM_STEP_NUM_TASKS"));
    names.find_map(|name| variable(name)?.parse().ok())
}

/// The processes of one job. Clones are handles to the same job.
#[derive(Clone)]
pub struct Cluster {
    /// `None` for a process that is alone.
    pub(super) link: Option<Arc<Link>>,
}

impl Cluster {
    /// The ranks that `mpirun` started together, or this process alone.
    ///
    /// A rank that exits without [`finish`](Self::finish), by an error, a panic or a kill, makes
    /// `mpirun` end the whole job. Other launchers may leave the rest waiting for it, so call [`abort`](Self::abort).
    pub fn join() -> Result<Self> {
        match launched(|name| std::env::var(name).ok()) {
            None | Some(1) => Ok(Self::alone()),
            #[cfg(feature = "mpi")]
            Some(size) => Ok(Self { link: Some(super::mpi::join(size)?) }),
            #[cfg(not(feature = "mpi"))]
            Some(size) => Err(Error::other(format!(
                "{size} ranks were launched, but this program was built without MPI. Build it with the feature `mpi`."
            ))),
        }
    }

    /// This process alone, however it was started.
    pub fn alone() -> Self {
        Self { link: None }
    }

    /// This process's number, from 0. Let rank 0 alone print and save.
    pub fn rank(&self) -> usize {
        self.link.as_ref().map_or(0, |link| link.rank)
    }

    /// This process's number among the ranks on its machine, by which [`device_of`](crate::device_of) gives it a GPU.
    pub fn local_rank(&self) -> usize {
        self.link.as_ref().map_or(0, |link| link.local_rank)
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.link.as_ref().map_or(1, |link| link.size)
    }

    /// The bytes that this rank has handed to MPI so far.
    pub fn bytes_sent(&self) -> u64 {
        self.link.as_ref().map_or(0, |link| link.bytes_sent.load(Relaxed))
    }

    /// Returns the first rank's value on every rank, such as a size that follows from data that only it has read. All
    /// ranks call this together.
    pub fn share<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T> {
        let bytes = self.broadcast(0, || rmp_serde::to_vec_named(&value).map_err(Error::from_source))?;
        rmp_serde::from_slice(&bytes).map_err(Error::from_source)
    }

    /// Ends the job in good order. Every rank calls it once, and trains no more afterwards.
    pub fn finish(self) {
        if let Some(link) = &self.link {
            link.dismiss();
            link.transport.finish();
        }
    }

    /// Ends all ranks at once with this exit code, after a failure on this one. A process that is alone just exits.
    pub fn abort(&self, code: u8) -> ! {
        if let Some(link) = &self.link {
            link.transport.abort(code.into());
        }
        std::process::exit(code.into())
    }

    /// This rank's part of a batch of `rows` rows. The lowest ranks get the remainder, and the highest may get nothing.
    pub(crate) fn shard(&self, rows: usize) -> Range<usize> {
        self.start(self.rank(), rows)..self.start(self.rank() + 1, rows)
    }

    /// The rank whose shard holds `row`, in a batch of `rows` rows.
    pub(crate) fn owner(&self, row: usize, rows: usize) -> usize {
        (1..self.size()).take_while(|&rank| self.start(rank, rows) <= row).count()
    }

    fn start(&self, rank: usize, rows: usize) -> usize {
        rank * (rows / self.size()) + rank.min(rows % self.size())
    }

    /// Replaces each value by its sum over the ranks.
    pub(crate) fn sum(&self, values: &mut [f64]) {
        if let Some(link) = &self.link {
            let local = values.to_vec();
            link.count(&local);
            link.transport.sum_f64(&local, values);
        }
    }

    /// Whether `holds` is true on any rank.
    pub(crate) fn any(&self, holds: bool) -> bool {
        let mut count = [f64::from(holds)];
        self.sum(&mut count);
        count[0] > 0.0
    }

    /// Returns an error on every rank if `result` is an error on any.
    pub(crate) fn agree<T>(&self, result: Result<T>) -> Result<T> {
        match (self.any(result.is_err()), result) {
            (true, Ok(_)) => Err(refused_elsewhere()),
            (_, result) => result,
        }
    }

    /// An error while the other ranks serve this one's pipeline, since they would never join a collective operation.
    pub(super) fn check_not_leading(&self) -> Result<()> {
        if self.link.as_ref().is_some_and(|link| link.is_leading.load(Relaxed)) {
            return Err(Error::other(
                "the ranks already form a pipeline. Drop it, and all that was made on it, first.",
            ));
        }
        Ok(())
    }

    /// Calls `make` on rank `root`, and returns its bytes on every rank.
    pub(crate) fn broadcast(&self, root: usize, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        self.check_not_leading()?;
        let mut bytes = if self.rank() == root { make()? } else { Vec::new() };
        if let Some(link) = &self.link {
            link.count(&bytes);
            link.transport.broadcast(root, &mut bytes);
        }
        Ok(bytes)
    }

    /// Returns an error on every rank unless all describe their run by the same bytes.
    pub(crate) fn check_same(&self, describe: impl FnOnce() -> Vec<u8>) -> Result<()> {
        if self.size() == 1 {
            return Ok(());
        }
        self.check_not_leading()?;
        let mut checksums = vec![0.0; self.size()];
        checksums[self.rank()] = crc32fast::hash(&describe()).into();
        self.sum(&mut checksums);
        match checksums.iter().position(|&checksum| checksum != checksums[0]) {
            Some(rank) => Err(Error::other(format!(
                "the run on rank {rank} differs from that on rank 0. \
                 Give all ranks the same settings, data and checkpoint."
            ))),
            None => Ok(()),
        }
    }
}

pub(super) fn refused_elsewhere() -> Error {
    Error::other("another rank refused its part of the batch. Its own error gives the cause.")
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "rank {} of {}", self.rank(), self.size())
    }
}

#[test]
fn the_tasks_of_a_slurm_step_are_ranks_only_under_mpi() {
    let size = |set: &[&str]| launched(|name| set.contains(&name).then(|| "4".into()));
    assert_eq!(size(&["SLURM_STEP_NUM_TASKS"]), None);
    assert_eq!(size(&["SLURM_STEP_NUM_TASKS", "PMI_SIZE"]), Some(4));
    assert_eq!(size(&["SLURM_STEP_NUM_TASKS", "PMIX_RANK"]), cfg!(feature = "mpi").then_some(4));
}
