//! The losses of both sides and their slopes, from a discriminator's logits on the host.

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
    /// The terms for `r` and `f`: the discriminator's, and the generators'.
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

    /// One side's loss, and its slopes by each `r` and each `f`. `shares` weigh the generated samples, and sum to 1.
    fn play(self, [on_real, on_fake]: [Term; 2], [real, fake]: &[Vec<f64>; 2], shares: &[f64]) -> (f64, [Vec<f64>; 2]) {
        let (even, relative) = (1.0 / real.len() as f64, f64::from(self == Self::Relativistic));
        let mean_real = relative * even * real.iter().sum::<f64>();
        let mean_fake = relative * fake.iter().zip(shares).map(|(f, share)| f * share).sum::<f64>();
        let mut loss = 0.0;
        let mut weigh = |(value, slope): (f64, f64), share: f64| {
            loss += share * value;
            share * slope
        };
        let mut by_real: Vec<f64> = real.iter().map(|r| weigh(on_real(r - mean_fake), even)).collect();
        let mut by_fake: Vec<f64> =
            fake.iter().zip(shares).map(|(f, &share)| weigh(on_fake(f - mean_real), share)).collect();
        let [by_mean_fake, by_mean_real] = [&by_real, &by_fake].map(|slopes| -relative * slopes.iter().sum::<f64>());
        by_real.iter_mut().for_each(|slope| *slope += even * by_mean_real);
        by_fake.iter_mut().zip(shares).for_each(|(slope, share)| *slope += share * by_mean_fake);
        (loss, [by_real, by_fake])
    }
}

/// One discriminator's logits, in rows of `columns`: real or generated, and then each member's if it tells them apart.
pub(super) struct Logits<'a> {
    pub real: &'a [f32],
    /// Equally many rows of each member in turn.
    pub fake: &'a [f32],
    pub columns: usize,
}

/// The adversarial losses, and the gradients of the whole ones by the logits.
pub(super) struct Slopes {
    pub discriminator_loss: f64,
    pub generator_loss: f64,
    /// The discriminator's, for the real and for the generated samples.
    pub discriminator: [Vec<f32>; 2],
    pub generators: Vec<f32>,
}

impl Logits<'_> {
    /// Both sides' losses gain the cross-entropy of naming each sample's member: the generators' times `specialization`.
    pub fn slopes(&self, loss: AdversarialLoss, weights: &[f64], specialization: f64) -> Slopes {
        let (columns, each) = (self.columns, self.fake.len() / self.columns / weights.len());
        let shares: Vec<f64> = weights.iter().flat_map(|weight| vec![weight / each as f64; each]).collect();
        let first = [self.real, self.fake].map(|all| all.iter().step_by(columns).map(|&logit| logit.into()).collect());
        let [(discriminator_loss, own), (generator_loss, [_, theirs])] =
            loss.terms().map(|terms| loss.play(terms, &first, &shares));

        let mut by_fake = self.posteriors(self.fake);
        for (row, slopes) in by_fake.chunks_mut(columns).enumerate().filter(|_| columns > 1) {
            slopes[1 + row / each] -= 1.0;
            let share = shares[row] as f32;
            slopes.iter_mut().for_each(|slope| *slope *= share);
        }
        let mut generators: Vec<f32> = by_fake.iter().map(|slope| specialization as f32 * slope).collect();
        let mut by_real = vec![0.0; self.real.len()];
        for (all, first) in [&mut by_real, &mut by_fake, &mut generators].into_iter().zip(own.iter().chain([&theirs])) {
            all.iter_mut().step_by(columns).zip(first).for_each(|(slope, &first)| *slope = first as f32);
        }
        Slopes { discriminator_loss, generator_loss, discriminator: [by_real, by_fake], generators }
    }

    /// Rows like those of the logits: 0, and then how likely each member is to have made the sample.
    pub fn posteriors(&self, logits: &[f32]) -> Vec<f32> {
        let mut posteriors = vec![0.0; logits.len()];
        if self.columns > 1 {
            let mut of_members = logits.to_vec();
            of_members.chunks_mut(self.columns).for_each(|row| row[0] = row[1]);
            compute::softmax(&mut posteriors, &of_members, self.columns);
            for row in posteriors.chunks_mut(self.columns) {
                // The first member stood in twice, which kept the first logit from drowning the others.
                let factor = 1.0 / (1.0 - std::mem::take(&mut row[0]));
                row.iter_mut().for_each(|posterior| *posterior *= factor);
            }
        }
        posteriors
    }
}
