//! Whether a table's first row is its header.

use std::collections::HashSet;

use super::rows::Row;
use crate::data::{
    Cause, Label,
    cell::{self, fold, is_missing, is_number},
    label::is_label_name,
};

/// What is known of a table before it is read.
pub struct Hints<'a> {
    pub header: Option<bool>,
    pub label: &'a Label,
    /// Names that its columns should have, folded.
    pub names: Vec<String>,
    /// The categories of the training table, folded, if there is one.
    pub categories: Option<&'a HashSet<String>>,
}

/// A header may hold numbers, as years, wavelengths or pandas' default names, and a row of data may hold none. So the
/// first row is compared with the next ones. `label_recurs` looks for a cell in a column of all other rows.
pub fn is_header(
    first: &Row,
    rest: &[Row],
    width: usize,
    hints: &Hints<'_>,
    label_recurs: impl FnOnce(usize) -> Result<bool, Cause>,
) -> Result<bool, Cause> {
    let folded: HashSet<String> = first.cells().map(fold).collect();
    let is_named = |name: &String| !is_number(name) && folded.contains(&fold(name));
    if hints.label.given().iter().any(is_named) || has_names(first, rest, &hints.names) {
        return Ok(true);
    }
    let below = |column: usize| rest.iter().map(move |row| row.cell(column)).filter(|cell| !is_missing(cell));
    let is_word = |column: &usize| !is_number(first.cell(*column)) && !is_missing(first.cell(*column));
    let words: Vec<usize> = (0..width).filter(is_word).collect();
    let is_known =
        |cell: &str| hints.categories.is_some_and(|known| known.contains(&fold(cell)) || cell::truth(cell).is_some());
    let recurs = |&&at: &&usize| is_known(first.cell(at)) || below(at).any(|cell| cell == first.cell(at));
    let recurring = words.iter().filter(recurs).count();
    let numbers: Vec<(usize, f64)> = (0..width).filter_map(|at| Some((at, cell::number(first.cell(at))?))).collect();
    let heads_numbers = |&column: &usize| below(column).next().is_some() && below(column).all(is_number);
    if numbers.is_empty() {
        return Ok(words.iter().any(heads_numbers) || 2 * recurring < words.len().max(1));
    }

    let label = hints.label.positions(&vec![String::new(); width])?.first().copied();
    let recurs = label.map(label_recurs).transpose()?.unwrap_or(false);
    let label_is_new_word = !recurs && label.is_some_and(|column| is_word(&column));
    // Numbers in a header, such as years, form a series. The label's name need not continue it.
    let series: Vec<(usize, f64)> = numbers.iter().copied().filter(|&(column, _)| Some(column) != label).collect();
    let steps: Vec<f64> = series.windows(2).map(|pair| pair[1].1 - pair[0].1).collect();
    let is_ordered = !steps.is_empty() && steps.iter().all(|step| step * steps[0] > 0.0);
    let is_apart = |&&(column, number): &&(usize, f64)| {
        let others = || below(column).filter_map(cell::number);
        let (least, most) = (others().fold(f64::INFINITY, f64::min), others().fold(f64::NEG_INFINITY, f64::max));
        number < least - (most - least) || number > most + (most - least)
    };
    let stands_apart = rest.len() >= 5 && 2 * series.iter().filter(is_apart).count() > series.len();
    let counts = numbers.len() > 2 && numbers.iter().zip(0..).all(|(&(_, number), count)| number == f64::from(count));
    let is_even = series.len() >= 5 && is_ordered && steps.iter().all(|step| (step / steps[0] - 1.0).abs() < 1e-3);

    let is_whole_over_fractions = |&(column, _): &(usize, f64)| {
        let fractions = below(column).filter_map(cell::number).filter(|number| number.fract() != 0.0).count();
        !first.cell(column).contains(['.', ',']) && 5 * fractions > 4 * rest.len().max(5)
    };

    let unclear = |reason: String| {
        Err(format!("line {} may be a header or data, since {reason}; say which with `header`", first.line))
    };
    if (is_ordered && stands_apart && recurring == 0)
        || (!recurs && (counts || words.iter().any(heads_numbers)))
        || (label_is_new_word && (is_even || label.is_some_and(|column| is_label_name(first.cell(column)))))
    {
        Ok(true)
    } else if counts || (is_even && !rest.iter().any(|row| rises_evenly(row, &series))) {
        unclear("its numbers go in even steps".into())
    } else if is_ordered && series.len() >= 3 && series.iter().all(is_whole_over_fractions) {
        unclear("it has whole numbers in order, over columns of fractions".into())
    } else if label_is_new_word && rest.len() >= 10 {
        unclear(format!("its label {:?} is in no other line", first.cell(label.unwrap_or(0))))
    } else {
        Ok(false)
    }
}

/// Whether the row holds most of the names. Where these are numbers, rows of data may hold them too.
fn has_names(first: &Row, rest: &[Row], names: &[String]) -> bool {
    let holds_most = |row: &Row| {
        let cells: HashSet<String> = row.cells().map(fold).collect();
        2 * names.iter().filter(|name| cells.contains(*name)).count() > names.len()
    };
    let begins_with_all = || first.cells().map(fold).take(names.len()).eq(names.iter().cloned());
    holds_most(first)
        && (!names.iter().all(|name| is_number(name)) || begins_with_all() || !rest.iter().take(5).any(holds_most))
}

fn rises_evenly(row: &Row, series: &[(usize, f64)]) -> bool {
    let values: Vec<f64> = series.iter().filter_map(|&(column, _)| cell::number(row.cell(column))).collect();
    values.windows(3).all(|three| (three[0] + three[2] - 2.0 * three[1]).abs() <= 1e-3 * (three[1] - three[0]).abs())
}
