//! Dropout masks, while another thread draws from Burn's one generator.

use std::{
    cell::{Cell, RefCell},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use backburn::pc::{KppcLayerConfig, KppcNetworkConfig, Method, StateDict, Trainer};
use burn::{
    nn::{Dropout, DropoutConfig},
    optim::AdamConfig,
    tensor::Distribution,
};

use super::{common::assert_refused, *};

const METHODS: [Method; 4] = [Method::Primed, Method::Gated, Method::Pc, Method::ErrorBased];

fn draw_on_another_thread(count: usize) {
    let draw = move || drop(Tensor::<Flex, 1>::random([count], Distribution::Default, &Default::default()));
    std::thread::spawn(draw).join().unwrap();
}

/// The weights after three steps. Before each pass, `meddle` is called with the number of the pass in steps 2 and 3.
fn train_marked(method: Method, dropout: f64, meddle: impl Fn(usize)) -> backburn::Result<Vec<f64>> {
    A::seed(&Default::default(), 0);
    let (mut model, dropout) = (chain(&[3, 8, 8, 3]), DropoutConfig::new(dropout).init());
    let (rule, mut optimizer) = (MarkedRuleConfig::new().with_method(method).init()?, AdamConfig::new().init());
    let passes = Cell::new(0);
    for step in 0..3 {
        let forward = |model: &Chain, states: &mut States<A>| {
            if step > 0 {
                meddle(passes.replace(passes.get() + 1));
            }
            let first = model[0].forward(uniform([6, 3], 1));
            model[1..].iter().fold(first, |z, layer| layer.forward(dropout.forward(states.mark(z).tanh())))
        };
        rule.step(&mut model, &mut optimizer, 0.05, forward, cross_entropy)?;
    }
    Ok(weights(&model))
}

#[test]
fn a_marked_step_learns_the_same_whichever_pass_is_disturbed() {
    let _turn = turn();
    for method in METHODS {
        let undisturbed = train_marked(method, 0.5, |_| ()).unwrap();
        for disturbed in 0..4 {
            let meddle = |pass: usize| {
                if pass == disturbed {
                    draw_on_another_thread(5);
                }
            };
            assert_eq!(train_marked(method, 0.5, meddle).unwrap(), undisturbed, "{method}, pass {disturbed}");
        }
    }
}

#[test]
fn a_marked_model_without_dropout_does_not_mind_other_threads() {
    let _turn = turn();
    for method in METHODS {
        let disturbed = train_marked(method, 0.0, |pass| draw_on_another_thread(pass + 1)).unwrap();
        assert_eq!(disturbed, train_marked(method, 0.0, |_| ()).unwrap(), "{method}");
    }
}

#[test]
fn a_marked_step_that_is_always_disturbed_is_an_error() {
    let _turn = turn();
    let result = train_marked(Method::Primed, 0.5, |pass| draw_on_another_thread(pass % 7 + 1));
    assert_refused(result, &["dropout masks", "another thread"]);
}

#[test]
fn steps_that_succeed_beside_a_busy_thread_have_seen_one_mask() {
    let _turn = turn();
    let (model, dropout) = (chain(&[3, 8, 8, 3]), DropoutConfig::new(0.5).init());
    for (method, passes) in [(Method::Primed, 2), (Method::Pc, 3)] {
        let rule = MarkedRuleConfig::new().with_method(method).init().unwrap();
        let masks = RefCell::new(Vec::new());
        let forward = |model: &Chain, states: &mut States<A>| {
            let hidden = states.mark(model[0].forward(uniform([6, 3], 1)));
            let mask = dropout.forward(hidden.ones_like());
            masks.borrow_mut().push(values(mask.clone()));
            model[2].forward(states.mark(model[1].forward(hidden * mask)))
        };
        let busy = std::thread::spawn(|| {
            for _ in 0..2000 {
                draw_on_another_thread(48);
            }
        });
        while !busy.is_finished() {
            if rule.gradients(&model, forward, cross_entropy).is_ok() {
                let masks = masks.take();
                assert!(masks[masks.len() - passes..].windows(2).all(|pair| pair[0] == pair[1]), "{method}");
            }
        }
        rule.gradients(&model, forward, cross_entropy).unwrap();
    }
}

/// The parameters after two steps of a network with a wrapped module, and the passes through that module.
///
/// Before each pass, `meddle` is called with its number. Pass 0 is the trial run when the module is wrapped.
fn train_wrapped(
    method: Method,
    dropout: f64,
    meddle: impl Fn(usize) + Send + Sync + 'static,
) -> backburn::Result<(StateDict, usize)> {
    fn forward<B: Backend>((layer, dropout): &(Linear<B>, Dropout), x: Tensor<B, 2>) -> Tensor<B, 2> {
        layer.forward(dropout.forward(x))
    }
    A::seed(&Default::default(), 0);
    let passes = Arc::new(AtomicUsize::new(0));
    let counter = passes.clone();
    let train = move |module: &(Linear<A>, Dropout), x: Tensor<A, 2>| {
        meddle(counter.fetch_add(1, Relaxed));
        forward(module, x)
    };
    let wrapped = KppcLayerConfig::module(&(linear(8, 8), DropoutConfig::new(dropout).init()), &[8], train, forward)?;
    let network = KppcNetworkConfig::new(vec![KppcLayerConfig::new(3, 8), wrapped, KppcLayerConfig::new(8, 3)]);
    let mut trainer: Trainer<Flex> = method.trainer(network, &Default::default())?;
    for _ in 0..2 {
        trainer.step(uniform([6, 3], 1), one_hot([6, 3]))?;
    }
    Ok((trainer.network().state_dict(), passes.load(Relaxed)))
}

#[test]
fn a_wrapped_layer_learns_the_same_whichever_pass_is_disturbed() {
    let _turn = turn();
    for method in METHODS {
        let (undisturbed, passes) = train_wrapped(method, 0.5, |_| ()).unwrap();
        for disturbed in 0..passes {
            let meddle = move |pass: usize| {
                if pass == disturbed {
                    draw_on_another_thread(5);
                }
            };
            assert!(train_wrapped(method, 0.5, meddle).unwrap().0 == undisturbed, "{method}, pass {disturbed}");
        }
    }
}

#[test]
fn checking_the_masks_of_a_wrapped_layer_costs_primed_no_pass() {
    let _turn = turn();
    let [with_dropout, without] = [0.5, 0.0].map(|dropout| train_wrapped(Method::Primed, dropout, |_| ()).unwrap().1);
    assert_eq!(with_dropout, without);
}

#[test]
fn a_wrapped_layer_that_is_always_disturbed_is_an_error_only_if_it_has_dropout() {
    let _turn = turn();
    let always = |pass: usize| draw_on_another_thread(pass % 7 + 1);
    assert_refused(train_wrapped(Method::Primed, 0.5, always), &["dropout masks", "another thread"]);
    assert!(train_wrapped(Method::Pc, 0.0, always).unwrap().0 == train_wrapped(Method::Pc, 0.0, |_| ()).unwrap().0);
}
