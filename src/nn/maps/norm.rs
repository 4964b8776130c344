//! `γ ⊙ x̂ + b`, where `x̂ = (x − mean) / √(variance + ε)`.

use crate::compute::{
    NormPass, Normed, Scalar, Shape, Slot, Transform,
    plan::{Draft, Name, Setting},
};

/// Where a norm's mean and variance come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    Sample,
    Batch,
    /// They are given, and so are constants.
    Running,
}

/// One evaluation of a norm.
#[derive(Clone, Copy)]
pub(super) struct Norm {
    pub layer: usize,
    pub shape: Normed,
    pub source: Source,
    pub x: Slot,
    /// The mean and the variance.
    pub statistics: [Slot; 2],
    pub gain: Slot,
}

impl Norm {
    pub fn predict(&self, plan: &mut Draft<'_>, bias: Option<Slot>, out: Slot) {
        let [mean, variance] = self.statistics;
        match self.source {
            Source::Sample => plan.transform(self.pass(NormPass::Measure), &[self.x], &self.statistics),
            Source::Batch => {
                let [means, variances, spreads] =
                    ["means", "variances", "spreads"].map(|symbol| self.each(plan, symbol));
                let share = plan.setting(Setting::Mean);
                plan.transform(self.pass(NormPass::Measure), &[self.x], &[means, variances]);
                plan.sum_rows(Some(mean), share, means);
                // Measured from the batch's mean, the variance loses no digits to a large one.
                plan.transform(self.pass(NormPass::Recentre), &[means, variances, mean], &[spreads]);
                plan.sum_rows(Some(variance), share, spreads);
            }
            Source::Running => {}
        }
        self.apply(plan, bias, out);
    }

    /// By the statistics that it has.
    pub fn apply(&self, plan: &mut Draft<'_>, bias: Option<Slot>, out: Slot) {
        let [mean, variance] = self.statistics;
        let inputs: Vec<Slot> = [self.x, mean, variance, self.gain].into_iter().chain(bias).collect();
        plan.transform(self.pass(NormPass::Apply), &inputs, &[out]);
    }

    /// Writes `factor` times the gradients of b and γ as far as they are asked for, and returns the error at `x`:
    /// `(γ e − mean(γ e) − x̂ mean(γ e x̂)) / √(variance + ε)`.
    pub fn back(
        &self,
        plan: &mut Draft<'_>,
        gradients: [Option<Slot>; 2],
        factor: Scalar,
        error_at_output: impl Fn(&mut Draft<'_>) -> Slot,
    ) -> Slot {
        let error = error_at_output(plan);
        let mut inputs = vec![self.x, self.statistics[0], self.statistics[1], error];
        let sums = ["Σe", "Σex̂"].map(|symbol| self.each(plan, symbol));
        plan.transform_error(self.pass(NormPass::Project), error, &inputs, &sums);
        gradients.into_iter().zip(sums).for_each(|(out, sums)| plan.sum_rows(out, factor, sums));
        inputs.push(self.gain);
        match self.source {
            Source::Sample => inputs.extend(sums),
            Source::Batch => inputs.extend(sums.map(|sums| {
                let mean = plan.temporary(Name("mean Σ", self.layer + 1), Shape::fixed([1, self.shape.channels]));
                let share = plan.setting(Setting::Mean);
                plan.sum_rows(Some(mean), share, sums);
                mean
            })),
            Source::Running => {}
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

    /// A value for each sample and channel.
    fn each(&self, plan: &mut Draft<'_>, symbol: &'static str) -> Slot {
        plan.temporary(Name(symbol, self.layer + 1), Shape::batch(self.shape.channels))
    }
}
