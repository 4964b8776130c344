//! What a breeder needs to know about one item of a data set.

use burn::tensor::{Element, ElementConversion};

use super::{Draw, Number, Standardizer, number::Borrowed};

/// A sample with its target. Implement it for the items of your own Burn `Dataset`.
///
/// ```
/// use backburn::batch::{Entry, Item};
///
/// struct Photo {
///     pixels: Vec<u8>,
///     species: usize,
/// }
///
/// impl Item for Photo {
///     fn sample(&self) -> Entry<'_> {
///         Entry::new(&self.pixels).with_shape(&[3, 32, 32])
///     }
///     fn target(&self) -> Entry<'_> {
///         Entry::class(self.species, 10)
///     }
/// }
/// ```
pub trait Item: Send + Sync {
    /// The input.
    fn sample(&self) -> Entry<'_>;

    /// What should be predicted from the input. Unlabelled items leave this out.
    fn target(&self) -> Entry<'_> {
        Entry::new::<u8>(&[])
    }

    /// An augmentation of your own: the item to train on instead of this one, if any.
    ///
    /// A fit asks in every epoch, before its flips and crops, and so does a breeder
    /// [`with_augmentation`](super::Breeder::with_augmentation). Evaluation never does. For [`Examples`](super::Examples),
    /// see [`with_hook`](super::Examples::with_hook).
    fn augmented(&self, _draw: Draw) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }
}

impl<S: Number, T: Number> Item for (Vec<S>, Vec<T>) {
    fn sample(&self) -> Entry<'_> {
        Entry::new(&self.0)
    }

    fn target(&self) -> Entry<'_> {
        Entry::new(&self.1)
    }
}

/// A borrowed sample or target.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    values: Borrowed<'a>,
    length: [usize; 1],
    shape: Option<&'a [usize]>,
    standardizer: Option<&'a Standardizer>,
}

impl<'a> Entry<'a> {
    /// A vector of values.
    pub fn new<T: Number>(values: &'a [T]) -> Self {
        Self { values: T::as_borrowed(values), length: [values.len()], shape: None, standardizer: None }
    }

    /// Class `index` of `count`, which a batch holds as a one-hot row.
    pub fn class(index: usize, count: usize) -> Self {
        Self { values: Borrowed::Class { index, count }, length: [count], shape: None, standardizer: None }
    }

    /// The same values, in row-major order under `shape`.
    pub fn with_shape(self, shape: &'a [usize]) -> Self {
        Self { shape: Some(shape), ..self }
    }

    /// The same values, to be standardised as they are written. Added features make them a longer vector.
    pub(super) fn standardized(self, standardizer: &'a Standardizer, added_width: usize) -> Self {
        let shape = self.shape.filter(|_| added_width == 0);
        Self { standardizer: Some(standardizer), length: [self.length[0] + added_width], shape, ..self }
    }

    /// The shape of the values. Without [`with_shape`](Self::with_shape), they are a vector.
    pub fn shape(&self) -> &[usize] {
        self.shape.unwrap_or(&self.length)
    }

    /// The values as a batch will hold them.
    pub fn to_vec(&self) -> Vec<f64> {
        let mut values = vec![0.0; self.width()];
        self.write(&mut values);
        values
    }

    pub(crate) fn width(&self) -> usize {
        self.length[0]
    }

    pub(crate) fn class_index(&self) -> Option<usize> {
        if let Borrowed::Class { index, .. } = self.values { Some(index) } else { None }
    }

    /// Starts loading the values into the cache. Without that, every sample of a shuffled batch waits for memory.
    pub(crate) fn prefetch(&self) {
        fn lines<T>(values: &[T]) {
            for value in values.iter().step_by(64 / size_of::<T>()).take(32) {
                crate::compute::prefetch(value);
            }
        }
        match self.values {
            Borrowed::U8(values) => lines(values),
            Borrowed::F32(values) => lines(values),
            Borrowed::F64(values) => lines(values),
            Borrowed::Class { .. } => {}
        }
    }

    pub(crate) fn write<E: Element>(&self, out: &mut [E]) {
        match (self.values, self.standardizer) {
            (Borrowed::Class { index, .. }, _) => {
                for (class, out) in out.iter_mut().enumerate() {
                    *out = u8::from(class == index).elem();
                }
            }
            (Borrowed::U8(values), Some(standardizer)) => standardizer.write_bytes(out, values),
            (Borrowed::F32(values), Some(standardizer)) => standardizer.write(out, values),
            (Borrowed::F64(values), Some(standardizer)) => standardizer.write(out, values),
            (Borrowed::U8(values), None) => convert(out, values),
            (Borrowed::F32(values), None) => convert(out, values),
            (Borrowed::F64(values), None) => convert(out, values),
        }
    }
}

fn convert<E: Element, T: Element>(out: &mut [E], values: &[T]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out = value.elem();
    }
}
