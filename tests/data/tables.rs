use backburn::data::{Label, Loader};

use crate::{common::assert_refused, contents, gzip, load, load_files};

const CLEAN: &str = "a,b,kind\n1.5,-2,pear\n0.25,4,plüm\n3,1000,pear\n";

#[track_caller]
fn assert_clean(loader: Loader, bytes: impl AsRef<[u8]>) {
    let split = load(loader, bytes).unwrap();
    assert_eq!(contents(&split.train), (vec![1.5, -2.0, 0.25, 4.0, 3.0, 1000.0], vec!["pear", "plüm", "pear"]));
}

#[test]
fn every_usual_way_of_saving_gives_the_same_table() {
    let each_line = |change: &dyn Fn(usize, &str) -> String| {
        CLEAN.lines().enumerate().map(|(index, line)| change(index, line) + "\n").collect::<String>()
    };
    let texts = [
        CLEAN.to_string(),
        CLEAN.split_once('\n').unwrap().1.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('ü', "u\u{308}").replacen("pear", "ｐｅａｒ", 1),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "   "),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', ";").replace('.', ","),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace('\n', "\n\n,,\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace("-2", "\u{2212}2").replace("1000", "1E+3"),
        CLEAN.replace("a,b", "2019,2020").replace("kind", "Kind"),
        format!("Fruit of 2024\n\n{CLEAN}"),
        format!("Fruit; by weight,,\nSource: a scale,,\n,,\n{CLEAN}"),
        each_line(&|_, line| format!("\"{}\"", line.replace(',', "\",\""))),
        each_line(&|_, line| format!("\"{}\"", line.replace(',', "\", \""))),
        each_line(&|index, line| if index == 0 { format!(",{line}") } else { format!("{},{line}", index - 1) }),
        each_line(&|index, line| if index == 0 { line.into() } else { format!("r{index},{line}") }),
    ];
    for text in texts {
        println!("{text}");
        let loader =
            if text.contains("Kind") { Loader::new().with_label(Label::Column("kind".into())) } else { Loader::new() };
        assert_clean(loader, text);
    }
    assert_clean(Loader::new(), gzip(CLEAN.as_bytes()));
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_clean(Loader::new(), format!("\u{feff}{CLEAN}").encode_utf16().flat_map(encode).collect::<Vec<u8>>());
    }
}

#[test]
fn the_label_is_found_by_name_or_index() {
    for column in ["kind", "0", "-3"] {
        assert_clean(
            Loader::new().with_label(Label::Column(column.into())),
            "kind,a,b\npear,1.5,-2\nplüm,0.25,4\npear,3,1000",
        );
    }
    assert_refused(load(Loader::new().with_label(Label::Column("sort".into())), CLEAN), &["\"sort\"", "\"kind\""]);
    assert_refused(load(Loader::new().with_label(Label::Column("3".into())), CLEAN), &["no label column \"3\""]);

    let optional = |text: &str| load(Loader::new().with_label(Label::Optional), text).unwrap().train.d_input();
    assert_eq!([optional(CLEAN), optional("0.5,1\n0.7,1\n"), optional("0.5,1.5\n0.7,1.5\n")], [2, 1, 2]);
}

#[test]
fn numbers_as_labels_and_as_names() {
    let split = load(Loader::new(), "0,1,2\n5,6,10\n7,8,9.0\n1,1,9\n").unwrap();
    assert_eq!(
        (split.train.class_names(), split.train.labels()),
        (&["9".to_string(), "10".into()][..], &[1, 0, 0][..])
    );

    let unclear = format!("1,2,kind\n{}", "1,2,pear\n1,2,plum\n".repeat(5));
    assert_refused(load(Loader::new(), &unclear), &["line 1 may be a header or data"]);
    assert_eq!(
        [true, false].map(|header| load(Loader::new().with_header(header), &unclear).unwrap().train.labels().len()),
        [10, 11]
    );
    let measurements: String = (0..50).map(|row| format!("1,{row}.5\n")).collect();
    assert_refused(load(Loader::new(), measurements), &["50 different labels"]);
}

#[test]
fn a_bad_cell_is_located() {
    let refused =
        |text: &str, parts: &[&str]| assert_refused(load(Loader::new(), text), &[parts, &["file.gz"]].concat());
    refused("a,b,kind\r\n\r\n1,2,x\r\n\r\n3,1o,y\r\n", &["line 5, column 2 (\"b\") holds \"1o\""]);
    refused("1,2,x\n3,inf,y\n", &["line 2, column 2", "\"inf\"", "not a number"]);
    refused("1,2,x\n1,2,y\n3,4\n", &["line 3 has 2 cells", "3 columns"]);
    refused("1,2,x\n1,2,x\n3,4,5,x\n", &["line 3 has 4 cells", "3 columns"]);
    refused("1,2,x\n1,2,\"x\n3,4,x\n", &["line 2, column 3", "stray quote"]);
    refused("1,234\tx\n5,678\ty\n", &["\"1,234\" in line 1", "thousands"]);
    refused("1,5;x\n1.234;y\n", &["\"1,5\" in line 1", "\"1.234\" in line 2"]);
    refused("980;x\n1.026;y\n", &["\"1.026\" in line 2", "thousands"]);
    refused("a,b,kind\n5,13,4,0\n5,2,3,1\n", &["rows have 4 cells", "has 3"]);
    refused("0,1,2\n5,6,2\n7,8,1\n", &["line 1", "header or data"]);
    refused("1,0\n2,1\n3,None\n", &["line 3, column 2", "missing value"]);
    refused("1,pear\n2,pear\n3,Pear\n", &["line 3, column 2", "\"Pear\"", "misspelling"]);
    refused("1,pear\n2,pear\n", &["all its labels are \"pear\""]);
    refused("a,b,kind\n", &["no rows"]);
    refused("", &["empty"]);
    assert_refused(load(Loader::new(), b"1,x\n2,pl\xfcm\n"), &["line 2 is not UTF-8"]);
}

