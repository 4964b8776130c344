//! Raw pointers into matrices that several threads work on at once.

/// The top left corner of a rectangle in a row-major matrix.
///
/// It is a raw pointer and not a slice, because the rectangles of several threads interleave in memory. A function that
/// reads or writes through one is unsafe: its caller guarantees that the rectangle is in bounds and free of data races.
#[derive(Clone, Copy)]
pub struct MatrixPtr {
    pub corner: *mut f32,
    /// The number of values from one row to the next.
    pub stride: usize,
}

// SAFETY: this is only an address, and every access through it is unsafe under the rule above.
unsafe impl Send for MatrixPtr {}
// SAFETY: sharing it gives another thread nothing but a copy of the address.
unsafe impl Sync for MatrixPtr {}

impl MatrixPtr {
    /// A pointer that must only be read through.
    pub fn new(values: &[f32], stride: usize) -> Self {
        Self { corner: values.as_ptr().cast_mut(), stride }
    }

    pub fn new_mut(values: &mut [f32], stride: usize) -> Self {
        Self { corner: values.as_mut_ptr(), stride }
    }

    /// The pointer this many rows down and columns across.
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> Self {
        Self { corner: self.corner.wrapping_add(row * self.stride + column), ..self }
    }

    /// `length` values from the start of a row.
    ///
    /// # Safety
    /// The values are in bounds, and nothing writes to them while the slice is in use.
    #[inline(always)]
    pub unsafe fn row<'a>(self, row: usize, length: usize) -> &'a [f32] {
        // SAFETY: the caller guarantees the bounds and rules out writes.
        unsafe { std::slice::from_raw_parts(self.at(row, 0).corner, length) }
    }

    /// `length` values from the start of a row, for writing.
    ///
    /// # Safety
    /// The pointer comes from [`new_mut`](Self::new_mut), the values are in bounds, and nothing else reads or writes
    /// them while the slice is in use.
    #[inline(always)]
    pub unsafe fn row_mut<'a>(self, row: usize, length: usize) -> &'a mut [f32] {
        // SAFETY: the caller guarantees the bounds and exclusive access.
        unsafe { std::slice::from_raw_parts_mut(self.at(row, 0).corner, length) }
    }
}

/// Returns `[rows, columns]`, as one long row if the rows follow one another without gaps in all these matrices.
#[inline(always)]
pub fn merge_rows([rows, columns]: [usize; 2], mut matrices: impl Iterator<Item = MatrixPtr>) -> [usize; 2] {
    if matrices.all(|matrix| matrix.stride == columns) { [1, rows * columns] } else { [rows, columns] }
}
