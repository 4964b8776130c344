//! The primed rule at both ends of its range, against autodiff in f64.

use backburn::{
    Activation, OptimizerConfig, OptimizerKind,
    pc::{
        Convolution, DirectFeedback, InferenceConfig, KppcLayerConfig, KppcNetworkConfig, LayerKind, LearningConfig,
        Output, StateDict,
    },
};
use burn::{prelude::*, tensor::module::adaptive_avg_pool2d};

use crate::{batch, common::*, exact::*, mixed, trainer};

/// Images whose sides the readout's grid does not divide.
fn large_images() -> KppcNetworkConfig {
    let first = Convolution::new([1, 9, 6], 2, 3).with_padding(1);
    let layers = [first, Convolution::new(first.output(), 3, 3)].map(KppcLayerConfig::convolution);
    KppcNetworkConfig::new(layers.into_iter().chain([KppcLayerConfig::new(84, 3)]).collect())
        .with_activation(Activation::Gelu)
}

fn networks() -> impl Iterator<Item = KppcNetworkConfig> {
    let dense = KppcNetworkConfig::from_sizes(&[4, 7, 5, 6, 3]);
    let all = [
        dense.clone(),
        dense.with_output(Output::Squared),
        KppcNetworkConfig::residual(4, 5, 9, 3).unwrap(),
        mixed(),
        large_images(),
    ];
    all.into_iter().map(|config| config.with_direct(DirectFeedback::Primed))
}

/// Under SGD at rate 1, a step's change is its gradient.
fn gradient_of_a_step(config: &KppcNetworkConfig, steps: usize) -> StateDict {
    let (mut trainer, sgd, (input, target)) =
        (trainer::<B>(config), OptimizerConfig::new(OptimizerKind::Sgd, 1.0), batch(config, 4, 0));
    trainer.configure(.., |layer| (layer.weights, layer.feedback, layer.inference_rate) = (sgd, sgd, 1.0)).unwrap();
    trainer.set_inference(InferenceConfig::new().with_steps(steps)).unwrap();
    let before = trainer.network().state_dict();
    trainer.step(input, target).unwrap();
    descent(&before, &trainer.network().state_dict())
}

#[test]
fn at_rate_one_a_step_for_each_hidden_state_gives_backprops_gradient() {
    for config in networks() {
        let expected = Reference::new(&config.init(&Default::default()).unwrap()).backprop(&batch(&config, 4, 0));
        let hidden = config.layers.len() - 1;
        let off =
            [hidden - 1, hidden, hidden + 3].map(|steps| distance(&gradient_of_a_step(&config, steps), &expected));
        assert!(off[0] > 0.1 && off[1] < 1e-3 && off[2] < 1e-3, "{off:?}");
        assert!(LearningConfig::recommended(&config, 1).inference_rate < 1.0);
    }
}

#[test]
fn without_settling_each_layer_descends_the_loss_of_its_own_readout() {
    for config in networks() {
        let (network, (input, target)) = (config.init::<B>(&Default::default()).unwrap(), batch::<B>(&config, 4, 0));
        let (reference, found) = (Reference::new(&network), gradient_of_a_step(&config, 0));
        let states: Vec<_> = reference.forward(leaf(input.to_data())).into_iter().map(Tensor::detach).collect();
        for (index, layer) in network.layers().iter().enumerate() {
            let (mut readout, feedback) =
                (reference.predict(index, &states), layer.feedback().map(|own| leaf::<2>(own.into_data())));
            if let Some(feedback) = &feedback {
                readout = activate(config.layers[index + 1].unit.activation, readout);
                if let LayerKind::Convolution(convolution) = &layer.config().unit.kind {
                    let [channels, height, width] = convolution.output();
                    readout = adaptive_avg_pool2d(
                        readout.reshape([4, channels, height, width]),
                        [height.min(4), width.min(4)],
                    )
                    .flatten(1, 3);
                }
                readout = readout.matmul(feedback.clone().transpose());
            }
            let exact = (loss(config.output, readout, leaf(target.to_data())) / 4.0).backward();
            let mut expected = reference.gradients(&exact);
            expected.extend(
                feedback.map(|own| (format!("layers.{index}.feedback"), own.grad(&exact).unwrap().into_data())),
            );
            assert!(distance(&found, &expected) < 1e-3, "layer {index} of {:?}", config.sizes());
        }
    }
}

#[test]
fn image_readouts_are_the_same_on_both_kernels() {
    let run = || gradient_of_a_step(&large_images().with_direct(DirectFeedback::Primed), 1);
    assert_same_parameters(&run(), &backburn::with_portable_kernels(run), 1e-5);
}
