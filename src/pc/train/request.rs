//! What the first rank of a pipeline asks of the others.

use burn::{prelude::*, tensor::DType};
use serde::{Deserialize, Serialize};

use crate::{
    compute::{self, Buffer, Matrix, Moments},
    nn::model::Sums,
    optim::optimizer::Parameter,
};

/// A request, and the number of the trainer whose layers it is for.
pub(super) type Addressed = (u64, Request);

/// Each rank works on a request in turn, and may change it for the next. Configurations travel as JSON, as in a file.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Creates the rank's layers of a new network.
    Build {
        network: String,
    },
    /// Copies the layers of another trainer.
    Copy {
        from: u64,
    },
    Discard,
    /// Starts a fit on batches of up to so many rows.
    Begin {
        settings: String,
        rows: usize,
        classifies: bool,
        steps_taken: u64,
    },
    Step(Step),
    /// The last rank adds the loss and hits of the steps since the last such request.
    Tally(Sums),
    /// Ends a run of steps, and checks that the parameters are finite.
    Check,
    /// Keeps the parameters to fall back on.
    Record,
    /// Each rank appends its layers' energies.
    Energies(Vec<f64>),
    /// Ends a fit.
    End {
        falls_back: bool,
    },
    /// Each rank replaces its input state by its output, as in inference.
    Forward(TensorData),
    /// The rank that holds this layer adds its parameters.
    Get {
        layer: usize,
        parameters: Vec<SentParameter>,
    },
    /// The rank that holds this layer takes these parameters.
    Set {
        layer: usize,
        parameters: Vec<SentParameter>,
        learns: Vec<bool>,
    },
}

/// A training step. Each rank replaces its input state by its output.
#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub state: TensorData,
    pub target: TensorData,
    /// The steps before this one, from which the dropout masks follow.
    pub steps_taken: u64,
    pub rate_scale: f64,
    pub holds_hidden: bool,
    pub keeps_energies: bool,
}

/// A parameter's value, followed by its moments if it has any.
#[derive(Serialize, Deserialize)]
pub(super) struct SentParameter {
    tensors: Vec<TensorData>,
    updates: u64,
}

impl SentParameter {
    pub fn new<B: Backend>(Parameter { value, moments, updates }: Parameter<B>) -> Self {
        let tensors = [value, moments.first, moments.second].into_iter().filter_map(|mut buffer| buffer.take());
        Self { tensors: tensors.map(compute::to_data).collect(), updates }
    }

    pub fn open<B: Backend>(self, home: (&B::Device, DType)) -> Parameter<B> {
        let mut tensors = self.tensors.into_iter().map(|data| Matrix::<B>::from_data(data, home));
        let mut next = || tensors.next().map(Buffer::from).unwrap_or_default();
        Parameter { value: next(), moments: Moments { first: next(), second: next() }, updates: self.updates }
    }
}
