//! Temporal predictive coding: one hidden state that is carried from frame to frame.

use burn::prelude::*;

use crate::{
    Activation, Error, OptimizerConfig, OptimizerKind, Result,
    batch::Sequence,
    nn::config::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, Output},
    pc::{config::InferenceConfig, train::Trainer},
    support::{config::config, error::check_shape},
};

/// The states: `[f(x̂) of the last frame, u]`; the hidden state x; the observation y.
const HIDDEN: usize = 1;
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
        /// f
        pub activation: Activation = Activation::Linear,
        /// Decides the first weights.
        pub seed: u64 = 0,
    }
}

/// Predicts `x = f(x̂) A + u B` from the last estimate, and `y = f(x) C`, and settles x on each frame.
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

/// What a [`Tracker`] makes of a sequence.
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
            (layer.weights, layer.inference_rate) = (OptimizerConfig::new(OptimizerKind::Adam, 3e-3), 0.02)
        })?;
        trainer.set_inference(InferenceConfig::new().with_steps(20).with_momentum(0.7))?;
        Ok(Tracker(trainer))
    }
}

impl<B: Backend> Tracker<B> {
    /// The tracker whose [`trainer`](Self::trainer) this is, as after [`Trainer::load`].
    pub fn from_trainer(trainer: Trainer<B>) -> Result<Self> {
        match trainer.network_config().sizes()[..] {
            [input, state, _] if input >= state => Ok(Self(trainer)),
            ref sizes => {
                Err(Error::invalid("the list of sizes", format!("{sizes:?}"), "[state + control, state, observation]"))
            }
        }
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

    /// [`track`](Self::track) with a weight update after each frame. After an error the weights are as they were.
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
        let (sizes, [steps, rows, _]) = (self.0.network_config().sizes(), observations.dims());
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
            let (prediction, mut observed) = (trainer.state(OBSERVED)?, observations.step(step)?.value());
            if let Some(mask) = &mask {
                let is_seen = mask.clone().narrow(0, step, 1).reshape([rows, 1]).expand(observed.dims());
                observed = prediction.clone().mask_where(is_seen, observed);
            }
            trainer.clamp_target(observed)?;
            // Adam would coast through a frame that holds nothing.
            if is_empty.get(step) != Some(&true) {
                on_frame(trainer)?;
            }

            track.predictions.set_value(step, prediction)?;
            track.states.set_value(step, trainer.state(HIDDEN)?)?;
            carried = trainer.activation(HIDDEN)?;
        }
        (steps > 0).then(|| trainer.compute_errors(..).and_then(|()| trainer.energy(..))).transpose()?;
        Ok(track)
    }
}
