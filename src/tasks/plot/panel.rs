//! A figure's panels, as plain data.

use std::ops::Range;

/// Larger values are not drawn, because the length of their axis could overflow.
const MAX_MAGNITUDE: f64 = 1e300;

/// A named line of a chart.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    /// The line's entry in the legend.
    pub name: String,
    /// The points as `(x, y)`. Those that are not finite, such as the logarithm of zero, are left out.
    pub points: Vec<(f64, f64)>,
}

impl Line {
    /// A line with its values at x = 1, 2, 3 and so on.
    pub fn counted(name: impl ToString, values: impl IntoIterator<Item = f64>) -> Self {
        Self { name: name.to_string(), points: (1..).map(f64::from).zip(values).collect() }
    }
}

/// One chart or sheet of images in a figure.
#[derive(Clone, Debug, PartialEq)]
pub struct Panel {
    pub(super) title: String,
    pub(super) content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Content {
    Lines { x_label: String, lines: Vec<Line> },
    Scatter { data: Vec<(f64, f64)>, samples: Vec<(f64, f64)> },
    Sheet(Sheet),
}

/// The arguments of [`Panel::sheet`].
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sheet {
    pub values: Vec<f64>,
    pub shape: [usize; 3],
    pub columns: usize,
    pub range: Range<f64>,
}

impl Panel {
    /// A line chart with a legend.
    pub fn lines(title: impl ToString, x_label: impl ToString, mut lines: Vec<Line>) -> Self {
        for line in &mut lines {
            line.name = printable(&line.name);
            line.points.retain(is_drawable);
        }
        Self::new(title, Content::Lines { x_label: printable(&x_label.to_string()), lines })
    }

    /// A scatter plot of `samples` as small red dots over `data` as large grey ones.
    pub fn scatter(title: impl ToString, mut data: Vec<(f64, f64)>, mut samples: Vec<(f64, f64)>) -> Self {
        data.retain(is_drawable);
        samples.retain(is_drawable);
        Self::new(title, Content::Scatter { data, samples })
    }

    /// Images in rows of `columns`. `values` holds one image after another, each of the `shape`
    /// `[channels, height, width]`, and they go from dark to bright over `range`.
    ///
    /// With three or more channels, the first three are red, green and blue. Otherwise the first is drawn in grey.
    pub fn sheet(title: impl ToString, values: Vec<f64>, shape: [usize; 3], columns: usize, range: Range<f64>) -> Self {
        Self::new(title, Content::Sheet(Sheet { values, shape, columns, range }))
    }

    fn new(title: impl ToString, content: Content) -> Self {
        Self { title: printable(&title.to_string()), content }
    }
}

/// The range of the finite values, with a margin on both sides. It is never empty.
pub fn extent(values: impl IntoIterator<Item = f64>) -> Range<f64> {
    let (low, high) = values
        .into_iter()
        .filter(|value| value.abs() <= MAX_MAGNITUDE)
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)));
    if low > high {
        return 0.0..1.0;
    }
    let margin = if high > low { 0.04 * (high - low) } else { 0.5 };
    // The ticks of an axis must lie further apart than the rounding error of its values.
    let margin = margin.max(1e-9 * low.abs().max(high.abs())).max(1e-12);
    low - margin..high + margin
}

fn is_drawable(&(x, y): &(f64, f64)) -> bool {
    x.abs() <= MAX_MAGNITUDE && y.abs() <= MAX_MAGNITUDE
}

/// The text with escapes for the characters that XML forbids, which would make an SVG unreadable.
fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}') {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}
