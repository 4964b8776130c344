//! Temporal predictive coding: one hidden state that is carried from frame to frame.

use burn::prelude::*;

use crate::{
    Activation, Error, OptimizerConfig, OptimizerKind, Result,
    batch::Sequence,
    nn::config::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, Output},
    pc::{config::InferenceConfig, train::Trainer},
    support::{config::config, error::check_shape},
};

/// The hidden state x. State 0, below it, holds `[f(x̂) of the last frame, u]`.
const HIDDEN: usize = 1;
/// The state that holds the observation y.
const OBSERVED: usize = 2;

config! {
    /// Configuration of a [`Tracker`].
    #[derive(Copy, Debug, PartialEq)]
    pub struct TrackerConfig {
        /// The width of the hidden state x.
        pub d_state: usize,
        /// The width of an observation y.
        pub d_observation: usize,
    } defaults {
        /// The width of a control u.
        pub d_control: usize = 0,
        /// The activation f of the hidden state.
        pub activation: Activation = Activation::Linear,
        /// The seed of the initial weights.
        pub seed: u64 = 0,
    }
}

/// Tracks a hidden state through a sequence. It predicts `x = f(x̂) A + u B` from the last estimate x̂ and `y = f(x) C`
/// from that, and settles x on each frame's observation.
///
/// It is a two-layer network: layer 0 has the weights `[A; B]`, and layer 1 has C. With f linear, x
/// settles to a Kalman update whose prior covariance is fixed. The first frame starts from `f(x̂) = 0`.
///
/// ```
/// use backburn::{batch::Sequence, pc::TrackerConfig};
/// use burn::Tensor;
/// # type B = backburn::DefaultBackend;
///
/// let device = Default::default();
/// let frames = Sequence::<B>::from_values(Tensor::ones([6, 1, 2], &device));
/// let mut tracker = TrackerConfig::new(4, 2).init(&device)?;
/// tracker.learn(&frames, None, None)?;
/// assert_eq!(tracker.track(&frames, None, None)?.states.dims(), [6, 1, 4]);
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tracker<B: Backend>(Trainer<B>);

/// A [`Tracker`]'s estimates for a sequence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Track<B: Backend> {
    /// The settled state x̂ of each frame.
    pub states: Sequence<B>,
    /// Each observation as it was predicted from the frames before it.
    pub predictions: Sequence<B>,
}

impl TrackerConfig {
    /// A tracker that settles for 20 steps at rate 0.02 with momentum 0.7, and learns by Adam at 3e-3.
    pub fn init<B: Backend>(&self, device: &B::Device) -> Result<Tracker<B>> {
        let layer = |d_input: usize, d_output: usize| KppcLayerConfig::new(d_input, d_output).with_bias(false);
        let layers = vec![
            layer(self.d_state.saturating_add(self.d_control), self.d_state),
            layer(self.d_state, self.d_observation).with_activation(self.activation),
        ];
        let config = KppcNetworkConfig::new(layers).with_direct(DirectFeedback::None).with_output(Output::Squared);
        let mut trainer = Trainer::new(config.with_seed(self.seed).init(device)?)?;
        trainer.configure(.., |layer| {
            layer.weights = OptimizerConfig::new(OptimizerKind::Adam, 3e-3);
            layer.inference_rate = 0.02;
        })?;
        trainer.set_inference(InferenceConfig::new().with_steps(20).with_momentum(0.7))?;
        Ok(Tracker(trainer))
    }
}

impl<B: Backend> Tracker<B> {
    /// Rebuilds a tracker from its [`trainer`](Self::trainer), as after [`Trainer::load`].
    pub fn from_trainer(trainer: Trainer<B>) -> Result<Self> {
        let sizes = trainer.network_config().sizes();
        if !matches!(sizes[..], [input, state, _] if input >= state) {
            let requirement = "[state + control, state, observation], as in a tracker";
            return Err(Error::invalid("the list of the network's sizes", format!("{sizes:?}"), requirement));
        }
        Ok(Self(trainer))
    }

