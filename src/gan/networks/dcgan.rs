//! A convolutional generator and discriminator, made of the native layers.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::roles::{ConditionalDiscriminator, ConditionalGenerator, Discriminator, Generator};
use crate::{
    Activation, Error, Result,
    nn::{
        config::{DirectFeedback, KppcNetworkConfig, NetworkBuilder, Output},
        model::KppcNetwork,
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
        /// The number of values in a condition. The generator takes them after its noise, and the discriminator as further
        /// channels of the image. Such networks go to [`Member::conditional`](crate::gan::Member::conditional) and
        /// `init_conditional`.
        pub d_condition: usize = 0,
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
        let first =
            NetworkBuilder::new(&[self.d_noise.saturating_add(self.d_condition)]).dense(size_of_shape(&smallest));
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
        let [channels, height, width] = self.image;
        let input = NetworkBuilder::new(&[channels.saturating_add(self.d_condition), height, width]);
        let builder = self.stages()?[1..].iter().enumerate().fold(input, halve);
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

    /// Turns rows of an image and its condition into those of an image with a constant channel for each value of that.
    fn with_condition_channels<B: Backend>(&self, rows: Tensor<B, 2>) -> Tensor<B, 2> {
        if self.d_condition == 0 {
            return rows;
        }
        let ([count, _], size) = (rows.dims(), size_of_shape(&self.image));
        let conditions = rows.clone().slice_dim(1, size..).unsqueeze_dim::<3>(2);
        let channels = conditions.expand([count, self.d_condition, size / self.image[0]]).flatten(1, 2);
        Tensor::cat(vec![rows.slice_dim(1, ..size), channels], 1)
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

impl<B: Backend> ConditionalGenerator<B, 4> for DcganGenerator<B> {
    fn generate_given(&self, noise: Tensor<B, 2>, conditions: Tensor<B, 2>) -> Tensor<B, 4> {
        self.generate(Tensor::cat(vec![noise, conditions], 1))
    }
}

impl<B: Backend> ConditionalDiscriminator<B, 4> for DcganDiscriminator<B> {
    fn discriminate_given(&self, samples: Tensor<B, 4>, conditions: Tensor<B, 2>) -> Tensor<B, 2> {
        self.network
            .forward(self.config.with_condition_channels(Tensor::cat(vec![samples.flatten(1, 3), conditions], 1)))
    }
}

/// All that it takes to build a DCGAN generator or discriminator again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::gan) struct DcganDesign {
    pub config: DcganConfig,
    /// The number of a discriminator's logits, or `None` for a generator.
    pub logits: Option<usize>,
}

impl DcganDesign {
    /// The number of values in a row of noise or of an image, with its condition.
    pub(super) fn input_width(&self) -> usize {
        let DcganConfig { image, d_noise, d_condition, .. } = self.config;
        d_condition + if self.logits.is_some() { size_of_shape(&image) } else { d_noise }
    }

    /// Such rows as the first layer takes them.
    pub(super) fn input<B: Backend>(&self, rows: Tensor<B, 2>) -> Tensor<B, 2> {
        if self.logits.is_some() { self.config.with_condition_channels(rows) } else { rows }
    }
}

impl<B: Backend> DcganGenerator<B> {
    pub(super) fn design(&self) -> (DcganDesign, &KppcNetworkConfig) {
        (DcganDesign { config: self.config.clone().with_seed(0), logits: None }, self.network.config())
    }
}

impl<B: Backend> DcganDiscriminator<B> {
    pub(super) fn design(&self) -> (DcganDesign, &KppcNetworkConfig) {
        let layers = self.network.config();
        (DcganDesign { config: self.config.clone().with_seed(0), logits: Some(layers.d_target()) }, layers)
    }
}
