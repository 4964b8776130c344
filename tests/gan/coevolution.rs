use backburn::{
    Annealing, OptimizerConfig, OptimizerKind, Schedule,
    batch::{Examples, Samples},
    checkpoint::DataInfo,
    data::Split,
    gan::{
        AdversarialLoss, Coevolution, CoevolutionConfig, Coevolving, ConditionalDiscriminator, ConditionalGenerator,
        DcganConfig, EvolutionConfig, Member, Mlp, Population, Progress, flatten, load_flat,
    },
};
use burn::{
    optim::{GradientsParams, Optimizer, SgdConfig},
    prelude::*,
    tensor::activation::{log_sigmoid, log_softmax, relu},
};

use crate::{
    B, I, Pictorial,
    common::{assert_close, assert_refused, uniform, values},
    mlp, normed,
};

const RATE: f64 = 0.5;

/// Each generation is one step of plain gradient descent, and samples come from the weights as they are.
pub fn by_sgd(batch_size: usize) -> CoevolutionConfig {
    let sgd = OptimizerConfig::new(OptimizerKind::Sgd, RATE);
    CoevolutionConfig::new()
        .with_batch_size(batch_size)
        .with_generator_optimizer(sgd)
        .with_discriminator_optimizer(sgd)
        .with_schedule(Schedule::new().with_warm_up(0.0).with_annealing(Annealing::Constant))
        .with_averaging(0.0)
}

fn population(sizes: &[usize], size: u64) -> Population<B> {
    Population::new((1..=size).map(|seed| Member::new(mlp(sizes, seed)).unwrap()).collect()).unwrap()
}

fn genome(run: &Coevolution<B>) -> Vec<f64> {
    [values(flatten(&run.population())), run.mixture_weights().to_vec()].concat()
}

impl<B: Backend> ConditionalGenerator<B, 2> for Pictorial<B> {
    fn generate_given(&self, noise: Tensor<B, 2>, conditions: Tensor<B, 2>) -> Tensor<B, 2> {
        self.inner.forward(Tensor::cat(vec![noise, conditions], 1))
    }
}

impl<B: Backend> ConditionalDiscriminator<B, 2> for Pictorial<B> {
    fn discriminate_given(&self, samples: Tensor<B, 2>, conditions: Tensor<B, 2>) -> Tensor<B, 2> {
        self.inner.forward(Tensor::cat(vec![samples, conditions], 1))
    }
}

