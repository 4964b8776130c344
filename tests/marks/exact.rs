//! Gradients against autodiff, and against the native layers.

use std::cell::RefCell;

use backburn::{
    Activation, OptimizerConfig, OptimizerKind,
    pc::{BurnModule, KppcLayer, KppcNetwork, MarkConfig, NetworkBuilder, Order, Output, Trainer},
};
use burn::{
    module::AutodiffModule,
    nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Embedding, EmbeddingConfig},
    optim::SgdConfig,
};

use super::{
    common::{assert_close, exact_gelu as gelu, numbers},
    *,
};

/// Two inputs, of which one is tokens; two branches; a long skip; a shared and a frozen layer; two outputs.
#[derive(Module, Debug)]
struct Branching<B: Backend> {
    embedding: Embedding<B>,
    frozen: Linear<B>,
    left: Linear<B>,
    norm: BatchNorm<B>,
    dropout: Dropout,
    shared: Linear<B>,
    classes: Linear<B>,
    number: Linear<B>,
}

impl Branching<A> {
    fn new() -> Self {
        let device = Default::default();
        let model = Self {
            embedding: EmbeddingConfig::new(7, 4).init(&device),
            frozen: linear(3, 4).no_grad(),
            left: linear(4, 4),
            norm: BatchNormConfig::new(4).init(&device),
            dropout: DropoutConfig::new(0.3).init(),
            shared: linear(4, 4),
            classes: linear(4, 3),
            number: linear(4, 1),
        };
        model.num_params();
        model
    }

    /// It asks `drop` for its dropout.
    fn forward(
        &self,
        states: &mut States<A>,
        drop: impl Fn(Tensor<A, 2>) -> Tensor<A, 2>,
    ) -> (Tensor<A, 2>, Tensor<A, 1>) {
        let tokens = Tensor::from_data([[0, 1], [2, 3], [4, 5], [6, 0], [1, 2]], &Default::default());
        let right = states.mark(self.embedding.forward(tokens)).sum_dim(1).squeeze_dim(1);
        let left = self.norm.forward(self.left.forward(self.frozen.forward(uniform([5, 3], 0))));
        let left = states.mark(drop(left).tanh());
        let joined = states.mark(self.shared.forward(left.clone() * right).tanh());
        let top = states.mark(self.shared.forward(joined.clone()).tanh() + left);
        (self.classes.forward(top), self.number.forward(joined).squeeze_dim(1))
    }
}

fn both((classes, number): (Tensor<A, 2>, Tensor<A, 1>)) -> Tensor<A, 1> {
    cross_entropy(classes) + (number - 0.5).square().mean()
}

#[test]
fn with_enough_steps_at_rate_1_primed_is_backprop_on_a_branching_graph() {
    let _turn = turn();
    let (model, masks) = (Branching::new(), RefCell::new(Vec::new()));
    let twin = Branching::from_inner(model.valid());
    let rule = config(DirectFeedback::Primed, 3).with_inference_rate(Some(1.0)).init().unwrap();
    let forward = |model: &Branching<A>, states: &mut States<A>| {
        model.forward(states, |x| {
            let mask = model.dropout.forward(x.ones_like());
            masks.borrow_mut().push(mask.clone());
            x * mask
        })
    };
    let mut seen = Vec::new();
    for _ in 0..2 {
        let step = rule.gradients(&model, forward, both).unwrap();
        let drawn = masks.take();
        assert!(drawn.len() >= 4 && drawn.iter().all(|mask| values(mask.clone()) == values(drawn[0].clone())));
        seen.push(values(drawn[0].clone()));

        let loss = both(twin.forward(&mut States::off(), |x| x * drawn[0].clone()));
        assert_close(&values(step.loss), &values(loss.clone()), 1e-6, "loss");
        assert_same_gradients(&model, &step.gradients, &GradientsParams::from_grads(loss.backward(), &twin));
        assert_close(&weights(&model), &weights(&twin), 1e-6, "running statistics that have moved once");
        assert_eq!((step.energies.len(), &step.warnings), (4, &Vec::new()));
    }
    assert_ne!(seen[0], seen[1]);
    assert!(values(model.norm.running_mean.value()).iter().all(|&mean| mean != 0.0));
}

