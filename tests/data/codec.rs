use std::collections::BTreeSet;

use backburn::{
    batch::Samples,
    data::{Label, Loader, Split, TableCodec},
};

use crate::{
    common::{self, assert_refused, uniform, values},
    load, table_of,
};

fn claims() -> Split {
    let row = |row: usize| {
        let (amount, age) =
            (if row.is_multiple_of(3) { 0.0 } else { (row * row % 997) as f64 / 4.0 }, 20 + row * 7 % 50);
        let age = if row.is_multiple_of(10) { String::new() } else { age.to_string() };
        format!("{amount},2020,{},{age},{},{}\n", ["east", "west", "=x"][row % 3], ["yes", "no"][row % 2], row % 4 * 5)
    };
    let text = "amount,year,region,age,smokes,children\n".to_string() + &(0..400).map(row).collect::<String>();
    load(Loader::new().with_label(Label::Apart), text).unwrap()
}

fn rows(samples: &Samples) -> Vec<Vec<f64>> {
    samples.iter().map(|sample| sample.to_vec()).collect()
}

#[test]
fn coding_loses_only_the_extremes_and_gives_about_unit_deviation() {
    let table = claims();
    let codec = TableCodec::new(&table).unwrap();
    let coded = codec.encode(table.train.samples(), 0).unwrap();
    let (decoded, real) = (rows(&codec.decode(&coded).unwrap()), rows(table.train.samples()));
    let mut amounts: Vec<f64> = real.iter().map(|row| row[0]).collect();
    amounts.sort_by(f64::total_cmp);
    for (decoded, real) in decoded.iter().zip(&real) {
        assert_eq!(decoded[1..], real[1..]);
        // The greatest amounts are those of a few rows, and come back as a lower one.
        assert!(
            decoded[0] == real[0] || (real[0] > amounts[390] && decoded[0] < real[0]),
            "{real:?} became {decoded:?}"
        );
    }
    // 1 for amount, 1 for year, 3 for region, 1 + 2 for age, 2 for smokes and 4 for children.
    assert_eq!(coded.width(), 14);
    let spread = backburn::batch::Standardizer::per_feature(&coded);
    common::assert_close(&[0, 5].map(|number| spread.deviation()[number]), &[1.0; 2], 0.1, "the deviations");
}

/// The rows that numbers of all sizes decode to.
pub fn generated_cells(codec: &TableCodec, count: usize) -> Vec<Vec<String>> {
    // The width of a code is the only one that decodes.
    let decodes = |width: &usize| codec.decode(&Samples::new(vec![0.0; *width], &[*width]).unwrap()).is_ok();
    let width = (1..1000).find(decodes).unwrap();
    let wild = values(uniform::<common::B, 1>([width * count], 0))
        .into_iter()
        .map(|value| 1e3f64.powf(value.abs() * 2.0 - 1.0) * value);
    let decoded = codec.decode(&Samples::new::<f64>(wild.collect(), &[width]).unwrap()).unwrap();
    rows(&decoded).iter().map(|row| codec.cells(row).unwrap()).collect()
}

#[test]
fn generated_rows_have_the_spellings_of_the_file() {
    let text = table_of("arrive,price,member,region,room", 280, |row| {
        let (member, region) = (["No", "Yes"][row % 2], ["EU", "NA", "APAC"][row % 3]);
        let room = ["single", "double", "?"][row / 100];
        format!("{:02}.03.2021 {:02}:00,USD {},{member},{region},{room}", 1 + row % 28, row % 23, 100 + row)
    });
    let table = load(Loader::new().with_label(Label::Apart), text).unwrap();
    assert!(table.feature_names.contains(&"region=NA".to_string()));
    let cells = generated_cells(&TableCodec::new(&table).unwrap(), 200);
    let distinct = |column: usize| Vec::from_iter(BTreeSet::from_iter(cells.iter().map(|row| row[column].as_str())));
    assert_eq!(
        [distinct(2), distinct(3), distinct(4)],
        [vec!["No", "Yes"], vec!["APAC", "EU", "NA"], vec!["?", "double", "single"]]
    );
    for row in &cells {
        assert!(row[0].len() == 16 && &row[0][2..11] == ".03.2021 " && row[0].ends_with(":00"), "{row:?}");
        assert!((101..379).contains(&row[1].strip_prefix("USD ").unwrap().parse::<u16>().unwrap()), "{row:?}");
    }
    assert!(distinct(0).len() > 20);
}

#[test]
fn any_numbers_decode_to_rows_that_the_table_could_hold() {
    let mut table = claims();
    let codec = TableCodec::new(&table).unwrap();
    assert_eq!(codec.header(), ["amount", "year", "region", "age", "smokes", "children"]);
    for cells in generated_cells(&codec, 500) {
        let [amount, year, region, age, smokes, children] = &Vec::from_iter(cells.iter().map(String::as_str))[..]
        else {
            panic!()
        };
        assert!(
            (0.0..250.0).contains(&amount.parse::<f64>().unwrap()) && amount.split('.').nth(1).unwrap_or("").len() <= 2
        );
        assert!(*year == "2020" && ["east", "west", "=x"].contains(region) && ["yes", "no"].contains(smokes));
        assert!(age.is_empty() || (20..70).contains(&age.parse::<u8>().unwrap()), "{age}");
        assert!(["0", "5", "10", "15"].contains(children));
    }
    assert_refused(codec.cells(&[0.0; 8]), &["[8]", "[9]"]);
    table.standardize().unwrap();
    assert_refused(TableCodec::new(&table), &["standardised"]);
}
