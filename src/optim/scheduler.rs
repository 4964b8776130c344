//! A [`Schedule`] for Burn's `Learner`.

use burn::{lr_scheduler::LrScheduler, prelude::*};

use crate::{Result, Schedule};

/// A [`Schedule`] as one of Burn's schedulers.
#[derive(Clone, Copy, Debug)]
pub struct Scheduler {
    schedule: Schedule,
    steps: usize,
    total: usize,
}

impl Schedule {
    /// This schedule over `total` steps, for [`Trainer::into_learner`](crate::pc::Trainer::into_learner).
    pub fn scheduler(self, total: usize) -> Result<Scheduler> {
        self.check()?;
        Ok(Scheduler { schedule: self, steps: 0, total })
    }
}

impl LrScheduler for Scheduler {
    type Record<B: Backend> = usize;

    fn step(&mut self) -> f64 {
        self.steps += 1;
        self.schedule.factor(self.steps - 1, self.total)
    }

    fn to_record<B: Backend>(&self) -> usize {
        self.steps
    }

    fn load_record<B: Backend>(self, steps: usize) -> Self {
        Self { steps, ..self }
    }
}
