//! The mixtures of Gaussians in the plane on which generators are commonly measured.

use std::f64::consts::TAU;

use rand::RngExt;
use rand_distr::StandardNormal;
use strum::VariantArray;

use crate::{
    batch::{Examples, Samples},
    compute::random::{self, Purpose},
};

/// The number of points in a mixture's training set.
const POINTS: usize = 100_000;

/// A mixture of narrow, round Gaussians in the plane. A generator should cover all of them, and leave the gaps empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum GaussianMixture {
    /// 8 Gaussians on the unit circle.
    Ring,
    /// 5 × 5 Gaussians, 2 apart.
    Grid,
    /// 10 × 10 Gaussians, 2 apart.
    Grid10,
    /// The 5 × 5 grid, with weights from 1 to 20.
    Uneven,
}

impl GaussianMixture {
    /// The mixture that is called `ring`, `grid`, `grid10` or `uneven`.
    pub fn named(name: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|mixture| mixture.to_string() == name)
    }

    /// The centre of each Gaussian.
    pub fn centers(self) -> Samples {
        Samples::from_rows(&self.center_points()).expect("the centres are finite")
    }

    /// The weight of each Gaussian. Its share of the points is in proportion to that.
    pub fn weights(self) -> Vec<f64> {
        (0..self.center_points().len()).map(|index| self.weight(index) as f64).collect()
    }

    /// The deviation of each Gaussian along either axis.
    pub fn sigma(self) -> f64 {
        if self == Self::Ring { 0.01 } else { 0.05 }
    }

    /// A training set of 100,000 points. The Gaussians take turns, so each has its exact share.
    pub fn examples(self, seed: u64) -> Examples {
        let centers = self.center_points();
        let turns = centers.iter().enumerate().flat_map(|(index, center)| center.repeat(self.weight(index)));
        let mut rng = random::generator(seed, Purpose::Fill, 0);
        // The noise is rounded to f32, as it was for the runs that earlier versions saved.
        let mut noise = || f64::from(rng.sample::<f64, _>(StandardNormal) as f32);
        let points: Vec<f64> = turns.cycle().take(2 * POINTS).map(|center| center + self.sigma() * noise()).collect();
        Examples::unlabeled(Samples::new(points, &[2]).expect("the points are finite"))
    }

    fn center_points(self) -> Vec<[f64; 2]> {
        let grid = |side: i32| {
            let point = |index: i32| [index / side, index % side].map(|step| f64::from(2 * step + 1 - side));
            (0..side * side).map(point).collect()
        };
        match self {
            Self::Ring => (0..8).map(|index| (TAU * f64::from(index) / 8.0).sin_cos().into()).collect(),
            Self::Grid | Self::Uneven => grid(5),
            Self::Grid10 => grid(10),
        }
    }

    fn weight(self, index: usize) -> usize {
        match self {
            // Multiplying by 7 scatters the ranks from 0 to 24 over the grid, and each rank is then rounded to 1 to 20.
            Self::Uneven => 1 + (index * 7 % 25 * 19 + 12) / 24,
            _ => 1,
        }
    }
}
