use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use backburn::autograd::{Function, Variable};
use burn::{backend::Autodiff, prelude::*};
use rand::RngExt;

use crate::{common::*, grad, vector};

/// Each node takes two earlier ones, so the graphs are full of diamonds.
#[test]
fn random_graphs_match_burns_autodiff() {
    for_cases(32, |random| {
        let leaves: Vec<Tensor<Autodiff<B>, 2>> = (0..2).map(|seed| uniform([3, 3], seed).require_grad()).collect();
        let mut theirs = leaves.clone();
        let mut ours: Vec<Variable<B>> =
            leaves.iter().map(|leaf| Variable::new(leaf.clone().inner()).require_grad()).collect();
        for _ in 0..random.random_range(1..16) {
            let [left, right] = [(); 2].map(|()| random.random_range(0..ours.len()));
            let (a, b, x, y) = (&ours[left], &ours[right], theirs[left].clone(), theirs[right].clone());
            let (our, their) = match random.random_range(0..5) {
                0 => (a + b, x + y),
                1 => (a.sin() * b, x.sin() * y),
                2 => (a.matmul(b).unwrap().tanh(), x.matmul(y).tanh()),
                3 => (a - b.sum_dim(0).unwrap(), x - y.sum_dim(0)),
                _ => (a / (b.cos() + 2.0), x / (y.cos() + 2.0)),
            };
            ours.push(our);
            theirs.push(their);
        }
        let loss = ours.iter().map(Variable::sum).reduce(|left, right| left + right).unwrap();
        let expected = theirs.into_iter().map(Tensor::sum).reduce(Tensor::add).unwrap().backward();
        loss.backward().unwrap();
        let once = [grad(&ours[0]), grad(&ours[1])];
        loss.backward().unwrap();
        for (index, leaf) in leaves.iter().enumerate() {
            let expected = values(leaf.grad(&expected).unwrap());
            assert_close(
                &once[index],
                &expected,
                1e-4 * expected.iter().fold(1.0, |size: f64, value| size.max(value.abs())),
                "the gradient",
            );
            assert_eq!(grad(&ours[index]), once[index].iter().map(|value| 2.0 * value).collect::<Vec<_>>());
        }
    });
}

/// The identity, counting its backward passes.
fn counted(runs: &Arc<AtomicUsize>) -> Function<B> {
    let runs = runs.clone();
    Function::new(
        "counted",
        |inputs| Ok(inputs.to_vec()),
        move |_, gradients| {
            runs.fetch_add(1, SeqCst);
            Ok(gradients.iter().cloned().map(Some).collect())
        },
    )
}

#[test]
fn each_node_runs_once_under_a_ladder_of_diamonds() {
    let (runs, x) = (Arc::default(), vector(&[1.0]));
    let top = (0..20).fold(x.clone(), |below, _| {
        let shared = counted(&runs).call(&[&below]).unwrap().remove(0);
        &shared + &shared
    });
    top.backward().unwrap();
    assert_eq!((runs.load(SeqCst), grad(&x)), (20, vec![1_048_576.0]));
}

#[test]
fn a_chain_100_000_deep_runs_backward_and_drops_on_a_small_stack() {
    let work = || {
        let (runs, x) = (Arc::default(), vector(&[1.0]));
        let identity = counted(&runs);
        let top = (0..100_000).fold(x.clone(), |below, _| identity.call(&[&below]).unwrap().remove(0)) * 3.0;
        top.backward().unwrap();
        assert_eq!((runs.load(SeqCst), grad(&x)), (100_000, vec![3.0]));
        drop((top, identity));
        assert_eq!(Arc::strong_count(&runs), 1);
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(work).unwrap().join().unwrap();
}

#[test]
fn changed_data_is_an_error_and_no_gradient_moves() {
    let (x, y) = (vector(&[1.0]), vector(&[2.0]));
    let loss = x.exp() * &y;
    x.fill(5.0);
    assert_refused(loss.backward(), &["input 0 of `exp`", "changed"]);
    assert!(y.grad().is_none() && loss.grad().is_none());

    let overwritten = x.exp();
    overwritten.set_data(y.data()).unwrap();
    assert_refused((overwritten * 2.0).backward(), &["output 0 of `exp`", "changed"]);
    assert_refused(x.detach().exp().backward(), &["require_grad"]);
}

#[test]
fn handles_share_and_copies_do_not() {
    let x = vector(&[1.0, 2.0]);
    x.clone().add_grad(x.data()).unwrap();
    let (copy, detached) = (x.copy(), x.detach());
    x.clone().fill(7.0);
    x.zero_grad();
    assert_eq!(
        [x.data().to_vec(), grad(&x), copy.data().to_vec(), grad(&copy)],
        [[7.0; 2], [0.0; 2], [1.0, 2.0], [1.0, 2.0]]
    );
    assert!(copy.requires_grad() && !detached.requires_grad() && detached.grad().is_none());

    (&x * &detached).backward().unwrap();
    assert_eq!((grad(&x), detached.grad().is_none()), (vec![1.0, 2.0], true));
    assert_eq!(format!("{x:.1}"), "Variable([7.0, 7.0], shape [2], grad [1.0, 2.0], requires grad)");
    assert_eq!(format!("{:.0}", -vector(&[1.0; 9])), "Variable([-1, -1, -1, …, -1, -1, -1], shape [9], from negate)");
}

#[test]
fn the_function_can_be_read_and_set_but_not_to_a_cycle() {
    let x = vector(&[3.0]);
    let square = &x * &x;
    let origin = square.function().unwrap();
    assert_eq!((origin.name(), origin.inputs().len(), origin.output_index()), ("multiply", 2, 0));
    assert_refused(x.set_function(square.exp().function()), &["depend on this variable"]);

    // Another value takes the square's place, as in a straight-through estimator.
    let stand_in = vector(&[10.0]).detach();
    stand_in.set_function(Some(origin)).unwrap();
    (&stand_in * &stand_in).backward().unwrap();
    square.set_function(None).unwrap();
    square.backward().unwrap();
    assert_eq!(grad(&x), [120.0]);
}

#[test]
fn threads_do_not_lose_one_anothers_gradients() {
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let x = vector(&[2.0]);
                (0..100).for_each(|_| (&x * &x + &x).backward().unwrap());
                assert_eq!(grad(&x), [500.0]);
            });
        }
    });
}
