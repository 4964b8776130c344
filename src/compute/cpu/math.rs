//! Activations without branches or calls, so that loops over them vectorise. NaN stays NaN.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use crate::compute::operations::LEAK;

/// Below this, `exp` gives zero rather than numbers whose products would be subnormal.
const EXP_FLOOR: f32 = -40.0;

/// Evaluates a polynomial whose coefficients start with the constant term.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut value = coefficients[N - 1];
    for power in (0..N - 1).rev() {
        value = value.mul_add(x, coefficients[power]);
    }
    value
}

/// `n`, in the low bits, and `exp(r) − 1`, where `x = n ln 2 + r`.
#[inline(always)]
fn reduce(x: f32) -> (u32, f32) {
    // Adding 1.5 · 2²³ rounds to an integer, which is left in the low bits.
    const ROUND: f32 = 12_582_912.0;
    // ln 2 in two parts, the first short enough that its product with n is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - 355.0 / 512.0) as f32;

    let shifted = x.mul_add(LOG2_E, ROUND);
    let n = shifted - ROUND;
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
    (shifted.to_bits(), r * polynomial(r, [1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0]))
}

/// `2ⁿ`, from the low bits of `n`.
#[inline(always)]
fn power_of_two(n: u32) -> f32 {
    f32::from_bits(n.wrapping_add(127) << 23)
}

/// `2ⁿ` and `exp(r) − 1`, where `x = n ln 2 + r` and `x ≤ 0`.
#[inline(always)]
fn exp_parts(x: f32) -> (f32, f32) {
    let (n, series) = reduce(if x < EXP_FLOOR { EXP_FLOOR } else { x });
    (if x < EXP_FLOOR { 0.0 } else { power_of_two(n) }, series)
}

/// `exp(x)` for any `x`. The power of two comes in halves, each of which f32 can hold.
#[cfg(feature = "flex")]
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let vanishes = x < -104.0;
    let (n, series) = reduce(if vanishes {
        0.0
    } else if x > 89.0 {
        89.0
    } else {
        x
    });
    let (half, rest) = (power_of_two(n >> 1), power_of_two(n.wrapping_sub(n >> 1)));
    if vanishes { 0.0 } else { half.mul_add(series, half) * rest }
}

/// `exp(x)` for `x ≤ 0`.
#[inline(always)]
pub fn exp_negative(x: f32) -> f32 {
    let (power, series) = exp_parts(x);
    power.mul_add(series, power)
}

#[inline(always)]
pub fn linear(z: f32) -> (f32, f32) {
    (z, 1.0)
}

#[inline(always)]
pub fn relu(z: f32) -> (f32, f32) {
    if z <= 0.0 { (0.0, 0.0) } else { (z, 1.0) }
}

#[inline(always)]
pub fn leaky_relu(z: f32) -> (f32, f32) {
    let slope = if z <= 0.0 { LEAK as f32 } else { 1.0 };
    (slope * z, slope)
}

/// The normal tail is formula 7.1.26 of Abramowitz and Stegun, good to 1e-7. Its Gaussian factor
/// also serves the derivative.
#[inline(always)]
pub fn gelu(z: f32) -> (f32, f32) {
    const DENSITY: f32 = 0.398_942_3;
    let gaussian = exp_negative(-0.5 * z * z);
    let t = 1.0 / z.abs().mul_add(0.327_591_1 * FRAC_1_SQRT_2, 1.0);
    let series = polynomial(t, [0.127_414_8, -0.142_248_37, 0.710_706_9, -0.726_576, 0.530_702_7]);
    let tail = t * series * gaussian;
    let cdf = if z < 0.0 { tail } else { 1.0 - tail };
    (z * cdf, gaussian.mul_add(DENSITY * z, cdf))
}

#[inline(always)]
pub fn sigmoid(z: f32) -> (f32, f32) {
    let small = exp_negative(-z.abs());
    let upper = 1.0 / (1.0 + small);
    let lower = small * upper;
    (if z < 0.0 { lower } else { upper }, lower * upper)
}

#[inline(always)]
pub fn elliott_sigmoid(z: f32) -> (f32, f32) {
    let inverse = 1.0 / (1.0 + z.abs());
    (0.5 * z * inverse + 0.5, 0.5 * inverse * inverse)
}

/// Computed from `exp(−2|z|) − 1`, which keeps its relative precision near zero.
#[inline(always)]
pub fn tanh(z: f32) -> (f32, f32) {
    let (power, series) = exp_parts(-2.0 * z.abs());
    let below_one = power * series + (power - 1.0);
    let value = (below_one / (below_one + 2.0)).copysign(z);
    (value, 1.0 - value * value)
}

#[inline(always)]
pub fn hard_tanh(z: f32) -> (f32, f32) {
    if z.abs() >= 1.0 { (1.0f32.copysign(z), 0.0) } else { (z, 1.0) }
}

#[inline(always)]
pub fn silu(z: f32) -> (f32, f32) {
    let (share, slope) = sigmoid(z);
    (z * share, slope.mul_add(z, share))
}

/// With `u = exp(z)`, `tanh(softplus(z))` is `(u² + 2u) / (u² + 2u + 2)`. Above zero, both parts are divided by `u²`.
#[inline(always)]
pub fn mish(z: f32) -> (f32, f32) {
    let small = exp_negative(-z.abs());
    let (above, rest) =
        if z < 0.0 { (small * (small + 2.0), 2.0) } else { (small.mul_add(2.0, 1.0), 2.0 * small * small) };
    let inverse = 1.0 / (above + rest);
    let (gate, sigmoid) = (above * inverse, if z < 0.0 { small } else { 1.0 } / (1.0 + small));
    (z * gate, (z * sigmoid * rest * inverse).mul_add(1.0 + gate, gate))
}

#[inline(always)]
pub fn elu(z: f32) -> (f32, f32) {
    let (power, series) = exp_parts(-z.abs());
    if z > 0.0 { (z, 1.0) } else { (power.mul_add(series, power - 1.0), power.mul_add(series, power)) }
}

/// `ln(1 + u)` is `2 artanh(u / (2 + u))`, whose series is short for `u ≤ 1`.
#[inline(always)]
pub fn softplus(z: f32) -> (f32, f32) {
    let small = exp_negative(-z.abs());
    let t = small / (2.0 + small);
    let logarithm = t * polynomial(t * t, [2.0, 2.0 / 3.0, 0.4, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0, 2.0 / 13.0]);
    (if z < 0.0 { logarithm } else { z + logarithm }, if z < 0.0 { small } else { 1.0 } / (1.0 + small))
}

/// Evaluates `$body` with `$f` bound to the activation's `z → (value, slope)`, compiled once for each.
macro_rules! specialize {
    ($activation:expr, |$f:ident| $body:expr) => {
        specialize!(@arms $activation, $f, $body, Linear linear, Relu relu, LeakyRelu leaky_relu, Gelu gelu,
            Sigmoid sigmoid, ElliottSigmoid elliott_sigmoid, Tanh tanh, HardTanh hard_tanh,
            Silu silu, Mish mish, Elu elu, Softplus softplus)
    };
    (@arms $activation:expr, $f:ident, $body:expr, $($variant:ident $function:ident),*) => {
        match $activation {
            $($crate::compute::Activation::$variant => {
                use $crate::compute::cpu::math::$function as $f;
                $body
            })*
        }
    };
}

pub(super) use specialize;
