//! The flags that change a method's rates.

use backburn::{OptimizerKind, tasks::Rates};

#[derive(clap::Args)]
#[command(next_help_heading = "Rates (of the first layer, which the run prints; the others change in proportion)")]
pub struct RateFlags {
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

impl RateFlags {
    pub fn rates(&self) -> Rates {
        Rates::new()
            .with_optimizer(self.optimizer)
            .with_learning_rate(self.learning_rate)
            .with_decay(self.decay)
            .with_feedback_optimizer(self.feedback_optimizer)
            .with_feedback_rate(self.feedback_rate)
            .with_feedback_decay(self.feedback_decay)
            .with_inference_rate(self.inference_rate)
            .with_direct_rate(self.direct_rate)
    }
}
