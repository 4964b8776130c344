//! Counts kernel launches and reads from the device, by listening to wgpu's own log of its calls.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use burn::prelude::*;

static LAUNCHES: AtomicUsize = AtomicUsize::new(0);
static READS: AtomicUsize = AtomicUsize::new(0);

struct Listener;

impl log::Log for Listener {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("wgpu_core")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            let message = record.args().to_string();
            LAUNCHES.fetch_add(message.starts_with("ComputePass::dispatch").into(), SeqCst);
            READS.fetch_add(message.starts_with("Buffer::map_async").into(), SeqCst);
        }
    }

    fn flush(&self) {}
}

/// The launches and the reads that `work` causes. What it returns is kept until it has been computed.
pub fn count<B: Backend, T>(work: impl FnOnce() -> T) -> [usize; 2] {
    let counts = || {
        B::sync(&Default::default()).expect("the device works");
        [LAUNCHES.load(SeqCst), READS.load(SeqCst)]
    };
    log::set_logger(&Listener).ok();
    log::set_max_level(log::LevelFilter::Trace);
    let (before, _result, after) = (counts(), work(), counts());
    log::set_max_level(log::LevelFilter::Off);
    [after[0] - before[0], after[1] - before[1]]
}
