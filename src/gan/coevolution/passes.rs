//! The forward and backward passes of one generation: all members against all discriminators. The device is read once,
//! for the logits, between the two directions.

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::RngExt;

use super::{
    discriminators::DiscriminatorState,
    loss::{LogitGradients, Logits},
    members::{Group, Members},
};
use crate::{
    compute::{
        self, Threads, graph, host,
        random::{self, Rng},
    },
    gan::networks::{Gradients, Individual, Prepared, Rows, Statistics, accumulate, select},
};

/// What a backward pass gives one network.
pub(super) struct Update<B: AutodiffBackend> {
    pub gradients: Gradients<B>,
    /// The network's running statistics after the pass.
    pub statistics: Statistics<B>,
}

/// The updates of all networks in a generation.
pub(super) struct Updates<B: AutodiffBackend> {
    /// One for each group of members.
    pub members: Vec<Update<B>>,
    pub discriminators: Vec<Update<B>>,
}

/// A network's pass with a seed for its dropout. A user's module runs forward again for each backward pass, and must
/// draw the same masks each time.
struct SeededPass<'a, B: AutodiffBackend> {
    prepared: Prepared<'a, B>,
    seed: u64,
}

impl<'a, B: AutodiffBackend> SeededPass<'a, B> {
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

    fn backward(&self, output_gradient: Rows<B>) -> Update<B> {
        let (gradients, statistics) =
            self.run(|pass| pass.value_gradients(&mut |output| host::reshape(output_gradient.clone(), output.dims())));
        Update { gradients, statistics }
    }
}

/// Real samples as flat rows, with their conditions if there are any.
pub(super) struct RealBatch<B: AutodiffBackend> {
    pub samples: Rows<B>,
    pub conditions: Option<Rows<B>>,
}

/// The forward passes of all networks in a generation, ready to be run backward.
pub(super) struct Passes<'a, B: AutodiffBackend> {
    /// One pass for each group of members.
    members: Vec<SeededPass<'a, B>>,
    /// Each discriminator's passes over the real and over the generated samples.
    discriminators: Vec<[SeededPass<'a, B>; 2]>,
    /// The generated samples: equally many of each member in turn.
    pub fake: Rows<B>,
    /// The logits of each discriminator in turn, for the real and then for the generated samples.
    logits: Vec<f32>,
    real_rows: usize,
    fake_rows: usize,
    threads: Threads,
}

/// Appends the conditions, if there are any, to the rows as their last columns.
pub(super) fn with_conditions<I: Backend>(rows: Tensor<I, 3>, conditions: Option<Tensor<I, 3>>) -> Tensor<I, 3> {
    match conditions {
        Some(conditions) => Tensor::cat(vec![rows, conditions], 2),
        None => rows,
    }
}

impl<'a, B: AutodiffBackend> Passes<'a, B> {
    /// Each member makes `rows_each` samples. The discriminators see these and the real ones with added noise of the
    /// deviation `instance_noise`.
    pub fn forward(
        members: &'a Members<B>,
        discriminators: &'a [DiscriminatorState<B>],
        real: &RealBatch<B>,
        rows_each: usize,
        instance_noise: f64,
        rng: &mut Rng,
        threads: Threads,
    ) -> Self {
        let [_, real_rows, width] = real.samples.dims();
        let device = real.samples.device();
        let fake_rows = members.size() * rows_each;
        let group_size = members.group_size();
        let group_rows = group_size * rows_each;

        // The members are asked for the real batch's conditions, repeated as often as needed.
        let fake_conditions =
            real.conditions.clone().map(|all| select(all, 1, (0..fake_rows).map(|row| row % real_rows)));
        let generate = |(index, group): (usize, &'a Group<B>)| {
            let noise = random::normal([group_size, rows_each, group.current.input_shape[0]], 1.0, rng, &device);
            let conditions = fake_conditions.clone().map(|all| {
                let d_condition = all.dims()[2];
                host::reshape(all.narrow(1, index * group_rows, group_rows), [group_size, rows_each, d_condition])
            });
            SeededPass::new(&group.current, with_conditions(noise, conditions), rng.random())
        };
        let members: Vec<SeededPass<'a, B>> = members.groups.iter().enumerate().map(generate).collect();
        let fake = host::join(members.iter().map(|pass| pass.run(Prepared::output)).collect(), [1, fake_rows, width]);

        let mut discriminator_input = |mut samples: Rows<B>, conditions: Option<Rows<B>>| {
            if instance_noise > 0.0 {
                let noise: Rows<B> = random::normal(samples.dims(), instance_noise, rng, &device);
                samples = samples + noise;
            }
            with_conditions(samples, conditions)
        };
        let inputs = [
            discriminator_input(real.samples.clone(), real.conditions.clone()),
            discriminator_input(fake.clone(), fake_conditions),
        ];
        let discriminate = |discriminator: &'a DiscriminatorState<B>| {
            let seeds: [u64; 2] = rng.random();
            let pass = |side: usize| SeededPass::new(&discriminator.network, inputs[side].clone(), seeds[side]);
            threads.join(|| pass(0), || pass(1)).into()
        };
        let discriminators: Vec<[SeededPass<'a, B>; 2]> = discriminators.iter().map(discriminate).collect();

        let outputs: Vec<_> =
            discriminators.iter().flatten().map(|pass| host::lower(pass.run(Prepared::output))).collect();
        let length = outputs.iter().map(|output| output.shape().num_elements()).sum();
        let logits = compute::to_data(host::join(outputs, [length])).convert::<f32>().into_vec();
        let logits = logits.expect("the logits have just been converted to f32");
        Self { members, discriminators, fake, logits, real_rows, fake_rows, threads }
    }

