//! An n-dimensional array, as the binary formats hold it.

use super::{Cause, cell::label_of, part::Names, source::check_memory};
use crate::batch::Samples;

/// The bytes that are kept for each sample beside its values, for its label and its place in a split; and for each
/// feature, for its mean and deviation.
const BOOKKEEPING: usize = 16;
/// An axis of at most this length is taken for channels: grey or colour, with or without alpha.
const MOST_CHANNELS: usize = 4;

pub(super) struct Array {
    pub values: Values,
    pub shape: Vec<usize>,
}

/// Each element type is kept in the smallest of these that holds it exactly.
pub(super) enum Values {
    U8(Vec<u8>),
    F32(Vec<f32>),
    F64(Vec<f64>),
    Text(Vec<String>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Unsigned,
    Signed,
    Float,
}

/// How an element is stored.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    pub kind: Kind,
    pub size: usize,
    pub big_endian: bool,
}

/// Checks a header's claim against the bytes that follow it, before anything is allocated.
pub(super) fn check_length(shape: &[usize], size: usize, held: usize) -> Result<(), Cause> {
    let claimed = shape.iter().fold(size as u128, |bytes, &side| bytes.saturating_mul(side as u128));
    let claim = format!("its header claims shape {shape:?}, which is {claimed} bytes, but {held} follow");
    match claimed.cmp(&(held as u128)) {
        _ if shape.is_empty() || claimed == 0 => Err(format!("its shape is {shape:?}, so it holds no samples")),
        std::cmp::Ordering::Equal => Ok(()),
        std::cmp::Ordering::Greater => Err(format!("{claim}: it is truncated, or the header is wrong")),
        std::cmp::Ordering::Less => Err(claim),
    }
}

impl Array {
    pub fn decode(shape: Vec<usize>, encoding: Encoding, bytes: Vec<u8>) -> Result<Self, Cause> {
        check_length(&shape, encoding.size, bytes.len())?;
        let count = bytes.len() / encoding.size;
        let kept_size = match (encoding.kind, encoding.size) {
            (Kind::Unsigned, 1) => 1,
            (_, 1 | 2) | (Kind::Float, 4) => size_of::<f32>(),
            _ => size_of::<f64>(),
        };
        let needed = count * kept_size + BOOKKEEPING * (shape[0] + count / shape[0]);
        check_memory(&format!("its array of shape {shape:?} takes"), needed as u64)?;
        macro_rules! widen {
            ($variant:ident, $stored:ty, $convert:expr) => {{
                let read = if encoding.big_endian { <$stored>::from_be_bytes } else { <$stored>::from_le_bytes };
                Values::$variant(bytes.as_chunks().0.iter().map(|&element| read(element)).map($convert).collect())
            }};
        }
        let values = match (encoding.kind, encoding.size) {
            (Kind::Unsigned, 1) => Values::U8(bytes),
            (Kind::Signed, 1) => widen!(F32, i8, f32::from),
            (Kind::Unsigned, 2) => widen!(F32, u16, f32::from),
            (Kind::Signed, 2) => widen!(F32, i16, f32::from),
            (Kind::Unsigned, 4) => widen!(F64, u32, f64::from),
            (Kind::Signed, 4) => widen!(F64, i32, f64::from),
            (Kind::Unsigned, 8) => widen!(F64, u64, |value| value as f64),
            (Kind::Signed, 8) => widen!(F64, i64, |value| value as f64),
            (Kind::Float, 2) => widen!(F32, burn::tensor::f16, f32::from),
            (Kind::Float, 4) => widen!(F32, f32, f32::from),
            (Kind::Float, 8) => widen!(F64, f64, f64::from),
            (kind, size) => return Err(format!("its elements are {kind:?} of {size} bytes, which is not supported")),
        };
        Ok(Self { values, shape })
    }

    /// The array of this shape whose element `i` is this one's element `source(i)`.
    pub fn gather(&self, shape: Vec<usize>, source: impl Fn(usize) -> usize) -> Self {
        let sources = (0..shape.iter().product()).map(source);
        let values = match &self.values {
            Values::U8(values) => Values::U8(sources.map(|at| values[at]).collect()),
            Values::F32(values) => Values::F32(sources.map(|at| values[at]).collect()),
            Values::F64(values) => Values::F64(sources.map(|at| values[at]).collect()),
            Values::Text(values) => Values::Text(sources.map(|at| values[at].clone()).collect()),
        };
        Self { values, shape }
    }

