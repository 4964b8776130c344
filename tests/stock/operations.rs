//! The tuned backend's operations on seeded random shapes and layouts.

use burn::{
    prelude::*,
    tensor::{
        activation::{gelu, log_softmax, relu, sigmoid, softmax},
        backend::AutodiffBackend,
        module,
        ops::{ConvOptions, ConvTransposeOptions},
    },
};
use rand::{RngExt, rngs::Xoshiro256PlusPlus as Generator, seq::SliceRandom};

use crate::{common::*, same_on_both, turn, with_gradients};

/// A leaf, and how the tensor that an operation gets is cut out of it.
#[derive(Clone, Copy)]
struct Operand<const D: usize> {
    shape: [usize; D],
    order: [usize; D],
    margin: usize,
    flips: bool,
    seed: u64,
}

impl<const D: usize> Operand<D> {
    fn new(shape: [usize; D], random: &mut Generator) -> Self {
        let mut order = std::array::from_fn(|axis| axis);
        if random.random_bool(0.4) {
            order.shuffle(random);
        }
        let margin = usize::from(random.random_bool(0.3));
        Self { shape, order, margin, flips: random.random_bool(0.05), seed: random.random() }
    }

    /// The leaf, and a view of it that has the operand's shape.
    fn make<B: AutodiffBackend>(self) -> [Tensor<B, D>; 2] {
        let mut stored = [0; D];
        for (side, axis) in self.shape.into_iter().zip(self.order) {
            stored[axis] = side + self.margin;
        }
        let leaf = uniform::<B, D>(stored, self.seed).require_grad();
        let view = leaf.clone().permute(self.order).slice(self.shape.map(|side| self.margin..side + self.margin));
        [leaf, if self.flips { view.flip([0]) } else { view }]
    }
}

/// The results of `f` on these operands, and the gradients of their leaves.
fn run<B: AutodiffBackend, const D: usize, const E: usize, const N: usize>(
    operands: [Operand<D>; N],
    f: impl FnOnce([Tensor<B, D>; N]) -> Tensor<B, E>,
) -> Vec<Vec<f64>> {
    let made = operands.map(Operand::make::<B>);
    let output = f(made.clone().map(|[_, view]| view));
    // A view that `f` has overwritten would show here.
    let after = made.iter().map(|[_, view]| values(view.clone())).collect();
    let gradients = |found: &B::Gradients| made.iter().map(|[leaf, _]| values(leaf.grad(found).unwrap())).collect();
    [with_gradients(output, gradients), after].concat()
}

/// Sides of 1, short ones, and a last one that may span several vectors. One shape in ten is shared among threads.
fn shape<const D: usize>(random: &mut Generator) -> [usize; D] {
    let longest = if random.random_bool(0.1) { 14 } else { 4 };
    let mut shape = std::array::from_fn(|_| random.random_range(longest / 2 - 1..=longest));
    shape[D - 1] = [1, 3, 16, 37, 80][random.random_range(0..5)];
    shape.swap(D - 1, if random.random_bool(0.3) { 1 } else { D - 1 });
    shape
}

fn broadcast<const D: usize>(shape: [usize; D], random: &mut Generator) -> [usize; D] {
    shape.map(|side| if random.random_bool(0.25) { 1 } else { side })
}

#[test]
fn arithmetic_broadcasts_as_burns() {
    let _turn = turn();
    for_cases(60, |random| {
        let whole = shape::<4>(random);
        let operands = [(); 2].map(|()| Operand::new(broadcast(whole, random), random));
        same_on_both!(
            2e-5,
            run::<B, 4, 4, 2>(operands, |[a, b]| (a.clone() + b.clone()) * (b.clone() - a.clone() * 3.0)
                + -a / (b + 2.5))
        );
        same_on_both!(
            2e-5,
            run::<B, 4, 4, 2>(operands, |[a, b]| (a / 0.3 - 1.0).square() * b.clone().ones_like()
                + b.clone().zeros_like()
                + b)
        );
    });
}

#[test]
fn activations_are_burns() {
    let _turn = turn();
    for_cases(20, |random| {
        let operands = [Operand::new(shape::<3>(random), random)];
        for function in 0..5 {
            same_on_both!(
                2e-6,
                run::<B, 3, 3, 1>(operands, |[z]| [relu, gelu, sigmoid, Tensor::tanh, Tensor::exp][function](z * 6.0))
            );
        }
    });
}

#[test]
fn the_exponential_holds_over_the_whole_range() {
    let special = [f32::NEG_INFINITY, -200.0, 89.0, 1e30, f32::INFINITY, f32::NAN];
    let inputs: Vec<f32> = (-1030..=887).map(|tenths| tenths as f32 / 10.0).chain(special).collect();
    let found = Tensor::<backburn::Tuned, 1>::from_floats(&inputs[..], &Default::default()).exp();
    for (input, found) in inputs.iter().zip(found.into_data().iter::<f32>()) {
        let exact = input.exp();
        let is_same = found == exact || found.is_nan() && exact.is_nan();
        assert!(is_same || (found - exact).abs() <= 3e-7 * exact + 3e-45, "exp({input}) is {exact}, not {found}");
    }
}

