use backburn::batch::{Examples, Samples, Standardizer};

use crate::common::*;

fn rows(samples: &Samples) -> Vec<f64> {
    samples.iter().flat_map(|entry| entry.to_vec()).collect()
}

#[test]
fn bad_samples_and_targets_are_located() {
    let three = || Samples::new(vec![0u8; 3], &[1]).unwrap();
    assert_refused(Samples::from_rows(&[vec![0.0, 1.0], vec![2.0]]), &["sample 1", "[1]", "[2]"]);
    assert_refused(Samples::new(vec![0u8; 5], &[2]), &["sample 2", "[1]", "[2]"]);
    assert_refused(Samples::new(Vec::<u8>::new(), &[2]), &["number of samples is 0"]);
    assert_refused(Samples::new(vec![0.0, 0.0, 0.0, f32::NAN], &[2]), &["value 1 of sample 1 is NaN"]);
    assert_refused(Examples::labeled(three(), vec![0, 0], ["a"]), &["targets is 2", "3", "index 2"]);
    assert_refused(Examples::labeled(three(), vec![0, 1, 0], ["a"]), &["label of sample 1 is 1"]);
    assert_refused(three().select(&[3]), &["no sample 3"]);
}

#[test]
fn standardising_survives_constant_columns_and_large_offsets() {
    let samples = Samples::from_rows(&[[0.1, 1e12 - 2.0], [0.1, 1e12 + 2.0]]).unwrap();
    let standardizer = Standardizer::new(&samples);
    assert_eq!((standardizer.mean(), standardizer.deviation()), (&[0.1, 1e12][..], &[1.0, 2.0][..]));
    let mut standardized = rows(&samples.clone().standardized(&standardizer).unwrap());
    assert_eq!(standardized, [0.0, -1.0, 0.0, 1.0]);
    standardizer.unstandardize(&mut standardized);
    assert_eq!(standardized, rows(&samples));
    assert_refused(Samples::new(vec![0u8; 3], &[3]).unwrap().standardized(&standardizer), &["[3]", "[2]"]);

    let pixels = Standardizer::new(&Samples::new(vec![0u8, 2, 4, 6], &[2]).unwrap());
    assert_close(&[pixels.mean(), pixels.deviation()].concat(), &[3.0, 5f64.sqrt()], 1e-12, "one mean and deviation");
}

#[test]
fn a_held_out_share_is_stratified_seeded_and_disjoint() {
    let labels: Vec<usize> = (0..101).map(|index| if index == 100 { 2 } else { usize::from(index >= 80) }).collect();
    let examples = Examples::labeled(Samples::new((0..101u8).collect(), &[1]).unwrap(), labels, 0..3).unwrap();
    let (kept, held) = examples.hold_out(0.2, 1).unwrap();
    let counts =
        |examples: &Examples| [0, 1, 2].map(|class| examples.labels().iter().filter(|&&label| label == class).count());
    assert_eq!([counts(&kept), counts(&held)], [[64, 16, 1], [16, 4, 0]]);

    let mut all = [rows(kept.samples()), rows(held.samples())].concat();
    all.sort_by(f64::total_cmp);
    assert_eq!(all, rows(examples.samples()));
    let again = |seed: u64| rows(examples.hold_out(0.2, seed).unwrap().1.samples());
    assert!(again(1) == rows(held.samples()) && again(2) != again(1));
    assert_refused(examples.select(&[0]).unwrap().hold_out(0.2, 0), &["is 1", "enough to hold out"]);
}
