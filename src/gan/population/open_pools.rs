//! Burn keeps a graph that is never run backward for as long as one of its leaves lives (burn#4970). So a population whose
//! pools are only looked at must move on to new leaves, but never while a gradient may still arrive at the old ones.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The graphs of abandoned pools are freed once there are this many.
const MOST_ABANDONED: usize = 8;

/// Counts a population's pools, to tell when its leaves can be renewed.
#[derive(Debug, Default)]
pub(super) struct OpenPools {
    /// The number of pools that are still held, or whose samples were handed out with their graph.
    open: AtomicUsize,
    /// The number of pools in a row that were dropped without a backward pass.
    abandoned: AtomicUsize,
}

/// Counts one pool as open for as long as it lives.
#[derive(Debug)]
pub(super) struct PoolGuard(Option<Arc<OpenPools>>);

impl OpenPools {
    /// Whether to renew the leaves now. If so, the count of abandoned pools starts again.
    pub fn leaves_are_due(&self) -> bool {
        let is_due = self.open.load(Relaxed) == 0 && self.abandoned.load(Relaxed) >= MOST_ABANDONED;
        is_due && self.abandoned.swap(0, Relaxed) > 0
    }

    pub fn open(self: Arc<Self>) -> PoolGuard {
        self.open.fetch_add(1, Relaxed);
        PoolGuard(Some(self))
    }
}

impl PoolGuard {
    /// Closes a pool that has been run backward. That has also freed the graphs of the pools before it.
    pub fn close(mut self) {
        if let Some(pools) = self.0.take() {
            pools.open.fetch_sub(1, Relaxed);
            pools.abandoned.store(0, Relaxed);
        }
    }

    /// Leaves the pool open for good, since a gradient may arrive through its samples at any time.
    pub fn keep_open(mut self) {
        self.0 = None;
    }
}

impl Drop for PoolGuard {
    fn drop(&mut self) {
        if let Some(pools) = &self.0 {
            pools.open.fetch_sub(1, Relaxed);
            pools.abandoned.fetch_add(1, Relaxed);
        }
    }
}
