//! Layers that are split over ranks must learn exactly what they do in one process.

use std::{path::Path, process::Command};

use backburn::{
    Error,
    checkpoint::{self, DataInfo},
    cluster::Cluster,
    data::Split,
    pc::{
        Cuts, DirectFeedback, Epoch, KppcNetwork, KppcNetworkConfig, MarkedPipeline, MarkedRuleConfig, Method,
        NetworkBuilder, Pipeline, Progress, Report, Segment, States, Trainer,
    },
    tasks::{Architecture, Classifier, ClassifierConfig},
};
use burn::{
    backend::Autodiff,
    module::Param,
    nn::{DropoutConfig, Linear, LinearConfig},
    optim::{AdamConfig, Optimizer},
    prelude::*,
};

use crate::{B, common::*, examples, fit_config, launch, succeeds};

type A = Autodiff<B>;

/// Every state is a cut.
fn dense() -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(&[16, 20, 12, 20, 20, 3]).with_label_smoothing(0.1)
}

/// Segments with skips, batch norm, dropout and towers.
fn images() -> KppcNetworkConfig {
    let block = |network: NetworkBuilder, _| {
        network.conv(4, 3).batch_norm().dropout(0.2).conv(4, 3).batch_norm().join().residual(1)
    };
    let body = (0..4).fold(NetworkBuilder::new(&[4, 4]).conv(4, 3).batch_norm(), block);
    body.dropout(0.3).dense(3).build().unwrap().with_cuts(Cuts::At(vec![1, 3, 4])).unwrap()
}

fn alone(network: &KppcNetworkConfig) -> Trainer<B> {
    let mut trainer = Trainer::new(network.init(&Default::default()).unwrap()).unwrap();
    trainer.set_inference(trainer.inference().with_steps(0)).unwrap();
    trainer
}

fn split(pipeline: &Pipeline, network: &KppcNetworkConfig) -> Trainer<B> {
    pipeline.trainer(network, &Default::default()).unwrap()
}

/// The last batch of an epoch has 7 rows in place of 9, and a check falls within each epoch.
fn fit(trainer: &mut Trainer<B>) -> backburn::Result<Report> {
    let config = fit_config().with_batch_size(9).with_check_interval(2).with_readouts_first(0.25);
    trainer.fit(&examples(), Some(&examples()), &config, |_| Ok(()))
}

#[track_caller]
fn assert_same_epochs(found: &[Epoch], expected: &[Epoch]) {
    let numbers = |epoch: &Epoch| {
        let held_out = epoch.held_out.unwrap();
        [
            &[epoch.train.loss, epoch.train.accuracy.unwrap(), held_out.loss, held_out.accuracy.unwrap()],
            &epoch.energies[..],
        ]
        .concat()
    };
    let [found, expected] = [found, expected].map(|epochs| epochs.iter().flat_map(numbers).collect::<Vec<f64>>());
    assert_close(&found, &expected, 1e-5, "the epochs");
}

fn fits_are_exact(pipeline: &Pipeline, folder: &Path) {
    for network in [dense(), images(), KppcNetworkConfig::residual(16, 6, 5, 3).unwrap()] {
        let (mut split, mut alone) = (split(pipeline, &network), alone(&network));
        assert_eq!(split.network().state_dict(), alone.network().state_dict());
        assert_same_epochs(&fit(&mut split).unwrap().epochs, &fit(&mut alone).unwrap().epochs);
        assert_eq!(split.network().state_dict(), alone.network().state_dict());

        // A clone has layers of its own, and frozen layers stay frozen on their ranks.
        let mut copy = split.clone();
        for trainer in [&mut copy, &mut alone] {
            trainer.set_network(trainer.network().freeze(2).unwrap()).unwrap();
            fit(trainer).unwrap();
        }
        assert_eq!(copy.network().state_dict(), alone.network().state_dict());
        assert_ne!(copy.network().state_dict(), split.network().state_dict());

        copy.export(folder.join("export"), &DataInfo::default()).unwrap();
        let (exported, _) = KppcNetwork::<B>::load(folder.join("export"), &Default::default()).unwrap();
        assert_eq!(exported.evaluate(&examples()).unwrap(), alone.evaluate(&examples()).unwrap());
    }
}

