//! Synthetic tables, with nothing set.

use std::{collections::BTreeSet, fs};

use backburn::{
    checkpoint,
    data::Loader,
    tasks::{ClassifierConfig, Synthesizer, SynthesizerConfig},
};
use chrono::{Days, NaiveDate};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    I,
    common::{assert_close, assert_refused},
};

const ACCOUNTS: [&str; 3] = ["9007199254740993", "9007199254740995", "18014398509481985"];

/// A stay lasts up to a week, and ends before an audit of 2023. A grade has its number, and a guest returns if just one of
/// two things holds. A tenth of the bills are missing, and a third are 0.
fn stays(rows: usize, seed: u64) -> String {
    let mut rng = StdRng::seed_from_u64(seed);
    let day = |days: u64| NaiveDate::from_ymd_opt(2021, 1, 1).unwrap() + Days::new(days);
    let row = |_| {
        let (arrive, grade) = (rng.random_range(0..700), rng.random_range(0..4));
        let leave = arrive + rng.random_range(1..8);
        let audit = rng.random_range(leave.max(690)..720);
        let (is_member, region) = (rng.random::<bool>(), rng.random_range(0..2));
        let bill = match rng.random_range(0..30) {
            0..3 => String::new(),
            3..13 => "$0".into(),
            _ => format!("${}", rng.random_range(100..900)),
        };
        let cells = [
            &day(arrive).to_string(),
            &day(leave).to_string(),
            &day(audit).to_string(),
            ["A", "B", "C", "D"][grade],
            &(grade + 1).to_string(),
            ["no", "yes"][usize::from(is_member)],
            ["EU", "NA"][region],
            ACCOUNTS[rng.random_range(0..3)],
            &bill,
            ["left", "returned"][region ^ usize::from(is_member)],
        ];
        cells.join(",") + "\n"
    };
    format!(
        "arrive,leave,audit,grade,points,member,region,tariff,bill,outcome\n{}",
        (0..rows).map(row).collect::<String>()
    )
}

fn fit(table: &str) -> (Synthesizer<I>, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("stays.csv"), table).unwrap();
    (SynthesizerConfig::new().fit::<I>(&folder.path().join("stays.csv"), &Default::default()).unwrap(), folder)
}

fn share(rows: &[Vec<String>], holds: impl Fn(&[String]) -> bool) -> f64 {
    rows.iter().filter(|row| holds(row)).count() as f64 / rows.len() as f64
}

#[test]
fn samples_keep_the_rules_between_columns_and_the_spellings() {
    let (synthesizer, folder) = fit(&stays(1500, 0));
    let rows = synthesizer.rows(3000, 0).unwrap();
    let nights =
        |row: &[String]| (row[1].parse::<NaiveDate>().unwrap() - row[0].parse::<NaiveDate>().unwrap()).num_days();
    assert_eq!(share(&rows, |row| (1..8).contains(&nights(row)) && row[1] <= row[2] && row[0].as_str() >= "2021"), 1.0);
    assert!(share(&rows, |row| row[3].as_bytes()[0] - b'A' + 1 == row[4].parse::<u8>().unwrap()) > 0.99);
    assert!(share(&rows, |row| (row[9] == "returned") == ((row[5] == "yes") != (row[6] == "NA"))) > 0.9);
    let cells = |column: usize| Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|row| row[column].as_str())));
    assert_eq!([cells(5), cells(6)], [["no", "yes"], ["EU", "NA"]]);
    assert_eq!(BTreeSet::from_iter(cells(7)), BTreeSet::from(ACCOUNTS));
    let bills = ["", "$0"].map(|bill| share(&rows, |row| row[8] == bill));
    assert_close(&bills, &[0.1, 1.0 / 3.0], 0.04, "the shares of missing and of free stays");

    let [samples, real, model] = ["samples.csv", "real.csv", "model"].map(|name| folder.path().join(name));
    synthesizer.write_csv(fs::File::create(&samples).unwrap(), 1500, 0).unwrap();
    fs::write(&real, stays(200, 1)).unwrap();
    let data = Loader::new().with_test(&real).load(&samples).unwrap();
    let classifier = ClassifierConfig::new().fit::<I>(&data, &Default::default()).unwrap();
    let classes = classifier.classes(data.test.samples()).unwrap();
    assert!(classes.iter().zip(data.test.labels()).filter(|(found, label)| found == label).count() > 180);

    synthesizer.save(&model).unwrap();
    assert_eq!(checkpoint::kind(&model).unwrap(), "likelihood-model");
    assert_eq!(Synthesizer::<I>::load(&model, &Default::default()).unwrap().rows(3000, 0).unwrap(), rows);
}

#[test]
fn given_cells_are_in_every_row_and_the_others_follow_them() {
    let (synthesizer, _folder) = fit(&stays(600, 0));
    let rows = synthesizer.rows_given(500, 0, &[("grade", "C"), ("member", "TRUE"), ("bill", "")]).unwrap();
    assert_eq!((rows.len(), share(&rows, |row| row[3] == "C" && row[5] == "yes" && row[8].is_empty())), (500, 1.0));
    assert!(share(&rows, |row| row[4] == "3") > 0.99);

    let given = |name: &str, value: &str| synthesizer.rows_given(1, 0, &[(name, value)]);
    assert_refused(given("rank", "C"), &["\"rank\"", "\"grade\""]);
    assert_refused(given("grade", "E"), &["\"E\"", "\"D\""]);
    assert_refused(given("points", "many"), &["\"many\"", "integer"]);
    assert_refused(given("member", "7"), &["\"7\"", "boolean"]);
    assert_refused(given("arrive", "2021-06-01 18:00"), &["18:00", "date"]);
    assert_refused(given("points", "7"), &["None of 1000000", "points=7"]);
}

