//! Predictive coding: training by local rules, in which each layer learns from its own activations and errors.
//!
//! The default rule is [`primed`](Method::Primed). [`Method`] names the others, among them Direct Kolen-Pollack
//! predictive coding (DKP-PC) as [`gated`](Method::Gated) and [`plain`](Method::Plain).
//!
//! A [`KppcNetwork`] holds the parameters, and a [`Trainer`] teaches it. A [`MarkedRule`] teaches any Burn model of
//! your own.
//!
//! ```
//! use backburn::pc::{FitConfig, KppcNetworkConfig, Trainer};
//! type B = backburn::DefaultBackend;
//!
//! let mut digits = backburn::data::digits();
//! digits.standardize()?;
//! let network = KppcNetworkConfig::from_sizes(&[64, 32, 10]).init::<B>(&Default::default())?;
//! let mut trainer = Trainer::new(network)?;
//! trainer.fit(&digits.train, None, &FitConfig::new().with_epochs(5), |_| Ok(()))?;
//! assert!(trainer.network().evaluate(&digits.test)?.accuracy > Some(0.85));
//! # Ok::<(), backburn::Error>(())
//! ```

mod apps;
mod config;
mod marks;
mod rules;
mod train;

pub use apps::{AssociativeMemory, AssociativeMemoryConfig, Predictions, Track, Tracker, TrackerConfig, predict};
pub use config::{InferenceConfig, LagrangianConfig, LearningConfig, Method, Nudging, Order, WeightUpdates};
pub use marks::{
    MarkConfig, MarkedPipeline, MarkedRule, MarkedRuleConfig, MarkedRuleRecord, MarkedRun, MarkedStep, Outputs,
    Segment, States,
};
pub use train::{
    Diagnosis, Epoch, FitConfig, HeadStep, LayerGradient, MemoryUse, Mismatch, Pipeline, Progress, Report, Trainer,
    Warning,
};
#[cfg(feature = "train")]
pub use train::{KppcLearner, LearnerModel, LocalRules};

pub use crate::{
    compute::{Convolution, Pooling, Window},
    nn::{
        config::{
            Cuts, DirectFeedback, KppcLayerConfig, KppcNetworkConfig, LayerKind, NetworkBuilder, NormConfig, NormKind,
            Output, OwnLoss, PrecisionConfig, Resize, ReverseConfig, Shortcut, Span, UnitConfig, WrappedModule,
        },
        model::{BurnModule, KppcLayer, KppcNetwork, Metrics, StateDict},
    },
};
