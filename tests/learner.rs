//! Burn's `Learner` against `fit`.
#![cfg(all(feature = "train", feature = "ndarray"))]

mod common;

use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use backburn::{
    Schedule,
    batch::{DenseBreeder, Example, Examples, Minibatch},
    pc::{DirectFeedback, FitConfig, KppcNetworkConfig, StateDict, Trainer},
};
use burn::{
    backend::{Autodiff, NdArray},
    data::dataloader::{DataLoaderBuilder, batcher::Batcher},
    record::DefaultRecorder,
    train::{
        MetricEarlyStoppingStrategy, StoppingCondition, SupervisedTraining,
        metric::{
            AccuracyMetric, LossMetric,
            store::{Aggregate, Direction, Split},
        },
    },
};

/// The loop is the same on every backend.
type B = NdArray;
type Batch = backburn::Result<Minibatch<Autodiff<B>, 2>>;

const SAMPLES: usize = 100;
const PER_EPOCH: usize = 4;

fn digits() -> Examples {
    let mut digits = backburn::data::digits();
    digits.standardize().unwrap();
    digits.train.select(&Vec::from_iter(0..SAMPLES)).unwrap()
}

fn trainer(direct: DirectFeedback) -> Trainer<B> {
    Trainer::new(
        KppcNetworkConfig::from_sizes(&[64, 12, 12, 10]).with_direct(direct).init(&Default::default()).unwrap(),
    )
    .unwrap()
}

/// Hands out the batches of `fit`, from the one with this number on.
struct Replay(AtomicUsize);

impl Batcher<Autodiff<B>, Example, Batch> for Replay {
    fn batch(&self, _: Vec<Example>, device: &burn::tensor::Device<B>) -> Batch {
        let (number, digits) = (self.0.fetch_add(1, SeqCst), digits());
        DenseBreeder::new(32)?
            .with_shuffle(0)
            .batches(&digits, number / PER_EPOCH, device)?
            .nth(number % PER_EPOCH)
            .unwrap()
    }
}

fn learn(direct: DirectFeedback, folder: &Path, epochs: std::ops::Range<usize>, best: Direction) -> StateDict {
    let train = DataLoaderBuilder::new(Replay((epochs.start * PER_EPOCH).into())).batch_size(32).build(digits());
    let validation = DataLoaderBuilder::new(DenseBreeder::new(50).unwrap()).batch_size(50).build(digits());
    let patience = StoppingCondition::NoImprovementSince { n_epochs: 1 };
    let mut training = SupervisedTraining::new(folder, train, validation)
        .metrics((AccuracyMetric::new(), LossMetric::new()))
        .early_stopping(MetricEarlyStoppingStrategy::new(
            &LossMetric::<B>::new(),
            Aggregate::Mean,
            best,
            Split::Valid,
            patience,
        ))
        .with_file_checkpointer(DefaultRecorder::new())
        .with_application_logger(None)
        .num_epochs(epochs.end);
    if epochs.start > 0 {
        training = training.checkpoint(epochs.start);
    }
    let learner = trainer(direct).into_learner::<Autodiff<B>, _>(Schedule::new().scheduler(4 * PER_EPOCH).unwrap());
    training.launch(learner).model.network().state_dict()
}

#[test]
fn the_learner_ends_with_the_weights_of_fit_also_when_it_stops_early_and_resumes() {
    [DirectFeedback::Gated, DirectFeedback::Primed].into_iter().for_each(check);
}

fn check(direct: DirectFeedback) {
    let mut after_epochs = Vec::new();
    let note = |progress: &mut backburn::pc::Progress<'_, B>| {
        after_epochs.push(progress.trainer.network().state_dict());
        Ok(())
    };
    trainer(direct).fit(&digits(), None, &FitConfig::new().with_epochs(4).with_batch_size(32), note).unwrap();

    let [whole, broken] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    assert!(learn(direct, whole.path(), 0..4, Direction::Lowest) == after_epochs[3]);
    // A loss that is asked to rise fails to in the second epoch.
    assert!(learn(direct, broken.path(), 0..4, Direction::Highest) == after_epochs[1]);
    assert!(learn(direct, broken.path(), 2..4, Direction::Lowest) == after_epochs[3]);
}

#[test]
#[should_panic = "cannot accumulate"]
fn gradient_accumulation_is_refused() {
    let (folder, breeder) = (tempfile::tempdir().unwrap(), DenseBreeder::new(50).unwrap());
    let train = DataLoaderBuilder::new(breeder).batch_size(50).build(digits());
    let validation = DataLoaderBuilder::new(breeder).batch_size(50).build(digits());
    let training = SupervisedTraining::new(folder.path(), train, validation).with_application_logger(None);
    training.grads_accumulation(2).launch(trainer(DirectFeedback::Gated).into_learner::<Autodiff<B>, _>(1.0));
}