#[test]
fn reductions_masks_and_reshapes_are_burns() {
    let _turn = turn();
    for_cases(60, |random| {
        let (whole, axis) = (shape::<4>(random), random.random_range(0..4));
        let (operands, mask) = ([Operand::new(whole, random)], broadcast(whole, random));
        same_on_both!(1e-5, run::<B, 4, 4, 1>(operands, |[x]| x.clone().sum_dim(axis) + x.mean_dim((axis + 1) % 4)));
        // Positive terms keep the rounding of a long sum small beside the sum.
        same_on_both!(1e-4, run::<B, 4, 1, 1>(operands, |[x]| x.clone().square().sum() + x.mean()));
        let terms = uniform::<crate::Ours, 4>(whole, 2);
        crate::assert_same(&[values(terms.clone().sum())], &[vec![values(terms).iter().sum()]], 1e-4);
        same_on_both!(
            1e-5,
            run::<B, 4, 4, 1>(operands, |[x]| softmax(x.clone(), axis)
                + log_softmax(x.clone(), 3)
                + x.detach().max_dim(axis))
        );
        same_on_both!(
            0.0,
            run::<B, 4, 2, 1>(operands, |[x]| {
                let mask = uniform::<B, 4>(mask, 1).greater_elem(0.0);
                x.mask_fill(if axis < 2 { mask.expand(whole) } else { mask }, -4.0).reshape([whole[0] as i64, -1])
            })
        );
    });
}

#[test]
fn assignments_to_slices_are_burns() {
    fn assigned<B: burn::prelude::Backend>(whole: [usize; 3], part: &[std::ops::Range<usize>; 3]) -> Vec<f64> {
        let rows = uniform::<B, 3>([whole[0] + 1, whole[1], whole[2]], 0).narrow(0, 1, whole[0]);
        values(rows.slice_assign(part.clone(), uniform([2, 1, 0].map(|axis| part[axis].len()), 1).swap_dims(0, 2)))
    }
    let _turn = turn();
    for_cases(100, |random| {
        let whole = [(); 3].map(|()| random.random_range(1..4));
        let part = whole.map(|side| {
            let start = random.random_range(0..side);
            if random.random_bool(0.5) { 0..side } else { start..random.random_range(start..side) + 1 }
        });
        assert_eq!(assigned::<crate::Ours>(whole, &part), assigned::<burn::backend::Flex>(whole, &part));
    });
}

#[test]
fn products_and_dense_layers_are_burns() {
    let _turn = turn();
    for_cases(60, |random| {
        let [rows, depth, columns] = [(); 3].map(|()| [1, 2, 7, 16, 33, 130][random.random_range(0..6)]);
        let stack = [random.random_range(1..4), random.random_range(1..4)];
        let operands = [[rows, depth], [depth, columns]].map(|[rows, columns]| {
            let [first, second] = broadcast(stack, random);
            Operand::new([first, second, rows, columns], random)
        });
        same_on_both!(1e-5, run::<B, 4, 4, 2>(operands, |[left, right]| left.matmul(right)));
        let operands =
            [[stack[0], rows, depth], [1, depth, columns], [1, 1, columns]].map(|shape| Operand::new(shape, random));
        same_on_both!(
            1e-5,
            run::<B, 3, 3, 3>(operands, |[x, weight, bias]| {
                module::linear(x, weight.squeeze_dim(0), Some(bias.reshape([columns])))
            })
        );
    });
}

/// `channels` are those of one group on each side.
fn convolutions_agree(random: &mut Generator, channels: [usize; 2], groups: usize, longest: usize) {
    let is_usual = random.random_bool(0.4);
    let mut pair =
        |most: usize, usual: usize| [(); 2].map(|()| if is_usual { usual } else { random.random_range(1..=most) });
    let (size, stride, dilation) = (pair(4, 3), pair(3, 1), pair(2, 1));
    let padding = [0, 1].map(|axis| random.random_range(0..=size[axis].min(2)));
    let smallest = |axis: usize| ((size[axis] - 1) * dilation[axis] + 1).saturating_sub(2 * padding[axis]).max(1);
    let [height, width] = [0, 1].map(|axis| smallest(axis) + random.random_range(0..longest));
    let ([inputs, outputs], batch) = (channels.map(|count| count * groups), random.random_range(1..6));

    let shapes = [[batch, inputs, height, width], [outputs, channels[0], size[0], size[1]], [outputs, 1, 1, 1]];
    let operands = shapes.map(|shape| Operand::new(shape, random));
    let options = ConvOptions::new(stride, padding, dilation, groups);
    same_on_both!(
        1e-4,
        run::<B, 4, 4, 3>(operands, |[x, weight, bias]| {
            module::conv2d(x, weight, Some(bias.reshape([outputs])), options.clone())
        })
    );

    let extra = stride.map(|stride| random.random_range(0..stride));
    let shapes = [[batch, outputs, height.min(3) + 4, width.min(3) + 4], shapes[1], [inputs, 1, 1, 1]];
    let operands = shapes.map(|shape| Operand::new(shape, random));
    let options = ConvTransposeOptions::new(stride, padding, extra, dilation, groups);
    same_on_both!(
        1e-4,
        run::<B, 4, 4, 3>(operands, |[x, weight, bias]| {
            module::conv_transpose2d(x, weight, Some(bias.reshape([inputs])), options.clone())
        })
    );
}

