//! Burn's Adam and AdamW on the tuned kernels.

use burn::{
    grad_clipping::GradientClippingConfig,
    module::AutodiffModule,
    optim::{
        self, AdaptiveMomentumState, LearningRate, SimpleOptimizer, adaptor::OptimizerAdaptor, decay::WeightDecayConfig,
    },
    prelude::*,
    tensor::backend::AutodiffBackend,
};
use serde::{Deserialize, Serialize};

use super::optimizer::{OptimizerConfig, OptimizerKind, Parameter};
use crate::compute::{self, Buffer, Moments, host};

/// The fields of Burn's two configs, which it keeps private.
#[derive(Deserialize)]
struct Fields<Decay> {
    beta_1: f32,
    beta_2: f32,
    epsilon: f32,
    weight_decay: Decay,
    amsgrad: bool,
    #[serde(default)]
    cautious_weight_decay: bool,
    grad_clipping: Option<GradientClippingConfig>,
}

impl<Decay: for<'a> Deserialize<'a>> Fields<Decay> {
    fn of(config: &impl Serialize) -> Self {
        rmp_serde::to_vec_named(config)
            .ok()
            .and_then(|bytes| rmp_serde::from_slice(&bytes).ok())
            .expect("these are Burn's fields")
    }

    /// The same optimiser in this crate's terms, at rate 1, unless it has an option that the kernel lacks.
    fn tuned(&self, kind: OptimizerKind, decay: f32) -> Option<OptimizerConfig> {
        let config = OptimizerConfig::new(kind, 1.0).with_decay(decay.into()).with_epsilon(self.epsilon.into());
        let config = config.with_beta_1(self.beta_1.into()).with_beta_2(self.beta_2.into());
        Some(config).filter(|_| !self.amsgrad && !self.cautious_weight_decay)
    }
}

/// One update in one pass, in place where nothing shares the tensors.
fn update<B: Backend, const D: usize>(
    config: &OptimizerConfig,
    rate: LearningRate,
    [tensor, gradient]: [Tensor<B, D>; 2],
    state: Option<AdaptiveMomentumState<B, D>>,
) -> (Tensor<B, D>, AdaptiveMomentumState<B, D>) {
    let (dims, size) = (tensor.dims(), tensor.shape().num_elements());
    let flat = |tensor: Tensor<B, D>| host::reshape(tensor, [1, size]);
    let mut parameter = Parameter { value: flat(tensor).into(), ..Parameter::default() };
    if let Some(state) = state {
        parameter.moments = Moments { first: flat(state.moment_1).into(), second: flat(state.moment_2).into() };
        parameter.updates = state.time as u64;
    }
    parameter.descend(compute::select(gradient.dtype()), config, rate, &flat(gradient));
    let Parameter { value, moments: Moments { first, second }, updates } = parameter;
    let shaped = |buffer: Buffer<B>| host::reshape(buffer.into_tensor(), dims);
    (shaped(value), AdaptiveMomentumState::new(updates as usize, shaped(first), shaped(second)))
}

/// Declares one of Burn's optimisers again, with its config.
macro_rules! optimizer {
    ($name:ident, $config:ident, $state:ident, $decay:ty, $penalty:expr, $($setter:ident($type:ty)),*) => {
        #[doc = concat!("Burn's `", stringify!($config), "`, for this crate's [`", stringify!($name), "`].")]
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $config(pub optim::$config);

        impl $config {
            /// Burn's defaults.
            #[allow(clippy::new_without_default)]
            pub fn new() -> Self {
                Self(optim::$config::new())
            }

            $(
                #[doc = concat!("Burn's `", stringify!($setter), "`.")]
                pub fn $setter(self, value: $type) -> Self {
                    Self(self.0.$setter(value))
                }
            )*

            /// The optimiser of single tensors, without gradient clipping.
            pub fn build(&self) -> $name {
                let fields = Fields::<$decay>::of(&self.0);
                $name { burn: self.0.build(), tuned: fields.tuned(OptimizerKind::$name, $penalty(&fields.weight_decay)) }
            }

            /// The optimiser of a module.
            pub fn init<B: AutodiffBackend, M: AutodiffModule<B>>(&self) -> OptimizerAdaptor<$name, M, B> {
                let optimizer = OptimizerAdaptor::from(self.build());
                match Fields::<$decay>::of(&self.0).grad_clipping {
                    Some(clipping) => optimizer.with_grad_clipping(clipping.init()),
                    None => optimizer,
                }
            }
        }

        impl burn::config::Config for $config {}

        impl std::fmt::Display for $config {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(formatter)
            }
        }

        #[doc = concat!("Burn's `", stringify!($name), "`, with the same record and results.")]
        ///
        /// On a CPU backend it takes one pass over a parameter, where Burn's takes more than a dozen. On other backends,
        /// and with AMSGrad or a cautious decay, it runs Burn's.
        #[derive(Clone)]
        pub struct $name {
            burn: optim::$name,
            tuned: Option<OptimizerConfig>,
        }

        impl<B: Backend> SimpleOptimizer<B> for $name {
            type State<const D: usize> = optim::$state<B, D>;

            fn step<const D: usize>(
                &self,
                rate: LearningRate,
                tensor: Tensor<B, D>,
                gradient: Tensor<B, D>,
                state: Option<Self::State<D>>,
            ) -> (Tensor<B, D>, Option<Self::State<D>>) {
                let fits = |other: &Tensor<B, D>| other.dtype() == tensor.dtype() && other.dims() == tensor.dims();
                let all_fit = fits(&gradient) && state.iter().all(|state| fits(&state.momentum.moment_1));
                match &self.tuned {
                    Some(config) if all_fit && compute::select::<B>(tensor.dtype()).on_host() => {
                        let (tensor, momentum) = update(config, rate, [tensor, gradient], state.map(|state| state.momentum));
                        (tensor, Some(optim::$state { momentum }))
                    }
                    _ => self.burn.step(rate, tensor, gradient, state),
                }
            }

            fn to_device<const D: usize>(state: Self::State<D>, device: &B::Device) -> Self::State<D> {
                <optim::$name as SimpleOptimizer<B>>::to_device(state, device)
            }
        }
    };
}

optimizer! {
    Adam, AdamConfig, AdamState, Option<WeightDecayConfig>,
    |decay: &Option<WeightDecayConfig>| decay.as_ref().map_or(0.0, |decay| decay.penalty),
    with_beta_1(f32), with_beta_2(f32), with_epsilon(f32), with_amsgrad(bool),
    with_weight_decay(Option<WeightDecayConfig>), with_grad_clipping(Option<GradientClippingConfig>)
}

optimizer! {
    AdamW, AdamWConfig, AdamWState, f32, f32::clone,
    with_beta_1(f32), with_beta_2(f32), with_epsilon(f32), with_amsgrad(bool), with_weight_decay(f32),
    with_cautious_weight_decay(bool), with_grad_clipping(Option<GradientClippingConfig>)
}
