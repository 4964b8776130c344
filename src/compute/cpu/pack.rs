//! Copies blocks of a product's factors into the order in which its tiles read them.

use pulp::Simd;

use super::{pointer::MatrixPtr, simd::prefetch, transpose::transpose};

/// A read-only matrix: row-major, or the transpose of a row-major one.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub values: &'a [f32],
    /// The length of a row as stored.
    pub stride: usize,
    pub transposed: bool,
}

impl<'a> View<'a> {
    pub fn new(values: &'a [f32], stride: usize) -> Self {
        Self { values, stride, transposed: false }
    }

    /// The part of the matrix that starts at `(row, column)`.
    pub fn from(self, row: usize, column: usize) -> Self {
        let offset = if self.transposed { column * self.stride + row } else { row * self.stride + column };
        Self { values: &self.values[offset..], ..self }
    }

    /// Where the first `rows × columns` of the matrix are stored, and their shape in memory.
    pub fn stored(self, [rows, columns]: [usize; 2]) -> (MatrixPtr, [usize; 2]) {
        (MatrixPtr::new(self.values, self.stride), if self.transposed { [columns, rows] } else { [rows, columns] })
    }
}

/// Lays the first `depth × columns` of `source` out as panels of `depth × WIDTH`, padded with zeros.
#[inline(always)]
pub fn panels<S: Simd, const WIDTH: usize>(out: &mut [f32], source: View<'_>, depth: usize, columns: usize) {
    let (lines, _) = out.as_chunks_mut::<WIDTH>();
    let whole = columns / WIDTH;
    if !columns.is_multiple_of(WIDTH) {
        lines[whole * depth..][..depth].fill([0.0; WIDTH]);
    }
    if source.transposed {
        for (panel, lines) in lines.chunks_mut(depth).take(columns.div_ceil(WIDTH)).enumerate() {
            let stored = source.from(0, panel * WIDTH).values;
            let count = WIDTH.min(columns - panel * WIDTH);
            transpose::<S>(lines.as_flattened_mut(), WIDTH, stored, source.stride, [count, depth]);
        }
        return;
    }
    // A few rows at a time, so that the reads and the writes both stay within few cache lines.
    for top in (0..depth).step_by(8) {
        let rows = top..depth.min(top + 8);
        for panel in 0..whole {
            for row in rows.clone() {
                lines[panel * depth + row]
                    .copy_from_slice(&source.values[row * source.stride + panel * WIDTH..][..WIDTH]);
            }
        }
        let rest = columns % WIDTH;
        if rest == 0 {
            continue;
        }
        for row in rows {
            copy_short(
                &mut lines[whole * depth + row][..rest],
                &source.values[row * source.stride + whole * WIDTH..][..rest],
            );
        }
    }
}

/// Lays the first `rows × depth` of a transposed `source` out as strips of `depth × ROWS`. The unused rows
/// of the last strip are not written.
#[inline(always)]
pub fn strips<const ROWS: usize>(out: &mut [f32], source: View<'_>, depth: usize, rows: usize) {
    let (lines, _) = out.as_chunks_mut::<ROWS>();
    for (strip, lines) in lines.chunks_mut(depth).take(rows.div_ceil(ROWS)).enumerate() {
        let count = ROWS.min(rows - strip * ROWS);
        let values = &source.values[strip * ROWS..];
        for (line, stored) in lines.iter_mut().zip(values.chunks(source.stride)) {
            // The strips after these come from the next cache line of each stored row.
            prefetch(stored.as_ptr().wrapping_add(16));
            match stored.first_chunk() {
                Some(whole) => *line = *whole,
                None => copy_short(&mut line[..count], &stored[..count]),
            }
        }
    }
}

/// `copy_from_slice` for a few values, by two moves that overlap. A call of `memcpy` would cost more than the copy.
#[inline(always)]
pub fn copy_short(out: &mut [f32], source: &[f32]) {
    #[inline(always)]
    fn ends<const N: usize>(out: &mut [f32], source: &[f32]) {
        let last = source.len() - N;
        out[..N].copy_from_slice(&source[..N]);
        out[last..][..N].copy_from_slice(&source[last..][..N]);
    }
    match source.len() {
        1 => ends::<1>(out, source),
        2..4 => ends::<2>(out, source),
        4..8 => ends::<4>(out, source),
        8..16 => ends::<8>(out, source),
        16..=32 => ends::<16>(out, source),
        _ => out.copy_from_slice(source),
    }
}
