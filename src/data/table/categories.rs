//! Which of a column's categories are saved by name, which as codes, and which are pooled.

use std::collections::BTreeMap;

use crate::data::{
    Column, cell,
    privacy::{self, CROWD},
};

/// The name of the category that stands for all rare ones.
const POOL: &str = "other";
/// R's mark for a missing value, which is also the code of North America and of Namibia.
const NA: &str = "NA";

#[derive(Default)]
struct Holders {
    rows: usize,
    /// Up to [`CROWD`] different people.
    people: Vec<u64>,
}

/// The categories of a column's training rows.
#[derive(Default)]
pub struct Categories(BTreeMap<String, Holders>);

/// How much of its categories a column may save.
#[derive(Clone, Copy, PartialEq)]
pub enum Disclosure {
    /// Every name, since the user has asked for it.
    All,
    /// The names that are common.
    Common,
    /// No name, since they may be people.
    Codes,
}

impl Categories {
    /// Notes a cell of this person's, and returns the number of categories so far.
    pub fn note(&mut self, cell: &str, person: u64) -> usize {
        let holders = self.0.entry(if cell == NA { NA.into() } else { cell::category(cell) }).or_default();
        holders.rows += 1;
        if holders.people.len() < CROWD && !holders.people.contains(&person) {
            holders.people.push(person);
        }
        self.0.len()
    }

    /// `NA` is a name among other short codes in capitals, or where missing cells are spelled in another way.
    fn is_na_a_name(&self) -> bool {
        let is_code =
            |name: &String| (2..=5).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_uppercase());
        self.0.contains_key("") || self.0.keys().all(is_code)
    }

    /// Gives the column its categories, and returns how many it has pooled.
    pub fn assign(mut self, column: &mut Column, disclosure: Disclosure) -> usize {
        if self.0.contains_key(NA) && !self.is_na_a_name() {
            let holders = self.0.remove(NA).unwrap_or_default();
            self.0.insert(String::new(), holders);
        } else if column.missing == NA {
            column.missing.clear();
        }
        let common = privacy::common_rows(self.0.values().map(|holders| holders.rows).sum());
        let (mut codes, mut names) = (Vec::new(), Vec::new());
        let mut pooled = 0;
        for (name, holders) in self.0 {
            if disclosure == Disclosure::All || name.is_empty() {
                names.push(name);
            } else if holders.rows < common {
                pooled += 1;
            } else if disclosure == Disclosure::Codes || holders.people.len() < common {
                codes.push(privacy::code(&column.name, &name));
            } else {
                names.push(name);
            }
        }
        // In the order of their names, codes would give those away.
        codes.sort_unstable();
        codes.dedup();
        column.codes = (!codes.is_empty()).then_some(codes.len());
        column.categories = [codes, names].concat();
        if pooled > 0 {
            let existing = column.categories.iter().position(|name| name.eq_ignore_ascii_case(POOL));
            column.pool = Some(existing.unwrap_or(column.categories.len()));
            if existing.is_none() {
                column.categories.push(POOL.into());
            }
        }
        pooled
    }
}
