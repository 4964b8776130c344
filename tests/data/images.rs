use std::io::Cursor;

use backburn::{
    checkpoint::DataInfo,
    data::{Label, Loader, Split},
};
use image::{
    DynamicImage, ExtendedColorType, ImageBuffer, ImageEncoder, ImageFormat, Luma, LumaA, Rgb, Rgba,
    codecs::{jpeg::JpegEncoder, png::PngEncoder},
};

use crate::{
    common::{assert_close, assert_refused},
    contents, folder_of,
    probe::{Probe, ids},
};

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn png(image: impl Into<DynamicImage>) -> Vec<u8> {
    encoded(image, ImageFormat::Png)
}

/// 3 wide and 2 high, of one shade.
fn grey(shade: u8) -> Vec<u8> {
    png(ImageBuffer::from_pixel(3, 2, Luma([shade])))
}

fn planes(shades: &[u8]) -> Vec<f64> {
    shades.iter().flat_map(|&shade| [f64::from(shade); 6]).collect()
}

/// Loads a flat folder of these files as both sets.
fn unlabelled(loader: Loader, files: &[(&str, &[u8])]) -> Split {
    let folder = folder_of(files);
    loader.with_label(Label::None).with_test(folder.path()).load(&folder).unwrap()
}

#[test]
fn mixed_files_become_planes_of_bytes_in_sorted_order() {
    let folder = folder_of(&[
        ("Train/dog/a.PNG", &png(ImageBuffer::from_fn(3, 2, |x, y| Rgb([x as u8, y as u8, 7])))),
        ("Train/cat/b.png", &png(ImageBuffer::from_pixel(3, 2, Rgba([1u8, 2, 3, 255])))),
        ("Train/cat/a.png", &grey(9)),
        ("Train/cat/more/deep.png", &png(ImageBuffer::from_pixel(3, 2, Rgb([0u8, 100, 255])))),
        ("Train/cat/._a.png", b"a resource fork"),
        ("Train/cat/Thumbs.db", b"?"),
        ("Train/.DS_Store", b"?"),
        ("Train/.ipynb_checkpoints/a.png", &grey(0)),
        ("Train/__MACOSX/a.png", b"?"),
        ("test/unlabelled.png", &grey(4)),
        ("val/dog/misnamed.jpg", &grey(5)),
        ("val/cat/notes.txt", b"none yet"),
        ("preview.png", &grey(0)),
    ]);
    let data = Loader::new().load(&folder).unwrap();
    let dog = [0, 1, 2, 0, 1, 2, 0, 0, 0, 1, 1, 1, 7, 7, 7, 7, 7, 7].map(f64::from);
    let expected = [&planes(&[9, 9, 9, 1, 2, 3, 0, 100, 255])[..], &dog].concat();
    assert_eq!(contents(&data.train), (expected, vec!["cat", "cat", "cat", "dog"]));
    assert_eq!(contents(&data.test), (planes(&[5; 3]), vec!["dog"]));
    assert_eq!(data.train.samples().shape(), [3, 2, 3]);
    assert!(!data.may_mirror && data.notes.is_empty());
}

#[test]
fn without_parts_a_fifth_is_held_out_and_train_may_be_a_class() {
    let (names, image) = (["ship", "train"].map(|class| (0..5).map(move |at| format!("{class}/{at}.png"))), grey(1));
    let names: Vec<String> = names.into_iter().flatten().collect();
    let data = Loader::new().load(folder_of(&Vec::from_iter(names.iter().map(|name| (&**name, &*image))))).unwrap();
    assert_eq!(contents(&data.test), (planes(&[1, 1]), vec!["ship", "train"]));
    assert_eq!((data.train.samples().count(), data.train.samples().shape()), (8, &[1, 2, 3][..]));
}

#[test]
fn a_flat_folder_or_one_image_is_read_without_labels() {
    let folder = folder_of(&[("b.png", &grey(2)), ("a.png", &grey(1))]);
    let predictions = Probe::new(&[6]).assert_reads(&folder, &planes(&[1, 2]));
    let files = ["a.png", "b.png"].map(|name| folder.path().join(name).display().to_string());
    assert_eq!(predictions.ids, [("file".into(), files.to_vec())]);
    // A colour model takes a grey image.
    Probe::new(&[18]).assert_reads(&files[1], &planes(&[2; 3]));
    assert_refused(Probe::new(&[7]).predict(&files[1]), &["b.png", "[1, 2, 3]", "takes 7"]);
    assert_refused(Loader::new().load(&folder), &["a.png", "no class"]);
    let unlabelled = Loader::new().with_label(Label::Optional).with_test(folder.path()).load(&folder).unwrap();
    assert_eq!(contents(&unlabelled.train), (planes(&[1, 2]), vec![]));
}

