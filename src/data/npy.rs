//! NumPy's NPY arrays and NPZ archives.

use std::io::Cursor;

use npyz::{DType, Endianness, NpyFile, NpyHeader, Order, TypeChar};

use super::{
    Cause,
    array::{Array, Encoding, Kind, Values, check_length},
    source,
};

/// NumPy's own limit.
const LONGEST_HEADER: usize = 10_000;

pub(super) fn recognizes(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x93NUMPY")
}

pub(super) fn recognizes_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06")
}

/// `npyz` trusts a header: it allocates the length that it claims, multiplies its sides unchecked,
/// and takes exponential time over nested brackets. So this checks it first, and returns where its text lies.
fn check_header(bytes: &[u8]) -> Result<std::ops::Range<usize>, Cause> {
    let (length, rest) = match bytes.get(6..) {
        Some([1, _, a, b, rest @ ..]) => (usize::from(u16::from_le_bytes([*a, *b])), rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        _ => return Err("its NPY header is truncated or of an unknown version".into()),
    };
    let header = rest.get(..length).filter(|_| length <= LONGEST_HEADER);
    let header = String::from_utf8_lossy(
        header.ok_or_else(|| format!("its NPY header claims a length of {length}: it is truncated or damaged"))?,
    );
    if header.matches(['(', '[', '{']).count() > 2 {
        return Err("it holds records, not plain numbers".into());
    }
    let numbers =
        header.split(|character: char| !character.is_ascii_digit()).filter_map(|digits| digits.parse::<f64>().ok());
    if numbers.map(|number| number.max(1.0)).product::<f64>() > 1e18 {
        return Err(format!("its header, {}, claims more than the file holds", header.trim()));
    }
    let start = bytes.len() - rest.len();
    Ok(start..start + length)
}

pub(super) fn parse(mut bytes: Vec<u8>) -> Result<Array, Cause> {
    // Python 2 wrote `3L` for 3.
    for at in check_header(&bytes)? {
        if bytes[at] == b'L' && bytes[at - 1].is_ascii_digit() {
            bytes[at] = b' ';
        }
    }
    let mut body = &bytes[..];
    let header =
        NpyHeader::from_reader(&mut body).map_err(|error| format!("its NPY header cannot be read: {error}"))?;
    let (shape, order): (Vec<usize>, _) = (header.shape().iter().map(|&side| side as usize).collect(), header.order());
    let DType::Plain(element) = header.dtype() else { return Err("it holds records, not plain numbers".into()) };
    let unsupported = || format!("its elements are of type `{element}`; save numbers or strings, without pickling");
    let size = element.num_bytes().ok_or_else(unsupported)?;

    let kind = match element.type_char() {
        TypeChar::Bool | TypeChar::Uint => Some(Kind::Unsigned),
        TypeChar::Int => Some(Kind::Signed),
        TypeChar::Float => Some(Kind::Float),
        TypeChar::UnicodeStr | TypeChar::ByteStr => None,
        _ => return Err(unsupported()),
    };
    let array = if let Some(kind) = kind {
        bytes.drain(..bytes.len() - body.len());
        Array::decode(shape, Encoding { kind, size, big_endian: element.endianness() == Endianness::Big }, bytes)?
    } else {
        check_length(&shape, size, body.len())?;
        let count = body.len() / size;
        // An allocator gives even the shortest string 32 bytes.
        let needed = body.len() + count * (size_of::<String>() + 32);
        source::check_memory(&format!("its {count} strings take"), needed as u64)?;
        let text = NpyFile::with_header(header, body).into_vec().map_err(|error| error.to_string())?;
        Array { values: Values::Text(text), shape }
    };
    Ok(if order == Order::Fortran { from_fortran_order(&array) } else { array })
}

fn from_fortran_order(array: &Array) -> Array {
    array.gather(array.shape.clone(), |mut index| {
        array.shape.iter().rev().fold(0, |stored, side| {
            let coordinate = index % side;
            index /= side;
            stored * side + coordinate
        })
    })
}

/// The members of an NPZ archive.
pub(super) struct Archive {
    zip: zip::ZipArchive<Cursor<Vec<u8>>>,
    limit: u64,
    expanded: u64,
}

impl Archive {
    pub fn open(bytes: Vec<u8>, limit: u64) -> Result<Self, Cause> {
        let zip = zip::ZipArchive::new(Cursor::new(bytes))
            .map_err(|error| format!("it is a truncated or damaged archive: {error}"))?;
        Ok(Self { zip, limit, expanded: 0 })
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.zip.file_names().map(String::from).collect();
        names.sort_unstable();
        names
    }

    pub fn array_names(&self) -> Vec<String> {
        self.names().into_iter().filter(|name| name.ends_with(".npy")).collect()
    }

    pub fn array(&mut self, name: &str) -> Result<Array, Cause> {
        let within = |cause: Cause| format!("in `{name}`: {cause}");
        let member = self.zip.by_name(name).map_err(|error| within(error.to_string()))?;
        let size = member.size();
        self.expanded = self.expanded.saturating_add(size);
        source::check_limit("it expands to at least", self.expanded, self.limit)?;
        source::read_within(member, size, size).and_then(parse).map_err(within)
    }
}
