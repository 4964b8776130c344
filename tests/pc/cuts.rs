//! Cuts, readout networks and early exits, against the same networks written in Burn's own operations.

use std::{collections::BTreeMap, ops::Range};

use backburn::{
    Activation,
    checkpoint::DataInfo,
    pc::{
        Cuts, DirectFeedback, KppcLayerConfig, KppcNetwork, KppcNetworkConfig, LayerKind, Method, NetworkBuilder,
        Shortcut, StateDict, Trainer, UnitConfig, WeightUpdates,
    },
};
use burn::{
    backend::{Autodiff, Flex},
    prelude::*,
    tensor::{
        activation::{log_softmax, relu},
        module::{adaptive_avg_pool2d, conv2d},
        ops::ConvOptions,
    },
};

use crate::{
    batch,
    common::{B, assert_close, assert_refused, assert_same_parameters, exact_gelu, numbers, values},
    present, trainer,
};

type A = Autodiff<Flex>;
type Matrix = Tensor<A, 2>;

const ROWS: usize = 6;

/// Two cuts, of which the first has a readout network and the second a matrix, and a skip over two layers.
fn dense() -> KppcNetworkConfig {
    let mut config = KppcNetworkConfig::from_sizes(&[5, 7, 6, 6, 6, 6, 4, 3]).with_activation(Activation::Tanh);
    config.layers[3].skip = Some(2);
    let readout = vec![UnitConfig::new(6, 4), UnitConfig::new(4, 3).with_activation(Activation::Tanh)];
    config.with_cuts(Cuts::At(vec![2, 5])).unwrap().with_readout(2, readout).unwrap()
}

/// Residual blocks with batch norm, with a projection at the start of one segment and inside another, and two towers.
fn residual() -> KppcNetworkConfig {
    let block = |network: NetworkBuilder, (channels, stride): (usize, usize)| {
        network.conv(channels, 3).stride(stride).batch_norm().conv(channels, 3).batch_norm().join().residual(1)
    };
    let stem = NetworkBuilder::new(&[2, 12, 12]).conv(2, 3).batch_norm();
    let network = [(2, 1), (3, 2), (3, 1), (3, 1), (4, 2)].into_iter().fold(stem, block).global_average_pool().dense(3);
    network.build().unwrap().with_activation(Activation::Relu).with_cuts(Cuts::At(vec![2, 4])).unwrap()
}

/// A network's tensors as leaves of autodiff's graph.
struct Reference {
    config: KppcNetworkConfig,
    leaves: BTreeMap<String, Matrix>,
    /// Whether batch norm uses its running statistics.
    infers: bool,
}

fn activate(f: Activation, z: Matrix) -> Matrix {
    match f {
        Activation::Linear => z,
        Activation::Relu => relu(z),
        Activation::Gelu => exact_gelu(z),
        Activation::Tanh => z.tanh(),
        other => panic!("no test uses {other}"),
    }
}

fn image(flat: Matrix, [channels, height, width]: [usize; 3]) -> Tensor<A, 4> {
    flat.reshape([ROWS, channels, height, width])
}

impl Reference {
    fn new(network: &KppcNetwork<B>) -> Self {
        let leaf = |(name, mut data): (String, TensorData)| {
            if data.shape.len() == 1 {
                data.shape = vec![1, data.shape[0]].into();
            }
            (name, Matrix::from_data(data, &Default::default()).require_grad())
        };
        let leaves = network.state_dict().into_iter().map(leaf).collect();
        Self { config: network.config().clone(), leaves, infers: false }
    }

    /// A unit's output, from its input's activation.
    fn unit(&self, unit: &UnitConfig, prefix: &str, mut a: Matrix) -> Matrix {
        let leaf = |name: &str| self.leaves[&format!("{prefix}{name}")].clone();
        if let Some(resize) = unit.resize {
            a = adaptive_avg_pool2d(image(a, resize.image), resize.to).flatten(1, 3);
        }
        let LayerKind::Convolution(shape) = &unit.kind else { return a.matmul(leaf("weight")) + leaf("bias") };
        let [height, width] = shape.window.size;
        let kernel = leaf("weight").transpose().reshape([shape.channels, shape.input[0], height, width]);
        let options = ConvOptions::new(shape.window.stride, shape.window.padding, [1, 1], 1);
        let x = conv2d(image(a, shape.input), kernel, None, options);
        let each_channel = |name: &str| leaf(name).reshape([1, shape.channels, 1, 1]);
        let average = |x: Tensor<A, 4>| x.mean_dim(0).mean_dim(2).mean_dim(3);
        let mean = if self.infers { each_channel("running_mean") } else { average(x.clone()) };
        let centred = x - mean;
        let variance = if self.infers { each_channel("running_var") } else { average(centred.clone().square()) };
        let normed = centred / (variance + unit.norm.unwrap().epsilon).sqrt();
        (normed * each_channel("gain") + each_channel("bias")).flatten(1, 3)
    }

