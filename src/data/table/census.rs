//! The first pass over a training table, which finds its labels, and the kind and the role of each column.

use super::{
    fault,
    identifiers::{Usage, person_column, usage},
    labels,
    layout::{Layout, Table},
    profile::Profile,
    summary::Summaries,
};
use crate::data::{
    Cause, Column, ColumnKind, Label, Options, Role, Schema,
    cell::{self, fold, listing},
    column_name::is_named_as_id,
    label::find_all,
    part::{Names, are_classes},
    schema::amount::AmountFormat,
    source::check_memory,
};

/// About what the passes over a table keep for each column, and for each row beside its features.
const COLUMN_BYTES: u64 = 1024;
const ROW_BYTES: u64 = 48;

pub struct Census {
    /// Unless it is a saved one, it lacks the categories and the fills.
    pub schema: Schema,
    /// The class of each row that has one.
    pub classes: Option<Names>,
    /// For each row, whether it has its labels.
    pub is_labelled: Vec<bool>,
    /// The columns whose categories the user wants as they are.
    pub categorical: Vec<usize>,
    /// The columns whose categories may be people.
    pub coded: Vec<usize>,
    /// The column that says whose row each one is.
    pub person: Option<usize>,
    pub notes: Vec<String>,
}

/// The positions of the columns that the options name, each list in ascending order.
struct Given {
    labels: Vec<usize>,
    ignored: Vec<usize>,
    categorical: Vec<usize>,
    numeric: Vec<usize>,
}

fn has(positions: &[usize], at: usize) -> bool {
    positions.binary_search(&at).is_ok()
}

impl Census {
    pub fn take(table: &mut Table, options: &Options) -> Result<Self, Cause> {
        let layout = table.layout.clone();
        let width = layout.names.len();
        check_memory(&format!("reading its {width} columns takes"), width as u64 * COLUMN_BYTES)?;
        let ignored = find_all("column to ignore", &options.ignored, &layout.names)?;
        let given = Given {
            categorical: find_all("categorical column", &options.categorical, &layout.names)?,
            numeric: find_all("numeric column", &options.numeric, &layout.names)?,
            labels: label_columns(table, options, &ignored)?,
            ignored,
        };
        let labels_are_codes = given.labels.iter().any(|&at| has(&given.categorical, at));
        let known_classes = Vec::from_iter(labels_are_codes.then(|| "NA".to_string()));

        let mut reader = labels::Reader::new(given.labels.clone(), options.is_regression);
        let mut profiles: Vec<Profile> = layout.names.iter().map(|name| Profile::new(name)).collect();
        let mut summaries = Summaries::default();
        let mut is_labelled = Vec::new();
        let mut last_line = 0;
        table.each_row(|index, row| {
            check_memory("reading its rows takes at least", index as u64 * ROW_BYTES)?;
            is_labelled.push(reader.read(row, &known_classes)?);
            if is_labelled[index] {
                for (column, profile) in profiles.iter_mut().enumerate() {
                    profile.note(row, column);
                }
                summaries.note(row, width);
                last_line = row.line();
            }
            Ok(())
        })?;
        let notes = Vec::from_iter(reader.note());
        let classes = reader.into_training_classes(labels_are_codes)?;
        summaries.check(|_, at| has(&given.categorical, at) || has(&given.labels, at))?;
        let totals: Vec<bool> = profiles.iter().filter_map(Profile::ends_in_total).collect();
        if 2 * totals.iter().filter(|&&is_total| is_total).count() > totals.len() {
            return Err(format!("line {last_line} holds the sums of the rows above it; remove it"));
        }

        let is_alone = width <= 1 + given.labels.len() + given.ignored.len();
        let usages: Vec<Usage> = profiles.iter().map(|profile| usage(profile, is_alone)).collect();
        let person = person_column(&profiles, &usages, |at| has(&given.labels, at));
        let categorical = given.categorical.clone();
        let schema = Schema::new(Vec::new());
        let mut census = Self { schema, classes, is_labelled, categorical, coded: Vec::new(), person, notes };
        match &options.schema {
            Some(saved) => census.schema = adopt(saved, &layout, &given, &usages)?,
            None => census.choose_columns(&layout, &given, &profiles, &usages, options)?,
        }
        Ok(census)
    }

