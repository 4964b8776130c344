//! Charts and sheets of images, written as SVG or PNG.
//!
//! ```
//! use backburn::tasks::plot::{self, Line, Panel};
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("loss.png");
//!
//! let loss = Line::counted("validation", [0.9, 0.5, 0.4]);
//! plot::save(&path, &[Panel::lines("Loss", "epoch", vec![loss])])?;
//! # Ok::<(), backburn::Error>(())
//! ```

mod chart;
mod format;
mod images;
mod panel;
mod sheet;

use std::path::Path;

use format::{Format, PLOT};
pub use panel::{Line, Panel, extent};

use crate::{Error, Result, checkpoint::output::not_saved};

/// Draws the panels, two in a row, as a PNG if the name ends in `.png` and as an SVG otherwise.
///
/// The file is replaced in one step, so a plot that fails leaves the old one whole. Only an empty file or a picture
/// that this function drew is replaced.
pub fn save(path: impl AsRef<Path>, panels: &[Panel]) -> Result<()> {
    let path = path.as_ref();
    let bytes = Format::of(path).and_then(|format| format.render(panels)).map_err(|cause| not_saved(path, cause))?;
    PLOT.write(path, &bytes)
}

/// Fails now, rather than after training, if [`save`] would refuse `path`, or if it leads to one of the run's `others`
/// files, such as its data or its checkpoint.
pub fn check_output(path: impl AsRef<Path>, others: &[&Path]) -> Result<()> {
    let path = path.as_ref();
    PLOT.check(path, others)?;
    Format::of(path).map(drop).map_err(|cause| Error::in_file(path, "", cause))
}
