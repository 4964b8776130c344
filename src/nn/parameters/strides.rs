//! Refusing the convolutions that Burn 0.21 gets wrong on a GPU.

use burn::prelude::*;

use crate::{Error, Result, compute};

/// An error if the module runs on a GPU, and holds one of Burn's convolutions whose window is shorter than its stride. Such
/// a convolution would pass no gradient to its input, and its transpose would give only zeros.
pub(crate) fn check_strides<B: Backend>(module: &impl Module<B>) -> Result<()> {
    if !module.devices().iter().any(compute::is_gpu::<B>) {
        return Ok(());
    }
    // A visitor sees only parameters, so the strides are read from what `Debug` prints.
    let Some([stride, window]) = short_window(&format!("{module:?}")) else { return Ok(()) };
    Err(Error::other(format!(
        "The model has a convolution with the stride {stride:?} and a window of only {window:?}, whose input gradient Burn 0.21 \
         gets wrong on a GPU. For a window of 1, take the steps first, as in `x.slice(s![.., .., ..;2, ..;2])`, and give the \
         convolution a stride of 1: that computes the same."
    )))
}

/// The stride and the dilated window of the first such convolution.
fn short_window(printed: &str) -> Option<[Vec<usize>; 2]> {
    let numbers = |text: &str| -> Option<Vec<usize>> {
        text.trim_matches(['[', ']']).split(", ").map(|number| number.parse().ok()).collect()
    };
    printed.split(" stride: ").skip(1).find_map(|fields| {
        let (stride, rest) = fields.split_once(", kernel_size: ")?;
        let (kernel, rest) = rest.split_once(", dilation: ")?;
        let (dilation, _) = rest.split_once(", groups: ")?;
        let window =
            Vec::from_iter(numbers(kernel)?.iter().zip(numbers(dilation)?).map(|(size, dilation)| size * dilation));
        let stride = numbers(stride)?;
        window.iter().zip(&stride).any(|(window, stride)| window < stride).then_some([stride, window])
    })
}

#[test]
fn only_convolutions_with_a_short_window_are_found() {
    use burn::nn::{conv::*, pool::MaxPool2dConfig};
    type B = crate::DefaultBackend;
    let device = Default::default();
    let conv = |size: usize, dilation: usize| {
        Conv2dConfig::new([1, 1], [3, size]).with_stride([1, 2]).with_dilation([1, dilation]).init::<B>(&device)
    };
    let pool = MaxPool2dConfig::new([1, 1]).with_strides([2, 2]).init();
    assert_eq!(short_window(&format!("{:?}", (&pool, conv(2, 1), conv(1, 2)))), None);
    assert_eq!(short_window(&format!("{:?}", (&pool, conv(3, 1), conv(1, 1)))), Some([vec![1, 2], vec![3, 1]]));
    let line = Conv1dConfig::new(1, 1, 2).with_stride(3).init::<B>(&device);
    assert_eq!(short_window(&format!("{line:?}")), Some([vec![3], vec![2]]));
    let transposed = ConvTranspose2dConfig::new([1, 1], [1, 1]).with_stride([2, 2]).init::<B>(&device);
    assert!(short_window(&format!("{transposed:?}")).is_some());
}