    /// The trainer, to read or save the weights.
    pub fn trainer(&self) -> &Trainer<B> {
        &self.0
    }

    /// The trainer, to change the weights, the rates or the settling.
    pub fn trainer_mut(&mut self) -> &mut Trainer<B> {
        &mut self.0
    }

    /// Estimates the state of each frame, and changes no weight.
    ///
    /// `mask` is `[steps, batch]`, and true for the frames that were observed. Any other frame, such as
    /// the padding after a short sequence, has no error: its state is the prediction.
    pub fn track(
        &self,
        observations: &Sequence<B>,
        controls: Option<&Sequence<B>>,
        mask: Option<Tensor<B, 2, Bool>>,
    ) -> Result<Track<B>> {
        self.clone().run(observations, controls, mask, |trainer| trainer.settle().map(drop))
    }

    /// Like [`track`](Self::track), with a weight update after each frame. After an error the weights are unchanged.
    pub fn learn(
        &mut self,
        observations: &Sequence<B>,
        controls: Option<&Sequence<B>>,
        mask: Option<Tensor<B, 2, Bool>>,
    ) -> Result<Track<B>> {
        let mut next = self.clone();
        let track = next.run(observations, controls, mask, Trainer::learn)?;
        *self = next;
        Ok(track)
    }

    fn run(
        &mut self,
        observations: &Sequence<B>,
        controls: Option<&Sequence<B>>,
        mask: Option<Tensor<B, 2, Bool>>,
        on_frame: fn(&mut Trainer<B>) -> Result<()>,
    ) -> Result<Track<B>> {
        let sizes = self.0.network_config().sizes();
        let [steps, rows, _] = observations.dims();
        check_shape("the sequence of observations", &[steps, rows, sizes[OBSERVED]], &observations.dims())?;
        let d_control = sizes[0] - sizes[HIDDEN];
        check_shape(
            "the sequence of controls",
            &[steps, rows, d_control],
            &controls.map_or([steps, rows, 0], Sequence::dims),
        )?;
        check_shape("the mask", &[steps, rows], &mask.as_ref().map_or([steps, rows], Tensor::dims))?;

        let seen: Vec<bool> = mask.iter().flat_map(|mask| mask.to_data().iter().collect::<Vec<bool>>()).collect();
        let is_empty: Vec<bool> = seen.chunks(rows.max(1)).map(|frame| !frame.contains(&true)).collect();

        let trainer = &mut self.0;
        let zeros = |state: usize| Sequence::zeros([steps, rows, sizes[state]], trainer.home().0);
        let mut track = Track { states: zeros(HIDDEN)?, predictions: zeros(OBSERVED)? };
        let mut carried = Tensor::zeros([rows, sizes[HIDDEN]], trainer.home());
        for step in 0..steps {
            if let Some(controls) = controls.filter(|_| d_control > 0) {
                carried = Tensor::cat(vec![carried, controls.step(step)?.value()], 1);
            }
            trainer.reset(..)?;
            trainer.clamp_input(carried)?;
            trainer.initialize(..)?;
            let prediction = trainer.state(OBSERVED)?;
            let mut observed = observations.step(step)?.value();
            if let Some(mask) = &mask {
                let is_seen = mask.clone().narrow(0, step, 1).reshape([rows, 1]).expand(observed.dims());
                observed = prediction.clone().mask_where(is_seen, observed);
            }
            trainer.clamp_target(observed)?;
            // A frame without any observation is skipped, as Adam's momentum would still move the weights.
            if is_empty.get(step) != Some(&true) {
                on_frame(trainer)?;
            }

            track.predictions.set_value(step, prediction)?;
            track.states.set_value(step, trainer.state(HIDDEN)?)?;
            carried = trainer.activation(HIDDEN)?;
        }
        if steps > 0 {
            // Reading the energy reports a divergence.
            trainer.compute_errors(..)?;
            trainer.energy(..)?;
        }
        Ok(track)
    }
}
