//! Direct feedback: each state's own way to the outputs, by a Ψ or by the model's head.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    Inner, MarkConfig, Values,
    flat::{Flat, leaf},
    geometry::{Layout, Reading},
    task::{Head, Score, Task},
};
use crate::{
    Activation, Error, Result,
    compute::{self, Activated, Nonlinearity, graph, host},
    nn::model::first_feedback,
    support::error::check_size,
};

/// What one readout sees: a mark, or all marks of a series.
pub(super) struct Seen<B: Backend> {
    /// The numbers of its marks.
    pub marks: Vec<usize>,
    pub layout: Layout,
    activation: Option<Activation>,
    values: Tensor<B, 1>,
}

impl<B: Backend> Seen<B> {
    pub fn one(index: usize, config: MarkConfig, state: &Flat<B>) -> Self {
        let layout = Layout::new(&state.shape, config.features);
        Self { marks: vec![index], layout, activation: config.activation, values: state.values.clone() }
    }

    /// In the order of their first marks.
    pub fn all(configs: &[MarkConfig], states: &[Flat<B>]) -> Result<Vec<Self>> {
        let (mut all, mut series) = (Vec::<Self>::new(), Vec::new());
        for (index, (&config, state)) in configs.iter().zip(states).enumerate() {
            match series.iter().position(|&known| config.series.is_some() && known == config.series) {
                Some(at) => all[at].marks.push(index),
                None => {
                    all.push(Self::one(index, config, state));
                    series.push(config.series);
                }
            }
        }
        for (seen, series) in all.iter_mut().zip(series) {
            let (Some(series), first) = (series, &states[seen.marks[0]].shape) else { continue };
            if let Some(&odd) = seen.marks.iter().find(|&&mark| states[mark].shape != *first) {
                let remedy =
                    format!("{first:?}, like the first of series {series}: give each state a series of its own");
                return Err(Error::invalid(
                    format!("the shape of mark {odd}"),
                    format!("{:?}", states[odd].shape),
                    remedy,
                ));
            }
            let steps = seen.marks.iter().map(|&mark| states[mark].values.clone().reshape([first[0] as i64, -1]));
            seen.values = Tensor::cat(steps.collect(), 1).reshape([-1]);
            seen.layout = seen.layout.clone().repeated(seen.marks.len());
        }
        Ok(all)
    }

    /// Each mark's number, with its part of values that are laid out like all that is seen.
    pub fn split(&self, values: Tensor<B, 1>) -> Vec<(usize, Tensor<B, 1>)> {
        let parts = match self.marks.len() {
            1 => vec![values],
            steps => {
                let rows = values.reshape([self.layout.shape()[0] as i64, -1]);
                rows.chunk(steps, 1).into_iter().map(|step| step.reshape([-1])).collect()
            }
        };
        self.marks.iter().copied().zip(parts).collect()
    }

    /// `f(z)` and `f′(z)`
    fn activate(&self) -> (Tensor<B, 1>, Option<Tensor<B, 1>>) {
        let usual = if self.layout.is_sequence() { Activation::Linear } else { Activation::Gelu };
        let (function, [size]) = (self.activation.unwrap_or(usual), self.values.dims());
        if function == Activation::Linear {
            return (self.values.clone(), None);
        }
        let (mut out, z) = (Activated::default(), host::reshape(self.values.clone(), [1, 1, size]));
        compute::select(z.dtype()).activate(&mut out, Nonlinearity { function, derivative: function }, &z);
        (host::reshape(out.value.into_tensor(), [size]), Some(host::reshape(out.slope.into_tensor(), [size])))
    }
}

/// What a readout is to bring to its state.
#[derive(Clone)]
pub(super) enum Signal<'a, A: AutodiffBackend> {
    /// δ, the error of its own prediction.
    Own,
    /// `e_L`, the error of the model's.
    Output(&'a Score<A>),
}

/// The readouts during one step. They are used in order.
pub(super) struct Readouts<'a, A: AutodiffBackend, M> {
    /// The user's head, and a model for it whose parameters are not tracked.
    head: Option<(Head<'a, A, M>, M)>,
    pub feedback: Vec<Tensor<Inner<A>, 2>>,
    /// Those of the Ψ that have been used so far.
    pub gradients: Vec<Values<A>>,
    /// What the loss has made of each prediction so far.
    pub losses: Vec<Values<A>>,
    /// Whether there has been no Ψ before this step.
    is_new: bool,
    seed: u64,
}

