//! How a network is laid out.

use burn::prelude::*;

use super::{
    DirectFeedback, KppcLayerConfig, NetworkBuilder, Objective, Output, OwnLoss, PrecisionConfig, ReverseConfig,
    Shortcut, UnitConfig, table,
};
use crate::{
    Activation, Error, Result,
    support::{
        config::config,
        error::{check_positive, check_size},
    },
};

/// About what a layer's description and plans take in training, however narrow it is.
pub(crate) const LAYER_BYTES: u64 = 14_000;

config! {
    /// Configuration of a [`KppcNetwork`](crate::pc::KppcNetwork).
    #[derive(Debug, PartialEq)]
    pub struct KppcNetworkConfig {
        /// The layers, from the input up.
        pub layers: Vec<KppcLayerConfig>,
    } defaults {
        /// The direct-feedback rule.
        pub direct: DirectFeedback = DirectFeedback::Primed,
        /// The output loss.
        pub output: Output = Output::CrossEntropy,
        /// A factor on each class's term of a sample's loss, or none. Under `Sigmoid` it is on the term of a present label.
        pub class_weights: Vec<f64> = Vec::new(),
        /// The share of each target that is spread evenly over the classes, or over a label's two values.
        pub label_smoothing: f64 = 0.0,
        /// Takes the place of the output loss, which still says what a target may be.
        pub loss: Option<OwnLoss> = None,
        /// Decides the first parameters, which are the same on every backend.
        pub seed: u64 = 0,
        /// A network or a batch that needs more bytes than this, or than [the machine has](crate::memory_limit), is refused
        /// before it is allocated.
        pub memory_limit: u64 = u64::MAX,
    }
}

impl KppcNetworkConfig {
    /// Dense layers between states of these widths, input first, with GELU on the hidden states.
    pub fn from_sizes(sizes: &[usize]) -> Self {
        let layers = sizes.windows(2).map(|pair| KppcLayerConfig::new(pair[0], pair[1]));
        Self::new(layers.collect()).with_activation(Activation::Gelu)
    }

    /// A residual network with `depth` hidden states of one width, GELU and no biases:
    /// `z₁ = x W`, then `z ← z + depth^−½ f(z) W`, then `f(z) W`, with every W from `N(0, 1 / d_input)`.
    pub fn residual(d_input: usize, width: usize, depth: usize, d_target: usize) -> Result<Self> {
        let mut config = Self::mu_pc(d_input, width, depth, d_target)?;
        for layer in &mut config.layers {
            layer.unit.deviation = Some((layer.d_input() as f64).powf(-0.5));
            layer.unit.scale = if layer.skip.is_some() { (depth as f64).powf(-0.5) } else { 1.0 };
        }
        Ok(config)
    }

    /// The same layers under μPC's scaling: W from `N(0, 1)`, and the factors `d_input^−½` on the first
    /// layer, `(width · depth)^−½` on the hidden ones and `1 / width` on the last. It needs far larger
    /// learning rates.
    pub fn mu_pc(d_input: usize, width: usize, depth: usize, d_target: usize) -> Result<Self> {
        check_positive("the depth", depth)?;
        let bytes = (depth as u64)
            .saturating_mul((width as u64).saturating_pow(2).saturating_mul(4).saturating_add(LAYER_BYTES));
        check_size(format_args!("a network of {depth} layers of {width}"), bytes, crate::memory_limit())?;
        let layer = |d_input: usize, d_output: usize, scale: f64| {
            KppcLayerConfig::new(d_input, d_output).with_bias(false).with_scale(scale).with_deviation(Some(1.0))
        };
        let mut layers = vec![layer(d_input, width, (d_input as f64).powf(-0.5))];
        layers.resize(depth, layer(width, width, (width as f64 * depth as f64).powf(-0.5)).with_skip(Some(1)));
        layers.push(layer(width, d_target, 1.0 / width as f64));
        Ok(Self::new(layers).with_activation(Activation::Gelu))
    }

    /// VGG-5 or VGG-9 with batch norm and GELU, for images of `[channels, height, width]`.
    ///
    /// VGG-5 has 3 × 3 convolutions of 1, 2, 4 and 4 times `width` channels, each with 2 × 2 max pooling, and a dense
    /// layer. VGG-9 follows each of those by one more, without pooling. The published networks have a width of 128.
    pub fn vgg(depth: usize, image: [usize; 3], width: usize, classes: usize) -> Result<Self> {
        if depth != 5 && depth != 9 {
            return Err(Error::invalid("the depth of a VGG", depth, "5 or 9"));
        }
        let stage = |network: NetworkBuilder, channels: usize| {
            let pooled = network.conv(channels, 3).batch_norm().max_pool(2);
            if depth == 9 { pooled.conv(channels, 3).batch_norm() } else { pooled }
        };
        let channels = [1, 2, 4, 4].map(|factor| width.saturating_mul(factor));
        channels.into_iter().fold(NetworkBuilder::new(&image), stage).dense(classes).build()
    }

