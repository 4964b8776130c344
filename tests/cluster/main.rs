//! Real `mpirun` jobs on this machine, over shared memory and loopback. Each rank is this program,
//! running the one ignored test.
#![cfg(all(feature = "mpi", feature = "flex"))]

#[path = "../common/mod.rs"]
mod common;
mod pipeline;

use std::{
    path::{Path, PathBuf},
    process::{Command, Output},
};

use backburn::{
    OptimizerConfig, OptimizerKind,
    batch::{Examples, Samples},
    checkpoint::DataInfo,
    cluster::Cluster,
    data::GaussianMixture,
    gan::{CoevolutionConfig, DcganConfig, Egan, EvolutionConfig, Member, MlpConfig, Population, Selection, flatten},
    pc::{
        Convolution, DirectFeedback, FitConfig, InferenceConfig, KppcLayerConfig, KppcNetworkConfig, MarkedRuleConfig,
        NetworkBuilder, Order, Progress, States, Trainer, WeightUpdates,
    },
    tasks::SynthesizerConfig,
};
use burn::{
    Tensor,
    backend::{Autodiff, Flex},
    module::Param,
    nn::Linear,
    optim::SgdConfig,
};
use common::{assert_close, assert_refused, assert_same_parameters, one_hot, uniform, values};

/// A software GPU would make many ranks slow.
type B = Flex;

const RULES: [DirectFeedback; 4] =
    [DirectFeedback::Gated, DirectFeedback::Plain, DirectFeedback::None, DirectFeedback::Primed];

/// Runs `job` on so many ranks. `mpirun` itself ends a job that hangs, with the code 110.
fn launch(ranks: usize, job: &str, folder: &Path) -> Output {
    let program = std::env::current_exe().unwrap();
    let rank = [program.to_str().unwrap(), "--ignored", "--nocapture", "--exact", "one_rank"];
    // On a processor with AVX-512, the last rank has narrower vectors than the others.
    Command::new("mpirun")
        .args("--mca btl self,vader --mca oob_tcp_if_include lo --allow-run-as-root --oversubscribe".split(' '))
        .args(["--timeout", "300", "-n", &(ranks - 1).to_string()])
        .args(rank)
        .args([":", "-n", "1", "env", "BACKBURN_NO_AVX512=1"])
        .args(rank)
        .envs([("JOB", job), ("FOLDER", folder.to_str().unwrap()), ("RAYON_NUM_THREADS", "2")])
        .output()
        .expect("`mpirun` is installed")
}

#[track_caller]
fn succeeds(ranks: usize, job: &str, folder: &Path) {
    let output = launch(ranks, job, folder);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout).matches("1 passed").count(), ranks);
}

/// In batches of 8, the last has one row, so some shards are uneven and some empty.
fn examples() -> Examples {
    let samples = Samples::new(values(uniform::<B, 1>([25 * 16], 0)), &[16]).unwrap();
    Examples::labeled(samples, (0..25).map(|index| index % 3).collect(), 0..3).unwrap()
}

fn fit_config() -> FitConfig {
    FitConfig::new().with_epochs(3).with_batch_size(8)
}

fn trainer(config: &KppcNetworkConfig, cluster: &Cluster) -> Trainer<B> {
    let mut trainer = Trainer::new(config.init(&Default::default()).unwrap()).unwrap();
    let adam = OptimizerConfig::new(OptimizerKind::AdamW, 0.02).with_epsilon(1e-2);
    trainer.configure(.., |layer| (layer.weights, layer.feedback, layer.direct_rate) = (adam, adam, 0.05)).unwrap();
    trainer.set_cluster(cluster.clone());
    trainer
}

fn dense() -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(&[16, 20, 20, 20, 3]).with_direct(DirectFeedback::Gated)
}

/// Its statistics and its masks are those of the whole batch.
fn normed() -> KppcNetworkConfig {
    let stem = NetworkBuilder::new(&[4, 4]).conv(3, 3).batch_norm().conv(4, 3).stride(2).batch_norm().residual(1);
    stem.dropout(0.2).dense(3).build().unwrap()
}

