use backburn::batch::slice_rows;
use backburn::gan::{Member, Mlp, Population, flatten, load_flat, offspring, zero_gradients};
use burn::{
    module::{AutodiffModule, list_param_ids},
    optim::{AdamConfig, GradientsParams, Optimizer},
    prelude::*,
};

use crate::{
    B, I, Normed, Pictorial,
    common::{assert_close, assert_refused, uniform, values},
    mlp, normed,
};

fn gradients(module: &Normed<B>) -> GradientsParams {
    GradientsParams::from_grads(module.forward(uniform([5, 3], 0)).square().sum().backward(), module)
}

#[test]
fn each_member_gets_the_gradient_of_its_own_rows() {
    let _turn = crate::turn();
    let (first, second) = (mlp(&[2, 5, 2], 0), normed(3, 2));
    let members = [Member::new(first.clone()), Member::new(second.clone()), Member::new(first.clone())];
    let mut population = Population::new(members.map(Result::unwrap).into()).unwrap();
    // The member drew its own lazy parameters, so the reference is built from it.
    let second: Normed<B> = population.member(1).unwrap().to_module().unwrap();
    let noise = [uniform::<B, 2>([3, 2], 1), uniform([4, 3], 2), uniform([0, 2], 3)];
    let upstream = uniform::<I, 2>([7, 2], 4);

    let parts = vec![first.forward(noise[0].clone()), second.forward(noise[1].clone())];
    let direct = Tensor::cat(parts.clone(), 0);
    let expected = (direct.clone() * Tensor::from_inner(upstream.clone())).sum().backward();
    let pool = population.pool::<2>(&noise).unwrap();
    assert_close(&values(pool.samples()), &values(direct), 1e-6, "the samples");
    assert_eq!(pool.counts(), [3, 4, 0]);
    // As when a discriminator learns from the samples first.
    (pool.samples() * uniform::<B, 2>([7, 2], 9).require_grad()).sum().backward();
    let found = pool.backward(upstream.clone(), &[3, 4, 0]).unwrap();

    let of_member = |index: usize| values(population.member(index).unwrap().gradient(&found));
    assert_close(&of_member(0), &flat_gradients(&first, &expected), 1e-5, "member 0");
    assert_close(&of_member(1), &flat_gradients(&second, &expected), 1e-5, "member 1");
    assert!(of_member(2).iter().all(|&value| value == 0.0));
    assert_eq!(population.member(1).unwrap().to_module::<Normed<B>>().unwrap().running_mean(), second.running_mean());

    assert_refused(population.pool::<2>(&noise).unwrap().backward(upstream.clone(), &[3, 4]), &["[3, 4]", "[3, 4, 0]"]);
    assert_refused(
        population.pool::<2>(&noise).unwrap().backward(upstream.narrow(0, 0, 6), &[3, 4, 0]),
        &["[6, 2]", "[7, 2]"],
    );
    assert_refused(population.pool::<2>(&noise[..2]), &["[2]", "[3]"]);
    assert_refused(population.pool::<3>(&noise), &["rank is 3"]);

    // Any Burn optimiser trains the population, and members from one founder go their own ways.
    let trained = AdamConfig::new().init().step(0.1, population.clone(), found);
    let moved = |index: usize| {
        values(flatten(trained.member(index).unwrap())) != values(flatten(population.member(index).unwrap()))
    };
    assert_eq!([0, 1, 2].map(moved), [true, true, false]);
}

#[test]
fn freeing_dropped_pools_spares_one_that_is_still_tracked() {
    let _turn = crate::turn();
    let (generator, noise) = (mlp(&[2, 3, 2], 0), [uniform::<B, 2>([4, 2], 0)]);
    let expected =
        flat_gradients(&generator, &mlp(&[2, 1], 1).forward(generator.forward(noise[0].clone())).mean().backward());
    let (mut population, discriminator) =
        (Population::new(vec![Member::new(generator).unwrap()]).unwrap(), mlp(&[2, 1], 1));
    let look = |population: &mut Population<B>| (0..16).for_each(|_| drop(population.pool::<2>(&noise).unwrap()));
    look(&mut population);
    let loss = discriminator.forward(population.pool::<2>(&noise).unwrap().into_tracked()).mean();
    look(&mut population);
    discriminator.forward(uniform([4, 2], 2)).mean().backward();
    let found = GradientsParams::from_grads(loss.backward(), &population);
    assert_close(&values(population.member(0).unwrap().gradient(&found)), &expected, 1e-6, "the gradient");
}

fn flat_gradients(
    module: &impl Module<B>,
    gradients: &<B as burn::tensor::backend::AutodiffBackend>::Gradients,
) -> Vec<f64> {
    struct Collect<'a>(&'a <B as burn::tensor::backend::AutodiffBackend>::Gradients, Vec<f64>);
    impl burn::module::ModuleVisitor<B> for Collect<'_> {
        fn visit_float<const D: usize>(&mut self, param: &burn::module::Param<Tensor<B, D>>) {
            self.1.extend(values(param.grad(self.0).unwrap_or_else(|| param.val().inner().zeros_like())));
        }
    }
    let mut collect = Collect(gradients, Vec::new());
    module.visit(&mut collect);
    collect.1
}

