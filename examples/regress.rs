//! Regression by local rules: `cargo run --release --example regress -- --help`.

mod common;

use backburn::{
    DefaultBackend as B, Result,
    batch::{Examples, Samples},
    data::Split,
    pc::Method,
    tasks::{Architecture, Rates, RegressorConfig},
};
use common::{Outcome, training::TrainingFlags};

/// Predicts one or several columns of a table, and prints R² and the error in their units. Without --data, it predicts
/// each digit's lower half from its upper half, and compares that with backprop.
#[derive(clap::Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// The widths of the hidden layers [default: as suits the data]
    #[arg(long, value_name = "N,N,…", value_delimiter = ',')]
    hidden: Option<Vec<usize>>,
    #[command(flatten)]
    training: TrainingFlags,
}

/// Upper halves as samples, and lower halves as targets.
fn halves(digits: &Examples) -> Result<Examples> {
    let images: Vec<Vec<f64>> = digits.samples().iter().map(|image| image.to_vec()).collect();
    let (upper, lower): (Vec<&[f64]>, Vec<&[f64]>) = images.iter().map(|image| image.split_at(32)).unzip();
    Examples::new(Samples::from_rows(&upper)?.with_shape(&[4, 8])?, Samples::from_rows(&lower)?.with_shape(&[4, 8])?)
}

fn run(Flags { hidden, training }: &Flags) -> Outcome {
    let digits = backburn::data::digits();
    let mut digits = Split::new(halves(&digits.train)?, halves(&digits.test)?);
    digits.target_names = (32..64).map(|at| format!("line {}, column {}", at / 8, at % 8)).collect();
    let config: RegressorConfig = training.config().with_architecture(hidden.clone().map(Architecture::Dense));
    let model = training.run(config.clone(), digits.clone())?;

    if let Some(model) = model.as_ref().filter(|_| training.data.data.is_none() && !training.json && common::leads()) {
        let config = config.with_method(Method::Backprop).with_direct(None).with_rates(Rates::new());
        let by_backprop = config.fit::<B>(&digits, &burn::module::Module::devices(model.network())[0])?;
        // The loss is half the squared error of all 32 pixels.
        let (local, global) = (model.score_held_out()?.loss() / 16.0, by_backprop.score_held_out()?.loss() / 16.0);
        let errors = format!("predictive coding {local:.4}, backprop {global:.4}, ratio {:.3}", local / global);
        common::print(format!("mean squared test error: {errors}"))?;
    }
    training.plot_history(model.as_ref())
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
