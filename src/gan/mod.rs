//! Populations of generators, and two ways of training them.
//!
//! In a [`Coevolution`], the members share the data out among themselves. An [`Evolution`] is the Evolutionary GAN (E-GAN).
//! [`Synthesizer`](crate::tasks::Synthesizer) runs either of them on a data set, with networks and settings that suit it.
//!
//! ```
//! use backburn::{
//!     batch::{Examples, Samples},
//!     gan::{CoevolutionConfig, Member, MlpConfig, Population},
//! };
//! type B = burn::backend::Autodiff<backburn::DefaultBackend>;
//!
//! let device = Default::default();
//! let member = |seed: u64| Member::new(MlpConfig::new(vec![2, 16, 1]).with_seed(seed).init::<B>(&device)?);
//! let population = Population::new((1..=4).map(member).collect::<Result<_, _>>()?)?;
//! // One logit for real or generated, and one for each member.
//! let discriminator = MlpConfig::new(vec![1, 16, 1 + 4]).init::<B>(&device)?;
//! let mut run = CoevolutionConfig::new().with_batch_size(32).init(population, vec![discriminator])?;
//!
//! let real = Examples::unlabeled(Samples::new([-1.0, 1.0].repeat(32), &[1])?);
//! run.fit(&real, 20, |_progress| Ok(()))?;
//! assert_eq!(run.sample(5, 0)?.dims(), [5, 1]);
//! # Ok::<(), backburn::Error>(())
//! ```

mod coevolution;
mod egan;
mod fitting;
mod frechet;
mod metrics;
mod networks;
mod population;
mod sampling;
mod terms;

pub(crate) use coevolution::COEVOLUTION_KINDS;
pub use coevolution::{AdversarialLoss, Coevolution, CoevolutionConfig, CoevolutionProgress, Replacement, Round};
pub(crate) use egan::EVOLUTION_KINDS;
pub use egan::{
    Candidate, Child, Diversity, Evolution, EvolutionConfig, Generation, Lineage, Mutation, Progress, Score, Selection,
};
pub use frechet::frechet_distance;
pub use metrics::{Coverage, coverage, mmd, weighted_coverage};
pub use networks::{
    ConditionalDiscriminator, ConditionalGenerator, DcganConfig, DcganDiscriminator, DcganGenerator, Discriminator,
    Generator, Mlp, MlpConfig,
};
pub use population::{Member, Pool, Population, flatten, load_flat, offspring, zero_gradients};