fn only_states_and_targets_travel(pipeline: &Pipeline, cluster: &Cluster) {
    let network = KppcNetworkConfig::from_sizes(&[16, 200, 200, 200, 200, 3]);
    let [full, halved] = [false, true].map(|bf16| {
        let mut trainer = split(&pipeline.clone().with_bf16(bf16), &network);
        let before = cluster.bytes_sent();
        let report = trainer.fit(&examples(), None, &fit_config().with_batch_size(24), |_| Ok(())).unwrap();
        ((cluster.bytes_sent() - before) as usize, report.epochs[2].train.loss)
    });
    let values = 3 * 25 * 200;
    assert!((4 * values..5 * values).contains(&full.0), "{}", full.0);
    assert!((full.0 - halved.0).abs_diff(2 * values) < 100, "{}", halved.0);
    assert!(full.1 != halved.1 && (full.1 - halved.1).abs() < 0.05, "{full:?} {halved:?}");
}

fn a_divergence_reaches_the_first_rank(pipeline: &Pipeline) {
    let [split, alone] = [split(pipeline, &dense()), alone(&dense())].map(|mut trainer| {
        let before = trainer.network().state_dict();
        trainer.configure(3.., |layer| layer.weights.rate = 1e30).unwrap();
        let error = fit(&mut trainer).unwrap_err();
        assert!(matches!(error, Error::Diverged { .. }), "{error}");
        assert_eq!(trainer.network().state_dict(), before);
        trainer.configure(3.., |layer| layer.weights.rate = 1e-2).unwrap();
        fit(&mut trainer).unwrap();
        (error.to_string(), trainer.network().state_dict())
    });
    assert_eq!(split, alone);
}

fn what_needs_the_top_error_is_refused(pipeline: &Pipeline) {
    let (device, data) = (Default::default(), Split::new(examples(), examples()));
    assert_refused(
        pipeline.trainer::<B>(&dense().with_direct(DirectFeedback::Gated), &device),
        &["gated", "output's error"],
    );
    assert_refused(pipeline.trainer::<B>(&dense().with_cuts(0).unwrap(), &device), &["ranks", "more cuts"]);
    let config = ClassifierConfig::new().with_pipeline(pipeline.clone());
    assert_refused(config.clone().with_method(Method::Sweep).fit::<B>(&data, &device), &["sweep", "nothing back"]);
    assert_refused(config.with_steps(1).fit::<B>(&data, &device), &["inference steps is 1", "error back"]);

    let mut trainer = split(pipeline, &dense());
    assert_refused(trainer.step(uniform([2, 16], 0), one_hot([2, 3])), &["pipeline", "`fit`"]);
    fit(&mut trainer).unwrap();
    assert_refused(trainer.initialize(..), &["pipeline", "`fit`"]);
    trainer.set_network(trainer.network().freeze(4).unwrap()).unwrap();
    assert_refused(fit(&mut trainer), &["pipeline", "frozen"]);
    trainer.set_inference(trainer.inference().with_steps(1)).unwrap();
    assert_refused(fit(&mut trainer), &["inference steps is 1"]);
}

fn a_task_keeps_its_best_epoch(pipeline: &Pipeline, folder: &Path) {
    let (device, data) = (Default::default(), Split::new(examples(), examples()));
    let config =
        ClassifierConfig::new().with_architecture(Architecture::Custom(dense())).with_epochs(40).with_patience(2);
    let split = config.clone().with_pipeline(pipeline.clone()).with_checkpoint(folder.join("best"));
    let [split, alone] = [split, config.with_steps(0)].map(|config| config.fit::<B>(&data, &device).unwrap());
    assert_same_epochs(&split.history().epochs, &alone.history().epochs);
    assert_eq!(split.history().kept_epoch, Some(split.history().epochs.len() - 3));
    let [found, expected] = [&split, &alone].map(|model| model.score_held_out().unwrap());
    assert_eq!(found.confusion().unwrap().to_string(), expected.confusion().unwrap().to_string());
    let saved = Classifier::<B>::load(folder.join("best"), &device).unwrap();
    assert_eq!(saved.network().state_dict(), alone.network().state_dict());
    assert_eq!(split.network().state_dict(), alone.network().state_dict());
}

