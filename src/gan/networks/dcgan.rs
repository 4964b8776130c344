//! A convolutional generator and discriminator, made of the native layers.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::roles::{Discriminator, Generator};
use crate::{
    Activation, Error, Result,
    nn::{
        config::{DirectFeedback, NetworkBuilder, Output},
        model::{Backprop, KppcNetwork},
        parameters::unflatten,
    },
    support::{
        config::config,
        error::{check_positive, size_of_shape},
    },
};

/// Images are halved for as long as their sides stay at least this long.
const SMALLEST_SIDE: usize = 4;
/// The deviation of the initial weights.
const DEVIATION: f64 = 0.02;

config! {
    /// Configuration of a DCGAN (Radford, Metz and Chintala, 2016): kernels of 4 at a stride of 2, and batch norm.
    #[derive(Debug, PartialEq)]
    pub struct DcganConfig {
        /// `[channels, height, width]`. Both sides must be even, and at least 8.
        pub image: [usize; 3],
    } defaults {
        /// The number of channels in the layer next to the image. It doubles with each halving of the sides.
        pub width: usize = 32,
        /// The number of noise values for each sample.
        pub d_noise: usize = 32,
        /// Decides the first parameters.
        pub seed: u64 = 0,
    }
}

impl DcganConfig {
    /// A generator of images with values from −1 to 1.
    pub fn generator<B: Backend>(&self, device: &B::Device) -> Result<DcganGenerator<B>> {
        check_positive("`d_noise`", self.d_noise)?;
        let stages = self.stages()?;
        let smallest = stages[stages.len() - 1];
        let first = NetworkBuilder::new(&[self.d_noise]).dense(size_of_shape(&smallest));
        let double = |(builder, input): (NetworkBuilder, [usize; 3]), &output: &[usize; 3]| {
            (builder.batch_norm().reshape(&input).conv_transposed(output[0], 4).stride(2).padding(1), output)
        };
        let (builder, _) = stages.iter().rev().skip(1).fold((first, smallest), double);
        Ok(DcganGenerator { network: self.network(builder, Activation::Relu, device)?, config: self.clone() })
    }

    /// A discriminator with so many logits: 1, and for a [`Coevolution`](crate::gan::Coevolution) one more for each member.
    pub fn discriminator<B: Backend>(&self, logits: usize, device: &B::Device) -> Result<DcganDiscriminator<B>> {
        let halve = |builder: NetworkBuilder, (index, output): (usize, &[usize; 3])| {
            let builder = builder.conv(output[0], 4).stride(2).padding(1);
            if index > 0 { builder.batch_norm() } else { builder }
        };
        let builder = self.stages()?[1..].iter().enumerate().fold(NetworkBuilder::new(&self.image), halve);
        let network = self.network(builder.dense(logits), Activation::LeakyRelu, device)?;
        Ok(DcganDiscriminator { network, config: self.clone() })
    }

    /// The shape of the image and of each feature map, from the largest to the smallest.
    fn stages(&self) -> Result<Vec<[usize; 3]>> {
        check_positive("the width", self.width)?;
        let halves = |side: usize| side.is_multiple_of(2) && side >= 2 * SMALLEST_SIDE;
        let [_, mut height, mut width] = self.image;
        let mut channels = self.width;
        let mut stages = vec![self.image];
        while halves(height) && halves(width) {
            (height, width) = (height / 2, width / 2);
            stages.push([channels, height, width]);
            channels = channels.saturating_mul(2);
        }
        if stages.len() == 1 {
            return Err(Error::invalid("the image's size", format!("{height} × {width}"), "even and at least 8 × 8"));
        }
        Ok(stages)
    }

    fn network<B: Backend>(
        &self,
        builder: NetworkBuilder,
        f: Activation,
        device: &B::Device,
    ) -> Result<KppcNetwork<B>> {
        let mut config = builder.build()?.with_activation(f).with_seed(self.seed);
        for layer in &mut config.layers {
            layer.unit.deviation = Some(DEVIATION);
        }
        config.with_direct(DirectFeedback::None).with_output(Output::Squared).init(device)
    }
}

/// The generator of a [`DcganConfig`]. Evolution trains it on the tuned kernels. Called directly, its batch norms use their running statistics.
#[derive(Module, Debug)]
pub struct DcganGenerator<B: Backend> {
    network: KppcNetwork<B>,
    #[module(skip)]
    config: DcganConfig,
}

/// The discriminator of a [`DcganConfig`].
#[derive(Module, Debug)]
pub struct DcganDiscriminator<B: Backend> {
    network: KppcNetwork<B>,
    #[module(skip)]
    config: DcganConfig,
}

impl<B: Backend> Generator<B, 4> for DcganGenerator<B> {
    fn d_noise(&self) -> usize {
        self.config.d_noise
    }

    fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, 4> {
        unflatten(self.network.forward(noise).tanh(), &self.config.image)
    }
}

impl<B: Backend> Discriminator<B, 4> for DcganDiscriminator<B> {
    fn discriminate(&self, samples: Tensor<B, 4>) -> Tensor<B, 2> {
        self.network.forward(samples.flatten(1, 3))
    }
}

/// All that it takes to build a DCGAN generator or discriminator again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Design {
    pub config: DcganConfig,
    /// The number of a discriminator's logits, or `None` for a generator.
    pub logits: Option<usize>,
}

/// What evolution needs to run a DCGAN's network on the tuned kernels.
pub(in crate::gan) struct Planned {
    pub(super) design: Design,
    pub(super) backprop: Backprop,
    pub(super) input_width: usize,
    /// The activation that follows the last layer.
    pub(super) last: Activation,
}

impl Planned {
    fn new<B: Backend>(network: &KppcNetwork<B>, config: &DcganConfig, logits: Option<usize>) -> Self {
        Self {
            design: Design { config: config.clone().with_seed(0), logits },
            backprop: Backprop::new(network.config()),
            input_width: network.config().sizes()[0],
            last: if logits.is_some() { Activation::Linear } else { Activation::Tanh },
        }
    }
}

impl<B: Backend> DcganGenerator<B> {
    pub(super) fn planned(&self) -> Planned {
        Planned::new(&self.network, &self.config, None)
    }
}

impl<B: Backend> DcganDiscriminator<B> {
    pub(super) fn planned(&self) -> Planned {
        Planned::new(&self.network, &self.config, self.network.config().sizes().pop())
    }
}