    /// The state above these layers, from the state below them.
    fn segment(&self, layers: Range<usize>, z: Matrix) -> Matrix {
        let mut states = vec![z];
        for index in layers {
            let (layer, prefix) = (&self.config.layers[index], format!("layers.{index}."));
            let a = activate(layer.unit.activation, states[states.len() - 1].clone());
            let mut z = self.unit(&layer.unit, &prefix, a.clone());
            for (number, unit) in layer.rest.iter().enumerate() {
                z = self.unit(unit, &format!("{prefix}rest.{number}."), activate(unit.activation, z));
            }
            states.push(match (layer.skip, &layer.shortcut) {
                (None, _) => z,
                (Some(skip), Shortcut::State) => z + states[states.len() - skip].clone(),
                (_, Shortcut::Projection(unit)) => z + self.unit(unit, &format!("{prefix}projection."), a),
                _ => z + a,
            });
        }
        states.pop().unwrap()
    }

    /// The logits that a state gives: its readout's, or its own if it is the output.
    fn logits(&self, state: usize, z: Matrix) -> Matrix {
        let Some(above) = self.config.layers.get(state) else { return z };
        let (mut a, below) = (activate(above.unit.activation, z), &self.config.layers[state - 1]);
        if let Some(feedback) = self.leaves.get(&format!("layers.{}.feedback", state - 1)) {
            if let LayerKind::Convolution(shape) = below.rest.last().unwrap_or(&below.unit).kind {
                a = adaptive_avg_pool2d(image(a, shape.output()), [4, 4]).flatten(1, 3);
            }
            return a.matmul(feedback.clone().transpose());
        }
        for (number, unit) in below.readout.iter().enumerate() {
            a = self.unit(unit, &format!("layers.{}.readout.{number}.", state - 1), activate(unit.activation, a));
        }
        a
    }

    /// The loss of a state's logits on the batch of `present`.
    fn loss(&self, state: usize, z: Matrix) -> Tensor<A, 1> {
        -(log_softmax(self.logits(state, z), 1) * batch::<A>(&self.config, ROWS, 1).1).sum() / ROWS as f64
    }

    /// The segments, each with its input state outside any graph.
    fn segments(&self) -> Vec<(Range<usize>, Matrix)> {
        let mut segments = Vec::new();
        let (mut start, mut z) = (0, batch::<A>(&self.config, ROWS, 1).0);
        for end in self.config.cuts().into_iter().chain([self.config.layers.len()]) {
            segments.push((start..end, z.clone()));
            (start, z) = (end, self.segment(start..end, z).detach());
        }
        segments
    }

    #[track_caller]
    fn assert_gradients(&self, found: &StateDict, loss: Tensor<A, 1>) {
        let exact = loss.backward();
        for (name, data) in found {
            let exact = values(self.leaves[name].grad(&exact).expect(name));
            let size = exact.iter().fold(0.01, |most: f64, value| most.max(value.abs()));
            assert_close(&numbers(data), &exact, 1e-3 * size, name);
        }
    }
}

/// The gradients that a step would take.
fn gradients(trainer: &mut Trainer<B>) -> StateDict {
    present(trainer, ROWS);
    trainer.direct_feedback(..).unwrap();
    trainer.settle().unwrap();
    trainer.gradients().unwrap()
}

fn trained(config: &KppcNetworkConfig, steps: u64) -> Trainer<B> {
    let mut trainer = trainer(config);
    for seed in 0..steps {
        let (input, target) = batch(config, ROWS, seed);
        trainer.step(input, target).unwrap();
    }
    trainer
}

