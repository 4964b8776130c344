//! Splitting a network's layers over the ranks of a cluster.

use std::{path::Path, sync::Arc};

use burn::prelude::*;

use super::{Trainer, engine::Engine, saving, stage::Stages, trainer::Rule, upper::Upper};
use crate::{
    Error, Result,
    checkpoint::{DataInfo, check_same},
    cluster::{Cluster, Leader},
    nn::config::KppcNetworkConfig,
};

/// The ranks of a cluster as a pipeline that only goes forward. Each rank holds and trains a few consecutive segments,
/// and hands their output to the next. No error comes back, so no rank waits for a later one.
///
/// Only the first rank runs your program, with its data and its files. The result is exactly that of one process with
/// the same cuts and no inference steps.
///
/// ```
/// use backburn::{DefaultBackend as B, cluster::Cluster, pc::Pipeline, tasks::ClassifierConfig};
///
/// let (cluster, device) = (Cluster::join()?, backburn::default_device()?);
/// if let Some(pipeline) = Pipeline::join::<B>(&cluster, &device)? {
///     let config = ClassifierConfig::new().with_epochs(1).with_pipeline(pipeline);
///     println!("{}", config.fit::<B>(&backburn::data::digits(), &device)?.score_held_out()?);
/// }
/// cluster.finish();
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone)]
pub struct Pipeline {
    leader: Arc<Leader>,
    sends_bf16: bool,
}

impl Pipeline {
    /// All ranks call this. The first gets the pipeline at once. The others work for it until it and all its trainers
    /// and models are dropped, or the first rank finishes the cluster, and then get `None`.
    #[inline(never)]
    pub fn join<B: Backend>(cluster: &Cluster, device: &B::Device) -> Result<Option<Self>> {
        let mut stages = Stages::<B>::new(cluster, device);
        let leader = cluster.lead_or_serve(&mut |request| stages.handle(request))?;
        Ok(leader.map(|leader| Self { leader: leader.into(), sends_bf16: false }))
    }

    /// Lets the states travel as bf16 in training, which halves the traffic. The result then differs from that of one
    /// process by their rounding.
    pub fn with_bf16(self, sends_bf16: bool) -> Self {
        Self { sends_bf16, ..self }
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.leader.size()
    }

    /// A trainer for a new network, of which each rank creates [its layers](KppcNetworkConfig::layers_of_ranks). It has
    /// the recommended rates, and no inference steps.
    ///
    /// It fits, resumes, evaluates, saves and exports without any rank holding all layers. Its
    /// [`network`](Trainer::network) gathers them here. It takes no single steps, and has no phases.
    #[inline(never)]
    pub fn trainer<B: Backend>(&self, network: &KppcNetworkConfig, device: &B::Device) -> Result<Trainer<B>> {
        if network.uses_autodiff() {
            return Err(Error::other(
                "A `Pipeline` cannot send the code of wrapped modules or of your own loss to its ranks. \
                 Train such a model as a `MarkedPipeline`.",
            ));
        }
        let held = network.layers_of_ranks(self.size())?.swap_remove(0);
        let mut trainer = Trainer::on(Engine::of_layers(network, held, device)?);
        if self.size() > 1 {
            trainer.upper = Some(Upper::build(self.leader.clone(), self.sends_bf16, network)?);
        }
        trainer.set_inference(trainer.inference().with_steps(0))?;
        Ok(trainer)
    }

    /// Like [`Trainer::load`], but hands each layer to its rank as it is read. The run may have been saved by any number
    /// of ranks, or by one process.
    #[inline(never)]
    pub fn load<B: Backend>(&self, path: impl AsRef<Path>, device: &B::Device) -> Result<(Trainer<B>, DataInfo)> {
        saving::load_by_layers(path.as_ref(), &|network| self.trainer(network, device))
    }
}

impl<B: Backend> Trainer<B> {
    /// Loads a run into this trainer, which must have the same layers. The trainer keeps the code of its wrapped
    /// modules, its cluster or pipeline, and any rule of your own. After an error it is unchanged.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<DataInfo> {
        let (mut loaded, data) = match &self.upper {
            Some(upper) => {
                let pipeline = Pipeline { leader: upper.leader.clone(), sends_bf16: upper.sends_bf16 };
                saving::load_by_layers(path.as_ref(), &|saved| {
                    check_same("layers", &saved.layers, &self.network_config().clone().with_cuts_of(saved).layers)?;
                    pipeline.trainer(saved, self.home().0)
                })?
            }
            None => saving::load(path.as_ref(), Some(self), self.home().0)?,
        };
        loaded.set_cluster(self.engine.cluster().clone());
        loaded.wavefront = self.wavefront;
        if let Rule::Custom(_) = self.rule {
            loaded.rule = self.rule.clone();
        }
        *self = loaded;
        Ok(data)
    }
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Pipeline").field("size", &self.size()).field("sends_bf16", &self.sends_bf16).finish()
    }
}
