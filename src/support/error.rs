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
        /// The shape that fits.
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
        /// What it was.
        value: String,
        /// What it may be.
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
        /// How many there are.
        count: usize,
    },
    /// A phase ran before the one that it depends on.
    #[error("{what} has no value yet: {remedy}")]
    #[non_exhaustive]
    NotReady {
        /// What is missing.
        what: String,
        /// The call that provides it.
        remedy: &'static str,
    },
    /// Training left the range of sensible numbers.
    #[error("training diverged at step {step}: {symptom}; {advice}")]
    #[non_exhaustive]
    Diverged {
        /// The step at which it was noticed, counted from 1.
        step: u64,
        /// What was seen.
        symptom: String,
        /// The setting most likely at fault.
        advice: String,
    },
    /// A request needs more memory than its limit allows.
    #[error("{what} needs {bytes} bytes, more than the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// What was asked for.
        what: String,
        /// The bytes that it needs, at the least.
        bytes: u64,
        /// The limit in force.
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
    /// Your own code failed, in a callback or a custom function.
    #[error("{cause}")]
    #[non_exhaustive]
    Other {
        /// Its message.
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
        /// What is wrong with it.
        cause: String,
        #[doc(hidden)]
        source: Option<Source>,
    },
}

/// Any error, as `?` makes one from another library's or from a message.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What [`std::error::Error::source`] gives. It is shared, so that an [`Error`] can be cloned.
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

/// The message itself, so that `main` and `unwrap` print something readable.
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

    /// [`other`](Self::other), which keeps your error as its [`source`](std::error::Error::source).
    pub fn from_source(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Other { cause: source.to_string(), source: Some(Cause::from(source).into()) }
    }

    pub(crate) fn shape(what: impl ToString, expected: &[usize], found: &[usize]) -> Self {
        Self::Shape { what: what.to_string(), expected: expected.to_vec(), found: found.to_vec() }
    }

    pub(crate) fn invalid(what: impl ToString, value: impl ToString, requirement: impl ToString) -> Self {
        Self::Invalid { what: what.to_string(), value: value.to_string(), requirement: requirement.to_string() }
    }

    pub(crate) fn file(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string(), source: None }
    }

    /// A file's fault that another error describes, after these words.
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

/// Rates are applied in f32, so they must be finite there too.
pub(crate) fn check_rate(what: impl ToString, value: f64) -> Result<()> {
    if value >= 0.0 && (value as f32).is_finite() {
        Ok(())
    } else {
        Err(Error::invalid(what, value, "finite and not negative"))
    }
}

pub(crate) fn check_fraction(what: impl ToString, value: f64) -> Result<()> {
    if (0.0..1.0).contains(&value) { Ok(()) } else { Err(Error::invalid(what, value, "at least 0 and below 1")) }
}

pub(crate) fn check_size(what: impl ToString, bytes: u64, limit: u64) -> Result<()> {
    if bytes <= limit { Ok(()) } else { Err(Error::TooLarge { what: what.to_string(), bytes, limit }) }
}

/// The values in a tensor of this shape. It saturates, so that a size check refuses what would overflow.
pub(crate) fn size_of_shape(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}
