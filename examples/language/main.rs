//! Trains a character-level transformer by local rules. The model is plain Burn, with one mark after each block.

#[path = "../common/mod.rs"]
mod common;
mod model;

use std::{num::NonZeroUsize, path::PathBuf, time::Instant};

use backburn::data::{Loader, Text};
use backburn::optim::{AdamWConfig, Optimizer};
use backburn::pc::{Cuts, MarkedRuleConfig, MarkedRun, Method, States};
use backburn::{DefaultBackend as B, Schedule, checkpoint};
use burn::{backend::Autodiff, module::AutodiffModule, prelude::*, tensor::activation::softmax};
use common::{Outcome, progress::Bar};
use model::{HEADS, Transformer, cross_entropy};
use rand::{RngExt, SeedableRng, distr::weighted::WeightedIndex, rngs::Xoshiro256PlusPlus as Generator};
use serde_json::json;

/// Trains a character-level transformer on a text, and writes a sample.
#[derive(clap::Parser)]
struct Flags {
    /// A text file, gzipped or not, whose last tenth is held out [default: the Apache licence]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The run is saved here every 100 updates, at its end, and on Ctrl-C
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Go on with the run in the checkpoint, given the same text and flags
    #[arg(long, requires = "checkpoint")]
    resume: bool,
    /// Do not train, but let the model in the checkpoint go on from this text
    #[arg(long, value_name = "TEXT", requires = "checkpoint", conflicts_with_all = ["resume", "data", "json"])]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prompt: Option<String>,
    /// Characters in the sample
    #[arg(long, value_name = "N", default_value_t = 300)]
    sample: usize,
    /// End the output with a JSON object of the results
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

// The flags that decide a run. Its checkpoint keeps them.
#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
struct Settings {
    /// How the model learns: primed, gated, pc, sweep, error-based or backprop
    #[arg(long, value_name = "NAME", default_value_t)]
    method: Method,
    /// The marks that the primed rule uses: a count, or all [default: 1 to 3, or all if --steps is given]
    #[arg(long, value_name = "N")]
    cuts: Option<Cuts>,
    /// Inference steps for each batch [default: the method's, or 0 with cuts]
    #[arg(long, value_name = "T")]
    steps: Option<usize>,
    /// The primed rule's readout: the model's own head, a matrix, or an extra block below the head
    #[arg(long, value_name = "KIND", default_value = "head", value_parser = ["head", "linear", "block"])]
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
    /// Decides the first weights, the batches and the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

fn check(flags: &Settings, text: &Text) -> Outcome {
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

fn build<B: Backend>(flags: &Settings, alphabet: &[char], device: &B::Device) -> Transformer<B> {
    let sizes = [flags.context, flags.width, flags.blocks].map(NonZeroUsize::get);
    let cuts = if let Some(Cuts::Count(cuts)) = flags.cuts { cuts.min(sizes[2]) } else { sizes[2] };
    Transformer::new(alphabet.len(), sizes, if flags.readout == "block" { cuts } else { 0 }, device)
}

/// Also gives the number of updates that it has made.
fn train(all: &Flags, text: &Text, device: &Device<B>) -> Outcome<(Transformer<B>, usize)> {
    let (flags, updates) = (&all.settings, all.settings.updates.get());
    let mut config = MarkedRuleConfig::new().with_method(flags.method).with_seed(flags.seed);
    config.inference = flags.steps.map(|steps| flags.method.inference(flags.blocks.get()).with_steps(steps));
    config = flags.cuts.clone().map_or(config, |cuts| config.with_cuts(cuts));
    let mut rule = config.with_inference_rate(flags.inference_rate).init::<Autodiff<B>>()?;
    B::seed(device, flags.seed);
    let mut model = build(flags, text.alphabet(), device);
    // Errors deep in a network are far smaller than Burn's own epsilon.
    let mut optimizer = AdamWConfig::new().with_beta_2(0.95).with_epsilon(1e-12).with_weight_decay(0.1).init();
    let checksum = crc32fast::hash(&serde_json::to_vec(&(text.alphabet(), text.training(), text.validation()))?);
    if let Some(path) = &all.checkpoint {
        checkpoint::check_output(path, all.data.as_deref().as_slice())?;
        if all.resume {
            let run = MarkedRun::open(path)?;
            let (saved_flags, _, saved_checksum): (Settings, Vec<char>, u32) = run.notes()?;
            checkpoint::check_same("flags", &saved_flags, flags)?;
            checkpoint::check_same("the text's checksum", &saved_checksum, &checksum)?;
            (model, optimizer) = (run.load_model(model, device)?, run.load_optimizer(optimizer, device)?);
            rule = run.rule(device)?;
        } else if let Some(copy) = checkpoint::keep_previous(path)? {
            common::note(format_args!("the earlier run is kept as {}", copy.display()));
        }
        common::catch_interrupts()?;
    }
    common::note(format_args!("{} parameters, {} training characters", model.num_params(), text.training().len()));
    let (bar, done) = (Bar::new(), rule.steps_taken() as usize);
    for update in done + 1..=updates {
        // A batch follows from the seed and the update alone, so that a run resumes exactly.
        let mut generator = Generator::seed_from_u64(flags.seed.rotate_left(32) ^ update as u64);
        let batch = text.training_batch(flags.batch.get(), &mut generator, device);
        let forward = |model: &Transformer<_>, states: &mut States<_>| model.forward(batch.tokens.clone(), states);
        let loss = |logits| cross_entropy(logits, &batch.next);
        let factor = Schedule::new().factor(update - 1, updates);
        rule.set_rate_scale(factor)?;
        let loss = if flags.method == Method::Primed && flags.readout != "linear" {
            let step = match flags.readout.as_str() {
                "head" => rule.gradients_by_head(&model, forward, Transformer::head, loss)?,
                _ => rule.gradients_by_readouts(&model, forward, Transformer::readout, loss)?,
            };
            model = optimizer.step(flags.learning_rate * factor, model, step.gradients);
            step.loss.into_scalar()
        } else {
            rule.step(&mut model, &mut optimizer, flags.learning_rate * factor, forward, loss)?.loss.into_scalar()
        };
        bar.update(update, updates, format!("loss {loss:.3}"));
        if update.is_multiple_of(100) {
            bar.line(format!("update {update:>5}  loss {loss:.3}"));
        }
        let stops = common::interrupted() && update < updates;
        if let Some(path) = all.checkpoint.as_ref().filter(|_| stops || update % 100 == 0 || update == updates) {
            rule.save(path, &model, &optimizer, &(flags, text.alphabet(), checksum))?;
        }
        if stops {
            return Err(format!("interrupted and saved at update {update}; go on with --resume").into());
        }
    }
    Ok((model.valid(), updates.saturating_sub(done)))
}

/// Draws the characters that follow these tokens.
fn write(model: &Transformer<B>, alphabet: &[char], context: usize, start: &[u32], flags: &Flags) -> Outcome<String> {
    let (mut tokens, mut generator) = (start.to_vec(), Generator::seed_from_u64(flags.settings.seed));
    for _ in 0..flags.sample {
        let window = &tokens[tokens.len().saturating_sub(context)..];
        let input = Tensor::from_data(TensorData::new(window.to_vec(), [1, window.len()]), &model.devices()[0]);
        let logits = model.forward(input, &mut States::off()).narrow(1, window.len() - 1, 1);
        tokens.push(generator.sample(WeightedIndex::new(softmax(logits, 2).into_data().iter::<f32>())?) as u32);
    }
    Ok(tokens[start.len()..].iter().map(|&token| alphabet[token as usize]).collect())
}

fn answer(run: &MarkedRun, prompt: &str, flags: &Flags) -> Outcome {
    let ((saved, alphabet, _), device): ((Settings, Vec<char>, u32), _) = (run.notes()?, common::device()?);
    let model = run.load_model(build(&saved, &alphabet, &device), &device)?;
    let token = |letter: char| alphabet.iter().position(|&known| known == letter).map(|at| at as u32).ok_or(letter);
    let start: Result<Vec<u32>, char> = prompt.chars().map(token).collect();
    let start = start.map_err(|letter| format!("the prompt has {letter:?}, which the model's text did not have"))?;
    Ok(common::print(format!("{prompt}{}", write(&model, &alphabet, saved.context.get(), &start, flags)?))?)
}

fn run(flags: &Flags) -> Outcome {
    if let Some((path, prompt)) = flags.checkpoint.as_ref().zip(flags.prompt.as_ref()) {
        return answer(&MarkedRun::open(path)?, prompt, flags);
    }
    let context = flags.settings.context.get();
    let text = match &flags.data {
        Some(path) => Text::new(&Loader::new().text(path)?, context)?,
        None => Text::new(include_str!("../../LICENSE-APACHE"), context)?,
    };
    check(&flags.settings, &text)?;
    let device = common::device()?;
    let started = Instant::now();
    let (model, updates) = train(flags, &text, &device)?;
    let seconds = started.elapsed().as_secs_f64();

    let (mut sum, mut windows) = (0.0, 0.0);
    for batch in text.validation_batches(flags.settings.batch.get(), &device) {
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
    let sample = write(&model, text.alphabet(), context, &text.validation()[..context], flags)?;
    let ms = 1e3 * seconds / updates.max(1) as f64;
    common::print(format!("{sample}\n"))?;
    common::print(format!("validation loss {loss:.4} nats after {seconds:.2} s of training ({ms:.1} ms a step)"))?;
    let results = json!({"validation_loss": loss, "train_seconds": seconds, "ms_per_step": ms, "sample": sample});
    Ok(if flags.json { common::print(results) } else { Ok(()) }?)
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
