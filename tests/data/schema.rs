//! Typed columns, and the tables that a plain matrix of numbers would misread.

use backburn::data::{ColumnKind, Label, Loader, Role, Schema, Split};

use crate::{common::assert_refused, contents, load, load_files, table_of};

const ROWS: usize = 30;

/// Row `at` of the clean table, without its label.
fn features(at: usize) -> String {
    format!("{}.5,{}", at * 7 % 11, at % 4 + 1)
}

fn kind(at: usize) -> &'static str {
    ["ash", "elm", "oak"][at / 10]
}

fn table(header: &str, row: impl Fn(usize) -> String) -> String {
    table_of(header, ROWS, row)
}

fn clean() -> String {
    table("width,grade,kind", |at| format!("{},{}", features(at), kind(at)))
}

/// The clean table behind one more column.
fn with_first(name: &str, cell: impl Fn(usize) -> String) -> String {
    table(&format!("{name},width,grade,kind"), |at| format!("{},{},{}", cell(at), features(at), kind(at)))
}

#[track_caller]
fn assert_clean(loader: Loader, text: &str) -> Split {
    let split = load(loader, text).unwrap();
    let values = (0..ROWS).flat_map(|at| [(at * 7 % 11) as f64 + 0.5, (at % 4 + 1) as f64]).collect();
    assert_eq!(contents(&split.train), (values, (0..ROWS).map(kind).collect()), "{text}");
    assert_eq!(contents(&split.test), contents(&split.train));
    split
}

fn with_test(train: &str, test: &str) -> backburn::Result<Split> {
    load_files(Loader::new(), "train", &[("train", train.as_bytes()), ("test", test.as_bytes())])
}

#[test]
fn a_column_named_as_the_label_is_the_label_wherever_it_stands() {
    for name in ["label", "Label", " TARGET ", "class", "y"] {
        assert_clean(
            Loader::new(),
            &table(&format!("{name},width,grade"), |at| format!("{},{}", kind(at), features(at))),
        );
    }
    assert_clean(Loader::new(), &clean().replace("width,grade", "x,y"));
    assert_refused(load(Loader::new(), clean().replace("width,grade", "label,target")), &["\"label\"", "\"target\""]);
}

#[test]
fn an_id_is_no_feature() {
    type Cell = fn(usize) -> String;
    let ids: [(&str, Cell); 5] = [
        ("id", |at| (at + 1).to_string()),
        ("PassengerId", |at| (at * 7919 % 1009).to_string()),
        ("sample", |at| (100 + at).to_string()),
        ("n", |at| (at * 7 % ROWS).to_string()),
        ("name", |at| format!("tree-{at}")),
    ];
    for (name, id) in ids {
        let split = assert_clean(Loader::new(), &with_first(name, id));
        assert_eq!(split.schema.unwrap().columns[0].role, Role::Ignored);
        assert!(split.notes[0].contains(name), "{:?}", split.notes);
    }
    let kept = load(Loader::new().with_numeric(["id"]), with_first("id", ids[0].1)).unwrap();
    assert_eq!(contents(&kept.train).0[..3], [1.0, 0.5, 1.0]);
    assert_clean(Loader::new().with_ignored(["noise"]), &with_first("noise", |at| format!("0.{}", at % 7)));
    assert_refused(load(Loader::new().with_ignored(["nose"]), clean()), &["\"nose\"", "\"width\""]);
}

#[test]
fn a_row_of_totals_is_no_sample() {
    let widths: f64 = (0..ROWS).map(|at| (at * 7 % 11) as f64 + 0.5).sum();
    for title in ["Total", "TOTAL:", "Sum", "Gesamt", "oak"] {
        assert_refused(load(Loader::new(), clean() + &format!("{widths},73,{title}\n")), &["line 32"]);
    }
    assert_refused(load(Loader::new(), clean() + "5.2,2.4,Average\n"), &["line 32", "\"Average\""]);
    assert_clean(Loader::new(), &(clean() + &format!("{widths},73,\n")));
}

#[test]
fn a_row_without_a_label_is_left_out() {
    for mark in ["", "NA", "n/a", "NaN", "?", "null", "#N/A", "\\N", "n.a."] {
        let split = assert_clean(Loader::new(), &(clean() + &format!("1.5,2,{mark}\n2.5,1,{mark}\n")));
        assert!(split.notes[0].contains("2, from line 32"), "{:?}", split.notes);
    }
    let countries = load(Loader::new().with_categorical(["kind"]), clean().replace("oak", "NA")).unwrap();
    assert_eq!(countries.train.class_names(), ["NA", "ash", "elm"]);
}

#[test]
fn codes_that_are_one_number_are_never_merged_silently() {
    for [first, second] in [["1.1", "1.10"], ["7", "007"]] {
        let text = clean().replace("ash", first).replace("elm", second).replace("oak", "2");
        assert_refused(load(Loader::new(), &text), &[&format!("{first:?}"), &format!("{second:?}"), "categorical"]);
        let split = load(Loader::new().with_categorical(["kind"]), &text).unwrap();
        assert_eq!([0, 10, 20].map(|row| contents(&split.test).1[row]), [first, second, "2"]);
    }
}

