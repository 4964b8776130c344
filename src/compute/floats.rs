//! Memory for the values of tensors on the host, which is used again once a tensor is dropped.
//!
//! The system's allocator hands large blocks back to the kernel. A training step would then fault all its pages in anew,
//! which takes longer than most operations on them.

use std::{
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
    sync::{Mutex, MutexGuard, PoisonError},
};

use burn_std::{AllocationController, AllocationProperty, Bytes};
use pulp::bytemuck;

use super::cpu::Aligned;

/// The system's allocator serves fewer values than this well.
const SMALLEST: usize = 8 * 1024;

/// Values that a tensor can take over without a copy.
pub(crate) struct Floats(pub(super) Bytes);

impl Floats {
    /// So many values, of any content.
    pub fn new(length: usize) -> Self {
        if length < SMALLEST {
            return vec![0.0; length].into();
        }
        // Eight sizes for each power of two let tensors of similar sizes share blocks.
        let block = spares().take(length.next_multiple_of(length.next_power_of_two() / 16));
        // SAFETY: all values of a block are initialised, and it has at least `length`.
        Self(unsafe { Bytes::from_controller(Box::new(Lease(block)), length * size_of::<f32>()) })
    }

    pub fn copy_of(values: &[f32]) -> Self {
        let mut copy = Self::new(values.len());
        copy.copy_from_slice(values);
        copy
    }
}

impl From<Vec<f32>> for Floats {
    fn from(values: Vec<f32>) -> Self {
        Self(Bytes::from_elems(values))
    }
}

impl Deref for Floats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// The blocks that no tensor uses. With those in use, they never exceed the most that has been in use by more than a
/// quarter, and they are freed with the last block in use.
struct Spares {
    /// The last one was returned last, and so is the likeliest to be in the cache.
    blocks: Vec<Aligned>,
    /// These three count values.
    spare: usize,
    used: usize,
    most_used: usize,
}

fn spares() -> MutexGuard<'static, Spares> {
    static SPARES: Mutex<Spares> = Mutex::new(Spares { blocks: Vec::new(), spare: 0, used: 0, most_used: 0 });
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Spares {
    fn take(&mut self, length: usize) -> Aligned {
        self.used += length;
        self.most_used = self.most_used.max(self.used);
        if let Some(index) = self.blocks.iter().rposition(|block| block.len() == length) {
            self.spare -= length;
            return self.blocks.remove(index);
        }
        while self.used + self.spare > self.most_used + self.most_used / 4 {
            self.spare -= self.blocks.remove(0).len();
        }
        let mut block = Aligned::default();
        block.grow(length);
        block
    }

    fn give_back(&mut self, block: Aligned) {
        self.used -= block.len();
        self.spare += block.len();
        self.blocks.push(block);
        if self.used == 0 {
            (self.blocks, self.spare, self.most_used) = (Vec::new(), 0, 0);
        }
    }
}

/// A block in use.
struct Lease(Aligned);

impl Drop for Lease {
    fn drop(&mut self) {
        spares().give_back(std::mem::take(&mut self.0));
    }
}

impl AllocationController for Lease {
    /// Burn copies bytes at the alignment that they report, and refuses a whole cache line.
    fn alloc_align(&self) -> usize {
        align_of::<u128>()
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Other
    }

    unsafe fn memory_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: these are the block's bytes, and the caller writes only initialised ones.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), size_of_val(&*self.0)) }
    }

    fn memory(&self) -> &[MaybeUninit<u8>] {
        // SAFETY: these are the block's bytes.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), size_of_val(&*self.0)) }
    }
}
