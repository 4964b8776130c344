//! The checks that a chain's operations may be fused, and that the chain may be in its stage.

use crate::{
    Error, Result,
    compute::{Chain, Granularity, Rows, Shape},
};

/// Checks a chain whose operations have each been checked. `by_rows` is that of its stage.
pub(super) fn check(chain: &Chain, by_rows: bool, shapes: &[Shape]) -> Result<()> {
    if chain.operations.is_empty() {
        return Err(Error::other("the chain has no operation"));
    }
    let granularity = chain.granularity();
    if granularity == Granularity::Whole && (chain.operations.len() > 1 || !chain.private.is_empty()) {
        return Err(Error::other(
            "a convolution, a call or an average does not run in blocks, so it cannot be fused or have private slots",
        ));
    }
    let mut widest = 0;
    for (index, operation) in chain.operations.iter().enumerate() {
        let can_be_fused = match operation.granularity() {
            Granularity::Element | Granularity::Sample => true,
            _ => index == 0 && granularity != Granularity::Sample,
        };
        if !can_be_fused {
            return Err(Error::other(format!("operation {index} cannot be fused with the others of its chain")));
        }
        let Some(output) = operation.last_output() else {
            return Err(Error::other(format!("operation {index} has no output")));
        };
        let shape = shapes[output.index()];
        // A block of a chain of samples is whole rows, so its outputs may differ in width.
        let fits = if granularity == Granularity::Sample { shape.rows == Rows::Batch } else { shape == chain.shape };
        if !fits {
            return Err(Error::other(format!(
                "{output} has the shape {shape}, in a chain of the shape {}",
                chain.shape
            )));
        }
        widest = widest.max(shape.columns);
    }
    if granularity == Granularity::Sample && chain.shape != Shape::batch(widest) {
        return Err(Error::invalid("the shape of a chain of samples", chain.shape, Shape::batch(widest)));
    }
    if by_rows { check_by_rows(chain, granularity) } else { Ok(()) }
}

/// In a stage by rows, threads take different samples through all chains at their own pace.
///
/// If each chain has a row for each sample, all that the stage writes has. The shape rules then let an operation read
/// such a slot only in the rows of its own output, since a sum over samples gives a fixed number of rows.
fn check_by_rows(chain: &Chain, granularity: Granularity) -> Result<()> {
    if chain.shape.rows != Rows::Batch {
        let shape = chain.shape;
        return Err(Error::other(format!("the stage runs by rows, but a chain of the shape {shape} may mix samples")));
    }
    // An executor runs these before or after the rest of their stage.
    if matches!(granularity, Granularity::Sample | Granularity::Whole) {
        return Err(Error::other("the stage runs by rows, which a transform, a convolution or a call cannot"));
    }
    Ok(())
}