#[test]
fn an_image_is_turned_upright() {
    // A TIFF header and one entry: orientation 6, which is to be turned a quarter clockwise.
    let exif = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    fn write(mut encoder: impl ImageEncoder, exif: &[u8]) {
        encoder.set_exif_metadata(exif.into()).unwrap();
        encoder.write_image(&[10, 50, 90, 130, 170, 210], 2, 3, ExtendedColorType::L8).unwrap();
    }
    let (mut png, mut jpeg) = (Vec::new(), Vec::new());
    write(PngEncoder::new(&mut png), exif);
    write(JpegEncoder::new_with_quality(&mut jpeg, 100), exif);
    jpeg.extend(b"what a camera appends");
    let data = unlabelled(Loader::new(), &[("a.png", &png), ("b.JPEG", &jpeg)]);
    let samples = data.train.samples();
    assert_eq!((samples.count(), samples.shape()), (2, &[1, 2, 3][..]));
    for sample in samples.iter() {
        assert_close(&sample.to_vec(), &[170.0, 90.0, 10.0, 210.0, 130.0, 50.0], 2.0, "the pixels");
    }
    // The size is that of the upright image, of which the middle column is left.
    assert_eq!(contents(&unlabelled(Loader::new().with_size([2, 1]), &[("a.png", &png)]).train).0, [90.0, 130.0]);
}

#[test]
fn a_bad_image_is_named() {
    let refused = |name: &str, bytes: &[u8], parts: &[&str]| {
        let folder = folder_of(&[("cat/b.png", &grey(1)), ("dog/b.png", &grey(2)), (name, bytes)]);
        assert_refused(Loader::new().with_max_bytes(5000).load(folder), parts);
    };
    let sized = |width: u32, height: u32| ImageBuffer::from_pixel(width, height, Luma([7u8]));
    refused("cat/a.png", &png(sized(100, 100)), &["a.png", "10000 bytes", "5000"]);
    refused("cat/a.png", &grey(1)[..45], &["a.png", "damaged or truncated"]);
    refused("cat/a.png", b"", &["a.png", "empty"]);
    refused("cat/a.jpg", b"<html>Not found", &["a.jpg", "web page"]);
    refused("cat/a.gif", b"GIF89a", &["a.gif", "damaged or truncated"]);
    refused("cat/a.heic", b"\0\0\0\x18ftypheic", &["a.heic", "PNG, JPEG, WebP"]);
    let bright = ImageBuffer::from_pixel(3, 2, Rgb([0.0f32, 0.5, 7.0]));
    refused("cat/a.tif", &encoded(bright, ImageFormat::Tiff), &["a.tif", "value 7"]);
    refused("bird/notes.txt", b"none yet", &["bird", "no image file"]);

    // Its comment holds an end marker, as a thumbnail would.
    let jpeg = encoded(sized(3, 2), ImageFormat::Jpeg);
    refused(
        "cat/a.jpg",
        &[b"\xff\xd8\xff\xfe\0\x04\xff\xd9", &jpeg[2..jpeg.len() - 3]].concat(),
        &["a.jpg", "truncated"],
    );

    let large = png(sized(50, 50));
    let folder = folder_of(&[("cat/a.png", &large), ("cat/b.png", &large), ("dog/a.png", &large)]);
    assert_refused(Loader::new().with_max_bytes(5000).load(&folder), &["3 images", "7500 bytes", "5000"]);
    assert_refused(Loader::new().with_size([0, 5]).load(&folder), &["`size` is 0"]);
    assert_refused(Loader::new().with_size([usize::MAX; 2]).load(&folder), &["3 images", "limit"]);
}

#[test]
fn every_format_gives_the_same_pixels() {
    let image = ImageBuffer::from_fn(3, 2, |x, y| Rgb([100 * x as u8, 200 * y as u8, 7]));
    let expected = [0, 100, 200, 0, 100, 200, 0, 0, 0, 200, 200, 200, 7, 7, 7, 7, 7, 7].map(f64::from);
    for format in [ImageFormat::Png, ImageFormat::WebP, ImageFormat::Bmp, ImageFormat::Gif, ImageFormat::Tiff] {
        let name = format!("a.{}", format.extensions_str()[0]);
        let data = unlabelled(Loader::new(), &[(&name, &encoded(image.clone(), format))]);
        assert_eq!(contents(&data.train).0, expected, "{format:?}");
    }
}

