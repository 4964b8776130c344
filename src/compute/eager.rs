//! The executor that runs one operation at a time on tensors. On the portable kernels it defines every result.

use std::sync::Arc;

use burn::{
    prelude::*,
    tensor::{DType, activation::softmax},
};

use super::{
    Activated, Buffer, Convolving, Factor, Frame, Kernels, Matrices, Moments, Onto, Operand, Operation, Peers, Product,
    Program, Slot,
    executor::{self, Executor, Store},
    images,
    portable::scale,
    transforming,
};
use crate::Result;

#[derive(Clone)]
pub(super) struct Eager<B: Backend> {
    slots: Vec<Buffer<B>>,
    tools: Tools<B>,
}

/// What it takes to run an operation on the tensors of any store.
#[derive(Clone)]
pub(super) struct Tools<B: Backend> {
    pub kernels: &'static dyn Kernels<B>,
    pub device: B::Device,
    pub dtype: DType,
}

impl<B: Backend> Eager<B> {
    pub fn new(tools: Tools<B>) -> Self {
        Self { slots: Vec::new(), tools }
    }
}

impl<B: Backend> Store<B> for Eager<B> {
    fn read(&self, slot: Slot, _: [usize; 2], out: &mut Buffer<B>) {
        out.set(self.slots[slot.index()].get().clone());
    }

    fn write(&mut self, slot: Slot, value: Matrices<B>) {
        self.slots.resize_with(self.slots.len().max(slot.index() + 1), Buffer::default);
        self.slots[slot.index()].set(value);
    }

    fn take(&mut self, slot: Slot, _: &Frame<'_>) -> Matrices<B> {
        std::mem::take(&mut self.slots[slot.index()]).into_tensor()
    }
}

