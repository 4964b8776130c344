//! The weights of a layer's errors.

use crate::{Error, Result, support::config::config};

config! {
    /// Precisions π, by which a layer's share of the energy is `½ Σ (π e² − ln π)`: its errors have the variance `1 / π`.
    #[derive(Debug, PartialEq)]
    pub struct PrecisionConfig {
        /// One for the whole layer, or one for each of its outputs.
        pub values: Vec<f64>,
    } defaults {
        /// Whether `ln π` is a parameter, `log_precision`, which starts from the values. It learns as a bias does.
        pub learns: bool = false,
    }
}

impl PrecisionConfig {
    pub(crate) fn logs(&self) -> Vec<f64> {
        self.values.iter().map(|value| value.ln()).collect()
    }

    pub(super) fn check(&self, owner: &str, width: usize) -> Result<()> {
        if ![1, width].contains(&self.values.len()) {
            let what = format!("the number of precisions of {owner}");
            return Err(Error::invalid(what, self.values.len(), format!("1, or {width} for one each")));
        }
        let fault = self.values.iter().find(|&&value| !(value > 0.0 && (value as f32).is_normal()));
        fault.map_or(Ok(()), |value| {
            Err(Error::invalid(format!("a precision of {owner}"), value, "positive and finite"))
        })
    }
}