    /// ResNet-18 or ResNet-34 for small images of `[channels, height, width]`, with batch norm and ReLU.
    ///
    /// A 3 × 3 convolution is followed by four stages of 1, 2, 4 and 8 times `width` channels, global average pooling and
    /// a dense layer. Each block of two convolutions is one layer. The published networks have a width of 64.
    pub fn resnet(depth: usize, image: [usize; 3], width: usize, classes: usize) -> Result<Self> {
        let stages = match depth {
            18 => [2; 4],
            34 => [3, 4, 6, 3],
            _ => return Err(Error::invalid("the depth of a ResNet", depth, "18 or 34")),
        };
        let mut network = NetworkBuilder::new(&image).conv(width, 3).batch_norm();
        for (stage, blocks) in stages.into_iter().enumerate() {
            for block in 0..blocks {
                let (channels, stride) =
                    (width.saturating_mul(1 << stage), if stage > 0 && block == 0 { 2 } else { 1 });
                network = network
                    .conv(channels, 3)
                    .stride(stride)
                    .batch_norm()
                    .conv(channels, 3)
                    .batch_norm()
                    .join()
                    .residual(1);
            }
        }
        Ok(network.global_average_pool().dense(classes).build()?.with_activation(Activation::Relu))
    }

    /// Sets the activation of every hidden state, also as reverse layers see it, and those inside blocks. The input keeps its own.
    pub fn with_activation(mut self, activation: Activation) -> Self {
        self.layers.iter_mut().skip(1).for_each(|layer| layer.unit.activation = activation);
        self.layers.iter_mut().flat_map(|layer| &mut layer.rest).for_each(|unit| unit.activation = activation);
        let hidden = self.layers.iter_mut().rev().skip(1);
        hidden.flat_map(|layer| &mut layer.reverse).for_each(|reverse| reverse.unit.activation = activation);
        self
    }

    /// Bidirectional predictive coding: every layer gets a dense [`reverse`](KppcLayerConfig::reverse), whose errors have this
    /// weight in the energy and which sees the state above through that state's activation. There is no direct feedback.
    pub fn bidirectional(mut self, weight: f64) -> Self {
        let above: Vec<Activation> = self.layers.iter().skip(1).map(|layer| layer.unit.activation).collect();
        for (layer, activation) in self.layers.iter_mut().zip(above.into_iter().chain([Activation::Linear])) {
            let unit = UnitConfig::new(layer.d_output(), layer.d_input()).with_activation(activation);
            layer.reverse = Some(ReverseConfig { unit, precision: Some(PrecisionConfig::new(vec![weight])) });
        }
        self.with_direct(DirectFeedback::None)
    }

    /// Each layer's shapes, its parameters without Ψ, and what it computes, as text for people to read.
    pub fn table(&self) -> String {
        table::table(self)
    }

    /// The widths of the states: the input's, the hidden ones and the target's.
    pub fn sizes(&self) -> Vec<usize> {
        let input = self.layers.first().map(|layer| layer.d_input());
        input.into_iter().chain(self.layers.iter().map(|layer| layer.d_output())).collect()
    }

    /// [`check_layout`](Self::check_layout), and that the layers can run on this backend.
    pub(crate) fn check<B: Backend>(&self) -> Result<()> {
        (0..).zip(&self.layers).try_for_each(|(index, layer)| layer.check::<B>(&format!("layer {index}")))?;
        self.check_layout()
    }

    pub(crate) fn check_layout(&self) -> Result<()> {
        self.check_layers().and_then(|()| self.objective().check(self.d_target()))?;
        if self.direct != DirectFeedback::None && self.layers.iter().any(KppcLayerConfig::extends_energy) {
            let requirement =
                "`none` in a network with precisions or reverse layers, which direct feedback would pass by";
            return Err(Error::invalid("the direct feedback", self.direct, requirement));
        }
        let is_weighed = self.layers.last().is_some_and(|last| last.precision.is_some());
        if is_weighed && (self.output != Output::Squared || self.loss.is_some()) {
            let requirement = "left out unless the output loss is `Output::Squared`: no other has a variance";
            return Err(Error::invalid("the precision of the last layer", "set", requirement));
        }
        Ok(())
    }

