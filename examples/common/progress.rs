//! A progress bar on standard error, with lines that stay above it.

use indicatif::{ProgressBar, ProgressStyle};

/// The bar disappears when it is dropped.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} eta {eta} {msg}").expect("it is valid");
        Self(if super::leads() { ProgressBar::no_length().with_style(style) } else { ProgressBar::hidden() })
    }

    pub fn update(&self, done: usize, total: usize, message: String) {
        self.0.set_length(total as u64);
        self.0.set_position(done as u64);
        self.0.set_message(message);
    }

    /// Prints even where the bar is hidden, as in a log file.
    pub fn line(&self, line: impl std::fmt::Display) {
        self.0.suspend(|| super::note(line));
    }
}