#[test]
fn statistics_move_once_by_the_first_pass_under_every_rule() {
    let _turn = turn();
    for direct in [DirectFeedback::None, DirectFeedback::Gated] {
        let mut model = (chain(&[3, 4, 4, 3]), BatchNormConfig::new(4).init::<A>(&Default::default()));
        let forward = |(layers, norm): &(Chain, BatchNorm<A>), states: &mut States<A>| {
            let first = states.mark(layers[0].forward(uniform([6, 3], 0)));
            layers[2].forward(states.mark(norm.forward(layers[1].forward(first))))
        };
        let twin = <(Chain, BatchNorm<A>)>::from_inner(model.valid());
        forward(&twin, &mut States::off());
        let (rule, mut optimizer) =
            (config(direct, 4).with_inference_rate(Some(0.3)), burn::optim::SgdConfig::new().init());
        rule.init().unwrap().step(&mut model, &mut optimizer, 0.5, forward, cross_entropy).unwrap();
        let [found, expected] = [model, twin].map(|model| weights(&model.1)[8..].to_vec());
        assert_close(&found, &expected, 1e-6, "statistics");
    }
}

/// At T = 0, the sum of every state's own loss through the head, with the head held fixed in all but the last.
#[test]
fn by_the_head_each_block_learns_from_its_own_loss() {
    let _turn = turn();
    let model = chain(&[3, 4, 4, 4, 3]);
    let head = |model: &Chain, z: Tensor<A, 2>| model[3].forward(z.tanh());
    let (fixed, mut x, mut losses) = (model.clone().no_grad(), uniform::<A, 2>([6, 3], 1), Vec::new());
    for layer in &model[..3] {
        let z = layer.forward(x);
        losses.push(cross_entropy(head(&fixed, z.clone())));
        x = z.detach().set_require_grad(false).tanh();
    }
    let total = losses.into_iter().fold(cross_entropy(model[3].forward(x)), Tensor::add);
    let expected = GradientsParams::from_grads(total.backward(), &model);
    for frees_graphs in [true, false] {
        let rule = config(DirectFeedback::Primed, 0).with_frees_graphs(frees_graphs).init().unwrap();
        let step = rule.gradients_by_head(&model, run_chain, head, cross_entropy).unwrap();
        assert_same_gradients(&model, &step.gradients, &expected);
        assert!(rule.feedback().is_empty());
    }
}

#[test]
fn no_gradient_is_lost_where_two_marks_share_a_tensor() {
    let _turn = turn();
    let model = chain(&[3, 4, 4, 4, 4, 4, 3]);
    for [first, second] in [[0, 1], [0, 2], [1, 3], [2, 3], [3, 4]] {
        let forward = |model: &Chain, states: &mut States<A>| {
            let (shared, mut x) = (model[0].forward(uniform([6, 3], 0)).tanh(), uniform([6, 4], 1));
            for (end, layer) in model[1..].iter().enumerate() {
                x = layer.forward(if end == first || end == second { x + shared.clone() } else { x });
                x = if end < 4 { states.mark(x) } else { x };
            }
            x
        };
        let [freeing, keeping] = [true, false].map(|frees| {
            let rule = config(DirectFeedback::Primed, 0).with_frees_graphs(frees).init().unwrap();
            rule.gradients(&model, forward, cross_entropy).unwrap().gradients
        });
        assert_same_gradients(&model, &freeing, &keeping);
    }
}

/// The errors that a Ψ starts in a state that the output does not depend on, and what autodiff makes of `readout`.
fn assert_reads<const S: usize, const O: usize>(
    shapes: ([usize; S], [usize; O]),
    mark: impl Fn(&mut States<A>, Tensor<A, S>),
    readout: impl Fn(Tensor<A, S>, Tensor<A, 2>) -> Tensor<A, O>,
) {
    let model = Param::from_tensor(uniform::<A, S>(shapes.0, 0));
    let loss = |output: Tensor<A, O>| (output - uniform(shapes.1, 1)).square().mean();
    let forward = |model: &Param<Tensor<A, S>>, states: &mut States<A>| {
        mark(states, model.val());
        uniform(shapes.1, 2)
    };
    let rule = primed(0);
    rule.set_rate_scale(0.0).unwrap();
    let step = rule.gradients(&model, forward, loss).unwrap();
    let expected = loss(readout(model.val(), rule.feedback().remove(0).transpose())).backward();
    assert_same_gradients(&model, &step.gradients, &GradientsParams::from_grads(expected, &model));
}

