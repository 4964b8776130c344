//! The default readout of an image at a cut: a small network of native layers.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    callbacks::Score,
    flat::{Inner, Values},
    geometry::Layout,
};
use crate::{
    Error, Result,
    compute::{self, host},
    nn::{
        config::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, Output, tower},
        model::Backprop,
    },
};

/// A tower learns at this share of the feedback rate.
pub(super) const RATE_SHARE: f64 = 0.1;

/// The arguments of [`tower`].
#[derive(Clone, Copy, Debug)]
pub(super) struct TowerShape {
    /// Channels, height and width.
    pub state: [usize; 3],
    pub image_side: usize,
    pub width: usize,
    pub d_target: usize,
}

impl TowerShape {
    /// There is one for an image of a model whose one output has a row for each sample. The model's input is unknown,
    /// so its `first` state that is an image stands in for it.
    pub fn new(state: &Layout, first: &Layout, outputs: &[Vec<usize>]) -> Option<Self> {
        let [output] = outputs else { return None };
        let ([width, down, across], d_target) = (first.image()?, output.get(1).copied().unwrap_or(1));
        let shape = Self { state: state.image()?, image_side: down.max(across), width, d_target };
        (output.len() <= 2 && output[0] == state.shape()[0]).then_some(shape)
    }
}

pub(super) struct Tower {
    pub mark: usize,
    shape: TowerShape,
    backprop: Backprop,
    /// The values that its tensors start with, each as a matrix.
    pub first_values: Vec<TensorData>,
}

impl Tower {
    pub fn new<B: Backend>(mark: usize, shape: TowerShape, seed: u64, device: &B::Device) -> Result<Self> {
        let units = tower(shape.state, shape.image_side, shape.width, shape.d_target);
        let layer = units.into_iter().map(KppcLayerConfig::from).reduce(KppcLayerConfig::then);
        let config = KppcNetworkConfig::new(layer.into_iter().collect())
            .with_direct(DirectFeedback::None)
            .with_output(Output::Squared)
            .with_seed(seed.wrapping_add(mark as u64));
        let parts = config.init::<B>(device)?.parts();
        let first_values = parts.into_iter().map(|(_, value)| compute::to_data(value)).collect();
        Ok(Self { mark, shape, backprop: Backprop::new(&config), first_values })
    }

    /// The channels, height and width of the images that it takes.
    pub fn state(&self) -> [usize; 3] {
        self.shape.state
    }

    /// Brings a batch of images to the size that the tower was made for.
    pub fn fit<B: Backend>(&self, layout: &Layout, state: Tensor<B, 1>, outputs: &[usize]) -> Result<Tensor<B, 1>> {
        let TowerShape { state: [channels, sides @ ..], d_target, .. } = self.shape;
        if layout.image().is_none_or(|image| image[0] != channels) || outputs != [layout.shape()[0] * d_target] {
            return Err(Error::other(format!(
                "mark {} has the shape {:?} and the outputs have {outputs:?} values, but the rule's readout takes \
                 {channels} channels and gives {d_target} values a sample. Keep those sizes, or start a new rule",
                self.mark,
                layout.shape()
            )));
        }
        Ok(layout.resize(state, &sides))
    }

    /// Gives the score of its prediction, the error that this sends back to the images, and the gradient of each tensor.
    pub fn read<A: AutodiffBackend>(
        &self,
        values: Vec<Tensor<Inner<A>, 2>>,
        images: Values<A>,
        score: impl FnOnce(Values<A>) -> Score<A>,
    ) -> (Score<A>, Values<A>, Vec<Values<A>>) {
        let ([size], width) = (images.dims(), self.shape.state.iter().product::<usize>());
        let (rows, d_target) = (size / width, self.shape.d_target);
        let lifted = values.iter().cloned().map(host::detached).collect();
        let mut trace = self.backprop.forward(lifted, host::reshape(images, [rows, width]));
        let score = score(host::reshape(trace.output(), [rows * d_target]));
        let error = host::reshape(score.errors[0].clone(), [rows, d_target]);
        let carried = host::reshape(trace.input_gradient(error.clone()), [size]);
        let found = trace.value_gradients(error * score.factor());
        // A tower never runs outside training, so its running statistics stay as they began.
        let gradients = found.into_iter().zip(values).map(|(gradient, value)| {
            let gradient = gradient.peek().cloned().unwrap_or_else(|| host::detached(value.zeros_like()));
            host::reshape(gradient, [value.shape().num_elements()])
        });
        (score, carried, gradients.collect())
    }
}

impl std::fmt::Debug for Tower {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:?} at mark {}", self.shape, self.mark)
    }
}
