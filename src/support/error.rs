//! The crate's one error type, and the checks that most modules share.

use std::{ops::Deref, path::PathBuf, sync::Arc};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation was refused or stopped.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A tensor, sample or list has the wrong size.
    #[error("{what} has shape {found:?}, but {expected:?} is needed")]
    #[non_exhaustive]
    Shape {
        /// The value at fault.
        what: String,
        /// The shape that is needed.
        expected: Vec<usize>,
        /// The shape that was given.
        found: Vec<usize>,
    },
    /// A setting or a value is outside its range.
    #[error("{what} is {value}, but must be {requirement}")]
    #[non_exhaustive]
    Invalid {
        /// The setting or value at fault.
        what: String,
        /// The value that was given.
        value: String,
        /// The values that are allowed.
        requirement: String,
    },
    /// An index is past the end.
    #[error("there is no {what} {index}: there are {count}, counted from 0")]
    #[non_exhaustive]
    Index {
        /// What was indexed.
        what: &'static str,
        /// The index that was given.
        index: usize,
        /// The number of valid indices.
        count: usize,
    },
    /// A phase ran before the one that it depends on.
    #[error("{what} has no value yet: {remedy}")]
    #[non_exhaustive]
    NotReady {
        /// What is missing.
        what: String,
        /// The call that provides the missing value.
        remedy: &'static str,
    },
    /// The loss, the energy or a parameter has exploded, or is no longer finite.
    #[error("training diverged at step {step}: {symptom}; {advice}")]
    #[non_exhaustive]
    Diverged {
        /// The step at which the divergence was noticed, counted from 1.
        step: u64,
        /// What was seen.
        symptom: String,
        /// What to change, which names the setting most likely at fault.
        advice: String,
    },
    /// A request needs more memory than its limit allows.
    #[error("{what} needs {bytes} bytes, more than the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// What was asked for.
        what: String,
        /// A lower bound on the bytes that the request needs.
        bytes: u64,
        /// The limit in bytes.
        limit: u64,
    },
    /// The backend's device cannot be used.
    #[error("no {backend} device can be used, so check the driver or build without this feature: {cause}")]
    #[non_exhaustive]
    Device {
        /// The Cargo feature that chose the backend.
        backend: &'static str,
        /// What the backend said.
        cause: String,
    },
    /// Any other failure, such as one of your own code in a callback or a custom function.
    #[error("{cause}")]
    #[non_exhaustive]
    Other {
        /// The message.
        cause: String,
        #[doc(hidden)]
        source: Option<Source>,
    },
    /// A file could not be read, understood or written.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with the file.
        cause: String,
        #[doc(hidden)]
        source: Option<Source>,
    },
}

/// A boxed error, which `?` can make from another library's error or from a message.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The error that [`std::error::Error::source`] returns. It is shared, so that an [`Error`] can be cloned.
#[derive(Clone)]
pub struct Source(Arc<Cause>);

impl Deref for Source {
    type Target = dyn std::error::Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &**self.0
    }
}

impl From<Cause> for Source {
    fn from(cause: Cause) -> Self {
        Self(Arc::new(cause))
    }
}

/// `Debug` prints the message, so that an error from `main` or `unwrap` is readable.
impl std::fmt::Debug for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::from_source(cause)
    }
}

impl Error {
    /// An error of your own, to return from a callback.
    pub fn other(cause: impl std::fmt::Display) -> Self {
        Self::Other { cause: cause.to_string(), source: None }
    }

    /// Like [`other`](Self::other), but keeps your error as the [`source`](std::error::Error::source).
    pub fn from_source(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Other { cause: source.to_string(), source: Some(Cause::from(source).into()) }
    }

    pub(crate) fn shape(what: impl ToString, expected: &[usize], found: &[usize]) -> Self {
        Self::Shape { what: what.to_string(), expected: expected.to_vec(), found: found.to_vec() }
    }

    /// An error that prints as "{what} is {value}, but must be {requirement}".
    pub(crate) fn invalid(what: impl ToString, value: impl ToString, requirement: impl ToString) -> Self {
        Self::Invalid { what: what.to_string(), value: value.to_string(), requirement: requirement.to_string() }
    }

    pub(crate) fn file(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string(), source: None }
    }

    /// An error in a file that `source` describes. The message is `preface`, followed by the message of `source`.
    pub(crate) fn in_file(path: impl Into<PathBuf>, preface: &str, source: impl Into<Cause>) -> Self {
        let source = source.into();
        Self::File { path: path.into(), cause: format!("{preface}{source}"), source: Some(source.into()) }
    }
}

pub(crate) fn check_shape(what: impl ToString, expected: &[usize], found: &[usize]) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::shape(what, expected, found)) }
}

pub(crate) fn check_index(what: &'static str, index: usize, count: usize) -> Result<()> {
    if index < count { Ok(()) } else { Err(Error::Index { what, index, count }) }
}

pub(crate) fn check_positive(what: impl ToString, value: usize) -> Result<()> {
    if value > 0 { Ok(()) } else { Err(Error::invalid(what, value, "at least 1")) }
}

/// Refuses a negative rate. Rates are applied in f32, so they must also be finite in f32.
pub(crate) fn check_rate(what: impl ToString, value: f64) -> Result<()> {
    if value >= 0.0 && (value as f32).is_finite() {
        Ok(())
    } else {
        Err(Error::invalid(what, value, "finite and not negative"))
    }
}

/// Refuses a value outside `[0, 1)`.
pub(crate) fn check_fraction(what: impl ToString, value: f64) -> Result<()> {
    if (0.0..1.0).contains(&value) { Ok(()) } else { Err(Error::invalid(what, value, "at least 0 and below 1")) }
}

/// Refuses a request for more than `limit` bytes.
pub(crate) fn check_size(what: impl ToString, bytes: u64, limit: u64) -> Result<()> {
    if bytes <= limit { Ok(()) } else { Err(Error::TooLarge { what: what.to_string(), bytes, limit }) }
}

/// The number of values in a tensor of this shape. The product saturates, so that a size check refuses an overflow.
pub(crate) fn size_of_shape(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}