/// A dense layer with its readout.
#[derive(Module, Debug)]
struct Block<B: Backend> {
    layer: Linear<B>,
    head: Linear<B>,
    dropout: f64,
}

impl<B: Backend> Block<B> {
    fn apply(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        self.layer.forward(DropoutConfig::new(self.dropout).init().forward(input.tanh()))
    }
}

impl<B: Backend> Segment<B, 2> for Block<B> {
    fn state(&self, input: TensorData) -> Tensor<B, 2> {
        self.apply(Tensor::from_data(input, &Default::default()))
    }

    fn readout(&self, state: Tensor<B, 2>) -> Tensor<B, 2> {
        self.head.forward(state)
    }

    fn loss(&self, prediction: Tensor<B, 2>, target: TensorData) -> Tensor<B, 1> {
        (prediction - Tensor::from_data(target, &Default::default())).square().mean()
    }
}

fn marked(
    cluster: &Cluster,
    build: fn(usize) -> Block<A>,
) -> Option<MarkedPipeline<A, Block<A>, impl Optimizer<Block<A>, A>>> {
    MarkedPipeline::join(cluster, 4, 7, &Default::default(), |index| (build(index), AdamConfig::new().init())).unwrap()
}

fn random_block(width: usize) -> Block<A> {
    let [layer, head] = [5, width].map(|width| LinearConfig::new(5, width).init(&Default::default()));
    Block { layer, head, dropout: 0.2 }
}

fn batch(step: u64) -> [TensorData; 2] {
    [uniform::<B, 2>([6, 5], step).into_data(), one_hot::<B>([6, 3]).into_data()]
}

/// Takes the steps up to number `end`, and gives a prediction.
fn train_marked<O: Optimizer<Block<A>, A>>(pipeline: &mut MarkedPipeline<A, Block<A>, O>, end: u64) -> Vec<f64> {
    for [input, target] in (pipeline.steps_taken()..end).map(batch) {
        pipeline.step(input, target, 0.05).unwrap();
    }
    let [input, _] = batch(0);
    pipeline.predict(input).unwrap().iter().collect()
}

fn marked_models_are_exact(cluster: &Cluster, folder: &Path) {
    let one_process = Cluster::alone();
    let Some(mut split) = marked(cluster, |_| random_block(3)) else { return };
    let mut alone = marked(&one_process, |_| random_block(3)).unwrap();
    // More steps than a queue holds.
    assert_eq!(train_marked(&mut split, 30), train_marked(&mut alone, 30));
    assert_eq!(split.loss().unwrap(), alone.loss().unwrap());

    let path = folder.join("marked");
    split.save(&path, &"notes").unwrap();
    assert_eq!(checkpoint::notes::<String>(&path).unwrap(), "notes");
    let expected = train_marked(&mut split, 33);
    for pipeline in [&mut split, &mut alone] {
        pipeline.restore(&path).unwrap();
        assert_eq!(train_marked(pipeline, 33), expected);
    }
    let mut other = marked(&one_process, |index| random_block(if index == 3 { 2 } else { 3 })).unwrap();
    other.save(&path, &()).unwrap();
    assert_refused(split.restore(&path), &["head.weight", "[5, 2]"]);
    assert_eq!(train_marked(&mut split, 33), expected);
}

