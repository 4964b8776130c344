//! From one image file to planes of a given shape, upright as its EXIF data says.

use std::{io::Cursor, path::Path};

use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, imageops::FilterType,
    metadata::Orientation,
};

use super::{header::Header, shape::Shape};
use crate::{
    Error, Result,
    data::{
        array::separate_channels,
        options::Options,
        source::{self, in_file},
    },
};

const FORMATS: [ImageFormat; 6] =
    [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP, ImageFormat::Bmp, ImageFormat::Gif, ImageFormat::Tiff];
const FORMAT_NAMES: &str = "PNG, JPEG, WebP, BMP, GIF or TIFF";
/// The side of the largest block of pixels that is averaged at once. The sum of its 16-bit values must fit 32 bits.
const LARGEST_BLOCK: u32 = 128;

pub(super) fn header(path: &Path, max_bytes: u64) -> Result<Header> {
    let (decoder, orientation) = open(path, max_bytes)?;
    let (width, height) = decoder.dimensions();
    let colour = decoder.color_type();
    Ok(Header {
        sides: turned([height as usize, width as usize], orientation),
        has_colour: colour.has_color(),
        has_alpha: colour.has_alpha(),
        is_deep: colour.bytes_per_pixel() > colour.channel_count(),
        bytes: decoder.total_bytes(),
    })
}

/// Writes the image as planes of bytes, and says whether any of its pixels is transparent.
pub(super) fn bytes(path: &Path, options: &Options, shape: Shape, planes: &mut [u8]) -> Result<bool> {
    let (image, is_transparent) = decode(path, options, shape.sides)?;
    let pixels = match (shape.has_colour, shape.has_alpha) {
        (false, false) => image.into_luma8().into_raw(),
        (false, true) => image.into_luma_alpha8().into_raw(),
        (true, false) => image.into_rgb8().into_raw(),
        (true, true) => image.into_rgba8().into_raw(),
    };
    separate_channels(&pixels, shape.dimensions()[0], planes);
    Ok(is_transparent)
}

/// As [`bytes`], and on the same scale from 0 to 255, but with the fractions that more than 8 bits give.
pub(super) fn floats(path: &Path, options: &Options, shape: Shape, planes: &mut [f32]) -> Result<bool> {
    let (image, is_transparent) = decode(path, options, shape.sides)?;
    let pixels = match (shape.has_colour, shape.has_alpha) {
        (false, false) => image.to_luma32f().into_raw(),
        (false, true) => image.to_luma_alpha32f().into_raw(),
        (true, false) => image.into_rgb32f().into_raw(),
        (true, true) => image.into_rgba32f().into_raw(),
    };
    separate_channels(&pixels, shape.dimensions()[0], planes);
    for value in planes {
        *value *= 255.0;
    }
    Ok(is_transparent)
}

/// The upright image of `[height, width]` pixels, and whether any pixel of the file is transparent.
fn decode(path: &Path, options: &Options, sides: [usize; 2]) -> Result<(DynamicImage, bool)> {
    let (decoder, orientation) = open(path, options.max_bytes)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(undecodable(path))?;
    // Resizing would clip other values.
    if let Some(floats) = image.as_flat_samples_f32()
        && let Some(value) = floats.samples.iter().find(|value| !(0.0..=1.0).contains(*value))
    {
        let cause = format!("it has the value {value}, outside the range from 0 to 1; scale it, or save it as NPY");
        return Err(Error::file(path, cause));
    }
    // This comes first, since resizing would mix the colours that transparent pixels hide into their neighbours.
    let is_transparent = !options.reduces_pixels && lay_over_white(&mut image);
    // Turning is cheaper after the image has shrunk.
    let mut image = resize_and_crop(image, turned(sides, orientation));
    image.apply_orientation(orientation);
    Ok((image, is_transparent))
}

/// Gives each pixel the colour that it shows on a white page, and keeps its alpha. Says whether any is transparent.
fn lay_over_white(image: &mut DynamicImage) -> bool {
    fn blend<T: Copy + Into<f32>>(values: &mut [T], channels: usize, white: f32, store: fn(f32) -> T) -> bool {
        let mut is_transparent = false;
        for pixel in values.chunks_exact_mut(channels) {
            let opacity = pixel[channels - 1].into() / white;
            if opacity < 1.0 {
                is_transparent = true;
                for value in &mut pixel[..channels - 1] {
                    *value = store(opacity * (*value).into() + (1.0 - opacity) * white);
                }
            }
        }
        is_transparent
    }
    match image {
        DynamicImage::ImageLumaA8(values) => blend::<u8>(values, 2, 255.0, |value| value.round() as u8),
        DynamicImage::ImageRgba8(values) => blend::<u8>(values, 4, 255.0, |value| value.round() as u8),
        DynamicImage::ImageLumaA16(values) => blend::<u16>(values, 2, 65_535.0, |value| value.round() as u16),
        DynamicImage::ImageRgba16(values) => blend::<u16>(values, 4, 65_535.0, |value| value.round() as u16),
        DynamicImage::ImageRgba32F(values) => blend::<f32>(values, 4, 1.0, |value| value),
        _ => false,
    }
}