    pub(crate) fn objective(&self) -> Objective {
        let (class_weights, own) = (self.class_weights.clone(), self.loss.clone());
        Objective { output: self.output, class_weights, label_smoothing: self.label_smoothing, own }
    }

    /// Burn's autodiff can deadlock inside the thread pool.
    pub(crate) fn uses_autodiff(&self) -> bool {
        self.loss.is_some() || self.layers.iter().any(KppcLayerConfig::wraps_module)
    }

    /// Whether each layer is sound, and fits its neighbours.
    pub(crate) fn check_layers(&self) -> Result<()> {
        if self.layers.is_empty() {
            return Err(Error::invalid("the number of layers", 0, "at least 1, which takes two sizes"));
        }
        let with_shape = |width: usize, shape: Vec<usize>| {
            if shape.len() > 1 { format!("{width} as {shape:?}") } else { width.to_string() }
        };
        for (index, layer) in self.layers.iter().enumerate() {
            layer.check_layout(&format!("layer {index}"))?;
            let Some(skip) = layer.skip else { continue };
            let source = (index + 1).checked_sub(skip).map(|source| &self.layers[source]);
            let (whose, width, shape) = match &layer.shortcut {
                Shortcut::Projection(projection) => ("its projection's", projection.d_input, projection.input_shape()),
                _ => ("its output's", layer.d_output(), layer.output_shape()),
            };
            if source.is_none_or(|source| source.d_input() != width) {
                let state = |source: &KppcLayerConfig| {
                    format!("from a state of width {}", with_shape(source.d_input(), source.input_shape()))
                };
                return Err(Error::invalid(
                    format!("the skip of layer {index}"),
                    format!("{skip}, {}", source.map_or("below the input".into(), state)),
                    format!("from a state of {whose} width, {}", with_shape(width, shape)),
                ));
            }
        }
        for (index, pair) in self.layers.windows(2).enumerate() {
            if pair[0].d_output() != pair[1].d_input() {
                return Err(Error::invalid(
                    format!("the input width of layer {}", index + 1),
                    with_shape(pair[1].d_input(), pair[1].input_shape()),
                    format!(
                        "{}, the output width of layer {index}",
                        with_shape(pair[0].d_output(), pair[0].output_shape())
                    ),
                ));
            }
        }
        Ok(())
    }

    /// A skip between images of one size and different shapes would add unrelated pixels. A stored network is not
    /// held to this, since it has learned with whatever it adds.
    pub(crate) fn check_skipped_images(&self) -> Result<()> {
        // Sides of 1 do not change which value is which.
        let sides = |shape: &[usize]| shape.iter().copied().filter(|&side| side > 1).collect::<Vec<usize>>();
        for (index, layer) in self.layers.iter().enumerate() {
            let output = layer.output_shape();
            let Some(skip) = layer.skip.filter(|_| sides(&output).len() > 1) else { continue };
            // The state as the layer below made it, and as the layer above sees it.
            let source = index + 1 - skip;
            let made = source.checked_sub(1).map(|below| self.layers[below].output_shape());
            let mut shapes: Vec<Vec<usize>> = match &layer.shortcut {
                Shortcut::Projection(projection) => vec![projection.output_shape()],
                _ => made.into_iter().chain([self.layers[source].input_shape()]).collect(),
            };
            shapes.retain(|shape| sides(shape).len() > 1);
            if let Some(shape) = shapes.first().filter(|_| shapes.iter().all(|shape| sides(shape) != sides(&output))) {
                let requirement = format!("from a state of its output's shape, {output:?}");
                return Err(Error::invalid(
                    format!("the skip of layer {index}"),
                    format!("{skip}, from a state of shape {shape:?}"),
                    requirement,
                ));
            }
        }
        Ok(())
    }

    /// The most bytes that training may hold.
    pub(crate) fn allowed_memory(&self) -> u64 {
        self.memory_limit.min(crate::memory_limit())
    }

    pub(crate) fn d_input(&self) -> usize {
        self.layers.first().map_or(0, KppcLayerConfig::d_input)
    }

    pub(crate) fn d_target(&self) -> usize {
        self.layers.last().map_or(0, |layer| layer.d_output())
    }

    /// The shape of a layer's Ψ, if it has one.
    pub(crate) fn feedback_shape(&self, layer: usize) -> Option<[usize; 2]> {
        let present = self.direct != DirectFeedback::None && layer + 1 < self.layers.len();
        let grid = self.layers[layer].readout_grid().filter(|_| self.direct == DirectFeedback::Primed);
        present.then(|| [self.d_target(), grid.map_or(self.layers[layer].d_output(), |grid| grid.width())])
    }
}
