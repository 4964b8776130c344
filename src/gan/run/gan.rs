//! The type [`Gan`]: how it is built, and what it holds.

use std::sync::Arc;

use burn::{optim::SimpleOptimizer, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    batches::Batch,
    discriminator::DiscriminatorState,
    members::Members,
    scheme::{Scheme, Settings, Steps},
    state::{Setup, State, check_count},
};
use crate::{
    Error, Result,
    cluster::Cluster,
    compute::{self, host},
    gan::{
        mixture::Mixture,
        networks::{Individual, Inner, Optimizer, Rows},
        population::{Population, check_rank},
    },
    support::error::{check_positive, check_shape, size_of_shape},
};

/// A run keeps a copy of its state every so many generations, and goes back to that copy if it diverges.
const FALLBACK_INTERVAL: u64 = 32;

/// A population of generators against one or more discriminators, trained by the scheme `S`.
///
/// It is used as a [`Coevolution`](crate::gan::Coevolution) or as an [`Evolution`](crate::gan::Evolution). Samples go in and
/// out on the inner backend.
#[derive(Clone)]
pub struct Gan<B: AutodiffBackend, S> {
    pub(in crate::gan) setup: Setup<B>,
    pub(in crate::gan) state: State<B>,
    pub(in crate::gan) scheme: S,
    /// A recent state from which a generation has succeeded.
    pub(in crate::gan) fallback: Option<Arc<(State<B>, S)>>,
}

#[expect(private_bounds, reason = "only this crate's schemes can be trained")]
impl<B: AutodiffBackend, S: Steps<B>> Gan<B, S> {
    /// A run that starts from copies of the population, whose samples have the rank `D`.
    pub(in crate::gan) fn start<const D: usize>(
        config: &S::Config,
        population: Population<B>,
        discriminators: Vec<DiscriminatorState<B>>,
        is_conditional: bool,
    ) -> Result<Self> {
        let first = population.member(0)?;
        let (shape, d_condition) = (first.sample_shape().to_vec(), first.d_condition());
        check_rank::<D>(&shape)?;
        if is_conditional && d_condition == 0 {
            return Err(Error::other(
                "`init_conditional` was given members that take no condition. Make them with `Member::conditional`, or call `init`.",
            ));
        }
        if !is_conditional && d_condition > 0 {
            return Err(Error::other(format!(
                "`init` was given members that take a condition of {d_condition} values. Call `init_conditional` instead."
            )));
        }
        Self::new(config.clone(), shape, d_condition, population.founders()?, discriminators)
    }

    pub(super) fn new(
        config: S::Config,
        shape: Vec<usize>,
        d_condition: usize,
        founders: Vec<Individual<B>>,
        mut discriminators: Vec<DiscriminatorState<B>>,
    ) -> Result<Self> {
        let size = founders.len();
        check_positive("the size of the population", size)?;
        check_positive("the number of discriminators", discriminators.len())?;
        check_positive("the number of a sample's axes", shape.len())?;
        let Settings { packing, generator_optimizer, discriminator_optimizer, .. } = S::settings(&config, size)?;
        let d_input = size_of_shape(&shape).saturating_add(d_condition).saturating_mul(packing);
        check_count(2, d_input)?;

        let mut logits = Vec::new();
        for (index, DiscriminatorState { network, .. }) in discriminators.iter_mut().enumerate() {
            network.founder = index;
            network.input_shape = [&[shape[0] * packing], &shape[1..]].concat();
            let what =
                format!("the input of discriminator {index}, which is a sample and any condition, times the packing,");
            check_shape(what, &[d_input], &[network.architecture.input_width().unwrap_or(d_input)])?;
            let [rows, columns] = network.trial(d_input);
            check_shape(
                format_args!("the output of discriminator {index} for 2 rows"),
                &[2, columns],
                &[rows, columns],
            )?;
            logits.push(columns);
        }
        let setup = Setup {
            shape,
            d_condition,
            discriminators: discriminators.clone().into(),
            generator_optimizer: Optimizer::new(generator_optimizer),
            discriminator_optimizer: Optimizer::new(discriminator_optimizer),
            cluster: Cluster::alone(),
        };
        let members = Members::new(founders, S::STACKS);
        let state = State { members, discriminators, mixture: Mixture::even(size), generations: 0, position: None };
        Ok(Self { scheme: S::new(config, &setup, &state, &logits)?, setup, state, fallback: None })
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        S::settings(self.config(), self.state.members.size())
    }
}

/// Settings and state.
impl<B: AutodiffBackend, S: Scheme> Gan<B, S> {
    /// Trains the generators by one of Burn's optimisers, at the configured rate. Offspring inherit its state.
    pub fn with_generator_optimizer(mut self, optimizer: impl SimpleOptimizer<B::InnerBackend> + 'static) -> Self {
        self.setup.generator_optimizer.replace(optimizer);
        // Such an optimiser may mix all values of a parameter, and so must see one member at a time.
        self.state.members.unstack();
        self.without_fallback()
    }

