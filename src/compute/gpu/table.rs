//! A program as the table of words that the stage kernel reads.

use std::sync::OnceLock;

use cubecl::server::Handle;

use super::{
    elementwise::{self, DESCENT},
    tile::{ENOUGH_CUBES, SIDE},
};
use crate::compute::{Activation, Chain, Factor, Frame, Granularity, Onto, Operation, Program, Scalar, Slot, Stage};

/// A cube's words: its first record, the end of its records, its first row, its first column and the end of its columns.
pub const CUBE: usize = 5;
/// An operation's words: its code, the rows and columns of its output, that output, and what [`Writer::record`] says.
pub const RECORD: usize = 14;
/// A term's words: its scale, its slot, whether it has a gate, and that gate.
pub const TERM: usize = 4;
/// Each unit of a cube takes this many columns of a tile.
pub const ACROSS: usize = 4;

/// Chains share a launch by rows while their products' right factors have at most this many values. Such a launch has only one
/// cube for every 16 samples, which leaves most of a GPU idle.
const NARROW_FACTOR: usize = 64 * 64;
/// Under Metal's own compiler, `sync_storage` fences only the memory of the threadgroup, so no unit may read another's results.
const JOINS_CHAINS: bool = !cfg!(feature = "metal");

pub const PRODUCT: u32 = 0;
pub const SUM: u32 = 1;
pub const ACTIVATE: u32 = 2;
pub const SOFTMAX: u32 = 3;
pub const SUM_ROWS: u32 = 4;
pub const DESCEND: u32 = 5;

#[derive(Debug)]
pub struct Table {
    pub words: Vec<u32>,
    /// The launches of each stage. Only one that goes by rows may have several.
    pub launches: Vec<Vec<Launch>>,
    /// The scalars of the operations. In the numbers that a run uploads, their values follow those of the descents.
    scalars: Vec<Scalar>,
    /// The words on the device, from the first run on.
    pub uploaded: OnceLock<Handle>,
}

/// The descents and the scalars of one run.
#[derive(Debug)]
pub struct Numbers {
    pub values: Vec<f32>,
    /// The values on the device, from the run's first launch on. A deep network has many of both values and launches.
    pub uploaded: OnceLock<Handle>,
}

#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Where the first cube's words are.
    pub start: usize,
    pub cubes: usize,
    /// Each unit takes this many rows of a tile.
    pub down: usize,
}

/// Splits a chain into the operations that the interpreter runs on tensors, and the rest, which the stage kernel runs
/// after them.
pub fn split<'a>(chain: &'a Chain, frame: &Frame<'_>) -> (&'a [Operation], &'a [Operation]) {
    let is_interpreted = |operation: &Operation| match *operation {
        Operation::SumRows { out, source, .. } => frame.dims(out)[1] != frame.dims(source)[1],
        _ => matches!(operation.granularity(), Granularity::Sample | Granularity::Whole),
    };
    // The kernel takes a chain's operations to be of one shape.
    let is_narrower = |operation: &Operation| {
        operation.elementwise_output().is_some_and(|out| frame.dims(out)[1] != chain.shape.columns)
    };
    let last = chain.operations.iter().rposition(|operation| is_interpreted(operation) || is_narrower(operation));
    chain.operations.split_at(last.map_or(0, |last| last + 1))
}

impl Table {
    /// `offset` says where each slot starts in the arena.
    pub fn new(program: &Program, frame: &Frame<'_>, offset: &dyn Fn(Slot) -> usize) -> Self {
        let mut writer = Writer { frame, offset, words: Vec::new(), scalars: Vec::new() };
        let launches = program.stages.iter().map(|stage| writer.stage(stage)).collect();
        Self { words: writer.words, launches, scalars: writer.scalars, uploaded: OnceLock::new() }
    }

    /// The numbers that a run uploads. A zero is appended, because a buffer must not be empty.
    pub fn numbers(&self, frame: &Frame<'_>) -> Numbers {
        let scalars = self.scalars.iter().map(|&scalar| frame.value(scalar) as f32);
        let values = frame.descents.iter().flat_map(elementwise::numbers).chain(scalars).chain([0.0]).collect();
        Numbers { values, uploaded: OnceLock::new() }
    }
}

struct Writer<'a> {
    frame: &'a Frame<'a>,
    offset: &'a dyn Fn(Slot) -> usize,
    words: Vec<u32>,
    scalars: Vec<Scalar>,
}