#[test]
fn without_cuts_the_gradient_is_that_of_a_sweep() {
    for config in [dense(), residual()] {
        let mut sweep = Method::Sweep.trainer::<B>(config.clone(), &Default::default()).unwrap();
        let mut uncut = Method::Primed.trainer::<B>(config.with_cuts(0).unwrap(), &Default::default()).unwrap();
        for trainer in [&mut sweep, &mut uncut] {
            let plain = backburn::OptimizerConfig::new(backburn::OptimizerKind::Sgd, 1.0);
            trainer.configure(.., |layer| layer.weights = plain).unwrap();
            let (input, target) = batch(trainer.network_config(), ROWS, 1);
            trainer.step(input, target).unwrap();
        }
        assert_same_parameters(&uncut.network().state_dict(), &sweep.network().state_dict(), 1e-4);
    }
}

#[test]
fn each_segment_descends_the_loss_of_its_own_readout() {
    for config in [dense(), residual()] {
        let mut trainer = trained(&config, 1);
        let reference = Reference::new(&trainer.network());
        let losses = reference.segments().into_iter();
        let losses = losses.map(|(layers, z)| reference.loss(layers.end, reference.segment(layers, z)));
        let found = gradients(&mut trainer);
        assert!(found.keys().eq(reference.leaves.keys().filter(|name| !name.contains("running"))));
        reference.assert_gradients(&found, Tensor::cat(losses.collect(), 0).sum());
        assert!(values(trainer.error(2).unwrap()).iter().all(|&error| error == 0.0));
    }
}

/// One step at the rate r gives the cut k the error `(1 − r) e_k + r e_{k+1} J`, where J is the next segment's Jacobian.
#[test]
fn a_settling_step_sends_an_error_through_the_whole_segment_above() {
    for config in [dense(), residual()] {
        let mut trainer = trainer::<B>(&config);
        trainer.set_inference(trainer.inference().with_steps(1)).unwrap();
        let (rate, mut found) = (trainer.learning()[0].inference_rate, gradients(&mut trainer));
        found.retain(|name, _| !name.contains("readout") && !name.contains("feedback"));
        let reference = Reference::new(&trainer.network());
        let segments = reference.segments();
        for (at, (layers, z)) in segments.iter().cloned().enumerate() {
            let z = reference.segment(layers.clone(), z);
            let mut loss = reference.loss(layers.end, z.clone());
            if let Some((next, _)) = segments.get(at + 1) {
                loss = loss * (1.0 - rate) + reference.loss(next.end, reference.segment(next.clone(), z)) * rate;
            }
            let mut found = found.clone();
            found.retain(|name, _| layers.clone().any(|layer| name.starts_with(&format!("layers.{layer}."))));
            reference.assert_gradients(&found, loss);
        }
    }
}

#[test]
fn under_frozen_top_layers_the_highest_segment_that_learns_gets_the_outputs_error() {
    let network = dense().init::<B>(&Default::default()).unwrap().freeze(4..).unwrap();
    let reference = Reference::new(&network);
    let losses = reference.segments().into_iter().zip([2, 7]);
    let losses = losses.map(|((layers, z), end)| reference.loss(end, reference.segment(layers.start..end, z)));
    let found = gradients(&mut Trainer::new(network).unwrap());
    assert!(found.contains_key("layers.3.weight") && !found.contains_key("layers.4.weight"));
    reference.assert_gradients(&found, Tensor::cat(losses.collect(), 0).sum());
}

#[test]
fn updating_layer_by_layer_equals_a_step() {
    let mut by_hand = trainer::<B>(&residual());
    let mut whole = by_hand.clone();
    let (input, target) = batch(&residual(), ROWS, 1);
    whole.step(input, target).unwrap();
    present(&mut by_hand, ROWS);
    by_hand.direct_feedback(..).unwrap();
    by_hand.compute_errors(..).unwrap();
    // Reading the gradients makes the update run the readouts again.
    by_hand.layer_gradient(1).unwrap();
    for layer in 0..residual().layers.len() {
        by_hand.update_weights(layer).unwrap();
    }
    assert_same_parameters(&by_hand.network().state_dict(), &whole.network().state_dict(), 1e-5);
}

#[test]
fn a_readouts_running_statistics_move_once_a_batch() {
    let variance = |trainer: &Trainer<B>| numbers(&trainer.network().state_dict()["layers.1.readout.0.running_var"]);
    let mut often = trainer::<B>(&residual());
    often.set_inference(often.inference().with_steps(3).with_updates(WeightUpdates::EveryStep)).unwrap();
    let (input, target) = batch(&residual(), ROWS, 0);
    often.step(input, target).unwrap();
    assert_close(&variance(&often), &variance(&trained(&residual(), 1)), 1e-6, "the running variance");
    assert!(variance(&often).iter().all(|&variance| variance < 0.99));
}

