//! Trains a population of generators: `cargo run --release --example evolve -- --help`.

mod common;

use std::path::PathBuf;

use backburn::{
    DefaultBackend as B,
    data::{GaussianMixture, Label},
    gan::{AdversarialLoss, Diversity, Selection},
    tasks::{GeneratorKind, Scheme, Synthesizer, SynthesizerConfig, SynthesizerData, plot},
};
use common::{Outcome, data_flags::DataFlags, progress::Bar};

/// Trains a population of generators, and scores its samples.
#[derive(clap::Parser)]
#[command(mut_arg("data", |data| data.value_name("ring|grid|grid10|uneven|digits|PATH").help("A benchmark, the embedded digits, or any file that `classify` reads [default: ring]")))]
#[command(mut_arg("label", |label| label.help("A table's column of classes, which is then not generated but used for scoring, or `none` [default: none]")))]
struct Flags {
    /// How the population is trained [default: that of a resumed run, likelihood for a table, and else coevolution]
    #[arg(long, value_name = "likelihood|coevolution|egan")]
    scheme: Option<Scheme>,
    /// The number of generators [default: as suits the data, or 1 for E-GAN]
    #[arg(long, value_name = "N")]
    population: Option<usize>,
    /// The number of generations [default: as suits the data and the model, or 8000 for E-GAN]
    #[arg(long, value_name = "N")]
    generations: Option<usize>,
    /// Decides the data of a benchmark, the first weights and all noise [default: 0, or that of a resumed run]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The first deviation of the noise on all that the discriminator sees [default: as suits the data and the scheme]
    #[arg(long, value_name = "X")]
    instance_noise: Option<f64>,
    /// Draw the samples as an SVG or a PNG. For images, a PNG gets a larger sheet
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// End the output with a JSON object of the results
    #[arg(long)]
    json: bool,
    /// Save the run here at every interval, at the end and on Ctrl-C
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// The number of generations from one save to the next
    #[arg(long = "checkpoint-interval", value_name = "N", default_value_t = 500, requires = "checkpoint")]
    interval: usize,
    /// Go on from the checkpoint, if there is one yet
    #[arg(long, requires = "checkpoint")]
    resume: bool,
    /// Train nothing, and write this many samples of the checkpoint's population to standard output, as CSV
    #[arg(long, value_name = "N", requires = "checkpoint", conflicts_with_all = ["resume", "plot", "json"])]
    sample: Option<usize>,
    /// Sample only rows with this cell. It may be repeated
    #[arg(long, value_name = "COLUMN=VALUE", requires = "sample")]
    given: Vec<String>,
    #[command(flatten)]
    coevolution: CoevolutionFlags,
    #[command(flatten)]
    egan: EganFlags,
    #[command(flatten)]
    data: DataFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Coevolution")]
struct CoevolutionFlags {
    /// The networks. A dcgan is for images [default: mlp]
    #[arg(long, value_name = "mlp|dcgan")]
    model: Option<GeneratorKind>,
    /// The adversarial loss [default: relativistic]
    #[arg(long, value_name = "non_saturating|relativistic|hinge")]
    loss: Option<AdversarialLoss>,
    /// The number of discriminators [default: 1]
    #[arg(long, value_name = "N")]
    discriminators: Option<usize>,
    /// Replace no member, and keep the mixture even
    #[arg(long)]
    no_selection: bool,
    /// Do not start each member narrowly around a real point
    #[arg(long)]
    no_placement: bool,
    /// Train one generator with as many parameters as the whole population, and change nothing else
    #[arg(long)]
    control: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "E-GAN, with --scheme egan")]
