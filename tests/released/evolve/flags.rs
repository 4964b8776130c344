//! The command line.

use std::path::PathBuf;

use backburn::gan::{Diversity, Selection};

use crate::common::data_flags::DataFlags;

/// Trains generators by an Evolutionary GAN, and measures their samples.
#[derive(clap::Parser)]
#[command(mut_arg("data", |data| data.value_name("ring|grid|digits|PATH").help("A benchmark, the embedded digits, or any file that `classify` reads [default: ring]")))]
#[command(mut_arg("label", |label| label.help("A table's label column, or `none` [default: the last, if it looks like one]")))]
pub struct Flags {
    /// The number of generators
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub population: usize,
    /// The number of generations
    #[arg(long, value_name = "N", default_value_t = 8000)]
    pub generations: usize,
    /// Turn evolution off and change nothing else: an ordinary GAN
    #[arg(long, conflicts_with = "selection")]
    pub plain_gan: bool,
    /// Decides the data of a benchmark, the first weights and all noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Draw the samples, and the winning mutations over time
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
    /// End the output with a JSON object of the results
    #[arg(long)]
    pub json: bool,
    /// Save the run here at every interval, at the end and on Ctrl-C
    #[arg(long, value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,
    /// Generations from one save to the next
    #[arg(long, value_name = "N", default_value = "500", requires = "checkpoint")]
    pub checkpoint_interval: std::num::NonZeroUsize,
    /// Go on from the checkpoint, if there is one yet
    #[arg(long, requires = "checkpoint")]
    pub resume: bool,
    /// Train nothing, and write this many samples of the checkpoint's population to standard output, as CSV
    #[arg(long, value_name = "N", requires = "checkpoint", conflicts_with_all = ["resume", "plot", "json"])]
    pub sample: Option<usize>,
    /// Which children survive
    #[arg(long, value_name = "overall|per_parent", default_value = "overall")]
    pub selection: Selection,
    /// The diversity score
    #[arg(long, value_name = "gradient|distance", default_value = "gradient")]
    pub diversity: Diversity,
    /// γ, the weight of the diversity score
    #[arg(long, value_name = "X", default_value_t = 0.05)]
    pub diversity_weight: f64,
    /// Give each parent one more child, by crossover
    #[arg(long)]
    pub crossover: bool,
    /// Evolve mixture weights, and sample from the mixture instead of the best member
    #[arg(long)]
    pub mixture: bool,
    /// The samples that the discriminator sees at once
    #[arg(long, value_name = "M", default_value_t = 1)]
    pub packing: usize,
    /// Fixed points that the generators' noise lies around, or 0 for a plain normal [default: 400 for up to 3 features, else 0]
    #[arg(long, value_name = "N")]
    pub noise_centers: Option<usize>,
    /// The first deviation of the noise on all that the discriminator sees [default: 0.5 for up to 3 features, else 1]
    #[arg(long, value_name = "X")]
    pub instance_noise: Option<f64>,
    #[command(flatten)]
    pub data: DataFlags,
}
