//! Flips and padded crops, and the random numbers that decide them.

use burn::{prelude::*, tensor::Element};
use rand::RngExt;

use crate::{
    Error, Result,
    compute::random::{self, Purpose},
    support::config::config,
};

config! {
    /// How training images are varied, anew in every epoch. Targets stay as they are.
    #[derive(Copy, Debug, PartialEq)]
    pub struct Augmentation {} defaults {
        /// Whether half of the images are mirrored, left to right.
        pub flip: bool = false,
        /// Surrounds an image with this many pixels of 0, after standardising, and crops it back to its size
        /// at a random place.
        pub padding: usize = 0,
    }
}

/// What an augmentation of your own may depend on, if a run is to be the same after a resume and on any number of
/// threads or ranks. See [`Item::augmented`](super::Item::augmented).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Draw {
    /// The epoch, from 0.
    pub epoch: usize,
    /// The item's index in its data set.
    pub index: usize,
    /// Random bits that follow from the run's seed, the epoch and the index. Use them, or seed a generator.
    pub seed: u64,
}

/// The augmentation of one epoch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Augmenter {
    config: Augmentation,
    seed: u64,
    epoch: usize,
    /// `[channels, height, width]`, if there are flips or crops.
    image: Option<[usize; 3]>,
}

/// One sample's crop, by its corner in the padded image.
#[derive(Clone, Copy)]
struct Crop {
    top: usize,
    left: usize,
    flipped: bool,
}

impl Augmenter {
    /// Checks that samples of this shape can be flipped and cropped as `config` says.
    pub fn new(config: Augmentation, seed: u64, epoch: usize, shape: &[usize]) -> Result<Self> {
        let image = match *shape {
            _ if config == Augmentation::new() => None,
            [height, width] => Some([1, height, width]),
            [channels, height, width] => Some([channels, height, width]),
            _ => {
                let requirement = "[channels, height, width] or [height, width] for flips and crops";
                return Err(Error::invalid("the shape of a sample", format!("{shape:?}"), requirement));
            }
        };
        if image.is_some_and(|[_, height, width]| config.padding >= height.min(width)) {
            let requirement = format!("below the height and width of the images, whose shape is {shape:?}");
            return Err(Error::invalid("the padding of the crops", config.padding, requirement));
        }
        Ok(Self { config, seed, epoch, image })
    }

    fn generator(&self, index: usize) -> random::Rng {
        let of_epoch = random::generator(self.seed, Purpose::Augmentation, self.epoch as u64).random();
        random::generator(of_epoch, Purpose::Augmentation, index as u64)
    }

    pub fn draw(&self, index: usize) -> Draw {
        Draw { epoch: self.epoch, index, seed: self.generator(index).random() }
    }

    fn crop(&self, index: usize) -> Crop {
        let mut generator = self.generator(index);
        // The first number is the seed of the `Draw` that a hook gets.
        let _: u64 = generator.random();
        let [top, left] = [(); 2].map(|()| generator.random_range(0..=2 * self.config.padding));
        Crop { top, left, flipped: self.config.flip && generator.random() }
    }

    /// Crops and flips sample `index` in place.
    pub fn apply<E: Element>(&self, index: usize, sample: &mut [E]) {
        let Some([_, height, width]) = self.image else { return };
        let Crop { top, left, flipped } = self.crop(index);
        let padding = self.config.padding;
        let zero = 0.elem();
        // One copy shifts all lines of all channels. The values that it wraps into another line are zeroed below.
        let (corner, origin) = (top * width + left, padding * width + padding);
        let (from, to) = (corner.saturating_sub(origin), origin.saturating_sub(corner));
        sample.copy_within(from..sample.len() - to, to);
        let inside = |start: usize, side: usize| padding.saturating_sub(start)..side.min(side + padding - start);
        let (rows, columns) = (inside(top, height), inside(left, width));
        for (line, row) in sample.chunks_exact_mut(width).zip((0..height).cycle()) {
            line[..if rows.contains(&row) { columns.start } else { width }].fill(zero);
            line[columns.end..].fill(zero);
            if flipped {
                line.reverse();
            }
        }
    }

    /// Prepares the crops and flips of the samples at `indices` on their device, if there are any.
    pub fn on_device<B: Backend>(&self, indices: &[usize], device: &B::Device) -> Option<Gather<B>> {
        let [channels, height, width] = self.image?;
        let padding = self.config.padding;
        let border = channels * height * width;
        let corners = 2 * padding + 1;
        let source = |padded: usize, side: usize| padded.checked_sub(padding).filter(|&at| at < side);
        let lines = table([corners, channels * height], device, |top, line| {
            source(top + line % height, height).map_or(border, |row| (line / height * height + row) * width)
        });
        let columns = table([2 * corners, width], device, |kind, column| {
            source(kind / 2 + if kind % 2 == 1 { width - 1 - column } else { column }, width).unwrap_or(border)
        });
        let crops: Vec<Crop> = indices.iter().map(|&index| self.crop(index)).collect();
        let tops = vector(crops.iter().map(|crop| crop.top), device);
        let lefts = vector(crops.iter().map(|crop| 2 * crop.left + usize::from(crop.flipped)), device);
        Some(Gather { lines, columns, tops, lefts })
    }
}

/// Crops as one gather. A value's source is the sum of its line's and its column's, and any sum past the sample's end
/// stands for the border.
pub(super) struct Gather<B: Backend> {
    /// Where each line comes from, for every top edge.
    lines: Tensor<B, 2, Int>,
    /// Where each column comes from, for every left edge, unflipped and flipped.
    columns: Tensor<B, 2, Int>,
    /// Each sample's row in `lines`.
    tops: Tensor<B, 1, Int>,
    /// Each sample's row in `columns`.
    lefts: Tensor<B, 1, Int>,
}

impl<B: Backend> Gather<B> {
    /// Crops and flips `samples`, which are this span of the indices.
    pub fn apply(&self, span: std::ops::Range<usize>, samples: Tensor<B, 2>) -> Tensor<B, 2> {
        let [rows, size] = samples.dims();
        let lines = self.lines.clone().select(0, self.tops.clone().slice(span.clone()));
        let columns = self.columns.clone().select(0, self.lefts.clone().slice(span));
        let sources = lines.unsqueeze_dim::<3>(2) + columns.unsqueeze_dim(1);
        let border = Tensor::zeros([rows, 1], (&samples.device(), samples.dtype()));
        Tensor::cat(vec![samples, border], 1).gather(1, sources.reshape([rows, size]).clamp_max(size as i64))
    }
}

pub(super) fn vector<B: Backend>(values: impl Iterator<Item = usize>, device: &B::Device) -> Tensor<B, 1, Int> {
    let values: Vec<i64> = values.map(|value| value as i64).collect();
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), device)
}

fn table<B: Backend>(
    [rows, columns]: [usize; 2],
    device: &B::Device,
    value: impl Fn(usize, usize) -> usize,
) -> Tensor<B, 2, Int> {
    vector((0..rows * columns).map(|at| value(at / columns, at % columns)), device).reshape([rows, columns])
}
