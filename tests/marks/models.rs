//! Four kinds of model, each plain Burn but for its marks. They are judged on batches that they have not seen.

use backburn::pc::{MarkConfig, Outputs};
use burn::{
    module::AutodiffModule,
    nn::{
        conv::{Conv2d, Conv2dConfig, ConvTranspose2d, ConvTranspose2dConfig},
        loss::{BinaryCrossEntropyLossConfig, CrossEntropyLossConfig},
        pool::{MaxPool2d, MaxPool2dConfig},
        transformer::{TransformerEncoder, TransformerEncoderConfig},
        *,
    },
    optim::AdamConfig,
    tensor::activation::relu,
};

use super::*;

/// `forward` and `loss` take the number of the batch.
fn train<M: AutodiffModule<A>, O: Outputs<A>>(
    mut model: M,
    config: MarkedRuleConfig,
    batches: u64,
    forward: impl Fn(&M, u64, &mut States<A>) -> O,
    loss: impl Fn(O, u64) -> Tensor<A, 1>,
) -> M::InnerModule {
    let (rule, mut optimizer) = (config.init().unwrap(), AdamConfig::new().with_epsilon(1e-10).init());
    for batch in 0..batches {
        let forward = |model: &M, states: &mut States<A>| forward(model, batch, states);
        let step = rule.step(&mut model, &mut optimizer, 0.01, forward, |output| loss(output, batch)).unwrap();
        assert_eq!(step.warnings, []);
    }
    model.valid()
}

fn classify(logits: Tensor<A, 2>, labels: Tensor<A, 1, Int>) -> Tensor<A, 1> {
    CrossEntropyLossConfig::new().init(&logits.device()).forward(logits, labels)
}

#[track_caller]
fn assert_mostly<const D: usize>(hits: Tensor<Flex, D, Bool>, least: f64) {
    let share = values(hits.float().mean())[0];
    assert!(share >= least, "only {share} are right");
}

fn convolution(channels: [usize; 2]) -> Conv2d<A> {
    Conv2dConfig::new(channels, [3, 3]).with_padding(PaddingConfig2d::Same).init(&Default::default())
}

#[derive(Module, Debug)]
struct Cnn<B: Backend> {
    blocks: Vec<(Conv2d<B>, BatchNorm<B>)>,
    pool: MaxPool2d,
    dropout: Dropout,
    head: Linear<B>,
}

impl<B: Backend> Cnn<B> {
    fn forward(&self, mut x: Tensor<B, 4>, states: &mut States<B>) -> Tensor<B, 2> {
        for (convolution, norm) in &self.blocks {
            x = states.mark(self.pool.forward(relu(norm.forward(convolution.forward(x)))));
        }
        self.head.forward(self.dropout.forward(x.flatten(1, 3)))
    }
}

#[test]
fn a_cnn_with_batch_norm_and_dropout_learns_the_digits() {
    let _turn = turn();
    let (mut digits, device) = (backburn::data::digits(), Default::default());
    digits.standardize().unwrap();
    let batches = backburn::batch::DenseBreeder::new(32).unwrap().breed::<A, _>(&digits.train, &device).unwrap();
    let test = &backburn::batch::DenseBreeder::new(500).unwrap().breed::<Flex, _>(&digits.test, &device).unwrap()[0];
    for direct in [DirectFeedback::Primed, DirectFeedback::Gated] {
        let blocks = [[1, 6], [6, 12]]
            .map(|channels| (convolution(channels), BatchNormConfig::new(channels[1]).init(&device)))
            .into();
        let (pool, dropout) = (MaxPool2dConfig::new([2, 2]).init(), DropoutConfig::new(0.1).init());
        let trained = train(
            Cnn { blocks, pool, dropout, head: linear(48, 10) },
            config(direct, 1),
            80,
            |model, batch, states| model.forward(batches[batch as usize].inputs.clone().reshape([-1, 1, 8, 8]), states),
            |logits, batch| classify(logits, batches[batch as usize].targets.clone().argmax(1).squeeze_dim(1)),
        );
        let logits = trained.forward(test.inputs.clone().reshape([-1, 1, 8, 8]), &mut States::off());
        assert_mostly(logits.argmax(1).equal(test.targets.clone().argmax(1)), 0.8);
    }
}

