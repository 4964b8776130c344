//! A transformer of Burn's stock modules, with one mark after each block.

use backburn::pc::{Segment, States};
use burn::{
    nn::{attention::generate_autoregressive_mask, loss::CrossEntropyLossConfig, transformer::*, *},
    prelude::*,
};

pub const HEADS: usize = 4;

#[derive(Module, Debug)]
pub struct Transformer<B: Backend> {
    /// Those of the characters and of their positions. A later segment of a pipeline has none.
    pub embeddings: Option<[Embedding<B>; 2]>,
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
            embeddings: Some([alphabet, context].map(|count| EmbeddingConfig::new(count, width).init(device))),
            blocks: encoder.init(device).layers,
            norm: LayerNormConfig::new(width).init(device),
            output: LinearConfig::new(width, alphabet).init(device),
            readouts: TransformerEncoderConfig { d_ff: width, n_layers: readouts, ..encoder }.init(device).layers,
        }
    }

    pub fn forward(&self, tokens: Tensor<B, 2, Int>, states: &mut States<B>) -> Tensor<B, 3> {
        self.head(self.run_blocks(self.embed(tokens), states))
    }

    fn embed(&self, tokens: Tensor<B, 2, Int>) -> Tensor<B, 3> {
        let [characters, positions] = self.embeddings.as_ref().expect("only the first segment takes tokens");
        let places = Tensor::<B, 1, Int>::arange(0..tokens.dims()[1] as i64, &tokens.device()).unsqueeze();
        characters.forward(tokens) + positions.forward(places)
    }

    fn run_blocks(&self, x: Tensor<B, 3>, states: &mut States<B>) -> Tensor<B, 3> {
        let mask = generate_autoregressive_mask(x.dims()[0], x.dims()[1], &x.device());
        self.blocks.iter().fold(x, |x, block| states.mark(block.forward(x, None, Some(mask.clone()))))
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

/// In a pipeline, each segment is a transformer of a few blocks, whose head is its readout.
impl<B: Backend> Segment<B, 3> for Transformer<B> {
    fn state(&self, input: TensorData) -> Tensor<B, 3> {
        let device = self.output.weight.device();
        let x = match self.embeddings {
            Some(_) => self.embed(Tensor::from_data(input, &device)),
            None => Tensor::from_data(input, &device),
        };
        self.run_blocks(x, &mut States::off())
    }

    fn readout(&self, state: Tensor<B, 3>) -> Tensor<B, 3> {
        self.head(state)
    }

    fn loss(&self, logits: Tensor<B, 3>, next: TensorData) -> Tensor<B, 1> {
        cross_entropy(logits, &Tensor::from_data(next, &self.output.weight.device()))
    }
}

/// The mean loss of predicting the `next` characters, in nats.
pub fn cross_entropy<B: Backend>(logits: Tensor<B, 3>, next: &Tensor<B, 2, Int>) -> Tensor<B, 1> {
    CrossEntropyLossConfig::new().init(&logits.device()).forward(logits.flatten(0, 1), next.clone().flatten(0, 1))
}