#[test]
fn a_photo_is_resized_to_cover_the_size_and_cropped_about_its_centre() {
    // A centred square whose value is its row, between two white bars.
    let wide = png(ImageBuffer::from_fn(120, 40, |x, y| Luma([if (40..80).contains(&x) { 4 * y as u8 } else { 255 }])));
    let tall = png(ImageBuffer::from_fn(2, 50, |_, y| Luma([if (24..26).contains(&y) { 9u8 } else { 255 }])));
    let files: [(&str, &[u8]); 2] = [("a.png", &wide), ("b.png", &tall)];
    let data = unlabelled(Loader::new().with_size([4, 4]), &files);
    let values = contents(&data.train).0;
    // Away from the edges, a symmetric filter gives a ramp's value at each new pixel's centre: rows 14.5 and 24.5.
    assert_eq!(values[4..12], [[58.0; 4], [98.0; 4]].concat());
    assert_eq!(values[16..], [9.0; 16]);
    assert_eq!(data.notes[0], "2 of 2 images are resized and cropped to 4 × 4");

    let shape = DataInfo::of(&data).sample_shape;
    assert_eq!(shape, [1, 4, 4]);
    Probe::new(&shape).assert_reads(folder_of(&files), &values);
    Probe::new(&[4, 4]).assert_reads(folder_of(&files), &values);
    let resumed = unlabelled(DataInfo::of(&data).loader(Loader::new()), &files);
    DataInfo::of(&data).check_resumes_with(&DataInfo::of(&resumed)).unwrap();
}

#[test]
fn the_default_size_is_that_of_small_images_that_agree_and_otherwise_about_64_by_64() {
    let size_of = |sizes: &[[u32; 2]]| {
        let files = sizes.iter().enumerate().map(|(index, &[height, width])| {
            (format!("{index}.png"), png(ImageBuffer::from_pixel(width, height, Luma([7u8]))))
        });
        let files = Vec::from_iter(files);
        let data = unlabelled(Loader::new(), &Vec::from_iter(files.iter().map(|(name, bytes)| (&**name, &**bytes))));
        assert!(contents(&data.train).0.iter().all(|&value| value == 7.0));
        data.train.samples().shape()[1..].to_vec()
    };
    assert_eq!(size_of(&[[112, 92]; 2]), [112, 92]);
    assert_eq!(size_of(&[[28, 28], [300, 200], [28, 28]]), [28, 28]);
    assert_eq!(size_of(&[[480, 640]; 2]), [56, 72]);
    assert_eq!(size_of(&[[100, 1600]]), [16, 256]);
    assert_eq!(size_of(&[[480, 640], [640, 480]]), [64, 64]);
    assert_eq!(size_of(&[[20, 30], [35, 33], [50, 40]]), [32, 32]);
}

#[test]
fn transparency_becomes_a_plane_beside_the_colours_on_white() {
    let pixels = [[0u8, 255], [255, 255], [0, 0], [100, 51]];
    let ink = png(ImageBuffer::from_fn(2, 2, |x, y| LumaA(pixels[(2 * y + x) as usize])));
    let opaque = png(ImageBuffer::from_pixel(2, 2, Luma([3u8])));
    let data = unlabelled(Loader::new(), &[("a.png", &ink), ("b.png", &opaque)]);
    let on_white = [0.0, 255.0, 255.0, 0.2 * 100.0 + 0.8 * 255.0];
    let expected = [on_white, [255.0, 255.0, 0.0, 51.0], [3.0; 4], [255.0; 4]].concat();
    assert_close(&contents(&data.train).0, &expected, 1e-9, "the planes");

    let folder = folder_of(&[("a.png", &ink)]);
    Probe::new(&[2, 2, 2]).assert_reads(&folder, &expected[..8]);
    Probe::new(&[1, 2, 2]).assert_reads(&folder, &on_white);

    // The green that the transparent half hides must not show once the halves are averaged.
    let half = png(ImageBuffer::from_fn(2, 2, |x, _| Rgba(if x == 0 { [1u8, 1, 1, 255] } else { [0, 255, 0, 0] })));
    assert_eq!(contents(&unlabelled(Loader::new().with_size([1, 1]), &[("a.png", &half)]).train).0, [128.0; 4]);
}

#[test]
fn sixteen_bits_keep_their_smallest_steps_on_the_scale_of_bytes() {
    let levels = [0u16, 1, 2, 110, 257, 65_535];
    let dim = ImageBuffer::from_fn(3, 2, |x, y| Luma([levels[(3 * y + x) as usize]]));
    let expected = [levels.map(|level| f64::from(level) / 257.0), [9.0; 6]].concat();
    for format in [ImageFormat::Png, ImageFormat::Tiff] {
        let files: [(&str, &[u8]); 2] = [("a.tif", &encoded(dim.clone(), format)), ("b.png", &grey(9))];
        assert_close(&contents(&unlabelled(Loader::new(), &files).train).0, &expected, 1e-5, "the values");
        Probe::new(&[1, 2, 3]).assert_reads(folder_of(&files), &expected);
    }
}

