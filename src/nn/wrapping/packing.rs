//! A wrapped module's tensors packed into the three rows that a layer holds: matrices, vectors and running statistics.

use std::{convert::identity, ops::Range};

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use crate::{
    compute::{self, Matrix, host},
    nn::parameters::Template,
};

type Values<A> = Tensor<<A as AutodiffBackend>::InnerBackend, 1>;

/// The row of a layer that holds a tensor of its module.
#[derive(Clone, Copy, PartialEq)]
pub enum Row {
    /// Trainable tensors with several axes, which learn as W does.
    Weights,
    /// Trainable vectors, which learn as b does.
    Biases,
    Statistics,
}

/// A module's template, and where each of its tensors lies in the layer.
pub struct Packing<A: AutodiffBackend, M> {
    pub template: Template<A, M>,
    /// The row of each tensor. A frozen one has none, and keeps the template's values.
    rows: Vec<Option<Row>>,
}

impl<A: AutodiffBackend, M: AutodiffModule<A>> Packing<A, M> {
    pub fn new(module: &M) -> Self {
        let template = Template::new(module);
        let statistics = template.find_statistics();
        let rows = template.parameters().iter().enumerate().map(|(index, info)| match info.trainable {
            true if info.shape.len() == 1 => Some(Row::Biases),
            true => Some(Row::Weights),
            false => statistics.contains(&index).then_some(Row::Statistics),
        });
        Self { rows: rows.collect(), template }
    }

    pub fn has(&self, row: Row) -> bool {
        self.rows.contains(&Some(row))
    }

    /// The three rows as they were when the module was wrapped.
    pub fn first_values(&self) -> [Vec<f64>; 3] {
        [Row::Weights, Row::Biases, Row::Statistics]
            .map(|row| self.select(self.template.values(), Some(row)).into_iter().flat_map(compute::to_f64s).collect())
    }

    /// Checkpoints do not hold frozen parameters, so they hold this checksum of them.
    pub fn frozen_checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for values in self.select(self.template.values(), None) {
            hasher.update(values.into_data().convert::<f32>().as_bytes());
        }
        hasher.finalize()
    }

    /// Each tensor's values, from the row of weights followed by those of the other rows that exist.
    pub fn unpack(&self, rows: &[Matrix<A::InnerBackend>]) -> Vec<Values<A>> {
        self.unpack_by(rows, host::cut, identity)
    }

    /// [`unpack`](Self::unpack) within the autodiff graph of the rows.
    pub fn unpack_tracked(&self, rows: &[Matrix<A>]) -> Vec<Tensor<A, 1>> {
        self.unpack_by(rows, |row, part| row.clone().slice(s![.., part]).reshape([-1]), Tensor::from_inner)
    }

    /// The gradients of the weights and of the biases, each as a row if the module has such parameters.
    pub fn gradients(&self, module: &M, mut found: A::Gradients) -> [Option<Matrix<A::InnerBackend>>; 2] {
        let gradients = self.template.gradients(module, &mut found).into_iter().zip(self.template.values());
        let gradients: Vec<_> =
            gradients.map(|(gradient, like)| gradient.unwrap_or_else(|| like.zeros_like())).collect();
        [Row::Weights, Row::Biases].map(|row| self.has(row).then(|| self.pack(&gradients, row)))
    }

    /// The running statistics of a module that has run, as a row, if it has any.
    pub fn statistics(&self, module: &M) -> Option<Matrix<A::InnerBackend>> {
        self.has(Row::Statistics).then(|| self.pack(&self.template.values_of(module), Row::Statistics))
    }

    /// The entries of `values`, which has one for each tensor, that belong to this row.
    fn select(&self, values: &[Values<A>], row: Option<Row>) -> Vec<Values<A>> {
        values.iter().zip(&self.rows).filter(|(_, place)| **place == row).map(|(values, _)| values.clone()).collect()
    }

    fn pack(&self, values: &[Values<A>], row: Row) -> Matrix<A::InnerBackend> {
        let parts = self.select(values, Some(row));
        let width = parts.iter().map(|part| part.dims()[0]).sum();
        host::join(parts, [1, width])
    }

    /// `cut` takes a part of a row, and `convert` brings a frozen tensor to the rows' backend.
    fn unpack_by<B: Backend<Device = A::Device>>(
        &self,
        rows: &[Matrix<B>],
        cut: fn(&Matrix<B>, Range<usize>) -> Tensor<B, 1>,
        convert: fn(Values<A>) -> Tensor<B, 1>,
    ) -> Vec<Tensor<B, 1>> {
        let mut starts = [0; 3];
        let mut values = Vec::with_capacity(self.rows.len());
        for (row, first) in self.rows.iter().zip(self.template.values()) {
            let index = match row {
                Some(Row::Weights) => 0,
                Some(Row::Biases) => 1,
                Some(Row::Statistics) => 1 + usize::from(self.has(Row::Biases)),
                None => {
                    values.push(convert(first.clone().to_device(&rows[0].device())));
                    continue;
                }
            };
            let end = starts[index] + first.dims()[0];
            values.push(cut(&rows[index], starts[index]..end));
            starts[index] = end;
        }
        values
    }
}
