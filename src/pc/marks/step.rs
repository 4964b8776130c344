//! The equations of a step, on a marked model.
//!
//! A state lies an offset away from its first prediction. Under fixed predictions that offset is its error. Otherwise
//! the error is `offset + (first − μ)`, which keeps errors that are far smaller than the rounding of their state. In
//! error-based settling the offset is from the present prediction, and so is the error again.

use burn::{module::AutodiffModule, optim::GradientsParams, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    Inner, MarkConfig, MarkedRuleConfig, Values,
    flat::{Flat, leaf},
    geometry::Reading,
    original::{Gradients, Original},
    pass::{Pass, Placing, Tracking},
    readouts::{Readouts, Seen, Signal},
    survey::Survey,
    task::{Score, Task},
};
use crate::{
    Error, Result,
    cluster::{Cluster, Shard},
    compute::{self, graph, host},
    nn::config::DirectFeedback,
    pc::config::Order,
};

/// One step of the user's optimiser.
pub(super) type Descend<'a, M> = &'a mut dyn FnMut(M, GradientsParams) -> M;

pub(super) struct Step<'a, A: AutodiffBackend, M> {
    pub task: &'a Task<'a, A, M>,
    pub config: &'a MarkedRuleConfig,
    pub survey: &'a Survey,
    pub cluster: &'a Cluster,
    pub original: Original<A, M>,
    pub readouts: Readouts<'a, A, M>,
    /// Counted from 1.
    pub number: u64,
}

/// What the model made of the batch before anything moved.
pub(super) struct First<A: AutodiffBackend> {
    pub outputs: Vec<Flat<Inner<A>>>,
    pub score: Score<A>,
    pub statistics: Vec<Values<A>>,
}

/// The model's gradients, and the sum of the squares of each state's last error.
type Learned<A> = (Gradients<A>, Vec<Values<A>>);

pub(super) struct Outcome<A: AutodiffBackend> {
    pub first: First<A>,
    pub gradients: Gradients<A>,
    pub energies: Vec<f64>,
}

