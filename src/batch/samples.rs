//! Equally shaped samples, in the type in which they were read.

use std::sync::Arc;

use burn::prelude::*;

use super::{Entry, Number, Standardizer, number::Owned};
use crate::{
    Error, Result,
    support::error::{check_index, check_positive, check_shape, size_of_shape},
};

/// Evaluates `$body` with `$values` bound to the stored vector, whatever its type.
macro_rules! stored {
    ($samples:expr, |$values:ident| $body:expr) => {
        match &*$samples.values {
            Owned::U8($values) => $body,
            Owned::F32($values) => $body,
            Owned::F64($values) => $body,
        }
    };
}

/// Finite samples of one shape, in one block of memory that clones share.
#[derive(Clone)]
pub struct Samples {
    values: Arc<Owned>,
    shape: Vec<usize>,
    /// The number of stored values in a sample.
    raw_width: usize,
    standardizer: Option<Arc<Standardizer>>,
    /// The width with any features that the standardiser adds. `shape` is that of the stored values.
    width: usize,
}

impl Samples {
    /// Samples of the given shape, laid end to end in `values`.
    pub fn new<T: Number>(values: Vec<T>, shape: &[usize]) -> Result<Self> {
        let width = size_of_shape(shape);
        check_positive(format_args!("the size of a sample of shape {shape:?}"), width)?;
        if !values.len().is_multiple_of(width) {
            let last = format!("sample {}", values.len() / width);
            return Err(Error::shape(last, shape, &[values.len() % width]));
        }
        check_positive("the number of samples", values.len())?;
        if let Some(at) = values.iter().position(|&value| !value.into().is_finite()) {
            let what = format!("value {} of sample {}", at % width, at / width);
            return Err(Error::invalid(what, values[at].into(), "finite"));
        }
        Ok(Self {
            values: Arc::new(T::into_owned(values)),
            shape: shape.to_vec(),
            raw_width: width,
            standardizer: None,
            width,
        })
    }

    /// One sample for each row of a tensor.
    pub fn from_tensor<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Result<Self> {
        Self::new(crate::compute::to_f64s(tensor.clone()), &tensor.dims()[1..])
    }

    /// All samples as one batch, `[count, width]`, standardised if they have a standardiser.
    pub fn to_tensor<B: Backend>(&self, device: &B::Device) -> Tensor<B, 2> {
        super::minibatch::matrix(&self.iter().collect::<Vec<_>>(), device)
    }

    /// One sample for each of these equally long rows.
    pub fn from_rows<T: Number>(rows: &[impl AsRef<[T]>]) -> Result<Self> {
        check_positive("the number of samples", rows.len())?;
        let width = rows[0].as_ref().len();
        for (index, row) in rows.iter().enumerate() {
            check_shape(format_args!("sample {index}"), &[width], &[row.as_ref().len()])?;
        }
        Self::new(rows.iter().flat_map(AsRef::as_ref).copied().collect(), &[width])
    }

    /// How many samples there are. There is always at least one.
    pub fn count(&self) -> usize {
        stored!(self, |values| values.len() / self.raw_width)
    }

    /// The shape of one sample.
    pub fn shape(&self) -> &[usize] {
        if self.width == self.raw_width { &self.shape } else { std::slice::from_ref(&self.width) }
    }

    /// The shape of one sample as it is stored, without the features that a standardiser adds.
    pub(crate) fn raw_shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of values in one sample.
    pub fn width(&self) -> usize {
        self.width
    }

    /// One sample, or `None` past the end.
    pub fn get(&self, index: usize) -> Option<Entry<'_>> {
        let entry = self.get_raw(index)?;
        Some(match self.standardizer.as_deref() {
            Some(standardizer) => entry.standardized(standardizer, self.width - self.raw_width),
            None => entry,
        })
    }

    /// One sample as it is stored, without the standardiser.
    pub(crate) fn get_raw(&self, index: usize) -> Option<Entry<'_>> {
        let entry = stored!(self, |values| values.chunks_exact(self.raw_width).nth(index).map(Entry::new));
        Some(entry?.with_shape(&self.shape))
    }

    /// The same values under another sample shape of the same size.
    pub fn with_shape(self, shape: &[usize]) -> Result<Self> {
        if size_of_shape(shape) != self.raw_width {
            return Err(Error::shape("a sample", shape, &self.shape));
        }
        Ok(Self { shape: shape.to_vec(), ..self })
    }

    /// The same samples, to be standardised as they are read. This replaces any earlier standardiser.
    pub fn standardized(self, standardizer: &Standardizer) -> Result<Self> {
        standardizer.check_fits(self.raw_width)?;
        let width = self.raw_width + standardizer.added_width();
        Ok(Self { standardizer: Some(Arc::new(standardizer.clone())), width, ..self })
    }

    /// The standardiser that is applied as they are read.
    pub fn standardizer(&self) -> Option<&Standardizer> {
        self.standardizer.as_deref()
    }

    /// The samples in order, each as [`get`](Self::get) gives it.
    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..).map_while(|index| self.get(index))
    }

    /// A copy of the samples at `indices`, in that order.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        for &index in indices {
            check_index("sample", index, self.count())?;
        }
        let chosen = stored!(self, |values| {
            let mut chosen = Vec::with_capacity(indices.len() * self.raw_width);
            for index in indices {
                chosen.extend_from_slice(&values[index * self.raw_width..][..self.raw_width]);
            }
            Self::new(chosen, &self.shape)?
        });
        Ok(Self { standardizer: self.standardizer.clone(), width: self.width, ..chosen })
    }

    /// Whether all values of a sample measure the same thing, as the pixels of an image do.
    pub(crate) fn is_image_like(&self) -> bool {
        self.shape.iter().filter(|&&side| side > 1).count() > 1 || matches!(*self.values, Owned::U8(_))
    }

    /// Whether the values are stored as f32.
    pub(crate) fn is_single(&self) -> bool {
        matches!(*self.values, Owned::F32(_))
    }
}

impl std::fmt::Debug for Samples {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} samples of shape {:?}", self.count(), self.shape)
    }
}
