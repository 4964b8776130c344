//! A short run of each part of the crate on the GPU backend, against the same run on the CPU.
#![cfg(all(feature = "_gpu", feature = "flex"))]

mod common;
#[path = "../benches/common/counter.rs"]
mod counter;
#[path = "pc/spoiled.rs"]
mod spoiled;

use std::sync::{Mutex, MutexGuard, PoisonError};

use backburn::{
    Activation, OptimizerConfig, OptimizerKind,
    autograd::Variable,
    batch::{DenseBreeder, Examples, ImageBreeder, Minibatch, Samples, Sequence, Series, SeriesBreeder},
    checkpoint::DataInfo,
    gan::{
        Coevolution, CoevolutionConfig, DcganConfig, Evolution, EvolutionConfig, Member, MlpConfig, Population, flatten,
    },
    pc::{
        AssociativeMemoryConfig, Convolution, DirectFeedback, FitConfig, InferenceConfig, KppcLayerConfig,
        KppcNetworkConfig, LagrangianConfig, MarkedRuleConfig, Nudging, Order, States, TrackerConfig, Trainer,
        WeightUpdates,
    },
};
use burn::{
    backend::{Autodiff, Flex},
    data::dataset::InMemDataset,
    module::Param,
    nn::{
        Linear,
        conv::{Conv2d, Conv2dConfig},
    },
    optim::SgdConfig,
    prelude::*,
};
use common::{B as Gpu, assert_close, assert_refused, assert_same_parameters, numbers, one_hot, uniform, values};

/// Launches are counted for the whole process, so the tests take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    backburn::default_device().unwrap();
    turn
}

macro_rules! assert_as_on_the_cpu {
    ($run:ident $(, $argument:expr)*) => {
        assert_close(&$run::<Gpu>($($argument),*), &$run::<Flex>($($argument),*), 2e-4, stringify!($run))
    };
}

fn images(count: usize) -> Examples {
    let samples = Samples::new(values(uniform::<Flex, 1>([count * 30], 0)), &[6, 5]).unwrap();
    Examples::labeled(samples, (0..count).map(|index| index % 3).collect(), 0..3).unwrap()
}

/// An epsilon that keeps Adam from magnifying rounding.
fn adam() -> OptimizerConfig {
    OptimizerConfig::new(OptimizerKind::AdamW, 0.02).with_decay(0.1).with_epsilon(1e-2)
}

fn trainer<B: Backend>(config: &KppcNetworkConfig) -> Trainer<B> {
    let mut trainer = Trainer::new(config.init(&Default::default()).unwrap()).unwrap();
    trainer.configure(.., |layer| (layer.weights, layer.feedback, layer.direct_rate) = (adam(), adam(), 0.05)).unwrap();
    trainer
}

fn fitted<B: Backend>(config: &KppcNetworkConfig, inference: InferenceConfig) -> Vec<f64> {
    let (mut trainer, fit) = (trainer::<B>(config), FitConfig::new().with_epochs(2).with_batch_size(8));
    trainer.set_inference(inference).unwrap();
    let last = trainer.fit(&images(12), Some(&images(4)), &fit, |_| Ok(())).unwrap().epochs.remove(1);
    let report = [last.train.loss, last.train.accuracy.unwrap(), last.held_out.unwrap().loss];
    trainer.network().state_dict().values().flat_map(numbers).chain(report).chain(last.energies).collect()
}