#[derive(Module, Debug)]
struct UNet<B: Backend> {
    down: Conv2d<B>,
    pool: MaxPool2d,
    bottom: Conv2d<B>,
    up: ConvTranspose2d<B>,
    merge: Conv2d<B>,
    head: Conv2d<B>,
}

impl<B: Backend> UNet<B> {
    fn forward(&self, x: Tensor<B, 4>, states: &mut States<B>) -> Tensor<B, 4> {
        let fine = states.mark(relu(self.down.forward(x)));
        let coarse = states.mark(relu(self.bottom.forward(self.pool.forward(fine.clone()))));
        let merged = states.mark(relu(self.merge.forward(Tensor::cat(vec![self.up.forward(coarse), fine], 1))));
        self.head.forward(merged)
    }
}

#[test]
fn a_u_net_learns_two_labels_for_each_pixel_of_images_of_any_size() {
    let _turn = turn();
    fn images<B: Backend>(batch: u64) -> Tensor<B, 4> {
        uniform([4, 1, 4 + 2 * (batch as usize % 2), 4], batch)
    }
    let labels = |x: Tensor<Flex, 4>| {
        let around = burn::tensor::module::avg_pool2d(x.clone(), [3, 3], [1, 1], [1, 1], true, false);
        Tensor::cat(vec![x, around], 1).greater_elem(0.0)
    };
    let model = UNet {
        down: convolution([1, 4]),
        pool: MaxPool2dConfig::new([2, 2]).init(),
        bottom: convolution([4, 4]),
        up: ConvTranspose2dConfig::new([4, 4], [2, 2]).with_stride([2, 2]).init(&Default::default()),
        merge: convolution([8, 4]),
        head: convolution([4, 2]),
    };
    let binary = BinaryCrossEntropyLossConfig::new().with_logits(true).init(&Default::default());
    let trained = train(
        model,
        config(DirectFeedback::Primed, 1),
        150,
        |model, batch, states| model.forward(images(batch), states),
        |logits, batch| {
            binary.forward(logits.flatten::<1>(0, 3), Tensor::from_inner(labels(images(batch)).int().flatten(0, 3)))
        },
    );
    let x = uniform([16, 1, 8, 8], 1000);
    assert_mostly(trained.forward(x.clone(), &mut States::off()).greater_elem(0.0).equal(labels(x)), 0.88);
}

/// Tokens from 1 to 4, whose number differs from batch to batch.
fn tokens<B: Backend>(batch: u64, rows: usize) -> Tensor<B, 2, Int> {
    (uniform::<B, 2>([rows, 4 + batch as usize % 3], batch) * 2.0 + 3.0).int()
}

#[derive(Module, Debug)]
struct Classifier<B: Backend> {
    embedding: Embedding<B>,
    positions: PositionalEncoding<B>,
    encoder: TransformerEncoder<B>,
    head: Linear<B>,
}

impl<B: Backend> Classifier<B> {
    fn forward(&self, tokens: Tensor<B, 2, Int>, states: &mut States<B>) -> Tensor<B, 2> {
        let padding = tokens.clone().equal_elem(0);
        let mut x = self.positions.forward(self.embedding.forward(tokens));
        for layer in &self.encoder.layers {
            x = states.mark(layer.forward(x, Some(padding.clone()), None));
        }
        self.head.forward(x.mean_dim(1).squeeze_dim(1))
    }
}

