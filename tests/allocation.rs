//! What training allocates on the tuned CPU kernels. One test alone, since the allocator sees every thread.
#![cfg(not(feature = "_gpu"))]

mod common;

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use backburn::batch::Sequence;
use backburn::pc::{
    Convolution, DirectFeedback, InferenceConfig, KppcLayerConfig, KppcNetworkConfig, NetworkBuilder, Trainer,
};
use burn::prelude::*;
use common::{one_hot, uniform};

/// Counts the bytes that are held, and notes the largest allocation.
struct CountingAllocator;

static LARGEST: AtomicUsize = AtomicUsize::new(0);
static HELD: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.fetch_max(layout.size(), Relaxed);
        HELD.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller meets the conditions of `alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `alloc` got this pointer from the system, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn check<B: Backend>() {
    let first = Convolution::new([3, 10, 10], 16, 3).with_padding(1).with_max_pool(2);
    let images = [first, Convolution::new(first.output(), 24, 3)].map(KppcLayerConfig::convolution);
    let convolving = KppcNetworkConfig::new(images.into_iter().chain([KppcLayerConfig::new(216, 20)]).collect());
    let stem = NetworkBuilder::new(&[3, 10, 10]).conv(16, 3).batch_norm();
    let block = stem.conv(24, 3).stride(2).batch_norm().conv(24, 3).batch_norm().join().residual(1);
    let networks = [
        KppcNetworkConfig::from_sizes(&[300, 200, 250, 20]),
        convolving.with_activation(backburn::Activation::Gelu),
        block.global_average_pool().dropout(0.1).dense(20).build().unwrap(),
    ];
    let rules = [DirectFeedback::Gated, DirectFeedback::Plain, DirectFeedback::None, DirectFeedback::Primed];
    let side_by_side = networks.iter().flat_map(|network| rules.map(|direct| network.clone().with_direct(direct)));
    // A fit takes these as a wavefront, so that is what they promise.
    let segmented = [networks[0].clone(), networks[2].clone()].map(|network| network.with_cuts(1).unwrap());
    for config in side_by_side.chain(segmented) {
        let direct = config.direct;
        let before = HELD.load(Relaxed);
        let batch = |rows: usize| (uniform::<B, 2>([rows, 300], 0), one_hot::<B>([rows, 20]));
        let full = batch(128);
        let mut trainer = Trainer::<B>::new(config.init(&Default::default()).unwrap()).unwrap();
        if config.has_segments() {
            trainer.set_wavefront(Some(true));
        } else {
            trainer.set_inference(InferenceConfig::new().with_steps(2)).unwrap();
        }
        trainer.reserve(128).unwrap();

        let memory = config.memory::<B>(128);
        let (held, promised) = ((HELD.load(Relaxed) - before) as f64, (memory.total() - memory.fallback) as f64);
        // The size of the plans themselves is an estimate, made for those that run side by side.
        let tolerance = if config.has_segments() { 0.04 } else { 0.01 };
        assert!((held / promised - 1.0).abs() < tolerance, "{direct}: {held} bytes are held, not {promised}");

        // Rows of a larger tensor, as a user's own loop takes them, are read in place too.
        let (inputs, targets) = batch(300);
        let view = (inputs.narrow(0, 50, 128), targets.narrow(0, 50, 128));
        let batches = [full.clone(), batch(100), view, full];
        LARGEST.store(0, Relaxed);
        for (input, target) in batches {
            trainer.step(input, target).unwrap();
        }
        // The smallest tensor with a row for each sample has 8,000 bytes. Planning for a new batch size takes less.
        assert!(LARGEST.load(Relaxed) < 8000, "{direct}: a step allocated {} bytes at once", LARGEST.load(Relaxed));
    }
}

fn a_sequence_is_written_in_place() {
    let mut sequence = Sequence::<backburn::DefaultBackend>::zeros([1000, 4, 8], &Default::default()).unwrap();
    LARGEST.store(0, Relaxed);
    sequence.add_value(500, uniform([4, 8], 0)).unwrap();
    assert!(LARGEST.load(Relaxed) < 8000, "a write allocated {} bytes at once", LARGEST.load(Relaxed));
}

#[test]
fn steps_allocate_no_tensor_and_hold_what_was_promised() {
    // The threads of the pool hold a little themselves.
    rayon::broadcast(|_| {});
    on_each_backend!(check);
    a_sequence_is_written_in_place();
}
