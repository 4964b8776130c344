//! The flags of every example that trains a classifier or a regressor, and the run that they ask for.

use std::path::PathBuf;

use backburn::{
    Activation, DefaultBackend as B, Result,
    cluster::Cluster,
    data::{Label, Split},
    pc::{Cuts, DirectFeedback, Method, Pipeline},
    tasks::{Model, Progress, Scores, Task, TaskConfig, plot},
};

use super::{Outcome, Parallelism, data_flags::DataFlags, progress::Bar, rates::RateFlags};

#[derive(clap::Args)]
#[command(next_help_heading = "Training")]
pub struct TrainingFlags {
    /// primed, gated or plain (DKP-PC), pc, sweep, error-based, spiking, lagrangian, incremental, nudged, monte-carlo,
    /// bidirectional or backprop [default: primed, or that of a resumed run]
    #[arg(long, value_name = "NAME", default_value_if("backprop", "true", "backprop"))]
    pub method: Option<Method>,
    /// Short for --method backprop: Burn's autodiff, for comparison
    #[arg(long, conflicts_with = "method")]
    backprop: bool,
    /// The direct feedback alone, in place of a method
    #[arg(long, value_name = "primed|gated|plain|none")]
    direct: Option<DirectFeedback>,
    /// Keep a state only at N cuts, with the chain rule between them [default: as suits the network]
    #[arg(long, value_name = "N|all")]
    cuts: Option<Cuts>,
    /// Place the cuts at these hidden states; state 1 is the first layer's output
    #[arg(long, value_name = "A,B,…", value_delimiter = ',', conflicts_with = "cuts")]
    cuts_at: Option<Vec<usize>>,
    /// The share of the steps in which only the last layer and the readouts learn [default: 0, or 0.1 if pretrained]
    #[arg(long, value_name = "SHARE")]
    readouts_first: Option<f64>,
    /// linear, relu, leaky_relu, gelu, silu, mish, elu, softplus, sigmoid, elliott_sigmoid, tanh or hard_tanh
    #[arg(long, value_name = "NAME")]
    activation: Option<Activation>,
    /// Inference steps for each batch [default: as the method needs]
    #[arg(long, value_name = "T")]
    steps: Option<usize>,
    /// Samples in a batch [default: as suits the data]
    #[arg(long, value_name = "N")]
    pub batch: Option<usize>,
    /// Passes over the training set [default: as suits the data]
    #[arg(long, value_name = "N")]
    pub epochs: Option<usize>,
    /// Hold out a tenth of the training set, stop once its loss has not fallen for N epochs, and keep the best epoch
    #[arg(long, value_name = "N")]
    patience: Option<usize>,
    /// Decides the first weights, the order of the samples and any held-out set [default: 0, or a resumed run's]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Measure on a tenth of the training set instead of the test set, for tuning
    #[arg(long)]
    validate: bool,
    /// Cross-validate: train K times, each time without another part of the training rows, and score those parts
    #[arg(long, value_name = "K", requires = "data", conflicts_with_all = ["plot", "test", "show_plan"])]
    folds: Option<usize>,
    /// Save the run here after every epoch and on Ctrl-C; with --patience, keep it at the best epoch
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Go on from the checkpoint, if there is one yet
    #[arg(long, requires = "checkpoint")]
    resume: bool,
    /// What the ranks of an MPI job divide among them
    #[arg(long, value_name = "WHAT", default_value = "batch")]
    pub split: Parallelism,
    /// With --split layers, send the states as bf16, which halves the traffic
    #[arg(long, requires = "split")]
    bf16: bool,
    /// Draw the run, as an SVG or a PNG
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// Print the schedule and the stages of a training step, and stop
    #[arg(long)]
    show_plan: bool,
    /// End the output with a JSON object of the results
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub data: DataFlags,
    #[command(flatten)]
    rates: RateFlags,
}

