//! What one pass over a column shows, and what kind of column follows from that.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use super::{amounts::AmountProfile, dates::DateProfile, decimal::ColumnMarks, layout::Cells};
use crate::data::{
    Cause, Column, ColumnKind, DateOrder, Role, Schema, cell,
    column_name::{Meaning, meaning},
    privacy::CROWD,
};

/// Up to so many different texts are few enough to be categories, whatever their number of rows.
pub const FEW_CATEGORIES: usize = 20;
/// The bit of [`Profile::truth_pairs`] for a text that says neither true nor false.
const OTHER_TEXT: u8 = 0x80;

/// Stands for a cell where only its equality with others matters.
pub fn fingerprint(cell: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(cell)
}

/// The plain numbers of a column.
#[derive(Default)]
pub struct Numbers {
    pub count: usize,
    pub has_fractions: bool,
    pub least: f64,
    pub most: f64,
    /// The whole numbers that end in 00, as rounded quantities do and codes seldom.
    pub round: usize,
    /// Whether some number is no larger than the one before it.
    pub has_fallen: bool,
    last: f64,
    sum: f64,
    squares: f64,
}

impl Numbers {
    fn note(&mut self, number: f64) {
        let is_first = self.count == 0;
        self.least = if is_first { number } else { self.least.min(number) };
        self.most = if is_first { number } else { self.most.max(number) };
        self.has_fallen |= !is_first && number <= self.last;
        self.has_fractions |= number.fract() != 0.0;
        self.round += usize::from(!self.has_fractions && number as i64 % 100 == 0);
        self.count += 1;
        self.last = number;
        self.sum += number;
        self.squares += number * number;
    }

    /// Whether they are all the whole numbers of a range, in any order, as far as their mean and variance tell.
    pub fn fill_a_range(&self) -> bool {
        let count = self.count as f64;
        let mean = self.sum / count;
        let variance = self.squares / count - mean.powi(2);
        self.most - self.least + 1.0 == count
            && mean == (self.least + self.most) / 2.0
            && (12.0 * variance / (count * count - 1.0) - 1.0).abs() < 1e-6
    }
}

/// The cells of a column that are neither missing nor plain numbers, and how many of them have each shape.
#[derive(Default)]
pub struct Texts {
    pub count: usize,
    /// Those that are e-mail or web addresses.
    pub web_addresses: usize,
    /// Those with seven digits or more, as phone and account numbers have, or that start like a street address.
    pub contact_details: usize,
    /// Those of two to five capitalised words.
    pub full_names: usize,
    /// The number of bytes in the longest.
    pub longest: usize,
    /// The first text, with its place.
    first: Option<String>,
    /// Up to three different texts.
    examples: Vec<String>,
}

impl Texts {
    fn note(&mut self, row: &Cells<'_>, column: usize) {
        let text = row.get(column);
        self.count += 1;
        self.longest = self.longest.max(text.len());
        self.first.get_or_insert_with(|| row.quote(column));
        if self.examples.len() < 3 && !self.examples.iter().any(|example| example == text) {
            self.examples.push(text.into());
        }
        let is_email = text.split_once('@').is_some_and(|(_, host)| host.contains('.') && !host.contains(' '));
        self.web_addresses += usize::from(is_email || text.contains("://"));

        let words = text.split_whitespace().count();
        let capitalised = text.split_whitespace().filter(|word| word.starts_with(char::is_uppercase)).count();
        let digits = text.bytes().filter(u8::is_ascii_digit).count();
        let is_street = digits > 0 && words >= 3 && capitalised >= 2;
        self.contact_details += usize::from(digits >= 7 || is_street);
        self.full_names += usize::from(digits == 0 && (2..=5).contains(&words) && capitalised >= 2);
    }
}

#[derive(Default)]
pub struct Profile {
    pub meaning: Meaning,
    pub numbers: Numbers,
    pub texts: Texts,
    pub marks: ColumnMarks,
    /// The rows of each different cell, by its fingerprint. It stops at one more than the limit of categories.
    pub distinct: HashMap<u64, usize>,
    dates: DateProfile,
    amounts: AmountProfile,
    /// A bit for each pair of words for true and false that occurs, and [`OTHER_TEXT`].
    truth_pairs: u8,
    /// The first spelling of false and of true.
    truths: [Option<String>; 2],
    /// The first spelling of a missing cell.
    missing: Option<String>,
}

impl Profile {
    pub fn new(name: &str) -> Self {
        Self { meaning: meaning(name), ..Self::default() }
    }

