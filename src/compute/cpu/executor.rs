//! The executor for f32 on the CPU backends. Only its way in and out is generic, so all else is compiled once.

use std::{collections::BTreeSet, sync::Arc};

use burn::prelude::*;

use super::{
    aligned::{Aligned, Cutter},
    area::Area,
    blocks::{self, Memory, Space},
    convolve,
    deal::{self, Hand},
    matmul::Packing,
    team,
};
use crate::{
    Result,
    compute::{
        Buffer, Chain, Frame, Matrices, Operation, Peers, Program, Slot, Stage,
        executor::{self, Executor, Store},
        host::{self, Values},
    },
};

/// The multiply-adds that pay for waking a thread.
const WAKE: usize = 400_000;

#[derive(Default)]
pub(in crate::compute) struct Host {
    slots: Vec<Room>,
    areas: Vec<Option<Area>>,
    spaces: Vec<Space>,
    hands: Vec<Hand>,
    /// For a convolution's weights as its products read them, or the parts of their gradient.
    parts: Aligned,
}

/// A slot's own memory, which duplicates share until one writes, and a tensor that stands in for it until the slot is written.
#[derive(Clone, Default)]
struct Room {
    own: Arc<Aligned>,
    lent: Option<Arc<Values>>,
}

impl Room {
    fn values(&self) -> &[f32] {
        self.lent.as_ref().map_or(&self.own[..], |lent| lent)
    }

    /// Whether so many values can be written in place.
    fn is_ready(&self, length: usize) -> bool {
        self.own.len() >= length && Arc::strong_count(&self.own) == 1
    }

    fn own_mut(&mut self) -> &mut [f32] {
        Arc::get_mut(&mut self.own).expect("a slot is made ready before it is written")
    }
}

/// The values that each thread needs for packing and as scratch, and that all need together.
fn needs(chains: &mut dyn Iterator<Item = &Chain>, frame: &Frame<'_>) -> [usize; 3] {
    chains.fold([0; 3], |most, chain| {
        let own = match *chain.head() {
            Operation::Convolve { ref how, .. } => convolve::needs(how, frame.batch),
            Operation::Product { left, .. } => {
                [Packing::needed(frame.depth(left), chain.shape.columns), blocks::scratch_needed(chain, frame), 0]
            }
            _ => [0, blocks::scratch_needed(chain, frame), 0],
        };
        [0, 1, 2].map(|index| most[index].max(own[index]))
    })
}

/// The values that running these chains holds beside their slots.
pub(crate) fn working_space(chains: &mut dyn Iterator<Item = &Chain>, frame: &Frame<'_>) -> u128 {
    let [packing, scratch, shared] = needs(chains, frame).map(|values| values as u128);
    (packing + scratch) * rayon::current_num_threads() as u128 + shared
}

fn chains(stages: &[Stage]) -> impl Iterator<Item = &Chain> {
    stages.iter().flat_map(|stage| &stage.chains)
}

impl Host {
    fn room(&mut self, slot: Slot) -> &mut Room {
        self.slots.resize_with(self.slots.len().max(slot.index() + 1), Room::default);
        &mut self.slots[slot.index()]
    }

    /// Whatever these programs lack comes from one new allocation.
    fn prepare(&mut self, programs: &[&Program], frame: &Frame<'_>, threads: usize) {
        let all_chains = || programs.iter().flat_map(|program| chains(&program.stages));
        let written = programs.iter().flat_map(|program| &program.written).copied();
        let lacking: BTreeSet<Slot> = written.filter(|&slot| !self.room(slot).is_ready(frame.size(slot))).collect();
        let [packing, scratch, parts] = needs(&mut all_chains(), frame);
        self.spaces.resize_with(self.spaces.len().max(threads), Space::default);
        self.hands.resize_with(self.spaces.len(), Hand::default);
        self.areas.resize(frame.shapes.len(), None);

        let spaces = self.spaces[..threads]
            .iter_mut()
            .flat_map(|space| [(&mut space.packing.values, packing), (&mut space.scratch, scratch)]);
        let small: Vec<_> =
            spaces.chain([(&mut self.parts, parts)]).filter(|(values, length)| values.len() < *length).collect();
        if let Some(mut cutter) =
            Cutter::new(small.iter().map(|own| own.1).chain(lacking.iter().map(|&slot| frame.size(slot))))
        {
            small.into_iter().for_each(|(values, length)| *values = cutter.cut(length, &[]));
            for slot in lacking {
                let room = &mut self.slots[slot.index()];
                *room = Room { own: Arc::new(cutter.cut(frame.size(slot), room.values())), lent: None };
            }
        }
    }

