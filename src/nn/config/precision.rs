//! The weights of a layer's errors.

use crate::{Error, Result, support::config::config};

config! {
    /// The precisions π of a layer's errors, which are their inverse variances. The layer's energy is
    /// `½ Σ (π e² − ln π)`.
    #[derive(Debug, PartialEq)]
    pub struct PrecisionConfig {
        /// One precision for the whole layer, or one for each of its outputs.
        pub values: Vec<f64>,
    } defaults {
        /// Whether `ln π` is a parameter. It is then named `log_precision`, starts from `values`, and learns as a bias
        /// does.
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
            return Err(Error::invalid(what, self.values.len(), format!("1, or {width} to give each output its own")));
        }
        match self.values.iter().find(|&&value| !(value > 0.0 && (value as f32).is_normal())) {
            Some(value) => Err(Error::invalid(format!("a precision of {owner}"), value, "positive and finite")),
            None => Ok(()),
        }
    }
}