#[test]
fn fits_of_every_kind_of_layer_and_schedule_are_those_of_the_cpu() {
    let (_turn, usual) = (turn(), InferenceConfig::new());
    let residual = KppcNetworkConfig::residual(30, 4, 5, 3).unwrap();
    let all = usual.with_steps(2).with_momentum(0.5).with_nudging(Some(Nudging::Centered(0.5)));
    assert_as_on_the_cpu!(
        fitted,
        &residual.clone().with_direct(DirectFeedback::None),
        all.with_lagrangian(Some(LagrangianConfig::new()))
    );
    assert_as_on_the_cpu!(fitted, &residual, usual.with_order(Order::Sweep).with_updates(WeightUpdates::InSweep));
    assert_as_on_the_cpu!(
        fitted,
        &KppcNetworkConfig::from_sizes(&[30, 20, 20, 20, 3]).with_direct(DirectFeedback::Plain),
        usual
    );

    assert_as_on_the_cpu!(fitted, &residual, usual);
    assert_as_on_the_cpu!(fitted, &residual.clone().with_direct(DirectFeedback::Primed), usual);

    let first = Convolution::new([1, 6, 5], 2, 3).with_padding(1).with_max_pool(2);
    let second = Convolution::new(first.output(), 3, 2).with_padding(1).with_stride(2).with_average_pool(2);
    let layers = [first, second].map(KppcLayerConfig::convolution).into_iter().chain([KppcLayerConfig::new(3, 3)]);
    let config = KppcNetworkConfig::new(layers.collect()).with_activation(Activation::Tanh);
    assert_as_on_the_cpu!(fitted, &config, usual);
    let image = KppcLayerConfig::convolution(Convolution::new([1, 6, 5], 2, 3).with_padding(1));
    let config = KppcNetworkConfig::new(vec![image, KppcLayerConfig::new(60, 3)]).with_activation(Activation::Gelu);
    assert_as_on_the_cpu!(fitted, &config.clone().with_direct(DirectFeedback::Primed), usual);
}

#[test]
fn fits_by_the_variants_of_standard_settling_are_those_of_the_cpu() {
    let _turn = turn();
    for (config, inference) in common::methods::methods(30) {
        assert_as_on_the_cpu!(fitted, &config, inference);
    }
}

/// Enough tiles for the stage kernel's larger ones, and edges that fill none.
#[test]
fn a_wide_fit_is_that_of_the_cpu() {
    let _turn = turn();
    assert_as_on_the_cpu!(fitted, &KppcNetworkConfig::from_sizes(&[30, 700, 750, 3]), InferenceConfig::new());
}

#[test]
fn checkpoints_cross_between_backends_and_resume_bit_for_bit() {
    let (_turn, folder, info) = (turn(), tempfile::tempdir().unwrap(), DataInfo::default());
    let (path, config) = (folder.path().join("run"), KppcNetworkConfig::from_sizes(&[30, 4, 4, 4, 3]));
    let (mut whole, fit) =
        (trainer::<Gpu>(&config), FitConfig::new().with_epochs(1).with_batch_size(4).with_check_interval(2));
    let save_midway = |progress: &mut backburn::pc::Progress<'_, Gpu>| {
        if progress.finished.is_none() { progress.trainer.save(&path, &info) } else { Ok(()) }
    };
    whole.fit(&images(12), None, &fit, save_midway).unwrap();
    Trainer::<Flex>::load(&path, &Default::default()).unwrap().0.save(&path, &info).unwrap();
    #[cfg(feature = "flex")]
    Trainer::<burn::backend::Flex>::load(&path, &Default::default()).unwrap().0.save(&path, &info).unwrap();
    let (mut resumed, _) = Trainer::<Gpu>::load(&path, &Default::default()).unwrap();
    resumed.resume(&images(12), None, |_| Ok(())).unwrap();
    assert_same_parameters(&resumed.network().state_dict(), &whole.network().state_dict(), 0.0);
}

