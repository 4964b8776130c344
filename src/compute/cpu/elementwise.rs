//! Passes over a rectangle of each of several matrices, compiled for each instruction set.

use pulp::{Simd, WithSimd};

use super::{
    math::specialize,
    pointer::{MatrixPtr, merge_rows},
    simd::{arch, widest},
};
use crate::compute::{Adam, Descent, Nonlinearity};

/// `value ← f(z)` and `slope ← f′(z)`. `change` gets the new `value` minus the old one.
///
/// # Safety
/// Each rectangle of `dims` is in bounds. No other thread writes `z`, and nothing else uses or overlaps an output.
pub unsafe fn activate(
    dims: [usize; 2],
    f: Nonlinearity,
    [z, value]: [MatrixPtr; 2],
    [slope, change]: [Option<MatrixPtr>; 2],
) {
    let [count, length] = merge_rows(dims, [z, value].into_iter().chain(slope).chain(change));
    /// Runs `$body` at each position `$i` of `z` and of the named outputs.
    macro_rules! pass {
        ($activation:expr, |$f:ident, $z:ident, $i:ident, $($output:ident),*| $body:expr) => {
            specialize!($activation, |$f| widest(
                #[inline(always)]
                || for run in 0..count {
                    // SAFETY: the run lies in the rectangles, which the caller keeps in bounds and apart.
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
            let slope = slope.expect("the verifier refuses a change without a slope");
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
    pub values: MatrixPtr,
    pub gate: Option<MatrixPtr>,
}

/// `out ← Σ addends`
///
/// # Safety
/// Each rectangle of `dims` is in bounds. No other thread writes an addend or uses `out`. An addend may be `out` itself,
/// but does not overlap it otherwise.
pub unsafe fn sum(dims: [usize; 2], out: MatrixPtr, addends: &[Addend]) {
    struct Sum<'a> {
        dims: [usize; 2],
        out: MatrixPtr,
        addends: &'a [Addend],
    }
    impl Sum<'_> {
        /// Sums `N` vectors from `(row, column)` on.
        #[inline(always)]
        fn vectors<S: Simd, const N: usize>(&self, simd: S, row: usize, column: usize) {
            let at = |pointer: MatrixPtr| pointer.at(row, column).corner.cast::<[S::f32s; N]>();
            let mut sums = [simd.splat_f32s(0.0); N];
            for addend in self.addends {
                // SAFETY: `with_simd` stays inside the rectangle, which the caller of `sum` keeps in bounds.
                let mut values = unsafe { at(addend.values).read_unaligned() };
                if let Some(gate) = addend.gate {
                    // SAFETY: the same rectangle of the gate is in bounds too.
                    let gate = unsafe { at(gate).read_unaligned() };
                    for index in 0..N {
                        values[index] = simd.mul_f32s(values[index], gate[index]);
                    }
                }
                for index in 0..N {
                    sums[index] = simd.mul_add_f32s(simd.splat_f32s(addend.scale), values[index], sums[index]);
                }
            }
            // SAFETY: these vectors lie in the rectangle of `out`, which is this thread's alone.
            unsafe { at(self.out).write_unaligned(sums) };
        }
    }
    impl WithSimd for Sum<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let [count, length] = self.dims;
            let lanes = S::F32_LANES;
            let fours = length / (4 * lanes) * 4 * lanes;
            let whole = length / lanes * lanes;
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
    let pointers = addends.iter().flat_map(|addend| [addend.values].into_iter().chain(addend.gate));
    arch().dispatch(Sum { dims: merge_rows(dims, pointers.chain([out])), out, addends });
}

/// One optimiser update, as [`Descent`] defines it. Adam needs `moments`.
///
/// # Safety
/// Each rectangle of `dims` is in bounds. No other thread writes the gradient, and nothing else uses or overlaps the
/// parameter or a moment.
pub unsafe fn descend(
    dims: [usize; 2],
    descent: &Descent,
    [parameter, gradient]: [MatrixPtr; 2],
    moments: Option<[MatrixPtr; 2]>,
) {
    let dims = merge_rows(dims, [parameter, gradient].into_iter().chain(moments.into_iter().flatten()));
    let [rate, penalty, keep] = [descent.rate, descent.penalty, descent.keep];
    match descent.adam.zip(moments) {
        Some((Adam { beta_1, beta_2, epsilon, root_correction }, [first, second])) => {
            let numbers = [-rate, penalty, keep, beta_1, 1.0 - beta_1, beta_2, 1.0 - beta_2, epsilon, root_correction];
            let pointers = [parameter, first, second, gradient];
            arch().dispatch(AdamPass { dims, pointers, numbers: numbers.map(|number| number as f32) });
        }
        None => {
            let addend = |scale: f64, values: MatrixPtr| Addend { scale: scale as f32, values, gate: None };
            // SAFETY: the rectangles are those of this function, and `sum` may read its own output.
            unsafe { sum(dims, parameter, &[addend(keep - rate * penalty, parameter), addend(-rate, gradient)]) }
        }
    }
}

struct AdamPass {
    dims: [usize; 2],
    /// The parameter, its two moments and its gradient.
    pointers: [MatrixPtr; 4],
    /// The constants of the update, in the order in which [`update`](Self::update) names them.
    numbers: [f32; 9],
}

impl WithSimd for AdamPass {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let [count, length] = self.dims;
        let [parameter, first, second, gradient] = self.pointers;
        for run in 0..count {
            // SAFETY: the run lies in the four rectangles, which the caller of `descend` keeps in bounds and apart.
            let ((p, p_rest), (m, m_rest), (v, v_rest), (g, g_rest)) = unsafe {
                (
                    S::as_mut_simd_f32s(parameter.row_mut(run, length)),
                    S::as_mut_simd_f32s(first.row_mut(run, length)),
                    S::as_mut_simd_f32s(second.row_mut(run, length)),
                    S::as_simd_f32s(gradient.row(run, length)),
                )
            };
            // One update is a long chain of dependent instructions, so four go side by side.
            let ((p_fours, p), (m_fours, m)) = (p.as_chunks_mut::<4>(), m.as_chunks_mut::<4>());
            let ((v_fours, v), (g_fours, g)) = (v.as_chunks_mut::<4>(), g.as_chunks::<4>());
            for (((p, m), v), g) in p_fours.iter_mut().zip(m_fours).zip(v_fours).zip(g_fours) {
                let mut updated = [[p[0]; 3]; 4];
                for at in 0..4 {
                    updated[at] = self.update(simd, [p[at], m[at], v[at], g[at]]);
                }
                for at in 0..4 {
                    [p[at], m[at], v[at]] = updated[at];
                }
            }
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
        let direction = simd.div_f32s(m, simd.mul_add_e_f32s(simd.sqrt_f32s(v), root_correction, epsilon));
        [simd.mul_add_e_f32s(minus_rate, direction, simd.mul_f32s(keep, p)), m, v]
    }
}

/// Rounds subnormal numbers to zero. A decaying moment would otherwise pass through them, and they are slow.
#[inline(always)]
fn flush<S: Simd>(simd: S, moment: S::f32s) -> S::f32s {
    let is_subnormal = simd.less_than_f32s(simd.abs_f32s(moment), simd.splat_f32s(f32::MIN_POSITIVE));
    simd.select_f32s(is_subnormal, simd.splat_f32s(0.0), moment)
}
