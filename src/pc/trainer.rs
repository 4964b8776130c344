//! The value that holds a training run, and its settings.

use burn::{prelude::*, tensor::DType};

use super::{
    InferenceConfig, KppcNetwork, KppcNetworkConfig, LearningConfig, Span,
    activity::Activity,
    fit::Position,
    stack::{Identity, Stack, identity},
};
use crate::{
    Error, Result,
    cluster::Cluster,
    error::check_rate,
    kernel::{self, Buffer, Kernels},
};

/// Trains a [`KppcNetwork`] by local rules, without autodiff.
///
/// It holds three things: the parameters, their optimisers' state, and the states and errors of the
/// present batch. [`fit`](Self::fit) and [`step`](Self::step) are made of public phases, each of which
/// takes a [`Span`]: one layer, a range, or `..` for the whole network.
///
/// A network of L layers has the states 0 (the input) to L (the target). Layer `l` predicts state
/// `l + 1` from state `l`. Phases read the errors *as last computed*, so call
/// [`compute_errors`](Self::compute_errors) wherever your schedule wants fresh ones. It does no work
/// for those that are.
///
/// ```
/// use backburn::pc::{KppcNetworkConfig, Trainer};
/// use burn::Tensor;
/// # type B = backburn::DefaultBackend;
///
/// let device = Default::default();
/// let mut trainer = Trainer::<B>::new(KppcNetworkConfig::from_sizes(&[2, 8, 2]).init(&device)?)?;
/// trainer.clamp_input(Tensor::from_data([[0.5, -1.0]], &device))?;
/// trainer.clamp_target(Tensor::from_data([[0.0, 1.0]], &device))?;
/// trainer.initialize(..)?;
/// trainer.compute_errors(..)?;
/// let before = trainer.energy(..)?;
/// trainer.update_states(..)?;
/// trainer.compute_errors(..)?;
/// assert!(trainer.energy(..)? < before);
/// trainer.update_weights(..)?;
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Trainer<B: Backend> {
    pub(super) config: KppcNetworkConfig,
    pub(super) identities: Vec<Identity>,
    pub(super) stacks: Vec<Stack<B>>,
    pub(super) activity: Activity<B>,
    pub(super) learning: Vec<LearningConfig>,
    pub(super) inference: InferenceConfig,
    pub(super) rate_scale: f64,
    pub(super) stacking: Option<bool>,
    /// The batch size, while a fit runs.
    pub(super) fit_rows: Option<usize>,
    pub(super) steps_taken: u64,
    /// The nudges so far, by which each draws its sign.
    pub(super) nudges: u64,
    /// How far the last fit has come.
    pub(super) position: Option<Position>,
    /// The output before the last step learned from it.
    pub(super) first_prediction: Buffer<B>,
    pub(super) cluster: Cluster,
    /// Whether this rank's shard is empty, and its batch only a stand-in.
    pub(super) is_idle: bool,
    pub(super) device: B::Device,
    pub(super) dtype: DType,
    /// Kept because every layer of every phase asks for the kernels, and the layers never change.
    pub(super) has_modules: bool,
}

impl<B: Backend> Trainer<B> {
    /// A trainer with the [recommended settings](LearningConfig::recommended) for the network's rules.
    pub fn new(network: KppcNetwork<B>) -> Result<Self> {
        network.config.check::<B>()?;
        network.check_shapes()?;
        let stacks: Vec<_> = network.layers.iter().enumerate().map(|(index, layer)| Stack::new(index, layer)).collect();
        Ok(Self {
            identities: network.layers.iter().map(identity).collect(),
            activity: Activity::new(&stacks),
            learning: (0..stacks.len()).map(|layer| LearningConfig::recommended(&network.config, layer)).collect(),
            inference: InferenceConfig::new(),
            rate_scale: 1.0,
            stacking: None,
            fit_rows: None,
            steps_taken: 0,
            nudges: 0,
            position: None,
            first_prediction: Buffer::default(),
            cluster: Cluster::alone(),
            is_idle: false,
            has_modules: super::network::has_modules(&network.layers),
            device: network.device(),
            dtype: network.layers[0].weight.dtype(),
            stacks,
            config: network.config,
        })
    }

