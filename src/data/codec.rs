//! A table's rows as numbers that a generator can learn, and any such numbers as valid rows.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::{
    Column, ColumnKind, Schema, Split,
    privacy::{Tally, with_decimals},
    schema::highest,
};
use crate::{
    Result,
    batch::Samples,
    compute::random::{self, Purpose, Rng},
    support::error::check_shape,
};

/// The most values that describe a column's distribution.
const KNOTS: usize = 512;
/// The deviation of the standard logistic distribution.
const LOGISTIC: f64 = 1.813_799_364_234_218;
/// The noise on indicators of ±1. A discriminator would tell exact ones from any generated ones.
const INDICATOR_NOISE: f64 = 0.3;

/// Codes the features of a table, so that whatever is generated decodes to a row that the table could hold.
///
/// Categories, and numbers with up to 12 different values, become noisy indicators. Any other number goes by its rank among
/// the training rows, so it comes back within their range and with their decimals. A codec holds up to 512 quantiles of each
/// column. Those that few rows have are rounded, and the extremes are drawn in.
///
/// ```
/// use backburn::{batch::Samples, data::{Label, Loader, TableCodec}};
///
/// let table = Loader::new().with_label(Label::None).load("docs/shapes.csv")?;
/// let codec = TableCodec::new(&table)?;
/// let to_learn_from = codec.encode(table.train.samples(), 0)?;
/// let generated = Samples::new(vec![0.5; to_learn_from.width()], &[to_learn_from.width()])?;
/// let row = codec.cells(&codec.decode(&generated)?.get(0).unwrap().to_vec())?;
/// assert_eq!(row.len(), codec.header().len());
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableCodec {
    columns: Vec<Coded>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Coded {
    column: Column,
    /// The codes of a number and of its flag. A category has none.
    numbers: Vec<Number>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Number {
    /// An indicator for each of these values.
    Few(Vec<f64>),
    /// One value, which is the logit of the rank.
    Many(Quantiles),
}

impl TableCodec {
    /// Learns from the training rows of a table that has not been standardised.
    pub fn new(table: &Split) -> Result<Self> {
        let (schema, samples) = table.raw_table()?;
        let rows: Vec<Vec<f64>> = samples.iter().map(|sample| sample.to_vec()).collect();
        let tally = |values: Vec<f64>| Tally::new(values, schema.crowd_rows.unwrap_or_default());
        let code = |(at, column): (usize, &Column)| {
            let mut numbers = Vec::new();
            if column.kind != ColumnKind::Category {
                let present = rows.iter().filter_map(|row| column.value(&row[at..]));
                let values = tally(present.collect());
                let values = if column.date.is_some() { values.of_dates() } else { values };
                let is_boolean = column.kind == ColumnKind::Boolean;
                numbers.push(if is_boolean { Number::all_of(&values) } else { Number::new(&values) });
            }
            if column.is_flagged {
                numbers.push(Number::all_of(&tally(rows.iter().map(|row| row[at + 1]).collect())));
            }
            Coded { column: column.clone(), numbers }
        };
        Ok(Self { columns: schema.features().map(code).collect() })
    }

    /// The columns that it codes, as a schema of features alone.
    pub(crate) fn schema(&self) -> Schema {
        Schema::new(self.columns.iter().map(|coded| coded.column.clone()).collect())
    }

    /// Rows of the table as numbers of about deviation 1. `seed` decides the noise that spreads equal values out.
    pub fn encode(&self, rows: &Samples, seed: u64) -> Result<Samples> {
        let mut generator = random::generator(seed, Purpose::Coding, 0);
        self.map(rows, |coded| coded.column.width(), |coded, values, out| coded.encode(values, out, &mut generator))
    }

    /// Any numbers, as many as [`encode`](Self::encode) gives, as the features of valid rows.
    pub fn decode(&self, samples: &Samples) -> Result<Samples> {
        self.map(samples, Coded::width, Coded::decode)
    }

    /// The names of the columns, which are empty if the table had no header.
    pub fn header(&self) -> Vec<String> {
        self.columns.iter().map(|coded| coded.column.name.clone()).collect()
    }

    /// The cells of a [decoded](Self::decode) row. Booleans, dates, amounts and missing cells are spelled as in the table.
    pub fn cells(&self, mut row: &[f64]) -> Result<Vec<String>> {
        self.check_width(row.len(), |coded| coded.column.width())?;
        let cell = |Coded { column, .. }: &Coded| {
            column.cell(column.value(row.split_off(..column.width()).expect("the width has been checked")))
        };
        Ok(self.columns.iter().map(cell).collect())
    }

    fn check_width(&self, found: usize, width: fn(&Coded) -> usize) -> Result<()> {
        check_shape("a row", &[self.columns.iter().map(width).sum()], &[found])
    }

    /// Lets `write` turn each column of each row into its new values. `width` gives a column's number of old values.
    fn map(
        &self,
        samples: &Samples,
        width: fn(&Coded) -> usize,
        mut write: impl FnMut(&Coded, &[f64], &mut Vec<f64>),
    ) -> Result<Samples> {
        self.check_width(samples.width(), width)?;
        let mut all = Vec::new();
        for row in samples.iter().map(|sample| sample.to_vec()) {
            let mut rest = &row[..];
            for coded in &self.columns {
                write(coded, rest.split_off(..width(coded)).expect("the width has been checked"), &mut all);
            }
        }
        let width = all.len() / samples.count();
        Samples::new(all, &[width])
    }
}

impl Coded {
    /// The number of values in its code.
    fn width(&self) -> usize {
        self.column.categories.len() + self.numbers.iter().map(Number::width).sum::<usize>()
    }

    fn encode(&self, values: &[f64], out: &mut Vec<f64>, generator: &mut Rng) {
        let indicate = |is_set: bool, generator: &mut Rng| {
            2.0 * f64::from(is_set) - 1.0 + INDICATOR_NOISE * generator.sample::<f64, _>(StandardNormal)
        };
        out.extend(values[..self.column.categories.len()].iter().map(|&value| indicate(value != 0.0, generator)));
        for (index, (number, &value)) in self.numbers.iter().zip(values).enumerate() {
            match number {
                Number::Few(all) => {
                    out.extend(all.iter().map(|&known| indicate(Some(known) == nearest(all, value), generator)))
                }
                // A fill would teach a peak at the mean.
                Number::Many(all) if index == 0 && self.column.value(values).is_none() => {
                    out.push(all.encode(all.at(generator.random()), generator))
                }
                Number::Many(all) => out.push(all.encode(value, generator)),
            }
        }
    }

    fn decode(&self, mut code: &[f64], out: &mut Vec<f64>) {
        if self.column.kind == ColumnKind::Category {
            return self.column.push_category(highest(code), out);
        }
        let mut values = [0.0; 2];
        for (value, number) in values.iter_mut().zip(&self.numbers) {
            let part = code.split_off(..number.width()).expect("the width has been checked");
            *value = match number {
                Number::Few(all) => all.get(highest(part)).copied().unwrap_or_default(),
                Number::Many(all) => all.decode(part[0]),
            };
        }
        let nearest = |value: f64| self.column.date.as_ref().map_or(value, |date| date.nearest(value));
        self.column.push_features(self.column.value(&values).map(nearest), out);
    }
}

impl Number {
    /// Of a few values, the rare ones are left out, and are coded as the nearest common one.
    fn new(tally: &Tally) -> Self {
        match tally.few_values() {
            Some(common) => Self::Few(common.into_iter().map(|index| tally.values[index].0).collect()),
            None => Self::Many(Quantiles::new(tally)),
        }
    }

    /// For values that say nothing about a person, however rare they are: true and false.
    fn all_of(tally: &Tally) -> Self {
        Self::Few(tally.values.iter().map(|&(value, _)| value).collect())
    }

    fn width(&self) -> usize {
        if let Self::Few(all) = self { all.len() } else { 1 }
    }
}

fn nearest(values: &[f64], value: f64) -> Option<f64> {
    values.iter().copied().min_by(|left, right| (left - value).abs().total_cmp(&(right - value).abs()))
}

/// The distribution of some numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Quantiles {
    /// Quantiles that are evenly spaced in rank, from the least to the greatest. Each stands for an equal share of the rows.
    knots: Vec<f64>,
    decimals: usize,
}

impl Quantiles {
    fn new(tally: &Tally) -> Self {
        Self { knots: tally.quantiles(tally.rows.min(KNOTS), usize::MAX), decimals: tally.decimals() }
    }

    /// The value below which this share of the rows lies.
    fn at(&self, share: f64) -> f64 {
        let (count, last) = (self.knots.len() as f64, self.knots.len().saturating_sub(1));
        let place = (share * count - 0.5).clamp(0.0, last as f64);
        let [low, high] = [place.floor(), place.ceil()].map(|at| self.knots.get(at as usize).copied().unwrap_or(0.0));
        with_decimals((low * (1.0 - place.fract()) + high * place.fract()).max(low).min(high), self.decimals)
    }

    fn decode(&self, code: f64) -> f64 {
        self.at(1.0 / (1.0 + (-LOGISTIC * code).exp()))
    }

    fn encode(&self, value: f64, generator: &mut Rng) -> f64 {
        let (knots, count) = (&self.knots, self.knots.len());
        let (below, up_to) =
            (knots.partition_point(|&knot| knot < value), knots.partition_point(|&knot| knot <= value));
        let rank = if up_to > below {
            // Equal values fill their ranks evenly.
            generator.random_range(below as f64 + 0.5..=up_to as f64 - 0.5)
        } else if (1..count).contains(&below) {
            below as f64 - 0.5 + (value - knots[below - 1]) / (knots[below] - knots[below - 1])
        } else {
            (below as f64).max(0.5).min(count as f64 - 0.5)
        };
        (rank / (count as f64 - rank)).ln() / LOGISTIC
    }
}
