//! Sheets of images from tensors.

use burn::prelude::*;

use super::panel::{Panel, extent};
use crate::{Result, batch::Samples, compute, support::error::check_shape, tasks::architecture::image_shape};

/// The real images whose values decide the shading.
const MEASURED_IMAGES: usize = 1000;

impl Panel {
    /// A [`sheet`](Self::sheet) of the rows of `images`, which have the shape and the range of values of those in `like`.
    pub fn images<B: Backend>(
        title: impl ToString,
        images: Tensor<B, 2>,
        like: &Samples,
        columns: usize,
    ) -> Result<Self> {
        check_shape("a flattened image", &[like.width()], &images.dims()[1..])?;
        let range = extent(like.iter().take(MEASURED_IMAGES).flat_map(|image| image.to_vec()));
        Ok(Self::sheet(title, compute::to_f64s(images), image_shape(like.shape())?, columns, range))
    }
}
