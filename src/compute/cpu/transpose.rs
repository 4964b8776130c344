//! Transposing a matrix into other memory.

use pulp::{Simd, WithSimd};

use super::{pointer::MatrixPtr, simd::arch};

/// [`transpose`] with the widest vectors, on rectangles that may interleave with those of other threads.
///
/// # Safety
/// Both rectangles are in bounds. No other thread writes the source, and nothing else uses the output.
pub unsafe fn transposed(out: MatrixPtr, source: MatrixPtr, dims: [usize; 2]) {
    struct Transpose(MatrixPtr, MatrixPtr, [usize; 2]);
    impl WithSimd for Transpose {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, _: S) {
            // SAFETY: the caller of `transposed` vouches for the rectangles.
            unsafe { rectangle::<S>(self.0, self.1, self.2) }
        }
    }
    arch().dispatch(Transpose(out, source, dims));
}

/// `out ← sourceᵀ`, where `source` is `rows × columns`. The rows of each matrix are its stride apart.
#[inline(always)]
pub fn transpose<S: Simd>(
    out: &mut [f32],
    out_stride: usize,
    source: &[f32],
    stride: usize,
    [rows, columns]: [usize; 2],
) {
    assert!((rows - 1) * stride + columns <= source.len() && (columns - 1) * out_stride + rows <= out.len());
    // SAFETY: the assertion keeps both matrices in bounds.
    unsafe { rectangle::<S>(MatrixPtr::new_mut(out, out_stride), MatrixPtr::new(source, stride), [rows, columns]) }
}

/// # Safety
/// As for [`transposed`].
#[inline(always)]
unsafe fn rectangle<S: Simd>(out: MatrixPtr, source: MatrixPtr, [rows, columns]: [usize; 2]) {
    let (out, out_stride, source, stride) = (out.corner, out.stride, source.corner.cast_const(), source.stride);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller keeps both matrices in bounds.
    let done = unsafe { x86::transpose::<S>(out, out_stride, source, stride, [rows, columns]) };
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    // The values that the vector code has left: its last columns, and all of the rows after `done`.
    for row in if columns % 4 == 0 { done } else { 0 }..rows {
        for column in if row < done { columns / 4 * 4 } else { 0 }..columns {
            // SAFETY: the row and the column are within the shape that the caller vouches for.
            unsafe { *out.add(column * out_stride + row) = *source.add(row * stride + column) };
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::{any::TypeId, arch::x86_64::*};

    use pulp::{
        Simd,
        x86::{V3, V4},
    };

    /// Transposes whole groups of four columns, and returns the number of rows that it has done.
    ///
    /// # Safety
    /// Both matrices are in bounds.
    #[inline(always)]
    pub unsafe fn transpose<S: Simd>(
        out: *mut f32,
        out_stride: usize,
        source: *const f32,
        stride: usize,
        [rows, columns]: [usize; 2],
    ) -> usize {
        let mut top = 0;
        // Transposes the four values that each of four vectors has in each quarter.
        macro_rules! quarters {
            ($vectors:expr, $low:ident, $high:ident, $shuffle:ident) => {{
                let [a, b, c, d] = $vectors;
                let (ab_low, cd_low, ab_high, cd_high) = ($low(a, b), $low(c, d), $high(a, b), $high(c, d));
                [
                    $shuffle::<0x44>(ab_low, cd_low),
                    $shuffle::<0xee>(ab_low, cd_low),
                    $shuffle::<0x44>(ab_high, cd_high),
                    $shuffle::<0xee>(ab_high, cd_high),
                ]
            }};
        }
        // A vector is loaded in quarters from rows that lie four apart, so that this leaves whole lines.
        macro_rules! strip {
            ($first:expr, $lanes:literal, $vector:ty, $low:ident, $high:ident, $shuffle:ident) => {{
                for left in ($first / 4..columns / 4).map(|group| 4 * group) {
                    let mut loaded = [[_mm_setzero_ps(); $lanes / 4]; 4];
                    for row in 0..$lanes {
                        loaded[row % 4][row / 4] = _mm_loadu_ps(source.add((top + row) * stride + left));
                    }
                    let lines = quarters!(pulp::cast::<_, [$vector; 4]>(loaded), $low, $high, $shuffle);
                    for line in 0..4 {
                        out.add((left + line) * out_stride + top).cast::<$vector>().write_unaligned(lines[line]);
                    }
                }
                top += $lanes;
            }};
        }
        // SAFETY: each loop stays within `rows × columns`, which the caller keeps in bounds. The AVX and AVX-512 loops run
        // only if `S` is a type that exists only on processors with those instructions.
        unsafe {
            while TypeId::of::<S>() == TypeId::of::<V4>() && top + 16 <= rows {
                // Sixteen rows can fall on one set of the cache. A whole square touches each of its lines only once.
                for left in (0..columns / 16).map(|square| 16 * square) {
                    let mut fours = [[_mm512_setzero_ps(); 4]; 4];
                    for (four, vectors) in fours.iter_mut().enumerate() {
                        for (row, vector) in vectors.iter_mut().enumerate() {
                            *vector = _mm512_loadu_ps(source.add((top + 4 * four + row) * stride + left));
                        }
                        *vectors = quarters!(*vectors, _mm512_unpacklo_ps, _mm512_unpackhi_ps, _mm512_shuffle_ps);
                    }
                    let [first, second, third, fourth] = fours;
                    for line in 0..4 {
                        let [a, b, c, d] = [first[line], second[line], third[line], fourth[line]];
                        let (ab_even, cd_even) =
                            (_mm512_shuffle_f32x4::<0x88>(a, b), _mm512_shuffle_f32x4::<0x88>(c, d));
                        let (ab_odd, cd_odd) = (_mm512_shuffle_f32x4::<0xdd>(a, b), _mm512_shuffle_f32x4::<0xdd>(c, d));
                        let out = out.add((left + line) * out_stride + top);
                        _mm512_storeu_ps(out, _mm512_shuffle_f32x4::<0x88>(ab_even, cd_even));
                        _mm512_storeu_ps(out.add(4 * out_stride), _mm512_shuffle_f32x4::<0x88>(ab_odd, cd_odd));
                        _mm512_storeu_ps(out.add(8 * out_stride), _mm512_shuffle_f32x4::<0xdd>(ab_even, cd_even));
                        _mm512_storeu_ps(out.add(12 * out_stride), _mm512_shuffle_f32x4::<0xdd>(ab_odd, cd_odd));
                    }
                }
                strip!(columns / 16 * 16, 16, __m512, _mm512_unpacklo_ps, _mm512_unpackhi_ps, _mm512_shuffle_ps);
            }
            while [TypeId::of::<V3>(), TypeId::of::<V4>()].contains(&TypeId::of::<S>()) && top + 8 <= rows {
                strip!(0, 8, __m256, _mm256_unpacklo_ps, _mm256_unpackhi_ps, _mm256_shuffle_ps);
            }
            while top + 4 <= rows {
                strip!(0, 4, __m128, _mm_unpacklo_ps, _mm_unpackhi_ps, _mm_shuffle_ps);
            }
        }
        top
    }
}
