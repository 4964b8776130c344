//! From settings and raw data to a trainer that is ready to fit, be it new or resumed.

use std::path::Path;

use burn::prelude::Backend;

use super::{
    Architecture, Rates, defaults, fine_tuning,
    rates::{describe_optimizer, method_of},
    settings::{Settings, class_counts},
};
use crate::{
    Error, OptimizerConfig, Result,
    batch::{Augmentation, Examples},
    checkpoint::{DataInfo, check_same},
    data::Split,
    pc::{DirectFeedback, FitConfig, KppcNetworkConfig, LearningConfig, Method, Trainer},
    support::error::size_of_shape,
};

/// The share of the training set that validation holds out, and that patience does.
const HELD_OUT: f64 = 0.1;
/// The summary of a fit counts the samples of so many classes.
const LISTED_CLASSES: usize = 30;

pub(super) struct Setup<B: Backend> {
    /// Under backprop, it only holds the first parameters.
    pub trainer: Trainer<B>,
    pub fit: FitConfig,
    /// The optimiser of Burn's autodiff, if that trains in place of the trainer.
    pub backprop: Option<OptimizerConfig>,
    pub patience: Option<usize>,
    /// The standardised data. Under validation, its test set is a part of the original training set.
    pub data: Split,
    pub info: DataInfo,
}

impl<B: Backend> Setup<B> {
    #[inline(never)]
    pub fn new(settings: &Settings, data: &Split, device: &B::Device) -> Result<Self> {
        settings.check()?;
        let data = prepare(settings, data)?;
        let mut setup = match settings.resumed() {
            Some(path) => Self::resume(settings, data, path, device)?,
            None => Self::start(settings, data, device)?,
        };
        setup.trainer.set_cluster(settings.cluster.clone());
        Ok(setup)
    }

    fn start(settings: &Settings, mut data: Split, device: &B::Device) -> Result<Self> {
        match settings.architecture {
            Some(Architecture::Pretrained { .. }) => {
                data.standardize_by(fine_tuning::standardizer(data.train.samples())?)
            }
            // The user has chosen the input width of a custom network.
            Some(Architecture::Custom(_)) => data.standardize(),
            _ => data.standardize_and_embed(),
        }?;
        let architecture = settings.architecture.clone().unwrap_or_else(|| defaults::architecture(&data));
        let network = settings.override_network(defaults::network(&architecture, &data)?, &data.train);
        let network = settings.override_cuts(network)?;
        let mut trainer = match (&settings.pipeline, settings.method) {
            (Some(pipeline), method) => pipeline
                .trainer(&method.into_iter().fold(network, |network, method| method.network(network)), device)?,
            (None, None) => Trainer::new(network.init(device)?)?,
            (None, Some(Method::Backprop)) => Method::Sweep.trainer(network, device)?,
            (None, Some(method)) => method.trainer(network, device)?,
        };
        if let Architecture::Pretrained { depth, path } = &architecture {
            fine_tuning::load(&mut trainer, *depth, path)?;
        }
        if let Some(steps) = settings.steps.filter(|_| !settings.uses_backprop()) {
            trainer.set_inference(trainer.inference().with_steps(steps))?;
        }
        let fit = settings.override_fit(defaults::suit(&mut trainer, &architecture, &data)?);
        settings.rates.apply(&mut trainer)?;
        let patience = settings.patience.or_else(|| defaults::patience(&data));
        if settings.rates.decay.is_none() && defaults::is_dense_on_table(&architecture, &data) {
            // The rows that a patience measures on must not choose the decay too.
            let train =
                if patience.is_some() { data.train.hold_out(HELD_OUT, fit.seed)?.0 } else { data.train.clone() };
            super::table_defaults::choose_decay(&mut trainer, &train, &fit)?;
        }
        let backprop = settings.uses_backprop().then(|| {
            let optimizer = defaults::backprop_optimizer(&architecture, &data, trainer.learning());
            settings.rates.adjust_weights(optimizer, optimizer)
        });
        Ok(Self { trainer, fit, backprop, patience, info: DataInfo::of(&data), data })
    }

