//! Dates, amounts, ids and codes.

use std::f64::consts::TAU;

use backburn::data::{ColumnKind, DateOrder, Loader, Role, Split};

use crate::{
    common::{assert_close, assert_refused},
    load, load_files, table_of,
};

/// 1 March 2021 is so many days after 1970 began: 51 years with 13 leap days, January and February.
const FIRST_OF_MARCH: f64 = (51 * 365 + 13 + 31 + 28) as f64;

const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// A table of 28 rows whose first column has this name and these cells.
fn table(name: &str, cell: impl Fn(usize) -> String) -> String {
    table_of(&format!("{name},noise,kind"), 28, |row| {
        format!("\"{}\",0.{},{}", cell(row), row % 7, ["a", "b"][row % 2])
    })
}

fn first_feature(data: &Split) -> Vec<f64> {
    data.test.samples().iter().map(|row| row.to_vec()[0]).collect()
}

#[test]
fn a_date_is_the_same_day_in_any_spelling() {
    let spellings: [fn(usize) -> String; 22] = [
        |day| format!("2021-03-{day:02}"),
        |day| format!("2021/3/{day}"),
        |day| format!("202103{day:02}"),
        |day| format!("{day:02}.03.2021"),
        |day| format!("{day}/3/21"),
        |day| format!("3/{day}/2021"),
        |day| format!("{day} March 2021"),
        |day| format!("{day:02}-Mar-21"),
        |day| format!("Mar {day}, 2021"),
        |day| format!("2021-03-{day:02}T00:00:00Z"),
        |day| format!("2021-03-{day:02} 00:00:00 CEST"),
        |day| format!("202103{day:02}T000000"),
        |day| format!("2021-Mar-{day:02}"),
        |day| format!("{day:02}MAR2021"),
        |day| format!("{day:02}/Mar/2021"),
        |day| format!("{day}. March 2021"),
        |day| format!("2021年3月{day}日"),
        |day| format!("March {day}{}, 2021", ["th", "st", "nd", "rd"].get(day % 20).unwrap_or(&"th")),
        |day| format!("{}, {day} March 2021", WEEKDAYS[day % 7]),
        |day| format!("{}, {day} Mar 2021 00:00:00 GMT", &WEEKDAYS[day % 7][..3]),
        |day| format!("{} {day}/3/2021", &WEEKDAYS[day % 7][..3]),
        |day| format!("{} Mar {day:2} 00:00:00 2021", &WEEKDAYS[day % 7][..3]),
    ];
    for spell in spellings {
        let data = load(Loader::new(), table("date", |row| spell(row + 1))).unwrap();
        assert_eq!(
            first_feature(&data),
            Vec::from_iter((0..28).map(|row| FIRST_OF_MARCH + f64::from(row))),
            "{}",
            spell(1)
        );
        assert_eq!(data.schema.unwrap().columns[0].kind, ColumnKind::Date);
    }
}

#[test]
fn times_and_months_are_read() {
    let first = |cell: fn(usize) -> String| first_feature(&load(Loader::new(), table("when", cell)).unwrap())[3];
    let found = [
        first(|row| format!("2021-03-01 18:{:02}:00+01:00", 2 * row)),
        first(|row| format!("1 Mar 2021 6:{:02} PM", 2 * row)),
        first(|row| format!("18:{:02}", 2 * row)) + FIRST_OF_MARCH,
    ];
    assert_close(&found.map(|days| 24.0 * (days - FIRST_OF_MARCH)), &[18.1; 3], 1e-6, "the hours");
    assert_eq!(first(|row| format!("{}-03", 2018 + row)), FIRST_OF_MARCH);
    assert_eq!(first(|row| format!("Mar-{}", 18 + row)), FIRST_OF_MARCH);
    for cells in [["Mon 18:30", "Tue 18:30"], ["Jan-5", "Feb-5"]] {
        let data = load(Loader::new(), table("when", |row| cells[row % 2].into())).unwrap();
        assert_eq!(data.schema.unwrap().columns[0].kind, ColumnKind::Category, "{cells:?}");
    }
}

