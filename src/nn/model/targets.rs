//! Whether targets suit a network's output, and how well a constant would predict them.

use burn::data::dataset::Dataset;

use super::Metrics;
use crate::{
    Error, Result,
    batch::{self, Item},
    nn::config::{KppcNetworkConfig, Output},
    support::error::{check_positive, check_shape},
};

/// The number of evenly spread samples from which a data set's baseline is estimated.
const BASELINE_SAMPLES: usize = 1024;
/// How far a row's sum may be from 1. It lets through probabilities that were rounded to two digits.
const TOLERANCE: f64 = 0.02;

/// Refuses targets that are not probabilities, under a loss that needs them. Such a loss would have no minimum, so the
/// logits would grow without end. `name` gives the words for a row in an error.
pub(crate) fn check_targets<T: Copy + Into<f64>>(
    output: Output,
    values: &[T],
    width: usize,
    name: impl Fn(usize) -> String,
) -> Result<()> {
    let requirement = match output {
        Output::Squared => return Ok(()),
        Output::CrossEntropy => {
            "a distribution under the cross-entropy output: not negative, with a sum of 1. \
             For several labels choose `Output::Sigmoid`, and for other numbers the squared output (`Output::Squared`)"
        }
        Output::Sigmoid => "from 0 to 1 under the sigmoid output. For other numbers choose `Output::Squared`",
    };
    for (index, row) in values.chunks(width).enumerate() {
        let row = || row.iter().map(|&value| value.into());
        let found = match (row().fold(0.0, f64::min), row().fold(0.0, f64::max), row().sum::<f64>()) {
            (least, ..) if least < -TOLERANCE => format!("as low as {least}"),
            (_, most, _) if output == Output::Sigmoid && most > 1.0 + TOLERANCE => format!("as high as {most}"),
            (.., sum) if output == Output::CrossEntropy && (sum - 1.0).abs() > TOLERANCE => format!("{sum} in sum"),
            _ => continue,
        };
        return Err(Error::invalid(name(index), found, requirement));
    }
    Ok(())
}

/// Checks that a data set has a network's shapes, and says whether it has classes.
pub(super) fn check_fits<I: Item>(config: &KppcNetworkConfig, dataset: &(impl Dataset<I> + ?Sized)) -> Result<bool> {
    check_positive("the number of samples", dataset.len())?;
    let first = batch::fetch(dataset, 0)?;
    check_shape("a flattened sample", &[config.d_input()], &[first.sample().width()])?;
    check_shape("a target", &[config.d_target()], &[first.target().width()])?;
    Ok(config.output == Output::CrossEntropy || first.target().class_index().is_some())
}

/// Checks that a data set's targets suit a network, and returns the metrics of the best constant prediction.
pub(crate) fn baseline_metrics<I: Item>(
    config: &KppcNetworkConfig,
    dataset: &(impl Dataset<I> + ?Sized),
) -> Result<Metrics> {
    let classifies = check_fits(config, dataset)?;
    let count = dataset.len().min(BASELINE_SAMPLES);
    let width = config.d_target();
    let mut means = vec![0.0; width];
    let mut mean_square = 0.0;
    // The varying offset keeps a data set whose classes alternate from showing only one of them.
    for index in (0..count).map(|at| at * dataset.len() / count + at * at / 7 % (dataset.len() / count)) {
        let target = batch::fetch(dataset, index)?.target().to_vec();
        check_shape("a target", &[width], &[target.len()])?;
        check_targets(config.output, &target, width, |_| format!("the target of sample {index}"))?;
        for (mean, value) in means.iter_mut().zip(&target) {
            *mean += value / count as f64;
        }
        mean_square += target.iter().map(|value| value * value / count as f64).sum::<f64>();
    }
    let entropy = |share: f64| if share > 0.0 { -share * share.ln() } else { 0.0 };
    let loss = match config.output {
        // There is no closed form for this loss. NaN keeps a run from being judged by it.
        _ if !config.objective().is_plain() => f64::NAN,
        Output::CrossEntropy => means.iter().copied().map(entropy).sum(),
        Output::Sigmoid => means.iter().map(|&share| entropy(share) + entropy(1.0 - share)).sum(),
        Output::Squared => 0.5 * (mean_square - means.iter().map(|mean| mean * mean).sum::<f64>()),
    };
    Ok(Metrics { loss, accuracy: classifies.then(|| means.iter().copied().fold(0.0, f64::max)) })
}
