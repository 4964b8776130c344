//! Choosing the examples that are held out.

use rand::seq::SliceRandom;

use crate::{
    Error, Result,
    compute::random::{self, Purpose},
    support::error::check_index,
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Division {
    /// This share of every class, each of which keeps at least one example.
    Share(f64),
    /// One of `count` folds, each with an equal share of every class.
    Fold { index: usize, count: usize },
}

impl Division {
    /// The indices of the examples that are kept and of those that are held out, each in order. Without `labels`, all
    /// are of one class.
    pub fn apply(self, examples: usize, labels: &[usize], classes: usize, seed: u64) -> Result<[Vec<usize>; 2]> {
        self.check(examples)?;
        let mut groups = vec![Vec::new(); classes.max(1)];
        for index in 0..examples {
            groups[labels.get(index).copied().unwrap_or(0)].push(index);
        }

        let mut generator = random::generator(seed, Purpose::Split, 0);
        let [mut kept, mut held] = [Vec::new(), Vec::new()];
        for mut members in groups.into_iter().filter(|members| !members.is_empty()) {
            members.shuffle(&mut generator);
            let held_before = held.len();
            let before = kept.len() + held_before;
            let size = members.len();
            for (at, member) in members.into_iter().enumerate() {
                // Going by the running total keeps small classes from all rounding the same way.
                let is_held = match self {
                    Self::Share(share) => {
                        at + 1 < size && held_before + at < (share * (before + size) as f64).round() as usize
                    }
                    Self::Fold { index, count } => (before + at) % count == index,
                };
                if is_held {
                    held.push(member);
                } else {
                    kept.push(member);
                }
            }
        }
        if let Self::Share(share) = self
            && held.is_empty()
        {
            let what = format!("the number of examples, in {classes} classes,");
            return Err(Error::invalid(what, examples, format!("enough to hold out a share of {share} from each")));
        }
        kept.sort_unstable();
        held.sort_unstable();
        Ok([kept, held])
    }

    fn check(self, examples: usize) -> Result<()> {
        match self {
            Self::Share(share) if share > 0.0 && share < 1.0 => Ok(()),
            Self::Share(share) => Err(Error::invalid("the held-out share", share, "above 0 and below 1")),
            Self::Fold { index, count } if (2..=examples).contains(&count) => check_index("fold", index, count),
            Self::Fold { count, .. } => {
                Err(Error::invalid("the number of folds", count, format!("from 2 to the {examples} examples")))
            }
        }
    }
}
