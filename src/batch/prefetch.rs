//! An iterator that runs ahead on its own thread.

use std::{
    sync::mpsc::{Receiver, sync_channel},
    thread::JoinHandle,
};

pub(super) struct Prefetcher<T> {
    items: Receiver<T>,
    remaining: usize,
    worker: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Prefetcher<T> {
    /// Runs `source` on a new thread, which stays at most `ahead` items in front of the reader.
    pub fn new(mut source: impl ExactSizeIterator<Item = T> + Send + 'static, ahead: usize) -> Self {
        let (sender, items) = sync_channel(ahead);
        let remaining = source.len();
        // Sending fails once the reader is dropped, which ends the thread.
        let worker = std::thread::spawn(move || drop(source.try_for_each(|item| sender.send(item))));
        Self { items, remaining, worker: Some(worker) }
    }
}

impl<T> Iterator for Prefetcher<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let Ok(item) = self.items.recv() else {
            // A panic in the source must not pass for the end of the epoch.
            if let Err(panic) = self.worker.take()?.join() {
                std::panic::resume_unwind(panic);
            }
            return None;
        };
        self.remaining -= 1;
        Some(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl<T> ExactSizeIterator for Prefetcher<T> {}
