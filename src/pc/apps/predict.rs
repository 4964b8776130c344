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
    data::{Expected, Loader, Role},
    pc::{KppcNetwork, Output},
};

/// A batch has about so many input values.
const BATCH_VALUES: usize = 1 << 20;

/// What a model makes of some rows.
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
    /// The columns that identify the rows, each with its name: a table's ignored ones, or the images' `file`.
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
    Predictions::check(&network, &info).map_err(|error| Error::in_file(model.as_ref(), "", error))?;
    Predictions::read(&network, &info, data, &Loader::new())
}

impl Predictions {
    /// [`predict`] for a network at hand, and with a loader's size limit and word on the header.
    pub fn read<B: Backend>(
        network: &KppcNetwork<B>,
        info: &DataInfo,
        data: impl AsRef<Path>,
        loader: &Loader,
    ) -> Result<Self> {
        let (path, width) = (data.as_ref(), network.config().layers[0].d_input());
        Self::check(network, info)?;
        let (feature_names, schema) = (&info.feature_names[..], info.schema.as_ref());
        let is_single = info.standardizer.as_ref().is_none_or(Standardizer::allows_single);
        let rows = loader
            .rows(path, &Expected { width, feature_names, schema, classes: &[], has_labels: false, is_single })?;
        // Flat rows may hold any layout, but two images of one size need not have the same.
        let sides = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&side| side > 1));
        let (found, trained) = (rows.samples.shape(), &info.sample_shape);
        if sides(found).len() > 1 && sides(trained).len() > 1 && sides(found) != sides(trained) {
            return Err(Error::file(path, format!("its images have shape {found:?}, but the model's {trained:?}")));
        }
        let files = Vec::from_iter(loader.image_files(path)?.iter().map(|file| file.to_string_lossy().into_owned()));
        let ids = rows.kept.into_iter().chain((!files.is_empty()).then(|| ("file".into(), files))).collect();
        let samples = info.standardizer.iter().try_fold(rows.samples, Samples::standardized)?;
        Ok(Self { ids, notes: rows.notes, ..Self::of(network, info, &samples)? })
    }

    /// The same for samples that are standardised already, as those of a test set are.
    pub fn of<B: Backend>(network: &KppcNetwork<B>, info: &DataInfo, samples: &Samples) -> Result<Self> {
        let (names, output, examples) =
            (Self::check(network, info)?, network.config().output, Examples::unlabeled(samples.clone()));
        crate::support::error::check_shape(
            "a flattened sample",
            &[network.config().layers[0].d_input()],
            &[samples.width()],
        )?;
        let mut values: Vec<Vec<f64>> = Vec::new();
        let breeder = DenseBreeder::new((BATCH_VALUES / samples.width()).clamp(1, 500))?;
        for batch in breeder.batches::<B, _, _>(&examples, 0, &network.device())? {
            let logits = network.forward(batch?.inputs);
            let mut batch = compute::to_f64s(match output {
                Output::CrossEntropy => softmax(logits, 1),
                Output::Sigmoid => sigmoid(logits),
                Output::Squared => logits,
            });
            info.target_standardizer.iter().for_each(|standardizer| standardizer.unstandardize(&mut batch));
            values.extend(batch.chunks(names.len()).map(Vec::from));
        }
        if let Some(row) = values.iter().position(|row| row.iter().any(|value| !value.is_finite())) {
            let remedy = "finite: that row is far outside the training data";
            return Err(Error::invalid(
                format!("the prediction for row {}", row + 1),
                format!("{:?}", values[row]),
                remedy,
            ));
        }
        let best = |row: &Vec<f64>| (0..row.len()).rev().max_by(|&left, &right| row[left].total_cmp(&row[right]));
        let labels = values.iter().filter_map(|row| info.class_names.get(best(row)?).cloned()).collect();
        Ok(Self {
            names: names.to_vec(),
            values,
            labels,
            label_name: label_name(info),
            output,
            ids: Vec::new(),
            notes: Vec::new(),
        })
    }

    /// The outputs' names.
    fn check<'a, B: Backend>(network: &KppcNetwork<B>, info: &'a DataInfo) -> Result<&'a [String]> {
        let names = if info.class_names.is_empty() { &info.target_names } else { &info.class_names };
        match network.config().d_target() {
            outputs if outputs == names.len() => Ok(names),
            outputs => Err(Error::invalid(
                "the number of class or target names",
                names.len(),
                format!("{outputs}, one for each output: save the model with `DataInfo::of`"),
            )),
        }
    }
}

fn label_name(info: &DataInfo) -> String {
    let column = info.schema.iter().flat_map(|schema| schema.having(Role::Label)).next();
    column.map(|(_, column)| column.name.clone()).filter(|name| !name.is_empty()).unwrap_or_else(|| "label".into())
}
