//! Splitting a stage into pieces, and assigning them to threads.

use std::ops::Range;

use super::matmul::WIDEST_TILE;
use crate::compute::{Chain, Frame, Granularity, Operation, Stage};

/// A piece has at least this many multiply-adds, since less does not pay for handing it to a thread that is awake.
const SMALLEST_PIECE: usize = 60_000;
/// A product whose right factor has more values is split between columns, so that no two threads pack the same ones.
const LARGE_FACTOR: usize = 32 * 1024;
/// With this many rows of the output, a thread repays packing the whole right factor.
const FEWEST_ROWS: usize = 64;

/// A rectangle of the output of some of a stage's chains. It is cut short at the width of each chain.
#[derive(Clone)]
pub struct Piece {
    pub chains: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// One thread's pieces, and their total [`cost`].
#[derive(Clone, Default)]
pub struct WorkQueue {
    pub pieces: Vec<Piece>,
    cost: usize,
}

/// An estimate of a chain's time, in multiply-adds.
pub fn cost(chain: &Chain, frame: &Frame<'_>) -> usize {
    let [rows, columns] = chain.shape.dims(frame.batch);
    let per_value = |operation: &Operation| match *operation {
        Operation::Product { left, .. } => frame.depth(left) * columns.max(16) / columns,
        Operation::SumRows { source, .. } => 8 * frame.size(source).div_ceil(rows * columns),
        Operation::Transform { ref inputs, .. } => 24 * frame.size(inputs[0]).div_ceil(rows * columns),
        Operation::Activate { .. } | Operation::Descend { .. } => 40,
        Operation::Softmax { .. } => 100,
        Operation::Sum { ref terms, .. } => 8 * (terms.len() + 1),
        Operation::Convolve { ref how, .. } => {
            how.shape.patch() * frame.batch * how.shape.widths()[1] / (rows * columns)
        }
        Operation::Call { .. } | Operation::Average(_) => 0,
    };
    rows * columns * chain.operations.iter().map(per_value).sum::<usize>()
}

/// Fills the threads' queues with all chains of a stage but those of [`Granularity::Whole`]. If all threads share a
/// chain, part `n` goes to thread `n`, so that samples and weights mostly stay in one cache from stage to stage.
pub fn partition(stage: &Stage, frame: &Frame<'_>, queues: &mut [WorkQueue]) {
    for queue in queues.iter_mut() {
        queue.pieces.clear();
        queue.cost = 0;
    }
    let chains =
        || stage.chains.iter().enumerate().filter(|(_, chain)| chain.head().granularity() != Granularity::Whole);
    let total = chains().map(|(_, chain)| cost(chain, frame)).sum::<usize>().max(1);
    let threads = queues.len();
    let mut split = |chains: Range<usize>, cost: usize, [rows, columns]: [usize; 2], by_columns: bool| {
        let (length, unit) = if by_columns { (columns, WIDEST_TILE) } else { (rows, 2) };
        // A chain that is a small share of its stage stays whole.
        let parts =
            (4 * threads * cost).div_ceil(total).min(cost / SMALLEST_PIECE).min(length / unit).clamp(1, threads);
        let edge = |part: usize| (length * part / parts).next_multiple_of(unit).min(length);
        for part in 0..parts {
            let least_loaded = || (0..threads).min_by_key(|&thread| queues[thread].cost).unwrap_or(0);
            let thread = if parts == threads { part } else { least_loaded() };
            let range = edge(part)..edge(part + 1);
            let (rows, columns) = if by_columns { (0..rows, range) } else { (range, 0..columns) };
            queues[thread].pieces.push(Piece { chains: chains.clone(), rows, columns });
            queues[thread].cost += cost / parts;
        }
    };
    if stage.by_rows {
        let widest = stage.chains.iter().map(|chain| chain.shape.columns).max().unwrap_or(0);
        return split(0..stage.chains.len(), total, [frame.batch, widest], false);
    }
    for (index, chain) in chains() {
        let dims = chain.shape.dims(frame.batch);
        let by_columns = match *chain.head() {
            // A weight's gradient goes by rows, since the optimiser then writes long runs. If two threads write halves of
            // the same rows, each one's hardware prefetcher takes the other's cache lines.
            Operation::Product { left, .. } if left.transposed && dims[0] >= FEWEST_ROWS * threads => false,
            Operation::Product { right, .. } => {
                frame.size(right.slot) > LARGE_FACTOR && dims[1] >= WIDEST_TILE * threads
            }
            Operation::SumRows { .. } => true,
            _ => false,
        };
        split(index..index + 1, cost(chain, frame), dims, by_columns);
    }
}