#[test]
fn a_generation_descends_the_stated_losses_by_hand_and_by_autodiff() {
    let _turn = crate::turn();
    // The members ignore their one value of noise, so their samples follow from the conditions.
    let generators = [1, 2, 3].map(|seed| {
        let mut generator = mlp(&[3, 5, 2], seed);
        let deaf = flatten(&generator).slice_fill(0..5, 0.0);
        load_flat(&mut generator, deaf).map(|()| generator).unwrap()
    });
    let (discriminator, real, conditions) =
        (mlp(&[4, 6, 4], 9), uniform::<B, 2>([6, 2], 0), uniform::<B, 2>([6, 2], 1));
    let losses = |loss: AdversarialLoss| {
        let make = |(index, generator): (usize, &Mlp<B>)| {
            generator
                .generate_given(Tensor::zeros([2, 1], &Default::default()), conditions.clone().narrow(0, 2 * index, 2))
        };
        let fake = discriminator
            .discriminate_given(Tensor::cat(generators.iter().enumerate().map(make).collect(), 0), conditions.clone());
        let (r, f) = (
            discriminator.discriminate_given(real.clone(), conditions.clone()).narrow(1, 0, 1),
            fake.clone().narrow(1, 0, 1),
        );
        let makers = Tensor::from_ints([[0], [0], [1], [1], [2], [2]], &Default::default());
        let naming = -log_softmax(fake.narrow(1, 1, 3), 1).gather(1, makers).mean();
        let logistic = |r: Tensor<B, 2>, f: Tensor<B, 2>| -log_sigmoid(r).mean() - log_sigmoid(-f).mean();
        let [of_discriminator, of_generators] = match loss {
            AdversarialLoss::NonSaturating => [logistic(r, f.clone()), -log_sigmoid(f).mean()],
            AdversarialLoss::Hinge => [relu(1.0 - r).mean() + relu(f.clone() + 1.0).mean(), -f.mean()],
            _ => {
                let (r, f) = (r.clone() - f.clone().mean_dim(0), f - r.mean_dim(0));
                [logistic(r.clone(), f.clone()), logistic(f, r)]
            }
        };
        let reported = [values(of_discriminator.clone()), values(of_generators.clone())].concat();
        (of_discriminator + naming.clone(), of_generators + naming * 0.3, reported)
    };
    let stepped = |module: &Mlp<B>, loss: Tensor<B, 1>| {
        let gradients = GradientsParams::from_grads(loss.backward(), module);
        values(flatten(&SgdConfig::new().init().step(RATE, module.clone(), gradients)))
    };

    for loss in [AdversarialLoss::NonSaturating, AdversarialLoss::Relativistic, AdversarialLoss::Hinge] {
        let config = by_sgd(6).with_loss(loss).with_specialization(0.4);
        let members = |wraps: bool| {
            let member = |inner: Mlp<B>| {
                if wraps { Member::conditional(Pictorial { inner }, 1, 2) } else { Member::conditional(inner, 1, 2) }
            };
            Population::new(generators.clone().map(member).map(Result::unwrap).into()).unwrap()
        };
        // Equal discriminators teach the same, whichever a member is paired with.
        let stacked = config.init_conditional(members(false), vec![discriminator.clone(); 3]).unwrap();
        let wrapped = config.init_conditional(members(true), vec![Pictorial { inner: discriminator.clone() }]).unwrap();
        for (wraps, mut run) in [(false, stacked), (true, wrapped)] {
            let round = run.generation(real.clone().inner(), Some(conditions.clone().inner()), 1, 4).unwrap();
            assert_close(&[round.discriminator_loss, round.generator_loss], &losses(loss).2, 1e-5, "the losses");
            let found = if wraps {
                run.discriminator::<Pictorial<B>>(0).map(|wrapped| wrapped.inner)
            } else {
                run.discriminator(2)
            };
            assert_close(
                &values(flatten(&found.unwrap())),
                &stepped(&discriminator, losses(loss).0),
                1e-5,
                "the discriminator",
            );
            for (index, generator) in generators.iter().enumerate() {
                let found = values(flatten(run.population().member(index).unwrap()));
                assert_close(
                    &found[5..],
                    &stepped(generator, losses(loss).1)[5..],
                    1e-5,
                    &format!("member {index}, {loss}"),
                );
            }
        }
    }
}

/// Narrow modes at −1.5, −0.5, 0.5 and 1.5, with 1, 2, 3 and 4 tenths of the samples, and each sample's mode as its class.
fn modes() -> Examples {
    let labels: Vec<usize> = [0, 1, 1, 2, 2, 2, 3, 3, 3, 3].repeat(100);
    let points =
        labels.iter().zip(values(uniform::<I, 1>([1000], 0))).map(|(&mode, noise)| mode as f64 - 1.5 + 0.05 * noise);
    Examples::labeled(Samples::new(points.collect(), &[1]).unwrap(), labels, 0..4).unwrap()
}

