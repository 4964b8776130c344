use backburn::{
    OptimizerConfig, OptimizerKind,
    batch::{Examples, Samples},
    gan::{Diversity, Evolution, EvolutionConfig, Member, Mlp, Mutation, Population, Selection, flatten, load_flat},
};
use burn::{
    module::AutodiffModule,
    optim::{AdamConfig, GradientsParams, Optimizer, SgdConfig},
    prelude::*,
    tensor::activation::log_sigmoid,
};

use crate::{
    B, I, Normed, Pictorial,
    common::{assert_close, assert_refused, uniform, values},
    mlp, normed,
};

fn config() -> EvolutionConfig {
    EvolutionConfig::new().with_batch_size(8)
}

fn small(config: EvolutionConfig, size: u64) -> Evolution<B, 2> {
    let population =
        Population::new((0..size).map(|seed| Member::new(mlp(&[3, 6, 2], seed)).unwrap()).collect()).unwrap();
    config.init(population, mlp(&[2 * config.packing, 6, 1], 9)).unwrap()
}

fn real() -> Tensor<I, 2> {
    uniform([8, 2], 5)
}

fn genome<const D: usize>(evolution: &Evolution<B, D>) -> Vec<f64> {
    values(flatten(&evolution.population()))
}

/// A perceptron of one layer whose output is always `value`.
fn constant(d_input: usize, value: &[f32]) -> Mlp<B> {
    let mut mlp = mlp(&[d_input, value.len()], 0);
    load_flat(
        &mut mlp,
        Tensor::from_data(&[&vec![0.0; d_input * value.len()], value].concat()[..], &Default::default()),
    )
    .unwrap();
    mlp
}

#[test]
fn a_line_of_children_is_one_ordinary_run_of_adam() {
    let _turn = crate::turn();
    let settings =
        config().with_generator_optimizer(OptimizerConfig::new(OptimizerKind::Adam, 0.05).with_epsilon(1e-3));
    let burns = || AdamConfig::new().with_epsilon(1e-3);
    for mut evolution in [small(settings.clone(), 1), small(settings, 1).with_generator_optimizer(burns().build())] {
        let (mut generator, discriminator, mut adam) = (mlp(&[3, 6, 2], 0), mlp(&[2, 6, 1], 9), burns().init());
        for seed in 0..3 {
            // Its two siblings take steps from the same moments, and must leave no trace.
            let children = evolution.vary(uniform([8, 3], seed)).unwrap();
            let mut scores = evolution.score(&children, uniform([8, 3], 7), real()).unwrap();
            scores[2].fitness = 100.0;
            assert_eq!(evolution.select(children, &scores).unwrap(), [Some(2)]);

            let loss = (discriminator.forward(generator.forward(uniform([8, 3], seed))) - 1.0).square().mean();
            let gradients = GradientsParams::from_grads(loss.backward(), &generator);
            generator = adam.step(0.05, generator, gradients);
        }
        assert_close(&genome(&evolution), &values(flatten(&generator)), 1e-4, "the generator");
    }
}

#[test]
fn the_discriminator_descends_its_cross_entropy_on_packed_rows() {
    let _turn = crate::turn();
    let settings = config().with_packing(2).with_discriminator_optimizer(OptimizerConfig::new(OptimizerKind::Sgd, 0.5));
    let discriminator = mlp(&[4, 6, 1], 9);
    let members = [[1.0, 2.0], [-1.0, 0.0]].map(|point| Member::new(constant(3, &point)).unwrap());
    let mut evolution = settings.init(Population::new(members.into()).unwrap(), discriminator.clone()).unwrap();
    let found = evolution.train_discriminator(real()).unwrap();

    let fake = Tensor::from_data([[1.0, 2.0, 1.0, 2.0], [-1.0, 0.0, -1.0, 0.0]], &Default::default());
    let loss = -log_sigmoid(discriminator.forward(Tensor::from_inner(real().reshape([4, 4])))).mean()
        - log_sigmoid(-discriminator.forward(fake)).mean();
    assert_close(&[found], &values(loss.clone()), 1e-5, "the loss");
    let gradients = GradientsParams::from_grads(loss.backward(), &discriminator);
    let expected = SgdConfig::new().init().step(0.5, discriminator, gradients);
    assert_close(
        &values(flatten(&evolution.discriminator::<Mlp<B>>().unwrap())),
        &values(flatten(&expected)),
        1e-5,
        "the step",
    );
}

