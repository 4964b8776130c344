//! Giving all passes of a step through a wrapped module the same dropout masks.
//!
//! Each pass starts Burn's generator at the step's seed. But that generator belongs to the whole process, and cannot be
//! locked, so another thread that draws from it during a pass shifts the masks. Such a pass is done again.
//!
//! A layer cannot take back its first prediction, so that pass runs twice, and counts only if both runs agree. The
//! second run is not wasted: its graph serves the gradient of the input.

use std::{
    sync::{Mutex, PoisonError},
    time::Instant,
};

use burn::tensor::backend::AutodiffBackend;

use crate::{
    Result,
    compute::{
        Matrix, graph,
        random::{self, Retries},
    },
};

type Inner<A> = Matrix<<A as AutodiffBackend>::InnerBackend>;

/// Runs the module, and gives its graph and its output. The argument is true for the second run of a first pass.
pub type RunModule<'a, A, G> = &'a dyn Fn(bool) -> (G, Inner<A>);

/// What is known of the masks of a module's latest step.
#[derive(Default)]
pub struct MaskGuard(Mutex<Option<Reference>>);

#[derive(Clone, Copy)]
struct Reference {
    seed: u64,
    rows: usize,
    /// Where an undisturbed pass leaves Burn's generator, unless the module's output does not depend on the generator.
    position: Option<u64>,
    /// Whether another thread has disturbed a pass of this step.
    was_disturbed: bool,
}

/// One run of the module.
struct Attempt<A: AutodiffBackend, G> {
    graph: G,
    output: [Inner<A>; 1],
    position: u64,
}

impl MaskGuard {
    /// Gives the graph of an undisturbed run on `input`, followed by a second one if this is the step's first pass.
    ///
    /// `expected` is the output, if the same pass has run before.
    pub fn run<A: AutodiffBackend, G>(
        &self,
        input: &Inner<A>,
        seed: u64,
        expected: Option<Inner<A>>,
        run: RunModule<'_, A, G>,
    ) -> Result<Vec<G>> {
        let (device, rows) = (input.device(), input.dims()[0]);
        let attempt = |seed: u64, is_second: bool| {
            A::seed(&device, seed);
            let (graph, output) = run(is_second);
            Attempt::<A, G> { graph, output: [output], position: random::position::<A>(&device) }
        };
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = latest.filter(|reference| reference.seed == seed && reference.rows == rows);
        let was_disturbed = latest.is_some_and(|reference| reference.was_disturbed);

        let mut retries = Retries::new();
        random::with_backend_seed::<A, _>(&device, seed, || {
            loop {
                let is_retry = retries.count() > 0;
                let accepted = match known {
                    Some(reference) => {
                        let later = attempt(seed, false);
                        let is_same = match &expected {
                            Some(expected) => random::same_results(std::slice::from_ref(expected), &later.output),
                            None => reference.position.is_none_or(|position| position == later.position),
                        };
                        is_same.then(|| (vec![later.graph], reference.position))
                    }
                    None => first_pass(&attempt, &device, seed, was_disturbed || is_retry)?,
                };
                if let Some((graphs, position)) = accepted {
                    let was_disturbed = is_retry || known.is_some_and(|reference| reference.was_disturbed);
                    *latest = Some(Reference { seed, rows, position, was_disturbed });
                    return Ok(graphs);
                }
                // This frees the graphs that were rejected.
                graph::forward_only::<A, _>(&device, || ());
                retries.allow_another()?;
            }
        })
    }
}

/// The graphs of two runs that agree, and the position at which later passes must leave the generator, if any.
type FirstPass<G> = (Vec<G>, Option<u64>);

/// Runs a step's first pass twice. `is_wary` says that another thread has drawn lately.
fn first_pass<A: AutodiffBackend, G>(
    attempt: &dyn Fn(u64, bool) -> Attempt<A, G>,
    device: &A::Device,
    seed: u64,
    is_wary: bool,
) -> Result<Option<FirstPass<G>>> {
    let started = Instant::now();
    let (first, second) = (attempt(seed, false), attempt(seed, true));
    if !random::same_results(&first.output, &second.output) {
        return Ok(None);
    }
    // A busy thread could draw equally much during both runs. It would then also draw during a wait of the same length.
    let deadline = Instant::now() + started.elapsed();
    let wait = || {
        while Instant::now() < deadline {
            std::hint::spin_loop();
        }
    };
    let is_undisturbed =
        first.position == second.position && (!is_wary || random::without_draws::<A, _>(device, seed, wait).is_some());
    if !is_undisturbed && random::depends_on_seed(&mut |seed| Ok(attempt(seed, false).output.to_vec()))? {
        return Ok(None);
    }
    Ok(Some((vec![first.graph, second.graph], is_undisturbed.then_some(first.position))))
}
