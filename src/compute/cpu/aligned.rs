//! Memory for slots and working space: many pieces of one allocation, on huge pages where there are any.

use std::{
    alloc::{self, Layout},
    ptr::NonNull,
    sync::Arc,
};

/// The number of values in a cache line.
const LINE: usize = 16;
/// The bytes of a huge page on x86-64 Linux.
const HUGE_PAGE: usize = 2 << 20;

/// An allocation, which lasts as long as any piece of it.
struct Block {
    start: NonNull<f32>,
    layout: Layout,
}

// SAFETY: a block never touches its memory except to free it. Each piece belongs to one `Aligned`, like a `Box<[f32]>`.
unsafe impl Send for Block {}
// SAFETY: a shared block gives access to nothing but its address and its layout.
unsafe impl Sync for Block {}

impl Block {
    /// Allocates zeros, on huge pages if they fill one. On small pages, a packed factor lands unevenly in the L2 cache, and
    /// walking a matrix by columns misses the TLB.
    fn zeroed(length: usize) -> Self {
        let bytes = length.max(1).checked_mul(size_of::<f32>()).expect("the memory limit was checked");
        let layout = Layout::from_size_align(bytes, if bytes >= HUGE_PAGE { HUGE_PAGE } else { 64 })
            .expect("the memory limit was checked");
        // SAFETY: the layout is not empty, and the advice and the zeros cover only what was allocated.
        unsafe {
            let start = NonNull::new(alloc::alloc(layout)).unwrap_or_else(|| alloc::handle_alloc_error(layout));
            #[cfg(target_os = "linux")]
            if bytes >= HUGE_PAGE {
                libc::madvise(start.as_ptr().cast(), bytes / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE);
            }
            start.write_bytes(0, bytes);
            Self { start: start.cast(), layout }
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `zeroed` allocated this pointer with this layout, and no piece of the block is left.
        unsafe { alloc::dealloc(self.start.as_ptr().cast(), self.layout) }
    }
}

/// Values that start at a cache line, and are zero at first.
#[derive(Default)]
pub struct Aligned {
    block: Option<Arc<Block>>,
    offset: usize,
    length: usize,
}

/// Hands out consecutive pieces of one new allocation.
pub struct BumpAllocator {
    block: Arc<Block>,
    used: usize,
}

impl BumpAllocator {
    /// Each piece is followed by a spare line, so that equal matrices do not fall on the same cache sets.
    pub fn padded_length(length: usize) -> usize {
        length.next_multiple_of(LINE) + LINE
    }

    /// Allocates memory for pieces of these lengths. It gives `None` if there are no pieces.
    pub fn new(lengths: impl Iterator<Item = usize>) -> Option<Self> {
        let total: usize = lengths.map(Self::padded_length).sum();
        (total > 0).then(|| Self { block: Arc::new(Block::zeroed(total)), used: 0 })
    }

    /// The next piece. It starts with as many of these values as fit, and the rest is zero.
    pub fn take(&mut self, length: usize, values: &[f32]) -> Aligned {
        let mut piece = Aligned { block: Some(self.block.clone()), offset: self.used, length };
        self.used += Self::padded_length(length);
        assert!(self.used * size_of::<f32>() <= self.block.layout.size());
        let kept = length.min(values.len());
        piece[..kept].copy_from_slice(&values[..kept]);
        piece
    }
}

impl Aligned {
    /// Grows to at least `length` values. Growing loses the old values.
    pub fn grow(&mut self, length: usize) {
        if length > self.length
            && let Some(mut allocator) = BumpAllocator::new([length].into_iter())
        {
            *self = allocator.take(length, &[]);
        }
    }

    fn start(&self) -> *mut f32 {
        self.block.as_ref().map_or(NonNull::dangling(), |block| block.start).as_ptr().wrapping_add(self.offset)
    }
}

impl std::ops::Deref for Aligned {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: `BumpAllocator::take` gave this initialised part of the block to this piece alone.
        unsafe { std::slice::from_raw_parts(self.start(), self.length) }
    }
}

impl std::ops::DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: no other piece overlaps this one, and `&mut self` excludes other uses of it.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.length) }
    }
}
