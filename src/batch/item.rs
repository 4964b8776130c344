//! What a breeder needs to know about one item of a data set.

use burn::tensor::{Element, ElementConversion};

use super::{Draw, Standardizer};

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

    /// What should be predicted from it. Unlabelled items leave this out.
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

/// A type in which samples are kept until their batch is made: `u8`, `f32` or `f64`.
pub trait Number: Copy + Send + Sync + Into<f64> + 'static + sealed::Stored {}

pub(super) mod sealed {
    pub trait Stored: Sized {
        fn own(values: Vec<Self>) -> Owned;
        fn lend(values: &[Self]) -> Lent<'_>;
    }

    #[derive(Debug)]
    pub enum Owned {
        U8(Vec<u8>),
        F32(Vec<f32>),
        F64(Vec<f64>),
    }

    #[derive(Clone, Copy, Debug)]
    pub enum Lent<'a> {
        U8(&'a [u8]),
        F32(&'a [f32]),
        F64(&'a [f64]),
        Class { index: usize, count: usize },
    }
}

use sealed::{Lent, Owned};

macro_rules! number {
    ($($kind:ty => $variant:ident),*) => {$(
        impl Number for $kind {}

        impl sealed::Stored for $kind {
            fn own(values: Vec<Self>) -> Owned {
                Owned::$variant(values)
            }

            fn lend(values: &[Self]) -> Lent<'_> {
                Lent::$variant(values)
            }
        }
    )*};
}

number!(u8 => U8, f32 => F32, f64 => F64);

/// A borrowed sample or target.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    values: Lent<'a>,
    length: [usize; 1],
    shape: Option<&'a [usize]>,
    pub(super) standardizer: Option<&'a Standardizer>,
}

impl<'a> Entry<'a> {
    /// A vector of values.
    pub fn new<T: Number>(values: &'a [T]) -> Self {
        Self { values: T::lend(values), length: [values.len()], shape: None, standardizer: None }
    }

    /// Class `index` of `count`, which a batch holds as a one-hot row.
    pub fn class(index: usize, count: usize) -> Self {
        Self { values: Lent::Class { index, count }, length: [count], shape: None, standardizer: None }
    }

    /// The same values, in row-major order under `shape`.
    pub fn with_shape(self, shape: &'a [usize]) -> Self {
        Self { shape: Some(shape), ..self }
    }

    /// Its shape.
    pub fn shape(&self) -> &[usize] {
        self.shape.unwrap_or(&self.length)
    }

    /// Its values as a batch will hold them.
    pub fn to_vec(&self) -> Vec<f64> {
        let mut values = vec![0.0; self.width()];
        self.write(&mut values);
        values
    }

    pub(crate) fn width(&self) -> usize {
        self.length[0]
    }

    pub(crate) fn class_index(&self) -> Option<usize> {
        if let Lent::Class { index, .. } = self.values { Some(index) } else { None }
    }

    /// Starts fetching the values. Shuffled samples are otherwise each a wait for memory.
    pub(crate) fn prefetch(&self) {
        fn lines<T>(values: &[T]) {
            values.iter().step_by(64 / size_of::<T>()).take(32).for_each(|value| crate::compute::prefetch(value));
        }
        match self.values {
            Lent::U8(values) => lines(values),
            Lent::F32(values) => lines(values),
            Lent::F64(values) => lines(values),
            Lent::Class { .. } => {}
        }
    }

    pub(crate) fn write<E: Element>(&self, out: &mut [E]) {
        match (self.values, self.standardizer) {
            (Lent::Class { index, .. }, _) => {
                out.iter_mut().enumerate().for_each(|(class, out)| *out = u8::from(class == index).elem());
            }
            (Lent::U8(values), Some(standardizer)) => standardizer.write_bytes(out, values),
            (Lent::F32(values), Some(standardizer)) => standardizer.write(out, values),
            (Lent::F64(values), Some(standardizer)) => standardizer.write(out, values),
            (Lent::U8(values), None) => convert(out, values),
            (Lent::F32(values), None) => convert(out, values),
            (Lent::F64(values), None) => convert(out, values),
        }
    }
}

fn convert<E: Element, T: Element>(out: &mut [E], values: &[T]) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out = value.elem());
}
