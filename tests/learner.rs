//! Burn's `Learner` against `fit`.
#![cfg(all(feature = "train", feature = "flex"))]

mod common;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use backburn::{
    Schedule,
    batch::{DenseBreeder, Example, Examples, Minibatch, Samples},
    pc::{DirectFeedback, FitConfig, KppcNetworkConfig, MarkedRule, MarkedRuleConfig, StateDict, States, Trainer},
};
use burn::{
    backend::{Autodiff, Flex},
    data::dataloader::{DataLoader, DataLoaderBuilder, batcher::Batcher},
    module::Param,
    nn::Linear,
    optim::{AdamConfig, Optimizer},
    prelude::*,
    record::{DefaultRecorder, FullPrecisionSettings, NamedMpkFileRecorder},
    tensor::activation::log_softmax,
    train::{
        ClassificationOutput, InferenceStep, Learner, MetricEarlyStoppingStrategy, StoppingCondition,
        SupervisedTraining, TrainOutput, TrainStep,
        metric::{
            AccuracyMetric, LossMetric,
            store::{Aggregate, Direction, Split},
        },
    },
};
use common::assert_refused;

/// The loop is the same on every backend.
type B = Flex;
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
    // `into_learner` passes over its loader, which would move a shared `Replay` on by an epoch.
    let [train, checked] = [(); 2]
        .map(|()| DataLoaderBuilder::new(Replay((epochs.start * PER_EPOCH).into())).batch_size(32).build(digits()));
    // Burn's early stopping does not wait for the last batch's metrics. With two equal batches the mean is the same.
    let twice = digits().select(&Vec::from_iter((0..SAMPLES).chain(0..SAMPLES))).unwrap();
    let validation = DataLoaderBuilder::new(DenseBreeder::new(SAMPLES).unwrap()).batch_size(SAMPLES).build(twice);
    let patience = StoppingCondition::NoImprovementSince { n_epochs: 1 };
    let mut training = SupervisedTraining::new(folder, train, validation.clone())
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
    let scheduler = Schedule::new().scheduler(4 * PER_EPOCH).unwrap();
    let learner = trainer(direct).into_learner::<Autodiff<B>, _>(scheduler, &checked, &validation).unwrap();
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
fn what_would_panic_inside_the_learner_is_refused_before_it() {
    fn loader<C: Backend>(examples: Examples) -> Arc<dyn DataLoader<C, backburn::Result<Minibatch<C, 2>>>> {
        DataLoaderBuilder::new(DenseBreeder::new(50).unwrap()).batch_size(50).build(examples)
    }
    let with = |trainer: Trainer<B>, factor: f64, validation: Examples| {
        trainer.into_learner::<Autodiff<B>, _>(factor, &loader(digits()), &loader(validation)).map(drop)
    };
    let usual = || trainer(DirectFeedback::Primed);
    with(usual(), 1.0, digits()).unwrap();
    assert_refused(with(usual(), -1.0, digits()), &["scheduler", "-1"]);
    assert_refused(with(Trainer::new(usual().network().no_grad()).unwrap(), 1.0, digits()), &["frozen"]);
    let narrow = Examples::labeled(Samples::new(vec![0.0f32; 6], &[3]).unwrap(), vec![0, 1], 0..10).unwrap();
    assert_refused(with(usual(), 1.0, narrow), &["batch 0 of the validation set", "[2, 3]", "[2, 64]"]);
}

/// The rule is a field, so Burn's checkpoints hold its readouts.
#[derive(Module, Debug)]
struct Marked<B: Backend> {
    layers: [Linear<B>; 3],
    rule: MarkedRule<B>,
}

impl<C: Backend> Marked<C> {
    fn forward(&self, x: Tensor<C, 2>, states: &mut States<C>) -> Tensor<C, 2> {
        self.layers[1..].iter().fold(self.layers[0].forward(x), |z, layer| layer.forward(states.mark(z).tanh()))
    }
}

