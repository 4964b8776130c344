//! From a file to a saved model.

// No program links to the build of the unit tests, so there it would only cost time.
#[cfg(feature = "plot")]
pub mod plot;
#[cfg(all(not(test), any(feature = "ndarray", feature = "flex", feature = "_gpu")))]
mod precompiled;
pub mod score;
mod synthesizer;
