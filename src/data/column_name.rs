//! What a column's name suggests about its values. The values themselves decide whether it is so.

use super::cell::normal_form;

const ID_WORDS: &str = "id uuid guid uid pid";
const ID_NAMES: &str = "index idx row rowid key no nr";
/// These end the names of ids, but also those of counts and grades.
const SERIAL_WORDS: &str = "number num no nr code key ref reference serial order record sample case entry item obs \
    observation instance ticket invoice transaction index idx row";
const PERSON_WORDS: &str = "surname forename firstname lastname fullname nickname username login email mail address \
    addr street phone telephone tel mobile fax account acct iban ssn passport licence license plate card mrn ip person \
    patient customer client user employee member student subject participant passenger guest owner author doctor \
    physician driver applicant respondent contact holder donor tenant buyer seller";
/// Before `name`, these words make it a person's name.
const NAME_PARTS: &str = "first last middle full given family maiden sur nick display legal";
const AXIS_WORDS: &str = "date datetime timestamp time t x year yr quarter month week day hour minute second period \
    step epoch age dob";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Meaning {
    /// A person, or a way to reach one: `name`, `email`, `account_number`, `patient_id`, or just `id`.
    Person,
    /// The id of something else: `store_id`.
    Id,
    /// Perhaps an id: `ticket`, `order_number`.
    Serial,
    /// Time or another axis, along which rising numbers are measurements: `year`, `step`.
    Axis,
    #[default]
    Unknown,
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// The words of a name in lower case, whether it is written as `user_id`, `User ID` or `userId`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for character in normal_form(name).chars() {
        if follows_lowercase && character.is_uppercase() {
            spaced.push(' ');
        }
        follows_lowercase = character.is_lowercase();
        spaced.push(if character.is_alphabetic() { character } else { ' ' });
    }
    spaced.to_lowercase().split_whitespace().map(String::from).collect()
}

/// Whether the name says that the column holds ids, and no quantities.
pub fn is_named_as_id(name: &str) -> bool {
    let words = words(name);
    // With digits, `NO2` and `row3` are names of measurements.
    let is_id_name = is_among(&words.concat(), ID_NAMES) && !name.contains(char::is_numeric);
    is_id_name || words.iter().any(|word| is_among(word, ID_WORDS))
}

pub fn meaning(name: &str) -> Meaning {
    let mut words = words(name);
    // `age_of_driver` is an age, and `income_per_person` an income.
    if let Some(preposition) = words.iter().skip(1).position(|word| is_among(word, "of per to by")) {
        words.truncate(preposition + 1);
    }
    // The last word says what a column is, as in `account_balance`. In `account_number`, the one before it does.
    let subject = words.iter().rposition(|word| !is_among(word, ID_WORDS) && !is_among(word, SERIAL_WORDS));
    let names_person = subject.is_some_and(|at| match (words[at].as_str(), words[..at].last()) {
        ("name", Some(before)) => is_among(before, NAME_PARTS) || is_among(before, PERSON_WORDS),
        ("name", None) => true,
        // `Street` is as often the kind of a road.
        ("street", None) => false,
        (word, _) => is_among(word, PERSON_WORDS) || is_among(word.strip_suffix("id").unwrap_or(""), PERSON_WORDS),
    });
    if names_person || (words.len() == 1 && is_among(&words[0], ID_WORDS)) {
        Meaning::Person
    } else if is_named_as_id(name) && !subject.is_some_and(|at| is_among(&words[at], AXIS_WORDS)) {
        Meaning::Id
    } else if words.iter().any(|word| is_among(word, AXIS_WORDS)) {
        Meaning::Axis
    } else if words.last().is_some_and(|word| is_among(word, SERIAL_WORDS)) {
        Meaning::Serial
    } else {
        Meaning::Unknown
    }
}
