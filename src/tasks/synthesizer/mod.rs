//! From a file to a generator of samples like its own.
