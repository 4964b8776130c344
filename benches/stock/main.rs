//! A user's own Burn model beside PyTorch's eager backprop, and native layers inside such a model. Run it by
//! `benches/run stock`, which repeats it on one thread and on two.

#[path = "../common/mod.rs"]
mod common;
mod models;
#[allow(dead_code)]
#[path = "../../examples/language/model.rs"]
mod transformer;

use backburn::{
    DefaultBackend as B,
    nn::{Linear, LinearConfig, loss::CrossEntropyLossConfig},
    optim::{AdamWConfig, GradientsParams, Optimizer},
    pc::{InferenceConfig, KppcLayerConfig, KppcNetwork, KppcNetworkConfig, MarkedRuleConfig, States, Trainer},
};
use burn::{
    module::AutodiffModule,
    prelude::*,
    tensor::{Distribution, activation::gelu},
};
use common::{Contender, Pace, peer, race_at, training::Job};
use models::{CLASSES, Cnn, Mlp, ResNet};
use transformer::Transformer;

type A = burn::backend::Autodiff<B>;

/// The peers' rate, which is too small to memorise the batch.
const RATE: f64 = 1e-5;

/// PyTorch on one of the models of `torch_stock.py`, in each of the ways that may be its fastest.
fn torch(model: &str, has_images: bool) -> Vec<Contender> {
    let threads = rayon::current_num_threads();
    let bindings = if threads > 1 { &["false", "true"][..] } else { &["false"] };
    let layouts = if has_images { &["channels_last", "channels_first"][..] } else { &["channels_first"] };
    let variant = |layout: &str, binding: &str| {
        let layout_name = if has_images { format!(", {}", layout.replace('_', " ")) } else { String::new() };
        let name = format!("PyTorch{layout_name}{}", if binding == "true" { ", bound threads" } else { "" });
        let arguments = [model, layout, &threads.to_string()].map(String::from);
        peer::script(&name, "torch_stock.py", &arguments, &[("OMP_PROC_BIND", binding)])
    };
    layouts.iter().flat_map(|layout| bindings.iter().map(|binding| variant(layout, binding))).collect()
}

fn images<const D: usize>(shape: [usize; D]) -> Tensor<A, D> {
    Tensor::random(shape, Distribution::Normal(0.0, 1.0), &Default::default())
}

fn classes<const D: usize>(shape: [usize; D], count: usize) -> Tensor<A, D, Int> {
    Tensor::random(shape, Distribution::Uniform(0.0, count as f64), &Default::default())
}

/// Steps of AdamW on a cross-entropy: by backprop, or else by this rule.
fn stepping<M: AutodiffModule<A> + 'static>(
    name: &str,
    model: M,
    rule: Option<MarkedRuleConfig>,
    forward: impl Fn(&M, &mut States<A>) -> Tensor<A, 2> + 'static,
    labels: Tensor<A, 1, Int>,
) -> Contender {
    let (mut model, mut optimizer) = (Some(model), AdamWConfig::new().init());
    let (rule, criterion) =
        (rule.map(|rule| rule.init().unwrap()), CrossEntropyLossConfig::new().init(&labels.device()));
    Contender::new(name, move || {
        let (current, loss) = (model.take().unwrap(), |logits: Tensor<A, 2>| criterion.forward(logits, labels.clone()));
        let gradients = match &rule {
            Some(rule) => rule.gradients(&current, &forward, loss).unwrap().gradients,
            None => GradientsParams::from_grads(loss(forward(&current, &mut States::off())).backward(), &current),
        };
        model = Some(optimizer.step(RATE, current, gradients));
    })
}

/// Prints our times over that of PyTorch's fastest way.
fn report(title: &str, mut peers: Vec<Contender>, ours: Vec<Contender>) {
    let (count, names) = (peers.len(), ours.iter().map(|contender| contender.name.clone()).collect::<Vec<_>>());
    peers.extend(ours);
    let times = race_at(Pace::BRIEF, title, peers);
    let fastest = times[..count].iter().copied().fold(f64::INFINITY, f64::min);
    for (name, time) in names.iter().zip(&times[count..]) {
        println!("  over PyTorch's fastest: {name:<43}{:>7.2}x", time / fastest);
    }
}

