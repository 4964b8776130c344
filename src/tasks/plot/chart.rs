//! Drawing panels with plotters.

use std::{ops::Range, sync::Once};

use plotters::{
    coord::{Shift, types::RangedCoordf64},
    prelude::*,
};

use super::panel::{Content, Line, Panel, extent};

/// An SVG names this list of fonts. Plotters knows the embedded font by it, and keeps a user's own `sans-serif`.
const FONT: &str = "DejaVu Sans, sans-serif";
const TITLE_FONT: (&str, i32) = (FONT, 18);
const LABEL_FONT: (&str, i32) = (FONT, 12);
/// The room to the left and to the right of a sheet, in pixels.
const SIDE_MARGIN: usize = 40;
/// The room for a title above a sheet and a margin below it, in pixels.
const TITLE_HEIGHT: usize = 36;
/// A legend with more lines, as that of a deep network's layers, names only some of them.
const LEGEND_ENTRIES: usize = 10;

type Area<D> = DrawingArea<D, Shift>;
type Chart<'a, D> = ChartContext<'a, D, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
type Drawn<D, T = ()> = Result<T, DrawingAreaErrorKind<<D as DrawingBackend>::ErrorType>>;

/// Panels in rows of two, each with room for a square sheet of `sheet_side` pixels.
pub(super) struct Figure<'a> {
    pub panels: &'a [Panel],
    pub sheet_side: usize,
}

impl Figure<'_> {
    /// The width and height in pixels.
    pub fn size(&self) -> (u32, u32) {
        let (rows, columns) = self.grid();
        ((columns * (self.sheet_side + 2 * SIDE_MARGIN)) as u32, (rows * (self.sheet_side + TITLE_HEIGHT)) as u32)
    }

    pub fn draw<D: DrawingBackend>(&self, backend: D) -> Drawn<D> {
        register_font();
        let root = backend.into_drawing_area();
        root.fill(&WHITE)?;
        for (area, Panel { title, content }) in root.split_evenly(self.grid()).iter().zip(self.panels) {
            let area = area.titled(title, TITLE_FONT)?;
            match content {
                Content::Lines { x_label, lines } => draw_lines(&area, x_label, lines)?,
                Content::Scatter { data, samples } => draw_scatter(&area, data, samples)?,
                Content::Sheet(sheet) => {
                    for patch in sheet.patches(self.sheet_side) {
                        draw_patch(&area, patch.corners, patch.colour)?;
                    }
                }
            }
        }
        root.present()
    }

    /// The rows and columns of panels.
    fn grid(&self) -> (usize, usize) {
        (self.panels.len().div_ceil(2), self.panels.len().min(2))
    }
}

fn register_font() {
    static REGISTERED: Once = Once::new();
    // If the font were refused, drawing the first text would report it.
    REGISTERED.call_once(|| _ = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular()));
}

fn draw_patch<D: DrawingBackend>(area: &Area<D>, corners: [(usize, usize); 2], colour: [u8; 3]) -> Drawn<D> {
    let [red, green, blue] = colour;
    let corners = corners.map(|(x, y)| ((SIDE_MARGIN + x) as i32, y as i32));
    area.draw(&Rectangle::new(corners, RGBColor(red, green, blue).filled()))
}

/// An empty chart whose axes span the points.
fn axes<'a, D: DrawingBackend>(area: &'a Area<D>, x_label: &str, points: &[(f64, f64)]) -> Drawn<D, Chart<'a, D>> {
    let x_range: Range<f64> = extent(points.iter().map(|point| point.0));
    let y_range: Range<f64> = extent(points.iter().map(|point| point.1));
    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .x_label_area_size(36)
        .y_label_area_size(48)
        .build_cartesian_2d(x_range, y_range)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .x_labels(6)
        .x_label_formatter(&tick_label)
        .y_label_formatter(&tick_label)
        .label_style(LABEL_FONT)
        .axis_desc_style(LABEL_FONT)
        .x_desc(x_label)
        .draw()?;
    Ok(chart)
}

/// A tick's value to six significant digits, with an exponent if it is very large or small.
fn tick_label(value: &f64) -> String {
    // Plotters reaches a tick by additions, which leave a rounding error even at zero.
    if value.abs() < 1e-15 {
        return "0".into();
    }
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(*value);
    if (1e-4..1e6).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

fn draw_lines<D: DrawingBackend>(area: &Area<D>, x_label: &str, lines: &[Line]) -> Drawn<D> {
    let points: Vec<(f64, f64)> = lines.iter().flat_map(|line| line.points.iter().copied()).collect();
    let mut chart = axes(area, x_label, &points)?;
    for (index, line) in lines.iter().enumerate() {
        let style = HSLColor((0.6 + 0.8 * index as f64 / lines.len() as f64).fract(), 0.7, 0.42).stroke_width(2);
        let point_size = if line.points.len() == 1 { 3 } else { 0 };
        let series = chart.draw_series(LineSeries::new(line.points.clone(), style).point_size(point_size))?;
        if index % lines.len().div_ceil(LEGEND_ENTRIES) == 0 || index + 1 == lines.len() {
            series.label(&line.name).legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
        }
    }
    chart
        .configure_series_labels()
        .label_font(LABEL_FONT)
        .background_style(WHITE.mix(0.85))
        .border_style(BLACK.mix(0.3))
        .draw()
}

fn draw_scatter<D: DrawingBackend>(area: &Area<D>, data: &[(f64, f64)], samples: &[(f64, f64)]) -> Drawn<D> {
    let mut chart = axes(area, "", &[data, samples].concat())?;
    for (points, radius, colour) in [(data, 5, RGBColor(200, 200, 200)), (samples, 1, RGBColor(200, 30, 30))] {
        chart.draw_series(points.iter().map(|&point| Circle::new(point, radius, colour.filled())))?;
    }
    Ok(())
}
