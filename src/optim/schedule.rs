//! Factors on the learning rates over the course of a run.

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    support::{config::config, error::check_fraction},
};

/// How the rates fall after the warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Annealing {
    /// The factor stays at 1.
    Constant,
    /// The factor follows half a cosine wave, from 1 towards 0.
    Cosine,
    /// The factor decays exponentially, from 1 towards this value.
    Exponential(f64),
}

config! {
    /// A linear warm-up, then annealing.
    ///
    /// ```
    /// use backburn::{Annealing, Schedule};
    ///
    /// let schedule = Schedule::new().with_warm_up(0.0).with_annealing(Annealing::Exponential(0.01));
    /// assert!((schedule.factor(50, 100) - 0.1).abs() < 1e-12);
    /// ```
    #[derive(Copy, Debug, PartialEq)]
    pub struct Schedule {} defaults {
        /// The share of all steps over which the factor rises to 1.
        pub warm_up: f64 = 0.03,
        /// How the factor falls over the remaining steps.
        pub annealing: Annealing = Annealing::Cosine,
    }
}

impl Schedule {
    /// The factor for step `step` of `total`, counted from 0.
    pub fn factor(&self, step: usize, total: usize) -> f64 {
        let warm_up_steps = (self.warm_up * total as f64).round() as usize;
        if step < warm_up_steps {
            return (step + 1) as f64 / warm_up_steps as f64;
        }
        let progress = ((step - warm_up_steps) as f64 / total.saturating_sub(warm_up_steps).max(1) as f64).min(1.0);
        match self.annealing {
            Annealing::Constant => 1.0,
            Annealing::Cosine => 0.5 + 0.5 * (std::f64::consts::PI * progress).cos(),
            Annealing::Exponential(last) => last.powf(progress),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.annealing {
            Annealing::Exponential(last) if !(last > 0.0 && last <= 1.0) => {
                Err(Error::invalid("the last factor of an exponential schedule", last, "above 0 and at most 1"))
            }
            _ => check_fraction("the warm-up share", self.warm_up),
        }
    }
}
