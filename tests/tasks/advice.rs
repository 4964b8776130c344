//! The advice of a warning must work for its cause.

use backburn::{
    batch::{Examples, Samples},
    data::Loader,
    tasks::Rates,
};

use crate::*;

#[track_caller]
fn advice(config: &ClassifierConfig, data: &Split) -> String {
    let (model, notes) = fit_with_notes(config, data);
    let warning = model.history().warning.clone().expect("the fit has a warning");
    assert_eq!(notes.last(), Some(&format!("warning: {warning}")));
    warning.advice
}

#[test]
fn blank_inputs_are_named_as_the_cause() {
    let blank = Samples::new(vec![0u8; 60 * 16], &[4, 4]).unwrap();
    let blank = Examples::labeled(blank, (0..60).map(|index| index % 2).collect(), ["a", "b"]).unwrap();
    let advice = advice(&ClassifierConfig::new(), &Split::new(blank.clone(), blank));
    assert!(advice.contains("all training samples are the same"), "{advice}");
}

#[test]
fn a_column_that_was_left_out_is_named_and_keeping_it_helps() {
    let row = |row: usize| format!("{row},{},{}\n", row % 2, if row < 200 { "early" } else { "late" });
    let folder = Folder::new();
    let path = folder.write("rows.csv", format!("id,coin,label\n{}", (0..400).map(row).collect::<String>()));
    let advice = advice(&ClassifierConfig::new(), &Loader::new().load(&path).unwrap());
    assert!(advice.contains("\"id\"") && advice.contains("--numeric"), "{advice}");
    let model = fit(&ClassifierConfig::new(), &Loader::new().with_numeric(["id"]).load(&path).unwrap());
    assert!(accuracy(&model) > 0.9 && model.history().warning.is_none());
}

#[test]
fn overfitting_asks_for_a_patience_which_helps() {
    let data = split_of_points(1000, &[12], |sample, chance| (sample[0] > 0.0) != (chance < 0.2));
    let config = ClassifierConfig::new().with_epochs(40).with_rates(Rates::new().with_decay(Some(0.0)));
    let advice = advice(&config, &data);
    assert!(advice.contains("--patience 5"), "{advice}");
    let patient = fit(&config.clone().with_patience(5), &data);
    assert!(accuracy(&patient) > accuracy(&fit(&config, &data)) + 0.03);
    assert_eq!(patient.history().warning, None);
}

#[test]
fn labels_that_are_noise_do_not_blame_the_rates() {
    let data = split_of_points(1000, &[20], |_, chance| chance < 0.5);
    let advice = advice(&ClassifierConfig::new(), &data);
    assert!(advice.contains("more samples or other features"), "{advice}");
}

#[test]
fn a_rate_that_is_too_low_is_blamed_even_beside_an_id_column() {
    let frozen = Rates::new().with_learning_rate(Some(1e-12));
    let config = quick().with_hidden([]).with_rates(frozen);
    let folder = Folder::new();
    let row = |row: usize| format!("{row},{},{}\n", row * 7 % 10, ["a", "b", "c", "d", "e"][row * 7 % 5]);
    let path = folder.write("rows.csv", format!("id,digit,label\n{}", (0..400).map(row).collect::<String>()));
    let advice = advice(&config, &Loader::new().load(path).unwrap());
    assert!(advice.contains("raise the learning rate"), "{advice}");
}
