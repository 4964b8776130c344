//! Samples with their targets, as a Burn `Dataset`.

use std::sync::Arc;

use burn::data::dataset::Dataset;

use super::{Division, Draw, Entry, Item, Samples, Standardizer};
use crate::{Error, Result};

#[derive(Clone, Debug)]
enum Targets {
    None,
    Values(Samples),
    Classes { labels: Arc<[usize]>, names: Arc<[String]> },
}

type Hook = Arc<dyn Fn(&mut [f64], Draw) + Send + Sync>;

#[derive(Clone)]
struct Contents {
    samples: Samples,
    targets: Targets,
    hook: Option<Hook>,
}

/// An in-memory data set. Clones share its memory.
#[derive(Clone)]
pub struct Examples(Arc<Contents>);

impl Examples {
    fn from_parts(samples: Samples, targets: Targets, hook: Option<Hook>) -> Self {
        Self(Arc::new(Contents { samples, targets, hook }))
    }

    /// For regression: a vector of targets for each sample.
    pub fn new(samples: Samples, targets: Samples) -> Result<Self> {
        check_counts(samples.count(), targets.count())?;
        Ok(Self::from_parts(samples, Targets::Values(targets), None))
    }

    /// For classification: for each sample, an index into the class names.
    pub fn labeled(samples: Samples, labels: Vec<usize>, names: impl IntoIterator<Item: ToString>) -> Result<Self> {
        check_counts(samples.count(), labels.len())?;
        let names: Arc<[String]> = names.into_iter().map(|name| name.to_string()).collect();
        if let Some(index) = labels.iter().position(|&label| label >= names.len()) {
            let requirement = format!("below the number of classes, {}", names.len());
            return Err(Error::invalid(format!("the label of sample {index}"), labels[index], requirement));
        }
        Ok(Self::from_parts(samples, Targets::Classes { labels: labels.into(), names }, None))
    }

    /// Samples without targets.
    pub fn unlabeled(samples: Samples) -> Self {
        Self::from_parts(samples, Targets::None, None)
    }

    /// The samples.
    pub fn samples(&self) -> &Samples {
        &self.0.samples
    }

    /// Each sample's class. Empty unless the examples are [`labeled`](Self::labeled).
    pub fn labels(&self) -> &[usize] {
        if let Targets::Classes { labels, .. } = &self.0.targets { labels } else { &[] }
    }

    /// The targets, if the examples are for regression.
    pub fn targets(&self) -> Option<&Samples> {
        if let Targets::Values(targets) = &self.0.targets { Some(targets) } else { None }
    }

    /// The names of the classes. Empty unless the examples are [`labeled`](Self::labeled).
    pub fn class_names(&self) -> &[String] {
        if let Targets::Classes { names, .. } = &self.0.targets { names } else { &[] }
    }

    /// The number of values in a sample.
    pub fn d_input(&self) -> usize {
        self.samples().width()
    }

    /// The number of classes, or of values in a target.
    pub fn d_target(&self) -> usize {
        if let Targets::Values(targets) = &self.0.targets { targets.width() } else { self.class_names().len() }
    }

    /// The same examples, with samples that are standardised as their batch is made.
    pub fn standardized(&self, standardizer: &Standardizer) -> Result<Self> {
        Ok(Self::from_parts(
            self.samples().clone().standardized(standardizer)?,
            self.0.targets.clone(),
            self.0.hook.clone(),
        ))
    }

    pub(crate) fn with_standardized_targets(&self, standardizer: &Standardizer) -> Result<Self> {
        let targets = self.targets().map(|targets| targets.clone().standardized(standardizer)).transpose()?;
        Ok(Self::from_parts(
            self.samples().clone(),
            targets.map_or(self.0.targets.clone(), Targets::Values),
            self.0.hook.clone(),
        ))
    }

