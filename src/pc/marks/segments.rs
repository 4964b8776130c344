//! Using only a few of a model's marks. The others pass their argument through, and have no readout.

use serde::{Deserialize, Serialize};

use super::tower::TowerShape;
use crate::{Error, Result, pc::Cuts};

/// The cuts of a model with so many marks, if its states are sequences or images and nothing is set.
fn usual_count(marks: usize) -> usize {
    match marks {
        ..=6 => 1,
        7..=12 => 2,
        _ => 3,
    }
}

/// [`Cuts`] in a form that can be copied, as a rule's config can.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CutRequest {
    All,
    Count(usize),
    /// One bit for each mark.
    At(u64),
    /// A list with this mark, for which `At` has no bit.
    Beyond(usize),
}

impl From<Cuts> for CutRequest {
    fn from(cuts: Cuts) -> Self {
        match cuts {
            Cuts::All => Self::All,
            Cuts::Count(count) => Self::Count(count),
            Cuts::At(marks) => match marks.iter().find(|&&mark| mark >= u64::BITS as usize) {
                Some(&mark) => Self::Beyond(mark),
                None => Self::At(marks.iter().fold(0, |bits, mark| bits | 1 << mark)),
            },
        }
    }
}

/// A mark that a rule has chosen. The rule's record keeps it, since another batch may have other sizes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub mark: usize,
    /// Its readout, if that is a tower.
    pub tower: Option<TowerShape>,
}

/// What decides whether a mark is a good place for a cut.
pub(super) struct Place {
    /// The number of values in its state.
    pub size: usize,
    /// Whether something above the mark takes a state from below it.
    pub is_crossed: bool,
    /// Whether nothing above the mark can adapt.
    pub is_frozen: bool,
}

/// The marks to cut at, in order. Without a request, their number is the usual one.
pub(super) fn choose(request: Option<CutRequest>, places: &[Place]) -> Result<Vec<usize>> {
    let free: Vec<usize> = (0..places.len()).filter(|&mark| !places[mark].is_crossed).collect();
    let among_free = format!("the marks that no other state crosses, which are {free:?}");
    let count = match request {
        Some(CutRequest::At(bits)) => {
            let marks: Vec<usize> = (0..u64::BITS as usize).filter(|mark| bits >> mark & 1 == 1).collect();
            return match marks.iter().find(|mark| !free.contains(mark)) {
                Some(mark) => Err(Error::invalid("the mark of a cut", mark, format!("one of {among_free}"))),
                None => Ok(marks),
            };
        }
        Some(CutRequest::Count(count)) if count > free.len() => {
            return Err(Error::invalid("the number of cuts", count, format!("at most that of {among_free}")));
        }
        Some(CutRequest::Count(count)) => count,
        _ => usual_count(places.len()).min(free.len()),
    };
    // A mark under a frozen head cuts only once that head learns, so it is the last choice.
    let adapting: Vec<usize> = free.iter().copied().filter(|&mark| !places[mark].is_frozen).collect();
    Ok(balance(places, if adapting.len() >= count { &adapting } else { &free }, count))
}

/// So many of the candidates that the segments' sizes have the least sum of squares. A state counts for the segment
/// that makes it.
fn balance(places: &[Place], candidates: &[usize], count: usize) -> Vec<usize> {
    let mut below = vec![0u128];
    for place in places {
        below.push(below[below.len() - 1] + place.size as u128);
    }
    // The cheapest of some divisions, each a cost and its cuts, once a segment up to this mark is added.
    let cheapest = |divisions: &[(u128, Vec<usize>)], mark: usize| {
        let extended = divisions.iter().filter_map(|(cost, cuts)| {
            let start = cuts.last().map_or(0, |last| last + 1);
            (start <= mark + 1).then(|| (cost + (below[mark + 1] - below[start]).pow(2), cuts))
        });
        extended.min().map(|(cost, cuts)| (cost, cuts.clone()))
    };
    let mut divisions = vec![(0, Vec::new())];
    for _ in 0..count {
        let cut_at = |&mark: &usize| {
            let lower = divisions.partition_point(|(_, cuts): &(u128, Vec<usize>)| cuts.last() < Some(&mark));
            cheapest(&divisions[..lower], mark).map(|(cost, cuts)| (cost, [cuts, vec![mark]].concat()))
        };
        divisions = candidates.iter().filter_map(cut_at).collect();
    }
    cheapest(&divisions, places.len() - 1).expect("there are enough candidates").1
}

/// Checks that a rule which has made these cuts may go on with them under this request.
pub(super) fn check_kept(request: Option<CutRequest>, cuts: &[Cut], marks: usize) -> Result<()> {
    let kept: Vec<usize> = cuts.iter().map(|cut| cut.mark).collect();
    let fits = match request {
        None => true,
        Some(CutRequest::Count(count)) => count == kept.len(),
        Some(request) => request == Cuts::At(kept.clone()).into(),
    };
    if !fits {
        return Err(Error::other(format!(
            "the rule's record has cuts at the marks {kept:?}, but its settings ask for others. \
             Keep the settings that it began with, or start a new rule"
        )));
    }
    if kept.iter().any(|&mark| mark >= marks) {
        return Err(Error::other(format!(
            "the rule has cuts at the marks {kept:?}, but the model has {marks} marks. \
             Keep the same marks, or start a new rule"
        )));
    }
    Ok(())
}
