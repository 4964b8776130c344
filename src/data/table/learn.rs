//! Reading a training table in three passes: for its kinds and labels, for what its training rows hold, and for its values.

use super::{
    census::Census,
    encode::{Block, Encoder},
    header::Hints,
    layout::Table,
    study::{Destination, Study},
};
use crate::data::{
    Cause, Options, Role,
    part::{self, Labels, Part, Reading},
    source::Source,
};

pub fn learn(source: Source, options: &Options) -> Result<Reading, Cause> {
    let hints = Hints { header: options.header, label: &options.label, names: Vec::new(), categories: None };
    let mut table = Table::open(source, options.separator, &hints)?;
    let mut census = Census::take(&mut table, options)?;
    let labels = census.classes.take().map(Labels::Names);
    let classes = labels.as_ref().map(|labels| labels.class_names(options)).transpose()?;

    let labelled = census.is_labelled.iter().filter(|&&is_labelled| is_labelled).count();
    let division =
        options.divides().then(|| part::divide(options, labelled, labels.as_ref(), classes.as_deref())).transpose()?;
    let held = division.as_ref().map_or(&[][..], |[_, held]| &held[..]);
    let destinations = destinations(&census.is_labelled, held);

    let study = Study::make(&mut table, &mut census, &destinations, options.schema.is_some())?;
    let Census { schema, mut notes, .. } = census;
    if schema.having(Role::Feature).next().is_none() {
        let remedy =
            if notes.is_empty() { "name what separates its cells with `separator`".into() } else { notes.join("; ") };
        return Err(format!("it has no column besides the label to learn from; {remedy}"));
    }

    let width = schema.width();
    let is_large = labelled.saturating_mul(width) > options.exact_values;
    let is_single = study.is_single_exact || (study.is_single_enough && is_large);
    let mut train = Block::new(labelled - held.len(), width, is_single, options)?;
    let mut test = Block::new(held.len(), width, is_single, options)?;
    let positions = |role: Role| schema.having(role).map(|(position, _)| position);
    let targets = positions(Role::Label).filter(|_| options.is_regression);
    let mut encoder = Encoder::new(&schema, positions(Role::Feature), targets).with_spreads(&study.spreads);
    table.each_row(|index, row| {
        match destinations.get(index).ok_or("it changed while it was read")? {
            Destination::Train => train.push(encoder.encode(row)),
            Destination::Test => test.push(encoder.encode(row)),
            Destination::Unlabelled => {}
        }
        Ok(())
    })?;
    let encoded = encoder.finish(table.layout.separator)?;
    notes.extend(encoded.notes);
    let labels = labels.or(encoded.targets);

    let part = |block: Block, rows: Option<&Vec<usize>>| -> Result<Part, Cause> {
        let labels = match (&labels, rows) {
            (Some(labels), Some(rows)) => Some(labels.select(rows)?),
            _ => labels.clone(),
        };
        Ok(Part { samples: block.finish()?, labels, classes: classes.clone() })
    };
    let first = part(train, division.as_ref().map(|[kept, _]| kept))?;
    let second = division.as_ref().map(|[_, held]| part(test, Some(held))).transpose()?;
    Ok(Reading { schema: Some(schema), notes, is_divided: second.is_some(), ..Reading::new(first, second) })
}

/// `held` counts only the labelled rows, and is in ascending order.
fn destinations(is_labelled: &[bool], held: &[usize]) -> Vec<Destination> {
    let mut destinations = vec![Destination::Unlabelled; is_labelled.len()];
    let mut held = held.iter().peekable();
    let labelled = destinations.iter_mut().zip(is_labelled).filter(|&(_, &is_labelled)| is_labelled);
    for (index, (destination, _)) in labelled.enumerate() {
        *destination = if held.next_if_eq(&&index).is_some() { Destination::Test } else { Destination::Train };
    }
    destinations
}