    pub fn note(&mut self, row: &Cells<'_>, column: usize) {
        let cell = row.get(column);
        if let Some(number) = cell::number(cell) {
            self.numbers.note(number);
            self.marks.note(cell);
            // Only its name tells the date 20240131 from a number.
            if self.meaning == Meaning::Axis {
                self.dates.note(row, column);
            }
            if self.numbers.has_fractions && self.texts.count == 0 {
                return;
            }
        } else if cell::is_missing(cell) {
            if self.missing.is_none() && cell::category(cell).is_empty() {
                self.missing = Some(cell.into());
            }
            return;
        } else {
            self.texts.note(row, column);
            self.dates.note(row, column);
            self.amounts.note(row, column);
            let truth = cell::truth(cell);
            self.truth_pairs |= truth.map_or(OTHER_TEXT, |(_, pair)| 1 << pair);
            if let Some((is_true, _)) = truth {
                self.truths[usize::from(is_true)].get_or_insert_with(|| cell.into());
            }
        }
        let key = fingerprint(cell);
        if let Some(rows) = self.distinct.get_mut(&key) {
            *rows += 1;
        } else if self.distinct.len() <= Schema::MOST_CATEGORIES {
            self.distinct.insert(key, 1);
        }
    }

    /// The cells that are not missing.
    pub fn filled(&self) -> usize {
        self.numbers.count + self.texts.count
    }

    /// The rows of the most frequent value.
    pub fn most_rows(&self) -> usize {
        self.distinct.values().copied().max().unwrap_or(0)
    }

    fn holds_amounts(&self) -> bool {
        self.amounts.holds_amounts(self.numbers.least != 0.0 || self.numbers.most != 0.0)
    }

    pub fn kind(&self) -> ColumnKind {
        let Numbers { has_fractions, least, most, .. } = self.numbers;
        let has_one_pair = self.truth_pairs.is_power_of_two() && self.truth_pairs != OTHER_TEXT;
        let holds_codes = matches!(self.meaning, Meaning::Person | Meaning::Id);
        match self.texts.count {
            _ if self.dates.holds_dates() && 2 * self.dates.dates > self.filled() => ColumnKind::Date,
            0 if has_fractions => ColumnKind::Number,
            0 => ColumnKind::Integer,
            _ if has_one_pair && !has_fractions && least >= 0.0 && most <= 1.0 => ColumnKind::Boolean,
            _ if self.holds_amounts() && !holds_codes => ColumnKind::Number,
            _ => ColumnKind::Category,
        }
    }

    /// A column of this kind, with the spellings that its cells use.
    pub fn column(
        &self,
        name: &str,
        kind: ColumnKind,
        order: Option<DateOrder>,
        separator: u8,
    ) -> Result<Column, Cause> {
        let mut column = Column::new(name, kind, Role::Feature);
        column.missing = self.missing.clone().unwrap_or_default();
        match kind {
            ColumnKind::Date => column.date = Some(self.dates.format(order)?),
            ColumnKind::Number if self.holds_amounts() => column.amount = self.amounts.format(separator)?,
            ColumnKind::Number if self.texts.count > 0 => return Err(self.stray_text()),
            ColumnKind::Boolean => {
                let spelling = |at: usize| self.truths[at].clone().unwrap_or_else(|| at.to_string());
                column.truths = Some([spelling(0), spelling(1)]);
            }
            _ => {}
        }
        Ok(column)
    }

    /// Whether this column of text is really one of numbers, some of which are mistyped or have different units.
    pub fn holds_faulty_numbers(&self) -> bool {
        let (numbers, texts, amounts) = (self.numbers.count, self.texts.count, self.amounts.amounts);
        let is_many = self.distinct.len() > FEW_CATEGORIES;
        let is_mostly_numeric = numbers >= texts || (is_many && 2 * (numbers + amounts) > self.filled());
        // Codes such as `A/5 21171` stand among whole numbers in many spellings, and a grade such as `3+` in many rows.
        let are_codes = self.texts.examples.len() > 2 && 20 * texts >= self.filled() && 2 * amounts < texts;
        let are_grades = !is_many && texts >= CROWD * self.texts.examples.len() && 20 * texts >= self.filled();
        let is_named_as_code = matches!(self.meaning, Meaning::Person | Meaning::Id | Meaning::Serial);
        is_mostly_numeric && (self.numbers.has_fractions || !(are_codes || are_grades || is_named_as_code))
    }

    /// The error for a column of numbers that has a text among them.
    pub fn stray_text(&self) -> Cause {
        let has_units = self.amounts.amounts > self.numbers.count;
        let (cell, fault) = match &self.amounts.misfit {
            Some(misfit) if has_units => (misfit.as_str(), "not a number in the unit and the notation of the others"),
            _ => (self.texts.first.as_deref().unwrap_or_default(), "not a number"),
        };
        format!("{cell}, which is {fault}; mend it, or give the column to `categorical` or `ignore`")
    }

    /// Whether its last number is the sum of the others. It is `None` if the column cannot tell.
    pub fn ends_in_total(&self) -> Option<bool> {
        let Numbers { count, last, sum, .. } = self.numbers;
        let can_tell = self.texts.count == 0 && count > 5 && last != 0.0;
        can_tell.then(|| (sum - 2.0 * last).abs() <= 1e-3 * last.abs())
    }
}
