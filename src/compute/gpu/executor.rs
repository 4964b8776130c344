//! The executor for f32 on the GPU backends. All slots lie in one buffer, so that one launch can reach any of them.

use std::{collections::HashMap, ops::Range, sync::Arc};

use burn::prelude::*;
use burn_std::id::StreamId;

use super::{
    fusion::{self, Kernel},
    stage::Launches,
    table::{self, Table},
};
use crate::{
    Result,
    compute::{
        Buffer, Frame, Matrix, Peers, Program, Slot,
        eager::Interpreter,
        executor::{Executor, Store},
    },
};

/// The cache of tables is emptied when it has this many.
const MAX_TABLES: usize = 4096;

#[derive(Clone)]
pub(in crate::compute) struct GpuExecutor<B: Backend> {
    /// The buffer of all slots, as one row. Duplicates of the executor share it until one of them writes.
    values: Option<Arc<Matrix<B>>>,
    /// The stream of the thread that made the buffer. CubeCL orders streams by allocations alone, and so knows nothing of
    /// changes in place: another thread must wait for this stream before it touches the buffer, and for its own afterwards.
    stream: StreamId,
    /// The part of the buffer that each slot has.
    places: HashMap<Slot, Range<usize>>,
    /// The end of the last slot in the buffer.
    end: usize,
    /// The most values in one buffer.
    limit: usize,
    /// The tables, by the program's address and the batch size. Holding the program keeps its address from being reused.
    tables: HashMap<[usize; 2], (Arc<Program>, Arc<Table>)>,
    interpreter: Interpreter<B>,
}

impl<B: Backend> GpuExecutor<B> {
    pub fn new(interpreter: Interpreter<B>) -> Self {
        let limit = fusion::largest_buffer::<B>(&interpreter.device) as usize / size_of::<f32>();
        Self {
            values: None,
            stream: StreamId::current(),
            places: HashMap::new(),
            end: 0,
            limit,
            tables: HashMap::new(),
            interpreter,
        }
    }

    /// Runs `work`, which reads the buffer, in order with all that the buffer's own stream does.
    fn in_order<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.stream == StreamId::current() {
            return work();
        }
        let wait = || B::sync(&self.interpreter.device).expect("the device has failed");
        self.stream.executes(wait);
        let result = work();
        wait();
        result
    }

    /// Moves the buffer to this thread's stream, if another thread has had it.
    fn adopt(&mut self) {
        if self.stream != StreamId::current() {
            let copy = |values: &Matrix<B>| Arc::new(self.copy(values.clone(), values.dims()[1]));
            self.values = self.in_order(|| self.values.as_deref().map(copy));
            self.tables.clear();
            self.stream = StreamId::current();
        }
    }

    /// A new buffer of this length that starts with the values of `old`.
    fn copy(&self, old: Matrix<B>, length: usize) -> Matrix<B> {
        fusion::launch(Kernel::Put(0), vec![self.empty(length), old], [1, length], 1).remove(0)
    }

    fn empty(&self, length: usize) -> Matrix<B> {
        Tensor::empty([1, length], (&self.interpreter.device, self.interpreter.dtype))
    }

    /// The length of the new place that a slot needs for `size` values, or 0. A slot that grows gets some to spare.
    fn new_length(&self, slot: Slot, size: usize) -> usize {
        match self.places.get(&slot) {
            Some(place) if place.len() >= size => 0,
            place => size.max(place.map_or(0, |place| place.len() * 3 / 2)).next_multiple_of(32),
        }
    }

    /// Gives a slot a place for `size` values, and returns its start. Only a slot with a row for each sample grows, and
    /// only in a new batch, so it need not keep its values.
    fn place(&mut self, slot: Slot, size: usize) -> usize {
        let length = self.new_length(slot, size);
        if length > 0 {
            self.end += length;
            if self.places.insert(slot, self.end - length..self.end).is_some() {
                self.tables.clear();
            }
        }
        self.places[&slot].start
    }

    fn place_all(&mut self, program: &Program, frame: &Frame<'_>) {
        for slot in program.all_written() {
            self.place(slot, frame.size(slot));
        }
    }

    /// Takes the buffer out, long enough for every slot and shared with no duplicate.
    fn take_buffer(&mut self) -> Matrix<B> {
        self.adopt();
        let length = self.values.as_ref().map_or(0, |values| values.dims()[1]);
        let old = match self.values.take().map(Arc::try_unwrap) {
            Some(Ok(unshared)) if length >= self.end => return unshared,
            other => other.map(|values| values.unwrap_or_else(|shared| (*shared).clone())),
        };
        let length = if length >= self.end { length } else { self.end.max(length + length / 4).min(self.limit) };
        old.map_or_else(|| self.empty(length), |old| self.copy(old, length))
    }

    /// Launches a kernel that changes the buffer in place.
    fn change(&mut self, kernel: Kernel, input: Option<Matrix<B>>) {
        let values = self.take_buffer();
        let dims = values.dims();
        self.values = fusion::launch(kernel, [values].into_iter().chain(input).collect(), dims, 1).pop().map(Arc::new);
    }

    fn table(&mut self, program: &Arc<Program>, frame: &Frame<'_>) -> Arc<Table> {
        self.adopt();
        self.place_all(program, frame);
        if self.tables.len() >= MAX_TABLES {
            self.tables.clear();
        }
        let make = || (program.clone(), Arc::new(Table::new(program, frame, &|slot| self.places[&slot].start)));
        self.tables.entry([Arc::as_ptr(program).addr(), frame.batch]).or_insert_with(make).1.clone()
    }
}

