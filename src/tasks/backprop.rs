//! A task's fit by Burn's autodiff and optimisers, on the same network, batches and schedule as a local one.

use std::time::Instant;

use burn::{
    backend::Autodiff,
    module::{AutodiffModule, ModuleMapper, Param, ParamId},
    optim::{GradientsParams, Optimizer, SgdConfig, decay::WeightDecayConfig},
    prelude::*,
    tensor::activation::{log_sigmoid, log_softmax},
};

use super::{Interruption, monitor::Monitor};
use crate::{
    Error, OptimizerConfig, OptimizerKind, Result,
    batch::{DenseBreeder, Examples, Minibatch},
    nn::config::{Part, entries},
    optim::{AdamConfig, AdamWConfig},
    pc::{Epoch, FitConfig, KppcNetwork, KppcNetworkConfig, Metrics, NormKind, Output},
};

type Network<B> = KppcNetwork<Autodiff<B>>;
/// One of Burn's optimisers, as a function of the rate, the network and its gradients.
type Update<B> = Box<dyn FnMut(f64, Network<B>, GradientsParams) -> Network<B>>;

/// Refuses a network that autodiff through `forward` would not train as it is configured.
pub(super) fn check(network: &KppcNetworkConfig) -> Result<()> {
    let units = || network.layers.iter().flat_map(|layer| layer.units());
    let obstacles = [
        (units().any(|unit| unit.norm.is_some_and(|norm| norm.kind == NormKind::Batch)), "batch norm"),
        (units().any(|unit| unit.dropout > 0.0), "dropout"),
        (network.uses_autodiff(), "a wrapped module or a loss of your own"),
        (network.label_smoothing > 0.0, "label smoothing"),
    ];
    match obstacles.into_iter().find(|&(is_present, _)| is_present) {
        None => Ok(()),
        Some((_, obstacle)) => Err(Error::other(format!(
            "`backprop` differentiates the network's plain `forward`, so it cannot train one with {obstacle}. Choose the method `sweep`, which has backprop's gradient."
        ))),
    }
}

/// Trains, and returns the network of the last step or, under a patience, that of the best epoch.
pub(super) fn fit<B: Backend>(
    network: KppcNetwork<B>,
    (train, watched): (&Examples, &Examples),
    config: &FitConfig,
    optimizer: OptimizerConfig,
    monitor: &mut Monitor<'_, '_>,
) -> Result<KppcNetwork<B>> {
    let device = network.device();
    let breeder = DenseBreeder::new(config.batch_size)?
        .with_shuffle(config.seed)
        .with_augmentation(config.augmentation, config.seed);
    let per_epoch = breeder.batch_count(train.samples().count());
    let total_steps = per_epoch.saturating_mul(config.epochs);
    // This also checks that the network fits the data, where `forward` would panic.
    network.evaluate(watched)?;
    let mut learner = Learner::new(network, optimizer);
    let mut best = None;

    'epochs: for epoch in 0..config.epochs {
        let mut started = Instant::now();
        let mut loss_sum = Tensor::<B, 1>::zeros([1], &device);
        let mut samples = 0;
        for (done, batch) in (1usize..).zip(breeder.batches::<Autodiff<B>, _, _>(train, epoch, &device)?) {
            let batch = batch?;
            samples += batch.size();
            let rate = optimizer.rate * config.schedule.factor(monitor.history.steps, total_steps);
            let (stepped, batch_loss) = learner.step(batch, rate);
            learner = stepped;
            loss_sum = loss_sum + batch_loss;
            monitor.history.steps += 1;
            if done < per_epoch && !done.is_multiple_of(config.check_interval) {
                continue;
            }

            let loss = loss_sum.clone().into_scalar().elem::<f64>() / samples as f64;
            monitor.history.train_seconds += started.elapsed().as_secs_f64();
            if !loss.is_finite() {
                return Err(Error::Diverged {
                    step: monitor.history.steps as u64,
                    symptom: "the loss is no longer finite".into(),
                    advice: format!("lower the learning rate, which is {}", optimizer.rate),
                });
            }
            if done == per_epoch {
                let network = learner.network.valid();
                monitor.add_epoch(Epoch {
                    train: Metrics { loss, accuracy: None },
                    held_out: Some(network.evaluate(watched)?),
                    energies: Vec::new(),
                    train_seconds: monitor.history.train_seconds,
                });
                if monitor.history.kept_epoch == Some(epoch) {
                    best = Some(network);
                }
            }
            if !monitor.report(loss, done == per_epoch)? {
                break 'epochs;
            }
            started = Instant::now();
        }
    }
    if monitor.is_unfinished() {
        monitor.history.interruption = Some(Interruption { step: monitor.history.steps, saved_step: None });
    }
    Ok(best.unwrap_or_else(|| learner.network.valid()))
}

