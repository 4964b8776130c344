//! What tells one scheme of training from another.

use burn::tensor::backend::AutodiffBackend;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    batches::Batch,
    position::Position,
    state::{Setup, State},
};
use crate::{OptimizerConfig, Result, checkpoint::Tensors, compute::random::Rng, gan::networks::Rows};

/// A way of training a [`Gan`](super::Gan): [`Egan`](crate::gan::Egan) or [`Coevolving`](crate::gan::Coevolving).
pub trait Scheme: Clone + Send + Sync {
    /// The settings.
    type Config: Clone + Serialize + DeserializeOwned;
    /// What happened in one generation.
    type Generation;

    /// The settings that the run was built with.
    fn config(&self) -> &Self::Config;
}

/// What the trainer needs of any scheme's settings.
pub(in crate::gan) struct Settings {
    pub batch_size: usize,
    /// The number of samples in a row of a discriminator's input.
    pub packing: usize,
    /// The number of real batches in each generation of a fit.
    pub batches: usize,
    pub generator_optimizer: OptimizerConfig,
    pub discriminator_optimizer: OptimizerConfig,
    pub seed: u64,
}

/// A scheme's part in a run.
#[expect(private_interfaces, reason = "outside `gan` it is only a bound")]
pub(crate) trait Steps<B: AutodiffBackend>: Scheme {
    /// What messages call such a run.
    const NAME: &str;
    /// The kinds of file that hold a whole run, and an export.
    const KINDS: [&str; 2];
    /// Whether all members take the same steps, and so can be stacked.
    const STACKS: bool;
    /// What a file holds of the scheme's own state.
    type Stored: Serialize + DeserializeOwned + Default;

    /// Checks the settings for a population of this size.
    fn settings(config: &Self::Config, size: usize) -> Result<Settings>;

    /// Checks that the networks suit the scheme. `logits` are the numbers of logits that the discriminators give.
    fn new(config: Self::Config, setup: &Setup<B>, state: &State<B>, logits: &[usize]) -> Result<Self>;

    /// Runs the generation of a fit that follows `position`.
    fn step(
        &mut self,
        setup: &Setup<B>,
        state: &mut State<B>,
        real: Vec<Batch<B>>,
        position: Position,
    ) -> Result<Self::Generation>;

    /// Notes a generation in the fit's position, and ends a fit that no longer gets anywhere.
    fn note(_generation: &Self::Generation, _position: &mut Position, _generations: u64) -> Result<()> {
        Ok(())
    }

    /// Noise for sampling from a member that takes `width` values.
    fn noise(&self, rows: usize, width: usize, rng: &mut Rng, device: &B::Device) -> Rows<B>;

    /// Stores the scheme's own state: all of it, or only what sampling needs.
    fn store(&self, _tensors: &mut Tensors, _whole_run: bool) -> Self::Stored {
        Self::Stored::default()
    }

    /// The inverse of [`store`](Self::store).
    fn take_over(&mut self, _stored: Self::Stored, _tensors: &mut Tensors) -> Result<()> {
        Ok(())
    }

    /// Brings a file of an earlier format into the present layout.
    fn migrate(description: Value, _tensors: &mut Tensors) -> Result<Value> {
        Ok(description)
    }
}
