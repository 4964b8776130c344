//! Trains a character-level transformer by local rules. The model is plain Burn, with one mark after each block.

#[path = "../common/mod.rs"]
mod common;
mod model;

use std::{num::NonZeroUsize, path::PathBuf, time::Instant};

use backburn::data::{Loader, Text};
use backburn::pc::{MarkedRuleConfig, Method, States};
use backburn::{DefaultBackend as B, Schedule};
use burn::optim::{AdamWConfig, Optimizer};
use burn::{backend::Autodiff, module::AutodiffModule, prelude::*, tensor::activation::softmax};
use common::{Outcome, progress::Bar};
use model::{HEADS, Transformer, cross_entropy};
use rand::{RngExt, SeedableRng, distr::weighted::WeightedIndex, rngs::Xoshiro256PlusPlus as Generator};

/// Trains a character-level transformer on a text, and writes a sample.
#[derive(clap::Parser)]
struct Flags {
    /// A text file, gzipped or not, whose last tenth is held out [default: the Apache licence]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// How the model learns: primed, gated, pc, sweep, error-based or backprop
    #[arg(long, value_name = "NAME", default_value_t)]
    method: Method,
    /// Inference steps for each batch [default: the method's]
    #[arg(long, value_name = "T")]
    steps: Option<usize>,
    /// The primed rule's readout: the model's own head, or a matrix for each state
    #[arg(long, value_name = "KIND", default_value = "head", value_parser = ["head", "linear"])]
    readout: String,
    /// Batches to learn from
    #[arg(long, value_name = "N", default_value = "1500")]
    updates: NonZeroUsize,
    /// Transformer blocks
    #[arg(long, value_name = "N", default_value = "4")]
    blocks: NonZeroUsize,
    /// Features of each character, a multiple of 4
    #[arg(long, value_name = "N", default_value = "64")]
    width: NonZeroUsize,
    /// Characters in a window
    #[arg(long, value_name = "N", default_value = "64")]
    context: NonZeroUsize,
    /// Windows in a batch
    #[arg(long, value_name = "N", default_value = "32")]
    batch: NonZeroUsize,
    /// AdamW's rate at the top of its schedule
    #[arg(long, value_name = "RATE", default_value_t = 6e-3)]
    learning_rate: f64,
    /// The step size of the states [default: the method's]
    #[arg(long, value_name = "RATE")]
    inference_rate: Option<f64>,
    /// Characters in the sample
    #[arg(long, value_name = "N", default_value_t = 300)]
    sample: usize,
    /// Decides the first weights, the batches and the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// End the output with a JSON object of the results
    #[arg(long)]
    json: bool,
}

fn check(flags: &Flags, text: &Text) -> Outcome {
    if !flags.width.get().is_multiple_of(HEADS) {
        return Err(format!("the width is {}, but must be a multiple of the {HEADS} heads", flags.width).into());
    }
    if !(flags.learning_rate > 0.0 && flags.learning_rate.is_finite()) {
        return Err(format!("the learning rate is {}, but must be finite and above 0", flags.learning_rate).into());
    }
    let [blocks, width, context, batch] =
        [flags.blocks, flags.width, flags.context, flags.batch].map(|n| n.get() as f64);
    let (alphabet, limit) = (text.alphabet().len() as f64, backburn::memory_limit());
    // Autodiff keeps about 60 values for each feature of a block, and 8 for each attention weight or logit.
    let activations = batch * context * (blocks * (60.0 * width + 8.0 * HEADS as f64 * context) + 8.0 * alphabet);
    let bytes = 4.0 * (activations + 6.0 * width * (12.0 * blocks * width + 2.0 * alphabet));
    if bytes > limit as f64 {
        return Err(format!("these sizes need about {bytes:.1e} bytes, more than the limit of {limit}").into());
    }
    if flags.updates.get() as f64 * batch * context > 20.0 * text.training().len() as f64 {
        common::note("warning: the model will learn so short a text by heart; give more `--data` or fewer `--updates`");
    }
    Ok(())
}