#[test]
fn a_network_sees_the_cycles_that_the_dates_go_round() {
    let data = load(Loader::new(), table("day", |row| format!("2021-03-{:02}", row + 1))).unwrap();
    assert_eq!(data.feature_names[..3], ["day", "day: week sin 1", "day: week cos 1"]);
    assert_eq!(data.train.d_input(), 1 + 6 + 1);
    for (row, features) in data.train.samples().iter().enumerate() {
        let angle = TAU * (FIRST_OF_MARCH + row as f64) / 7.0;
        assert_close(&features.to_vec()[1..3], &[angle.sin(), angle.cos()], 1e-3, "the week");
    }
    let years = load(Loader::new(), table("at", |row| format!("{}-03-01 {:02}:00", 2000 + row, row % 24))).unwrap();
    assert!(["at: year cos 2", "at: day sin 3"].iter().all(|name| years.feature_names.contains(&name.to_string())));
}

#[test]
fn day_and_month_are_never_guessed() {
    let unclear = table("date", |row| format!("{:02}/03/2021", 1 + row % 12));
    assert_refused(load(Loader::new(), &unclear), &["line 2", "01/03/2021", "--dates day-first"]);
    let first = |order: DateOrder| first_feature(&load(Loader::new().with_date_order(order), &unclear).unwrap())[0];
    assert_eq!([DateOrder::DayFirst, DateOrder::MonthFirst].map(first), [FIRST_OF_MARCH, FIRST_OF_MARCH - 57.0]);
    let mixed = unclear.replacen("02/03", "13/03", 1).replacen("04/03", "03/14", 1);
    assert_refused(load(Loader::new(), mixed), &["13/03/2021", "03/14/2021", "one order"]);

    // A test file follows the order of the training file, if that has one.
    let with_test = |train: String| {
        load_files(Loader::new(), "train", &[("train", train.as_bytes()), ("test", unclear.as_bytes())])
    };
    assert_eq!(first_feature(&with_test(unclear.replacen("02/03", "13/03", 1)).unwrap())[0], FIRST_OF_MARCH);
    assert_refused(with_test(table("date", |row| format!("2021-03-{:02}", row + 1))), &["test", "--dates"]);
}

#[test]
fn amounts_of_one_unit_are_numbers() {
    type Spelling = fn(usize) -> String;
    let spellings: [(Spelling, f64); 10] = [
        (|row| format!("USD {row}"), 3.0),
        (|row| format!("${row},200.50"), 3200.5),
        (|row| format!("${row},200"), 3200.0),
        (|row| format!("{row}.200,50 €"), 3200.5),
        (|row| format!("-£{row}.5"), -3.5),
        (|row| format!("(${row})"), -3.0),
        (|row| format!("{row}.25 kg"), 3.25),
        (|row| format!("{row}%"), 3.0),
        (|row| format!("{row} year{}", if row == 1 { "" } else { "s" }), 3.0),
        (|row| format!("{row},000,000"), 3e6),
    ];
    for (spell, third) in spellings {
        let data = load(Loader::new(), table("amount", |row| spell(row + 1))).unwrap();
        assert_eq!(first_feature(&data)[2], third, "{}", spell(3));
    }
    let prices = load(Loader::new().with_regression(true), "a,price\n1.5,$10\n2.5,\"$1,200\"\n").unwrap();
    assert_eq!(prices.train.targets().unwrap().get(1).unwrap().to_vec(), [1200.0]);
}

#[test]
fn a_test_file_may_separate_thousands_where_that_has_one_reading() {
    let train = table("price", |row| format!("{}.5", 990 + row));
    let test = b"price,noise,kind\n\"2,701.82\",0.5,a\n1 234,0.5,a\n980.5,0.5,a\n";
    let data = load_files(Loader::new(), "train", &[("train", train.as_bytes()), ("test", test)]).unwrap();
    assert_eq!(first_feature(&data), [2701.82, 1234.0, 980.5]);
}

