//! What a table's samples are worth: utility, detection, and nearness to the training rows.

use burn::prelude::Backend;
use rand::{RngExt, seq::SliceRandom};
use rayon::prelude::*;

use super::sampler::Sampler;
use crate::{
    Result,
    batch::{Examples, Samples},
    compute::random::{self, Purpose},
    data::{ColumnKind, FEW_VALUES, Role, Schema, Split},
    support::error::check_shape,
    tasks::config::ClassifierConfig,
};

/// A table is scored if each of its two sets has so many rows. Only so many of a larger one are used.
const FEWEST_ROWS: usize = 20;
const MOST_ROWS: usize = 20_000;
/// The number of samples whose nearest real row is looked for.
const PROBES: usize = 1000;

/// The scores of a table's samples, beside those that they should lie between.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TableScores {
    /// Those of the synthesizer's rows.
    pub samples: RowScores,
    /// Those of rows whose cells are drawn from the training rows one by one, which get only single columns right.
    pub independent: RowScores,
    /// The utility of the training rows themselves.
    pub real_utility: Option<f64>,
}

/// How some rows compare with a table's test set. Areas under the ROC curve are those of a
/// [`Classifier`](crate::tasks::Classifier) with nothing set.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RowScores {
    /// The area on the test set, for predicting the last column from the others after learning from these rows. A number
    /// of more than 12 values counts as above its median or not. `None` if there is nothing to predict.
    pub utility: Option<f64>,
    /// The area for telling these rows from those of the test set. 0.5 is ideal.
    pub detection: f64,
    /// The share of these rows that are nearer to a training row than to one of the test set, by Gower's distance and
    /// among equally many of each. 0.5 is ideal, and copies give 1.
    pub nearer_share: f64,
}

impl TableScores {
    pub(super) fn named(&self) -> [(&'static str, Option<f64>); 7] {
        [
            ("utility", self.samples.utility),
            ("detection", Some(self.samples.detection)),
            ("nearer_share", Some(self.samples.nearer_share)),
            ("independent_utility", self.independent.utility),
            ("independent_detection", Some(self.independent.detection)),
            ("independent_nearer_share", Some(self.independent.nearer_share)),
            ("real_utility", self.real_utility),
        ]
    }
}

/// The features of each row.
type Rows = [Vec<f64>];

/// `None` unless the data is a table with enough rows.
pub(super) fn of<B: Backend>(
    sampler: &Sampler,
    data: &Split,
    seed: u64,
    device: &B::Device,
) -> Result<Option<TableScores>> {
    let is_large_enough = [&data.train, &data.test].iter().all(|set| set.samples().count() >= FEWEST_ROWS);
    let Some(schema) = data.table().and(sampler.info.generated_columns()).filter(|_| is_large_enough) else {
        return Ok(None);
    };
    check_shape("a row", &[schema.width(); 2], &[data.train.samples().width(), data.test.samples().width()])?;
    let mut rng = random::generator(seed, Purpose::Split, 1);
    // A file may be sorted, so any first rows must be a random choice.
    let [train, test] = [&data.train, &data.test].map(|set| {
        let mut order = Vec::from_iter(0..set.samples().count());
        order.shuffle(&mut rng);
        Vec::from_iter(order.into_iter().take(MOST_ROWS).filter_map(|row| Some(set.samples().get(row)?.to_vec())))
    });
    let count = train.len().max(test.len()).max(PROBES);
    let samples = Vec::from_iter(sampler.sample(count, seed)?.iter().map(|row| row.to_vec()));
    let mut independent = vec![Vec::new(); count];
    for (at, column) in schema.features() {
        for row in &mut independent {
            row.extend_from_slice(&train[rng.random_range(0..train.len())][at..at + column.width()]);
        }
    }

    let judge = Judge::<B> { schema: &schema, train: &train, test: &test, seed, device };
    let (samples, independent) = (judge.scores(&samples)?, judge.scores(&independent)?);
    Ok(Some(TableScores { samples, independent, real_utility: judge.utility(&train)? }))
}

struct Judge<'a, B: Backend> {
    schema: &'a Schema,
    train: &'a Rows,
    test: &'a Rows,
    seed: u64,
    device: &'a B::Device,
}

