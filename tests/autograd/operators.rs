use backburn::autograd::Variable;

use crate::{common::*, grad, leaf, vector};

type V = Variable<B>;

/// Distinct values from 0.4 to 1.3, so that no kink or pole is near.
fn spread(shape: &[usize], input: usize) -> Vec<f64> {
    let size: usize = shape.iter().product();
    (0..size).map(|at| 0.4 + 0.9 * ((at * 7 + input * 3) % size) as f64 / size as f64).collect()
}

/// Compares the gradient of a weighted sum of the result with central differences.
#[track_caller]
fn check(shapes: &[&[usize]], operator: fn(&[V]) -> V) {
    let leaves = |nudged: usize, at: usize, by: f64| -> Vec<V> {
        let make = |(input, shape): (usize, &&[usize])| {
            let mut values = spread(shape, input);
            if input == nudged {
                values[at] += by;
            }
            leaf(&values, shape)
        };
        shapes.iter().enumerate().map(make).collect()
    };
    let inputs = leaves(0, 0, 0.0);
    let output = operator(&inputs);
    let weights = spread(&output.shape(), 2);
    output.backward_with(leaf(&weights, &output.shape()).data()).unwrap();

    let total = |inputs: Vec<V>| {
        operator(&inputs).data().to_vec().iter().zip(&weights).map(|(value, weight)| value * weight).sum::<f64>()
    };
    for (input, variable) in inputs.iter().enumerate() {
        let slopes: Vec<f64> = (0..grad(variable).len())
            .map(|at| (total(leaves(input, at, 4e-3)) - total(leaves(input, at, -4e-3))) / 8e-3)
            .collect();
        assert_eq!(variable.grad().unwrap().shape(), shapes[input]);
        assert_close(&grad(variable), &slopes, 3e-3, &format!("input {input}"));
    }
}

#[test]
fn binary_operators_match_finite_differences_under_broadcasting() {
    for shapes in [[&[2, 3][..], &[2, 3]], [&[2, 1, 3], &[4, 1]], [&[1], &[2, 1, 1, 2, 1, 2]], [&[3, 2], &[2]]] {
        check(&shapes, |v| &v[0] + &v[1]);
        check(&shapes, |v| &v[0] - &v[1]);
        check(&shapes, |v| &v[0] * &v[1]);
        check(&shapes, |v| &v[0] / &v[1]);
        check(&shapes, |v| v[0].pow(&v[1]).unwrap());
    }
    for shapes in [[&[2, 3][..], &[3, 4]], [&[2, 2, 3], &[3, 1]], [&[2, 1, 2, 3], &[3, 3, 2]]] {
        check(&shapes, |v| v[0].matmul(&v[1]).unwrap());
    }
}

#[test]
fn unary_operators_match_finite_differences() {
    let operators: [fn(&[V]) -> V; 23] = [
        |v| -&v[0],
        |v| 2.0 / (1.0 - &v[0] * 3.0 - 2.0),
        |v| v[0].exp(),
        |v| v[0].log(),
        |v| v[0].sqrt(),
        |v| (&v[0] - 0.8).abs(),
        |v| v[0].sin(),
        |v| v[0].cos(),
        |v| v[0].tan(),
        |v| v[0].tanh(),
        |v| (-&v[0]).pow_scalar(3.0),
        |v| v[0].clamp(0.6, 1.1).unwrap(),
        |v| v[0].sum(),
        |v| v[0].max(),
        |v| v[0].min(),
        |v| (-&v[0]).prod(),
        |v| v[0].sum_dim(0).unwrap(),
        |v| v[0].max_dim(0).unwrap(),
        |v| v[0].min_dim(2).unwrap(),
        |v| v[0].prod_dim(0).unwrap(),
        |v| v[0].transpose(0, 2).unwrap(),
        |v| v[0].reshape(&[3, 2]).unwrap(),
        |v| v[0].squeeze(1).unwrap().unsqueeze(2).unwrap(),
    ];
    for (index, operator) in operators.into_iter().enumerate() {
        println!("operator {index}");
        check(&[&[2, 1, 3]], operator);
    }
}

