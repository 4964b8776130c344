//! Many generations on a data set.

use burn::{data::dataset::Dataset, prelude::*, tensor::backend::AutodiffBackend};

use super::{Evolution, Generation, evolution::Inner};
use crate::{
    Error, Result,
    batch::{self, DenseBreeder, Item},
    error::{check_positive, check_shape},
    kernel::host,
};

/// The share of a fit after which the instance noise has fallen to its last value.
const BLURRED_SHARE: f64 = 0.5;
/// A fit has diverged once no child has been valid for so many generations.
const PATIENCE: usize = 100;

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Runs `generations` generations on fresh, shuffled batches of the data set's samples.
    ///
    /// `on_generation` returns whether to go on. After an error the evolution is as its last whole
    /// generation left it.
    pub fn fit<I: Item>(
        &mut self,
        dataset: &(impl Dataset<I> + ?Sized),
        generations: usize,
        mut on_generation: impl FnMut(&Self, &Generation) -> Result<bool>,
    ) -> Result<()> {
        // The schedule ends near zero, and must not freeze whatever comes after the fit.
        let scale = self.rate_scale;
        let outcome = self.run_schedule(dataset, generations, &mut on_generation);
        self.rate_scale = scale;
        outcome
    }

    fn run_schedule<I: Item>(
        &mut self,
        dataset: &(impl Dataset<I> + ?Sized),
        generations: usize,
        on_generation: &mut impl FnMut(&Self, &Generation) -> Result<bool>,
    ) -> Result<()> {
        check_positive("the number of generations", generations)?;
        check_positive("the number of samples", dataset.len())?;
        check_shape("a flattened real sample", &[self.width()], &[batch::fetch(dataset, 0)?.sample().width()])?;
        let rows = self.config.batch_size.min(dataset.len() / self.config.packing * self.config.packing);
        self.config.check_rows("the number of samples", rows)?;

        let (breeder, device) =
            (DenseBreeder::new(rows)?.with_shuffle(self.config.seed).with_drop_last(true), self.device.clone());
        let dims: [usize; D] = std::array::from_fn(|axis| if axis == 0 { rows } else { self.shape[axis - 1] });
        let (mut epoch, mut barren) = (self.generations as usize, 0);
        let mut batches = breeder.batches::<Inner<B>, I, _>(dataset, epoch, &device)?;
        let mut real = || -> Result<Tensor<Inner<B>, D>> {
            if batches.len() == 0 {
                epoch += 1;
                batches = breeder.batches(dataset, epoch, &device)?;
            }
            Ok(host::reshape(batches.next().expect("an epoch has a batch")?.inputs, dims))
        };

        let (first, last) = (self.config.instance_noise, self.config.last_instance_noise);
        for index in 0..generations {
            let blur = (1.0 - index as f64 / (BLURRED_SHARE * generations as f64)).max(0.0);
            self.anneal(self.config.schedule.factor(index, generations), last + (first - last) * blur * blur)?;
            let training = (0..self.config.discriminator_steps).map(|_| real()).collect::<Result<Vec<_>>>()?;
            let generation = self.generation(real()?, &training)?;
            barren = if generation.winner().is_some() { 0 } else { barren + 1 };
            if barren == PATIENCE {
                let symptom = format!("no child has been valid for {PATIENCE} generations");
                return Err(Error::Diverged {
                    step: self.generations,
                    symptom,
                    advice: "lower the generators' rate".into(),
                });
            }
            if !on_generation(self, &generation)? {
                break;
            }
        }
        Ok(())
    }
}