/// Takes the largest centred part that has the proportions of `[height, width]`, and resizes it to them.
fn resize_and_crop(mut image: DynamicImage, sides: [usize; 2]) -> DynamicImage {
    let [height, width] = sides.map(|side| side as u32);
    let scale = (f64::from(image.width()) / f64::from(width)).min(f64::from(image.height()) / f64::from(height));
    let [crop_height, crop_width] = [height, width].map(|side| (scale * f64::from(side)).round().max(1.0) as u32);
    // Cropping first keeps a long thin image from growing huge on the way.
    if (crop_height, crop_width) != (image.height(), image.width()) {
        let left = (image.width() - crop_width) / 2;
        let top = (image.height() - crop_height) / 2;
        image = image.crop_imm(left, top, crop_width, crop_height);
    }
    if (crop_height, crop_width) == (height, width) {
        return image;
    }
    // The filter is slow on a large photo. Averaging blocks first, down to four times the size, changes little.
    let block = (crop_width / width / 4).min(crop_height / height / 4).min(LARGEST_BLOCK);
    // The averages are rounded as whole numbers, which would spoil floats.
    if block > 1 && image.as_flat_samples_f32().is_none() {
        image = image.thumbnail_exact(crop_width / block, crop_height / block);
    }
    image.resize_exact(width, height, FilterType::Triangle)
}

/// The sides after, or before, an orientation is applied. EXIF's orientations 5 to 8 turn by a quarter.
fn turned([height, width]: [usize; 2], orientation: Orientation) -> [usize; 2] {
    if orientation.to_exif() >= 5 { [width, height] } else { [height, width] }
}

/// Recognises the format by content, and checks the size that the header claims.
fn open(path: &Path, max_bytes: u64) -> Result<(impl ImageDecoder + use<>, Orientation)> {
    // Opening names what is no image at all, such as a web page, and refuses a file that is too long.
    source::Source::open(path, max_bytes)?;
    let bytes = std::fs::read(path).map_err(in_file(path))?;
    let format = match image::guess_format(&bytes) {
        Ok(ImageFormat::Jpeg) if !has_end_marker(&bytes) => {
            return Err(Error::file(path, format!("it is truncated: its {} bytes have no end marker", bytes.len())));
        }
        Ok(format) if FORMATS.contains(&format) => format,
        Ok(other) => return Err(Error::file(path, format!("its format is {other:?}; save it as {FORMAT_NAMES}"))),
        Err(_) => return Err(Error::file(path, format!("its content is not {FORMAT_NAMES}; convert or remove it"))),
    };
    let mut limits = Limits::default();
    limits.max_alloc = Some(source::memory_share());
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(undecodable(path))?;

    let (width, height) = decoder.dimensions();
    let subject = format!("its {width} × {height} pixels expand to");
    source::check_limit(&subject, decoder.total_bytes(), max_bytes).map_err(in_file(path))?;
    if width == 0 || height == 0 {
        return Err(Error::file(path, format!("it is damaged: it claims {width} × {height} pixels")));
    }
    let orientation = decoder.orientation().map_err(undecodable(path))?;
    Ok((decoder, orientation))
}

fn undecodable(path: &Path) -> impl Fn(ImageError) -> Error {
    move |error| {
        let preface = match error {
            ImageError::Unsupported(_) => "it is of a kind that cannot be read, so save it as PNG: ".into(),
            ImageError::Limits(_) => format!("decoding it passes the limit of {} bytes: ", source::memory_share()),
            _ => "it is damaged or truncated: ".into(),
        };
        Error::in_file(path, &preface, error)
    }
}

/// The JPEG decoder makes up what a truncated file lacks. The segments before the first scan are stepped over,
/// as a thumbnail in one of them has an end marker of its own.
fn has_end_marker(jpeg: &[u8]) -> bool {
    let mut rest = &jpeg[2..];
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    // The marker is usually the last two bytes, so the search starts there.
    rest.windows(2).rev().any(|marker| marker == [0xff, 0xd9])
}