struct Learner<B: Backend> {
    network: Network<B>,
    /// `[1, d_target]`
    class_weights: Tensor<Autodiff<B>, 2>,
    /// The weights with their optimiser, and the biases and gains with theirs, which has no decay.
    groups: [(Vec<ParamId>, Update<B>); 2],
}

impl<B: Backend> Learner<B> {
    fn new(network: KppcNetwork<B>, optimizer: OptimizerConfig) -> Self {
        let config = network.config();
        let mut class_weights = config.class_weights.clone();
        class_weights.resize(config.d_target(), 1.0);
        let class_weights = Tensor::<Autodiff<B>, 1>::from_data(&class_weights[..], &network.device()).unsqueeze();

        let (mut weights, mut others) = (Vec::new(), Vec::new());
        for (entry, (identity, _)) in entries(config).iter().zip(network.parts()) {
            let group = if entry.part == Part::Weight { &mut weights } else { &mut others };
            group.push(identity.id);
        }
        let groups = [(weights, update::<B>(optimizer)), (others, update::<B>(optimizer.with_decay(0.0)))];
        Self { network: Network::<B>::from_inner(network).map(&mut RequireGradients), class_weights, groups }
    }

    /// Learns from one batch, and also returns the sum of its losses from before that.
    fn step(mut self, batch: Minibatch<Autodiff<B>, 2>, rate: f64) -> (Self, Tensor<B, 1>) {
        let rows = batch.size() as f64;
        let prediction = self.network.forward(batch.inputs);
        let weighted = batch.targets.clone() * self.class_weights.clone();
        let loss = match self.network.config().output {
            Output::CrossEntropy => -(log_softmax(prediction, 1) * weighted).sum(),
            Output::Squared => (prediction - batch.targets).square().sum() * 0.5,
            Output::Sigmoid => {
                (log_sigmoid(-prediction.clone()) * (batch.targets - 1.0) - log_sigmoid(prediction) * weighted).sum()
            }
        };
        let mut gradients = (loss.clone() / rows).backward();
        for (ids, update) in &mut self.groups {
            let group = GradientsParams::from_params::<Autodiff<B>, _>(&mut gradients, &self.network, ids);
            self.network = update(rate, self.network, group);
        }
        (self, loss.inner())
    }
}

fn update<B: Backend>(config: OptimizerConfig) -> Update<B> {
    fn boxed<B: Backend>(mut optimizer: impl Optimizer<Network<B>, Autodiff<B>> + 'static) -> Update<B> {
        Box::new(move |rate, network, gradients| optimizer.step(rate, network, gradients))
    }
    let (decay, epsilon) = (config.decay as f32, config.epsilon as f32);
    let penalty = (decay > 0.0).then(|| WeightDecayConfig::new(decay));
    match config.kind {
        OptimizerKind::Sgd => boxed(SgdConfig::new().with_weight_decay(penalty).init()),
        OptimizerKind::Adam => boxed(AdamConfig::new().with_epsilon(epsilon).with_weight_decay(penalty).init()),
        OptimizerKind::AdamW => boxed(AdamWConfig::new().with_epsilon(epsilon).with_weight_decay(decay).init()),
    }
}

struct RequireGradients;

impl<B: Backend> ModuleMapper<B> for RequireGradients {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        param.set_require_grad(true)
    }
}
