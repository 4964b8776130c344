//! A file that can be read again and again, unpacked on the way, within a size limit.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Seek, SeekFrom},
    path::Path,
};

use flate2::bufread::GzDecoder;

use super::Cause;
use crate::{Error, Result};

/// The number of bytes at the start of a file that tell the formats apart.
const HEAD: u64 = 512;

trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

pub(super) struct Source {
    stored: Box<dyn Seekable>,
    is_packed: bool,
    limit: u64,
    /// The first bytes, unpacked.
    pub head: Vec<u8>,
}

impl Source {
    /// Opens a file, which is unpacked if its content is gzip, whatever its name says.
    pub fn open(path: &Path, limit: u64) -> Result<Self> {
        let fault = |cause: Cause| Error::file(path, cause);
        let file = File::open(path).map_err(|error| Error::in_file(path, "", error))?;
        let metadata = file.metadata().map_err(|error| Error::in_file(path, "", error))?;
        check_limit("it holds", metadata.len(), limit).map_err(fault)?;
        if metadata.is_file() {
            return Self::new(file, limit).map_err(fault);
        }
        // A pipe gives its bytes only once.
        let bytes = read_within(file, 0, limit).map_err(|cause| fault(format!("it cannot be read: {cause}")))?;
        Self::new(Cursor::new(bytes), limit).map_err(fault)
    }

    pub fn new(mut stored: impl Read + Seek + 'static, limit: u64) -> Result<Self, Cause> {
        let is_packed = read_start(&mut stored, 2)? == [0x1f, 0x8b];
        let mut source = Self { stored: Box::new(stored), is_packed, limit, head: Vec::new() };
        let head = read_start(source.reader()?, HEAD)?;
        source.head = head;
        check_content(&source.head)?;
        // A reader that parses as it goes would take minutes to reach the limit.
        check_limit("it expands to at least", source.length(memory_share())?, limit)?;
        Ok(source)
    }

    /// Reads from the start. The messages of the reader's errors need no preface.
    pub fn reader(&mut self) -> Result<Box<dyn Read + '_>, Cause> {
        self.stored.rewind().map_err(describe)?;
        if !self.is_packed {
            return Ok(Box::new(&mut self.stored));
        }
        let member = Some(GzDecoder::new(BufReader::new(&mut self.stored)));
        Ok(Box::new(Unpacked { member, length: 0, limit: self.limit }))
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>, Cause> {
        let limit = self.limit;
        let length = self.length(memory_share())?;
        read_within(self.reader()?, length, limit)
    }

    /// The number of bytes once unpacked, as the file claims it. A number above `most` has been verified as a lower bound.
    fn length(&mut self, most: u64) -> Result<u64, Cause> {
        let stored = self.stored.seek(SeekFrom::End(0)).map_err(describe)?;
        if !self.is_packed {
            return Ok(stored);
        }
        let mut trailer = [0; 4];
        self.stored.seek(SeekFrom::End(-4)).and_then(|_| self.stored.read_exact(&mut trailer)).map_err(describe)?;
        let claimed = u64::from(u32::from_le_bytes(trailer));
        // The size in a gzip trailer wraps at 4 GiB and is noise in a truncated file. So where it is too large, a pass
        // that keeps nothing finds out.
        if claimed > most.min(self.limit) {
            return io::copy(&mut self.reader()?.take(most + 1), &mut io::sink()).map_err(describe);
        }
        Ok(claimed)
    }

    /// The whole text, if that leaves room in memory for a token of four bytes for each of its characters.
    pub fn into_string(mut self) -> Result<String, Cause> {
        let (most, memory, limit) = (memory_share() / 2, crate::memory_limit(), self.limit);
        let check = |length: u64| {
            if length <= most {
                return Ok(());
            }
            Err(format!(
                "its text has at least {length} bytes, more than the limit of {most}, an eighth of the {memory} bytes of memory that this process may use; use a shorter text, or allow it more memory"
            ))
        };
        let length = self.length(most)?;
        check(length)?;
        let bytes = read_within(self.text()?, length, limit)?;
        check(bytes.len() as u64)?;
        let is_binary = |line: &[u8]| line.contains(&0) || str::from_utf8(line).is_err();
        if let Some(line) = bytes.split(|&byte| byte == b'\n').position(is_binary) {
            return Err(no_text(line + 1) + "; save it in UTF-8");
        }
        String::from_utf8(bytes).map_err(|error| error.to_string())
    }

    /// Reads the text as UTF-8 without a byte-order mark, with every line ending in `\n`. Other bytes pass as they are.
    pub fn text(&mut self) -> Result<impl Read + '_, Cause> {
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        Ok(Lines { text: decoder.utf8_passthru(true).strip_bom(true).build(self.reader()?), after_return: false })
    }
}

