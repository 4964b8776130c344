//! How well samples match a distribution.

use crate::{Error, Result, batch::Samples, support::error::check_shape};

/// Samples against a mixture of round Gaussians, as in the PacGAN benchmarks.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Coverage {
    /// The number of centres that have a high-quality sample, which is one within 3σ.
    pub modes: usize,
    /// The share of samples that are of high quality.
    pub high_quality: f64,
    /// The divergence of the high-quality samples' mode shares from the true ones. It is `None` if no sample is of high quality.
    pub reverse_kl: Option<f64>,
    /// The deviation of the high-quality samples about the mean of their mode, along one axis and divided by σ. Point masses give 0.
    pub spread: Option<f64>,
}

/// All samples, laid end to end.
pub(super) fn rows(samples: &Samples) -> Vec<f64> {
    samples.iter().flat_map(|sample| sample.to_vec()).collect()
}

fn squared_distance(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| (left - right) * (left - right)).sum()
}

/// Measures `samples` against equally likely Gaussians of deviation `sigma` at `centers`.
pub fn coverage(samples: &Samples, centers: &Samples, sigma: f64) -> Result<Coverage> {
    weighted_coverage(samples, centers, &vec![1.0; centers.count()], sigma)
}

/// [`coverage`] of Gaussians whose shares are in proportion to `weights`.
pub fn weighted_coverage(samples: &Samples, centers: &Samples, weights: &[f64], sigma: f64) -> Result<Coverage> {
    check_shape("the list of weights", &[centers.count()], &[weights.len()])?;
    if let Some(weight) = weights.iter().find(|weight| !(**weight > 0.0 && weight.is_finite())) {
        return Err(Error::invalid("a weight", weight, "finite and above 0"));
    }
    check_shape("a flattened sample", &[centers.width()], &[samples.width()])?;
    if !(sigma > 0.0 && sigma.is_finite()) {
        return Err(Error::invalid("sigma", sigma, "finite and above 0"));
    }
    let width = samples.width();
    let (points, centre_values) = (rows(samples), rows(centers));
    let mut modes: Vec<Vec<&[f64]>> = vec![Vec::new(); centers.count()];
    for point in points.chunks(width) {
        let distances = centre_values.chunks(width).map(|center| squared_distance(point, center)).enumerate();
        let nearest = distances
            .min_by(|left, right| left.1.total_cmp(&right.1))
            .filter(|nearest| nearest.1 <= 9.0 * sigma * sigma);
        if let Some((mode, _)) = nearest {
            modes[mode].push(point);
        }
    }
    let good: usize = modes.iter().map(Vec::len).sum();
    let total: f64 = weights.iter().sum();
    let shares = modes.iter().map(|members| members.len() as f64 / good as f64).zip(weights);
    let divergence =
        shares.filter(|(share, _)| *share > 0.0).map(|(share, weight)| share * (share * total / weight).ln());
    let reverse_kl = (good > 0).then(|| divergence.sum());

    modes.retain(|members| !members.is_empty());
    let scatter = modes.iter().map(|members| {
        let mean: Vec<f64> = (0..width)
            .map(|axis| members.iter().map(|point| point[axis]).sum::<f64>() / members.len() as f64)
            .collect();
        members.iter().map(|point| squared_distance(point, &mean)).sum::<f64>()
    });
    Ok(Coverage {
        modes: modes.len(),
        high_quality: good as f64 / samples.count() as f64,
        reverse_kl,
        spread: (good > modes.len())
            .then(|| (scatter.sum::<f64>() / ((good - modes.len()) * width) as f64).sqrt() / sigma),
    })
}

/// The maximum mean discrepancy: the root of the unbiased estimate, or 0 where that is negative.
///
/// The kernel is `exp(−‖x − y‖² / m)`, where `m` is the median squared distance among the first 500
/// samples of `reference`. The time grows with the square of the number of samples.
pub fn mmd(samples: &Samples, reference: &Samples) -> Result<f64> {
    check_shape("a flattened sample", &[reference.width()], &[samples.width()])?;
    if samples.count().min(reference.count()) < 2 {
        return Err(Error::invalid("the number of samples", 1, "at least 2 on both sides"));
    }
    let (left, right) = (rows(samples), rows(reference));
    let similarity = Similarity::for_reference(&right, samples.width());
    match similarity.within(&left) + similarity.within(&right) - 2.0 * similarity.between(&left, &right) {
        square if square.is_nan() => {
            Err(Error::other("The squared distance between two samples overflows. Scale the samples down."))
        }
        square => Ok(square.max(0.0).sqrt()),
    }
}

/// A Gaussian kernel, which is averaged over pairs of rows.
pub(super) struct Similarity {
    width: usize,
    scale: f64,
}

impl Similarity {
    /// The kernel whose scale is the median squared distance among the first 500 rows of `reference`.
    pub fn for_reference(reference: &[f64], width: usize) -> Self {
        let mut distances: Vec<f64> =
            pairs(&reference[..reference.len().min(500 * width)], width).filter(|&distance| distance > 0.0).collect();
        distances.sort_unstable_by(f64::total_cmp);
        Self { width, scale: distances.get(distances.len() / 2).copied().unwrap_or(1.0) }
    }

    /// The kernel's mean over all pairs of different rows.
    pub fn within(&self, rows: &[f64]) -> f64 {
        self.mean(pairs(rows, self.width))
    }

    /// The kernel's mean over all pairs of a left and a right row.
    pub fn between(&self, left: &[f64], right: &[f64]) -> f64 {
        self.mean(
            left.chunks(self.width)
                .flat_map(|left| right.chunks(self.width).map(move |right| squared_distance(left, right))),
        )
    }

    fn mean(&self, distances: impl Iterator<Item = f64>) -> f64 {
        let (sum, count) =
            distances.fold((0.0, 0.0), |(sum, count), distance| (sum + (-distance / self.scale).exp(), count + 1.0));
        sum / count
    }
}

/// The squared distance of each pair of different rows.
fn pairs(rows: &[f64], width: usize) -> impl Iterator<Item = f64> {
    rows.chunks(width)
        .enumerate()
        .flat_map(move |(index, left)| rows.chunks(width).take(index).map(move |right| squared_distance(left, right)))
}
