//! Variation: each parent makes one child for each mutation.

use std::sync::OnceLock;

use burn::tensor::backend::AutodiffBackend;

use super::{
    config::{EvolutionConfig, Selection},
    discriminator::DiscriminatorState,
    mutation::Mutation,
    noise::noise_for,
    parents::Parents,
    report::{Child, Lineage},
};
use crate::{
    compute::{Threads, host},
    gan::networks::{Inner, Optimizer, Prepared, Rows, norm},
};

/// How children are made.
#[derive(Clone)]
pub(super) struct Variation<B: AutodiffBackend> {
    pub mutations: Vec<Mutation<B>>,
    pub optimizer: Optimizer<Inner<B>>,
    /// Without evolution, a parent has only the child of the first mutation.
    evolves: bool,
    has_crossover: bool,
}

impl<B: AutodiffBackend> Variation<B> {
    pub fn new(config: &EvolutionConfig) -> Self {
        Self {
            mutations: vec![Mutation::heuristic(), Mutation::minimax(), Mutation::least_squares()],
            optimizer: Optimizer::new(config.generator_optimizer),
            evolves: config.selection != Selection::None,
            has_crossover: config.crossover,
        }
    }

    /// The operators that make a parent's children, one child each.
    pub fn operators(&self) -> Vec<Operator<'_, B>> {
        if !self.evolves {
            return vec![Operator::Mutation(&self.mutations[0])];
        }
        let mut operators: Vec<_> = self.mutations.iter().map(Operator::Mutation).collect();
        if self.has_crossover {
            operators.push(Operator::Crossover);
        }
        operators
    }
}

/// How one child is made.
pub(super) enum Operator<'a, B: AutodiffBackend> {
    Mutation(&'a Mutation<B>),
    Crossover,
}

/// A function from a generator's samples to their loss, and to the gradient of that loss by them.
type Loss<'a, B> = dyn Fn(&Rows<B>) -> (f64, Rows<B>) + 'a;

/// One pass of the discriminator over a parent's samples, which all of that parent's mutations use.
struct SharedLogits<B: AutodiffBackend> {
    samples: Rows<B>,
    logits: Rows<B>,
    /// The gradient of each logit by its own row of the input.
    gradients: Rows<B>,
}

/// All that the variation of one generation reads.
pub(super) struct Breeding<'a, B: AutodiffBackend> {
    pub variation: &'a Variation<B>,
    pub parents: &'a Parents<B>,
    pub discriminator: &'a DiscriminatorState<B>,
    pub instance_noise: Option<Rows<B>>,
    pub rate_scale: f64,
}

impl<B: AutodiffBackend> Breeding<'_, B> {
    /// The children of all parents, in order. One that is not `wanted`, since another rank makes it, is a copy of its parent.
    pub fn children(
        &self,
        noise: &Rows<B>,
        wanted: &(dyn Fn(usize) -> bool + Sync),
        threads: Threads,
    ) -> Vec<Child<B>> {
        let operators = self.variation.operators();
        let families = threads.map(0..self.parents.size(), &|parent| {
            let individual = &self.parents.members[parent].individual;
            let indices = parent * operators.len()..(parent + 1) * operators.len();
            let is_needed = indices.clone().any(wanted);
            let pass = if is_needed { Some(Prepared::new(individual, noise_for(individual, noise))) } else { None };
            let shared = OnceLock::new();
            // An `Mlp`'s samples are known now. Running the discriminator here keeps the children from each doing so at once.
            if let Some(Prepared::Taped(tape)) = &pass {
                self.shared_logits(&shared, &tape.output);
            }
            threads.map(indices.zip(&operators), &|(index, operator)| {
                let pass = pass.as_ref().filter(|_| wanted(index));
                match operator {
                    Operator::Mutation(mutation) => {
                        self.child(parent, mutation.name(), pass, &|samples| self.mutate(mutation, samples, &shared))
                    }
                    Operator::Crossover => {
                        self.child(parent, "crossover", pass, &|samples| self.cross(parent, samples, noise))
                    }
                }
            })
        });
        families.into_iter().flatten().collect()
    }

    /// A copy of the parent after one optimiser step on `loss`. Without the parent's forward `pass`, it takes no step.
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

    /// The mutation's loss for these samples, and its gradient by them.
    fn mutate(&self, mutation: &Mutation<B>, samples: &Rows<B>, shared: &OnceLock<SharedLogits<B>>) -> (f64, Rows<B>) {
        let mut loss = f64::NAN;
        let mut by_logits = |logits: &Rows<B>| {
            let (value, gradient) = (mutation.loss)(logits);
            loss = value;
            gradient
        };
        let gradient = match self.shared_logits(shared, samples) {
            Some(shared) => shared.gradients.clone() * by_logits(&shared.logits),
            None => self.discriminate(samples).input_gradient(&mut by_logits),
        };
        (loss, host::reshape(gradient, samples.dims()))
    }

    /// Where rows are independent, mutations differ only by a factor on each row's gradient. One pass of the
    /// discriminator then serves all, unless dropout makes the generator's samples differ between passes.
    fn shared_logits<'s>(
        &self,
        shared: &'s OnceLock<SharedLogits<B>>,
        samples: &Rows<B>,
    ) -> Option<&'s SharedLogits<B>> {
        if self.discriminator.rows_are_independent && shared.get().is_none() {
            let mut logits = None;
            let gradients =
                self.discriminate(samples).input_gradient(&mut |output| logits.insert(output.clone()).ones_like());
            shared.set(SharedLogits { samples: samples.clone(), logits: logits?, gradients }).ok();
        }
        shared.get().filter(|shared| shared.samples.to_data() == samples.to_data())
    }

    /// The discriminator's forward pass over generated samples.
    fn discriminate(&self, samples: &Rows<B>) -> Prepared<'_, B> {
        self.discriminator.prepare(self.discriminator.input(samples.clone(), &self.instance_noise))
    }

    /// The loss of crossover and its gradient: the squared error to the samples of the next parent, on the rows where
    /// those score higher.
    fn cross(&self, parent: usize, samples: &Rows<B>, noise: &Rows<B>) -> (f64, Rows<B>) {
        let mate = &self.parents.members[(parent + 1) % self.parents.size()].individual;
        let of_parent = self.discriminator.pack(samples.clone());
        let of_mate = self.discriminator.pack(Prepared::new(mate, noise_for(mate, noise)).output());
        let network = &self.discriminator.network;
        let mate_wins = network.infer(of_mate.clone()).greater(network.infer(of_parent.clone()));
        let difference = (of_parent.clone() - of_mate).mask_fill(mate_wins.bool_not().expand(of_parent.dims()), 0.0);
        let count = samples.shape().num_elements() as f64;
        let loss = norm(network.kernels(), &[difference.clone().into()]).powi(2) / count;
        (loss, host::reshape(difference * (2.0 / count), samples.dims()))
    }
}
