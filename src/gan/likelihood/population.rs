//! The population: expectation-maximisation with selection, and sampling.

use rand::{RngExt, distr::weighted::WeightedIndex};
use rand_distr::StandardNormal;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    column::{Column, Evidence, add_scaled},
    table::Table,
    tree,
};
use crate::{
    Result,
    batch::Samples,
    cluster::Cluster,
    compute::random::{self, Purpose, Rng},
    gan::{
        mixture::{Mixture, Replacement},
        run::Position,
    },
    support::error::check_size,
};

/// The deviation of the logarithm of a founder's factors, and of an offspring's over its parent's.
const MUTATION: f64 = 0.3;
/// Idle members are replaced every so many generations, in this first share of a fit.
const SELECTION_INTERVAL: usize = 5;
const REPLACING_SHARE: f64 = 0.6;
/// The rows are counted in so many parts whatever the number of threads, so that the sums do not depend on it.
const PARTS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LikelihoodConfig {
    /// For each column, whether each of its levels is a range of numbers. Neighbouring ranges share what they learn.
    pub ranges: Vec<Vec<bool>>,
    pub members: usize,
    /// A member with fewer rows than this forgets them, so that none stands for one person.
    pub fewest_rows: usize,
    pub seed: u64,
}

#[derive(Clone)]
pub(crate) struct Likelihood {
    pub(super) config: LikelihoodConfig,
    /// Parents come before their children.
    pub(super) columns: Vec<Column>,
    pub(super) mixture: Mixture,
    pub(super) generations: u64,
    pub(super) position: Option<Position>,
    pub(super) cluster: Cluster,
}

/// The rows, shared out among the members by how likely each is to have drawn them.
struct Counts {
    /// For each column of the table, `[levels, members]`.
    by_level: Vec<Vec<f64>>,
    loads: Vec<f64>,
    log_likelihood: f64,
}

impl LikelihoodConfig {
    pub(super) fn sizes(&self) -> Vec<usize> {
        self.ranges.iter().map(Vec::len).collect()
    }

    /// A population for rows that have one level in each column.
    pub fn init(self, rows: &Samples) -> Result<Likelihood> {
        let table = Table::new(rows, self.sizes())?;
        let links = tree::links(&table);
        let values = |link: &tree::Link| {
            let parent_levels = link.parent.map_or(1, |parent| table.sizes[parent]);
            (table.sizes[link.column] * (2 * parent_levels + (PARTS + 2) * self.members)) as u64
        };
        check_size("the population", 8 * links.iter().map(values).sum::<u64>(), crate::memory_limit())?;
        let mut rng = random::generator(self.seed, Purpose::Weights, 0);
        let mut columns: Vec<Column> = links
            .into_iter()
            .map(|link| Column::new(link, &Evidence::new(link, &table, &self.ranges), self.members))
            .collect();
        columns.iter_mut().flat_map(|column| &mut column.own).for_each(|factor| *factor = mutation(&mut rng));
        Ok(Likelihood {
            columns,
            mixture: Mixture::even(self.members),
            generations: 0,
            position: None,
            cluster: Cluster::alone(),
            config: self,
        })
    }
}

fn mutation(rng: &mut Rng) -> f64 {
    (MUTATION * rng.sample::<f64, _>(StandardNormal)).exp()
}

impl Likelihood {
    pub fn config(&self) -> &LikelihoodConfig {
        &self.config
    }

