//! Cutting a stage into pieces, and dealing them to the threads.

use std::ops::Range;

use super::matmul::WIDEST;
use crate::compute::{Chain, Frame, Grain, Operation, Stage};

/// The multiply-adds that pay for handing work to a thread that is awake.
const GRAIN: usize = 60_000;
/// A product is cut between columns if its right factor has more values, so that no two threads pack the same ones.
const LARGE_FACTOR: usize = 32 * 1024;

/// A rectangle of the output of some chains. It is cut short at the width of each.
#[derive(Clone)]
pub struct Piece {
    pub chains: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// One thread's pieces, and what they cost.
#[derive(Clone, Default)]
pub struct Hand {
    pub pieces: Vec<Piece>,
    cost: usize,
}

/// A rough count of multiply-adds, or of what takes as long.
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

/// Deals all of a stage but its chains of [`Grain::Whole`]. Part `n` of a chain that all threads share goes
/// to thread `n`, so that samples and weights mostly stay in one cache.
pub fn deal(stage: &Stage, frame: &Frame<'_>, hands: &mut [Hand]) {
    for hand in hands.iter_mut() {
        hand.pieces.clear();
        hand.cost = 0;
    }
    let chains = || stage.chains.iter().enumerate().filter(|(_, chain)| chain.head().grain() != Grain::Whole);
    let (total, threads) = (chains().map(|(_, chain)| cost(chain, frame)).sum::<usize>().max(1), hands.len());
    let mut cut = |chains: Range<usize>, cost: usize, [rows, columns]: [usize; 2], by_columns: bool| {
        let (length, unit) = if by_columns { (columns, WIDEST) } else { (rows, 2) };
        // Among many chains, a small one stays whole.
        let parts = (4 * threads * cost).div_ceil(total).min(cost / GRAIN).min(length / unit).clamp(1, threads);
        let edge = |part: usize| (length * part / parts).next_multiple_of(unit).min(length);
        for part in 0..parts {
            let idlest = || (0..threads).min_by_key(|&thread| hands[thread].cost).unwrap_or(0);
            let (thread, own) = (if parts == threads { part } else { idlest() }, edge(part)..edge(part + 1));
            let (rows, columns) = if by_columns { (0..rows, own) } else { (own, 0..columns) };
            hands[thread].pieces.push(Piece { chains: chains.clone(), rows, columns });
            hands[thread].cost += cost / parts;
        }
    };
    if stage.by_rows {
        let widest = stage.chains.iter().map(|chain| chain.shape.columns).max().unwrap_or(0);
        return cut(0..stage.chains.len(), total, [frame.batch, widest], false);
    }
    for (index, chain) in chains() {
        let dims = chain.shape.dims(frame.batch);
        let by_columns = match *chain.head() {
            Operation::Product { right, .. } => frame.size(right.slot) > LARGE_FACTOR && dims[1] >= WIDEST * threads,
            Operation::SumRows { .. } => true,
            _ => false,
        };
        cut(index..index + 1, cost(chain, frame), dims, by_columns);
    }
}
