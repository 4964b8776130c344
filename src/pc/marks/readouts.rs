//! Direct feedback: each state predicts the outputs by a readout, which is a matrix Ψ, a tower, or modules of the model.

use std::rc::Rc;

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    analysis::GraphAnalysis,
    callbacks::{Callbacks, Head, Score},
    flat::{Flat, Inner, Values, leaf},
    forward_pass::backward,
    geometry::{Layout, Projection},
    states::MarkConfig,
    tower::Tower,
};
use crate::{
    Activation, Error, Result,
    compute::{self, Activated, Nonlinearity, graph, host},
    nn::{
        model::first_feedback,
        parameters::{Form, Gradients, Template},
    },
    support::error::check_size,
};

/// What one readout takes: the state of a mark, or those of all marks of a series.
pub(super) struct ReadoutInput<B: Backend> {
    /// The indices of its marks.
    marks: Vec<usize>,
    pub layout: Layout,
    config: MarkConfig,
    values: Tensor<B, 1>,
}

impl<B: Backend> ReadoutInput<B> {
    pub fn of_mark(index: usize, config: MarkConfig, state: &Flat<B>) -> Self {
        let layout = Layout::new(&state.shape, config.features);
        Self { marks: vec![index], layout, config, values: state.values.clone() }
    }

    /// The inputs of all readouts, in the order of their first marks.
    pub fn of_all(configs: &[MarkConfig], states: &[Flat<B>]) -> Result<Vec<Self>> {
        let mut inputs = Vec::<Self>::new();
        for (index, (&config, state)) in configs.iter().zip(states).enumerate() {
            match inputs.iter().position(|input| config.series.is_some() && input.config.series == config.series) {
                Some(known) => inputs[known].marks.push(index),
                None => inputs.push(Self::of_mark(index, config, state)),
            }
        }
        for input in &mut inputs {
            if let Some(series) = input.config.series {
                input.join_series(series, states)?;
            }
        }
        Ok(inputs)
    }

    /// Makes the states of its marks the time steps of one sequence.
    fn join_series(&mut self, series: usize, states: &[Flat<B>]) -> Result<()> {
        let shape = &states[self.marks[0]].shape;
        if let Some(&odd) = self.marks.iter().find(|&&mark| states[mark].shape != *shape) {
            return Err(Error::other(format!(
                "the shape of mark {odd} is {:?}, but the first mark of series {series} has {shape:?}. \
                 Give each state a series of its own",
                states[odd].shape
            )));
        }
        let steps = self.marks.iter().map(|&mark| states[mark].values.clone().reshape([shape[0] as i64, -1]));
        self.values = Tensor::cat(steps.collect(), 1).reshape([-1]);
        self.layout = self.layout.clone().repeated(self.marks.len());
        Ok(())
    }

    /// Splits values that are laid out like this input into one part for each mark, with the mark's index.
    fn split(&self, values: Tensor<B, 1>) -> Vec<(usize, Tensor<B, 1>)> {
        let parts = match self.marks.len() {
            1 => vec![values],
            steps => {
                let rows = values.reshape([self.layout.shape()[0] as i64, -1]);
                rows.chunk(steps, 1).into_iter().map(|step| step.reshape([-1])).collect()
            }
        };
        self.marks.iter().copied().zip(parts).collect()
    }

    /// `f(z)`, and `f′(z)` unless f is the identity.
    fn activate(&self) -> (Tensor<B, 1>, Option<Tensor<B, 1>>) {
        let usual = if self.layout.is_sequence() { Activation::Linear } else { Activation::Gelu };
        let function = self.config.activation.unwrap_or(usual);
        if function == Activation::Linear {
            return (self.values.clone(), None);
        }
        let [size] = self.values.dims();
        let z = host::reshape(self.values.clone(), [1, size]);
        let mut out = Activated::default();
        compute::select(z.dtype()).activate(&mut out, Nonlinearity { function, derivative: function }, &z);
        (host::reshape(out.value.into_tensor(), [size]), Some(host::reshape(out.slope.into_tensor(), [size])))
    }
}

/// The error that a readout carries back to its state.
#[derive(Clone)]
pub(super) enum Signal<'a, A: AutodiffBackend> {
    /// δ, the error of the readout's prediction.
    Local,
    /// `e_L`, the error of the model's output.
    Output(&'a Score<A>),
}

/// The modules of the model that serve as readouts, during one step.
struct OwnReadouts<'a, A: AutodiffBackend, M> {
    head: &'a Head<'a, A, M>,
    template: Rc<Template<A, M>>,
    /// The copy of the model that they run in.
    model: M,
    gradients: Gradients<A>,
}

/// Adds gradients to those of the same parameters.
pub(super) fn accumulate<A: AutodiffBackend>(sums: &mut Gradients<A>, added: Gradients<A>) {
    for (sum, gradient) in sums.iter_mut().zip(added) {
        *sum = sum.take().into_iter().chain(gradient).reduce(Tensor::add);
    }
}

