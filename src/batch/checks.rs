//! Checks of a tensor's values that say where they fail.

use burn::prelude::*;

use crate::{Error, Result, compute};

const SUM_TOLERANCE: f64 = 1e-5;

/// Names the element at `flat`, as in "step 2, sample 0, feature 5". Unnamed axes are "index".
fn place(mut flat: usize, shape: &[usize], axes: &[&str]) -> String {
    let mut parts = vec![String::new(); shape.len()];
    for (axis, side) in shape.iter().enumerate().rev() {
        parts[axis] = format!("{} {}", axes.get(axis).unwrap_or(&"index"), flat % side);
        flat /= side;
    }
    parts.join(", ")
}

/// An error that locates the first NaN or infinity.
pub(super) fn finite<B: Backend, const D: usize>(what: &str, tensor: Tensor<B, D>, axes: &[&str]) -> Result<()> {
    let shape = tensor.dims();
    let values = compute::to_f64s(tensor);
    match values.iter().position(|value| !value.is_finite()) {
        Some(at) => Err(Error::invalid(format!("the {what} at {}", place(at, &shape, axes)), values[at], "finite")),
        None => Ok(()),
    }
}

/// An error unless each sample sums to 1. The leading axes, named by `axes`, index the samples; those for which
/// `is_checked` is false are skipped.
pub(super) fn sums_to_one<B: Backend, const D: usize>(
    tensor: Tensor<B, D>,
    axes: &[&str],
    is_checked: impl Fn(usize) -> bool,
) -> Result<()> {
    let shape = tensor.dims();
    let values = compute::to_f64s(tensor);
    let (samples, features) = shape.split_at(axes.len());
    let width: usize = features.iter().product();
    for sample in (0..samples.iter().product()).filter(|&sample| is_checked(sample)) {
        let sum: f64 = values[sample * width..][..width].iter().sum();
        if !(1.0 - SUM_TOLERANCE..=1.0 + SUM_TOLERANCE).contains(&sum) {
            return Err(Error::invalid(
                format!("the sum of {}", place(sample, samples, axes)),
                sum,
                format!("1 within {SUM_TOLERANCE:e}"),
            ));
        }
    }
    Ok(())
}
