//! Giving the states their values: clamps, and the sweep from the bottom up.

use burn::prelude::*;

use super::{
    Span, Trainer,
    activity::{States, Versions, position},
    stack::member,
};
use crate::kernel::host::lift;
use crate::{
    Error, Result,
    error::{check_index, check_positive, check_shape},
    kernel::{self, Matrices},
};

impl<B: Backend> Trainer<B> {
    /// Holds a state at `value`, `[batch, width]`, until it is unclamped or reset.
    ///
    /// The batch size must be that of the other clamped states. If it is new, the free states are
    /// forgotten.
    pub fn clamp(&mut self, state: usize, value: Tensor<B, 2>) -> Result<()> {
        check_index("state", state, self.depth() + 1)?;
        let is_held = |states: &&States<B>| (states.clamped || states.free.is_some()) && states.indices.start != state;
        let others = self.activity.states.iter().find(is_held);
        let rows = others.map_or(value.dims()[0], |states| states.z.get().dims()[1]);
        let value = self.admit(state, rows, value)?;
        if (1..self.depth()).contains(&state) {
            self.unstack();
        }
        if self.activity.rows() != Some(rows) {
            self.config.check_memory::<B>(rows)?;
            self.activity.forget(0..self.activity.states.len());
        }
        self.hold(state, value);
        Ok(())
    }

    /// Holds a state at `value` where `mask` is true. The other elements are free, and start from
    /// `value` too unless [`initialize`](Self::initialize) sets them. Clamped elements still have errors.
    pub fn clamp_where(&mut self, state: usize, value: Tensor<B, 2>, mask: Tensor<B, 2, Bool>) -> Result<()> {
        check_shape("the mask", &value.dims(), &mask.dims())?;
        self.clamp(state, value)?;
        let group = position(&self.activity.states, state);
        let states = &mut self.activity.states[group];
        let free = states.z.get().ones_like().mask_fill(mask.to_device(&self.device).unsqueeze(), 0.0);
        (states.clamped, states.free) = (false, Some(kernel::untracked(free)));
        Ok(())
    }

    /// Clamps state 0.
    pub fn clamp_input(&mut self, input: Tensor<B, 2>) -> Result<()> {
        self.clamp(0, input)
    }

    /// Clamps the last state.
    pub fn clamp_target(&mut self, target: Tensor<B, 2>) -> Result<()> {
        self.clamp(self.depth(), target)
    }

    /// Frees states to settle from the values that they have.
    pub fn unclamp(&mut self, states: impl Into<Span>) -> Result<()> {
        let groups = self.state_groups(states.into())?;
        self.activity.states[groups].iter_mut().for_each(|states| (states.clamped, states.free) = (false, None));
        Ok(())
    }

    /// Whether the whole of a state is clamped.
    pub fn is_clamped(&self, state: usize) -> Result<bool> {
        check_index("state", state, self.depth() + 1)?;
        Ok(self.activity.states[position(&self.activity.states, state)].clamped)
    }

    /// Unclamps states, and forgets their values and the errors that depend on them.
    pub fn reset(&mut self, states: impl Into<Span>) -> Result<()> {
        let groups = self.state_groups(states.into())?;
        self.activity.forget(groups);
        Ok(())
    }

    /// From the bottom up, sets whatever is free of the states that these layers predict to its
    /// prediction. The error of a wholly free hidden state is then exactly zero. It also undoes
    /// a nudge, and clears the multipliers.
    pub fn initialize(&mut self, layers: impl Into<Span>) -> Result<()> {
        let groups = self.layer_groups(layers.into())?;
        let skipped = groups.clone().filter_map(|group| self.stacks[group].skipped(group));
        self.require_states(groups.clone().take(1).chain(skipped.filter(|&source| source < groups.start)))?;
        self.run(|trainer| {
            trainer.activity.errors[groups.clone()].iter_mut().for_each(|errors| errors.has_multiplier = false);
            trainer.activity.owes_multipliers = false;
            if let Some((_, target)) = trainer.activity.nudged.take_if(|_| groups.end == trainer.stacks.len()) {
                let (kernels, output) = (trainer.kernels(), &mut trainer.activity.states[groups.end]);
                output.z.set(target);
                output.replaced(kernels);
            }
            let free: Vec<usize> = groups.filter(|&group| !trainer.activity.states[group + 1].clamped).collect();
            free.iter().for_each(|&group| trainer.initialize_above(group));
            let (kernels, hidden) = (trainer.kernels(), trainer.stacks.len() - 1);
            for group in free.into_iter().filter(|&group| group < hidden) {
                let (states, errors) = (&trainer.activity.states, &mut trainer.activity.errors[group]);
                if states[group + 1].free.is_some() {
                    continue;
                }
                // Only square layers are stacked, so a stack's errors have the shape of its inputs.
                let like = &states[if errors.indices.len() > 1 { group } else { group + 1 }];
                kernels.zero(&mut errors.error, &super::stack::members(like.z.get(), 0..errors.indices.len()));
                (errors.zero, errors.computed_from) = (true, Some(Versions::of(group, &trainer.stacks[group], states)));
            }
        });
        Ok(())
    }

