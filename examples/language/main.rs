//! Trains a character-level transformer by local rules. The model is plain Burn, with one mark after each block.

#[path = "../common/mod.rs"]
mod common;
mod learner;
mod model;

use std::{num::NonZeroUsize, path::PathBuf, time::Instant};

use backburn::data::{Loader, Text};
use backburn::pc::{Cuts, Method};
use backburn::{DefaultBackend as B, Schedule, checkpoint};
use burn::{prelude::*, tensor::activation::softmax};
use common::{Outcome, Parallelism, progress::Bar};
use learner::Learner;
use model::{HEADS, cross_entropy};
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
#[derive(Clone, clap::Args, serde::Serialize, serde::Deserialize)]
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
    /// With layers, the ranks of an MPI job share the segments between the cuts, and each segment has its own head
    #[arg(long, value_name = "WHAT", default_value = "batch")]
    split: Parallelism,
    /// With --split layers, send the states as bf16, which halves the traffic
    #[arg(long, requires = "split")]
    bf16: bool,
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

/// What a checkpoint says of its run: the flags, the alphabet, and the checksum of the text.
type Notes = (Settings, Vec<char>, u32);

/// Reads the text, and checks the sizes.
fn read(Flags { data, settings: flags, .. }: &Flags) -> Outcome<Text> {
    let text = match data {
        Some(path) => Text::new(&Loader::new().text(path)?, flags.context.get())?,
        None => Text::new(include_str!("../../LICENSE-APACHE"), flags.context.get())?,
    };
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
    Ok(text)
}

/// Gives the number of updates that it has made.
fn train(all: &Flags, learner: &mut dyn Learner, text: &Text, device: &Device<B>) -> Outcome<usize> {
    let (flags, updates, mut done) = (&all.settings, all.settings.updates.get(), 0);
    let checksum = crc32fast::hash(&serde_json::to_vec(&(text.alphabet(), text.training(), text.validation()))?);
    let notes: Notes = (flags.clone(), text.alphabet().into(), checksum);
    if let Some(path) = &all.checkpoint {
        checkpoint::check_output(path, all.data.as_deref().as_slice())?;
        if all.resume {
            let (saved_flags, _, saved_checksum): Notes = checkpoint::notes(path)?;
            checkpoint::check_same("flags", &saved_flags, flags)?;
            checkpoint::check_same("the text's checksum", &saved_checksum, &checksum)?;
            done = learner.restore(path, device)? as usize;
        } else if let Some(copy) = checkpoint::keep_previous(path)? {
            common::note(format_args!("the earlier run is kept as {}", copy.display()));
        }
        common::catch_interrupts()?;
    }
    common::note(format_args!("{} training characters", text.training().len()));
    let (bar, mut loss) = (Bar::new(), String::new());
    for update in done + 1..=updates {
        // A batch follows from the seed and the update alone, so that a run resumes exactly.
        let mut generator = Generator::seed_from_u64(flags.seed.rotate_left(32) ^ update as u64);
        let batch = text.training_batch(flags.batch.get(), &mut generator, device);
        learner.step(flags, batch, Schedule::new().factor(update - 1, updates))?;
        if update.is_multiple_of(100) {
            loss = format!("loss {:.3}", learner.loss()?);
            bar.line(format!("update {update:>5}  {loss}"));
        }
        bar.update(update, updates, loss.clone());
        let stops = common::interrupted() && update < updates;
        if let Some(path) = all.checkpoint.as_ref().filter(|_| stops || update % 100 == 0 || update == updates) {
            learner.save(path, &notes)?;
        }
        if stops {
            return Err(format!("interrupted and saved at update {update}; go on with --resume").into());
        }
    }
    // A pipeline's later ranks may still be at work.
    learner.loss()?;
    Ok(updates.saturating_sub(done))
}

/// Draws the characters that follow these tokens.
fn write(
    learner: &mut dyn Learner,
    alphabet: &[char],
    context: usize,
    start: &[u32],
    flags: &Flags,
    device: &Device<B>,
) -> Outcome<String> {
    let (mut tokens, mut generator) = (start.to_vec(), Generator::seed_from_u64(flags.settings.seed));
    for _ in 0..flags.sample {
        let window = &tokens[tokens.len().saturating_sub(context)..];
        let input = Tensor::from_data(TensorData::new(window.to_vec(), [1, window.len()]), device);
        let logits = learner.logits(input)?.narrow(1, window.len() - 1, 1);
        tokens.push(generator.sample(WeightedIndex::new(softmax(logits, 2).into_data().iter::<f32>())?) as u32);
    }
    Ok(tokens[start.len()..].iter().map(|&token| alphabet[token as usize]).collect())
}

fn run(flags: &Flags) -> Outcome {
    let (cluster, device) = (common::join()?, common::device()?);
    if let Some((path, prompt)) = flags.checkpoint.as_ref().zip(flags.prompt.as_ref()) {
        let (saved, alphabet, _): Notes = checkpoint::notes(path)?;
        let Some(mut learner) = learner::new(&saved, alphabet.len(), &cluster, &device)? else { return Ok(()) };
        learner.restore(path, &device)?;
        let token = |letter: char| alphabet.iter().position(|&known| known == letter).map(|at| at as u32).ok_or(letter);
        let start: Result<Vec<u32>, char> = prompt.chars().map(token).collect();
        let start =
            start.map_err(|letter| format!("the prompt has {letter:?}, which the model's text did not have"))?;
        let answer = write(&mut *learner, &alphabet, saved.context.get(), &start, flags, &device)?;
        return Ok(common::print(format!("{prompt}{answer}"))?);
    }
    let context = flags.settings.context.get();
    // Only the first rank reads the text. The others need the size of its alphabet.
    let text = common::leads().then(|| read(flags)).transpose()?;
    let alphabet = cluster.share(text.as_ref().map_or(0, |text| text.alphabet().len()))?;
    let learner = learner::new(&flags.settings, alphabet, &cluster, &device)?;
    let Some((mut learner, text)) = learner.zip(text) else { return Ok(()) };
    let started = Instant::now();
    let updates = train(flags, &mut *learner, &text, &device)?;
    let seconds = started.elapsed().as_secs_f64();

    let (mut sum, mut windows) = (0.0, 0.0);
    for batch in text.validation_batches(flags.settings.batch.get(), &device) {
        let rows = batch.tokens.dims()[0] as f64;
        sum += rows * cross_entropy(learner.logits(batch.tokens)?, &batch.next).into_scalar().elem::<f64>();
        windows += rows;
    }
    let loss = sum / windows;
    if !loss.is_finite() {
        return Err(format!("the validation loss is {loss}. Lower the learning rate").into());
    }

    // The sample goes on from the first window that was held out.
    let sample = write(&mut *learner, text.alphabet(), context, &text.validation()[..context], flags, &device)?;
    let ms = 1e3 * seconds / updates.max(1) as f64;
    common::print(format!("{sample}\n"))?;
    common::print(format!("validation loss {loss:.4} nats after {seconds:.2} s of training ({ms:.1} ms a step)"))?;
    let results = json!({"validation_loss": loss, "train_seconds": seconds, "ms_per_step": ms, "sample": sample});
    Ok(if flags.json { common::print(results) } else { Ok(()) }?)
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
