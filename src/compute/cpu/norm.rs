//! The passes of a norm over one sample.

use pulp::{Scalar, Simd, WithSimd};

use super::simd::arch;
use crate::compute::{NormPass, NormShape, Transform};

/// Runs a pass on one sample. `out` and `other` are its two outputs, and what the pass does not have is empty.
pub fn run(
    shape: &NormShape,
    pass: NormPass,
    inputs: [&[f32]; Transform::MAX_INPUTS],
    out: &mut [f32],
    other: &mut [f32],
) {
    arch().dispatch(NormKernel { shape, pass, inputs, out, other });
}

struct NormKernel<'a> {
    shape: &'a NormShape,
    pass: NormPass,
    inputs: [&'a [f32]; Transform::MAX_INPUTS],
    out: &'a mut [f32],
    other: &'a mut [f32],
}

/// `[Σ (e − shift), Σ (e − shift) (x − centre)]`, in sixteen running sums whatever the width of a vector.
#[inline(always)]
fn sums<S: Simd>(simd: S, (e, shift): (&[f32], f32), (x, centre): (&[f32], f32)) -> [f32; 2] {
    #[inline(always)]
    fn add<S: Simd>(
        simd: S,
        [plain, products]: [&mut [f32]; 2],
        (e, shift): (&[f32], f32),
        (x, centre): (&[f32], f32),
    ) {
        let (shift, centre) = (simd.splat_f32s(shift), simd.splat_f32s(centre));
        let (plain, products) = (S::as_mut_simd_f32s(plain).0, S::as_mut_simd_f32s(products).0);
        let (e, x) = (S::as_simd_f32s(e).0, S::as_simd_f32s(x).0);
        for index in 0..plain.len() {
            let e = simd.sub_f32s(e[index], shift);
            plain[index] = simd.add_f32s(plain[index], e);
            products[index] = simd.mul_add_f32s(e, simd.sub_f32s(x[index], centre), products[index]);
        }
    }
    #[inline(always)]
    fn total(lanes: [f32; 16]) -> f32 {
        let halves: [f32; 8] = std::array::from_fn(|at| lanes[at] + lanes[at + 8]);
        let quarters: [f32; 4] = std::array::from_fn(|at| halves[at] + halves[at + 4]);
        (quarters[0] + quarters[2]) + (quarters[1] + quarters[3])
    }
    let ((e, e_rest), (x, x_rest)) = (e.as_chunks::<16>(), x.as_chunks::<16>());
    let (mut plain, mut products) = ([0.0; 16], [0.0; 16]);
    for (e, x) in e.iter().zip(x) {
        add(simd, [&mut plain, &mut products], (e, shift), (x, centre));
    }
    let (mut plain, mut products) = ([total(plain)], [total(products)]);
    for (&e, &x) in e_rest.iter().zip(x_rest) {
        add(Scalar, [&mut plain, &mut products], (&[e], shift), (&[x], centre));
    }
    [plain[0], products[0]]
}

/// `out ← factor · e + slope · (x − centre) + shift`
#[inline(always)]
fn affine<S: Simd>(simd: S, out: &mut [f32], e: Option<&[f32]>, x: &[f32], numbers: [f32; 4]) {
    #[inline(always)]
    fn whole<S: Simd>(
        simd: S,
        out: &mut [S::f32s],
        e: Option<&[S::f32s]>,
        x: &[S::f32s],
        [factor, slope, centre, shift]: [f32; 4],
    ) {
        let (factor, slope, centre, shift) =
            (simd.splat_f32s(factor), simd.splat_f32s(slope), simd.splat_f32s(centre), simd.splat_f32s(shift));
        for (index, (out, &x)) in out.iter_mut().zip(x).enumerate() {
            let line = simd.mul_add_f32s(simd.sub_f32s(x, centre), slope, shift);
            *out = if let Some(e) = e { simd.mul_add_f32s(e[index], factor, line) } else { line };
        }
    }
    let (out, out_rest) = S::as_mut_simd_f32s(out);
    let (x, x_rest) = S::as_simd_f32s(x);
    let e = e.map(S::as_simd_f32s);
    whole(simd, out, e.map(|e| e.0), x, numbers);
    whole(Scalar, out_rest, e.map(|e| e.1), x_rest, numbers);
}

impl WithSimd for NormKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { shape: &NormShape { channels, pixels, groups, epsilon }, pass, inputs, out, other } = self;
        let [x, means, variances, ..] = inputs;
        let members = channels / groups;
        let size = members * pixels;
        let share = (size as f32).recip();
        let plane = |channel: usize| channel * pixels..(channel + 1) * pixels;
        let channels = |group: usize| group * members..(group + 1) * members;
        let statistics = |group: usize| (means[group], (variances[group] + epsilon as f32).sqrt().recip());
        match pass {
            NormPass::Measure => {
                for (x, mean) in x.chunks_exact(size).zip(&mut *out) {
                    *mean = share * sums(simd, (x, 0.0), (x, 0.0))[0];
                }
                for ((x, &mean), variance) in x.chunks_exact(size).zip(&*out).zip(other) {
                    *variance = share * sums(simd, (x, mean), (x, mean))[1];
                }
            }
            NormPass::Recentre => {
                let [means, variances, centres, ..] = inputs;
                for (((out, mean), variance), centre) in out.iter_mut().zip(means).zip(variances).zip(centres) {
                    *out = variance + (mean - centre) * (mean - centre);
                }
            }
            NormPass::Apply => {
                let [_, _, _, gain, bias, ..] = inputs;
                for group in 0..groups {
                    let (mean, inverse) = statistics(group);
                    for channel in channels(group) {
                        let numbers = [0.0, gain[channel] * inverse, mean, bias.get(channel).copied().unwrap_or(0.0)];
                        affine(simd, &mut out[plane(channel)], None, &x[plane(channel)], numbers);
                    }
                }
            }
            NormPass::Project => {
                for group in 0..groups {
                    let (mean, inverse) = statistics(group);
                    for channel in channels(group) {
                        let [sum, product] = sums(simd, (&inputs[3][plane(channel)], 0.0), (&x[plane(channel)], mean));
                        (out[channel], other[channel]) = (sum, inverse * product);
                    }
                }
            }
            NormPass::Back => {
                let [_, _, _, error, gain, sums, products] = inputs;
                for group in 0..groups {
                    let (mean, inverse) = statistics(group);
                    let mut gained = [0.0; 2];
                    if !sums.is_empty() {
                        for channel in channels(group) {
                            gained[0] += gain[channel] * sums[channel];
                            gained[1] += gain[channel] * products[channel];
                        }
                    }
                    let shift = -share * inverse * gained[0];
                    let slope = -share * inverse * inverse * gained[1];
                    for channel in channels(group) {
                        let numbers = [gain[channel] * inverse, slope, mean, shift];
                        let error = &error[plane(channel)];
                        affine(simd, &mut out[plane(channel)], Some(error), &x[plane(channel)], numbers);
                    }
                }
            }
        }
    }
}
