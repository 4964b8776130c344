//! A layer's signature: the description in a Burn record of the layer that the record came from.
//!
//! The layer's description travels as one more tensor in the record's list, with a byte of JSON in each value. A new
//! field would make older records unreadable to recorders that go by position, and bytes are exact even in half
//! precision.

use burn::{
    module::{Param, ParamId},
    prelude::*,
};

use crate::{
    Error, Result, compute,
    nn::config::{KppcLayerConfig, Shortcut, describe_layer},
};

/// The id that tells the signature from the parameters.
const ID: u64 = u64::from_le_bytes(*b"backburn");

/// The signature of a layer, as a tensor.
pub(super) fn write<B: Backend>(config: &KppcLayerConfig, device: &B::Device) -> Param<Tensor<B, 2>> {
    let json = serde_json::to_vec(config).expect("a layer's description is plain data");
    let data = TensorData::new(json.iter().copied().map(f32::from).collect(), [1, json.len()]);
    Param::initialized(ParamId::from(ID), Tensor::from_data(data, device))
}

/// Takes the signature out of a record's tensors, checks it, and returns the layer that it describes. Records of
/// version 0.1 have none.
pub(super) fn take_and_check<B: Backend>(
    tensors: &mut Vec<Param<Tensor<B, 2>>>,
    config: &KppcLayerConfig,
    index: usize,
) -> Result<Option<KppcLayerConfig>> {
    let Some(signature) = tensors.pop_if(|last| last.id == ParamId::from(ID)) else { return Ok(None) };
    let json: Vec<u8> = compute::to_f64s(signature.val()).into_iter().map(|byte| byte as u8).collect();
    let recorded: KppcLayerConfig = serde_json::from_slice(&json)
        .map_err(|error| Error::other(format!("The record's description of layer {index} is damaged: {error}.")))?;
    if without_training_options(recorded.clone()) == without_training_options(config.clone()) {
        return Ok(Some(recorded));
    }
    let describe = |layer: &KppcLayerConfig| {
        let scale = if layer.unit.scale == 1.0 { String::new() } else { format!(", scaled by {}", layer.unit.scale) };
        format!(
            "`{}` from {:?} to {:?}{scale}",
            describe_layer(index, layer),
            layer.input_shape(),
            layer.output_shape()
        )
    };
    Err(Error::invalid(format!("layer {index} of the record"), describe(&recorded), describe(config)))
}

/// The layer without the options that only affect training. A record may differ in those.
fn without_training_options(mut layer: KppcLayerConfig) -> KppcLayerConfig {
    let projection = if let Shortcut::Projection(unit) = &mut layer.shortcut { Some(&mut **unit) } else { None };
    for unit in [&mut layer.unit].into_iter().chain(&mut layer.rest).chain(projection) {
        (unit.deviation, unit.derivative, unit.dropout) = (None, None, 0.0);
        if let Some(norm) = &mut unit.norm {
            norm.momentum = 0.0;
        }
    }
    layer.with_precision(None).with_reverse(None).without_cut()
}
