//! A table's rows as numbers that a generator can learn, and any such numbers as valid rows.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::{Column, ColumnKind, Role, Split};
use crate::{
    Error, Result,
    batch::Samples,
    compute::random::{self, Purpose, Rng},
    support::error::check_shape,
};

/// The most values that describe a column's distribution.
const KNOTS: usize = 512;
/// Numbers with no more different values than this are coded like categories.
const FEW_VALUES: usize = 12;
/// The deviation of the standard logistic distribution.
const LOGISTIC: f64 = 1.813_799_364_234_218;
/// The noise on indicators of ±1. A discriminator would tell exact ones from any generated ones.
const INDICATOR_NOISE: f64 = 0.3;

/// Codes the features of a table, so that whatever is generated decodes to a row that the table could hold.
///
/// Categories, and numbers with up to 12 different values, become noisy indicators. Any other number goes by its rank among
/// the training rows, so it comes back within their range and with their decimals. A codec thus holds up to 512 real values
/// of each column.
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
    /// For a number and for its flag. A category has none.
    numbers: Vec<Number>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Number {
    Few(Vec<f64>),
    Many(Quantiles),
}

impl TableCodec {
    /// Learns from the training rows of a table that has not been standardised.
    pub fn new(table: &Split) -> Result<Self> {
        let samples = table.train.samples();
        let schema = table.schema.as_ref().filter(|_| samples.standardizer().is_none());
        let schema = schema
            .ok_or_else(|| Error::invalid("the data", "standardised, or no table", "a table as it was loaded"))?;
        check_shape("a row", &[schema.width()], &[samples.width()])?;
        let rows: Vec<Vec<f64>> = samples.iter().map(|sample| sample.to_vec()).collect();
        let mut start = 0;
        let code = |(_, column): (usize, &Column)| {
            let at = start;
            start += column.width();
            let present = rows.iter().filter(|row| !column.is_flagged || row[at + 1] == 0.0).map(|row| row[at]);
            let number = (column.kind != ColumnKind::Category).then(|| Number::new(present.collect()));
            let flag = column.is_flagged.then(|| Number::new(rows.iter().map(|row| row[at + 1]).collect()));
            Coded { column: column.clone(), numbers: number.into_iter().chain(flag).collect() }
        };
        Ok(Self { columns: schema.having(Role::Feature).map(code).collect() })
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

    /// The cells of a [decoded](Self::decode) row. A missing one is empty, and a boolean is `true` or `false`.
    pub fn cells(&self, mut row: &[f64]) -> Result<Vec<String>> {
        self.check_width(row.len(), |coded| coded.column.width())?;
        let cell = |coded: &Coded| {
            let values = row.split_off(..coded.column.width()).expect("the width has been checked");
            match coded.column.kind {
                ColumnKind::Category => coded.column.categories[highest(values)].clone(),
                _ if coded.is_missing(values) => String::new(),
                ColumnKind::Boolean => (values[0] != 0.0).to_string(),
                _ => values[0].to_string(),
            }
        };
        Ok(self.columns.iter().map(cell).collect())
    }

    fn check_width(&self, found: usize, width: fn(&Coded) -> usize) -> Result<()> {
        check_shape("a row", &[self.columns.iter().map(width).sum()], &[found])
    }

    /// Lets `write` turn each column of each row, which is so wide, into its new values.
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
    /// Of its code.
    fn width(&self) -> usize {
        self.column.categories.len() + self.numbers.iter().map(Number::width).sum::<usize>()
    }

    fn is_missing(&self, values: &[f64]) -> bool {
        self.column.is_flagged && values[1] != 0.0
    }

    fn encode(&self, values: &[f64], out: &mut Vec<f64>, generator: &mut Rng) {
        let indicate = |is_set: bool, generator: &mut Rng| {
            2.0 * f64::from(is_set) - 1.0 + INDICATOR_NOISE * generator.sample::<f64, _>(StandardNormal)
        };
        out.extend(values[..self.column.categories.len()].iter().map(|&value| indicate(value != 0.0, generator)));
        for (index, (number, &value)) in self.numbers.iter().zip(values).enumerate() {
            match number {
                Number::Few(all) => out.extend(all.iter().map(|&own| indicate(own == value, generator))),
                // A fill would teach a peak at the mean.
                Number::Many(all) if index == 0 && self.is_missing(values) => {
                    out.push(all.encode(all.at(generator.random()), generator))
                }
                Number::Many(all) => out.push(all.encode(value, generator)),
            }
        }
    }

    fn decode(&self, mut code: &[f64], out: &mut Vec<f64>) {
        let (start, chosen) = (out.len(), highest(code));
        out.extend((0..self.column.categories.len()).map(|at| f64::from(at == chosen)));
        for number in &self.numbers {
            let own = code.split_off(..number.width()).expect("the width has been checked");
            out.push(match number {
                Number::Few(all) => all.get(highest(own)).copied().unwrap_or_default(),
                Number::Many(all) => all.decode(own[0]),
            });
        }
        if self.is_missing(&out[start..]) {
            out[start] = self.column.fill.unwrap_or_default();
        }
    }
}

impl Number {
    fn new(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let mut distinct = values.clone();
        distinct.dedup();
        if distinct.len() <= FEW_VALUES { Self::Few(distinct) } else { Self::Many(Quantiles::new(&values)) }
    }

    fn width(&self) -> usize {
        if let Self::Few(all) = self { all.len() } else { 1 }
    }
}

fn highest(values: &[f64]) -> usize {
    (0..values.len()).max_by(|&left, &right| values[left].total_cmp(&values[right])).unwrap_or(0)
}

/// The distribution of some numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Quantiles {
    /// Evenly spaced in rank, from the least to the greatest. Each stands for an equal share of the rows.
    knots: Vec<f64>,
    decimals: usize,
}

impl Quantiles {
    fn new(sorted: &[f64]) -> Self {
        let (last, count) = (sorted.len() - 1, sorted.len().min(KNOTS));
        let knots = (0..count).map(|knot| sorted[(knot * last + (count - 1) / 2) / (count - 1)]).collect();
        let decimals = |value: &f64| value.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
        Self { knots, decimals: sorted.iter().map(decimals).max().unwrap_or(0) }
    }

    /// The value below which this share of the rows lies.
    fn at(&self, share: f64) -> f64 {
        let (count, last) = (self.knots.len() as f64, self.knots.len().saturating_sub(1));
        let place = (share * count - 0.5).clamp(0.0, last as f64);
        let [low, high] = [place.floor(), place.ceil()].map(|at| self.knots.get(at as usize).copied().unwrap_or(0.0));
        let between = (low * (1.0 - place.fract()) + high * place.fract()).max(low).min(high);
        // Adding zero turns −0 into 0.
        format!("{between:.*}", self.decimals.min(400)).parse::<f64>().unwrap_or(low) + 0.0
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
