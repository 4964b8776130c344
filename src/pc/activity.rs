//! The states, errors and clamps of one batch, grouped like the trainer's stacks.

use std::ops::Range;

use burn::prelude::*;

use super::{
    connection::Point,
    stack::{Stack, member_of, members},
};
use crate::kernel::{Activated, Buffer, Kernels, Matrices, Nonlinearity};

/// Group `g` of `states` is the input of stack `g`, and group `g` of `errors` belongs to the states
/// that this stack predicts. The last group of `states` is the output.
#[derive(Clone, Debug)]
pub(super) struct Activity<B: Backend> {
    pub states: Vec<States<B>>,
    pub errors: Vec<Errors<B>>,
    /// β and the true target, if the output has been nudged.
    pub nudged: Option<(f64, Matrices<B>)>,
    /// Whether settling has stopped before the update of λ, since learning uses λ from before it.
    pub owes_multipliers: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct States<B: Backend> {
    pub indices: Range<usize>,
    /// `None` for an input or output that is used as it is, which saves a pass over it.
    pub nonlinearity: Option<Nonlinearity>,
    pub z: Buffer<B>,
    pub activated: Activated<B>,
    /// How far `z` and `f(z)` moved in the last settling step.
    pub step: Buffer<B>,
    pub change: Buffer<B>,
    pub present: bool,
    pub clamped: bool,
    /// Where only a part is clamped: 0 there, and 1 elsewhere.
    pub free: Option<Matrices<B>>,
    /// Whether `step` was the last change, and so is a velocity.
    pub moving: bool,
    /// How many groups further up each stack lies that adds these states to its prediction.
    pub skips: Vec<usize>,
    /// Rises by 1 in a settling step and by more at any other change. So whatever is exactly one
    /// version behind can catch up from `step` and `change`.
    pub version: u64,
}

/// The versions of all that an error is computed from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Versions {
    pub weights: u64,
    pub input: u64,
    pub target: u64,
    pub skipped: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Errors<B: Backend> {
    pub indices: Range<usize>,
    pub error: Buffer<B>,
    pub computed_from: Option<Versions>,
    /// Known to be all zero, as it is until settling has reached this depth.
    pub zero: bool,
    pub prediction: Buffer<B>,
    /// The versions of the weights, of the input and of the skipped state.
    pub predicted_from: Option<[u64; 3]>,
    /// Which values max pooling chose in the last prediction.
    pub switches: Buffer<B>,
    /// λ, unless it is still zero.
    pub multiplier: Buffer<B>,
    pub has_multiplier: bool,
    /// `ρ e + λ`, unless that is `e`.
    pub augmented: Buffer<B>,
    pub is_augmented: bool,
    /// The small matrices of the plain rule: `aᵀ e` and `a aᵀ e`.
    pub factor: Buffer<B>,
    pub projection: Buffer<B>,
}

impl<B: Backend> Activity<B> {
    pub fn new(stacks: &[Stack<B>]) -> Self {
        let depth = stacks[stacks.len() - 1].layers.end;
        let inputs = stacks.iter().map(|stack| {
            let nonlinearity =
                Some(stack.config.nonlinearity()).filter(|&f| stack.layers.start > 0 || f != Nonlinearity::IDENTITY);
            States { indices: stack.layers.clone(), nonlinearity, ..States::default() }
        });
        let errors = stacks.iter().map(|stack| Errors { indices: above(&stack.layers), ..Errors::default() });
        let mut states: Vec<_> = inputs.chain([States { indices: depth..depth + 1, ..States::default() }]).collect();
        for (group, stack) in stacks.iter().enumerate() {
            stack.skipped(group).into_iter().for_each(|source| states[source].skips.push(group - source));
        }
        Self { states, errors: errors.collect(), nudged: None, owes_multipliers: false }
    }

    /// The same activity with one group for each layer. Its errors keep their values, and are
    /// computed afresh the next time.
    pub fn singles(&self) -> Self {
        let states = self.states.iter().flat_map(|group| {
            group.indices.clone().enumerate().map(|(offset, index)| States {
                indices: index..index + 1,
                z: member_of(&group.z, offset),
                step: member_of(&group.step, offset),
                activated: Activated {
                    value: member_of(&group.activated.value, offset),
                    slope: member_of(&group.activated.slope, offset),
                },
                ..group.clone()
            })
        });
        let errors = self.errors.iter().flat_map(|group| {
            group.indices.clone().enumerate().map(|(offset, index)| Errors {
                indices: index..index + 1,
                error: member_of(&group.error, offset),
                prediction: member_of(&group.prediction, offset),
                switches: group.switches.clone(),
                multiplier: member_of(&group.multiplier, offset),
                has_multiplier: group.has_multiplier,
                computed_from: group.computed_from.map(|versions| Versions { weights: u64::MAX, ..versions }),
                ..Errors::default()
            })
        });
        Self { states: states.collect(), errors: errors.collect(), nudged: self.nudged.clone(), ..*self }
    }

    /// The size of the batch, if any state has a value.
    pub fn rows(&self) -> Option<usize> {
        self.states.iter().find(|states| states.present).map(|states| states.z.get().dims()[1])
    }

