//! Cuts: the hidden states that the primed rule keeps as states. Between two cuts, errors pass by the chain rule.

use std::{borrow::Cow, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, LayerKind, UnitConfig};
use crate::{Error, Result};

/// Where a network is cut into segments, each of which learns from the readout at its end.
///
/// It parses from `all`, from a count such as `2`, or from states such as `at 4,6`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cuts {
    /// At every hidden state, each with a matrix as its readout.
    All,
    /// This many cuts, placed so that the segments need about the same memory. No cuts at all is backprop.
    Count(usize),
    /// At these hidden states. State `s` is the output of layer `s − 1`.
    At(Vec<usize>),
}

impl From<usize> for Cuts {
    fn from(count: usize) -> Self {
        Self::Count(count)
    }
}

impl FromStr for Cuts {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let spelling = text.trim().to_lowercase();
        let parsed = match spelling.strip_prefix("at") {
            Some("") => Ok(Self::At(Vec::new())),
            Some(list) => list.split(',').map(|state| state.trim().parse()).collect::<Result<_, _>>().map(Self::At),
            None if spelling == "all" => Ok(Self::All),
            None => spelling.parse().map(Self::Count),
        };
        let choices = "`all`, a count such as `2`, or states such as `at 4,6`";
        parsed.map_err(|_| Error::invalid("the cuts", format!("{text:?}"), choices))
    }
}

impl fmt::Display for Cuts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => formatter.write_str("all"),
            Self::Count(count) => write!(formatter, "{count}"),
            Self::At(states) => {
                write!(formatter, "at {}", states.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
            }
        }
    }
}

impl KppcNetworkConfig {
    /// Replaces the network's cuts and readouts. Only the primed rule has cuts, and no skip may pass over one.
    ///
    /// Under `Count` and `At`, a cut after a convolution gets a small convolutional network as its readout, and any
    /// other cut a matrix.
    ///
    /// ```
    /// use backburn::pc::{Cuts, KppcNetworkConfig};
    ///
    /// let network = KppcNetworkConfig::residual(64, 32, 12, 10)?;
    /// assert_eq!(network.clone().with_cuts(2)?.cuts(), [4, 8]);
    /// assert_eq!(network.with_cuts(Cuts::At(vec![5]))?.cuts(), [5]);
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn with_cuts(self, cuts: impl Into<Cuts>) -> Result<Self> {
        let mut network = self.without_cuts();
        let cuts = cuts.into();
        if cuts != Cuts::All {
            network.require_primed("cuts")?;
            network.check_layers()?;
        }
        let states = match cuts {
            Cuts::All => return Ok(network),
            Cuts::Count(count) => network.balanced_cuts(count)?,
            Cuts::At(states) => states,
        };
        let hidden = network.layers.len() - 1;
        for layer in &mut network.layers[..hidden] {
            layer.ends_in_state = false;
        }
        for state in states {
            network.check_hidden(state)?;
            network.layers[state - 1].readout = network.default_readout(state);
            network.layers[state - 1].ends_in_state = true;
        }
        network.check_cuts()?;
        Ok(network)
    }

    /// Takes over the cuts and readouts of a network with the same hidden layers.
    pub fn with_cuts_of(mut self, other: &Self) -> Self {
        for (layer, other) in self.layers.iter_mut().zip(&other.layers) {
            layer.ends_in_state = other.ends_in_state;
            layer.readout.clone_from(&other.readout);
        }
        self
    }

    /// The hidden states that are cuts, from the input up. Under any rule but `primed`, all of them are.
    pub fn cuts(&self) -> Vec<usize> {
        (1..self.layers.len()).filter(|&state| self.is_cut(state)).collect()
    }

    /// Whether errors pass by the chain rule through any hidden state, as it is no cut.
    pub fn has_segments(&self) -> bool {
        (1..self.layers.len()).any(|state| !self.is_cut(state))
    }

    /// Whether the network has segments, or a readout that is a network.
    pub(crate) fn has_own_cuts(&self) -> bool {
        self.direct == DirectFeedback::Primed && self.layers.iter().rev().skip(1).any(|layer| !layer.has_plain_end())
    }

    fn is_cut(&self, state: usize) -> bool {
        self.direct != DirectFeedback::Primed || self.layers[state - 1].ends_in_state
    }

    /// The network with a state and a matrix after every layer.
    pub(crate) fn without_cuts(mut self) -> Self {
        self.layers = self.layers.into_iter().map(KppcLayerConfig::without_cut).collect();
        self
    }

