//! A builder that describes a network with one line for each layer.

use super::{KppcLayerConfig, KppcNetworkConfig, LayerKind, NormConfig, NormKind, Resize, Shortcut, UnitConfig};
use crate::{
    Activation, Error, Result,
    compute::{Convolution, Pooling},
    support::error::size_of_shape,
};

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
    /// The shape of each state so far, the input's first.
    shapes: Vec<Vec<usize>>,
    /// The resizing that the next layer will apply to its input.
    resize: Option<Resize>,
    /// The dropout probability of the next layer.
    dropout: f64,
    /// The first mistake, which `build` returns.
    mistake: Option<Error>,
}

/// Adding layers.
impl NetworkBuilder {
    /// Starts a network for samples of this shape: `[width]`, `[height, width]` or `[channels, height, width]`.
    pub fn new(input: &[usize]) -> Self {
        Self { layers: Vec::new(), shapes: vec![input.to_vec()], resize: None, dropout: 0.0, mistake: None }
    }

    /// Adds a dense layer with `width` outputs.
    pub fn dense(self, width: usize) -> Self {
        let d_input = size_of_shape(&self.shape());
        self.push(KppcLayerConfig::new(d_input, width))
    }

    /// Adds a convolution with a square kernel, a stride of 1, and a padding of half the kernel.
    pub fn conv(self, channels: usize, kernel_size: usize) -> Self {
        self.with_image("a convolution", |builder, image| {
            let convolution = Convolution::new(image, channels, kernel_size).with_padding(kernel_size / 2);
            builder.push(KppcLayerConfig::convolution(convolution))
        })
    }

    /// Adds a transposed convolution. With a kernel of 4, a stride of 2 and a padding of 1 it doubles an image's sides.
    pub fn conv_transposed(self, channels: usize, kernel_size: usize) -> Self {
        self.conv(channels, kernel_size)
            .change_convolution("a transposition", |convolution| convolution.with_transposition(0))
    }

    /// Checks the layers and returns the network's configuration, with GELU on the hidden states.
    pub fn build(self) -> Result<KppcNetworkConfig> {
        if self.resize.is_some() || self.dropout != 0.0 {
            return Err(Error::invalid("the end of the network", "pooling, upsampling or dropout", "a layer"));
        }
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        let network = KppcNetworkConfig::new(self.layers).with_activation(Activation::Gelu);
        network.check_layers()?;
        Ok(network)
    }
}

/// Steps that apply to the input of the next layer.
impl NetworkBuilder {
    /// Gives the last state another shape with the same number of values.
    pub fn reshape(mut self, shape: &[usize]) -> Self {
        let last = self.layers.len();
        if size_of_shape(shape) != size_of_shape(&self.shapes[last]) || self.resize.is_some() {
            let requirement = format!("of the size of its state, {:?}, and set before any resizing", self.shapes[last]);
            return self.fail(Error::invalid(format!("the shape for layer {last}"), format!("{shape:?}"), requirement));
        }
        self.shapes[last] = shape.to_vec();
        self
    }

    /// Averages each channel over the whole image.
    pub fn global_average_pool(self) -> Self {
        self.resized(|_| 1)
    }

    /// Repeats each pixel `factor` times along both sides.
    pub fn upsample(self, factor: usize) -> Self {
        self.resized(|side| side.saturating_mul(factor))
    }

    /// Drops each input of the next layer with this probability, during training.
    pub fn dropout(self, probability: f64) -> Self {
        Self { dropout: probability, ..self }
    }
}

/// Changing the layer that was added last.
impl NetworkBuilder {
    /// Sets the stride of the last convolution.
    pub fn stride(self, stride: usize) -> Self {
        self.change_convolution("a stride", |convolution| convolution.with_stride(stride))
    }

    /// Sets the padding of the last convolution.
    pub fn padding(self, padding: usize) -> Self {
        self.change_convolution("a padding", |convolution| convolution.with_padding(padding))
    }

    /// Dilates the last convolution, and multiplies its present padding by the same factor.
    pub fn dilation(self, dilation: usize) -> Self {
        self.change_convolution("a dilation", |convolution| {
            let padding = convolution.window.padding[0].saturating_mul(dilation);
            convolution.with_dilation(dilation).with_padding(padding)
        })
    }

    /// Splits the channels of the last convolution into groups.
    pub fn groups(self, groups: usize) -> Self {
        self.change_convolution("groups", |convolution| convolution.with_groups(groups))
    }

