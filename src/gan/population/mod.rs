//! Generators of any types, as one Burn module.

mod flat;
mod lazy;
mod member;
mod members;
mod open_pools;
mod pool;

pub use flat::{flatten, load_flat, offspring, zero_gradients};
pub use member::Member;
pub use members::Population;
pub(super) use members::check_rank;
pub use pool::Pool;
