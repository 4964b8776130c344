//! Describing a network one layer a line.

use super::{KppcLayerConfig, KppcNetworkConfig, LayerKind, NormConfig, NormKind, Resize, Shortcut, UnitConfig};
use crate::{Activation, Error, Result, compute::Convolution, support::error::size_of_shape};

/// Builds a [`KppcNetworkConfig`], and works out each layer's input shape.
///
/// Some calls change the layer before them, and some the layer after them, in the order in which a layer computes.
/// The first mistake is reported by [`build`](Self::build).
///
/// ```
/// use backburn::pc::NetworkBuilder;
///
/// let network = NetworkBuilder::new(&[3, 32, 32])
///     .conv(16, 3).batch_norm().max_pool(2)
///     .conv(32, 3).stride(2).batch_norm().residual(1)
///     .global_average_pool().dropout(0.2).dense(10)
///     .build()?;
/// assert_eq!(network.sizes(), [3 * 32 * 32, 16 * 16 * 16, 32 * 8 * 8, 10]);
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct NetworkBuilder {
    layers: Vec<KppcLayerConfig>,
    /// Of each state.
    shapes: Vec<Vec<usize>>,
    /// For the next layer.
    resize: Option<Resize>,
    dropout: f64,
    mistake: Option<Error>,
}

/// Layers.
impl NetworkBuilder {
    /// For samples of this shape: `[width]`, `[height, width]` or `[channels, height, width]`.
    pub fn new(input: &[usize]) -> Self {
        Self { layers: Vec::new(), shapes: vec![input.to_vec()], resize: None, dropout: 0.0, mistake: None }
    }

    /// A dense layer.
    pub fn dense(self, width: usize) -> Self {
        let d_input = size_of_shape(&self.shape());
        self.push(KppcLayerConfig::new(d_input, width))
    }

    /// A convolution with a square kernel, a stride of 1, and a padding of half the kernel.
    pub fn conv(self, channels: usize, kernel_size: usize) -> Self {
        self.with_image("a convolution", |builder, image| {
            let convolution = Convolution::new(image, channels, kernel_size).with_padding(kernel_size / 2);
            builder.push(KppcLayerConfig::convolution(convolution))
        })
    }

    /// The same, transposed. With a kernel of 4, a stride of 2 and a padding of 1 it doubles an image's sides.
    pub fn conv_transposed(self, channels: usize, kernel_size: usize) -> Self {
        self.conv(channels, kernel_size).change_convolution("a transposition", |own| own.with_transposition(0))
    }

    /// The network, with GELU on the hidden states.
    pub fn build(self) -> Result<KppcNetworkConfig> {
        if self.resize.is_some() || self.dropout != 0.0 {
            return Err(Error::invalid("the end of the network", "pooling, upsampling or dropout", "a layer"));
        }
        let network = KppcNetworkConfig::new(self.layers).with_activation(Activation::Gelu);
        self.mistake.map_or(Ok(()), Err).and_then(|()| network.check_layers()).map(|()| network)
    }
}

/// What comes before the next layer.
impl NetworkBuilder {
    /// Sees the last state as another shape of the same size.
    pub fn reshape(mut self, shape: &[usize]) -> Self {
        let last = self.layers.len();
        if size_of_shape(shape) != size_of_shape(&self.shapes[last]) || self.resize.is_some() {
            let requirement = format!("of the size of its state, {:?}, and set before any resizing", self.shapes[last]);
            return self.fail(Error::invalid(format!("the shape for layer {last}"), format!("{shape:?}"), requirement));
        }
        self.shapes[last] = shape.to_vec();
        self
    }

    /// Keeps the mean of each channel.
    pub fn global_average_pool(self) -> Self {
        self.resized(|_| 1)
    }

    /// Repeats each pixel so many times along both sides.
    pub fn upsample(self, factor: usize) -> Self {
        self.resized(|side| side.saturating_mul(factor))
    }

    /// Drops each of the layer's inputs with this probability.
    pub fn dropout(self, probability: f64) -> Self {
        Self { dropout: probability, ..self }
    }
}

/// What changes the last layer.
impl NetworkBuilder {
    /// Sets its convolution's stride.
    pub fn stride(self, stride: usize) -> Self {
        self.change_convolution("a stride", |own| own.with_stride(stride))
    }

    /// Sets its convolution's padding.
    pub fn padding(self, padding: usize) -> Self {
        self.change_convolution("a padding", |own| own.with_padding(padding))
    }

    /// Dilates its convolution, and the padding that it has so far.
    pub fn dilation(self, dilation: usize) -> Self {
        let padding = |own: Convolution| own.window.padding[0].saturating_mul(dilation);
        self.change_convolution("a dilation", |own| own.with_dilation(dilation).with_padding(padding(own)))
    }

    /// Cuts its convolution into groups.
    pub fn groups(self, groups: usize) -> Self {
        self.change_convolution("groups", |own| own.with_groups(groups))
    }

