//! The losses of both sides and their gradients, computed from a discriminator's logits on the host.

use serde::{Deserialize, Serialize};

use crate::{
    compute,
    gan::terms::{Term, as_fake, as_real},
};

/// The game between generators and discriminator, with `r` and `f` its logits for real and for generated samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum AdversarialLoss {
    /// The discriminator lowers `−log σ(r) − log σ(−f)`, and the generators `−log σ(f)`.
    NonSaturating,
    /// The discriminator lowers `−log σ(r − mean f) − log σ(mean r − f)`, and the generators the same with `r` and `f`
    /// exchanged (Jolicoeur-Martineau, 2019).
    Relativistic,
    /// The discriminator lowers `max(0, 1 − r) + max(0, 1 + f)`, and the generators `−f`.
    Hinge,
}

crate::support::names::by_name!(AdversarialLoss, "the loss");

impl AdversarialLoss {
    /// The losses of one `r` and of one `f`: first the discriminator's pair, and then the generators'.
    fn terms(self) -> [[Term; 2]; 2] {
        let nothing: Term = |_| (0.0, 0.0);
        match self {
            Self::NonSaturating => [[as_real, as_fake], [nothing, as_real]],
            Self::Relativistic => [[as_real, as_fake], [as_fake, as_real]],
            Self::Hinge => [
                [
                    |r| if r < 1.0 { (1.0 - r, -1.0) } else { (0.0, 0.0) },
                    |f| if f > -1.0 { (1.0 + f, 1.0) } else { (0.0, 0.0) },
                ],
                [nothing, |f| (-f, -1.0)],
            ],
        }
    }

    /// One side's loss, and its gradients by each `r` and by each `f`. `shares` weigh the generated samples, and sum to 1.
    fn evaluate(
        self,
        [on_real, on_fake]: [Term; 2],
        [real, fake]: &[Vec<f64>; 2],
        shares: &[f64],
    ) -> (f64, [Vec<f64>; 2]) {
        let real_share = 1.0 / real.len() as f64;
        // The relativistic loss subtracts the other side's mean. For the others, this factor turns that off.
        let relative = f64::from(self == Self::Relativistic);
        let mean_real = relative * real_share * real.iter().sum::<f64>();
        let mean_fake = relative * fake.iter().zip(shares).map(|(f, share)| f * share).sum::<f64>();
        let mut loss = 0.0;
        let mut weigh = |(value, slope): (f64, f64), share: f64| {
            loss += share * value;
            share * slope
        };
        let mut by_real: Vec<f64> = real.iter().map(|r| weigh(on_real(r - mean_fake), real_share)).collect();
        let mut by_fake: Vec<f64> =
            fake.iter().zip(shares).map(|(f, &share)| weigh(on_fake(f - mean_real), share)).collect();

        let by_mean_fake = -relative * by_real.iter().sum::<f64>();
        let by_mean_real = -relative * by_fake.iter().sum::<f64>();
        for gradient in &mut by_real {
            *gradient += real_share * by_mean_real;
        }
        for (gradient, share) in by_fake.iter_mut().zip(shares) {
            *gradient += share * by_mean_fake;
        }
        (loss, [by_real, by_fake])
    }
}

/// One discriminator's logits, in rows of `columns`. The first column says real or generated. Any others say which
/// member made the sample.
pub(super) struct Logits<'a> {
    pub real: &'a [f32],
    /// The rows for the generated samples: equally many of each member in turn.
    pub fake: &'a [f32],
    pub columns: usize,
}

/// The adversarial losses under one discriminator, and the gradients of both sides' whole losses by its logits.
pub(super) struct LogitGradients {
    pub discriminator_loss: f64,
    pub generator_loss: f64,
    /// The gradient of the discriminator's loss, for the real and for the generated samples.
    pub discriminator: [Vec<f32>; 2],
    /// The gradient of the generators' loss, for the generated samples.
    pub generators: Vec<f32>,
}

impl Logits<'_> {
    /// Each side's whole loss is its adversarial loss plus the cross-entropy of naming each sample's member. For the
    /// generators, the cross-entropy is weighed by `specialization`. `weights` are the members' shares of the mixture.
    pub fn gradients(&self, loss: AdversarialLoss, weights: &[f64], specialization: f64) -> LogitGradients {
        let columns = self.columns;
        let rows_each = self.fake.len() / columns / weights.len();
        let shares: Vec<f64> = weights.iter().flat_map(|weight| vec![weight / rows_each as f64; rows_each]).collect();
        let first_columns =
            [self.real, self.fake].map(|logits| logits.iter().step_by(columns).map(|&logit| logit.into()).collect());
        let [
            (discriminator_loss, [discriminator_by_real, discriminator_by_fake]),
            (generator_loss, [_, generators_by_fake]),
        ] = loss.terms().map(|terms| loss.evaluate(terms, &first_columns, &shares));

        // The gradient of a cross-entropy by its logits is the posterior minus the one-hot target.
        let mut by_fake = self.posteriors(self.fake);
        if columns > 1 {
            for (row, gradients) in by_fake.chunks_mut(columns).enumerate() {
                gradients[1 + row / rows_each] -= 1.0;
                let share = shares[row] as f32;
                for gradient in gradients {
                    *gradient *= share;
                }
            }
        }
        let mut generators: Vec<f32> = by_fake.iter().map(|gradient| specialization as f32 * gradient).collect();
        let mut by_real = vec![0.0; self.real.len()];
        self.set_first_column(&mut by_real, &discriminator_by_real);
        self.set_first_column(&mut by_fake, &discriminator_by_fake);
        self.set_first_column(&mut generators, &generators_by_fake);
        LogitGradients { discriminator_loss, generator_loss, discriminator: [by_real, by_fake], generators }
    }

    fn set_first_column(&self, rows: &mut [f32], column: &[f64]) {
        for (cell, &value) in rows.iter_mut().step_by(self.columns).zip(column) {
            *cell = value as f32;
        }
    }

    /// How likely each member is to have made each sample. The rows are laid out like the logits, with 0 in the first column.
    pub fn posteriors(&self, logits: &[f32]) -> Vec<f32> {
        let mut posteriors = vec![0.0; logits.len()];
        if self.columns > 1 {
            // The softmax kernel takes whole rows, and a large real-or-generated logit would drown the members' logits.
            // So the first member's logit takes its place, and that copy's share is divided out afterwards.
            let mut member_logits = logits.to_vec();
            for row in member_logits.chunks_mut(self.columns) {
                row[0] = row[1];
            }
            compute::softmax(&mut posteriors, &member_logits, self.columns);
            for row in posteriors.chunks_mut(self.columns) {
                let factor = 1.0 / (1.0 - std::mem::take(&mut row[0]));
                for posterior in row {
                    *posterior *= factor;
                }
            }
        }
        posteriors
    }
}