impl<B: Backend> Store<B> for GpuExecutor<B> {
    fn read(&self, slot: Slot, dims: [usize; 2], out: &mut Buffer<B>) {
        let values = self.values.as_deref().expect("a slot is written before it is read").clone();
        out.set(
            self.in_order(|| fusion::launch(Kernel::Get(self.places[&slot].start), vec![values], dims, 1).remove(0)),
        );
    }

    fn write(&mut self, slot: Slot, value: Matrix<B>) {
        let offset = self.place(slot, value.shape().num_elements());
        self.change(Kernel::Put(offset), Some(value));
    }
}

impl<B: Backend> Executor<B> for GpuExecutor<B> {
    fn reserve(&mut self, programs: &[&Program], frame: &Frame<'_>) {
        programs.iter().for_each(|program| self.place_all(program, frame));
        self.values = Some(Arc::new(self.take_buffer()));
    }

    fn run(&mut self, program: &Arc<Program>, frame: &Frame<'_>, peers: &dyn Peers) -> Result<()> {
        let table = self.table(program, frame);
        let interpreter = self.interpreter.clone();
        let numbers = Arc::new(table.numbers(frame));
        let launch = |executor: &mut Self, stages: Range<usize>| {
            if table.launches[stages.clone()].iter().any(|launches| !launches.is_empty()) {
                executor
                    .change(Kernel::Stages(Launches { table: table.clone(), stages, numbers: numbers.clone() }), None);
            }
        };
        let mut done = 0;
        for (index, stage) in program.stages.iter().enumerate() {
            // The operations that the stage kernel lacks come first in their chains, so they can run before the launch.
            for operation in stage.chains.iter().flat_map(|chain| table::split(chain, frame).0) {
                launch(self, std::mem::replace(&mut done, index)..index);
                interpreter.run(self, operation, frame, peers)?;
            }
        }
        launch(self, done..program.stages.len());
        Ok(())
    }

    fn fits(&self, slots: &mut dyn Iterator<Item = (Slot, usize)>) -> bool {
        let needed: HashMap<Slot, usize> =
            slots.map(|(slot, size)| (slot, self.new_length(slot, size))).filter(|&(_, length)| length > 0).collect();
        self.end + needed.values().sum::<usize>() <= self.limit
    }

    fn duplicate(&self) -> Box<dyn Executor<B>> {
        Box::new(self.clone())
    }
}
