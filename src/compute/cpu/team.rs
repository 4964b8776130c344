//! Threads that go through a program's stages together.
//!
//! A stage can take a few microseconds, which is less than rayon needs to hand out a job. So helpers
//! are called once for a whole program, and look for work without sleeping. Nothing waits for a helper
//! that has not come: the calling thread takes whatever work is left.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{
        AtomicBool, AtomicPtr, AtomicU64, AtomicUsize,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};

/// Does piece `index` of those that were dealt to thread `owner`, in the working space of whichever thread runs it.
type Work<'a, W> = &'a (dyn Fn(usize, usize, &mut W) + Sync);

/// Keeps a value off the cache lines of its neighbours.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

#[derive(Default)]
struct Board {
    /// For each thread, its first unclaimed piece in the low half, and the end of its pieces in the high half.
    queues: Vec<Apart<AtomicU64>>,
    /// The [`Work`] that the pieces belong to.
    work: AtomicPtr<()>,
    unfinished: Apart<AtomicUsize>,
    helpers: AtomicUsize,
    is_over: AtomicBool,
    has_failed: AtomicBool,
}

/// What the calling thread leads.
pub struct Team<'a, W> {
    board: &'a Board,
    space: &'a mut W,
}

/// Gives `lead` a team with one thread for each working space.
pub fn gather<W: Send>(spaces: &mut [W], lead: impl FnOnce(&mut Team<'_, W>)) {
    struct Dismiss<'a>(&'a Board);
    impl Drop for Dismiss<'_> {
        fn drop(&mut self) {
            self.0.is_over.store(true, Release);
            // Otherwise rayon would put this thread to sleep for the moment that the helpers need to leave.
            wait_until(|| self.0.helpers.load(Acquire) == 0);
        }
    }
    let board = &Board { queues: spaces.iter().map(|_| Apart::default()).collect(), ..Board::default() };
    let (space, others) = spaces.split_first_mut().expect("a team has a leader");
    if others.is_empty() {
        return lead(&mut Team { board, space });
    }
    rayon::in_place_scope(|scope| {
        for (thread, space) in (1..).zip(others) {
            scope.spawn(move |_| {
                board.helpers.fetch_add(1, AcqRel);
                wait_until(|| {
                    board.work_off(thread, space);
                    board.is_over.load(Acquire)
                });
                board.helpers.fetch_sub(1, AcqRel);
            });
        }
        let _dismiss = Dismiss(board);
        lead(&mut Team { board, space });
    });
}

/// Spins briefly, and then lets other threads have the processor between looks.
fn wait_until(mut is_done: impl FnMut() -> bool) {
    for look in 0u64.. {
        if is_done() {
            return;
        }
        if look % 64 == 63 { std::thread::yield_now() } else { std::hint::spin_loop() }
    }
}

impl<W> Team<'_, W> {
    pub fn size(&self) -> usize {
        self.board.queues.len()
    }

    /// Runs `count(owner)` pieces for each thread, and returns once all are done. A thread starts with
    /// its own, whose data it is likely to have in its cache, and then helps the others.
    pub fn share(&mut self, count: impl Fn(usize) -> usize, work: Work<'_, W>) {
        let board = self.board;
        let total = (0..self.size()).map(&count).sum();
        if total == count(0) {
            return (0..total).for_each(|index| work(0, index, self.space));
        }
        board.work.store((&raw const work).cast_mut().cast(), Relaxed);
        board.unfinished.0.store(total, Relaxed);
        board
            .queues
            .iter()
            .enumerate()
            .rev()
            .for_each(|(owner, queue)| queue.0.store((count(owner) as u64) << 32, Release));
        board.work_off(0, self.space);
        wait_until(|| board.unfinished.0.load(Acquire) == 0);
        assert!(!board.has_failed.load(Relaxed), "a kernel panicked");
    }
}

impl Board {
    /// Runs pieces until none is left to claim.
    fn work_off<W>(&self, thread: usize, space: &mut W) {
        for owner in (thread..self.queues.len()).chain(0..thread) {
            while let Some(index) = self.claim(owner, owner == thread) {
                // SAFETY: `share` stored a `Work<W>` before it dealt this piece, and keeps it until the piece is done.
                let work = unsafe { *self.work.load(Relaxed).cast::<Work<'_, W>>() };
                // The leader must not leave `share`, not even by a panic, while others use its work.
                if catch_unwind(AssertUnwindSafe(|| work(owner, index, space))).is_err() {
                    self.has_failed.store(true, Relaxed);
                }
                self.unfinished.0.fetch_sub(1, Release);
            }
        }
    }

    /// The owner takes pieces from the front, and other threads from the back.
    fn claim(&self, owner: usize, is_owner: bool) -> Option<usize> {
        let ends = |queue: u64| (queue as u32 as usize, (queue >> 32) as usize);
        let taken =
            |queue: u64| (ends(queue).0 < ends(queue).1).then(|| if is_owner { queue + 1 } else { queue - (1 << 32) });
        let (first, end) = ends(self.queues[owner].0.fetch_update(AcqRel, Acquire, taken).ok()?);
        Some(if is_owner { first } else { end - 1 })
    }
}