impl<A: AutodiffBackend, M: AutodiffModule<A>> Step<'_, A, M> {
    /// Across ranks, the gradients and the running statistics are the means over all.
    pub fn take(&mut self, descend: Option<Descend<'_, M>>) -> Result<Outcome<A>> {
        let learned = if self.survey.is_separable && (self.task.head.is_some() || self.survey.readings.is_some()) {
            self.stream()
        } else if self.config.direct == DirectFeedback::Gated {
            // Its direct step is a message of its own.
            let started = self.cluster.agree(self.start())?;
            self.settle(started, descend)
        } else {
            self.start().and_then(|started| self.settle(started, None))
        };
        let checked = learned.and_then(|(first, (gradients, squares))| {
            let energies = self.energies(&first, &gradients, squares)?;
            Ok(Outcome { first, gradients, energies })
        });
        let mut outcome = self.cluster.agree(checked)?;
        let others = self.readouts.gradients.iter_mut().chain(&mut outcome.first.statistics).collect();
        average(self.cluster, &self.original, outcome.first.score.samples, &mut outcome.gradients, others)?;
        Ok(outcome)
    }

    fn first(&self, model: &M, outputs: &[Flat<A>]) -> Result<First<A>> {
        let score = self.task.score(outputs);
        match compute::to_f64s(score.loss.clone())[0] {
            loss if loss.is_finite() => Ok(First {
                outputs: outputs.iter().map(Flat::inner).collect(),
                score,
                statistics: self.original.statistics_of(model, &self.survey.statistics),
            }),
            loss => Err(self.diverged(format!("the loss is {loss}"))),
        }
    }

    fn is_error_based(&self) -> bool {
        self.config.inference.order == Order::ErrorBased
    }

    fn placing<'a>(&self, variables: Option<&'a [Flat<Inner<A>>]>) -> Placing<'a, A> {
        if self.is_error_based() { Placing::Off(variables) } else { Placing::At(variables) }
    }

    /// The first pass, and what direct feedback brings to each state.
    fn start(&mut self) -> Result<Started<A, M>> {
        let (direct, steps) = (self.config.direct, self.config.inference.steps);
        let tracking = if direct == DirectFeedback::Gated { Tracking::Parameters } else { tracking(0, steps) };
        let pass = Pass::run(self.task, &self.original, tracking, self.placing(None))?;
        let first = self.first(&pass.model, &pass.outputs)?;
        let states: Vec<_> = pass.predictions.iter().map(Flat::inner).collect();
        let signals = match direct {
            DirectFeedback::Primed => self.read(&pass.configs, &states, &pass.outputs, Signal::Own)?,
            DirectFeedback::Gated => self.read(&pass.configs, &states, &pass.outputs, Signal::Output(&first.score))?,
            _ => states.iter().map(|state| state.values.zeros_like()).collect(),
        };
        Ok(Started { pass, first, states, signals })
    }

    fn read(
        &mut self,
        configs: &[MarkConfig],
        states: &[Flat<Inner<A>>],
        outputs: &[Flat<A>],
        signal: Signal<'_, A>,
    ) -> Result<Vec<Values<A>>> {
        self.readouts.read_all(self.task, &Seen::all(configs, states)?, outputs, signal)
    }

    /// The gated rule's direct step, which moves the matrices and the gains below the marks.
    fn push(
        &mut self,
        pass: Pass<A, M>,
        score: &Score<A>,
        signals: Vec<Values<A>>,
        descend: Descend<'_, M>,
    ) -> Result<()> {
        let mut gradients = pass.gradients(&self.original, score.factor(), signals.into_iter());
        for (gradient, gene) in gradients.iter_mut().zip(self.original.template.parameters()) {
            gradient.take_if(|_| gene.shape.len() < 2 && !gene.is_gain);
        }
        average(self.cluster, &self.original, score.samples, &mut gradients, Vec::new())?;
        self.original =
            Original::new(&descend(self.original.model.clone(), self.original.template.for_optimizer(gradients)));
        Ok(())
    }

    /// `Δ = rate · (what the errors above send back − e)`, T times, and then the gradients.
    fn settle(&mut self, started: Started<A, M>, descend: Option<Descend<'_, M>>) -> Result<(First<A>, Learned<A>)> {
        let Started { pass, first, states: bases, signals: mut offsets } = started;
        let (inference, is_fixed) = (self.config.inference, self.config.direct == DirectFeedback::Primed);
        let (mut next, mut score) = (Some(pass), first.score.clone());
        let mut velocities: Vec<Values<A>> = offsets.iter().map(Tensor::zeros_like).collect();
        if let Some(descend) = descend {
            let signals = std::mem::replace(&mut offsets, velocities.clone());
            next.take().map_or(Ok(()), |pass| self.push(pass, &score, signals, descend))?;
        }
        let (mut step, mut steps, mut last_energy) = (0, inference.steps, None);
        loop {
            let variable = |(base, offset): (&Flat<Inner<A>>, &Values<A>)| match (is_fixed, self.is_error_based()) {
                (true, _) => base.clone(),
                (_, true) => base.with(offset.clone()),
                _ => base.with(base.values.clone() + offset.clone()),
            };
            let variables: Vec<_> = bases.iter().zip(&offsets).map(variable).collect();
            let run = || Pass::run(self.task, &self.original, tracking(step, steps), self.placing(Some(&variables)));
            let (pass, mut errors) = (next.take().map_or_else(run, Ok)?, offsets.clone());
            if !is_fixed {
                score = self.task.score(&pass.outputs);
            }
            if !is_fixed && !self.is_error_based() {
                for ((error, base), prediction) in errors.iter_mut().zip(&bases).zip(&pass.predictions) {
                    *error = base.values.clone() - prediction.inner().values + error.clone();
                }
            }
            let ends = errors.iter().chain(&score.errors).cloned();
            if step == steps {
                if self.config.direct == DirectFeedback::Gated {
                    // Ψ learns from the settled states.
                    self.read(&pass.configs, &variables, &pass.outputs, Signal::Output(&score))?;
                }
                let gradients = pass.gradients(&self.original, score.factor(), ends);
                return Ok((first, (gradients, errors.iter().map(sum_squares).collect())));
            }
            let sent = if self.is_error_based() {
                pass.send_through(score.errors.iter().cloned())
            } else {
                pass.send_back(ends)
            };
            if let Some(tolerance) = inference.tolerance {
                let squares: Vec<_> = errors.iter().map(sum_squares).collect();
                let energy =
                    compute::to_f64s(Tensor::cat(squares, 0).sum() * (-0.5 * score.factor()) + score.loss.clone())[0];
                if last_energy.replace(energy).is_some_and(|last: f64| (energy - last).abs() < tolerance) {
                    steps = step;
                    continue;
                }
            }
            for (((offset, velocity), sent), error) in offsets.iter_mut().zip(&mut velocities).zip(sent).zip(errors) {
                let coasting = (inference.momentum > 0.0).then(|| velocity.clone() * inference.momentum);
                *velocity = coasting.into_iter().fold((sent - error) * self.config.rate(), Tensor::add);
                *offset = offset.clone() + velocity.clone();
            }
            step += 1;
        }
    }

    /// The primed rule at T = 0, where each block learns at its mark and its graph is freed.
    fn stream(&mut self) -> Result<(First<A>, Learned<A>)> {
        let (task, original, readouts) = (self.task, &self.original, &mut self.readouts);
        let (model, readings) = (original.copy(true), self.survey.readings.as_deref().filter(|_| task.head.is_none()));
        let (mut gradients, mut squares, mut foreseen) = (original.no_gradients(), Vec::new(), Vec::new());
        let mut learn = |ends: Vec<Flat<A>>, errors: Vec<Values<A>>, factor: f64| {
            let seeds = ends.into_iter().zip(errors).map(|(end, error)| (end.values, error * factor));
            original.gather(&model, &mut graph::backward_from_all(seeds.collect()), &mut gradients);
        };
        let outputs = task.run(&model, &mut |index, config, prediction| {
            let state = prediction.inner();
            let seen = Seen::one(index, config, &state);
            if let Some(readings) = readings.filter(|_| index == 0) {
                let foresee = |reading: &Reading| {
                    let shape = reading.foresee(&seen.layout).ok_or_else(unforeseen)?;
                    Ok(Flat { values: leaf(state.values.clone(), false), shape })
                };
                foreseen = readings.iter().map(foresee).collect::<Result<_>>()?;
            }
            if foreseen.iter().any(|output| Reading::new(&seen.layout, &output.shape).is_none()) {
                return Err(unforeseen());
            }
            let (error, score) = readouts.read(task, &seen, &foreseen, Signal::Own)?;
            squares.push(sum_squares(&error));
            learn(vec![prediction], vec![error], score.factor());
            Ok(leaf(state.values, false))
        })?;
        readouts.check_all_used()?;
        if foreseen.iter().zip(&outputs).any(|(foreseen, output)| foreseen.shape != output.shape) {
            return Err(unforeseen());
        }
        let first = self.first(&model, &outputs)?;
        learn(outputs, first.score.errors.clone(), first.score.factor());
        Ok((first, (gradients, squares)))
    }

    /// It also checks, in the same read from the device, that nothing is about to learn from NaN.
    fn energies(&self, first: &First<A>, gradients: &Gradients<A>, mut squares: Vec<Values<A>>) -> Result<Vec<f64>> {
        let (marks, learning) = (squares.len(), gradients.iter().flatten().chain(&self.readouts.gradients));
        squares.extend(learning.chain(&first.statistics).map(sum_squares));
        let losses = squares.len();
        squares.extend(self.readouts.losses.iter().cloned());
        let mut sums = compute::to_f64s(Tensor::cat(squares, 0));
        if sums[losses..].iter().any(|loss| !loss.is_finite()) {
            let remedy =
                "finite: a readout may predict any number, so let `forward` give logits, and the loss squash them";
            return Err(Error::invalid("the loss of a readout's prediction", "not finite", remedy));
        }
        match sums.iter().position(|sum| !sum.is_finite()) {
            Some(mark) if mark < marks => return Err(self.diverged(format!("the error of mark {mark} is not finite"))),
            Some(_) => return Err(self.diverged("a gradient or a running statistic is not finite".into())),
            None => sums.truncate(marks),
        }
        Ok(sums.into_iter().map(|sum| -0.5 * first.score.factor() * sum).collect())
    }

    fn diverged(&self, symptom: String) -> Error {
        let advice =
            "look for NaN or huge values in the batch, and lower the learning rate or the inference rate".into();
        Error::Diverged { step: self.number, symptom, advice }
    }
}