#[test]
fn the_decimal_mark_of_other_columns_tells_what_separates_thousands() {
    let english = table("count", |row| if row == 0 { "980".into() } else { format!("{row},{}00", row % 2) });
    let german =
        english.replace("\",", "\";").replace(",a", ";a").replace(",b", ";b").replace("count,noise,", "count;noise;");
    let german: String = german
        .chars()
        .map(|mark| {
            if mark == ',' {
                '.'
            } else if mark == '.' {
                ','
            } else {
                mark
            }
        })
        .collect();
    for text in [&english, &german] {
        let data = load(Loader::new(), text).unwrap();
        assert_eq!(first_feature(&data)[..3], [980.0, 1100.0, 2000.0]);
        assert!(data.notes.iter().any(|note| note.contains("separate thousands in \"count\"")), "{:?}", data.notes);
    }
    assert_refused(load(Loader::new(), english.replace("5,100", "5,1")), &["one decimal mark"]);
}

#[test]
fn another_unit_is_refused() {
    let weights = table("weight", |row| format!("{} kg", 40 + row));
    assert_refused(load(Loader::new(), weights.replace("45 kg", "45 lb")), &["line 7", "\"45 lb\"", "unit"]);
    let files = [("train", weights.as_bytes()), ("test", b"weight,noise,kind\n7,0.5,a\n7 lb,0.5,a\n")];
    assert_refused(load_files(Loader::new(), "train", &files), &["line 3", "not a number in kg"]);
}

#[test]
fn a_column_is_an_id_by_its_name_and_its_values_together() {
    let role = |name: &str, cell: fn(usize) -> String| {
        load(Loader::new(), table(name, cell)).unwrap().schema.unwrap().columns[0].role
    };
    assert_eq!(role("year", |row| (1800 + row).to_string()), Role::Feature);
    assert_eq!(role("day", |row| (1 + row).to_string()), Role::Feature);
    assert_eq!(role("height", |row| (150 + row * row).to_string()), Role::Feature);
    assert_eq!(role("grade_number", |row| (row % 4).to_string()), Role::Feature);
    assert_eq!(role("line", |row| (1 + row).to_string()), Role::Ignored);
    assert_eq!(role("order_number", |row| (700 + 3 * row).to_string()), Role::Ignored);
    assert_eq!(role("batch", |row| format!("P{row:03}")), Role::Ignored);
    let ticket =
        |row: usize| format!("{}{}", if row.is_multiple_of(4) { "QX " } else { "" }, 10_007 + row * 7919 % 80_000);
    assert_eq!(role("boarding", ticket), Role::Ignored);
}

#[test]
fn a_grade_among_whole_numbers_makes_them_categories() {
    let data = load(Loader::new(), table("children", |row| ["0", "1", "2", "3+"][row % 4].into())).unwrap();
    assert_eq!(data.feature_names[..4], ["children=0", "children=1", "children=2", "children=3+"]);
}

#[test]
fn one_error_lists_all_columns_at_fault() {
    let clean = table_of("a,b,when,kind", 28, |row| format!("{row}.5,{row}.25,2021-03-{:02},{}", row + 1, row % 2));
    let faulty = clean.replacen("3.5", "3.5x", 1).replacen("7.25", "seven", 1).replacen("03-20", "02-30", 1);
    let parts = ["3 of its columns", "line 5, column 1", "line 9, column 2", "line 21, column 3", "not a date"];
    assert_refused(load(Loader::new(), &faulty), &parts);
    let with_test =
        |test: &str| load_files(Loader::new(), "train", &[("train", clean.as_bytes()), ("test", test.as_bytes())]);
    assert_refused(with_test(&faulty), &parts);
    assert_refused(with_test(&clean.replace("a,b,when", "a,c,then")), &["\"b\" or \"when\""]);
}