#[test]
fn selection_gives_each_mode_its_members_and_its_share() {
    let _turn = crate::turn();
    let discriminator =
        backburn::gan::MlpConfig::new(vec![1, 32, 32, 11]).with_input_gain(4.0).init::<B>(&Default::default()).unwrap();
    let mut config = CoevolutionConfig::new().with_batch_size(60).with_selection_interval(60).with_placement(true);
    config.discriminator_optimizer.rate = 5e-3;
    let mut run = config.init(population(&[1, 8, 1], 10), vec![discriminator]).unwrap();
    // All members start in one mode, so only offspring can reach the others.
    run.generation(Tensor::<I, 2>::full([6, 1], 1.5, &Default::default()), None, 0, 1000).unwrap();
    let mut births = Vec::new();
    let note = |progress: &mut Progress<'_, B, Coevolving>| {
        births.extend(progress.generation.replacements.iter().map(|_| progress.done));
        Ok(())
    };
    run.fit(&modes(), 1500, note).unwrap();
    assert!(births.len() >= 3 && births.iter().all(|&done| done <= 900), "{births:?}");
    let samples = values(run.sample::<2>(4000, 0).unwrap());
    let share = |mode: f64| samples.iter().filter(|&&sample| (sample - mode).abs() < 0.15).count() as f64 / 4000.0;
    assert_close(&[-1.5, -0.5, 0.5, 1.5].map(share), &[0.1, 0.2, 0.3, 0.4], 0.04, "the shares");
}

#[test]
fn conditional_samples_are_what_was_asked_for() {
    let _turn = crate::turn();
    let members = [1, 2].map(|seed| Member::conditional(mlp(&[1 + 4, 16, 1], seed), 1, 4).unwrap());
    let population = Population::new(members.into()).unwrap();
    let mut config = CoevolutionConfig::new().with_batch_size(40).with_specialization(0.0).with_instance_noise(0.5);
    config.generator_optimizer.rate = 3e-3;
    let mut run = config.init_conditional(population.clone(), vec![mlp(&[1 + 4, 32, 32, 3], 0)]).unwrap();
    run.fit(&modes(), 1000, |_| Ok(())).unwrap();
    let samples = run.sample_given::<2>(crate::common::one_hot([12, 4]), 0).unwrap();
    assert_close(&values(samples), &[-1.5, -0.5, 0.5, 1.5].repeat(3), 0.3, "the samples");

    let mut settings = EvolutionConfig::new().with_batch_size(40).with_instance_noise(0.5).with_averaging(0.95);
    settings.generator_optimizer.rate = 3e-3;
    let mut evolution = settings.init_conditional(population.clone(), mlp(&[1 + 4, 32, 32, 1], 0)).unwrap();
    evolution.fit(&modes(), 1000, |_| Ok(())).unwrap();
    let samples = evolution.sample_given(crate::common::one_hot([12, 4]), 0).unwrap();
    assert_close(&values(samples), &[-1.5, -0.5, 0.5, 1.5].repeat(3), 0.3, "the samples of an E-GAN");

    assert_refused(run.sample::<2>(3, 0), &["conditions", "[3, 0]", "[3, 4]"]);
    assert_refused(config.init(population.clone(), vec![mlp(&[5, 3], 0)]), &["init_conditional"]);
    assert_refused(EvolutionConfig::new().init(population, mlp(&[1, 1], 0)), &["init_conditional"]);
    assert_refused(Member::conditional(mlp(&[4, 1], 0), 1, 4), &["generator's input", "[4]", "[5]"]);
}