#[test]
fn selection_takes_the_fittest_and_never_a_nan() {
    let _turn = crate::turn();
    let survivors = |selection: Selection, fitness: [f64; 6]| {
        let mut evolution = small(config().with_selection(selection), 2);
        let (before, children) = (genome(&evolution), evolution.vary(uniform([8, 3], 0)).unwrap());
        let mut scores = evolution.score(&children, uniform([8, 3], 1), real()).unwrap();
        scores.iter_mut().zip(fitness).for_each(|(score, fitness)| score.fitness = fitness);
        let survivors = evolution.select(children.clone(), &scores).unwrap();
        let heir = |(member, survivor): (usize, &Option<usize>)| {
            survivor.map_or_else(
                || before.chunks(38).nth(member).unwrap().to_vec(),
                |child| values(flatten(&children[child].member())),
            )
        };
        assert_eq!(genome(&evolution), survivors.iter().enumerate().flat_map(heir).collect::<Vec<_>>());
        (survivors, evolution.best())
    };
    let nan = f64::NAN;
    assert_eq!(survivors(Selection::Overall, [1.0, nan, 0.0, 2.0, 3.0, -1.0]), (vec![Some(4), Some(3)], 0));
    assert_eq!(survivors(Selection::PerParent, [1.0, nan, 0.0, 2.0, 3.0, -1.0]), (vec![Some(0), Some(4)], 1));
    assert_eq!(survivors(Selection::Overall, [nan, nan, 0.0, nan, f64::INFINITY, nan]).0, [None, None]);
    assert_eq!(survivors(Selection::PerParent, [nan, nan, 0.0, nan, nan, nan]).0, [Some(2), None]);
}

#[test]
fn own_mutations_and_fitness_decide_the_winner() {
    let _turn = crate::turn();
    let mutations = vec![
        Mutation::new("broken", |logits| (logits * f64::NAN).mean()),
        Mutation::heuristic(),
        Mutation::new("timid", |logits| logits.mean()),
    ];
    let mut evolution =
        small(config(), 1).with_mutations(mutations).unwrap().with_fitness(|candidate| -candidate.score.quality);
    let generation = evolution.generation(real(), &[real()]).unwrap();
    assert_eq!(generation.winner(), Some("timid"));
    assert!(generation.scores[0].fitness.is_nan() && generation.scores[1].fitness == -generation.scores[1].quality);
}

#[test]
fn without_evolution_each_parent_has_one_unscored_child() {
    let _turn = crate::turn();
    let generation = small(config().with_selection(Selection::None), 2).generation(real(), &[real()]).unwrap();
    assert_eq!((generation.children.len(), generation.scores.len(), generation.winner()), (2, 0, Some("heuristic")));
}

#[test]
fn losses_stay_finite_for_any_logit() {
    let _turn = crate::turn();
    for logit in [-1e30, 1e30] {
        let population = Population::new(vec![Member::new(mlp(&[3, 2], 0)).unwrap()]).unwrap();
        let children = config().init(population, constant(2, &[logit])).unwrap().vary(uniform([8, 3], 0)).unwrap();
        assert!(children.iter().all(|child| child.lineage().loss.is_finite()
            && values(flatten(&child.member())).iter().all(|value| value.is_finite())));
    }
}

#[test]
fn scoring_runs_generators_as_sampling_does_and_moves_no_statistics() {
    let _turn = crate::turn();
    for diversity in [Diversity::Gradient, Diversity::Distance] {
        let members = vec![Member::new(normed(3, 2)).unwrap(), Member::new(mlp(&[2, 2], 0)).unwrap()];
        let mut evolution =
            config().with_diversity(diversity).init(Population::new(members).unwrap(), normed(2, 1)).unwrap();
        let discriminator = |evolution: &Evolution<B, 2>| evolution.discriminator::<Normed<B>>().unwrap();
        let before = (genome(&evolution), values(flatten(&discriminator(&evolution))));
        let (children, noise) = (evolution.vary(uniform([8, 3], 0)).unwrap(), uniform::<I, 2>([5, 3], 1));
        let scores = evolution.score(&children, noise.clone(), real()).unwrap();
        assert_eq!((genome(&evolution), values(flatten(&discriminator(&evolution)))), before);

        // The child's samples alone make up the batch that the discriminator normalises.
        let child: Normed<B> = children[0].member().to_module().unwrap();
        assert_ne!(child.running_mean(), [0.0; 4]);
        let samples = child.valid().forward(noise);
        let quality =
            burn::tensor::activation::sigmoid(discriminator(&evolution).forward(Tensor::from_inner(samples.clone())))
                .mean();
        assert_close(&[scores[0].quality], &values(quality), 1e-5, "the quality");
        if diversity == Diversity::Distance {
            // Four shuffles of five rows meet every pair.
            let distances = (samples.clone().reshape([5, 1, 2]) - samples.reshape([1, 5, 2])).abs().sum() / 40.0;
            assert_close(&[scores[0].diversity], &values(distances), 1e-5, "the distance");
        }
        evolution.generation(real(), &[real()]).unwrap();
        assert_ne!(discriminator(&evolution).running_mean(), [0.0; 4]);
    }
}

