//! Running layers forward, without a trainer.

use std::sync::{Arc, OnceLock};

use burn::{prelude::*, tensor::DType};

use super::differentiable::Differentiable;
use crate::{
    compute::{self, Inputs, Matrix, RandomKey, Runner, host},
    nn::{config::KppcLayerConfig, wiring::Forward},
    support::error::check_shape,
};

/// The plan of a module's forward pass. It is made by the first call, and shared with every copy of the module.
#[derive(Clone, Default)]
pub(crate) struct ForwardPlan(Arc<Plans>);

#[derive(Default)]
struct Plans {
    plain: OnceLock<Forward>,
    differentiable: OnceLock<Arc<Differentiable>>,
}

impl std::fmt::Debug for ForwardPlan {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("ForwardPlan")
    }
}

/// A forward plan with its parameters loaded, ready for any number of batches.
pub(super) struct Predictor<'a, B: Backend> {
    forward: &'a Forward,
    runner: Runner<B>,
}

impl ForwardPlan {
    /// Loads `values`, which are all tensors of the `layers` except Ψ. With `tracks`, predictions stay in the autodiff
    /// graph.
    pub(super) fn predictor<B: Backend>(
        &self,
        layers: &[KppcLayerConfig],
        values: Vec<Tensor<B, 2>>,
        (device, dtype): (&B::Device, DType),
        tracks: bool,
    ) -> Predictor<'_, B> {
        let forward = self.0.plain.get_or_init(|| Forward::new(layers.to_vec()));
        // Only the CPU's own executor has tuned convolutions.
        let convolves = layers.iter().flat_map(KppcLayerConfig::units).any(|unit| unit.convolves().is_some());
        let runner = if tracks {
            Runner::tracking(device, dtype)
        } else if convolves && compute::select::<B>(dtype).on_host() {
            Runner::new(device, dtype)
        } else {
            Runner::borrowing(device, dtype)
        };
        let mut predictor = Predictor { forward, runner };
        for (&slot, value) in forward.parameters.iter().zip(values) {
            predictor.runner.write(slot, predictor.admit(value));
        }
        predictor
    }

    /// The layers' prediction for one batch. It panics on an input of the wrong width.
    #[inline(never)]
    pub(crate) fn run<B: Backend>(
        &self,
        layers: &[KppcLayerConfig],
        values: Vec<Tensor<B, 2>>,
        input: Tensor<B, 2>,
    ) -> Tensor<B, 2> {
        let [rows, width] = input.dims();
        let device = input.device();
        let (d_input, d_output) = (layers[0].d_input(), layers[layers.len() - 1].d_output());
        if let Err(error) = check_shape("the input of `forward`", &[rows, d_input], &[rows, width]) {
            panic!("{error}");
        }
        assert!(layers[0].skip <= Some(1), "a skip from below a layer's own input needs the whole network");
        if rows == 0 {
            return Tensor::zeros([0, d_output], (&device, input.dtype()));
        }
        // A wrapped module's backward pass would call Burn's `backward` from inside another.
        let is_native = !layers.iter().any(KppcLayerConfig::wraps_module);
        if let Some(inputs) = Inputs::new(input.dtype()).filter(|_| is_native && values[0].dtype() == input.dtype()) {
            let plans = self.0.differentiable.get_or_init(|| Arc::new(Differentiable::new(layers.to_vec())));
            return plans.clone().run(inputs, values, input);
        }
        let tracks = B::ad_enabled(&device);
        let output = self.predictor(layers, values, (&device, input.dtype()), tracks).predict(input);
        output.unwrap_or_else(|error| panic!("{error}"))
    }
}

impl<B: Backend> Predictor<'_, B> {
    /// The prediction for an input that is known to fit.
    pub fn predict(&mut self, input: Tensor<B, 2>) -> crate::Result<Matrix<B>> {
        let (Forward { plan, slots, .. }, rows) = (self.forward, input.dims()[0]);
        self.runner.write(self.forward.input, self.admit(input));
        self.runner.pass(plan, slots.shapes(), rows, RandomKey::default())?;
        Ok(self.runner.get(self.forward.output))
    }

    fn admit(&self, matrix: Tensor<B, 2>) -> Matrix<B> {
        if self.runner.tracks() { matrix } else { host::detached(matrix) }
    }
}
