//! From a saved model and a file to labels and probabilities.

use std::path::Path;

use burn::{
    prelude::*,
    tensor::activation::{sigmoid, softmax},
};

use crate::{
    Error, Result,
    batch::{DenseBreeder, Examples, Samples, Standardizer},
    checkpoint::DataInfo,
    compute,
    data::{Expected, Loader, Role, Rows},
    nn::model::BatchPredictor,
    pc::{KppcNetwork, KppcNetworkConfig, Output},
    support::error::check_shape,
};

/// The number of input values that a batch has, roughly.
const BATCH_VALUES: usize = 1 << 20;

/// What a model predicts for some rows, with one result for each.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Predictions {
    /// The classes, or the targets of a regression.
    pub names: Vec<String>,
    /// For each row, a value for each name: its probability, or under a squared output its score or the target
    /// in its own units.
    pub values: Vec<Vec<f64>>,
    /// For each row, the class with the largest value. A regression has none.
    pub labels: Vec<String>,
    /// What the labels are called: the name of the training table's label column, or else `label`.
    pub label_name: String,
    /// The output loss, which says what the values are.
    pub output: Output,
    /// The columns that identify the rows, each with its name: a table's ignored ones; `part`, where an archive or a
    /// folder has several, such as `train` and `test`; and the images' `file`.
    pub ids: Vec<(String, Vec<String>)>,
    /// What was filled in or not known, as lines for people to read.
    pub notes: Vec<String>,
}

/// Applies a saved model to the rows or images at `data`, which are read and scaled as its training data was.
///
/// ```
/// use backburn::{checkpoint::DataInfo, data::Loader, pc::{FitConfig, KppcNetworkConfig, Trainer, predict}};
/// type B = backburn::DefaultBackend;
/// # let folder = tempfile::tempdir().unwrap();
/// # let (model, device) = (folder.path().join("model.safetensors"), Default::default());
///
/// let mut data = Loader::new().load("docs/shapes.csv")?;
/// data.standardize()?;
/// let config = KppcNetworkConfig::from_sizes(&[data.train.d_input(), 16, data.train.d_target()]);
/// let mut trainer = Trainer::<B>::new(config.init(&device)?)?;
/// trainer.fit(&data.train, None, &FitConfig::new(), |_| Ok(()))?;
/// trainer.network().export(&model, &DataInfo::of(&data))?;
///
/// let predictions = predict::<B>(&model, "docs/shapes.csv", &device)?;
/// println!("{} of {:?}: {:?}", predictions.labels[0], predictions.names, predictions.values[0]);
/// # Ok::<(), backburn::Error>(())
/// ```
pub fn predict<B: Backend>(model: impl AsRef<Path>, data: impl AsRef<Path>, device: &B::Device) -> Result<Predictions> {
    let (network, info) = KppcNetwork::<B>::load(model.as_ref(), device)?;
    output_names(network.config(), &info).map_err(|error| Error::in_file(model.as_ref(), "", error))?;
    Predictions::read(&network, &info, data, &Loader::new())
}

impl Predictions {
    /// [`predict`] for a network in memory. The loader gives the size limit, and what is known of a table's layout.
    pub fn read<B: Backend>(
        network: &KppcNetwork<B>,
        info: &DataInfo,
        data: impl AsRef<Path>,
        loader: &Loader,
    ) -> Result<Self> {
        output_names(network.config(), info)?;
        let Rows { parts, ids, notes } = standardized_rows(network.config(), info, data.as_ref(), loader)?;
        Ok(Self { ids, notes, ..Self::of_parts(network, info, &parts)? })
    }

    /// Predicts for samples that are standardised already, as those of a test set are.
    pub fn of<B: Backend>(network: &KppcNetwork<B>, info: &DataInfo, samples: &Samples) -> Result<Self> {
        Self::of_parts(network, info, std::slice::from_ref(samples))
    }

