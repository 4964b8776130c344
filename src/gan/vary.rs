//! Variation: each parent makes one child for each mutation.

use std::sync::{Arc, OnceLock};

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    Evolution, Member, Mutation, Selection,
    evolution::noise_for,
    individual::{Individual, Prepared, Rows},
    member::Kind,
};
use crate::{
    Result,
    kernel::{self, host},
};

/// How a child was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lineage {
    /// The index of its parent.
    pub parent: usize,
    /// The name of its mutation, or `crossover`.
    pub mutation: Arc<str>,
    /// That mutation's loss, before the step.
    pub loss: f64,
}

/// A parent after one optimiser step, with its own copy of the optimiser's state.
#[derive(Clone)]
pub struct Child<B: AutodiffBackend> {
    pub(super) individual: Individual<B>,
    pub(super) lineage: Lineage,
    pub(super) shape: Vec<usize>,
}

impl<B: AutodiffBackend> Child<B> {
    /// How it was made.
    pub fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    /// A copy of its generator.
    pub fn member(&self) -> Member<B> {
        crate::graph::forward_only::<B, _>(&self.individual.values()[0].device(), || {
            self.individual.to_member(&self.shape)
        })
    }
}

impl<B: AutodiffBackend> Individual<B> {
    pub(super) fn to_member(&self, shape: &[usize]) -> Member<B> {
        let kind =
            Kind { architecture: self.architecture.clone(), d_noise: self.input_shape[0], shape: shape.to_vec() };
        Member::from_values(kind, self.values().into_iter().map(Tensor::from_inner).collect())
    }
}

impl<B: AutodiffBackend> std::fmt::Debug for Child<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.lineage.fmt(formatter)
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

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// The children of all parents, in order, each after one optimiser step on this noise. The
    /// parents and the discriminator do not change.
    pub fn vary(&mut self, noise: Tensor<B::InnerBackend, 2>) -> Result<Vec<Child<B>>> {
        self.vary_some(noise, &|_| true)
    }

    /// How each of a parent's children is made. `None` is crossover.
    pub(super) fn ways_to_vary(&self) -> Vec<Option<&Mutation<B>>> {
        let evolving = self.config.selection != Selection::None;
        let mutations = &self.mutations[..if evolving { self.mutations.len() } else { 1 }];
        mutations.iter().map(Some).chain((self.config.crossover && evolving).then_some(None)).collect()
    }

    /// A child that is not `wanted` is only a stand-in: a copy of its parent.
    pub(super) fn vary_some(
        &mut self,
        noise: Tensor<B::InnerBackend, 2>,
        wanted: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Vec<Child<B>>> {
        let noise = self.admit_noise(noise)?;
        let (blur, threads) = (self.blur(noise.dims()[1]), self.threads());
        let kinds = self.ways_to_vary();

        let families = kernel::map(threads, 0..self.parents.len(), &|parent| {
            let (individual, numbers) =
                (&self.parents[parent].individual, parent * kinds.len()..(parent + 1) * kinds.len());
            let pass = numbers.clone().any(wanted).then(|| individual.prepare(noise_for(individual, &noise)));
            let verdict = OnceLock::new();
            if let Some(Prepared::Taped(tape)) = &pass {
                self.shared_verdict(&verdict, &tape.output, &blur);
            }
            kernel::map(threads, numbers.zip(&kinds), &|(number, kind)| {
                let pass = pass.as_ref().filter(|_| wanted(number));
                self.child(parent, kind.map_or("crossover", Mutation::name), pass, &|samples| match kind {
                    Some(mutation) => self.mutate(mutation, samples, &blur, &verdict),
                    None => self.cross(parent, samples, &noise),
                })
            })
        });
        Ok(families.into_iter().flatten().collect())
    }

    fn child(&self, parent: usize, mutation: &str, pass: Option<&Prepared<'_, B>>, loss: &Loss<'_, B>) -> Child<B> {
        let mut lineage = Lineage { parent, mutation: mutation.into(), loss: f64::NAN };
        let mut individual = self.parents[parent].individual.clone();
        if let Some(pass) = pass {
            let (gradients, statistics) = pass.value_gradients(&mut |samples| {
                let (value, gradient) = loss(samples);
                lineage.loss = value;
                gradient
            });
            individual.descend(&self.generator_optimizer, self.rate_scale, gradients);
            individual.keep_statistics(statistics);
        }
        Child { individual, lineage, shape: self.shape.clone() }
    }

    fn mutate(
        &self,
        mutation: &Mutation<B>,
        samples: &Rows<B>,
        blur: &Option<Rows<B>>,
        verdict: &OnceLock<Verdict<B>>,
    ) -> (f64, Rows<B>) {
        let mut loss = f64::NAN;
        let mut seed = |logits: &Rows<B>| {
            let (value, gradient) = (mutation.loss)(logits);
            loss = value;
            gradient
        };
        let gradient = match self.shared_verdict(verdict, samples, blur) {
            Some(verdict) => verdict.slopes.clone() * seed(&verdict.logits),
            None => self.discriminator.prepare(self.present(samples.clone(), blur)).input_gradient(&mut seed),
        };
        (loss, host::reshape(gradient, samples.dims()))
    }

    /// Where rows are independent, mutations differ only by a factor on each row's gradient. One pass
    /// of the discriminator then serves all, unless the generator's samples differ between passes.
    fn shared_verdict<'a>(
        &self,
        verdict: &'a OnceLock<Verdict<B>>,
        samples: &Rows<B>,
        blur: &Option<Rows<B>>,
    ) -> Option<&'a Verdict<B>> {
        if self.rows_are_independent && verdict.get().is_none() {
            let mut logits = None;
            let pass = self.discriminator.prepare(self.present(samples.clone(), blur));
            let slopes = pass.input_gradient(&mut |output| logits.insert(output.clone()).ones_like());
            verdict.set(Verdict { samples: samples.clone(), logits: logits?, slopes }).ok();
        }
        verdict.get().filter(|verdict| verdict.samples.to_data() == samples.to_data())
    }

    /// The squared error to whichever of this parent and the next scores higher on each row.
    fn cross(&self, parent: usize, samples: &Rows<B>, noise: &Rows<B>) -> (f64, Rows<B>) {
        let mate = &self.parents[(parent + 1) % self.parents.len()].individual;
        let [own, other] =
            [samples.clone(), mate.prepare(noise_for(mate, noise)).output()].map(|samples| self.pack(samples));
        let mate_wins = self.discriminator.infer(other.clone()).greater(self.discriminator.infer(own.clone()));
        let difference = (own.clone() - other).mask_fill(mate_wins.bool_not().expand(own.dims()), 0.0);
        let count = samples.shape().num_elements() as f64;
        let loss = kernel::to_f64s(self.discriminator.kernels().sum_squares(&difference))[0] / count;
        (loss, host::reshape(difference * (2.0 / count), samples.dims()))
    }
}
