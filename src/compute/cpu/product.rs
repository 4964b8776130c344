//! A stack of matrix products outside a plan, shared among threads.

use super::{
    blocks::Workspace,
    crew,
    matmul::{Job, Packing, TILE_ROWS, WIDEST_TILE},
    pack::View,
    pointer::MatrixPtr,
    prefetcher::Prefetcher,
};
use crate::compute::Onto;

/// A product uses one thread for each this many multiply-adds, since less work does not pay for handing it over.
const PRODUCT: usize = 300_000;
/// Reading a value of the right factor takes about as long as multiplying this many rows by it.
const READING: usize = 8;

/// The operands of one product.
pub struct Factors<'a> {
    pub onto: Onto<&'a [f32]>,
    pub views: [View<'a>; 2],
}

/// `out[i] ← onto + scale · left × right` for each of `count` matrices, whose `factors` have this depth.
pub fn multiply<'a>(
    out: &mut [f32],
    [count, rows, columns]: [usize; 3],
    depth: usize,
    scale: f32,
    factors: &(dyn Fn(usize) -> Factors<'a> + Sync),
) {
    assert_eq!(out.len(), count * rows * columns);
    let out = MatrixPtr::new_mut(out, columns);
    let job = |index: usize| {
        let Factors { onto, views: [left, right] } = factors(index);
        Job { out: out.at(index * rows, 0), rows, columns, depth, onto, scale, left, right }
    };
    let run = |job: Job<'_>, Workspace { packing, .. }: &mut Workspace| {
        packing.values.grow(Packing::needed(depth, columns));
        packing.invalidate();
        // SAFETY: each job below is a part of `out`, and no two overlap.
        unsafe { job.run(packing, &mut Prefetcher::default()) }
    };
    // Narrow outputs are padded to a whole vector, and cost as much as one.
    let parts = (count * rows.max(READING) * columns.max(16) * depth / PRODUCT).min(rayon::current_num_threads());
    if count >= parts.max(2) {
        return crew::split(count, parts, 1, &|matrices, workspace| matrices.for_each(|at| run(job(at), workspace)));
    }
    for job in (0..count).map(job) {
        // Threads that write to the same rows contend for cache lines. But each that has rows of its own packs the whole
        // right factor, which only many rows pay for.
        if columns >= rows.max(WIDEST_TILE * parts) || rows < columns.min(32 * parts) {
            let unit = if columns >= WIDEST_TILE * parts { WIDEST_TILE } else { 16 };
            crew::split(columns, parts, unit, &|part, workspace| {
                run(job.part([0, part.start], [rows, part.len()]), workspace)
            });
        } else {
            crew::split(rows, parts, TILE_ROWS, &|part, workspace| {
                run(job.part([part.start, 0], [part.len(), columns]), workspace)
            });
        }
    }
}
