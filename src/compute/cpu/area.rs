//! Rectangles of matrices that several threads work on at once.

/// The top left corner of a rectangle in a row-major matrix.
///
/// It is a bare pointer, because the rectangles of several threads interleave in memory. Whoever
/// passes one on vouches that the rectangle is in bounds, and that no other thread writes to it.
#[derive(Clone, Copy)]
pub struct Area {
    pub corner: *mut f32,
    pub stride: usize,
}

// SAFETY: an area is only an address. Using it is unsafe, under the rule above.
unsafe impl Send for Area {}
// SAFETY: as for `Send`.
unsafe impl Sync for Area {}

impl Area {
    /// An area that is only read.
    pub fn of(values: &[f32], stride: usize) -> Self {
        Self { corner: values.as_ptr().cast_mut(), stride }
    }

    pub fn of_mut(values: &mut [f32], stride: usize) -> Self {
        Self { corner: values.as_mut_ptr(), stride }
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> Self {
        Self { corner: self.corner.wrapping_add(row * self.stride + column), ..self }
    }

    /// # Safety
    /// So many values from the start of this row are in bounds, and nothing writes to them meanwhile.
    #[inline(always)]
    pub unsafe fn row<'a>(self, row: usize, length: usize) -> &'a [f32] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.at(row, 0).corner, length) }
    }

    /// # Safety
    /// As for [`row`](Self::row), and nothing else reads them either.
    #[inline(always)]
    pub unsafe fn row_mut<'a>(self, row: usize, length: usize) -> &'a mut [f32] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.at(row, 0).corner, length) }
    }
}

/// `[rows, columns]`, as one long row if the rows of all these areas follow one another.
#[inline(always)]
pub fn runs([rows, columns]: [usize; 2], mut areas: impl Iterator<Item = Area>) -> [usize; 2] {
    if areas.all(|area| area.stride == columns) { [1, rows * columns] } else { [rows, columns] }
}