    pub fn logits_are_finite(&self) -> bool {
        // Without an early exit, the loop is vectorised.
        self.logits.iter().fold(true, |all, logit| all & logit.is_finite())
    }

    /// The logits of each discriminator.
    pub fn logits(&self) -> impl Iterator<Item = Logits<'_>> {
        let per_discriminator = self.logits.len() / self.discriminators.len();
        let columns = per_discriminator / (self.real_rows + self.fake_rows);
        self.logits.chunks(per_discriminator).map(move |logits| {
            let (real, fake) = logits.split_at(self.real_rows * columns);
            Logits { real, fake, columns }
        })
    }

    /// Sends the gradients by each discriminator's logits back through all networks.
    pub fn backward(self, gradients: Vec<LogitGradients>) -> Updates<B> {
        let (device, dtype) = (self.fake.device(), self.fake.dtype());
        let [_, fake_rows, width] = self.fake.dims();
        let upload = |values: Vec<f32>, rows: usize| -> Rows<B> {
            let dims = [1, rows, values.len() / rows];
            Tensor::from_data(TensorData::new(values, dims), (&device, dtype))
        };
        let (for_members, for_discriminators): (Vec<_>, Vec<_>) =
            gradients.into_iter().map(|gradients| (gradients.generators, gradients.discriminator)).unzip();

        let update_members = || {
            let by_input = self.discriminators.iter().zip(for_members).map(|([_, on_fake], gradient)| {
                let gradient = upload(gradient, fake_rows);
                on_fake.run(|pass| pass.input_gradient(&mut |_| gradient.clone()))
            });
            let by_input = by_input.reduce(Tensor::add).expect("there is at least one discriminator");
            // The columns after the samples are their conditions.
            let by_samples = if by_input.dims()[2] > width { by_input.narrow(2, 0, width) } else { by_input };
            let size = fake_rows / self.members.len() * width;
            let of_group =
                |index: usize| host::reshape(host::cut(&by_samples, index * size..(index + 1) * size), [1, 1, size]);
            self.members.iter().enumerate().map(|(index, pass)| pass.backward(of_group(index))).collect()
        };
        let update_discriminator =
            |([on_real, on_fake], [by_real, by_fake]): (&[SeededPass<'a, B>; 2], [Vec<f32>; 2])| {
                let (mut update, from_fake) = self.threads.join(
                    || on_real.backward(upload(by_real, self.real_rows)),
                    || on_fake.backward(upload(by_fake, fake_rows)),
                );
                accumulate(compute::select(dtype), &mut update.gradients, &from_fake.gradients);
                update
            };
        let (members, discriminators) = self.threads.join(update_members, || {
            self.discriminators.iter().zip(for_discriminators).map(update_discriminator).collect()
        });
        Updates { members, discriminators }
    }
}
