//! Batch norm outside a plan, from the passes that a norm has for each sample.

use super::{
    crew::{self, CHEAP},
    norm,
};
use crate::compute::{Floats, NormPass, NormShape};

/// Each channel's mean and variance in a batch of images.
pub(crate) struct BatchStatistics {
    /// It has a group for each channel.
    pub shape: NormShape,
    pub mean: Vec<f32>,
    pub variance: Vec<f32>,
}

/// Runs a pass on each sample. `inputs` gives a sample's inputs from its number.
fn run<'a>(
    shape: &NormShape,
    pass: NormPass,
    samples: usize,
    outputs: (&mut [f32], &mut [f32]),
    inputs: &(dyn Fn(usize) -> [&'a [f32]; 7] + Sync),
) {
    crew::chunks(samples, samples * shape.channels * shape.pixels / CHEAP, outputs, &|sample, out, other| {
        norm::run(shape, pass, inputs(sample), out, other)
    });
}

/// The mean of each channel's values, of which each sample has one.
fn mean_over_samples(values: &[f32], channels: usize) -> Vec<f32> {
    let mut means = vec![0.0; channels];
    super::reduce::sum_rows(&mut means, channels as f32 / values.len() as f32, values, channels, 1);
    means
}

impl BatchStatistics {
    pub fn measure(shape: NormShape, x: &[f32]) -> Self {
        let (channels, width) = (shape.channels, shape.channels * shape.pixels);
        let samples = x.len() / width;
        let [mut means, mut variances] = [(); 2].map(|()| Floats::new(samples * channels));
        run(&shape, NormPass::Measure, samples, (&mut means, &mut variances), &|sample| {
            [&x[sample * width..][..width], &[], &[], &[], &[], &[], &[]]
        });
        let mean = mean_over_samples(&means, channels);
        let mut spreads = Floats::new(samples * channels);
        for (sample, spreads) in spreads.chunks_mut(channels).enumerate() {
            let [means, variances] = [&means, &variances].map(|values| &values[sample * channels..]);
            norm::run(&shape, NormPass::Recentre, [means, variances, &mean, &[], &[], &[], &[]], spreads, &mut []);
        }
        Self { shape, mean, variance: mean_over_samples(&spreads, channels) }
    }

    /// `gain · x̂ + bias`
    pub fn normalize(&self, x: &[f32], gain: &[f32], bias: &[f32]) -> Floats {
        let width = self.shape.channels * self.shape.pixels;
        let mut out = Floats::new(x.len());
        run(&self.shape, NormPass::Apply, x.len() / width, (&mut out, &mut []), &|sample| {
            [&x[sample * width..][..width], &self.mean, &self.variance, gain, bias, &[], &[]]
        });
        out
    }

    /// The gradients of `x`, of the gain and of the bias, if the statistics were measured on `x`.
    pub fn backward(&self, x: &[f32], gain: &[f32], error: &[f32]) -> [Floats; 3] {
        let (channels, width) = (self.shape.channels, self.shape.channels * self.shape.pixels);
        let samples = x.len() / width;
        let of = |sample: usize| [x, error].map(|values| &values[sample * width..][..width]);
        let [mut sums, mut products] = [(); 2].map(|()| Floats::new(samples * channels));
        run(&self.shape, NormPass::Project, samples, (&mut sums, &mut products), &|sample| {
            [of(sample)[0], &self.mean, &self.variance, of(sample)[1], &[], &[], &[]]
        });
        let [sums, products] = [sums, products].map(|values| mean_over_samples(&values, channels));
        let mut by_x = Floats::new(x.len());
        run(&self.shape, NormPass::Back, samples, (&mut by_x, &mut []), &|sample| {
            [of(sample)[0], &self.mean, &self.variance, of(sample)[1], gain, &sums, &products]
        });
        let total = |means: Vec<f32>| means.iter().map(|mean| mean * samples as f32).collect::<Vec<f32>>().into();
        [by_x, total(products), total(sums)]
    }
}
