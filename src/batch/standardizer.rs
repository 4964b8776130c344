//! Shifting and scaling of samples to mean 0 and deviation 1.

use burn::tensor::{DType, Element, ElementConversion};
use serde::{Deserialize, Serialize};

use super::Number;
use crate::{
    Error, Result,
    support::error::{check_index, check_positive, check_shape, size_of_shape},
};

/// Clipping leaves a standardised value alone up to this size.
const CLIP_START: f64 = 3.0;
/// Beyond that, a value grows by less than this.
const CLIP_REACH: f64 = 2.0;
/// A standardised logarithm lies at most so far below zero.
const LEAST_LOGARITHM: f64 = 10.0;
/// The means and the deviations of ImageNet's red, green and blue, on a scale from 0 to 1.
const IMAGENET: [[f64; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];

/// Means and deviations, [given](Self::given) or measured on training samples, and then applied to any.
///
/// A feature that never varies keeps a deviation of 1, so it is only shifted. One that varies only by the rounding of
/// f32 is divided by its size, if that is above 1.
///
/// For a table, [`Split::standardize`](crate::data::Split::standardize) makes one that may also clip outliers, take
/// logarithms or add features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standardizer {
    mean: Vec<f64>,
    deviation: Vec<f64>,
    /// The pixels in a channel, if each channel has one mean and one deviation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pixels: Option<usize>,
    /// Whether standardised values are [clipped softly](clip).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    clips: bool,
    /// The features whose logarithm is standardised.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    logarithmic: Vec<usize>,
    /// Their features follow the standardised ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    embeddings: Vec<Embedding>,
}

/// The piecewise-linear embedding of one raw feature. Between each two neighbouring knots, one more feature rises from
/// −½ to ½, so a network can learn a step at any of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Embedding {
    pub feature: usize,
    /// In strictly ascending order.
    pub knots: Vec<f64>,
}

impl Embedding {
    pub fn width(&self) -> usize {
        self.knots.len().saturating_sub(1)
    }
}

/// Means and deviations that are known beforehand.
impl Standardizer {
    /// One mean and one deviation for all values, or one of each for every feature.
    pub fn given(mean: &[f64], deviation: &[f64]) -> Result<Self> {
        let standardizer = Self::plain(mean.to_vec(), deviation.to_vec());
        check_positive("the number of means", mean.len())?;
        standardizer.check_fits(mean.len()).map(|()| standardizer)
    }

    /// One mean and one deviation for each channel of images with `[height, width]` pixels.
    pub fn per_channel(mean: &[f64], deviation: &[f64], sides: [usize; 2]) -> Result<Self> {
        let pixels = size_of_shape(&sides);
        check_positive("the number of pixels", pixels)?;
        Ok(Self { pixels: Some(pixels), ..Self::given(mean, deviation)? })
    }

    /// What networks that were trained on ImageNet expect, for images of `[channels, height, width]` whose values
    /// range from 0 to `white`, such as 255. One grey channel gets the average of the three colours' numbers.
    pub fn imagenet([channels, height, width]: [usize; 3], white: f64) -> Result<Self> {
        let [mean, deviation] = match channels {
            1 => IMAGENET.map(|colours| vec![white * colours.iter().sum::<f64>() / 3.0]),
            3 => IMAGENET.map(|colours| colours.map(|colour| white * colour).to_vec()),
            _ => return Err(Error::invalid("the number of channels for ImageNet's scaling", channels, "3 (RGB) or 1")),
        };
        Self::per_channel(&mean, &deviation, [height, width])
    }

    /// Whether it is [`per_channel`](Self::per_channel). No measured standardiser is.
    pub(crate) fn is_per_channel(&self) -> bool {
        self.pixels.is_some()
    }
}

impl Standardizer {
    pub(super) fn plain(mean: Vec<f64>, deviation: Vec<f64>) -> Self {
        Self { mean, deviation, pixels: None, clips: false, logarithmic: Vec::new(), embeddings: Vec::new() }
    }

    /// From the measured mean and deviation of each feature.
    pub(crate) fn from_moments(moments: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let (mean, deviation) = moments.into_iter().map(|(mean, deviation)| (mean, divisor(mean, deviation))).unzip();
        Self::plain(mean, deviation)
    }

    pub(crate) fn with_clipping(self) -> Self {
        Self { clips: true, ..self }
    }

    pub(crate) fn with_logarithms(self, logarithmic: Vec<usize>) -> Self {
        Self { logarithmic, ..self }
    }

    pub(crate) fn with_embeddings(self, embeddings: Vec<Embedding>) -> Self {
        Self { embeddings, ..self }
    }

    /// Whether it only shifts and scales, as all did in files of formats 1 and 2.
    pub(crate) fn is_plain(&self) -> bool {
        !self.clips && self.logarithmic.is_empty() && self.embeddings.is_empty()
    }

    /// The number of features that it adds to a sample.
    pub(crate) fn added_width(&self) -> usize {
        self.embeddings.iter().map(Embedding::width).sum()
    }

    /// The means: one, one for each feature, or one for each channel.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The deviations, laid out like the means.
    pub fn deviation(&self) -> &[f64] {
        &self.deviation
    }

    /// Takes standardised samples, laid end to end, back to their own units. A value that was clipped stays so, and the
    /// samples must have no added features.
    pub fn unstandardize(&self, values: &mut [f64]) {
        let runs = values.chunks_mut(self.pixels.unwrap_or(1).max(1));
        for (run, (mean, deviation)) in runs.zip(self.mean.iter().zip(&self.deviation).cycle()) {
            run.iter_mut().for_each(|value| *value = *value * deviation + mean);
        }
        for &feature in &self.logarithmic {
            for value in values.iter_mut().skip(feature).step_by(self.mean.len().max(1)) {
                *value = value.exp();
            }
        }
    }

