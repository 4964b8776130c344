//! The choice of a convolution's method.

use super::{
    call::{Call, Workers},
    depthwise, grouped, pointwise, taps, tasks,
};
use crate::compute::{
    Convolution, ConvolutionPass, ScaledConvolution, Slot,
    cpu::{
        blocks::{Memory, Workspace},
        team::Team,
    },
};

impl Call<'_> {
    /// The number of values that each thread needs as scratch, and the number that all threads share.
    fn memory(shape: Convolution, pass: ConvolutionPass, batch: usize) -> [usize; 2] {
        if shape.is_grouped_product() {
            [0; 2]
        } else if shape.is_depthwise() {
            depthwise::memory_needed(&shape, batch)
        } else if pointwise::pays(&shape) {
            [0, pointwise::memory_needed(&shape, pass, batch)]
        } else if taps::pays(&shape, batch) {
            [0, taps::memory_needed(&shape, batch)]
        } else {
            tasks::memory_needed(shape, pass, batch)
        }
    }

    /// Computes the result. `shared` is working memory of any content.
    pub fn run(&self, workers: &mut dyn Workers, out: &mut [f32], shared: &mut [f32]) {
        assert_eq!(self.sizes(), [self.operands[0].len(), self.operands[1].len(), out.len()]);
        if self.shape.is_grouped_product() {
            grouped::run(workers, self, out)
        } else if self.shape.is_depthwise() {
            depthwise::run(workers, self, out, shared)
        } else if pointwise::pays(&self.shape) {
            pointwise::run(workers, self, out, shared)
        } else if taps::pays(&self.shape, self.batch) {
            taps::run(workers, self, out, shared)
        } else {
            tasks::run(workers, self, out, shared)
        }
    }

    /// The number of values of working memory that [`run`](Self::run) needs.
    #[cfg(feature = "flex")]
    pub fn shared_size(&self) -> usize {
        Self::memory(self.shape, self.pass, self.batch)[1]
    }
}

/// The number of values that each thread packs, the number that it needs as scratch, and the number that all threads share.
pub fn memory_needed(&ScaledConvolution { shape, pass, .. }: &ScaledConvolution, batch: usize) -> [usize; 3] {
    let [scratch, shared] = Call::memory(shape, pass, batch);
    [if pointwise::pays(&shape) { pointwise::packing_needed(&shape, pass) } else { 0 }, scratch, shared]
}

/// Runs one pass of a convolution on all threads of the team.
///
/// # Safety
/// The operation belongs to the verified program that `memory` is bound for, and nothing else touches its slots until
/// this returns.
pub unsafe fn run(
    team: &mut Team<'_, Workspace>,
    memory: Memory<'_>,
    out: Slot,
    convolution: &ScaledConvolution,
    shared: &mut [f32],
) {
    let ScaledConvolution { pass, shape, operands, scale, bias } = *convolution;
    // SAFETY: the slots are bound, and the verifier has shown that `out` is no operand.
    let (operands, bias, out) = unsafe {
        let bias = bias.map_or(&[][..], |bias| memory.whole(bias));
        (operands.map(|slot| memory.whole(slot)), bias, memory.pointer(out).row_mut(0, memory.frame.size(out)))
    };
    let scale = memory.frame.value(scale) as f32;
    Call { shape, pass, batch: memory.frame.batch, operands, scale, bias }.run(team, out, shared);
}