    /// Expects the first state of `group` to have its value, and gives one to the first of the next.
    fn initialize_above(&mut self, group: usize) {
        let (kernels, stack) = (self.kernels(), &self.stacks[group]);
        let (below, above) = self.activity.states.split_at_mut(group + 1);
        let targets = &mut above[0];
        let held = targets.free.as_ref().map(|free| (free.clone().equal_elem(0.0), targets.z.get().clone()));
        if stack.layers.len() == 1 {
            let (switches, skipped) = (&mut self.activity.errors[group].switches, stack.skipped(group));
            let skipped = skipped.map(|source| below[source].z.get());
            stack.connection(kernels).predict(&mut targets.z, switches, below[group].activation(), skipped);
        } else {
            let inputs = &mut below[group];
            let mut states = vec![member(inputs.z.get(), 0)];
            for layer in 0..stack.layers.len() {
                let (z, has_skip) = (&states[layer], stack.config.skip.is_some());
                states.push(stack.with_member(kernels, layer, |own| own.predict_from_state(z, has_skip.then_some(z))));
            }
            targets.z.set(states.pop().expect("a stack has layers"));
            inputs.z.set(Tensor::cat(states, 0));
            inputs.replaced(kernels);
        }
        if group + 1 == self.stacks.len() {
            targets.z.update(|prediction| self.config.output.expectation(&prediction));
        }
        held.into_iter().for_each(|(mask, value)| targets.z.update(|z| z.mask_where(mask, value)));
        targets.replaced(kernels);
    }

    /// Checks a value for a state, and brings it into the trainer's own form.
    pub(super) fn admit(&self, state: usize, rows: usize, value: Tensor<B, 2>) -> Result<Matrices<B>> {
        let (what, width) = match self.config.layers.get(state) {
            Some(layer) if state == 0 => ("the input".into(), layer.d_input),
            Some(layer) => (format!("state {state}"), layer.d_input),
            None => ("the target".into(), self.config.d_target()),
        };
        check_shape(&what, &[rows, width], &value.dims())?;
        check_positive("the batch size", rows)?;
        let value = lift(value);
        let value = if value.device() == self.device { value } else { value.to_device(&self.device) };
        let value = if value.dtype() == self.dtype { value } else { value.cast(self.dtype) };
        if !self.seems_finite(&value) {
            let values = kernel::to_f64s(value.clone());
            if let Some(at) = values.iter().position(|value| !value.is_finite()) {
                return Err(Error::invalid(
                    format!("row {}, column {} of {what}", at / width, at % width),
                    values[at],
                    "finite",
                ));
            }
        }
        Ok(value)
    }

    /// Looks only where that does not stall a device.
    pub(super) fn seems_finite(&self, values: &Matrices<B>) -> bool {
        let kernels = self.kernels();
        !kernels.on_host() || kernel::to_f64s(kernels.sum_squares(values)).iter().all(|sum| sum.is_finite())
    }

    pub(super) fn hold(&mut self, state: usize, value: Matrices<B>) {
        let (kernels, group) = (self.kernels(), position(&self.activity.states, state));
        let states = &mut self.activity.states[group];
        states.z.set(value);
        states.replaced(kernels);
        (states.clamped, states.free) = (true, None);
        self.activity.nudged.take_if(|_| group == self.stacks.len());
    }
}