    pub(crate) fn of_parts<B: Backend>(
        network: &dyn BatchPredictor<B>,
        info: &DataInfo,
        parts: &[Samples],
    ) -> Result<Self> {
        let (config, device) = (network.network_config(), network.input_device());
        let names = output_names(config, info)?;
        let mut outputs = Vec::new();
        for samples in parts {
            check_shape("a flattened sample", &[config.layers[0].d_input()], &[samples.width()])?;
            let examples = Examples::unlabeled(samples.clone());
            let breeder = DenseBreeder::new((BATCH_VALUES / samples.width()).clamp(1, 500))?;
            network.predict_batches(
                Box::new(breeder.batches::<B, _, _>(&examples, 0, &device)?),
                &mut |logits, _| {
                    outputs.extend(compute::to_f64s(match config.output {
                        Output::CrossEntropy => softmax(logits, 1),
                        Output::Sigmoid => sigmoid(logits),
                        Output::Squared => logits,
                    }));
                },
            )?;
        }
        Self::from_outputs(outputs, names, config.output, info)
    }

    /// Names the network's `outputs`, which lie row after row, and takes targets back to their own units.
    #[inline(never)]
    fn from_outputs(mut outputs: Vec<f64>, names: &[String], output: Output, info: &DataInfo) -> Result<Self> {
        if let Some(standardizer) = &info.target_standardizer {
            standardizer.unstandardize(&mut outputs);
        }
        let values: Vec<Vec<f64>> = outputs.chunks(names.len()).map(Vec::from).collect();
        if let Some(row) = values.iter().position(|row| row.iter().any(|value| !value.is_finite())) {
            let what = format!("the prediction for row {}", row + 1);
            let requirement = "finite; that row is far outside the training data";
            return Err(Error::invalid(what, format!("{:?}", values[row]), requirement));
        }
        // Searching from the end makes the first of equal values win.
        let best = |row: &Vec<f64>| (0..row.len()).rev().max_by(|&left, &right| row[left].total_cmp(&row[right]));
        let labels = values.iter().filter_map(|row| info.class_names.get(best(row)?).cloned()).collect();
        let label_name = label_name(info);
        Ok(Self { names: names.to_vec(), values, labels, label_name, output, ids: Vec::new(), notes: Vec::new() })
    }
}

/// Reads the rows at `path`, and scales them, as the training data was.
#[inline(never)]
fn standardized_rows(config: &KppcNetworkConfig, info: &DataInfo, path: &Path, loader: &Loader) -> Result<Rows> {
    let expected = Expected {
        width: config.layers[0]
            .d_input()
            .saturating_sub(info.standardizer.as_ref().map_or(0, Standardizer::added_width)),
        feature_names: &info.feature_names,
        schema: info.schema.as_ref(),
        classes: &[],
        has_labels: false,
        is_single: info.standardizer.as_ref().is_none_or(Standardizer::allows_single),
    };
    let mut rows = info.loader(loader.clone()).rows(path, &expected)?;
    if let Some(standardizer) = &info.standardizer {
        rows.parts = rows.parts.into_iter().map(|part| part.standardized(standardizer)).collect::<Result<_>>()?;
    }
    Ok(rows)
}

/// The names of the classes or of the targets, if there is one for each of the network's outputs.
fn output_names<'a>(config: &KppcNetworkConfig, info: &'a DataInfo) -> Result<&'a [String]> {
    let names = if info.class_names.is_empty() { &info.target_names } else { &info.class_names };
    if names.len() != config.d_target() {
        let requirement = format!("{}, one for each output; save the model with `DataInfo::of`", config.d_target());
        return Err(Error::invalid("the number of class or target names", names.len(), requirement));
    }
    Ok(names)
}

fn label_name(info: &DataInfo) -> String {
    let column = info.schema.iter().flat_map(|schema| schema.having(Role::Label)).next();
    column.map(|(_, column)| column.name.clone()).filter(|name| !name.is_empty()).unwrap_or_else(|| "label".into())
}