    /// The network as it is now. Later training does not change it.
    pub fn network(&self) -> KppcNetwork<B> {
        let layers = self
            .stacks
            .iter()
            .flat_map(|stack| stack.layers.clone().map(|index| stack.layer(index, self.identities[index])));
        KppcNetwork { layers: layers.collect(), config: self.config.clone() }
    }

    /// Takes over the parameters of a network with the same layers and rules, such as
    /// [`network`](Self::network) after `load_record` or `map`. The optimisers and the states stay.
    pub fn set_network(&mut self, network: KppcNetwork<B>) -> Result<()> {
        network.check_shapes()?;
        let layout = |config: &KppcNetworkConfig| (config.layers.clone(), config.direct, config.output);
        if layout(&network.config) != layout(&self.config) {
            let [found, expected] = [&network.config, &self.config].map(|config| format!("{:?}", layout(config)));
            return Err(Error::invalid("the new network", found, expected));
        }
        self.unstack();
        for (index, (stack, layer)) in self.stacks.iter_mut().zip(&network.layers).enumerate() {
            for (own, new) in stack.parameters_mut().zip(Stack::new(index, layer).parameters()) {
                own.value.set(new.value.get().clone().to_device(&self.device).cast(self.dtype));
            }
            stack.version += 1;
            self.identities[index] = identity(layer);
        }
        Ok(())
    }

    /// The sizes, activations and rules of the network.
    pub fn network_config(&self) -> &KppcNetworkConfig {
        &self.config
    }

    /// Each layer's rates and optimisers.
    pub fn learning(&self) -> &[LearningConfig] {
        &self.learning
    }

    /// Changes the rates and optimisers of some layers. If any result is invalid, none is kept.
    ///
    /// ```
    /// # use backburn::pc::{KppcNetworkConfig, Trainer};
    /// # let network = KppcNetworkConfig::from_sizes(&[2, 8, 2]).init(&Default::default())?;
    /// # let mut trainer = Trainer::<backburn::DefaultBackend>::new(network)?;
    /// trainer.configure(.., |layer| layer.weights.rate = 1e-3)?;
    /// trainer.configure(0, |layer| layer.weights.decay = 0.0)?;
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn configure(&mut self, layers: impl Into<Span>, mut change: impl FnMut(&mut LearningConfig)) -> Result<()> {
        let mut learning = self.learning.clone();
        for layer in layers.into().resolve("layer", learning.len())? {
            change(&mut learning[layer]);
            learning[layer].check(layer)?;
        }
        self.learning = learning;
        self.unstack_if_unequal();
        Ok(())
    }

    /// How the states settle.
    pub fn inference(&self) -> InferenceConfig {
        self.inference
    }

    /// Changes how the states settle.
    pub fn set_inference(&mut self, inference: InferenceConfig) -> Result<()> {
        inference.check(self.config.direct)?;
        self.inference = inference;
        Ok(())
    }

    /// Sets the factor on every learning, feedback and direct rate, as a
    /// [`Schedule`](crate::Schedule) gives it. Inference rates are not scaled.
    pub fn set_rate_scale(&mut self, scale: f64) -> Result<()> {
        check_rate("the rate scale", scale)?;
        self.rate_scale = scale;
        Ok(())
    }

    /// Trains data-parallel from now on. All ranks must hold the same run, and make the same calls.
    ///
    /// [`fit`](Self::fit) gives each rank its shard of every batch. [`step`](Self::step) takes this rank's
    /// shard, which may be of any size, and learns as from all shards together.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        self.cluster = cluster;
    }

    /// The number of training steps so far.
    pub fn steps_taken(&self) -> u64 {
        self.steps_taken
    }

    pub(super) fn kernels(&self) -> &'static dyn Kernels<B> {
        super::network::kernels_for(self.has_modules, self.dtype)
    }

    /// The number of layers.
    pub(super) fn depth(&self) -> usize {
        self.learning.len()
    }

    /// Runs a phase, or several, where the kernels start fastest.
    pub(super) fn run<T: Send>(&mut self, work: impl FnOnce(&mut Self) -> T + Send) -> T {
        kernel::on_workers(self.kernels(), || work(self))
    }
}