struct Started<A: AutodiffBackend, M> {
    pass: Pass<A, M>,
    first: First<A>,
    states: Vec<Flat<Inner<A>>>,
    signals: Vec<Values<A>>,
}

fn tracking(step: usize, steps: usize) -> Tracking {
    if step < steps { Tracking::States } else { Tracking::Parameters }
}

fn unforeseen() -> Error {
    let found = "not related to those of the marks as in the first step";
    Error::invalid("the shape of an output", found, "so, unless you turn `frees_graphs` off")
}

fn sum_squares<B: Backend>(values: &Tensor<B, 1>) -> Tensor<B, 1> {
    let matrix = host::reshape(values.clone(), [1, 1, values.dims()[0]]);
    host::reshape(compute::select(values.dtype()).sum_squares(&matrix), [1])
}

/// Replaces means over this rank's samples by those over all, in one message. A parameter gets a gradient if it has one on any rank.
fn average<A: AutodiffBackend, M>(
    cluster: &Cluster,
    original: &Original<A, M>,
    samples: usize,
    gradients: &mut Gradients<A>,
    others: Vec<&mut Values<A>>,
) -> Result<()> {
    if cluster.size() == 1 {
        return Ok(());
    }
    let mut counts: Vec<f64> = gradients.iter().map(|gradient| f64::from(gradient.is_some())).collect();
    cluster.sum(&mut counts);
    let shared = gradients.iter_mut().zip(original.template.values()).zip(counts).filter(|own| own.1 > 0.0);
    let shared = shared.map(|((gradient, value), _)| gradient.get_or_insert_with(|| value.zeros_like()));
    compute::average(shared.chain(others).collect(), &Shard { cluster, rows: Some(samples) })
}
