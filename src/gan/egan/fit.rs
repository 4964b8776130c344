//! Running an evolution over a data set.

use burn::{data::dataset::Dataset, tensor::backend::AutodiffBackend};

use super::{evolution::Evolution, report::Generation};
use crate::{
    Error, Result,
    batch::{self, Item},
    compute::{self, host},
    gan::fitting::{self, Position, RealBatches},
};

/// A fit has diverged once no child has been valid for this many generations.
const PATIENCE: usize = 100;

/// What the callback of a fit sees, after each generation.
#[non_exhaustive]
pub struct Progress<'a, B: AutodiffBackend, const D: usize> {
    /// The evolution after this generation.
    pub evolution: &'a Evolution<B, D>,
    /// What happened in this generation.
    pub generation: &'a Generation,
    /// The number of generations that this fit has run so far.
    pub done: usize,
    /// The number of generations in the whole fit.
    pub total: usize,
    stopped: bool,
}

impl<B: AutodiffBackend, const D: usize> Progress<'_, B, D> {
    /// Ends the fit once the callback returns, on all ranks.
    pub fn stop(&mut self) {
        self.stopped = true;
    }
}

/// Fitting a data set.
impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Runs `generations` generations on fresh, shuffled batches of the data set's samples.
    ///
    /// After an error the evolution is as its last whole generation left it.
    pub fn fit<I: Item>(
        &mut self,
        dataset: &(impl Dataset<I> + ?Sized),
        generations: usize,
        mut on_progress: impl FnMut(&mut Progress<'_, B, D>) -> Result<()>,
    ) -> Result<()> {
        self.fit_from(Position::start(generations, dataset.len(), self.generations)?, dataset, &mut on_progress)
    }

    /// Goes on with a fit that was stopped, or [restored](Self::restore), on the same data. The result
    /// is that of a fit that never stopped.
    pub fn resume<I: Item>(
        &mut self,
        dataset: &(impl Dataset<I> + ?Sized),
        mut on_progress: impl FnMut(&mut Progress<'_, B, D>) -> Result<()>,
    ) -> Result<()> {
        self.fit_from(Position::resume(self.position, dataset.len())?, dataset, &mut on_progress)
    }

    fn fit_from<I: Item>(
        &mut self,
        mut position: Position,
        dataset: &(impl Dataset<I> + ?Sized),
        on_progress: &mut dyn FnMut(&mut Progress<'_, B, D>) -> Result<()>,
    ) -> Result<()> {
        fitting::check_samples(dataset, self.parents.width())?;
        let rows = self.config.batch_size.min(dataset.len() / self.config.packing * self.config.packing);
        self.config.check_rows("the number of samples", rows)?;
        // All ranks must start from the same settings, data and weights.
        self.cluster.check_same(|| {
            let settings = format!("{:?}", (position, &self.config, self.noise.streams, batch::first_samples(dataset)));
            let values = self.networks().flat_map(|network| network.values()).flat_map(compute::to_f64s);
            settings.into_bytes().into_iter().chain(values.flat_map(f64::to_le_bytes)).collect()
        })?;

        let batches = RealBatches::new(dataset, rows, self.config.seed, &self.noise.device)?;
        let mut next_batch = batches.starting_at(position, self.config.discriminator_steps + 1)?;
        let dims: [usize; D] = std::array::from_fn(|axis| if axis == 0 { rows } else { self.parents.shape[axis - 1] });
        let mut next_real = || next_batch().map(|batch| host::reshape(batch.inputs, dims));

        let rate_scale = self.rate_scale;
        while position.done < position.total {
            let Position { done, total, .. } = position;
            let training = (0..self.config.discriminator_steps).map(|_| next_real()).collect::<Result<Vec<_>>>()?;
            let scoring = next_real()?;
            self.rate_scale = self.config.schedule.factor(done, total);
            self.noise.instance_deviation =
                fitting::instance_noise(self.config.instance_noise, self.config.last_instance_noise, done, total);
            let generation = self.generation(scoring, &training);
            // The schedule ends near zero, and must not freeze whatever comes after the fit.
            self.rate_scale = rate_scale;
            let generation = generation?;

            position.done += 1;
            position.without_valid_child =
                if generation.winner().is_some() { 0 } else { position.without_valid_child + 1 };
            self.position = Some(position);
            if position.without_valid_child >= PATIENCE {
                return Err(Error::Diverged {
                    step: self.generations,
                    symptom: format!("no child has been valid for {PATIENCE} generations"),
                    advice: "lower the generators' rate".into(),
                });
            }
            let mut progress =
                Progress { evolution: self, generation: &generation, done: position.done, total, stopped: false };
            on_progress(&mut progress)?;
            if self.cluster.any(progress.stopped) {
                break;
            }
        }
        Ok(())
    }
}