#[test]
fn an_exit_answers_by_its_readout_and_can_be_exported() {
    let folder = tempfile::tempdir().unwrap();
    let grids = residual().with_readout(2, Vec::new()).unwrap();
    for config in [dense(), residual(), grids] {
        let network = trained(&config, 2).network();
        let reference = Reference { infers: true, ..Reference::new(&network) };
        for (cut, state) in config.cuts().into_iter().enumerate() {
            let expected = reference.logits(state, reference.segment(0..state, batch(&config, ROWS, 1).0));
            let path = folder.path().join("exit.safetensors");
            let exit = network.exit(cut).unwrap();
            exit.export(&path, &DataInfo::default()).unwrap();
            for exit in [exit, KppcNetwork::load(&path, &Default::default()).unwrap().0] {
                let found = exit.forward(batch(&config, ROWS, 1).0);
                assert_close(&values(found), &values(expected.clone()), 1e-4, "the exit's logits");
            }
        }
    }
}

#[test]
fn a_run_keeps_its_readouts_and_an_export_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let [run, model] = ["run", "model"].map(|name| folder.path().join(name));
    let config = residual();
    trained(&config, 2).save(&run, &DataInfo::default()).unwrap();
    let mut restored = trainer::<B>(&config.clone().with_cuts(Cuts::All).unwrap());
    restored.restore(&run).unwrap();
    let whole = trained(&config, 3).network();
    for mut resumed in [restored, Trainer::load(&run, &Default::default()).unwrap().0] {
        let (input, target) = batch(&config, ROWS, 2);
        resumed.step(input, target).unwrap();
        assert_eq!(resumed.network_config(), &config);
        assert_same_parameters(&resumed.network().state_dict(), &whole.state_dict(), 0.0);
    }

    whole.export(&model, &DataInfo::default()).unwrap();
    let exported = KppcNetwork::<B>::load(&model, &Default::default()).unwrap().0;
    let mut expected = whole.state_dict();
    expected.retain(|name, _| !name.contains("readout"));
    assert_same_parameters(&exported.state_dict(), &expected, 0.0);
    assert_refused(exported.exit(0), &["none", "primed", "export"]);
}

#[test]
fn a_record_loads_whatever_its_cuts_are() {
    let [cut, all] = [residual(), residual().with_cuts(Cuts::All).unwrap()];
    for (from, into) in [(&cut, &cut), (&all, &cut), (&cut, &all)] {
        let recorded = trained(from, 1).network();
        let fresh = into.clone().with_seed(5).init::<B>(&Default::default()).unwrap();
        let (mut expected, found) = (fresh.state_dict(), recorded.state_dict());
        for (name, data) in &mut expected {
            *data = found.get(name).unwrap_or(data).clone();
        }
        assert_same_parameters(&fresh.try_load_record(recorded.into_record()).unwrap().state_dict(), &expected, 0.0);
    }
}

#[test]
fn the_presets_pick_their_cuts_and_other_rules_drop_them() {
    let resnet = |depth: usize| KppcNetworkConfig::resnet(depth, [3, 32, 32], 2, 10).unwrap();
    assert_eq!([18, 34, 56].map(|depth| resnet(depth).cuts().len()), [2, 3, 4]);
    // The first stage's blocks hold the most values, so the cuts crowd there.
    assert_eq!(resnet(56).cuts(), [4, 7, 11, 17]);
    assert_eq!(Method::Primed.inference_for(&resnet(18)).steps, 0);
    assert_eq!(Method::Primed.inference_for(&resnet(18).with_cuts(Cuts::All).unwrap()).steps, 1);
    assert_eq!(resnet(18).table().lines().filter(|line| line.trim_start().starts_with("cut")).count(), 2);

    let gated = residual().with_direct(DirectFeedback::Gated);
    let uncut = gated.clone().with_cuts(Cuts::All).unwrap();
    assert_eq!(gated.memory::<B>(ROWS), uncut.memory::<B>(ROWS));
    let [found, expected] = [gated, uncut].map(|config| trained(&config, 1).network().state_dict());
    assert_same_parameters(&found, &expected, 0.0);
}

