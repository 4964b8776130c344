//! Averaging many tensors over the ranks in one message.

use std::{
    ops::Mul,
    sync::{PoisonError, atomic::Ordering::Relaxed},
};

use super::{Cluster, Link};
use crate::{Error, Result, compute::Peers};

/// One rank's part in a step.
#[derive(Clone, Copy)]
pub(crate) struct Shard<'a> {
    pub cluster: &'a Cluster,
    /// The samples that its means stand for. `None` if it has refused its batch, which calls the step off on all ranks.
    pub rows: Option<usize>,
}

pub(super) fn refused_elsewhere() -> Error {
    Error::invalid("the batch", "refused by another rank", "fit on every rank")
}

impl Shard<'_> {
    /// The row count travels with the means, so shards of any sizes need no second message. A refusal travels as NaN.
    fn average<E: Copy + Default + Into<f64> + Mul<Output = E>>(
        &self,
        link: &Link,
        means: &mut [&mut [E]],
        [own, total]: &mut [Vec<E>; 2],
        from: fn(f64) -> E,
        sum: impl Fn(&[E], &mut [E]),
    ) -> Result<()> {
        let rows = from(self.rows.map_or(f64::NAN, |rows| rows as f64));
        own.clear();
        own.push(rows);
        means.iter().for_each(|mean| own.extend(mean.iter().map(|&value| value * rows)));
        // The phases send packs of different lengths, and shrinking would mean zeroing again.
        total.resize(total.len().max(own.len()), E::default());
        link.bytes_sent.fetch_add(size_of_val(&own[..]) as u64, Relaxed);
        sum(own, &mut total[..own.len()]);

        let (share, mut sums) = match total[0].into() {
            0.0 => return Err(Error::invalid("the batch size", "0 on all ranks together", "at least 1")),
            rows if rows.is_nan() => return Err(refused_elsewhere()),
            rows => (from(1.0 / rows), &total[1..]),
        };
        for mean in means {
            let own = sums.split_off(..mean.len()).expect("the pack holds every tensor");
            mean.iter_mut().zip(own).for_each(|(value, &sum)| *value = sum * share);
        }
        Ok(())
    }
}

impl Peers for Shard<'_> {
    fn average_f32(&self, means: &mut [&mut [f32]]) -> Result<()> {
        let Some(link) = &self.cluster.link else { return Ok(()) };
        let mut packs = link.packs.lock().unwrap_or_else(PoisonError::into_inner);
        self.average(link, means, &mut packs, |value| value as f32, |own, total| link.transport.sum_f32(own, total))
    }

    fn average_f64(&self, means: &mut [&mut [f64]]) -> Result<()> {
        let Some(link) = &self.cluster.link else { return Ok(()) };
        self.average(
            link,
            means,
            &mut Default::default(),
            |value| value,
            |own, total| link.transport.sum_f64(own, total),
        )
    }
}
