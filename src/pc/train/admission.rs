//! Checking what users hand in, before any of it is used.

use burn::prelude::*;

use super::engine::Engine;
use crate::{
    Error, Result,
    compute::{self, Kernels, Matrices, host},
    nn::{maps::Unit, model::check_targets},
    support::error::{check_positive, check_shape},
};

/// Looks only where that does not stall a device.
pub(super) fn seems_finite<B: Backend>(kernels: &dyn Kernels<B>, values: &Matrices<B>) -> bool {
    !kernels.on_host() || compute::to_f64s(kernels.sum_squares(values)).iter().all(|sum| sum.is_finite())
}

/// A matrix that a rule has computed. One rank must not refuse it alone, so there a NaN travels on to `fit`'s next check.
pub(super) fn computed<B: Backend>(
    engine: &Engine<B>,
    what: &str,
    dims: [usize; 2],
    value: Tensor<B, 2>,
) -> Result<Matrices<B>> {
    match engine.cluster().size() {
        1 => matrix(engine, what, dims, value),
        _ => check_shape(what, &dims, &value.dims()).map(|()| host::lift(value)),
    }
}

/// A finite matrix of this shape, in the engine's own form.
#[inline(never)]
fn matrix<B: Backend>(engine: &Engine<B>, what: &str, dims: [usize; 2], value: Tensor<B, 2>) -> Result<Matrices<B>> {
    check_shape(what, &dims, &value.dims())?;
    check_positive("the batch size", dims[0])?;
    let (value, dtype) = (host::lift(value), engine.home().1);
    let value = if value.dtype() == dtype { value } else { value.cast(dtype) };
    if seems_finite(engine.kernels(), &value) { Ok(value) } else { finite(what, &value).map(|()| value) }
}

/// It reads from the device.
pub(super) fn finite<B: Backend>(what: &str, value: &Matrices<B>) -> Result<()> {
    let (values, width) = (compute::to_f64s(value.clone()), value.dims()[2]);
    values.iter().position(|value| !value.is_finite()).map_or(Ok(()), |at| {
        Err(Error::invalid(format!("row {}, column {} of {what}", at / width, at % width), values[at], "finite"))
    })
}

/// A value for a state.
pub(super) fn state<B: Backend>(
    engine: &Engine<B>,
    state: usize,
    rows: usize,
    value: Tensor<B, 2>,
) -> Result<Matrices<B>> {
    match engine.config().layers.get(state) {
        Some(layer) if state == 0 => matrix(engine, "the input", [rows, layer.d_input()], value),
        Some(layer) => matrix(engine, &format!("state {state}"), [rows, layer.d_input()], value),
        None => matrix(engine, "the target", [rows, engine.config().d_target()], value),
    }
}

/// Whether a whole target suits the output loss, where looking does not stall a device.
pub(super) fn target<B: Backend>(engine: &Engine<B>, target: &Matrices<B>) -> Result<()> {
    match host::holds::<B>(target.dtype()) {
        true => check_targets(engine.config().output, &host::read(target), target.dims()[2], target_row),
        false => Ok(()),
    }
}

pub(super) fn target_row(row: usize) -> String {
    format!("row {row} of the target")
}

/// Whether a layer that learns measures statistics over the batch, as batch norm does.
pub(super) fn measures_batches<B: Backend>(engine: &Engine<B>) -> bool {
    engine.net().layers.iter().flat_map(|layer| &layer.units).any(Unit::measures)
}

/// Batch norm over a single value gives its shift whatever the input is, so nothing below it could learn.
pub(super) fn batch_size<B: Backend>(engine: &Engine<B>, rows: usize) -> Result<()> {
    if rows != 1 {
        return Ok(());
    }
    for layer in &engine.net().layers {
        for (unit, config) in layer.units.iter().zip(layer.config.units()) {
            if unit.measures() && config.has_batch_norm() && config.map_widths()[1] == config.channels() {
                return Err(Error::other(format!(
                    "A batch of 1 sample gives the batch norm of layer {} only one value to normalise. Use a batch size of at least 2, or layer norm.",
                    layer.number
                )));
            }
        }
    }
    Ok(())
}

pub(super) fn something_learns<B: Backend>(engine: &Engine<B>) -> Result<()> {
    match engine.identities().iter().any(|identity| identity.learns) {
        true => Ok(()),
        false => Err(Error::invalid("every layer", "frozen", "at least one that learns: leave out `no_grad`")),
    }
}
