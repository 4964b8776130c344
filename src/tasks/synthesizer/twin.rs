//! Scoring a population that has left no rows over to be scored by.

use super::{
    data::RealData,
    recipe,
    run::Run,
    sampler::Sampler,
    settings::{Scheme, Settings},
};
use crate::{Result, data::Split};

/// For a population that has learned from all of a table: one like it that has learned from half of the rows, and the
/// table with the other half as its test set.
pub(super) fn twin(original: &dyn Run, table: &Split) -> Result<(Sampler, Split)> {
    let settings = original.settings();
    let mut split = table.clone();
    (split.train, split.test) = table.train.hold_out(0.5, settings.seed())?;
    let real = RealData { split, mixture: None };
    let (train, info) = real.encode(Scheme::Likelihood, &settings, None)?;
    // The size that suits a table goes by the root of its number of rows.
    let population = (original.shares().len() as f64 * std::f64::consts::FRAC_1_SQRT_2).ceil() as usize;
    let (mut run, _) = recipe::likelihood(&Settings { population: Some(population), ..settings }, &train, &info)?;
    run.fit(&train, Some(original.generations()), &mut |_| Ok(false))?;
    Ok((Sampler { run, info }, real.split))
}
