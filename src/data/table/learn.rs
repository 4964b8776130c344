//! Reading a training table in three passes: for its kinds and labels, for what its training rows hold, and for its values.

use std::collections::BTreeSet;

use super::{
    cell,
    encode::{Block, Encoder, category},
    header::Hints,
    labels,
    layout::Table,
    profile::{Profile, Verdict, is_named_as_id},
    summary::Summaries,
};
use crate::data::{
    Cause, Column, ColumnKind, Label, Options, Role, Schema,
    label::find_all,
    part::{self, Labels, Part, Reading, are_classes},
    source::Source,
};

/// f32 keeps a column if that rounds its values by less than this share of their range.
const ROUNDING: f64 = 1e-5;

/// Where a row goes.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Train,
    Test,
    Unlabelled,
}

pub fn learn(source: Source, options: &Options) -> Result<Reading, Cause> {
    let mut table = Table::open(
        source,
        &Hints { header: options.header, label: &options.label, names: Vec::new(), categories: None },
    )?;
    let Census { mut schema, labels, mut fates, mut notes } = Census::take(&mut table, options)?;
    let classes = labels.as_ref().map(|labels| labels.class_names(options)).transpose()?;

    let labelled = fates.iter().filter(|&&fate| fate == Fate::Train).count();
    let division =
        options.divides().then(|| part::divide(options, labelled, labels.as_ref(), classes.as_deref())).transpose()?;
    let mut held = division.iter().flat_map(|[_, held]| held).peekable();
    for (index, fate) in fates.iter_mut().filter(|fate| **fate == Fate::Train).enumerate() {
        *fate = if held.next_if_eq(&&index).is_some() { Fate::Test } else { Fate::Train };
    }

    let precision = study(&mut table, &mut schema, &fates)?;
    let (width, count) = (schema.width(), |wanted: Fate| fates.iter().filter(|&&fate| fate == wanted).count());
    let is_single =
        precision.is_exact || (precision.is_enough && labelled.saturating_mul(width) > options.exact_values);
    let block = |fate: Fate| Block::new(count(fate).saturating_mul(width), is_single, options);
    let (mut train, mut test) = (block(Fate::Train)?, block(Fate::Test)?);
    let positions = |role: Role| schema.having(role).map(|(position, _)| position);
    let targets = positions(Role::Label).filter(|_| options.is_regression).collect();
    let mut encoder = Encoder::new(&schema, positions(Role::Feature), targets);
    table.each_row(|index, row| {
        match fates.get(index).ok_or("it changed while it was read")? {
            Fate::Train => train.push(encoder.encode(row)?),
            Fate::Test => test.push(encoder.encode(row)?),
            Fate::Unlabelled => {}
        }
        Ok(())
    })?;
    notes.extend(encoder.finish(table.layout.delimiter)?);

    let part = |block: Block, rows: Option<&Vec<usize>>| -> Result<Part, Cause> {
        let labels =
            labels.as_ref().map(|all| rows.map_or_else(|| Ok(all.clone()), |rows| all.select(rows))).transpose()?;
        Ok(Part { samples: block.finish(width)?, labels, classes: classes.clone() })
    };
    let first = part(train, division.as_ref().map(|[kept, _]| kept))?;
    let second = division.as_ref().map(|[_, held]| part(test, Some(held))).transpose()?;
    Ok(Reading { schema: Some(schema), notes, is_divided: second.is_some(), ..Reading::new(first, second) })
}

/// What the first pass finds.
struct Census {
    schema: Schema,
    labels: Option<Labels>,
    fates: Vec<Fate>,
    notes: Vec<String>,
}

impl Census {
    fn take(table: &mut Table, options: &Options) -> Result<Self, Cause> {
        let layout = table.layout.clone();
        let ignored = find_all("column to ignore", &options.ignored, &layout.names)?;
        let categorical = find_all("categorical column", &options.categorical, &layout.names)?;
        let numeric = find_all("numeric column", &options.numeric, &layout.names)?;
        let label_columns = label_columns(table, options, &ignored)?;
        let are_codes = label_columns.iter().any(|column| categorical.contains(column));
        let classes = Vec::from_iter(are_codes.then(|| "NA".to_string()));

        let mut reader = labels::Reader::new(label_columns.clone(), options.is_regression);
        let (mut profiles, mut last_line) = (Vec::from_iter(layout.names.iter().map(|name| Profile::new(name))), 0);
        let mut summaries = Summaries::default();
        let rows = table.each_row(|index, row| {
            if reader.read(index, row, &classes)? {
                profiles.iter_mut().enumerate().for_each(|(column, profile)| profile.note(row, column));
                summaries.note(row, layout.names.len());
                last_line = row.line();
            }
            Ok(())
        })?;
        let mut fates = vec![Fate::Train; rows];
        reader.unlabelled.iter().for_each(|&(index, _)| fates[index] = Fate::Unlabelled);
        let mut notes = Vec::from_iter(reader.note());
        let labels = reader.finish(are_codes)?;
        summaries.check(|_, column| categorical.contains(&column) || label_columns.contains(&column))?;
        let totals: Vec<bool> = profiles.iter().filter_map(Profile::ends_in_total).collect();
        if 2 * totals.iter().filter(|&&is_total| is_total).count() > totals.len() {
            return Err(format!("line {last_line} holds the sums of the rows above it; remove it"));
        }

        let is_given = |at: &usize, list: &[usize]| list.binary_search(at).is_ok();
        let is_alone = layout.names.len() <= 1 + label_columns.len() + ignored.len();
        let mut columns = Vec::new();
        for (at, (name, profile)) in layout.names.iter().zip(&profiles).enumerate() {
            let (kind, role) = match profile.kind() {
                kind if is_given(&at, &label_columns) => {
                    (if options.is_regression { kind } else { ColumnKind::Category }, Role::Label)
                }
                kind if is_given(&at, &ignored) => (kind, Role::Ignored),
                _ if is_given(&at, &categorical) => (ColumnKind::Category, Role::Feature),
                ColumnKind::Category if is_given(&at, &numeric) => (ColumnKind::Number, Role::Feature),
                kind if is_given(&at, &numeric) => (kind, Role::Feature),
                kind if at == 0 && layout.has_index() => (kind, Role::Ignored),
                _ => match profile.judge(is_alone)? {
                    Verdict::Feature(kind) => (kind, Role::Feature),
                    Verdict::Ignored(kind, reason) => {
                        let title = Column::new(name, kind, Role::Ignored).title(at);
                        notes.push(format!(
                            "{title:?} is ignored, since {reason} (`numeric` or `categorical` keeps it)"
                        ));
                        (kind, Role::Ignored)
                    }
                },
            };
            columns.push(Column::new(name, kind, role));
        }
        let schema = Schema { columns };
        if schema.having(Role::Feature).next().is_none() {
            let remedy =
                if notes.is_empty() { "separate cells by commas, semicolons or tabs".into() } else { notes.join("; ") };
            return Err(format!("it has no column besides the label to learn from; {remedy}"));
        }
        Ok(Self { schema, labels, fates, notes })
    }
}

