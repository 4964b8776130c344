//! Shifting and scaling of samples to mean 0 and deviation 1.

use burn::tensor::{DType, Element, ElementConversion};
use serde::{Deserialize, Serialize};

use super::{Number, Samples};
use crate::{Error, Result, support::error::check_shape};

/// Means and deviations, measured on training samples and then applied to any.
///
/// A feature that never varies keeps a deviation of 1, so it is only shifted. One that varies only by the rounding of
/// f32 is divided by its size, if that is above 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standardizer {
    mean: Vec<f64>,
    deviation: Vec<f64>,
}

impl Standardizer {
    /// [`overall`](Self::overall) for images and bytes, [`per_feature`](Self::per_feature) for the rest.
    pub fn new(samples: &Samples) -> Self {
        if samples.is_image_like() { Self::overall(samples) } else { Self::per_feature(samples) }
    }

    /// One mean and one deviation for all values.
    pub fn overall(samples: &Samples) -> Self {
        let (means, variances) = moments(samples);
        let count = means.len() as f64;
        let mean = means[0] + means.iter().map(|mean| mean - means[0]).sum::<f64>() / count;
        let variance = means.iter().zip(variances).map(|(own, variance)| variance + (own - mean).powi(2)).sum::<f64>();
        Self { mean: vec![mean], deviation: vec![deviation(mean, variance / count)] }
    }

    /// A mean and a deviation for each feature.
    pub fn per_feature(samples: &Samples) -> Self {
        let (mean, variances) = moments(samples);
        Self {
            deviation: mean.iter().zip(variances).map(|(&mean, variance)| deviation(mean, variance)).collect(),
            mean,
        }
    }

    /// One shift and one scale that take all values to the range from −1 to 1, as a generator that ends in `tanh` needs.
    pub fn spanning(samples: &Samples) -> Self {
        let values = (0..).map_while(|index| samples.get_raw(index)).flat_map(|sample| sample.to_vec());
        let [least, most] =
            values.fold([f64::MAX, f64::MIN], |[least, most], value| [least.min(value), most.max(value)]);
        let half = most / 2.0 - least / 2.0;
        Self { mean: vec![least + half], deviation: vec![if half > 0.0 { half } else { 1.0 }] }
    }

    /// The means: one, or one for each feature.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The deviations, laid out like the means.
    pub fn deviation(&self) -> &[f64] {
        &self.deviation
    }

    /// Takes standardised samples, laid end to end, back to their own units.
    pub fn unstandardize(&self, values: &mut [f64]) {
        for (value, (mean, deviation)) in values.iter_mut().zip(self.mean.iter().zip(&self.deviation).cycle()) {
            *value = *value * deviation + mean;
        }
    }

    /// Whether the two differ by no more than the rounding of their samples to f32 explains.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let are_close = |own: &[f64], theirs: &[f64]| {
            own.len() == theirs.len()
                && own
                    .iter()
                    .zip(theirs)
                    .zip(&self.deviation)
                    .all(|((own, theirs), unit)| (own - theirs).abs() <= 1e-5 * unit + 1e-7 * own.abs())
        };
        are_close(&self.mean, &other.mean) && are_close(&self.deviation, &other.deviation)
    }

    /// Whether rounding samples to f32 moves their standardised values by no more than about 1e-5.
    pub(crate) fn allows_single(&self) -> bool {
        self.mean
            .iter()
            .zip(&self.deviation)
            .all(|(mean, &unit)| mean.abs() <= 100.0 * unit && (1e-30..1e30).contains(&unit))
    }

    pub(super) fn check_fits(&self, width: usize) -> Result<()> {
        check_shape("the standardiser's deviation", &[self.mean.len()], &[self.deviation.len()])?;
        if let Some(deviation) = self.deviation.iter().find(|deviation| !(deviation.is_finite() && **deviation > 0.0)) {
            return Err(Error::invalid("a deviation of the standardiser", deviation, "finite and above 0"));
        }
        if self.mean.len() == 1 { Ok(()) } else { check_shape("a sample to standardise", &[self.mean.len()], &[width]) }
    }

    pub(super) fn write<E: Element, T: Number>(&self, out: &mut [E], values: &[T]) {
        let pairs = out.iter_mut().zip(values);
        if let ([mean], [deviation]) = (&self.mean[..], &self.deviation[..]) {
            let factor = 1.0 / deviation;
            pairs.for_each(|(out, &value)| *out = ((value.into() - mean) * factor).elem());
        } else {
            for ((out, &value), (mean, deviation)) in pairs.zip(self.mean.iter().zip(&self.deviation)) {
                *out = ((value.into() - mean) / deviation).elem();
            }
        }
    }

    /// Bytes lose nothing in f32 arithmetic, which is twice as wide.
    pub(super) fn write_bytes<E: Element>(&self, out: &mut [E], values: &[u8]) {
        if self.mean.len() > 1 || E::dtype() == DType::F64 {
            return self.write(out, values);
        }
        let (mean, factor) = (self.mean[0] as f32, (1.0 / self.deviation[0]) as f32);
        crate::compute::widest(
            #[inline(always)]
            move || {
                for (out, &value) in out.iter_mut().zip(values) {
                    *out = ((f32::from(value) - mean) * factor).elem();
                }
            },
        );
    }
}

/// Whole numbers about a large offset, such as dates, vary by little too, but by more than a fraction.
fn deviation(mean: f64, variance: f64) -> f64 {
    match variance.max(0.0).sqrt() {
        0.0 => 1.0,
        noise if noise <= (2.0 * f64::from(f32::EPSILON) * mean.abs()).min(0.01) => mean.abs().max(1.0),
        deviation => deviation,
    }
}

/// Each feature's mean and variance. Sums are taken about the first sample, so a large offset
/// costs no precision and a constant feature has a variance of exactly zero.
fn moments(samples: &Samples) -> (Vec<f64>, Vec<f64>) {
    let (count, width) = (samples.count() as f64, samples.width());
    let origin = samples.get_raw(0).expect("there is at least one sample").to_vec();
    let (mut sums, mut squares, mut row) = (vec![0.0; width], vec![0.0; width], vec![0.0f64; width]);
    for sample in (0..).map_while(|index| samples.get_raw(index)) {
        sample.write(&mut row);
        for (((sum, square), value), origin) in sums.iter_mut().zip(&mut squares).zip(&row).zip(&origin) {
            *sum += value - origin;
            *square += (value - origin) * (value - origin);
        }
    }
    let variances = sums.iter().zip(squares).map(|(sum, square)| square / count - (sum / count).powi(2)).collect();
    (sums.iter().zip(origin).map(|(sum, origin)| origin + sum / count).collect(), variances)
}
