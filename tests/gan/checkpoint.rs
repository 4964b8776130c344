use backburn::{
    batch::{Examples, Samples},
    checkpoint::DataInfo,
    data::Split,
    gan::{Egan, Evolution, EvolutionConfig, Member, Mutation, Population, Progress, flatten},
};

use crate::{
    B, I, Normed,
    common::{assert_refused, uniform, values},
    mlp, normed,
};

fn real() -> Examples {
    Examples::unlabeled(Samples::new(values(uniform::<I, 1>([60], 0)), &[2]).unwrap())
}

fn config() -> EvolutionConfig {
    EvolutionConfig::new()
        .with_batch_size(8)
        .with_mixture(true)
        .with_crossover(true)
        .with_instance_noise(0.3)
        .with_noise_centers(5)
        .with_seed(2)
}

fn perceptrons() -> Evolution<B, 2> {
    let members = [mlp(&[3, 5, 2], 1), mlp(&[2, 4, 4, 2], 2)].map(|generator| Member::new(generator).unwrap());
    config().init(Population::new(members.into()).unwrap(), mlp(&[2, 6, 1], 3)).unwrap()
}

fn mixed(generator: Normed<B>, discriminator: Normed<B>) -> Evolution<B, 2> {
    let members = vec![Member::new(mlp(&[3, 5, 2], 1)).unwrap(), Member::new(generator).unwrap()];
    let evolution = config().init(Population::new(members).unwrap(), discriminator).unwrap();
    evolution.with_generator_optimizer(burn::optim::AdamWConfig::new().build())
}

fn outcome(evolution: &Evolution<B, 2>) -> (Vec<usize>, [Vec<f64>; 3]) {
    let samples = values(evolution.sample_mixture(6, 0).unwrap());
    (evolution.founders(), [values(flatten(&evolution.population())), samples, evolution.mixture_weights()])
}

#[test]
fn a_resumed_evolution_is_bit_identical_to_one_that_never_stopped() {
    let _turn = crate::turn();
    let folder = tempfile::tempdir().unwrap();
    let mut info = DataInfo::of(&Split::new(real(), real()));
    info.feature_names = vec!["x".into(), "=y".into()];
    let path = folder.path().join("run");
    let save_and_stop = |progress: &mut Progress<'_, B, Egan<B, 2>>| {
        progress.stop();
        progress.run.save(&path, &info)
    };
    // Fresh founders have other weights, which the file must replace.
    let kinds: [fn() -> Evolution<B, 2>; 2] = [perceptrons, || mixed(normed(2, 2), normed(2, 1))];
    for fresh in kinds {
        let mut whole = fresh();
        whole.clone().fit(&real(), 5, save_and_stop).unwrap();
        whole.fit(&real(), 5, |_| Ok(())).unwrap();
        let mut resumed = fresh();
        for done in 1..=5 {
            resumed = fresh();
            assert_eq!((resumed.restore(&path).unwrap(), resumed.generations()), (info.clone(), done));
            resumed.resume(&real(), save_and_stop).unwrap();
        }
        assert_eq!(outcome(&resumed), outcome(&whole));
    }
    assert_refused(Evolution::<B, 2>::load(&path, &Default::default()), &["your own", "restore"]);
    assert_refused(perceptrons().resume(&real(), |_| Ok(())), &["call `fit`"]);
}

#[test]
fn perceptrons_load_alone_from_a_run_or_from_a_smaller_export() {
    let _turn = crate::turn();
    let (folder, mut evolution) = (tempfile::tempdir().unwrap(), perceptrons());
    let [run, export] = ["run", "export"].map(|name| folder.path().join(name));
    evolution.fit(&real(), 3, |_| Ok(())).unwrap();
    evolution.save(&run, &DataInfo::default()).and_then(|()| evolution.export(&export, &DataInfo::default())).unwrap();
    for path in [&run, &export] {
        assert_eq!(outcome(&Evolution::load(path, &Default::default()).unwrap().0), outcome(&evolution));
    }
    let bytes = std::fs::read(&export).unwrap();
    let names = safetensors::SafeTensors::deserialize(&bytes).unwrap().names().join(" ");
    assert!(names.contains("averages.1.0") && !names.contains("moment") && !names.contains("discriminator"));
}

#[test]
fn a_file_that_does_not_fit_is_refused_and_changes_nothing() {
    let _turn = crate::turn();
    let (folder, mut saved) = (tempfile::tempdir().unwrap(), perceptrons());
    let path = folder.path().join("run");
    saved.fit(&real(), 2, |_| Ok(())).and_then(|()| saved.save(&path, &DataInfo::default())).unwrap();
    assert_refused(mixed(normed(2, 2), normed(2, 1)).restore(&path), &["evolution.discriminator"]);
    assert_refused(perceptrons().with_mutations(vec![Mutation::minimax()]).unwrap().restore(&path), &["mutations"]);
    assert_refused(
        perceptrons().with_generator_optimizer(burn::optim::AdamWConfig::new().build()).restore(&path),
        &["custom.generator_optimizer"],
    );
    assert_refused(backburn::pc::Trainer::<I>::load(&path, &Default::default()), &["gan-run", "pc-run"]);

    let (mut bytes, mut evolution) = (std::fs::read(&path).unwrap(), perceptrons());
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(&path, bytes).unwrap();
    assert_refused(evolution.restore(&path), &["members.1", "corrupted"]);
    assert_eq!(outcome(&evolution), outcome(&perceptrons()));
}
