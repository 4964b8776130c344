//! Running generations over a data set.

use burn::{data::dataset::Dataset, tensor::backend::AutodiffBackend};

use super::{
    batches::RealBatches,
    gan::Gan,
    position::Position,
    scheme::{Scheme, Settings, Steps},
};
use crate::{
    Error, Result,
    batch::{self, Item},
    compute,
    support::error::{check_positive, check_shape},
};

/// What the callback of a fit sees, after each generation.
#[non_exhaustive]
pub struct Progress<'a, B: AutodiffBackend, S: Scheme> {
    /// The run after this generation.
    pub run: &'a Gan<B, S>,
    /// What happened in this generation.
    pub generation: &'a S::Generation,
    /// The number of generations that this fit has run so far.
    pub done: usize,
    /// The number of generations in the whole fit.
    pub total: usize,
    stopped: bool,
}

impl<B: AutodiffBackend, S: Scheme> Progress<'_, B, S> {
    /// Ends the fit once the callback returns, on all ranks.
    pub fn stop(&mut self) {
        self.stopped = true;
    }
}

/// Fitting a data set.
#[expect(private_bounds, reason = "only this crate's schemes can be trained")]
impl<B: AutodiffBackend, S: Steps<B>> Gan<B, S> {
    /// Runs `generations` generations on fresh, shuffled batches. Conditional members take each item's target as the
    /// condition, which for a class is one-hot.
    ///
    /// After an error the run is as a whole generation left it. After divergence, it is back at one of the last 32.
    pub fn fit<I: Item>(
        &mut self,
        dataset: &(impl Dataset<I> + ?Sized),
        generations: usize,
        mut on_progress: impl FnMut(&mut Progress<'_, B, S>) -> Result<()>,
    ) -> Result<()> {
        self.fit_from(Position::start(generations, dataset.len(), self.generations())?, dataset, &mut on_progress)
    }

    /// Goes on with a fit that was stopped, or [restored](Self::restore), on the same data. The result
    /// is that of a fit that never stopped.
    pub fn resume<I: Item>(
        &mut self,
        dataset: &(impl Dataset<I> + ?Sized),
        mut on_progress: impl FnMut(&mut Progress<'_, B, S>) -> Result<()>,
    ) -> Result<()> {
        self.fit_from(Position::resume(self.state.position, dataset.len())?, dataset, &mut on_progress)
    }

    fn fit_from<I: Item>(
        &mut self,
        mut position: Position,
        dataset: &(impl Dataset<I> + ?Sized),
        on_progress: &mut dyn FnMut(&mut Progress<'_, B, S>) -> Result<()>,
    ) -> Result<()> {
        let Settings { batch_size, packing, batches, seed, .. } = self.settings()?;
        check_positive("the number of samples", dataset.len())?;
        check_shape("a flattened real sample", &[self.setup.width()], &[batch::fetch(dataset, 0)?.sample().width()])?;
        let rows = batch_size.min(dataset.len() / packing * packing);
        if rows == 0 {
            return Err(Error::invalid(
                "the number of samples",
                dataset.len(),
                format!("at least the packing, {packing}"),
            ));
        }
        // All ranks must start from the same settings, data and weights.
        self.setup.cluster.check_same(|| {
            let config = serde_json::to_string(self.config()).ok();
            let settings = format!("{:?}", (position, config, self.generations(), batch::first_samples(dataset)));
            let values = self.state.networks().flat_map(|network| network.matrices()).flat_map(compute::to_f64s);
            settings.into_bytes().into_iter().chain(values.flat_map(f64::to_le_bytes)).collect()
        })?;

        let source = RealBatches::new(dataset, rows, seed, &self.setup.device())?;
        let mut next_batch = source.starting_at(position, batches)?;
        while position.done < position.total {
            let mut real = Vec::new();
            for _ in 0..batches {
                let batch = next_batch()?;
                real.push(self.checked_batch(batch.inputs, (self.setup.d_condition > 0).then_some(batch.targets))?);
            }
            let generation = self.with_fallback(|scheme, setup, state| scheme.step(setup, state, real, position))?;
            position.done += 1;
            let goes_on = S::note(&generation, &mut position, self.generations());
            self.state.position = Some(position);
            goes_on?;

            let Position { done, total, .. } = position;
            let mut progress = Progress { run: self, generation: &generation, done, total, stopped: false };
            on_progress(&mut progress)?;
            if self.setup.cluster.any(progress.stopped) {
                break;
            }
        }
        Ok(())
    }
}
