//! Pictures show their data, and replace only pictures of this crate.

use std::fs;

use backburn::tasks::plot::{self, Line, Panel};

use crate::{
    common::assert_refused,
    guards::{export, foreign_files},
};

fn chart(title: &str) -> [Panel; 1] {
    [Panel::lines(title, "epoch", vec![Line::counted("loss", [3.0, 1.0, 2.0])])]
}

#[test]
fn a_png_name_gets_a_png_with_the_images_in_their_places() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sheet.PNG");
    // Two images of one row: red beside green, and blue beside grey.
    let values = vec![5.0, 0.0, 0.0, 5.0, 0.0, 0.0, 0.0, 2.0, 0.0, 2.0, 5.0, 2.0];
    plot::save(&path, &[Panel::sheet("", values, [3, 1, 2], 1, 0.0..5.0)]).unwrap();
    let picture = image::load_from_memory_with_format(&fs::read(&path).unwrap(), image::ImageFormat::Png).unwrap();
    let picture = picture.into_rgb8();
    let [red, green, blue, grey] = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [102; 3]].map(|colour| {
        let places: Vec<_> = picture.enumerate_pixels().filter(|(_, _, pixel)| pixel.0 == colour).collect();
        // Three rows, with the gap, fill 400 pixels.
        assert_eq!(places.len(), 133 * 133, "{colour:?}");
        (places[0].0, places[0].1)
    });
    let (x, y) = red;
    assert_eq!([green, blue, grey], [(x + 133, y), (x, y + 266), (x + 133, y + 266)]);
}

#[test]
fn large_images_are_whole_in_a_png_and_thinned_in_an_svg() {
    let folder = tempfile::tempdir().unwrap();
    let stripes = (0..900 * 900).map(|index| f64::from(index % 2)).collect();
    let panels = [Panel::sheet("", stripes, [1, 900, 900], 1, 0.0..1.0)];
    let [png, svg] = ["a.png", "a.svg"].map(|name| folder.path().join(name));
    plot::save(&png, &panels).and_then(|()| plot::save(&svg, &panels)).unwrap();
    assert_eq!(image::open(png).unwrap().into_rgb8().pixels().filter(|pixel| pixel.0 == [0; 3]).count(), 450 * 900);
    // Every third pixel of every third row, of which half are black, and the background.
    assert_eq!(fs::read_to_string(svg).unwrap().matches("<rect").count(), 150 * 300 + 1);
}

#[test]
fn text_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chart.svg");
    let text = "</text><script>&\0";
    plot::save(&path, &[Panel::lines(text, text, vec![Line::counted(text, [1.0])])]).unwrap();
    let svg = fs::read_to_string(&path).unwrap();
    assert_eq!(svg.matches("&lt;/text&gt;&lt;script&gt;&amp;\\u{0}").count(), 3);
    assert!(!svg.contains("<script") && !svg.contains('\0'));
}

#[test]
fn any_numbers_can_be_drawn() {
    let folder = tempfile::tempdir().unwrap();
    let cases: [&[f64]; 7] = [
        &[],
        &[f64::NAN, f64::NEG_INFINITY, 1.0],
        &[f64::MAX, f64::MIN],
        &[1e300, -1e300],
        &[1e18, 1e18],
        &[1.0, 1.0 + f64::EPSILON],
        &[0.0, 1e-320],
    ];
    for values in cases {
        let points: Vec<(f64, f64)> = values.iter().map(|&value| (value, value)).collect();
        let panels = [
            Panel::lines("", "", vec![Line { name: "line".into(), points: points.clone() }]),
            Panel::lines("", "", Vec::new()),
            Panel::scatter("", points.clone(), points),
        ];
        plot::save(folder.path().join("a.png"), &panels).unwrap();
        plot::save(folder.path().join("a.svg"), &panels).unwrap();
        let svg = fs::read_to_string(folder.path().join("a.svg")).unwrap();
        assert!(!svg.contains("NaN") && !svg.contains("inf"), "{values:?}");
    }
    assert_eq!(plot::extent([25.0, f64::NAN, 0.0]), -1.0..26.0);
}

#[test]
fn a_plot_replaces_only_an_empty_file_or_a_plot() {
    let folder = tempfile::tempdir().unwrap();
    let [model, photo] = ["model", "photo.png"].map(|name| folder.path().join(name));
    export(&model).unwrap();
    image::RgbImage::new(8, 8).save(&photo).unwrap();
    let foreign = [foreign_files(), vec![fs::read(model).unwrap(), fs::read(photo).unwrap()]].concat();
    for path in ["plot.svg", "plot.png"].map(|name| folder.path().join(name)) {
        for bytes in &foreign {
            fs::write(&path, bytes).unwrap();
            assert_refused(plot::check_output(&path, &[]), &["would overwrite"]);
            assert_refused(plot::save(&path, &chart("")), &["would overwrite"]);
            assert!(&fs::read(&path).unwrap() == bytes);
        }
        fs::write(&path, "").unwrap();
        plot::save(&path, &chart("first")).unwrap();
        let first = fs::read(&path).unwrap();
        plot::check_output(&path, &[]).and_then(|()| plot::save(&path, &chart("second"))).unwrap();
        assert!(fs::read(&path).unwrap() != first);
        assert_refused(plot::check_output(&path, &[&path]), &["which this run needs"]);
        assert_refused(export(&path), &["would overwrite"]);
    }
    assert_refused(plot::check_output(folder.path().join("plot.jpg"), &[]), &[".svg or .png"]);
}

#[test]
fn a_failed_plot_leaves_the_old_one_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plot.svg");
    plot::save(&path, &chart("old")).unwrap();
    let old = fs::read(&path).unwrap();
    let sheet = |shape, columns, range| plot::save(&path, &[Panel::sheet("", vec![0.0; 4], shape, columns, range)]);
    assert_refused(plot::save(&path, &[]), &["number of panels is 0"]);
    for shape in [[1, 1, 3], [0, 2, 2], [usize::MAX, 2, 2]] {
        assert_refused(sheet(shape, 1, 0.0..1.0), &["number of values", "stays as it was"]);
    }
    assert_refused(sheet([1, 2, 2], 0, 0.0..1.0), &["columns"]);
    assert_refused(sheet([1, 2, 2], 1, 1.0..1.0), &["range"]);
    #[cfg(target_os = "linux")]
    {
        std::os::unix::fs::symlink("/dev/full", folder.path().join("plot.svg.partial")).unwrap();
        assert_refused(plot::save(&path, &chart("new")), &["No space left"]);
    }
    assert!(fs::read(&path).unwrap() == old);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
