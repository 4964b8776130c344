//! Running one operation on tensors.

use burn::{
    prelude::*,
    tensor::{DType, activation::softmax},
};

use super::{images, transform};
use crate::{
    Result,
    compute::{
        Activated, Buffer, Frame, Kernels, Matrix, Moments, Onto, Operand, Operation, Peers, Product,
        ScaledConvolution, Slot, Term,
        executor::{self, Store},
        kernels::scale,
    },
};

/// Runs operations on the tensors of any store. The GPU executor uses it for what its own kernel lacks.
#[derive(Clone)]
pub(in crate::compute) struct Interpreter<B: Backend> {
    pub kernels: &'static dyn Kernels<B>,
    pub device: B::Device,
    pub dtype: DType,
}

impl<B: Backend> Interpreter<B> {
    pub fn zeros(&self, dims: [usize; 2]) -> Matrix<B> {
        Tensor::zeros(dims, (&self.device, self.dtype))
    }

    pub fn run(
        &self,
        store: &mut dyn Store<B>,
        operation: &Operation,
        frame: &Frame<'_>,
        peers: &dyn Peers,
    ) -> Result<()> {
        match *operation {
            Operation::Product { out, left, right, scale, onto } => {
                let [left_values, right_values] = [left, right].map(|factor| store.get(factor.slot, frame));
                let row = onto.row().map(|row| store.get(row, frame));
                let mut product = Product::new(
                    Operand { tensor: &left_values, transposed: left.transposed },
                    Operand { tensor: &right_values, transposed: right.transposed },
                );
                let mut result = Buffer::default();
                if let Some(row) = &row {
                    product = product.onto(Onto::Row(row));
                } else if onto == Onto::Itself {
                    result.set(store.take(out, frame));
                    product = product.onto(Onto::Itself);
                }
                self.kernels.product(&mut result, product.scaled(frame.value(scale)));
                store.write(out, result.into_tensor());
            }
            Operation::Sum { out, ref terms } => self.sum(store, out, terms, frame),
            Operation::Activate { z, f, value, slope, change } => {
                let z = store.get(z, frame);
                let mut activated = Activated::default();
                if let Some(slope) = slope {
                    self.kernels.activate(&mut activated, f, &z);
                    store.write(slope, activated.slope.into_tensor());
                } else {
                    self.kernels.apply(&mut activated.value, f.function, &z);
                }
                if let Some(change) = change {
                    let before = store.take(value, frame);
                    store.write(change, activated.value.get().clone() - before);
                }
                store.write(value, activated.value.into_tensor());
            }
            Operation::Softmax { out, logits } => store.write(out, softmax(store.get(logits, frame), 1)),
            Operation::SumRows { out, source, scale } => {
                let [columns, width] = [out, source].map(|slot| frame.dims(slot)[1]);
                let mut sums = Buffer::default();
                self.kernels.sum_rows(&mut sums, frame.value(scale), &store.get(source, frame));
                if columns < width {
                    sums.update(|sums| sums.reshape([columns, width / columns]).sum_dim(1).reshape([1, columns]));
                }
                store.write(out, sums.into_tensor());
            }
            Operation::Descend { parameter, gradient, moments: moment_slots, descent } => {
                let mut take = |slot: Slot| Buffer::from(store.take(slot, frame));
                let mut value = take(parameter);
                let [first, second] = moment_slots.map(|slots| slots.map(take)).unwrap_or_default();
                let mut moments = Moments { first, second };
                let descent = &frame.descents[descent as usize];
                self.kernels.descend(&mut value, &mut moments, &store.get(gradient, frame), descent);
                store.write(parameter, value.into_tensor());
                if let Some([first, second]) = moment_slots {
                    store.write(first, moments.first.into_tensor());
                    store.write(second, moments.second.into_tensor());
                }
            }
            Operation::Convolve { out, ref how } => self.convolve(store, out, how, frame),
            Operation::Transform { ref how, ref inputs, ref outputs } => {
                let inputs: Vec<_> = inputs.iter().map(|&slot| store.get(slot, frame)).collect();
                for (&out, result) in outputs.iter().zip(transform::run(self.kernels, how, &inputs, &frame.draw)) {
                    store.write(out, result.reshape(frame.dims(out)));
                }
            }
            Operation::Call { .. } => executor::call(store, operation, frame)?,
            Operation::Average(ref slots) => {
                let mut means: Vec<_> = slots.iter().map(|&slot| store.get(slot, frame)).collect();
                executor::average(means.iter_mut().collect(), peers)?;
                for (&slot, mean) in slots.iter().zip(means) {
                    store.write(slot, mean);
                }
            }
        }
        Ok(())
    }

    fn sum(&self, store: &mut dyn Store<B>, out: Slot, terms: &[Term], frame: &Frame<'_>) {
        // The last term that reads the output takes it out of the store, so that the backend can add in place.
        let gates_by_output = terms.iter().any(|term| term.gate == Some(out));
        let last_use = if gates_by_output { None } else { terms.iter().rposition(|term| term.slot == out) };
        let mut sum = Buffer::default();
        for (index, term) in terms.iter().enumerate() {
            let mut value = if last_use == Some(index) { store.take(out, frame) } else { store.get(term.slot, frame) };
            if let Some(gate) = term.gate {
                value = value * store.get(gate, frame);
            }
            if index == 0 {
                sum.set(scale(value, frame.value(term.scale)));
            } else {
                self.kernels.add(&mut sum, frame.value(term.scale), &value);
            }
        }
        // Burn 0.21's fusion panics on a reduction of a constant that it makes itself.
        let zeros = || Tensor::from_data(TensorData::zeros::<f32, _>(frame.dims(out)), (&self.device, self.dtype));
        store.write(out, sum.take().unwrap_or_else(zeros));
    }

    fn convolve(&self, store: &mut dyn Store<B>, out: Slot, convolution: &ScaledConvolution, frame: &Frame<'_>) {
        let operands = convolution.operands.map(|slot| store.get(slot, frame));
        let (factor, bias) = (frame.value(convolution.scale), convolution.bias.map(|bias| store.get(bias, frame)));
        let result = self.kernels.convolve(convolution, factor, &operands, bias.as_ref()).unwrap_or_else(|| {
            let result = scale(images::convolve(convolution.pass, &convolution.shape, operands), factor);
            images::add_bias(result, bias).reshape(frame.dims(out))
        });
        store.write(out, result);
    }
}
