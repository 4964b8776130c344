//! How well a network answers if it stops at a cut.

use std::fmt;

use burn::prelude::Backend;
use serde::Serialize;

use crate::{Result, batch::Examples, pc::KppcNetwork};

/// The results of one [early exit](crate::tasks::Model::exit). It prints as one line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Exit {
    /// The hidden state at which it answers.
    pub state: usize,
    /// The share of samples that it classifies correctly. A regression has none.
    pub accuracy: Option<f64>,
    /// The mean output loss of a sample.
    pub loss: f64,
    /// Its multiply-adds, with those of its readout, as a share of the whole network's.
    pub work: f64,
}

impl Exit {
    /// Measures all exits on standardised examples. Without segments every state is a cut, and none is measured.
    pub(in crate::tasks) fn all<B: Backend>(network: &KppcNetwork<B>, examples: &Examples) -> Result<Vec<Self>> {
        let whole = network.config();
        let states = if whole.has_segments() { whole.cuts() } else { Vec::new() };
        let measure = |(cut, state): (usize, usize)| {
            let exit = network.exit(cut)?;
            let metrics = exit.evaluate(examples)?;
            let work = exit.config().multiply_adds() as f64 / whole.multiply_adds() as f64;
            Ok(Self { state, accuracy: metrics.accuracy, loss: metrics.loss, work })
        };
        states.into_iter().enumerate().map(measure).collect()
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let result = match self.accuracy {
            Some(accuracy) => format!("accuracy {:.2}%", 100.0 * accuracy),
            None => format!("loss {:.4}", self.loss),
        };
        write!(formatter, "at state {}, {result} for {:.0}% of the work", self.state, 100.0 * self.work)
    }
}
