//! The members' shares of the mixture, and the selection that sets them and replaces idle members.

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    support::error::{check_rate, check_shape},
};

/// No weight falls below this part of an even share, so that a member can come back.
const SMALLEST_SHARE: f64 = 0.05;
/// A member is replaced only by the offspring of one whose load is more than this many times its own.
const LOAD_RATIO: f64 = 3.0;
/// A selection replaces at most one in this many members.
const TURNOVER: usize = 16;

/// A member that has given way to an offspring of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replacement {
    /// The index of the member that was poor or redundant.
    pub member: usize,
    /// The index of the overloaded member whose offspring took its place.
    pub parent: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mixture {
    pub weights: Vec<f64>,
    /// Each member's load: the number of real samples that have been ascribed to it since the last selection.
    loads: Vec<f64>,
    /// Whether each member came in at the last selection.
    pub is_newborn: Vec<bool>,
}

impl Mixture {
    pub fn even(size: usize) -> Self {
        Self { weights: vec![1.0 / size as f64; size], loads: vec![0.0; size], is_newborn: vec![false; size] }
    }

    /// Checks a mixture that was read from a file.
    pub fn check(&self, size: usize) -> Result<()> {
        check_shape("the mixture", &[size; 3], &[self.weights.len(), self.loads.len(), self.is_newborn.len()])?;
        self.loads.iter().try_for_each(|&load| check_rate("a member's load", load))?;
        match self.weights.iter().position(|&weight| !(weight > 0.0 && weight <= 1.0)) {
            Some(member) => Err(Error::invalid(
                format!("the share of member {member}"),
                self.weights[member],
                "above 0 and at most 1",
            )),
            None => Ok(()),
        }
    }

    /// Adds to each member's load how likely it is to have made a real sample, or the sum of that over several.
    pub fn observe(&mut self, posteriors: &[impl Copy + Into<f64>]) {
        for (load, &posterior) in self.loads.iter_mut().zip(posteriors) {
            *load += posterior.into();
        }
    }

    /// Sets the weights in proportion to these.
    pub fn weigh(&mut self, weights: Vec<f64>) {
        let total: f64 = weights.iter().sum();
        self.weights = weights.into_iter().map(|weight| weight / total).collect();
    }

    /// The loads become the weights, which is a step of expectation-maximisation. If `may_replace` is set, the members
    /// with the lowest loads give way to offspring of those with the highest, and each parent shares its load with its offspring.
    pub fn select(&mut self, may_replace: bool) -> Vec<Replacement> {
        let size = self.weights.len();
        let total: f64 = self.loads.iter().sum();
        let mut loads = std::mem::replace(&mut self.loads, vec![0.0; size]);
        let mut order: Vec<usize> = (0..size).collect();
        order.sort_by(|&left, &right| loads[left].total_cmp(&loads[right]));
        let replacements: Vec<Replacement> = (order.iter().filter(|&&member| !self.is_newborn[member]))
            .zip(order.iter().rev())
            .take(if may_replace { size.div_ceil(TURNOVER) } else { 0 })
            .take_while(|&(&member, &parent)| loads[parent] > LOAD_RATIO * loads[member])
            .map(|(&member, &parent)| Replacement { member, parent })
            .collect();

        self.is_newborn.fill(false);
        for &Replacement { member, parent } in &replacements {
            loads[parent] /= 2.0;
            loads[member] = loads[parent];
            self.is_newborn[member] = true;
        }
        for load in &mut loads {
            *load = load.max(SMALLEST_SHARE * total / size as f64);
        }
        self.weigh(loads);
        replacements
    }
}

#[test]
fn the_idlest_member_gives_way_unless_it_is_new() {
    let mut mixture = Mixture::even(4);
    mixture.observe(&[0.0, 1.5, 0.25, 0.25]);
    assert_eq!(mixture.select(true), [Replacement { member: 0, parent: 1 }]);
    assert_eq!(mixture.weights, [0.375, 0.375, 0.125, 0.125]);
    mixture.observe(&[0.0, 0.5, 0.25, 0.25]);
    assert_eq!(mixture.select(true), []);
    assert_eq!(mixture.weights, [0.0125, 0.5, 0.25, 0.25].map(|load| load / 1.0125));
}
