//! What a user has set for a task. Whatever is `None` follows from the data, or from a resumed run.

use std::path::{Path, PathBuf};

use super::{Architecture, Rates};
use crate::{
    Activation, Error, Result,
    batch::{Augmentation, Examples},
    cluster::Cluster,
    pc::{Cuts, DirectFeedback, FitConfig, KppcNetworkConfig, Method, Output, Pipeline},
    support::error::check_positive,
};

#[derive(Clone, Debug)]
pub(super) struct Settings {
    /// Whether the task is classification, and not regression.
    pub classifies: bool,
    pub architecture: Option<Architecture>,
    pub activation: Option<Activation>,
    pub output: Option<Output>,
    pub balances: bool,
    pub method: Option<Method>,
    pub direct: Option<DirectFeedback>,
    pub cuts: Option<Cuts>,
    pub readouts_first: Option<f64>,
    pub steps: Option<usize>,
    pub rates: Rates,
    pub epochs: Option<usize>,
    pub batch_size: Option<usize>,
    pub augmentation: Option<Augmentation>,
    pub seed: Option<u64>,
    pub patience: Option<usize>,
    pub validates: bool,
    pub checkpoint: Option<PathBuf>,
    pub resumes: bool,
    pub cluster: Cluster,
    pub pipeline: Option<Pipeline>,
}

impl Settings {
    pub fn new(classifies: bool) -> Self {
        Self {
            classifies,
            architecture: None,
            activation: None,
            output: (!classifies).then_some(Output::Squared),
            balances: false,
            method: None,
            direct: None,
            cuts: None,
            readouts_first: None,
            steps: None,
            rates: Rates::new(),
            epochs: None,
            batch_size: None,
            augmentation: None,
            seed: None,
            patience: None,
            validates: false,
            checkpoint: None,
            resumes: false,
            cluster: Cluster::alone(),
            pipeline: None,
        }
    }

    /// Refuses settings that contradict one another.
    pub fn check(&self) -> Result<()> {
        check_positive("the number of epochs", self.epochs.unwrap_or(1))?;
        check_positive("the patience", self.patience.unwrap_or(1))?;
        if let Some((method, direct)) = self.method.zip(self.direct)
            && method.direct() != direct
        {
            let requirement = format!("`{}` under the method `{method}`. Set only one of the two", method.direct());
            return Err(Error::invalid("the direct feedback", format!("`{direct}`"), requirement));
        }
        let other_method = self.method.filter(|&method| method != Method::Primed).map(|method| method.to_string());
        let other_direct = self.direct.filter(|&direct| direct != DirectFeedback::Primed);
        let other_rule = other_method.or(other_direct.map(|direct| direct.to_string()));
        if self.pipeline.is_some() {
            self.check_pipeline(other_rule.as_deref())?;
        }
        if let Some(rule) = other_rule.filter(|_| self.cuts.is_some()) {
            return Err(Error::other(format!("Only `primed` has cuts, and not `{rule}`. Leave out one of the two.")));
        }
        if self.uses_backprop() && self.readouts_first.is_some_and(|share| share != 0.0) {
            return Err(Error::other(
                "`backprop` trains all layers from the first step. The method `sweep` has the same gradient, and can let the head learn first.",
            ));
        }
        if self.resumes && self.checkpoint.is_none() {
            return Err(Error::other("There is no checkpoint to resume from. Name its file with `with_checkpoint`."));
        }
        if self.uses_backprop() && (self.checkpoint.is_some() || self.cluster.size() > 1) {
            return Err(Error::other(
                "`backprop` runs in one process and writes no checkpoints. The method `sweep` has the same gradient, and can do both.",
            ));
        }
        Ok(())
    }

    /// Refuses what would send an error back to an earlier rank. `other_rule` is the rule, if it is not `primed`.
    fn check_pipeline(&self, other_rule: Option<&str>) -> Result<()> {
        if let Some(rule) = other_rule {
            return Err(Error::other(format!(
                "Under `{rule}` the lower layers need the output's error, and a pipeline sends nothing back. Choose `primed`, or split the batch."
            )));
        }
        if let Some(steps @ 1..) = self.steps {
            let requirement = "0 in a pipeline, since each would carry an error back to an earlier rank";
            return Err(Error::invalid("the number of inference steps", steps, requirement));
        }
        if self.cluster.size() > 1 {
            return Err(Error::other(
                "The ranks split either the batch or the layers. Set a cluster or a pipeline, but not both.",
            ));
        }
        Ok(())
    }

    /// The inference steps that are set, or that a pipeline demands.
    pub fn steps(&self) -> Option<usize> {
        self.steps.or(self.pipeline.as_ref().map(|_| 0))
    }

    pub fn is_pretrained(&self) -> bool {
        matches!(self.architecture, Some(Architecture::Pretrained { .. }))
    }

    pub fn uses_backprop(&self) -> bool {
        self.method == Some(Method::Backprop)
    }

    /// The checkpoint that the fit goes on from, if it is to resume and the file has any content yet.
    pub fn resumed(&self) -> Option<&Path> {
        self.checkpoint.as_deref().filter(|path| self.resumes && path.metadata().is_ok_and(|file| file.len() > 0))
    }

    /// The name of the set that a fit is scored on.
    pub fn scored_set(&self) -> &'static str {
        if self.validates { "validation" } else { "test" }
    }

    /// A network with all that is set in place of what it has.
    pub fn override_network(&self, mut network: KppcNetworkConfig, train: &Examples) -> KppcNetworkConfig {
        if let Some(activation) = self.activation {
            network = network.with_activation(activation);
        }
        if self.balances {
            let counts = class_counts(train);
            let weight = |&count: &usize| train.labels().len() as f64 / (counts.len() * count.max(1)) as f64;
            network.class_weights = counts.iter().map(weight).collect();
        }
        network.direct = self.direct.unwrap_or(network.direct);
        network.output = self.output.unwrap_or(network.output);
        network.seed = self.seed.unwrap_or(network.seed);
        network
    }

    /// The network with the cuts that are set, in place of its own.
    pub fn override_cuts(&self, network: KppcNetworkConfig) -> Result<KppcNetworkConfig> {
        let Some(cuts) = &self.cuts else { return Ok(network) };
        self.method.into_iter().fold(network, |network, method| method.network(network)).with_cuts(cuts.clone())
    }

    /// A fit with all that is set in place of what it has.
    pub fn override_fit(&self, fit: FitConfig) -> FitConfig {
        fit.with_epochs(self.epochs.unwrap_or(fit.epochs))
            .with_batch_size(self.batch_size.unwrap_or(fit.batch_size))
            .with_augmentation(self.augmentation.unwrap_or(fit.augmentation))
            .with_readouts_first(self.readouts_first.unwrap_or(fit.readouts_first))
            .with_seed(self.seed.unwrap_or(fit.seed))
    }
}

/// The number of samples in each class.
pub(super) fn class_counts(examples: &Examples) -> Vec<usize> {
    let mut counts = vec![0; examples.class_names().len()];
    for &label in examples.labels() {
        counts[label] += 1;
    }
    counts
}
