//! The tuned kernels against their portable definitions.

use burn::{prelude::*, tensor::DType};
use rand::RngExt;

use crate::compute::{
    Activated, Activation, Adam, Buffer, Descent, Kernels, Matrix, Moments, Nonlinearity, Onto, Operand, Portable,
    Product, choice,
    random::{self, Purpose},
    select, to_f64s, with_portable_kernels,
};
#[cfg(feature = "_gpu")]
use crate::compute::{
    Arena, Convolution, ConvolutionPass, Draw, Dropout, Scalar, ScaledConvolution, Slot, Window, eager::images, gpu,
};

/// Under this seed, all tensors on a GPU have padded rows.
#[cfg(feature = "_gpu")]
const PADDED: u64 = 1001;

/// One way to call the kernels: the shapes, and how each tensor lies in memory.
#[derive(Clone, Copy, Debug)]
struct Case {
    dims: [usize; 2],
    depth: usize,
    seed: u64,
}

impl Case {
    /// Tensor number `index` of the case: plain, transposed, or a slice of a larger one.
    fn tensor<B: Backend>(&self, index: u64, [rows, columns]: [usize; 2]) -> Matrix<B> {
        let mut generator = random::generator(self.seed, Purpose::Weights, index);
        let mut draw = |dims: [usize; 2]| random::normal::<B, 2>(dims, 1.5, &mut generator, &Default::default());
        match (self.seed >> (2 * index)) % 4 {
            #[cfg(feature = "_gpu")]
            _ if self.seed == PADDED && gpu::holds::<B>(DType::F32) => gpu::padded(draw([rows, columns])),
            0 => draw([rows, columns]),
            1 => draw([columns, rows]).transpose(),
            2 => draw([rows + 2, columns]).narrow(0, 1, rows),
            _ => draw([rows + 1, columns + 3]).narrow(0, 1, rows).narrow(1, 2, columns),
        }
    }

    /// Runs `call` on both kinds of kernel, with four buffers and three inputs of the case's shape.
    /// In half the cases a clone of each buffer is held, and must not change.
    fn compare<B: Backend>(
        &self,
        name: &str,
        call: impl Fn(&dyn Kernels<B>, [Buffer<B>; 4], [&Matrix<B>; 3]) -> Vec<Buffer<B>>,
    ) {
        let [tuned, portable] = [select::<B>(DType::F32), &Portable].map(|kernels| {
            let make = |index: u64| self.tensor::<B>(index, self.dims);
            let (buffers, inputs) = ([0, 1, 2, 3].map(make), [4, 5, 6].map(make));
            let held: Vec<_> = (0..)
                .zip(buffers.clone())
                .filter(|_| !self.seed.is_multiple_of(3))
                .chain((4..).zip(inputs.clone()))
                .collect();
            let results = call(kernels, buffers.map(Buffer::from), inputs.each_ref());
            for (index, clone) in held {
                assert_eq!(to_f64s(clone), to_f64s(make(index)), "{name} changed a clone of tensor {index}");
            }
            results.iter().map(|result| (result.get().dims(), to_f64s(result.get().clone()))).collect::<Vec<_>>()
        });
        for ((tuned_dims, tuned), (dims, portable)) in tuned.into_iter().zip(portable) {
            assert_eq!(tuned_dims, dims, "{name}");
            let size = portable.iter().fold(1.0, |size: f64, value| size.max(value.abs()));
            // On CUDA, Burn's own product rounds to TF32. `tests/gpu.rs` holds ours to the CPU's instead.
            let tolerance = if cfg!(feature = "cuda") && name == "product" { 3e-3 } else { 1e-5 };
            for (tuned, portable) in tuned.into_iter().zip(portable) {
                assert!((tuned - portable).abs() <= tolerance * size, "{name}: {tuned} is not {portable}");
            }
        }
    }

    fn products<B: Backend>(&self) {
        let [rows, columns] = self.dims;
        for variant in 0..12 {
            let operand = |index: u64, [rows, columns]: [usize; 2], transposed: bool| {
                (self.tensor::<B>(index, if transposed { [columns, rows] } else { [rows, columns] }), transposed)
            };
            let left = operand(7, [rows, self.depth], variant & 1 > 0);
            let right = operand(8, [self.depth, columns], variant & 2 > 0);
            let (row, scale) = (self.tensor::<B>(9, [1, columns]), -0.5);
            self.compare::<B>("product", |kernels, [mut out, ..], _| {
                let [left, right] =
                    [&left, &right].map(|(tensor, transposed)| Operand { tensor, transposed: *transposed });
                let onto = [Onto::Zero, Onto::Itself, Onto::Row(&row)].into_iter().nth(variant / 4).unwrap();
                kernels.product(&mut out, Product::new(left, right).scaled(scale).onto(onto));
                vec![out]
            });
        }
    }

