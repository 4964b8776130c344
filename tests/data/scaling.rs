//! How a table's features and targets are scaled, and that a saved run reads its table as it did.

use backburn::{
    checkpoint::DataInfo,
    data::{Label, Loader, Split, TableCodec},
};
use serde_json::json;

use crate::{
    common::{assert_close, assert_refused},
    contents, folder_of, load,
    probe::Probe,
    table_of,
};

fn standardized(loader: Loader, text: &str) -> Split {
    let mut data = load(loader, text).unwrap();
    data.standardize().unwrap();
    data
}

#[test]
fn outliers_are_named_and_clipped_and_do_not_set_the_scale() {
    let cell = |row: usize| if row % 50 == 49 { 999_999 } else { row % 5 * 10 };
    let data = standardized(Loader::new(), &table_of("a,kind", 150, |row| format!("{},{}", cell(row), row % 2)));
    // Without the outliers there are 30 each of 0, 10, 20 and 30, and 27 of 40.
    let mean = 2880.0 / 147.0;
    let deviation = f64::sqrt(85_200.0 / 147.0 - mean * mean);
    let found = contents(&data.train).0;
    assert_close(&found[..5], &[0.0, 10.0, 20.0, 30.0, 40.0].map(|value| (value - mean) / deviation), 0.01, "the bulk");
    assert_close(&[found[49]], &[5.0], 1e-6, "an outlier");
    for line in ["line 51, column 1", "line 101,", "line 151,"] {
        assert!(data.notes[0].contains(line) && data.notes[0].contains("999999"), "{:?}", data.notes);
    }
}

#[test]
fn an_indicator_is_only_shifted() {
    let text = table_of("soil,kind", 100, |row| format!("{},{}", if row < 10 { "peat" } else { "sand" }, row % 2));
    assert_close(&contents(&standardized(Loader::new(), &text).train).0[..2], &[0.9, -0.9], 1e-9, "the indicators");
}

#[test]
fn only_a_skewed_positive_target_is_taken_on_a_log_scale() {
    let loader = Loader::new().with_regression(true).with_label(Label::Columns(vec!["price".into(), "loss".into()]));
    let price = |row: usize| 2f64.powi(row as i32 % 11);
    let data = standardized(
        loader,
        &table_of("a,price,loss", 110, |row| format!("0.{row},{},{}", price(row), price(row) - 2.0)),
    );
    let targets = data.train.targets().unwrap();
    let mut values = targets.get(10).unwrap().to_vec();
    // The exponents from 0 to 10 have the mean 5 and the variance 10. The prices have the mean 2047 / 11.
    let (mean, square) = (2047.0 / 11.0, (4f64.powi(11) - 1.0) / 33.0);
    assert_close(
        &values,
        &[5.0 / 10f64.sqrt(), (1024.0 - mean) / f64::sqrt(square - mean * mean)],
        0.02,
        "the targets",
    );
    targets.standardizer().unwrap().unstandardize(&mut values);
    assert_close(&values, &[1024.0, 1022.0], 1e-6, "the targets in their own units");
}

#[test]
fn a_large_table_gets_ramps_between_its_values_and_predict_adds_them_too() {
    let text = |rows: usize| table_of("hour,kind", rows, |row| format!("{},{}", row % 4 * 10, row % 2));
    let embedded = |rows: usize| {
        let mut data = load(Loader::new(), text(rows)).unwrap();
        data.standardize_and_embed().unwrap();
        data
    };
    assert_eq!(embedded(40).train.d_input(), 1);
    let data = embedded(400);
    let features = |hour: f64, ramps: [f64; 3]| [&[(hour - 15.0) / 11.2], &ramps[..]].concat();
    let selected = data.train.select(&[2]).unwrap();
    assert_close(&contents(&selected).0, &features(20.0, [0.5, 0.5, -0.5]), 1e-9, "a training row");

    let mut probe = Probe::new(&[4]);
    let expected = features(12.5, [0.5, -0.25, -0.5]);
    let folder =
        folder_of(&[("raw", b"hour\n12.5\n"), ("wide", format!("{expected:?}").trim_matches(['[', ']']).as_bytes())]);
    let by_hand = probe.assert_reads(folder.path().join("wide"), &expected);
    let saved: DataInfo = serde_json::from_value(json!(DataInfo::of(&data))).unwrap();
    probe.info.schema = saved.schema;
    probe.info.standardizer = saved.standardizer;
    assert_close(&probe.predict(folder.path().join("raw")).unwrap().values[0], &by_hand.values[0], 1e-6, "the outputs");
}

/// A table with what a new schema treats in another way: a rare category, a date, and numbers that rise.
const OLD_TABLE: &str =
    "year,job,day,pay,kind\n1990,judge,2021-01-01,1,a\n1991,clerk,2021-01-01,,b\n1992,clerk,NA,4,a\n";

fn old_columns() -> Vec<serde_json::Value> {
    let column = |name: &str, kind: &str, role: &str, categories: &[&str], fill: Option<f64>| json!({"name": name, "kind": kind, "role": role, "categories": categories, "fill": fill, "is_flagged": fill.is_some()});
    vec![
        column("year", "integer", "ignored", &[], None),
        column("job", "category", "feature", &["clerk", "judge"], None),
        column("day", "category", "feature", &["", "2021-01-01"], None),
        column("pay", "integer", "feature", &[], Some(2.5)),
        column("kind", "category", "label", &[], None),
    ]
}

const OLD_FEATURES: [f64; 18] =
    [0.0, 1.0, 0.0, 1.0, 1.0, 0.0, 1.0, 0.0, 0.0, 1.0, 2.5, 1.0, 1.0, 0.0, 1.0, 0.0, 4.0, 0.0];

fn old_info(field: &str, value: serde_json::Value) -> DataInfo {
    let mut info = json!({"sample_shape": [6], "standardizer": null, "class_names": [], "feature_names": []});
    info[field] = value;
    serde_json::from_value(info).unwrap()
}

#[test]
fn a_run_of_format_2_reads_and_scales_its_table_as_it_did() {
    let mut info = old_info("schema", json!({"columns": old_columns()}));
    info.standardizer = serde_json::from_value(json!({"mean": [0.0], "deviation": [1.0]})).unwrap();
    let mut data = load(info.loader(Loader::new()), OLD_TABLE).unwrap();
    assert_eq!(contents(&data.train).0, OLD_FEATURES);
    let standardizer = data.standardize_and_embed().unwrap();
    assert_close(&standardizer.deviation()[..1], &[f64::sqrt(2.0) / 3.0], 1e-12, "an indicator's deviation");

    assert_refused(load(info.loader(Loader::new()), OLD_TABLE.replace("job", "work")), &["\"work\"", "checkpoint"]);
    assert_refused(load(info.loader(Loader::new().with_ignored(["job"])), OLD_TABLE), &["\"job\"", "another role"]);
}

#[test]
fn a_codec_of_format_2_reads_and_writes_its_table_as_it_did() {
    let columns = old_columns();
    let numbers = [json!([]), json!([]), json!([{"few": [1.0, 4.0]}, {"few": [0.0, 1.0]}])];
    let coded = Vec::from_iter((1..4).map(|at| json!({"column": columns[at], "numbers": numbers[at - 1]})));
    let info = old_info("codec", json!({"columns": coded}));
    let data = load(info.loader(Loader::new()), OLD_TABLE).unwrap();
    assert_eq!(contents(&data.train).0, OLD_FEATURES);
    let codec: TableCodec = info.codec.unwrap();
    assert_eq!(codec.cells(&OLD_FEATURES[6..12]).unwrap(), ["clerk", "2021-01-01", ""]);
}
