//! Convolution as one matrix product for each sample, whose patches never leave the cache.

use std::ops::Range;

use super::{
    ahead::Ahead,
    area::Area,
    blocks::{Memory, Space},
    matmul::{Job, Packing},
    pack::View,
    sliding::{Maximum, Walk},
    team::Team,
};
use crate::{
    error::size_of_shape,
    kernel::{Convolution, Convolving, Onto, Pass, Pooling, Slot},
};

/// The weight gradient is summed in this many parts, so that it does not depend on the threads.
const PARTS: usize = 8;

/// The tables of a convolution's windows. Weights are `[patch, channels]`.
pub struct Geometry {
    pub shape: Convolution,
    kernel: Walk,
    pool: Pool,
    /// The places of the kernel.
    places: usize,
}

enum Pool {
    None,
    Max(Maximum),
    Average(Walk),
}

/// A thread's room for one sample.
struct Bench<'a> {
    patches: &'a mut [f32],
    /// The output before pooling.
    full: &'a mut [f32],
    packing: &'a mut Packing,
}

fn multiply(
    packing: &mut Packing,
    out: &mut [f32],
    [columns, depth]: [usize; 2],
    onto: Onto<&[f32]>,
    scale: f32,
    factors: [View<'_>; 2],
) {
    packing.forget();
    // SAFETY: the job's output is all of `out`.
    unsafe { Job::new(out, columns, depth, onto, scale, factors).run(packing, &mut Ahead::default()) }
}

impl Geometry {
    pub fn new(shape: Convolution) -> Self {
        Self {
            shape,
            kernel: Walk::new(&shape.window, shape.image()),
            pool: match &shape.pooling {
                None => Pool::None,
                Some(Pooling::Max(window)) => Pool::Max(Maximum::new(Walk::new(window, shape.unpooled()))),
                Some(Pooling::Average(window)) => Pool::Average(Walk::new(window, shape.unpooled())),
            },
            places: shape.unpooled().iter().product(),
        }
    }

    /// The values that each thread needs for packing and as scratch, and that all need together.
    pub fn needs(how: &Convolving) -> [usize; 3] {
        let (patch, channels, places) = (how.shape.patch(), how.shape.channels, size_of_shape(&how.shape.unpooled()));
        let (packing, parts) = match how.pass {
            Pass::Forward { .. } => (Packing::needed(patch, places), 0),
            Pass::InputGradient { .. } => (Packing::needed(channels, places), 0),
            Pass::WeightGradient { .. } => {
                (Packing::needed(places, channels), size_of_shape(&[PARTS, patch, channels]))
            }
        };
        [packing, patch.saturating_add(channels).saturating_mul(places), parts]
    }

    /// # Safety
    /// Nothing else touches the operation's slots meanwhile.
    pub unsafe fn run(
        &self,
        team: &mut Team<'_, Space>,
        memory: Memory<'_>,
        out: Slot,
        how: &Convolving,
        parts: &mut [f32],
    ) {
        let (batch, scale, size) = (memory.frame.batch, memory.frame.value(how.scale) as f32, memory.frame.size(out));
        let ([d_input, d_output], threads) = (self.shape.widths(), team.size());
        let wanted = if matches!(how.pass, Pass::WeightGradient { .. }) { PARTS } else { 4 * threads };
        let share = batch.div_ceil(wanted);
        let (count, sums) = (batch.div_ceil(share), Area::of_mut(parts, size));
        let first = |thread: usize| (thread * count).div_ceil(threads);
        team.share(|owner| first(owner + 1) - first(owner), &|owner, index, space| {
            let part = first(owner) + index;
            let samples: Range<usize> = part * share..batch.min((part + 1) * share);
            let (patches, full) = space.scratch.split_at_mut(self.shape.patch() * self.places);
            // What lies in the border is never written.
            patches.fill(0.0);
            let bench = &mut Bench {
                patches,
                full: &mut full[..self.shape.channels * self.places],
                packing: &mut space.packing,
            };
            for sample in samples.clone() {
                // SAFETY: each sample and each part of the sum belongs to one piece, and inputs are only read.
                unsafe {
                    let read = |slot: Slot| memory.rows(slot, sample..sample + 1);
                    let write = |slot: Slot, width: usize| memory.area(slot).row_mut(sample, width);
                    match how.pass {
                        Pass::Forward { input, weight, bias } => {
                            let (weight, bias) =
                                (memory.whole(weight), bias.map_or(&[][..], |bias| memory.whole(bias)));
                            let switches = how.switches.map(|switches| write(switches, d_output));
                            self.forward(bench, write(out, d_output), switches, scale, [read(input), weight, bias]);
                        }
                        Pass::InputGradient { error, weight } => {
                            let error = self.unpool(bench.full, read(error), how.switches.map(read));
                            let factors = [View::new(memory.whole(weight), self.shape.channels), error];
                            multiply(
                                bench.packing,
                                bench.patches,
                                [self.places, self.shape.channels],
                                Onto::Zero,
                                scale,
                                factors,
                            );
                            self.kernel.fold(write(out, d_input), bench.patches);
                        }
                        Pass::WeightGradient { input, error } => {
                            self.kernel.unfold(bench.patches, read(input));
                            let error = self.unpool(bench.full, read(error), how.switches.map(read));
                            let onto = if sample == samples.start { Onto::Zero } else { Onto::Itself };
                            let factors = [View::new(bench.patches, self.places), error.transpose()];
                            multiply(
                                bench.packing,
                                sums.row_mut(part, size),
                                [self.shape.channels, self.places],
                                onto,
                                scale,
                                factors,
                            );
                        }
                    }
                }
            }
        });
        if let Pass::WeightGradient { .. } = how.pass {
            // SAFETY: the caller's promise.
            super::reduce::sum_rows(unsafe { memory.area(out).row_mut(0, size) }, 1.0, &parts[..count * size], size, 1);
        }
    }

    fn forward(
        &self,
        bench: &mut Bench<'_>,
        out: &mut [f32],
        switches: Option<&mut [f32]>,
        scale: f32,
        [input, weight, bias]: [&[f32]; 3],
    ) {
        self.kernel.unfold(bench.patches, input);
        let product = if self.shape.pooling.is_some() { &mut *bench.full } else { &mut *out };
        let factors = [View::new(weight, self.shape.channels).transpose(), View::new(bench.patches, self.places)];
        multiply(bench.packing, product, [self.places, self.shape.patch()], Onto::Zero, scale, factors);
        match &self.pool {
            Pool::None => {}
            Pool::Max(maximum) => maximum.pool(out, switches.expect("max pooling has switches"), bench.full),
            Pool::Average(walk) => walk.average(out, bench.full),
        }
        let plane = out.len() / self.shape.channels;
        for (plane, bias) in out.chunks_mut(plane).zip(bias) {
            plane.iter_mut().for_each(|value| *value += bias);
        }
    }

    /// One sample's error before pooling, as `[channels, places]`.
    fn unpool<'a>(&self, full: &'a mut [f32], error: &'a [f32], switches: Option<&[f32]>) -> View<'a> {
        match &self.pool {
            Pool::None => return View::new(error, self.places),
            Pool::Max(maximum) => maximum.unpool(full, error, switches.expect("max pooling has switches")),
            Pool::Average(walk) => walk.unaverage(full, error),
        }
        View::new(full, self.places)
    }
}