    fn activations<B: Backend>(&self) {
        for (index, &function) in Activation::ALL.iter().enumerate() {
            let substitute = Activation::ALL[(index + (self.seed % 2 * (self.seed % 7)) as usize) % 8];
            let f = Nonlinearity { function, derivative: substitute };
            self.compare::<B>(&format!("{f:?}"), |kernels, [z, value, slope, _], [other, ..]| {
                let (mut activated, mut applied) = (Activated { value, slope }, Buffer::default());
                kernels.apply(&mut applied, function, other);
                kernels.activate(&mut activated, f, z.get());
                vec![applied, activated.value, activated.slope]
            });
        }
    }

    fn passes<B: Backend>(&self) {
        self.compare::<B>("arithmetic", |kernels, [mut a, mut b, mut c, _], [x, y, _]| {
            kernels.add(&mut a, -0.3, x);
            kernels.blend(&mut b, 0.2, x);
            kernels.subtract(&mut c, x, y);
            vec![a, b, c]
        });
        self.compare::<B>("reductions", |kernels, [mut a, mut c, ..], [x, y, _]| {
            kernels.zero(&mut a, x);
            kernels.sum_rows(&mut c, -0.25, x);
            let scores =
                [kernels.sum_squares(x), kernels.cross_entropy(&x.clone().square(), y), kernels.count_agreements(x, y)];
            [a, c].into_iter().chain(scores.map(Buffer::from)).collect()
        });
        for adam in [None, Some(Adam { beta_1: 0.9, beta_2: 0.99, epsilon: 1e-3, root_correction: 1.3 })] {
            let descent = Descent { rate: 0.1, penalty: 0.05, keep: 0.9, adam };
            self.compare::<B>("descend", |kernels, [mut parameter, first, mut second, _], [gradient, ..]| {
                second.update(Tensor::square);
                let mut moments = Moments { first, second };
                kernels.descend(&mut parameter, &mut moments, gradient, &descent);
                vec![parameter, moments.first, moments.second]
            });
        }
    }
}

macro_rules! on_each_backend {
    ($($call:ident).+) => {{
        #[cfg(all(feature = "flex", any(feature = "ndarray", feature = "_gpu")))]
        $($call).+::<burn::backend::Flex>();
        $($call).+::<crate::DefaultBackend>();
    }};
}

/// Mostly small, odd sides, and some that span several blocks and threads.
fn cases() -> impl Iterator<Item = Case> {
    (0..if cfg!(feature = "_gpu") { 5 } else { 40 }).map(|seed| {
        let mut random = <random::Rng as rand::SeedableRng>::seed_from_u64(seed);
        let [rows, columns, depth] = [100..300, 100..300, 380..800].map(|large| {
            let sides = if random.random_ratio(1, 5) { large } else { 1..40 };
            random.random_range(sides)
        });
        Case { dims: [rows, columns], depth, seed: random.random() }
    })
}

#[test]
fn products_agree() {
    for case in cases() {
        on_each_backend!(case.products);
    }
}

#[test]
fn activations_agree() {
    for case in cases() {
        on_each_backend!(case.activations);
    }
}

#[test]
fn passes_agree() {
    for case in cases() {
        on_each_backend!(case.passes);
    }
}

#[test]
fn long_passes_and_wide_products_agree() {
    let case = Case { dims: [131, 601], depth: 401, seed: 0 };
    on_each_backend!(case.products);
    on_each_backend!(case.passes);
    // A GPU takes larger tiles once there are many.
    let case = Case { dims: [720, 750], depth: 21, seed: 2 };
    on_each_backend!(case.products);
    // Few rows are cut between columns.
    let case = Case { dims: [31, 1101], depth: 130, seed: 1 };
    on_each_backend!(case.products);
}

