//! The forward and backward passes of one generation: all members against all discriminators. The device is read once,
//! for the logits, between the two directions.

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::RngExt;

use super::{
    loss::{LogitGradients, Logits},
    spread::{gather, is_here},
};
use crate::{
    Result,
    compute::{
        self, Buffer, Threads, graph, host,
        random::{self, Rng},
    },
    gan::{
        networks::{Individual, Prepared, Rows, Update, accumulate},
        run::{Batch, Setup, State},
    },
};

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

/// Some passes, with `None` for those that another rank runs.
type Spread<'a, B> = Vec<Option<SeededPass<'a, B>>>;

impl<'a, B: AutodiffBackend> SeededPass<'a, B> {
    fn new(network: &'a Individual<B>, input: Rows<B>, seed: u64) -> Self {
        Self { prepared: Prepared::new(network, input), seed }
    }

    fn run<T>(&mut self, work: impl FnOnce(&mut Prepared<'a, B>) -> T) -> T {
        let Prepared::Deferred(_, input) = &self.prepared else { return work(&mut self.prepared) };
        let device = input.device();
        graph::exclusive(|| {
            B::seed(&device, self.seed);
            work(&mut self.prepared)
        })
    }
}

/// The one result of each pass, from whichever rank has it.
fn gather_rows<B: AutodiffBackend>(setup: &Setup<B>, results: Vec<Option<Rows<B>>>) -> Result<Vec<Rows<B>>> {
    let results = results.into_iter().map(|rows| rows.map(|rows| vec![rows.into()])).collect();
    Ok(gather(setup, results)?.into_iter().flatten().map(Buffer::into_tensor).collect())
}

fn gather_updates<B: AutodiffBackend>(setup: &Setup<B>, updates: Vec<Option<Update<B>>>) -> Result<Vec<Update<B>>> {
    let parts = |update: Option<Update<B>>| update.map(|update| (update.gradients, update.statistics)).unzip();
    let (gradients, statistics) = updates.into_iter().map(parts).unzip();
    let both = gather(setup, gradients)?.into_iter().zip(gather(setup, statistics)?);
    Ok(both.map(|(gradients, statistics)| Update { gradients, statistics }).collect())
}

fn outputs<B: AutodiffBackend>(passes: &mut Spread<'_, B>) -> Vec<Option<Rows<B>>> {
    passes.iter_mut().map(|pass| pass.as_mut().map(|pass| pass.run(|pass| pass.output()))).collect()
}

/// Runs each of this rank's passes backward, from the gradient by its output.
fn updates<B: AutodiffBackend>(passes: &mut Spread<'_, B>, gradients: &[Rows<B>]) -> Vec<Option<Update<B>>> {
    let update = |(pass, gradient): (&mut Option<SeededPass<'_, B>>, &Rows<B>)| {
        pass.as_mut().map(|pass| pass.run(|pass| pass.update(&mut |_| gradient.clone())))
    };
    passes.iter_mut().zip(gradients).map(update).collect()
}

/// The forward passes of all networks in a generation, ready to be run backward.
pub(super) struct Passes<'a, B: AutodiffBackend> {
    setup: &'a Setup<B>,
    /// One pass for each group of members.
    members: Spread<'a, B>,
    /// Each discriminator's pass over the real samples, and its pass over the generated ones.
    on_real: Spread<'a, B>,
    on_fake: Spread<'a, B>,
    /// The generated samples: equally many of each member in turn.
    pub fake: Rows<B>,
    /// The logits of each discriminator in turn, for the real and then for the generated samples.
    logits: Vec<f32>,
    real_rows: usize,
    threads: Threads,
}

