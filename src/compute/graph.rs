//! Guards around Burn's autodiff, whose graphs belong to the whole process.

use std::{
    cell::Cell,
    sync::{Mutex, MutexGuard, PoisonError},
};

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::Inputs;

static GRAPHS: Mutex<()> = Mutex::new(());

thread_local! {
    static HAS_LOCK: Cell<bool> = const { Cell::new(false) };
}

/// A reentrant lock. While a thread holds it, no other thread of this crate builds a graph or runs one backward.
/// A `backward` on one thread can otherwise free nodes that another is still joining (burn#5573).
pub(crate) struct GraphLock(Option<MutexGuard<'static, ()>>);

impl GraphLock {
    pub(crate) fn take() -> Self {
        let is_nested = HAS_LOCK.replace(true);
        Self(if is_nested { None } else { Some(GRAPHS.lock().unwrap_or_else(PoisonError::into_inner)) })
    }
}

impl Drop for GraphLock {
    fn drop(&mut self) {
        HAS_LOCK.set(self.0.is_none());
    }
}

/// Runs `work` under the [`GraphLock`].
pub(crate) fn exclusive<T>(work: impl FnOnce() -> T) -> T {
    let _lock = GraphLock::take();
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

/// Runs [`backward_from`] for several outputs at once, each with its gradient. There must be at least one.
pub(crate) fn backward_from_all<B: AutodiffBackend, const D: usize>(
    ends: Vec<(Tensor<B, D>, Tensor<B::InnerBackend, D>)>,
) -> B::Gradients {
    // Without this leaf, outputs that depend on nothing tracked would have no graph at all.
    let anchor = Tensor::<B, 1>::zeros([1], (&ends[0].1.device(), ends[0].1.dtype())).require_grad();
    if let Some(mut inputs) = Inputs::<B>::new(ends[0].1.dtype()) {
        // Handing the gradients over as they are saves four passes over each.
        let mut gradients = Vec::new();
        for (end, gradient) in ends {
            inputs.push(end);
            if inputs.is_tracked.last() == Some(&true) {
                gradients.push(Tensor::<B, D>::from_inner(gradient).into_primitive().tensor());
            }
        }
        return exclusive(|| (inputs.attach(super::untracked(anchor.clone()), |_| gradients) + anchor).backward());
    }
    let sums = ends.into_iter().map(|(end, gradient)| (end * Tensor::from_inner(gradient)).sum());
    exclusive(|| sums.fold(anchor, Tensor::add).backward())
}

/// A leaf's gradient, which is zero if the `backward` did not reach the leaf.
pub(crate) fn gradient<B: AutodiffBackend, const D: usize>(
    leaf: &Tensor<B, D>,
    found: &B::Gradients,
) -> Tensor<B::InnerBackend, D> {
    leaf.grad(found).unwrap_or_else(|| leaf.clone().inner().zeros_like())
}
