//! The results of one fit, or of several folds together, as a report and as JSON.

use std::fmt;

use serde_json::{Map, Value, json};

use super::{Confusion, Exit, Outcomes, Residuals};
use crate::{Result, pc::Epoch, tasks::history::History};

/// With more targets, only the JSON has the results of each.
const PRINTED_TARGETS: usize = 20;
/// With more classes, the JSON has only the counts of the confusion matrix that are not zero.
const MATRIX_CLASSES: usize = 100;

/// How well a model does on samples that it has not learned from. It prints as a report, whose last line is the headline.
#[derive(Clone, Debug)]
pub struct Scores {
    set: &'static str,
    detail: Detail,
    loss: f64,
    folds: Vec<Option<f64>>,
    exits: Vec<Exit>,
    /// The epochs of a single fit.
    epochs: Vec<Epoch>,
    steps: usize,
    train_seconds: f64,
}

#[derive(Clone, Debug)]
enum Detail {
    Classes(Confusion),
    Targets(Vec<(String, Residuals)>),
}

impl Detail {
    fn new(outcomes: &Outcomes) -> Result<Self> {
        if outcomes.targets.is_empty() {
            let mut confusion = Confusion::new(&outcomes.names);
            for &[truth, guess] in &outcomes.classes {
                confusion.add(truth, guess)?;
            }
            return Ok(Self::Classes(confusion));
        }
        let mut targets = Vec::new();
        for (name, [truth, predictions]) in outcomes.names.iter().zip(&outcomes.targets) {
            targets.push((name.clone(), Residuals::new(truth, predictions)?));
        }
        Ok(Self::Targets(targets))
    }

    /// The accuracy, or the mean R² of the targets that vary.
    fn headline(&self) -> Option<f64> {
        match self {
            Self::Classes(confusion) => confusion.accuracy(),
            Self::Targets(targets) => {
                let defined: Vec<f64> = targets.iter().filter_map(|(_, residuals)| residuals.r2).collect();
                (!defined.is_empty()).then(|| defined.iter().sum::<f64>() / defined.len() as f64)
            }
        }
    }
}

impl Scores {
    /// Scores the samples of all runs together.
    pub(in crate::tasks) fn new(set: &'static str, runs: Vec<(Outcomes, History)>) -> Result<Self> {
        let steps = runs.iter().map(|(_, history)| history.steps).sum();
        let train_seconds = runs.iter().map(|(_, history)| history.train_seconds).sum();
        let is_folded = runs.len() > 1;
        let mut all = Outcomes::default();
        let (mut folds, mut epochs) = (Vec::new(), Vec::new());
        for (outcomes, history) in runs {
            if is_folded {
                folds.push(Detail::new(&outcomes)?.headline());
            } else {
                epochs = history.epochs;
            }
            all.append(outcomes);
        }
        let loss = all.loss_sum / all.samples as f64;
        Ok(Self { set, detail: Detail::new(&all)?, loss, folds, exits: Vec::new(), epochs, steps, train_seconds })
    }

    pub(in crate::tasks) fn with_exits(self, exits: Vec<Exit>) -> Self {
        Self { exits, ..self }
    }

    /// The share of samples that were classified correctly. A regression has none.
    pub fn accuracy(&self) -> Option<f64> {
        self.confusion()?.accuracy()
    }

    /// The mean R² of the targets that vary. A classification has none.
    pub fn r2(&self) -> Option<f64> {
        self.detail.headline().filter(|_| self.confusion().is_none())
    }

    /// The mean output loss of a sample. That of a regression is in standardised units.
    pub fn loss(&self) -> f64 {
        self.loss
    }

    /// The confusion matrix of a classification.
    pub fn confusion(&self) -> Option<&Confusion> {
        if let Detail::Classes(confusion) = &self.detail { Some(confusion) } else { None }
    }

    /// Each target of a regression, by its name.
    pub fn targets(&self) -> &[(String, Residuals)] {
        if let Detail::Targets(targets) = &self.detail { targets } else { &[] }
    }

    /// After cross-validation, the accuracy or the mean R² of each fold.
    pub fn folds(&self) -> &[Option<f64>] {
        &self.folds
    }

    /// For a network with segments, the results at each cut, from the input up. Cross-validation and a pipeline have none.
    pub fn exits(&self) -> &[Exit] {
        &self.exits
    }

