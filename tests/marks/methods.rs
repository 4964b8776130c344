//! The named methods, on marks.

use backburn::pc::Method;

use super::{common::assert_refused, *};

fn rule(method: Method) -> MarkedRuleConfig {
    MarkedRuleConfig::new().with_method(method)
}

fn gradients(config: MarkedRuleConfig, model: &Chain) -> GradientsParams {
    config.init().unwrap().gradients(model, run_chain, cross_entropy).unwrap().gradients
}

#[test]
fn backprop_and_sweep_give_the_gradient_of_autodiff() {
    let _turn = turn();
    let model = chain(&[3, 4, 4, 4, 3]);
    let exact = GradientsParams::from_grads(cross_entropy(run_chain(&model, &mut States::off())).backward(), &model);
    for method in [Method::Backprop, Method::Sweep] {
        assert_same_gradients(&model, &gradients(rule(method), &model), &exact);
    }
}

#[test]
fn pc_takes_one_step_for_each_mark_unless_the_steps_are_set() {
    let _turn = turn();
    let by_hand =
        |steps: usize| config(DirectFeedback::None, steps).with_inference_rate(Some(Method::Pc.inference_rate()));
    for marks in [2, 4] {
        let model = chain(&vec![3; marks + 2]);
        assert_same_gradients(&model, &gradients(rule(Method::Pc), &model), &gradients(by_hand(marks), &model));
        let one_step = InferenceConfig::new();
        let set_first = MarkedRuleConfig::new().with_inference(one_step).with_method(Method::Pc);
        for config in [set_first, rule(Method::Pc).with_inference(one_step)] {
            assert_same_gradients(&model, &gradients(config, &model), &gradients(by_hand(1), &model));
        }
    }
}

#[test]
fn primed_settles_at_its_documented_rates() {
    let _turn = turn();
    let model = chain(&[3, 4, 4, 3]);
    let at = |rate: f64| MarkedRuleConfig::new().with_inference_rate(Some(rate));
    assert_same_gradients(&model, &gradients(MarkedRuleConfig::new(), &model), &gradients(at(0.5), &model));
    let [usual, expected] = [MarkedRuleConfig::new(), at(0.8)].map(|config| {
        let head = |model: &Chain, z: Tensor<A, 2>| model[2].forward(z.tanh());
        config.init().unwrap().gradients_by_head(&model, run_chain, head, cross_entropy).unwrap().gradients
    });
    assert_same_gradients(&model, &usual, &expected);
}

#[test]
fn methods_that_marks_lack_are_refused_by_name() {
    let _turn = turn();
    for &method in Method::ALL {
        let result = rule(method).init::<A>();
        if MarkedRuleConfig::METHODS.contains(&method) {
            result.unwrap();
        } else {
            assert_refused(
                result,
                &[&format!("`{method}`"), "`primed`, `gated`, `pc`, `sweep`, `error-based`, `backprop`"],
            );
        }
    }
    assert_refused(rule(Method::Backprop).with_inference_rate(Some(0.5)).init::<A>(), &["`backprop`", "unset"]);
    assert_refused(rule(Method::Sweep).with_inference_rate(Some(0.5)).init::<A>(), &["sweep", "rate 1"]);
}
