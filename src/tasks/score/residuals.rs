//! The errors of a regression.

use std::fmt;

use crate::{
    Error, Result,
    support::error::{check_positive, check_shape},
};

/// The errors of a regression on one target, in its own units.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Residuals {
    /// 1 less the squared error over the target's variance. `None` if the target does not vary.
    pub r2: Option<f64>,
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// The root mean squared error of always guessing the mean.
    pub baseline: f64,
}

impl Residuals {
    /// There must be a finite prediction for each true value.
    pub fn new(truth: &[f64], predictions: &[f64]) -> Result<Self> {
        check_shape("the list of predictions", &[truth.len()], &[predictions.len()])?;
        check_positive("the number of predictions", truth.len())?;
        let mean = |term: &dyn Fn(usize) -> f64| (0..truth.len()).map(term).sum::<f64>() / truth.len() as f64;
        // Summing about the first value keeps the variance of a constant target exactly zero.
        let centre = truth[0] + mean(&|at| truth[at] - truth[0]);
        let variance = mean(&|at| (truth[at] - centre).powi(2));
        let squared = mean(&|at| (truth[at] - predictions[at]).powi(2));
        if !squared.is_finite() {
            return Err(Error::invalid("the mean squared error", squared, "finite"));
        }
        let r2 = (variance > 0.0).then(|| 1.0 - squared / variance);
        let mae = mean(&|at| (truth[at] - predictions[at]).abs());
        Ok(Self { r2, rmse: squared.sqrt(), mae, baseline: variance.sqrt() })
    }
}

impl fmt::Display for Residuals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { r2, rmse, mae, baseline } = self;
        let r2 = r2.map_or("undefined".into(), |r2| format!("{r2:.4}"));
        // Four digits of the error, whatever its unit.
        let digits = (3.0 - rmse.max(f64::MIN_POSITIVE).log10().floor()).clamp(0.0, 12.0) as usize;
        write!(
            formatter,
            "R² {r2}, RMSE {rmse:.digits$}, MAE {mae:.digits$}; the mean alone gives an RMSE of {baseline:.digits$}"
        )
    }
}
