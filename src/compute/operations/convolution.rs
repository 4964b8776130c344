//! The geometry of a convolution.

use serde::{Deserialize, Serialize};

use super::pooling::{PoolShape, Pooling, Window};
use crate::{
    Error, Result,
    support::error::{check_positive, size_of_shape},
};

/// A two-dimensional convolution, and the pooling after it.
///
/// ```
/// use backburn::pc::Convolution;
///
/// let convolution = Convolution::new([1, 28, 28], 16, 3).with_padding(1).with_max_pool(2);
/// assert_eq!(convolution.output(), [16, 14, 14]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Convolution {
    /// `[channels, height, width]` of one sample.
    pub input: [usize; 3],
    /// The output's channels.
    pub channels: usize,
    /// The kernel's window.
    pub window: Window,
    /// The pooling, if any.
    pub pooling: Option<Pooling>,
    /// How far apart the kernel's cells lie.
    #[serde(default = "undilated")]
    pub dilation: [usize; 2],
    /// The channels on both sides are split into this many groups, and each output group sees only its input group.
    #[serde(default = "ungrouped")]
    pub groups: usize,
    /// Whether it is the transpose of a convolution, which makes an image larger by its stride.
    #[serde(default)]
    pub transposed: bool,
    /// The lines that a transposed convolution adds below and to the right.
    #[serde(default)]
    pub output_padding: [usize; 2],
}

fn undilated() -> [usize; 2] {
    [1; 2]
}

fn ungrouped() -> usize {
    1
}

impl Convolution {
    /// A square kernel with a stride of 1, no padding and no pooling.
    pub fn new(input: [usize; 3], channels: usize, kernel_size: usize) -> Self {
        Self {
            input,
            channels,
            window: Window::new([kernel_size; 2], [1; 2], [0; 2]),
            pooling: None,
            dilation: undilated(),
            groups: ungrouped(),
            transposed: false,
            output_padding: [0; 2],
        }
    }

    /// The same as a transposed convolution, with this [`output_padding`](Self::output_padding) along both sides.
    pub fn with_transposition(self, output_padding: usize) -> Self {
        Self { transposed: true, output_padding: [output_padding; 2], ..self }
    }

    /// Sets the dilation along both sides.
    pub fn with_dilation(self, dilation: usize) -> Self {
        Self { dilation: [dilation; 2], ..self }
    }

    /// Sets the number of groups.
    pub fn with_groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Sets the stride along both sides.
    pub fn with_stride(self, stride: usize) -> Self {
        Self { window: Window { stride: [stride; 2], ..self.window }, ..self }
    }

    /// Sets the padding along both sides.
    pub fn with_padding(self, padding: usize) -> Self {
        Self { window: Window { padding: [padding; 2], ..self.window }, ..self }
    }

    /// Keeps the largest value of each square tile of this size.
    pub fn with_max_pool(self, size: usize) -> Self {
        Self { pooling: Some(Pooling::Max(Window::new([size; 2], [size; 2], [0; 2]))), ..self }
    }

    /// Keeps the mean of each square tile of this size.
    pub fn with_average_pool(self, size: usize) -> Self {
        Self { pooling: Some(Pooling::Average(Window::new([size; 2], [size; 2], [0; 2]))), ..self }
    }

    /// `[channels, height, width]` after pooling.
    pub fn output(&self) -> [usize; 3] {
        let [height, width] = self.pooling.map_or(self.unpooled(), |pooling| pooling.window().places(self.unpooled()));
        [self.channels, height, width]
    }

    /// The input's height and width.
    pub(crate) fn image(&self) -> [usize; 2] {
        [self.input[1], self.input[2]]
    }

    /// The window that the dilated kernel spans.
    fn dilated_window(&self) -> Window {
        let side = |axis: usize| self.window.size[axis].saturating_sub(1).saturating_mul(self.dilation[axis]);
        Window { size: [0, 1].map(|axis| side(axis).saturating_add(self.window.size[axis].min(1))), ..self.window }
    }

    /// The height and width before pooling.
    pub(crate) fn unpooled(&self) -> [usize; 2] {
        let Window { size, stride, padding } = self.dilated_window();
        let spread = |axis: usize| {
            let last = self.image()[axis].saturating_sub(1).saturating_mul(stride[axis]);
            let end = last.saturating_add(size[axis]).saturating_add(self.output_padding[axis]);
            end.saturating_sub(padding[axis].saturating_mul(2))
        };
        if self.transposed { [0, 1].map(spread) } else { self.dilated_window().places(self.image()) }
    }

    /// The plain convolution with the same weights. It has no pooling, and if `self` is transposed, its input and its
    /// output are exchanged.
    pub(crate) fn bare(&self) -> Self {
        let [height, width] = self.unpooled();
        let (input, channels) =
            if self.transposed { ([self.channels, height, width], self.input[0]) } else { (self.input, self.channels) };
        Self { input, channels, pooling: None, transposed: false, output_padding: [0; 2], ..*self }
    }

    pub(crate) fn pooled(&self) -> Option<PoolShape> {
        self.pooling.map(|pooling| PoolShape { channels: self.channels, image: self.unpooled(), pooling })
    }

    /// How many input values one output value of a [bare](Self::bare) convolution is computed from.
    pub(crate) fn patch(&self) -> usize {
        (self.input[0] / self.groups.max(1)).saturating_mul(self.window.area())
    }

    /// Whether a [bare](Self::bare) convolution is one dense map for each of several groups: its image is a single pixel.
    pub(crate) fn is_grouped_product(&self) -> bool {
        self.groups > 1
            && [self.image(), self.window.size, self.unpooled()] == [[1; 2]; 3]
            && self.window.padding == [0; 2]
    }

    /// Whether a [bare](Self::bare) convolution has several channels, and a filter of its own for each.
    pub(crate) fn is_depthwise(&self) -> bool {
        self.groups > 1 && [self.input[0], self.channels] == [self.groups; 2]
    }

    /// The values in a sample of the input and in one of the output.
    pub(crate) fn widths(&self) -> [usize; 2] {
        [self.input, self.output()].map(|shape| size_of_shape(&shape))
    }

    /// Checks the geometry. `owner` names the layer in the error.
    pub(crate) fn check(&self, owner: &str) -> Result<()> {
        check_positive(format_args!("the dilation of {owner}"), self.dilation[0].min(self.dilation[1]))?;
        if self.groups == 0 || [self.input[0], self.channels].iter().any(|channels| channels % self.groups != 0) {
            let requirement = format!("a divisor of both its channels, {} and {}", self.input[0], self.channels);
            return Err(Error::invalid(format!("the number of groups of {owner}"), self.groups, requirement));
        }
        let limit = if self.transposed { self.window.stride } else { [1; 2] };
        if (0..2).any(|axis| self.output_padding[axis] >= limit[axis].max(1)) {
            let (what, found) = (format!("the output padding of {owner}"), format!("{:?}", self.output_padding));
            return Err(Error::invalid(what, found, format!("less than {limit:?}")));
        }
        self.dilated_window().check(&format!("the kernel of {owner}"), self.bare().image())?;
        let pool = |pooling: Pooling| pooling.window().check(&format!("the pooling of {owner}"), self.unpooled());
        self.pooling.map_or(Ok(()), pool)
    }
}
