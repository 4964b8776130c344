//! The equations of a step, on a marked model.
//!
//! A state lies an offset away from its first prediction. Under fixed predictions that offset is its error. Otherwise
//! the error is `offset + (first − μ)`, which keeps errors that are far smaller than the rounding of their state. In
//! error-based settling the offset is from the present prediction, and so is the error again.

use std::rc::Rc;

use burn::{module::AutodiffModule, optim::GradientsParams, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    analysis::GraphAnalysis,
    callbacks::{Callbacks, Score},
    config::MarkedRuleConfig,
    flat::{Flat, Inner, Values, leaf},
    forward_pass::{ForwardPass, Placement, Tracking, backward},
    geometry::Projection,
    masks::{Failure, MaskCheck},
    readouts::{ReadoutInput, Readouts, Signal, accumulate},
};
use crate::{
    Error, Result,
    cluster::{Cluster, Shard},
    compute::{self, host},
    nn::{
        config::DirectFeedback,
        parameters::{Form, Gradients, Template},
    },
    pc::config::Order,
};

/// A step of the user's optimiser, from the state that it had before this training step.
pub(super) type DirectStep<'a, M> = dyn FnMut(M, GradientsParams) -> M + 'a;

/// One attempt at a training step. It works on copies, so one that fails has changed nothing.
pub(super) struct Step<'a, A: AutodiffBackend, M> {
    pub callbacks: &'a Callbacks<'a, A, M>,
    pub config: &'a MarkedRuleConfig,
    pub analysis: &'a GraphAnalysis,
    pub cluster: &'a Cluster,
    /// The model that the gradients belong to. The gated rule's direct step replaces it, and its template.
    pub model: M,
    pub template: Rc<Template<A, M>>,
    pub readouts: Readouts<'a, A, M>,
    /// The number of the step, counted from 1.
    pub number: u64,
    /// False once the model is known not to depend on Burn's generator.
    pub checks_masks: bool,
}

/// What the model made of the batch before any state or weight moved.
pub(super) struct FirstResults<A: AutodiffBackend> {
    pub outputs: Vec<Flat<Inner<A>>>,
    pub score: Score<A>,
    pub statistics: Vec<Values<A>>,
}

pub(super) struct StepResults<A: AutodiffBackend> {
    pub first: FirstResults<A>,
    pub gradients: Gradients<A>,
    /// Each mark's `½ ‖e‖²`, as a mean over the samples.
    pub energies: Vec<f64>,
}

/// A step before its states settle.
struct Start<A: AutodiffBackend, M> {
    pass: ForwardPass<A, M>,
    first: FirstResults<A>,
    /// The states of the first pass.
    states: Vec<Flat<Inner<A>>>,
    /// What direct feedback brings to each state.
    signals: Vec<Values<A>>,
    masks: MaskCheck<A>,
}

