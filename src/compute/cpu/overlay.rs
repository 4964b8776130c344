//! One block of memory for scratch slots of any shapes, in which slots that are never in use together overlap.

use std::{cmp::Reverse, collections::VecDeque};

use super::{
    aligned::{Aligned, BumpAllocator},
    pointer::MatrixPtr,
};
use crate::compute::{Frame, Program, verify::Lifetime};

/// The placements of this many programs are kept. A fit takes turns among two.
const KEPT_PLACEMENTS: usize = 8;

/// Where a program's overlaid slots lie. It holds for its batch size, and for any smaller one.
struct Placement {
    program: u64,
    batch: usize,
    /// Where each slot starts, in the order of the program's lifetimes.
    offsets: Vec<usize>,
    /// The number of values that all slots together reach over.
    length: usize,
}

impl Placement {
    fn new(program: &Program, frame: &Frame<'_>) -> Self {
        let lengths = program.overlaid.iter().map(|lifetime| BumpAllocator::padded_length(frame.size(lifetime.slot)));
        let (offsets, length) = first_fit(&program.overlaid, &lengths.collect::<Vec<_>>());
        Self { program: program.id(), batch: frame.batch, offsets, length }
    }
}

/// Gives each slot, from the largest down, the lowest offset that is free during its lifetime. Returns the offsets, and
/// the length that they need.
///
/// Layers of one shape use the same few slots in turn, so the number of slots does not grow with the depth.
fn first_fit(lifetimes: &[Lifetime], lengths: &[usize]) -> (Vec<usize>, usize) {
    let mut order: Vec<usize> = (0..lengths.len()).collect();
    order.sort_by_key(|&index| Reverse(lengths[index]));
    let mut offsets = vec![0; lengths.len()];
    // The slots that have a place, by ascending offset.
    let mut placed: Vec<usize> = Vec::new();
    let mut length = 0;
    for index in order {
        let mut offset = 0;
        for &other in placed.iter().filter(|&&other| lifetimes[other].meets(&lifetimes[index])) {
            if offset + lengths[index] <= offsets[other] {
                break;
            }
            offset = offset.max(offsets[other] + lengths[other]);
        }
        offsets[index] = offset;
        placed.insert(placed.partition_point(|&other| offsets[other] <= offset), index);
        length = length.max(offset + lengths[index]);
    }
    (offsets, length)
}

/// The number of values that a program's overlaid slots take together.
pub(crate) fn overlay_length(program: &Program, frame: &Frame<'_>) -> usize {
    Placement::new(program, frame).length
}

/// The block, which holds nothing between two runs.
#[derive(Default)]
pub(super) struct Overlay {
    values: Aligned,
    placements: VecDeque<Placement>,
}

impl Overlay {
    /// Places a program's overlaid slots, and makes the block large enough. Returns the index of the placement.
    fn place(&mut self, program: &Program, frame: &Frame<'_>) -> usize {
        let fits = |placement: &Placement| placement.program == program.id() && placement.batch >= frame.batch;
        let index = self.placements.iter().position(fits).unwrap_or_else(|| {
            self.placements.truncate(KEPT_PLACEMENTS - 1);
            self.placements.push_front(Placement::new(program, frame));
            0
        });
        let length = self.placements[index].length;
        if self.values.len() < length {
            // Otherwise the old block and the new one would both be held for a moment.
            self.release();
            self.values.grow(length);
        }
        index
    }

    /// Allocates what these programs need.
    pub fn reserve(&mut self, programs: &[&Program], frame: &Frame<'_>) {
        for program in programs.iter().filter(|program| !program.overlaid.is_empty()) {
            self.place(program, frame);
        }
    }

    /// Sets the pointers of a program's overlaid slots. Two of them overlap only if no stage is in both lifetimes.
    pub fn bind(&mut self, program: &Program, frame: &Frame<'_>, pointers: &mut [Option<MatrixPtr>]) {
        if program.overlaid.is_empty() {
            return;
        }
        let index = self.place(program, frame);
        let start = MatrixPtr::new_mut(&mut self.values, 0);
        for (lifetime, &offset) in program.overlaid.iter().zip(&self.placements[index].offsets) {
            let stride = frame.dims(lifetime.slot)[1];
            pointers[lifetime.slot.index()] = Some(MatrixPtr { stride, ..start.at(0, offset) });
        }
    }

    /// Frees the block. The next run allocates it again.
    pub fn release(&mut self) {
        self.values = Aligned::default();
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;
    use crate::compute::Slot;

    #[test]
    fn slots_that_are_in_use_together_never_overlap() {
        for seed in 0..200 {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
            let lifetime = |number: u32| {
                let first = random.random_range(0..30);
                Lifetime { slot: Slot(number), first, last: first + random.random_range(0..8) }
            };
            let lifetimes: Vec<Lifetime> = (0..40).map(lifetime).collect();
            let lengths: Vec<usize> = (0..40).map(|_| random.random_range(1..20)).collect();
            let (offsets, length) = first_fit(&lifetimes, &lengths);
            for stage in 0..38 {
                let mut is_taken = vec![false; length];
                for index in (0..40).filter(|&index| (lifetimes[index].first..=lifetimes[index].last).contains(&stage))
                {
                    let place = &mut is_taken[offsets[index]..][..lengths[index]];
                    assert!(!place.contains(&true), "seed {seed}, stage {stage}, slot {index}");
                    place.fill(true);
                }
            }
        }
    }

    #[test]
    fn small_slots_take_the_place_of_a_large_one_that_is_done() {
        let lifetimes = [(0, 1), (2, 3), (2, 4), (1, 2)].map(|(first, last)| Lifetime { slot: Slot(0), first, last });
        assert_eq!(first_fit(&lifetimes, &[8, 4, 4, 2]), (vec![0, 0, 4, 8], 10));
    }
}