    /// Its error lists every column that is at fault.
    fn choose_columns(
        &mut self,
        layout: &Layout,
        given: &Given,
        profiles: &[Profile],
        usages: &[Usage],
        options: &Options,
    ) -> Result<(), Cause> {
        let mut faults = Vec::new();
        for (at, (name, profile)) in layout.names.iter().zip(profiles).enumerate() {
            let kind = profile.kind();
            let feature = |kind: ColumnKind| profile.column(name, kind, options.date_order, layout.separator);
            let ignored = Column::new(name, kind, Role::Ignored);
            let mut leave_out = |reason: &str| {
                let title = ignored.title(at);
                self.notes.push(format!("{title:?} is ignored, since {reason} (`numeric` or `categorical` keeps it)"));
                Ok(ignored.clone())
            };
            let column = if has(&given.labels, at) && options.is_regression {
                let is_quantity = !matches!(kind, ColumnKind::Category | ColumnKind::Date);
                let target = feature(if is_quantity { kind } else { ColumnKind::Number });
                target.map(|column| Column { role: Role::Label, ..column })
            } else if has(&given.labels, at) {
                Ok(Column::new(name, ColumnKind::Category, Role::Label))
            } else if has(&given.ignored, at) {
                Ok(ignored.clone())
            } else if has(&given.categorical, at) {
                feature(ColumnKind::Category)
            } else if has(&given.numeric, at) {
                let is_numbers = kind == ColumnKind::Category || (kind == ColumnKind::Date && profile.texts.count == 0);
                feature(if is_numbers { ColumnKind::Number } else { kind })
            } else if at == 0 && layout.has_index() {
                Ok(ignored.clone())
            } else if kind == ColumnKind::Category && profile.holds_faulty_numbers() {
                Err(profile.stray_text())
            } else {
                match usages[at] {
                    Usage::Feature(kind) => feature(kind),
                    Usage::Coded => {
                        self.coded.push(at);
                        feature(ColumnKind::Category)
                    }
                    Usage::Identifier(reason) => leave_out(reason),
                    Usage::Empty => leave_out("it is empty"),
                }
            };
            match column {
                Ok(column) => self.schema.columns.push(column),
                Err(fault) => faults.push(fault),
            }
        }
        fault::all(faults)?;
        self.separate_thousands(profiles, layout.separator == b';');
        Ok(())
    }

    /// A spreadsheet writes `1,234` in one column and `0.5` in the next. The second shows what the first means, if it
    /// has the decimal mark that is usual with the table's separator.
    fn separate_thousands(&mut self, profiles: &[Profile], has_decimal_comma: bool) {
        let is_plain = |column: &Column| {
            let is_number = matches!(column.kind, ColumnKind::Number | ColumnKind::Integer);
            is_number && column.role != Role::Ignored && column.amount.is_none()
        };
        let plain =
            self.schema.columns.iter_mut().zip(profiles).enumerate().filter(|(_, (column, _))| is_plain(column));
        let (grouped, others): (Vec<_>, Vec<_>) =
            plain.partition(|(_, (_, profile))| profile.marks.may_be_grouped(has_decimal_comma));
        if grouped.is_empty() || !others.iter().any(|(_, (_, profile))| profile.marks.proves(has_decimal_comma)) {
            return;
        }
        let mut titles = Vec::new();
        for (at, (column, _)) in grouped {
            column.kind = ColumnKind::Number;
            column.amount = Some(AmountFormat { prefix: String::new(), suffix: String::new(), has_decimal_comma });
            titles.push(format!("{:?}", column.title(at)));
        }
        let [thousands, decimal] = if has_decimal_comma { ["points", "commas"] } else { ["commas", "points"] };
        let titles = listing(titles);
        self.notes
            .push(format!("{thousands} separate thousands in {titles}, since other columns have decimal {decimal}"));
    }
}