impl Writer<'_> {
    fn stage(&mut self, stage: &Stage) -> Vec<Launch> {
        let frame = self.frame;
        let is_narrow = |chain: &Chain| match *chain.head() {
            Operation::Product { right, .. } => frame.size(right.slot) <= NARROW_FACTOR,
            _ => true,
        };
        let mut launches: Vec<Launch> = if stage.by_rows {
            let runs = stage.chains.chunk_by(|first, second| JOINS_CHAINS && is_narrow(first) && is_narrow(second));
            runs.map(|chains| self.launch(&[chains])).collect()
        } else {
            vec![self.launch(&Vec::from_iter(stage.chains.chunks(1)))]
        };
        launches.retain(|launch| launch.cubes > 0);
        launches
    }

    /// One launch of independent groups of chains. A group of several goes by rows.
    fn launch(&mut self, groups: &[&[Chain]]) -> Launch {
        // For each group of chains: its records, its rows, its columns, and how many of those a cube takes.
        let mut parts = Vec::new();
        for chains in groups {
            let operations = chains.iter().flat_map(|chain| split(chain, self.frame).1);
            let records: Vec<[usize; RECORD]> =
                operations.collect::<Vec<_>>().into_iter().map(|operation| self.record(operation)).collect();
            let Some(columns) = records.iter().map(|record| record[2]).max() else { continue };
            let needs_whole_rows = chains.len() > 1 || records[0][0] == SOFTMAX as usize;
            let start = self.push(records.as_flattened());
            parts.push((
                start..self.words.len(),
                records[0][1],
                columns,
                if needs_whole_rows { columns } else { SIDE * ACROSS },
            ));
        }
        let count = |down: usize| {
            parts.iter().map(|(_, rows, columns, width)| rows.div_ceil(SIDE * down) * columns.div_ceil(*width)).sum()
        };
        let down = if count(4) >= ENOUGH_CUBES { 4 } else { 1 };
        let launch = Launch { start: self.words.len(), cubes: count(down), down };
        for (records, rows, columns, width) in parts {
            for row in (0..rows).step_by(SIDE * down) {
                for column in (0..columns).step_by(width) {
                    self.push(&[records.start, records.end, row, column, column + width]);
                }
            }
        }
        launch
    }

    /// Appends words, and returns where they start.
    fn push(&mut self, words: &[usize]) -> usize {
        self.words.extend(words.iter().map(|&word| u32::try_from(word).expect("an arena has 32-bit offsets")));
        self.words.len() - words.len()
    }

    /// Adds a scalar, and returns its index in the numbers of a run.
    fn number(&mut self, scalar: Scalar) -> usize {
        self.scalars.push(scalar);
        DESCENT * self.frame.descents.len() + self.scalars.len() - 1
    }

    /// Two words: whether there is a slot, and its offset.
    fn optional(&self, slot: Option<Slot>) -> [usize; 2] {
        slot.map_or([0; 2], |slot| [1, (self.offset)(slot)])
    }

    /// An operation's words. A comment on each arm lists those after the first four, where they are not its fields.
    fn record(&mut self, operation: &Operation) -> [usize; RECORD] {
        let (frame, offset) = (self.frame, self.offset);
        let (code, out, rest): (u32, Slot, Vec<usize>) = match *operation {
            // The scale and the depth; each factor's start and its steps along a side and along the depth; what is added to.
            Operation::Product { out, left, right, scale, onto } => {
                let strip = |factor: Factor, along_rows: bool| {
                    let stride = frame.dims(factor.slot)[1];
                    if along_rows == factor.transposed {
                        [offset(factor.slot), 1, stride]
                    } else {
                        [offset(factor.slot), stride, 1]
                    }
                };
                let added = match onto {
                    Onto::Zero => [0, 0],
                    Onto::Itself => [1, offset(out)],
                    Onto::Row(row) => [2, offset(row)],
                };
                (
                    PRODUCT,
                    out,
                    [&[self.number(scale), frame.depth(left)][..], &strip(left, true), &strip(right, false), &added]
                        .concat(),
                )
            }
            // Where the terms are, and how many.
            Operation::Sum { out, ref terms } => {
                let words: Vec<usize> = terms
                    .iter()
                    .flat_map(|term| [[self.number(term.scale), offset(term.slot)], self.optional(term.gate)].concat())
                    .collect();
                (SUM, out, vec![self.push(&words), terms.len()])
            }
            Operation::Activate { z, f, value, slope, change } => {
                let index = |function: Activation| {
                    Activation::ALL.iter().position(|&listed| listed == function).expect("every activation is listed")
                };
                (
                    ACTIVATE,
                    value,
                    [
                        &[offset(z), index(f.function), index(f.derivative)][..],
                        &self.optional(slope),
                        &self.optional(change),
                    ]
                    .concat(),
                )
            }
            Operation::Softmax { out, logits } => (SOFTMAX, out, vec![offset(logits)]),
            Operation::SumRows { out, source, scale } => {
                (SUM_ROWS, out, vec![self.number(scale), offset(source), frame.dims(source)[0]])
            }
            Operation::Descend { parameter, gradient, moments, descent } => {
                let moments = moments.map_or([0; 3], |[first, second]| [1, offset(first), offset(second)]);
                (DESCEND, parameter, [&[DESCENT * descent as usize, offset(gradient)][..], &moments].concat())
            }
            _ => unreachable!("`split` leaves this operation to the interpreter"),
        };
        let [rows, columns] = frame.dims(out);
        let mut words = [code as usize, rows, columns, offset(out)].into_iter().chain(rest);
        std::array::from_fn(|_| words.next().unwrap_or(0))
    }
}