    /// Every rank does the whole fit, which is short. They only agree on when to stop.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        self.cluster = cluster;
    }

    pub fn generations(&self) -> u64 {
        self.generations
    }

    /// The length of the fit that the population is in.
    pub fn fit_generations(&self) -> Option<usize> {
        self.position.map(|position| position.total)
    }

    pub fn shares(&self) -> &[f64] {
        &self.mixture.weights
    }

    pub fn parameters(&self) -> usize {
        self.columns.iter().map(|column| column.shared.len() + column.own.len()).sum()
    }

    /// Starts a fit of so many `generations` or, with `None`, goes on with the last one. After each generation,
    /// `on_progress` gets the number that are done and the rows' mean negative log-likelihood, and says whether to stop.
    pub fn fit(
        &mut self,
        rows: &Samples,
        generations: Option<usize>,
        mut on_progress: impl FnMut(&Self, usize, f64) -> Result<bool>,
    ) -> Result<()> {
        let table = Table::new(rows, self.config.sizes())?;
        let mut position = match generations {
            Some(total) => Position::start(total, table.rows, self.generations)?,
            None => Position::resume(self.position, table.rows)?,
        };
        let ranges = self.config.ranges.clone();
        let evidence = Vec::from_iter(self.columns.iter().map(|column| Evidence::new(column.link, &table, &ranges)));
        while position.done < position.total {
            let counts = self.count(&table);
            self.columns.par_iter_mut().zip(&evidence).for_each(|(column, evidence)| {
                let parent_counts = column.link.parent.map_or(&counts.loads, |parent| &counts.by_level[parent]);
                column.learn(evidence, &counts.by_level[column.link.column], parent_counts);
            });
            position.done += 1;
            let is_early = position.done as f64 <= REPLACING_SHARE * position.total as f64;
            self.select(&counts.loads, is_early && position.done.is_multiple_of(SELECTION_INTERVAL));
            self.generations += 1;
            self.position = Some(position);
            if self.cluster.any(on_progress(self, position.done, -counts.log_likelihood / table.rows as f64)?) {
                break;
            }
        }
        Ok(())
    }

    fn select(&mut self, loads: &[f64], may_replace: bool) {
        for member in (0..loads.len()).filter(|&member| loads[member] < self.config.fewest_rows as f64) {
            self.columns.iter_mut().flat_map(|column| column.factors(member)).for_each(|factor| *factor = 1.0);
        }
        self.mixture.observe(loads);
        let mut rng = random::generator(self.config.seed, Purpose::Evolution, self.generations);
        for Replacement { member, parent } in self.mixture.select(may_replace) {
            for factors in self.columns.iter_mut().flat_map(|column| column.own.chunks_mut(loads.len())) {
                factors[member] = factors[parent] * mutation(&mut rng);
            }
        }
    }

    /// The step of expectation.
    fn count(&self, table: &Table) -> Counts {
        let members = self.config.members;
        // A member's log-likelihood of a row is, but for the shared odds, `base` plus a term for each of the row's levels.
        let mut base: Vec<f64> = self.shares().iter().map(|share| share.ln()).collect();
        let mut terms = vec![Vec::new(); self.columns.len()];
        for column in &self.columns {
            terms[column.link.column] = column.own.iter().map(|factor| factor.ln()).collect();
            let of_parent = column.link.parent.map_or(&mut base, |parent| &mut terms[parent]);
            of_parent.iter_mut().zip(column.totals()).for_each(|(term, total)| *term -= total.ln());
        }

        let count_part = |part: usize| {
            let by_level = terms.iter().map(|terms| vec![0.0; terms.len()]).collect();
            let mut counts = Counts { by_level, loads: vec![0.0; members], log_likelihood: 0.0 };
            let mut posteriors = vec![0.0; members];
            for row in part * table.rows / PARTS..(part + 1) * table.rows / PARTS {
                let level = |column: usize| usize::from(table.columns[column][row]);
                posteriors.copy_from_slice(&base);
                for (column, terms) in terms.iter().enumerate() {
                    add_scaled(&mut posteriors, 1.0, &terms[level(column) * members..]);
                }
                let highest = posteriors.iter().copied().fold(f64::MIN, f64::max);
                posteriors.iter_mut().for_each(|posterior| *posterior = (*posterior - highest).exp());
                let total: f64 = posteriors.iter().sum();
                for (column, counts) in counts.by_level.iter_mut().enumerate() {
                    add_scaled(&mut counts[level(column) * members..], 1.0 / total, &posteriors);
                }
                add_scaled(&mut counts.loads, 1.0 / total, &posteriors);
                let shared = |Column { link, shared, levels, .. }: &Column| {
                    shared[link.parent.map_or(0, level) * levels + level(link.column)].ln()
                };
                counts.log_likelihood += highest + total.ln() + self.columns.iter().map(shared).sum::<f64>();
            }
            counts
        };
        let add = |mut sum: Counts, part: Counts| {
            sum.by_level.iter_mut().zip(&part.by_level).for_each(|(sums, counts)| add_scaled(sums, 1.0, counts));
            add_scaled(&mut sum.loads, 1.0, &part.loads);
            Counts { log_likelihood: sum.log_likelihood + part.log_likelihood, ..sum }
        };
        let parts: Vec<Counts> = (0..PARTS).into_par_iter().map(count_part).collect();
        parts.into_iter().reduce(add).expect("there are parts")
    }

    /// Rows laid end to end. Each value is a level plus a uniform fraction, which picks a number within the level.
    pub fn sample(&self, count: usize, seed: u64) -> Vec<f64> {
        let mut rng = random::generator(seed, Purpose::Samples, 0);
        let choice = WeightedIndex::new(self.shares()).expect("the weights are positive and finite");
        let totals: Vec<Vec<f64>> = self.columns.iter().map(Column::totals).collect();
        let mut rows = vec![0.0; count * self.columns.len()];
        for row in rows.chunks_mut(self.columns.len()) {
            let member = rng.sample(&choice);
            for (column, totals) in self.columns.iter().zip(&totals) {
                let parent_level = column.link.parent.map_or(0, |parent| row[parent] as usize);
                let level = column.draw(member, parent_level, totals, &mut rng);
                // A fraction of f32 cannot round the sum up to the next level.
                row[column.link.column] = level as f64 + f64::from(rng.random::<f32>());
            }
        }
        rows
    }
}

impl std::fmt::Debug for Likelihood {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "population of {} members after {} generations", self.config.members, self.generations)
    }
}

/// The third column is the parity of the other two, which no tree of pairs shows. Each of the four rows has the chance 1/4.
#[test]
fn members_learn_what_no_pair_of_columns_shows() {
    let rows: Vec<[u8; 3]> = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]].repeat(1000);
    let rows = Samples::from_rows(&rows).unwrap();
    let fit = |members: usize| {
        let config = LikelihoodConfig { ranges: vec![vec![false; 2]; 3], members, fewest_rows: 5, seed: 0 };
        let (mut population, mut last) = (config.init(&rows).unwrap(), 0.0);
        let note = |_: &Likelihood, _: usize, loss: f64| {
            last = loss;
            Ok(false)
        };
        population.fit(&rows, Some(200), note).unwrap();
        let samples = population.sample(4000, 0);
        let even = samples.chunks(3).filter(|row| row.iter().map(|&value| value as i32).sum::<i32>() % 2 == 0).count();
        (last, even as f64 / 4000.0)
    };
    let [(loss, even), (lone_loss, lone_even)] = [16, 1].map(fit);
    assert!((loss - 4f64.ln()).abs() < 0.03 && even > 0.97, "{loss} {even}");
    assert!((lone_loss - 8f64.ln()).abs() < 1e-6 && (lone_even - 0.5).abs() < 0.03, "{lone_loss} {lone_even}");
}