/// The readouts during one step. They are used in order.
pub(super) struct Readouts<'a, A: AutodiffBackend, M> {
    analysis: &'a GraphAnalysis,
    own: Option<OwnReadouts<'a, A, M>>,
    /// For each state in turn, a matrix Ψ for each output that it predicts, or the tensors of its tower.
    pub feedback: Vec<Tensor<Inner<A>, 2>>,
    /// The indices of those that belong to towers.
    pub in_towers: Vec<usize>,
    /// The gradients of the matrices that have been used so far.
    pub gradients: Vec<Values<A>>,
    /// The loss of each readout's prediction so far.
    pub losses: Vec<Values<A>>,
    /// Whether the rule had no matrices before this step, which therefore makes them.
    is_new: bool,
}

impl<'a, A: AutodiffBackend, M: AutodiffModule<A>> Readouts<'a, A, M> {
    pub fn new(
        head: Option<&'a Head<'a, A, M>>,
        template: &Rc<Template<A, M>>,
        analysis: &'a GraphAnalysis,
        feedback: Vec<Tensor<Inner<A>, 2>>,
    ) -> Self {
        let own = head.map(|head| OwnReadouts {
            head,
            template: template.clone(),
            model: template.copy(if head.learns { Form::Leaves } else { Form::Constants }),
            gradients: vec![None; template.parameters().len()],
        });
        let is_new = feedback.is_empty();
        Self { analysis, own, feedback, in_towers: Vec::new(), gradients: Vec::new(), losses: Vec::new(), is_new }
    }

    /// Adds what the model's own readouts have learned to the results of the model's pass.
    pub fn add_own(&self, gradients: &mut Gradients<A>, statistics: &mut [Values<A>]) {
        let Some(own) = self.own.as_ref().filter(|own| own.head.learns) else { return };
        accumulate::<A>(gradients, own.gradients.clone());
        let moved = own.template.values_of(&own.model);
        for (statistic, &index) in statistics.iter_mut().zip(&self.analysis.statistics) {
            // A norm that the model's pass has used too follows that pass alone.
            let is_unmoved = statistic.clone().equal(own.template.values()[index].clone());
            *statistic = statistic.clone().mask_where(is_unmoved, moved[index].clone());
        }
    }

    /// [`read`](Self::read) for all inputs. It gives one result for each mark.
    pub fn read_all(
        &mut self,
        callbacks: &Callbacks<'_, A, M>,
        inputs: &[ReadoutInput<Inner<A>>],
        outputs: &[Flat<A>],
        signal: Signal<'_, A>,
    ) -> Result<Vec<Values<A>>> {
        self.gradients.clear();
        let mut by_mark = std::collections::BTreeMap::new();
        for input in inputs {
            let carried = if self.analysis.uses(input.marks[0]) {
                self.read(callbacks, input, outputs, signal.clone())?.0
            } else {
                input.values.zeros_like()
            };
            by_mark.extend(input.split(carried));
        }
        self.check_all_used()?;
        Ok(by_mark.into_values().collect())
    }

    /// Gives `f′(z) ⊙ signal Ψ` and the score that the signal came from, and keeps the gradient of Ψ.
    ///
    /// Of `outputs` it needs the shapes, and the values of those that the state cannot predict.
    pub fn read(
        &mut self,
        callbacks: &Callbacks<'_, A, M>,
        input: &ReadoutInput<Inner<A>>,
        outputs: &[Flat<A>],
        signal: Signal<'_, A>,
    ) -> Result<(Values<A>, Score<A>)> {
        let tower = self.analysis.towers.iter().find(|tower| tower.mark == input.marks[0]);
        if let Some(tower) = tower.filter(|_| self.own.is_none()) {
            return self.read_by_tower(callbacks, tower, input, outputs);
        }
        let (activation, slope) = if self.own.is_some() { (input.values.clone(), None) } else { input.activate() };
        let activation = leaf::<A>(activation, true);
        let mut matrices = Vec::new();
        let predictions = match &self.own {
            Some(own) => {
                let state = Flat { values: activation.clone(), shape: input.layout.shape().into() };
                (own.head.predict)(&own.model, self.losses.len(), state)?
            }
            None => self.predict(input, &activation, outputs, &mut matrices)?,
        };
        let score = match signal {
            Signal::Local => callbacks.score(&predictions),
            Signal::Output(score) => score.clone(),
        };
        self.losses.push(score.loss.clone());
        let mut found = backward(predictions, score.errors.clone(), 1.0);
        if let Some(own) = self.own.as_mut().filter(|own| own.head.learns) {
            let errors = own.template.gradients(&own.model, &mut found).into_iter();
            let gradients = errors.map(|error| error.map(|error| error * score.factor()));
            accumulate::<A>(&mut own.gradients, gradients.collect());
        }
        for matrix in &matrices {
            self.gradients.push((graph::gradient(matrix, &found) * score.factor()).reshape([-1]));
        }
        Ok((slope.into_iter().fold(graph::gradient(&activation, &found), Tensor::mul), score))
    }

