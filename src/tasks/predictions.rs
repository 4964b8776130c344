//! Predictions as CSV.

use std::io::Write;

use crate::{
    Result,
    data::SheetWriter,
    pc::{Output, Predictions},
};

impl Predictions {
    /// Writes a header, and a line for each row: its label and its class probabilities, or its targets, and then its
    /// [`ids`](Self::ids). No cell is one that a spreadsheet would run as a formula.
    pub fn write_csv(&self, output: impl Write) -> Result<()> {
        let mut writer = SheetWriter::new(output);
        writer.write_row(self.header())?;
        for row in 0..self.values.len() {
            writer.write_row(self.cells(row))?;
        }
        writer.finish()
    }

    fn header(&self) -> Vec<String> {
        let mut header = self.names.clone();
        if !self.labels.is_empty() {
            // A squared output gives scores, which are no probabilities.
            let value = if self.output == Output::Squared { "score" } else { "p" };
            header = vec![self.label_name.clone()];
            header.extend(self.names.iter().map(|name| format!("{value}({name})")));
        }
        header.extend(self.ids.iter().map(|(name, _)| name.clone()));
        header
    }

    fn cells(&self, row: usize) -> Vec<String> {
        let mut cells = Vec::from_iter(self.labels.get(row).cloned());
        // A target may have a large offset, and so more digits than the network's f32.
        let show = |&value: &f64| if self.labels.is_empty() { value.to_string() } else { (value as f32).to_string() };
        cells.extend(self.values[row].iter().map(show));
        cells.extend(self.ids.iter().map(|(_, column)| column[row].clone()));
        cells
    }
}
