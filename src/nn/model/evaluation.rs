//! The loss and accuracy of a network on a data set, wherever its layers lie.

use burn::{data::dataset::Dataset, prelude::*};

use super::{Metrics, Tally, targets};
use crate::{
    Error, Result,
    batch::{Batches, DenseBreeder, Item},
    cluster::Cluster,
    compute::{Matrix, host},
    nn::config::KppcNetworkConfig,
};

/// A batch of `evaluate` has about this many values in its widest state, so that it needs less memory than training.
const EVALUATION_VALUES: usize = 1 << 20;
/// The fewest and the most rows in a batch of `evaluate`.
const EVALUATION_ROWS: [usize; 2] = [16, 500];

/// Takes a batch's prediction and its targets.
pub(crate) type OnPrediction<'a, B> = &'a mut dyn FnMut(Matrix<B>, Tensor<B, 2>);

/// A network, or a trainer whose layers may lie on several ranks.
pub(crate) trait BatchPredictor<B: Backend> {
    fn network_config(&self) -> &KppcNetworkConfig;

    fn input_device(&self) -> B::Device;

    /// Predicts as in inference, for batches whose shapes the caller has checked.
    fn predict_batches(&self, batches: Batches<'_, B>, on_prediction: OnPrediction<'_, B>) -> Result<()>;
}

impl KppcNetworkConfig {
    /// The batch size for predicting without training.
    pub(crate) fn evaluation_rows(&self) -> usize {
        let widest = self.sizes().into_iter().fold(1, usize::max);
        (EVALUATION_VALUES / widest).clamp(EVALUATION_ROWS[0], EVALUATION_ROWS[1])
    }
}

pub(crate) fn evaluate<B: Backend, I: Item>(
    network: &dyn BatchPredictor<B>,
    dataset: &(impl Dataset<I> + ?Sized),
) -> Result<Metrics> {
    let (config, device) = (network.network_config(), network.input_device());
    config.objective().check_code::<B>()?;
    let classifies = targets::check_fits(config, dataset)?;
    let breeder = DenseBreeder::new(config.evaluation_rows())?;
    let batches = breeder.batches::<B, I, _>(dataset, 0, &device)?;
    match measure(network, Box::new(batches), classifies, &Cluster::alone())? {
        metrics if metrics.loss.is_finite() => Ok(metrics),
        metrics => {
            let requirement = "finite. Look for NaN or huge values in the data and the weights";
            Err(Error::invalid("the loss", metrics.loss, requirement))
        }
    }
}

/// The loss and accuracy over these batches, and over all ranks of a cluster that splits the batch.
#[inline(never)]
pub(crate) fn measure<B: Backend>(
    network: &dyn BatchPredictor<B>,
    batches: Batches<'_, B>,
    classifies: bool,
    cluster: &Cluster,
) -> Result<Metrics> {
    let mut tally = Tally::new(network.network_config().objective(), classifies);
    network.predict_batches(batches, &mut |prediction, targets| {
        tally.add(&prediction, &host::detached(targets.cast(prediction.dtype())));
    })?;
    Ok(tally.read(cluster))
}
