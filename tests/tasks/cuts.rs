//! Cuts and early exits.

use backburn::{
    pc::{Cuts, DirectFeedback, Method},
    tasks::Architecture,
};

use crate::{common::*, resume::fit_until, *};

fn deep() -> ClassifierConfig {
    quick().with_hidden([8; 5])
}

#[test]
fn the_cuts_are_set_and_named() {
    let data = halves();
    for (cuts, states, line, rule) in [
        (Cuts::At(vec![2, 4]), vec![2, 4], "cuts: at the states [2, 4]", "rule primed:"),
        (Cuts::Count(0), vec![], "cuts: none", "rule primed:"),
        (Cuts::All, vec![1, 2, 3, 4, 5], "cuts: at every hidden state", "rule primed:"),
    ] {
        let (model, notes) = fit_with_notes(&deep().with_cuts(cuts.clone()), &data);
        assert_eq!(model.network().config().cuts(), states);
        assert_eq!(model.trainer().unwrap().inference().steps, usize::from(cuts == Cuts::All));
        assert!(notes.contains(&line.into()) && notes.iter().any(|note| note.starts_with(rule)), "{notes:?}");
    }
    assert!(deep().plan::<B>(&data, &Default::default()).unwrap().starts_with("schedule: "));
}

#[test]
fn only_the_primed_rule_takes_cuts() {
    let attempt = |config: ClassifierConfig| config.with_cuts(Cuts::All).fit::<B>(&halves(), &Default::default());
    assert_refused(attempt(deep().with_method(Method::Sweep)), &["cuts", "`primed`", "`sweep`"]);
    assert_refused(attempt(deep().with_direct(DirectFeedback::Gated)), &["cuts", "`primed`", "`gated`"]);
    assert_refused(deep().with_cuts(Cuts::Count(6)).fit::<B>(&halves(), &Default::default()), &["at most 5"]);
}

#[test]
fn a_resumed_run_keeps_its_cuts() {
    let folder = Folder::new();
    let data = split_of_points(20, &[3, 8, 8], |sample, _| sample[0] > 0.0);
    let resnet = quick().with_architecture(Architecture::ResNet { depth: 18, width: 2 }).with_epochs(2);
    // Neither is what the preset would choose.
    for cuts in [Cuts::All, Cuts::At(vec![3])] {
        let saving = resnet.clone().with_checkpoint(folder.path(&cuts.to_string())).with_resume(true);
        fit_until(&saving.clone().with_cuts(cuts.clone()), &data, 1);
        let contradicting = saving.clone().with_cuts(Cuts::At(vec![5]));
        assert_refused(contradicting.fit::<B>(&data, &Default::default()), &["cuts", "[5]", "saved run"]);

        let whole = parameters(&fit(&resnet.clone().with_cuts(cuts.clone()), &data));
        assert_eq!(parameters(&fit(&saving.clone().with_method(Method::Primed), &data)), whole);
        assert_eq!(parameters(&fit(&saving.with_cuts(cuts), &data)), whole);
    }
}

#[test]
fn each_exit_is_scored_and_can_be_saved_alone() {
    let (folder, data, device) = (Folder::new(), halves(), Default::default());
    let config = deep().with_epochs(20).with_cuts(Cuts::At(vec![1, 3])).with_checkpoint(folder.path("run"));
    let model = fit(&config, &data);
    let scores = model.score_held_out().unwrap();
    // The whole network has 4 · 8 + 4 · 8 · 8 + 8 · 2 weights, and each readout 8 · 2.
    let shares = Vec::from_iter(scores.exits().iter().map(|exit| (exit.state, exit.work)));
    assert_eq!(shares, [(1, 48.0 / 304.0), (3, 176.0 / 304.0)]);
    assert!(scores.to_string().contains("exit 1: at state 3, accuracy "), "{scores}");
    assert_eq!(scores.to_json()["exits"][0]["work"], 48.0 / 304.0);
    assert_eq!(model.features(data.test.samples()).unwrap().dims(), [200, 8]);

    Classifier::<B>::load(folder.path("run"), &device).unwrap().exit(1).unwrap().save(folder.path("exit")).unwrap();
    let exit = Classifier::<B>::load(folder.path("exit"), &device).unwrap();
    assert_eq!(exit.network().config().sizes(), [4, 8, 8, 8, 2]);
    let own = exit.score(&data.test).unwrap();
    assert!(own.accuracy() > Some(0.9) && own.accuracy() == scores.exits()[1].accuracy, "{own}");
    assert_close(&[own.loss()], &[scores.exits()[1].loss], 1e-6, "the loss");

    assert_refused(model.exit(2), &["cut", "2"]);
    assert_refused(exit.exit(0), &["export"]);
    assert!(fit(&deep(), &data).score_held_out().unwrap().to_json().get("exits").is_none());
}
