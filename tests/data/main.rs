//! The readers, on files as people really save them.

#[path = "../common/mod.rs"]
mod common;

mod arrays;
mod cifar;
mod codec;
mod columns;
mod damage;
#[cfg(feature = "image")]
mod images;
#[cfg(target_os = "linux")]
mod memory;
mod privacy;
mod probe;
mod scaling;
mod schema;
mod tables;

use std::io::Write;

use backburn::{
    batch::Examples,
    data::{Loader, Split},
};

fn folder_of(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

/// Loads the first of these files, or their folder if its name is empty, with the file `test` as the
/// test set if there is one.
fn load_files(loader: Loader, path: &str, files: &[(&str, &[u8])]) -> backburn::Result<Split> {
    let folder = folder_of(files);
    let test = folder.path().join("test");
    if test.exists() { loader.with_test(test) } else { loader }.load(folder.path().join(path))
}

/// Loads one file as both sets, so that no row is held out.
fn load(loader: Loader, bytes: impl AsRef<[u8]>) -> backburn::Result<Split> {
    load_files(loader, "file.gz", &[("file.gz", bytes.as_ref()), ("test", bytes.as_ref())])
}

/// A header, and so many rows.
fn table_of(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |text, at| text + &row(at) + "\n")
}

/// All values, and each sample's class name.
fn contents(examples: &Examples) -> (Vec<f64>, Vec<&str>) {
    let values = examples.samples().iter().flat_map(|entry| entry.to_vec());
    (values.collect(), examples.labels().iter().map(|&label| examples.class_names()[label].as_str()).collect())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
#[cfg(not(feature = "image"))]
fn images_need_their_feature() {
    common::assert_refused(load_files(Loader::new(), "", &[("cat/a.png", b"\x89PNG")]), &["feature `image`"]);
}

#[test]
fn a_text_is_the_same_however_it_was_saved() {
    let read = |bytes: &[u8]| Loader::new().text(folder_of(&[("text", bytes)]).path().join("text"));
    let utf_16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in ["é\nb".into(), "\u{feff}é\rb".into(), gzip(&utf_16), utf_16] {
        assert_eq!(read(&bytes).unwrap(), "é\nb");
    }
    common::assert_refused(read(b"a\n\xe9"), &["text: line 2", "UTF-8"]);
}

#[test]
fn the_embedded_digits_are_whole() {
    let digits = backburn::data::digits();
    assert_eq!(
        [&digits.train, &digits.test].map(|set| (set.samples().count(), set.d_input(), set.d_target())),
        [(3823, 64, 10), (1797, 64, 10)]
    );
}