#[test]
fn all_rows_are_learned_unless_there_is_a_test_set_and_the_report_has_its_baselines() {
    let folder = tempfile::tempdir().unwrap();
    let [train, test] = ["train.csv", "test.csv"].map(|name| folder.path().join(name));
    fs::write(&train, stays(4000, 0)).unwrap();
    fs::write(&test, stays(2000, 1)).unwrap();
    for config in [SynthesizerConfig::new(), SynthesizerConfig::new().with_loader(Loader::new().with_test(&test))] {
        let mut notes = String::new();
        let fitted = config.fit_with::<I>(&train, &Default::default(), |progress| {
            notes += &progress.notes.concat();
            Ok(())
        });
        let scores = fitted.unwrap().score_held_out().unwrap();
        assert!(notes.contains("4000 real samples"), "{notes}");
        let (table, json) = (scores.table.unwrap(), scores.to_json());
        assert!(table.real_utility.unwrap() > 0.95 && table.samples.utility.unwrap() > 0.8, "{scores}");
        assert!(table.independent.utility.unwrap() < 0.7, "{scores}");
        assert!(table.samples.detection < 0.7 && table.independent.detection > 0.8, "{scores}");
        assert_close(
            &[table.samples.nearer_share, table.independent.nearer_share],
            &[0.5; 2],
            0.08,
            "the nearer shares",
        );
        assert_eq!(json["independent_detection"], table.independent.detection);
    }
}

#[test]
fn tiny_and_odd_tables_are_learned_and_scored() {
    for table in
        ["size\n1.5\n", "size,kind\n1.5,oak\n2.5,oak\n", &stays(3, 0), &stays(9, 0), &stays(45, 0), &"7,7\n".repeat(50)]
    {
        let (synthesizer, _folder) = fit(table);
        assert_eq!(synthesizer.rows(30, 0).unwrap().len(), 30);
        assert_eq!(synthesizer.score_held_out().unwrap().table.is_some(), table.lines().count() > 40, "{table}");
    }
}

#[test]
fn gaps_between_dates_survive_missing_ones_and_times_of_day() {
    let mut rng = StdRng::seed_from_u64(0);
    let day = |days: u64| NaiveDate::from_ymd_opt(2021, 1, 1).unwrap() + Days::new(days);
    let row = |row: u64| {
        let ordered = rng.random_range(0..700);
        let first = if row.is_multiple_of(4) { String::new() } else { format!("{} 09:{:02}", day(ordered), row % 60) };
        format!("{first},{}\n", day(ordered + rng.random_range(1..6)))
    };
    let (synthesizer, _folder) = fit(&format!("ordered,shipped\n{}", (0..800).map(row).collect::<String>()));
    let rows = synthesizer.rows(2000, 0).unwrap();
    let days =
        |row: &[String]| (row[1].parse::<NaiveDate>().unwrap() - row[0][..10].parse::<NaiveDate>().unwrap()).num_days();
    assert_eq!(share(&rows, |row| row[0].is_empty() || (0..7).contains(&days(row))), 1.0);
    assert_close(&[share(&rows, |row| row[0].is_empty())], &[0.25], 0.05, "the share of missing dates");
}

#[test]
fn prices_stay_exact_lone_values_vanish_and_signs_read_back() {
    let row = |row: usize| {
        let died = if row < 2 { format!("2021-01-1{row}") } else { String::new() };
        let fee = if row.is_multiple_of(7) { "149.99" } else { ["9.99", "19.99"][row % 2] };
        format!("{fee},{},{died},{}\n", if row == 5 { 9000 } else { 0 }, ["+", "++"][row % 2])
    };
    let (synthesizer, folder) = fit(&format!("fee,refund,died,test\n{}", (0..210).map(row).collect::<String>()));
    let rows = synthesizer.rows(3000, 0).unwrap();
    assert_close(&[share(&rows, |row| row[0] == "149.99")], &[1.0 / 7.0], 0.03, "the share of the highest fee");
    let is_near = |date: &str| date.is_empty() || ("2020-11".."2021-04").contains(&date);
    assert_eq!(share(&rows, |row| row[1] == "0" && is_near(&row[2])), 1.0);

    let samples = folder.path().join("samples.csv");
    synthesizer.write_csv_given(fs::File::create(&samples).unwrap(), 50, 0, &[("test", "'++")]).unwrap();
    assert_eq!(fs::read_to_string(&samples).unwrap().matches(",'++\n").count(), 50);
    synthesizer.write_csv(fs::File::create(&samples).unwrap(), 200, 0).unwrap();
    assert_eq!(
        Loader::new().with_test(folder.path().join("stays.csv")).load(&samples).unwrap().test.class_names(),
        ["+", "++"]
    );
}
