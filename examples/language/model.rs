//! A transformer of Burn's stock modules, with one mark after each block.

use backburn::pc::States;
use burn::{
    nn::{attention::generate_autoregressive_mask, loss::CrossEntropyLossConfig, transformer::*, *},
    prelude::*,
};

pub const HEADS: usize = 4;

#[derive(Module, Debug)]
pub struct Transformer<B: Backend> {
    tokens: Embedding<B>,
    positions: Embedding<B>,
    blocks: Vec<TransformerEncoderLayer<B>>,
    norm: LayerNorm<B>,
    output: Linear<B>,
    /// An extra block for each cut, which only training uses.
    readouts: Vec<TransformerEncoderLayer<B>>,
}

impl<B: Backend> Transformer<B> {
    pub fn new(alphabet: usize, [context, width, blocks]: [usize; 3], readouts: usize, device: &B::Device) -> Self {
        let encoder = TransformerEncoderConfig::new(width, 4 * width, HEADS, blocks).with_norm_first(true);
        let encoder = encoder.with_dropout(0.0);
        Self {
            tokens: EmbeddingConfig::new(alphabet, width).init(device),
            positions: EmbeddingConfig::new(context, width).init(device),
            blocks: encoder.init(device).layers,
            norm: LayerNormConfig::new(width).init(device),
            output: LinearConfig::new(width, alphabet).init(device),
            readouts: TransformerEncoderConfig { d_ff: width, n_layers: readouts, ..encoder }.init(device).layers,
        }
    }

    pub fn forward(&self, tokens: Tensor<B, 2, Int>, states: &mut States<B>) -> Tensor<B, 3> {
        let ([rows, length], device) = (tokens.dims(), tokens.device());
        let mask = generate_autoregressive_mask(rows, length, &device);
        let positions = Tensor::<B, 1, Int>::arange(0..length as i64, &device).unsqueeze();
        let mut x = self.tokens.forward(tokens) + self.positions.forward(positions);
        for block in &self.blocks {
            x = states.mark(block.forward(x, None, Some(mask.clone())));
        }
        self.head(x)
    }

    pub fn head(&self, x: Tensor<B, 3>) -> Tensor<B, 3> {
        self.output.forward(self.norm.forward(x))
    }

    /// The cut's extra block, and then the head, which learns from the model's output alone.
    pub fn readout(&self, cut: usize, x: Tensor<B, 3>) -> Tensor<B, 3> {
        let mask = generate_autoregressive_mask(x.dims()[0], x.dims()[1], &x.device());
        let x = self.readouts[cut].forward(x, None, Some(mask));
        self.output.clone().no_grad().forward(self.norm.clone().no_grad().forward(x))
    }
}

/// The mean loss of predicting the `next` characters, in nats.
pub fn cross_entropy<B: Backend>(logits: Tensor<B, 3>, next: &Tensor<B, 2, Int>) -> Tensor<B, 1> {
    CrossEntropyLossConfig::new().init(&logits.device()).forward(logits.flatten(0, 1), next.clone().flatten(0, 1))
}