fn evolved<B: Backend>() -> Vec<f64> {
    let mlp = |sizes: &[usize], seed: u64| {
        MlpConfig::new(sizes.to_vec()).with_seed(seed).init::<Autodiff<B>>(&Default::default()).unwrap()
    };
    let members = [mlp(&[3, 4, 30], 0), mlp(&[2, 4, 30], 1)].map(|generator| Member::new(generator).unwrap());
    let config = EvolutionConfig::new().with_batch_size(6).with_crossover(true).with_mixture(true);
    let config = config.with_generator_optimizer(adam()).with_discriminator_optimizer(adam());
    let mut evolution = config.init(Population::new(members.into()).unwrap(), mlp(&[30, 4, 1], 2)).unwrap();
    evolution.fit(&images(12), 3, |_| Ok(())).unwrap();
    let folder = tempfile::tempdir().unwrap();
    evolution.save(folder.path().join("run"), &DataInfo::default()).unwrap();
    let (evolution, _) = Evolution::<Autodiff<B>, 2>::load(folder.path().join("run"), &Default::default()).unwrap();

    let mut population = evolution.population();
    let noise = [0, 1].map(|member| uniform([2, population.member(member).unwrap().d_noise()], 0));
    let gradients = population.pool::<2>(&noise).unwrap().backward(uniform([4, 30], 1), &[2, 2]).unwrap();
    let gradient = values(population.member(1).unwrap().gradient(&gradients));
    [values(flatten(&population)), values(evolution.sample_mixture(3, 0).unwrap()), gradient].concat()
}

#[test]
fn an_evolution_is_that_of_the_cpu() {
    let _turn = turn();
    assert_as_on_the_cpu!(evolved);
}

fn coevolved<B: Backend>() -> Vec<f64> {
    let device = Default::default();
    let config = CoevolutionConfig::new().with_batch_size(6).with_selection_interval(2).with_placement(true);
    let config = config.with_generator_optimizer(adam()).with_discriminator_optimizer(adam());
    let mlp = |sizes: &[usize], seed: u64| {
        MlpConfig::new(sizes.to_vec()).with_seed(seed).init::<Autodiff<B>>(&device).unwrap()
    };
    let members = [1, 2, 3].map(|seed| Member::new(mlp(&[3, 4, 30], seed)).unwrap());
    let mut stacked = config.init(Population::new(members.into()).unwrap(), vec![mlp(&[30, 4, 4], 0)]).unwrap();
    stacked.fit(&images(12), 4, |_| Ok(())).unwrap();

    let pair = DcganConfig::new([1, 8, 8]).with_width(2).with_d_noise(3);
    let population =
        Population::new(vec![Member::new(pair.generator::<Autodiff<B>>(&device).unwrap()).unwrap()]).unwrap();
    let mut convolutional = config.init(population, vec![pair.discriminator(1, &device).unwrap()]).unwrap();
    convolutional.generation(uniform::<B, 4>([6, 1, 8, 8], 0), None, 0, 1).unwrap();
    let outcome =
        |run: Coevolution<Autodiff<B>>| [values(flatten(&run.population())), values(run.sample::<2>(3, 0).unwrap())];
    [stacked, convolutional].map(outcome).concat().concat()
}

#[test]
fn a_coevolution_is_that_of_the_cpu() {
    let _turn = turn();
    assert_as_on_the_cpu!(coevolved);
}

fn bred_and_differentiated<B: Backend>() -> Vec<f64> {
    let device = Default::default();
    let batch = ImageBreeder::new(4).unwrap().with_shuffle(1).breed::<B, _>(&images(6), &device).unwrap().remove(1);
    let series =
        InMemDataset::new([4, 8].map(|length| Series::new((0..length).map(f64::from).collect(), 2).unwrap()).into());
    let mut padded = SeriesBreeder::new(2).unwrap().breed::<B, _>(&series, 0, &device).unwrap().remove(0);

    let weight = Variable::new(uniform::<B, 2>([2, 2], 0)).require_grad();
    let output = Variable::new(padded.sequence.step(1).unwrap().value()).matmul(&weight).unwrap();
    (output.tanh() * &weight).sum().backward().unwrap();
    padded.sequence.add_gradient(2, weight.grad().unwrap().tensor().unwrap()).unwrap();
    [values(batch.inputs), values(padded.mask), values(padded.sequence.buffer())].concat()
}

fn recalled_and_tracked<B: Backend>() -> Vec<f64> {
    let (patterns, known) = (uniform::<B, 2>([3, 8], 0), uniform::<B, 2>([3, 8], 1).greater_elem(0.0));
    let memory = AssociativeMemoryConfig::new().with_epochs(4).with_steps(3).store(patterns.clone()).unwrap();
    let mut tracker = TrackerConfig::new(3, 2).init::<B>(&Default::default()).unwrap();
    tracker.trainer_mut().set_inference(InferenceConfig::new()).unwrap();
    let track = tracker.learn(&Sequence::from_values(uniform([3, 8, 2], 2)), None, Some(known.clone())).unwrap();
    [values(memory.complete(patterns, known).unwrap()), values(track.states.values())].concat()
}

