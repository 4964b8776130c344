use backburn::{
    OptimizerKind,
    pc::{LearningConfig, Method},
    tasks::Rates,
};

use crate::{common::*, *};

/// The rates in the line that a fit prints.
fn printed_rates(notes: &[String]) -> Rates {
    let line = notes.iter().find(|note| note.starts_with("rule") || note.starts_with("backprop")).unwrap();
    let words: Vec<&str> = line.split([' ', ',', '(', ')']).filter(|word| !word.is_empty()).collect();
    let after = |key: &str, nth: usize| words.windows(2).filter(|pair| pair[0] == key).nth(nth).map(|pair| pair[1]);
    let number = |key: &str, nth: usize| after(key, nth).map(|word| word.parse().unwrap());
    let optimizer = |nth: usize| after("by", nth).map(|word| word.parse().unwrap());
    Rates::new()
        .with_optimizer(optimizer(0))
        .with_learning_rate(number("at", 0))
        .with_decay(number("decay", 0))
        .with_feedback_optimizer(optimizer(1))
        .with_feedback_rate(number("at", 1))
        .with_feedback_decay(number("decay", 1))
        .with_inference_rate(number("rate", 0))
        .with_direct_rate(number("rate", 1))
}

fn learning(method: Method, rates: Rates) -> Vec<LearningConfig> {
    let config = quick().with_method(method).with_rates(rates);
    config.trainer::<B>(&halves(), &Default::default()).unwrap().learning().to_vec()
}

#[test]
fn the_printed_rates_given_back_change_nothing() {
    let data = halves();
    let overrides = [
        Rates::new(),
        Rates::new().with_learning_rate(Some(0.0007)).with_decay(Some(0.3)).with_feedback_rate(Some(0.011)),
        Rates::new().with_optimizer(Some(OptimizerKind::Adam)).with_feedback_optimizer(Some(OptimizerKind::Sgd)),
    ];
    for method in [Method::Primed, Method::Gated, Method::Plain, Method::Pc, Method::Backprop] {
        for rates in overrides {
            // The gated rule slows the hidden layers of so deep a network.
            let config = quick().with_hidden([6; 10]).with_epochs(1).with_method(method);
            let (model, notes) = fit_with_notes(&config.clone().with_rates(rates), &data);
            let printed = printed_rates(&notes);
            assert!(printed.decay.is_some() && (method == Method::Backprop || printed.direct_rate.is_some()));
            assert_eq!(parameters(&fit(&config.with_rates(printed), &data)), parameters(&model), "{method}, {rates}");
        }
    }
}

#[test]
fn the_decay_that_is_chosen_for_a_table_can_be_given_back_too() {
    let data = Folder::new().trees();
    for method in [Method::Primed, Method::Gated] {
        let config = quick().with_method(method);
        let chosen = config.trainer::<B>(&data, &Default::default()).unwrap();
        let printed = printed_rates(&[Rates::describe(&chosen)]);
        let given_back = config.with_rates(printed).trainer::<B>(&data, &Default::default()).unwrap();
        assert_eq!(given_back.learning(), chosen.learning(), "{method}");
    }
}

#[test]
fn an_override_scales_all_layers_in_proportion() {
    let usual = learning(Method::Gated, Rates::new());
    let (first, last) = (usual[0].weights, usual[2].weights);
    assert!(first.rate != last.rate && first.decay != last.decay);
    let rates = Rates::new()
        .with_learning_rate(Some(2.0 * first.rate))
        .with_decay(Some(0.5 * first.decay))
        .with_feedback_rate(Some(0.004))
        .with_feedback_decay(Some(0.0))
        .with_inference_rate(Some(0.03))
        .with_direct_rate(Some(1e-6));
    for (layer, mut expected) in learning(Method::Gated, rates).into_iter().zip(usual) {
        expected.weights.rate *= 2.0;
        expected.weights.decay *= 0.5;
        expected.feedback.rate = 0.004;
        expected.feedback.decay = 0.0;
        expected.inference_rate = 0.03;
        expected.direct_rate = 1e-6;
        assert_eq!(layer, expected);
    }
}

#[test]
fn a_decay_reaches_layers_that_had_none() {
    let rates = Rates::new().with_optimizer(Some(OptimizerKind::Adam)).with_decay(Some(1e-4));
    for layer in learning(Method::Primed, rates) {
        assert_eq!((layer.weights.kind, layer.weights.decay), (OptimizerKind::Adam, 1e-4));
    }
}
