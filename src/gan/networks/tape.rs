//! The hand-written passes of an [`Mlp`](super::Mlp).

use burn::prelude::*;

use crate::compute::{Activated, Activation, Buffer, Kernels, Matrices, Nonlinearity, Onto, Operand, Product};

/// A forward pass of a perceptron, which can be run backward any number of times.
pub(in crate::gan) struct Tape<B: Backend> {
    kernels: &'static dyn Kernels<B>,
    /// The weight and the bias of each layer in turn.
    values: Vec<Matrices<B>>,
    input: Matrices<B>,
    /// The value and the slope of each hidden activation.
    hidden: Vec<Activated<B>>,
    pub output: Matrices<B>,
}

impl<B: Backend> Tape<B> {
    pub fn new(
        kernels: &'static dyn Kernels<B>,
        function: Activation,
        values: Vec<Matrices<B>>,
        input: Matrices<B>,
    ) -> Self {
        let mut hidden: Vec<Activated<B>> = Vec::new();
        let mut z = Buffer::default();
        for layer in values.chunks(2) {
            if let Some(z) = z.peek() {
                let mut activated = Activated::default();
                kernels.activate(&mut activated, Nonlinearity { function, derivative: function }, z);
                hidden.push(activated);
            }
            let below = hidden.last().map_or(&input, |activated| activated.value.get());
            kernels
                .product(&mut z, Product::new(Operand::of(below), Operand::of(&layer[0])).onto(Onto::Row(&layer[1])));
        }
        Self { kernels, values, input, hidden, output: z.get().clone() }
    }

    /// Sends `gradient` down from the output. `on_layer` sees each layer's input and output gradient. If `to_input` is
    /// set, the result is the gradient by the input.
    fn send_back(
        &self,
        gradient: Matrices<B>,
        to_input: bool,
        mut on_layer: impl FnMut(&Matrices<B>, &Matrices<B>),
    ) -> Buffer<B> {
        let mut above = Buffer::from(gradient);
        let mut below = Buffer::default();
        for layer in (0..=self.hidden.len()).rev() {
            let activated = layer.checked_sub(1).map(|below| &self.hidden[below]);
            on_layer(activated.map_or(&self.input, |activated| activated.value.get()), above.get());
            if activated.is_some() || to_input {
                self.kernels.product(
                    &mut below,
                    Product::new(Operand::of(above.get()), Operand::transposed(&self.values[2 * layer])),
                );
                if let Some(activated) = activated {
                    self.kernels.multiply(&mut below, activated.slope.get());
                }
                std::mem::swap(&mut above, &mut below);
            }
        }
        above
    }

    /// Turns the gradient of a loss by the output into that by the input.
    pub fn input_gradient(&self, gradient: Matrices<B>) -> Matrices<B> {
        self.send_back(gradient, true, |_, _| {}).get().clone()
    }

    /// Turns the gradient of a loss by the output into those by the parameters.
    pub fn value_gradients(&self, gradient: Matrices<B>) -> Vec<Buffer<B>> {
        let mut gradients = Vec::new();
        self.send_back(gradient, false, |input, gradient| {
            let (mut weight, mut bias) = (Buffer::default(), Buffer::default());
            self.kernels.product(&mut weight, Product::new(Operand::transposed(input), Operand::of(gradient)));
            self.kernels.sum_rows(&mut bias, 1.0, gradient);
            gradients.extend([bias, weight]);
        });
        gradients.reverse();
        gradients
    }
}
