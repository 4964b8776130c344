//! Non-blocking messages from each rank to the next.
//!
//! MPI moves a message on only while both ends call it. So each message has a thread, which tests it while the rank
//! computes. The threads start in any order, so a message's tag gives its place in the stream.

use std::{
    collections::VecDeque,
    sync::{Mutex, OnceLock, PoisonError, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use mpi::{
    request::{self, Request, Scope},
    traits::*,
};

use super::world::{LARGEST_MESSAGE, World};
use crate::cluster::link::QUEUE;

/// Every MPI has at least so many tags.
const TAGS: i32 = 1 << 15;
/// A waiting thread sleeps, so that it takes no core from the training. Each pause is twice the last, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

pub(super) struct Neighbours {
    world: World,
    previous: i32,
    next: i32,
    outgoing: Mutex<Outgoing>,
    /// The threads that receive the next messages, in order. Nothing listens before the first `receive`.
    incoming: OnceLock<Mutex<mpsc::Receiver<JoinHandle<Vec<u8>>>>>,
}

#[derive(Default)]
struct Outgoing {
    under_way: VecDeque<JoinHandle<()>>,
    next_tag: i32,
}

impl Neighbours {
    pub fn new(world: World, rank: usize, size: usize) -> Self {
        let [previous, next] = [rank + size - 1, rank + 1].map(|neighbour| (neighbour % size) as i32);
        Self { world, previous, next, outgoing: Mutex::default(), incoming: OnceLock::new() }
    }

    /// A long message goes in pieces of the largest size, and ends with a shorter one.
    pub fn send(&self, bytes: Vec<u8>) {
        let mut outgoing = self.outgoing.lock().unwrap_or_else(PoisonError::into_inner);
        if bytes.len() < LARGEST_MESSAGE {
            return self.send_piece(&mut outgoing, bytes);
        }
        for start in (0..=bytes.len()).step_by(LARGEST_MESSAGE) {
            self.send_piece(&mut outgoing, bytes[start..bytes.len().min(start + LARGEST_MESSAGE)].to_vec());
        }
    }

    fn send_piece(&self, outgoing: &mut Outgoing, bytes: Vec<u8>) {
        outgoing.wait_until(QUEUE - 1);
        let (world, next, tag) = (self.world.clone(), self.next, outgoing.next_tag);
        outgoing.next_tag = (tag + 1) % TAGS;
        // A synchronous send ends only once it is being received, so small messages cannot pile up at a slow rank.
        outgoing.under_way.push_back(thread::spawn(move || {
            request::scope(|scope| {
                let request = world
                    .with(|all| all.process_at_rank(next).immediate_synchronous_send_with_tag(scope, &bytes[..], tag));
                complete(&world, request);
            });
        }));
    }

    /// Waits for all messages that this rank has sent.
    pub fn flush(&self) {
        self.outgoing.lock().unwrap_or_else(PoisonError::into_inner).wait_until(0);
    }

    pub fn receive(&self) -> Vec<u8> {
        let incoming = self.incoming.get_or_init(|| {
            let (queue, incoming) = mpsc::sync_channel(QUEUE - 1);
            let (world, previous) = (self.world.clone(), self.previous);
            thread::spawn(move || listen(&world, previous, &queue));
            Mutex::new(incoming)
        });
        let incoming = incoming.lock().unwrap_or_else(PoisonError::into_inner);
        let next_piece = || incoming.recv().ok().and_then(|piece| piece.join().ok()).expect("MPI is still running");
        let mut bytes = next_piece();
        let mut last_length = bytes.len();
        while last_length == LARGEST_MESSAGE {
            let piece = next_piece();
            last_length = piece.len();
            bytes.extend(piece);
        }
        bytes
    }
}

impl Outgoing {
    /// Waits until at most so many messages are under way.
    fn wait_until(&mut self, most: usize) {
        for sender in self.under_way.drain(..self.under_way.len().saturating_sub(most)) {
            sender.join().expect("MPI is still running");
        }
    }
}

/// Starts to receive each message that is announced, while the queue has room. It returns once MPI has finished.
fn listen(world: &World, source: i32, queue: &mpsc::SyncSender<JoinHandle<Vec<u8>>>) -> Option<()> {
    for tag in (0..TAGS).cycle() {
        let probe = || world.try_with(|all| all.process_at_rank(source).immediate_probe_with_tag(tag));
        let status = poll(|| probe().map_or(Some(None), |status| status.map(Some)))?;
        let (world, length) = (world.clone(), status.count(u8::equivalent_datatype()) as usize);
        let receiver = thread::spawn(move || {
            let mut bytes = vec![0u8; length];
            request::scope(|scope| {
                let buffer = &mut bytes[..];
                let request = world
                    .with(move |all| all.process_at_rank(source).immediate_receive_into_with_tag(scope, buffer, tag));
                complete(&world, request);
            });
            bytes
        });
        queue.send(receiver).ok()?;
    }
    None
}

fn complete<'a>(world: &World, request: Request<'a, [u8], impl Scope<'a>>) {
    let mut unfinished = Some(request);
    poll(|| {
        unfinished = world.with(|_| unfinished.take()?.test().err());
        unfinished.is_none().then_some(())
    });
}

/// Repeats `attempt` until it has a result.
fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    /// One call moves only a fragment of a message, and often finds what the call before it has moved.
    const ATTEMPTS: usize = 3;
    let mut pause = FIRST_PAUSE;
    loop {
        if let Some(result) = (0..ATTEMPTS).find_map(|_| attempt()) {
            return result;
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
