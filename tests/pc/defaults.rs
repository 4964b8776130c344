//! What a user gets who sets nothing, or only names a method.

use backburn::{
    batch::Examples,
    data::digits,
    pc::{DirectFeedback, FitConfig, KppcNetworkConfig, Method, NetworkBuilder, Trainer},
};

use crate::{batch, common::*};

fn trainer(config: KppcNetworkConfig) -> Trainer<B> {
    Trainer::new(config.init(&Default::default()).unwrap()).unwrap()
}

fn first_digits(count: usize) -> Examples {
    let mut digits = digits();
    digits.standardize().unwrap();
    digits.train.select(&Vec::from_iter(0..count)).unwrap()
}

#[test]
fn the_default_method_is_what_a_bare_trainer_does() {
    let config = KppcNetworkConfig::from_sizes(&[4, 6, 5, 3]);
    let (bare, named) = (trainer(config.clone()), Method::default().trainer::<B>(config, &Default::default()).unwrap());
    assert_eq!(bare.network_config().direct, DirectFeedback::Primed);
    assert_eq!(
        (bare.network_config(), bare.learning(), bare.inference()),
        (named.network_config(), named.learning(), named.inference())
    );
}

#[test]
fn each_method_has_one_name_and_takes_a_step_of_its_own() {
    let config = KppcNetworkConfig::from_sizes(&[4, 6, 5, 3]);
    let mut results = Vec::new();
    for &method in Method::ALL {
        assert_eq!(method.to_string().parse::<Method>().unwrap(), method);
        assert!(include_str!("../../docs/which-rule.md").contains(&format!("| `{method}` |")), "{method}");
        let trainer = method.trainer::<B>(config.clone(), &Default::default());
        if method == Method::Backprop {
            assert_refused(trainer, &["sweep"]);
            continue;
        }
        let mut trainer = trainer.unwrap();
        for seed in 0..3 {
            let (input, target) = batch::<B>(&config, 5, seed);
            trainer.step(input, target).unwrap();
        }
        let weights = values(trainer.network().layers()[0].weight());
        assert!(!results.contains(&weights), "{method} is another method's twin");
        results.push(weights);
    }
    assert_eq!(Method::ALL.len(), 13);
    assert_refused("dkp".parse::<Method>(), &["dkp", "`gated`"]);
}

#[test]
fn suiting_again_replaces_the_first_time() {
    let mut trainer = trainer(KppcNetworkConfig::from_sizes(&[4, 6, 3]));
    let decay = |trainer: &Trainer<B>| trainer.learning()[0].weights.decay;
    trainer.suit(1000).unwrap();
    trainer.suit(1000).unwrap();
    assert_close(&[decay(&trainer)], &[0.1 + 0.5], 1e-12, "the decay for 1,000 samples");
    trainer.suit(5000).unwrap();
    assert_close(&[decay(&trainer)], &[0.1], 1e-12, "the decay for 5,000");
}

fn normed() -> KppcNetworkConfig {
    NetworkBuilder::new(&[64]).dense(32).batch_norm().dense(10).build().unwrap()
}

#[test]
fn batch_norm_is_spared_a_last_batch_of_a_few_samples() {
    let config = FitConfig::new().with_epochs(3);
    let steps = |network: KppcNetworkConfig, samples: usize| {
        let report = trainer(network).fit(&first_digits(samples), None, &config, |_| Ok(())).unwrap();
        assert_eq!((report.steps, report.epochs.len()), (report.total_steps, 3));
        report.steps / 3
    };
    assert_eq!([128, 129, 135, 160, 10].map(|samples| steps(normed(), samples)), [2, 2, 2, 3, 1]);
    assert_eq!(steps(KppcNetworkConfig::from_sizes(&[64, 32, 10]), 129), 3);
}

#[test]
fn one_more_sample_costs_batch_norm_no_accuracy() {
    let mut data = digits();
    data.standardize().unwrap();
    let accuracy = |samples: usize| {
        let of_seed = |seed: u64| {
            let mut trainer = trainer(normed().with_seed(seed));
            trainer
                .fit(&first_digits(samples), None, &FitConfig::new().with_epochs(30).with_seed(seed), |_| Ok(()))
                .unwrap();
            trainer.network().evaluate(&data.test).unwrap().accuracy.unwrap()
        };
        (0..3).map(of_seed).sum::<f64>() / 3.0
    };
    let (even, odd) = (accuracy(128), accuracy(129));
    assert!(odd > even - 0.01 && even > 0.7, "{even} and {odd}");
}

#[test]
fn batches_of_one_are_refused_where_batch_norm_would_see_one_value() {
    let by_ones = FitConfig::new().with_batch_size(1).with_epochs(1);
    let (input, target) = batch::<B>(&normed(), 1, 0);
    assert_refused(
        trainer(normed()).fit(&first_digits(9), None, &by_ones, |_| Ok(())),
        &["batch norm of layer 0", "at least 2"],
    );
    assert_refused(trainer(normed()).step(input.clone(), target.clone()), &["batch norm of layer 0"]);

    // An image has many values in each channel, and a frozen norm goes by its running statistics.
    let convolving = NetworkBuilder::new(&[8, 8]).conv(2, 3).batch_norm().dense(10).build().unwrap();
    trainer(convolving).step(input.clone(), target.clone()).unwrap();
    let frozen = normed().init::<B>(&Default::default()).unwrap().freeze(0).unwrap();
    Trainer::new(frozen).unwrap().step(input, target).unwrap();
}

#[test]
fn a_warning_advises_what_helps() {
    let advice = |samples: Vec<f64>| {
        let samples = backburn::batch::Samples::new(samples, &[20]).unwrap();
        let all = Examples::labeled(samples, (0..400).map(|index| index % 2).collect(), ["a", "b"]).unwrap();
        let (train, held_out) = all.hold_out(0.75, 0).unwrap();
        let mut trainer = trainer(KppcNetworkConfig::from_sizes(&[20, 64, 2]));
        let config = trainer.suit(100).unwrap();
        trainer.fit(&train, Some(&held_out), &config, |_| Ok(())).unwrap().warning.unwrap().advice
    };
    let (blank, noise) = (advice(vec![0.0; 8000]), advice(values(uniform::<B, 1>([8000], 0) * 2.0)));
    assert!(blank.contains("blank") && !blank.contains("decay"), "{blank}");
    assert!(noise.contains("overfits"), "{noise}");
}
