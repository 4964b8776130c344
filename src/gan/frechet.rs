//! The Fréchet distance between two sets of samples.

use super::metrics::rows;
use crate::{
    Error, Result,
    batch::Samples,
    support::error::{check_shape, check_size},
};

/// Jacobi's method converges quadratically, and needs about ten sweeps. This limit only ends a loop on rounding noise.
const MOST_SWEEPS: usize = 50;
/// Two vectors count as orthogonal once the cosine of their angle is below this.
const ORTHOGONAL: f64 = 1e-13;

/// The squared Fréchet distance between two Gaussians with the means and covariances of these samples:
/// `‖μ₁ − μ₂‖² + tr Σ₁ + tr Σ₂ − 2 tr √(Σ₁ Σ₂)`.
///
/// On a classifier's features, this is the measure behind FID. The time grows with the cube of the samples' width.
pub fn frechet_distance(samples: &Samples, reference: &Samples) -> Result<f64> {
    check_shape("a flattened sample", &[reference.width()], &[samples.width()])?;
    if samples.count().min(reference.count()) < 2 {
        return Err(Error::invalid("the number of samples", 1, "at least 2 on both sides"));
    }
    let width = samples.width() as u64;
    check_size("the covariance of the samples", width.saturating_mul(width).saturating_mul(24), crate::memory_limit())?;

    let [left, right] = [samples, reference].map(Gaussian::fit);
    // With Σ = F Fᵀ on both sides, the eigenvalues of √(Σ₁ Σ₂) are the singular values of F₁ᵀ F₂.
    let mut product: Vec<Vec<f64>> =
        right.factor.iter().map(|column| left.factor.iter().map(|other| dot(other, column)).collect()).collect();
    orthogonalize(&mut product);
    let root_trace: f64 = product.iter().map(|column| dot(column, column).sqrt()).sum();
    let between_means: f64 = left.mean.iter().zip(&right.mean).map(|(left, right)| (left - right).powi(2)).sum();
    match between_means + left.trace + right.trace - 2.0 * root_trace {
        distance if distance.is_finite() => Ok(distance.max(0.0)),
        _ => Err(Error::other("The covariance of the samples overflows. Scale the samples down.")),
    }
}

struct Gaussian {
    mean: Vec<f64>,
    /// The trace of the covariance Σ.
    trace: f64,
    /// The columns of a matrix F with F Fᵀ = Σ.
    factor: Vec<Vec<f64>>,
}

impl Gaussian {
    fn fit(samples: &Samples) -> Self {
        let (count, width) = (samples.count() as f64, samples.width());
        let values = rows(samples);
        let feature = |index: usize| values[index..].iter().step_by(width);
        let mean: Vec<f64> = (0..width).map(|index| feature(index).sum::<f64>() / count).collect();
        let centered: Vec<Vec<f64>> =
            (0..width).map(|index| feature(index).map(|value| value - mean[index]).collect()).collect();
        let mut columns: Vec<Vec<f64>> = centered
            .iter()
            .map(|left| centered.iter().map(|right| dot(left, right) / (count - 1.0)).collect())
            .collect();
        let trace = (0..width).map(|index| columns[index][index]).sum();

        // Once they are orthogonal, the columns of Σ are its eigenvectors u times their eigenvalues λ. F needs √λ u.
        orthogonalize(&mut columns);
        for column in &mut columns {
            let eigenvalue = dot(column, column).sqrt();
            if eigenvalue > 0.0 {
                for value in column {
                    *value /= eigenvalue.sqrt();
                }
            }
        }
        Self { mean, trace, factor: columns }
    }
}

/// Rotates pairs of a matrix's columns until all are orthogonal, by the one-sided method of Jacobi. Their lengths are
/// then the singular values of the matrix.
fn orthogonalize(columns: &mut [Vec<f64>]) {
    for _ in 0..MOST_SWEEPS {
        let mut has_rotated = false;
        for index in 1..columns.len() {
            let (earlier, rest) = columns.split_at_mut(index);
            let right = &mut rest[0];
            for left in earlier {
                let (left_square, right_square, overlap) = (dot(left, left), dot(right, right), dot(left, right));
                if overlap.abs() <= ORTHOGONAL * left_square.sqrt() * right_square.sqrt() {
                    continue;
                }
                let (sin, cos) = (0.5 * (2.0 * overlap / (left_square - right_square)).atan()).sin_cos();
                for (x, y) in left.iter_mut().zip(right.iter_mut()) {
                    (*x, *y) = (cos * *x + sin * *y, cos * *y - sin * *x);
                }
                has_rotated = true;
            }
        }
        if !has_rotated {
            break;
        }
    }
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}
