//! Shows what `predict` reads from a file, through a linear network whose outputs depend on every input.

use std::path::Path;

use backburn::{
    DefaultBackend as B, Result,
    batch::{Examples, Samples},
    checkpoint::DataInfo,
    data::{Loader, Split},
    pc::{KppcNetwork, KppcNetworkConfig, Output, Predictions},
};

use crate::common::assert_close;

const OUTPUTS: usize = 4;

pub struct Probe {
    network: KppcNetwork<B>,
    pub info: DataInfo,
}

impl Probe {
    /// A model that was trained on samples of this shape.
    pub fn new(shape: &[usize]) -> Self {
        let width = shape.iter().product();
        let examples = Examples::labeled(Samples::new(vec![0u8; width], shape).unwrap(), vec![0], 0..OUTPUTS).unwrap();
        let config = KppcNetworkConfig::from_sizes(&[width, OUTPUTS]).with_output(Output::Squared);
        let info = DataInfo::of(&Split::new(examples.clone(), examples));
        Self { network: config.init(&Default::default()).unwrap(), info }
    }

    /// The same model, with no more in its description than a file of format 1 has.
    pub fn of_format_1(shape: &[usize]) -> Self {
        let probe = Self::new(shape);
        let description = serde_json::json!({
            "sample_shape": shape, "standardizer": null, "class_names": probe.info.class_names, "feature_names": [],
        });
        Self { info: serde_json::from_value(description).unwrap(), ..probe }
    }

    pub fn predict(&self, path: impl AsRef<Path>) -> Result<Predictions> {
        Predictions::read(&self.network, &self.info, path, &Loader::new())
    }

    /// Asserts that the samples at `path` are `expected`, laid end to end.
    #[track_caller]
    pub fn assert_reads(&self, path: impl AsRef<Path>, expected: &[f64]) -> Predictions {
        let samples = Samples::new(expected.to_vec(), &self.info.sample_shape).unwrap();
        let expected = Predictions::of(&self.network, &self.info, &samples).unwrap();
        let found = self.predict(path).unwrap();
        assert_close(&found.values.concat(), &expected.values.concat(), 1e-3, "the outputs");
        found
    }
}

/// The cells of the column of this name among the ids.
#[track_caller]
pub fn ids<'a>(predictions: &'a Predictions, name: &str) -> &'a [String] {
    &predictions.ids.iter().find(|(title, _)| title == name).expect("there is such a column").1
}
