//! The time of a generation of either scheme, beside PyTorch and as the population grows.

mod common;

use backburn::{
    DefaultBackend,
    gan::{CoevolutionConfig, EvolutionConfig, Member, MlpConfig, Population},
};
use burn::{backend::Autodiff, prelude::*, tensor::Distribution};
use common::{Contender, peer::script, race};

type B = Autodiff<DefaultBackend>;

fn ours(size: u64) -> Contender {
    let device = Default::default();
    let mlp = |input: usize, output: usize, seed: u64| {
        MlpConfig::new(vec![input, 128, 128, 128, output]).with_seed(seed).init::<B>(&device).unwrap()
    };
    let population = Population::new((1..=size).map(|seed| Member::new(mlp(16, 2, seed)).unwrap()).collect()).unwrap();
    let mut config = EvolutionConfig::new();
    (config.generator_optimizer.rate, config.discriminator_optimizer.rate) = (1e-5, 1e-5);
    let mut evolution = config.init(population, mlp(2, 1, 0)).unwrap();
    let real = [(); 2].map(|()| Tensor::random([128, 2], Distribution::Normal(0.0, 1.0), &device));
    Contender::new(format!("backburn, population {size}"), move || {
        drop(evolution.generation(real[0].clone(), &real[1..]).unwrap())
    })
}

fn torch() {
    for size in [1, 4] {
        let arguments = [size.to_string(), rayon::current_num_threads().to_string()];
        let peer = |name: &str, environment: &[(&str, &str)]| script(name, "torch_egan.py", &arguments, environment);
        race(
            "a generation, 3 hidden layers of 128, batch 128",
            vec![ours(size), peer("PyTorch", &[]), peer("PyTorch, bound threads", &[("OMP_PROC_BIND", "true")])],
        );
    }
}

/// The sizes of a member and of the discriminator, which has a logit more than there are members.
fn coevolution_of(member: &[usize], discriminator: &[usize]) {
    let (device, size) = (Default::default(), discriminator[discriminator.len() - 1] - 1);
    let mlp =
        |sizes: &[usize], seed: usize| MlpConfig::new(sizes.into()).with_seed(seed as u64).init::<B>(&device).unwrap();
    let population = Population::new((1..=size).map(|seed| Member::new(mlp(member, seed)).unwrap()).collect()).unwrap();
    let mut config = CoevolutionConfig::new().with_batch_size(512);
    (config.generator_optimizer.rate, config.discriminator_optimizer.rate) = (1e-5, 1e-5);
    let mut run = config.init(population, vec![mlp(discriminator, 0)]).unwrap();
    let real = Tensor::<_, 2>::random([512, 2], Distribution::Normal(0.0, 1.0), &device);
    let backburn = Contender::new("backburn", move || drop(run.generation(real.clone(), None, 1, 2).unwrap()));

    let arguments = [format!("{member:?}"), format!("{discriminator:?}"), rayon::current_num_threads().to_string()];
    let peer = |name: &str, environment: &[(&str, &str)]| script(name, "torch_coevolution.py", &arguments, environment);
    race(
        &format!("a generation of {size} members of {member:?} against {discriminator:?}, batch 512"),
        vec![backburn, peer("PyTorch", &[]), peer("PyTorch, bound threads", &[("OMP_PROC_BIND", "true")])],
    );
}

fn coevolution() {
    coevolution_of(&[2, 16, 16, 2], &[2, 64, 64, 64, 33]);
    coevolution_of(&[2, 64, 64, 64, 2], &[2, 128, 128, 128, 33]);
}

fn growth() {
    race("a generation, as the population grows", [1, 4, 16, 32].map(ours).into());
}

fn main() {
    common::run(&[("coevolution", coevolution), ("torch", torch), ("growth", growth)]);
}