#[test]
fn operators_compute_what_they_say() {
    let (x, y) = (leaf(&[1.0, -2.0, 3.0, 4.0], &[2, 2]), vector(&[1.0, 2.0]));
    let results = [
        (&x - &y, vec![0.0, -4.0, 2.0, 2.0]),
        (6.0 / &y + &y * &y, vec![7.0, 7.0]),
        (x.pow(&y).unwrap(), vec![1.0, 4.0, 3.0, 16.0]),
        (x.matmul(&y.unsqueeze(1).unwrap()).unwrap(), vec![-3.0, 11.0]),
        (x.transpose(0, 1).unwrap().abs(), vec![1.0, 3.0, 2.0, 4.0]),
        (x.clamp(0.0, 3.5).unwrap(), vec![1.0, 0.0, 3.0, 3.5]),
        (x.prod() + x.sum() * 100.0, vec![576.0]),
        (x.max_dim(0).unwrap() - x.min(), vec![5.0, 6.0]),
        (y.exp().log().sqrt(), vec![1.0, 2f64.sqrt()]),
        (
            y.sin() + y.cos() * 2.0 + y.tan() * 4.0 + y.tanh(),
            [1f64, 2.0].map(|y| y.sin() + 2.0 * y.cos() + 4.0 * y.tan() + y.tanh()).to_vec(),
        ),
    ];
    results
        .iter()
        .for_each(|(found, expected)| assert_close(&found.data().to_vec(), expected, 1e-4, &found.to_string()));

    let comparisons = [V::equal, V::not_equal, V::greater, V::greater_equal, V::lower, V::lower_equal]
        .map(|compare| compare(&x, &y).unwrap());
    let expected = [[1, 0, 0, 0], [0, 1, 1, 1], [0, 0, 1, 1], [1, 0, 1, 1], [0, 1, 0, 0], [1, 1, 0, 0]];
    for (found, expected) in comparisons.iter().zip(expected) {
        assert_eq!((found.data().to_vec(), found.requires_grad()), (expected.map(f64::from).to_vec(), false));
    }
}

#[test]
fn products_and_powers_are_right_at_zeros() {
    for (values, expected) in [([2.0, 0.0, -3.0], [0.0, -6.0, 0.0]), ([0.0, 5.0, 0.0], [0.0; 3])] {
        let x = vector(&values);
        x.prod().backward().unwrap();
        assert_eq!(grad(&x), expected);
    }
    let (base, exponent) = (vector(&[0.0; 3]), vector(&[0.0, 1.0, 2.0]));
    base.pow(&exponent).unwrap().backward().unwrap();
    assert_eq!([grad(&base), grad(&exponent)], [[0.0, 1.0, 0.0], [0.0; 3]]);
}

/// From 32 elements up, burn-ndarray's reciprocal has only four digits.
#[test]
fn logarithms_and_quotients_have_full_precision_on_long_vectors() {
    let values = spread(&[64], 0);
    let (x, y) = (vector(&values), vector(&values));
    (x.log() + x.sqrt() + 1.0 / &y).backward().unwrap();
    assert_close(&grad(&x), &values.iter().map(|x| 1.0 / x + 0.5 / x.sqrt()).collect::<Vec<_>>(), 3e-6, "log and sqrt");
    assert_close(&grad(&y), &values.iter().map(|y| -1.0 / (y * y)).collect::<Vec<_>>(), 3e-6, "divide");
}

#[test]
fn the_absolute_value_of_a_large_transposed_matrix_keeps_its_order() {
    let transposed = leaf(&spread(&[5, 9], 0), &[5, 9]).transpose(0, 1).unwrap();
    assert_eq!(transposed.abs().data().to_vec(), transposed.data().to_vec());
}

#[test]
fn extrema_do_not_hide_nan() {
    let mut values = spread(&[40], 0);
    values[7] = f64::NAN;
    let x = vector(&values);
    let found = [x.max().data().to_vec()[0], x.min().data().to_vec()[0], x.clamp(0.0, 1.0).unwrap().data().to_vec()[7]];
    assert!(found.iter().all(|value| value.is_nan()), "{found:?}");
}

#[test]
fn wrong_shapes_are_errors() {
    let (x, y) = (leaf(&[0.0; 6], &[2, 3]), vector(&[0.0; 2]));
    assert_refused(x.try_add(&y), &["[2]", "[2, 3]"]);
    assert_refused(x.matmul(&x), &["[2, 3]"]);
    assert_refused(x.reshape(&[4]), &["[4]", "[2, 3]"]);
    assert_refused(x.reshape(&[1, 1, 1, 1, 1, 2, 3]), &["rank 1 to 6"]);
    assert_refused(x.sum_dim(2), &["no axis 2"]);
    assert_refused(x.squeeze(0), &["length of axis 0 is 2"]);
    assert_refused(x.clamp(1.0, 0.0), &["lower bound is 1"]);
    assert_refused(x.backward_with(y.data()), &["seed gradient", "[2]", "[2, 3]"]);
    assert_refused(x.data().tensor::<1>(), &["rank", "[2, 3]"]);
}
