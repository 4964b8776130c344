//! Finding a model's columns in another table: by name, or else by their saved positions.

use std::{borrow::Cow, collections::HashMap};

use super::{Cause, Column, ColumnKind, Label, Role, Schema, cell::fold, column_name::is_named_as_id};

/// What a file must fit.
#[derive(Clone, Copy)]
pub(crate) struct Expected<'a> {
    /// The number of values in a sample.
    pub width: usize,
    /// The features' names, which columns are matched by where there is no schema.
    pub feature_names: &'a [String],
    pub schema: Option<&'a Schema>,
    pub classes: &'a [String],
    /// Whether the labels are wanted too.
    pub has_labels: bool,
    /// Whether f32 is known to be enough for the features.
    pub is_single: bool,
}

/// Where a file has the columns of a schema.
pub(super) struct Match<'a> {
    pub schema: Cow<'a, Schema>,
    pub features: Vec<usize>,
    pub labels: Vec<usize>,
    /// The ignored columns that it has, with their names.
    pub kept: Vec<(usize, String)>,
}

impl<'a> Expected<'a> {
    /// The names of the columns that are features. It is empty if they have none.
    pub(super) fn column_names(&self) -> impl Iterator<Item = &'a str> {
        let typed =
            self.schema.into_iter().flat_map(|schema| schema.having(Role::Feature)).map(|(_, column)| &column.name);
        let plain = if self.schema.is_none() { self.feature_names } else { &[] };
        typed.chain(plain).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// `names` has one for each column of the file, and all are empty if it has no header.
    pub(super) fn find(&self, names: &[String], has_index: bool, label: &Label) -> Result<Match<'a>, Cause> {
        let start = usize::from(has_index);
        let has_header = names.iter().any(|name| !name.is_empty());
        let schema = match self.schema {
            Some(schema) => Cow::Borrowed(schema),
            None if has_header && !self.feature_names.is_empty() => Cow::Owned(self.named(names, label)?),
            None => Cow::Owned(self.unnamed(names, start, label)?),
        };
        let positions = match has_header && schema.has_names() {
            true => by_name(&schema, names)?,
            false => by_position(&schema, start, names.len() - start, self.has_labels)?,
        };
        let having = |role: Role| schema.having(role).map(|(at, column)| (positions[at], column.title(at)));
        let label_role = self.has_labels.then_some(Role::Label);
        let needed = [Role::Feature].into_iter().chain(label_role).flat_map(having);
        let absent: Vec<String> =
            needed.filter(|(at, _)| at.is_none()).map(|(_, title)| format!("{title:?}")).collect();
        if !absent.is_empty() {
            return Err(format!("it has no column named {}, which the training data has", absent.join(" or ")));
        }
        let found = |role: Role| having(role).filter_map(|(at, _)| at).collect::<Vec<usize>>();
        let (features, labels) = (found(Role::Feature), label_role.map_or(Vec::new(), found));
        let is_id = |&at: &usize| is_named_as_id(&names[at]);
        if let Some(id) = features.iter().copied().find(is_id).filter(|_| self.schema.is_some() && !schema.has_names())
        {
            let cause = "would be a feature, since the training data had no header";
            return Err(format!("its column {:?} {cause}; remove that column, or the header", names[id]));
        }
        let mut kept: Vec<(usize, String)> =
            having(Role::Ignored).filter_map(|(at, title)| Some((at?, title))).collect();
        // The training data need not have had the id that new rows have.
        let mut is_known = vec![false; names.len()];
        for &at in positions.iter().flatten() {
            is_known[at] = true;
        }
        let is_new_id = |at: &usize| !is_known[*at] && (*at < start || is_id(at));
        let title = |at: usize| if names[at].is_empty() { "index".into() } else { names[at].clone() };
        kept.extend((0..names.len()).filter(is_new_id).map(|at| (at, title(at))));
        if self.has_labels || self.schema.is_none() {
            kept.clear();
        }
        Ok(Match { schema, features, labels, kept })
    }

    /// A schema of plain numbers under the features' names.
    fn named(&self, names: &[String], label: &Label) -> Result<Schema, Cause> {
        let labels = if self.has_labels { label.positions(names)? } else { Vec::new() };
        let features = self.feature_names.iter().map(|name| Column::new(name, ColumnKind::Number, Role::Feature));
        let labels = labels.into_iter().map(|at| Column::new(&names[at], ColumnKind::Category, Role::Label));
        Ok(Schema::new(features.chain(labels).collect()))
    }

    /// A schema of plain numbers in the file's own columns, with labels if there are more of those than features.
    fn unnamed(&self, names: &[String], start: usize, label: &Label) -> Result<Schema, Cause> {
        let (count, width) = (names.len() - start, self.width);
        let labels = if self.has_labels || count > width { label.positions(names)? } else { Vec::new() };
        if count.checked_sub(labels.len()) != Some(width) {
            let found = if self.has_labels { count.saturating_sub(labels.len()) } else { count };
            return Err(format!("its rows have {found} values, but the model takes {width}"));
        }
        let role = |at: usize| if labels.contains(&at) { Role::Label } else { Role::Feature };
        Ok(Schema::new((start..names.len()).map(|at| Column::new("", ColumnKind::Number, role(at))).collect()))
    }
}