fn fits_agree(cluster: &Cluster) {
    let image = KppcLayerConfig::convolution(Convolution::new([1, 4, 4], 2, 3).with_padding(1).with_max_pool(2));
    let usual = InferenceConfig::new().with_steps(2);
    let cases = [
        (dense(), usual),
        (normed(), usual),
        (
            KppcNetworkConfig::new(vec![image, KppcLayerConfig::new(8, 3)]).with_direct(DirectFeedback::Gated),
            usual.with_updates(WeightUpdates::EveryStep),
        ),
        (
            KppcNetworkConfig::residual(16, 5, 4, 3).unwrap().with_direct(DirectFeedback::Gated),
            usual.with_steps(30).with_tolerance(Some(0.01)),
        ),
        (dense(), usual.with_order(Order::Sweep).with_updates(WeightUpdates::InSweep)),
    ];
    let cases = cases.iter().flat_map(|(config, own)| RULES.map(|direct| (config.clone().with_direct(direct), *own)));
    for (config, inference) in cases.chain(common::methods::methods(16)) {
        let [together, alone] = [cluster, &Cluster::alone()].map(|cluster| {
            let mut trainer = trainer(&config, cluster);
            trainer.set_inference(inference).unwrap();
            let last = trainer.fit(&examples(), None, &fit_config(), |_| Ok(())).unwrap().epochs.remove(2);
            (
                trainer.network().state_dict(),
                [vec![last.train.loss, last.train.accuracy.unwrap()], last.energies].concat(),
            )
        });
        assert_same_parameters(&together.0, &alone.0, 2e-5);
        assert_close(&together.1, &alone.1, 1e-4, "the report");
    }
}

/// A fit is refused unless the ranks start it with the same bits.
fn ranks_stay_in_step(cluster: &Cluster) {
    for config in RULES.map(|direct| dense().with_direct(direct)).into_iter().chain([normed()]) {
        let mut trainer = trainer(&config, cluster);
        for _ in 0..2 {
            trainer.fit(&examples(), None, &fit_config(), |_| Ok(())).unwrap();
        }
        assert!(trainer.steps_taken() >= 18);
    }
}

fn a_step_sends_one_pack_for_each_phase(cluster: &Cluster) {
    let (hidden, last, biases, feedback) = (16 * 20 + 2 * 20 * 20, 20 * 3, 3 * 20 + 3, 3 * 3 * 20);
    // Each pack also has the count of its rows.
    let learning = hidden + last + biases + 1;
    let factors = (16 + 20 + 20) * 3;
    for (direct, expected) in RULES.into_iter().zip([
        hidden + 1 + learning + feedback,
        factors + 1 + learning + feedback,
        learning,
        learning + feedback,
    ]) {
        let (rows, before) = (1 + 2 * cluster.rank(), cluster.bytes_sent());
        trainer(&dense().with_direct(direct), cluster).step(uniform([rows, 16], 0), one_hot([rows, 3])).unwrap();
        assert_eq!(cluster.bytes_sent() - before, 4 * expected, "{direct}");
    }
}

fn no_rank_is_left_waiting(cluster: &Cluster) {
    for config in RULES.map(|direct| dense().with_direct(direct)).into_iter().chain([normed()]) {
        let (mut together, mut alone) = (trainer(&config, cluster), trainer(&config, &Cluster::alone()));
        let batch = |rows: usize| (uniform::<B, 2>([rows, 16], 0), one_hot::<B>([rows, 3]));
        let (input, target) = batch(4);
        let spoiled = if cluster.rank() == 1 { input.clone() * f32::NAN } else { input.clone() };
        assert_refused(
            together.step(spoiled, target.clone()),
            &[if cluster.rank() == 1 { "NaN" } else { "another rank" }],
        );
        assert_refused(together.step(batch(0).0, batch(0).1), &["0 on all ranks"]);

        let rows = if cluster.rank() == 1 { 4 } else { 0 };
        assert_eq!(together.step(batch(rows).0, batch(rows).1).unwrap().dims(), [rows, 3]);
        alone.step(input, target).unwrap();
        assert_same_parameters(&together.network().state_dict(), &alone.network().state_dict(), 2e-5);
        assert_eq!(together.steps_taken(), 1);
    }
}

