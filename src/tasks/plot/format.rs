//! The two file formats, and the mark by which this crate knows its own pictures.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use image::{ExtendedColorType, ImageEncoder, ImageFormat, codecs::png::PngEncoder};
use plotters::prelude::{BitMapBackend, SVGBackend};

use super::{
    chart::Figure,
    panel::{Content, Panel},
};
use crate::{
    checkpoint::output::OutputKind,
    support::error::{Cause, check_positive, check_size},
};

pub(super) const PLOT: OutputKind = OutputKind { noun: "plot", has_mark };

/// How every SVG of this crate starts.
const SVG_MARK: &str = r#"<svg data-software="backburn""#;
/// The type and contents of the chunk that follows the header in every PNG of this crate.
const PNG_MARK: &[u8] = b"tEXtSoftware\0backburn";
const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
/// The bytes of a PNG's signature and header chunk.
const PNG_HEADER_BYTES: usize = 33;

/// The pixels along a side of a sheet. An SVG has no more, because it spends an element on each.
const SHEET_SIDE: usize = 400;
/// A PNG grows up to this side of a sheet, to show its images whole.
const MAX_PNG_SHEET_SIDE: usize = 2048;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Svg,
    Png,
}

impl Format {
    /// The format that a name asks for. The name of another picture format is an error.
    pub fn of(path: &Path) -> Result<Self, Cause> {
        let is_pdf = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pdf"));
        match ImageFormat::from_path(path) {
            Ok(ImageFormat::Png) => Ok(Self::Png),
            Err(_) if !is_pdf => Ok(Self::Svg),
            _ => Err("a plot cannot be drawn in that format. End its name in .svg or .png.".into()),
        }
    }

    /// The bytes of a file that shows the panels.
    pub fn render(self, panels: &[Panel]) -> Result<Vec<u8>, Cause> {
        check_positive("the number of panels", panels.len())?;
        let mut largest_sheet = SHEET_SIDE;
        for panel in panels {
            if let Content::Sheet(sheet) = &panel.content {
                sheet.check()?;
                largest_sheet = largest_sheet.max(sheet.side());
            }
        }
        match self {
            Self::Svg => svg(&Figure { panels, sheet_side: SHEET_SIDE }),
            Self::Png => png(&Figure { panels, sheet_side: largest_sheet.min(MAX_PNG_SHEET_SIDE) }),
        }
    }
}

fn svg(figure: &Figure<'_>) -> Result<Vec<u8>, Cause> {
    let mut svg = String::new();
    figure.draw(SVGBackend::with_string(&mut svg, figure.size()))?;
    // Without smoothing, a sheet shows no seams between its rectangles at any zoom.
    let marked =
        svg.replacen("<svg", SVG_MARK, 1).replacen(">\n", "><style>rect{shape-rendering:crispEdges}</style>\n", 1);
    Ok(marked.into_bytes())
}

fn png(figure: &Figure<'_>) -> Result<Vec<u8>, Cause> {
    let (width, height) = figure.size();
    let bytes = 3 * u64::from(width) * u64::from(height);
    check_size("the picture", bytes, crate::memory_limit())?;
    let mut pixels = vec![0; bytes as usize];
    figure.draw(BitMapBackend::with_buffer(&mut pixels, (width, height)))?;
    let mut png = Vec::new();
    PngEncoder::new(&mut png).write_image(&pixels, width, height, ExtendedColorType::Rgb8)?;

    // A chunk is the length of its contents, its type of four letters, the contents, and a checksum.
    let length = (PNG_MARK.len() as u32 - 4).to_be_bytes();
    let checksum = crc32fast::hash(PNG_MARK).to_be_bytes();
    let (header, rest) = png.split_at(PNG_HEADER_BYTES);
    Ok([header, &length, PNG_MARK, &checksum, rest].concat())
}

fn has_mark(file: File) -> io::Result<bool> {
    let mark_offset = PNG_HEADER_BYTES + 4;
    let mut start = Vec::new();
    file.take((mark_offset + PNG_MARK.len()) as u64).read_to_end(&mut start)?;
    let is_png = start.starts_with(PNG_SIGNATURE) && start.get(mark_offset..) == Some(PNG_MARK);
    Ok(is_png || start.starts_with(SVG_MARK.as_bytes()))
}
