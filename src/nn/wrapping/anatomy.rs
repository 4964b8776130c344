//! A module's tensors as three rows: its matrices, its vectors and its running statistics.

use std::{
    convert::identity,
    ops::Range,
    sync::{Mutex, PoisonError},
};

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use crate::{
    compute::{self, Matrices, host},
    nn::parameters::{Form, Gene, express, genes, gradients, statistics, values_in},
};

pub const WEIGHTS: usize = 0;
pub const BIASES: usize = 1;
pub const STATISTICS: usize = 2;

pub struct Anatomy<A: AutodiffBackend, M> {
    template: Mutex<M>,
    genes: Vec<Gene>,
    /// The row that holds each gene. A frozen one stays with the code.
    rows: Vec<Option<usize>>,
    first: Vec<Tensor<A::InnerBackend, 1>>,
}

impl<A: AutodiffBackend, M: AutodiffModule<A>> Anatomy<A, M> {
    pub fn new(module: &M) -> Self {
        let (genes, values) = genes(module);
        let row = |(gene, is_statistic): (&Gene, bool)| match gene.trainable {
            true => Some(if gene.shape.len() == 1 { BIASES } else { WEIGHTS }),
            false => is_statistic.then_some(STATISTICS),
        };
        let rows = genes.iter().zip(statistics(module, &genes, &values)).map(row).collect();
        let template = Mutex::new(M::from_inner(module.valid()));
        Self { template, genes, rows, first: values.into_iter().map(Tensor::inner).collect() }
    }

    pub fn device(&self) -> A::Device {
        self.first.first().map(Tensor::device).unwrap_or_default()
    }

    /// Those of some values, one for each gene, that lie in a row.
    pub fn in_row<T>(&self, values: impl IntoIterator<Item = T>, row: Option<usize>) -> Vec<T> {
        values.into_iter().zip(&self.rows).filter(|own| *own.1 == row).map(|own| own.0).collect()
    }

    pub fn has(&self, row: usize) -> bool {
        self.rows.contains(&Some(row))
    }

    pub fn first_values(&self) -> [Vec<f64>; 3] {
        let row =
            |row: usize| self.in_row(self.first.clone(), Some(row)).into_iter().flat_map(compute::to_f64s).collect();
        [WEIGHTS, BIASES, STATISTICS].map(row)
    }

    pub fn frozen_checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        self.in_row(&self.first, None)
            .iter()
            .for_each(|value| hasher.update(value.to_data().convert::<f32>().as_bytes()));
        hasher.finalize()
    }

    /// Each gene's value when the module was wrapped.
    pub fn first(&self) -> &[Tensor<A::InnerBackend, 1>] {
        &self.first
    }

    /// Each gene's value, from W and then those of the other rows that exist. `cut` takes a part of a row, and `lift`
    /// brings a frozen gene to the rows' backend.
    fn spread<B: Backend<Device = A::Device>>(
        &self,
        rows: &[Matrices<B>],
        cut: fn(&Matrices<B>, Range<usize>) -> Tensor<B, 1>,
        lift: fn(Tensor<A::InnerBackend, 1>) -> Tensor<B, 1>,
    ) -> Vec<Tensor<B, 1>> {
        let mut ends = [0; 3];
        let value = |((gene, row), first): ((&Gene, &Option<usize>), &Tensor<A::InnerBackend, 1>)| {
            let Some(row) = *row else { return lift(first.clone().to_device(&rows[0].device())) };
            ends[row] += gene.size();
            cut(&rows[row - usize::from(row == STATISTICS && !self.has(BIASES))], ends[row] - gene.size()..ends[row])
        };
        self.genes.iter().zip(&self.rows).zip(&self.first).map(value).collect()
    }

    pub fn values(&self, rows: &[Matrices<A::InnerBackend>]) -> Vec<Tensor<A::InnerBackend, 1>> {
        self.spread(rows, host::cut, identity)
    }

    /// They stay in the graph of the rows.
    pub fn tracked_values(&self, rows: &[Matrices<A>]) -> Vec<Tensor<A, 1>> {
        self.spread(rows, |row, part| row.clone().slice(s![.., .., part]).reshape([-1]), Tensor::from_inner)
    }

    /// The gradients of W or of b, as a row. A module that has no such parameter has none.
    pub fn gradients(&self, module: &M, mut found: A::Gradients) -> [Option<Matrices<A::InnerBackend>>; 2] {
        let all = gradients(module, &self.genes, &mut found).into_iter().zip(&self.first);
        let all: Vec<_> = all.map(|(gradient, like)| gradient.unwrap_or_else(|| like.zeros_like())).collect();
        [WEIGHTS, BIASES].map(|row| self.join(&all, row))
    }

    fn join(&self, values: &[Tensor<A::InnerBackend, 1>], row: usize) -> Option<Matrices<A::InnerBackend>> {
        let parts = self.in_row(values.iter().cloned(), Some(row));
        let width = parts.iter().map(|part| part.dims()[0]).sum();
        self.has(row).then(|| host::join(parts, [1, 1, width]))
    }

    /// In training mode, from values outside any graph.
    pub fn lifted_form(&self, values: Vec<Tensor<A::InnerBackend, 1>>, form: Form) -> M {
        self.train_form(&values.into_iter().map(Tensor::from_inner).collect::<Vec<_>>(), form)
    }

    pub fn train_form(&self, values: &[Tensor<A, 1>], form: Form) -> M {
        express(M::from_inner(self.copy()), &self.genes, values, form)
    }

    pub fn inference_form(&self, values: &[Tensor<A::InnerBackend, 1>]) -> M::InnerModule {
        express(self.copy(), &self.genes, values, Form::Constants)
    }

    /// The running statistics of a module that has run, as a row.
    pub fn statistics(&self, module: &M) -> Option<Matrices<A::InnerBackend>> {
        self.has(STATISTICS).then(|| self.join(&values_in(&module.valid(), &self.genes), STATISTICS))?
    }

    fn copy(&self) -> M::InnerModule {
        self.template.lock().unwrap_or_else(PoisonError::into_inner).valid()
    }
}