#[test]
fn a_population_is_a_module_of_any_rank() {
    let _turn = crate::turn();
    let build =
        |seed: u64| Population::new(vec![Member::new(Pictorial { inner: mlp(&[3, 4], seed) }).unwrap(); 2]).unwrap();
    let mut population = build(0);
    let ids = list_param_ids(&population);
    assert!(ids.len() == 4 && ids[0] != ids[2]);

    let samples = |population: &Population<B>| {
        population.valid().pool::<4>(&[uniform([1, 3], 0), uniform([2, 3], 1)]).unwrap().samples()
    };
    assert_eq!(samples(&population).dims(), [3, 1, 2, 2]);
    assert_eq!(values(samples(&build(1).load_record(population.clone().into_record()))), values(samples(&population)));
    assert_ne!(values(samples(&build(1))), values(samples(&population)));

    assert_refused(Population::<B>::new(vec![]), &["population is 0"]);
    assert_refused(population.member(2), &["no member 2"]);
    assert_refused(population.replace(1, Member::new(mlp(&[3, 4], 0)).unwrap()), &["member 1", "[4]", "[1, 2, 2]"]);
    assert_refused(population.member(0).unwrap().to_module::<Mlp<B>>(), &["Pictorial", "Mlp"]);
    assert_refused(Member::new(mlp(&[3, 4], 0).no_grad()), &["trainable parameters"]);
    population.replace(1, build(1).member(0).unwrap().clone()).unwrap();
    assert_eq!(values(flatten(population.member(1).unwrap())), values(flatten(&mlp(&[3, 4], 1))));
}

#[test]
fn clones_of_a_lazy_module_make_equal_members() {
    let _turn = crate::turn();
    let lazy = normed(3, 2);
    let members = [lazy.clone(), lazy, normed(3, 2)].map(|generator| Member::new(generator).unwrap());
    let [first, second, other] = members.each_ref().map(|member| values(flatten(member)));
    assert!(first == second && first != other);
}

#[test]
fn an_offspring_shares_nothing_with_its_parent() {
    let _turn = crate::turn();
    let parent = normed(3, 2);
    let mut child = offspring(&parent);
    let before = values(flatten(&parent));
    assert_eq!(values(flatten(&child)), before, "lazy parameters are drawn once");

    let mut optimizer = AdamConfig::new().init();
    for _ in 0..2 {
        let gradients = gradients(&child);
        child = optimizer.step(0.1, child, gradients);
    }
    assert_ne!(child.running_mean(), [0.0; 4]);
    assert_eq!(values(flatten(&parent)), before);

    // The shared optimiser treats the parent as one that it has never seen.
    let step = |optimizer: &mut _, module: Normed<B>| {
        let gradients = gradients(&module);
        values(Optimizer::<Normed<B>, B>::step(optimizer, 0.1, module, gradients).last.weight.val())
    };
    assert_eq!(step(&mut optimizer, parent.clone()), step(&mut AdamConfig::new().init(), parent));
}

#[test]
fn restoring_is_all_or_nothing_and_training_goes_on() {
    let _turn = crate::turn();
    let (mut module, source) = (normed(3, 2), normed(3, 2));
    source.forward(uniform([5, 3], 1));
    let (before, genome) = (values(flatten(&module)), flatten(&source));
    assert_eq!(genome.dims(), [16 + 4 * 4 + 10]);
    assert_refused(load_flat(&mut module, genome.clone().narrow(0, 0, 41)), &["[41]", "[42]"]);
    assert_refused(load_flat(&mut module, uniform([43], 0)), &["[43]", "[42]"]);
    assert_eq!(values(flatten(&module)), before);

    load_flat(&mut module, genome).unwrap();
    assert_eq!(
        (module.running_mean(), values(module.first.weight.val())),
        (source.running_mean(), values(source.first.weight.val()))
    );
    assert_ne!(module.running_mean(), [0.0; 4], "the last update of the statistics is in the genome");

    let mut found = gradients(&module);
    assert_eq!(found.len(), 6);
    zero_gradients(&module.last, &mut found);
    let is_zero = |id| values(found.get::<I, 2>(id).unwrap()).iter().all(|&value| value == 0.0);
    assert_eq!([module.first.weight.id, module.last.weight.id].map(is_zero), [false, true]);
}

#[test]
fn relatives_keep_their_own_statistics_and_tied_weights_stay_tied() {
    let _turn = crate::turn();
    let parent = normed(3, 2);
    let child = offspring(&parent);
    child.forward(uniform([5, 3], 0));
    assert_eq!(
        values(flatten(&vec![parent.clone(), child.clone()])),
        [values(flatten(&parent)), values(flatten(&child))].concat()
    );

    let shared = mlp(&[2, 2], 0);
    let tied = vec![shared.clone(), shared];
    let gradient = |pair: &Vec<Mlp<B>>| {
        flat_gradients(&pair[0], &pair[1].forward(pair[0].forward(uniform([3, 2], 0))).sum().backward())
    };
    assert_eq!((flatten(&tied).dims(), gradient(&offspring(&tied))), ([6], gradient(&tied)));
}

#[test]
fn slices_of_rows_are_checked() {
    let _turn = crate::turn();
    let batch = uniform::<I, 2>([4, 2], 0);
    assert_eq!(values(slice_rows(batch.clone(), 1..3).unwrap()), values(batch.clone())[2..6]);
    assert_refused(slice_rows(batch, 2..5), &["2..5", "0..4"]);
}
