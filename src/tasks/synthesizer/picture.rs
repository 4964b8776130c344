//! A picture of a synthesizer's samples, beside how its fit went.

use std::{collections::BTreeSet, path::Path};

use super::{
    sampler::{Sampler, first},
    settings::Scheme,
};
use crate::{
    Result,
    batch::Samples,
    tasks::{
        architecture::image_shape,
        plot::{self, Line, Panel},
    },
};

/// The number of real samples, and of generated points, that a picture goes by.
const POINTS: usize = 800;
/// The most pixels in a sheet of images in an SVG, which keeps the file small.
const SVG_PIXELS: usize = 16_384;
/// The number of images along a side of a sheet in a PNG.
const PNG_SIDE: usize = 12;
/// The most points on a line of an E-GAN's wins.
const WINDOWS: usize = 40;

/// `winners` are the mutations that won an E-GAN's generations.
pub(super) fn save(path: &Path, sampler: &Sampler, real: &Samples, winners: &[String], seed: u64) -> Result<()> {
    let real = first(real, POINTS)?;
    let course = match sampler.run.scheme() {
        Scheme::Coevolution | Scheme::Likelihood => shares(sampler.run.shares()),
        Scheme::Egan => wins(winners),
    };
    let Ok(shape) = image_shape(real.shape()) else {
        let title = "Samples (red) over the data (grey)";
        return plot::save(
            path,
            &[Panel::scatter(title, points(&real), points(&sampler.sample(POINTS, seed)?)), course],
        );
    };
    let sheet = |side: usize| -> Result<Panel> {
        let images = sampler.sample(side * side, seed)?;
        Ok(Panel::sheet("Samples", values(&images), shape, side, plot::extent(values(&real))))
    };
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png")) {
        plot::save(path, &[sheet(PNG_SIDE)?])
    } else {
        plot::save(path, &[sheet((SVG_PIXELS / (shape[1] * shape[2])).isqrt().clamp(1, 8))?, course])
    }
}

fn values(samples: &Samples) -> Vec<f64> {
    samples.iter().flat_map(|sample| sample.to_vec()).collect()
}

/// The first two features of each sample. A single feature is drawn against the sample's index.
fn points(samples: &Samples) -> Vec<(f64, f64)> {
    let point = |(index, row): (usize, &[f64])| (row[0], row.get(1).copied().unwrap_or(index as f64));
    values(samples).chunks(samples.width()).enumerate().map(point).collect()
}

/// The members' shares of the mixture, from the largest down.
fn shares(mut shares: Vec<f64>) -> Panel {
    shares.sort_by(|left, right| right.total_cmp(left));
    Panel::lines("Shares of the mixture", "member", vec![Line::counted("share", shares)])
}

/// The share of the generations that each mutation won, in windows along the fit.
fn wins(winners: &[String]) -> Panel {
    let length = winners.len().div_ceil(WINDOWS).max(1);
    let line = |name: &String| {
        let point = |(index, window): (usize, &[String])| {
            let won = window.iter().filter(|winner| *winner == name).count();
            ((index * length + window.len()) as f64, won as f64 / window.len() as f64)
        };
        Line { name: name.clone(), points: winners.chunks(length).enumerate().map(point).collect() }
    };
    let names: BTreeSet<&String> = winners.iter().collect();
    Panel::lines("Share of generations won", "generation", names.into_iter().map(line).collect())
}
