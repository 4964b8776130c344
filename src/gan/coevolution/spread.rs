//! A generation's passes, spread over the ranks of a cluster.
//!
//! Every rank holds the whole run and draws the same noise. Each pass runs on one rank, and all ranks get its results.
//! No batch is divided, so the outcome is that of one process, even with batch norm.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use crate::{
    Error, Result,
    compute::{self, Buffer},
    gan::{networks::Inner, run::Setup},
};

/// Whether this rank runs the pass with this number. Passes that can run side by side have neighbouring numbers.
pub(super) fn is_here<B: AutodiffBackend>(setup: &Setup<B>, pass: usize) -> bool {
    pass % setup.cluster.size() == setup.cluster.rank()
}

/// Takes the results of this rank's passes, with `None` for each other pass, and returns those of all.
pub(super) fn gather<B: AutodiffBackend>(
    setup: &Setup<B>,
    mut results: Vec<Option<Vec<Buffer<Inner<B>>>>>,
) -> Result<Vec<Vec<Buffer<Inner<B>>>>> {
    type Message = Vec<Option<Vec<Option<TensorData>>>>;
    let cluster = &setup.cluster;
    if cluster.size() > 1 {
        let download = |buffers: &Vec<Buffer<Inner<B>>>| {
            buffers.iter().map(|buffer| buffer.peek().cloned().map(compute::to_data)).collect()
        };
        let upload = |data: Option<TensorData>| {
            data.map(|data| Buffer::from(Tensor::from_data(data, (&setup.device(), setup.dtype())))).unwrap_or_default()
        };
        let local: Message = results.iter().map(|result| result.as_ref().map(download)).collect();
        for root in 0..cluster.size() {
            let bytes = cluster.broadcast(root, || rmp_serde::to_vec_named(&local).map_err(Error::from_source))?;
            if root != cluster.rank() {
                let message: Message = rmp_serde::from_slice(&bytes).map_err(Error::from_source)?;
                for (result, sent) in results.iter_mut().zip(message).filter(|(_, sent)| sent.is_some()) {
                    *result = sent.map(|buffers| buffers.into_iter().map(upload).collect());
                }
            }
        }
    }
    Ok(results.into_iter().map(|result| result.expect("each pass has run on one rank")).collect())
}
