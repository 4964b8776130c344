//! The passes of one generation: all members against all discriminators, with one read of the device between the way
//! forward and the way back.

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::RngExt;

use super::{
    judges::Judge,
    loss::{Logits, Slopes},
    members::{Group, Members},
};
use crate::{
    compute::Threads,
    compute::{
        self, graph, host,
        random::{self, Rng},
    },
    gan::networks::{Gradients, Individual, Prepared, Rows, Statistics, accumulate, select},
};

/// A network's gradients, and its running statistics afterwards.
pub(super) type Lesson<B> = (Gradients<B>, Statistics<B>);

/// A pass that finds the same dropout masks whenever it has to be repeated.
struct Pass<'a, B: AutodiffBackend> {
    prepared: Prepared<'a, B>,
    seed: u64,
}

impl<'a, B: AutodiffBackend> Pass<'a, B> {
    fn new(network: &'a Individual<B>, input: Rows<B>, seed: u64) -> Self {
        Self { prepared: Prepared::new(network, input), seed }
    }

    fn run<T>(&self, work: impl FnOnce(&Prepared<'a, B>) -> T) -> T {
        let Prepared::Deferred(_, input) = &self.prepared else { return work(&self.prepared) };
        graph::exclusive(|| {
            B::seed(&input.device(), self.seed);
            work(&self.prepared)
        })
    }

    fn lesson(&self, gradient: Rows<B>) -> Lesson<B> {
        self.run(|pass| pass.value_gradients(&mut |output| host::reshape(gradient.clone(), output.dims())))
    }
}

/// Real samples as flat rows, with their conditions if there are any.
pub(super) struct Real<B: AutodiffBackend> {
    pub samples: Rows<B>,
    pub conditions: Option<Rows<B>>,
}

pub(super) struct Contest<'a, B: AutodiffBackend> {
    members: Vec<Pass<'a, B>>,
    /// Each judge's, over the real and over the generated samples.
    judges: Vec<[Pass<'a, B>; 2]>,
    /// Equally many of each member in turn.
    pub fake: Rows<B>,
    /// Those of each judge in turn, for the real and for the generated samples.
    logits: Vec<f32>,
    rows: [usize; 2],
    threads: Threads,
}

/// Rows with their conditions as last columns.
pub(super) fn conditioned<I: Backend>(rows: Tensor<I, 3>, conditions: Option<Tensor<I, 3>>) -> Tensor<I, 3> {
    conditions.into_iter().fold(rows, |rows, conditions| Tensor::cat(vec![rows, conditions], 2))
}

impl<'a, B: AutodiffBackend> Contest<'a, B> {
    /// Each member makes `each` samples, and the judges see all through noise of deviation `blur`.
    pub fn new(
        (members, judges): (&'a Members<B>, &'a [Judge<B>]),
        real: &Real<B>,
        (each, blur): (usize, f64),
        generator: &mut Rng,
        threads: Threads,
    ) -> Self {
        let ([_, real_rows, width], device) = (real.samples.dims(), real.samples.device());
        let (fake_rows, count) = (members.size() * each, members.group_size());
        let asked = real.conditions.clone().map(|all| select(all, 1, (0..fake_rows).map(|row| row % real_rows)));
        let generate = |(index, group): (usize, &'a Group<B>)| {
            let noise = random::normal([count, each, group.current.input_shape[0]], 1.0, generator, &device);
            let own = asked.clone().map(|all| {
                let d_condition = all.dims()[2];
                host::reshape(all.narrow(1, index * count * each, count * each), [count, each, d_condition])
            });
            Pass::new(&group.current, conditioned(noise, own), generator.random())
        };
        let members: Vec<Pass<'a, B>> = members.groups.iter().enumerate().map(generate).collect();
        let fake = host::join(members.iter().map(|pass| pass.run(Prepared::output)).collect(), [1, fake_rows, width]);

        let mut present = |samples: Rows<B>, conditions: Option<Rows<B>>| {
            let noise = (blur > 0.0).then(|| random::normal(samples.dims(), blur, generator, &device));
            conditioned(noise.into_iter().fold(samples, Tensor::add), conditions)
        };
        let seen = [present(real.samples.clone(), real.conditions.clone()), present(fake.clone(), asked)];
        let judge = |judge: &'a Judge<B>| {
            let seeds: [u64; 2] = generator.random();
            let pass = |side: usize| Pass::new(&judge.network, seen[side].clone(), seeds[side]);
            threads.join(|| pass(0), || pass(1)).into()
        };
        let judges: Vec<[Pass<'a, B>; 2]> = judges.iter().map(judge).collect();

        let outputs: Vec<_> = judges.iter().flatten().map(|pass| host::lower(pass.run(Prepared::output))).collect();
        let length = outputs.iter().map(|output| output.shape().num_elements()).sum();
        let logits = compute::to_data(host::join(outputs, [length])).convert::<f32>().into_vec();
        let logits = logits.expect("they have just become f32");
        Self { members, judges, fake, logits, rows: [real_rows, fake_rows], threads }
    }

    pub fn is_finite(&self) -> bool {
        self.logits.iter().fold(true, |all, logit| all & logit.is_finite())
    }

    /// Each judge's.
    pub fn logits(&self) -> impl Iterator<Item = Logits<'_>> {
        let columns = self.logits.len() / self.judges.len() / (self.rows[0] + self.rows[1]);
        self.logits.chunks(self.logits.len() / self.judges.len()).map(move |own| {
            let (real, fake) = own.split_at(self.rows[0] * columns);
            Logits { real, fake, columns }
        })
    }

    /// From each judge's slopes, what each group of members and each judge learns.
    pub fn lessons(self, slopes: Vec<Slopes>) -> (Vec<Lesson<B>>, Vec<Lesson<B>>) {
        let (home, [_, fake_rows, width]) = ((&self.fake.device(), self.fake.dtype()), self.fake.dims());
        let upload = |slopes: Vec<f32>, rows: usize| -> Rows<B> {
            let dims = [1, rows, slopes.len() / rows];
            Tensor::from_data(TensorData::new(slopes, dims), home)
        };
        let (theirs, own): (Vec<_>, Vec<_>) = slopes.into_iter().map(|own| (own.generators, own.discriminator)).unzip();
        let of_members = || {
            let sent = self.judges.iter().zip(theirs).map(|([_, on_fake], slopes)| {
                let slopes = upload(slopes, fake_rows);
                on_fake.run(|pass| pass.input_gradient(&mut |_| slopes.clone()))
            });
            let sent = sent.reduce(Tensor::add).expect("there is a judge");
            let sent = if sent.dims()[2] > width { sent.narrow(2, 0, width) } else { sent };
            let size = fake_rows / self.members.len() * width;
            let own = |index: usize| host::reshape(host::cut(&sent, index * size..(index + 1) * size), [1, 1, size]);
            self.members.iter().enumerate().map(|(index, pass)| pass.lesson(own(index))).collect()
        };
        let of_judge = |([on_real, on_fake], [by_real, by_fake]): (&[Pass<'a, B>; 2], [Vec<f32>; 2])| {
            let (mut lesson, (gradients, _)) = self
                .threads
                .join(|| on_real.lesson(upload(by_real, self.rows[0])), || on_fake.lesson(upload(by_fake, fake_rows)));
            accumulate(compute::select(home.1), &mut lesson.0, &gradients);
            lesson
        };
        self.threads.join(of_members, || self.judges.iter().zip(own).map(of_judge).collect())
    }
}
