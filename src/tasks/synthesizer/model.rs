//! A trained synthesizer.

use std::{io::Write, path::Path};

use burn::prelude::Backend;

use super::{
    data::{RealData, check_raw},
    progress::SynthesizerHistory,
    run,
    sampler::Sampler,
    scores::{self, SampleScores},
    twin::twin,
};
use crate::{Error, Result, batch::Samples, data::Split};

/// A trained population of generators that knows its data's columns and scaling. Its samples are in the data's own units.
///
/// ```
/// use backburn::{DefaultBackend as B, tasks::{Synthesizer, SynthesizerConfig}};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("shapes.safetensors");
///
/// let device = backburn::default_device()?;
/// let synthesizer = SynthesizerConfig::new().with_generations(20).fit::<B>("docs/shapes.csv", &device)?;
/// synthesizer.save(&path)?;
///
/// let loaded = Synthesizer::<B>::load(&path, &device)?;
/// loaded.write_csv(std::io::stdout(), 5, 0)?;
/// assert_eq!(loaded.rows(5, 0)?, synthesizer.rows(5, 0)?);
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Debug)]
pub struct Synthesizer<B: Backend> {
    sampler: Sampler,
    history: SynthesizerHistory,
    /// The data of the fit. A loaded synthesizer has none.
    real: Option<RealData>,
    device: B::Device,
}

/// Files.
impl<B: Backend> Synthesizer<B> {
    pub(super) fn new(
        sampler: Sampler,
        history: SynthesizerHistory,
        real: Option<RealData>,
        device: B::Device,
    ) -> Self {
        Self { sampler, history, real, device }
    }

    /// Opens what [`save`](Self::save) wrote, or the checkpoint of a fit, on any backend.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<Self> {
        let (run, info) = run::open::<B>(path.as_ref(), device)?;
        let history = SynthesizerHistory { generations: run.generations(), ..SynthesizerHistory::default() };
        Ok(Self::new(Sampler { run, info }, history, None, device.clone()))
    }

    /// Saves all that sampling needs, in one step. Only a [checkpoint](super::SynthesizerConfig::with_checkpoint) can be
    /// resumed.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.sampler.run.save(path.as_ref(), &self.sampler.info, false)
    }
}

/// Sampling. The same `count` and `seed` give the same samples in every form.
impl<B: Backend> Synthesizer<B> {
    /// Samples in the shape of the real ones. Those of a table have its features, with categories as indicators.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Samples> {
        self.sampler.sample(count, seed)
    }

    /// Samples as the cells of a table's rows. They are spelled as in the table, missing ones too. Any other data has
    /// a cell for each value.
    pub fn rows(&self, count: usize, seed: u64) -> Result<Vec<Vec<String>>> {
        self.rows_given(count, seed, &[])
    }

    /// [`rows`](Self::rows) that have these cells: each is the name of a column, and a value as the table spells it. Rows
    /// are drawn until enough match, so it is an error if fewer than about one in a million do.
    pub fn rows_given(&self, count: usize, seed: u64, given: &[(&str, &str)]) -> Result<Vec<Vec<String>>> {
        self.sampler.rows(count, seed, given)
    }

    /// The names of the cells in a [row](Self::rows). There are none unless the data was a table with a header.
    pub fn header(&self) -> Vec<String> {
        self.sampler.header()
    }

    /// Writes any [`header`](Self::header) and the [`rows`](Self::rows) as CSV, in memory that does not grow with `count`.
    pub fn write_csv(&self, output: impl Write, count: usize, seed: u64) -> Result<()> {
        self.write_csv_given(output, count, seed, &[])
    }

    /// [`write_csv`](Self::write_csv) for [`rows_given`](Self::rows_given).
    pub fn write_csv_given(
        &self,
        mut output: impl Write,
        count: usize,
        seed: u64,
        given: &[(&str, &str)],
    ) -> Result<()> {
        self.sampler.write_csv(&mut output, count, seed, given)
    }
}

/// Results.
impl<B: Backend> Synthesizer<B> {
    /// Compares 2,500 samples with the test set of `data`, which must have the features of the training data and must not
    /// be standardised. For a table, or data with classes, classifiers are trained first.
    pub fn score(&self, data: &Split) -> Result<SampleScores> {
        check_raw(data)?;
        scores::against_data::<B>(&self.sampler, data, self.seed(), &self.device)
            .map(|scores| self.with_history(scores))
    }

    /// The [`score`](Self::score) on the data of the fit or, for a [`GaussianMixture`](crate::data::GaussianMixture), the
    /// coverage of its Gaussians. A table that was learned whole has no rows left to be scored by, so the scores are those
    /// of a like population that learns from half of it.
    pub fn score_held_out(&self) -> Result<SampleScores> {
        let real = self.real()?;
        match real.mixture {
            Some(mixture) => {
                scores::against_mixture(&self.sampler, mixture, self.seed()).map(|scores| self.with_history(scores))
            }
            None if real.split.is_whole && real.split.train.samples().count() < 2 => {
                Ok(self.with_history(SampleScores::default()))
            }
            None if real.split.is_whole => {
                let (twin, halves) = twin(&*self.sampler.run, &real.split)?;
                scores::against_data::<B>(&twin, &halves, self.seed(), &self.device)
                    .map(|scores| self.with_history(scores))
            }
            None => self.score(&real.split),
        }
    }

    /// Draws samples as an SVG or a PNG: points over the data of the fit, and images as a sheet. Beside them are the
    /// members' shares, or an E-GAN's winning mutations. For images, a PNG has a larger sheet instead.
    #[cfg(feature = "plot")]
    pub fn plot(&self, path: impl AsRef<Path>) -> Result<()> {
        let real = self.real()?.split.train.samples();
        super::picture::save(path.as_ref(), &self.sampler, real, &self.history.winners, self.seed())
    }

    /// How the fit went.
    pub fn history(&self) -> &SynthesizerHistory {
        &self.history
    }

    fn real(&self) -> Result<&RealData> {
        let missing =
            "A loaded synthesizer does not have the data of its fit. Give `score` the data to compare it with.";
        self.real.as_ref().ok_or_else(|| Error::other(missing))
    }

    /// The seed of the run, from which scores and pictures draw their samples.
    fn seed(&self) -> u64 {
        self.sampler.run.settings().seed()
    }

    fn with_history(&self, scores: SampleScores) -> SampleScores {
        SampleScores { generations: self.history.generations, train_seconds: self.history.train_seconds, ..scores }
    }
}