#[test]
fn breeders_sequences_variables_memories_and_trackers_are_those_of_the_cpu() {
    let _turn = turn();
    assert_as_on_the_cpu!(bred_and_differentiated);
    assert_as_on_the_cpu!(recalled_and_tracked);
}

#[test]
#[cfg_attr(any(feature = "cuda", feature = "rocm"), ignore = "the counts come from wgpu's log")]
fn launches_do_not_grow_with_depth_and_steps_read_nothing() {
    use counter::count;
    let _turn = turn();
    let deep =
        |depth: usize| trainer::<Gpu>(&KppcNetworkConfig::from_sizes(&[&[30], &vec![8; depth][..], &[3]].concat()));
    let heard = count::<Gpu, _>(|| values(uniform::<Gpu, 2>([2, 2], 0).exp()));
    assert!((heard.launches, heard.reads) == (1, 1) && heard.uploads > 0, "the counter hears wgpu: {heard:?}");
    assert!(count::<Gpu, _>(|| uniform::<Gpu, 2>([2200, 2200], 0)).allocations > 0);
    for direct in [DirectFeedback::Primed, DirectFeedback::Gated] {
        let [shallow, deeper] = [4, 24].map(|depth| {
            let hidden = [8, 20, 5].into_iter().cycle().take(depth);
            let sizes: Vec<usize> = [30].into_iter().chain(hidden).chain([3]).collect();
            let mut trainer = trainer::<Gpu>(&KppcNetworkConfig::from_sizes(&sizes).with_direct(direct));
            let (input, target) = (uniform([8, 30], 0), one_hot([8, 3]));
            let mut step = || count::<Gpu, _>(|| trainer.step(input.clone(), target.clone()).unwrap());
            assert_eq!([step().reads, step().reads], [0, 0]);
            step()
        });
        assert_eq!((shallow, shallow.allocations), (deeper, 0), "{direct}");
        // The rates of the step's two plans, and each launch's arguments.
        assert!(shallow.launches <= 12 && shallow.uploads <= 2 + shallow.launches, "{direct}: {shallow:?}");
    }

    let [few, many] = [40, 8].map(|batch_size| {
        let config = FitConfig::new().with_epochs(1).with_batch_size(batch_size);
        count::<Gpu, _>(|| deep(2).fit(&images(80), None, &config, |_| Ok(())).unwrap()).reads
    });
    assert_eq!(few, many, "a fit reads at its checks alone");
}

/// Burn's issue 5563 lost results where work was queued far ahead.
#[test]
fn a_thousand_steps_are_the_same_without_a_sync() {
    let _turn = turn();
    let [queued, synced] = [false, true].map(|syncs| {
        let config = KppcNetworkConfig::from_sizes(&[5, 4, 3]).with_direct(DirectFeedback::Primed);
        let mut trainer = trainer::<Gpu>(&config);
        for step in 0..1000 {
            trainer.step(uniform([4, 5], step), one_hot([4, 3])).unwrap();
            if syncs {
                Gpu::sync(&Default::default()).unwrap();
            }
        }
        trainer.network().state_dict()
    });
    assert_same_parameters(&queued, &synced, 0.0);
}

#[test]
fn a_nan_in_a_batch_is_reported_with_its_step() {
    let _turn = turn();
    spoiled::check::<Gpu>();
}

