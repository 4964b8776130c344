//! Changes to the rates that a method recommends.

use burn::prelude::Backend;

use crate::{
    OptimizerConfig, OptimizerKind, Result,
    pc::{LearningConfig, Method, Trainer},
    support::config::config,
};

config! {
    /// Overrides of a trainer's optimisers and rates. What is `None` stays as it is.
    ///
    /// A number is the value for the first layer. The other layers change by the same factor, so they keep the
    /// proportions that the method needs, and a value that the first layer already has changes nothing.
    ///
    /// ```
    /// use backburn::{pc::{KppcNetworkConfig, Trainer}, tasks::Rates};
    ///
    /// let network = KppcNetworkConfig::from_sizes(&[4, 8, 2]).init(&Default::default())?;
    /// let mut trainer = Trainer::<backburn::DefaultBackend>::new(network)?;
    /// let [first, last] = [0, 1].map(|layer| trainer.learning()[layer].weights.rate);
    /// Rates::new().with_learning_rate(Some(2.0 * first)).apply(&mut trainer)?;
    /// assert_eq!(trainer.learning()[1].weights.rate, 2.0 * last);
    /// # Ok::<(), backburn::Error>(())
    /// ```
    #[derive(Copy, Debug, PartialEq)]
    pub struct Rates {} defaults {
        /// The optimiser of the weights and biases.
        pub optimizer: Option<OptimizerKind> = None,
        /// The rate of the weights and biases.
        pub learning_rate: Option<f64> = None,
        /// The decay of the weights.
        pub decay: Option<f64> = None,
        /// The optimiser of the feedback matrices Ψ.
        pub feedback_optimizer: Option<OptimizerKind> = None,
        /// The rate of the feedback matrices.
        pub feedback_rate: Option<f64> = None,
        /// The decay of the feedback matrices.
        pub feedback_decay: Option<f64> = None,
        /// The step size of the states.
        pub inference_rate: Option<f64> = None,
        /// The rate of the plain rule's direct update.
        pub direct_rate: Option<f64> = None,
    }
}

impl Rates {
    /// Changes the optimisers and rates of every layer.
    pub fn apply<B: Backend>(&self, trainer: &mut Trainer<B>) -> Result<()> {
        let first = trainer.learning()[0];
        trainer.configure(.., |layer| *layer = self.adjust_layer(*layer, &first))
    }

    /// A trainer's rule and the rates of its first layer, as a line for people to read.
    pub fn describe<B: Backend>(trainer: &Trainer<B>) -> String {
        let LearningConfig { weights, feedback, inference_rate, direct_rate, .. } = trainer.learning()[0];
        format!(
            "rule {}: W by {}, Ψ by {}, inference rate {inference_rate}, direct rate {direct_rate}",
            describe_rule(trainer),
            describe_optimizer(&weights),
            describe_optimizer(&feedback),
        )
    }

    pub(super) fn adjust_layer(&self, mut layer: LearningConfig, first: &LearningConfig) -> LearningConfig {
        layer.weights = self.adjust_weights(layer.weights, first.weights);
        layer.feedback =
            adjust(layer.feedback, first.feedback, self.feedback_optimizer, self.feedback_rate, self.feedback_decay);
        layer.inference_rate = scale(layer.inference_rate, first.inference_rate, self.inference_rate);
        layer.direct_rate = scale(layer.direct_rate, first.direct_rate, self.direct_rate);
        layer
    }

    pub(super) fn adjust_weights(&self, layer: OptimizerConfig, first: OptimizerConfig) -> OptimizerConfig {
        adjust(layer, first, self.optimizer, self.learning_rate, self.decay)
    }
}

pub(super) fn describe_optimizer(optimizer: &OptimizerConfig) -> String {
    format!("{} at {} (decay {})", optimizer.kind, optimizer.rate, optimizer.decay)
}

/// The name of a trainer's method, with the inference steps where they are not that method's.
fn describe_rule<B: Backend>(trainer: &Trainer<B>) -> String {
    let (method, steps) = (method_of(trainer), trainer.inference().steps);
    let has_usual_steps = steps == method.inference_for(trainer.network_config()).steps;
    let has_usual_rate = trainer.learning()[0].inference_rate == method.inference_rate();
    match method {
        // Without its steps and its rate, all that is left of `pc` is the direct feedback `none`.
        Method::Pc if !(has_usual_steps && has_usual_rate) => format!("none with T = {steps}"),
        _ if has_usual_steps => method.to_string(),
        _ => format!("{method} with T = {steps}"),
    }
}

/// The method whose settings a trainer has, whatever its rates and its number of inference steps.
pub(super) fn method_of<B: Backend>(trainer: &Trainer<B>) -> Method {
    let (network, inference) = (trainer.network_config(), trainer.inference());
    if network.layers.iter().any(|layer| layer.reverse.is_some()) {
        return Method::Bidirectional;
    }
    let mut candidates = Method::ALL.iter().copied().filter(|method| method.direct() == network.direct);
    let exact = candidates.clone().find(|method| method.inference(1).with_steps(inference.steps) == inference);
    exact.or_else(|| candidates.next()).unwrap_or_default()
}

/// One layer's optimiser, once the first layer's has this kind, rate and decay.
fn adjust(
    layer: OptimizerConfig,
    first: OptimizerConfig,
    kind: Option<OptimizerKind>,
    rate: Option<f64>,
    decay: Option<f64>,
) -> OptimizerConfig {
    let [mut layer, first] = [layer, first].map(|optimizer| switch(optimizer, kind.unwrap_or(optimizer.kind)));
    layer.rate = scale(layer.rate, first.rate, rate);
    layer.decay = scale(layer.decay, first.decay, decay);
    layer
}

fn switch(optimizer: OptimizerConfig, kind: OptimizerKind) -> OptimizerConfig {
    match (optimizer.kind, kind) {
        (from, to) if from == to => optimizer,
        // Adam can keep AdamW's rates, but it adds the decay to the gradient, where it would be far too strong.
        (OptimizerKind::AdamW, OptimizerKind::Adam) => OptimizerConfig { kind, decay: 0.0, ..optimizer },
        _ => OptimizerConfig::recommended(kind),
    }
}

/// One layer's value, once the first layer's has gone from `first` to `wanted`.
fn scale(value: f64, first: f64, wanted: Option<f64>) -> f64 {
    match wanted {
        None => value,
        Some(wanted) if wanted == first => value,
        // Without a division, the first layer gets exactly what was asked for.
        Some(wanted) if value == first || first == 0.0 => wanted,
        Some(wanted) => value * (wanted / first),
    }
}
