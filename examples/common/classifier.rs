//! A judge of generated samples.

use backburn::{
    DefaultBackend as B, Result,
    batch::{Samples, Standardizer},
    data::Split,
    pc::{FitConfig, KppcNetwork, KppcNetworkConfig, Trainer},
};
use burn::tensor::{Tensor, activation::gelu};

use super::chosen_device;

/// A dense network that has learned the real data's classes. It is the same for every seed, unless the data is.
pub struct Classifier {
    network: KppcNetwork<B>,
    standardizer: Standardizer,
}

impl Classifier {
    pub fn new(data: &Split) -> Result<Self> {
        let mut data = data.clone();
        let (standardizer, sizes) = (data.standardize()?, [data.train.d_input(), 128, 64, data.train.d_target()]);
        let mut trainer = Trainer::new(KppcNetworkConfig::from_sizes(&sizes).init::<B>(&chosen_device()?)?)?;
        let epochs = (300_000 / data.train.samples().count()).clamp(2, 20);
        trainer.fit(&data.train, None, &FitConfig::new().with_epochs(epochs), |_| Ok(()))?;
        Ok(Self { network: trainer.network(), standardizer })
    }

    fn input(&self, samples: &Samples) -> Result<Tensor<B, 2>> {
        Ok(samples.clone().standardized(&self.standardizer)?.to_tensor(&chosen_device()?))
    }

    pub fn classes(&self, samples: &Samples) -> Result<Vec<usize>> {
        Ok(self
            .network
            .forward(self.input(samples)?)
            .argmax(1)
            .into_data()
            .iter::<i64>()
            .map(|class| class as usize)
            .collect())
    }

    /// Each class's share of the samples.
    pub fn shares(&self, samples: &Samples) -> Result<Vec<f64>> {
        let mut counts = vec![0.0; self.network.layers()[2].config().d_output()];
        self.classes(samples)?.into_iter().for_each(|class| counts[class] += 1.0);
        Ok(counts.into_iter().map(|count| count / samples.count() as f64).collect())
    }

    /// A row of its last hidden layer for each sample.
    pub fn features(&self, samples: &Samples) -> Result<Tensor<B, 2>> {
        Ok(gelu(self.network.layers()[..2].iter().fold(self.input(samples)?, |z, layer| layer.forward(z))))
    }
}
