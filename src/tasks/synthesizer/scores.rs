//! How close a synthesizer's samples come to real data.

use std::fmt;

use burn::{prelude::Backend, tensor::activation::gelu};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde_json::{Value, json};

use super::{
    sampler::{Sampler, first},
    table_scores::{self, TableScores},
};
use crate::{
    Result,
    batch::Samples,
    compute::random::{self, Purpose},
    data::{GaussianMixture, Split},
    gan::{Coverage, frechet_distance, mmd, weighted_coverage},
    tasks::config::ClassifierConfig,
};

/// The number of samples that are scored, as in the PacGAN benchmarks.
const SCORED: usize = 2500;
/// A mixture is scored by at least this many samples for each of its Gaussians.
const SCORED_PER_MODE: usize = 100;
/// The classifier that judges samples sees about this many real ones, in 2 to 20 epochs.
const CLASSIFIER_SAMPLES: usize = 300_000;

/// How close a [`Synthesizer`](super::Synthesizer)'s samples come to real data. It prints as one line for each score.
///
/// A [`GaussianMixture`] has only the `coverage`. The distances need a test set of at least 2 samples.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SampleScores {
    /// How well the samples cover a mixture's Gaussians.
    pub coverage: Option<Coverage>,
    /// The [maximum mean discrepancy](crate::gan::mmd) between the samples and the test set. Lower is better.
    pub mmd: Option<f64>,
    /// The baseline for `mmd`: that of independent Gaussians with each feature's mean and variance.
    pub gaussian_mmd: Option<f64>,
    /// For data with classes: each class's share of the samples, as a classifier of the real data sees them.
    pub class_shares: Option<Vec<f64>>,
    /// For data with classes: the squared [Fréchet distance](crate::gan::frechet_distance) between the samples and the test
    /// set, in that classifier's last hidden layer. Lower is better.
    pub frechet: Option<f64>,
    /// The baseline for `frechet`: that of training samples.
    pub real_frechet: Option<f64>,
    /// For a table with at least 20 rows in each of its two sets: what its samples are worth, and how near they come.
    pub table: Option<TableScores>,
    /// The number of generations that the synthesizer was trained for.
    pub generations: usize,
    /// The [time of the fit](super::SynthesizerHistory::train_seconds).
    pub train_seconds: f64,
}

impl SampleScores {
    /// The scores that there are, as a JSON object. Those of the coverage and of a table stand among the others.
    pub fn to_json(&self) -> Value {
        let mut scores = json!({"generations": self.generations, "train_seconds": self.train_seconds});
        if let Some(coverage) = self.coverage {
            scores["modes"] = json!(coverage.modes);
            scores["high_quality"] = json!(coverage.high_quality);
            scores["reverse_kl"] = json!(coverage.reverse_kl);
            scores["spread"] = json!(coverage.spread);
        }
        let distances = [
            ("mmd", self.mmd),
            ("gaussian_mmd", self.gaussian_mmd),
            ("frechet", self.frechet),
            ("real_frechet", self.real_frechet),
        ];
        for (name, distance) in distances.into_iter().chain(self.table.iter().flat_map(TableScores::named)) {
            if let Some(distance) = distance {
                scores[name] = json!(distance);
            }
        }
        if let Some(shares) = &self.class_shares {
            scores["class_shares"] = json!(shares);
        }
        scores
    }
}

impl fmt::Display for SampleScores {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scores = self.to_json();
        let width = if self.table.is_some() { 25 } else { 14 };
        let lines = scores.as_object().into_iter().flatten().map(|(name, value)| format!("{name:<width$} {value}"));
        formatter.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

pub(super) fn against_mixture(sampler: &Sampler, mixture: GaussianMixture, seed: u64) -> Result<SampleScores> {
    let centers = mixture.centers();
    let samples = sampler.sample(SCORED.max(SCORED_PER_MODE * centers.count()), seed)?;
    let coverage = weighted_coverage(&samples, &centers, &mixture.weights(), mixture.sigma())?;
    Ok(SampleScores { coverage: Some(coverage), ..SampleScores::default() })
}

#[inline(never)]
pub(super) fn against_data<B: Backend>(
    sampler: &Sampler,
    data: &Split,
    seed: u64,
    device: &B::Device,
) -> Result<SampleScores> {
    let table = table_scores::of::<B>(sampler, data, seed, device)?;
    let mut scores = SampleScores { table, ..SampleScores::default() };
    let samples = sampler.sample(SCORED, seed)?;
    let test = first(data.test.samples(), SCORED)?;
    let has_distances = test.count() >= 2;
    if has_distances {
        scores.mmd = Some(mmd(&samples, &test)?);
        scores.gaussian_mmd = Some(mmd(&gaussians_like(data.train.samples())?, &test)?);
    }
    let classes = data.train.class_names().len();
    if classes < 2 {
        return Ok(scores);
    }

    let epochs = (CLASSIFIER_SAMPLES / data.train.samples().count()).clamp(2, 20);
    let classifier = ClassifierConfig::new().with_hidden([128, 64]).with_epochs(epochs).fit::<B>(data, device)?;
    let mut counts = vec![0usize; classes];
    for class in classifier.classes(&samples)? {
        counts[class] += 1;
    }
    scores.class_shares = Some(counts.into_iter().map(|count| count as f64 / SCORED as f64).collect());
    if has_distances {
        let features = |samples: &Samples| Samples::from_tensor(gelu(classifier.features(samples)?));
        let of_test = features(&test)?;
        scores.frechet = Some(frechet_distance(&features(&samples)?, &of_test)?);
        scores.real_frechet = Some(frechet_distance(&features(&first(data.train.samples(), SCORED)?)?, &of_test)?);
    }
    Ok(scores)
}

/// Samples of independent Gaussians, each with the mean and the variance of one feature of `real`.
fn gaussians_like(real: &Samples) -> Result<Samples> {
    // Welford's method, which loses no precision to a large mean.
    let mut moments = vec![(0.0, 0.0); real.width()];
    for (index, sample) in real.iter().enumerate() {
        for ((mean, squares), value) in moments.iter_mut().zip(sample.to_vec()) {
            let difference: f64 = value - *mean;
            *mean += difference / (index + 1) as f64;
            *squares += difference * (value - *mean);
        }
    }
    let mut rng = random::generator(1, Purpose::Fill, 0);
    let draw = |&(mean, squares): &(f64, f64)| {
        mean + (squares / real.count() as f64).sqrt() * rng.sample::<f64, _>(StandardNormal)
    };
    Samples::new(moments.iter().cycle().take(SCORED * real.width()).map(draw).collect(), &[real.width()])
}
