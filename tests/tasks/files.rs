//! The contents of small data files. The tests of the example programs use them too.

/// A table with an id, a category, a missing cell, and a label that a spreadsheet would run. The width decides both
/// the price and the kind.
pub fn trees() -> String {
    let row = |row: usize| {
        let soil = if row.is_multiple_of(3) { "sand" } else { "clay" };
        let width = if row == 7 { String::new() } else { format!("{}.5", row % 10) };
        let kind = if row % 10 < 3 { "a;=3+3" } else { "oak" };
        format!("{row},{soil},{width},{},{kind}\n", 90_000 + 1000 * (row % 10))
    };
    format!("id,soil,width,price,kind\n{}", (0..100).map(row).collect::<String>())
}

/// 32 images in CIFAR-10's format: dark ones of the first class and light ones of the second, in turns.
pub fn cifar_batch() -> Vec<u8> {
    let record = |class: u8| [class].into_iter().chain([64 + 128 * class; 3072]);
    (0..32).flat_map(|index| record(index % 2)).collect()
}