#[test]
fn a_buffer_that_the_device_cannot_hold_is_refused() {
    let _turn = turn();
    let unlimited = |sizes: &[usize]| KppcNetworkConfig::from_sizes(sizes).with_memory_limit(1 << 50);
    let weights = unlimited(&[70_000, 70_000, 2]).init::<Gpu>(&Default::default());
    assert_refused(weights, &["single buffer", "19600000000 bytes"]);
    let mut trainer = trainer::<Gpu>(&unlimited(&[4, 1000, 2]));
    assert_refused(trainer.reserve(5_000_000), &["batches of 5000000", "single buffer"]);
    trainer.step(uniform([2, 4], 0), one_hot([2, 2])).unwrap();
}

#[test]
fn a_full_width_vgg_plans_for_little_memory() {
    let vgg = KppcNetworkConfig::vgg(5, [3, 32, 32], 128, 10).unwrap();
    for direct in [DirectFeedback::Primed, DirectFeedback::Gated] {
        let bytes = vgg.clone().with_direct(direct).memory::<Gpu>(128).total();
        assert!((500_000_000..=1_500_000_000).contains(&bytes), "{direct}: {bytes}");
    }
}

#[test]
fn devices_are_found_by_their_numbers() {
    let _turn = turn();
    let first = backburn::device(0).unwrap();
    assert_eq!(values(Tensor::<Gpu, 1>::ones([2], &first) + 1.0), [2.0; 2]);
    assert_refused(backburn::device(999), &["no device 999"]);
}

#[test]
fn a_marked_model_learns_as_on_the_cpu() {
    fn run<B: Backend>(direct: DirectFeedback, steps: usize) -> Vec<f64> {
        let layer =
            |shape: [usize; 2]| Linear::<Autodiff<B>> { weight: Param::from_tensor(uniform(shape, 0)), bias: None };
        let config =
            MarkedRuleConfig::new().with_direct(direct).with_inference(InferenceConfig::new().with_steps(steps));
        let (rule, mut model) = (config.with_feedback(adam()).init().unwrap(), [[4, 5], [5, 5], [5, 3]].map(layer));
        let forward = |model: &[Linear<_>; 3], states: &mut States<_>| {
            let sequence = states.mark(model[0].forward(uniform([6, 2, 4], 1)));
            model[2].forward(states.mark(model[1].forward(sequence.tanh().sum_dim(1).squeeze_dim::<2>(1))))
        };
        let loss = |output: Tensor<_, 2>| (output - one_hot([6, 3])).square().mean();
        (0..2).for_each(|_| drop(rule.step(&mut model, &mut SgdConfig::new().init(), 0.1, forward, loss).unwrap()));
        model.map(|layer| layer.weight.val()).into_iter().chain(rule.feedback()).flat_map(values).collect()
    }
    let _turn = turn();
    for (direct, steps) in [(DirectFeedback::Primed, 0), (DirectFeedback::Primed, 1), (DirectFeedback::Gated, 1)] {
        assert_as_on_the_cpu!(run, direct, steps);
    }
}

#[test]
fn the_options_of_the_loss_act_as_on_the_cpu() {
    let _turn = turn();
    let usual = KppcNetworkConfig::from_sizes(&[30, 8, 3]).with_direct(DirectFeedback::Primed);
    let weighed = usual.clone().with_class_weights(vec![0.5, 2.0, 1.0]).with_label_smoothing(0.1);
    for config in [weighed, usual.with_output(backburn::pc::Output::Sigmoid)] {
        assert_as_on_the_cpu!(fitted, &config, InferenceConfig::new());
    }
}

#[test]
fn a_trainer_moves_between_threads_and_is_read_from_another() {
    let _turn = turn();
    let steps = |trainer: &mut Trainer<Gpu>, seeds: std::ops::Range<u64>| {
        seeds.for_each(|seed| drop(trainer.step(uniform([4, 5], seed), one_hot([4, 3])).unwrap()))
    };
    let [mut alone, mut moved] = [(); 2].map(|()| trainer::<Gpu>(&KppcNetworkConfig::from_sizes(&[5, 4, 3])));
    for round in 0..3 {
        let [first, second, third] = [0, 1, 2].map(|part| 21 * round + 7 * part..21 * round + 7 * part + 7);
        steps(&mut alone, first.start..third.end);
        steps(&mut moved, first);
        std::thread::scope(|scope| scope.spawn(|| steps(&mut moved, second)).join().unwrap());
        steps(&mut moved, third);
        let read = std::thread::scope(|scope| scope.spawn(|| moved.network().state_dict()).join().unwrap());
        assert_same_parameters(&read, &alone.network().state_dict(), 0.0);
    }
}

