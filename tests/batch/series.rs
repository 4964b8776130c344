use backburn::batch::{Item, Padded, Series, SeriesBreeder};
use burn::{
    data::dataset::{Dataset, InMemDataset},
    prelude::*,
};

use crate::common::*;

fn breed(breeder: SeriesBreeder, dataset: &InMemDataset<Series>) -> backburn::Result<Vec<Padded<B>>> {
    breeder.breed(dataset, 0, &Default::default())
}

#[test]
fn series_are_padded_with_lengths_and_a_mask() {
    let series = |values: &[f64], class: usize| Series::new(values.to_vec(), 2).unwrap().with_class(class, 2);
    let dataset = InMemDataset::new(vec![series(&[0.25, 0.75], 1), series(&[1.0, 0.0, 0.5, 0.5], 0)]);
    let batch = breed(SeriesBreeder::new(2).unwrap(), &dataset).unwrap().remove(0);
    assert_eq!(values(batch.sequence.values()), [0.25, 0.75, 1.0, 0.0, 0.0, 0.0, 0.5, 0.5]);
    assert_eq!(
        (values(batch.mask.clone()), values(batch.targets.clone())),
        (vec![1.0, 1.0, 0.0, 1.0], vec![0.0, 1.0, 1.0, 0.0])
    );
    assert_eq!(batch.lengths, [1, 2]);
    batch.check_sums_to_one().unwrap();

    let ragged = InMemDataset::new(vec![Series::new(vec![0.0; 4], 2).unwrap(), Series::new(vec![0.0; 3], 3).unwrap()]);
    assert_refused(breed(SeriesBreeder::new(1).unwrap(), &ragged), &["series 1", "[1, 3]", "[1, 2]"]);
}

#[test]
fn padding_never_changes_a_masked_recurrence_and_buckets_need_less_of_it() {
    let (train, test) = backburn::data::japanese_vowels();
    assert_eq!((train.len(), test.len()), (270, 370));
    // h ← h / 2 + x + 1 on the first channel, which padding would disturb.
    let alone = |index: usize| {
        train.get(index).unwrap().sample().to_vec().iter().step_by(12).fold(0.0, |state, x| state / 2.0 + x + 1.0)
    };
    let padded_steps = [false, true].map(|bucketed| {
        let batches = breed(SeriesBreeder::new(32).unwrap().with_shuffle(3).with_buckets(bucketed), &train).unwrap();
        let mut seen: Vec<usize> = batches.iter().flat_map(|batch| batch.indices.clone()).collect();
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..270));
        for batch in &batches {
            let start = Tensor::<B, 2>::zeros([batch.lengths.len(), 1], &Default::default());
            let last = batch.sequence.iter().enumerate().fold(start, |state, (step, frames)| {
                state.clone() + batch.mask_at(step).unwrap() * (frames.value().narrow(1, 0, 1) + 1.0 - state / 2.0)
            });
            assert_close(
                &values(last),
                &batch.indices.iter().map(|&index| alone(index)).collect::<Vec<_>>(),
                1e-5,
                "the last state",
            );
        }
        batches.iter().flat_map(|batch| batch.lengths.iter().map(|length| batch.sequence.len() - length)).sum::<usize>()
    });
    assert!(4 * padded_steps[1] < padded_steps[0], "{padded_steps:?}");
}
