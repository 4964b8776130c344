//! A rank of a pipeline other than the first: its layers, and what it does with each request.

use std::collections::HashMap;

use burn::{prelude::*, tensor::DType};

use super::{
    divergence::{self, Fallback},
    engine::Engine,
    readings,
    request::{Addressed, Request, SentParameter, Step},
    settings::Settings,
    step,
};
use crate::{
    Error, Result,
    cluster::{Cluster, sent_state, take_state},
    compute::{self, Buffer, Threads},
    nn::{config::KppcNetworkConfig, model::Tally},
    pc::rules::Wavefront,
};

/// This rank's layers of each trainer that the first rank has.
pub(super) struct Stages<'a, B: Backend> {
    cluster: &'a Cluster,
    device: &'a B::Device,
    stages: HashMap<u64, Stage<B>>,
}

struct Stage<B: Backend> {
    engine: Engine<B>,
    fit: Option<Fit<B>>,
}

/// What a stage needs while a fit lasts.
struct Fit<B: Backend> {
    wavefront: Wavefront,
    fallback: Fallback<B>,
    /// Only the last rank adds to it.
    tally: Tally<B>,
    output: Buffer<B>,
}

impl<'a, B: Backend> Stages<'a, B> {
    pub fn new(cluster: &'a Cluster, device: &'a B::Device) -> Self {
        Self { cluster, device, stages: HashMap::new() }
    }

    #[inline(never)]
    pub fn handle(&mut self, (trainer, request): &mut Addressed) -> Result<()> {
        let engine = match request {
            Request::Build { network } => {
                let network: KppcNetworkConfig = serde_json::from_str(network).map_err(Error::from_source)?;
                let layers = network.layers_of_ranks(self.cluster.size())?.swap_remove(self.cluster.rank());
                Engine::of_layers(&network, layers, self.device)?
            }
            Request::Copy { from } => self.stages[from].engine.clone(),
            Request::Discard => {
                self.stages.remove(trainer);
                return Ok(());
            }
            _ => {
                let stage = self.stages.get_mut(trainer).expect("a trainer's layers are built first");
                return Threads::new::<B>(stage.engine.home().1, false).run(|| stage.handle(request));
            }
        };
        self.stages.insert(*trainer, Stage { engine, fit: None });
        Ok(())
    }
}

impl<B: Backend> Stage<B> {
    fn handle(&mut self, request: &mut Request) -> Result<()> {
        let engine = &mut self.engine;
        match (request, &mut self.fit) {
            (Request::Begin { settings, rows, classifies, steps_taken }, fit) => {
                engine.set_settings(serde_json::from_str::<Settings>(settings).map_err(Error::from_source)?);
                engine.counts.steps_taken = *steps_taken;
                *fit = Some(Fit::new(engine, *rows, *classifies)?);
            }
            (Request::Step(step), Some(fit)) => fit.step(engine, step)?,
            (Request::Tally(sums), Some(fit)) => {
                fit.tally.sums = *sums;
                fit.tally.read(engine.cluster());
                *sums = fit.tally.sums;
            }
            (Request::Check, _) => {
                engine.release_overlay();
                divergence::check_parameters(engine)?;
            }
            (Request::Record, Some(fit)) => fit.fallback.record(engine),
            (Request::Energies(energies), _) => energies.extend(readings::energies(engine, engine.held())?),
            (Request::End { falls_back }, fit) => {
                if let Some(fit) = fit.take().filter(|_| *falls_back) {
                    fit.fallback.restore(engine)?;
                }
            }
            (Request::Forward(state), _) => {
                *state = compute::to_data(engine.forward(Tensor::from_data(take_state(state), engine.home())));
            }
            (Request::Get { layer, parameters }, _) if engine.held().contains(layer) => {
                let mut held = Vec::new();
                engine.read_parameters(*layer..*layer + 1, &mut held);
                parameters.extend(held.into_iter().map(SentParameter::new));
            }
            (Request::Set { layer, parameters, learns }, _) => {
                engine.set_learning(*layer, learns);
                if engine.held().contains(layer) {
                    let opened = parameters.drain(..).map(|parameter| parameter.open(engine.home())).collect();
                    engine.set_parameters(*layer..*layer + 1, opened);
                }
            }
            // The request is for another rank's layer.
            _ => {}
        }
        Ok(())
    }
}

impl<B: Backend> Fit<B> {
    fn new(engine: &mut Engine<B>, rows: usize, classifies: bool) -> Result<Self> {
        let whole = Wavefront::new(engine.net(), engine.planner().options(), &engine.settings().inference);
        let wavefront = whole.map_err(Error::other)?.within(engine.held());
        engine.check_memory(rows, Some(wavefront))?;
        let tally = Tally::new(engine.config().objective(), classifies);
        Ok(Self { wavefront, fallback: Fallback::new(engine), tally, output: Buffer::default() })
    }

    fn step(&mut self, engine: &mut Engine<B>, step: &mut Step) -> Result<()> {
        engine.counts.steps_taken = step.steps_taken;
        engine.set_rate_scale(step.rate_scale);
        engine.hold_hidden(step.holds_hidden);
        let as_bf16 = step.state.dtype == DType::BF16;
        let [state, target] =
            [take_state(&mut step.state), step.target.clone()].map(|data| Tensor::from_data(data, engine.home()));
        let wavefront = if step.keeps_energies { self.wavefront.keeping_energies() } else { self.wavefront };
        step::run_wavefront(engine, [state, target.clone()], wavefront, &mut self.output)?;
        if engine.held().end == engine.net().depth() {
            self.tally.add(self.output.get(), &target);
        } else {
            step.state = sent_state(self.output.get().clone(), as_bf16);
        }
        Ok(())
    }
}
