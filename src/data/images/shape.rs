//! The one shape that all images of a data set are read in.

use std::collections::BTreeMap;

use super::header::Header;
use crate::{data::options::Options, support::error::size_of_shape};

/// Images that agree in size keep it if they have at most this many pixels.
const MOST_PIXELS: usize = 128 * 128;
/// Other images get about as many pixels as a square with this side.
const DEFAULT_SIDE: usize = 64;
/// The sides of a reduced image are multiples of this, so that a network can halve them three times.
const SIDE_STEP: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// The height and width.
    pub sides: [usize; 2],
    pub has_colour: bool,
    /// Whether a plane of opacities follows the grey plane, or the three of colour.
    pub has_alpha: bool,
}

impl Shape {
    /// The shape that a saved model or the training set asks for, if one does.
    pub fn given(headers: &[Header], options: &Options) -> Option<Self> {
        let (channels, sides) = match *options.shape.as_deref()? {
            [channels @ 1..=4, height @ (1..), width @ (1..)] => (channels, [height, width]),
            [height @ (2..), width @ (2..)] => (1, [height, width]),
            // Flat samples do not tell their sides, so the images must have the right number of values as they are.
            ref flat => {
                let sides = commonest_sides(headers).0;
                (if size_of_shape(flat) == size_of_shape(&[3, sides[0], sides[1]]) { 3 } else { 1 }, sides)
            }
        };
        Some(Self { sides, has_colour: channels >= 3, has_alpha: channels % 2 == 0 })
    }

    /// The default for these images.
    pub fn suited_to(headers: &[Header], options: &Options) -> Self {
        Self {
            sides: if options.reduces_pixels { commonest_sides(headers).0 } else { default_sides(headers) },
            has_colour: options.is_rgb || headers.iter().any(|header| header.has_colour),
            has_alpha: !options.is_rgb && !options.reduces_pixels && headers.iter().any(|header| header.has_alpha),
        }
    }

    /// `[channels, height, width]`.
    pub fn dimensions(self) -> [usize; 3] {
        let channels = if self.has_colour { 3 } else { 1 } + usize::from(self.has_alpha);
        [channels, self.sides[0], self.sides[1]]
    }

    /// The number of values in a sample.
    pub fn size(self) -> usize {
        size_of_shape(&self.dimensions())
    }
}

/// The size that the most images have, and their number.
fn commonest_sides(headers: &[Header]) -> ([usize; 2], usize) {
    let mut counts = BTreeMap::new();
    for header in headers {
        *counts.entry(header.sides).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).expect("there is at least one image")
}

fn default_sides(headers: &[Header]) -> [usize; 2] {
    let (sides, count) = commonest_sides(headers);
    let pixels = size_of_shape(&sides);
    if 2 * count <= headers.len() {
        // A square crops portraits and landscapes alike. Enlarging most of the images would add nothing.
        let mut shorter: Vec<usize> = headers.iter().map(|header| header.sides[0].min(header.sides[1])).collect();
        shorter.sort_unstable();
        let side = shorter[shorter.len() / 2].min(DEFAULT_SIDE);
        return [if side < SIDE_STEP { side } else { side / SIDE_STEP * SIDE_STEP }; 2];
    }
    if pixels <= MOST_PIXELS {
        return sides;
    }
    // Keeping the proportions leaves almost nothing to crop.
    let scale = DEFAULT_SIDE as f64 / (pixels as f64).sqrt();
    sides.map(|side| {
        let steps = (side as f64 * scale / SIDE_STEP as f64).round() as usize;
        (steps.max(1) * SIDE_STEP).min(side)
    })
}
