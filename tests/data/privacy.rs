//! Nothing that belongs to one person or a few rows is saved with a model, or generated.

use std::collections::BTreeSet;

use backburn::{
    checkpoint::DataInfo,
    data::{Label, Loader, Role, Split, TableCodec},
};

use crate::{codec::generated_cells, contents, load, load_files, table_of};

const PEOPLE: usize = 40;
const VISITS: usize = 12;

fn full_name(person: usize) -> String {
    let first = ["Ada", "Bela", "Chen", "Dora", "Emil"][person % 5];
    format!("{first} {}", ["Novak", "Okoye", "Perez", "Quist", "Rossi", "Sato", "Tan", "Ueda"][person / 5])
}

fn salary(person: usize) -> usize {
    31_013 + person * person * 1_234
}

/// Twelve visits by each of 40 people, whom the first column tells apart. One person alone has gout.
fn visits(name: &str, identity: fn(usize) -> String) -> String {
    table_of(&format!("{name},salary,finding,weight,outcome"), PEOPLE * VISITS, |row| {
        let person = row / VISITS;
        let finding = if person == 7 { "gout" } else { ["flu", "cold", "none"][person % 3] };
        let outcome = ["home", "ward"][row % 2];
        format!("{},{},{finding},{}.{},{outcome}", identity(person), salary(person), 50 + row * 7 % 41, row % 10)
    })
}

/// All that a classifier's file and a generator's file say about the data, and many generated cells.
fn published(loader: &Loader, text: &str) -> String {
    let mut data = load(loader.clone(), text).unwrap();
    data.standardize_and_embed().unwrap();
    let codec = TableCodec::new(&load(loader.clone().with_label(Label::Apart), text).unwrap()).unwrap();
    let samples = generated_cells(&codec, 300).concat().join(",");
    format!("{} {samples}", serde_json::to_string(&(DataInfo::of(&data), codec)).unwrap())
}

/// The numbers in a text, each as a whole.
fn numbers(text: &str) -> BTreeSet<u64> {
    let words = text.split(|character: char| !character.is_ascii_digit() && character != '.');
    words.filter_map(|word| word.parse().ok()).map(f64::to_bits).collect()
}

#[test]
fn no_person_with_several_rows_is_saved_or_generated() {
    type Identity = fn(usize) -> String;
    let identities: [(&str, Identity); 8] = [
        ("contact", |person| format!("user{person:03}@example.org")),
        ("patient", full_name),
        ("Kunde", full_name),
        ("who", |person| format!("handle{person:02}x")),
        ("wohnt", |person| format!("{} Linden Road", 101 + person)),
        ("reach", |person| format!("+1-202-555-{:04}", 1_000 + 37 * person)),
        ("account_number", |person| (48_213 + 977 * person).to_string()),
        ("Konto", |person| (5_000_721_645 + 1_234_567 * person as u64).to_string()),
    ];
    for (name, identity) in identities {
        let published = published(&Loader::new(), &visits(name, identity));
        for person in 0..PEOPLE {
            assert!(!published.contains(&identity(person)), "{} is published", identity(person));
        }
        assert!(!published.contains("gout") && published.contains("flu"), "{name}");
        let numbers = numbers(&published);
        let is_published = |person: usize| numbers.contains(&(salary(person) as f64).to_bits());
        assert!(!is_published(0) && !is_published(PEOPLE - 1), "{name}");
        // A generated number may hit a real one by chance, but no real one is stored.
        assert!((0..PEOPLE).filter(|&person| is_published(person)).count() <= 1, "{name}");
    }
}

#[test]
fn categorical_keeps_names_and_rare_values() {
    let published = published(&Loader::new().with_categorical(["patient", "finding"]), &visits("patient", full_name));
    assert!(published.contains("Ada Novak") && published.contains("gout"));
}

#[test]
fn coded_categories_still_tell_rows_apart() {
    let data = load(Loader::new(), visits("Kunde", full_name)).unwrap();
    assert!(data.notes.iter().any(|note| note.starts_with("40 categories of \"Kunde\"")), "{:?}", data.notes);
    let indicator = |row: usize| {
        let features = data.test.samples().get(row).unwrap().to_vec();
        features[..PEOPLE].iter().position(|&feature| feature == 1.0).unwrap()
    };
    assert_eq!(BTreeSet::from_iter((0..PEOPLE * VISITS).map(indicator)).len(), PEOPLE);
    assert_eq!(indicator(0), indicator(VISITS - 1));
}

#[test]
fn rare_categories_are_pooled_and_new_ones_join_them() {
    let job = |row: usize| match row {
        0..4 => "astronaut",
        4 => "bishop",
        5..10 => "judge",
        _ => "clerk",
    };
    let train = table_of("job,kind", 60, |row| format!("{},{}", job(row), ["a", "b"][row % 2]));
    let files = [("train", train.as_bytes()), ("test", b"job,kind\nbishop,a\npilot,b\njudge,a\n")];
    let data = load_files(Loader::new(), "train", &files).unwrap();
    assert_eq!(data.feature_names, ["job=clerk", "job=judge", "job=other"]);
    assert_eq!(contents(&data.test).0, [0.0, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 0.0]);
}

#[test]
fn lone_numbers_cannot_be_read_from_fills_or_scales() {
    let text = table_of("bonus,debt,rooms,kind", 200, |row| {
        let bonus = if row == 3 { "7351" } else { "" };
        let rooms = if row == 9 { 37 } else { 1 + row % 4 };
        format!("{bonus},{},{rooms},{}", if row == 5 { 123_457 } else { 0 }, ["a", "b"][row % 2])
    });
    let numbers = numbers(&published(&Loader::new(), &text));
    for secret in [7351.0, 123_457.0, 123_457.0 / 200.0, 37.0] {
        assert!(!numbers.contains(&f64::to_bits(secret)), "{secret} is published");
    }
}

#[test]
fn ordinary_columns_are_not_taken_for_people() {
    let countries = |row: usize| if row.is_multiple_of(2) { "Homeland".into() } else { format!("Land{}", row % 60) };
    let text = table_of("country,account_balance,age_of_driver,product_name,kind", 600, |row| {
        let product = ["Tea", "Coffee", "Cocoa"][row % 3];
        format!("{},{},{},{product},{}", countries(row), row * 7919 % 90_001, 18 + row % 57, ["a", "b"][row % 2])
    });
    let Split { schema, feature_names, notes, .. } = load(Loader::new(), text).unwrap();
    assert!(schema.unwrap().columns.iter().all(|column| column.role != Role::Ignored) && notes.is_empty(), "{notes:?}");
    for name in ["country=Land7", "account_balance", "age_of_driver", "product_name=Cocoa"] {
        assert!(feature_names.contains(&name.to_string()), "{name}");
    }
}
