//! Averaging many tensors over the ranks in one message.

use std::{ops::Mul, sync::PoisonError};

use super::{
    job::{Cluster, refused_elsewhere},
    link::Link,
};
use crate::{Error, Result, compute::Peers};

/// One rank's part in a step.
#[derive(Clone, Copy)]
pub(crate) struct Shard<'a> {
    pub cluster: &'a Cluster,
    /// The number of samples in this rank's means. `None` if it has refused its batch, which cancels the step on all
    /// ranks.
    pub rows: Option<usize>,
}

impl Shard<'_> {
    /// Replaces this rank's means by those of the whole batch. The message starts with the number of rows, or with NaN
    /// for a refusal, so that uneven shards need no second message.
    fn average<E: Copy + Default + Into<f64> + Mul<Output = E>>(
        &self,
        link: &Link,
        means: &mut [&mut [E]],
        [local, total]: &mut [Vec<E>; 2],
        from: fn(f64) -> E,
        sum: impl Fn(&[E], &mut [E]),
    ) -> Result<()> {
        let rows = from(self.rows.map_or(f64::NAN, |rows| rows as f64));
        local.clear();
        local.push(rows);
        for mean in means.iter() {
            local.extend(mean.iter().map(|&value| value * rows));
        }
        // The buffer never shrinks: the phases send messages of different lengths, and regrowing it would zero it.
        total.resize(total.len().max(local.len()), E::default());
        link.count(local);
        sum(local, &mut total[..local.len()]);

        let share = match total[0].into() {
            0.0 => return Err(Error::invalid("the batch size", "0 on all ranks together", "at least 1")),
            rows if rows.is_nan() => return Err(refused_elsewhere()),
            rows => from(1.0 / rows),
        };
        let mut rest = &total[1..];
        for mean in means {
            let sums = rest.split_off(..mean.len()).expect("the message holds every tensor");
            mean.iter_mut().zip(sums).for_each(|(value, &sum)| *value = sum * share);
        }
        Ok(())
    }
}

impl Peers for Shard<'_> {
    fn average_f32(&self, means: &mut [&mut [f32]]) -> Result<()> {
        let Some(link) = &self.cluster.link else { return Ok(()) };
        let mut buffers = link.buffers.lock().unwrap_or_else(PoisonError::into_inner);
        self.average(
            link,
            means,
            &mut buffers,
            |value| value as f32,
            |local, total| link.transport.sum_f32(local, total),
        )
    }

    fn average_f64(&self, means: &mut [&mut [f64]]) -> Result<()> {
        let Some(link) = &self.cluster.link else { return Ok(()) };
        self.average(
            link,
            means,
            &mut Default::default(),
            |value| value,
            |local, total| link.transport.sum_f64(local, total),
        )
    }
}