/// All bytes of a file, unpacked.
pub(super) fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    Source::open(path, limit)?.into_bytes().map_err(|cause| Error::file(path, cause))
}

/// The members of a gzip file in turn. Tapes and some downloads pad them with zeros.
struct Unpacked<R> {
    member: Option<GzDecoder<R>>,
    length: u64,
    limit: u64,
}

impl<R: BufRead> Unpacked<R> {
    fn next_bytes(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.member.take_if(|_| !out.is_empty()) {
            let count = member.read(out)?;
            if count > 0 {
                self.member = Some(member);
                return Ok(count);
            }
            let mut rest = member.into_inner();
            while rest.fill_buf()?.first() == Some(&0) {
                rest.consume(1);
            }
            self.member = (!rest.fill_buf()?.is_empty()).then(|| GzDecoder::new(rest));
        }
        Ok(0)
    }
}

impl<R: BufRead> Read for Unpacked<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self
            .next_bytes(out)
            .map_err(|error| io::Error::other(format!("its gzip data cannot be unpacked: {}", describe(error))))?;
        self.length += count as u64;
        check_limit("it expands to at least", self.length, self.limit).map_err(io::Error::other)?;
        Ok(count)
    }
}

/// Turns `\r\n` and `\r` into `\n`.
struct Lines<R> {
    text: R,
    after_return: bool,
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.text.read(out)?;
            let mut kept = 0;
            for at in 0..count {
                let byte = out[at];
                if !(self.after_return && byte == b'\n') {
                    out[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}

fn check_content(head: &[u8]) -> Result<(), Cause> {
    let start = String::from_utf8_lossy(head).to_lowercase();
    let start = start.trim_start_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
    if ["<!doctype", "<html", "<head", "<?xml", "<!--"].iter().any(|tag| start.starts_with(tag)) {
        return Err("it is a web page, not data; the download probably failed".into());
    }
    if start.starts_with("version https://git-lfs") {
        return Err("it is a Git LFS pointer, not data; run `git lfs pull`".into());
    }
    if head.get(257..262) == Some(b"ustar") {
        return Err("it is a tar archive; unpack it, and name the folder".into());
    }
    if head.is_empty() { Err("it is empty".into()) } else { Ok(()) }
}

fn read_start(source: impl Read, count: u64) -> Result<Vec<u8>, Cause> {
    let mut bytes = Vec::new();
    source.take(count).read_to_end(&mut bytes).map_err(describe).map(|_| bytes)
}

/// Reads to the end, unless that passes a limit. Room for the `expected` number of bytes is made at once.
pub(super) fn read_within(source: impl Read, expected: u64, limit: u64) -> Result<Vec<u8>, Cause> {
    let most = limit.min(memory_share());
    let mut bytes = Vec::with_capacity(expected.min(most) as usize);
    source.take(most.saturating_add(1)).read_to_end(&mut bytes).map_err(describe)?;
    check_limit("it expands to at least", bytes.len() as u64, limit)?;
    bytes.shrink_to_fit();
    Ok(bytes)
}

fn describe(error: io::Error) -> Cause {
    if error.kind() == ErrorKind::UnexpectedEof { "it is truncated".into() } else { error.to_string() }
}

/// Refuses data of more bytes than the user's `limit`, or than its share of the memory.
pub(super) fn check_limit(subject: &str, bytes: u64, limit: u64) -> Result<(), Cause> {
    // Where both limits are passed, raising `max_bytes` would not help.
    check_memory(subject, bytes)?;
    if bytes > limit {
        return Err(format!("{subject} {bytes} bytes, more than the limit of {limit} (`max_bytes`)"));
    }
    Ok(())
}

/// Refuses data that would take more than its share of the memory.
pub(super) fn check_memory(subject: &str, bytes: u64) -> Result<(), Cause> {
    if bytes <= memory_share() {
        return Ok(());
    }
    let (share, memory) = (memory_share(), crate::memory_limit());
    Err(format!(
        "{subject} {bytes} bytes, more than the limit of {share}, a quarter of the {memory} bytes of memory that this process may use; use less data, or allow it more memory"
    ))
}

/// The bytes that data may take. The rest of the memory is for the copies that unpacking it and holding out a test
/// set make, and for the model.
pub(super) fn memory_share() -> u64 {
    crate::memory_limit() / 4
}

/// For `map_err`: puts a file's name before a cause.
pub(super) fn in_file<C: Into<crate::support::error::Cause>>(path: &Path) -> impl Fn(C) -> Error {
    move |cause| Error::in_file(path, "", cause)
}

pub(super) fn no_text(line: impl std::fmt::Display) -> Cause {
    format!("line {line} is not UTF-8 or marked UTF-16 text")
}