#[test]
fn convolutions_are_burns() {
    let _turn = turn();
    for_cases(80, |random| {
        let channels = [(); 2].map(|()| [1, 3, 8, 19][random.random_range(0..4)]);
        let groups = [1, 1, 2, 3][random.random_range(0..4)];
        convolutions_agree(random, channels, groups, 9);
    });
}

#[test]
fn pointwise_convolutions_are_burns() {
    let _turn = turn();
    for_cases(12, |random| {
        let [batch, inputs, outputs, height, width] =
            [1..12, 1..80, 1..80, 8..20, 8..20].map(|range| random.random_range(range));
        let shapes = [[batch, inputs, height, width], [outputs, inputs, 1, 1], [outputs, 1, 1, 1]];
        let operands = shapes.map(|shape| Operand::new(shape, random));
        same_on_both!(
            1e-4,
            run::<B, 4, 4, 3>(operands, |[x, weight, bias]| {
                module::conv2d(x, weight, Some(bias.reshape([outputs])), ConvOptions::new([1; 2], [0; 2], [1; 2], 1))
            })
        );
    });
}

#[test]
fn depthwise_convolutions_are_burns() {
    let _turn = turn();
    for_cases(40, |random| {
        let (groups, longest) = ([2, 16, 37][random.random_range(0..3)], [4, 24][random.random_range(0..2)]);
        convolutions_agree(random, [1, 1], groups, longest);
    });
}

/// These take a method of their own.
#[test]
fn convolutions_of_tiny_images_with_many_channels_are_burns() {
    let _turn = turn();
    for_cases(8, |random| {
        let channels = [[140, 250], [260, 128]][random.random_range(0..2)];
        convolutions_agree(random, channels, 1, 3);
    });
}

#[test]
fn max_pooling_is_burns() {
    let _turn = turn();
    for_cases(80, |random| {
        let is_usual = random.random_bool(0.3);
        let mut pair = |most: usize| [(); 2].map(|()| if is_usual { 2 } else { random.random_range(1..=most) });
        let (size, stride) = (pair(4), pair(3));
        let padding = size.map(|side| if is_usual { 0 } else { random.random_range(0..=side / 2) });
        let [height, width] = [(); 2].map(|()| [4, 7, 8, 16, 37][random.random_range(0..5)]);
        let (operands, rounds_up) = ([Operand::new([2, 3, height, width], random)], random.random_bool(0.1));
        // Rounding makes ties, which the first pixel must win.
        same_on_both!(1e-6, {
            let tied = |x: Tensor<B, 4>| (x.clone().detach() * 3.0).round() + (x.clone() - x.detach());
            let [_, x] = operands[0].make::<B>();
            let (_, indices) =
                module::max_pool2d_with_indices(tied(x).inner(), size, stride, padding, [1; 2], rounds_up);
            let pooled = run::<B, 4, 4, 1>(operands, |[x]| {
                module::max_pool2d(tied(x), size, stride, padding, [1; 2], rounds_up)
            });
            [pooled, vec![numbers(&indices.into_data())]].concat()
        });
    });
}

#[test]
fn doubles_and_empty_tensors_are_left_to_flex() {
    let _turn = turn();
    same_on_both!(0.0, {
        let x = uniform::<B, 2>([3, 4], 0).cast(burn::tensor::DType::F64) / 3.0;
        let empty = Tensor::<B, 2>::zeros([0, 4], &Default::default());
        vec![values(x.clone().matmul(x.transpose()).exp().sum_dim(1)), values(relu(empty + 1.0))]
    });
}

#[test]
fn recycled_memory_outlives_its_tensor_as_data() {
    let ones = || Tensor::<backburn::Tuned, 1>::ones([20_000], &Default::default());
    let data = (ones() * 2.0).into_data();
    let (copy, other) = (data.clone(), ones() * 3.0);
    assert_eq!([data.into_vec::<f32>().unwrap(), copy.into_vec().unwrap()], [[2.0; 20_000]; 2].map(Vec::from));
    assert_eq!(other.sum().into_scalar(), 60_000.0);
}