struct EganFlags {
    /// Turn evolution off and change nothing else: an ordinary GAN
    #[arg(long, conflicts_with = "selection")]
    plain_gan: bool,
    /// Which children survive [default: overall]
    #[arg(long, value_name = "overall|per_parent")]
    selection: Option<Selection>,
    /// The diversity score [default: gradient]
    #[arg(long, value_name = "gradient|distance")]
    diversity: Option<Diversity>,
    /// γ, the weight of the diversity score [default: 0.05]
    #[arg(long, value_name = "X")]
    diversity_weight: Option<f64>,
    /// Give each parent one more child, by crossover
    #[arg(long)]
    crossover: bool,
    /// Evolve mixture weights, and sample from the mixture instead of the best member
    #[arg(long)]
    mixture: bool,
    /// The number of samples that the discriminator sees at once [default: 1]
    #[arg(long, value_name = "M")]
    packing: Option<usize>,
    /// Fixed points that the generators' noise lies around, or 0 for a plain normal [default: 400 for up to 3 features, else 0]
    #[arg(long, value_name = "N")]
    noise_centers: Option<usize>,
}

/// The settings that the flags ask for. A flag that is not given leaves its setting to the library.
fn config(flags: &Flags) -> SynthesizerConfig {
    let Flags { coevolution, egan, data, .. } = flags;
    let label = data.label.clone().map(|column| if column == "none" { Label::None } else { Label::Column(column) });
    SynthesizerConfig::new()
        .with_scheme(flags.scheme)
        .with_population(flags.population)
        .with_generations(flags.generations)
        .with_seed(flags.seed)
        .with_instance_noise(flags.instance_noise)
        .with_loader(data.loader(0))
        .with_label(label)
        .with_model(coevolution.model)
        .with_loss(coevolution.loss)
        .with_discriminators(coevolution.discriminators)
        .with_member_selection(coevolution.no_selection.then_some(false))
        .with_placement(coevolution.no_placement.then_some(false))
        .with_control(coevolution.control.then_some(true))
        .with_selection(if egan.plain_gan { Some(Selection::None) } else { egan.selection })
        .with_diversity(egan.diversity)
        .with_diversity_weight(egan.diversity_weight)
        .with_crossover(egan.crossover.then_some(true))
        .with_mixture(egan.mixture.then_some(true))
        .with_packing(egan.packing)
        .with_noise_centers(egan.noise_centers)
}

/// What --data names.
fn data(flags: &DataFlags) -> SynthesizerData {
    let Some(path) = &flags.data else { return GaussianMixture::Ring.into() };
    match path.to_str().and_then(GaussianMixture::named) {
        Some(mixture) => mixture.into(),
        None if path.as_os_str() == "digits" => (&backburn::data::digits()).into(),
        None => path.into(),
    }
}

fn run(flags: &Flags) -> Outcome {
    let mut config = config(flags).with_cluster(common::join()?);
    let device = common::device()?;
    if let Some(path) = &flags.checkpoint {
        if let Some(count) = flags.sample {
            if common::leads() {
                let cells =
                    flags.given.iter().map(|cell| cell.split_once('=').ok_or(format!("--given {cell} has no `=`")));
                let (cells, seed) = (cells.collect::<Result<Vec<_>, _>>()?, flags.seed.unwrap_or(0));
                Synthesizer::<B>::load(path, &device)?.write_csv_given(std::io::stdout(), count, seed, &cells)?;
            }
            return Ok(());
        }
        config = config.with_checkpoint(path).with_checkpoint_interval(flags.interval).with_resume(flags.resume);
        common::catch_interrupts()?;
    }
    if let Some(path) = flags.plot.as_ref().filter(|_| common::leads()) {
        plot::check_output(path, &[flags.data.paths(), Vec::from_iter(flags.checkpoint.as_deref())].concat())?;
    }

    let bar = Bar::new();
    let synthesizer = config.fit_with::<B>(data(&flags.data), &device, move |progress| {
        let loss = progress.loss.map_or(String::new(), |loss| format!("loss {loss:.3}"));
        bar.update(progress.generations, progress.total_generations, loss);
        progress.notes.iter().for_each(|note| bar.line(note));
        if common::interrupted() {
            progress.stop();
        }
        Ok(())
    })?;
    if let Some(interruption) = synthesizer.history().interruption {
        return Err(format!("interrupted and saved at generation {}; go on with --resume", interruption.step).into());
    }
    if !common::leads() {
        return Ok(());
    }

    let scores = synthesizer.score_held_out()?;
    common::print(if flags.json { format!("{scores}\n{}", scores.to_json()) } else { scores.to_string() })?;
    if let Some(path) = &flags.plot {
        synthesizer.plot(path)?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
