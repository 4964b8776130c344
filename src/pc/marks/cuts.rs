//! Which marks cut the graph.
//!
//! Under direct feedback a block learns to serve its readout, and the model's head has to adapt to what the block then
//! gives. A head that cannot adapt stays at chance. So the marks between such a head and the last block that learns do
//! not cut the graph, and that block learns from the model's own error, as a head does.

/// Names a mark in a way that holds from batch to batch, although a series may have any number of marks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MarkName {
    /// A mark outside any series, counted among those alone.
    Single(usize),
    Series(usize),
}

/// The part of a model between some states and one mark or output.
pub(super) struct Block {
    /// The marks whose states it takes.
    pub inputs: Vec<usize>,
    /// Whether it has parameters that can follow a change in the meaning of those states.
    pub adapts: bool,
}

/// The marks that must not cut the graph, given the block below each mark and the block below each output.
///
/// That holds with inference steps too. They would carry the model's error across a cut, but mixed with the readout's,
/// which drowns it where the frozen layers shrink it.
pub(super) fn uncut_marks(marks: &[Block], outputs: &[Block]) -> Vec<usize> {
    let mut feeds_fixed_head = vec![false; marks.len()];
    for &input in outputs.iter().filter(|block| !block.adapts).flat_map(|block| &block.inputs) {
        feeds_fixed_head[input] = true;
    }
    // A block takes only earlier states, so one walk from the top finds all paths.
    for (mark, block) in marks.iter().enumerate().rev() {
        if feeds_fixed_head[mark] && !block.adapts {
            for &input in &block.inputs {
                feeds_fixed_head[input] = true;
            }
        }
    }
    (0..marks.len()).filter(|&mark| feeds_fixed_head[mark]).collect()
}
