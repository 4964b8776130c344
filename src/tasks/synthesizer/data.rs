//! What a synthesizer learns from, and how its networks get to see that.

use std::path::{Path, PathBuf};

use super::settings::{GeneratorKind, Request, Scheme, Settings};
use crate::{
    Error, Result,
    batch::{Examples, Standardizer},
    checkpoint::DataInfo,
    data::{GaussianMixture, Label, LevelCodec, Split, TableCodec},
};

/// What a [`Synthesizer`](super::Synthesizer) learns from. `fit` takes anything that converts into it: a path, a `&Split`,
/// `&Examples` or a `GaussianMixture`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SynthesizerData {
    /// A file or folder that a [`Loader`](crate::data::Loader) reads. All columns of a table are generated.
    Path(PathBuf),
    /// Data that has been loaded, and not standardised. Only the features are generated, and not the labels.
    Split(Box<Split>),
    /// A benchmark, whose samples are scored by how well they cover its Gaussians.
    Mixture(GaussianMixture),
}

impl From<&Path> for SynthesizerData {
    fn from(path: &Path) -> Self {
        Self::Path(path.into())
    }
}

impl From<&PathBuf> for SynthesizerData {
    fn from(path: &PathBuf) -> Self {
        Self::Path(path.clone())
    }
}

impl From<&str> for SynthesizerData {
    fn from(path: &str) -> Self {
        Self::Path(path.into())
    }
}

impl From<&Split> for SynthesizerData {
    fn from(data: &Split) -> Self {
        Self::Split(Box::new(data.clone()))
    }
}

/// Bare examples have no test set, so samples are scored against the examples themselves.
impl From<&Examples> for SynthesizerData {
    fn from(examples: &Examples) -> Self {
        Self::Split(Box::new(Split::new(examples.clone(), examples.clone())))
    }
}

impl From<GaussianMixture> for SynthesizerData {
    fn from(mixture: GaussianMixture) -> Self {
        Self::Mixture(mixture)
    }
}

/// The data of a fit, in memory and in its own units.
#[derive(Debug)]
pub(super) struct RealData {
    pub split: Split,
    /// The mixture that the data was drawn from, if it is a benchmark.
    pub mixture: Option<GaussianMixture>,
}

/// Whether a table goes through a codec. Only runs that format 1 saved have standardised theirs instead.
fn codes_tables(saved: Option<&DataInfo>) -> bool {
    saved.is_none_or(|saved| saved.generated_columns().is_some())
}

impl RealData {
    /// Reads or draws the data. `saved` describes the data of a run that is resumed, and a file is then read as it was for
    /// that run. What the loader has to say about a file is added to `notes`.
    pub fn new(
        data: SynthesizerData,
        request: &Request,
        scheme: Option<Scheme>,
        seed: u64,
        saved: Option<&DataInfo>,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        match data {
            SynthesizerData::Mixture(mixture) => {
                let points = mixture.examples(seed);
                Ok(Self { split: Split::new(points.clone(), points), mixture: Some(mixture) })
            }
            SynthesizerData::Split(split) => check_raw(&split).map(|()| Self { split: *split, mixture: None }),
            SynthesizerData::Path(path) => {
                let label = request.label.clone();
                let mut loader = request.loader.clone().with_seed(seed);
                if codes_tables(saved) {
                    // A codec keeps each column's decimals, which f32 would lose.
                    loader = loader.with_label(label.unwrap_or(Label::Apart)).with_exact_values(usize::MAX);
                } else {
                    loader = loader.with_label(label.unwrap_or(Label::Optional));
                }
                if let Some(saved) = saved {
                    loader = saved.loader(loader);
                }
                let split = match scheme {
                    Some(Scheme::Likelihood) => loader.keeping_all().load(path)?,
                    Some(_) => loader.load(path)?,
                    // Only reading a table shows whether it holds images, whose columns are learned without the test rows.
                    None => match loader.clone().keeping_all().load(&path)? {
                        split if split.is_whole && split.table().is_none() => {
                            drop(split);
                            loader.load(path)?
                        }
                        split => split,
                    },
                };
                notes.extend(split.schema.iter().map(ToString::to_string).chain(split.notes.iter().cloned()));
                Ok(Self { split, mixture: None })
            }
        }
    }

    /// The scheme that suits the data.
    pub fn scheme(&self) -> Scheme {
        if self.split.table().is_some() { Scheme::Likelihood } else { Scheme::Coevolution }
    }

    /// The training set as the members see it, and a description of the way back. A resumed run keeps its `saved` codec or
    /// standardiser, and data that differs from that run's is an error.
    pub fn encode(
        &self,
        scheme: Scheme,
        settings: &Settings,
        saved: Option<&DataInfo>,
    ) -> Result<(Examples, DataInfo)> {
        let real = self.split.train.samples();
        let mut info = DataInfo::of(&self.split);
        if scheme == Scheme::Likelihood {
            if self.split.schema.is_none() {
                return Err(Error::other(
                    "The scheme `likelihood` learns the columns of a table, but this data is no table. Choose `--scheme \
                     coevolution` (`with_scheme` in code).",
                ));
            }
            let levels =
                saved.and_then(|saved| saved.levels.clone()).map_or_else(|| LevelCodec::new(&self.split), Ok)?;
            let coded = levels.encode(real)?;
            info.class_names.clear();
            info.levels = Some(levels);
            return Ok((Examples::unlabeled(coded), resumed_info(saved, info)?));
        }
        if self.split.schema.is_some() && codes_tables(saved) {
            let codec = match saved.and_then(|saved| saved.codec.clone()) {
                Some(codec) => codec,
                None => TableCodec::new(&self.split)?,
            };
            let coded = codec.encode(real, settings.seed())?;
            info.sample_shape = coded.shape().to_vec();
            info.class_names.clear();
            info.codec = Some(codec);
            return Ok((Examples::unlabeled(coded), resumed_info(saved, info)?));
        }
        // A DCGAN's generator ends in `tanh`.
        let is_bounded = settings.coevolution.model == Some(GeneratorKind::Dcgan);
        info.standardizer = Some(if is_bounded { Standardizer::spanning(real) } else { Standardizer::new(real) });
        let info = resumed_info(saved, info)?;
        let train = match &info.standardizer {
            Some(standardizer) => self.split.train.standardized(standardizer)?,
            None => self.split.train.clone(),
        };
        Ok((train, info))
    }
}

/// The description that the fit goes on with: the `saved` one, if there is one and it fits the `given` data.
fn resumed_info(saved: Option<&DataInfo>, given: DataInfo) -> Result<DataInfo> {
    match saved {
        Some(saved) => saved.check_resumes_with(&given).map(|()| saved.clone()),
        None => Ok(given),
    }
}

/// Samples come in the data's own units, so that is how the data must be given.
pub(super) fn check_raw(data: &Split) -> Result<()> {
    if [&data.train, &data.test].iter().any(|set| set.samples().standardizer().is_some()) {
        return Err(Error::other(
            "The data has been standardised, but a synthesizer scales it by itself. Give it the data as it was loaded.",
        ));
    }
    Ok(())
}
