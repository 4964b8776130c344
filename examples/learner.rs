//! Trains a predictive-coding network under Burn's `Learner`. The feature `tui` adds Burn's dashboard.

mod common;

use backburn::{DefaultBackend as B, Schedule, batch::DenseBreeder, pc::*};
use burn::train::metric::{AccuracyMetric, LossMetric, store::Aggregate, store::Direction, store::Split};
use burn::train::{MetricEarlyStoppingStrategy, StoppingCondition, SupervisedTraining};
use burn::{backend::Autodiff, data::dataloader::DataLoaderBuilder, record::DefaultRecorder};

/// Trains a predictive-coding classifier on the embedded digits with Burn's Learner.
#[derive(clap::Parser)]
struct Flags {
    /// The way to train, as docs/which-rule.md names them
    #[arg(long, default_value_t)]
    method: Method,
    /// Where Burn writes its logs and checkpoints
    #[arg(long, default_value = "target/learner")]
    folder: std::path::PathBuf,
    /// Passes over the training set, at the most
    #[arg(long, default_value_t = 10)]
    epochs: usize,
}

fn run(flags: &Flags) -> common::Outcome {
    let (device, mut data) = (common::device()?, backburn::data::digits());
    data.standardize()?;
    let (train, validation) = data.train.hold_out(0.1, 0)?;
    let breeder = DenseBreeder::new(64)?;
    let steps = flags.epochs.saturating_mul(breeder.batch_count(train.samples().count()));
    let train = DataLoaderBuilder::new(breeder).batch_size(64).shuffle(0).build(train);
    let validation = DataLoaderBuilder::new(breeder).batch_size(64).build(validation);

    let trainer = flags.method.trainer::<B>(KppcNetworkConfig::from_sizes(&[64, 128, 128, 10]), &device)?;
    let learner = trainer.into_learner::<Autodiff<B>, _>(Schedule::new().scheduler(steps)?, &train, &validation)?;
    let loss = LossMetric::<B>::new();
    let stop = StoppingCondition::NoImprovementSince { n_epochs: 3 };
    let result = SupervisedTraining::new(&flags.folder, train, validation)
        .metrics((AccuracyMetric::new(), LossMetric::new()))
        .early_stopping(MetricEarlyStoppingStrategy::new(&loss, Aggregate::Mean, Direction::Lowest, Split::Valid, stop))
        .with_file_checkpointer(DefaultRecorder::new())
        .num_epochs(flags.epochs)
        .summary()
        .launch(learner);

    drop(result.renderer);
    let accuracy = result.model.network().evaluate(&data.test)?.accuracy.unwrap_or_default();
    Ok(common::print(format!("test accuracy {:.2}%", 100.0 * accuracy))?)
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
