//! The flags that change a trainer's rates.

use backburn::{
    DefaultBackend as B, OptimizerConfig, OptimizerKind, Result,
    pc::{LearningConfig, Trainer},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Rates (the defaults depend on the rule; the run prints them)")]
pub struct Rates {
    /// The optimiser of the weights and biases
    #[arg(long, value_name = "sgd|adam|adamw")]
    optimizer: Option<OptimizerKind>,
    /// Its rate
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f64>,
    /// Its weight decay
    #[arg(long, value_name = "RATE")]
    decay: Option<f64>,
    /// The optimiser of the feedback matrices
    #[arg(long, value_name = "sgd|adam|adamw")]
    feedback_optimizer: Option<OptimizerKind>,
    /// Its rate
    #[arg(long, value_name = "RATE")]
    feedback_rate: Option<f64>,
    /// Its weight decay
    #[arg(long, value_name = "RATE")]
    feedback_decay: Option<f64>,
    /// The step size of the states
    #[arg(long, value_name = "RATE")]
    inference_rate: Option<f64>,
    /// The rate of the plain rule's direct update
    #[arg(long, value_name = "RATE")]
    direct_rate: Option<f64>,
}

impl Rates {
    /// Applies the flags to every layer, and prints the first layer's rates.
    pub fn configure(&self, trainer: &mut Trainer<B>) -> Result<()> {
        trainer.configure(.., |layer| self.apply(layer))?;
        let LearningConfig { weights, feedback, inference_rate, direct_rate, .. } = trainer.learning()[0];
        super::note(format_args!(
            "W by {} at {} (decay {}), Ψ by {} at {}, inference rate {inference_rate}, direct rate {direct_rate}",
            weights.kind, weights.rate, weights.decay, feedback.kind, feedback.rate,
        ));
        Ok(())
    }

    fn apply(&self, layer: &mut LearningConfig) {
        let adjust = |usual: OptimizerConfig, kind: Option<OptimizerKind>, rate: Option<f64>, decay: Option<f64>| {
            let mut config = kind.filter(|&kind| kind != usual.kind).map_or(usual, OptimizerConfig::recommended);
            if config.kind == OptimizerKind::Adam {
                (config.rate, config.beta_1) = (usual.rate, usual.beta_1);
            }
            (config.rate, config.decay) = (rate.unwrap_or(config.rate), decay.unwrap_or(config.decay));
            config
        };
        layer.weights = adjust(layer.weights, self.optimizer, self.learning_rate, self.decay);
        layer.feedback = adjust(layer.feedback, self.feedback_optimizer, self.feedback_rate, self.feedback_decay);
        layer.inference_rate = self.inference_rate.unwrap_or(layer.inference_rate);
        layer.direct_rate = self.direct_rate.unwrap_or(layer.direct_rate);
    }
}
