//! E-GAN as a scheme of the trainer.

use burn::tensor::backend::AutodiffBackend;
use serde_json::Value;

use super::{
    config::EvolutionConfig,
    generation::Egan,
    noise::{NoiseSource, first_columns},
    report::Generation,
    saving::{self, StoredEgan},
    score::Scoring,
    vary::Variation,
};
use crate::{
    Error, Result,
    checkpoint::Tensors,
    compute::random::Rng,
    gan::{
        networks::Rows,
        population::check_rank,
        run::{self, Batch, Position, Scheme, Settings, Setup, State, Steps},
    },
    support::error::check_shape,
};

/// A fit has diverged once no child has been valid for this many generations.
const PATIENCE: usize = 100;

impl<B: AutodiffBackend, const D: usize> Scheme for Egan<B, D> {
    type Config = EvolutionConfig;
    type Generation = Generation;

    fn config(&self) -> &EvolutionConfig {
        &self.config
    }
}

#[expect(private_interfaces, reason = "outside `gan` it is only a bound")]
impl<B: AutodiffBackend, const D: usize> Steps<B> for Egan<B, D> {
    const NAME: &str = "evolution";
    const KINDS: [&str; 2] = ["gan-run", "gan-model"];
    const STACKS: bool = false;
    type Stored = StoredEgan;

    fn settings(config: &EvolutionConfig, size: usize) -> Result<Settings> {
        let EvolutionConfig { batch_size, packing, generator_optimizer, discriminator_optimizer, seed, .. } = *config;
        config.check(size)?;
        let batches = config.discriminator_steps.saturating_add(1);
        Ok(Settings { batch_size, packing, batches, generator_optimizer, discriminator_optimizer, seed })
    }

    fn new(config: EvolutionConfig, setup: &Setup<B>, state: &State<B>, logits: &[usize]) -> Result<Self> {
        let d_noise = state.members.d_noise();
        run::check_count(config.batch_size, setup.width() + d_noise)?;
        check_shape("the discriminator's output for 2 rows", &[2, 1], &[&[2], logits].concat())?;
        let shape = if D == 2 { vec![setup.width()] } else { setup.shape.clone() };
        check_rank::<D>(&shape)?;
        Ok(Self {
            variation: Variation::new(&config),
            scoring: Scoring::new(&config, &shape),
            noise: NoiseSource::new(&config, d_noise, setup.device())?,
            fitness: vec![None; state.members.size()],
            rate_scale: 1.0,
            config,
        })
    }

    fn step(
        &mut self,
        setup: &Setup<B>,
        state: &mut State<B>,
        real: Vec<Batch<B>>,
        position: Position,
    ) -> Result<Generation> {
        let (Position { done, total, .. }, config) = (position, &self.config);
        let (scoring, training) = real.split_last().expect("a generation has batches");
        self.noise.instance_deviation =
            run::instance_noise(config.instance_noise, config.last_instance_noise, done, total);
        let own_scale = std::mem::replace(&mut self.rate_scale, config.schedule.factor(done, total));
        let generation = self.generation(setup, state, scoring, training);
        // The schedule ends near zero, and must not freeze whatever comes after the fit.
        self.rate_scale = own_scale;
        generation
    }

    fn note(generation: &Generation, position: &mut Position, generations: u64) -> Result<()> {
        position.without_valid_child = if generation.winner().is_some() { 0 } else { position.without_valid_child + 1 };
        if position.without_valid_child < PATIENCE {
            return Ok(());
        }
        Err(Error::Diverged {
            step: generations,
            symptom: format!("no child has been valid for {PATIENCE} generations"),
            advice: "lower the generators' rate".into(),
        })
    }

    fn noise(&self, rows: usize, width: usize, rng: &mut Rng, _: &B::Device) -> Rows<B> {
        first_columns::<B>(self.noise.draw_from(rows, rng), width)
    }

    fn store(&self, tensors: &mut Tensors, whole_run: bool) -> StoredEgan {
        saving::store(self, tensors, whole_run)
    }

    fn take_over(&mut self, stored: StoredEgan, tensors: &mut Tensors) -> Result<()> {
        saving::take_over(self, stored, tensors)
    }

    fn migrate(description: Value, tensors: &mut Tensors) -> Result<Value> {
        saving::migrate(description, tensors)
    }
}