    /// Forgets the states of `groups` and the errors that depend on them. Their memory stays.
    pub fn forget(&mut self, groups: Range<usize>) {
        self.owes_multipliers = false;
        for group in groups {
            let states = &mut self.states[group];
            (states.present, states.clamped, states.free) = (false, false, None);
            for around in self.errors_around(group).collect::<Vec<_>>() {
                (self.errors[around].computed_from, self.errors[around].has_multiplier) = (None, false);
            }
            self.nudged.take_if(|_| group == self.errors.len());
        }
    }

    /// The groups of errors that a group of states has a part in.
    pub fn errors_around(&self, group: usize) -> impl Iterator<Item = usize> {
        let skips = self.states[group].skips.iter().map(move |offset| group + offset);
        (group.saturating_sub(1)..self.errors.len().min(group + 1)).chain(skips)
    }

    /// Whether a settling step could move these states.
    pub fn is_driven(&self, group: usize) -> bool {
        !self.errors_around(group).all(|around| self.errors[around].zero)
    }

    /// β, which is 1 without a nudge.
    pub fn beta(&self) -> f64 {
        self.nudged.as_ref().map_or(1.0, |(beta, _)| *beta)
    }

    /// `1 / (B β)`, which turns a sum over the batch into a gradient.
    pub fn per_sample(&self) -> f64 {
        1.0 / (self.rows().unwrap_or(1) as f64 * self.beta())
    }

    /// The output as it was clamped.
    pub fn target(&self) -> &Matrices<B> {
        self.nudged.as_ref().map_or_else(|| self.states[self.errors.len()].z.get(), |(_, target)| target)
    }

    pub fn output_error(&self) -> &Matrices<B> {
        self.errors[self.errors.len() - 1].error.get()
    }
}

impl<B: Backend> States<B> {
    /// To be called when `z` has been given a new value.
    pub fn replaced(&mut self, kernels: &dyn Kernels<B>) {
        if let Some(nonlinearity) = self.nonlinearity {
            kernels.activate(&mut self.activated, nonlinearity, self.z.get());
        }
        (self.present, self.moving) = (true, false);
        self.version += 2;
    }

    /// Moves `z` by `self.step`.
    pub fn advance(&mut self, kernels: &dyn Kernels<B>) {
        match self.nonlinearity {
            Some(f) => kernels.advance(&mut self.z, self.step.get(), f, &mut self.activated, &mut self.change),
            None => kernels.blend(&mut self.z, 1.0, &[1.0], self.step.get()),
        }
        self.moving = true;
        self.version += 1;
    }

    /// `a = f(z)`
    pub fn activation(&self) -> &Matrices<B> {
        if self.nonlinearity.is_some() { self.activated.value.get() } else { self.z.get() }
    }

    /// `f′(z)`, or `None` where it is 1.
    pub fn slope(&self) -> Option<&Matrices<B>> {
        self.nonlinearity.map(|_| self.activated.slope.get())
    }

    /// How far `a` moved in the last settling step.
    pub fn activation_change(&self) -> &Matrices<B> {
        if self.nonlinearity.is_some() { self.change.get() } else { self.step.get() }
    }
}

impl<B: Backend> Errors<B> {
    /// What acts on the states and the weights: the error, or its augmented form.
    pub fn force(&self) -> &Matrices<B> {
        if self.is_augmented { self.augmented.get() } else { self.error.get() }
    }

    pub fn point<'a>(&'a self, inputs: &'a States<B>) -> Point<'a, B> {
        Point { activated: inputs.activation(), switches: self.switches.peek() }
    }
}

impl Versions {
    pub fn of<B: Backend>(group: usize, stack: &Stack<B>, states: &[States<B>]) -> Self {
        let skipped = stack.skipped(group).map_or(0, |source| states[source].version);
        Self { weights: stack.version, input: states[group].version, target: states[group + 1].version, skipped }
    }
}

/// The states that these layers predict.
pub(super) fn above(layers: &Range<usize>) -> Range<usize> {
    layers.start + 1..layers.end + 1
}

pub(super) trait Group {
    fn indices(&self) -> &Range<usize>;
}

impl<B: Backend> Group for States<B> {
    fn indices(&self) -> &Range<usize> {
        &self.indices
    }
}

impl<B: Backend> Group for Errors<B> {
    fn indices(&self) -> &Range<usize> {
        &self.indices
    }
}

/// The position of the group that holds state `index`.
pub(super) fn position(groups: &[impl Group], index: usize) -> usize {
    groups.partition_point(|group| group.indices().end <= index)
}

/// One tensor for the states `indices`, whichever groups they lie in. For one whole group it is free.
pub(super) fn gather<B: Backend, G: Group>(
    groups: &[G],
    indices: Range<usize>,
    pick: impl Fn(&G) -> &Matrices<B>,
) -> Matrices<B> {
    let touched =
        groups[position(groups, indices.start)..].iter().take_while(|group| group.indices().start < indices.end);
    let mut parts: Vec<_> = touched
        .map(|group| {
            let own = group.indices();
            members(pick(group), indices.start.max(own.start) - own.start..indices.end.min(own.end) - own.start)
        })
        .collect();
    if parts.len() == 1 { parts.remove(0) } else { Tensor::cat(parts, 0) }
}
