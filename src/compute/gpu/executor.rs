//! The executor for f32 on the GPU backends. All slots lie in one buffer, so that one launch can reach any of them.

use std::{collections::HashMap, ops::Range, sync::Arc};

use burn::prelude::*;

use super::{
    fusion::{self, Kernel},
    stage::Launches,
    table::{self, Table},
};
use crate::{
    Result,
    compute::{
        Buffer, Frame, Matrices, Peers, Program, Slot,
        eager::Tools,
        executor::{Executor, Store},
    },
};

/// The cache of tables starts afresh after so many.
const MOST_TABLES: usize = 4096;

#[derive(Clone)]
pub(in crate::compute) struct Resident<B: Backend> {
    /// One row. Duplicates share it until one of them writes.
    values: Option<Arc<Matrices<B>>>,
    places: HashMap<Slot, Range<usize>>,
    end: usize,
    /// The most values in one buffer.
    limit: usize,
    /// By the program's address and the batch size. Holding the program keeps its address from being used again.
    tables: HashMap<[usize; 2], (Arc<Program>, Arc<Table>)>,
    tools: Tools<B>,
}

impl<B: Backend> Resident<B> {
    pub fn new(tools: Tools<B>) -> Self {
        let limit = fusion::largest_buffer::<B>(&tools.device) as usize / size_of::<f32>();
        Self { values: None, places: HashMap::new(), end: 0, limit, tables: HashMap::new(), tools }
    }

    /// The room that a slot must be given anew to hold so many values. One that grows gets some to spare.
    fn room_needed(&self, slot: Slot, size: usize) -> usize {
        match self.places.get(&slot) {
            Some(place) if place.len() >= size => 0,
            place => size.max(place.map_or(0, |place| place.len() * 3 / 2)).next_multiple_of(32),
        }
    }

    /// Only a slot with a row for each sample grows, and only in a new batch. So it need not keep its values.
    fn place(&mut self, slot: Slot, size: usize) -> usize {
        let room = self.room_needed(slot, size);
        if room > 0 {
            self.end += room;
            if self.places.insert(slot, self.end - room..self.end).is_some() {
                self.tables.clear();
            }
        }
        self.places[&slot].start
    }

    fn place_all(&mut self, program: &Program, frame: &Frame<'_>) {
        program.all_written().for_each(|slot| _ = self.place(slot, frame.size(slot)));
    }

    /// The buffer, with room for every slot, and shared with no duplicate.
    fn take_buffer(&mut self) -> Matrices<B> {
        let length = self.values.as_ref().map_or(0, |values| values.dims()[2]);
        let old = match self.values.take().map(Arc::try_unwrap) {
            Some(Ok(own)) if length >= self.end => return own,
            other => other.map(|values| values.unwrap_or_else(|shared| (*shared).clone())),
        };
        let length = if length >= self.end { length } else { self.end.max(length + length / 4).min(self.limit) };
        let new = Tensor::empty([1, 1, length], (&self.tools.device, self.tools.dtype));
        old.into_iter()
            .fold(new, |new, old| fusion::launch(Kernel::Put(0), vec![new, old], [1, 1, length], 1).remove(0))
    }

    fn change(&mut self, kernel: Kernel, input: Option<Matrices<B>>) {
        let values = self.take_buffer();
        let dims = values.dims();
        self.values = fusion::launch(kernel, [values].into_iter().chain(input).collect(), dims, 1).pop().map(Arc::new);
    }

    fn table(&mut self, program: &Arc<Program>, frame: &Frame<'_>) -> Arc<Table> {
        self.place_all(program, frame);
        if self.tables.len() >= MOST_TABLES {
            self.tables.clear();
        }
        let make = || (program.clone(), Arc::new(Table::new(program, frame, &|slot| self.places[&slot].start)));
        self.tables.entry([Arc::as_ptr(program).addr(), frame.batch]).or_insert_with(make).1.clone()
    }
}

impl<B: Backend> Store<B> for Resident<B> {
    fn read(&self, slot: Slot, [rows, columns]: [usize; 2], out: &mut Buffer<B>) {
        let values = self.values.as_deref().expect("a slot is written before it is read").clone();
        out.set(fusion::launch(Kernel::Get(self.places[&slot].start), vec![values], [1, rows, columns], 1).remove(0));
    }

    fn write(&mut self, slot: Slot, value: Matrices<B>) {
        let offset = self.place(slot, value.shape().num_elements());
        self.change(Kernel::Put(offset), Some(value));
    }
}

impl<B: Backend> Executor<B> for Resident<B> {
    fn reserve(&mut self, programs: &[&Program], frame: &Frame<'_>) {
        programs.iter().for_each(|program| self.place_all(program, frame));
        self.values = Some(Arc::new(self.take_buffer()));
    }

    fn run(&mut self, program: &Arc<Program>, frame: &Frame<'_>, peers: &dyn Peers) -> Result<()> {
        let (table, tools) = (self.table(program, frame), self.tools.clone());
        let numbers: Arc<[f32]> = table.numbers(frame).into();
        let launch = |resident: &mut Self, stages: Range<usize>| {
            if table.launches[stages.clone()].iter().any(|launch| launch.cubes > 0) {
                resident
                    .change(Kernel::Stages(Launches { table: table.clone(), stages, numbers: numbers.clone() }), None);
            }
        };
        let mut done = 0;
        for (index, stage) in program.stages.iter().enumerate() {
            // Burn's operations head their chain, so it can go before the rest of its stage.
            for operation in stage.chains.iter().flat_map(|chain| table::split(chain, frame).0) {
                launch(self, std::mem::replace(&mut done, index)..index);
                tools.run(self, operation, frame, peers)?;
            }
        }
        launch(self, done..program.stages.len());
        Ok(())
    }

    fn fits(&self, slots: &mut dyn Iterator<Item = (Slot, usize)>) -> bool {
        let needed: HashMap<Slot, usize> =
            slots.map(|(slot, size)| (slot, self.room_needed(slot, size))).filter(|own| own.1 > 0).collect();
        self.end + needed.values().sum::<usize>() <= self.limit
    }

    fn duplicate(&self) -> Box<dyn Executor<B>> {
        Box::new(self.clone())
    }
}
