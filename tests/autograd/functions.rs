use backburn::autograd::Function;
use burn::{backend::Autodiff, prelude::*, tensor::Distribution};

use crate::{common::*, grad, vector};

/// `(a, b, c) → (a b, a + c)`, by hand.
fn by_hand() -> Function<B> {
    Function::new(
        "pair",
        |inputs| {
            let [a, b, c] = [0, 1, 2].map(|input| inputs[input].flat());
            Ok(vec![(a.clone() * b).into(), (a + c).into()])
        },
        |saved, gradients| {
            let ([a, b], [first, second]) =
                ([0, 1].map(|input| saved.inputs[input].flat()), [0, 1].map(|output| gradients[output].flat()));
            Ok(vec![Some((first.clone() * b + second.clone()).into()), Some((first * a).into()), Some(second.into())])
        },
    )
}

fn by_burn() -> Function<B> {
    Function::from_burn("pair", |inputs| {
        let [a, b, c] = [0, 1, 2].map(|input| inputs[input].flat());
        Ok(vec![(a.clone() * b).into(), (a + c).into()])
    })
}

#[test]
fn functions_have_several_inputs_and_outputs() {
    for function in [by_hand(), by_burn()] {
        let [a, b, c] = [2.0, 3.0, 4.0].map(|value| vector(&[value]));
        let outputs = function.call(&[&a, &b, &c]).unwrap();
        // a b (a + c), twice, and then the first output alone.
        let product = &outputs[0] * &outputs[1];
        product.backward().and(product.backward()).and(outputs[0].backward()).unwrap();
        assert_eq!([&a, &b, &c].map(grad), [[2.0 * 24.0 + 3.0], [2.0 * 12.0 + 2.0], [2.0 * 6.0]]);
    }
}

#[test]
fn functions_run_inside_an_ordinary_autodiff_model() {
    for function in [by_hand(), by_burn()] {
        let [a, b, c] = [2.0, 3.0, 4.0].map(|value| Tensor::<Autodiff<B>, 1>::from_data([value], &Default::default()));
        let (a, b) = (a.require_grad(), b.require_grad());
        let outputs = function.call_in_burn([(a.clone() * 1.0).into(), b.clone().into(), c.into()]).unwrap();
        let gradients = (outputs[0].tensor::<1>().unwrap() * outputs[1].tensor::<1>().unwrap()).backward();
        assert_eq!([a, b].map(|leaf| values(leaf.grad(&gradients).unwrap())), [[24.0], [12.0]]);
    }
}

#[test]
fn a_function_that_would_give_a_wrong_gradient_is_an_error() {
    let x = vector(&[1.0; 8]);
    let backward = |function: Function<B>| function.call(&[&x]).unwrap()[0].backward();
    let noisy = Function::from_burn("noisy", |inputs| {
        Ok(vec![(inputs[0].flat() * inputs[0].flat().random_like(Distribution::Default)).into()])
    });
    assert_refused(backward(noisy), &["`noisy`", "different each time"]);
    assert_refused(
        backward(Function::new("mute", |inputs| Ok(inputs.to_vec()), |_, _| Ok(vec![]))),
        &["gradients from `mute` is 0"],
    );
    let short = Function::new(
        "short",
        |inputs| Ok(inputs.to_vec()),
        |_, gradients| Ok(vec![Some(gradients[0].flat().sum().into())]),
    );
    assert_refused(backward(short), &["`short`", "[1]", "[8]"]);
    assert!(x.grad().is_none());
}
