//! From a file to a saved model: classifiers, regressors and synthesizers.
//!
//! A task takes raw data, and chooses whatever you do not set to suit it.
//!
//! ```
//! use backburn::{DefaultBackend as B, data::Loader, tasks::{Classifier, ClassifierConfig}};
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.safetensors");
//!
//! let device = backburn::default_device()?;
//! let data = Loader::new().load("docs/shapes.csv")?;
//! let model = ClassifierConfig::new().fit::<B>(&data, &device)?;
//! println!("{}", model.score(&data.test)?);
//! model.save(&path)?;
//!
//! let predictions = Classifier::<B>::load(&path, &device)?.predict("docs/shapes.csv")?;
//! assert_eq!(predictions.labels.len(), 150);
//! # Ok::<(), backburn::Error>(())
//! ```

mod advice;
mod architecture;
mod backprop;
mod config;
mod defaults;
#[cfg(feature = "plot")]
mod diagnostics;
mod fine_tuning;
mod fit;
mod history;
mod local;
mod model;
mod monitor;
#[cfg(feature = "plot")]
pub mod plot;
mod table_defaults;
// No program links to the build of the unit tests, so there it would only cost time.
#[cfg(all(not(test), any(feature = "ndarray", feature = "flex", feature = "_gpu")))]
mod precompiled;
mod predictions;
mod rates;
pub mod score;
mod settings;
mod setup;
mod synthesizer;

pub use architecture::{Architecture, image_shape};
pub use config::{ClassifierConfig, RegressorConfig, TaskConfig};
pub use history::{History, Interruption};
pub use model::{Classification, Classifier, Model, Regression, Regressor, Task};
pub use monitor::Progress;
pub use rates::Rates;
pub use score::Scores;
pub use synthesizer::{
    GeneratorKind, RowScores, SampleScores, Scheme, Synthesizer, SynthesizerConfig, SynthesizerData,
    SynthesizerHistory, SynthesizerProgress, TableScores,
};
