//! Guards around Burn's autodiff, whose graphs belong to the whole process.

use std::{
    cell::Cell,
    sync::{Mutex, MutexGuard, PoisonError},
};

use burn::{prelude::*, tensor::backend::AutodiffBackend};

static TURN: Mutex<()> = Mutex::new(());

thread_local! {
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

/// While a thread has it, no other thread of this crate builds a graph or runs one backward.
/// A `backward` on one thread can otherwise free nodes that another is still joining (burn#5573).
pub(crate) struct Turn(Option<MutexGuard<'static, ()>>);

impl Turn {
    pub(crate) fn take() -> Self {
        Self((!HAS_TURN.replace(true)).then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        HAS_TURN.set(self.0.is_none());
    }
}

/// Runs `work` in a [`Turn`].
pub(crate) fn exclusive<T>(work: impl FnOnce() -> T) -> T {
    let _turn = Turn::take();
    work()
}

/// Runs `work`, which builds a graph that is never run backward, and frees that graph. Burn frees
/// graphs only during some `backward` (burn#4970).
pub(crate) fn forward_only<B: AutodiffBackend, T>(device: &B::Device, work: impl FnOnce() -> T) -> T {
    exclusive(|| {
        let result = work();
        Tensor::<B, 1>::zeros([1], device).require_grad().backward();
        result
    })
}

/// Runs `output`'s graph backward from this gradient. Burn itself can start only from ones.
pub(crate) fn backward_from<B: AutodiffBackend, const D: usize>(
    output: Tensor<B, D>,
    gradient: Tensor<B::InnerBackend, D>,
) -> B::Gradients {
    exclusive(|| (output * Tensor::from_inner(gradient)).sum().backward())
}

/// [`backward_from`] several ends at once, of which there must be one.
pub(crate) fn backward_from_all<B: AutodiffBackend, const D: usize>(
    ends: Vec<(Tensor<B, D>, Tensor<B::InnerBackend, D>)>,
) -> B::Gradients {
    // Ends that depend on nothing that is tracked would otherwise have no graph at all.
    let anchor = Tensor::<B, 1>::zeros([1], (&ends[0].1.device(), ends[0].1.dtype())).require_grad();
    let sums = ends.into_iter().map(|(end, gradient)| (end * Tensor::from_inner(gradient)).sum());
    exclusive(|| sums.fold(anchor, Tensor::add).backward())
}

/// It is zero for a leaf that the `backward` did not reach.
pub(crate) fn gradient<B: AutodiffBackend, const D: usize>(
    leaf: &Tensor<B, D>,
    found: &B::Gradients,
) -> Tensor<B::InnerBackend, D> {
    leaf.grad(found).unwrap_or_else(|| leaf.clone().inner().zeros_like())
}
