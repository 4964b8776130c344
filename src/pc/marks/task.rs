//! The user's closures for one batch.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    Inner, MarkConfig, States, Values,
    flat::{Flat, leaf},
    geometry::Layout,
};
use crate::{Error, Result, compute::graph, support::error::check_positive};

pub(super) type Forward<'a, A, M> = &'a dyn Fn(&M, &mut States<A>) -> Vec<Flat<A>>;
pub(super) type Head<'a, A, M> = &'a dyn Fn(&M, Flat<A>) -> Result<Vec<Flat<A>>>;
/// From a mark's number, its settings and its prediction to its state.
type Place<'a, A> = &'a mut dyn FnMut(usize, MarkConfig, Flat<A>) -> Result<Tensor<A, 1>>;

pub(super) struct Task<'a, A: AutodiffBackend, M> {
    pub forward: Forward<'a, A, M>,
    pub head: Option<Head<'a, A, M>>,
    pub loss: &'a dyn Fn(Vec<Flat<A>>) -> Tensor<A, 1>,
    pub device: A::Device,
    /// Every pass starts Burn's generator here, and so sees the same dropout masks.
    pub seed: u64,
}

/// What the loss makes of some outputs.
#[derive(Clone)]
pub(super) struct Score<A: AutodiffBackend> {
    pub loss: Values<A>,
    /// `−samples · ∂loss / ∂output`, which is `y − softmax(μ)` under a mean cross-entropy.
    pub errors: Vec<Values<A>>,
    /// The samples of the first output. Each position or pixel that has a target counts as one.
    pub samples: usize,
}

impl<A: AutodiffBackend> Score<A> {
    /// What turns an error into a gradient of the mean loss.
    pub fn factor(&self) -> f64 {
        -1.0 / self.samples as f64
    }
}

impl<A: AutodiffBackend, M> Task<'_, A, M> {
    /// The model's outputs. A mark cannot return an error, so the first one waits for the end.
    pub fn run(&self, model: &M, place: Place<'_, A>) -> Result<Vec<Flat<A>>> {
        let (mut count, mut outcome) = (0, Ok(()));
        let mut on_mark = |config: MarkConfig, prediction: Flat<A>| {
            let state = outcome.clone().and_then(|()| check_mark(count, config, &prediction.shape));
            let state = state.and_then(|()| place(count, config, prediction.clone()));
            (count, outcome) = (count + 1, state.as_ref().map(drop).map_err(Error::clone));
            state.map(|state| prediction.with(state)).unwrap_or(prediction)
        };
        A::seed(&self.device, self.seed);
        let outputs = (self.forward)(model, &mut States(Some(&mut on_mark)));
        outcome?;
        if count == 0 {
            let remedy =
                "at least 1: hand the closure's `states` to the model, and call `states.mark` after each block";
            return Err(Error::invalid("the number of marks", 0, remedy));
        }
        outputs.iter().try_for_each(|output| check_positive("the size of an output", output.values.dims()[0]))?;
        Ok(outputs)
    }

    pub fn score(&self, outputs: &[Flat<A>]) -> Score<A> {
        let leaves: Vec<Flat<A>> =
            outputs.iter().map(|output| output.with(leaf(output.values.clone().inner(), true))).collect();
        let (loss, samples) = ((self.loss)(leaves.clone()).mean(), Layout::new(&outputs[0].shape, None).rows());
        let value: Tensor<Inner<A>, 1> = loss.clone().inner();
        let found = graph::backward_from_all(vec![(loss, value.full_like(-(samples as f64)))]);
        Score { loss: value, errors: leaves.iter().map(|own| graph::gradient(&own.values, &found)).collect(), samples }
    }
}

fn check_mark(index: usize, config: MarkConfig, shape: &[usize]) -> Result<()> {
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
