//! Checks on the tensors that users pass to a trainer, before any of them is used.

use burn::prelude::*;

use super::engine::Engine;
use crate::{
    Error, Result,
    compute::{self, Kernels, Matrix, host},
    nn::{maps::Unit, model::check_targets},
    support::error::{check_positive, check_shape},
};

/// Whether all values are finite. Where reading them would stall a device, it returns true without looking.
pub(super) fn seems_finite<B: Backend>(kernels: &dyn Kernels<B>, values: &Matrix<B>) -> bool {
    !kernels.on_host() || compute::to_f64s(kernels.sum_squares(values)).iter().all(|sum| sum.is_finite())
}

/// Checks a matrix that a user's rule has computed.
///
/// In a cluster only its shape is checked. One rank must not fail alone, so a NaN is left for `fit`'s next check.
pub(super) fn computed<B: Backend>(
    engine: &Engine<B>,
    what: &str,
    dims: [usize; 2],
    value: Tensor<B, 2>,
) -> Result<Matrix<B>> {
    if engine.cluster().size() == 1 {
        return matrix(engine, what, dims, value);
    }
    check_shape(what, &dims, &value.dims())?;
    Ok(host::detached(value))
}

/// Checks that a matrix is finite and has this shape, and converts it to the engine's element type.
#[inline(never)]
fn matrix<B: Backend>(engine: &Engine<B>, what: &str, dims: [usize; 2], value: Tensor<B, 2>) -> Result<Matrix<B>> {
    check_shape(what, &dims, &value.dims())?;
    check_positive("the batch size", dims[0])?;
    let value = host::detached(value);
    let (_, dtype) = engine.home();
    let value = if value.dtype() == dtype { value } else { value.cast(dtype) };
    if !seems_finite(engine.kernels(), &value) {
        finite(what, &value)?;
    }
    Ok(value)
}

/// Names the first value that is not finite, if there is one. This reads the matrix from the device.
pub(super) fn finite<B: Backend>(what: &str, value: &Matrix<B>) -> Result<()> {
    let values = compute::to_f64s(value.clone());
    let Some(index) = values.iter().position(|value| !value.is_finite()) else { return Ok(()) };
    let width = value.dims()[1];
    Err(Error::invalid(format!("row {}, column {} of {what}", index / width, index % width), values[index], "finite"))
}

/// Checks a value for a state, and converts it to the engine's layout.
pub(super) fn state<B: Backend>(
    engine: &Engine<B>,
    state: usize,
    rows: usize,
    value: Tensor<B, 2>,
) -> Result<Matrix<B>> {
    engine.net().require_cut(state)?;
    match engine.config().layers.get(state) {
        Some(layer) if state == 0 => matrix(engine, "the input", [rows, layer.d_input()], value),
        Some(layer) => matrix(engine, &format!("state {state}"), [rows, layer.d_input()], value),
        None => matrix(engine, "the target", [rows, engine.config().d_target()], value),
    }
}

/// Checks that a target suits the output loss. It is not checked where reading it would stall a device.
pub(super) fn target<B: Backend>(engine: &Engine<B>, target: &Matrix<B>) -> Result<()> {
    if !host::holds::<B>(target.dtype()) {
        return Ok(());
    }
    check_targets(engine.config().output, &host::read(target), target.dims()[1], target_row)
}

pub(super) fn target_row(row: usize) -> String {
    format!("row {row} of the target")
}

/// Whether a layer that learns measures statistics over the batch, as batch norm does.
pub(super) fn measures_batches<B: Backend>(engine: &Engine<B>) -> bool {
    engine.net().layers.iter().flat_map(|layer| layer.units.iter().chain(&layer.readout)).any(Unit::measures)
}

/// Refuses a batch of one sample under a dense batch norm. That norm would return its shift whatever the input is, so
/// nothing below it could learn.
pub(super) fn batch_size<B: Backend>(engine: &Engine<B>, rows: usize) -> Result<()> {
    if rows != 1 {
        return Ok(());
    }
    for layer in &engine.net().layers {
        for (unit, config) in
            layer.units.iter().zip(layer.config.units()).chain(layer.readout.iter().zip(&layer.config.readout))
        {
            if unit.measures() && config.has_batch_norm() && config.map_widths()[1] == config.channels() {
                return Err(Error::other(format!(
                    "A batch of 1 sample gives the batch norm of layer {} only one value to normalise. \
                     Use a batch size of at least 2, or layer norm.",
                    layer.number
                )));
            }
        }
    }
    Ok(())
}

/// Refuses a network whose parameters are all frozen.
pub(super) fn something_learns<B: Backend>(engine: &Engine<B>) -> Result<()> {
    if engine.parameter_meta().iter().any(|meta| meta.learns) {
        return Ok(());
    }
    Err(Error::other("Every layer is frozen, so nothing can learn. Leave out `no_grad` or `freeze` for at least one."))
}
