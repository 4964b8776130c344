//! Running layers forward, without a trainer.

use burn::{prelude::*, tensor::DType};

use crate::{
    cluster::{Cluster, Shard},
    compute::Threads,
    compute::{self, Arena, Buffer, Frame, Matrices, host},
    nn::{config::KppcLayerConfig, wiring::Forward},
    support::error::check_shape,
};

/// A layer's configuration, and all its tensors but Ψ.
pub(super) type Applied<B> = (KppcLayerConfig, Vec<Tensor<B, 2>>);

/// Layers that are ready for any number of batches.
pub(super) struct Predictor<B: Backend> {
    forward: Forward,
    arena: Arena<B>,
    /// Whether predictions stay in the autodiff graph.
    tracks: bool,
    uses_pool: bool,
}

impl<B: Backend> Predictor<B> {
    pub fn new(layers: Vec<Applied<B>>, (device, dtype): (&B::Device, DType), tracks: bool) -> Self {
        let forward = Forward::new(layers.iter().map(|layer| layer.0.clone()).collect());
        // Only the CPU's own executor has tuned convolutions.
        let convolves = layers.iter().flat_map(|layer| layer.0.units()).any(|unit| unit.convolves().is_some());
        let arena = match tracks {
            true => Arena::tracking(device, dtype),
            false if convolves && compute::select::<B>(dtype).on_host() => Arena::new(device, dtype),
            false => Arena::borrowing(device, dtype),
        };
        // Burn's autodiff can deadlock inside the thread pool.
        let uses_pool = !tracks && !layers.iter().any(|layer| layer.0.wraps_module());
        let mut predictor = Self { forward, arena, tracks, uses_pool };
        for (index, value) in layers.into_iter().flat_map(|layer| layer.1).enumerate() {
            predictor.arena.write(predictor.forward.parameters[index], predictor.lift(value));
        }
        predictor
    }

    /// For an input that is known to fit.
    pub fn predict(&mut self, input: Tensor<B, 2>) -> Matrices<B> {
        let frame = Frame { tracks: self.tracks, ..Frame::bare(self.forward.slots.shapes(), input.dims()[0]) };
        self.arena.write(self.forward.input, self.lift(input));
        let alone = Shard { cluster: &Cluster::alone(), rows: None };
        let threads = Threads::new::<B>(self.arena.dtype(), !self.uses_pool);
        let outcome = threads.run(|| self.arena.run(&self.forward.plan.program, &frame, &alone));
        outcome.expect("a forward pass asks no other rank");
        let mut output = Buffer::default();
        self.arena.read(self.forward.output, &mut output);
        output.into_tensor()
    }

    fn lift(&self, matrix: Tensor<B, 2>) -> Matrices<B> {
        if self.tracks { matrix.unsqueeze() } else { host::lift(matrix) }
    }
}

#[inline(never)]
pub(super) fn forward<B: Backend>(layers: Vec<Applied<B>>, input: Tensor<B, 2>) -> Tensor<B, 2> {
    let ([rows, width], device) = (input.dims(), input.device());
    let (d_input, d_output) = (layers[0].0.d_input, layers[layers.len() - 1].0.d_output);
    if let Err(error) = check_shape("the input of `forward`", &[rows, d_input], &[rows, width]) {
        panic!("{error}");
    }
    assert!(layers[0].0.skip <= Some(1), "a skip from below a layer's own input needs the whole network");
    if rows == 0 {
        return Tensor::zeros([0, d_output], (&device, input.dtype()));
    }
    let tracks = B::ad_enabled(&device);
    let output = Predictor::new(layers, (&device, input.dtype()), tracks).predict(input);
    if tracks { output.reshape([rows, d_output]) } else { host::lower(output) }
}
