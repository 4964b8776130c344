//! Parsing of option names, shared by the enums that flags and files name.

use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::{Error, Result};

/// Reads a unit variant by its serde name, in any case and with `-` for `_`.
pub(crate) fn parse<T: DeserializeOwned>(what: &str, name: &str) -> Result<T> {
    let spelling = name.trim().to_lowercase().replace('-', "_");
    T::deserialize(spelling.into_deserializer()).map_err(|error: value::Error| {
        let message = error.to_string();
        let choices = message.rsplit_once("expected ").map_or(&*message, |(_, choices)| choices);
        Error::invalid(what, format!("{name:?}"), choices)
    })
}

/// Implements `FromStr` and `Display` by an enum's serde names.
macro_rules! by_name {
    ($kind:ty, $what:literal) => {
        impl std::str::FromStr for $kind {
            type Err = $crate::Error;

            fn from_str(name: &str) -> $crate::Result<Self> {
                $crate::names::parse($what, name)
            }
        }

        impl std::fmt::Display for $kind {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
    };
}

pub(crate) use by_name;