    /// The network as it is built and trained. Only the primed rule has cuts and readout networks, the output is always
    /// a state, and a readout's dense end is as wide as the target. So a preset's rule or last layer can be replaced.
    pub(crate) fn in_effect(&self) -> Cow<'_, Self> {
        if self.layers.iter().all(KppcLayerConfig::has_plain_end) {
            return Cow::Borrowed(self);
        }
        let mut network = self.clone();
        if self.direct != DirectFeedback::Primed {
            return Cow::Owned(network.without_cuts());
        }
        let last = network.layers.pop().map(KppcLayerConfig::without_cut);
        network.layers.extend(last);
        let ends = network.layers.iter_mut().filter_map(|layer| layer.readout.last_mut());
        for end in ends.filter(|end| end.kind == LayerKind::Dense) {
            end.d_output = self.d_target();
        }
        Cow::Owned(network)
    }

    pub(crate) fn require_primed(&self, what: &str) -> Result<()> {
        if self.direct == DirectFeedback::Primed {
            return Ok(());
        }
        Err(Error::invalid("the direct feedback", self.direct, format!("`primed`, the only rule with {what}")))
    }

    pub(super) fn check_hidden(&self, state: usize) -> Result<()> {
        let requirement = match self.layers.len() {
            depth if (1..depth).contains(&state) => return Ok(()),
            0 | 1 => "left out, as the network has no hidden state".into(),
            depth => format!("at a hidden state, from 1 to {}", depth - 1),
        };
        Err(Error::invalid("a cut", format!("at state {state}"), requirement))
    }

    /// Checks that no skip leaves its segment, and that each readout lies at a cut and predicts the target.
    pub(super) fn check_cuts(&self) -> Result<()> {
        let has_segments = self.has_segments();
        for (state, skip) in self.skips_over().into_iter().enumerate().take(self.layers.len()).skip(1) {
            let layer = &self.layers[state - 1];
            if let Some(skip) = skip.filter(|_| has_segments && layer.ends_in_state) {
                let found = format!("at state {state}, which the skip of layer {skip} passes over");
                return Err(Error::invalid("a cut", found, format!("at one of the states {:?}", self.places())));
            }
            let Some(end) = layer.readout.last() else { continue };
            let what = format!("the readout of state {state}");
            if !layer.ends_in_state {
                return Err(Error::invalid(what, "set", format!("at one of the cuts, {:?}", self.cuts())));
            }
            if end.d_output != self.d_target() {
                let requirement = format!("as wide as the target, {}", self.d_target());
                return Err(Error::invalid(what, format!("{} wide", end.d_output), requirement));
            }
        }
        Ok(())
    }

    /// For each state, a layer whose skip passes over it, if there is one.
    fn skips_over(&self) -> Vec<Option<usize>> {
        let mut over = vec![None; self.layers.len() + 1];
        for (index, layer) in self.layers.iter().enumerate() {
            over[index + 2 - layer.skip.unwrap_or(1)..=index].fill(Some(index));
        }
        over
    }

    /// The hidden states at which a cut can lie.
    pub(super) fn places(&self) -> Vec<usize> {
        let over = self.skips_over();
        (1..self.layers.len()).filter(|&state| over[state].is_none()).collect()
    }

    /// The places that lie nearest to equal shares of the values that a backward pass needs.
    fn balanced_cuts(&self, count: usize) -> Result<Vec<usize>> {
        let places = self.places();
        if count > places.len() {
            let requirement = format!("at most {}, the hidden states that no skip passes over", places.len());
            return Err(Error::invalid("the number of cuts", count, requirement));
        }
        // The values that are kept below each state.
        let mut below = vec![0.0];
        for layer in &self.layers {
            let maps = layer.forward_units().map(UnitConfig::map_widths).map(|[_, output]| output as f64);
            below.push(below[below.len() - 1] + maps.sum::<f64>() + layer.d_output() as f64);
        }
        let mut first = 0;
        let place = |cut: usize| {
            let share = below[self.layers.len()] * (cut + 1) as f64 / (count + 1) as f64;
            let distance = |at: usize| (below[places[at]] - share).abs();
            // Each later cut needs a place of its own.
            let candidates = first..=places.len() - (count - cut);
            let nearest = candidates.min_by(|&a, &b| distance(a).total_cmp(&distance(b))).expect("there are enough");
            first = nearest + 1;
            places[nearest]
        };
        Ok((0..count).map(place).collect())
    }
}

impl KppcLayerConfig {
    /// Whether the layer ends in a state that has no readout network.
    pub(crate) fn has_plain_end(&self) -> bool {
        self.ends_in_state && self.readout.is_empty()
    }

    pub(crate) fn without_cut(self) -> Self {
        Self { ends_in_state: true, readout: Vec::new(), ..self }
    }
}