impl TrainingFlags {
    /// The settings of the fit, apart from its files.
    pub fn config<T: Task>(&self) -> TaskConfig<T> {
        TaskConfig::new()
            .with_method(self.method)
            .with_direct(self.direct)
            .with_cuts(self.cuts_at.clone().map(Cuts::At).or(self.cuts.clone()))
            .with_readouts_first(self.readouts_first)
            .with_activation(self.activation)
            .with_steps(self.steps)
            .with_batch_size(self.batch)
            .with_epochs(self.epochs)
            .with_patience(self.patience)
            .with_seed(self.seed)
            .with_validation(self.validate)
            .with_rates(self.rates.rates())
    }

    /// Trains on --data or else on `embedded`, and prints the scores. --folds and --show-plan leave no model.
    pub fn run<T: Task>(&self, config: TaskConfig<T>, embedded: Split) -> Outcome<Option<Model<B, T>>> {
        let (cluster, device) = (super::join()?, super::device()?);
        let mut config = if self.split == Parallelism::Layers {
            // The later ranks work for the first inside `join`, and read no file.
            let Some(pipeline) = Pipeline::join::<B>(&cluster, &device)? else { return Ok(None) };
            config.with_pipeline(pipeline.with_bf16(self.bf16))
        } else {
            config.with_cluster(cluster.clone())
        };
        if let Some(path) = &self.checkpoint {
            config = config.with_checkpoint(path).with_resume(self.resume);
        }
        if let Some(path) = self.plot.as_ref().filter(|_| super::leads()) {
            plot::check_output(path, &[self.data.paths(), Vec::from_iter(self.checkpoint.as_deref())].concat())?;
        }
        // The seed also splits the data.
        let mut loader = config.loader(self.data.loader(config.seed()?))?;
        if let Some(columns) = self.data.label.as_ref().filter(|_| !T::CLASSIFIES) {
            loader = loader.with_label(Label::Columns(columns.split(',').map(String::from).collect()));
        }
        if let Some((folds, path)) = self.folds.zip(self.data.data.as_ref()) {
            self.print(&config.cross_validate::<B>(&loader, path, folds, &device, show_progress())?, &cluster)?;
            return Ok(None);
        }
        let data = self.data.load_by(&loader)?.unwrap_or(embedded);
        if self.show_plan {
            super::print(config.plan::<B>(&data, &device)?.trim_end())?;
            return Ok(None);
        }
        if self.checkpoint.is_some() {
            super::catch_interrupts()?;
        }
        let model = config.fit_with::<B>(&data, &device, show_progress())?;
        if let Some(interruption) = model.history().interruption {
            return Err(format!("{interruption}; go on with --resume").into());
        }
        self.print(&model.score_held_out()?, &cluster)?;
        Ok(Some(model))
    }

    /// Draws the held-out result and the energies of each epoch, if --plot asks for it.
    pub fn plot_history<T: Task>(&self, model: Option<&Model<B, T>>) -> Outcome {
        if let Some((path, model)) = self.plot.as_ref().zip(model).filter(|_| super::leads()) {
            plot::save(path, &model.history().panels())?;
        }
        Ok(())
    }

    fn print(&self, scores: &Scores, cluster: &Cluster) -> Outcome {
        if cluster.size() > 1 {
            super::note(format!("{} ranks, of which the first sent {} bytes", cluster.size(), cluster.bytes_sent()));
        }
        Ok(super::print(if self.json { format!("{scores}\n{}", scores.to_json()) } else { scores.to_string() })?)
    }
}

/// A callback that shows a fit's progress, and stops it after Ctrl-C.
fn show_progress() -> impl FnMut(&mut Progress<'_>) -> Result<()> {
    let bar = Bar::new();
    move |progress| {
        let loss = progress.loss.map_or(String::new(), |loss| format!("loss {loss:.4}"));
        bar.update(progress.steps, progress.total_steps, loss);
        progress.notes.iter().for_each(|note| bar.line(note));
        if super::interrupted() {
            progress.stop();
        }
        Ok(())
    }
}
