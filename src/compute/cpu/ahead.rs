//! Fetching what comes next while a product computes, since a product leaves the memory bus idle.

use super::{area::Area, wide::prefetch};

/// Rectangles to bring into the L2 cache, a few lines at each tick.
#[derive(Default)]
pub struct Ahead {
    regions: [Option<Region>; 6],
    count: usize,
    lines: usize,
    /// In sixteenths.
    lines_per_tick: usize,
}

#[derive(Clone, Copy)]
struct Region {
    area: Area,
    rows: usize,
    columns: usize,
    /// How much of the first row has been fetched.
    done: usize,
}

impl Ahead {
    /// Later rectangles are fetched first. Beyond six, they are left out.
    pub fn push(&mut self, area: Area, dims: [usize; 2]) {
        let [rows, columns] = super::area::runs(dims, [area].into_iter());
        if let Some(free) = self.regions.get_mut(self.count).filter(|_| rows * columns > 0) {
            *free = Some(Region { area, rows, columns, done: 0 });
            self.count += 1;
            self.lines += rows * columns.div_ceil(16);
        }
    }

    /// Spreads the lines over so many ticks.
    pub fn pace(&mut self, ticks: usize) {
        self.lines_per_tick = (16 * self.lines).div_ceil(ticks.max(1));
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.count == 0
    }

    /// More than 16 lines at once would stall the product.
    #[inline(always)]
    pub fn ticks(&mut self, count: usize) {
        let mut wanted = (count * self.lines_per_tick).div_ceil(16).min(16);
        while let Some(Some(region)) = self.regions.get_mut(self.count.wrapping_sub(1)).filter(|_| wanted > 0) {
            let lines = wanted.min((region.columns - region.done).div_ceil(16));
            (0..lines).for_each(|line| prefetch(region.area.at(0, region.done + 16 * line).corner));
            (wanted, region.done) = (wanted - lines, region.done + 16 * lines);
            if region.done >= region.columns {
                (region.area, region.rows, region.done) = (region.area.at(1, 0), region.rows - 1, 0);
                self.count -= usize::from(region.rows == 0);
            }
        }
    }
}
