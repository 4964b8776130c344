//! Running independent work side by side, where the kernels gain from it.

use burn::{prelude::*, tensor::DType};
use rayon::prelude::*;

/// Where independent work runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Threads {
    /// On rayon's pool.
    Pool,
    /// On the calling thread. A GPU gains nothing from more, and Burn's autodiff can deadlock inside the pool.
    Caller,
}

impl Threads {
    /// The pool, if the backend has the tuned CPU kernels for this type and the work leaves Burn's autodiff alone.
    pub fn new<B: Backend>(dtype: DType, uses_autodiff: bool) -> Self {
        let gains = super::select::<B>(dtype).on_host() && rayon::current_num_threads() > 1;
        if gains && !uses_autodiff { Self::Pool } else { Self::Caller }
    }

    /// Runs `work` where its kernels start fastest. Handing a kernel to the pool from outside costs two wake-ups, so a
    /// whole run of kernels moves there at once.
    pub fn run<T: Send>(self, work: impl FnOnce() -> T + Send) -> T {
        if self == Self::Pool { rayon::scope(|_| work()) } else { work() }
    }

    /// Runs two jobs that do not depend on one another.
    pub fn join<L: Send, R: Send>(self, left: impl FnOnce() -> L + Send, right: impl FnOnce() -> R + Send) -> (L, R) {
        if self == Self::Pool { rayon::join(left, right) } else { (left(), right()) }
    }

    /// Runs `work` on items that do not depend on one another, and returns the results in order.
    pub fn map<T: Send, R: Send>(self, items: impl Iterator<Item = T>, work: &(dyn Fn(T) -> R + Sync)) -> Vec<R> {
        match self {
            Self::Pool => items.collect::<Vec<T>>().into_par_iter().with_max_len(1).map(work).collect(),
            Self::Caller => items.map(work).collect(),
        }
    }
}