impl<'a, A: AutodiffBackend, M> Readouts<'a, A, M> {
    pub fn new(head: Option<(Head<'a, A, M>, M)>, feedback: Vec<Tensor<Inner<A>, 2>>, seed: u64) -> Self {
        Self { head, is_new: feedback.is_empty(), feedback, gradients: Vec::new(), losses: Vec::new(), seed }
    }

    /// [`read`](Self::read) for every mark.
    pub fn read_all(
        &mut self,
        task: &Task<'_, A, M>,
        all: &[Seen<Inner<A>>],
        outputs: &[Flat<A>],
        signal: Signal<'_, A>,
    ) -> Result<Vec<Values<A>>> {
        self.gradients.clear();
        let mut signals = Vec::new();
        for seen in all {
            signals.extend(seen.split(self.read(task, seen, outputs, signal.clone())?.0));
        }
        signals.sort_by_key(|own| own.0);
        self.check_all_used().map(|()| signals.into_iter().map(|own| own.1).collect())
    }

    /// `f′(z) ⊙ signal Ψ`, and the score that the signal came from. It notes `∇Ψ`. Of `outputs` it needs the
    /// shapes, and the values of those that the state cannot predict.
    pub fn read(
        &mut self,
        task: &Task<'_, A, M>,
        seen: &Seen<Inner<A>>,
        outputs: &[Flat<A>],
        signal: Signal<'_, A>,
    ) -> Result<(Values<A>, Score<A>)> {
        let (activation, slope) = if self.head.is_some() { (seen.values.clone(), None) } else { seen.activate() };
        let (activation, mut matrices) = (leaf::<A>(activation, true), Vec::new());
        let predictions = match &self.head {
            Some((head, model)) => head(model, Flat { values: activation.clone(), shape: seen.layout.shape().into() })?,
            None => self.predict(seen, &activation, outputs, &mut matrices)?,
        };
        let score = match signal {
            Signal::Own => task.score(&predictions),
            Signal::Output(score) => score.clone(),
        };
        self.losses.push(score.loss.clone());
        let found =
            graph::backward_from_all(predictions.into_iter().map(|own| own.values).zip(score.errors.clone()).collect());
        self.gradients.extend(matrices.iter().map(|own| (graph::gradient(own, &found) * score.factor()).reshape([-1])));
        Ok((slope.into_iter().fold(graph::gradient(&activation, &found), Tensor::mul), score))
    }

    pub fn check_all_used(&self) -> Result<()> {
        if self.head.is_some() || self.gradients.len() == self.feedback.len() {
            Ok(())
        } else {
            Err(self.miscount("fewer"))
        }
    }

    fn predict(
        &mut self,
        seen: &Seen<Inner<A>>,
        activation: &Tensor<A, 1>,
        outputs: &[Flat<A>],
        matrices: &mut Vec<Tensor<A, 2>>,
    ) -> Result<Vec<Flat<A>>> {
        let mut predictions = Vec::new();
        for output in outputs {
            let Some(reading) = Reading::new(&seen.layout, &output.shape) else {
                predictions.push(output.with(leaf(output.values.clone().inner(), false)));
                continue;
            };
            let feedback = self.matrix(self.gradients.len() + matrices.len(), reading.feedback_shape(), seen)?;
            let feedback = Tensor::from_inner(feedback).require_grad();
            predictions.push(output.with(reading.predict(activation.clone(), feedback.clone())));
            matrices.push(feedback);
        }
        if matrices.is_empty() {
            let (state, output) = (format!("{:?}", seen.layout.shape()), &outputs[0].shape);
            let remedy =
                format!("one with the samples first, like the output's {output:?}; or else use `gradients_by_head`");
            return Err(Error::invalid(format!("the shape of mark {}", seen.marks[0]), state, remedy));
        }
        Ok(predictions)
    }

    fn matrix(&mut self, index: usize, shape: [usize; 2], seen: &Seen<Inner<A>>) -> Result<Tensor<Inner<A>, 2>> {
        let what = format!("the readout of mark {}", seen.marks[0]);
        if self.is_new && index == self.feedback.len() {
            // With its gradient and its two moments.
            check_size(
                &what,
                (shape[0] as u64).saturating_mul(shape[1] as u64).saturating_mul(16),
                crate::memory_limit(),
            )?;
            self.feedback
                .push(first_feedback(shape, self.seed, index, &seen.values.device()).cast(seen.values.dtype()));
        }
        match self.feedback.get(index) {
            Some(own) if own.dims() == shape => Ok(own.clone().to_device(&seen.values.device())),
            Some(own) => Err(Error::invalid(
                format!("the size of {what}"),
                format!("{shape:?} for a state of {:?}", seen.layout.shape()),
                format!("{:?}, as before: keep the marks' order and features, or start a new rule", own.dims()),
            )),
            None => Err(self.miscount("more")),
        }
    }

    fn miscount(&self, found: &str) -> Error {
        let remedy = "the same in every step: give marks in a loop over time a `series`, by `mark_as`";
        Error::invalid(
            "the number of readouts that the marks need",
            format!("{found} than the rule's {}", self.feedback.len()),
            remedy,
        )
    }
}