#[test]
fn true_and_false_are_one_and_zero() {
    let read = |words: [&str; 2]| load(Loader::new(), with_first("open", |at| words[at % 3 % 2].into())).unwrap();
    let numbers = read(["0", "1"]);
    for words in [["False", "True"], ["FALSE", "TRUE"], ["no", "Yes"], ["F", "T"], ["0", "true"]] {
        let split = read(words);
        assert_eq!(contents(&split.train), contents(&numbers.train), "{words:?}");
        assert_eq!(split.schema.unwrap().columns[0].kind, ColumnKind::Boolean);
    }
}

#[test]
fn categories_are_one_hot_and_a_new_one_is_counted() {
    let train = with_first("soil", |at| ["sand", "clay", "loam"][at % 3].into());
    let split = with_test(&train, "soil,width,grade,kind\nloam,1.5,2,ash\npeat,2.5,1,oak\n").unwrap();
    assert_eq!(split.feature_names, ["soil=clay", "soil=loam", "soil=sand", "width", "grade"]);
    assert_eq!(contents(&split.test).0, [0.0, 1.0, 0.0, 1.5, 2.0, 0.0, 0.0, 0.0, 2.5, 1.0]);
    assert!(split.notes[0].contains("category that no training row has") && split.notes[0].contains("1 in \"soil\""));
    assert_eq!(
        split.schema.unwrap().to_string(),
        "label: kind (category)\nfeatures: soil (category of 3), width (number), grade (integer)"
    );

    let grades = load(Loader::new().with_categorical(["grade"]), clean()).unwrap();
    assert_eq!(contents(&grades.train).0[5..10], [7.5, 0.0, 1.0, 0.0, 0.0]);
    let many: String = (0..=Schema::MOST_CATEGORIES).map(|at| format!("c{at},0.5,{}\n", at % 2)).collect();
    let loader = Loader::new().with_header(false).with_categorical([0]);
    assert_refused(load(loader, many), &["line 1001", "limit of 1000"]);
}

#[test]
fn a_missing_number_is_the_training_mean_and_is_flagged() {
    let split = with_test("a,kind\n1,x\n,y\n5,x\nNA,y\n", "a,kind\n100,x\n?,y\n").unwrap();
    assert_eq!(contents(&split.train).0, [1.0, 0.0, 3.0, 1.0, 5.0, 0.0, 3.0, 1.0]);
    assert_eq!(contents(&split.test).0, [100.0, 0.0, 3.0, 1.0]);
    assert!(split.notes[0].starts_with("2 missing cells") && split.notes[1].contains("test set, 1 missing"));
}

#[test]
fn held_out_rows_do_not_reach_the_fill() {
    let text = with_first("age", |at| if at % 2 == 0 { String::new() } else { format!("{}.25", at * at) });
    let split = load_files(Loader::new(), "train", &[("train", text.as_bytes())]).unwrap();
    let known: Vec<f64> = contents(&split.train).0.chunks(4).filter(|row| row[1] == 0.0).map(|row| row[0]).collect();
    assert!(known.len() < ROWS / 2);
    // The ages have a deviation of some hundreds, so their mean is rounded to a whole number.
    assert_eq!(split.schema.unwrap().columns[0].fill, Some((known.iter().sum::<f64>() / known.len() as f64).round()));
}

#[test]
fn rounding_noise_is_not_scaled_up() {
    let train = with_first("gain", |at| ["0.3", "0.30000004"][at % 2].into());
    let mut split = with_test(&train, &with_first("gain", |_| "0.31".into())).unwrap();
    split.standardize().unwrap();
    assert!((contents(&split.test).0[0] - 0.01).abs() < 1e-6);
}

#[test]
fn a_header_behind_a_hash_is_a_header() {
    for text in [format!("# {}", clean().replace(',', " ")), format!("# {}", clean()), format!("#{}", clean())] {
        assert_clean(Loader::new().with_label(Label::Column("kind".into())), &text);
    }
}

#[test]
fn a_header_of_numbers_is_a_header() {
    for header in ["400,410,kind", "2019,2020,class"] {
        let split = assert_clean(Loader::new(), &clean().replace("width,grade,kind", header));
        assert_eq!(split.feature_names, header.split(',').take(2).collect::<Vec<_>>());
    }
    assert_refused(load(Loader::new(), clean().replace("width,grade", "0,1")), &["line 1 may be a header"]);
    let levels = table("2018,2019,2021,kind", |at| format!("{0}.5,{0}.25,{0}.75,{1}", 2000 + at * 7 % 31, kind(at)));
    assert_refused(load(Loader::new(), levels.replace("kind", "oak")), &["line 1 may be a header", "whole numbers"]);
}

