//! Seeded random lists of operations. They are valid and numerically tame, but mean nothing.

use std::{any::Any, sync::Arc};

use burn::prelude::*;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};

use crate::compute::{
    Activation, Callee, Convolution, ConvolutionPass, Dropout, Factor, Function, Nonlinearity, NormPass, NormShape,
    Onto, Operation, PoolShape, Pooling, Rows, Scalar, ScaledConvolution, Shape, Shrinking, Slot, Term, Transform,
    Weighing, Window, random::Rng,
};

/// The backend that computes the expected values.
#[cfg(feature = "flex")]
pub type Reference = burn::backend::Flex;
#[cfg(not(feature = "flex"))]
pub type Reference = crate::DefaultBackend;

/// The number of scalars that the operations may refer to.
pub const SCALARS: u32 = 2;

/// The activations whose slope has no jump, which would turn a rounding error into a large one.
const SMOOTH: [Activation; 4] = [Activation::Linear, Activation::Gelu, Activation::Sigmoid, Activation::Tanh];

/// A matrix of an example. Its index is the slot that the example's steps use for it.
pub struct Variable {
    pub shape: Shape,
    /// The values that it is given before the first plan, if any.
    pub given: Option<Vec<f32>>,
    /// Whether it lasts for one plan only.
    pub is_temporary: bool,
    /// Whether later steps may pick it as an operand.
    is_available: bool,
}

pub enum Step {
    /// In a `Descend`, descent 0 is SGD and descent 1 is Adam.
    Run(Operation),
    /// A copy that a draft may put off.
    Share { out: Slot, source: Slot },
}

/// The steps of plans that run one after another on the same variables.
pub struct Example {
    pub batch: usize,
    pub variables: Vec<Variable>,
    pub plans: Vec<Vec<Step>>,
}

impl Example {
    /// Most examples are small. Every eighth is large enough for several blocks and threads.
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::seed_from_u64(seed);
        let is_large = seed % 8 == 7;
        let batch = random.random_range(if is_large { 70..140 } else { 1..20 });
        let widths = [1..4, 4..40, if is_large { 200..400 } else { 4..70 }].map(|range| random.random_range(range));
        let mut generator =
            Generator { random, batch, widths, image: [0; 3], variables: Vec::new(), latest: None, steps: Vec::new() };
        generator.new_image();
        // Every other example keeps to dense operations, since those form the longest chains and the stages by rows.
        let plans = (0..2).map(|_| generator.plan(seed % 4 >= 2)).collect();
        Self { batch, variables: generator.variables, plans }
    }
}

/// Code that maps `[x, y]` to `[2 x − y, x]`.
pub fn callee() -> Callee {
    fn function<B: Backend>() -> Arc<dyn Any + Send + Sync> {
        let function: Function<B> =
            Box::new(|arguments, _| Ok(vec![arguments[0].clone() * 2.0 - arguments[1].clone(), arguments[0].clone()]));
        Arc::new(function)
    }
    Callee(vec![function::<Reference>(), function::<crate::DefaultBackend>()])
}

struct Generator {
    random: Rng,
    batch: usize,
    /// The widths of dense matrices. They are few, so that operations often share operands.
    widths: [usize; 3],
    /// The shape of the images that the next operation on images takes.
    image: [usize; 3],
    variables: Vec<Variable>,
    /// The last output, which the next operation is likely to read.
    latest: Option<Slot>,
    steps: Vec<Step>,
}

