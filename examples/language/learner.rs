//! The two ways in which the transformer learns: whole, by a rule at its marks, or as segments on the ranks of a pipeline.

use std::path::Path;

use backburn::optim::{AdamWConfig, Optimizer};
use backburn::pc::{Cuts, MarkedPipeline, MarkedRule, MarkedRuleConfig, MarkedRun, Method, States};
use backburn::{DefaultBackend as B, Result, cluster::Cluster, data::TextBatch};
use burn::{module::AutodiffModule, prelude::*};

use crate::common::{Outcome, Parallelism};
use crate::model::{Transformer, cross_entropy};
use crate::{Notes, Settings};

type A = burn::backend::Autodiff<B>;

pub trait Learner {
    /// Learns from a batch, with this factor on the rates.
    fn step(&mut self, flags: &Settings, batch: TextBatch<A>, factor: f64) -> Result<()>;
    /// The loss of the last step.
    fn loss(&mut self) -> Result<f64>;
    fn logits(&mut self, tokens: Tensor<B, 2, Int>) -> Result<Tensor<B, 3>>;
    fn save(&mut self, path: &Path, notes: &Notes) -> Result<()>;
    /// Also gives the number of updates that the saved run has made.
    fn restore(&mut self, path: &Path, device: &Device<B>) -> Result<u64>;
}

/// A new model. The later ranks of a pipeline work for the first in here, and get none.
pub fn new(
    flags: &Settings,
    alphabet: usize,
    cluster: &Cluster,
    device: &Device<B>,
) -> Outcome<Option<Box<dyn Learner>>> {
    let [context, width, blocks] = [flags.context, flags.width, flags.blocks].map(|size| size.get());
    // Errors deep in a network are far smaller than Burn's own epsilon.
    let optimizer = AdamWConfig::new().with_beta_2(0.95).with_epsilon(1e-12).with_weight_decay(0.1).init();
    if flags.split == Parallelism::Layers {
        let segments = match (flags.cuts.clone().unwrap_or(Cuts::Count(1)), flags.method, flags.steps, &*flags.readout)
        {
            (Cuts::Count(cuts), Method::Primed, None | Some(0), "head") if cuts < blocks => cuts + 1,
            _ => Err(
                "a pipeline sends no error back, so it needs `primed` with no inference steps, the readout `head`, and fewer cuts than blocks",
            )?,
        };
        let build = |index: usize| {
            let blocks = (index + 1) * blocks / segments - index * blocks / segments;
            let mut segment = Transformer::<A>::new(alphabet, [context, width, blocks], 0, device);
            segment.embeddings.take_if(|_| index > 0);
            (segment, optimizer.clone())
        };
        let pipeline = MarkedPipeline::join(cluster, segments, flags.seed, device, build)?;
        return Ok(pipeline.map(|pipeline| Box::new(pipeline.with_bf16(flags.bf16)) as _));
    }
    if cluster.size() > 1 {
        return Err("`language` runs on several ranks only with --split layers".into());
    }
    let mut config = MarkedRuleConfig::new().with_method(flags.method).with_seed(flags.seed);
    config.inference = flags.steps.map(|steps| flags.method.inference(blocks).with_steps(steps));
    config = flags.cuts.clone().map_or(config, |cuts| config.with_cuts(cuts));
    let rule = config.with_inference_rate(flags.inference_rate).init()?;
    B::seed(device, flags.seed);
    let cuts = if let Some(Cuts::Count(cuts)) = flags.cuts { cuts.min(blocks) } else { blocks };
    let readouts = if flags.readout == "block" { cuts } else { 0 };
    let model = Transformer::new(alphabet, [context, width, blocks], readouts, device);
    crate::common::note(format_args!("{} parameters", model.num_params()));
    Ok(Some(Box::new(Whole { model, optimizer, rule, loss: f64::NAN })))
}

struct Whole<O> {
    model: Transformer<A>,
    optimizer: O,
    rule: MarkedRule<A>,
    loss: f64,
}

impl<O: Optimizer<Transformer<A>, A>> Learner for Whole<O> {
    fn step(&mut self, flags: &Settings, batch: TextBatch<A>, factor: f64) -> Result<()> {
        let (Self { model, optimizer, rule, .. }, rate) = (&mut *self, flags.learning_rate * factor);
        let forward = |model: &Transformer<A>, states: &mut States<A>| model.forward(batch.tokens.clone(), states);
        let loss = |logits| cross_entropy(logits, &batch.next);
        rule.set_rate_scale(factor)?;
        let loss = if flags.method == Method::Primed && flags.readout != "linear" {
            let step = match flags.readout.as_str() {
                "head" => rule.gradients_by_head(model, forward, Transformer::head, loss)?,
                _ => rule.gradients_by_readouts(model, forward, Transformer::readout, loss)?,
            };
            *model = optimizer.step(rate, model.clone(), step.gradients);
            step.loss
        } else {
            rule.step(model, optimizer, rate, forward, loss)?.loss
        };
        self.loss = loss.into_scalar().elem();
        Ok(())
    }

    fn loss(&mut self) -> Result<f64> {
        Ok(self.loss)
    }

    fn logits(&mut self, tokens: Tensor<B, 2, Int>) -> Result<Tensor<B, 3>> {
        Ok(self.model.valid().forward(tokens, &mut States::off()))
    }

    fn save(&mut self, path: &Path, notes: &Notes) -> Result<()> {
        self.rule.save(path, &self.model, &self.optimizer, notes)
    }

    fn restore(&mut self, path: &Path, device: &Device<B>) -> Result<u64> {
        let run = MarkedRun::open(path)?;
        self.model = run.load_model(self.model.clone(), device)?;
        self.optimizer = run.load_optimizer(self.optimizer.clone(), device)?;
        self.rule = run.rule(device)?;
        Ok(self.rule.steps_taken())
    }
}

impl<O: Optimizer<Transformer<A>, A>> Learner for MarkedPipeline<A, Transformer<A>, O> {
    fn step(&mut self, flags: &Settings, batch: TextBatch<A>, factor: f64) -> Result<()> {
        self.step(batch.tokens.into_data(), batch.next.into_data(), flags.learning_rate * factor)
    }

    fn loss(&mut self) -> Result<f64> {
        Ok(self.loss()?.unwrap_or(f64::NAN))
    }

    fn logits(&mut self, tokens: Tensor<B, 2, Int>) -> Result<Tensor<B, 3>> {
        Ok(Tensor::from_data(self.predict(tokens.to_data())?, &tokens.device()))
    }

    fn save(&mut self, path: &Path, notes: &Notes) -> Result<()> {
        self.save(path, notes)
    }

    fn restore(&mut self, path: &Path, _: &Device<B>) -> Result<u64> {
        self.restore(path).map(|()| self.steps_taken())
    }
}
