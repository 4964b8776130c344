//! Hiding and drawing images.

use std::path::Path;

use backburn::{DefaultBackend as B, batch::Samples, tasks::plot};
use burn::prelude::*;

/// A title, and the images below it as rows.
pub type Sheet = (String, Tensor<B, 2>);

/// A mask for `count` flattened images of this shape, which is true in their top halves.
pub fn top_halves(count: usize, [channels, height, width]: [usize; 3], device: &Device<B>) -> Tensor<B, 2, Bool> {
    let is_top = (0..count * channels * height * width).map(|index| index / width % height < height / 2);
    Tensor::from_data(TensorData::new(is_top.collect(), [count, channels * height * width]), device)
}

/// Draws sheets of images that are like the real ones, with `columns` of them in a row.
pub fn draw(path: &Path, sheets: Vec<Sheet>, real: &Samples, columns: usize) -> super::Outcome {
    let panels = sheets.into_iter().map(|(title, images)| plot::Panel::images(title, images, real, columns));
    plot::save(path, &panels.collect::<Result<Vec<_>, _>>()?)?;
    super::note(format!("drew {}", path.display()));
    Ok(())
}