#[test]
fn crossover_steps_towards_the_parent_that_scores_higher() {
    let _turn = crate::turn();
    let mut discriminator = mlp(&[1, 1], 0);
    load_flat(&mut discriminator, Tensor::from_data([1.0, 0.0], &Default::default())).unwrap();
    let members = [1.0, 3.0].map(|value| Member::new(constant(1, &[value])).unwrap());
    let settings =
        config().with_crossover(true).with_generator_optimizer(OptimizerConfig::new(OptimizerKind::Sgd, 0.1));
    let children = settings
        .init(Population::new(members.into()).unwrap(), discriminator)
        .unwrap()
        .vary(Tensor::zeros([4, 1], &Default::default()))
        .unwrap();
    let crossed = [&children[3], &children[7]]
        .map(|child| (&*child.lineage().mutation, child.lineage().loss, values(flatten(&child.member()))[1]));
    // The bias moves by 0.1 · 2 · (3 − 1).
    assert_eq!(crossed, [("crossover", 4.0, f64::from(1.4f32)), ("crossover", 0.0, 3.0)]);
}

#[test]
fn mixture_weights_find_the_shares_of_the_real_modes() {
    let _turn = crate::turn();
    let members = [0.0, 1.0].map(|value| Member::new(constant(1, &[value])).unwrap());
    let mut evolution = config().init(Population::new(members.into()).unwrap(), mlp(&[1, 1], 0)).unwrap();
    (0..150).for_each(|_| {
        evolution.evolve_mixture(Tensor::from_data([[0.0], [1.0], [1.0], [1.0]], &Default::default())).unwrap()
    });
    assert_close(&evolution.mixture_weights(), &[0.25, 0.75], 0.01, "the weights");
    let samples = values(evolution.sample_mixture(4000, 0).unwrap());
    assert_close(&[samples[..2000].iter().sum::<f64>() / 2000.0], &[0.75], 0.04, "the first half's share");
    assert_eq!(values(evolution.sample(3, 0).unwrap()), [0.0; 3]);
}

#[test]
fn fit_learns_a_distribution_and_a_seed_repeats_it() {
    let _turn = crate::turn();
    let points = values(uniform::<I, 1>([400], 0) * 0.5 + 1.5);
    let examples = Examples::unlabeled(Samples::new(points, &[2]).unwrap());
    let run = |seed: u64| {
        let adam = OptimizerConfig::new(OptimizerKind::Adam, 0.01).with_beta_1(0.5);
        let settings = config().with_batch_size(32).with_generator_optimizer(adam).with_discriminator_optimizer(adam);
        let mut evolution = small(settings.with_instance_noise(0.3).with_noise_centers(50).with_seed(seed), 2);
        evolution.fit(&examples, 400, |progress| progress.run.sample(1, 0).map(drop)).unwrap();
        values(evolution.sample(200, 0).unwrap())
    };
    let samples = run(1);
    assert_close(&[samples.iter().sum::<f64>() / 400.0], &[1.5], 0.2, "the mean");
    assert!(samples == run(1) && samples != run(2));
}

#[test]
fn images_evolve_under_a_packed_discriminator() {
    let _turn = crate::turn();
    let population = Population::new(vec![Member::new(Pictorial { inner: mlp(&[3, 4], 0) }).unwrap()]).unwrap();
    let mut evolution = config().with_packing(2).init(population, Pictorial { inner: mlp(&[8, 1], 1) }).unwrap();
    let (before, images) = (genome(&evolution), Examples::unlabeled(Samples::new(vec![1u8; 20], &[1, 2, 2]).unwrap()));
    let stop_early = |progress: &mut backburn::gan::Progress<'_, B, backburn::gan::Egan<B, 4>>| {
        if progress.done == 3 {
            progress.stop();
        }
        Ok(())
    };
    evolution.fit(&images, 5, stop_early).unwrap();
    assert_eq!((evolution.sample(3, 0).unwrap().dims(), evolution.generations()), ([3, 1, 2, 2], 3));
    assert_ne!(genome(&evolution), before);
}