fn train(flags: &Flags, text: &Text, generator: &mut Generator, device: &Device<B>) -> Outcome<Transformer<B>> {
    let (blocks, updates) = (flags.blocks.get(), flags.updates.get());
    let mut config = MarkedRuleConfig::new().with_method(flags.method).with_seed(flags.seed);
    config.inference = flags.steps.map(|steps| flags.method.inference(blocks).with_steps(steps));
    let rule = config.with_inference_rate(flags.inference_rate).init::<Autodiff<B>>()?;
    B::seed(device, flags.seed);
    let mut model = Transformer::new(text.alphabet().len(), flags.context.get(), flags.width.get(), blocks, device);
    common::note(format_args!("{} parameters, {} training characters", model.num_params(), text.training().len()));
    // Errors deep in a network are far smaller than Burn's own epsilon.
    let mut optimizer = AdamWConfig::new().with_beta_2(0.95).with_epsilon(1e-12).with_weight_decay(0.1).init();
    let bar = Bar::new();
    for update in 1..=updates {
        let batch = text.training_batch(flags.batch.get(), generator, device);
        let forward = |model: &Transformer<_>, states: &mut States<_>| model.forward(batch.tokens.clone(), states);
        let loss = |logits| cross_entropy(logits, &batch.next);
        let factor = Schedule::new().factor(update - 1, updates);
        rule.set_rate_scale(factor)?;
        let loss = if flags.method == Method::Primed && flags.readout == "head" {
            let step = rule.gradients_by_head(&model, forward, Transformer::head, loss)?;
            model = optimizer.step(flags.learning_rate * factor, model, step.gradients);
            step.loss.into_scalar()
        } else {
            rule.step(&mut model, &mut optimizer, flags.learning_rate * factor, forward, loss)?.loss.into_scalar()
        };
        bar.update(update, updates, format!("loss {loss:.3}"));
        if update.is_multiple_of(100) {
            bar.line(format!("update {update:>5}  loss {loss:.3}"));
        }
    }
    Ok(model.valid())
}

fn run(flags: &Flags) -> Outcome {
    let text = match &flags.data {
        Some(path) => Text::new(&Loader::new().text(path)?, flags.context.get())?,
        None => Text::new(include_str!("../../LICENSE-APACHE"), flags.context.get())?,
    };
    check(flags, &text)?;
    let device = common::device()?;
    let mut generator = Generator::seed_from_u64(flags.seed);
    let started = Instant::now();
    let model = train(flags, &text, &mut generator, &device)?;
    let seconds = started.elapsed().as_secs_f64();

    let (mut sum, mut windows) = (0.0, 0.0);
    for batch in text.validation_batches(flags.batch.get(), &device) {
        let rows = batch.tokens.dims()[0] as f64;
        let logits = model.forward(batch.tokens, &mut States::off());
        sum += rows * cross_entropy(logits, &batch.next).into_scalar().elem::<f64>();
        windows += rows;
    }
    let loss = sum / windows;
    if !loss.is_finite() {
        return Err(format!("the validation loss is {loss}. Lower the learning rate").into());
    }

    // The sample goes on from the first window that was held out.
    let mut window = text.validation()[..flags.context.get()].to_vec();
    let mut sample = String::new();
    for _ in 0..flags.sample {
        let tokens = Tensor::from_data(TensorData::new(window.clone(), [1, window.len()]), &device);
        let logits = model.forward(tokens, &mut States::off()).narrow(1, window.len() - 1, 1);
        let next = generator.sample(WeightedIndex::new(softmax(logits, 2).into_data().iter::<f32>())?);
        sample.push(text.alphabet()[next]);
        window.remove(0);
        window.push(next as u32);
    }
    let ms = 1e3 * seconds / flags.updates.get() as f64;
    common::print(format!("{sample}\n"))?;
    common::print(format!("validation loss {loss:.4} nats after {seconds:.2} s of training ({ms:.1} ms a step)"))?;
    if flags.json {
        common::print(
            serde_json::json!({"validation_loss": loss, "train_seconds": seconds, "ms_per_step": ms, "sample": sample}),
        )?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