    /// Adds batch norm to the last layer.
    pub fn batch_norm(self) -> Self {
        self.norm(NormKind::Batch)
    }

    /// Adds a norm of any kind to the last layer.
    pub fn norm(self, kind: NormKind) -> Self {
        self.change("a norm", |layer| {
            layer.last_unit_mut().norm = Some(NormConfig::new(kind));
            true
        })
    }

    /// Adds max pooling over squares of this size to the last convolution.
    pub fn max_pool(self, size: usize) -> Self {
        self.change_convolution("pooling", |convolution| convolution.with_max_pool(size))
    }

    /// Adds average pooling over squares of this size to the last convolution.
    pub fn average_pool(self, size: usize) -> Self {
        self.change_convolution("pooling", |convolution| convolution.with_average_pool(size))
    }

    /// Adds pooling over any window to the last convolution. The windows may overlap, and may have a padding.
    pub fn pool(self, pooling: Pooling) -> Self {
        self.change_convolution("pooling", |convolution| Convolution { pooling: Some(pooling), ..convolution })
    }

    /// Joins the last two layers into one [block](KppcLayerConfig::then), with no state between them.
    pub fn join(mut self) -> Self {
        let (Some(second), Some(first)) = (self.layers.pop(), self.layers.pop()) else {
            return self.fail(Error::invalid("the number of layers to join", "less than 2", "2"));
        };
        self.shapes.remove(self.layers.len() + 1);
        self.layers.push(first.then(second));
        self
    }

    /// Gives the last layer a skip connection, which adds the activation of an earlier state. With a `skip` of 1 that
    /// is the layer's input. A state of another shape is projected by a 1 × 1 convolution or a dense map, with the
    /// layer's kind of norm.
    pub fn residual(self, skip: usize) -> Self {
        let target = self.shapes[self.layers.len()].clone();
        let source = self.layers.len().checked_sub(skip).map_or(target.clone(), |state| self.shapes[state].clone());
        self.change("a skip", |layer| {
            let projection = match (as_image(&source), as_image(&target)) {
                (Some(source), Some(target)) => UnitConfig::convolution(projection(source, target)),
                _ => UnitConfig::new(size_of_shape(&source), layer.d_output()),
            };
            let projection = Shortcut::Projection(projection.with_norm(layer.last_unit().norm).into());
            layer.skip = Some(skip);
            layer.shortcut = if source == target { Shortcut::Activation } else { projection };
            true
        })
    }
}

/// The 1 × 1 convolution from one image to another. It has one stride for both sides wherever that fits.
fn projection(source: [usize; 3], target: [usize; 3]) -> Convolution {
    let strides = [1, 2].map(|axis| source[axis].div_ceil(target[axis].max(1)));
    let mut convolution = Convolution::new(source, target[0], 1).with_stride(strides[0]);
    if convolution.output() != target {
        convolution.window.stride = strides;
    }
    convolution
}

fn as_image(shape: &[usize]) -> Option<[usize; 3]> {
    match *shape {
        [height, width] => Some([1, height, width]),
        _ => shape.try_into().ok(),
    }
}

impl NetworkBuilder {
    /// The shape of the next layer's input, after any resizing.
    fn shape(&self) -> Vec<usize> {
        self.resize.map_or_else(|| self.shapes[self.layers.len()].clone(), |resize| resize.output().into())
    }

    /// Records a mistake, unless there was an earlier one.
    fn fail(self, mistake: Error) -> Self {
        Self { mistake: self.mistake.or(Some(mistake)), ..self }
    }

    /// Calls `go_on` with the next layer's input shape as an image. If it is none, the error names the `operation`.
    fn with_image(self, operation: &str, go_on: impl FnOnce(Self, [usize; 3]) -> Self) -> Self {
        let shape = self.shape();
        let what = format!("the input of layer {}", self.layers.len());
        let requirement = format!("[channels, height, width] for {operation}. Call `reshape` first");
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

    /// Applies `change` to the last layer. It returns false if that layer cannot have the option that `what` names.
    fn change(mut self, what: &str, change: impl FnOnce(&mut KppcLayerConfig) -> bool) -> Self {
        let count = self.layers.len();
        if !self.layers.last_mut().is_some_and(change) {
            let mistake = match count.checked_sub(1) {
                Some(last) => {
                    format!("Only a convolution can have {what}, but layer {last} is dense. Use `conv` there.")
                }
                None => format!("There is no layer yet that could have {what}. Add the layer first."),
            };
            return self.fail(Error::other(mistake));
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
