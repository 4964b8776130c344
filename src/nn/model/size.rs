//! Refusing a network that is too large, before its parameters are allocated.

use std::ops::Range;

use burn::prelude::*;

use crate::{
    Result, compute,
    nn::config::{KppcLayerConfig, KppcNetworkConfig, LAYER_BYTES, entries_of},
    support::error::check_size,
};

/// Training holds each parameter with Adam's two moments, and a copy of all three to fall back on.
const COPIES: u128 = 6;

/// The size in bytes of this many of the backend's floats. The product saturates.
pub(crate) fn bytes<B: Backend>(values: u128) -> u64 {
    u64::try_from(values.saturating_mul(size_of::<B::FloatElem>() as u128)).unwrap_or(u64::MAX)
}

impl KppcNetworkConfig {
    /// The number of values in each tensor of these layers, Ψ and readout networks included.
    fn tensor_sizes(&self, layers: Range<usize>) -> Vec<u128> {
        let network = self.in_effect();
        layers.flat_map(|layer| entries_of(&network, layer)).map(|entry| entry.size()).collect()
    }

    /// The number of values in all tensors of these layers.
    pub(crate) fn parameter_count(&self, layers: Range<usize>) -> u128 {
        self.tensor_sizes(layers).into_iter().fold(0, u128::saturating_add)
    }

    /// Refuses a network that could not be trained even on one sample. A trainer checks each batch size by its plans.
    pub(crate) fn check_size<B: Backend>(&self, device: &B::Device) -> Result<()> {
        self.check_size_of::<B>(0..self.layers.len(), device)
    }

    /// [`check_size`](Self::check_size) for a process that holds only these layers.
    pub(super) fn check_size_of<B: Backend>(&self, layers: Range<usize>, device: &B::Device) -> Result<()> {
        let what = format!("training {} layers", layers.len());
        let scratch = self.layers[layers.clone()].iter().map(KppcLayerConfig::scratch_count);
        let states = self.sizes().into_iter().take(layers.end + 1).skip(layers.start).map(|width| width as u128);
        let parameters = self.parameter_count(layers.clone()).saturating_mul(COPIES);
        let needed = bytes::<B>(scratch.chain(states).fold(parameters, u128::saturating_add));
        let largest = self.tensor_sizes(layers).into_iter().max().unwrap_or(0);
        self.check_limits::<B>(&what, needed, largest, device)?;
        // The plans do not count towards the config's own limit, but a machine must hold them too.
        check_size(&what, needed.saturating_add(LAYER_BYTES * self.layers.len() as u64), crate::memory_limit())
    }

    /// Refuses `what` if its `needed` bytes exceed the memory limit, or if a buffer of `largest` values exceeds the
    /// device's limit.
    pub(crate) fn check_limits<B: Backend>(
        &self,
        what: &str,
        needed: u64,
        largest: u128,
        device: &B::Device,
    ) -> Result<()> {
        // A GPU may have more memory than its host.
        let is_set_for_gpu = self.memory_limit < u64::MAX && compute::is_gpu::<B>(device);
        let allowed = if is_set_for_gpu { self.memory_limit } else { self.allowed_memory() };
        check_size(format_args!("{what} (see `memory_limit`)"), needed, allowed)?;
        let limit = compute::select::<B>(compute::home::<B>(device).1).largest_buffer(device);
        check_size(format_args!("for {what}, a single buffer on {device:?}"), bytes::<B>(largest), limit)
    }
}