    /// All results as one object. `docs/tasks.md` lists its keys.
    pub fn to_json(&self) -> Value {
        let set = self.set;
        let mut results = match &self.detail {
            Detail::Classes(confusion) => classification_json(set, confusion),
            Detail::Targets(targets) => regression_json(set, targets, self.r2()),
        };
        results[format!("{set}_loss")] = json!(self.loss);
        if !self.folds.is_empty() {
            results["folds"] = json!(self.folds);
        }
        if !self.exits.is_empty() {
            results["exits"] = json!(self.exits);
        }
        if !self.epochs.is_empty() {
            results["epochs"] = self.epochs.iter().map(epoch_json).collect();
        }
        if let Some(ms_per_step) = self.ms_per_step() {
            results["train_seconds"] = json!(self.train_seconds);
            results["ms_per_step"] = json!(ms_per_step);
        }
        results
    }

    /// A loaded model has taken no steps.
    fn ms_per_step(&self) -> Option<f64> {
        (self.steps > 0).then(|| 1e3 * self.train_seconds / self.steps as f64)
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(confusion) = self.confusion() {
            writeln!(formatter, "{confusion}")?;
        }
        if self.targets().len() <= PRINTED_TARGETS {
            for (name, residuals) in self.targets() {
                writeln!(formatter, "{}: {residuals}", name.escape_debug())?;
            }
        }
        if !self.folds.is_empty() {
            let show = |fold: &Option<f64>| fold.map_or("-".into(), |score| format!("{score:.4}"));
            let each: Vec<String> = self.folds.iter().map(show).collect();
            writeln!(formatter, "the {} folds, whose samples are scored together: {}", each.len(), each.join(" "))?;
        }
        for (cut, exit) in self.exits.iter().enumerate() {
            writeln!(formatter, "exit {cut}: {exit}")?;
        }
        match (self.accuracy(), self.r2()) {
            (Some(accuracy), _) => write!(formatter, "{} accuracy {:.2}%", self.set, 100.0 * accuracy)?,
            (None, Some(r2)) => write!(formatter, "{} R² {r2:.4}", self.set)?,
            (None, None) => write!(formatter, "{} R² undefined", self.set)?,
        }
        if let Some(ms_per_step) = self.ms_per_step() {
            write!(formatter, " after {:.2} s of training ({ms_per_step:.3} ms a step)", self.train_seconds)?;
        }
        Ok(())
    }
}

fn classification_json(set: &str, confusion: &Confusion) -> Value {
    let names = confusion.names();
    let class = |class: usize| {
        let taken_for: Map<String, Value> =
            confusion.taken_for(class).map(|(guess, count)| (names[guess].clone(), json!(count))).collect();
        json!({
            "name": names[class],
            "precision": confusion.precision(class),
            "recall": confusion.recall(class),
            "samples": confusion.support(class),
            "taken_for": taken_for,
        })
    };
    let mut results = json!({
        format!("{set}_accuracy"): confusion.accuracy(),
        "balanced_accuracy": confusion.balanced_accuracy(),
        "baseline_accuracy": confusion.baseline(),
    });
    results["classes"] = (0..names.len()).map(class).collect();
    if names.len() <= MATRIX_CLASSES {
        let row = |truth: usize| (0..names.len()).map(|guess| confusion.count(truth, guess)).collect::<Value>();
        results["confusion"] = (0..names.len()).map(row).collect();
    }
    results
}

fn regression_json(set: &str, targets: &[(String, Residuals)], r2: Option<f64>) -> Value {
    let mean_square = targets.iter().map(|(_, residuals)| residuals.rmse.powi(2)).sum::<f64>() / targets.len() as f64;
    let target = |(name, Residuals { r2, rmse, mae, .. }): &(String, Residuals)| json!({"name": name, "r2": r2, "rmse": rmse, "mae": mae});
    let targets: Vec<Value> = targets.iter().map(target).collect();
    json!({format!("{set}_r2"): r2, format!("{set}_rmse"): mean_square.sqrt(), "targets": targets})
}

fn epoch_json(epoch: &Epoch) -> Value {
    json!({
        "accuracy": epoch.held_out.and_then(|metrics| metrics.accuracy),
        "loss": epoch.held_out.map(|metrics| metrics.loss),
        "seconds": epoch.train_seconds,
    })
}
