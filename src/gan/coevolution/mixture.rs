//! The members' weights, and which members give way to offspring of which.

use serde::{Deserialize, Serialize};

use crate::{
    Result,
    gan::sampling,
    support::error::{check_rate, check_shape},
};

/// No weight falls below this part of the even one, so that a member can come back.
const SMALLEST_SHARE: f64 = 0.05;
/// A member gives way only to the offspring of one with so many times its load.
const LOAD_RATIO: f64 = 3.0;
/// One in so many members is replaced at a time, at most.
const TURNOVER: usize = 16;

/// A member that has given way to an offspring of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replacement {
    /// The place of the member that was poor or redundant.
    pub member: usize,
    /// The overloaded one.
    pub parent: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mixture {
    pub weights: Vec<f64>,
    /// How many real samples each member has been named for since the last selection.
    loads: Vec<f64>,
    /// Whether it came in at the last selection.
    pub is_newborn: Vec<bool>,
}

impl Mixture {
    pub fn even(size: usize) -> Self {
        Self { weights: vec![1.0 / size as f64; size], loads: vec![0.0; size], is_newborn: vec![false; size] }
    }

    /// For one that a file holds.
    pub fn check(&self, size: usize) -> Result<()> {
        check_shape("the mixture", &[size; 3], &[self.weights.len(), self.loads.len(), self.is_newborn.len()])?;
        self.loads.iter().try_for_each(|&load| check_rate("a member's load", load))?;
        sampling::check_weights(&self.weights)
    }

    /// Takes [posteriors](super::loss::Logits::posteriors) of real samples.
    pub fn observe(&mut self, posteriors: &[f32]) {
        for row in posteriors.chunks(1 + self.loads.len()) {
            self.loads.iter_mut().zip(&row[1..]).for_each(|(load, &posterior)| *load += f64::from(posterior));
        }
    }

    /// The loads become the weights, which is a step of expectation-maximisation. If it `replaces`, the members with the
    /// lowest give way to offspring of those with the highest, and parent and offspring share the parent's.
    pub fn select(&mut self, replaces: bool) -> Vec<Replacement> {
        let (size, total) = (self.weights.len(), self.loads.iter().sum::<f64>());
        let mut loads = std::mem::replace(&mut self.loads, vec![0.0; size]);
        let mut order: Vec<usize> = (0..size).collect();
        order.sort_by(|&left, &right| loads[left].total_cmp(&loads[right]));
        let replacements: Vec<Replacement> = (order.iter().filter(|&&member| !self.is_newborn[member]))
            .zip(order.iter().rev())
            .take(if replaces { size.div_ceil(TURNOVER) } else { 0 })
            .take_while(|&(&member, &parent)| loads[parent] > LOAD_RATIO * loads[member])
            .map(|(&member, &parent)| Replacement { member, parent })
            .collect();

        self.is_newborn.fill(false);
        for &Replacement { member, parent } in &replacements {
            loads[parent] /= 2.0;
            (loads[member], self.is_newborn[member]) = (loads[parent], true);
        }
        loads.iter_mut().for_each(|load| *load = load.max(SMALLEST_SHARE * total / size as f64));
        let total: f64 = loads.iter().sum();
        self.weights = loads.into_iter().map(|load| load / total).collect();
        replacements
    }
}

#[test]
fn the_idlest_member_gives_way_unless_it_is_new() {
    let mut mixture = Mixture::even(4);
    mixture.observe(&[0.0, 0.0, 0.5, 0.25, 0.25, 0.0, 0.0, 1.0, 0.0, 0.0]);
    assert_eq!(mixture.select(true), [Replacement { member: 0, parent: 1 }]);
    assert_eq!(mixture.weights, [0.375, 0.375, 0.125, 0.125]);
    mixture.observe(&[0.0, 0.0, 0.5, 0.25, 0.25]);
    assert_eq!(mixture.select(true), []);
    assert_eq!(mixture.weights, [0.0125, 0.5, 0.25, 0.25].map(|load| load / 1.0125));
}