#[test]
fn a_stream_far_ahead_of_the_steps_gives_every_batch() {
    let _turn = turn();
    let (data, breeder, device) = (std::sync::Arc::new(images(800)), DenseBreeder::new(4).unwrap(), Default::default());
    let train = |batches: &mut dyn Iterator<Item = backburn::Result<Minibatch<Gpu, 2>>>| {
        let mut trainer = trainer::<Gpu>(&KppcNetworkConfig::from_sizes(&[30, 4, 3]));
        batches.map(Result::unwrap).for_each(|batch| drop(trainer.step(batch.inputs, batch.targets).unwrap()));
        trainer.network().state_dict()
    };
    let streamed = train(&mut breeder.stream(data.clone(), 0, &device).unwrap());
    assert_same_parameters(&streamed, &train(&mut breeder.batches(&*data, 0, &device).unwrap()), 0.0);
}

#[test]
fn a_convolution_that_burn_gets_wrong_is_refused_and_its_remedy_is_right() {
    fn gradient<B: Backend>(steps_first: bool) -> Vec<f64> {
        let input = uniform::<Autodiff<B>, 4>([2, 2, 4, 4], 0).require_grad();
        let mut conv = Conv2dConfig::new([2, 3], [1, 1]).with_bias(false).init::<Autodiff<B>>(&Default::default());
        (conv.weight, conv.stride) =
            (Param::from_tensor(uniform([3, 2, 1, 1], 1)), [if steps_first { 1 } else { 2 }; 2]);
        let seen = if steps_first { input.clone().slice(s![.., .., ..;2, ..;2]) } else { input.clone() };
        values(input.grad(&conv.forward(seen).square().sum().backward()).unwrap())
    }
    let _turn = turn();
    assert_close(&gradient::<Gpu>(true), &gradient::<Flex>(false), 2e-4, "the gradient after the steps");

    type A = Autodiff<Gpu>;
    let model =
        [1, 2].map(|stride| Conv2dConfig::new([2, 2], [1, 1]).with_stride([stride; 2]).init::<A>(&Default::default()));
    let forward = |model: &[Conv2d<A>; 2], states: &mut States<A>| {
        model[1].forward(states.mark(model[0].forward(uniform([2, 2, 4, 4], 0))))
    };
    let step = MarkedRuleConfig::new().init().unwrap().gradients(&model, forward, |output| output.mean());
    assert_refused(step, &["stride [2, 2]", "[1, 1]"]);
    let wrapped = KppcLayerConfig::module(&model[1], &[2, 4, 4], |conv, x| conv.forward(x), |conv, x| conv.forward(x));
    assert_refused(wrapped, &["stride [2, 2]"]);
}

#[test]
fn cuts_with_readout_networks_and_the_wavefront_are_those_of_the_cpu() {
    fn wavefront<B: Backend>() -> Vec<f64> {
        let mut trainer = trainer::<B>(&KppcNetworkConfig::residual(30, 70, 5, 3).unwrap());
        trainer.set_wavefront(Some(true));
        trainer.fit(&images(12), None, &FitConfig::new().with_epochs(2).with_batch_size(8), |_| Ok(())).unwrap();
        trainer.network().state_dict().values().flat_map(numbers).collect()
    }
    fn cut<B: Backend>() -> Vec<f64> {
        let mut trainer = trainer::<B>(&KppcNetworkConfig::resnet(18, [1, 8, 8], 2, 3).unwrap());
        trainer.step(uniform([8, 64], 0), one_hot([8, 3])).unwrap();
        trainer.network().state_dict().values().flat_map(numbers).collect()
    }
    let _turn = turn();
    assert_as_on_the_cpu!(wavefront);
    assert_as_on_the_cpu!(cut);
}
