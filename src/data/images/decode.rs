//! One PNG or JPEG file, turned upright as its EXIF data says.

#[cfg(not(feature = "image"))]
pub(super) use absent::{layout, pixels};
#[cfg(feature = "image")]
pub(super) use present::{layout, pixels};

/// What a file's header says.
pub(super) struct Layout {
    /// Height and width.
    pub sides: [usize; 2],
    pub colour: bool,
}

#[cfg(not(feature = "image"))]
mod absent {
    use std::path::Path;

    use crate::{Error, Result};

    pub fn layout(path: &Path, _limit: u64) -> Result<super::Layout> {
        Err(Error::file(path, "PNG and JPEG files are read only with backburn's feature `image`"))
    }

    pub fn pixels(path: &Path, limit: u64, _shape: [usize; 3], _planes: &mut [u8]) -> Result<()> {
        layout(path, limit).map(drop)
    }
}

#[cfg(feature = "image")]
mod present {
    use std::{io::Cursor, path::Path};

    use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, metadata::Orientation};

    use super::Layout;
    use crate::{
        Error, Result,
        data::source::{self, in_file},
    };

    pub fn layout(path: &Path, limit: u64) -> Result<Layout> {
        Ok(open(path, limit)?.2)
    }

    /// Writes the image as planes of bytes. Alpha is dropped.
    pub fn pixels(path: &Path, limit: u64, [channels, height, width]: [usize; 3], planes: &mut [u8]) -> Result<()> {
        let (decoder, orientation, layout) = open(path, limit)?;
        if layout.sides != [height, width] {
            return Err(Error::file(path, "it changed while it was read"));
        }
        let mut image = DynamicImage::from_decoder(decoder).map_err(damaged(path))?;
        image.apply_orientation(orientation);
        let pixels = if channels == 1 { image.into_luma8().into_raw() } else { image.into_rgb8().into_raw() };
        for (channel, plane) in planes.chunks_mut(height * width).enumerate() {
            plane.iter_mut().zip(pixels.chunks_exact(channels)).for_each(|(out, pixel)| *out = pixel[channel]);
        }
        Ok(())
    }

    fn open(path: &Path, limit: u64) -> Result<(impl ImageDecoder + use<>, Orientation, Layout)> {
        let bytes = source::read(path, limit)?;
        let format = match image::guess_format(&bytes) {
            Ok(ImageFormat::Jpeg) if !has_end_marker(&bytes) => {
                return Err(Error::file(
                    path,
                    format!("it is truncated: its {} bytes have no end marker", bytes.len()),
                ));
            }
            Ok(format @ (ImageFormat::Jpeg | ImageFormat::Png)) => format,
            Ok(other) => return Err(Error::file(path, format!("its format is {other:?}; save it as PNG or JPEG"))),
            Err(_) => return Err(Error::file(path, "its content is neither PNG nor JPEG")),
        };
        let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(damaged(path))?;
        let (width, height) = decoder.dimensions();
        let subject = format!("its {width} × {height} pixels expand to");
        source::check_limit(&subject, decoder.total_bytes(), limit).map_err(in_file(path))?;
        if width == 0 || height == 0 {
            return Err(Error::file(path, format!("it is damaged: it claims {width} × {height} pixels")));
        }

        let orientation = decoder.orientation().map_err(damaged(path))?;
        // EXIF's orientations 5 to 8 turn by a quarter.
        let sides = if orientation.to_exif() >= 5 { [width, height] } else { [height, width] };
        let layout = Layout { sides: sides.map(|side| side as usize), colour: decoder.color_type().has_color() };
        Ok((decoder, orientation, layout))
    }

    fn damaged(path: &Path) -> impl Fn(ImageError) -> Error {
        move |error| Error::in_file(path, "it is damaged or truncated: ", error)
    }

    /// The JPEG decoder makes up what a truncated file lacks. The segments before the first scan are stepped over,
    /// as a thumbnail in one of them has an end marker of its own.
    fn has_end_marker(jpeg: &[u8]) -> bool {
        let mut rest = &jpeg[2..];
        while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
            rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
        }
        rest.windows(2).any(|marker| marker == [0xff, 0xd9])
    }
}