    /// Trains the discriminators by one of Burn's optimisers, at the configured rate.
    pub fn with_discriminator_optimizer(mut self, optimizer: impl SimpleOptimizer<B::InnerBackend> + 'static) -> Self {
        self.setup.discriminator_optimizer.replace(optimizer);
        self
    }

    /// Spreads the work of each generation over the ranks. All ranks must hold the same run, and make the same calls on
    /// the same data.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        self.setup.cluster = cluster;
    }

    /// A copy of the generators, with the averaged weights.
    pub fn population(&self) -> Population<B> {
        let members = (0..self.state.members.size()).map(|index| self.state.members.member(index).average);
        Population::of(&Vec::from_iter(members), self.setup.d_condition, &self.setup.shape)
    }

    /// For each member, the index of the first member that it descends from, or 0 in a coevolution of equal `Mlp`s. A record of a mixed
    /// [`population`](Self::population) loads into one that is built from these founders.
    pub fn founders(&self) -> Vec<usize> {
        let groups = self.state.members.groups.iter();
        groups.flat_map(|group| vec![group.current.founder; group.current.count()]).collect()
    }

    /// The settings.
    pub fn config(&self) -> &S::Config {
        self.scheme.config()
    }

    /// The number of generations so far.
    pub fn generations(&self) -> u64 {
        self.state.generations
    }

    /// The length of the fit that [`resume`](Self::resume) would go on with.
    pub fn fit_generations(&self) -> Option<usize> {
        self.state.position.map(|position| position.total)
    }

    /// Each member's share of the mixture.
    pub(crate) fn shares(&self) -> &[f64] {
        &self.state.mixture.weights
    }

    pub(crate) fn discriminator_count(&self) -> usize {
        self.state.discriminators.len()
    }

    pub(crate) fn has_dcgans(&self) -> bool {
        self.state.members.founders.iter().any(|founder| founder.planned().is_some() && !founder.is_mlp())
    }

    /// For a change of the settings, which going back to an earlier state would undo.
    pub(in crate::gan) fn without_fallback(self) -> Self {
        Self { fallback: None, ..self }
    }

    /// Runs a generation. If it diverges, the run goes back to a recent state from which one did not.
    pub(in crate::gan) fn with_fallback<T>(
        &mut self,
        generation: impl FnOnce(&mut S, &Setup<B>, &mut State<B>) -> Result<T>,
    ) -> Result<T> {
        let renews = self.generations().is_multiple_of(FALLBACK_INTERVAL) || self.fallback.is_none();
        let before = renews.then(|| Arc::new((self.state.clone(), self.scheme.clone())));
        let outcome = generation(&mut self.scheme, &self.setup, &mut self.state);
        let earlier = match outcome {
            Ok(_) => {
                self.fallback = before.or(self.fallback.take());
                None
            }
            Err(Error::Diverged { .. }) => self.fallback.clone().or(before),
            // The very first generation places the members before it can fail.
            Err(_) => before,
        };
        if let Some(earlier) = earlier {
            (self.state, self.scheme) = (*earlier).clone();
        }
        outcome.map_err(|error| match error {
            Error::Diverged { step, symptom, advice } => {
                let symptom = format!("{symptom}, and the run is back at generation {}", self.generations());
                Error::Diverged { step, symptom, advice }
            }
            error => error,
        })
    }

    /// The shape of a sample in a batch of rank `D`. Any sample may also be a flat row.
    pub(in crate::gan) fn shape_as<const D: usize>(&self) -> Result<Vec<usize>> {
        if D == 2 {
            Ok(vec![self.setup.width()])
        } else {
            check_rank::<D>(&self.setup.shape).map(|()| self.setup.shape.clone())
        }
    }

    /// Checks the shapes of real samples and of their conditions.
    pub(in crate::gan) fn checked_batch<const D: usize>(
        &self,
        real: Tensor<Inner<B>, D>,
        conditions: Option<Rows<B>>,
    ) -> Result<Batch<B>> {
        let rows = real.dims()[0];
        check_positive("the number of real samples", rows)?;
        check_shape("a real sample", &self.shape_as::<D>()?, &real.dims()[1..])?;
        let values = host::reshape(real.cast(self.setup.dtype()), [rows, self.setup.width()]);
        Ok(Batch { values, conditions: self.checked_conditions(conditions, rows)? })
    }

    pub(in crate::gan) fn checked_conditions(
        &self,
        conditions: Option<Rows<B>>,
        rows: usize,
    ) -> Result<Option<Rows<B>>> {
        let found = conditions.as_ref().map_or([rows, 0], Tensor::dims);
        check_shape("the batch of conditions", &[rows, self.setup.d_condition], &found)?;
        Ok(conditions
            .filter(|_| found[1] > 0)
            .map(|conditions| compute::untracked(conditions.cast(self.setup.dtype()))))
    }
}

impl<B: AutodiffBackend, S> std::fmt::Debug for Gan<B, S> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "GAN of {} members after {} generations", self.state.members.size(), self.state.generations)
    }
}