impl<A: AutodiffBackend, M: AutodiffModule<A>> Step<'_, A, M> {
    /// Across ranks, the gradients and the running statistics are the means over all, and a failure is one on all.
    pub fn run(&mut self, direct_step: Option<&mut DirectStep<'_, M>>) -> Result<StepResults<A>, Failure> {
        let can_stream = self.callbacks.head.is_some() || self.analysis.projections.is_some();
        let results = if self.config.is_backprop() || self.analysis.cuts.as_ref().is_some_and(Vec::is_empty) {
            self.backpropagate().map_err(Failure::from)
        } else if self.analysis.is_separable && can_stream {
            self.stream().map_err(Failure::from)
        } else if self.config.chosen_direct() == DirectFeedback::Gated {
            // The direct step sends a message of its own, which no rank may miss.
            let start = self.cluster.agree(self.start())?;
            self.settle(start, direct_step)
        } else {
            self.start().map_err(Failure::from).and_then(|start| self.settle(start, None))
        };
        let mut results = agree(self.cluster, results)?;
        let others = self.readouts.gradients.iter_mut().chain(&mut results.first.statistics).collect();
        average::<A>(
            self.cluster,
            self.template.values(),
            results.first.score.samples,
            &mut results.gradients,
            others,
        )?;
        Ok(results)
    }

    /// One `backward` through the whole graph, in which no mark has an error.
    fn backpropagate(&self) -> Result<StepResults<A>> {
        let model = self.template.copy(Form::Leaves);
        let mut marks = 0;
        let outputs = self.callbacks.run(&model, &mut |_, prediction| {
            marks += 1;
            Ok(prediction.values)
        })?;
        let first = self.first_results(&model, &outputs)?;
        let mut found = backward(outputs, first.score.errors.clone(), first.score.factor());
        let results = self.finish(first, self.template.gradients(&model, &mut found), Vec::new())?;
        Ok(StepResults { energies: vec![0.0; marks], ..results })
    }

    /// The primed rule at T = 0, where each block or segment learns at its mark and its graph is freed.
    fn stream(&mut self) -> Result<StepResults<A>> {
        let (callbacks, analysis, template) = (self.callbacks, self.analysis, &*self.template);
        let readouts = &mut self.readouts;
        let model = template.copy(Form::Leaves);
        let projections = analysis.projections.as_deref().filter(|_| callbacks.head.is_none());
        let mut gradients: Gradients<A> = vec![None; template.parameters().len()];
        let mut learn = |ends: Vec<Flat<A>>, errors: Vec<Values<A>>, factor: f64| {
            accumulate::<A>(&mut gradients, template.gradients(&model, &mut backward(ends, errors, factor)));
        };

        let mut squares = Vec::new();
        // The readouts need the outputs' shapes before the outputs exist. These stand in for them.
        let mut foreseen: Vec<Flat<A>> = Vec::new();
        let outputs = callbacks.run(&model, &mut |mark, prediction| {
            let state = prediction.inner();
            let input = ReadoutInput::of_mark(mark.index, mark.config, &state);
            if mark.index == 0 {
                for projection in projections.unwrap_or_default() {
                    let shape = projection.foresee(&input.layout).ok_or_else(unforeseen_shape)?;
                    foreseen.push(Flat { values: leaf(state.values.clone(), false), shape });
                }
            }
            if !analysis.uses(mark.index) {
                squares.push(Tensor::zeros([1], (&state.values.device(), state.values.dtype())));
                return Ok(prediction.values);
            }
            if foreseen.iter().any(|output| Projection::new(&input.layout, &output.shape).is_none()) {
                return Err(unforeseen_shape());
            }
            // The readout of a mark that does not cut learns too, so that it is ready when the head is unfrozen.
            let (error, score) = readouts.read(callbacks, &input, &foreseen, Signal::Local)?;
            if analysis.uncut.contains(&mark.name) {
                squares.push(score.loss.zeros_like());
                return Ok(prediction.values);
            }
            squares.push(sum_squares(&error));
            learn(vec![prediction], vec![error], score.factor());
            Ok(leaf(state.values, false))
        })?;
        readouts.check_all_used()?;
        if foreseen.iter().zip(&outputs).any(|(foreseen, output)| foreseen.shape != output.shape) {
            return Err(unforeseen_shape());
        }
        let first = self.first_results(&model, &outputs)?;
        learn(outputs, first.score.errors.clone(), first.score.factor());
        self.finish(first, gradients, squares)
    }

    /// The first pass, and direct feedback.
    fn start(&mut self) -> Result<Start<A, M>> {
        let direct = self.config.chosen_direct();
        let (is_gated, settles) = (direct == DirectFeedback::Gated, self.config.settles());
        let pass = self.forward(if settles && !is_gated { Tracking::States } else { Tracking::Parameters }, None)?;
        let first = self.first_results(&pass.model, &pass.outputs)?;
        let states: Vec<_> = pass.predictions.iter().map(Flat::inner).collect();
        let mut signals = match direct {
            DirectFeedback::Primed => self.read(&pass, &states, Signal::Local)?,
            DirectFeedback::Gated => self.read(&pass, &states, self.gated_signal(&first.score))?,
            _ => states.iter().map(|state| state.values.zeros_like()).collect(),
        };
        for (signal, &cuts) in signals.iter_mut().zip(&pass.cuts) {
            if !cuts {
                *signal = signal.zeros_like();
            }
        }
        let masks = if self.checks_masks && (settles || is_gated) {
            MaskCheck::new(self.callbacks, &pass, direct != DirectFeedback::Primed)
        } else {
            MaskCheck::Unneeded
        };
        Ok(Start { pass, first, states, signals, masks })
    }

    /// The gated rule's direct step, which moves the matrices and the gains below the marks.
    fn take_direct_step(
        &mut self,
        pass: ForwardPass<A, M>,
        score: &Score<A>,
        signals: Vec<Values<A>>,
        direct_step: &mut DirectStep<'_, M>,
    ) -> Result<()> {
        let mut gradients = pass.gradients(&self.template, signals, score.factor());
        for (gradient, info) in gradients.iter_mut().zip(self.template.parameters()) {
            if info.shape.len() < 2 && !info.is_gain {
                *gradient = None;
            }
        }
        average::<A>(self.cluster, self.template.values(), score.samples, &mut gradients, Vec::new())?;
        self.model = direct_step(self.model.clone(), self.template.for_optimizer(gradients));
        self.template = Rc::new(Template::new(&self.model));
        Ok(())
    }

    /// Moves each state T times by `rate · (what the errors above send back − e)`, and then takes the gradients.
    fn settle(
        &mut self,
        start: Start<A, M>,
        direct_step: Option<&mut DirectStep<'_, M>>,
    ) -> Result<StepResults<A>, Failure> {
        let Start { pass, first, states, signals, masks } = start;
        let direct = self.config.chosen_direct();
        let inference = self.config.chosen_inference(states.len());
        let rate = self.config.chosen_rate(self.callbacks.head.is_some());
        let has_fixed_predictions = direct == DirectFeedback::Primed;

        let mut velocities: Vec<Values<A>> = signals.iter().map(Tensor::zeros_like).collect();
        let (mut unused_pass, mut offsets) = match direct_step {
            Some(direct_step) => {
                self.take_direct_step(pass, &first.score, signals, direct_step)?;
                (None, velocities.clone())
            }
            None => (Some(pass), signals),
        };
        let mut score = first.score.clone();
        let mut last_energy: Option<f64> = None;
        let mut steps_left = inference.steps;
        loop {
            let variables = self.variables(&states, &offsets);
            let pass = match unused_pass.take() {
                Some(pass) => pass,
                None => {
                    let tracking = if steps_left > 0 { Tracking::States } else { Tracking::Parameters };
                    let pass = self.forward(tracking, Some(&variables))?;
                    masks.compare(&pass)?;
                    pass
                }
            };
            let mut errors = offsets.clone();
            if !has_fixed_predictions {
                score = self.callbacks.score(&pass.outputs);
            }
            if !has_fixed_predictions && !self.is_error_based() {
                for mark in (0..errors.len()).filter(|&mark| pass.cuts[mark]) {
                    let drift = states[mark].values.clone() - pass.predictions[mark].values.clone().inner();
                    errors[mark] = drift + offsets[mark].clone();
                }
            }
            let all_errors: Vec<_> = errors.iter().chain(&score.errors).cloned().collect();

            if steps_left == 0 {
                if direct == DirectFeedback::Gated {
                    // Ψ learns from the settled states.
                    self.read(&pass, &variables, self.gated_signal(&score))?;
                }
                let gradients = masks.watch(|| pass.gradients(&self.template, all_errors, score.factor()))?;
                return Ok(self.finish(first, gradients, errors.iter().map(sum_squares).collect())?);
            }
            let sent = masks.watch(|| {
                if self.is_error_based() { pass.send_through(score.errors.clone()) } else { pass.send_back(all_errors) }
            })?;
            if let Some(tolerance) = inference.tolerance {
                let energy = total_energy(&errors, &score);
                if last_energy.replace(energy).is_some_and(|last| (energy - last).abs() < tolerance) {
                    steps_left = 0;
                    continue;
                }
            }
            for (mark, (sent, error)) in sent.into_iter().zip(errors).enumerate() {
                let mut velocity = (sent - error) * rate;
                if inference.momentum > 0.0 {
                    velocity = velocity + velocities[mark].clone() * inference.momentum;
                }
                offsets[mark] = offsets[mark].clone() + velocity.clone();
                velocities[mark] = velocity;
            }
            steps_left -= 1;
        }
    }

    /// The error that the gated rule's readouts carry back, given the score of the model's output.
    ///
    /// Under a head that cannot adapt, the output's error stays large for long, and direct steps along it would push the
    /// states outward without bound. A readout's error shrinks as soon as its state serves it.
    fn gated_signal<'s>(&self, score: &'s Score<A>) -> Signal<'s, A> {
        if self.analysis.uncut.is_empty() { Signal::Output(score) } else { Signal::Local }
    }

    fn is_error_based(&self) -> bool {
        self.config.chosen_inference(1).order == Order::ErrorBased
    }

    /// What the next pass puts at the marks: the states, or the errors in error-based settling.
    fn variables(&self, first_states: &[Flat<Inner<A>>], offsets: &[Values<A>]) -> Vec<Flat<Inner<A>>> {
        if self.config.chosen_direct() == DirectFeedback::Primed {
            return first_states.to_vec();
        }
        let variable = |(first, offset): (&Flat<Inner<A>>, &Values<A>)| {
            first.with(if self.is_error_based() { offset.clone() } else { first.values.clone() + offset.clone() })
        };
        first_states.iter().zip(offsets).map(variable).collect()
    }

    fn forward(&self, tracking: Tracking, variables: Option<&[Flat<Inner<A>>]>) -> Result<ForwardPass<A, M>> {
        let placement = if self.is_error_based() { Placement::Errors(variables) } else { Placement::States(variables) };
        ForwardPass::run(self.callbacks, &self.template, self.analysis, tracking, placement)
    }

    /// What the readouts bring to each of these states.
    fn read(
        &mut self,
        pass: &ForwardPass<A, M>,
        states: &[Flat<Inner<A>>],
        signal: Signal<'_, A>,
    ) -> Result<Vec<Values<A>>> {
        self.readouts.read_all(self.callbacks, &ReadoutInput::of_all(&pass.configs, states)?, &pass.outputs, signal)
    }

    /// `model` is the copy that gave these outputs.
    fn first_results(&self, model: &M, outputs: &[Flat<A>]) -> Result<FirstResults<A>> {
        let score = self.callbacks.score(outputs);
        let loss = compute::to_f64s(score.loss.clone())[0];
        if !loss.is_finite() {
            return Err(diverged(self.number, format!("the loss is {loss}")));
        }
        let values = self.template.values_of(model);
        let statistics = self.analysis.statistics.iter().map(|&index| values[index].clone()).collect();
        Ok(FirstResults { outputs: outputs.iter().map(Flat::inner).collect(), score, statistics })
    }

    /// Turns each mark's sum of squared errors into its energy. In the same read from the device, it checks that
    /// nothing is about to learn from NaN.
    fn finish(
        &self,
        mut first: FirstResults<A>,
        mut gradients: Gradients<A>,
        squares: Vec<Values<A>>,
    ) -> Result<StepResults<A>> {
        self.readouts.add_own(&mut gradients, &mut first.statistics);
        let marks = squares.len();
        let mut sums = squares;
        let learned = gradients.iter().flatten().chain(&self.readouts.gradients).chain(&first.statistics);
        sums.extend(learned.map(sum_squares));
        let losses_start = sums.len();
        sums.extend(self.readouts.losses.iter().chain([&first.score.loss]).cloned());
        let sums = compute::to_f64s(Tensor::cat(sums, 0));
        if sums[losses_start..].iter().any(|loss| !loss.is_finite()) {
            return Err(Error::other(
                "the loss of a readout's prediction is not finite. A readout may predict any number, so let `forward` \
                 give logits, and squash them in the loss",
            ));
        }
        if let Some(index) = sums.iter().position(|sum| !sum.is_finite()) {
            let what = if index < marks {
                format!("the error of mark {index}")
            } else {
                "a gradient or a running statistic".into()
            };
            return Err(diverged(self.number, format!("{what} is not finite")));
        }
        let energies = sums[..marks].iter().map(|sum| -0.5 * first.score.factor() * sum).collect();
        Ok(StepResults { first, gradients, energies })
    }
}

