//! Modules whose parameters are transformed when they are saved and loaded, as in a `Linear` in column layout.

use backburn::{
    gan::{Generator, Member, offspring},
    pc::{KppcLayerConfig, KppcNetworkConfig},
};
use burn::{module::AutodiffModule, nn::LinearLayout, optim::SgdConfig};

use super::{common::assert_close, *};

#[derive(Module, Debug)]
struct Columns<B: Backend> {
    linear: Linear<B>,
}

impl<B: Backend> Columns<B> {
    /// A square weight has the same shape when it is transposed, so nothing complains.
    fn new() -> Self {
        let module = Self { linear: LinearConfig::new(3, 3).with_layout(LinearLayout::Col).init(&Default::default()) };
        module.num_params();
        module
    }

    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        self.linear.forward(input)
    }

    fn output(&self) -> Vec<f64> {
        values(self.forward(uniform([4, 3], 0)))
    }
}

impl<B: Backend> Generator<B, 2> for Columns<B> {
    fn d_noise(&self) -> usize {
        3
    }

    fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, 2> {
        self.forward(noise)
    }
}

#[track_caller]
fn assert_saves_and_loads<B: Backend>(copy: Columns<B>, expected: &[f64]) {
    assert_close(&copy.output(), expected, 1e-6, "the copy's output");
    let saved = Columns::<B>::new().load_record(copy.clone().into_record());
    assert_close(&saved.output(), expected, 1e-6, "the output after a save");
    let other = Columns::<B>::new();
    assert_close(
        &copy.load_record(other.clone().into_record()).output(),
        &other.output(),
        1e-6,
        "the output after a load",
    );
}

#[test]
fn a_wrapped_module_keeps_its_layout() {
    let _turn = turn();
    let module = Columns::<A>::new();
    let layer = KppcLayerConfig::module(&module, &[3], Columns::forward, Columns::forward).unwrap();
    let network = KppcNetworkConfig::new(vec![layer]).init::<A>(&Default::default()).unwrap();
    assert_saves_and_loads::<A>(network.layers()[0].to_module().unwrap(), &module.output());
}

#[test]
fn members_and_offspring_keep_their_layout() {
    let _turn = turn();
    let module = Columns::<A>::new();
    let member = Member::new(module.clone()).unwrap();
    assert_saves_and_loads::<A>(member.to_module().unwrap(), &module.output());
    assert_saves_and_loads::<Flex>(member.valid().to_module().unwrap(), &module.output());
    assert_saves_and_loads(offspring(&module), &module.output());
}

#[test]
fn a_marked_model_keeps_its_layout() {
    let _turn = turn();
    let mut model = [Columns::<A>::new(), Columns::new()];
    let forward = |model: &[Columns<A>; 2], states: &mut States<A>| {
        model[1].forward(states.mark(model[0].forward(uniform([6, 3], 1))))
    };
    let rule = config(DirectFeedback::Gated, 1).init().unwrap();
    rule.step(&mut model, &mut SgdConfig::new().init(), 0.1, forward, cross_entropy).unwrap();
    assert_saves_and_loads(model[0].clone(), &model[0].output());
}
