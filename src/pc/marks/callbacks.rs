//! The user's `forward`, head and loss for one batch.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    cuts::MarkName,
    flat::{Flat, Values, leaf},
    geometry::Layout,
    states::{MarkConfig, States},
};
use crate::{Error, Result, compute::graph, support::error::check_positive};

pub(super) type Forward<'a, A, M> = &'a dyn Fn(&M, &mut States<A>) -> Vec<Flat<A>>;
/// Takes the number of a readout and its state, and predicts the outputs.
type Predict<'a, A, M> = &'a dyn Fn(&M, usize, Flat<A>) -> Result<Vec<Flat<A>>>;
/// Takes a mark and its prediction, and gives the state that the model goes on with.
type AtMark<'a, A> = &'a mut dyn FnMut(Mark, Flat<A>) -> Result<Tensor<A, 1>>;

/// Modules of the model that serve as the readouts.
pub(super) struct Head<'a, A: AutodiffBackend, M> {
    pub predict: Predict<'a, A, M>,
    /// Whether they learn from the loss of their predictions.
    pub learns: bool,
}

/// One call of [`States::mark`].
#[derive(Clone, Copy)]
pub(super) struct Mark {
    /// The number of calls before it in the same pass.
    pub index: usize,
    pub name: MarkName,
    pub config: MarkConfig,
}

pub(super) struct Callbacks<'a, A: AutodiffBackend, M> {
    pub forward: Forward<'a, A, M>,
    pub head: Option<Head<'a, A, M>>,
    pub loss: &'a dyn Fn(Vec<Flat<A>>) -> Tensor<A, 1>,
    pub device: A::Device,
    /// Every pass starts Burn's generator at this seed, and so sees the same dropout masks.
    pub seed: u64,
}

/// The loss of some outputs, and their errors.
#[derive(Clone)]
pub(super) struct Score<A: AutodiffBackend> {
    pub loss: Values<A>,
    /// `−samples · ∂loss / ∂output` for each output, which is `y − softmax(μ)` under a mean cross-entropy.
    pub errors: Vec<Values<A>>,
    /// The samples of the first output. Each position or pixel that has a target counts as one.
    pub samples: usize,
}

impl<A: AutodiffBackend> Score<A> {
    /// The factor that turns an error into a gradient of the mean loss.
    pub fn factor(&self) -> f64 {
        -1.0 / self.samples as f64
    }
}

impl<A: AutodiffBackend, M> Callbacks<'_, A, M> {
    /// Runs `forward`, and gives the model's outputs.
    pub fn run(&self, model: &M, at_mark: AtMark<'_, A>) -> Result<Vec<Flat<A>>> {
        self.run_with_seed(self.seed, model, at_mark)
    }

    pub fn run_with_seed(&self, seed: u64, model: &M, at_mark: AtMark<'_, A>) -> Result<Vec<Flat<A>>> {
        let mut marks = 0;
        let mut singles = 0;
        // A mark cannot return an error, so the first error waits here until `forward` ends.
        let mut failure = None;
        let mut on_mark = |config: MarkConfig, prediction: Flat<A>| {
            if failure.is_some() {
                return prediction;
            }
            let mark =
                Mark { index: marks, name: config.series.map_or(MarkName::Single(singles), MarkName::Series), config };
            marks += 1;
            singles += usize::from(config.series.is_none());
            match check_mark(mark, &prediction.shape).and_then(|()| at_mark(mark, prediction.clone())) {
                Ok(state) => prediction.with(state),
                Err(error) => {
                    failure = Some(error);
                    prediction
                }
            }
        };
        A::seed(&self.device, seed);
        let outputs = (self.forward)(model, &mut States(Some(&mut on_mark)));
        if let Some(error) = failure {
            return Err(error);
        }
        if marks == 0 {
            return Err(Error::other(
                "the number of marks is 0. Hand the closure's `states` to the model, and call `states.mark` after each block",
            ));
        }
        for output in &outputs {
            check_positive("the size of an output", output.values.dims()[0])?;
        }
        Ok(outputs)
    }

    /// Applies the user's loss to outputs of the model or of a readout.
    pub fn score(&self, outputs: &[Flat<A>]) -> Score<A> {
        let leaves: Vec<Flat<A>> =
            outputs.iter().map(|output| output.with(leaf(output.values.clone().inner(), true))).collect();
        let samples = Layout::new(&outputs[0].shape, None).rows();
        let tracked_loss = (self.loss)(leaves.clone()).mean();
        let loss: Values<A> = tracked_loss.clone().inner();
        let found = graph::backward_from_all(vec![(tracked_loss, loss.full_like(-(samples as f64)))]);
        let errors = leaves.iter().map(|output| graph::gradient(&output.values, &found)).collect();
        Score { loss, errors, samples }
    }
}

fn check_mark(Mark { index, config, .. }: Mark, shape: &[usize]) -> Result<()> {
    check_positive(format_args!("the size of mark {index}"), shape.iter().product())?;
    match config.features.filter(|axis| !(1..shape.len()).contains(axis)) {
        Some(axis) => Err(Error::invalid(
            format!("the axis of the features of mark {index}"),
            axis,
            format!("an axis of {shape:?} other than the first"),
        )),
        None => Ok(()),
    }
}
