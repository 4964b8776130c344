//! Measuring samples for a [`Standardizer`].

use super::{Samples, Standardizer};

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
        let variance =
            means.iter().zip(variances).map(|(feature, variance)| variance + (feature - mean).powi(2)).sum::<f64>();
        Self::from_moments([(mean, (variance / count).max(0.0).sqrt())])
    }

    /// A mean and a deviation for each feature.
    pub fn per_feature(samples: &Samples) -> Self {
        let (means, variances) = moments(samples);
        Self::from_moments(means.into_iter().zip(variances.into_iter().map(|variance| variance.max(0.0).sqrt())))
    }

    /// One shift and one scale that take all values to the range from −1 to 1, as a generator that ends in `tanh` needs.
    pub fn spanning(samples: &Samples) -> Self {
        let [least, most] = samples.raw_range();
        let half = most / 2.0 - least / 2.0;
        Self::plain(vec![least + half], vec![if half > 0.0 { half } else { 1.0 }])
    }
}

impl Samples {
    /// The least and the largest value, before any standardising.
    pub(crate) fn raw_range(&self) -> [f64; 2] {
        let values = (0..).map_while(|index| self.get_raw(index)).flat_map(|sample| sample.to_vec());
        values.fold([f64::MAX, f64::MIN], |[least, most], value| [least.min(value), most.max(value)])
    }
}

/// Each feature's mean and variance. Sums are taken about the first sample, so a large offset
/// costs no precision and a constant feature has a variance of exactly zero.
fn moments(samples: &Samples) -> (Vec<f64>, Vec<f64>) {
    let count = samples.count() as f64;
    let origin = samples.get_raw(0).expect("there is at least one sample").to_vec();
    let [mut sums, mut squares, mut row] = [(); 3].map(|()| vec![0.0f64; origin.len()]);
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
