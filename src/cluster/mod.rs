//! Training across processes and machines, on MPI. It needs the feature `mpi`.
//!
//! Every rank runs the same program. Without `mpirun`, the cluster is this process alone. The ranks
//! split either each batch, as below, or the layers, as a [`Pipeline`](crate::pc::Pipeline).
//!
//! ```
//! use backburn::{
//!     cluster::Cluster,
//!     pc::{FitConfig, KppcNetworkConfig, Trainer},
//! };
//! type B = backburn::DefaultBackend;
//!
//! let cluster = Cluster::join()?;
//! let mut digits = backburn::data::digits();
//! digits.standardize()?;
//! let mut trainer = Trainer::<B>::new(KppcNetworkConfig::from_sizes(&[64, 32, 10]).init(&Default::default())?)?;
//! trainer.set_cluster(cluster.clone());
//! let report = trainer.fit(&digits.train, None, &FitConfig::new().with_epochs(1), |_| Ok(()))?;
//! if cluster.rank() == 0 {
//!     println!("{:?}", report.epochs[0].train);
//! }
//! cluster.finish();
//! # Ok::<(), backburn::Error>(())
//! ```

mod job;
mod link;
#[cfg(feature = "mpi")]
mod mpi;
mod ring;
mod shard;
mod state;

pub use job::Cluster;
pub(crate) use ring::Leader;
pub(crate) use shard::Shard;
pub(crate) use state::{sent_state, take_state};