fn evolutions_agree(cluster: &Cluster) {
    let mlp = |sizes: &[usize], seed: u64| {
        MlpConfig::new(sizes.to_vec()).with_seed(seed).init::<Autodiff<B>>(&Default::default()).unwrap()
    };
    for (selection, founders) in [(Selection::Overall, 2), (Selection::PerParent, 1), (Selection::None, 2)] {
        let [together, alone] = [cluster, &Cluster::alone()].map(|cluster| {
            let members = (0..founders).map(|index| Member::new(mlp(&[3, 4 + index, 16], index as u64)).unwrap());
            let config =
                EvolutionConfig::new().with_batch_size(8).with_selection(selection).with_crossover(founders > 1);
            let mut evolution = config.init(Population::new(members.collect()).unwrap(), mlp(&[16, 5, 1], 9)).unwrap();
            evolution.set_cluster(cluster.clone());
            let mut reports = Vec::new();
            let note = |progress: &mut backburn::gan::Progress<'_, _, Egan<_, 2>>| {
                reports.push(format!("{:?}", progress.generation));
                Ok(())
            };
            evolution.fit(&examples(), 6, note).unwrap();
            (reports, values(flatten(&evolution.population())))
        });
        assert_eq!(together, alone);
    }
}

fn coevolutions_agree(cluster: &Cluster) {
    let device = Default::default();
    let [together, alone] = [cluster, &Cluster::alone()].map(|cluster| {
        let dcgan = |seed: u64| DcganConfig::new([1, 8, 8]).with_width(2).with_d_noise(3).with_seed(seed);
        let members = (0..3).map(|seed| Member::new(dcgan(seed).generator::<Autodiff<B>>(&device).unwrap()).unwrap());
        let discriminators = [3, 4].map(|seed| dcgan(seed).discriminator(4, &device).unwrap());
        let config = CoevolutionConfig::new().with_batch_size(6).with_selection_interval(2).with_instance_noise(0.2);
        let mut run = config.init(Population::new(members.collect()).unwrap(), discriminators.into()).unwrap();
        run.set_cluster(cluster.clone());
        let images = Samples::new(values(uniform::<B, 1>([20 * 64], 0)), &[1, 8, 8]).unwrap();
        run.fit(&Examples::unlabeled(images), 6, |_| Ok(())).unwrap();

        let config = SynthesizerConfig::new().with_population(3).with_generations(4).with_cluster(cluster.clone());
        let points = config.fit::<B>(GaussianMixture::Ring, &device).unwrap();
        let table = config.fit::<B>("docs/shapes.csv", &device).unwrap();
        (values(flatten(&run.population())), points.rows(5, 0).unwrap(), table.rows(5, 0).unwrap())
    });
    assert_eq!(together, alone);
}

fn marked_models_agree(cluster: &Cluster) {
    type A = Autodiff<B>;
    let layer = |shape: [usize; 2]| Linear::<A> { weight: Param::from_tensor(uniform(shape, 0)), bias: None };
    for (direct, steps) in [
        (DirectFeedback::Primed, 0),
        (DirectFeedback::Primed, 1),
        (DirectFeedback::Gated, 1),
        (DirectFeedback::None, 2),
    ] {
        let train = |cluster: &Cluster| {
            let config =
                MarkedRuleConfig::new().with_direct(direct).with_inference(InferenceConfig::new().with_steps(steps));
            let (mut rule, mut optimizer) = (config.init::<A>().unwrap(), SgdConfig::new().init());
            let mut model = [[4, 5], [5, 5], [5, 3]].map(layer);
            rule.set_cluster(cluster.clone());
            // The last rank's shard is the largest.
            let rows = cluster.rank()..if cluster.rank() + 1 == cluster.size() { 7 } else { cluster.rank() + 1 };
            for shift in [0.0, f32::NAN, 0.5] {
                let input = uniform::<A, 2>([7, 4], 1).slice_fill(6..7, shift).slice(rows.clone());
                let forward = |model: &[Linear<A>; 3], states: &mut States<A>| {
                    model[1..]
                        .iter()
                        .fold(model[0].forward(input.clone()), |z, layer| layer.forward(states.mark(z).tanh()))
                };
                let loss = |output: Tensor<A, 2>| (output - one_hot::<A>([7, 3]).slice(rows.clone())).square().mean();
                assert_eq!(rule.step(&mut model, &mut optimizer, 0.1, forward, loss).is_err(), shift.is_nan());
            }
            model
                .map(|layer| layer.weight.val())
                .into_iter()
                .chain(rule.feedback())
                .flat_map(values)
                .collect::<Vec<f64>>()
        };
        assert_close(&train(cluster), &train(&Cluster::alone()), 2e-5, "a marked model");
    }
}