    /// Gives it batch norm.
    pub fn batch_norm(self) -> Self {
        self.norm(NormKind::Batch)
    }

    /// Gives it a norm of any kind.
    pub fn norm(self, kind: NormKind) -> Self {
        self.change("a norm", |layer| {
            layer.last_unit_mut().norm = Some(NormConfig::new(kind));
            true
        })
    }

    /// Keeps the largest value of each square tile of this size.
    pub fn max_pool(self, size: usize) -> Self {
        self.change_convolution("pooling", |own| own.with_max_pool(size))
    }

    /// Keeps the mean of each square tile of this size.
    pub fn average_pool(self, size: usize) -> Self {
        self.change_convolution("pooling", |own| own.with_average_pool(size))
    }

    /// Makes it [part](KppcLayerConfig::then) of the layer before it, with no state between the two.
    pub fn join(mut self) -> Self {
        let (Some(second), Some(first)) = (self.layers.pop(), self.layers.pop()) else {
            return self.fail(Error::invalid("the number of layers to join", "less than 2", "2"));
        };
        self.shapes.remove(self.layers.len() + 1);
        self.layers.push(first.then(second));
        self
    }

    /// Adds the activation of an earlier state, where 1 is the layer's own input. If that has another shape, it is
    /// projected: by a 1 × 1 convolution or a dense layer, with the layer's own kind of norm.
    pub fn residual(self, skip: usize) -> Self {
        let target = self.shapes[self.layers.len()].clone();
        let source = self.layers.len().checked_sub(skip).map_or(target.clone(), |state| self.shapes[state].clone());
        self.change("a skip", |layer| {
            let projection = match (as_image(&source), as_image(&target)) {
                (Some(image), Some([channels, height, _])) => UnitConfig::convolution(
                    Convolution::new(image, channels, 1).with_stride(image[1].div_ceil(height.max(1))),
                ),
                _ => UnitConfig::new(size_of_shape(&source), layer.d_output()),
            };
            let projection = Shortcut::Projection(projection.with_norm(layer.last_unit().norm).into());
            (layer.skip, layer.shortcut) =
                (Some(skip), if source == target { Shortcut::Activation } else { projection });
            true
        })
    }
}

fn as_image(shape: &[usize]) -> Option<[usize; 3]> {
    match *shape {
        [height, width] => Some([1, height, width]),
        _ => shape.try_into().ok(),
    }
}

impl NetworkBuilder {
    /// What the next layer's map sees.
    fn shape(&self) -> Vec<usize> {
        self.resize.map_or_else(|| self.shapes[self.layers.len()].clone(), |resize| resize.output().into())
    }

    fn fail(self, mistake: Error) -> Self {
        Self { mistake: self.mistake.or(Some(mistake)), ..self }
    }

    fn with_image(self, user: &str, go_on: impl FnOnce(Self, [usize; 3]) -> Self) -> Self {
        let (what, shape) = (format!("the input of layer {}", self.layers.len()), self.shape());
        let requirement = format!("[channels, height, width] for {user}: see `reshape`");
        match as_image(&shape) {
            Some(image) => go_on(self, image),
            None => self.fail(Error::invalid(what, format!("{shape:?}"), requirement)),
        }
    }

    fn resized(self, side: impl Fn(usize) -> usize) -> Self {
        if self.resize.is_some() {
            let what = format!("the input of layer {}", self.layers.len());
            return self.fail(Error::invalid(what, "resized twice", "resized once at most"));
        }
        self.with_image("resizing", |builder, image| Self {
            resize: Some(Resize::new(image, [side(image[1]), side(image[2])])),
            ..builder
        })
    }

    fn push(mut self, mut layer: KppcLayerConfig) -> Self {
        layer.unit.d_input = size_of_shape(&self.shapes[self.layers.len()]);
        layer.unit.resize = self.resize.take();
        layer.unit.dropout = std::mem::take(&mut self.dropout);
        self.shapes.push(layer.output_shape());
        self.layers.push(layer);
        self
    }

    /// `change` says whether the layer can take it.
    fn change(mut self, what: &str, change: impl FnOnce(&mut KppcLayerConfig) -> bool) -> Self {
        let count = self.layers.len();
        if !self.layers.last_mut().is_some_and(change) {
            let found = count.checked_sub(1).map_or("the input".into(), |last| format!("layer {last}, which is dense"));
            return self.fail(Error::invalid(format!("what is given {what}"), found, "a layer that can have that"));
        }
        self.shapes[count] = self.layers[count - 1].output_shape();
        self
    }

    fn change_convolution(self, what: &str, change: impl FnOnce(Convolution) -> Convolution) -> Self {
        self.change(what, |layer| {
            let unit = layer.last_unit_mut();
            let LayerKind::Convolution(convolution) = &mut unit.kind else { return false };
            *convolution = change(*convolution);
            unit.d_output = convolution.widths()[1];
            true
        })
    }
}