    /// Takes over a saved run, unless the data or a setting contradicts it.
    fn resume(settings: &Settings, mut data: Split, path: &Path, device: &B::Device) -> Result<Self> {
        let (trainer, saved) = if let Some(pipeline) = &settings.pipeline {
            pipeline.load(path, device)?
        } else if let Some(Architecture::Custom(_)) = settings.architecture {
            // No file holds the code of wrapped modules and losses, so a new trainer lends it.
            let mut trainer = Self::start(settings, data.clone(), device)?.trainer;
            let saved = trainer.restore(path)?;
            (trainer, saved)
        } else {
            Trainer::load(path, device)?
        };
        let Some(&fit) = trainer.fit_config() else {
            return Err(Error::file(path, "it was saved outside a fit, so there is none to resume"));
        };
        let was_embedded = trainer.network_config().d_input() != size_of_shape(&saved.sample_shape);
        match &saved.standardizer {
            // It was given, and not measured. Images of another shape are left for the next check to name.
            Some(given) if given.is_per_channel() && data.train.samples().shape() == saved.sample_shape => {
                data.standardize_by(given.clone())
            }
            _ if was_embedded => data.standardize_and_embed(),
            _ => data.standardize(),
        }?;
        saved.check_resumes_with(&DataInfo::of(&data))?;
        data.train = standardized(&data.train, &saved)?;
        data.test = standardized(&data.test, &saved)?;
        check_same_training(settings, &trainer, &data.train)?;
        check_same("fit", &fit, &settings.override_fit(fit))?;

        let held_out_rows = trainer.fit_samples() != Some(data.train.samples().count());
        let patience = settings.patience.or_else(|| defaults::patience(&data).filter(|_| held_out_rows));
        if patience.is_some() != held_out_rows {
            let way = if held_out_rows { "with" } else { "without" };
            return Err(Error::file(path, format!("its run was started {way} a patience, and must go on {way} one")));
        }
        Ok(Self { trainer, fit, backprop: None, patience, info: DataInfo::of(&data), data })
    }

    /// The examples to learn from, and those to measure on after each epoch.
    pub fn sets(&self) -> Result<(Examples, Examples)> {
        match self.patience {
            // The test set must not choose the best epoch.
            Some(_) => self.data.train.hold_out(HELD_OUT, self.fit.seed),
            None => Ok((self.data.train.clone(), self.data.test.clone())),
        }
    }

    /// What is about to be trained and how, as lines for people to read.
    pub fn summary(&self, settings: &Settings) -> Result<Vec<String>> {
        let mut lines = describe_data(&self.data, settings.scored_set());
        lines.extend(describe_network(self.trainer.network_config(), self.fit.augmentation));
        if let Some(pipeline) = &settings.pipeline {
            let layers = self.trainer.network_config().layers_of_ranks(pipeline.size())?;
            let layers: Vec<String> =
                layers.iter().map(|layers| format!("{} to {}", layers.start, layers.end - 1)).collect();
            lines.push(format!("the ranks hold the layers {}", layers.join(", ")));
        }
        lines.push(format!("{} epochs in batches of {}", self.fit.epochs, self.fit.batch_size));
        if self.fit.readouts_first > 0.0 {
            let percent = 100.0 * self.fit.readouts_first;
            lines.push(format!("only the last layer and any readouts learn in the first {percent:.0}% of the steps"));
        }
        lines.push(match &self.backprop {
            Some(optimizer) => format!("backprop by {}", describe_optimizer(optimizer)),
            None => Rates::describe(&self.trainer),
        });
        Ok(lines)
    }
}

/// The examples as a model with this description reads them.
pub(super) fn standardized(examples: &Examples, info: &DataInfo) -> Result<Examples> {
    let mut examples = examples.clone();
    if let Some(standardizer) = &info.standardizer {
        examples = examples.standardized(standardizer)?;
    }
    if let Some(standardizer) = &info.target_standardizer {
        examples = examples.with_standardized_targets(standardizer)?;
    }
    Ok(examples)
}

