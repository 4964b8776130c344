//! A step of wrapped modules under `primed`, beside Burn's backprop through the same modules.

mod common;

use backburn::{
    DefaultBackend as B,
    pc::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, Trainer},
};
use burn::{
    backend::Autodiff,
    nn::{
        BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig,
        attention::{MhaInput, MultiHeadAttention, MultiHeadAttentionConfig},
    },
    optim::{AdamWConfig, GradientsParams, Optimizer},
    prelude::*,
    tensor::{
        Distribution,
        activation::{log_softmax, relu},
    },
};
use common::{Contender, race};

type A = Autodiff<B>;

const BLOCKS: usize = 4;
const BATCH: usize = 64;
const CLASSES: usize = 10;

/// Attention if it has any, and then two dense layers.
#[derive(Module, Debug)]
struct Block<B: Backend> {
    attention: Option<MultiHeadAttention<B>>,
    up: Linear<B>,
    norm: Option<BatchNorm<B>>,
    dropout: Dropout,
    down: Linear<B>,
}

impl<B: Backend> Block<B> {
    fn forward(&self, x: Tensor<B, 3>) -> Tensor<B, 3> {
        let x =
            self.attention.iter().fold(x, |x, attention| x.clone() + attention.forward(MhaInput::self_attn(x)).context);
        let [rows, tokens, width] = x.dims();
        let hidden = self.up.forward(x.clone().reshape([rows * tokens, width]));
        let hidden = self.norm.iter().fold(hidden, |hidden, norm| norm.forward(hidden));
        x + self.down.forward(self.dropout.forward(relu(hidden))).reshape([rows, tokens, width])
    }
}

fn compare(title: &str, [tokens, width]: [usize; 2], attends: bool, regularises: bool) {
    let device = Default::default();
    let block = |_| Block::<A> {
        attention: attends.then(|| MultiHeadAttentionConfig::new(width, 4).with_dropout(0.0).init(&device)),
        up: LinearConfig::new(width, 2 * width).init(&device),
        norm: regularises.then(|| BatchNormConfig::new(2 * width).init(&device)),
        dropout: DropoutConfig::new(if regularises { 0.1 } else { 0.0 }).init(),
        down: LinearConfig::new(2 * width, width).init(&device),
    };
    let blocks: Vec<Block<A>> = (0..BLOCKS).map(block).collect();
    let input = Tensor::<B, 2>::random([BATCH, tokens * width], Distribution::Normal(0.0, 1.0), &device);
    let target =
        Tensor::<B, 1, Int>::arange(0..BATCH as i64, &device).remainder_scalar(CLASSES as i64).float().one_hot(CLASSES);

    let wrapped = blocks
        .iter()
        .map(|block| KppcLayerConfig::module(block, &[tokens, width], Block::forward, Block::forward).unwrap());
    let layers = wrapped.chain([KppcLayerConfig::new(tokens * width, CLASSES)]).collect();
    let network = KppcNetworkConfig::new(layers).with_direct(DirectFeedback::Primed).init::<B>(&device).unwrap();
    let (mut trainer, batch) = (Trainer::new(network).unwrap(), (input.clone(), target.clone()));
    trainer.set_rate_scale(1e-3).unwrap();
    let ours = Contender::new("primed, T = 1", move || drop(trainer.step(batch.0.clone(), batch.1.clone()).unwrap()));

    let mut model = Some((blocks, LinearConfig::new(tokens * width, CLASSES).init::<A>(&device)));
    let mut optimizer = AdamWConfig::new().init();
    let backprop = Contender::new("Burn's backprop", move || {
        let current = model.take().unwrap();
        let first = Tensor::<A, 2>::from_inner(input.clone()).reshape([BATCH, tokens, width]);
        let last = current.0.iter().fold(first, |x, block| block.forward(x)).reshape([BATCH, tokens * width]);
        let loss = -(log_softmax(current.1.forward(last), 1) * Tensor::from_inner(target.clone())).mean();
        let gradients = GradientsParams::from_grads(loss.backward(), &current);
        model = Some(optimizer.step(3e-6, current, gradients));
    });
    race(&format!("{BLOCKS} blocks {title}, batch {BATCH}"), vec![backprop, ours]);
}

fn main() {
    common::run(&[
        ("dense", || compare("of 256-512-256", [1, 256], false, false)),
        ("normed", || compare("of 64-128-64 on 16 tokens, with batch norm and dropout", [16, 64], false, true)),
        ("attention", || compare("of attention on 32 tokens of 64", [32, 64], true, false)),
    ]);
}
