//! Averaging many tensors over the ranks in one message.

use std::sync::{PoisonError, atomic::Ordering::Relaxed};

use burn::{prelude::*, tensor::DType};

use super::Cluster;
use crate::kernel::{self, Buffer, host};

impl Cluster {
    /// Replaces each of this rank's means over `rows` samples by the mean over all ranks' samples.
    /// The row count travels with them, so shards of any sizes need no second message.
    pub(crate) fn average<'a, B: Backend>(&self, rows: usize, means: impl Iterator<Item = &'a mut Buffer<B>>) {
        let Some(link) = &self.link else { return };
        let means: Vec<&mut Buffer<B>> = means.collect();
        if means.iter().any(|mean| mean.get().dtype() == DType::F64) {
            return self.average_f64(rows as f64, means);
        }
        let mut packs = link.packs.lock().unwrap_or_else(PoisonError::into_inner);
        let ([own, total], rows) = (&mut *packs, rows as f32);
        own.clear();
        own.push(rows);
        for mean in means.iter().map(|mean| mean.get()) {
            match host::holds::<B>(mean.dtype()) {
                true => own.extend(host::read(mean).iter().map(|value| value * rows)),
                false => own.extend(mean.to_data().iter::<f32>().map(|value| value * rows)),
            }
        }
        // The phases send packs of different lengths, and shrinking would mean zeroing again.
        total.resize(total.len().max(own.len()), 0.0);
        link.bytes_sent.fetch_add(size_of_val(&own[..]) as u64, Relaxed);
        link.transport.sum_f32(own, &mut total[..own.len()]);

        let (share, mut sums) = (1.0 / total[0], &total[1..]);
        for mean in means {
            mean.update(|old| {
                let (shape, device, dtype) = (old.shape(), old.device(), old.dtype());
                let own = sums.split_off(..shape.num_elements()).expect("the pack holds every tensor");
                let mut values = host::reuse(Some(old), own.len());
                values.iter_mut().zip(own).for_each(|(value, sum)| *value = sum * share);
                Tensor::from_data(TensorData::new(values, shape), (&device, dtype))
            });
        }
    }

    fn average_f64<B: Backend>(&self, rows: f64, means: Vec<&mut Buffer<B>>) {
        let values = means.iter().flat_map(|mean| kernel::to_f64s(mean.get().clone()));
        let mut pack: Vec<f64> = [1.0].into_iter().chain(values).map(|value| value * rows).collect();
        self.sum(&mut pack);
        let mut averages = pack[1..].iter().map(|sum| sum / pack[0]);
        for mean in means {
            mean.update(|old| {
                let values = averages.by_ref().take(old.shape().num_elements()).collect();
                Tensor::from_data(TensorData::new(values, old.shape()), (&old.device(), old.dtype()))
            });
        }
    }
}