    fn read_by_tower(
        &mut self,
        callbacks: &Callbacks<'_, A, M>,
        tower: &Tower,
        input: &ReadoutInput<Inner<A>>,
        outputs: &[Flat<A>],
    ) -> Result<(Values<A>, Score<A>)> {
        let (activation, slope) = input.activate();
        let activation = leaf::<A>(activation, input.layout.image() != Some(tower.state()));
        let sizes: Vec<usize> = outputs.iter().map(|output| output.shape.iter().product()).collect();
        let images = tower.fit(&input.layout, activation.clone(), &sizes)?;
        let mut values = Vec::new();
        for (index, first) in (self.gradients.len()..).zip(&tower.first_values) {
            if self.is_new {
                self.feedback.push(Tensor::from_data(first.clone(), (&input.values.device(), input.values.dtype())));
            }
            values.push(self.matrix(index, first.shape.dims(), input)?);
            self.in_towers.push(index);
        }
        let score = |prediction: Values<A>| callbacks.score(&[outputs[0].with(leaf(prediction, false))]);
        let (score, mut carried, gradients) = tower.read(values, images.clone().inner(), score);
        if activation.is_require_grad() {
            carried = graph::gradient(&activation, &graph::backward_from(images, carried));
        }
        self.losses.push(score.loss.clone());
        self.gradients.extend(gradients);
        Ok((slope.into_iter().fold(carried, Tensor::mul), score))
    }

    pub fn check_all_used(&self) -> Result<()> {
        if self.own.is_some() || self.gradients.len() == self.feedback.len() {
            Ok(())
        } else {
            Err(self.wrong_count("fewer"))
        }
    }

    /// Predicts each output by a matrix, and adds the tracked matrices to `matrices`.
    fn predict(
        &mut self,
        input: &ReadoutInput<Inner<A>>,
        activation: &Tensor<A, 1>,
        outputs: &[Flat<A>],
        matrices: &mut Vec<Tensor<A, 2>>,
    ) -> Result<Vec<Flat<A>>> {
        let mut predictions = Vec::new();
        for output in outputs {
            let Some(projection) = Projection::new(&input.layout, &output.shape) else {
                predictions.push(output.with(leaf(output.values.clone().inner(), false)));
                continue;
            };
            let matrix = self.matrix(self.gradients.len() + matrices.len(), projection.feedback_shape(), input)?;
            let matrix = Tensor::from_inner(matrix).require_grad();
            predictions.push(output.with(projection.predict(activation.clone(), matrix.clone())));
            matrices.push(matrix);
        }
        if matrices.is_empty() {
            return Err(Error::other(format!(
                "the shape of mark {} is {:?}, from which no readout can predict an output of {:?}. \
                 Mark a tensor with the samples first, or use `gradients_by_head`",
                input.marks[0],
                input.layout.shape(),
                outputs[0].shape
            )));
        }
        Ok(predictions)
    }

    /// The matrix with this index, which must have this shape. The first step makes it.
    fn matrix(
        &mut self,
        index: usize,
        shape: [usize; 2],
        input: &ReadoutInput<Inner<A>>,
    ) -> Result<Tensor<Inner<A>, 2>> {
        let (mark, device) = (input.marks[0], input.values.device());
        if self.is_new && index == self.feedback.len() {
            // Four bytes each for the value, its gradient and its two moments.
            let bytes = (shape[0] as u64).saturating_mul(shape[1] as u64).saturating_mul(16);
            check_size(format_args!("the readout of mark {mark}"), bytes, crate::memory_limit())?;
            self.feedback
                .push(first_feedback(shape, self.analysis.config.seed, index, &device).cast(input.values.dtype()));
        }
        match self.feedback.get(index) {
            Some(matrix) if matrix.dims() == shape => Ok(matrix.clone().to_device(&device)),
            Some(matrix) => Err(Error::other(format!(
                "mark {mark} has the shape {:?} and needs a readout of {shape:?}, but the rule's has {:?}. \
                 Keep the marks' order and features, or start a new rule",
                input.layout.shape(),
                matrix.dims()
            ))),
            None => Err(self.wrong_count("more")),
        }
    }

    fn wrong_count(&self, more_or_fewer: &str) -> Error {
        Error::other(format!(
            "the readouts that the marks need are {more_or_fewer} than the rule's {}. Keep the same marks in every step, \
             and give those in a loop over time a `series`, by `mark_as`",
            self.feedback.len()
        ))
    }
}
