//! Each sample's truth beside its prediction.

use burn::prelude::Backend;

use crate::{
    Error, Result,
    batch::Examples,
    checkpoint::DataInfo,
    nn::model::{BatchPredictor, evaluate},
    pc::Predictions,
};

/// Samples are predicted in chunks of about so many inputs and outputs, so that many classes need no more memory.
const CHUNK_VALUES: usize = 1 << 20;

/// What a model made of a set of examples.
#[derive(Default)]
pub(in crate::tasks) struct Outcomes {
    /// The names of the classes, or of the targets.
    pub(super) names: Vec<String>,
    /// In a classification, each sample's true class and predicted class.
    pub(super) classes: Vec<[usize; 2]>,
    /// In a regression, each target's true values and predicted values, in its own units.
    pub(super) targets: Vec<[Vec<f64>; 2]>,
    pub(super) samples: usize,
    pub(super) loss_sum: f64,
}

impl Outcomes {
    /// The examples must be standardised as `info` says.
    #[inline(never)]
    pub fn new<B: Backend>(network: &dyn BatchPredictor<B>, info: &DataInfo, examples: &Examples) -> Result<Self> {
        if examples.class_names() != info.class_names {
            let list = |names: &[String]| format!("{names:?}").chars().take(120).collect::<String>();
            let requirement = format!("the model's, {}", list(&info.class_names));
            return Err(Error::invalid("the list of classes", list(examples.class_names()), requirement));
        }
        let samples = examples.samples().count();
        let loss_sum = evaluate(network, examples)?.loss * samples as f64;
        let mut outcomes = Self { samples, loss_sum, ..Self::default() };
        let rows: Vec<usize> = (0..samples).collect();
        for chunk in rows.chunks((CHUNK_VALUES / (examples.d_input() + examples.d_target())).max(1)) {
            let chunk = examples.select(chunk)?;
            outcomes.add(&chunk, Predictions::of_parts(network, info, std::slice::from_ref(chunk.samples()))?);
        }
        Ok(outcomes)
    }

    fn add(&mut self, examples: &Examples, predictions: Predictions) {
        let guesses = predictions.values.iter().map(|row| largest(row));
        self.classes.extend(examples.labels().iter().zip(guesses).map(|(&truth, guess)| [truth, guess]));
        if let Some(targets) = examples.targets() {
            self.targets.resize(targets.width(), Default::default());
            for (truth, prediction) in (0..).map_while(|row| targets.get_raw(row)).zip(&predictions.values) {
                for (index, value) in truth.to_vec().into_iter().enumerate() {
                    self.targets[index][0].push(value);
                    self.targets[index][1].push(prediction[index]);
                }
            }
        }
        self.names = predictions.names;
    }

    /// Adds the samples of another fold of the same data.
    pub(super) fn append(&mut self, other: Self) {
        self.names = other.names;
        self.classes.extend(other.classes);
        self.targets.resize(other.targets.len(), Default::default());
        for (values, more) in self.targets.iter_mut().flatten().zip(other.targets.into_iter().flatten()) {
            values.extend(more);
        }
        self.samples += other.samples;
        self.loss_sum += other.loss_sum;
    }
}

/// The index of the first of the largest values.
pub(in crate::tasks) fn largest(values: &[f64]) -> usize {
    (0..values.len()).rev().max_by(|&left, &right| values[left].total_cmp(&values[right])).unwrap_or(0)
}