#[test]
fn bad_settings_and_data_are_refused_and_change_nothing() {
    let _turn = crate::turn();
    let init =
        |config: EvolutionConfig, sizes: &[usize]| config.init(small(self::config(), 1).population(), mlp(sizes, 0));
    assert_refused(init(config().with_packing(3), &[6, 1]), &["batch size is 8", "packing, 3"]);
    assert_refused(init(config().with_crossover(true), &[2, 1]), &["population is 1", "crossover"]);
    assert_refused(init(config().with_diversity_weight(f64::NAN), &[2, 1]), &["diversity weight is NaN"]);
    assert_refused(init(config(), &[3, 1]), &["input of discriminator 0", "[3]", "[2]"]);
    assert_refused(init(config(), &[2, 2]), &["discriminator's output", "[2, 2]"]);

    let mut evolution = small(config(), 1);
    let before = genome(&evolution);
    assert_refused(evolution.generation(real(), &[real() * f64::NAN]), &["real samples is NaN"]);
    assert_refused(evolution.generation(uniform([8, 3], 0), &[real()]), &["real sample", "[3]", "[2]"]);
    assert_refused(evolution.sample(usize::MAX, 0), &["more than the limit"]);
    assert_eq!((genome(&evolution), evolution.generations()), (before, 0));
}

#[test]
fn learning_goes_on_after_a_fit_with_any_optimiser() {
    let _turn = crate::turn();
    let mut evolution = small(config(), 2).with_generator_optimizer(burn::optim::MuonConfig::new().build());
    evolution.fit(&Examples::unlabeled(Samples::new(values(real()), &[2]).unwrap()), 40, |_| Ok(())).unwrap();
    let parent = values(flatten(evolution.population().member(0).unwrap()));
    let child = values(flatten(&evolution.vary(uniform([8, 3], 0)).unwrap()[0].member()));
    assert!(child.iter().zip(parent).any(|(child, parent)| (child - parent).abs() > 1e-4));
}

#[test]
fn a_member_knows_the_founder_that_it_descends_from() {
    let _turn = crate::turn();
    let members = [0.0, 7.0, 3.0].map(|value| Member::new(constant(3, &[value; 2])).unwrap());
    let evolution = config().init(Population::new(members.into()).unwrap(), constant(2, &[0.0])).unwrap();
    let mut evolution = evolution.with_fitness(|child| values(child.samples.clone())[0]);
    evolution.generation(real(), &[real()]).unwrap();
    assert_eq!(evolution.founders(), [1, 1, 1]);
}

#[test]
fn divergence_is_an_error_that_keeps_the_generators() {
    let _turn = crate::turn();
    let examples = Examples::unlabeled(Samples::new(values(real()), &[2]).unwrap());
    let broken = vec![Mutation::new("broken", |logits| (logits * f64::NAN).mean())];
    let mut barren = small(config(), 1).with_mutations(broken).unwrap();
    assert_refused(barren.fit(&examples, 200, |_| Ok(())), &["step 100", "no child has been valid"]);
    assert_eq!(genome(&barren), genome(&small(config(), 1)));

    let mut wild = small(config().with_discriminator_optimizer(OptimizerConfig::new(OptimizerKind::Sgd, 1e30)), 1);
    assert_refused(wild.fit(&examples, 200, |_| Ok(())), &["discriminator's loss", "lower the rates"]);
    assert!(genome(&wild).iter().all(|value| value.is_finite()));
}

#[test]
fn a_rate_scale_of_your_own_outlasts_a_fit_and_a_save() {
    let _turn = crate::turn();
    let (folder, mut evolution) = (tempfile::tempdir().unwrap(), small(config(), 1));
    evolution.set_rate_scale(0.0).unwrap();
    evolution.fit(&Examples::unlabeled(Samples::from_tensor(real()).unwrap()), 2, |_| Ok(())).unwrap();
    assert_ne!(genome(&evolution), genome(&small(config(), 1)));
    evolution.save(folder.path().join("run"), &Default::default()).unwrap();
    let (mut loaded, _) = Evolution::<B, 2>::load(folder.path().join("run"), &Default::default()).unwrap();
    loaded.generation(real(), &[real()]).unwrap();
    assert_eq!(genome(&loaded), genome(&evolution));
    assert_refused(loaded.set_instance_noise(-1.0), &["instance noise is -1"]);
}
