//! Layers that `no_grad` has frozen.

use backburn::{
    checkpoint::DataInfo,
    data::digits,
    pc::{DirectFeedback, FitConfig, KppcNetwork, KppcNetworkConfig, Method, Trainer},
};
use burn::{
    backend::Autodiff,
    module::{AutodiffModule, ModuleMapper, Param},
    prelude::*,
};

use crate::{RULES, batch, common::*};

type A = Autodiff<B>;

fn config() -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(&[4, 9, 9, 3])
}

fn with_a_frozen_middle<C: Backend>(config: &KppcNetworkConfig) -> KppcNetwork<C> {
    let mut layers = config.init::<C>(&Default::default()).unwrap().layers().to_vec();
    layers[1] = layers[1].clone().no_grad();
    KppcNetwork::from_layers(layers, config.direct, config.output).unwrap()
}

#[track_caller]
fn assert_only_the_middle_stays<C: Backend>(mut trainer: Trainer<C>) {
    let (before, (input, target)) = (trainer.network().state_dict(), batch::<C>(&config(), 6, 0));
    trainer.set_inference(trainer.inference().with_steps(2)).and_then(|()| trainer.step(input, target)).unwrap();
    for (name, after) in trainer.network().state_dict() {
        assert_eq!(after == before[&name], name.starts_with("layers.1"), "{name}");
    }
}

#[test]
fn a_frozen_layer_passes_errors_on_and_stays_with_or_without_autodiff() {
    for config in RULES.map(|direct| config().with_direct(direct)) {
        assert_only_the_middle_stays(Trainer::new(with_a_frozen_middle::<B>(&config)).unwrap());
        assert_only_the_middle_stays(Trainer::new(with_a_frozen_middle::<A>(&config)).unwrap());
    }
}

#[test]
fn it_stays_frozen_through_conversions_and_checkpoints() {
    let (network, folder) = (with_a_frozen_middle::<B>(&config()), tempfile::tempdir().unwrap());
    assert_only_the_middle_stays(Trainer::new(with_a_frozen_middle::<A>(&config()).valid()).unwrap());
    assert_only_the_middle_stays(Trainer::new(KppcNetwork::<A>::from_inner(network.clone())).unwrap());
    let trainer = Trainer::new(network.clone().load_record(network.into_record()).fork(&Default::default())).unwrap();
    assert_only_the_middle_stays(Trainer::new(trainer.network()).unwrap());
    trainer.save(folder.path().join("run"), &DataInfo::default()).unwrap();
    assert_only_the_middle_stays(Trainer::<B>::load(folder.path().join("run"), &Default::default()).unwrap().0);
}

#[test]
fn a_fit_with_nothing_to_learn_is_refused() {
    let network = KppcNetworkConfig::from_sizes(&[64, 5, 10]).init::<B>(&Default::default()).unwrap().no_grad();
    assert_refused(
        Trainer::new(network).unwrap().fit(&digits().train, None, &FitConfig::new(), |_| Ok(())),
        &["frozen", "no_grad"],
    );
}

#[test]
fn no_grad_reaches_a_layer_through_a_module_around_it_and_no_other_mapper_freezes() {
    struct Halve;
    impl<C: Backend> ModuleMapper<C> for Halve {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<C, D>>) -> Param<Tensor<C, D>> {
            param.map(|tensor| tensor * 0.5)
        }
    }
    fn check<C: Backend>() {
        let mut layers = config().init::<C>(&Default::default()).unwrap().map(&mut Halve).layers().to_vec();
        layers[1] = vec![layers[1].clone()].no_grad().remove(0);
        let network = KppcNetwork::from_layers(layers, config().direct, config().output).unwrap();
        assert_only_the_middle_stays(Trainer::new(network.to_device(&Default::default())).unwrap());
    }
    check::<B>();
    check::<A>();
}

#[test]
fn the_highest_layer_that_learns_gets_the_gradient_of_backprop() {
    let config = KppcNetworkConfig::residual(4, 6, 4, 3).unwrap();
    let (input, target) = batch::<B>(&config, 5, 0);
    for direct in [DirectFeedback::Primed, DirectFeedback::Gated, DirectFeedback::Plain] {
        let network = config.clone().with_direct(direct).init::<B>(&Default::default()).unwrap().freeze(2..).unwrap();
        let mut trainer = Trainer::new(network).unwrap();
        trainer.set_inference(trainer.inference().with_steps(0)).unwrap();
        let angle = trainer.diagnose(input.clone(), target.clone()).unwrap()[1].angle.unwrap();
        assert!(angle < 0.1, "{direct}: {angle}°");
    }
}

#[test]
fn a_network_learns_under_frozen_top_layers() {
    let mut data = digits();
    data.standardize().unwrap();
    let config = KppcNetworkConfig::from_sizes(&[64, 48, 48, 48, 48, 48, 10]);
    for (method, first_frozen) in [(Method::Primed, 3), (Method::Primed, 5), (Method::Gated, 3), (Method::Gated, 5)] {
        let network = method.network(config.clone()).init::<B>(&Default::default()).unwrap();
        let mut trainer = Trainer::new(network.freeze(first_frozen..).unwrap()).unwrap();
        trainer.fit(&data.train, None, &FitConfig::new().with_epochs(5), |_| Ok(())).unwrap();
        let accuracy = trainer.network().evaluate(&data.test).unwrap().accuracy.unwrap();
        println!("{method}, frozen from layer {first_frozen}: {accuracy}");
        assert!(accuracy > 0.8);
    }
}