    /// Finds each slot that has a value for the frame. Those that the program writes become their own.
    fn bind(&mut self, program: &Program, frame: &Frame<'_>) {
        for &slot in &program.touched {
            let ([rows, columns], room) = (frame.dims(slot), self.room(slot));
            let area = (room.values().len() >= rows * columns).then(|| Area::of(room.values(), columns));
            self.areas[slot.index()] = area;
        }
        for &slot in &program.written {
            let room = &mut self.slots[slot.index()];
            let (lent, own) = (room.lent.take(), room.own_mut());
            if let Some(lent) = lent {
                let length = lent.len().min(own.len());
                own[..length].copy_from_slice(&lent[..length]);
            }
            self.areas[slot.index()] = Some(Area::of_mut(own, frame.dims(slot)[1]));
        }
    }

    /// Runs all but the foreign operations of these stages.
    fn compute(&mut self, stages: &[Stage], frame: &Frame<'_>, threads: usize) {
        let (memory, hands) = (Memory { areas: &self.areas, frame }, &mut self.hands[..threads]);
        team::gather(&mut self.spaces[..threads], |team| {
            for stage in stages {
                deal::deal(stage, frame, hands);
                let hands = &*hands;
                team.share(|owner| hands[owner].pieces.len(), &|owner, index, space| {
                    let piece = &hands[owner].pieces[index];
                    for chain in &stage.chains[piece.chains.clone()] {
                        // SAFETY: pieces do not overlap, and a stage's chains depend on one another only row by row.
                        unsafe { memory.run(chain, piece.rows.clone(), piece.columns.clone(), space) };
                    }
                });
                for chain in &stage.chains {
                    if let Operation::Convolve { out, how } = chain.head() {
                        // SAFETY: nothing else runs meanwhile.
                        unsafe { convolve::run(team, memory, *out, how, &mut self.parts) };
                    }
                }
            }
        });
    }

    fn average(&mut self, slots: &[Slot], frame: &Frame<'_>, peers: &dyn Peers) -> Result<()> {
        // In the operation's order, which is the same on every rank whatever numbers its slots have.
        let mut rooms: Vec<Room> = slots.iter().map(|slot| std::mem::take(&mut self.slots[slot.index()])).collect();
        let means = rooms.iter_mut().zip(slots).map(|(room, &slot)| &mut room.own_mut()[..frame.size(slot)]);
        let outcome = peers.average_f32(&mut means.collect::<Vec<_>>());
        slots.iter().zip(rooms).for_each(|(slot, room)| self.slots[slot.index()] = room);
        outcome
    }

    fn run_with(
        &mut self,
        program: &Program,
        frame: &Frame<'_>,
        peers: &dyn Peers,
        call: fn(&mut Self, &Operation, &Frame<'_>),
    ) -> Result<()> {
        let cost: usize = chains(&program.stages).map(|chain| deal::cost(chain, frame)).sum();
        let threads = (cost / WAKE).clamp(1, rayon::current_num_threads());
        self.prepare(&[program], frame, threads);
        // Burn's autodiff and MPI must not find the threads busy waiting.
        for stages in program.stages.split_inclusive(|stage| stage.chains.iter().any(|chain| chain.head().is_foreign()))
        {
            self.bind(program, frame);
            self.compute(stages, frame, threads);
            for operation in chains(stages).map(Chain::head) {
                match operation {
                    Operation::Average(slots) => self.average(slots, frame, peers)?,
                    Operation::Call { .. } => call(self, operation, frame),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

impl<B: Backend> Store<B> for Host {
    fn read(&self, slot: Slot, [rows, columns]: [usize; 2], out: &mut Buffer<B>) {
        let mut values = host::reuse(out.take(), rows * columns);
        match self.slots[slot.index()].values() {
            [] => values.fill(0.0),
            own => values.copy_from_slice(&own[..rows * columns]),
        }
        out.set(host::from_vec(values, [1, rows, columns], &Default::default()));
    }

    fn write(&mut self, slot: Slot, value: Matrices<B>) {
        self.room(slot).lent = Some(Arc::new(host::read(&value)));
    }

    /// A slot without memory gets zeros when it is first written.
    fn clear(&mut self, slot: Slot, _: &dyn Fn() -> Matrices<B>) {
        *self.room(slot) = Room::default();
    }
}

impl<B: Backend> Executor<B> for Host {
    fn reserve(&mut self, programs: &[&Program], frame: &Frame<'_>) {
        self.prepare(programs, frame, rayon::current_num_threads());
    }

    fn run(&mut self, program: &Arc<Program>, frame: &Frame<'_>, peers: &dyn Peers) -> Result<()> {
        self.run_with(program, frame, peers, |host, operation, frame| executor::call::<B>(host, operation, frame))
    }

    fn duplicate(&self) -> Box<dyn Executor<B>> {
        Box::new(Self { slots: self.slots.clone(), ..Self::default() })
    }
}
