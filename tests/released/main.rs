//! The examples of release 0.1.0, which must keep compiling: programs written against a release keep working.
//!
//! Only their module paths differ from the released ones. Never adapt them to a change: add a folder for a new release.
#![allow(dead_code)]

mod classify;
mod common;
mod convolve;
mod deep;
mod evolve;
mod head;
#[cfg(feature = "train")]
mod learner;
mod predict;
mod recall;
mod regress;
mod track;
mod vowels;

/// The compiler makes this check. Such bounds are part of what users' programs rely on.
fn keep_their_traits<B: burn::prelude::Backend>() {
    fn shared<T: Clone + std::fmt::Debug + Send + Sync>() {}
    fn survives_a_panic<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    shared::<backburn::pc::Trainer<B>>();
    shared::<backburn::pc::KppcNetwork<B>>();
    shared::<backburn::pc::Tracker<B>>();
    shared::<backburn::pc::Report>();
    shared::<backburn::Error>();
    survives_a_panic::<backburn::Error>();
}