#[test]
fn readouts_see_states_of_any_rank_as_the_docs_say() {
    use burn::tensor::module::adaptive_avg_pool2d;
    let _turn = turn();
    fn plain<const D: usize>(states: &mut States<A>, z: Tensor<A, D>) {
        drop(states.mark(z))
    }
    fn normed(z: Tensor<A, 3>) -> Tensor<A, 3> {
        let (variance, mean) = z.clone().var_mean_bias(2);
        (z - mean) / (variance + 1e-5).sqrt()
    }
    let pixels = |z: Tensor<A, 4>, psi: Tensor<A, 2>| gelu(z).movedim(1, 3).matmul(psi.unsqueeze()).movedim(3, 1);
    assert_reads(([3], [3]), plain, |z, psi| gelu(z) * psi.reshape([1]));
    assert_reads(([2, 3, 4], [2, 3, 2]), plain, |z, psi| normed(z).matmul(psi.unsqueeze()));
    assert_reads(([2, 3, 4], [6, 2]), plain, |z, psi| normed(z).flatten(0, 1).matmul(psi));
    assert_reads(([2, 3, 4], [2, 2]), plain, |z, psi| normed(z.mean_dim(1)).squeeze_dim(1).matmul(psi));
    assert_reads(([6, 4], [2, 2]), plain, |z, psi| gelu(z).reshape([2, 3, 4]).mean_dim(1).squeeze_dim(1).matmul(psi));
    assert_reads(([2, 4], [2, 3, 2]), plain, |z, psi| gelu(z).matmul(psi).unsqueeze_dim::<3>(1).repeat_dim(1, 3));
    assert_reads(([2, 2, 6, 3], [2, 2]), plain, |z, psi| {
        adaptive_avg_pool2d(gelu(z), [4, 3]).movedim(1, 3).flatten::<2>(1, 3).matmul(psi)
    });
    assert_reads(([2, 3, 2, 2], [2, 2, 2, 2]), plain, pixels);
    assert_reads(([1, 3, 4, 2], [1, 2, 2, 4]), plain, |z, psi| adaptive_avg_pool2d(pixels(z, psi), [2, 4]));
    assert_reads(([1, 2, 2, 2, 8], [1, 2]), plain, |z, psi| {
        gelu(z).reshape([2, 16, 2]).mean_dim(2).reshape([2, 16]).transpose().reshape([1, 32]).matmul(psi)
    });

    let channels = MarkConfig::new().with_features(Some(1)).with_activation(Some(Activation::Tanh));
    assert_reads(
        ([2, 3, 4], [2, 2, 4]),
        |states, z| drop(states.mark_as(channels, z)),
        |z, psi| psi.transpose().unsqueeze().matmul(z.tanh()),
    );
    let steps = |states: &mut States<A>, z: Tensor<A, 3>| {
        z.iter_dim(1)
            .for_each(|step| drop(states.mark_as(MarkConfig::new().with_series(Some(0)), step.squeeze_dim::<2>(1))))
    };
    assert_reads(([2, 3, 4], [2, 3, 2]), steps, |z, psi| normed(z).matmul(psi.unsqueeze()));
    let slices = |states: &mut States<A>, z: Tensor<A, 3>| {
        z.iter_dim(1).for_each(|step| drop(states.mark_as(MarkConfig::new().with_series(Some(0)), step)))
    };
    assert_reads(([2, 3, 4], [2, 3, 2]), slices, |z, psi| normed(z).matmul(psi.unsqueeze()));
}

