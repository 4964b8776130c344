//! Populations of generators, and two ways of training them.
//!
//! In a [`Coevolution`], the members share the data out among themselves. An [`Evolution`] is the Evolutionary GAN (E-GAN).
//! Both are a [`Gan`], which has one fit, one file layout and one mixture for either [`Scheme`].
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
mod frechet;
mod likelihood;
mod metrics;
mod mixture;
mod networks;
mod population;
mod run;
mod terms;

pub use coevolution::{AdversarialLoss, Coevolution, CoevolutionConfig, Coevolving, Round};
pub use egan::{
    Candidate, Child, Diversity, Egan, Evolution, EvolutionConfig, Generation, Lineage, Mutation, Score, Selection,
};
pub use frechet::frechet_distance;
pub(crate) use likelihood::{Likelihood, LikelihoodConfig};
pub use metrics::{Coverage, coverage, mmd, weighted_coverage};
pub use mixture::Replacement;
pub use networks::{
    ConditionalDiscriminator, ConditionalGenerator, DcganConfig, DcganDiscriminator, DcganGenerator, Discriminator,
    Generator, Mlp, MlpConfig,
};
pub use population::{Member, Pool, Population, flatten, load_flat, offspring, zero_gradients};
pub(crate) use run::Steps;
pub use run::{Gan, Progress, Scheme};
