//! Passes over a rectangle of each of several matrices, compiled for each instruction set.
//!
//! Each is unsafe in the same way: the rectangles must be in bounds, and no other thread may write to
//! any or read those that are written. Unless a pass says otherwise, those that it writes overlap no other.

use pulp::{Arch, Simd, WithSimd};

use super::{
    area::{Area, runs},
    math::specialize,
    wide::widest,
};
use crate::compute::{Adam, Descent, Nonlinearity};

/// `value ← f(z)` and `slope ← f′(z)`. `change` gets how far `value` moved.
pub unsafe fn activate(dims: [usize; 2], f: Nonlinearity, [z, value]: [Area; 2], [slope, change]: [Option<Area>; 2]) {
    let [count, length] = runs(dims, [z, value].into_iter().chain(slope).chain(change));
    /// Runs `$body` at each place `$i` of `z` and of the named outputs.
    macro_rules! pass {
        ($activation:expr, |$f:ident, $z:ident, $i:ident, $($output:ident),*| $body:expr) => {
            specialize!($activation, |$f| widest(
                #[inline(always)]
                || for run in 0..count {
                    // SAFETY: the caller's promise.
                    let ($z, $($output),*) = unsafe { (z.row(run, length), $($output.row_mut(run, length)),*) };
                    for $i in 0..length {
                        $body;
                    }
                }
            ))
        };
    }
    match (slope, change) {
        (None, None) => pass!(f.function, |f, z, i, value| value[i] = f(z[i]).0),
        (Some(slope), None) => pass!(f.function, |f, z, i, value, slope| (value[i], slope[i]) = f(z[i])),
        (slope, Some(change)) => {
            let slope = slope.expect("a state that moves has a slope");
            pass!(f.function, |f, z, i, value, slope, change| {
                let (after, derivative) = f(z[i]);
                (value[i], slope[i], change[i]) = (after, derivative, after - value[i])
            })
        }
    }
    if let Some(slope) = slope.filter(|_| f.derivative != f.function) {
        pass!(f.derivative, |f, z, i, slope| slope[i] = f(z[i]).1);
    }
}

/// `scale · values ⊙ gate`
#[derive(Clone, Copy)]
pub struct Addend {
    pub scale: f32,
    pub values: Area,
    pub gate: Option<Area>,
}

/// `out ← Σ addends`, which may be `out` itself.
pub unsafe fn sum(dims: [usize; 2], out: Area, addends: &[Addend]) {
    struct Sum<'a>([usize; 2], Area, &'a [Addend]);
    impl Sum<'_> {
        /// `N` vectors from `(row, column)` on.
        #[inline(always)]
        fn vectors<S: Simd, const N: usize>(&self, simd: S, row: usize, column: usize) {
            let at = |area: Area| area.at(row, column).corner.cast::<[S::f32s; N]>();
            let mut sums = [simd.splat_f32s(0.0); N];
            for addend in self.2 {
                // SAFETY: the caller of `sum` vouched for the rectangle, and `with_simd` stays inside it.
                let (mut values, gate) = unsafe { (at(addend.values).read_unaligned(), addend.gate.map(at)) };
                if let Some(gate) = gate {
                    // SAFETY: as above.
                    let gate = unsafe { gate.read_unaligned() };
                    for index in 0..N {
                        values[index] = simd.mul_f32s(values[index], gate[index]);
                    }
                }
                for index in 0..N {
                    sums[index] = simd.mul_add_f32s(simd.splat_f32s(addend.scale), values[index], sums[index]);
                }
            }
            // SAFETY: as above.
            unsafe { at(self.1).write_unaligned(sums) };
        }
    }
    impl WithSimd for Sum<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let ([count, length], lanes) = (self.0, S::F32_LANES);
            let (fours, whole) = (length / (4 * lanes) * 4 * lanes, length / lanes * lanes);
            for run in 0..count {
                for column in (0..fours).step_by(4 * lanes) {
                    self.vectors::<S, 4>(simd, run, column);
                }
                for column in (fours..whole).step_by(lanes) {
                    self.vectors::<S, 1>(simd, run, column);
                }
                for column in whole..length {
                    self.vectors::<_, 1>(pulp::Scalar, run, column);
                }
            }
        }
    }
    let areas = addends.iter().flat_map(|addend| [addend.values].into_iter().chain(addend.gate));
    Arch::new().dispatch(Sum(runs(dims, areas.chain([out])), out, addends));
}

