//! A [`Draw`] on the device. The host sends only each sample's bits.

use std::f32::consts::PI;

use burn_cubecl::{CubeRuntime, tensor::CubeTensor};
use cubecl::{calculate_cube_count_elemwise, prelude::*};

use super::transfer::memory;
use crate::compute::{Draw, operations::MURMUR};

const FIRST_FACTOR: u32 = MURMUR[0];
const SECOND_FACTOR: u32 = MURMUR[1];

#[cube]
fn mix(x: u32) -> u32 {
    let first = (x ^ (x >> 16)) * FIRST_FACTOR;
    let second = (first ^ (first >> 13)) * SECOND_FACTOR;
    second ^ (second >> 16)
}

#[cube]
fn hash(bits: &Array<u32>, row: usize, index: u32) -> u32 {
    mix(mix(index ^ bits[2 * row]) ^ bits[2 * row + 1])
}

#[cube]
fn uniform(hash: u32) -> f32 {
    f32::cast_from((hash >> 8) | 1) / 16_777_216.0
}

#[cube(launch)]
fn fill(
    bits: &Array<u32>,
    out: &mut Array<f32>,
    rows: u32,
    columns: u32,
    threshold: u32,
    kept: f32,
    #[comptime] is_normal: bool,
) {
    let (row, column) = (ABSOLUTE_POS / columns as usize, (ABSOLUTE_POS % columns as usize) as u32);
    if row < rows as usize {
        if is_normal {
            let (u, v) = (uniform(hash(bits, row, column)), uniform(hash(bits, row, column ^ 0xffff_ffffu32)));
            // A GPU's logarithm has an absolute error, which just below 1 exceeds its value.
            let rest = 1.0 - u;
            let square = select(rest < 0.01, rest * (2.0 + rest * (1.0 + rest * 0.666_666_7)), -2.0 * f32::ln(u));
            out[ABSOLUTE_POS] = f32::sqrt(square) * f32::sin((v - 0.5) * PI);
        } else {
            out[ABSOLUTE_POS] = select(hash(bits, row, column) < threshold, 0.0, kept);
        }
    }
}

pub fn launch<R: CubeRuntime>(draw: Draw, bits: &[u64], out: &CubeTensor<R>) {
    let ([rows, columns], client) = (out.meta.shape().dims(), &out.client);
    let words: Vec<u32> = bits.iter().flat_map(|&bits| [bits as u32, (bits >> 32) as u32]).collect();
    // SAFETY: the handle is created from a slice of exactly this length.
    let words = unsafe { ArrayArg::from_raw_parts(client.create_from_slice(u32::as_bytes(&words)), words.len()) };
    let (threshold, kept, is_normal) = match draw {
        Draw::Mask { threshold, kept } => (threshold, kept, false),
        Draw::Normal => (0, 0.0, true),
    };
    let cube = CubeDim::new_1d(256);
    let count = calculate_cube_count_elemwise(client, rows * columns, cube);
    fill::launch::<R>(client, count, cube, words, memory(out), rows as u32, columns as u32, threshold, kept, is_normal);
}