#[test]
fn a_conditional_dcgan_draws_the_class_that_is_asked_for_and_loads_alone() {
    let _turn = crate::turn();
    let (device, folder) = (Default::default(), tempfile::tempdir().unwrap());
    // Images of the first class are dark, and those of the second bright.
    let pixels = values(uniform::<I, 1>([40 * 64], 0)).into_iter().enumerate();
    let pixels = pixels.map(|(at, noise)| [-0.6, 0.6][at / 64 % 2] + 0.1 * noise).collect();
    let images = Examples::labeled(Samples::new(pixels, &[1, 8, 8]).unwrap(), [0, 1].repeat(20), 0..2).unwrap();
    let dcgan = DcganConfig::new([1, 8, 8]).with_width(8).with_d_noise(2).with_d_condition(2);
    let member = Member::conditional(dcgan.generator::<B>(&device).unwrap(), 2, 2).unwrap();
    let mut config =
        CoevolutionConfig::new().with_batch_size(16).with_instance_noise(0.5).with_last_instance_noise(0.5);
    config.generator_optimizer.rate = 1e-3;
    let discriminators = vec![dcgan.discriminator(1, &device).unwrap()];
    let mut run = config.init_conditional(Population::new(vec![member]).unwrap(), discriminators).unwrap();
    run.fit(&images, 600, |_| Ok(())).unwrap();
    let drawn = |run: &Coevolution<B>| run.sample_given::<2>(crate::common::one_hot([4, 2]), 0).unwrap();
    assert_close(&values(drawn(&run).mean_dim(1)), &[-0.6, 0.6, -0.6, 0.6], 0.3, "the brightness");

    run.export(folder.path().join("model"), &DataInfo::default()).unwrap();
    let (loaded, _) = Coevolution::<B>::load(folder.path().join("model"), &device).unwrap();
    assert_eq!(values(drawn(&loaded)), values(drawn(&run)));
}

#[test]
fn samples_come_from_the_average_of_the_weights() {
    let _turn = crate::turn();
    let history = |averaging: f64| {
        let config = by_sgd(4).with_averaging(averaging);
        let mut run = config.init(population(&[1, 1], 2), vec![mlp(&[1, 3], 0)]).unwrap();
        let step = |_| run.generation(uniform::<I, 2>([4, 1], 0), None, 0, 1).map(|_| genome(&run)).unwrap();
        (0..14).map(step).collect::<Vec<_>>()
    };
    let (current, averaged) = (history(0.0), history(0.5));
    // From generation 10 on, the early averaging is over.
    let expected: Vec<f64> = averaged[12].iter().zip(&current[13]).map(|(old, new)| (old + new) / 2.0).collect();
    assert_close(&averaged[13], &expected, 1e-5, "the average");
    assert_ne!(averaged[13], current[13]);
}

fn images() -> Examples {
    Examples::unlabeled(Samples::new(values(uniform::<I, 1>([20 * 64], 0)), &[1, 8, 8]).unwrap())
}

fn quick() -> CoevolutionConfig {
    CoevolutionConfig::new().with_batch_size(6).with_selection_interval(2).with_instance_noise(0.2).with_placement(true)
}

fn perceptrons() -> Coevolution<B> {
    quick().init(population(&[2, 3, 64], 3), vec![mlp(&[64, 4], 0), mlp(&[64, 2, 4], 1)]).unwrap()
}

fn mixed() -> Coevolution<B> {
    let members = vec![Member::new(mlp(&[3, 64], 1)).unwrap(), Member::new(normed(2, 64)).unwrap()];
    quick().init(Population::new(members).unwrap(), vec![normed(64, 3)]).unwrap()
}

fn convolutional() -> Coevolution<B> {
    let (config, device) = (DcganConfig::new([1, 8, 8]).with_width(2).with_d_noise(3), Default::default());
    let members =
        [1, 2].map(|seed| Member::new(config.clone().with_seed(seed).generator::<B>(&device).unwrap()).unwrap());
    quick().init(Population::new(members.into()).unwrap(), vec![config.discriminator(3, &device).unwrap()]).unwrap()
}