/// Checks that the data suits the task, and holds out a validation set if one is wanted.
fn prepare(settings: &Settings, data: &Split) -> Result<Split> {
    if settings.classifies && data.train.class_names().is_empty() {
        return Err(Error::other(
            "The data has no classes. Load it with a label, or predict its numbers with a `RegressorConfig`.",
        ));
    }
    if !settings.classifies && data.train.targets().is_none() {
        return Err(Error::other(
            "The data has no numeric targets. Load it with `Loader::with_regression(true)`, or predict its classes with a `ClassifierConfig`.",
        ));
    }
    let mut data = data.clone();
    if !settings.classifies && data.target_names.is_empty() {
        data.target_names = (1..=data.train.d_target()).map(|number| format!("target {number}")).collect();
    }
    if settings.validates {
        // The seed is fixed, so that runs of all seeds are measured on the same samples.
        (data.train, data.test) = data.train.hold_out(HELD_OUT, 0)?;
    }
    Ok(data)
}

/// An error if the settings would change a saved trainer's network, settling or rates.
fn check_same_training<B: Backend>(settings: &Settings, saved: &Trainer<B>, train: &Examples) -> Result<()> {
    let mut network = saved.network_config().clone();
    if let Some(architecture) = &settings.architecture {
        network.layers = architecture.network_to_resume(train, &network)?.layers;
    }
    network = settings.override_network(network, train);
    if settings.direct.is_none() {
        network = settings.method.unwrap_or_else(|| method_of(saved)).network(network);
    }
    let network = settings.override_cuts(network)?;
    if settings.cuts.is_some() && network.cuts() != saved.network_config().cuts() {
        let requirement = format!("{:?}, as in the saved run", saved.network_config().cuts());
        return Err(Error::invalid("the list of cuts", format!("{:?}", network.cuts()), requirement));
    }
    check_same("network", saved.network_config(), &network)?;

    let inference = settings.method.map_or(saved.inference(), |method| method.inference_for(&network));
    let steps = settings.steps().unwrap_or(inference.steps);
    check_same("inference", &saved.inference(), &inference.with_steps(steps))?;

    // A method also sets the inference rate, unless that is set by itself.
    let inference_rate = settings.rates.inference_rate.or(settings.method.map(Method::inference_rate));
    let rates = settings.rates.with_inference_rate(inference_rate);
    let learning = saved.learning();
    let adjusted: Vec<LearningConfig> = learning.iter().map(|&layer| rates.adjust_layer(layer, &learning[0])).collect();
    check_same("learning", &learning, &adjusted.as_slice())
}

fn describe_data(data: &Split, scored_set: &str) -> Vec<String> {
    let [train, test] = [&data.train, &data.test].map(|examples| examples.samples().count());
    let mut lines = vec![format!("{train} training and {test} {scored_set} samples")];
    let classes = data.train.class_names().iter().zip(class_counts(&data.train)).take(LISTED_CLASSES);
    let classes: Vec<String> = classes.map(|(name, count)| format!("{name:?} {count}")).collect();
    if !classes.is_empty() {
        lines.push(format!("classes: {}", classes.join(", ")));
    }
    lines
}

fn describe_network(network: &KppcNetworkConfig, augmentation: Augmentation) -> Vec<String> {
    let convolves = defaults::convolves(network);
    let mut lines = vec![if convolves { network.table() } else { describe_sizes(&network.sizes()) }];
    if network.direct == DirectFeedback::Primed {
        lines.push(match network.cuts() {
            _ if !network.has_segments() => "cuts: at every hidden state".into(),
            cuts if cuts.is_empty() => "cuts: none".into(),
            cuts => format!("cuts: at the states {cuts:?}"),
        });
    }
    if convolves || augmentation != Augmentation::new() {
        lines.push(match (augmentation.flip, augmentation.padding) {
            (false, 0) => "augmentation: none".into(),
            (true, 0) => "augmentation: flips".into(),
            (false, padding) => format!("augmentation: crops with a padding of {padding}, and no flips"),
            (true, padding) => format!("augmentation: flips, and crops with a padding of {padding}"),
        });
    }
    lines
}

/// A long run of equal widths is given by its length, so that a deep network's line stays short.
fn describe_sizes(sizes: &[usize]) -> String {
    let show = |run: &[usize]| match run.len() {
        1..=3 => vec![run[0].to_string(); run.len()].join(", "),
        count => format!("{count} of {}", run[0]),
    };
    format!("sizes [{}]", sizes.chunk_by(PartialEq::eq).map(show).collect::<Vec<_>>().join(", "))
}