/// The schema of a run that is resumed, if the table and the options agree with it. A generator's lists only the
/// features, and the table's other columns are then filled in.
fn adopt(saved: &Schema, layout: &Layout, given: &Given, usages: &[Usage]) -> Result<Schema, Cause> {
    let names = &layout.names;
    let mut schema = saved.clone();
    if saved.columns.len() != names.len() && saved.columns.iter().all(|column| column.role == Role::Feature) {
        let candidates = (0..names.len()).filter(|&at| !has(&given.labels, at) && !has(&given.ignored, at));
        let has_all = candidates.clone().count() == saved.columns.len();
        let mut features = saved.columns.iter().peekable();
        let role = |at: usize| if has(&given.labels, at) { Role::Label } else { Role::Ignored };
        schema.columns = (0..names.len()).map(|at| Column::new(&names[at], ColumnKind::Category, role(at))).collect();
        for at in candidates {
            let may_be_feature = layout.has_header || has_all || matches!(usages[at], Usage::Feature(_) | Usage::Coded);
            if let Some(column) = features.next_if(|column| may_be_feature && column.name == names[at]) {
                schema.columns[at] = column.clone();
            }
        }
    }
    let has_same_names = schema.columns.iter().map(|column| fold(&column.name)).eq(names.iter().map(|name| fold(name)));
    if !has_same_names || schema.width() != saved.width() {
        let found = listing(names.iter().map(|name| format!("{name:?}")));
        let expected = listing(saved.columns.iter().map(|column| format!("{:?}", column.name)));
        return Err(format!(
            "its columns are {found}, but those of the checkpoint are {expected}; resume with the same table"
        ));
    }
    for (at, column) in schema.columns.iter().enumerate() {
        let is_category = column.kind == ColumnKind::Category;
        let agrees = match column.role {
            Role::Label => has(&given.labels, at),
            _ if has(&given.labels, at) => false,
            _ if has(&given.ignored, at) => column.role == Role::Ignored,
            _ if has(&given.categorical, at) => column.role == Role::Feature && is_category,
            _ if has(&given.numeric, at) => column.role == Role::Feature && !is_category,
            _ => true,
        };
        if !agrees {
            let title = column.title(at);
            return Err(format!(
                "its column {title:?} has another role or type than in the checkpoint; resume with the same `label`, `ignore`, `categorical` and `numeric`"
            ));
        }
    }
    Ok(schema)
}

fn label_columns(table: &mut Table, options: &Options, ignored: &[usize]) -> Result<Vec<usize>, Cause> {
    let names = table.layout.names.clone();
    // A label that is found by its position is the last column that is not ignored. An id may be a class, but no target.
    let may_be_label = |at: usize| {
        let is_id = options.is_regression && options.label == Label::Inferred && is_named_as_id(&names[at]);
        !has(ignored, at) && !is_id
    };
    let end = if options.label.given().is_empty() {
        (0..names.len()).rfind(|&at| may_be_label(at)).unwrap_or(0) + 1
    } else {
        names.len()
    };
    let columns = options.label.positions(&names[..end])?;
    if let Some(&both) = columns.iter().find(|&&at| has(ignored, at)) {
        return Err(format!("its column {} ({:?}) is both the label and ignored", both + 1, names[both]));
    }
    if columns.len() > 1 && !options.is_regression {
        return Err(format!("{} label columns are given, but only regression takes more than one", columns.len()));
    }
    if options.label != Label::Optional {
        return Ok(columns);
    }
    let mut numbers = Vec::new();
    table.each_row(|index, row| {
        numbers.push(cell::number(row.get(columns[0])));
        check_memory("reading its rows takes at least", index as u64 * ROW_BYTES)
    })?;
    Ok(if names.len() > 1 && are_classes(&numbers) { columns } else { Vec::new() })
}
