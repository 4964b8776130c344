//! Parsing of option names, shared by the enums that flags and files name.

use std::fmt::Display;

use strum::VariantArray;

use crate::{Error, Result};

/// Parses a variant from its name. Case is ignored, and `-` counts as `_`.
pub(crate) fn parse<T: VariantArray + Display + Copy>(what: &str, name: &str) -> Result<T> {
    let spelling = |name: &str| name.trim().to_lowercase().replace('-', "_");
    T::VARIANTS.iter().copied().find(|variant| spelling(&variant.to_string()) == spelling(name)).ok_or_else(|| {
        let choices: Vec<String> = T::VARIANTS.iter().map(|variant| format!("`{variant}`")).collect();
        Error::invalid(what, format!("{name:?}"), format!("one of {}", choices.join(", ")))
    })
}

/// Implements `FromStr` with this crate's error, which lists the valid names. strum's derive has its own error type.
macro_rules! by_name {
    ($kind:ty, $what:literal) => {
        impl std::str::FromStr for $kind {
            type Err = $crate::Error;

            fn from_str(name: &str) -> $crate::Result<Self> {
                $crate::support::names::parse($what, name)
            }
        }
    };
}

pub(crate) use by_name;