/// See [`Descent`]. Adam needs `moments`.
pub unsafe fn descend(
    dims: [usize; 2],
    descent: &Descent,
    [parameter, gradient]: [Area; 2],
    moments: Option<[Area; 2]>,
) {
    let dims = runs(dims, [parameter, gradient].into_iter().chain(moments.into_iter().flatten()));
    let [rate, penalty, keep] = [descent.rate, descent.penalty, descent.keep];
    match descent.adam.zip(moments) {
        Some((Adam { beta_1, beta_2, epsilon, root_correction }, [first, second])) => {
            let numbers = [-rate, penalty, keep, beta_1, 1.0 - beta_1, beta_2, 1.0 - beta_2, epsilon, root_correction];
            let areas = [parameter, first, second, gradient];
            Arch::new().dispatch(AdamPass { dims, areas, numbers: numbers.map(|number| number as f32) });
        }
        None => {
            let addend = |scale: f64, values: Area| Addend { scale: scale as f32, values, gate: None };
            // SAFETY: the caller's promise.
            unsafe { sum(dims, parameter, &[addend(keep - rate * penalty, parameter), addend(-rate, gradient)]) }
        }
    }
}

struct AdamPass {
    dims: [usize; 2],
    /// The parameter, its two moments and its gradient.
    areas: [Area; 4],
    numbers: [f32; 9],
}

impl WithSimd for AdamPass {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let ([count, length], [parameter, first, second, gradient]) = (self.dims, self.areas);
        for run in 0..count {
            // SAFETY: the promise of the caller of `descend`.
            let ((p, p_rest), (m, m_rest), (v, v_rest), (g, g_rest)) = unsafe {
                (
                    S::as_mut_simd_f32s(parameter.row_mut(run, length)),
                    S::as_mut_simd_f32s(first.row_mut(run, length)),
                    S::as_mut_simd_f32s(second.row_mut(run, length)),
                    S::as_simd_f32s(gradient.row(run, length)),
                )
            };
            for (((p, m), v), g) in p.iter_mut().zip(m).zip(v).zip(g) {
                [*p, *m, *v] = self.update(simd, [*p, *m, *v, *g]);
            }
            if !g_rest.is_empty() {
                let (p, m) = (simd.partial_load_f32s(p_rest), simd.partial_load_f32s(m_rest));
                let [p, m, v] =
                    self.update(simd, [p, m, simd.partial_load_f32s(v_rest), simd.partial_load_f32s(g_rest)]);
                simd.partial_store_f32s(p_rest, p);
                simd.partial_store_f32s(m_rest, m);
                simd.partial_store_f32s(v_rest, v);
            }
        }
    }
}

impl AdamPass {
    #[inline(always)]
    fn update<S: Simd>(&self, simd: S, [p, m, v, g]: [S::f32s; 4]) -> [S::f32s; 3] {
        let mut numbers = [p; 9];
        for (vector, &number) in numbers.iter_mut().zip(&self.numbers) {
            *vector = simd.splat_f32s(number);
        }
        let [minus_rate, penalty, keep, beta_1, rest_1, beta_2, rest_2, epsilon, root_correction] = numbers;
        let g = simd.mul_add_e_f32s(penalty, p, g);
        let m = flush(simd, simd.mul_add_e_f32s(beta_1, m, simd.mul_f32s(rest_1, g)));
        let v = flush(simd, simd.mul_add_e_f32s(beta_2, v, simd.mul_f32s(simd.mul_f32s(rest_2, g), g)));
        let direction = simd.div_f32s(m, simd.mul_add_e_f32s(root(simd, v), root_correction, epsilon));
        [simd.mul_add_e_f32s(minus_rate, direction, simd.mul_f32s(keep, p)), m, v]
    }
}

/// A decaying moment would otherwise pass through the subnormal numbers, which are slow.
#[inline(always)]
fn flush<S: Simd>(simd: S, moment: S::f32s) -> S::f32s {
    let is_subnormal = simd.less_than_f32s(simd.abs_f32s(moment), simd.splat_f32s(f32::MIN_POSITIVE));
    simd.select_f32s(is_subnormal, simd.splat_f32s(0.0), moment)
}

/// AVX-512's square root keeps the divider busy for twice as long as a division. An estimate and one
/// Newton step are good to the last bit or two, and leave it free.
#[inline(always)]
fn root<S: Simd>(simd: S, square: S::f32s) -> S::f32s {
    #[cfg(target_arch = "x86_64")]
    if std::any::TypeId::of::<S>() == std::any::TypeId::of::<pulp::x86::V4>() {
        let positive = simd.max_f32s(square, simd.splat_f32s(f32::MIN_POSITIVE));
        // SAFETY: `V4` vouches for AVX-512, and its vectors are `__m512`.
        let inverse: S::f32s = unsafe {
            std::mem::transmute_copy(&std::arch::x86_64::_mm512_rsqrt14_ps(std::mem::transmute_copy(&positive)))
        };
        let estimate = simd.mul_f32s(square, inverse);
        let correction =
            simd.mul_add_f32s(simd.mul_f32s(estimate, inverse), simd.splat_f32s(-0.5), simd.splat_f32s(1.5));
        return simd.mul_f32s(estimate, correction);
    }
    simd.sqrt_f32s(square)
}