#[test]
fn the_tower_has_its_documented_shape() {
    let config = KppcNetworkConfig::resnet(18, [3, 32, 32], 16, 10).unwrap().with_cuts(Cuts::At(vec![2])).unwrap();
    let widths: Vec<_> = config.layers[1].readout.iter().map(|unit| [unit.d_input, unit.d_output]).collect();
    assert_eq!(widths, [[16 * 32 * 32, 32 * 8 * 8], [32 * 8 * 8, 64 * 4 * 4], [64 * 4 * 4, 10]]);
    let exit = config.init::<B>(&Default::default()).unwrap().exit(0).unwrap();
    let [below, tower] = [(3 + 2 * 16) * 16 * 9 * 1024, (16 * 32 * 64 + 32 * 64 * 16) * 9 + 64 * 4 * 10];
    assert_eq!(exit.config().multiply_adds(), below + tower);
}

#[test]
fn a_new_head_gets_readouts_of_its_width() {
    let mut layers = dense().init::<B>(&Default::default()).unwrap().layers().to_vec();
    layers[6] = KppcLayerConfig::new(4, 2).init(&Default::default()).unwrap();
    let network = KppcNetwork::from_layers(layers, DirectFeedback::Primed, Default::default()).unwrap();
    assert_eq!(network.exit(0).unwrap().config().sizes(), [5, 7, 6, 2]);
    assert_eq!(network.state_dict()["layers.1.readout.1.bias"].num_elements(), 2);
}

#[test]
fn impossible_cuts_and_readouts_are_refused() {
    for cuts in [Cuts::All, Cuts::Count(2), Cuts::At(vec![4, 6])] {
        assert_eq!(cuts.to_string().parse::<Cuts>().unwrap(), cuts);
    }
    assert_refused("-1".parse::<Cuts>(), &["-1", "`all`"]);
    assert_eq!(dense().with_cuts(5).unwrap().cuts(), [1, 2, 4, 5, 6]);
    assert_refused(dense().with_cuts(6), &["number of cuts", "6", "at most 5"]);
    assert_refused(dense().with_cuts(Cuts::At(vec![3])), &["state 3", "skip of layer 3", "[1, 2, 4, 5, 6]"]);
    assert_refused(dense().with_cuts(Cuts::At(vec![7])), &["state 7", "from 1 to 6"]);
    assert_refused(dense().with_direct(DirectFeedback::Gated).with_cuts(1), &["gated", "`primed`"]);
    let readout = |state: usize, unit: UnitConfig| dense().with_readout(state, vec![unit]);
    assert_refused(readout(4, UnitConfig::new(6, 3)), &["readout of state 4", "[2, 5]"]);
    assert_refused(readout(2, UnitConfig::new(6, 9)), &["9 wide", "target, 3"]);
    assert_refused(readout(2, UnitConfig::new(8, 3)), &["input width", "readout of layer 1"]);
    assert_refused(readout(2, UnitConfig::new(6, 3).with_activation(Activation::Relu)), &["activation", "left out"]);

    let mut trainer = trainer::<B>(&dense());
    assert_refused(trainer.network().exit(2), &["cut", "2"]);
    present(&mut trainer, ROWS);
    let state = trainer.state(3).unwrap();
    assert_refused(trainer.clamp(3, state.clone()), &["state 3", "from state 2 to state 5"]);
    assert_refused(trainer.set_error(2, state), &["state 3", "a cut"]);
    trainer.reset(5).unwrap();
    assert_refused(trainer.update_weights(2), &["the error of layer 4"]);
}

#[test]
fn the_wavefront_goes_segment_by_segment_with_the_same_result() {
    for (config, steps) in [(dense(), 0), (dense(), 1), (residual(), 0), (residual(), 1)] {
        let [waved, side_by_side] = [true, false].map(|wavefront| {
            let mut trainer = trainer::<B>(&config);
            trainer.set_inference(trainer.inference().with_steps(steps)).unwrap();
            trainer.set_wavefront(Some(wavefront));
            for seed in 0..3 {
                let (input, target) = batch(&config, ROWS, seed);
                trainer.step(input, target).unwrap();
            }
            trainer.network().state_dict()
        });
        assert_same_parameters(&waved, &side_by_side, 1e-6);
    }
}
