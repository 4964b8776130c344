//! Our side of a training benchmark.

use backburn::{
    Activation, DefaultBackend as B, OptimizerConfig, OptimizerKind,
    pc::{
        Convolution, Cuts, DirectFeedback, InferenceConfig, KppcLayerConfig, KppcNetworkConfig, Method, NetworkBuilder,
        Output, Trainer,
    },
};
use burn::{prelude::*, tensor::Distribution};

use super::Contender;

/// An image network, by its name in `benches/peers/torch_images.py`.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Model {
    Vgg5,
    Resnet18,
    Resnet56,
    Separable,
}

/// A network and its training step. The peers are given the same, as JSON.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Job {
    pub sizes: Vec<usize>,
    pub activation: Activation,
    pub direct: DirectFeedback,
    pub optimizer: OptimizerKind,
    pub output: Output,
    pub batch: usize,
    pub steps: usize,
    /// The channels of 3×3 convolutions with 2×2 max pooling, which come before `sizes`, on `image`.
    pub convolutions: Vec<usize>,
    pub image: [usize; 3],
    pub residual: bool,
    /// Takes the place of the layers above, on `image`, with `width` channels in its first convolution.
    pub model: Option<Model>,
    pub width: usize,
    /// Takes the place of the model's own cuts.
    pub cuts: Option<Cuts>,
}

impl Job {
    /// GELU and AdamW at batch 128, between 784 inputs and 10 classes.
    pub fn gated(hidden: &[usize]) -> Self {
        Self {
            sizes: [&[784], hidden, &[10]].concat(),
            activation: Activation::Gelu,
            direct: DirectFeedback::Gated,
            optimizer: OptimizerKind::AdamW,
            output: Output::CrossEntropy,
            batch: 128,
            steps: 1,
            convolutions: Vec::new(),
            image: [1, 28, 28],
            residual: false,
            model: None,
            width: 0,
            cuts: None,
        }
    }

    pub fn primed(hidden: &[usize]) -> Self {
        Self { direct: DirectFeedback::Primed, ..Self::gated(hidden) }
    }

    /// `primed` on images like CIFAR-10's, with the model's own cuts and settling steps.
    pub fn images(model: Model, width: usize) -> Self {
        Self { sizes: vec![3 * 32 * 32, 10], image: [3, 32, 32], model: Some(model), width, ..Self::primed(&[]) }
            .with_default_steps()
    }

    /// The same model with these cuts, and the settling steps that go with them.
    pub fn with_cuts(&self, cuts: Cuts) -> Self {
        Self { cuts: Some(cuts), ..self.clone() }.with_default_steps()
    }

    fn with_default_steps(self) -> Self {
        Self { steps: Method::Primed.inference_for(&self.network()).steps, ..self }
    }

    /// Deepity's own network.
    pub fn plain() -> Self {
        Self {
            activation: Activation::Sigmoid,
            direct: DirectFeedback::Plain,
            optimizer: OptimizerKind::Adam,
            output: Output::Squared,
            batch: 250,
            steps: 2,
            ..Self::gated(&[512])
        }
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::to_value(self).expect("a job is plain data")
    }

    pub fn network(&self) -> KppcNetworkConfig {
        let classes = self.sizes[self.sizes.len() - 1];
        let config = match self.model {
            Some(Model::Vgg5) => KppcNetworkConfig::vgg(5, self.image, self.width, classes).unwrap(),
            Some(Model::Resnet18) => KppcNetworkConfig::resnet(18, self.image, self.width, classes).unwrap(),
            Some(Model::Resnet56) => KppcNetworkConfig::resnet(56, self.image, self.width, classes).unwrap(),
            Some(Model::Separable) => self.separable(classes),
            None => self.layers(),
        };
        let config = match &self.cuts {
            Some(cuts) => config.with_cuts(cuts.clone()).unwrap(),
            None => config,
        };
        config.with_direct(self.direct).with_output(self.output)
    }

    /// A MobileNet for small images: each block is a depthwise and a pointwise convolution, with batch norm and ReLU.
    fn separable(&self, classes: usize) -> KppcNetworkConfig {
        let mut network = NetworkBuilder::new(&self.image).conv(self.width, 3).batch_norm();
        let widths = [1, 2, 4, 4, 8, 8, 16, 16].map(|factor| factor * self.width);
        for (block, pair) in widths.windows(2).enumerate() {
            let depthwise = network.conv(pair[0], 3).groups(pair[0]).stride(1 + block % 2).batch_norm();
            network = depthwise.conv(pair[1], 1).batch_norm().join();
        }
        network.global_average_pool().dense(classes).build().unwrap().with_activation(Activation::Relu)
    }

