//! Whether targets suit a network's output, and how well a constant would predict them.

use burn::data::dataset::Dataset;

use super::Metrics;
use crate::{
    Error, Result,
    batch::{self, Item},
    nn::config::{KppcNetworkConfig, Output},
    support::error::{check_positive, check_shape},
};

/// A data set is judged by this many samples, spread evenly.
const SURVEYED: usize = 1024;
/// How far a row's sum may be from 1. It lets through probabilities that were rounded to two digits.
const SLACK: f64 = 0.02;

/// A cross-entropy has no minimum for a target that is no probability, so the logits would grow without end.
pub(crate) fn check_targets<T: Copy + Into<f64>>(
    output: Output,
    values: &[T],
    width: usize,
    name: impl Fn(usize) -> String,
) -> Result<()> {
    let requirement = match output {
        Output::Squared => return Ok(()),
        Output::CrossEntropy => {
            "a distribution under the cross-entropy output: not negative, and 1 in sum. For several labels choose `Output::Sigmoid`, and for other numbers the squared output (`Output::Squared`)"
        }
        Output::Sigmoid => "from 0 to 1 under the sigmoid output. For other numbers choose `Output::Squared`",
    };
    for (index, row) in values.chunks(width).enumerate() {
        let row = || row.iter().map(|&value| value.into());
        let found = match (row().fold(0.0, f64::min), row().fold(0.0, f64::max), row().sum::<f64>()) {
            (least, ..) if least < -SLACK => format!("as low as {least}"),
            (_, most, _) if output == Output::Sigmoid && most > 1.0 + SLACK => format!("as high as {most}"),
            (.., sum) if output == Output::CrossEntropy && (sum - 1.0).abs() > SLACK => format!("{sum} in sum"),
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
    check_shape("a flattened sample", &[config.layers[0].d_input()], &[first.sample().width()])?;
    check_shape("a target", &[config.d_target()], &[first.target().width()])?;
    Ok(config.output == Output::CrossEntropy || first.target().class_index().is_some())
}

/// Checks that a network can learn a data set, and gives the metrics of the best constant prediction.
pub(crate) fn survey<I: Item>(config: &KppcNetworkConfig, dataset: &(impl Dataset<I> + ?Sized)) -> Result<Metrics> {
    let (classifies, count, width) = (check_fits(config, dataset)?, dataset.len().min(SURVEYED), config.d_target());
    let (mut means, mut square) = (vec![0.0; width], 0.0);
    // The offset keeps a data set whose classes take turns from showing only one of them.
    for index in (0..count).map(|at| at * dataset.len() / count + at * at / 7 % (dataset.len() / count)) {
        let target = batch::fetch(dataset, index)?.target().to_vec();
        check_shape("a target", &[width], &[target.len()])?;
        check_targets(config.output, &target, width, |_| format!("the target of sample {index}"))?;
        means.iter_mut().zip(&target).for_each(|(mean, value)| *mean += value / count as f64);
        square += target.iter().map(|value| value * value / count as f64).sum::<f64>();
    }
    let entropy = |share: f64| if share > 0.0 { -share * share.ln() } else { 0.0 };
    let loss = match config.output {
        // It is not known, and then no run is judged by its loss.
        _ if !config.objective().is_plain() => f64::NAN,
        Output::CrossEntropy => means.iter().copied().map(entropy).sum(),
        Output::Sigmoid => means.iter().map(|&share| entropy(share) + entropy(1.0 - share)).sum(),
        Output::Squared => 0.5 * (square - means.iter().map(|mean| mean * mean).sum::<f64>()),
    };
    Ok(Metrics { loss, accuracy: classifies.then(|| means.iter().copied().fold(0.0, f64::max)) })
}
