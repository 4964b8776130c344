//! A window's walk over one image: gathering patches, pooling, and the transpose of each.

use crate::kernel::Window;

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
        Self { runs, step: window.stride[1], pixels: image[0] * image[1], places: down * across, cells }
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

    pub fn average(&self, out: &mut [f32], images: &[f32]) {
        out.fill(0.0);
        let share = 1.0 / self.cells as f32;
        for (out, image) in out.chunks_mut(self.places).zip(images.chunks(self.pixels)) {
            with_step!(self, |step| for run in &self.runs {
                let image = &image[run.pixel..][..(run.length - 1) * step + 1];
                out[run.place..][..run.length]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(at, sum)| *sum += share * image[at * step]);
            });
        }
    }

    pub fn unaverage(&self, images: &mut [f32], error: &[f32]) {
        self.spread(images, error, 0, 1.0 / self.cells as f32);
    }
}

/// Max pooling, which notes the winning cell of each window as its switch.
pub struct Maximum {
    /// For each place, the pixel of each cell. A cell in the border repeats one that is not.
    sources: Vec<usize>,
    pixels: usize,
    cells: usize,
}

impl Maximum {
    pub fn new(walk: Walk) -> Self {
        let mut sources = vec![usize::MAX; walk.places * walk.cells];
        for run in &walk.runs {
            (0..run.length)
                .for_each(|at| sources[(run.place + at) * walk.cells + run.cell] = run.pixel + at * walk.step);
        }
        for window in sources.chunks_mut(walk.cells) {
            let inside = window.iter().copied().min().unwrap_or(0);
            window.iter_mut().filter(|pixel| **pixel == usize::MAX).for_each(|pixel| *pixel = inside);
        }
        Self { sources, pixels: walk.pixels, cells: walk.cells }
    }

    pub fn pool(&self, out: &mut [f32], switches: &mut [f32], images: &[f32]) {
        let places = self.sources.len() / self.cells;
        let planes = out.chunks_mut(places).zip(switches.chunks_mut(places));
        for ((out, switches), image) in planes.zip(images.chunks(self.pixels)) {
            let results = out.iter_mut().zip(switches);
            let write = |((out, switch), found): ((&mut f32, &mut f32), (f32, f32))| (*out, *switch) = found;
            // The usual window gets a loop that is unrolled.
            match self.cells {
                4 => results
                    .zip(self.sources.as_chunks::<4>().0.iter().map(|window| winner(window, image)))
                    .for_each(write),
                cells => results.zip(self.sources.chunks(cells).map(|window| winner(window, image))).for_each(write),
            }
        }
    }

    pub fn unpool(&self, images: &mut [f32], error: &[f32], switches: &[f32]) {
        images.fill(0.0);
        let places = self.sources.len() / self.cells;
        let planes = error.chunks(places).zip(switches.chunks(places));
        for (image, (error, switches)) in images.chunks_mut(self.pixels).zip(planes) {
            for ((error, switch), window) in error.iter().zip(switches).zip(self.sources.chunks_exact(self.cells)) {
                image[window[*switch as i32 as usize]] += error;
            }
        }
    }
}

/// The largest value, or NaN if there is one, and its cell. It has no branch, which would be a coin toss.
#[inline(always)]
fn winner(window: &[usize], image: &[f32]) -> (f32, f32) {
    let (mut best, mut switch, mut sum) = (image[window[0]], 0i32, image[window[0]]);
    for (cell, &pixel) in (1..).zip(&window[1..]) {
        let value = image[pixel];
        switch = switch.max(cell * i32::from(value > best));
        best = if value > best { value } else { best };
        sum += value;
    }
    (if sum.is_nan() { sum } else { best }, switch as f32)
}
