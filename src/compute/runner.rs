//! Running plans: the one place that fills a frame and hands it to an arena.

use burn::{prelude::*, tensor::DType};

use super::{
    Arena, Buffer, Descent, Frame, Matrix, Peers, Program, RandomKey, Shape, Slot,
    plan::{Plan, Setting},
};
use crate::Result;

/// An arena, and the numbers that its plans read.
#[derive(Clone)]
pub(crate) struct Runner<B: Backend> {
    arena: Arena<B>,
    /// Whether results stay in the autodiff graph of what was written.
    tracks: bool,
    /// These two are kept from run to run, so that a step allocates neither.
    scalars: Vec<f64>,
    descents: Vec<Descent>,
}

/// What differs between two runs of a plan.
pub(crate) struct Run<'a> {
    /// The rows of the batch.
    pub rows: usize,
    pub draw: RandomKey,
    pub setting: &'a dyn Fn(Setting) -> f64,
    /// The next update of the parameter with this number.
    pub descent: &'a mut dyn FnMut(usize) -> Descent,
    pub peers: &'a dyn Peers,
}

/// The peers of a process that runs by itself, whose means are those of the whole batch.
pub(super) struct Alone;

impl Peers for Alone {
    fn average_f32(&self, _: &mut [&mut [f32]]) -> Result<()> {
        Ok(())
    }

    fn average_f64(&self, _: &mut [&mut [f64]]) -> Result<()> {
        Ok(())
    }
}

impl<B: Backend> Runner<B> {
    /// For many runs, on the backend's fastest executor.
    pub fn new(device: &B::Device, dtype: DType) -> Self {
        Self::on(Arena::new(device, dtype), false)
    }

    /// For a single run. It works on the tensors where they lie, and so costs nothing to set up.
    pub fn borrowing(device: &B::Device, dtype: DType) -> Self {
        Self::on(Arena::borrowing(device, dtype), false)
    }

    /// For results that autodiff can differentiate.
    pub fn tracking(device: &B::Device, dtype: DType) -> Self {
        Self::on(Arena::tracking(device, dtype), true)
    }

    fn on(arena: Arena<B>, tracks: bool) -> Self {
        Self { arena, tracks, scalars: Vec::new(), descents: Vec::new() }
    }

    /// The device and the element type of all slots.
    pub fn home(&self) -> (&B::Device, DType) {
        (self.arena.device(), self.arena.dtype())
    }

    pub fn tracks(&self) -> bool {
        self.tracks
    }

    pub fn holds(&self, slot: Slot) -> bool {
        self.arena.holds(slot)
    }

    /// Gives a slot a value, from any device and of any float type.
    #[inline(never)]
    pub fn write(&mut self, slot: Slot, value: Matrix<B>) {
        let (device, dtype) = self.home();
        let value = if value.device() == *device { value } else { value.to_device(device) };
        self.arena.write(slot, if value.dtype() == dtype { value } else { value.cast(dtype) });
    }

    /// Forgets a slot's value, so that the tensor that was written to it can change in place again.
    pub fn release(&mut self, slot: Slot) {
        self.arena.release(slot);
    }

    /// Sets a slot to zero.
    pub fn clear(&mut self, slot: Slot, dims: [usize; 2]) {
        self.arena.clear(slot, dims);
    }

    /// Copies a slot, into the memory of `out` if that fits.
    pub fn read(&self, slot: Slot, out: &mut Buffer<B>) {
        self.arena.read(slot, out);
    }

    /// A copy of a slot.
    pub fn get(&self, slot: Slot) -> Matrix<B> {
        let mut out = Buffer::default();
        self.read(slot, &mut out);
        out.into_tensor()
    }

    /// Allocates what these plans need for batches of this many rows.
    #[inline(never)]
    pub fn reserve(&mut self, plans: &[&Plan], shapes: &[Shape], rows: usize) {
        for plan in plans {
            self.scalars.reserve(plan.settings.len());
            self.descents.reserve(plan.updates.len());
        }
        let programs: Vec<&Program> = plans.iter().map(|plan| &*plan.program).collect();
        self.arena.reserve(&programs, &Frame::bare(shapes, rows));
    }

    /// Frees the scratch of plans that [recycle](super::plan::Draft::recycle), until one of them runs again.
    pub fn release_overlay(&mut self) {
        self.arena.release_overlay();
    }

    /// Runs a plan on slots of these shapes. The peers, a wrapped module or a value of a wrong shape can make it fail.
    #[inline(never)]
    pub fn run(&mut self, plan: &Plan, shapes: &[Shape], run: Run<'_>) -> Result<()> {
        self.scalars.clear();
        self.scalars.extend(plan.settings.iter().copied().map(run.setting));
        self.descents.clear();
        self.descents.extend(plan.updates.iter().copied().map(run.descent));
        let (scalars, descents) = (&self.scalars[..], &self.descents[..]);
        let frame = Frame { scalars, descents, draw: run.draw, tracks: self.tracks, ..Frame::bare(shapes, run.rows) };
        self.arena.run(&plan.program, &frame, run.peers)
    }

    /// Runs a pass forward or backward in this process alone. Such a plan has no rates, and updates no parameter.
    pub fn pass(&mut self, plan: &Plan, shapes: &[Shape], rows: usize, draw: RandomKey) -> Result<()> {
        let setting = |setting: Setting| {
            assert_eq!(setting, Setting::Mean, "a pass has no setting but the `1 / B` of batch norm");
            1.0 / rows as f64
        };
        let descent = &mut |_: usize| -> Descent { unreachable!("a pass updates no parameter") };
        let run = Run { rows, draw, setting: &setting, descent, peers: &Alone };
        self.run(plan, shapes, run)
    }
}