/// Trains with a checkpoint, from that checkpoint if it exists. With `kills`, the last rank dies in the second epoch.
fn train_with_checkpoints(cluster: &Cluster, folder: &Path, kills: bool) {
    if kills {
        std::fs::write(folder.join(cluster.rank().to_string()), std::process::id().to_string()).unwrap();
    }
    let Some(pipeline) = Pipeline::join::<B>(cluster, &Default::default()).unwrap() else { return };
    let path = folder.join("run");
    let on_progress = |progress: &mut Progress<'_, B>| {
        if kills && progress.report.epochs.len() == 2 {
            let last = std::fs::read_to_string(folder.join((cluster.size() - 1).to_string())).unwrap();
            Command::new("kill").args(["-9", &last]).status().unwrap();
        }
        progress.trainer.save(&path, &DataInfo::default())
    };
    let mut trainer = split(&pipeline, &images());
    match path.exists() {
        true => trainer.restore(&path).and_then(|_| trainer.resume(&examples(), None, on_progress)),
        false => trainer.fit(&examples(), None, &fit_config(), on_progress),
    }
    .unwrap();
}

pub fn run(job: &str, cluster: &Cluster, folder: &Path) {
    if job != "agree" {
        return train_with_checkpoints(cluster, folder, job == "kill");
    }
    if let Some(pipeline) = Pipeline::join::<B>(cluster, &Default::default()).unwrap() {
        assert_refused(cluster.share(0), &["already form a pipeline"]);
        assert_refused(Pipeline::join::<B>(cluster, &Default::default()), &["already form a pipeline"]);
        fits_are_exact(&pipeline, folder);
        only_states_and_targets_travel(&pipeline, cluster);
        a_divergence_reaches_the_first_rank(&pipeline);
        what_needs_the_top_error_is_refused(&pipeline);
        a_task_keeps_its_best_epoch(&pipeline, folder);
    }
    marked_models_are_exact(cluster, folder);
}

#[test]
fn split_layers_learn_exactly_what_one_process_does() {
    for ranks in [2, 3, 4] {
        succeeds(ranks, "pipeline agree", tempfile::tempdir().unwrap().path());
    }
}

#[test]
fn a_killed_rank_leaves_a_checkpoint_that_resumes_anywhere() {
    let mut whole = alone(&images());
    whole.fit(&examples(), None, &fit_config(), |_| Ok(())).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let load = || Trainer::<B>::load(folder.path().join("run"), &Default::default()).unwrap().0;
    assert_eq!(launch(2, "pipeline kill", folder.path()).status.code(), Some(137));
    let mut resumed = load();
    assert_eq!(resumed.steps_taken(), 3);
    resumed.resume(&examples(), None, |_| Ok(())).unwrap();
    assert_eq!(resumed.network().state_dict(), whole.network().state_dict());
    succeeds(3, "pipeline resume", folder.path());
    assert_eq!(load().network().state_dict(), whole.network().state_dict());
}

#[test]
fn segments_learn_as_a_marked_model_does_from_its_own_readouts() {
    let fixed = |index: usize| {
        let [layer, head] =
            [5, 3].map(|width| Linear { weight: Param::from_tensor(uniform([5, width], index as u64)), bias: None });
        Block::<A> { layer, head, dropout: 0.0 }
    };
    let found = train_marked(&mut marked(&Cluster::alone(), fixed).unwrap(), 5);

    let mut model: [Block<A>; 4] = std::array::from_fn(fixed);
    let (rule, mut optimizer) = (MarkedRuleConfig::new().with_cuts(3).init::<A>().unwrap(), AdamConfig::new().init());
    let forward = |model: &[Block<A>; 4], input: &TensorData, states: &mut States<A>| {
        let top = model[1..].iter().fold(model[0].state(input.clone()), |state, block| block.apply(states.mark(state)));
        model[3].readout(top)
    };
    for [input, target] in (0..5).map(batch) {
        let readout = |model: &[Block<A>; 4], cut: usize, state: Tensor<A, 2>| model[cut].readout(state);
        let loss = |prediction: Tensor<A, 2>| model[3].loss(prediction, target.clone());
        let step =
            rule.gradients_by_readouts(&model, |model, states| forward(model, &input, states), readout, loss).unwrap();
        model = optimizer.step(0.05, model, step.gradients);
    }
    assert_close(&found, &values(forward(&model, &batch(0)[0], &mut States::off())), 1e-4, "the prediction");
}
