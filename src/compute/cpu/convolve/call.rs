//! One pass of a convolution on slices, and the threads that run it.

use crate::compute::{
    Convolution, ConvolutionPass,
    cpu::{blocks::Workspace, team::Team},
};

/// Threads that take numbered pieces of work.
pub trait Workers {
    fn count(&self) -> usize;

    /// Returns once all pieces are done.
    fn run(&mut self, pieces: usize, work: &(dyn Fn(usize, &mut Workspace) + Sync));
}

impl Workers for Team<'_, Workspace> {
    fn count(&self) -> usize {
        self.size()
    }

    fn run(&mut self, pieces: usize, work: &(dyn Fn(usize, &mut Workspace) + Sync)) {
        self.run_numbered(self.size(), pieces, work);
    }
}

/// A [`ScaledConvolution`](crate::compute::ScaledConvolution) with the values of its operands.
pub struct Call<'a> {
    pub shape: Convolution,
    pub pass: ConvolutionPass,
    pub batch: usize,
    pub operands: [&'a [f32]; 2],
    pub scale: f32,
    /// It is empty if there is none.
    pub bias: &'a [f32],
}

impl Call<'_> {
    /// The number of values in each operand, and then in the result.
    pub fn sizes(&self) -> [usize; 3] {
        let [input, output] = self.shape.widths().map(|width| self.batch * width);
        let weights = self.shape.patch() * self.shape.channels;
        match self.pass {
            ConvolutionPass::Forward => [input, weights, output],
            ConvolutionPass::InputGradient => [output, weights, input],
            ConvolutionPass::WeightGradient => [input, output, weights],
        }
    }
}
