//! Convolutional networks: the built-in DCGAN, and users' modules.

use backburn::{
    OptimizerConfig, OptimizerKind,
    gan::{
        AdversarialLoss, DcganConfig, DcganGenerator, Discriminator, EvolutionConfig, Generator, Member, Population,
        Selection, flatten, load_flat,
    },
};
use burn::{
    module::{ModuleVisitor, Param},
    nn::{
        BatchNorm, BatchNormConfig, Dropout, DropoutConfig,
        conv::{Conv2d, Conv2dConfig, ConvTranspose2d, ConvTranspose2dConfig},
    },
    prelude::*,
};

use crate::{
    B, I,
    coevolution::by_sgd,
    common::{uniform, values},
};

/// Each tensor's size, and whether it learns.
fn tensors(module: &impl Module<B>) -> Vec<(usize, bool)> {
    struct List(Vec<(usize, bool)>);
    impl ModuleVisitor<B> for List {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
            self.0.push((param.shape().num_elements(), param.is_require_grad()));
        }
    }
    let mut list = List(Vec::new());
    module.visit(&mut list);
    list.0
}

#[test]
fn a_dcgan_descends_the_slope_that_finite_differences_find() {
    let _turn = crate::turn();
    let (config, device) = (DcganConfig::new([2, 16, 16]).with_width(3).with_d_noise(4), Default::default());
    let settings = EvolutionConfig::new().with_selection(Selection::None);
    let settings = settings.with_generator_optimizer(OptimizerConfig::new(OptimizerKind::Sgd, 1.0));
    let child = |genome: Tensor<B, 1>| {
        let mut generator: DcganGenerator<B> = config.generator(&device).unwrap();
        load_flat(&mut generator, genome).unwrap();
        let population = Population::new(vec![Member::new(generator).unwrap()]).unwrap();
        let mut evolution = settings.init(population, config.discriminator(1, &device).unwrap()).unwrap();
        evolution.vary(uniform([6, 4], 0)).unwrap().remove(0)
    };
    let generator = config.generator::<B>(&device).unwrap();
    // Large enough for the `tanh` to bend.
    let (genome, mut start) = (flatten(&generator) * 5.0, 0);
    let gradient = genome.clone() - flatten(&child(genome.clone()).member());
    for (size, learns) in tensors(&generator) {
        let (part, step) = (gradient.clone().narrow(0, start, size), 5e-4);
        let norm = values(part.clone().square().sum().sqrt())[0];
        assert!(norm > 1e-4, "the tensor at {start} has not moved");
        // Along the gradient, and across it.
        let direction = part.clone() / norm + uniform([size], 1) / (size as f64).sqrt();
        let shift = genome.zeros_like().slice_assign(start..start + size, direction.clone() * step);
        let [up, down] = [genome.clone() + shift.clone(), genome.clone() - shift].map(|at| child(at).lineage().loss);
        let (expected, found) =
            (if learns { values((part * direction).sum())[0] } else { 0.0 }, (up - down) / (2.0 * step));
        assert!((found - expected).abs() < 0.05 * norm + 2e-4, "at {start}: {found}, not {expected}");
        start += size;
    }
}

/// Its samples are `1 × 2 × 2`.
#[derive(Module, Debug)]
struct Painter<B: Backend> {
    up: ConvTranspose2d<B>,
    norm: BatchNorm<B>,
    dropout: Dropout,
}

impl<B: Backend> Generator<B, 4> for Painter<B> {
    fn d_noise(&self) -> usize {
        3
    }

    fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, 4> {
        self.dropout.forward(self.norm.forward(self.up.forward(noise.reshape([-1, 3, 1, 1]))))
    }
}

#[derive(Module, Debug)]
struct Viewer<B: Backend> {
    down: Conv2d<B>,
    dropout: Dropout,
}

impl<B: Backend> Discriminator<B, 4> for Viewer<B> {
    fn discriminate(&self, samples: Tensor<B, 4>) -> Tensor<B, 2> {
        self.down.forward(self.dropout.forward(samples)).flatten(1, 3)
    }
}

#[test]
fn all_passes_of_a_generation_see_the_same_dropout_masks() {
    let _turn = crate::turn();
    // The mean logit is linear in the viewer's weights w, and in the norm's γ and β together. So it equals both w · ∇w and
    // γ ∇γ + β ∇β, if the three passes have the same masks.
    let agrees = |seed: u64| {
        let (device, dropout) = (Default::default(), DropoutConfig::new(0.5).init());
        let up = ConvTranspose2dConfig::new([3, 1], [2, 2]).init(&device);
        let painter = Painter::<B> { up, norm: BatchNormConfig::new(1).init(&device), dropout: dropout.clone() };
        let mut viewer =
            Viewer::<B> { down: Conv2dConfig::new([1, 1], [2, 2]).with_bias(false).init(&device), dropout };
        // Small enough for the hinge to stay linear.
        let weights = uniform::<B, 1>([4], 0) * 0.05;
        load_flat(&mut viewer, weights.clone()).unwrap();
        let population = Population::new(vec![Member::new(painter).unwrap()]).unwrap();
        let mut run =
            by_sgd(8).with_loss(AdversarialLoss::Hinge).with_seed(seed).init(population, vec![viewer]).unwrap();
        let mean_logit =
            -run.generation(Tensor::<I, 4>::zeros([8, 1, 2, 2], &device), None, 0, 1).unwrap().generator_loss;

        let moved = weights.clone() - flatten(&run.discriminator::<Viewer<B>>(0).unwrap());
        let norm = run.population().member(0).unwrap().to_module::<Painter<B>>().unwrap().norm;
        assert_ne!(values(norm.running_var.value_sync()), [1.0]);
        let found = [values((moved * weights).sum())[0], values(norm.gamma.val())[0] - 1.0];
        mean_logit.abs() > 1e-4 && found.iter().all(|step| (step / 0.5 - mean_logit).abs() < 1e-6)
    };
    assert!((0..3).all(agrees));
}
