use backburn::data::{Label, Loader};
use rand::{RngExt, seq::IndexedRandom};

use crate::{
    arrays::{idx, npy, npz},
    common::{assert_refused, for_cases},
    gzip, load,
};

#[track_caller]
fn refused(bytes: impl AsRef<[u8]>, cause: &str) {
    assert_refused(load(Loader::new().with_max_bytes(100_000), bytes), &["file.gz", cause]);
}

#[test]
fn damaged_and_oversized_files_name_the_file_and_the_cause() {
    let half = |bytes: Vec<u8>| bytes[..bytes.len() / 2].to_vec();
    let zeros = npy("|u1", false, "(1000, 1000)", &vec![0; 1_000_000]);
    refused(half(gzip("1,2,x\n".repeat(1000).as_bytes())), "truncated");
    refused(half(idx(0x08, &[10, 10], &[0; 100])), "truncated");
    refused(half(npy("|u1", false, "(100, 10)", &[0; 1000])), "truncated");
    refused(half(npz(&[("x", zeros.clone())])), "truncated");
    refused("\n<!DOCTYPE html>\n<html><body>404, not found</body></html>", "web page");
    refused(idx(0x0e, &[u32::MAX; 5], &[0; 8]), "claims shape [4294967295");
    refused(npy("<f8", false, "(4294967296, 4294967296, 9)", &[0; 8]), "claims more than the file holds");
    refused(npy("<f8", false, &format!("{}1{}", "(".repeat(500), ",)".repeat(500)), &[]), "records");
    refused(b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "length of 4294967295");
    refused(gzip(&zeros), "limit of 100000");
    // The size is refused before the ragged third line is reached.
    refused(gzip(format!("1,a\n2,b\n3,4,5,6\n{}", "1,a\n".repeat(50_000)).as_bytes()), "limit of 100000");
    refused(npz(&[("x", zeros.clone())]), "limit of 100000");
    refused(zeros, "limit of 100000");
}

fn seeds() -> Vec<Vec<u8>> {
    let matrix = npy("<i2", true, "(2, 3)", &[1; 12]);
    let texts = ["Title\n,a,\"b\",kind\r\n0,1.5,2,x\r\n1,3,4,y\r\n", "1,5;2;0\n\n3;4e1;1\n", "a b\n1 2\n"];
    let binary = [
        idx(0x0b, &[2, 2], &[1; 8]),
        npz(&[("x", matrix.clone()), ("y", npy("|S1", false, "(2,)", b"ab"))]),
        gzip(&matrix),
        matrix,
    ];
    texts.map(Vec::from).into_iter().chain(binary).collect()
}

#[test]
fn mutated_files_load_or_are_refused_but_never_panic() {
    let (files, labels) = (seeds(), [Label::Last, Label::Column("0".into()), Label::Optional, Label::None]);
    for_cases(std::env::var("BACKBURN_FUZZ").map_or(3000, |cases| cases.parse().unwrap()), |random| {
        let (mut bytes, label) = (files.choose(random).unwrap().clone(), labels.choose(random).unwrap().clone());
        for _ in 0..random.random_range(1..6) {
            let byte = if random.random() { random.random() } else { *b"\0\n\",;\t .-019(#".choose(random).unwrap() };
            let at = random.random_range(0..=bytes.len());
            match random.random_range(0..4) {
                0 => bytes.insert(at, byte),
                1 => bytes.truncate(at.max(bytes.len() / 2)),
                _ if at == bytes.len() => {}
                2 => drop(bytes.remove(at)),
                _ => bytes[at] = byte,
            }
        }
        match load(Loader::new().with_label(label).with_max_bytes(1 << 20), bytes) {
            Ok(split) => assert!(crate::contents(&split.train).0.iter().all(|value| value.is_finite())),
            Err(error) => assert!(error.to_string().contains("file.gz") || error.to_string().contains("test")),
        }
    });
}