fn loss<C: Backend>(logits: Tensor<C, 2>, batch: &Minibatch<C, 2>) -> Tensor<C, 1> {
    -(log_softmax(logits, 1) * batch.targets.clone()).sum_dim(1).mean()
}

impl TrainStep for Marked<Autodiff<B>> {
    type Input = Batch;
    type Output = ClassificationOutput<Autodiff<B>>;

    fn step(&self, batch: Batch) -> TrainOutput<Self::Output> {
        let batch = batch.unwrap();
        let forward = |model: &Self, states: &mut States<_>| model.forward(batch.inputs.clone(), states);
        let step = self.rule.gradients(self, forward, |logits| loss(logits, &batch)).unwrap();
        let item = ClassificationOutput::new(step.loss, step.output, batch.targets.argmax(1).squeeze_dim(1));
        TrainOutput { grads: step.gradients, item }
    }
}

impl InferenceStep for Marked<B> {
    type Input = backburn::Result<Minibatch<B, 2>>;
    type Output = ClassificationOutput<B>;

    fn step(&self, batch: Self::Input) -> Self::Output {
        let batch = batch.unwrap();
        let logits = self.forward(batch.inputs.clone(), &mut States::off());
        ClassificationOutput::new(loss(logits.clone(), &batch), logits, batch.targets.argmax(1).squeeze_dim(1))
    }
}

#[test]
fn a_marked_model_trains_and_resumes_under_the_stock_learner() {
    let layer = |shape: [usize; 2]| Linear { weight: Param::from_tensor(common::uniform(shape, 0) * 0.2), bias: None };
    let model = || Marked::<Autodiff<B>> {
        layers: [[64, 12], [12, 12], [12, 10]].map(layer),
        rule: MarkedRuleConfig::new().init().unwrap(),
    };
    let (mut by_hand, mut optimizer, batches) = (model(), AdamConfig::new().init(), Replay(0.into()));
    for _ in 0..3 * PER_EPOCH {
        let gradients = TrainStep::step(&by_hand, batches.batch(Vec::new(), &Default::default())).grads;
        by_hand = optimizer.step(0.01, by_hand, gradients);
    }

    let folder = tempfile::tempdir().unwrap();
    let launch = |epochs: std::ops::Range<usize>| {
        let train = DataLoaderBuilder::new(Replay((epochs.start * PER_EPOCH).into())).batch_size(32).build(digits());
        let validation = DataLoaderBuilder::new(DenseBreeder::new(50).unwrap()).batch_size(50).build(digits());
        let training = SupervisedTraining::new(folder.path(), train, validation)
            .metrics((LossMetric::new(),))
            .with_file_checkpointer(NamedMpkFileRecorder::<FullPrecisionSettings>::new())
            .with_application_logger(None)
            .num_epochs(epochs.end);
        let training = if epochs.start > 0 { training.checkpoint(epochs.start) } else { training };
        training.launch(Learner::new(model(), AdamConfig::new().init(), 0.01)).model
    };
    launch(0..2);
    let resumed = launch(2..3);
    assert_eq!(resumed.rule.steps_taken(), 3 * PER_EPOCH as u64);
    // Burn fuses a GPU's operations by what happens to be queued, which changes their rounding.
    let [resumed, by_hand] = [resumed.layers[0].weight.to_data(), by_hand.layers[0].weight.to_data()];
    common::assert_close(&common::numbers(&resumed), &common::numbers(&by_hand), 1e-5, "the first weights");
}

#[test]
#[should_panic = "cannot accumulate"]
fn gradient_accumulation_is_refused() {
    let (folder, breeder) = (tempfile::tempdir().unwrap(), DenseBreeder::new(50).unwrap());
    let train = DataLoaderBuilder::new(breeder).batch_size(50).build(digits());
    let validation = DataLoaderBuilder::new(breeder).batch_size(50).build(digits());
    let learner = trainer(DirectFeedback::Gated).into_learner::<Autodiff<B>, _>(1.0, &train, &validation).unwrap();
    let training = SupervisedTraining::new(folder.path(), train, validation).with_application_logger(None);
    training.grads_accumulation(2).launch(learner);
}
