use backburn::score::{Confusion, Residuals};
use serde_json::json;

use crate::{common::*, *};

#[test]
fn a_confusion_matrix_gives_the_shares_of_its_counts() {
    let mut confusion = Confusion::new(["ash", "oak", "yew"]);
    for (truth, guess) in [(0, 0), (0, 0), (0, 1), (1, 1), (1, 0), (0, 0)] {
        confusion.add(truth, guess).unwrap();
    }
    let report = "\
class  precision  recall  samples  taken for: ash oak yew
ash        75.0%   75.0%        4               3   1   0
oak        50.0%   50.0%        2               1   1   0
yew            -       -        0               0   0   0
balanced accuracy 62.5%; the majority class alone gives an accuracy of 66.7%";
    assert_eq!(confusion.to_string(), report);
    assert_eq!(confusion.accuracy(), Some(4.0 / 6.0));
    assert_refused(confusion.add(0, 3), &["class 3"]);
}

#[test]
fn residuals_are_those_of_the_formulas() {
    let residuals = Residuals::new(&[1.0, 2.0, 3.0, 6.0], &[2.0, 2.0, 3.0, 3.0]).unwrap();
    let found = [residuals.r2.unwrap(), residuals.rmse, residuals.mae, residuals.baseline];
    assert_close(&found, &[1.0 - 2.5 / 3.5, 2.5f64.sqrt(), 1.0, 3.5f64.sqrt()], 1e-12, "the residuals");
    assert_eq!(Residuals::new(&[0.1; 3], &[0.0; 3]).unwrap().r2, None);
}

/// Work that grows with the square of the classes would take minutes here.
#[test]
fn a_report_on_very_many_classes_is_quick() {
    let mut confusion = Confusion::new(0..200_000);
    for class in 0..200_000 {
        confusion.add(class, class - class % 2).unwrap();
    }
    assert_eq!(confusion.balanced_accuracy(), Some(0.5));
    assert_eq!(confusion.to_string().lines().count(), 200_002);
}

#[test]
fn the_json_grows_linearly_with_the_classes() {
    let bytes = |classes: usize| {
        let samples = points(classes, &[2], 0, |_, _| true).samples().clone();
        let examples = Examples::labeled(samples, (0..classes).collect(), 0..classes).unwrap();
        let model = fit(&quick().with_epochs(1), &Split::new(examples.clone(), examples));
        let json = model.score_held_out().unwrap().to_json();
        let counts =
            json["classes"].as_array().unwrap().iter().flat_map(|class| class["taken_for"].as_object().unwrap());
        assert_eq!(counts.map(|(_, count)| count.as_u64().unwrap()).sum::<u64>(), classes as u64);
        json.to_string().len()
    };
    // The larger set is also predicted in several chunks.
    assert!(bytes(2000) < 11 * bytes(200));
}

#[test]
fn the_json_has_the_results_that_the_benchmarks_read() {
    let data = halves();
    let model = fit(&quick(), &data);
    let scores = model.score(&data.test).unwrap();
    let (json, last) = (scores.to_json(), model.history().epochs[2].clone());

    let mut matrix = [[0; 2]; 2];
    for (&truth, guess) in data.test.labels().iter().zip(model.classes(data.test.samples()).unwrap()) {
        matrix[truth][guess] += 1;
    }
    assert_eq!(json["confusion"], json!(matrix));
    assert_eq!(json["test_accuracy"], json!(f64::from(matrix[0][0] + matrix[1][1]) / 200.0));
    assert_eq!(json["classes"][1]["samples"], json!(matrix[1][0] + matrix[1][1]));
    let metrics = last.held_out.unwrap();
    assert_eq!(
        json["epochs"][2],
        json!({"accuracy": metrics.accuracy, "loss": metrics.loss, "seconds": last.train_seconds})
    );
    assert_close(&[json["test_loss"].as_f64().unwrap()], &[metrics.loss], 1e-9, "the loss");
    assert_eq!(json["train_seconds"], json!(last.train_seconds));
    assert_eq!(json["ms_per_step"], json!(1e3 * last.train_seconds / 30.0));
    let headline = format!("test accuracy {:.2}% after ", 100.0 * scores.accuracy().unwrap());
    assert!(scores.to_string().lines().last().unwrap().starts_with(&headline), "{scores}");
}
