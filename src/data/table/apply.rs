//! Reading a table whose columns must be those of a training table: a test set, or rows to predict from.

use std::collections::HashSet;

use super::{
    dates::DateProfile,
    encode::{Block, Encoder},
    fault,
    header::Hints,
    labels,
    layout::Table,
    summary::Summaries,
};
use crate::data::{
    Cause, Label, Options, Role, Schema,
    cell::{self, fold},
    matching::{Expected, Match},
    part::{Labels, Part, Reading},
    source::Source,
};

pub fn apply(source: Source, options: &Options, expected: &Expected<'_>) -> Result<Reading, Cause> {
    let names: Vec<String> = expected.column_names().map(fold).collect();
    let categories: Option<HashSet<String>> = expected.schema.map(|schema| {
        let of_features = schema.columns.iter().flat_map(|column| &column.categories);
        of_features.chain(expected.classes).map(|name| fold(name)).collect()
    });
    // Rows to predict from may have no label, and those of a test set have it where the training rows do.
    let label = match expected.schema.and_then(|schema| schema.having(Role::Label).next()) {
        _ if !expected.has_labels => Label::None,
        Some((position, _)) if names.is_empty() => Label::Column(position.to_string()),
        _ => Label::Last,
    };
    let hints = Hints { header: options.header, label: &label, names, categories: categories.as_ref() };
    let mut table = Table::open(source, options.separator, &hints)?;
    // Predictions must line up with the rows of the file.
    table.keeps_empty_rows = !expected.has_labels;
    let layout = table.layout.clone();
    let Match { schema, features, labels, kept } = expected.find(&layout.names, layout.has_index(), &options.label)?;
    let mut schema = schema.into_owned();
    let rows = settle_date_orders(&mut table, &mut schema, &features, options)?;

    let is_single = expected.is_single && rows.saturating_mul(schema.width()) > options.exact_values;
    let mut block = Block::new(rows, schema.width(), is_single, options)?;
    let targets = if options.is_regression { labels.clone() } else { Vec::new() };
    let mut encoder = Encoder::new(&schema, features, targets);
    let mut reader = labels::Reader::new(labels, options.is_regression);
    let mut summaries = Summaries::default();
    let mut carried: Vec<(String, Vec<String>)> = kept.iter().map(|(_, name)| (name.clone(), Vec::new())).collect();
    table.each_row(|_, row| {
        if reader.read(row, expected.classes)? {
            summaries.note(row, layout.names.len());
            block.push(encoder.encode(row));
            for ((at, _), (_, cells)) in kept.iter().zip(&mut carried) {
                cells.push(row.get(*at).into());
            }
        }
        Ok(())
    })?;
    // A row of totals that is only predicted for spoils no score.
    summaries.check(|title, _| !expected.has_labels || categories.iter().any(|known| known.contains(title)))?;
    let mut notes = Vec::from_iter(reader.note());
    let classes = reader.into_test_classes(expected.classes, &mut notes)?;
    let encoded = encoder.finish(layout.separator)?;
    notes.extend(encoded.notes);
    let part = Part { samples: block.finish()?, labels: classes.map(Labels::Names).or(encoded.targets), classes: None };
    Ok(Reading { notes, kept: carried, ..Reading::new(part, None) })
}

/// Gives each column of dates the order of day and month that this file's cells decide on, or else that of the options
/// or of the training table. Returns the number of rows.
fn settle_date_orders(
    table: &mut Table,
    schema: &mut Schema,
    positions: &[usize],
    options: &Options,
) -> Result<usize, Cause> {
    let features = schema.columns.iter_mut().filter(|column| column.role == Role::Feature).zip(positions);
    let mut dates: Vec<_> =
        features.filter_map(|(column, &at)| Some((column.date.as_mut()?, at, DateProfile::default()))).collect();
    let rows = table.each_row(|_, row| {
        for (_, at, profile) in &mut dates {
            if !cell::is_missing(row.get(*at)) {
                profile.note(row, *at);
            }
        }
        Ok(())
    })?;
    let mut faults = Vec::new();
    for (format, _, profile) in dates {
        match profile.order(options.date_order.or(format.order)) {
            Ok(order) => format.order = order,
            Err(fault) => faults.push(fault),
        }
    }
    fault::all(faults).map(|()| rows)
}
