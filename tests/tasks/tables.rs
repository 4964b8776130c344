//! With nothing set, ordinary tables give the right result.

use backburn::{
    data::Loader,
    tasks::{ClassifierConfig, Rates, RegressorConfig},
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{Folder, common::B};

/// A table of so many rows, each made from its index and from `draws` numbers between −1 and 1.
fn table(header: &str, rows: usize, draws: usize, row: impl Fn(usize, &[f64]) -> String) -> String {
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(5);
    let line = |at: usize| {
        let numbers: Vec<f64> = (0..draws).map(|_| f64::from(generator.random_range(-999..1000)) / 1000.0).collect();
        row(at, &numbers) + "\n"
    };
    format!("{header}\n{}", (0..rows).map(line).collect::<String>())
}

fn joined(numbers: &[f64]) -> String {
    numbers.iter().map(f64::to_string).collect::<Vec<_>>().join(",")
}

/// The accuracy on the held-out rows.
fn classify(text: &str) -> f64 {
    let folder = Folder::new();
    let data = Loader::new().load(folder.write("table.csv", text)).unwrap();
    let model = ClassifierConfig::new().fit::<B>(&data, &Default::default()).unwrap();
    model.score(&data.test).unwrap().accuracy().unwrap()
}

#[test]
fn a_noisy_table_is_not_learned_by_heart() {
    // The first of 20 columns decides three labels in four, and the others are noise.
    let header = (0..20).map(|column| format!("x{column},")).collect::<String>() + "kind";
    let row = |_, draws: &[f64]| format!("{},{}", joined(&draws[..20]), (draws[0] > 0.0) == (draws[20] < 0.5));
    let folder = Folder::new();
    let data = Loader::new().load(folder.write("table.csv", table(&header, 500, 21, row))).unwrap();
    let model = ClassifierConfig::new().fit::<B>(&data, &Default::default()).unwrap();
    let [train, test] = [&data.train, &data.test].map(|set| model.score(set).unwrap().accuracy().unwrap());
    assert!(train < 0.85 && test > 0.62, "{train} on the training rows, and {test} on the others");
}

#[test]
fn a_clean_table_is_learned_in_detail_despite_outliers() {
    let accuracy = classify(&table("a,b,kind", 400, 2, |at, draws| {
        let is_inside = draws[0].hypot(draws[1]) < 0.8;
        format!("{},{},{is_inside}", if at % 130 == 7 { 999_999.0 } else { draws[0] }, draws[1])
    }));
    assert!(accuracy > 0.92, "{accuracy}");
}

#[test]
fn a_date_gives_its_trend_and_its_week() {
    let text = table("date,sales", 168, 1, |day, draws| {
        let (month, day_of_month) = (1 + day / 28, 1 + day % 28);
        let days = [0, 31, 59, 90, 120, 151][month - 1] + day_of_month;
        let weekend = if days % 7 < 2 { 40.0 } else { 0.0 };
        format!("2021-{month:02}-{day_of_month:02},{}", 0.3 * days as f64 + weekend + draws[0])
    });
    let folder = Folder::new();
    let data = Loader::new().with_regression(true).load(folder.write("sales.csv", text)).unwrap();
    let model = RegressorConfig::new().fit::<B>(&data, &Default::default()).unwrap();
    let r2 = model.score(&data.test).unwrap().r2().unwrap();
    assert!(r2 > 0.95, "{r2}");
}

#[test]
fn skewed_prices_are_predicted_as_positive_and_an_outlier_as_no_wild_one() {
    let text = table("a,price", 200, 1, |_, draws| format!("{},{:.2}", draws[0], 1000.0 * (3.0 * draws[0]).exp()));
    let folder = Folder::new();
    let data = Loader::new().with_regression(true).load(folder.write("prices.csv", text)).unwrap();
    let model = RegressorConfig::new().fit::<B>(&data, &Default::default()).unwrap();
    let found = model.predict(folder.write("new.csv", "a\n-0.9\n-3\n999999\n")).unwrap().values.concat();
    assert!((found[0] / (1000.0 * f64::exp(-2.7)) - 1.0).abs() < 0.15, "{found:?}");
    // Five deviations above the mean of `a`, the law of these prices gives 6 million.
    assert!(found[1] > 0.0 && found[2] < 1e7, "{found:?}");
}

#[test]
fn the_chosen_decay_is_safe_at_a_high_learning_rate() {
    let text = table("a,kind", 90, 2, |_, draws| format!("{},{}", draws[0], draws[1] > 0.0));
    let folder = Folder::new();
    let data = Loader::new().load(folder.write("noise.csv", text)).unwrap();
    let config = ClassifierConfig::new().with_hidden([8]).with_rates(Rates::new().with_learning_rate(Some(0.05)));
    let model = config.fit::<B>(&data, &Default::default()).unwrap();
    for layer in model.trainer().unwrap().learning() {
        assert!(layer.weights.rate * layer.weights.decay <= 0.25, "{layer:?}");
    }
}
