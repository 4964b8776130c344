use std::{
    collections::HashMap,
    path::Path,
    process::{Command, Stdio},
};

use backburn::{
    batch::{Examples, Samples},
    checkpoint::DataInfo,
    pc::{FitConfig, KppcNetwork, KppcNetworkConfig, Trainer},
};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use crate::{RULES, batch, common::*, trainer};

fn examples(count: usize) -> Examples {
    let samples = Samples::new(values(uniform::<B, 1>([count * 4], 0)), &[4]).unwrap();
    Examples::labeled(samples, (0..count).map(|index| index % 3).collect(), ["a", "\"b\"", "ç"]).unwrap()
}

fn config() -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(&[4, 5, 5, 5, 3])
}

fn load(path: &Path) -> backburn::Result<(Trainer<B>, DataInfo)> {
    Trainer::load(path, &Default::default())
}

#[test]
fn a_resumed_fit_is_bit_identical_to_one_that_never_stopped() {
    let (folder, train) = (tempfile::tempdir().unwrap(), examples(50));
    let (path, info) =
        (folder.path().join("run"), DataInfo::of(&backburn::data::Split::new(train.clone(), train.clone())));
    let fit = FitConfig::new().with_epochs(3).with_batch_size(8).with_check_interval(3).with_seed(4);
    for direct in RULES {
        let start = || trainer::<B>(&config().with_direct(direct));
        let mut whole = start();
        let expected = whole.fit(&train, Some(&train), &fit, |_| Ok(())).unwrap();

        // It stops at every check, in the middle of epochs and at their ends.
        let save_and_stop = |progress: &mut backburn::pc::Progress<'_, B>| {
            progress.stop();
            progress.trainer.save(&path, &info)
        };
        let mut report = start().fit(&train, Some(&train), &fit, save_and_stop).unwrap();
        assert_refused(load(&path).unwrap().0.resume(&examples(49), None, |_| Ok(())), &["49", "50"]);
        while report.steps < report.total_steps {
            report = load(&path).unwrap().0.resume(&train, Some(&train), save_and_stop).unwrap();
        }
        let (resumed, stored) = load(&path).unwrap();
        assert!(resumed.network().state_dict() == whole.network().state_dict() && stored == info);
        let results = |report: &backburn::pc::Report| {
            report.epochs.iter().map(|epoch| (epoch.train, epoch.held_out, epoch.energies.clone())).collect::<Vec<_>>()
        };
        assert_eq!(results(&report), results(&expected));
    }
    assert_refused(trainer::<B>(&config()).resume(&train, None, |_| Ok(())), &["call `fit`"]);
}

fn trained() -> Trainer<B> {
    let (mut trainer, (input, target)) = (trainer::<B>(&config()), batch(&config(), 6, 0));
    trainer.step(input, target).unwrap();
    trainer
}

#[test]
fn an_export_predicts_the_same_from_weights_and_biases_alone() {
    let (folder, network) = (tempfile::tempdir().unwrap(), trained().network());
    let path = folder.path().join("model");
    network.export(&path, &DataInfo::default()).unwrap();
    assert_eq!(SafeTensors::deserialize(&std::fs::read(&path).unwrap()).unwrap().len(), 8);
    let (loaded, _) = KppcNetwork::<B>::load(&path, &Default::default()).unwrap();
    assert_eq!(values(loaded.forward(uniform([2, 4], 1))), values(network.forward(uniform([2, 4], 1))));
    assert_refused(load(&path), &["pc-model", "pc-run"]);
}