impl<B: Backend> Executor<B> for Eager<B> {
    fn reserve(&mut self, _: &[&Program], _: &Frame<'_>) {}

    fn run(&mut self, program: &Arc<Program>, frame: &Frame<'_>, peers: &dyn Peers) -> Result<()> {
        let tools = self.tools.clone();
        for chain in program.stages.iter().flat_map(|stage| &stage.chains) {
            chain.operations.iter().try_for_each(|operation| tools.run(self, operation, frame, peers))?;
            chain.private.iter().for_each(|&slot| drop(self.take(slot, frame)));
        }
        Ok(())
    }

    fn duplicate(&self) -> Box<dyn Executor<B>> {
        Box::new(self.clone())
    }
}

fn as_slot<B: Backend>(values: Matrices<B>, slot: Slot, frame: &Frame<'_>) -> Matrices<B> {
    let [rows, columns] = frame.dims(slot);
    values.reshape([1, rows, columns])
}

impl<B: Backend> Tools<B> {
    pub fn run(
        &self,
        store: &mut dyn Store<B>,
        operation: &Operation,
        frame: &Frame<'_>,
        peers: &dyn Peers,
    ) -> Result<()> {
        let get = |store: &dyn Store<B>, slot: Slot| store.get(slot, frame);
        match *operation {
            Operation::Product { out, left, right, scale, onto } => {
                let ([first, second], row) = ([left, right].map(|factor| get(store, factor.slot)), onto.row());
                let operand = |tensor, factor: Factor| Operand { tensor, transposed: factor.transposed };
                let (row, mut result) = (row.map(|row| get(store, row)), Buffer::default());
                let mut product =
                    Product::new(operand(&first, left), operand(&second, right)).scaled(frame.value(scale));
                if onto == Onto::Itself {
                    result.set(store.take(out, frame));
                    product = product.onto(Onto::Itself);
                }
                self.kernels.product(&mut result, row.iter().map(Onto::Row).fold(product, Product::onto));
                store.write(out, result.into_tensor());
            }
            Operation::Sum { out, ref terms } => {
                let mut sum = Buffer::default();
                for (index, term) in terms.iter().enumerate() {
                    // A sum that adds to its own output can do so in place.
                    let is_last_use = term.slot == out && terms[index + 1..].iter().all(|other| other.slot != out);
                    let is_gate = terms.iter().any(|other| other.gate == Some(out));
                    let value = if is_last_use && !is_gate { store.take(out, frame) } else { get(store, term.slot) };
                    let gated = term.gate.iter().fold(value, |value, &gate| value * get(store, gate));
                    match index {
                        0 => sum.set(scale(gated, frame.value(term.scale))),
                        _ => self.kernels.add(&mut sum, frame.value(term.scale), &gated),
                    }
                }
                let [rows, columns] = frame.dims(out);
                store.write(
                    out,
                    sum.take().unwrap_or_else(|| Tensor::zeros([1, rows, columns], (&self.device, self.dtype))),
                );
            }
            Operation::Activate { z, f, value, slope, change } => {
                let (z, mut activated) = (get(store, z), Activated::default());
                match slope {
                    Some(_) => self.kernels.activate(&mut activated, f, &z),
                    None => self.kernels.apply(&mut activated.value, f.function, &z),
                }
                if let Some(change) = change {
                    let before = store.take(value, frame);
                    store.write(change, activated.value.get().clone() - before);
                }
                slope.into_iter().zip(activated.slope.take()).for_each(|(slot, slope)| store.write(slot, slope));
                store.write(value, activated.value.into_tensor());
            }
            Operation::Softmax { out, logits } => store.write(out, softmax(get(store, logits), 2)),
            Operation::SumRows { out, source, scale } => {
                let ([_, columns], [_, width], mut sums) = (frame.dims(out), frame.dims(source), Buffer::default());
                self.kernels.sum_rows(&mut sums, frame.value(scale), &get(store, source));
                if columns < width {
                    sums.update(|sums| sums.reshape([1, columns, width / columns]).sum_dim(2).reshape([1, 1, columns]));
                }
                store.write(out, sums.into_tensor());
            }
            Operation::Descend { parameter, gradient, moments, descent } => {
                let mut take = |slot: Slot| Buffer::from(store.take(slot, frame));
                let (mut value, [first, second]) =
                    (take(parameter), moments.map(|slots| slots.map(take)).unwrap_or_default());
                let mut held = Moments { first, second };
                self.kernels.descend(&mut value, &mut held, &get(store, gradient), &frame.descents[descent as usize]);
                let slots = [parameter].into_iter().chain(moments.into_iter().flatten());
                slots
                    .zip([value, held.first, held.second])
                    .for_each(|(slot, value)| store.write(slot, value.into_tensor()));
            }
            Operation::Convolve { out, ref how } => self.convolve(store, out, how, frame),
            Operation::Transform { ref how, ref inputs, ref outputs } => {
                let inputs: Vec<_> = inputs.iter().map(|&slot| get(store, slot)).collect();
                let results = transforming::run(self.kernels, how, &inputs, &frame.draw);
                outputs.iter().zip(results).for_each(|(&out, result)| store.write(out, as_slot(result, out, frame)));
            }
            Operation::Call { .. } => executor::call(store, operation, frame),
            Operation::Average(ref slots) => {
                let mut means: Vec<_> = slots.iter().map(|&slot| get(store, slot)).collect();
                executor::average(means.iter_mut().collect(), peers)?;
                slots.iter().zip(means).for_each(|(&slot, mean)| store.write(slot, mean));
            }
        }
        Ok(())
    }

    fn convolve(&self, store: &mut dyn Store<B>, out: Slot, how: &Convolving, frame: &Frame<'_>) {
        let operands = how.operands.map(|slot| store.get(slot, frame));
        let result = scale(images::convolve(how.pass, &how.shape, operands), frame.value(how.scale));
        let result = images::add_bias(result, how.bias.map(|bias| store.get(bias, frame)));
        store.write(out, as_slot(result, out, frame));
    }
}
