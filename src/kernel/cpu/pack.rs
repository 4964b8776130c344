//! Copies blocks of a product's factors into the order in which its tiles read them.

/// A read-only matrix: row-major, or the transpose of a row-major one.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub values: &'a [f32],
    /// The length of a row as stored.
    pub stride: usize,
    pub transposed: bool,
}

impl View<'_> {
    /// The part of the matrix that starts at `(row, column)`.
    pub fn from(self, row: usize, column: usize) -> Self {
        let offset = if self.transposed { column * self.stride + row } else { row * self.stride + column };
        Self { values: &self.values[offset..], ..self }
    }

    pub fn transpose(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }
}

/// Lays the first `depth × columns` of `source` out as panels of `depth × WIDTH`, padded with zeros.
#[inline(always)]
pub fn panels<const WIDTH: usize>(out: &mut [f32], source: View<'_>, depth: usize, columns: usize) {
    let (lines, _) = out.as_chunks_mut::<WIDTH>();
    let whole = columns / WIDTH;
    if !columns.is_multiple_of(WIDTH) {
        lines[whole * depth..][..depth].fill([0.0; WIDTH]);
    }
    if source.transposed {
        for (panel, lines) in lines.chunks_mut(depth).take(columns.div_ceil(WIDTH)).enumerate() {
            transposed_panel(lines, source.from(0, panel * WIDTH), WIDTH.min(columns - panel * WIDTH));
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
        for row in rows.filter(|_| rest > 0) {
            lines[whole * depth + row][..rest]
                .copy_from_slice(&source.values[row * source.stride + whole * WIDTH..][..rest]);
        }
    }
}

#[inline(always)]
fn transposed_panel<const WIDTH: usize>(lines: &mut [[f32; WIDTH]], source: View<'_>, columns: usize) {
    let depth = lines.len();
    let stored = |column: usize| &source.values[column * source.stride..][..depth];
    for left in (0..columns / 4 * 4).step_by(4) {
        let [a, b, c, d] =
            [stored(left), stored(left + 1), stored(left + 2), stored(left + 3)].map(|row| row.as_chunks::<4>().0);
        for ((((lines, a), b), c), d) in lines.as_chunks_mut::<4>().0.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            for (line, values) in lines.iter_mut().zip(transpose([*a, *b, *c, *d])) {
                line[left..left + 4].copy_from_slice(&values);
            }
        }
    }
    for column in 0..columns {
        let done = if column < columns / 4 * 4 { depth / 4 * 4 } else { 0 };
        lines[done..].iter_mut().zip(&stored(column)[done..]).for_each(|(line, value)| line[column] = *value);
    }
}

#[inline(always)]
fn transpose(block: [[f32; 4]; 4]) -> [[f32; 4]; 4] {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128, _MM_TRANSPOSE4_PS};
        let [mut a, mut b, mut c, mut d]: [__m128; 4] = pulp::cast(block);
        // SAFETY: SSE is part of every x86-64 processor.
        unsafe { _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
        pulp::cast([a, b, c, d])
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::array::from_fn(|row| std::array::from_fn(|column| block[column][row]))
}