    fn layers(&self) -> KppcNetworkConfig {
        let mut config = match self.sizes[..] {
            [d_input, width, .., d_target] if self.residual => {
                KppcNetworkConfig::residual(d_input, width, self.sizes.len() - 2, d_target).unwrap()
            }
            _ => KppcNetworkConfig::from_sizes(&self.sizes),
        };
        let mut image = self.image;
        for (index, &channels) in self.convolutions.iter().enumerate() {
            let convolution = Convolution::new(image, channels, 3).with_padding(1).with_max_pool(2);
            config.layers.insert(index, KppcLayerConfig::convolution(convolution));
            image = convolution.output();
        }
        config.with_activation(self.activation)
    }

    /// A trainer with the peers' rates, which are small so that random data cannot be memorised. On an image model, its
    /// steps have the schedule that `fit` picks.
    pub fn trainer(&self) -> Trainer<B> {
        let mut trainer = Trainer::new(self.network().init::<B>(&Default::default()).unwrap()).unwrap();
        let optimizer = OptimizerConfig::recommended(self.optimizer)
            .with_decay(if self.optimizer == OptimizerKind::AdamW { 0.1 } else { 0.0 });
        trainer
            .configure(.., |layer| {
                (layer.weights, layer.feedback) = (optimizer, optimizer);
                (layer.weights.rate, layer.feedback.rate, layer.inference_rate) = (1e-5, 1e-5, 0.03);
            })
            .unwrap();
        trainer.set_inference(InferenceConfig::new().with_steps(self.steps)).unwrap();
        if self.model.is_some() {
            trainer.set_wavefront(Some(trainer.fit_plan(self.batch).starts_with("schedule: a wavefront")));
        }
        trainer
    }

    pub fn batch(&self) -> (Tensor<B, 2>, Tensor<B, 2>) {
        let (device, classes) = (Default::default(), self.sizes[self.sizes.len() - 1]);
        let labels =
            Tensor::<B, 1>::random([self.batch], Distribution::Uniform(0.0, classes as f64 - 0.01), &device).floor();
        (
            Tensor::random([self.batch, self.network().sizes()[0]], Distribution::Normal(0.0, 1.0), &device),
            labels.one_hot(classes),
        )
    }

    /// One call of `Trainer::step` for each step, on eight batches in turn, as the peers do.
    pub fn stepping(&self, name: &str, mut trainer: Trainer<B>, portable: bool) -> Contender {
        let mut batches = (0..8).map(|_| self.batch()).collect::<Vec<_>>().into_iter().cycle();
        Contender::self_timed(name, move |count| {
            let started = std::time::Instant::now();
            let mut work =
                || batches.by_ref().take(count).for_each(|(input, target)| drop(trainer.step(input, target).unwrap()));
            if portable {
                backburn::with_portable_kernels(work)
            } else {
                work()
            }
            B::sync(&Default::default()).unwrap();
            started.elapsed().as_secs_f64()
        })
    }

    /// The same step from the public phases.
    pub fn by_hand(&self, name: &str) -> Contender {
        let (mut trainer, steps) = (self.trainer(), self.steps);
        let mut batches = (0..8).map(|_| self.batch()).collect::<Vec<_>>().into_iter().cycle();
        let mut step = move || -> backburn::Result<()> {
            let (input, target) = batches.next().expect("they go round");
            trainer.reset(..)?;
            trainer.clamp_input(input)?;
            trainer.clamp_target(target)?;
            trainer.initialize(..)?;
            trainer.compute_errors(..)?;
            trainer.direct_feedback(..)?;
            trainer.compute_errors(..)?;
            for _ in 0..steps {
                trainer.update_states(..)?;
                trainer.compute_errors(..)?;
            }
            trainer.update_weights(..)
        };
        Contender::new(name, move || step().unwrap())
    }

    /// The same network under [`Method::Sweep`].
    pub fn swept(&self, name: &str) -> Contender {
        let mut trainer = Self { direct: Method::Sweep.direct(), ..self.clone() }.trainer();
        trainer.set_inference(Method::Sweep.inference(trainer.learning().len() - 1)).unwrap();
        trainer.configure(.., |layer| layer.inference_rate = Method::Sweep.inference_rate()).unwrap();
        self.stepping(name, trainer, false)
    }

    pub fn ours(&self, name: &str) -> Contender {
        self.stepping(name, self.trainer(), false)
    }
}
