use backburn::batch::{Batch, Fill, Sequence};
use burn::prelude::*;

use crate::{common::*, on_each_backend};

fn row<B: Backend>(values: [f32; 2]) -> Tensor<B, 2> {
    Tensor::from_data([values], &Default::default())
}

#[test]
fn a_batch_keeps_value_and_gradient_in_one_shape() {
    let mut batch = Batch::<B>::new(row([1.0, 2.0]));
    batch.add_gradient(row([1.0, 1.0])).unwrap();
    batch.add_gradient(row([0.5, 0.0])).unwrap();
    assert_eq!(values(batch.clone().to_device(&Default::default()).gradient()), [1.5, 1.0]);
    assert_refused(batch.add_gradient(uniform([2, 1], 0)), &["gradient", "[2, 1]", "[1, 2]"]);
    assert_refused(batch.set_value(uniform([2, 1], 0)), &["value", "[2, 1]", "[1, 2]"]);
    assert_eq!(values(Batch::like(&batch).value()), [0.0; 2]);

    batch.zero_gradient();
    assert_eq!([values(batch.value()), values(batch.gradient())], [[1.0, 2.0], [0.0; 2]]);
    batch.resize([1, 2]).unwrap();
    assert_eq!(values(batch.value()), [0.0; 2]);
    assert_refused(batch.resize([1 << 40, 1 << 40]), &["more than the limit"]);
    batch.clear();
    assert_eq!(batch.dims(), [0, 0]);
}

fn steps_are_written_read_and_accumulated<B: Backend>() {
    let mut sequence = Sequence::<B>::zeros([3, 1, 2], &Default::default()).unwrap();
    sequence.set_value(0, row([1.0, 2.0])).unwrap();
    let (early, clone, copy) = (sequence.step(0).unwrap(), sequence.clone(), sequence.deep_copy());
    sequence.add_value(0, row([1.0, 1.0])).unwrap();
    sequence.add_gradient(1, row([5.0, 6.0])).unwrap();
    sequence.add_gradient(1, row([1.0, 1.0])).unwrap();
    sequence.set_step(2, &sequence.step(1).unwrap()).unwrap();
    assert_eq!(values(sequence.buffer()), [2.0, 3.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 6.0, 7.0, 6.0, 7.0]);
    assert_eq!(
        [values(early.value()), values(clone.step(0).unwrap().value()), values(copy.step(0).unwrap().value())],
        [[1.0, 2.0]; 3]
    );
    assert_eq!(sequence.iter().rev().map(|step| values(step.gradient())[0]).collect::<Vec<_>>(), [6.0, 6.0, 0.0]);
    assert_eq!((sequence.len(), sequence.element_count(), sequence.byte_count()), (3, 12, 48));
    assert_refused(sequence.step(3), &["no step 3"]);
    assert_refused(sequence.set_value(1, uniform([2, 2], 0)), &["step 1", "[2, 2]", "[1, 2]"]);

    sequence.zero_gradients();
    assert_eq!((values(sequence.values())[0], values(sequence.gradients())), (2.0, vec![0.0; 6]));
    for empty in
        [|sequence: &mut Sequence<B>| sequence.zero(), |sequence: &mut Sequence<B>| sequence.resize([3, 1, 2]).unwrap()]
    {
        let mut other = sequence.clone();
        empty(&mut other);
        assert_eq!(values(other.buffer()), [0.0; 12]);
    }
    Sequence::like(&sequence).to_device(&Default::default()).check_consistent_with(&sequence).unwrap();
    sequence.clear();
    sequence.zero_gradients();
    assert!(sequence.is_empty() && sequence.iter().next().is_none() && sequence.values().dims() == [0; 3]);
    assert_refused(sequence.check_consistent_with(&copy), &["[3, 1, 2]", "[0, 0, 0]"]);
}

#[test]
fn sequences_hold_their_steps() {
    on_each_backend!(steps_are_written_read_and_accumulated);
}

#[test]
fn sequences_convert_to_and_from_burns_layout() {
    let original = uniform::<B, 3>([2, 4, 3], 0);
    let sequence = Sequence::from_batch_major(original.clone());
    assert_eq!(sequence.dims(), [4, 2, 3]);
    assert_eq!(values(sequence.step(3).unwrap().value()), values(original.clone().slice(s![.., 3])));
    assert_eq!(sequence.to_batch_major().into_data(), original.into_data());
}

#[test]
fn fills_cover_their_range_and_never_reach_its_open_end() {
    let draw = |fill: Fill| values(fill.tensor::<B, 1>([20_000], &Default::default()).unwrap());
    let ranges = [
        (Fill::uniform as fn(f64) -> Fill, -1.0, 1.0),
        (Fill::positive, 0.0, 1.0),
        (Fill::negative, 0.0, -1.0),
        (Fill::negative_biased, -2.0, 1.0),
    ];
    for (fill, closed, open) in ranges {
        // Near 2²², f32 has steps of a half, so plain rounding would often give the open end.
        for offset in [3.0, 4_194_304.0] {
            let shares: Vec<f64> = draw(fill(2.0).with_offset(offset))
                .iter()
                .map(|value| ((value - offset) / 2.0 - closed) / (open - closed))
                .collect();
            assert!(shares.iter().all(|share| (0.0..1.0).contains(share)));
            assert!(offset > 3.0 || (shares.iter().sum::<f64>() / 20_000.0 - 0.5).abs() < 0.01);
        }
    }
    let normal = draw(Fill::normal(2.0).with_offset(1.0));
    let within =
        |sigmas: f64| normal.iter().filter(|value| (*value - 1.0).abs() < 2.0 * sigmas).count() as f64 / 20_000.0;
    assert_close(&[within(1.0), within(2.0), within(3.0)], &[0.6827, 0.9545, 0.9973], 0.008, "the normal's mass");
    assert!(
        draw(Fill::normal(1.0).with_seed(1)) == draw(Fill::normal(1.0).with_seed(1))
            && draw(Fill::normal(1.0).with_seed(1)) != draw(Fill::normal(1.0))
    );
    assert_refused(Fill::uniform(-1.0).tensor::<B, 1>([1], &Default::default()), &["scale", "-1"]);
}

#[test]
fn checks_say_where_they_fail() {
    let mut sequence = Sequence::<B>::zeros([3, 1, 2], &Default::default()).unwrap();
    sequence.fill(Fill::uniform(0.0).with_offset(0.5)).unwrap();
    sequence.check_finite().and(sequence.check_sums_to_one()).unwrap();
    sequence.add_value(1, row([0.0, 3e-5])).unwrap();
    assert_refused(sequence.check_sums_to_one(), &["sum of step 1, sample 0 is 1.0000"]);
    sequence.add_gradient(2, row([0.0, f32::INFINITY])).unwrap();
    assert_refused(sequence.check_finite(), &["gradient at step 2, sample 0, feature 1 is inf"]);

    let batch = Batch::<B>::new(row([f32::NAN, 1.0]));
    assert_refused(batch.check_finite(), &["value at sample 0, index 0 is NaN"]);
    assert_refused(batch.check_sums_to_one(), &["sum of sample 0 is NaN"]);
}