fn compare<M: AutodiffModule<A> + 'static>(
    title: &str,
    peers: Vec<Contender>,
    model: fn() -> M,
    forward: impl Fn(&M, &mut States<A>) -> Tensor<A, 2> + Clone + 'static,
    labels: Tensor<A, 1, Int>,
) {
    let unsettled = MarkedRuleConfig::new().with_inference(InferenceConfig::new().with_steps(0));
    let ways = [
        ("Burn's backprop", None),
        ("primed at every mark, T = 0", Some(unsettled)),
        ("primed with nothing set", Some(MarkedRuleConfig::new())),
    ];
    report(
        title,
        peers,
        ways.map(|(name, rule)| stepping(name, model(), rule, forward.clone(), labels.clone())).into(),
    );
}

fn cnn() {
    let x = images([64, 3, 32, 32]);
    let forward = move |model: &Cnn<A>, states: &mut States<A>| model.forward(x.clone(), states);
    compare(
        "a CNN of 16, 32 and 64 channels, 32 × 32, batch 64",
        torch("cnn", true),
        Cnn::new,
        forward,
        classes([64], CLASSES),
    );
}

fn resnet() {
    let x = images([32, 3, 64, 64]);
    let forward = move |model: &ResNet<A>, states: &mut States<A>| model.forward(x.clone(), states);
    compare("ResNet-18, 64 × 64, batch 32", torch("resnet", true), ResNet::new, forward, classes([32], CLASSES));
}

fn language() {
    let tokens = classes([32, 64], 65);
    let forward =
        move |model: &Transformer<A>, states: &mut States<A>| model.forward(tokens.clone(), states).flatten(0, 1);
    let model = || Transformer::new(65, [64, 64, 4], 0, &Default::default());
    let title = "a transformer of 4 blocks of 64, context 64, batch 32";
    compare(title, torch("transformer", false), model, forward, classes([32 * 64], 65));
}

fn mlp() {
    let x = images([128, 784]);
    let forward = move |model: &Mlp<A>, states: &mut States<A>| model.forward(x.clone(), states);
    compare("784-512-512-10, batch 128", torch("mlp", false), Mlp::new, forward, classes([128], CLASSES));
}

fn network<C: Backend>() -> KppcNetwork<C> {
    KppcNetworkConfig::from_sizes(&Mlp::<B>::SIZES).init(&Default::default()).unwrap()
}

/// A native network in a user's training loop.
fn native() {
    let (x, labels) = (images([128, 784]), classes([128], CLASSES));
    let (model, criterion, batch) =
        (network::<A>(), CrossEntropyLossConfig::new().init(&x.device()), (x.clone(), labels.clone()));
    let passes = move || drop(criterion.forward(model.forward(batch.0.clone()), batch.1.clone()).backward());
    let forward = move |model: &KppcNetwork<A>, _: &mut States<A>| model.forward(x.clone());
    let contenders = vec![
        Job::primed(&[512; 2]).swept("a native sweep step"),
        Contender::new("under Autodiff: forward and backward", passes),
        stepping("the same, and AdamW", network(), None, forward, labels),
    ];
    race_at(Pace::BRIEF, "a native 784-512-512-10, batch 128", contenders);
}

fn wrapped() {
    fn apply<C: Backend>(layer: &Linear<C>, x: Tensor<C, 2>) -> Tensor<C, 2> {
        layer.forward(gelu(x))
    }
    let job = Job::primed(&[512; 5]);
    let mut config = job.network();
    for layer in &mut config.layers[1..5] {
        let linear = LinearConfig::new(512, 512).init::<A>(&Default::default());
        *layer = KppcLayerConfig::module(&linear, &[512], apply, apply).unwrap();
    }
    let mut trainer = Trainer::new(config.init::<B>(&Default::default()).unwrap()).unwrap();
    trainer.set_rate_scale(1e-3).unwrap();
    let shallow = Job::primed(&[512]).ours("without those four layers");
    let times = race_at(
        Pace::BRIEF,
        "primed, four inner GELU layers of 512, batch 128",
        vec![job.ours("native"), job.stepping("wrapped", trainer, false), shallow],
    );
    println!("  a wrapped layer over a native one: {:.2}x", (times[1] - times[2]) / (times[0] - times[2]));
}

fn row() {
    let (network, x) = (network::<B>(), images([1, 784]).inner());
    let ours = Contender::new("a native network", move || drop(network.forward(x.clone())));
    report("one row through 784-512-512-10", torch("row", false), vec![ours]);
}

fn main() {
    common::run(&[
        ("cnn", cnn),
        ("resnet", resnet),
        ("language", language),
        ("mlp", mlp),
        ("native", native),
        ("wrapped", wrapped),
        ("row", row),
    ]);
}