/// Case counts only where the training data itself tells columns apart by it. Columns of one name keep their order.
fn by_name(schema: &Schema, names: &[String]) -> Result<Vec<Option<usize>>, Cause> {
    let mut spellings = HashMap::<String, (&str, bool)>::new();
    for Column { name, .. } in &schema.columns {
        let (first, has_twin) = spellings.entry(fold(name)).or_insert((name, false));
        *has_twin |= first != name;
    }
    let key = |name: &str| {
        let folded = fold(name);
        if spellings.get(&folded).is_some_and(|&(_, has_twin)| has_twin) { name.to_string() } else { folded }
    };
    let mut groups = HashMap::<String, [Vec<usize>; 2]>::new();
    for (at, column) in schema.columns.iter().enumerate() {
        groups.entry(key(&column.name)).or_default()[0].push(at);
    }
    for (at, name) in names.iter().enumerate() {
        groups.entry(key(name)).or_default()[1].push(at);
    }

    let mut positions = Vec::new();
    for (at, column) in schema.columns.iter().enumerate() {
        let [saved, found] = &groups[&key(&column.name)];
        if column.role == Role::Feature && !found.is_empty() && found.len() != saved.len() {
            let name = &column.name;
            let [found, saved] = [found.len(), saved.len()];
            return Err(format!("it has {found} columns named {name:?}, where the training data has {saved}"));
        }
        positions.push(saved.binary_search(&at).ok().and_then(|nth| found.get(nth)).copied());
    }
    Ok(positions)
}

/// The file may lack the labels, the ignored columns, or both, as far as its number of columns tells which.
fn by_position(schema: &Schema, start: usize, count: usize, has_labels: bool) -> Result<Vec<Option<usize>>, Cause> {
    let lacks: [&[Role]; 4] = [&[], &[Role::Ignored], &[Role::Label], &[Role::Label, Role::Ignored]];
    let layout = |lacking: &&[Role]| {
        let mut next = start..;
        schema.columns.iter().map(|column| (!lacking.contains(&column.role)).then(|| next.next()).flatten()).collect()
    };
    let mut layouts: Vec<Vec<Option<usize>>> = lacks[..if has_labels { 2 } else { 4 }].iter().map(layout).collect();
    layouts.retain(|layout| layout.iter().flatten().count() == count);
    layouts.dedup();
    let (all, features) = (schema.columns.len(), schema.having(Role::Feature).count());
    match layouts.len() {
        0 => Err(format!(
            "its rows have {count} values, but the training data has {all} columns, of which the model takes {features}"
        )),
        1 => Ok(layouts.remove(0)),
        _ => Err(format!(
            "its {count} columns may lack the label or an ignored one of the training data's {all}; give it a header, or only the {features} features"
        )),
    }
}
