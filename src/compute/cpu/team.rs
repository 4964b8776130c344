//! Threads that go through a program's stages together.
//!
//! A stage can take a few microseconds, which is less than rayon needs to hand out a job. So helper threads
//! are spawned once for a whole program, and poll for work without sleeping. Nothing waits for a helper
//! that has not started: the calling thread takes whatever work is left.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{
        AtomicBool, AtomicPtr, AtomicU64, AtomicUsize,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};

/// `work(owner, index, workspace)` does piece `index` of thread `owner`'s queue, in the workspace of whichever thread
/// has claimed it.
type Work<'a, W> = &'a (dyn Fn(usize, usize, &mut W) + Sync);

/// Goes up at the start and at the end of each single operation, so it is odd during one. At 0, their helpers leave.
pub(super) static CREW_CLOCK: AtomicU64 = AtomicU64::new(0);

/// Keeps a value off the cache lines of its neighbours.
#[derive(Default)]
#[repr(align(128))]
struct CachePadded<T>(T);

/// The state that the threads of a team share.
#[derive(Default)]
pub(super) struct Shared {
    /// For each thread, its first unclaimed piece in the low half, and the end of its pieces in the high half.
    queues: Vec<CachePadded<AtomicU64>>,
    /// Points to the [`Work`] that the pieces belong to.
    work: AtomicPtr<()>,
    /// The number of pieces that are not done yet.
    unfinished: CachePadded<AtomicUsize>,
    /// The number of helpers that are polling.
    helpers: AtomicUsize,
    should_stop: AtomicBool,
    has_panicked: AtomicBool,
}

/// The calling thread's handle on its helpers.
pub struct Team<'a, W> {
    shared: &'a Shared,
    /// The calling thread's workspace.
    workspace: &'a mut W,
}

/// Calls `body` with a team that has one thread for each workspace.
pub fn with_team<W: Send>(workspaces: &mut [W], body: impl FnOnce(&mut Team<'_, W>)) {
    /// Stops the helpers when `body` returns or panics.
    struct StopOnDrop<'a>(&'a Shared);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.should_stop.store(true, Release);
            // Otherwise rayon would put this thread to sleep for the moment that the helpers need to leave.
            wait_until(|| self.0.helpers.load(Acquire) == 0);
        }
    }
    let shared = &Shared::new(workspaces.len());
    let (workspace, others) = workspaces.split_first_mut().expect("a team has at least the calling thread");
    if others.is_empty() {
        return body(&mut Team { shared, workspace });
    }
    // The polling helpers of single operations go back to rayon, whose threads this team needs.
    CREW_CLOCK.store(0, Relaxed);
    rayon::in_place_scope(|scope| {
        for (thread, workspace) in (1..).zip(others) {
            scope.spawn(move |_| {
                shared.helpers.fetch_add(1, AcqRel);
                wait_until(|| {
                    shared.drain_queues(thread, workspace);
                    shared.should_stop.load(Acquire)
                });
                shared.helpers.fetch_sub(1, AcqRel);
            });
        }
        let _stop = StopOnDrop(shared);
        body(&mut Team { shared, workspace });
    });
}

/// Polls in a spin loop, and now and then lets other threads have the processor.
pub(super) fn wait_until(mut is_done: impl FnMut() -> bool) {
    for poll in 0u64.. {
        if is_done() {
            return;
        }
        if poll % 64 == 63 { std::thread::yield_now() } else { std::hint::spin_loop() }
    }
}

impl<'a, W> Team<'a, W> {
    /// All helpers that poll `shared` must have workspaces of the same type, and it must serve no other team meanwhile.
    pub(super) fn new(shared: &'a Shared, workspace: &'a mut W) -> Self {
        Self { shared, workspace }
    }

    /// The number of threads, the calling one included.
    pub fn size(&self) -> usize {
        self.shared.queues.len()
    }

    /// Runs `count(owner)` pieces for each thread, and returns once all are done. A thread starts with
    /// its own pieces, whose data it is likely to have in its cache, and then takes those of the others.
    pub fn run(&mut self, count: impl Fn(usize) -> usize, work: Work<'_, W>) {
        let shared = self.shared;
        let total = (0..self.size()).map(&count).sum();
        if total == count(0) {
            return (0..total).for_each(|index| work(0, index, self.workspace));
        }
        shared.work.store((&raw const work).cast_mut().cast(), Relaxed);
        shared.unfinished.0.store(total, Relaxed);
        for (owner, queue) in shared.queues.iter().enumerate().rev() {
            queue.0.store((count(owner) as u64) << 32, Release);
        }
        shared.drain_queues(0, self.workspace);
        wait_until(|| shared.unfinished.0.load(Acquire) == 0);
        assert!(!shared.has_panicked.swap(false, Relaxed), "a kernel panicked");
    }

    /// [`run`](Self::run) for pieces that are numbered through. Each of the first `threads` owns a run of them.
    pub fn run_numbered(&mut self, threads: usize, pieces: usize, work: &(dyn Fn(usize, &mut W) + Sync)) {
        let first = |thread: usize| (thread.min(threads) * pieces).div_ceil(threads);
        self.run(|owner| first(owner + 1) - first(owner), &|owner, index, workspace| {
            work(first(owner) + index, workspace)
        });
    }
}

impl Shared {
    pub fn new(threads: usize) -> Self {
        Self { queues: (0..threads).map(|_| CachePadded::default()).collect(), ..Self::default() }
    }

    /// Runs pieces on this thread until none is left to claim.
    pub fn drain_queues<W>(&self, thread: usize, workspace: &mut W) {
        for owner in (thread..self.queues.len()).chain(0..thread) {
            while let Some(index) = self.claim(owner, owner == thread) {
                // SAFETY: `Team::run` stored a pointer to a `Work<W>` before it released this piece's queue, and it does
                // not return until the piece is done.
                let work = unsafe { *self.work.load(Relaxed).cast::<Work<'_, W>>() };
                // The calling thread must not leave `Team::run`, not even by a panic, while others use its work.
                if catch_unwind(AssertUnwindSafe(|| work(owner, index, workspace))).is_err() {
                    self.has_panicked.store(true, Relaxed);
                }
                self.unfinished.0.fetch_sub(1, Release);
            }
        }
    }

    /// Takes a piece from a thread's queue: from the front for the owner, and from the back for other threads.
    fn claim(&self, owner: usize, is_owner: bool) -> Option<usize> {
        let ends = |queue: u64| (queue as u32 as usize, (queue >> 32) as usize);
        let shortened =
            |queue: u64| (ends(queue).0 < ends(queue).1).then(|| if is_owner { queue + 1 } else { queue - (1 << 32) });
        let (first, end) = ends(self.queues[owner].0.fetch_update(AcqRel, Acquire, shortened).ok()?);
        Some(if is_owner { first } else { end - 1 })
    }
}