/// The energy of all marks plus the loss, as a mean over the samples.
fn total_energy<A: AutodiffBackend>(errors: &[Values<A>], score: &Score<A>) -> f64 {
    let squares = Tensor::cat(errors.iter().map(sum_squares).collect(), 0).sum();
    compute::to_f64s(squares * (-0.5 * score.factor()) + score.loss.clone())[0]
}

fn sum_squares<B: Backend>(values: &Tensor<B, 1>) -> Tensor<B, 1> {
    let matrix = host::reshape(values.clone(), [1, values.dims()[0]]);
    host::reshape(compute::select(values.dtype()).sum_squares(&matrix), [1])
}

fn diverged(step: u64, symptom: String) -> Error {
    let advice = "look for NaN or huge values in the batch, and lower the learning rate or the inference rate".into();
    Error::Diverged { step, symptom, advice }
}

fn unforeseen_shape() -> Error {
    Error::other(
        "an output's shape does not follow from the marks' shapes as it did in the first step. \
         Turn `frees_graphs` off for this model",
    )
}

/// An error on any rank is an error on all. Otherwise, a disturbance on any rank is one on all.
fn agree<T>(cluster: &Cluster, result: Result<T, Failure>) -> Result<T, Failure> {
    if !cluster.any(result.is_err()) {
        return result;
    }
    cluster.agree(match result {
        Err(Failure::Error(error)) => Err(error),
        _ => Ok(()),
    })?;
    Err(Failure::Disturbed)
}

/// Replaces means over this rank's samples by the means over all ranks' samples, in one message.
///
/// A parameter gets a gradient if it has one on any rank. `values` give the sizes of those that this rank lacks.
fn average<A: AutodiffBackend>(
    cluster: &Cluster,
    values: &[Values<A>],
    samples: usize,
    gradients: &mut Gradients<A>,
    others: Vec<&mut Values<A>>,
) -> Result<()> {
    if cluster.size() == 1 {
        return Ok(());
    }
    let mut counts: Vec<f64> = gradients.iter().map(|gradient| f64::from(gradient.is_some())).collect();
    cluster.sum(&mut counts);
    let mut means = Vec::new();
    for ((gradient, value), count) in gradients.iter_mut().zip(values).zip(counts) {
        if count > 0.0 {
            means.push(gradient.get_or_insert_with(|| value.zeros_like()));
        }
    }
    means.extend(others);
    compute::average(means, &Shard { cluster, rows: Some(samples) })
}
