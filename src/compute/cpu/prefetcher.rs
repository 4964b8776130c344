//! Prefetching what comes next while a product computes, since a product leaves the memory bus idle.

use super::{
    pointer::{MatrixPtr, merge_rows},
    simd::prefetch,
};

/// The number of values in a cache line.
const LINE: usize = 16;
/// Fetching more cache lines at once would stall the product.
const MAX_LINES_AT_ONCE: usize = 16;

/// Rectangles to bring into the L2 cache, a few cache lines at each tick of a product's loop.
#[derive(Default)]
pub struct Prefetcher {
    /// A stack, of which the first `count` entries are still to be fetched.
    regions: [Option<Region>; 6],
    count: usize,
    /// The cache lines in all regions.
    lines: usize,
    lines_per_16_ticks: usize,
}

#[derive(Clone, Copy)]
struct Region {
    start: MatrixPtr,
    rows: usize,
    columns: usize,
    /// How many values of the first row have been fetched.
    done: usize,
}

impl Prefetcher {
    /// Adds a rectangle. Later rectangles are fetched first, and any after the sixth are left out.
    pub fn push(&mut self, start: MatrixPtr, dims: [usize; 2]) {
        let [rows, columns] = merge_rows(dims, [start].into_iter());
        if rows * columns > 0 && self.count < self.regions.len() {
            self.regions[self.count] = Some(Region { start, rows, columns, done: 0 });
            self.count += 1;
            self.lines += rows * columns.div_ceil(LINE);
        }
    }

    /// Spreads the cache lines evenly over this many ticks.
    pub fn spread_over(&mut self, ticks: usize) {
        self.lines_per_16_ticks = (16 * self.lines).div_ceil(ticks.max(1));
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.count == 0
    }

    /// Fetches the cache lines that are due in this many ticks.
    #[inline(always)]
    pub fn advance(&mut self, ticks: usize) {
        let mut due = (ticks * self.lines_per_16_ticks).div_ceil(16).min(MAX_LINES_AT_ONCE);
        while due > 0
            && let Some(Some(region)) = self.regions.get_mut(self.count.wrapping_sub(1))
        {
            let lines = due.min((region.columns - region.done).div_ceil(LINE));
            for line in 0..lines {
                prefetch(region.start.at(0, region.done + LINE * line).corner);
            }
            due -= lines;
            region.done += LINE * lines;
            if region.done >= region.columns {
                region.start = region.start.at(1, 0);
                region.rows -= 1;
                region.done = 0;
                self.count -= usize::from(region.rows == 0);
            }
        }
    }
}