/// Trains with a checkpoint, from that checkpoint if it exists. The last rank may fail in the second epoch.
fn train_with_checkpoints(cluster: &Cluster, path: &Path, fault: &str) {
    let on_progress = |progress: &mut Progress<'_, B>| {
        if cluster.rank() + 1 == cluster.size() && progress.report.epochs.len() == 2 {
            assert_ne!(fault, "panic");
            if fault == "kill" {
                Command::new("kill").args(["-9", &std::process::id().to_string()]).status().unwrap();
            }
        }
        if cluster.rank() == 0 { progress.trainer.save(path, &DataInfo::default()) } else { Ok(()) }
    };
    let mut trainer = trainer(&dense(), cluster);
    match path.exists() {
        true => trainer.restore(path).and_then(|_| trainer.resume(&examples(), None, on_progress)),
        false => trainer.fit(&examples(), None, &fit_config(), on_progress),
    }
    .unwrap();
}

#[test]
#[ignore = "the other tests run it under mpirun"]
fn one_rank() {
    let [Ok(job), Ok(folder)] = ["JOB", "FOLDER"].map(std::env::var) else { panic!("run it through the other tests") };
    let cluster = Cluster::join().unwrap();
    assert!(cluster.size() > 1);
    assert_eq!(cluster.local_rank(), cluster.rank(), "all ranks are on this machine");
    if job == "agree" {
        fits_agree(&cluster);
        ranks_stay_in_step(&cluster);
        a_step_sends_one_pack_for_each_phase(&cluster);
        no_rank_is_left_waiting(&cluster);
        evolutions_agree(&cluster);
        coevolutions_agree(&cluster);
        marked_models_agree(&cluster);
        let mut odd = trainer(&dense().with_seed(u64::from(cluster.rank() == 1)), &cluster);
        assert_refused(odd.fit(&examples(), None, &fit_config(), |_| Ok(())), &["rank 1", "same settings"]);
    } else if let Some(job) = job.strip_prefix("pipeline ") {
        pipeline::run(job, &cluster, Path::new(&folder));
    } else {
        train_with_checkpoints(&cluster, &PathBuf::from(folder).join("run"), &job);
    }
    cluster.finish();
}

#[test]
fn ranks_compute_what_one_process_does() {
    [2, 3].into_iter().for_each(|ranks| succeeds(ranks, "agree", Path::new("")));
}

#[test]
fn a_job_ends_when_a_rank_fails_and_resumes_on_other_ranks() {
    let mut whole = trainer(&dense(), &Cluster::alone());
    whole.fit(&examples(), None, &fit_config(), |_| Ok(())).unwrap();
    for fault in ["kill", "panic"] {
        let folder = tempfile::tempdir().unwrap();
        let load = || Trainer::<B>::load(folder.path().join("run"), &Default::default()).unwrap().0;
        let code = launch(2, fault, folder.path()).status.code();
        assert_eq!(code, Some(if fault == "kill" { 137 } else { 101 }));
        assert!([4, 8].contains(&load().steps_taken()));
        succeeds(3, "none", folder.path());
        assert_same_parameters(&load().network().state_dict(), &whole.network().state_dict(), 2e-5);
    }
}
