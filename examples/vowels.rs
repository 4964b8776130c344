//! A recurrent network that is trained through time on `Sequence` and `Variable`.

mod common;

use backburn::{
    DefaultBackend as B, Result, Schedule,
    autograd::Variable,
    batch::{Fill, Padded, SeriesBreeder},
};
use burn::{optim::*, prelude::*};

const HIDDEN: usize = 48;
/// The shape of each parameter and the bound of its first values. There are 12 features and 9 speakers.
const PARAMETERS: [([usize; 2], f64); 5] =
    [([12, HIDDEN], 0.8), ([HIDDEN, HIDDEN], 0.1), ([1, HIDDEN], 0.0), ([HIDDEN, 9], 0.1), ([1, 9], 0.0)];

/// Identifies the speakers of Japanese Vowels with a small recurrent network.
#[derive(clap::Parser)]
struct Flags {
    /// Passes over the training set
    #[arg(long, default_value_t = 60)]
    epochs: usize,
    /// Decides the first weights and the order of the utterances
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// Logits from the mean hidden state. The mask keeps the padding out of that mean.
fn forward(parameters: &[Variable<B>], batch: &Padded<B>) -> Result<Variable<B>> {
    let [input, recurrent, bias, output, output_bias] = parameters else { unreachable!("there are five") };
    let zeros = Variable::new(Tensor::<B, 2>::zeros([batch.lengths.len(), HIDDEN], &batch.mask.device()));
    let (mut state, mut sum) = (zeros.clone(), zeros);
    for (step, frames) in batch.sequence.iter().enumerate() {
        state = (Variable::new(frames.value()).matmul(input)? + state.matmul(recurrent)? + bias).tanh();
        sum = sum + &state * Variable::new(batch.mask_at(step)?);
    }
    let lengths = Variable::new(batch.mask.clone().sum_dim(0).transpose());
    Ok((sum / lengths).matmul(output)? + output_bias)
}

fn cross_entropy(logits: &Variable<B>, targets: Tensor<B, 2>) -> Result<Variable<B>> {
    let shifted = logits - logits.max_dim(1)?.detach();
    let log_probabilities = &shifted - shifted.exp().sum_dim(1)?.log();
    Ok(-(log_probabilities * Variable::new(targets)).sum() / logits.shape()[0] as f64)
}

fn run(flags: &Flags) -> common::Outcome {
    let device = common::device()?;
    let (train, test) = backburn::data::japanese_vowels();
    let mut parameters = Vec::new();
    for ((shape, bound), index) in PARAMETERS.into_iter().zip(0..) {
        let fill = Fill::uniform(bound).with_seed(flags.seed.wrapping_mul(8) + index);
        parameters.push(Variable::new(fill.tensor::<B, 2>(shape, &device)?).require_grad());
    }
    let optimizer = AdamWConfig::new().with_weight_decay(0.05).build();
    let mut states: Vec<Option<AdamWState<B, 2>>> = vec![None; parameters.len()];

    let bar = common::progress::Bar::new();
    for epoch in 0..flags.epochs {
        let rate = 0.01 * Schedule::new().factor(epoch, flags.epochs);
        for batch in SeriesBreeder::new(18)?.with_shuffle(flags.seed).breed::<B, _>(&train, epoch, &device)? {
            let loss = cross_entropy(&forward(&parameters, &batch)?, batch.targets)?;
            loss.backward()?;
            bar.update(epoch, flags.epochs, format!("loss {}", loss.data()));
            for (parameter, state) in parameters.iter().zip(&mut states) {
                let gradient = parameter.grad().ok_or("a parameter has no gradient")?.tensor()?;
                let (value, next_state) = optimizer.step(rate, parameter.data().tensor()?, gradient, state.take());
                parameter.set_data(value)?;
                parameter.zero_grad();
                *state = next_state;
            }
        }
    }
    drop(bar);

    let test = SeriesBreeder::new(usize::MAX)?.breed::<B, _>(&test, 0, &device)?.remove(0);
    let guesses = forward(&parameters, &test)?.data().tensor::<2>()?.argmax(1);
    let accuracy = guesses.equal(test.targets.argmax(1)).float().mean().into_scalar();
    Ok(common::print(format!("test accuracy {:.2}% on {} utterances", 100.0 * accuracy, test.lengths.len()))?)
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
