//! Variation: each parent makes one child for each mutation.

use std::sync::OnceLock;

use burn::tensor::backend::AutodiffBackend;

use super::{Child, EvolutionConfig, Lineage, Mutation, Selection, critic::Critic, draws::noise_for, parents::Parents};
use crate::{
    compute::Threads,
    compute::host,
    gan::networks::{Inner, Optimizer, Prepared, Rows, norm},
};

/// How children are made.
#[derive(Clone)]
pub(super) struct Variation<B: AutodiffBackend> {
    pub mutations: Vec<Mutation<B>>,
    pub optimizer: Optimizer<Inner<B>>,
    evolves: bool,
    crosses: bool,
}

impl<B: AutodiffBackend> Variation<B> {
    pub fn new(config: &EvolutionConfig) -> Self {
        Self {
            mutations: vec![Mutation::heuristic(), Mutation::minimax(), Mutation::least_squares()],
            optimizer: Optimizer::new(config.generator_optimizer),
            evolves: config.selection != Selection::None,
            crosses: config.crossover,
        }
    }

    /// How each of a parent's children is made. `None` is crossover.
    pub fn ways(&self) -> Vec<Option<&Mutation<B>>> {
        let mutations = &self.mutations[..if self.evolves { self.mutations.len() } else { 1 }];
        mutations.iter().map(Some).chain((self.crosses && self.evolves).then_some(None)).collect()
    }
}

/// From a generator's samples to their loss, and its gradient by them.
type Loss<'a, B> = dyn Fn(&Rows<B>) -> (f64, Rows<B>) + 'a;

/// The discriminator's logits for some samples, and each logit's gradient by its own row.
struct Verdict<B: AutodiffBackend> {
    samples: Rows<B>,
    logits: Rows<B>,
    slopes: Rows<B>,
}

/// All that one round of variation goes by.
pub(super) struct Breeding<'a, B: AutodiffBackend> {
    pub variation: &'a Variation<B>,
    pub parents: &'a Parents<B>,
    pub critic: &'a Critic<B>,
    pub blur: Option<Rows<B>>,
    pub rate_scale: f64,
}

impl<B: AutodiffBackend> Breeding<'_, B> {
    /// A child that is not `wanted` is only a stand-in: a copy of its parent.
    pub fn children(
        &self,
        noise: &Rows<B>,
        wanted: &(dyn Fn(usize) -> bool + Sync),
        threads: Threads,
    ) -> Vec<Child<B>> {
        let kinds = self.variation.ways();
        let families = threads.map(0..self.parents.size(), &|parent| {
            let (individual, numbers) =
                (&self.parents.members[parent].individual, parent * kinds.len()..(parent + 1) * kinds.len());
            let pass = numbers.clone().any(wanted).then(|| Prepared::new(individual, noise_for(individual, noise)));
            let verdict = OnceLock::new();
            if let Some(Prepared::Taped(tape)) = &pass {
                self.shared_verdict(&verdict, &tape.output);
            }
            threads.map(numbers.zip(&kinds), &|(number, kind)| {
                let pass = pass.as_ref().filter(|_| wanted(number));
                self.child(parent, kind.map_or("crossover", Mutation::name), pass, &|samples| match kind {
                    Some(mutation) => self.mutate(mutation, samples, &verdict),
                    None => self.cross(parent, samples, noise),
                })
            })
        });
        families.into_iter().flatten().collect()
    }

    fn child(&self, parent: usize, mutation: &str, pass: Option<&Prepared<'_, B>>, loss: &Loss<'_, B>) -> Child<B> {
        let mut lineage = Lineage { parent, mutation: mutation.into(), loss: f64::NAN };
        let mut individual = self.parents.members[parent].individual.clone();
        if let Some(pass) = pass {
            let (gradients, statistics) = pass.value_gradients(&mut |samples| {
                let (value, gradient) = loss(samples);
                lineage.loss = value;
                gradient
            });
            individual.descend(&self.variation.optimizer, self.rate_scale, gradients);
            individual.keep_statistics(statistics);
        }
        Child { individual, lineage, shape: self.parents.shape.clone() }
    }

    fn mutate(&self, mutation: &Mutation<B>, samples: &Rows<B>, verdict: &OnceLock<Verdict<B>>) -> (f64, Rows<B>) {
        let mut loss = f64::NAN;
        let mut seed = |logits: &Rows<B>| {
            let (value, gradient) = (mutation.loss)(logits);
            loss = value;
            gradient
        };
        let gradient = match self.shared_verdict(verdict, samples) {
            Some(verdict) => verdict.slopes.clone() * seed(&verdict.logits),
            None => self.critic.prepare(self.critic.present(samples.clone(), &self.blur)).input_gradient(&mut seed),
        };
        (loss, host::reshape(gradient, samples.dims()))
    }

    /// Where rows are independent, mutations differ only by a factor on each row's gradient. One pass
    /// of the discriminator then serves all, unless the generator's samples differ between passes.
    fn shared_verdict<'v>(&self, verdict: &'v OnceLock<Verdict<B>>, samples: &Rows<B>) -> Option<&'v Verdict<B>> {
        if self.critic.rows_are_independent && verdict.get().is_none() {
            let mut logits = None;
            let pass = self.critic.prepare(self.critic.present(samples.clone(), &self.blur));
            let slopes = pass.input_gradient(&mut |output| logits.insert(output.clone()).ones_like());
            verdict.set(Verdict { samples: samples.clone(), logits: logits?, slopes }).ok();
        }
        verdict.get().filter(|verdict| verdict.samples.to_data() == samples.to_data())
    }

    /// The squared error to whichever of this parent and the next scores higher on each row.
    fn cross(&self, parent: usize, samples: &Rows<B>, noise: &Rows<B>) -> (f64, Rows<B>) {
        let mate = &self.parents.members[(parent + 1) % self.parents.size()].individual;
        let [own, other] = [samples.clone(), Prepared::new(mate, noise_for(mate, noise)).output()]
            .map(|samples| self.critic.pack(samples));
        let mate_wins = self.critic.network.infer(other.clone()).greater(self.critic.network.infer(own.clone()));
        let difference = (own.clone() - other).mask_fill(mate_wins.bool_not().expand(own.dims()), 0.0);
        let count = samples.shape().num_elements() as f64;
        let loss = norm(self.critic.network.kernels(), &[difference.clone().into()]).powi(2) / count;
        (loss, host::reshape(difference * (2.0 / count), samples.dims()))
    }
}
