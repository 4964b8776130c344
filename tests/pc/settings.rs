use backburn::{
    Activation, Annealing, OptimizerConfig, OptimizerKind, Schedule,
    pc::{DirectFeedback, KppcNetworkConfig, LearningConfig, Output},
};

use crate::{RULES, common::*, present, trainer};

#[test]
fn bad_rates_are_named_and_change_nothing() {
    let mut trainer = trainer::<B>(&KppcNetworkConfig::from_sizes(&[2, 3, 2]));
    let before = trainer.learning().to_vec();
    assert_refused(trainer.configure(1, |layer| layer.weights.rate = -0.5), &["learning rate of layer 1 is -0.5"]);
    assert_refused(trainer.configure(.., |layer| layer.feedback.rate = f64::NAN), &["feedback rate of layer 0 is NaN"]);
    assert_refused(trainer.configure(.., |layer| layer.inference_rate = f64::INFINITY), &["inference rate", "inf"]);
    assert_refused(trainer.configure(.., |layer| layer.direct_rate = 1e300), &["direct rate"]);
    assert_refused(trainer.configure(.., |layer| layer.weights.decay = -1.0), &["decay"]);
    assert_refused(trainer.configure(.., |layer| layer.weights.beta_2 = 1.0), &["beta_2"]);
    assert_refused(trainer.configure(.., |layer| layer.weights.epsilon = 0.0), &["epsilon"]);
    assert_refused(trainer.set_rate_scale(-1.0), &["rate scale"]);
    assert_eq!(trainer.learning(), before);
}

#[test]
fn each_layer_has_its_own_optimisers_and_the_scale_applies_to_all() {
    let mut trainer = trainer::<B>(&KppcNetworkConfig::from_sizes(&[2, 3, 2]));
    let sgd = OptimizerConfig::new(OptimizerKind::Sgd, 0.4);
    let adam = OptimizerConfig::new(OptimizerKind::Adam, 0.02).with_epsilon(1e-20);
    trainer.configure(0, |layer| (layer.weights, layer.feedback) = (sgd, adam)).unwrap();
    trainer.configure(1, |layer| layer.weights = adam).unwrap();
    trainer.set_rate_scale(0.5).unwrap();
    present(&mut trainer, 5);
    trainer.settle().unwrap();
    let (before, gradients) = (trainer.network().state_dict(), trainer.gradients().unwrap());
    trainer.update_weights(..).unwrap();

    for (name, after) in trainer.network().state_dict() {
        // Adam's first step is its rate, against the gradient's sign.
        let by_sgd = name == "layers.0.weight" || name == "layers.0.bias";
        let step = |gradient: f64| if by_sgd { 0.2 * gradient } else { 0.01 * gradient.signum() };
        let expected: Vec<f64> = numbers(&before[&name])
            .into_iter()
            .zip(numbers(&gradients[&name]))
            .map(|(value, gradient)| value - step(gradient))
            .collect();
        assert_close(&numbers(&after), &expected, 1e-6, &name);
    }
}

#[test]
fn schedules_follow_their_formulas() {
    let factors = |annealing: Annealing| {
        [0, 9, 10, 55, 100].map(|step| Schedule::new().with_warm_up(0.1).with_annealing(annealing).factor(step, 100))
    };
    assert_close(&factors(Annealing::Constant), &[0.1, 1.0, 1.0, 1.0, 1.0], 1e-12, "constant");
    assert_close(&factors(Annealing::Cosine), &[0.1, 1.0, 1.0, 0.5, 0.0], 1e-12, "cosine");
    assert_close(&factors(Annealing::Exponential(0.04)), &[0.1, 1.0, 1.0, 0.2, 0.04], 1e-12, "exponential");
}

#[test]
fn names_parse_and_wrong_ones_list_the_choices() {
    Activation::ALL
        .iter()
        .for_each(|&activation| assert_eq!(activation.to_string().parse::<Activation>().unwrap(), activation));
    RULES.into_iter().for_each(|rule| assert_eq!(rule.to_string().parse::<DirectFeedback>().unwrap(), rule));
    assert_eq!("Leaky-ReLU".parse::<Activation>().unwrap(), Activation::LeakyRelu);
    assert_refused("lion".parse::<OptimizerKind>(), &["\"lion\"", "sgd", "adamw"]);
}

#[test]
fn the_plain_rule_is_on_by_default() {
    for output in [Output::CrossEntropy, Output::Squared] {
        let network = KppcNetworkConfig::from_sizes(&[2, 3, 2]).with_direct(DirectFeedback::Plain).with_output(output);
        assert!(LearningConfig::recommended(&network, 0).direct_rate > 0.0);
    }
}
