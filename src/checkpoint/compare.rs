//! Comparing a saved run's settings with those that are given now.

use serde::Serialize;
use serde_json::Value;

use crate::{Error, Result};

/// The most characters of a value that a message shows.
const SHOWN_CHARACTERS: usize = 120;

/// Returns an error that names the first setting in which `stored` differs from `given`. The setting's name starts
/// with `what`.
pub fn check_same<T: Serialize>(what: &str, stored: &T, given: &T) -> Result<()> {
    let json = |value: &T| {
        serde_json::to_value(value).map_err(|error| Error::other(format!("`{what}` cannot be compared: {error}")))
    };
    compare(what.into(), &json(stored)?, &json(given)?)
}

fn compare(path: String, stored: &Value, given: &Value) -> Result<()> {
    match (stored, given) {
        _ if stored == given => Ok(()),
        (Value::Object(stored), Value::Object(given)) if stored.keys().eq(given.keys()) => {
            stored.iter().try_for_each(|(key, value)| compare(format!("{path}.{key}"), value, &given[key]))
        }
        (Value::Array(stored), Value::Array(given)) if stored.len() == given.len() => {
            (0..stored.len()).try_for_each(|index| compare(format!("{path}.{index}"), &stored[index], &given[index]))
        }
        _ => {
            let show = |value: &Value| value.to_string().chars().take(SHOWN_CHARACTERS).collect::<String>();
            Err(Error::invalid(format!("`{path}`"), show(given), format!("{}, as in the checkpoint", show(stored))))
        }
    }
}
