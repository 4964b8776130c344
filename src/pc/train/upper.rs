//! The layers of a trainer that lie on the later ranks of a pipeline, as the first rank sees them.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use burn::prelude::*;

use super::{
    engine::Engine,
    request::{Addressed, Request, SentParameter},
};
use crate::{
    Error, Result,
    batch::{Batches, Minibatch},
    cluster::Leader,
    compute::{self, host},
    nn::{
        config::KppcNetworkConfig,
        model::{OnPrediction, Sums},
    },
    optim::optimizer::Parameter,
};

/// A handle to the layers. A clone has copies of them, and dropping it frees them.
pub(super) struct Upper {
    pub leader: Arc<Leader>,
    /// Whether states travel as bf16 in training.
    pub sends_bf16: bool,
    /// The number by which the ranks know this trainer.
    number: u64,
}

impl Upper {
    /// Lets each later rank create its layers.
    pub fn build(leader: Arc<Leader>, sends_bf16: bool, network: &KppcNetworkConfig) -> Result<Self> {
        let upper = Self::numbered(leader, sends_bf16);
        upper.ask(Request::Build { network: serde_json::to_string(network).map_err(Error::from_source)? })?;
        Ok(upper)
    }

    fn numbered(leader: Arc<Leader>, sends_bf16: bool) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self { leader, sends_bf16, number: COUNT.fetch_add(1, Relaxed) }
    }

    /// Sends a request without waiting for the ranks.
    pub fn tell(&self, request: Request) {
        self.leader.tell::<Addressed>((self.number, request));
    }

    /// Waits until all ranks have worked on a request, and on all before it.
    pub fn ask(&self, request: Request) -> Result<Request> {
        self.leader.ask((self.number, request)).map(|(_, answer)| answer)
    }

    /// These sums, with the loss and hits of the steps since the last call added.
    pub fn tally(&self, sums: Sums) -> Result<Sums> {
        let Request::Tally(sums) = self.ask(Request::Tally(sums))? else { unreachable!("a request keeps its kind") };
        Ok(sums)
    }

    /// Each layer's energy in the last step.
    pub fn energies(&self) -> Result<Vec<f64>> {
        let answer = self.ask(Request::Energies(Vec::new()))?;
        let Request::Energies(energies) = answer else { unreachable!("a request keeps its kind") };
        Ok(energies)
    }

    /// The parameters of one of the layers, on the device of the `lower` ones.
    pub fn parameters<B: Backend>(&self, lower: &Engine<B>, layer: usize) -> Result<Vec<Parameter<B>>> {
        let answer = self.ask(Request::Get { layer, parameters: Vec::new() })?;
        let Request::Get { parameters, .. } = answer else { unreachable!("a request keeps its kind") };
        Ok(parameters.into_iter().map(|parameter| parameter.open(lower.home())).collect())
    }

    /// Sends each batch through the `lower` layers and then through these.
    pub fn predict<B: Backend>(
        &self,
        lower: &Engine<B>,
        batches: Batches<'_, B>,
        on_prediction: OnPrediction<'_, B>,
    ) -> Result<()> {
        let request = |Minibatch { inputs, targets }: Minibatch<B, 2>| {
            ((self.number, Request::Forward(compute::to_data(lower.forward(inputs)))), targets)
        };
        self.leader.ask_all(&mut batches.map(|batch| batch.map(request)), &mut |(_, answer), targets| {
            let Request::Forward(prediction) = answer else { unreachable!("a request keeps its kind") };
            on_prediction(host::detached(Tensor::from_data(prediction, lower.home())), targets);
        })
    }

    /// Tells all ranks which of a layer's parameters learn, and gives the layer's own rank any new values.
    pub fn set_parameters<B: Backend>(
        &self,
        layer: usize,
        parameters: Vec<Parameter<B>>,
        learns: Vec<bool>,
    ) -> Result<()> {
        let parameters = parameters.into_iter().map(SentParameter::new).collect();
        // Waiting for each layer keeps a queue from holding many of them.
        self.ask(Request::Set { layer, parameters, learns }).map(drop)
    }
}

impl Clone for Upper {
    fn clone(&self) -> Self {
        let copy = Self::numbered(self.leader.clone(), self.sends_bf16);
        copy.tell(Request::Copy { from: self.number });
        copy
    }
}

impl Drop for Upper {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.tell(Request::Discard);
        }
    }
}
