//! The passes of an E-GAN's discriminator: its logits, and its training step.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::mutation::mean_loss;
use crate::{
    compute::Threads,
    gan::{
        networks::{Individual, Inner, Optimizer, Prepared, Rows, Update, accumulate, norm},
        run::DiscriminatorState,
        terms::{Term, as_fake, as_real},
    },
};

/// The discriminator's logits for a batch, their mean loss, and the update that lowers it.
pub(super) struct Evaluation<B: AutodiffBackend> {
    pub logits: Rows<B>,
    loss: f64,
    pub update: Update<B>,
}

/// Runs the discriminator forward and backward, with the mean of `term` over its logits as the loss.
pub(super) fn evaluate<B: AutodiffBackend>(network: &Individual<B>, input: Rows<B>, term: Term) -> Evaluation<B> {
    let mut logits = None;
    let mut loss = f64::NAN;
    let update = Prepared::new(network, input).update(&mut |output| {
        let (value, gradient) = mean_loss(logits.insert(output.clone()), term);
        loss = value;
        gradient
    });
    Evaluation { logits: logits.expect("every backward pass asks for the gradient of its output"), loss, update }
}

/// The logits of equally large batches. One pass serves them all if their rows are independent.
pub(super) fn of_batches<B: AutodiffBackend>(
    discriminator: &DiscriminatorState<B>,
    batches: Vec<Rows<B>>,
) -> Vec<Rows<B>> {
    let (network, count) = (&discriminator.network, batches.len());
    if count > 1 && discriminator.rows_are_independent {
        Prepared::infer(network, Tensor::cat(batches, 0)).chunk(count, 0)
    } else {
        batches.into_iter().map(|batch| Prepared::new(network, batch).output()).collect()
    }
}

/// Takes one optimiser step on a real and a generated input, and returns the loss before the step. If the loss or its
/// gradient is not finite, nothing changes and the error says which.
pub(super) fn learn<B: AutodiffBackend>(
    discriminator: &mut DiscriminatorState<B>,
    [real, fake]: [Rows<B>; 2],
    (optimizer, rate_scale): (&Optimizer<Inner<B>>, f64),
    threads: Threads,
) -> Result<f64, String> {
    let network = &discriminator.network;
    let (on_real, mut on_fake) = if discriminator.rows_are_independent {
        threads.join(|| evaluate(network, real, as_real), || evaluate(network, fake, as_fake))
    } else {
        // The second pass starts from the running statistics that the first has left.
        let (on_real, mut next) = (evaluate(network, real, as_real), network.clone());
        next.keep_statistics(on_real.update.statistics.clone());
        (on_real, evaluate(&next, fake, as_fake))
    };
    let kernels = network.kernels();
    accumulate(kernels, &mut on_fake.update.gradients, &on_real.update.gradients);
    let loss = on_real.loss + on_fake.loss;
    let gradient_norm = norm(kernels, &on_fake.update.gradients);
    if !(loss + gradient_norm).is_finite() {
        return Err(format!("the discriminator's loss is {loss}, and the norm of its gradient is {gradient_norm}"));
    }
    discriminator.learn(optimizer, rate_scale, on_fake.update);
    Ok(loss)
}
