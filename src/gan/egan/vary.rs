//! Variation: each parent makes one child for each mutation.

use burn::tensor::backend::AutodiffBackend;

use super::{
    config::{EvolutionConfig, Selection},
    mutation::Mutation,
    noise::input_of,
    report::{Child, Lineage},
};
use crate::{
    compute::{Threads, host},
    gan::{
        networks::{Individual, Prepared, Rows, Update, norm},
        run::{Batch, Setup, State},
    },
};

/// How children are made.
#[derive(Clone)]
pub(super) struct Variation<B: AutodiffBackend> {
    pub mutations: Vec<Mutation<B>>,
    /// Without evolution, a parent has only the child of the first mutation.
    evolves: bool,
    has_crossover: bool,
}

impl<B: AutodiffBackend> Variation<B> {
    pub fn new(config: &EvolutionConfig) -> Self {
        Self {
            mutations: vec![Mutation::heuristic(), Mutation::minimax(), Mutation::least_squares()],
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
    pub setup: &'a Setup<B>,
    pub state: &'a State<B>,
    /// The generators' input.
    pub noise: &'a Batch<B>,
    pub instance_noise: Option<Rows<B>>,
    pub packing: usize,
    pub rate_scale: f64,
}

impl<B: AutodiffBackend> Breeding<'_, B> {
    /// The children of all parents, in order. One that is not `wanted`, since another rank makes it, is a copy of its parent.
    pub fn children(&self, wanted: &(dyn Fn(usize) -> bool + Sync), threads: Threads) -> Vec<Child<B>> {
        let operators = self.variation.operators();
        let families = threads.map(0..self.state.members.size(), &|parent| {
            let (mut pass, mut shared) = (None, None);
            let prepare = |(index, operator): (usize, &Operator<'_, B>)| {
                let name = if let Operator::Mutation(mutation) = operator { mutation.name() } else { "crossover" };
                let mut lineage = Lineage { parent, mutation: name.into(), loss: f64::NAN };
                let mut by_samples = |samples: &Rows<B>| {
                    let (loss, gradient) = match operator {
                        Operator::Mutation(mutation) => self.mutate(mutation, samples, &mut shared),
                        Operator::Crossover => self.cross(parent, samples),
                    };
                    lineage.loss = loss;
                    host::reshape(gradient, samples.dims())
                };
                let update = wanted(parent * operators.len() + index)
                    .then(|| pass.get_or_insert_with(|| self.generate(parent)).update(&mut by_samples));
                (lineage, update)
            };
            let updates: Vec<(Lineage, Option<Update<B>>)> = operators.iter().enumerate().map(prepare).collect();
            threads.map(updates.into_iter(), &|(lineage, update)| self.child(lineage, update))
        });
        families.into_iter().flatten().collect()
    }

    fn parent(&self, index: usize) -> &Individual<B> {
        &self.state.members.groups[index].current
    }

    fn generate(&self, parent: usize) -> Prepared<'_, B> {
        Prepared::new(self.parent(parent), input_of(self.parent(parent), self.noise))
    }

    /// A copy of the parent, after one optimiser step if there is an update.
    fn child(&self, lineage: Lineage, update: Option<Update<B>>) -> Child<B> {
        let mut individual = self.parent(lineage.parent).clone();
        if let Some(Update { gradients, statistics }) = update {
            individual.descend(&self.setup.generator_optimizer, self.rate_scale, gradients);
            individual.keep_statistics(statistics);
        }
        Child { individual, lineage, shape: self.setup.shape.clone(), d_condition: self.setup.d_condition }
    }

    /// The mutation's loss for these samples, and its gradient by them.
    ///
    /// Where rows are independent, mutations differ only by a factor on each row's gradient. One pass of the
    /// discriminator then serves all, unless dropout makes the generator's samples differ between passes.
    fn mutate(
        &self,
        mutation: &Mutation<B>,
        samples: &Rows<B>,
        shared: &mut Option<SharedLogits<B>>,
    ) -> (f64, Rows<B>) {
        let discriminator = &self.state.discriminators[0];
        let by_samples = |by_logits: &mut dyn FnMut(&Rows<B>) -> Rows<B>| {
            let input = self.noise.with_values(samples.clone()).disguised(self.instance_noise.clone(), self.packing);
            Prepared::new(&discriminator.network, input).input_gradient(self.setup.width() * self.packing, by_logits)
        };
        if !discriminator.rows_are_independent {
            let mut loss = f64::NAN;
            let gradient = by_samples(&mut |logits| {
                let (value, gradient) = (mutation.loss)(logits);
                loss = value;
                gradient
            });
            return (loss, gradient);
        }
        shared.take_if(|shared| shared.samples.to_data() != samples.to_data());
        let shared = shared.get_or_insert_with(|| {
            let mut logits = None;
            let gradients = by_samples(&mut |output| logits.insert(output.clone()).ones_like());
            let logits = logits.expect("every backward pass asks for the gradient of its output");
            SharedLogits { samples: samples.clone(), logits, gradients }
        });
        let (loss, by_logits) = (mutation.loss)(&shared.logits);
        (loss, shared.gradients.clone() * by_logits)
    }

    /// The loss of crossover and its gradient: the squared error to the samples of the next parent, on the rows where
    /// those score higher.
    fn cross(&self, parent: usize, samples: &Rows<B>) -> (f64, Rows<B>) {
        let of_mate = self.generate((parent + 1) % self.state.members.size()).output();
        let network = &self.state.discriminators[0].network;
        let logits = |samples: &Rows<B>| {
            Prepared::infer(network, self.noise.with_values(samples.clone()).disguised(None, self.packing))
        };
        let mate_wins = logits(&of_mate).greater(logits(samples));
        let packed = [mate_wins.dims()[0], self.setup.width() * self.packing];
        let difference =
            host::reshape(samples.clone() - of_mate, packed).mask_fill(mate_wins.bool_not().expand(packed), 0.0);
        let count = samples.shape().num_elements() as f64;
        let loss = norm(network.kernels(), &[difference.clone().into()]).powi(2) / count;
        (loss, difference * (2.0 / count))
    }
}