impl<'a, B: AutodiffBackend> Passes<'a, B> {
    /// Each member makes `rows_each` samples. The discriminators see these and the real ones with added noise of the
    /// deviation `instance_noise`.
    pub fn forward(
        setup: &'a Setup<B>,
        state: &'a State<B>,
        real: &Batch<B>,
        rows_each: usize,
        instance_noise: f64,
        rng: &mut Rng,
        threads: Threads,
    ) -> Result<Self> {
        let (device, width) = (setup.device(), setup.width());
        let fake_rows = state.members.size() * rows_each;
        let group_rows = fake_rows / state.members.groups.len();
        // The members are asked for the real batch's conditions.
        let conditions = real.repeated_conditions(fake_rows);
        let mut inputs = Vec::new();
        for (index, group) in state.members.groups.iter().enumerate() {
            let values = random::normal([group_rows, group.current.input_shape[0]], 1.0, rng, &device);
            let conditions = conditions.clone().map(|all| all.narrow(0, index * group_rows, group_rows));
            inputs.push((&group.current, Batch::<B> { values, conditions }.joined(), rng.random()));
        }
        let [noise_on_real, noise_on_fake] = [real.rows(), fake_rows]
            .map(|rows| (instance_noise > 0.0).then(|| random::normal([rows, width], instance_noise, rng, &device)));
        let seeds: Vec<[u64; 2]> = state.discriminators.iter().map(|_| rng.random()).collect();

        let discriminate = |input: Rows<B>, side: usize| -> Spread<'a, B> {
            let pass =
                |index: usize| SeededPass::new(&state.discriminators[index].network, input.clone(), seeds[index][side]);
            (0..seeds.len()).map(|index| is_here(setup, 2 * index + side).then(|| pass(index))).collect()
        };
        let generate = |(index, (network, input, seed)): (usize, (&'a Individual<B>, Rows<B>, u64))| {
            // A single stack goes to the second rank, since the first has a pass over the real samples meanwhile.
            is_here(setup, index + 1).then(|| SeededPass::new(network, input, seed))
        };
        let (mut on_real, mut members): (Spread<'a, B>, Spread<'a, B>) = threads.join(
            || discriminate(real.clone().disguised(noise_on_real, 1), 0),
            || inputs.into_iter().enumerate().map(generate).collect(),
        );
        let fake = host::join(gather_rows(setup, outputs(&mut members))?, [fake_rows, width]);
        let mut on_fake = discriminate(Batch::<B> { values: fake.clone(), conditions }.disguised(noise_on_fake, 1), 1);

        let in_turn = outputs(&mut on_real).into_iter().zip(outputs(&mut on_fake)).flat_map(<[_; 2]>::from);
        let logits = gather_rows(setup, in_turn.collect())?;
        let length = logits.iter().map(|logits| logits.shape().num_elements()).sum();
        let logits = compute::to_data(host::join(logits, [length])).convert::<f32>().into_vec();
        let logits = logits.expect("the logits have just been converted to f32");
        Ok(Self { setup, members, on_real, on_fake, fake, logits, real_rows: real.rows(), threads })
    }

    pub fn logits_are_finite(&self) -> bool {
        // Without an early exit, the loop is vectorised.
        self.logits.iter().fold(true, |all, logit| all & logit.is_finite())
    }

    /// The logits of each discriminator.
    pub fn logits(&self) -> impl Iterator<Item = Logits<'_>> {
        let per_discriminator = self.logits.len() / self.on_real.len();
        let columns = per_discriminator / (self.real_rows + self.fake.dims()[0]);
        self.logits.chunks(per_discriminator).map(move |logits| {
            let (real, fake) = logits.split_at(self.real_rows * columns);
            Logits { real, fake, columns }
        })
    }

    /// Sends the gradients by each discriminator's logits back through all networks.
    pub fn backward(self, gradients: Vec<LogitGradients>) -> Result<Updates<B>> {
        let Self { setup, mut members, mut on_real, mut on_fake, fake, real_rows, threads, .. } = self;
        let [fake_rows, width] = fake.dims();
        let upload = |values: Vec<f32>, rows: usize| -> Rows<B> {
            let dims = [rows, values.len() / rows];
            Tensor::from_data(TensorData::new(values, dims), (&setup.device(), setup.dtype()))
        };
        let [mut for_members, mut by_real, mut by_fake] = [(); 3].map(|()| Vec::new());
        for LogitGradients { generators, discriminator: [real, fake], .. } in gradients {
            for_members.push(upload(generators, fake_rows));
            by_real.push(upload(real, real_rows));
            by_fake.push(upload(fake, fake_rows));
        }

        let to_samples = |(pass, gradient): (&mut Option<SeededPass<'a, B>>, &Rows<B>)| {
            pass.as_mut().map(|pass| pass.run(|pass| pass.input_gradient(width, &mut |_| gradient.clone())))
        };
        let (by_samples, from_real) = threads.join(
            || on_fake.iter_mut().zip(&for_members).map(to_samples).collect(),
            || updates(&mut on_real, &by_real),
        );
        let by_samples = gather_rows(setup, by_samples)?.into_iter().reduce(Tensor::add);
        let by_samples = by_samples.expect("there is at least one discriminator");
        let rows = fake_rows / members.len();
        let of_group = |index: usize| host::cut(&by_samples, index * rows * width..(index + 1) * rows * width);
        let by_group: Vec<Rows<B>> =
            (0..members.len()).map(|index| host::reshape(of_group(index), [rows, width])).collect();
        let (of_members, from_fake) =
            threads.join(|| updates(&mut members, &by_group), || updates(&mut on_fake, &by_fake));

        let mut discriminators = gather_updates(setup, from_real)?;
        for (update, from_fake) in discriminators.iter_mut().zip(gather_updates(setup, from_fake)?) {
            accumulate(compute::select(setup.dtype()), &mut update.gradients, &from_fake.gradients);
        }
        Ok(Updates { members: gather_updates(setup, of_members)?, discriminators })
    }
}
