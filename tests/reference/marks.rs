//! The native layers' cases, on a chain of Burn's `Linear`s with marks and Burn's own optimisers.

use backburn::{
    Activation, OptimizerConfig, OptimizerKind,
    pc::{DirectFeedback, InferenceConfig, MarkConfig, MarkedRuleConfig, Output, States},
};
use burn::{
    backend::{Autodiff, Flex},
    module::{Param, ParamId},
    nn::Linear,
    optim::{
        AdamConfig, AdamWConfig, GradientsParams, MultiGradientsParams, Optimizer, SgdConfig, decay::WeightDecayConfig,
    },
    prelude::*,
    tensor::activation::{leaky_relu, log_softmax, relu, sigmoid},
};
use serde_json::Value;

use crate::{
    TOLERANCE,
    common::{assert_close, exact_gelu, values},
    data, flat, load, matrix,
    pc::{Case, optimizer},
};

type A = Autodiff<Flex>;
type Chain = Vec<Linear<A>>;

fn activate(activation: Activation, z: Tensor<A, 2>) -> Tensor<A, 2> {
    match activation {
        Activation::Linear => z,
        Activation::Relu => relu(z),
        Activation::LeakyRelu => leaky_relu(z, 0.01),
        Activation::Gelu => exact_gelu(z),
        Activation::Sigmoid => sigmoid(z),
        Activation::ElliottSigmoid => z.clone() / (z.abs() + 1.0) * 0.5 + 0.5,
        Activation::Tanh => z.tanh(),
        Activation::HardTanh => z.clamp(-1.0, 1.0),
        other => panic!("no case has {other}"),
    }
}

/// One optimiser for the matrices and one for the biases, which never decay in the cases.
#[derive(Clone)]
struct Pair<O>([O; 2]);

impl<O: Optimizer<Chain, A>> Optimizer<Chain, A> for Pair<O> {
    type Record = ();

    fn step(&mut self, rate: f64, chain: Chain, mut weights: GradientsParams) -> Chain {
        let (mut biases, ids): (_, Vec<ParamId>) =
            (GradientsParams::new(), chain.iter().flat_map(|layer| &layer.bias).map(|bias| bias.id).collect());
        for id in ids {
            weights.remove::<Flex, 1>(id).into_iter().for_each(|gradient| biases.register(id, gradient));
        }
        let chain = self.0[0].step(rate, chain, weights);
        self.0[1].step(rate, chain, biases)
    }

    fn step_multi(&mut self, _: f64, _: Chain, _: MultiGradientsParams) -> Chain {
        unreachable!()
    }

    fn to_record(&self) {}

    fn load_record(self, (): ()) -> Self {
        self
    }
}

fn list(nested: &Value) -> &[Value] {
    nested.as_array().unwrap()
}

fn replay(case: &Case, mut optimizer: impl Optimizer<Chain, A>, rate: f64) {
    let linear = |(weight, bias): (&Value, &Value)| Linear {
        weight: Param::from_tensor(matrix(weight)),
        bias: Some(Param::from_data(data(bias), &Default::default())),
    };
    let mut chain: Chain =
        list(&case.initial["weights"]).iter().zip(list(&case.initial["biases"])).map(linear).collect();
    let config = MarkedRuleConfig::new()
        .with_direct(case.direct)
        .with_inference(InferenceConfig::new().with_steps(case.inference_steps))
        .with_inference_rate(Some(case.inference_rate))
        .with_feedback(crate::pc::optimizer(&case.feedback_optimizer));
    let (rule, has_feedback) = (config.init::<A>().unwrap(), case.direct != DirectFeedback::None);
    rule.set_feedback(list(&case.initial["feedback"]).iter().filter(|_| has_feedback).map(matrix).collect());

    for batch in &case.batches {
        let forward = |chain: &Chain, states: &mut States<A>| {
            let mut z = matrix(&batch["input"]);
            for (index, (layer, &activation)) in chain.iter().zip(&case.activations).enumerate() {
                z = if index > 0 { states.mark_as(MarkConfig::new().with_activation(Some(activation)), z) } else { z };
                z = layer.forward(activate(activation, z));
            }
            z
        };
        let loss = |output: Tensor<A, 2>| match case.output {
            Output::Squared => ((output - matrix(&batch["target"])).square().sum_dim(1) * 0.5).mean(),
            _ => -(log_softmax(output, 1) * matrix(&batch["target"])).sum_dim(1).mean(),
        };
        let step = rule.step(&mut chain, &mut optimizer, rate, forward, loss).unwrap();
        assert_close(&values(step.output), &flat(&batch["prediction"]), TOLERANCE, "prediction");
        // Only under fixed predictions is the first loss also the last.
        if case.direct == DirectFeedback::Primed {
            let energy = step.energies.iter().sum::<f64>() + values(step.loss)[0];
            assert_close(&[energy], &flat(&batch["energy"]), TOLERANCE, "energy");
        }
        let weights: Vec<f64> = chain.iter().flat_map(|layer| values(layer.weight.val())).collect();
        let biases: Vec<f64> = chain.iter().flat_map(|layer| &layer.bias).flat_map(|bias| values(bias.val())).collect();
        let feedback: Vec<f64> = rule.feedback().into_iter().flat_map(values).collect();
        for (name, found) in [("weights", weights), ("biases", biases), ("feedback", feedback)] {
            let expected = if name != "feedback" || has_feedback { flat(&batch["after"][name]) } else { Vec::new() };
            assert_close(&found, &expected, TOLERANCE, name);
        }
    }
}