#[test]
fn a_large_image_keeps_its_level_in_every_depth() {
    let deep = png(ImageBuffer::from_pixel(1100, 1100, Luma([u16::MAX])));
    let floats = encoded(ImageBuffer::from_pixel(20, 20, Rgb([0.2f32; 3])), ImageFormat::Tiff);
    let data = unlabelled(Loader::new().with_size([1, 1]), &[("a.png", &deep), ("b.tif", &floats)]);
    assert_close(&contents(&data.train).0, &[[255.0; 3], [51.0; 3]].concat(), 1e-3, "the values");
}

#[test]
fn a_model_of_an_earlier_format_gets_its_images_without_alpha_in_bytes_and_at_their_size() {
    let ink = png(ImageBuffer::from_pixel(150, 120, LumaA([7u8, 0])));
    let deep = png(ImageBuffer::from_pixel(150, 120, Luma([2 * 257 + 100u16])));
    let files: [(&str, &[u8]); 2] = [("a.png", &ink), ("b.png", &deep)];
    let expected = [vec![7.0; 120 * 150], vec![2.0; 120 * 150]].concat();
    let probe = Probe::of_format_1(&[1, 120, 150]);
    probe.assert_reads(folder_of(&files), &expected);

    // A resumed run saves its description anew, and must still read its images in that way.
    let resumed = unlabelled(probe.info.loader(Loader::new()), &files);
    let saved: DataInfo = serde_json::from_value(serde_json::to_value(DataInfo::of(&resumed)).unwrap()).unwrap();
    for data in [resumed, unlabelled(saved.loader(Loader::new()), &files)] {
        assert!(contents(&data.train).0 == expected);
    }
}

/// A folder with one image of each of two classes in each of these subfolders, whose position gives its shade.
fn parts(names: &[&str]) -> tempfile::TempDir {
    let files = names
        .iter()
        .zip(1..)
        .flat_map(|(name, shade)| ["cat", "dog"].map(|class| (format!("{name}/{class}/a.png"), grey(shade))));
    let files = Vec::from_iter(files);
    folder_of(&Vec::from_iter(files.iter().map(|(name, bytes)| (&**name, &**bytes))))
}

#[test]
fn folders_named_like_a_training_and_a_test_set_are_the_two_sets() {
    for names in [
        &["seg_train", "seg_test"][..],
        &["seg_train/seg_train", "seg_test/seg_test", "seg_pred/seg_pred"],
        &["archive/training_set", "archive/test_set"],
        &["Train Data", "Validation Data"],
        &["TrainImages", "TestImages"],
        &["trainset", "testset"],
        &["train2017", "val2017"],
        &["Training", "final-test"],
        &["train", "test", "train_augmented", "test_small"],
    ] {
        let data = Loader::new().load(parts(names)).unwrap();
        assert_eq!(contents(&data.train), (planes(&[1, 1]), vec!["cat", "dog"]), "{names:?}");
        assert_eq!(contents(&data.test), (planes(&[2, 2]), vec!["cat", "dog"]), "{names:?}");
    }
    assert_refused(Loader::new().load(parts(&["trainA", "trainB", "testA"])), &["trainA", "trainB"]);
}

#[test]
fn classes_whose_names_hold_train_or_test_stay_classes() {
    for names in [["freight_train", "passenger_train"], ["blood_test", "toy_train"], ["constraint", "contest"]] {
        let image = grey(1);
        let files = Vec::from_iter(names.iter().flat_map(|name| (0..5).map(move |at| format!("{name}/{at}.png"))));
        let folder = folder_of(&Vec::from_iter(files.iter().map(|name| (&**name, &*image))));
        assert_eq!(Loader::new().load(folder).unwrap().train.class_names(), names);
    }
}

#[test]
fn every_part_of_a_folder_of_images_is_predicted_for() {
    let folder = parts(&["seg_pred", "seg_test", "seg_train"]);
    let predictions = Probe::new(&[1, 2, 3]).assert_reads(&folder, &planes(&[1, 1, 2, 2, 3, 3]));
    assert_eq!(ids(&predictions, "part"), ["seg_pred", "seg_pred", "test", "test", "train", "train"]);
    assert_eq!(ids(&predictions, "file")[3], folder.path().join("seg_test/dog/a.png").display().to_string());
}
