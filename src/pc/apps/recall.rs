//! Associative memory: store patterns in a network's weights, and recall them by settling.

use burn::prelude::*;

use crate::{
    Activation, Error, OptimizerConfig, OptimizerKind, Result, Schedule, compute,
    nn::config::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, Output},
    pc::{config::InferenceConfig, train::Trainer},
    support::{
        config::config,
        error::{check_positive, check_shape},
    },
};

/// The state that holds a constant 1. The weights above it are the code's learned prior.
const CONSTANT: usize = 0;
/// The hidden state, which has one unit for each pattern.
const CODE: usize = 1;
/// The state that holds the patterns and the cues.
const PATTERN: usize = 2;

config! {
    /// Configuration of an [`AssociativeMemory`]. The defaults suit values between 0 and 1.
    #[derive(Copy, Debug, PartialEq)]
    pub struct AssociativeMemoryConfig {} defaults {
        /// The number of weight updates that store the patterns. Each update sees all patterns.
        pub epochs: usize = 300,
        /// The number of settling steps in a recall. Keep `steps · (1 − momentum)` at 15 or more.
        pub steps: usize = 500,
        /// The momentum of the states in a recall.
        pub momentum: f64 = 0.97,
    }
}

/// Stores patterns in the weights of a generative network, and recalls a pattern from a partial or noisy cue.
///
/// Each pattern is stored with one rectified unit on, under a prior that holds all units well below
/// zero. Settling then explains a cue by very few units, which leaves no room for noise.
///
/// ```
/// use backburn::pc::AssociativeMemoryConfig;
/// use burn::Tensor;
/// # type B = backburn::DefaultBackend;
///
/// let device = Default::default();
/// let patterns = Tensor::<B, 2>::from_data([[1.0, 0.0, 0.0, 1.0], [0.0, 1.0, 1.0, 0.0]], &device);
/// let memory = AssociativeMemoryConfig::new().store(patterns)?;
/// let (cue, known) = ([[0.0, 1.0, 0.0, 0.0]], [[true, true, false, false]]);
/// let recalled = memory.complete(Tensor::from_data(cue, &device), Tensor::from_data(known, &device))?;
/// assert!(recalled.slice([0..1, 2..3]).into_scalar() > 0.8);
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct AssociativeMemory<B: Backend>(Trainer<B>);

impl AssociativeMemoryConfig {
    /// Stores the rows of `patterns`.
    pub fn store<B: Backend>(&self, patterns: Tensor<B, 2>) -> Result<AssociativeMemory<B>> {
        let [count, width] = patterns.dims();
        let device = patterns.device();
        check_positive("the number of patterns", count)?;
        check_positive("the number of epochs", self.epochs)?;
        // A unit below zero must still receive the error from above, or no unit would ever turn on.
        let decoder = KppcLayerConfig::new(count, width)
            .with_activation(Activation::Relu)
            .with_derivative(Some(Activation::Linear));
        let config = KppcNetworkConfig::new(vec![KppcLayerConfig::new(1, count), decoder]);
        let mut trainer =
            Trainer::new(config.with_direct(DirectFeedback::None).with_output(Output::Squared).init(&device)?)?;
        trainer.set_inference(InferenceConfig::new().with_steps(self.steps).with_momentum(self.momentum))?;
        trainer.configure(.., |layer| layer.weights = OptimizerConfig::new(OptimizerKind::Adam, 0.1))?;
        trainer.clamp(PATTERN, patterns.clone())?;

        let spread = compute::to_f64s((patterns.clone() - patterns.mean_dim(0)).square().sum())[0] / count as f64;
        let on = (spread.sqrt() / 16.0).max(0.02);
        let off = -(width as f64).sqrt() / 4.0;
        trainer.clamp(CONSTANT, Tensor::ones([count, 1], &device))?;
        trainer.clamp(CODE, Tensor::eye(count, &device) * (on - off) + off)?;
        for epoch in 0..self.epochs {
            trainer.set_rate_scale(Schedule::new().factor(epoch, self.epochs))?;
            trainer.compute_errors(..)?;
            trainer.update_weights(..)?;
        }

        // The code's rate must stay below the inverse of the energy's curvature.
        let curvature = 1.0 + compute::to_f64s(trainer.network().layers()[CODE].weight().square().sum())[0];
        let rate = 1.5 * (1.0 + self.momentum) / curvature;
        trainer.configure(CODE, |layer| {
            layer.inference_rate = rate;
            layer.output_rate = Some(0.1);
        })?;
        trainer.reset(..)?;
        Ok(AssociativeMemory(trainer))
    }
}

impl<B: Backend> AssociativeMemory<B> {
    /// Keeps each row of `cues` where `known` is true, and recalls the rest.
    pub fn complete(&self, cues: Tensor<B, 2>, known: Tensor<B, 2, Bool>) -> Result<Tensor<B, 2>> {
        check_shape("the mask", &cues.dims(), &known.dims())?;
        // An unknown value may be anything, even NaN, which clamping would refuse.
        let cues = cues.mask_fill(known.clone().bool_not(), 0.0);
        self.settled(|trainer| trainer.clamp_where(PATTERN, cues, known))?.state(PATTERN)
    }

    /// Settles on each row of `cues`, and returns the pattern that the network then predicts.
    pub fn denoise(&self, cues: Tensor<B, 2>) -> Result<Tensor<B, 2>> {
        self.settled(|trainer| trainer.clamp(PATTERN, cues))?.prediction(CODE)
    }

    /// The trainer that holds the patterns, to save or to study.
    pub fn trainer(&self) -> &Trainer<B> {
        &self.0
    }

    /// Rebuilds a memory from its [`trainer`](Self::trainer), as after [`Trainer::load`].
    pub fn from_trainer(mut trainer: Trainer<B>) -> Result<Self> {
        let sizes = trainer.network_config().sizes();
        if !matches!(sizes[..], [1, _, _]) {
            let requirement = "[1, patterns, width], as in an associative memory";
            return Err(Error::invalid("the list of the network's sizes", format!("{sizes:?}"), requirement));
        }
        trainer.reset(..)?;
        Ok(Self(trainer))
    }

    /// A copy of the trainer that has settled on the cues which `present` clamps.
    fn settled(&self, present: impl FnOnce(&mut Trainer<B>) -> Result<()>) -> Result<Trainer<B>> {
        let mut trainer = self.0.clone();
        present(&mut trainer)?;
        trainer.clamp(CONSTANT, Tensor::ones([trainer.batch_size(), 1], trainer.home()))?;
        trainer.initialize(..)?;
        trainer.settle()?;
        // Reading the energy reports a divergence.
        trainer.energy(..)?;
        Ok(trainer)
    }
}
