//! A grouped convolution of single pixels, as one matrix product for each group. Equal networks run side by side as this.

use super::call::{Call, Workers};
use crate::compute::{
    ConvolutionPass, Onto,
    cpu::{
        blocks::Workspace,
        matmul::{Job, Packing},
        pack::View,
        pointer::MatrixPtr,
        prefetcher::Prefetcher,
    },
};

/// Runs one pass, whose operands and output have been checked, on all the workers' threads.
pub fn run(workers: &mut dyn Workers, call: &Call<'_>, out: &mut [f32]) {
    let Call { shape, pass, batch, operands: [first, second], scale, bias } = *call;
    let groups = shape.groups;
    let [d_input, d_output] = shape.widths().map(|width| width / groups);
    // Each matrix has the columns of one group after those of another, and so has the result.
    let part = |values, width: usize, group: usize, transposed: bool| {
        let view = View::new(values, groups * width).from(0, group * width);
        View { transposed, ..view }
    };
    let [rows, columns, depth] = match pass {
        ConvolutionPass::Forward => [batch, d_output, d_input],
        ConvolutionPass::InputGradient => [batch, d_input, d_output],
        ConvolutionPass::WeightGradient => [d_input, d_output, batch],
    };
    let out = MatrixPtr::new_mut(out, groups * columns);
    let pieces = groups.min(4 * workers.count());
    workers.run(pieces, &|piece, Workspace { packing, .. }| {
        packing.values.grow(Packing::needed(depth, columns));
        for group in groups * piece / pieces..groups * (piece + 1) / pieces {
            let d_first = if pass == ConvolutionPass::InputGradient { d_output } else { d_input };
            let left = part(first, d_first, group, pass == ConvolutionPass::WeightGradient);
            let right = part(second, d_output, group, pass == ConvolutionPass::InputGradient);
            let onto = if bias.is_empty() { Onto::Zero } else { Onto::Row(&bias[group * columns..]) };
            let job = Job { out: out.at(0, group * columns), rows, columns, depth, onto, scale, left, right };
            packing.invalidate();
            // SAFETY: `out` has been checked to have the size of the result, and each group has columns of its own.
            unsafe { job.run(packing, &mut Prefetcher::default()) }
        }
    });
}
