//! Checking what users hand in, before any of it is used.

use burn::prelude::*;

use super::engine::Engine;
use crate::{
    Error, Result,
    error::{check_positive, check_shape},
    kernel::{self, Kernels, Matrices, host},
    pc::{config::Output, model::check_distributions},
};

/// Looks only where that does not stall a device.
pub(super) fn seems_finite<B: Backend>(kernels: &dyn Kernels<B>, values: &Matrices<B>) -> bool {
    !kernels.on_host() || kernel::to_f64s(kernels.sum_squares(values)).iter().all(|sum| sum.is_finite())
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
    if !seems_finite(engine.kernels(), &value) {
        let values = kernel::to_f64s(value.clone());
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            return Err(Error::invalid(
                format!("row {}, column {} of {what}", at / dims[1], at % dims[1]),
                values[at],
                "finite",
            ));
        }
    }
    Ok(value)
}

/// A value for a state.
pub(super) fn state<B: Backend>(
    engine: &Engine<B>,
    state: usize,
    rows: usize,
    value: Tensor<B, 2>,
) -> Result<Matrices<B>> {
    match engine.config().layers.get(state) {
        Some(layer) if state == 0 => matrix(engine, "the input", [rows, layer.d_input], value),
        Some(layer) => matrix(engine, &format!("state {state}"), [rows, layer.d_input], value),
        None => matrix(engine, "the target", [rows, engine.config().d_target()], value),
    }
}

/// Whether a whole target suits the output loss, where looking does not stall a device.
pub(super) fn target<B: Backend>(engine: &Engine<B>, target: &Matrices<B>) -> Result<()> {
    if engine.config().output == Output::CrossEntropy && host::holds::<B>(target.dtype()) {
        check_distributions(&host::read(target), target.dims()[2], |row| format!("row {row} of the target"))?;
    }
    Ok(())
}