#[cfg(feature = "_gpu")]
#[test]
fn rows_may_be_padded_as_on_cuda() {
    type B = crate::DefaultBackend;
    let case = Case { dims: [19, 37], depth: 21, seed: PADDED };
    case.products::<B>();
    case.activations::<B>();
    case.passes::<B>();

    let plain = Case { seed: 0, ..case }.tensor::<B>(0, [2, 75]);
    let (mut arena, mut read) = (Arena::<B>::new(&Default::default(), DType::F32), Buffer::default());
    for view in [std::convert::identity, Tensor::transpose] {
        arena.write(Slot(0), view(gpu::padded(plain.clone())));
        arena.read(Slot(0), &mut read);
        assert_eq!(to_f64s(read.get().clone()), to_f64s(view(plain.clone())));
    }
    let (shape, weights) = (Convolution::new([3, 5, 5], 4, 3), Case { seed: 0, ..case }.tensor::<B>(1, [27, 4]));
    let [found, expected] = [[plain.clone(), weights.clone()].map(gpu::padded), [plain, weights]]
        .map(|operands| to_f64s(images::convolve(ConvolutionPass::Forward, &shape, operands)));
    assert_eq!(found, expected);
}

#[cfg(all(feature = "_gpu", feature = "flex"))]
#[test]
fn a_gpus_convolutions_are_those_of_flex() {
    use ConvolutionPass::{Forward, InputGradient, WeightGradient};
    type B = crate::DefaultBackend;
    let uneven = Convolution {
        window: Window::new([2, 3], [3, 2], [1, 2]),
        dilation: [2, 1],
        ..Convolution::new([19, 8, 11], 70, 1)
    };
    // These have each height of a tile, several tiles, and several parts of the weights' gradient.
    for (shape, batch, seed) in [
        (Convolution::new([3, 13, 11], 5, 3).with_padding(1), 7, 0),
        (Convolution::new([67, 5, 6], 20, 1).with_stride(2), 3, 0b111001),
        (uneven, 4, PADDED),
    ] {
        let ([input, output], case) =
            (shape.widths().map(|width| [batch, width]), Case { dims: [0; 2], depth: 0, seed });
        let weights = [shape.patch(), shape.channels];
        for (pass, dims, channels) in [
            (Forward, [input, weights], Some(shape.channels)),
            (InputGradient, [output, weights], Some(shape.input[0])),
            (WeightGradient, [input, output], None),
        ] {
            let operands = [0, 1].map(|index| case.tensor::<B>(index as u64, dims[index]));
            let bias = channels.map(|channels| case.tensor::<B>(2, [1, channels]));
            let how = ScaledConvolution { pass, shape, operands: [Slot(0); 2], scale: Scalar::ONE, bias: None };
            let found = to_f64s(select::<B>(DType::F32).convolve(&how, -0.5, &operands, bias.as_ref()).unwrap());

            let on_flex = |values: Matrix<B>| {
                Tensor::<burn::backend::Flex, 2>::from_data(values.into_data(), &Default::default())
            };
            let expected = images::convolve(pass, &shape, operands.map(on_flex)) * -0.5;
            let expected = to_f64s(images::add_bias(expected, bias.map(on_flex)));
            assert_eq!(found.len(), expected.len());
            for (found, expected) in found.into_iter().zip(expected) {
                assert!((found - expected).abs() < 1e-3, "{pass:?} of {shape:?}: {found} is not {expected}");
            }
        }
    }
}

#[cfg(feature = "_gpu")]
#[test]
fn a_gpu_draws_what_the_host_does() {
    let case = Case { dims: [37, 301], depth: 0, seed: 0 };
    for draw in [Draw::Normal, Dropout { probability: 0.3, stream: 0 }.mask()] {
        case.compare::<crate::DefaultBackend>("draw", |kernels, _, [like, ..]| {
            let bits = random::generator(1, Purpose::Noise, 0).random_iter().take(case.dims[0]).collect();
            vec![kernels.draw(draw, bits, like).into()]
        });
    }
}

#[test]
fn the_default_backend_has_tuned_kernels_for_f32_alone() {
    type B = crate::DefaultBackend;
    let is_tuned = |dtype: DType| choice::kind::<B>(dtype) != choice::Kind::Portable;
    assert!(is_tuned(DType::F32));
    assert!(!is_tuned(DType::F64));
    assert!(!with_portable_kernels(|| is_tuned(DType::F32)));
    assert!(is_tuned(DType::F32));
}

#[cfg(feature = "flex")]
mod on_the_cpu {
    use super::*;

    type B = burn::backend::Flex;

    fn row<B: Backend>(values: &[f32]) -> Matrix<B> {
        Tensor::from_data(TensorData::new(values.to_vec(), [1, values.len()]), &Default::default())
    }