#[test]
fn targets_are_scaled_by_the_training_rows() {
    let loader = Loader::new().with_regression(true).with_label(Label::Columns(vec!["price".into(), "rent".into()]));
    let mut split = load(loader.clone(), "price,a,rent\n1000,0.5,1\n3000,0.25,5\n,0.75,1\n").unwrap();
    split.standardize().unwrap();
    let targets: Vec<f64> = split.train.targets().unwrap().iter().flat_map(|row| row.to_vec()).collect();
    assert_eq!((targets, split.target_names), (vec![-1.0, -1.0, 1.0, 1.0], vec!["price".into(), "rent".into()]));
    assert_refused(load(loader, "price,a,rent\n1,2,3\nlow,2,3\n"), &["line 3", "\"low\""]);
}

#[test]
fn every_row_is_in_one_fold() {
    let text = with_first("at", |at| format!("{at}.5"));
    let fold = |index: usize| load_files(Loader::new().with_fold(index, 5), "train", &[("train", text.as_bytes())]);
    let mut held = Vec::new();
    for split in (0..5).map(|index| fold(index).unwrap()) {
        let (values, kinds) = contents(&split.test);
        assert_eq!((kinds, split.train.labels().len()), (vec!["ash", "ash", "elm", "elm", "oak", "oak"], 24));
        held.extend(values.iter().step_by(3).map(|&at| at as usize));
    }
    held.sort_unstable();
    assert_eq!(held, Vec::from_iter(0..ROWS));
    assert_refused(fold(5), &["fold", "5"]);
}

fn regression() -> Loader {
    Loader::new().with_regression(true)
}

#[test]
fn a_titled_row_of_statistics_is_refused_wherever_labels_count() {
    let (header, rows) = ("name,a,price\n", table("", |at| format!("tree-{at},{}", features(at))));
    let whole = format!("{header}{rows}");
    for text in [
        format!("{whole}Average,5.2,2.4\n"),
        format!("{header}TOTAL:,7,73\n{rows}"),
        format!("{whole}Subtotal,1,2\n{rows}"),
    ] {
        assert_refused(load(regression(), &text), &["no sample"]);
        let files = [("train", whole.as_bytes()), ("test", text.as_bytes())];
        assert_refused(load_files(regression(), "train", &files), &["test", "no sample"]);
    }
    let graded = with_first("quality", |at| ["average", "good"][at % 2].into());
    assert!(with_test(&graded, "quality,width,grade,kind\naverage,1.5,2,ash\n").is_ok());
}

#[test]
fn a_target_is_no_id_and_has_the_tables_decimal_mark() {
    let text = table("a,price,id", |at| format!("{},{at}", features(at)));
    assert_eq!(load(regression(), text).unwrap().target_names, ["price"]);
    assert_refused(load(regression(), "a,price\n1,\"1,234\"\n2,980\n"), &["\"1,234\"", "thousands"]);
}

#[test]
fn no_row_is_lost_to_a_hash_or_a_quote() {
    let hashed = table("id,kind,a,b", |at| format!("#{at},{},0.5,{}", kind(at), if at % 2 == 0 { "" } else { "1.5" }));
    let split = load(Loader::new().with_label(Label::Column("kind".into())), hashed + "# a comment\n").unwrap();
    assert_eq!(split.train.labels().len(), ROWS);

    let named = |name: fn(usize) -> String| with_first("name", name);
    let stray = named(|at| format!("tree-{at}")).replace("tree-3,", "\"tree-3,").replace("tree-6,", "tree-6\",");
    assert_refused(load(Loader::new(), stray), &["line 5", "stray quote"]);
    assert_clean(Loader::new(), &named(|at| format!("\"tall, old,\ntree {at}\"")));
    assert_clean(
        Loader::new(),
        &table("width,grade,note,kind", |at| format!("{},\"tall; {at}\",{}", features(at), kind(at))),
    );
}

#[test]
fn a_test_file_has_a_header_if_it_has_the_training_names_and_not_its_values() {
    let split =
        with_test("soil,fenced,kind\nclay,yes,ash\nclay,no,ash\nsand,no,oak\n", "sand,yes,oak\nclay,no,ash\n").unwrap();
    assert_eq!(contents(&split.test), (vec![0.0, 1.0, 1.0, 1.0, 0.0, 0.0], vec!["oak", "ash"]));
    let years = clean().replace("width,grade", "2019,2020");
    let split = with_test(&years, "2020.0,2019.0,kind\n1,2,ash\n").unwrap();
    assert_eq!(contents(&split.test).0, [2.0, 1.0]);
    let unnamed = table("", |at| format!("{},{}", features(at), kind(at)));
    assert_refused(with_test(&unnamed, "id,width,kind\n1,2.5,ash\n"), &["\"id\"", "no header"]);
}

#[test]
fn a_label_in_two_cases_is_refused_however_often() {
    assert_refused(load(Loader::new(), clean().replace("ash", "True").replace("elm", "TRUE")), &["misspelling"]);
}