#[test]
fn every_kind_of_damage_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    trained().save(&path, &DataInfo::default()).unwrap();
    let good = std::fs::read(&path).unwrap();
    let refused = |bytes: &[u8], parts: &[&str]| {
        std::fs::write(&path, bytes).unwrap();
        assert_refused(load(&path), &[parts, &["run: "]].concat());
    };
    let (views, metadata) = (
        SafeTensors::deserialize(&good).unwrap(),
        SafeTensors::read_metadata(&good).unwrap().1.metadata().clone().unwrap(),
    );
    let bias = views.tensor("layers.1.bias").unwrap();
    let with = |name: &str, view: Option<TensorView<'_>>| {
        let kept = views.iter().filter(|(own, _)| *own != name);
        safetensors::serialize(kept.chain(view.map(|view| (name, view))), Some(metadata.clone())).unwrap()
    };
    let stating = |key: &str, value: String| {
        let metadata: HashMap<String, String> = metadata.clone().into_iter().chain([(key.into(), value)]).collect();
        safetensors::serialize(views.iter(), Some(metadata)).unwrap()
    };
    refused(&with("layers.1.bias", None), &["`layers.1.bias` is missing"]);
    refused(&with("layers.9.bias", Some(bias.clone())), &["`layers.9.bias` is extra"]);
    refused(
        &with("layers.1.bias", TensorView::new(Dtype::F32, vec![5, 1], bias.data()).ok()),
        &["`layers.1.bias`", "[5, 1]", "[5]"],
    );
    refused(
        &with("layers.1.bias", TensorView::new(Dtype::F32, vec![5], &[1; 20]).ok()),
        &["`layers.1.bias` is corrupted"],
    );
    refused(&stating("backburn_version", "4".into()), &["version 4", "upgrade"]);
    refused(&stating("state", metadata["state"].replace("0.02", "0.03")), &["description is corrupted"]);
    refused(&good[..good.len() - 1], &["truncated", "its tensors"]);
    refused(&good[..100], &["truncated within its header"]);
    refused(b"", &["no safetensors file"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_or_a_ruined_model_leaves_the_last_file_whole() {
    let (folder, mut trainer) = (tempfile::tempdir().unwrap(), trained());
    let path = folder.path().join("run");
    trainer.save(&path, &DataInfo::default()).unwrap();
    let good = std::fs::read(&path).unwrap();

    std::os::unix::fs::symlink("/dev/full", folder.path().join("run.partial")).unwrap();
    assert_refused(trainer.save(&path, &DataInfo::default()), &["stays as it was", "No space left"]);
    trainer.configure(.., |layer| layer.weights.rate = 1e38).unwrap();
    (0..3).for_each(|_| trainer.update_weights(..).unwrap());
    assert_refused(trainer.save(&path, &DataInfo::default()), &["stays as it was", "finite"]);
    assert_eq!((std::fs::read(&path).unwrap(), std::fs::read_dir(folder.path()).unwrap().count()), (good, 1));
}

#[cfg(unix)]
#[test]
fn a_save_respects_links_modes_and_pipes_and_needs_no_lock_on_the_folder() {
    use std::{fs, os::unix::fs::PermissionsExt};
    let (folder, trainer) = (tempfile::tempdir().unwrap(), trained());
    let [file, link, pipe] = ["file", "link", "pipe"].map(|name| folder.path().join(name));
    let held = fs::File::open(folder.path()).unwrap();
    held.lock().unwrap();
    fs::write(&file, "").and_then(|()| fs::set_permissions(&file, fs::Permissions::from_mode(0o600))).unwrap();
    std::os::unix::fs::symlink("file", &link).unwrap();
    trainer.save(&link, &DataInfo::default()).unwrap();
    assert!(link.is_symlink() && load(&file).is_ok());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    assert_refused(trainer.save(&pipe, &DataInfo::default()), &["no regular file"]);
    assert!(pipe.exists() && !pipe.is_file());
}

/// Runs itself as a second process that saves without pause, and kills that.
#[test]
fn a_kill_at_any_moment_leaves_a_whole_file() {
    let large = trainer::<B>(&KppcNetworkConfig::from_sizes(&[100, 100, 2]));
    if let Some(path) = std::env::var_os("BACKBURN_SAVE_UNTIL_KILLED") {
        return (0..10_000).for_each(|_| large.save(&path, &DataInfo::default()).unwrap());
    }
    let folder = tempfile::tempdir().unwrap();
    let (path, partial) = (folder.path().join("run"), folder.path().join("run.partial"));
    large.save(&path, &DataInfo::default()).unwrap();
    for delay in 0..12 {
        std::fs::remove_file(&partial).ok();
        let mut command = Command::new(std::env::current_exe().unwrap());
        let mut saver = command
            .arg("a_kill_at_any_moment")
            .env("BACKBURN_SAVE_UNTIL_KILLED", &path)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        while !partial.exists() {
            assert!(saver.try_wait().unwrap().is_none(), "the saver ended by itself");
            std::thread::yield_now();
        }
        std::thread::sleep(std::time::Duration::from_micros(delay * delay * 20));
        saver.kill().and_then(|()| saver.wait()).unwrap();
        assert!(load(&path).unwrap().0.network().state_dict() == large.network().state_dict());
    }
}

#[test]
fn errors_keep_their_sources() {
    use std::{error::Error, io};
    let missing = tempfile::tempdir().unwrap().path().join("gone/run");
    let errors = [
        load(&missing).unwrap_err(),
        trained().save(&missing, &DataInfo::default()).unwrap_err(),
        backburn::data::Loader::new().load(&missing).unwrap_err(),
        io::Error::from(io::ErrorKind::NotFound).into(),
    ];
    for error in errors {
        let kind = error.clone().source().and_then(|source| source.downcast_ref::<io::Error>()).map(io::Error::kind);
        assert_eq!(kind, Some(io::ErrorKind::NotFound), "{error}");
    }
}