    fn activated(dtype: DType, function: Activation, z: &[f32]) -> Vec<f64> {
        let (z, mut out) = (row::<B>(z).cast(dtype), Activated::default());
        select::<B>(z.dtype()).activate(&mut out, Nonlinearity { function, derivative: function }, &z);
        [to_f64s(out.value.get().clone()), to_f64s(out.slope.get().clone())].concat()
    }

    #[test]
    fn activations_match_f64_over_their_whole_range() {
        let magnitudes = (-240..=240).map(|step| 1.2f32.powi(step)).chain((0..1000).map(|step| step as f32 / 100.0));
        let z: Vec<f32> = magnitudes.flat_map(|magnitude| [magnitude, -magnitude]).collect();
        for &function in Activation::ALL {
            for (tuned, exact) in
                activated(DType::F32, function, &z).into_iter().zip(activated(DType::F64, function, &z))
            {
                assert!((tuned - exact).abs() <= 6e-7 * exact.abs().max(1.0), "{function}: {tuned} is not {exact}");
            }
        }
        assert!((activated(DType::F32, Activation::Tanh, &[1e-20])[0] / 1e-20 - 1.0).abs() < 1e-6);
    }

    #[test]
    fn activations_do_not_hide_nan() {
        for &function in Activation::ALL {
            let value = || activated(DType::F32, function, &[f32::NAN; 40])[..40].iter().all(|value| value.is_nan());
            assert!(value() && with_portable_kernels(value), "{function}");
        }
    }

    #[test]
    fn moments_never_become_subnormal() {
        for kernels in [select::<B>(DType::F32), &Portable] {
            let smallest = || Buffer::from(row::<B>(&[f32::MIN_POSITIVE; 40]));
            let (mut parameter, mut moments) = (smallest(), Moments { first: smallest(), second: smallest() });
            let adam = Some(Adam { beta_1: 0.9, beta_2: 0.9, epsilon: 1e-8, root_correction: 1.0 });
            let descent = Descent { rate: 0.0, penalty: 0.0, keep: 1.0, adam };
            kernels.descend(&mut parameter, &mut moments, &row(&[0.0; 40]), &descent);
            assert_eq!([moments.first, moments.second].map(|moment| to_f64s(moment.get().clone())), [[0.0; 40]; 2]);
        }
    }
}

#[cfg(all(feature = "wgpu", not(any(feature = "cuda", feature = "rocm"))))]
#[path = "../../../benches/common/counter.rs"]
#[allow(dead_code)]
mod counter;

#[cfg(all(feature = "wgpu", not(any(feature = "cuda", feature = "rocm"))))]
#[test]
#[ignore = "it counts the launches of the whole process, so it runs alone"]
fn each_gpu_kernel_is_one_launch_and_the_product_saves_one() {
    type B = crate::DefaultBackend;
    type Call = fn(&dyn Kernels<B>, [Buffer<B>; 4], &Matrix<B>) -> Vec<Buffer<B>>;
    const GELU: Nonlinearity = Nonlinearity { function: Activation::Gelu, derivative: Activation::Gelu };
    let calls: [(&str, Call); 3] = [
        ("product", |kernels, [mut out, ..], x| {
            let product =
                Product::new(Operand { tensor: x, transposed: true }, Operand { tensor: x, transposed: false });
            kernels.product(&mut out, product.scaled(0.5).onto(Onto::Itself));
            vec![out]
        }),
        ("activate", |kernels, _, x| {
            let mut out = Activated::default();
            kernels.activate(&mut out, GELU, x);
            vec![out.value, out.slope]
        }),
        ("descend", |kernels, [mut parameter, first, second, _], x| {
            let adam = Some(Adam { beta_1: 0.9, beta_2: 0.99, epsilon: 1e-3, root_correction: 1.3 });
            let (descent, mut moments) =
                (Descent { rate: 0.1, penalty: 0.0, keep: 0.9, adam }, Moments { first, second });
            kernels.descend(&mut parameter, &mut moments, x, &descent);
            vec![parameter, moments.first, moments.second]
        }),
    ];
    let case = Case { dims: [32, 32], depth: 32, seed: 0 };
    let counts = calls.map(|(name, call)| {
        let launches = [select::<B>(DType::F32), &Portable].map(|kernels| {
            let (buffers, x) =
                ([0, 1, 2, 3].map(|index| case.tensor(index, case.dims).into()), case.tensor(4, case.dims));
            counter::count::<B, _>(|| call(kernels, buffers, &x)).launches
        });
        (name, launches)
    });
    assert_eq!(counts, [("product", [1, 2]), ("activate", [1, 1]), ("descend", [1, 1])]);
}
