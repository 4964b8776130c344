//! A whole run in one file.

use backburn::pc::MarkedRun;
use burn::{
    module::AutodiffModule,
    nn::{BatchNorm, BatchNormConfig, DropoutConfig},
    optim::{AdamConfig, Optimizer},
};

use super::{
    common::{assert_close, assert_refused},
    *,
};

type Model<B> = (Vec<Linear<B>>, BatchNorm<B>);

/// Its weights are the same on every machine.
fn model<B: Backend>(sizes: &[usize], seed: u64) -> Model<B> {
    let layer = |pair: &[usize]| Linear { weight: Param::from_tensor(uniform([pair[0], pair[1]], seed)), bias: None };
    (sizes.windows(2).map(layer).collect(), BatchNormConfig::new(3).init(&Default::default()))
}

const SIZES: &[usize] = &[3, 4, 4, 3];

fn rule() -> MarkedRule<A> {
    let rule = MarkedRuleConfig::new().with_cuts(1).with_seed(5).init().unwrap();
    rule.set_rate_scale(0.5).unwrap();
    rule
}

/// Takes three steps.
fn train(rule: &MarkedRule<A>, model: &mut Model<A>, optimizer: &mut impl Optimizer<Model<A>, A>, dropout: f64) {
    let dropout = DropoutConfig::new(dropout).init();
    let forward =
        |model: &Model<A>, states: &mut States<A>| dropout.forward(model.1.forward(run_chain(&model.0, states)));
    for _ in 0..3 {
        rule.step(model, optimizer, 0.05, forward, cross_entropy).unwrap();
    }
}

/// The weights after three more steps.
fn resume(run: &MarkedRun, dropout: f64) -> Vec<f64> {
    let device = Default::default();
    let (rule, mut model) = (run.rule(&device).unwrap(), run.load_model(model(SIZES, 1), &device).unwrap());
    train(&rule, &mut model, &mut run.load_optimizer(AdamConfig::new().init(), &device).unwrap(), dropout);
    assert_eq!(rule.steps_taken(), 6);
    weights(&model)
}

#[test]
fn a_saved_run_resumes_exactly_and_its_model_loads_without_autodiff() {
    let (_turn, folder) = (turn(), tempfile::tempdir().unwrap());
    let (path, rule, mut trained, mut optimizer) =
        (folder.path().join("run"), rule(), model(SIZES, 0), AdamConfig::new().init());
    train(&rule, &mut trained, &mut optimizer, 0.2);
    rule.save(&path, &trained, &optimizer, &("epoch", 3)).unwrap();
    let run = MarkedRun::open(&path).unwrap();
    assert_eq!(run.notes::<(String, u32)>().unwrap(), ("epoch".into(), 3));
    assert_eq!(backburn::checkpoint::kind(&path).unwrap(), "marked-run");
    let plain = run.load_model(model::<Flex>(SIZES, 1), &Default::default()).unwrap();
    assert_eq!(weights(&Model::<A>::from_inner(plain)), weights(&trained));

    train(&rule, &mut trained, &mut optimizer, 0.2);
    assert_eq!(resume(&run, 0.2), weights(&trained));
}

#[test]
fn a_stored_run_resumes() {
    let _turn = turn();
    let (rule, mut trained, mut optimizer) = (rule(), model(SIZES, 0), AdamConfig::new().init());
    for _ in 0..2 {
        train(&rule, &mut trained, &mut optimizer, 0.0);
    }
    let run = MarkedRun::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/3/marked-run.safetensors")).unwrap();
    assert_close(&resume(&run, 0.0), &weights(&trained), 1e-4, "weights");
}

#[test]
fn what_does_not_fit_is_refused_and_a_failed_save_keeps_the_file() {
    let (_turn, folder, device) = (turn(), tempfile::tempdir().unwrap(), Default::default());
    let (path, rule, mut trained, optimizer) =
        (folder.path().join("run"), rule(), model::<A>(SIZES, 0), AdamConfig::new().init());
    rule.save(&path, &trained, &optimizer, &"notes").unwrap();
    let (run, bytes) = (MarkedRun::open(&path).unwrap(), std::fs::read(&path).unwrap());
    assert_refused(run.load_model(model::<A>(&[3, 5, 4, 3], 0), &device), &["weight`", "[3, 4]", "[3, 5]"]);
    assert_refused(run.load_model(model::<A>(&[3, 4, 4, 3, 3], 0), &device), &["gamma`", "[3, 3]"]);
    assert_refused(run.notes::<u32>(), &["notes"]);

    trained.0[1].weight = Param::from_tensor(Tensor::full([4, 4], f32::INFINITY, &device));
    assert_refused(rule.save(&path, &trained, &optimizer, &()), &["1.weight`", "not finite"]);
    assert_eq!(std::fs::read(&path).unwrap(), bytes);
    std::fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert_refused(MarkedRun::open(&path), &["truncated"]);
    assert_refused(MarkedRun::open("tests/stored/2/pc-run.safetensors"), &["pc-run", "marked-run"]);
}