#[test]
fn a_marked_chain_replays_the_cases_of_its_rules() {
    for (name, case) in
        load::<Case>(&["pc", "primed"]).into_iter().filter(|(_, case)| case.direct != DirectFeedback::Plain)
    {
        println!("{name}");
        let OptimizerConfig { kind, rate, decay, beta_1, beta_2, epsilon, .. } = optimizer(&case.weight_optimizer);
        let (decays, [beta_1, beta_2, epsilon]) =
            ([decay as f32, 0.0], [beta_1, beta_2, epsilon].map(|value| value as f32));
        let penalties = decays.map(|decay| Some(WeightDecayConfig::new(decay)));
        match kind {
            OptimizerKind::Sgd => {
                replay(&case, Pair(penalties.map(|decay| SgdConfig::new().with_weight_decay(decay).init())), rate)
            }
            OptimizerKind::Adam => {
                let adam = AdamConfig::new().with_beta_1(beta_1).with_beta_2(beta_2).with_epsilon(epsilon);
                replay(&case, Pair(penalties.map(|decay| adam.clone().with_weight_decay(decay).init())), rate)
            }
            _ => {
                let adam = AdamWConfig::new().with_beta_1(beta_1).with_beta_2(beta_2).with_epsilon(epsilon);
                replay(&case, Pair(decays.map(|decay| adam.clone().with_weight_decay(decay).init())), rate)
            }
        }
    }
}

#[test]
fn a_marked_chain_replays_the_error_based_case() {
    let (_, case) = crate::methods::cases().into_iter().find(|(name, _)| name.ends_with("error-based.json")).unwrap();
    let network = crate::common::linears(&crate::layers::holding::<A>(&case.network, &case.initial));
    let (activations, mut chain): (Vec<Activation>, Chain) = network.into_iter().unzip();
    let config = MarkedRuleConfig::new().with_direct(DirectFeedback::None).with_inference(case.inference);
    let rule = config.with_inference_rate(Some(case.inference_rate)).init::<A>().unwrap();
    let forward = |chain: &Chain, states: &mut States<A>| {
        let first = chain[0].forward(activate(activations[0], matrix(&case.input)));
        chain.iter().zip(&activations).skip(1).fold(first, |z, (layer, &f)| layer.forward(activate(f, states.mark(z))))
    };
    let loss = |output: Tensor<A, 2>| ((output - matrix(&case.target)).square().sum_dim(1) * 0.5).mean();
    rule.step(&mut chain, &mut SgdConfig::new().init(), case.rate, forward, loss).unwrap();
    for (index, Linear { weight, bias }) in chain.into_iter().enumerate() {
        for (name, found) in [("weight", values(weight.val())), ("bias", values(bias.unwrap().val()))] {
            assert_close(&found, &case.after[&format!("layers.{index}.{name}")], TOLERANCE, name);
        }
    }
}