#[test]
fn a_resumed_run_is_bit_identical_to_one_that_never_stopped() {
    let _turn = crate::turn();
    let (folder, info) = (tempfile::tempdir().unwrap(), DataInfo::of(&Split::new(images(), images())));
    let [path, export] = ["run", "export"].map(|name| folder.path().join(name));
    let save_and_stop = |progress: &mut Progress<'_, B, Coevolving>| {
        progress.stop();
        progress.run.save(&path, &info)
    };
    let outcome = |run: &Coevolution<B>| [genome(run), values(run.sample::<2>(5, 0).unwrap())].concat();
    for (fresh, loads) in [(perceptrons as fn() -> _, true), (convolutional, true), (mixed, false)] {
        let mut whole = fresh();
        whole.clone().fit(&images(), 7, save_and_stop).unwrap();
        whole.fit(&images(), 7, |_| Ok(())).unwrap();
        let mut resumed = fresh();
        for done in 1..=7 {
            resumed = fresh();
            assert_eq!((resumed.restore(&path).unwrap(), resumed.generations()), (info.clone(), done));
            resumed.resume(&images(), save_and_stop).unwrap();
        }
        assert_eq!(outcome(&resumed), outcome(&whole));

        whole.export(&export, &info).unwrap();
        for loaded in [&path, &export].map(|path| Coevolution::<B>::load(path, &Default::default())) {
            if loads {
                assert_eq!(outcome(&loaded.unwrap().0), outcome(&whole))
            } else {
                assert_refused(loaded, &["restore"])
            }
        }
    }
    assert_refused(perceptrons().restore(&path), &["coevolution.discriminators"]);
    assert_eq!(convolutional().sample::<4>(3, 0).unwrap().dims(), [3, 1, 8, 8]);
}

#[test]
fn stored_runs_open_and_go_on() {
    let _turn = crate::turn();
    for (name, fresh) in [("perceptrons", perceptrons as fn() -> _), ("dcgan", convolutional)] {
        let path = format!("tests/stored/2/coevolution-{name}.safetensors");
        let (mut stored, mut whole) = (Coevolution::<B>::load(&path, &Default::default()).unwrap().0, fresh());
        assert_eq!((stored.generations(), stored.fit_generations()), (3, Some(7)));
        stored.resume(&images(), |_| Ok(())).and_then(|()| whole.fit(&images(), 7, |_| Ok(()))).unwrap();
        assert_close(&genome(&stored), &genome(&whole), 1e-4, name);
    }
}

#[test]
fn mistakes_are_refused_and_divergence_goes_back_to_a_sound_state() {
    let _turn = crate::turn();
    let init = |config: CoevolutionConfig, discriminators: &[&[usize]]| {
        config.init(population(&[2, 4, 2], 3), discriminators.iter().map(|sizes| mlp(sizes, 0)).collect())
    };
    assert_refused(init(quick(), &[]), &["discriminators is 0"]);
    assert_refused(init(quick(), &[&[2, 3]]), &["discriminator 0", "3 members", "[2, 3]", "[2, 4]"]);
    assert_refused(init(quick(), &[&[2, 4], &[3, 4]]), &["input of discriminator 1", "[3]", "[2]"]);
    assert_refused(init(quick().with_averaging(1.0), &[&[2, 4]]), &["averaging is 1"]);
    assert_refused(init(quick().with_batch_size(usize::MAX), &[&[2, 4]]), &["more than the limit"]);
    assert_refused(DcganConfig::new([1, 9, 8]).generator::<B>(&Default::default()), &["9 × 8", "even"]);

    let (mut run, real) = (init(quick(), &[&[2, 4]]).unwrap(), uniform::<I, 2>([6, 2], 0));
    for done in 0..2 {
        let before = genome(&run);
        assert_refused(run.generation(real.clone() * f64::NAN, None, 0, 1), &["real samples", "NaN"]);
        assert_refused(run.generation(uniform::<I, 2>([6, 3], 0), None, 0, 1), &["real sample", "[3]", "[2]"]);
        assert_eq!((genome(&run), run.generations()), (before, done));
        run.generation(real.clone(), None, 0, 1).unwrap();
    }

    let wild = quick().with_generator_optimizer(OptimizerConfig::new(OptimizerKind::Sgd, 1e30));
    let mut run = init(wild, &[&[2, 4]]).unwrap();
    let before = genome(&run);
    assert_refused(
        run.fit(&Examples::unlabeled(Samples::from_tensor(real).unwrap()), 30, |_| Ok(())),
        &["back at generation 0"],
    );
    assert_eq!(genome(&run), before);
}