impl Generator {
    fn plan(&mut self, has_images: bool) -> Vec<Step> {
        for _ in 0..self.random.random_range(10..25) {
            match self.random.random_range(0..if has_images { 26 } else { 18 }) {
                0..4 => self.sum(),
                4..8 => self.product(),
                8..10 => self.activate(),
                10 => self.softmax(),
                11..13 => self.learn(),
                13..15 => self.share(),
                15 => self.zero(),
                16 => self.call(),
                17 => self.columnwise_transform(),
                18..21 => self.convolve(),
                21 => self.pool(),
                22 => self.shrink(),
                23..25 => self.norm(),
                _ => self.new_image(),
            }
        }
        for variable in self.variables.iter_mut().filter(|variable| variable.is_temporary) {
            variable.is_available = false;
        }
        self.latest = None;
        std::mem::take(&mut self.steps)
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn shape(&self, slot: Slot) -> Shape {
        self.variables[slot.index()].shape
    }

    fn add(&mut self, variable: Variable) -> Slot {
        self.variables.push(variable);
        Slot(self.variables.len() as u32 - 1)
    }

    /// A variable with random values from `lowest` to 1, which no other step picks.
    fn constant(&mut self, shape: Shape, lowest: f32) -> Slot {
        let [rows, columns] = shape.dims(self.batch);
        let given = Some((0..rows * columns).map(|_| self.random.random_range(lowest..1.0)).collect());
        self.add(Variable { shape, given, is_temporary: false, is_available: false })
    }

    /// A temporary that no other step picks.
    fn reserved(&mut self, shape: Shape) -> Slot {
        self.add(Variable { shape, given: None, is_temporary: true, is_available: false })
    }

    fn available(&mut self, shape: Shape, excluded: &[Slot]) -> Option<Slot> {
        let numbered = (0..).map(Slot).zip(&self.variables);
        let fitting = numbered.filter(|(_, variable)| variable.is_available && variable.shape == shape);
        let slots: Vec<Slot> = fitting.map(|(slot, _)| slot).filter(|slot| !excluded.contains(slot)).collect();
        slots.choose(&mut self.random).copied()
    }

    /// A variable that has a value: most likely the last output, or else an older or a new one.
    fn input(&mut self, shape: Shape, excluded: &[Slot]) -> Slot {
        if let Some(latest) = self.latest
            && self.shape(latest) == shape
            && !excluded.contains(&latest)
            && self.chance(0.7)
        {
            return latest;
        }
        if let Some(slot) = self.available(shape, excluded)
            && self.chance(0.8)
        {
            return slot;
        }
        let slot = self.constant(shape, -1.0);
        self.variables[slot.index()].is_available = true;
        slot
    }

    /// A variable to write: an old one, a new temporary, or a new one that lasts.
    fn output(&mut self, shape: Shape, excluded: &[Slot]) -> Slot {
        let slot = match self.available(shape, excluded) {
            Some(slot) if self.chance(0.35) => slot,
            _ => {
                let is_temporary = self.chance(0.6);
                self.add(Variable { shape, given: None, is_temporary, is_available: true })
            }
        };
        self.latest = Some(slot);
        slot
    }

    /// The shape of a batch: most likely that of the last output.
    fn batch_shape(&mut self) -> Shape {
        match self.latest.map(|latest| self.shape(latest)) {
            Some(shape) if shape.rows == Rows::Batch && self.chance(0.8) => shape,
            _ => Shape::batch(self.width()),
        }
    }

    /// The shape of a batch, or that of the last output.
    fn any_shape(&mut self) -> Shape {
        match self.latest.map(|latest| self.shape(latest)) {
            Some(shape) if self.chance(0.7) => shape,
            _ => self.batch_shape(),
        }
    }

    fn width(&mut self) -> usize {
        self.widths[self.random.random_range(0..3)]
    }

    /// A scale of either sign for a sum of this many terms, which keeps the values near 1.
    fn scale(&mut self, terms: usize) -> Scalar {
        let sign = if self.chance(0.5) { -1.0 } else { 1.0 };
        let constant = sign * self.random.random_range(0.7..1.4) / (terms as f64).sqrt();
        let variable = self.random.random_range(0..2 * SCALARS);
        Scalar { constant, variable: (variable < SCALARS).then_some(variable) }
    }

    fn run(&mut self, operation: Operation) {
        self.steps.push(Step::Run(operation));
    }

    /// Appends a transform whose outputs have these widths, and returns them.
    fn transform(&mut self, how: Transform, inputs: &[Slot], widths: &[usize]) -> Vec<Slot> {
        let mut operands = inputs.to_vec();
        for &width in widths {
            let output = self.output(Shape::batch(width), &operands);
            operands.push(output);
        }
        let outputs = operands.split_off(inputs.len());
        self.transform_into(how, inputs, &outputs);
        outputs
    }

    fn transform_into(&mut self, how: Transform, inputs: &[Slot], outputs: &[Slot]) {
        self.run(Operation::Transform { how: how.into(), inputs: inputs.into(), outputs: outputs.into() });
    }

    fn sum(&mut self) {
        let shape = self.any_shape();
        let count = self.random.random_range(1..4);
        let mut terms = Vec::new();
        for _ in 0..count {
            let gate = if self.chance(0.3) { Some(self.input(shape, &[])) } else { None };
            // One side of a gated term is at most 1, or repeated squares would overflow.
            let slot = if gate.is_some() { self.constant(shape, -1.0) } else { self.input(shape, &[]) };
            terms.push(Term { scale: self.scale(count), slot, gate });
        }
        let out = self.output(shape, &[]);
        self.run(Operation::Sum { out, terms });
    }

    fn zero(&mut self) {
        let shape = self.any_shape();
        let out = self.output(shape, &[]);
        self.run(Operation::Sum { out, terms: Vec::new() });
    }

    fn share(&mut self) {
        let shape = self.any_shape();
        let source = self.input(shape, &[]);
        let out = self.output(shape, &[]);
        self.steps.push(Step::Share { out, source });
    }

    /// A dense layer's prediction, or the error that it sends back.
    fn product(&mut self) {
        let shape = self.batch_shape();
        let left = self.input(shape, &[]);
        let columns = self.width();
        let transposed = self.chance(0.5);
        let dims = if transposed { [columns, shape.columns] } else { [shape.columns, columns] };
        let right = Factor { slot: self.input(Shape::fixed(dims), &[]), transposed };
        let onto = match self.random.random_range(0..3) {
            0 => Onto::Zero,
            1 => Onto::Itself,
            _ => Onto::Row(self.input(Shape::fixed([1, columns]), &[])),
        };
        let result = Shape::batch(columns);
        let out = if onto == Onto::Itself { self.input(result, &[left]) } else { self.output(result, &[left]) };
        let scale = self.scale(shape.columns);
        self.latest = Some(out);
        self.run(Operation::Product { out, left: left.into(), right, scale, onto });
    }

    fn activate(&mut self) {
        let shape = self.any_shape();
        let z = self.input(shape, &[]);
        let [function, derivative] = [(); 2].map(|()| SMOOTH[self.random.random_range(0..SMOOTH.len())]);
        let outputs = self.random.random_range(1..4);
        let value = if outputs == 3 { self.input(shape, &[z]) } else { self.output(shape, &[z]) };
        let slope = if outputs > 1 { Some(self.output(shape, &[z, value])) } else { None };
        let change = slope.filter(|_| outputs == 3).map(|slope| self.output(shape, &[z, value, slope]));
        self.run(Operation::Activate { z, f: Nonlinearity { function, derivative }, value, slope, change });
    }

    fn softmax(&mut self) {
        let shape = self.any_shape();
        let logits = self.input(shape, &[]);
        let out = self.output(shape, &[logits]);
        self.run(Operation::Softmax { out, logits });
    }

    /// The gradient of a weight or of a bias, and perhaps an update by it.
    fn learn(&mut self) {
        let shape = self.batch_shape();
        let error = self.input(shape, &[]);
        let scale = self.scale(self.batch * self.batch);
        let gradient = if self.chance(0.5) {
            let rows = self.width();
            let left = self.input(Shape::batch(rows), &[]).t();
            let out = self.output(Shape::fixed([rows, shape.columns]), &[]);
            self.run(Operation::Product { out, left, right: error.into(), scale, onto: Onto::Zero });
            out
        } else {
            let run = if shape.columns.is_multiple_of(2) && self.chance(0.5) { 2 } else { 1 };
            let out = self.output(Shape::fixed([1, shape.columns / run]), &[]);
            self.run(Operation::SumRows { out, source: error, scale });
            out
        };
        if self.chance(0.7) {
            let shape = self.shape(gradient);
            let parameter = self.input(shape, &[gradient]);
            let moments = if self.chance(0.5) { Some([-1.0, 0.1].map(|low| self.constant(shape, low))) } else { None };
            self.run(Operation::Descend { parameter, gradient, moments, descent: moments.is_some().into() });
        }
    }

    fn call(&mut self) {
        let shape = self.batch_shape();
        let [x, y] = [(); 2].map(|()| self.input(shape, &[]));
        let first = self.output(shape, &[x, y]);
        let second = if self.chance(0.5) { Some(self.output(shape, &[x, y, first])) } else { None };
        self.run(Operation::Call {
            callee: callee(),
            stream: 0,
            inputs: vec![x, y],
            outputs: vec![Some(first), second],
        });
    }

    /// A transform that takes samples of any width.
    fn columnwise_transform(&mut self) {
        let shape = self.batch_shape();
        let mut inputs = vec![self.input(shape, &[])];
        let how = match self.random.random_range(0..5) {
            0 => Transform::Drop(Dropout { probability: 0.3, stream: self.random.random() }),
            1 => Transform::Normal(self.random.random_range(0..3)),
            2 => {
                inputs.push(self.constant(shape, 0.0));
                if self.chance(0.5) {
                    inputs.push(self.constant(Shape::fixed([1, shape.columns]), 0.1));
                }
                Transform::Weigh(Weighing { smoothing: 0.1, is_exclusive: shape.columns < 40 && self.chance(0.5) })
            }
            kind => {
                let precisions = if self.chance(0.5) { 1 } else { shape.columns };
                inputs.push(self.constant(Shape::fixed([1, precisions]), -1.0));
                if kind == 3 { Transform::Precise } else { Transform::Slack }
            }
        };
        self.transform(how, &inputs, &[shape.columns]);
    }

    fn new_image(&mut self) {
        let channels = [1, 2, 4, 8][self.random.random_range(0..4)];
        self.image = [channels, self.random.random_range(3..9), self.random.random_range(3..9)];
    }

    fn images(&mut self) -> Slot {
        self.input(Shape::batch(self.image.iter().product()), &[])
    }

    /// A window that fits the present image.
    fn window(&mut self) -> Window {
        let size = [1, 2].map(|axis| self.random.random_range(1..=self.image[axis].min(3)));
        let stride = [(); 2].map(|()| self.random.random_range(1..3));
        Window::new(size, stride, size.map(|size| self.random.random_range(0..=size / 2)))
    }

    /// A convolution and perhaps its gradients.
    fn convolve(&mut self) {
        // With 8 channels on both sides, a plain 3 × 3 kernel goes by Winograd's method on the CPU.
        let mut shape = Convolution::new(self.image, [2, 8, 10][self.random.random_range(0..3)], 3).with_padding(1);
        if self.chance(0.6) {
            shape.window = self.window();
            shape.groups = if self.image[0].is_multiple_of(2) && self.chance(0.3) { 2 } else { 1 };
        }
        if self.chance(0.2) {
            shape.dilation = [1, 2].map(|axis| if self.image[axis] > 4 && self.chance(0.5) { 2 } else { 1 });
        }
        if self.chance(0.15) {
            (shape.channels, shape.groups) = (self.image[0], self.image[0]);
        }
        if self.chance(0.15) {
            let [groups, d_input, d_output] = [2..5, 1..20, 1..20].map(|range| self.random.random_range(range));
            self.image = [groups * d_input, 1, 1];
            shape = Convolution::new(self.image, groups * d_output, 1).with_groups(groups);
        }
        let [inputs, outputs] = shape.widths().map(Shape::batch);
        let weight_shape = Shape::fixed([shape.patch(), shape.channels]);
        let images = self.images();
        let weights = self.input(weight_shape, &[]);
        let error = self.convolution_pass(ConvolutionPass::Forward, shape, [images, weights], outputs);
        if self.chance(0.5) {
            self.convolution_pass(ConvolutionPass::InputGradient, shape, [error, weights], inputs);
        } else {
            self.image = shape.output();
        }
        if self.chance(0.5) {
            self.convolution_pass(ConvolutionPass::WeightGradient, shape, [images, error], weight_shape);
        }
    }

    fn convolution_pass(
        &mut self,
        pass: ConvolutionPass,
        shape: Convolution,
        operands: [Slot; 2],
        result: Shape,
    ) -> Slot {
        let (terms, channels) = match pass {
            ConvolutionPass::Forward => (shape.patch(), Some(shape.channels)),
            ConvolutionPass::InputGradient => (shape.channels * shape.window.area(), Some(shape.input[0])),
            ConvolutionPass::WeightGradient => ((self.batch * shape.widths()[1] / shape.channels).pow(2), None),
        };
        let bias = match channels {
            Some(channels) if self.chance(0.5) => Some(self.input(Shape::fixed([1, channels]), &[])),
            _ => None,
        };
        let scale = self.scale(terms);
        let out = self.output(result, &operands);
        self.run(Operation::Convolve { out, how: Box::new(ScaledConvolution { pass, shape, operands, scale, bias }) });
        out
    }

    /// A pooling and perhaps its transpose.
    fn pool(&mut self) {
        let [channels, height, width] = self.image;
        let window = self.window();
        let pooling = if self.chance(0.5) { Pooling::Max(window) } else { Pooling::Average(window) };
        let shape = PoolShape { channels, image: [height, width], pooling };
        let [down, across] = shape.places();
        let pooled = Shape::batch(channels * down * across);
        // Noise breaks the ties within a window, which executors may settle differently.
        let images = self.images();
        let [noise, noisy] = [self.constant(self.shape(images), -1.0), self.reserved(self.shape(images))];
        let terms = [images, noise].map(|slot| Term { scale: Scalar::ONE, slot, gate: None }).into();
        self.run(Operation::Sum { out: noisy, terms });

        let mut inputs = vec![noisy];
        if self.chance(0.5) {
            inputs.push(self.input(Shape::fixed([1, channels]), &[]));
        }
        let mut outputs = vec![self.output(pooled, &[])];
        if shape.has_switches() {
            outputs.push(self.reserved(pooled));
        }
        self.transform_into(Transform::Pool(shape), &inputs, &outputs);
        if self.chance(0.6) {
            self.transform(Transform::Unpool(shape), &outputs, &[channels * height * width]);
        } else {
            self.image = [channels, down, across];
        }
    }

    fn shrink(&mut self) {
        let shape = Shrinking { sums: self.chance(0.2), ..Shrinking::new(self.image, self.random.random_range(1..4)) };
        let images = self.images();
        let grids = self.transform(Transform::Shrink(shape), &[images], &[shape.width()]);
        if self.chance(0.6) {
            self.transform(Transform::Spread(shape), &grids, &[shape.channels * shape.pixels()]);
        }
    }

    /// A norm by each sample's statistics or by the batch's, and perhaps its gradient.
    fn norm(&mut self) {
        let [channels, height, width] = self.image;
        let by_batch = self.chance(0.5);
        let groups = if by_batch || self.chance(0.5) { channels } else { 1 };
        let shape = NormShape { channels, pixels: height * width, groups, epsilon: 0.1 };
        let pass = |pass: NormPass| Transform::Norm(shape, pass);
        let x = self.images();
        let mut statistics = [(); 2].map(|()| self.reserved(Shape::batch(groups)));
        self.transform_into(pass(NormPass::Measure), &[x], &statistics);
        if by_batch {
            let [means, variances] = statistics;
            let mean = self.mean_over_samples(means);
            let spreads = self.reserved(Shape::batch(groups));
            self.transform_into(pass(NormPass::Recentre), &[means, variances, mean], &[spreads]);
            statistics = [mean, self.mean_over_samples(spreads)];
        }
        let [mean, variance] = statistics;
        let [gain, bias] = [(); 2].map(|()| self.input(Shape::fixed([1, channels]), &[]));
        let count = self.random.random_range(4..6);
        let size = channels * shape.pixels;
        let error = self.transform(pass(NormPass::Apply), &[x, mean, variance, gain, bias][..count], &[size])[0];
        if self.chance(0.6) {
            let mut sums = [(); 2].map(|()| self.reserved(Shape::batch(channels)));
            self.transform_into(pass(NormPass::Project), &[x, mean, variance, error], &sums);
            if by_batch {
                sums = sums.map(|sums| self.mean_over_samples(sums));
            }
            let count = if self.chance(0.7) { 7 } else { 5 };
            self.transform(pass(NormPass::Back), &[x, mean, variance, error, gain, sums[0], sums[1]][..count], &[size]);
        }
    }

    fn mean_over_samples(&mut self, source: Slot) -> Slot {
        let out = self.reserved(Shape::fixed([1, self.shape(source).columns]));
        self.run(Operation::SumRows { out, source, scale: Scalar::ONE * (1.0 / self.batch as f64) });
        out
    }
}
