//! Small files that expand beyond the memory of a process under `ulimit -v`.

use backburn::data::Loader;

use crate::{
    arrays::{npy, npz},
    common::assert_refused,
    folder_of, gzip, load,
};

const MEBIBYTE: usize = 1 << 20;
/// Set in the process that runs under the limit.
const IS_LIMITED: &str = "BACKBURN_TEST_IS_LIMITED";

/// A PNG's signature, a header that claims 12,000 × 12,000 pixels of this colour type, and an empty chunk of data.
#[cfg(feature = "image")]
fn huge_png(colour_type: u8) -> Vec<u8> {
    let side = 12_000u32.to_be_bytes();
    let mut bytes = b"\x89PNG\r\n\x1a\n".to_vec();
    for chunk in [[&b"IHDR"[..], &side, &side, &[8, colour_type, 0, 0, 0]].concat(), b"IDAT".to_vec()] {
        bytes.extend((chunk.len() as u32 - 4).to_be_bytes());
        bytes.extend(&chunk);
        bytes.extend(crc32fast::hash(&chunk).to_be_bytes());
    }
    bytes
}

#[test]
fn every_reader_refuses_what_passes_the_limit_of_the_process() {
    // The limit holds for a whole process, so this test runs again in one of its own.
    if std::env::var_os(IS_LIMITED).is_none() {
        let output = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "memory::every_reader_refuses_what_passes_the_limit_of_the_process"])
            .envs([(IS_LIMITED, "1"), ("RAYON_NUM_THREADS", "1")])
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        return;
    }
    let (mapped, room) = (mapped_bytes(), 128 * MEBIBYTE as u64);
    rlimit::Resource::AS.set(mapped + room, mapped + room).unwrap();
    assert!(backburn::memory_limit() <= room);
    let limit = format!("of the {} bytes of memory", backburn::memory_limit());

    // A gzip file may be many members in a row, and its trailer then tells the length of the last alone.
    let bomb = gzip(&vec![b'a'; MEBIBYTE]).repeat(1000);
    let folder = folder_of(&[("bomb.gz", &bomb), ("long.gz", &gzip(&vec![b'a'; 20 * MEBIBYTE])), ("bomb.bin", &bomb)]);
    assert_refused(Loader::new().text(folder.path().join("bomb.gz")), &["bomb.gz", &limit]);
    assert_refused(Loader::new().text(folder.path().join("long.gz")), &["long.gz", "an eighth", &limit]);
    assert_refused(Loader::new().load(folder.path().join("bomb.bin")), &["bomb.bin", &limit]);
    let header = gzip(&npy("|u1", false, "(1000, 1024, 1024)", &[]));
    assert_refused(load(Loader::new(), [header, bomb].concat()), &[&limit]);

    // One endless row, too many columns, and too many rows.
    let memory = format!("the {} bytes of memory", backburn::memory_limit());
    let columns = format!("{}\n", "1,".repeat(150_000)).repeat(3);
    for table in
        [gzip(&vec![b','; MEBIBYTE]).repeat(200), columns.into(), gzip(&b"1,a\n2,b\n".repeat(100_000)).repeat(50)]
    {
        assert_refused(load(Loader::new().with_header(false), table), &["limit", &memory]);
    }

    // Each of these fits as it is stored, but not as it would be kept.
    let zeros = vec![0; 10 * MEBIBYTE];
    let arrays = [("|i1", "(10, 1024, 1024)"), ("|u1", "(10485760,)"), ("|u1", "(5, 2097152)"), ("|S1", "(10485760,)")];
    for (element, shape) in arrays {
        let archive = npz(&[("data", npy(element, false, shape, &zeros))]);
        assert_refused(load(Loader::new(), archive), &[&limit]);
    }

    #[cfg(feature = "image")]
    for colour_type in [0, 2, 6] {
        let image = huge_png(colour_type);
        let folder = folder_of(&[("cat/a.png", &image), ("dog/a.png", &image)]);
        assert_refused(Loader::new().load(folder), &["a.png", "12000 × 12000", &limit]);
    }
}

/// The address space that this process takes already.
fn mapped_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
    1024 * size.trim().trim_end_matches(" kB").parse::<u64>().unwrap()
}
