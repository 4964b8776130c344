use backburn::data::Loader;

use crate::{
    common::assert_refused,
    contents, folder_of,
    probe::{Probe, ids},
};

/// One record for each list of label bytes. Pixel `p` of an image of class `c` is `(c + p) mod 251`.
fn records(labels: &[&[u8]]) -> Vec<u8> {
    labels.iter().flat_map(|label| label.iter().copied().chain(pixels(label[label.len() - 1]))).collect()
}

fn pixels(class: u8) -> impl Iterator<Item = u8> {
    (0..3072).map(move |at| ((usize::from(class) + at) % 251) as u8)
}

fn images(classes: &[u8]) -> Vec<f64> {
    classes.iter().flat_map(|&class| pixels(class)).map(f64::from).collect()
}

#[test]
fn cifar_10_is_read_in_order_with_the_known_names() {
    let [first, second, test] = [records(&[&[9], &[0]]), records(&[&[3]]), records(&[&[5]])];
    let folder = folder_of(&[("data_batch_2.bin", &second), ("data_batch_1.bin", &first), ("test_batch.bin", &test)]);
    let data = Loader::new().load(&folder).unwrap();
    assert_eq!(contents(&data.train), (images(&[9, 0, 3]), vec!["truck", "airplane", "cat"]));
    assert_eq!(contents(&data.test), (images(&[5]), vec!["dog"]));
    assert_eq!((data.train.samples().shape(), data.train.labels()), (&[3, 32, 32][..], &[9, 0, 3][..]));

    assert!(data.may_mirror);

    let probe = Probe::new(&[3, 32, 32]);
    assert_eq!(ids(&probe.assert_reads(&folder, &images(&[9, 0, 3, 5])), "part"), ["train", "train", "train", "test"]);
    assert!(probe.assert_reads(folder.path().join("data_batch_1.bin"), &images(&[9, 0])).ids.is_empty());
    probe.assert_reads(folder_of(&[("test_batch.bin", &test)]), &images(&[5]));
    assert_refused(Probe::new(&[784]).predict(&folder), &["[3, 32, 32]", "784"]);
}

#[test]
fn an_unpacked_archive_names_its_classes() {
    let names: String = (0..100).rev().map(|number| format!("kind {number}\r\n")).collect();
    let folder = folder_of(&[
        ("cifar-100-binary/train.bin", &records(&[&[19, 99], &[4, 1]])),
        ("cifar-100-binary/test.bin", &records(&[&[4, 30]])),
        ("cifar-100-binary/fine_label_names.txt", format!("\u{feff}{names}\r\n").as_bytes()),
    ]);
    let data = Loader::new().load(&folder).unwrap();
    assert_eq!(contents(&data.train), (images(&[99, 1]), vec!["kind 0", "kind 98"]));
    assert_eq!((data.test.labels(), data.test.class_names()[0].as_str()), (&[30][..], "kind 99"));
}

#[test]
fn a_file_that_starts_like_idx_is_still_cifar() {
    let mut bytes = records(&[&[0]]);
    bytes[2] = 8;
    let expected = Vec::from_iter(bytes[1..].iter().copied().map(f64::from));
    Probe::new(&[3072]).assert_reads(folder_of(&[("some.BIN", &bytes)]).path().join("some.BIN"), &expected);
}

#[test]
fn damage_is_named() {
    let good = records(&[&[1], &[2]]);
    let refused = |name: &str, bytes: &[u8], parts: &[&str]| {
        assert_refused(Loader::new().load(folder_of(&[("data_batch_1.bin", &good), (name, bytes)])), parts);
    };
    refused("data_batch_2.bin", &good[..4000], &["data_batch_2.bin", "4000 bytes", "927", "3073", "truncated"]);
    refused("test_batch.bin", &records(&[&[1], &[10]]), &["test_batch.bin", "image 1", "label 10"]);
    refused("data_batch_3.bin", &good, &["data_batch_2.bin"]);
    refused("batches.meta.txt", b"cat\ndog\n", &["batches.meta.txt", "2 names", "10 classes"]);
    refused("train.bin", &good, &["more than one"]);
    assert_refused(Loader::new().load(folder_of(&[("data_batch_1", &good)])), &["Python version"]);
    let tar = [&[b'a'; 257][..], b"ustar"].concat();
    assert_refused(crate::load(Loader::new(), crate::gzip(&tar)), &["tar archive"]);

    let two = folder_of(&[("data_batch_1.bin", &good), ("data_batch_2.bin", &good)]);
    assert_refused(Loader::new().with_max_bytes(12_000).load(two), &["12292 bytes", "12000"]);
}