impl<B: Backend> Judge<'_, B> {
    fn scores(&self, rows: &Rows) -> Result<RowScores> {
        let utility = self.utility(&rows[..self.train.len()])?;
        Ok(RowScores {
            utility,
            detection: self.detection(rows)?,
            nearer_share: nearer_share(self.schema, rows, self.train, self.test),
        })
    }

    fn utility(&self, rows: &Rows) -> Result<Option<f64>> {
        let Some((at, last)) = self.schema.features().last().filter(|&(at, _)| at > 0) else { return Ok(None) };
        let value = |row: &[f64]| last.value(&row[at..]).unwrap_or(f64::MIN);
        // A row's class is the number of these bounds below its value.
        let mut bounds: Vec<f64> = self.train.iter().map(|row| value(row)).collect();
        bounds.sort_by(f64::total_cmp);
        let median = bounds[(bounds.len() - 1) / 2];
        bounds.dedup();
        bounds.pop();
        if last.kind != ColumnKind::Category && bounds.len() >= FEW_VALUES {
            bounds = vec![median.min(bounds[bounds.len() - 1])];
        }
        let [learned, judged] = [rows, self.test].map(|rows| {
            Vec::from_iter(rows.iter().map(|row| (&row[..at], bounds.partition_point(|&bound| bound < value(row)))))
        });
        let mut schema = self.schema.clone();
        schema.columns.last_mut().expect("there is a last column").role = Role::Ignored;
        self.area(schema, &learned, &judged)
    }

    fn detection(&self, rows: &Rows) -> Result<f64> {
        let mixed: Vec<(&[f64], usize)> =
            rows.iter().zip(self.test).flat_map(|(drawn, real)| [(&drawn[..], 0), (&real[..], 1)]).collect();
        let (learned, judged) = mixed.split_at(self.test.len() / 2 * 2);
        Ok(self.area(self.schema.clone(), learned, judged)?.expect("both classes are there"))
    }

    /// The mean over the classes of the area under the ROC curve. `None` unless the `judged` rows have two classes.
    fn area(&self, schema: Schema, learned: &[(&[f64], usize)], judged: &[(&[f64], usize)]) -> Result<Option<f64>> {
        let classes_of = |rows: &[(&[f64], usize)]| {
            Vec::from_iter(std::collections::BTreeSet::from_iter(rows.iter().map(|row| row.1)))
        };
        let (known, present) = (classes_of(learned), classes_of(judged));
        if present.len() < 2 || known.len() < 2 {
            return Ok((present.len() >= 2).then_some(0.5));
        }
        let samples = |rows: &[(&[f64], usize)]| Samples::from_rows(&Vec::from_iter(rows.iter().map(|row| row.0)));
        let labels = learned.iter().map(|row| known.partition_point(|&class| class < row.1)).collect();
        let examples = Examples::labeled(samples(learned)?, labels, &known)?;
        // The fit scores its test set after every epoch, and nobody reads that.
        let mut split = Split::new(examples.clone(), examples.select(&[0])?);
        split.schema = Some(schema);
        let classifier = ClassifierConfig::new().with_seed(self.seed).fit::<B>(&split, self.device)?;
        let chances = classifier.predict_samples(&samples(judged)?)?.values;
        let of_class = |class: &usize| {
            let Ok(output) = known.binary_search(class) else { return 0.5 };
            area_under_curve(
                chances.iter().zip(judged).map(|(chances, row)| (chances[output], row.1 == *class)).collect(),
            )
        };
        Ok(Some(present.iter().map(of_class).sum::<f64>() / present.len() as f64))
    }
}

/// The chance that a positive case scores above a negative one, where a tie counts half.
fn area_under_curve(mut cases: Vec<(f64, bool)>) -> f64 {
    cases.sort_by(|left, right| left.0.total_cmp(&right.0));
    let (mut negatives, mut wins) = (0.0, 0.0);
    for tied in cases.chunk_by(|left, right| left.0 == right.0) {
        let positive = tied.iter().filter(|case| case.1).count() as f64;
        let negative = tied.len() as f64 - positive;
        wins += positive * (negatives + negative / 2.0);
        negatives += negative;
    }
    wins / (negatives * (cases.len() as f64 - negatives))
}

fn nearer_share(schema: &Schema, rows: &Rows, train: &Rows, test: &Rows) -> f64 {
    let count = train.len().min(test.len());
    let [rows, train, test] = [&rows[..PROBES.min(rows.len())], &train[..count], &test[..count]]
        .map(|rows| Vec::from_iter(rows.iter().map(|row| schema.values(row))));
    // Any difference between two categories counts in full.
    let scale = |(at, (_, column)): (usize, (usize, &crate::data::Column))| {
        let values = train.iter().filter_map(|row| row[at]);
        let range = values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min);
        if column.kind == ColumnKind::Category || range <= 0.0 { 1.0 } else { 1.0 / range }
    };
    let scales: Vec<f64> = schema.features().enumerate().map(scale).collect();
    let distance = |left: &[Option<f64>], right: &[Option<f64>]| -> f64 {
        let of_column = |((left, right), scale): ((&Option<f64>, &Option<f64>), &f64)| match (left, right) {
            (Some(left), Some(right)) => ((left - right).abs() * scale).min(1.0),
            _ => f64::from(left.is_some() != right.is_some()),
        };
        left.iter().zip(right).zip(&scales).map(of_column).sum()
    };
    let halves = |row: &Vec<Option<f64>>| {
        let [to_train, to_test] =
            [&train, &test].map(|set| set.iter().map(|real| distance(row, real)).fold(f64::MAX, f64::min));
        usize::from(to_train < to_test) + usize::from(to_train <= to_test)
    };
    rows.par_iter().map(halves).sum::<usize>() as f64 / (2 * rows.len()) as f64
}

#[test]
fn ties_count_half_in_the_area_and_in_the_nearer_share() {
    // Of the 6 pairs of a positive and a negative case, 4 are in order and 1 is tied.
    assert_eq!(area_under_curve(vec![(0.9, true), (0.1, false), (0.5, true), (0.5, false), (0.7, false)]), 0.75);

    let schema = Schema::new(vec![crate::data::Column::new("x", ColumnKind::Number, Role::Feature)]);
    let rows = |values: &[f64]| Vec::from_iter(values.iter().map(|&value| vec![value]));
    assert_eq!(nearer_share(&schema, &rows(&[0.0, 0.5, 1.0, 5.0]), &rows(&[0.0, 8.0]), &rows(&[2.0, 6.0])), 0.625);
}
