//! Convolution as one matrix product for each sample, whose patches never leave the cache.

use std::cell::RefCell;

use rayon::prelude::*;

use super::{
    matmul::{Job, Start},
    pack::View,
    sliding::{Maximum, Walk},
};
use crate::kernel::{Convolution, Pooling};

/// The weight gradient is summed in this many parts, so that it does not depend on the threads.
pub const PARTS: usize = 8;

thread_local! {
    static SCRATCH: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

/// A convolution with a factor on its result. Weights are `[patch, channels]`.
pub struct Plan<'a> {
    shape: &'a Convolution,
    scale: f32,
    kernel: Walk,
    pool: Pool,
    /// The places of the kernel.
    places: usize,
    /// The values of a sample of the input, and of the output.
    widths: [usize; 2],
}

enum Pool {
    None,
    Max(Maximum),
    Average(Walk),
}

fn view(values: &[f32], stride: usize) -> View<'_> {
    View { values, stride, transposed: false }
}

impl<'a> Plan<'a> {
    pub fn new(shape: &'a Convolution, scale: f64) -> Self {
        Self {
            shape,
            scale: scale as f32,
            kernel: Walk::new(&shape.window, shape.image()),
            pool: match &shape.pooling {
                None => Pool::None,
                Some(Pooling::Max(window)) => Pool::Max(Maximum::new(Walk::new(window, shape.unpooled()))),
                Some(Pooling::Average(window)) => Pool::Average(Walk::new(window, shape.unpooled())),
            },
            places: shape.unpooled().iter().product(),
            widths: shape.widths(),
        }
    }

    /// Gives `work` zeroed room for one sample's patches, and room for its output before pooling.
    fn with_scratch(&self, work: impl FnOnce(&mut [f32], &mut [f32])) {
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.clear();
            scratch.resize((self.shape.patch() + self.shape.channels) * self.places, 0.0);
            let (patches, full) = scratch.split_at_mut(self.shape.patch() * self.places);
            work(patches, full);
        });
    }

    /// `switches` has one value for each of `out`, or else one for each sample that is never used.
    pub fn forward(&self, out: &mut [f32], switches: &mut [f32], input: &[f32], weight: &[f32], bias: Option<&[f32]>) {
        let ([d_input, d_output], channels) = (self.widths, self.shape.channels);
        let rows = input.len() / d_input;
        let (share, d_switches) = (rows.div_ceil(PARTS), switches.len() / rows);
        let outputs = out.par_chunks_mut(share * d_output).zip(switches.par_chunks_mut(share * d_switches));
        outputs.zip(input.par_chunks(share * d_input)).for_each(|((out, switches), input)| {
            self.with_scratch(|patches, full| {
                let outputs = out.chunks_mut(d_output).zip(switches.chunks_mut(d_switches));
                for ((out, switches), sample) in outputs.zip(input.chunks(d_input)) {
                    self.kernel.unfold(patches, sample);
                    let product = if self.shape.pooling.is_some() { &mut *full } else { &mut *out };
                    let factors = [view(weight, channels).transpose(), view(patches, self.places)];
                    Job::new(product, self.places, self.shape.patch(), Start::Zero, self.scale, factors).alone();
                    match &self.pool {
                        Pool::None => {}
                        Pool::Max(maximum) => maximum.pool(out, switches, full),
                        Pool::Average(walk) => walk.average(out, full),
                    }
                    for (plane, bias) in out.chunks_mut(d_output / channels).zip(bias.unwrap_or_default()) {
                        plane.iter_mut().for_each(|value| *value += bias);
                    }
                }
            });
        });
    }

    /// One sample's error before pooling, as `[channels, places]`.
    fn unpool<'b>(&self, full: &'b mut [f32], error: &'b [f32], switches: Option<&[f32]>, row: usize) -> View<'b> {
        let own = row * self.widths[1]..(row + 1) * self.widths[1];
        match &self.pool {
            Pool::None => return view(&error[own], self.places),
            Pool::Max(maximum) => {
                maximum.unpool(full, &error[own.clone()], &switches.expect("a prediction came first")[own])
            }
            Pool::Average(walk) => walk.unaverage(full, &error[own]),
        }
        view(full, self.places)
    }

    pub fn input_gradient(&self, out: &mut [f32], switches: Option<&[f32]>, error: &[f32], weight: &[f32]) {
        let (d_input, channels) = (self.widths[0], self.shape.channels);
        let share = (out.len() / d_input).div_ceil(PARTS);
        out.par_chunks_mut(share * d_input).enumerate().for_each(|(part, out)| {
            self.with_scratch(|patches, full| {
                for (row, out) in (part * share..).zip(out.chunks_mut(d_input)) {
                    let factors = [view(weight, channels), self.unpool(full, error, switches, row)];
                    Job::new(patches, self.places, channels, Start::Zero, self.scale, factors).alone();
                    self.kernel.fold(out, patches);
                }
            });
        });
    }

    /// `out` has room for [`PARTS`] gradients, and is cut down to their sum.
    pub fn weight_gradient(&self, out: &mut Vec<f32>, switches: Option<&[f32]>, input: &[f32], error: &[f32]) {
        let (d_input, size) = (self.widths[0], out.len() / PARTS);
        let rows = input.len() / d_input;
        let share = rows.div_ceil(PARTS);
        out.par_chunks_mut(size).zip(input.par_chunks(share * d_input)).enumerate().for_each(|(part, (out, input))| {
            self.with_scratch(|patches, full| {
                for (index, sample) in input.chunks(d_input).enumerate() {
                    self.kernel.unfold(patches, sample);
                    let error = self.unpool(full, error, switches, part * share + index);
                    let start = if index == 0 { Start::Zero } else { Start::Itself };
                    let factors = [view(patches, self.places), error.transpose()];
                    Job::new(out, self.shape.channels, self.places, start, self.scale, factors).alone();
                }
            });
        });
        let (sum, others) = out.split_at_mut(size);
        for other in others.chunks(size).take(rows.div_ceil(share) - 1) {
            sum.iter_mut().zip(other).for_each(|(sum, other)| *sum += other);
        }
        out.truncate(size);
    }
}
