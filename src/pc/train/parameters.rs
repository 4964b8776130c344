//! A trainer's network, whether its layers lie here or on the ranks of a pipeline.

use std::path::Path;

use burn::{data::dataset::Dataset, prelude::*};

use super::Trainer;
use crate::{
    Error, Result,
    batch::{Batches, Item},
    checkpoint::DataInfo,
    nn::{
        config::KppcNetworkConfig,
        model::{self, BatchPredictor, KppcNetwork, Metrics, OnPrediction},
    },
    optim::optimizer::Parameter,
};

/// The network.
impl<B: Backend> Trainer<B> {
    /// The network as it is now. Later training does not change it.
    ///
    /// # Panics
    /// In a [pipeline](crate::pc::Pipeline) it gathers all layers here, and panics if the cluster has finished.
    pub fn network(&self) -> KppcNetwork<B> {
        if !self.is_split() {
            return self.engine.network();
        }
        let parameters =
            (0..self.depth()).flat_map(|layer| self.parameters_of(layer).unwrap_or_else(|error| panic!("{error}")));
        let values = parameters.map(|parameter| parameter.value.into_tensor());
        KppcNetwork::from_parts(
            self.network_config(),
            self.engine.parameter_meta().iter().copied().zip(values).collect(),
        )
    }

    /// Takes over the parameters of a network with the same layers and rules, such as
    /// [`network`](Self::network) after `load_record` or `map`. The optimisers and the states stay.
    pub fn set_network(&mut self, network: KppcNetwork<B>) -> Result<()> {
        network.check_shapes()?;
        check_same_network(network.config(), self.network_config())?;
        if !self.is_split() {
            self.engine.set_parts(network.parts());
            return Ok(());
        }
        for (index, layer) in network.layers().iter().enumerate() {
            let (mut parameters, mut learns) = (self.parameters_of(index)?, Vec::new());
            for (parameter, (meta, value)) in parameters.iter_mut().zip(layer.parts()) {
                parameter.value.set(value);
                learns.push(meta.learns);
            }
            self.set_parameters_of(index, parameters, learns)?;
        }
        Ok(())
    }

    /// The network's [`evaluate`](KppcNetwork::evaluate). In a pipeline, each layer stays on its rank.
    pub fn evaluate<I: Item>(&self, dataset: &(impl Dataset<I> + ?Sized)) -> Result<Metrics> {
        model::evaluate(self, dataset)
    }

    /// The network's [`export`](KppcNetwork::export). In a pipeline, one layer at a time comes here.
    pub fn export(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        let values = |layer: usize| {
            Ok(self.parameters_of(layer)?.into_iter().map(|parameter| parameter.value.into_tensor()).collect())
        };
        model::export::<B>(path.as_ref(), self.network_config(), data, &values)
    }

    /// Whether some layers lie on other ranks.
    pub(crate) fn is_split(&self) -> bool {
        self.upper.is_some()
    }

    /// A layer's parameters with their optimisers' state.
    #[inline(never)]
    pub(super) fn parameters_of(&self, layer: usize) -> Result<Vec<Parameter<B>>> {
        if let Some(upper) = self.upper.as_ref().filter(|_| !self.engine.held().contains(&layer)) {
            return upper.parameters(&self.engine, layer);
        }
        let mut parameters = Vec::new();
        self.engine.read_parameters(layer..layer + 1, &mut parameters);
        Ok(parameters)
    }

    /// The inverse of [`parameters_of`](Self::parameters_of). `learns` says which of them are not frozen.
    pub(super) fn set_parameters_of(
        &mut self,
        layer: usize,
        mut parameters: Vec<Parameter<B>>,
        learns: Vec<bool>,
    ) -> Result<()> {
        self.engine.set_learning(layer, &learns);
        if self.engine.held().contains(&layer) {
            self.engine.set_parameters(layer..layer + 1, std::mem::take(&mut parameters));
        }
        self.upper.as_ref().map_or(Ok(()), |upper| upper.set_parameters(layer, parameters, learns))
    }
}

impl<B: Backend> BatchPredictor<B> for Trainer<B> {
    fn network_config(&self) -> &KppcNetworkConfig {
        self.engine.config()
    }

    fn input_device(&self) -> B::Device {
        self.home().0.clone()
    }

    #[inline(never)]
    fn predict_batches(&self, batches: Batches<'_, B>, on_prediction: OnPrediction<'_, B>) -> Result<()> {
        match &self.upper {
            Some(upper) => upper.predict(&self.engine, batches, on_prediction),
            None => self.engine.network().predict_batches(batches, on_prediction),
        }
    }
}

/// Checks that a new network has the layers, the direct feedback and the loss of the present one.
fn check_same_network(new: &KppcNetworkConfig, present: &KppcNetworkConfig) -> Result<()> {
    fn check<T: PartialEq + std::fmt::Debug>(what: impl std::fmt::Display, new: &T, present: &T) -> Result<()> {
        if new == present {
            return Ok(());
        }
        let requirement = format!("{present:?}, as in the trainer");
        Err(Error::invalid(format!("{what} of the new network"), format!("{new:?}"), requirement))
    }
    check("the number of layers", &new.layers.len(), &present.layers.len())?;
    for (index, (new, present)) in new.layers.iter().zip(&present.layers).enumerate() {
        check(format_args!("layer {index}"), new, present)?;
    }
    check("the direct feedback", &new.direct, &present.direct)?;
    check("the loss", &new.objective(), &present.objective())
}