    /// The number of values in one sample.
    pub fn width(&self) -> usize {
        self.shape[1..].iter().product()
    }

    /// Turns images of `[height, width, channels]`, as most libraries save them, into `[channels, height, width]`.
    /// If the samples have a `wanted` shape, they are turned only if that gives it.
    pub fn put_channels_first(&mut self, wanted: Option<&[usize]>) {
        let [count, height, width, channels] = self.shape[..] else { return };
        let is_last = match wanted {
            Some(wanted) => wanted != &self.shape[1..] && wanted == [channels, height, width],
            // More than four channels, as of a satellite's bands, show only beside a square's sides.
            None => height > MOST_CHANNELS && (channels <= MOST_CHANNELS || (height == width && channels < width)),
        };
        if !is_last {
            return;
        }
        fn separate_each<T: Copy>(values: &mut [T], size: usize, channels: usize) {
            for sample in values.chunks_exact_mut(size) {
                let pixels = sample.to_vec();
                separate_channels(&pixels, channels, sample);
            }
        }
        let size = self.width();
        match &mut self.values {
            Values::U8(values) => separate_each(values, size, channels),
            Values::F32(values) => separate_each(values, size, channels),
            Values::F64(values) => separate_each(values, size, channels),
            Values::Text(_) => return,
        }
        self.shape = vec![count, channels, height, width];
    }

    /// One sample for each index of the first axis.
    pub fn into_samples(self) -> Result<Samples, Cause> {
        let shape = if self.shape.len() == 1 { &[1] } else { &self.shape[1..] };
        match self.values {
            Values::U8(values) => Samples::new(values, shape),
            Values::F32(values) => Samples::new(values, shape),
            Values::F64(values) => Samples::new(values, shape),
            Values::Text(_) => return Err("its samples are text, not numbers".into()),
        }
        .map_err(|error| error.to_string())
    }

    /// The element at this position, unless it is text.
    fn number(&self, position: usize) -> Option<f64> {
        match &self.values {
            Values::U8(values) => Some(values[position].into()),
            Values::F32(values) => Some(values[position].into()),
            Values::F64(values) => Some(values[position]),
            Values::Text(_) => None,
        }
    }

    /// The position of the 1 in a row that otherwise holds zeros.
    fn hot_position(&self, row: usize) -> Option<usize> {
        let width = self.width();
        let mut hot = (0..width).filter(|column| self.number(row * width + column) != Some(0.0));
        hot.next().filter(|column| self.number(row * width + column) == Some(1.0) && hot.next().is_none())
    }

    /// Whether each row has a single 1 among zeros.
    pub fn is_one_hot(&self) -> bool {
        (0..self.shape[0]).all(|row| self.hot_position(row).is_some())
    }

    /// Labels from a vector, a single column or one-hot rows.
    pub fn labels(&self) -> Result<Names, Cause> {
        let label = |row: usize| match (&self.values, self.number(row)) {
            _ if self.width() > 1 => self.hot_position(row).map(|class| class.to_string()).ok_or_else(|| {
                format!("its labels have shape {:?}, but must be one for each sample or one-hot rows", self.shape)
            }),
            (Values::Text(labels), _) => Ok(labels[row].clone()),
            (_, Some(number)) if number.is_finite() => Ok(label_of(number)),
            (_, number) => {
                Err(format!("label {row} is {}; fill it in, or drop its sample", number.unwrap_or(f64::NAN)))
            }
        };
        (0..self.shape[0]).map(label).collect()
    }

    /// Each row's first element, unless that is text.
    pub fn first_column(&self) -> Vec<Option<f64>> {
        (0..self.shape[0]).map(|row| self.number(row * self.width())).collect()
    }
}

/// Writes `pixels`, each of which has its channels side by side, as one plane for each channel.
pub(super) fn separate_channels<T: Copy>(pixels: &[T], channels: usize, planes: &mut [T]) {
    for (channel, plane) in planes.chunks_exact_mut(pixels.len() / channels).enumerate() {
        for (value, pixel) in plane.iter_mut().zip(pixels.chunks_exact(channels)) {
            *value = pixel[channel];
        }
    }
}
