//! Threads for single operations, which come one after another from a user's model.
//!
//! Waking a thread takes as long as a small operation. So a helper that has been woken keeps polling for a moment, and is
//! there when the next operation comes.

use std::{
    cell::RefCell,
    ops::Range,
    sync::{
        LazyLock, Mutex, TryLockError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use rayon::prelude::*;

use super::{
    blocks::Workspace,
    team::{CREW_CLOCK, Shared, Team, wait_until},
};

/// A pass of additions and multiplications uses one thread for each this many values.
pub const CHEAP: usize = 24_576;
/// A pass with a division or an exponential uses one thread for each this many values.
pub const COSTLY: usize = 6_144;
/// How long a helper polls after the last operation.
const PATIENCE: Duration = Duration::from_micros(500);

struct Crew {
    shared: Shared,
    /// Held by the thread whose operation the crew works on.
    turn: Mutex<()>,
    /// For each helper, whether it is polling or about to.
    is_awake: Vec<AtomicBool>,
}

static CREW: LazyLock<Crew> = LazyLock::new(|| {
    let threads = rayon::current_num_threads();
    Crew { shared: Shared::new(threads), turn: Mutex::new(()), is_awake: (0..threads).map(|_| false.into()).collect() }
});

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::default();
}

/// Runs pieces of work on as many threads as there are. `work` must not call this again.
pub fn run(pieces: usize, work: &(dyn Fn(usize, &mut Workspace) + Sync)) {
    let one = |piece: usize| WORKSPACE.with_borrow_mut(|workspace| work(piece, workspace));
    let threads = pieces.min(rayon::current_num_threads());
    if threads <= 1 {
        return (0..pieces).for_each(one);
    }
    // Within the pool, its other threads are awake or have work of their own.
    if rayon::current_thread_index().is_some() {
        return (0..pieces).into_par_iter().with_max_len(1).for_each(one);
    }
    let _turn = match CREW.turn.try_lock() {
        Ok(turn) => turn,
        Err(TryLockError::Poisoned(turn)) => turn.into_inner(),
        Err(TryLockError::WouldBlock) => return (0..pieces).for_each(one),
    };
    /// Ends the operation, even by a panic.
    struct Tick;
    impl Drop for Tick {
        fn drop(&mut self) {
            CREW_CLOCK.store((CREW_CLOCK.load(Relaxed) | 1) + 1, Relaxed);
        }
    }
    let _tick = Tick;
    CREW_CLOCK.fetch_or(1, Relaxed);
    for helper in (1..threads).filter(|&helper| !CREW.is_awake[helper].swap(true, Relaxed)) {
        rayon::spawn(move || help(helper));
    }
    Team::new(&CREW.shared, &mut ()).run_numbered(threads, pieces, &|piece, _| one(piece));
}

fn help(helper: usize) {
    let (mut seen, mut since) = (0, Instant::now());
    wait_until(|| {
        CREW.shared.drain_queues(helper, &mut ());
        let clock = CREW_CLOCK.load(Relaxed);
        if clock != seen {
            (seen, since) = (clock, Instant::now());
        }
        clock == 0 || clock.is_multiple_of(2) && since.elapsed() > PATIENCE
    });
    CREW.is_awake[helper].store(false, Relaxed);
}

/// Runs `work` on at most this many parts of `0..length`, which is split at multiples of `unit`.
pub fn split(length: usize, parts: usize, unit: usize, work: &(dyn Fn(Range<usize>, &mut Workspace) + Sync)) {
    let parts = parts.min(length / unit).clamp(1, rayon::current_num_threads());
    let start = |part: usize| if part == parts { length } else { (length * part / parts + unit / 2) / unit * unit };
    run(parts, &|part, workspace| {
        if start(part) < start(part + 1) {
            work(start(part)..start(part + 1), workspace);
        }
    });
}

type ChunkWork<'a, T> = &'a (dyn Fn(usize, &mut [f32], &mut [T]) + Sync);

/// Runs `work` on each of these equally many chunks of two slices, with its number. The second slice may be empty.
pub fn chunks<T: Send>(count: usize, parts: usize, (first, second): (&mut [f32], &mut [T]), work: ChunkWork<'_, T>) {
    let sizes = [first.len() / count, second.len() / count];
    let parts = parts.min(count).clamp(1, rayon::current_num_threads());
    let start = |part: usize| count * part / parts;
    let (mut first, mut second) = (first, second);
    let take = |part: usize| {
        let count = start(part + 1) - start(part);
        let halves = first.split_off_mut(..count * sizes[0]).zip(second.split_off_mut(..count * sizes[1]));
        Mutex::new(halves.expect("the chunks lie within the slices"))
    };
    let shares: Vec<Mutex<(&mut [f32], &mut [T])>> = (0..parts).map(take).collect();
    run(parts, &|part, _| {
        let (first, second) = &mut *shares[part].lock().expect("each share is taken once");
        for (index, number) in (start(part)..start(part + 1)).enumerate() {
            work(number, &mut first[index * sizes[0]..][..sizes[0]], &mut second[index * sizes[1]..][..sizes[1]]);
        }
    });
}
