//! An executor that holds each slot as a tensor.

use std::sync::Arc;

use burn::prelude::*;

use super::interpreter::Interpreter;
use crate::{
    Result,
    compute::{
        Buffer, Frame, Matrix, Peers, Program, Slot,
        executor::{Executor, Store},
    },
};

#[derive(Clone)]
pub(in crate::compute) struct EagerExecutor<B: Backend> {
    slots: Vec<Buffer<B>>,
    interpreter: Interpreter<B>,
}

impl<B: Backend> EagerExecutor<B> {
    pub fn new(interpreter: Interpreter<B>) -> Self {
        Self { slots: Vec::new(), interpreter }
    }
}

impl<B: Backend> Store<B> for EagerExecutor<B> {
    fn read(&self, slot: Slot, _: [usize; 2], out: &mut Buffer<B>) {
        out.set(self.slots[slot.index()].get().clone());
    }

    fn write(&mut self, slot: Slot, value: Matrix<B>) {
        self.slots.resize_with(self.slots.len().max(slot.index() + 1), Buffer::default);
        self.slots[slot.index()].set(value);
    }

    fn release(&mut self, slot: Slot) {
        self.slots[slot.index()] = Buffer::default();
    }

    fn take(&mut self, slot: Slot, _: &Frame<'_>) -> Matrix<B> {
        std::mem::take(&mut self.slots[slot.index()]).into_tensor()
    }
}

impl<B: Backend> Executor<B> for EagerExecutor<B> {
    fn reserve(&mut self, _: &[&Program], _: &Frame<'_>) {}

    fn run(&mut self, program: &Arc<Program>, frame: &Frame<'_>, peers: &dyn Peers) -> Result<()> {
        let interpreter = self.interpreter.clone();
        for chain in program.chains() {
            for operation in &chain.operations {
                interpreter.run(self, operation, frame, peers)?;
            }
            for slot in &chain.private {
                self.slots[slot.index()] = Buffer::default();
            }
        }
        Ok(())
    }

    fn duplicate(&self) -> Box<dyn Executor<B>> {
        Box::new(self.clone())
    }
}