    /// Whether the two differ by no more than the rounding of their samples to f32 explains.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let are_close = |left: &[f64], right: &[f64]| {
            let mut pairs = left.iter().zip(right).zip(&self.deviation);
            left.len() == right.len()
                && pairs.all(|((left, right), unit)| (left - right).abs() <= 1e-5 * unit + 1e-7 * left.abs())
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
        if let Some(mean) = self.mean.iter().find(|mean| !mean.is_finite()) {
            return Err(Error::invalid("a mean of the standardiser", mean, "finite"));
        }
        if self.is_per_channel() && !self.is_plain() {
            return Err(Error::other("a standardiser of channels cannot clip, take logarithms or embed"));
        }
        if self.mean.len() != 1 || !self.is_plain() || self.is_per_channel() {
            let expected = self.mean.len().saturating_mul(self.pixels.unwrap_or(1));
            check_shape("a sample to standardise", &[expected], &[width])?;
        }
        for &feature in self.logarithmic.iter().chain(self.embeddings.iter().map(|embedding| &embedding.feature)) {
            check_index("feature to standardise", feature, width)?;
        }
        match self.embeddings.iter().find(|embedding| !embedding.knots.is_sorted_by(|left, right| left < right)) {
            Some(Embedding { knots, .. }) => {
                Err(Error::invalid("the list of an embedding's knots", format!("{knots:?}"), "in ascending order"))
            }
            None => Ok(()),
        }
    }

    pub(super) fn write<E: Element, T: Number>(&self, out: &mut [E], values: &[T]) {
        if !self.is_plain() {
            return self.write_row(out, values);
        }
        let moments = self.mean.iter().zip(&self.deviation);
        if let Some(run) = self.run_length(values.len()) {
            for ((out, values), (mean, deviation)) in out.chunks_mut(run).zip(values.chunks(run)).zip(moments) {
                let factor = 1.0 / deviation;
                out.iter_mut().zip(values).for_each(|(out, &value)| *out = ((value.into() - mean) * factor).elem());
            }
        } else {
            for ((out, &value), (mean, deviation)) in out.iter_mut().zip(values).zip(moments) {
                *out = ((value.into() - mean) / deviation).elem();
            }
        }
    }

    /// How many neighbouring values of a sample share a mean. It is `None` if each feature has its own.
    fn run_length(&self, width: usize) -> Option<usize> {
        self.pixels.or((self.mean.len() == 1).then_some(width.max(1)))
    }

    /// The general case, which tables need.
    fn write_row<E: Element, T: Number>(&self, out: &mut [E], values: &[T]) {
        let limit = |standardised: f64| if self.clips { clip(standardised) } else { standardised };
        let (scaled, mut added) = out.split_at_mut(values.len());
        for ((out, &value), (mean, deviation)) in
            scaled.iter_mut().zip(values).zip(self.mean.iter().zip(&self.deviation))
        {
            *out = limit((value.into() - mean) / deviation).elem();
        }
        for &feature in &self.logarithmic {
            // A test set may hold a target that is not positive. It counts as a very small one.
            let logarithm = values[feature].into().max(f64::MIN_POSITIVE).ln();
            scaled[feature] = ((logarithm - self.mean[feature]) / self.deviation[feature]).max(-LEAST_LOGARITHM).elem();
        }
        for embedding in &self.embeddings {
            let value: f64 = values[embedding.feature].into();
            let pieces = added.split_off_mut(..embedding.width()).unwrap_or_default();
            for (out, knots) in pieces.iter_mut().zip(embedding.knots.windows(2)) {
                *out = (((value - knots[0]) / (knots[1] - knots[0])).clamp(0.0, 1.0) - 0.5).elem();
            }
        }
    }

    /// Bytes lose nothing in f32 arithmetic, whose vectors hold twice as many values.
    pub(super) fn write_bytes<E: Element>(&self, out: &mut [E], values: &[u8]) {
        let Some(run) = self.run_length(values.len()).filter(|_| self.is_plain() && E::dtype() != DType::F64) else {
            return self.write(out, values);
        };
        crate::compute::widest(
            #[inline(always)]
            move || {
                let runs = out.chunks_mut(run).zip(values.chunks(run));
                for ((out, values), (&mean, deviation)) in runs.zip(self.mean.iter().zip(&self.deviation)) {
                    let (mean, factor) = (mean as f32, (1.0 / deviation) as f32);
                    for (out, &value) in out.iter_mut().zip(values) {
                        *out = ((f32::from(value) - mean) * factor).elem();
                    }
                }
            },
        );
    }
}

/// The identity up to [`CLIP_START`], from where it bends smoothly towards a bound. It keeps the order of values.
fn clip(value: f64) -> f64 {
    let excess = value.abs() - CLIP_START;
    if excess <= 0.0 {
        return value;
    }
    (CLIP_START + CLIP_REACH / (CLIP_REACH / excess).hypot(1.0)).copysign(value)
}

/// What a feature is divided by. A deviation that is only the rounding of f32 is not scaled up. Whole numbers about a
/// large offset, such as dates, also vary little for their size, but by more than 0.01.
fn divisor(mean: f64, deviation: f64) -> f64 {
    match deviation {
        0.0 => 1.0,
        noise if noise <= (2.0 * f64::from(f32::EPSILON) * mean.abs()).min(0.01) => mean.abs().max(1.0),
        deviation => deviation,
    }
}
