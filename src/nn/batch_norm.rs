//! Burn's batch norm as one operation on the tuned kernels.

use std::ops::{Deref, DerefMut};

use burn::{
    module::{
        AutodiffModule, Content, DisplaySettings, HasAutodiffModule, ModuleDisplay, ModuleDisplayDefault, ModuleMapper,
        ModuleVisitor,
    },
    nn,
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use crate::{
    compute::{self, BatchStatistics, Inputs, NormShape, host},
    support::config::config,
};

config! {
    /// Burn's `BatchNormConfig`, for this crate's [`BatchNorm`].
    #[derive(Debug)]
    pub struct BatchNormConfig {
        /// The number of channels.
        pub num_features: usize,
    } defaults {
        /// Added to the variance.
        pub epsilon: f64 = 1e-5,
        /// The weight of each new batch in the running statistics.
        pub momentum: f64 = 0.1,
    }
}

impl BatchNormConfig {
    /// Creates the module.
    pub fn init<B: Backend>(&self, device: &B::Device) -> BatchNorm<B> {
        let Self { num_features, epsilon, momentum } = *self;
        BatchNorm(nn::BatchNormConfig { num_features, epsilon, momentum }.init(device))
    }
}

/// Burn's `BatchNorm`, which it holds and dereferences to. It has the same fields, record and results.
///
/// Burn composes the norm from some thirty passes over the images, forward and backward. On a CPU backend, this takes
/// four. On other backends it runs Burn's.
#[derive(Clone, Debug)]
pub struct BatchNorm<B: Backend>(pub nn::BatchNorm<B>);

impl<B: Backend> BatchNorm<B> {
    /// Normalises each channel: by the batch's statistics on an autodiff backend, and else by the running ones.
    ///
    /// # Shapes
    /// `[batch, channels, …]` to the same.
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        let (dims, [channels]) = (input.dims(), self.gamma.dims());
        let pixels: usize = dims.iter().skip(2).product();
        let is_tuned = input.dtype() == self.gamma.dtype() && compute::select::<B>(input.dtype()).on_host();
        // The kernels take a channel of a sample at a time, which single values do not repay.
        if !is_tuned || pixels <= 1 || dims[0] == 0 || dims[1] != channels {
            return self.0.forward(input);
        }
        let shape = NormShape { channels, pixels, groups: channels, epsilon: self.epsilon };
        let (x, gain, bias) = (host::read(&input), host::read(&self.gamma.val()), host::read(&self.beta.val()));
        let Some(mut inputs) = Inputs::new(input.dtype()) else {
            let [mean, variance] = [&self.running_mean, &self.running_var].map(|state| host::into_vec(state.value()));
            return host::from_floats(BatchStatistics { shape, mean, variance }.normalize(&x, &gain, &bias), dims);
        };

        let statistics = BatchStatistics::measure(shape, &x);
        for (state, measured) in [(&self.running_mean, &statistics.mean), (&self.running_var, &statistics.variance)] {
            let mut running = host::into_vec(state.value_sync());
            for (running, measured) in running.iter_mut().zip(measured) {
                *running = *running * (1.0 - self.momentum) as f32 + measured * self.momentum as f32;
            }
            state.update(host::from_vec(running, [channels], &input.device()));
        }
        let output = host::from_floats(statistics.normalize(&x, &gain, &bias), dims);
        inputs.push(input);
        inputs.push(self.gamma.val());
        inputs.push(self.beta.val());
        let is_tracked = inputs.is_tracked.clone();
        inputs.attach(output, move |error| {
            let [by_input, by_gain, by_bias] = statistics.backward(&x, &gain, &host::read(&error));
            let vector = |values| host::from_floats::<B, 1>(values, [channels]).into_primitive();
            let gradients =
                [host::from_floats::<B, D>(by_input, dims).into_primitive(), vector(by_gain), vector(by_bias)];
            let wanted = gradients.into_iter().zip(is_tracked).filter(|&(_, is_tracked)| is_tracked);
            wanted.map(|(gradient, _)| gradient.tensor()).collect()
        })
    }
}

impl<B: Backend> Deref for BatchNorm<B> {
    type Target = nn::BatchNorm<B>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<B: Backend> DerefMut for BatchNorm<B> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<B: Backend> From<nn::BatchNorm<B>> for BatchNorm<B> {
    fn from(norm: nn::BatchNorm<B>) -> Self {
        Self(norm)
    }
}

/// This is written out because Burn's derive would add a level to the record and to the parameters' paths.
impl<B: Backend> Module<B> for BatchNorm<B> {
    type Record = nn::BatchNormRecord<B>;

    fn collect_devices(&self, devices: Vec<B::Device>) -> Vec<B::Device> {
        self.0.collect_devices(devices)
    }

    fn fork(self, device: &B::Device) -> Self {
        Self(self.0.fork(device))
    }

    fn to_device(self, device: &B::Device) -> Self {
        Self(self.0.to_device(device))
    }

    fn visit<V: ModuleVisitor<B>>(&self, visitor: &mut V) {
        self.0.visit(visitor);
    }

    fn map<M: ModuleMapper<B>>(self, mapper: &mut M) -> Self {
        Self(self.0.map(mapper))
    }

    fn load_record(self, record: Self::Record) -> Self {
        Self(self.0.load_record(record))
    }

    fn into_record(self) -> Self::Record {
        self.0.into_record()
    }
}

impl<B: AutodiffBackend> AutodiffModule<B> for BatchNorm<B> {
    type InnerModule = BatchNorm<B::InnerBackend>;

    fn valid(&self) -> Self::InnerModule {
        BatchNorm(self.0.valid())
    }

    fn from_inner(module: Self::InnerModule) -> Self {
        Self(AutodiffModule::from_inner(module.0))
    }
}

impl<B: AutodiffBackend> HasAutodiffModule<B> for BatchNorm<B::InnerBackend> {
    type TrainModule = BatchNorm<B>;
}

impl<B: Backend> ModuleDisplayDefault for BatchNorm<B> {
    fn content(&self, content: Content) -> Option<Content> {
        self.0.content(content)
    }

    fn num_params(&self) -> usize {
        Module::num_params(self)
    }
}

impl<B: Backend> ModuleDisplay for BatchNorm<B> {
    fn format(&self, settings: DisplaySettings) -> String {
        self.0.format(settings)
    }
}

impl<B: Backend> std::fmt::Display for BatchNorm<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}
