//! The norm `γ ⊙ x̂ + b`, where `x̂ = (x − mean) / √(variance + ε)`.

use crate::compute::{
    NormPass, NormShape, Scalar, Shape, Slot, Transform,
    plan::{Draft, Name, Setting},
};

/// Where a norm's mean and variance come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StatisticsSource {
    /// They are measured on each sample: group norm and layer norm.
    Sample,
    /// They are measured on the batch: batch norm in training.
    Batch,
    /// They are the running statistics, and so constants in the backward pass.
    Running,
}

/// One evaluation of a norm.
#[derive(Clone, Copy)]
pub(super) struct Norm {
    pub layer: usize,
    pub shape: NormShape,
    pub source: StatisticsSource,
    /// The norm's input.
    pub x: Slot,
    /// The mean and the variance.
    pub statistics: [Slot; 2],
    pub gain: Slot,
}

impl Norm {
    /// Measures the mean and the variance, unless they are running statistics, and normalises by them.
    pub fn predict(&self, plan: &mut Draft<'_>, bias: Option<Slot>, out: Slot) {
        let [mean, variance] = self.statistics;
        match self.source {
            StatisticsSource::Sample => plan.transform(self.pass(NormPass::Measure), &[self.x], &self.statistics),
            StatisticsSource::Batch => {
                let [means, variances, spreads] =
                    ["means", "variances", "spreads"].map(|symbol| self.per_channel(plan, symbol));
                let share = plan.setting(Setting::Mean);
                plan.transform(self.pass(NormPass::Measure), &[self.x], &[means, variances]);
                plan.sum_rows(Some(mean), share, means);
                // The variance is measured around the batch's mean, so that a large mean does not cost it digits.
                plan.transform(self.pass(NormPass::Recentre), &[means, variances, mean], &[spreads]);
                plan.sum_rows(Some(variance), share, spreads);
            }
            StatisticsSource::Running => {}
        }
        self.apply(plan, bias, out);
    }

    /// Normalises by the values that `statistics` holds already.
    pub fn apply(&self, plan: &mut Draft<'_>, bias: Option<Slot>, out: Slot) {
        let [mean, variance] = self.statistics;
        let inputs: Vec<Slot> = [self.x, mean, variance, self.gain].into_iter().chain(bias).collect();
        plan.transform(self.pass(NormPass::Apply), &inputs, &[out]);
    }

    /// The backward pass. Returns the error at `x`, which is `(γ e − mean(γ e) − x̂ mean(γ e x̂)) / √(variance + ε)`.
    ///
    /// It also writes `factor` times the gradients of b and γ, into those of the `gradients` that are given.
    pub fn backward(
        &self,
        plan: &mut Draft<'_>,
        gradients: [Option<Slot>; 2],
        factor: Scalar,
        error_at_output: impl Fn(&mut Draft<'_>) -> Slot,
    ) -> Slot {
        let error = error_at_output(plan);
        let mut inputs = vec![self.x, self.statistics[0], self.statistics[1], error];
        let sums = ["Σe", "Σex̂"].map(|symbol| self.per_channel(plan, symbol));
        plan.transform_error(self.pass(NormPass::Project), error, &inputs, &sums);
        for (out, sums) in gradients.into_iter().zip(sums) {
            plan.sum_rows(out, factor, sums);
        }
        inputs.push(self.gain);
        match self.source {
            StatisticsSource::Sample => inputs.extend(sums),
            StatisticsSource::Batch => inputs.extend(sums.map(|sums| {
                let mean = plan.temporary(Name("mean Σ", self.layer + 1), Shape::fixed([1, self.shape.channels]));
                let share = plan.setting(Setting::Mean);
                plan.sum_rows(Some(mean), share, sums);
                mean
            })),
            StatisticsSource::Running => {}
        }
        // Computing the error again costs less than holding it until all samples have been summed.
        let error = error_at_output(plan);
        inputs[3] = error;
        let out = plan.temporary(Name("ex", self.layer + 1), plan.shape(self.x));
        plan.transform_error(self.pass(NormPass::Back), error, &inputs, &[out]);
        out
    }

    fn pass(&self, pass: NormPass) -> Transform {
        Transform::Norm(self.shape, pass)
    }

    /// A temporary with one value for each sample and channel.
    fn per_channel(&self, plan: &mut Draft<'_>, symbol: &'static str) -> Slot {
        plan.temporary(Name(symbol, self.layer + 1), Shape::batch(self.shape.channels))
    }
}
