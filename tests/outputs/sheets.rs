//! CSV whose text stays text.

use backburn::data::SheetWriter;

use crate::common::assert_refused;

fn written(rows: &[&[&str]]) -> String {
    let mut csv = Vec::new();
    let mut writer = SheetWriter::new(&mut csv);
    for row in rows {
        writer.write_row(*row).unwrap();
    }
    writer.finish().unwrap();
    String::from_utf8(csv).unwrap()
}

#[test]
fn formulas_become_text_and_numbers_stay_numbers() {
    assert_eq!(written(&[&["=A1", "+x", "-x", "@x", " =A1", "-inf"]]), "'=A1,'+x,'-x,'@x,' =A1,'-inf\n");
    assert_eq!(written(&[&["-2.5", "+3", "-1e-9", "a=b"]]), "-2.5,+3,-1e-9,a=b\n");
    assert_eq!(written(&[&["a;=3+3", "a\t@b", "a\n-1+2", "7"]]), "\"a;'=3+3\",\"a\t'@b\",\"a\n'-1+2\",7\n");
    assert_eq!(written(&[&["\"=A1"]]), "\"'\"\"=A1\"\n");
}

#[test]
fn a_csv_reader_gets_every_row_back() {
    let rows: [&[&str]; 4] = [&["oak, old", "say \"hi\"", "two\r\nlines"], &[""], &["", ""], &["ç;d"]];
    let csv = written(&rows);
    let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(csv.as_bytes());
    let read: Vec<Vec<String>> = reader.into_deserialize().map(Result::unwrap).collect();
    assert_eq!(read, rows);
}

#[test]
fn a_full_output_is_an_error() {
    let mut room = [0u8; 4];
    let mut writer = SheetWriter::new(&mut room[..]);
    writer.write_row(["too", "long"]).unwrap();
    assert_refused(writer.finish(), &["cannot be written"]);
}