    /// A checksum of the samples and their targets, as they were given.
    pub(crate) fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        let all = [self.samples()].into_iter().chain(self.targets());
        for entry in all.flat_map(|samples| (0..).map_while(|index| samples.get_raw(index))) {
            hasher.update(&Vec::from_iter(entry.to_vec().into_iter().flat_map(|value| (value as f32).to_le_bytes())));
        }
        for &label in self.labels() {
            hasher.update(&(label as u64).to_le_bytes());
        }
        hasher.finalize()
    }

    /// The same examples, with an [augmentation of your own](Item::augmented) that changes a sample's standardised
    /// values in place. This replaces any earlier hook. No checkpoint holds it, so give it again to `resume`.
    ///
    /// ```
    /// // Blanks one line of each 8 × 8 digit, another in every epoch.
    /// let train = backburn::data::digits().train.with_hook(|sample, draw| {
    ///     sample[8 * (draw.seed % 8) as usize..][..8].fill(0.0);
    /// });
    /// ```
    pub fn with_hook(&self, hook: impl Fn(&mut [f64], Draw) + Send + Sync + 'static) -> Self {
        Self::from_parts(self.samples().clone(), self.0.targets.clone(), Some(Arc::new(hook)))
    }

    /// A copy of the examples at `indices`, in that order.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        let samples = self.samples().select(indices)?;
        let targets = match &self.0.targets {
            Targets::None => Targets::None,
            Targets::Values(targets) => Targets::Values(targets.select(indices)?),
            Targets::Classes { labels, names } => {
                Targets::Classes { labels: indices.iter().map(|&index| labels[index]).collect(), names: names.clone() }
            }
        };
        Ok(Self::from_parts(samples, targets, self.0.hook.clone()))
    }

    /// Splits off a random `share` of every class, and returns the rest first. Each class keeps at
    /// least one example in the rest.
    pub fn hold_out(&self, share: f64, seed: u64) -> Result<(Self, Self)> {
        self.divide(Division::Share(share), seed)
    }

    pub(crate) fn divide(&self, division: Division, seed: u64) -> Result<(Self, Self)> {
        let [kept, held] = division.apply(self.len(), self.labels(), self.class_names().len(), seed)?;
        Ok((self.select(&kept)?, self.select(&held)?))
    }
}

fn check_counts(samples: usize, targets: usize) -> Result<()> {
    if samples == targets {
        return Ok(());
    }
    let requirement =
        format!("{samples}, the number of samples; the first without a partner has index {}", samples.min(targets));
    Err(Error::invalid("the number of targets", targets, requirement))
}

impl std::fmt::Debug for Examples {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:?} with targets of width {}", self.samples(), self.d_target())
    }
}

/// A handle to one of the [`Examples`]. It copies no values.
#[derive(Clone, Debug)]
pub struct Example {
    examples: Examples,
    index: usize,
    /// The sample as the hook has changed it.
    augmented: Option<Vec<f64>>,
}

impl Dataset<Example> for Examples {
    fn get(&self, index: usize) -> Option<Example> {
        (index < self.len()).then(|| Example { examples: self.clone(), index, augmented: None })
    }

    fn len(&self) -> usize {
        self.samples().count()
    }
}

impl Item for Example {
    fn sample(&self) -> Entry<'_> {
        match &self.augmented {
            Some(values) => Entry::new(values).with_shape(self.examples.samples().shape()),
            None => self.examples.samples().get(self.index).expect("the index was checked"),
        }
    }

    fn target(&self) -> Entry<'_> {
        match &self.examples.0.targets {
            Targets::None => Entry::new::<u8>(&[]),
            Targets::Values(targets) => targets.get(self.index).expect("there is a target for every sample"),
            Targets::Classes { labels, names } => Entry::class(labels[self.index], names.len()),
        }
    }

    fn augmented(&self, draw: Draw) -> Option<Self> {
        let hook = self.examples.0.hook.as_ref()?;
        let mut values = self.sample().to_vec();
        hook(&mut values, draw);
        Some(Self { examples: self.examples.clone(), index: self.index, augmented: Some(values) })
    }
}
