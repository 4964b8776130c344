//! Populations of generators, and the Evolutionary GAN (E-GAN) that trains them.
//!
//! ```
//! use backburn::{
//!     batch::{Examples, Samples},
//!     gan::{EvolutionConfig, Member, MlpConfig, Population},
//! };
//! type B = burn::backend::Autodiff<backburn::DefaultBackend>;
//!
//! let device = Default::default();
//! let generator = MlpConfig::new(vec![4, 16, 1]).init::<B>(&device)?;
//! let discriminator = MlpConfig::new(vec![1, 16, 1]).with_seed(1).init::<B>(&device)?;
//! let population = Population::new(vec![Member::new(generator)?])?;
//! let mut evolution = EvolutionConfig::new().with_batch_size(32).init(population, discriminator)?;
//!
//! let real = Examples::unlabeled(Samples::new(vec![2.0; 64], &[1])?);
//! evolution.fit(&real, 20, |_progress| Ok(()))?;
//! assert_eq!(evolution.sample(5, 0)?.dims(), [5, 1]);
//! # Ok::<(), backburn::Error>(())
//! ```

mod architecture;
mod config;
mod discriminate;
mod evolution;
mod fit;
mod genome;
mod individual;
mod member;
mod metrics;
mod mixture;
mod mlp;
mod mutation;
mod noise;
mod optimizer;
mod pool;
mod population;
mod position;
mod sample;
mod saving;
mod score;
mod select;
mod spread;
mod tape;
mod vary;

pub use architecture::{Discriminator, Generator};
pub use config::{Diversity, EvolutionConfig, Selection};
pub use evolution::{Evolution, Generation};
pub use fit::Progress;
pub use genome::{flatten, load_flat, offspring, zero_gradients};
pub use member::Member;
pub use metrics::{Coverage, coverage, mmd};
pub use mlp::{Mlp, MlpConfig};
pub use mutation::Mutation;
pub use pool::Pool;
pub use population::Population;
pub use score::{Candidate, Score};
pub use vary::{Child, Lineage};
