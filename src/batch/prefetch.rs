//! An iterator that runs ahead on its own thread.

use std::{
    sync::mpsc::{Receiver, sync_channel},
    thread::JoinHandle,
};

pub(super) struct Prefetch<T> {
    items: Receiver<T>,
    left: usize,
    worker: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Prefetch<T> {
    pub fn new(mut source: impl ExactSizeIterator<Item = T> + Send + 'static, ahead: usize) -> Self {
        let (sender, items) = sync_channel(ahead);
        let left = source.len();
        // Sending fails once the reader is dropped, which ends the thread.
        let worker = std::thread::spawn(move || drop(source.try_for_each(|item| sender.send(item))));
        Self { items, left, worker: Some(worker) }
    }
}

impl<T> Iterator for Prefetch<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let Ok(item) = self.items.recv() else {
            // A panic in the source must not pass for the end of the epoch.
            if let Err(panic) = self.worker.take()?.join() {
                std::panic::resume_unwind(panic);
            }
            return None;
        };
        self.left -= 1;
        Some(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<T> ExactSizeIterator for Prefetch<T> {}
