//! The command line.

use std::path::PathBuf;

use backburn::{
    Activation, OptimizerConfig, OptimizerKind,
    pc::{DirectFeedback, LearningConfig, Output},
};

use crate::common::data_flags::DataFlags;

/// Trains a predictive-coding classifier by local rules, and prints its test accuracy.
#[derive(clap::Parser)]
#[command(allow_negative_numbers = true)]
pub struct Flags {
    /// The widths of the hidden layers
    #[arg(long, value_name = "N,N,…", value_delimiter = ',', default_value = "128,128")]
    pub hidden: Vec<usize>,
    /// linear, relu, leaky_relu, gelu, sigmoid, elliott_sigmoid, tanh or hard_tanh
    #[arg(long, value_name = "NAME", default_value = "gelu")]
    pub activation: Activation,
    /// The direct feedback: gated learns at depth, plain is fastest, none is standard predictive coding
    #[arg(long, value_name = "gated|plain|none", default_value = "gated")]
    pub direct: DirectFeedback,
    /// The output loss
    #[arg(long, value_name = "cross_entropy|squared", default_value = "cross_entropy")]
    pub output: Output,
    /// Inference steps for each batch
    #[arg(long, value_name = "T", default_value_t = 1)]
    pub steps: usize,
    /// Samples in a batch
    #[arg(long, value_name = "N", default_value_t = 64)]
    pub batch: usize,
    /// Passes over the training set
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub epochs: usize,
    /// Decides the first weights, the order of the samples and any held-out set
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Train the same network by Burn's autodiff instead, for comparison
    #[arg(long)]
    pub backprop: bool,
    /// Measure on a tenth of the training set instead of the test set, for tuning
    #[arg(long)]
    pub validate: bool,
    /// Save the run here after every epoch and on Ctrl-C
    #[arg(long, value_name = "FILE", conflicts_with = "backprop")]
    pub checkpoint: Option<PathBuf>,
    /// Go on from the checkpoint, if there is one yet
    #[arg(long, requires = "checkpoint")]
    pub resume: bool,
    /// Draw the accuracy and each layer's energy
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
    /// End the output with a JSON object of the results
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub data: DataFlags,
    #[command(flatten)]
    pub rates: Rates,
}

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
    pub fn apply(&self, layer: &mut LearningConfig) {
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