#[test]
fn momentum_and_tolerance_act_as_in_native_layers() {
    let _turn = turn();
    let model = chain(&[3, 4, 4, 4, 3]);
    let usual = InferenceConfig::new();
    for inference in [usual.with_steps(5).with_momentum(0.6), usual.with_steps(200).with_tolerance(Some(0.01))] {
        let layer = |(index, linear): (usize, &Linear<A>)| {
            KppcLayer::from_linear(linear.valid(), if index == 0 { Activation::Linear } else { Activation::Tanh })
        };
        let layers = model.iter().enumerate().map(layer).collect();
        let mut native =
            Trainer::new(KppcNetwork::from_layers(layers, DirectFeedback::None, Output::CrossEntropy).unwrap())
                .unwrap();
        native.configure(.., |layer| layer.weights = OptimizerConfig::new(OptimizerKind::Sgd, 1.0)).unwrap();
        native.set_inference(inference).unwrap();
        native.step(uniform([6, 3], 1), one_hot([6, 3])).unwrap();

        let (rule, mut marked) =
            (config(DirectFeedback::None, 0).with_inference(inference).init().unwrap(), model.clone());
        let step =
            rule.step(&mut marked, &mut burn::optim::SgdConfig::new().init(), 1.0, run_chain, cross_entropy).unwrap();
        let expected = common::linears(&native.network()).into_iter().map(|(_, linear)| linear).collect();
        assert_close(&weights(&marked), &weights(&Chain::from_inner(expected)), 1e-5, "weights");
        let energies: Vec<f64> = (0..3).map(|layer| native.energy(layer).unwrap()).collect();
        assert_close(&step.energies, &energies, 1e-6, "energies");
    }
}

/// The first step of error-based settling at rate 1 leaves backprop's errors. With a small rate they are that much smaller.
#[test]
fn one_short_error_based_step_is_backprop_on_a_branching_graph() {
    let (_turn, model, rate) = (turn(), Branching::new(), 1e-3);
    let inference = InferenceConfig::new().with_order(Order::ErrorBased);
    let rule =
        config(DirectFeedback::None, 1).with_inference(inference).with_inference_rate(Some(rate)).init().unwrap();
    let step = rule.gradients(&model, |model, states| model.forward(states, |x| x), both).unwrap();
    let exact = GradientsParams::from_grads(both(model.forward(&mut States::off(), |x| x)).backward(), &model);
    for id in [model.embedding.weight.id, model.left.weight.id, model.shared.weight.id] {
        let [found, exact] = [&step.gradients, &exact].map(|gradients| gradients.get::<Flex, 2>(id).unwrap());
        let (fault, size) = ((found / rate - exact.clone()).abs().max(), exact.abs().max());
        assert!(fault.into_scalar() < 0.02 * size.into_scalar());
    }
}

/// Without settling, a hidden layer learns by the direct step alone, and by the errors that this leaves.
#[test]
fn the_gated_rule_moves_a_marked_norm_as_it_does_a_native_one() {
    let (_turn, device) = (turn(), Default::default());
    let native = NetworkBuilder::new(&[4]).dense(5).batch_norm().dense(3).build().unwrap();
    let native = native.with_direct(DirectFeedback::Gated).init::<A>(&device).unwrap();
    let [BurnModule::Linear(first), BurnModule::BatchNorm(norm), BurnModule::Linear(last)] =
        &native.to_burn().unwrap()[..]
    else {
        panic!("{native}")
    };
    let (mut model, rule) =
        ((first.clone(), norm.clone(), last.clone()), config(DirectFeedback::Gated, 0).init().unwrap());
    rule.set_feedback(vec![native.layers()[0].feedback().unwrap()]);
    let forward = |model: &(Linear<A>, BatchNorm<A>, Linear<A>), states: &mut States<A>| {
        model.2.forward(gelu(states.mark(model.1.forward(model.0.forward(uniform::<A, 2>([6, 4], 1))))))
    };
    rule.step(&mut model, &mut SgdConfig::new().init(), 0.1, forward, cross_entropy).unwrap();

    let (mut trainer, sgd) =
        (Trainer::new(native).unwrap(), OptimizerConfig::new(OptimizerKind::Sgd, 0.1).with_decay(0.0));
    trainer.configure(.., |layer| layer.weights = sgd).unwrap();
    trainer.set_inference(InferenceConfig::new().with_steps(0)).unwrap();
    trainer.step(uniform([6, 4], 1), one_hot([6, 3])).unwrap();
    assert_close(&values(model.1.gamma.val()), &numbers(&trainer.network().state_dict()["layers.0.gain"]), 1e-5, "γ");
}