fn label_columns(table: &mut Table, options: &Options, ignored: &[usize]) -> Result<Vec<usize>, Cause> {
    let names = table.layout.names.clone();
    // The last column, where that is the label, is the last one that is not ignored. An id may be a class, but no quantity.
    let is_no_target =
        |at: usize| options.is_regression && options.label == Label::Inferred && is_named_as_id(&names[at]);
    let end = if options.label.given().is_empty() {
        (0..names.len()).rfind(|at| !ignored.contains(at) && !is_no_target(*at)).unwrap_or(0) + 1
    } else {
        names.len()
    };
    let columns = options.label.positions(&names[..end])?;
    if let Some(&both) = columns.iter().find(|column| ignored.contains(column)) {
        return Err(format!("its column {} ({:?}) is both the label and ignored", both + 1, names[both]));
    }
    if columns.len() > 1 && !options.is_regression {
        return Err(format!("{} label columns are given, but only regression takes more than one", columns.len()));
    }
    if options.label != Label::Optional {
        return Ok(columns);
    }
    let mut numbers = Vec::new();
    table.each_row(|_, row| {
        numbers.push(cell::number(row.get(columns[0])));
        Ok(())
    })?;
    Ok(if names.len() > 1 && are_classes(&numbers) { columns } else { Vec::new() })
}

/// How f32 would keep the features.
struct Precision {
    is_exact: bool,
    is_enough: bool,
}

/// Gives each feature its categories, or its fill, from the training rows alone.
fn study(table: &mut Table, schema: &mut Schema, fates: &[Fate]) -> Result<Precision, Cause> {
    #[derive(Default)]
    struct Seen {
        categories: BTreeSet<String>,
        sum: f64,
        count: usize,
        extremes: Option<[f64; 2]>,
        rounding: f64,
    }
    let mut all = Vec::from_iter(schema.having(Role::Feature).map(|(at, column)| (at, column.kind, Seen::default())));
    table.each_row(|index, row| {
        let is_training = fates.get(index) == Some(&Fate::Train);
        for (at, kind, seen) in &mut all {
            if *kind == ColumnKind::Category {
                seen.categories.extend(is_training.then(|| category(row.get(*at))));
                if seen.categories.len() > Schema::MOST_CATEGORIES {
                    return Err(format!(
                        "{}, which is one more than the limit of {} categories",
                        row.quote(*at),
                        Schema::MOST_CATEGORIES
                    ));
                }
            } else if let Some(value) = cell::value(row.get(*at)) {
                let [least, most] = seen.extremes.unwrap_or([value; 2]);
                seen.extremes = Some([least.min(value), most.max(value)]);
                seen.rounding = seen.rounding.max((f64::from(value as f32) - value).abs());
                (seen.sum, seen.count) =
                    if is_training { (seen.sum + value, seen.count + 1) } else { (seen.sum, seen.count) };
            }
        }
        Ok(())
    })?;
    let (rows, mut precision) =
        (fates.iter().filter(|&&fate| fate == Fate::Train).count(), Precision { is_exact: true, is_enough: true });
    for (at, kind, seen) in all {
        let (column, [least, most]) = (&mut schema.columns[at], seen.extremes.unwrap_or_default());
        column.categories = seen.categories.into_iter().collect();
        if kind != ColumnKind::Category {
            (column.fill, column.is_flagged) = (Some(seen.sum / seen.count.max(1) as f64), seen.count < rows);
        }
        precision.is_exact &= seen.rounding == 0.0 && !column.is_flagged;
        precision.is_enough &=
            seen.rounding.is_finite() && (least == most || seen.rounding <= ROUNDING * (most - least));
    }
    Ok(precision)
}
