//! A rank's connection to the other ranks.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

/// The most messages that wait on each end of the way from a rank to the next.
pub(super) const QUEUE: usize = 8;

/// The collective operations, which all ranks call in the same order, and the messages around the ring of ranks.
pub(super) trait Transport: Send + Sync {
    /// Sets `total` to the sum of every rank's `local` values.
    fn sum_f32(&self, local: &[f32], total: &mut [f32]);
    fn sum_f64(&self, local: &[f64], total: &mut [f64]);
    /// Gives every rank the bytes of rank `root`.
    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>);
    /// Starts a message to the next rank, which for the last is the first. It waits only if [`QUEUE`] are under way.
    fn send(&self, bytes: Vec<u8>);
    /// Waits for the previous rank's next message.
    fn receive(&self) -> Vec<u8>;
    /// Waits until all that this rank has sent is being received.
    fn flush(&self);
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
    /// Whether the other ranks are serving this one.
    pub is_leading: AtomicBool,
    /// The buffers for this rank's packed gradients and for their sum, which are kept from step to step.
    pub buffers: Mutex<[Vec<f32>; 2]>,
}

impl Link {
    /// Adds a message to the count of bytes sent.
    pub fn count<T>(&self, message: &[T]) {
        self.bytes_sent.fetch_add(size_of_val(message) as u64, Relaxed);
    }

    /// Lets the other ranks stop serving, if they do. An empty message tells them.
    pub fn dismiss(&self) {
        if self.is_leading.swap(false, Relaxed) {
            self.pass_on_dismissal();
        }
    }

    /// A collective operation that follows would keep the message from moving, and so wait for ever for the next rank.
    pub fn pass_on_dismissal(&self) {
        self.transport.send(Vec::new());
        self.transport.flush();
    }
}
