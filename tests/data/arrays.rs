use std::io::Write;

use backburn::data::{Label, Loader};

use crate::{
    common::assert_refused,
    contents, folder_of, gzip, load, load_files,
    probe::{Probe, ids},
};

pub fn idx(code: u8, shape: &[u32], elements: &[u8]) -> Vec<u8> {
    [0, 0, code, shape.len() as u8]
        .into_iter()
        .chain(shape.iter().flat_map(|side| side.to_be_bytes()))
        .chain(elements.iter().copied())
        .collect()
}

pub fn npy(element: &str, fortran: bool, shape: &str, elements: &[u8]) -> Vec<u8> {
    let header = format!(
        "{{'descr': '{element}', 'fortran_order': {}, 'shape': {shape}, }}\n",
        if fortran { "True" } else { "False" }
    );
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), elements].concat()
}

pub fn npz(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn idx_of_every_type_under_both_spellings() {
    let stored: [(u8, Vec<u8>, [f64; 2]); 6] = [
        (0x08, vec![200, 1], [200.0, 1.0]),
        (0x09, vec![0xff, 1], [-1.0, 1.0]),
        (0x0b, [-300i16, 1].map(i16::to_be_bytes).concat(), [-300.0, 1.0]),
        (0x0c, [16_777_217i32, -1].map(i32::to_be_bytes).concat(), [16_777_217.0, -1.0]),
        (0x0d, [0.5f32, -1.0].map(f32::to_be_bytes).concat(), [0.5, -1.0]),
        (0x0e, [0.1f64, -1.0].map(f64::to_be_bytes).concat(), [0.1, -1.0]),
    ];
    for (code, elements, expected) in stored {
        let (images, labels) = (idx(code, &[2, 1, 1], &elements), idx(0x08, &[2], &[7, 3]));
        let files: [(&str, &[u8]); 6] = [
            ("train-images-idx3-ubyte.gz", &gzip(&images)),
            ("train-images.idx3-ubyte", &images),
            ("._train-images-idx3-ubyte", b"macOS"),
            ("train-labels-idx1-ubyte", &gzip(&labels)),
            ("t10k-images.idx3-ubyte.gz", &images),
            ("t10k-labels.idx1-ubyte", &labels),
        ];
        let split = load_files(Loader::new(), "", &files).unwrap();
        assert_eq!(
            [contents(&split.train), contents(&split.test)],
            [0; 2].map(|_| (expected.to_vec(), vec!["7", "3"]))
        );
        assert_eq!(split.train.samples().shape(), [1, 1]);
    }
}

#[test]
fn a_folder_that_is_not_a_data_set_says_why() {
    let (images, labels) = (idx(0x08, &[2, 1, 1], &[0, 0]), idx(0x08, &[1], &[0]));
    assert_refused(load_files(Loader::new(), "", &[]), &["train-images-idx3-ubyte"]);
    assert_refused(load_files(Loader::new(), "", &[("train-images", &images)]), &["without labels"]);
    assert_refused(
        load_files(Loader::new(), "", &[("train-images", &images), ("train-labels", &labels)]),
        &["2 samples, but 1 labels"],
    );
    assert_refused(
        load_files(Loader::new(), "", &[("a-train-images", &images), ("b-train-images", &images)]),
        &["a-train", "b-train"],
    );
    assert_refused(
        load_files(Loader::new(), "", &[("x_train.npy", &npy("|u1", false, "(2, 2)", &[0, 1, 2, 3]))]),
        &["without labels"],
    );
    assert_refused(load_files(Loader::new(), "absent.csv", &[]), &["absent.csv"]);
}

#[test]
fn npz_in_either_byte_order_and_in_fortran_order() {
    let counting: Vec<f64> = (0..12).map(f64::from).collect();
    let big_endian: Vec<u8> = (0..12).flat_map(|value| (value as f32).to_be_bytes()).collect();
    // In Fortran order the first axis runs fastest.
    let fortran: Vec<u8> = [0i16, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11].into_iter().flat_map(i16::to_le_bytes).collect();
    let archive = npz(&[
        ("X_train", npy(">f4", false, "(2, 2, 3)", &big_endian)),
        ("y_train", npy("<i8", false, "(2, 1)", &[1i64, 0].map(i64::to_le_bytes).concat())),
        ("x_test", npy("<i2", true, "(2, 2, 3)", &fortran)),
        ("y_test", npy("|b1", false, "(2, 2)", &[0, 1, 1, 0])),
    ]);
    let split = load_files(Loader::new(), "set.npz", &[("set.npz", &archive)]).unwrap();
    assert_eq!([contents(&split.train), contents(&split.test)], [0; 2].map(|_| (counting.clone(), vec!["1", "0"])));

    let words = npz(&[
        ("x", npy("|u1", false, "(2, 1)", &[5, 6])),
        ("y", npy("<U1", false, "(2,)", &[b'o', 0, 0, 0, b'k', 0, 0, 0])),
    ]);
    assert_eq!(contents(&load(Loader::new(), &words).unwrap().train), (vec![5.0, 6.0], vec!["o", "k"]));
    assert_refused(load(Loader::new().with_label(Label::Column("y".into())), words), &["array of their own"]);
    assert_refused(load(Loader::new(), npz(&[("w", vec![]), ("b", vec![])])), &["w.npy", "x_train"]);
}

#[test]
fn a_lone_npy_matrix_is_a_table() {
    let split = load(Loader::new(), npy("|u1", true, "(2, 3)", &[1, 4, 2, 5, 0, 1])).unwrap();
    assert_eq!(contents(&split.train), (vec![1.0, 2.0, 4.0, 5.0], vec!["0", "1"]));
    assert_refused(load(Loader::new(), npy("|O", false, "(1, 2)", &[0; 16])), &["pickling"]);
    assert_refused(
        load(Loader::new(), npy("<f4", false, "(1, 2)", &[f32::NAN, 0.0].map(f32::to_le_bytes).concat())),
        &["sample 0 is NaN"],
    );
}

#[test]
fn samples_and_labels_are_paired_under_their_usual_names() {
    let (samples, labels) = (npy("|u1", false, "(2L, 2L)", &[1, 2, 3, 4]), npy("|u1", false, "(2L,)", &[1, 0]));
    let expected = (vec![1.0, 2.0, 3.0, 4.0], vec!["1", "0"]);
    for names in [["train_images", "train_labels"], ["data", "target"], ["arr_0", "arr_1"], ["arr_1", "arr_0"]] {
        let archive = npz(&[(names[0], samples.clone()), (names[1], labels.clone())]);
        assert_eq!(contents(&load(Loader::new(), archive).unwrap().train), expected, "{names:?}");
    }
    let test = npz(&[("x", samples.clone()), ("y", labels.clone())]);
    let files: [(&str, &[u8]); 3] = [("set/features.npy", &samples), ("set/labels.npy", &labels), ("test", &test)];
    for path in ["set", "set/features.npy"] {
        assert_eq!(contents(&load_files(Loader::new(), path, &files).unwrap().train), expected);
    }
}

#[test]
fn a_trailing_axis_of_one_makes_no_image() {
    let values = [0.0f32, 0.0, 2.0, 200.0].map(f32::to_le_bytes).concat();
    let archive = npz(&[("x", npy("<f4", false, "(2, 2, 1)", &values)), ("y", npy("|u1", false, "(2,)", &[0, 1]))]);
    assert_eq!(load(Loader::new(), archive).unwrap().standardize().unwrap().deviation(), [1.0, 100.0]);
}

#[test]
fn idx_labels_may_be_a_matrix_and_gzip_may_be_padded() {
    let images = [gzip(&idx(0x08, &[2, 1, 1], &[5, 6])), vec![0; 500]].concat();
    let labels = idx(0x0c, &[2, 3], &[7i32, 4, 2578, 2, 4, 2359].map(i32::to_be_bytes).concat());
    let files: [(&str, &[u8]); 4] = [
        ("qmnist-train-images-idx3-ubyte.gz", &images),
        ("qmnist-train-labels-idx2-int", &labels),
        ("qmnist-test-images-idx3-ubyte.gz", &images),
        ("qmnist-test-labels-idx2-int", &labels),
    ];
    assert_eq!(contents(&load_files(Loader::new(), "", &files).unwrap().train), (vec![5.0, 6.0], vec!["7", "2"]));
}

#[test]
fn unnamed_arrays_keep_their_order_though_the_targets_are_wider() {
    let array =
        |rows: u8, width: u8| npy("|u1", false, &format!("({rows}, {width})"), &Vec::from_iter(0..rows * width));
    let read = |shapes: &[(u8, u8)]| {
        let names = ["arr_0", "arr_1", "arr_2", "arr_3"];
        let archive =
            npz(&Vec::from_iter(names.into_iter().zip(shapes.iter().map(|&(rows, width)| array(rows, width)))));
        load_files(Loader::new().with_regression(true), "set", &[("set", &archive)])
    };
    for shapes in [&[(10, 2), (10, 3)][..], &[(8, 2), (8, 3), (2, 2), (2, 3)], &[(8, 2), (2, 2), (8, 3), (2, 3)]] {
        let train = read(shapes).unwrap().train;
        assert_eq!((train.samples().iter().count(), train.d_input(), train.d_target()), (8, 2, 3), "{shapes:?}");
    }
    assert_refused(read(&[(10, 1), (10, 3)]), &["unnamed", "`x` and `y`"]);
}

/// Two images of `[height, width, channels]` in which each value tells its place, and the same as planes.
fn channels_last([height, width, channels]: [u16; 3]) -> (Vec<u8>, Vec<f64>) {
    let value = |image: u16, channel: u16, pixel: u16| 10_000 * image + 100 * channel + pixel;
    let mut stored = Vec::new();
    let mut planes = Vec::new();
    for image in 0..2 {
        for at in 0..height * width * channels {
            stored.extend(value(image, at % channels, at / channels).to_le_bytes());
            planes.push(value(image, at / (height * width), at % (height * width)).into());
        }
    }
    let samples = npy("<u2", false, &format!("(2, {height}, {width}, {channels})"), &stored);
    (npz(&[("x", samples), ("y", npy("|u1", false, "(2,)", &[0, 1]))]), planes)
}

#[test]
fn channels_that_come_last_are_put_first_in_training_and_in_predict() {
    for shape @ [height, width, channels] in [[5, 6, 1], [5, 6, 3], [6, 5, 4], [8, 8, 6]] {
        let (archive, planes) = channels_last(shape);
        let turned = [channels, height, width].map(usize::from);
        let data = load(Loader::new(), &archive).unwrap();
        assert_eq!(data.train.samples().shape(), turned);
        assert_eq!([contents(&data.train).0, contents(&data.test).0], [&planes[..]; 2]);
        assert!(!data.may_mirror);
        Probe::new(&turned).assert_reads(folder_of(&[("set", &archive)]).path().join("set"), &planes);
    }
    for shape in [[3, 5, 6], [3, 5, 3], [1, 4, 4], [6, 8, 8]] {
        let data = load(Loader::new(), channels_last(shape).0).unwrap();
        assert_eq!(data.train.samples().shape(), shape.map(usize::from));
    }
}

#[test]
fn a_model_that_was_trained_with_channels_last_still_gets_them_so() {
    let values = Vec::from_iter(0..180u8);
    let archive = npz(&[("x", npy("|u1", false, "(2, 5, 6, 3)", &values)), ("y", npy("|u1", false, "(2,)", &[0, 1]))]);
    let values = Vec::from_iter(values.into_iter().map(f64::from));
    let folder = folder_of(&[("set", &archive)]);
    let probe = Probe::of_format_1(&[5, 6, 3]);
    probe.assert_reads(folder.path().join("set"), &values);
    Probe::new(&[90]).assert_reads(folder.path().join("set"), &values);
    assert_eq!(contents(&load(probe.info.loader(Loader::new()), &archive).unwrap().train).0, values);
    assert_refused(load(Loader::new().with_size([8, 8]), archive), &["only image files", "8 × 8"]);
}

#[test]
fn every_part_of_an_archive_or_a_folder_is_predicted_for() {
    let rows = |values: &[u8]| npy("|u1", false, &format!("({}, 2)", values.len() / 2), values);
    let members = [
        ("x_val", rows(&[7, 8])),
        ("x_test", npy("<f4", false, "(1, 2)", &[5f32, 6.0].map(f32::to_le_bytes).concat())),
        ("x_train", rows(&[1, 2, 3, 4])),
        ("y_train", npy("|u1", false, "(2,)", &[0, 1])),
        ("x_unlabelled", rows(&[9, 10])),
        ("image_ids", npy("|u1", false, "(3,)", &[1, 2, 3])),
    ];
    let folder = folder_of(&[
        ("all.npz", &npz(&members)),
        ("test.npz", &npz(&members[1..2])),
        (
            "unnamed.npz",
            &npz(&[
                ("arr_0", rows(&[1, 2, 3, 4])),
                ("arr_1", members[3].1.clone()),
                ("arr_2", rows(&[7, 8])),
                ("arr_3", npy("|u1", false, "(1,)", &[0])),
            ]),
        ),
    ]);
    for (name, bytes) in &members {
        std::fs::write(folder.path().join(format!("{name}.npy")), bytes).unwrap();
    }
    let probe = Probe::new(&[2]);
    for path in ["all.npz", ""] {
        let predictions = probe.assert_reads(folder.path().join(path), &Vec::from_iter((1..=10).map(f64::from)));
        assert_eq!(ids(&predictions, "part"), ["train", "train", "test", "validation", "x_unlabelled"]);
        assert!(predictions.notes[0].contains("image_ids"), "{:?}", predictions.notes);
        assert_eq!(predictions.label_name, "label");
    }
    assert!(probe.assert_reads(folder.path().join("test.npz"), &[5.0, 6.0]).ids.is_empty());
    let predictions = probe.assert_reads(folder.path().join("unnamed.npz"), &[1.0, 2.0, 3.0, 4.0, 7.0, 8.0]);
    assert_eq!(ids(&predictions, "part"), ["train", "train", "test"]);
}

#[test]
fn predictions_know_the_name_of_the_label_column() {
    let text = format!("weight,fruit\n{}", "1.5,pear\n0.2,plum\n".repeat(10));
    let mut probe = Probe::new(&[1]);
    probe.info.schema = load(Loader::new(), &text).unwrap().schema;
    let predictions = probe.predict(folder_of(&[("new", text.as_bytes())]).path().join("new")).unwrap();
    assert_eq!(predictions.label_name, "fruit");
}
