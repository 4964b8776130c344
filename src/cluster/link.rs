//! A rank's connection to the other ranks.

use std::sync::{
    Mutex,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// The collective operations. All ranks call them in the same order.
pub(super) trait Transport: Send + Sync {
    /// Sets `total` to the sum of every rank's `local` values.
    fn sum_f32(&self, local: &[f32], total: &mut [f32]);
    fn sum_f64(&self, local: &[f64], total: &mut [f64]);
    /// Gives every rank the bytes of rank `root`.
    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>);
    fn finish(&self);
    fn abort(&self, code: i32);
}

/// What all handles to one job share.
pub(super) struct Link {
    pub rank: usize,
    pub local_rank: usize,
    pub size: usize,
    pub transport: Box<dyn Transport>,
    pub bytes_sent: AtomicU64,
    /// The buffers for this rank's packed gradients and for their sum, which are kept from step to step.
    pub buffers: Mutex<[Vec<f32>; 2]>,
}

impl Link {
    /// Adds a message to the count of bytes sent.
    pub fn count<T>(&self, message: &[T]) {
        self.bytes_sent.fetch_add(size_of_val(message) as u64, Relaxed);
    }
}
