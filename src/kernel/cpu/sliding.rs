//! A window's walk over one image: gathering patches, pooling, and the transpose of each.

use crate::kernel::{Pooling, Window};

/// Neighbouring places at which one cell of the window lies inside the image.
struct Run {
    cell: usize,
    place: usize,
    pixel: usize,
    length: usize,
}

/// Which pixel each cell of a window meets at each place. The methods take many images, end to end.
pub struct Walk {
    runs: Vec<Run>,
    step: usize,
    pixels: usize,
    places: usize,
    cells: usize,
    /// For each place and each cell, the parts of the pixel's index that they stand for.
    corners: Vec<usize>,
    offsets: Vec<usize>,
}

/// Gives the two usual strides loops of their own.
macro_rules! with_step {
    ($walk:expr, |$step:ident| $body:expr) => {
        match $walk.step {
            1 => {
                let $step = 1;
                $body
            }
            2 => {
                let $step = 2;
                $body
            }
            $step => $body,
        }
    };
}

impl Walk {
    pub fn new(window: &Window, image: [usize; 2]) -> Self {
        let ([down, across], cells) = (window.places(image), window.area());
        let line = |axis: usize, place: usize, cell: usize| {
            (place * window.stride[axis] + cell).checked_sub(window.padding[axis]).filter(|&line| line < image[axis])
        };
        let mut runs = Vec::new();
        for cell in 0..cells {
            let mut inside = (0..across).filter_map(|x| Some((x, line(1, x, cell % window.size[1])?)));
            let Some((left, column)) = inside.next() else { continue };
            let length = 1 + inside.count();
            runs.extend((0..down).filter_map(|y| {
                let pixel = line(0, y, cell / window.size[1])? * image[1] + column;
                Some(Run { cell, place: y * across + left, pixel, length })
            }));
        }
        let border = window.padding[0] * image[1] + window.padding[1];
        let corner = |at: usize| at / across * window.stride[0] * image[1] + at % across * window.stride[1];
        Self {
            runs,
            step: window.stride[1],
            pixels: image[0] * image[1],
            places: down * across,
            cells,
            corners: (0..down * across).map(|place| corner(place).wrapping_sub(border)).collect(),
            offsets: (0..cells).map(|cell| cell / window.size[1] * image[1] + cell % window.size[1]).collect(),
        }
    }

    /// `patches` is `[images, cells, places]`. What lies in the border is left as it is.
    pub fn unfold(&self, patches: &mut [f32], images: &[f32]) {
        for (patches, image) in patches.chunks_mut(self.cells * self.places).zip(images.chunks(self.pixels)) {
            for run in &self.runs {
                let out = &mut patches[run.cell * self.places + run.place..][..run.length];
                match self.step {
                    1 => out.copy_from_slice(&image[run.pixel..][..run.length]),
                    step => out.iter_mut().zip(image[run.pixel..].iter().step_by(step)).for_each(|(out, x)| *out = *x),
                }
            }
        }
    }

    pub fn fold(&self, images: &mut [f32], patches: &[f32]) {
        self.spread(images, patches, self.places, 1.0);
    }

    /// `images ← factor · values`, summed over the windows. Each cell's values start `cell_step` further.
    fn spread(&self, images: &mut [f32], values: &[f32], cell_step: usize, factor: f32) {
        images.fill(0.0);
        let values = values.chunks((self.cells - 1) * cell_step + self.places);
        for (image, values) in images.chunks_mut(self.pixels).zip(values) {
            with_step!(self, |step| for run in &self.runs {
                let values = &values[run.cell * cell_step + run.place..][..run.length];
                let image = &mut image[run.pixel..][..(run.length - 1) * step + 1];
                values.iter().enumerate().for_each(|(at, value)| image[at * step] += factor * value);
            });
        }
    }

    /// Max pooling notes the winning cell of each window in `switches`.
    pub fn pool(&self, pooling: &Pooling, out: &mut [f32], switches: &mut [f32], images: &[f32]) {
        let is_max = matches!(pooling, Pooling::Max(_));
        out.fill(if is_max { f32::NEG_INFINITY } else { 0.0 });
        for (plane, image) in images.chunks(self.pixels).enumerate() {
            with_step!(self, |step| for run in &self.runs {
                let places = plane * self.places + run.place..plane * self.places + run.place + run.length;
                let (out, image) = (&mut out[places.clone()], &image[run.pixel..][..(run.length - 1) * step + 1]);
                if !is_max {
                    out.iter_mut().enumerate().for_each(|(at, sum)| *sum += image[at * step] / self.cells as f32);
                    continue;
                }
                for (at, (best, switch)) in out.iter_mut().zip(&mut switches[places]).enumerate() {
                    let value = image[at * step];
                    // The first cell always wins, even at −∞. A branch here would be a coin toss.
                    let wins = (value > *best) | value.is_nan() | (*best == f32::NEG_INFINITY);
                    let mask = u32::from(wins).wrapping_neg();
                    let pick = |new: f32, old: f32| f32::from_bits(new.to_bits() & mask | old.to_bits() & !mask);
                    (*best, *switch) = (pick(value, *best), pick(run.cell as f32, *switch));
                }
            });
        }
    }

    pub fn unpool(&self, images: &mut [f32], error: &[f32], switches: Option<&[f32]>) {
        let Some(switches) = switches else { return self.spread(images, error, 0, 1.0 / self.cells as f32) };
        images.fill(0.0);
        let planes = error.chunks(self.places).zip(switches.chunks(self.places));
        for (image, (error, switches)) in images.chunks_mut(self.pixels).zip(planes) {
            for ((error, switch), corner) in error.iter().zip(switches).zip(&self.corners) {
                image[corner.wrapping_add(self.offsets[*switch as u32 as usize])] += error;
            }
        }
    }
}
