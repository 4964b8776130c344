//! The one place where Cargo features choose a backend.

/// The backend that the enabled features choose: `flex` before `ndarray`.
#[cfg(feature = "flex")]
pub type DefaultBackend = burn::backend::Flex;

/// The backend that the enabled features choose: `flex` before `ndarray`.
#[cfg(all(feature = "ndarray", not(feature = "flex")))]
pub type DefaultBackend = burn::backend::NdArray;
