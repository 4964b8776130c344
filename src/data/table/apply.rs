//! Reading a table whose columns must be those of a training table: a test set, or rows to predict from.

use super::{
    encode::{Block, Encoder},
    header::Hints,
    labels,
    layout::Table,
    summary::Summaries,
};
use crate::data::{
    Cause, Label, Options, Role,
    label::fold,
    matching::{Expected, Match},
    part::{Part, Reading},
    source::Source,
};

pub fn apply(source: Source, options: &Options, expected: &Expected<'_>) -> Result<Reading, Cause> {
    let names: Vec<String> = expected.column_names().map(fold).collect();
    let categories = expected.schema.map(|schema| {
        schema
            .columns
            .iter()
            .flat_map(|column| &column.categories)
            .chain(expected.classes)
            .map(|name| fold(name))
            .collect()
    });
    // Rows to predict from may have no label, and those of a test set have it where the training rows do.
    let saved = expected.schema.and_then(|schema| schema.having(Role::Label).next());
    let label = match saved {
        _ if !expected.has_labels => Label::None,
        Some((position, _)) if names.is_empty() => Label::Column(position.to_string()),
        _ => Label::Last,
    };
    let mut table =
        Table::open(source, &Hints { header: options.header, label: &label, names, categories: categories.as_ref() })?;
    let layout = table.layout.clone();
    let Match { schema, features, labels, kept } = expected.find(&layout.names, layout.has_index(), &options.label)?;

    let (rows, width) = (table.each_row(|_, _| Ok(()))?, schema.width());
    let values = rows.saturating_mul(width);
    let mut block = Block::new(values, values > options.exact_values && expected.is_single, options)?;
    let targets = if options.is_regression { labels.clone() } else { Vec::new() };
    let mut encoder = Encoder::new(&schema, features, targets);
    let (mut reader, mut summaries) = (labels::Reader::new(labels, options.is_regression), Summaries::default());
    let mut carried: Vec<(String, Vec<String>)> = kept.iter().map(|(_, name)| (name.clone(), Vec::new())).collect();
    table.each_row(|index, row| {
        if reader.read(index, row, expected.classes)? {
            summaries.note(row, layout.names.len());
            block.push(encoder.encode(row)?);
            kept.iter().zip(&mut carried).for_each(|((at, _), (_, cells))| cells.push(row.get(*at).into()));
        }
        Ok(())
    })?;
    // A row that is only predicted for spoils no score.
    summaries.check(|title, _| !expected.has_labels || categories.iter().any(|known| known.contains(title)))?;
    let notes = reader.note().into_iter().chain(encoder.finish(layout.delimiter)?).collect();
    // A test label is compared with the training labels, which tell what it is.
    let labels = reader.finish(true)?;
    let part = Part { samples: block.finish(width)?, labels, classes: None };
    Ok(Reading { notes, kept: carried, ..Reading::new(part, None) })
}
