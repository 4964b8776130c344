//! Samples with their targets, as a Burn `Dataset`.

use std::{panic::AssertUnwindSafe, sync::Arc};

use burn::data::dataset::Dataset;

use super::{Division, Draw, Entry, Item, Samples, Standardizer};
use crate::{Error, Result, support::error::check_index};

#[derive(Clone, Debug)]
enum Targets {
    None,
    Values(Samples),
    Classes { labels: Arc<[usize]>, names: Arc<[String]> },
}

/// The wrapper keeps [`Examples`] unwind safe: a hook can change nothing in them.
type Hook = Arc<AssertUnwindSafe<Box<dyn Fn(&mut [f64], Draw) + Send + Sync>>>;

/// An in-memory data set. Clones share its memory.
#[derive(Clone)]
pub struct Examples(Arc<(Samples, Targets, Option<Hook>)>);

impl Examples {
    /// For regression: a vector of targets for each sample.
    pub fn new(samples: Samples, targets: Samples) -> Result<Self> {
        check_counts(samples.count(), targets.count())?;
        Ok(Self(Arc::new((samples, Targets::Values(targets), None))))
    }

    /// For classification: for each sample, an index into the class names.
    pub fn labeled(samples: Samples, labels: Vec<usize>, names: impl IntoIterator<Item: ToString>) -> Result<Self> {
        check_counts(samples.count(), labels.len())?;
        let names: Arc<[String]> = names.into_iter().map(|name| name.to_string()).collect();
        if let Some(index) = labels.iter().position(|&label| label >= names.len()) {
            let requirement = format!("below the number of classes, {}", names.len());
            return Err(Error::invalid(format!("the label of sample {index}"), labels[index], requirement));
        }
        Ok(Self(Arc::new((samples, Targets::Classes { labels: labels.into(), names }, None))))
    }

    /// Samples alone.
    pub fn unlabeled(samples: Samples) -> Self {
        Self(Arc::new((samples, Targets::None, None)))
    }

    /// The samples.
    pub fn samples(&self) -> &Samples {
        &self.0.0
    }

    /// Each sample's class. Empty unless the examples are [`labeled`](Self::labeled).
    pub fn labels(&self) -> &[usize] {
        if let Targets::Classes { labels, .. } = &self.0.1 { labels } else { &[] }
    }

    /// The targets, if the examples are for regression.
    pub fn targets(&self) -> Option<&Samples> {
        if let Targets::Values(targets) = &self.0.1 { Some(targets) } else { None }
    }

    /// The names of the classes. Empty unless the examples are [`labeled`](Self::labeled).
    pub fn class_names(&self) -> &[String] {
        if let Targets::Classes { names, .. } = &self.0.1 { names } else { &[] }
    }

    /// The number of values in a sample.
    pub fn d_input(&self) -> usize {
        self.samples().width()
    }

    /// The number of classes, or of values in a target.
    pub fn d_target(&self) -> usize {
        if let Targets::Values(targets) = &self.0.1 { targets.width() } else { self.class_names().len() }
    }

    /// The same examples, with samples that are standardised as their batch is made.
    pub fn standardized(&self, standardizer: &Standardizer) -> Result<Self> {
        Ok(Self(Arc::new((self.samples().clone().standardized(standardizer)?, self.0.1.clone(), self.0.2.clone()))))
    }

    pub(crate) fn with_standardized_targets(&self, standardizer: &Standardizer) -> Result<Self> {
        let targets = self.targets().map(|targets| targets.clone().standardized(standardizer)).transpose()?;
        Ok(Self(Arc::new((
            self.samples().clone(),
            targets.map_or(self.0.1.clone(), Targets::Values),
            self.0.2.clone(),
        ))))
    }

    /// A checksum of the samples and their targets, as they were given.
    pub(crate) fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        let all = [self.samples()].into_iter().chain(self.targets());
        for entry in all.flat_map(|samples| (0..).map_while(|index| samples.get_raw(index))) {
            hasher.update(&Vec::from_iter(entry.to_vec().into_iter().flat_map(|value| (value as f32).to_le_bytes())));
        }
        self.labels().iter().for_each(|&label| hasher.update(&(label as u64).to_le_bytes()));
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
        let hook: Hook = Arc::new(AssertUnwindSafe(Box::new(hook)));
        Self(Arc::new((self.samples().clone(), self.0.1.clone(), Some(hook))))
    }

    /// A copy of the examples at `indices`, in that order.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        let samples = self.samples().select(indices)?;
        let targets = match &self.0.1 {
            Targets::None => Targets::None,
            Targets::Values(targets) => Targets::Values(targets.select(indices)?),
            Targets::Classes { labels, names } => {
                Targets::Classes { labels: indices.iter().map(|&index| labels[index]).collect(), names: names.clone() }
            }
        };
        Ok(Self(Arc::new((samples, targets, self.0.2.clone()))))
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
    /// What the hook has made of its sample.
    augmented: Option<Vec<f64>>,
}

impl Dataset<Example> for Examples {
    fn get(&self, index: usize) -> Option<Example> {
        check_index("example", index, self.len()).ok().map(|()| Example {
            examples: self.clone(),
            index,
            augmented: None,
        })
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
        match &self.examples.0.1 {
            Targets::None => Entry::new::<u8>(&[]),
            Targets::Values(targets) => targets.get(self.index).expect("there is a target for every sample"),
            Targets::Classes { labels, names } => Entry::class(labels[self.index], names.len()),
        }
    }

    fn augmented(&self, draw: Draw) -> Option<Self> {
        let (hook, mut values) = (self.examples.0.2.as_ref()?, self.sample().to_vec());
        (hook.0)(&mut values, draw);
        Some(Self { examples: self.examples.clone(), index: self.index, augmented: Some(values) })
    }
}
