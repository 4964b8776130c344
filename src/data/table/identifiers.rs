//! Telling ids and personal details from features, by a column's name and its values together.

use super::profile::{FEW_CATEGORIES, Numbers, Profile};
use crate::data::{ColumnKind, Schema, column_name::Meaning};

/// It takes so many rows to tell a counter from a measurement.
const COUNTED_ROWS: usize = 20;
/// It takes so many different values for the shape of a column's texts to suggest people.
const SEVERAL: usize = 8;
/// Texts no longer than this, such as `NY` or `A1`, name nobody.
const SHORT_TEXT: usize = 3;

/// What a column is good for, if the user has said nothing about it.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    Feature(ColumnKind),
    /// A feature whose categories may be people, so that codes are saved in place of their names.
    Coded,
    /// It tells rows or people apart, for the given reason.
    Identifier(&'static str),
    Empty,
}

const PERSONAL: Usage = Usage::Identifier("it may identify people");
const ID: Usage = Usage::Identifier("it is an id or free text");

/// `is_alone` says that the table has no other feature.
pub fn usage(profile: &Profile, is_alone: bool) -> Usage {
    match profile.kind() {
        _ if profile.filled() == 0 => Usage::Empty,
        ColumnKind::Integer => of_whole_numbers(profile, is_alone),
        ColumnKind::Category => of_categories(profile),
        kind => Usage::Feature(kind),
    }
}

fn of_whole_numbers(profile: &Profile, is_alone: bool) -> Usage {
    let Numbers { count, least, most, round, has_fallen, .. } = profile.numbers;
    let distinct = profile.distinct.len();
    let is_long = count >= COUNTED_ROWS;
    let is_unique = is_long && profile.most_rows() == 1;
    let is_row_number = is_long && (0.0..=1.0).contains(&least) && profile.numbers.fill_a_range();
    // Codes have a fixed number of digits, give or take a leading zero, and are not round.
    let are_codes = |digits: i32| least >= 10f64.powi(digits - 1) && most < 100.0 * least && 2 * round < count;
    let has_one_length = least.log10().floor() == most.log10().floor();
    let are_repeated = distinct > 2 && 2 * distinct <= count.min(Schema::MOST_CATEGORIES * 2);
    let is_unix_time = [1e9, 1e12].iter().any(|&unit| least >= 0.9 * unit && most < 2.2 * unit);
    // As numbers, these would lose their last digits, and different ones would become equal.
    let is_inexact = most.max(-least) >= 2f64.powi(53);
    match profile.meaning {
        Meaning::Person if distinct > 2 || are_codes(5) => of_categories(profile),
        _ if is_inexact && distinct < SEVERAL && 2 * distinct <= count => Usage::Feature(ColumnKind::Category),
        Meaning::Axis => Usage::Feature(ColumnKind::Integer),
        // Long numbers that do not repeat may as well be quantities, and only rounded statistics of those are saved.
        _ if are_codes(9) && has_one_length && are_repeated && !is_unix_time => PERSONAL,
        _ if is_inexact && are_repeated => of_categories(profile),
        _ if is_alone => Usage::Feature(ColumnKind::Integer),
        _ if is_row_number => Usage::Identifier("it counts the rows"),
        Meaning::Id => of_categories(profile),
        Meaning::Serial if is_unique && (!has_fallen || profile.numbers.fill_a_range()) => ID,
        Meaning::Serial if are_codes(5) && distinct > FEW_CATEGORIES => ID,
        _ => Usage::Feature(ColumnKind::Integer),
    }
}

fn of_categories(profile: &Profile) -> Usage {
    let (filled, distinct, texts) = (profile.filled(), profile.distinct.len(), &profile.texts);
    let is_many = distinct > FEW_CATEGORIES;
    let is_named = matches!(profile.meaning, Meaning::Person | Meaning::Id);
    let holds_contacts = distinct >= SEVERAL && 2 * texts.contact_details > filled;
    if 2 * texts.web_addresses > filled || (is_many && (profile.meaning == Meaning::Person || holds_contacts)) {
        return PERSONAL;
    }
    if (is_many && 2 * distinct > filled) || (is_named && distinct == filled) {
        return ID;
    }
    if distinct > Schema::MOST_CATEGORIES {
        return Usage::Identifier("it has over 1,000 categories");
    }
    let is_short = texts.longest <= SHORT_TEXT && profile.numbers.most < 1000.0;
    let names_people = profile.meaning == Meaning::Person && texts.count > 0;
    let holds_full_names = distinct >= SEVERAL && 10 * texts.full_names >= 9 * filled;
    // Among many real categories, such as countries, some are large. Among many people, none is.
    let is_even = is_many && SEVERAL * profile.most_rows() < filled;
    if names_people || (!is_short && (is_named || holds_contacts || holds_full_names || is_even)) {
        Usage::Coded
    } else {
        Usage::Feature(ColumnKind::Category)
    }
}

/// The column that says whose row each one is, in a table with several rows for each person. Where there is a choice,
/// it is the one with the fewest people, which protects them best.
pub fn person_column(profiles: &[Profile], usages: &[Usage], is_label: impl Fn(usize) -> bool) -> Option<usize> {
    let rank = |at: usize| {
        let profile = &profiles[at];
        let likelihood = match usages[at] {
            usage if usage == PERSONAL => 0,
            Usage::Identifier(_) => 1,
            Usage::Coded => 2,
            _ => return None,
        };
        (profile.distinct.len() >= SEVERAL && profile.most_rows() > 1).then_some((
            likelihood,
            profile.distinct.len(),
            at,
        ))
    };
    (0..profiles.len()).filter(|&at| !is_label(at)).filter_map(rank).min().map(|(.., at)| at)
}
