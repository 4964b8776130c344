//! One error for all the columns that are at fault.

use crate::data::Cause;

/// An error spells out so many faults, and counts the rest.
const LISTED_FAULTS: usize = 30;

/// An error unless there are no faults. Each is about one column.
pub fn all(faults: Vec<Cause>) -> Result<(), Cause> {
    match &faults[..] {
        [] => Ok(()),
        [only] => Err(only.clone()),
        _ => {
            let lines: String = faults.iter().take(LISTED_FAULTS).map(|fault| format!("\n  {fault}")).collect();
            let rest = if faults.len() > LISTED_FAULTS { ", of which these are the first" } else { "" };
            Err(format!("{} of its columns cannot be read{rest}:{lines}", faults.len()))
        }
    }
}