#[test]
fn a_transformer_over_padded_tokens_learns_which_comes_second() {
    let _turn = turn();
    fn padded<B: Backend>(batch: u64, rows: usize) -> Tensor<B, 2, Int> {
        let tokens = tokens::<B>(batch, rows);
        tokens.slice_fill([0..rows / 2, 3..4 + batch as usize % 3], 0)
    }
    for (direct, steps) in [(DirectFeedback::Primed, 1), (DirectFeedback::None, 2)] {
        let device = Default::default();
        let model = Classifier {
            embedding: EmbeddingConfig::new(5, 16).init(&device),
            positions: PositionalEncodingConfig::new(16).with_max_sequence_size(6).with_max_timescale(10).init(&device),
            encoder: TransformerEncoderConfig::new(16, 16, 2, 2).with_norm_first(true).init(&device),
            head: linear(16, 5),
        };
        let trained = train(
            model,
            config(direct, steps),
            100,
            |model, batch, states| model.forward(padded(batch, 16), states),
            |logits, batch| classify(logits, padded(batch, 16).narrow(1, 1, 1).squeeze_dim(1)),
        );
        let x = padded(1000, 200);
        assert_mostly(trained.forward(x.clone(), &mut States::off()).argmax(1).equal(x.narrow(1, 1, 1)), 0.95);
    }
}

#[derive(Module, Debug)]
struct Recurrent<B: Backend> {
    embedding: Embedding<B>,
    layers: Vec<Lstm<B>>,
    head: Linear<B>,
}

impl<B: Backend> Recurrent<B> {
    fn forward(&self, tokens: Tensor<B, 2, Int>, states: &mut States<B>) -> Tensor<B, 3> {
        let x = self.embedding.forward(tokens);
        self.head.forward(self.layers.iter().fold(x, |x, layer| states.mark(layer.forward(x, None).0)))
    }

    /// The same, with a mark at each time step.
    fn stepwise(&self, tokens: Tensor<B, 2, Int>, states: &mut States<B>) -> Tensor<B, 3> {
        let mut memories: Vec<Option<LstmState<B, 2>>> = self.layers.iter().map(|_| None).collect();
        let mut step = |mut x: Tensor<B, 3>| {
            for (index, (layer, memory)) in self.layers.iter().zip(&mut memories).enumerate() {
                let LstmState { cell, hidden } = layer.forward(x, memory.take()).1;
                let hidden = states.mark_as(MarkConfig::new().with_series(Some(index)), hidden);
                (x, *memory) = (hidden.clone().unsqueeze_dim(1), Some(LstmState::new(cell, hidden)));
            }
            x
        };
        self.head.forward(Tensor::cat(self.embedding.forward(tokens).iter_dim(1).map(&mut step).collect(), 1))
    }
}

#[test]
fn stacked_lstms_learn_to_echo_with_class_weights_and_padding() {
    let _turn = turn();
    fn previous<B: Backend>(x: Tensor<B, 2, Int>) -> Tensor<B, 2, Int> {
        x.zeros_like().slice_assign(s![.., 1..], x.slice(s![.., ..-1]))
    }
    let weighed =
        CrossEntropyLossConfig::new().with_pad_tokens(Some(vec![0])).with_weights(Some(vec![1.0, 1.0, 2.0, 1.0, 0.5]));
    let (device, weighed) = (Default::default(), weighed.init(&Default::default()));
    for forward in [Recurrent::forward, Recurrent::stepwise] {
        let layers = [4, 12].map(|width| LstmConfig::new(width, 12, true).init(&device)).into();
        let trained = train(
            Recurrent { embedding: EmbeddingConfig::new(5, 4).init(&device), layers, head: linear(12, 5) },
            config(DirectFeedback::Primed, 1),
            150,
            |model, batch, states| forward(model, tokens(batch, 16), states),
            |logits, batch| weighed.forward(logits.flatten(0, 1), previous(tokens(batch, 16)).flatten(0, 1)),
        );
        let x = tokens(1001, 100);
        let guesses = trained.forward(x.clone(), &mut States::off()).argmax(2).squeeze_dim(2);
        assert_mostly(guesses.equal(previous(x)).slice(s![.., 1..]), 0.95);
    }
}