#[test]
fn a_test_file_is_matched_by_its_header_and_classes() {
    let with_test =
        |test: &str| load_files(Loader::new(), "train", &[("train", CLEAN.as_bytes()), ("test", test.as_bytes())]);
    assert_eq!(contents(&with_test("b,kind,a,guess\n1,plüm,2,pear\n").unwrap().test), (vec![2.0, 1.0], vec!["plüm"]));
    assert_refused(with_test("a,c,kind\n1,2,pear\n"), &["test", "\"b\""]);
    assert_refused(with_test("1,pear\n"), &["test", "2 values", "3 columns"]);
    assert_refused(with_test("1,2,pear\n1,2,fig\n"), &["test", "line 2", "\"fig\"", "no training sample"]);
    let respelled = with_test("|1x3 Cross validator\n1, 2, Pear\n1, 2, plüm.\n\n").unwrap();
    assert_eq!(contents(&respelled.test).1, ["pear", "plüm"]);
    assert!(respelled.notes[0].contains("\"plüm.\" as \"plüm\""), "{:?}", respelled.notes);
}

#[test]
fn without_a_test_file_a_fifth_of_each_class_is_held_out() {
    let text = "1,pear\n2,pear\n3,plum\n".repeat(10);
    let split = load_files(Loader::new(), "train", &[("train", text.as_bytes())]).unwrap();
    assert_eq!(
        (split.test.labels().len(), split.test.labels().iter().sum::<usize>(), split.train.labels().len()),
        (6, 2, 24)
    );
}

/// A model of two features with these names but without a schema, and a table for it.
fn probe_and_table(names: [&str; 2], text: &str) -> (crate::probe::Probe, tempfile::NamedTempFile) {
    let mut probe = crate::probe::Probe::new(&[2]);
    probe.info.feature_names = names.map(String::from).into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    (probe, file)
}

#[test]
fn rows_to_predict_from_may_come_with_or_without_labels() {
    for text in ["1,2\n", "1,2,0\n", "1,2,pear\n", "b,id,a\n2,x,1\n"] {
        let (probe, file) = probe_and_table(["a", "b"], text);
        probe.assert_reads(file, &[1.0, 2.0]);
    }
    let (probe, file) = probe_and_table(["a", "b"], "1,2,3,4\n");
    assert_refused(probe.predict(file), &["4 values", "takes 2"]);
}

#[test]
fn features_are_found_in_any_case_unless_case_tells_them_apart() {
    for (names, text) in [(["area", "width"], "WIDTH,Area\n1,2\n"), (["T", "t"], "t,T\n1,2\n")] {
        let (probe, file) = probe_and_table(names, text);
        probe.assert_reads(file, &[2.0, 1.0]);
    }
    let (probe, file) = probe_and_table(["T", "t"], "t,x\n1,2\n");
    assert_refused(probe.predict(file), &["no column named \"T\""]);
}

#[test]
fn a_separator_inside_cells_does_not_cut_them() {
    let row = |at: usize| format!("{at}.5,{},{}", ["red;blue", "blue;red"][at % 2], ["x", "y"][at / 6]);
    let rows: String = (0..12).map(|at| row(at) + "\n").collect();
    for text in [format!("a,tags,kind\n{rows}"), rows.clone(), format!("a,tags,kind\n{}", rows.replace(';', "|"))] {
        assert_eq!(contents(&load(Loader::new(), text).unwrap().train).0[..6], [0.5, 0.0, 1.0, 1.5, 1.0, 0.0]);
    }
    assert_clean(Loader::new(), format!("Fruit, 2024\n{}", "1,5;-2;pear\n0,25;4;plüm\n3;1000;pear\n"));
    assert_clean(Loader::new().with_separator(':'), CLEAN.replace(',', ":"));
    assert_refused(load(Loader::new().with_separator('a'), CLEAN), &["'a' cannot separate"]);
}

#[test]
fn other_formats_of_tables_are_refused_by_name() {
    let files: [(&[u8], &str); 5] = [
        (b"[\n  {\"a\": 1, \"kind\": \"x\"},\n  {\"a\": 2, \"kind\": \"y\"}\n]", "JSON"),
        (b"{\"a\":1,\"kind\":\"x\"}\n{\"a\":2,\"kind\":\"y\"}\n", "JSON"),
        (b"PAR1\x15\x04\x15\x20\x00PAR1", "Parquet"),
        (b"ARROW1\0\0\xff\xff", "Feather"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Excel"),
    ];
    for (bytes, name) in files {
        assert_refused(load(Loader::new(), bytes), &[name, "CSV"]);
    }
    assert_clean(Loader::new(), CLEAN.replace("a,b", "[mm],[kg]"));
}
