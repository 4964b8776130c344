//! The checks of one operation by itself: its indices, its aliasing and the shapes of its operands.

use crate::{
    Error, Result,
    compute::{
        ConvolutionPass, Factor, NormPass, NormShape, Operation, Rows, Scalar, ScaledConvolution, Shape, Slot,
        Transform,
    },
    support::error::{check_index, size_of_shape},
};

/// What the operations of a program may refer to.
pub(in crate::compute) struct Declarations<'a> {
    /// The shape of every slot, by its number.
    pub shapes: &'a [Shape],
    /// Whether a slot is scratch, which holds nothing of use before a run or after it.
    pub is_scratch: &'a dyn Fn(Slot) -> bool,
    /// Whether a scratch slot may share its memory with slots of other shapes, outside its lifetime.
    pub is_overlaid: &'a dyn Fn(Slot) -> bool,
    /// How many scalars a frame has.
    pub scalars: usize,
    /// How many descents a frame has.
    pub descents: usize,
}

/// The shapes that a transform accepts for one of its inputs. Each holds the number of columns.
#[derive(Clone, Copy)]
enum Input {
    /// A row for each sample.
    PerSample(usize),
    /// One row for all samples.
    Shared(usize),
    /// Either of those.
    Any(usize),
}

/// The operands of a transform.
struct Signature {
    inputs: Vec<Input>,
    /// How many of the last inputs may be left out, all of them together.
    optional: usize,
    /// The columns of each output. All outputs have a row for each sample.
    outputs: Vec<usize>,
}

impl Signature {
    fn new(inputs: &[Input], outputs: &[usize]) -> Self {
        Self { inputs: inputs.into(), optional: 0, outputs: outputs.into() }
    }

    fn with_optional(mut self, inputs: &[Input]) -> Self {
        self.inputs.extend(inputs);
        Self { optional: inputs.len(), ..self }
    }
}

pub(super) fn check(operation: &Operation, declared: &Declarations<'_>) -> Result<()> {
    check_slots(operation, declared)?;
    match *operation {
        Operation::Product { out, left, right, scale, onto } => {
            declared.check_scalar(scale)?;
            let [rows, depth] = declared.sides(left);
            let [right_depth, columns] = declared.sides(right);
            let columns = match columns {
                Rows::Fixed(columns) if depth == right_depth => columns,
                _ => {
                    return Err(Error::other(format!(
                        "factors of the shapes [{rows}, {depth}] and [{right_depth}, {columns}] have no product that \
                         fits a slot"
                    )));
                }
            };
            declared.expect("the bias of a product", onto.row(), Shape::fixed([1, columns]))?;
            declared.expect("the output of a product", [out], Shape { rows, columns })
        }
        Operation::Sum { out, ref terms } => terms.iter().try_for_each(|term| {
            declared.check_scalar(term.scale)?;
            declared.expect("a term of a sum", [term.slot].into_iter().chain(term.gate), declared.shape(out))
        }),
        Operation::Activate { z, value, slope, change, .. } => {
            if change.is_some() && slope.is_none() {
                return Err(Error::other("an activation writes its change, so it must write its slope too"));
            }
            let outputs = [value].into_iter().chain(slope).chain(change);
            declared.expect("an output of an activation", outputs, declared.shape(z))
        }
        Operation::Softmax { out, logits } => declared.expect("the output of a softmax", [out], declared.shape(logits)),
        Operation::SumRows { out, source, scale } => {
            declared.check_scalar(scale)?;
            let [columns, width] = [out, source].map(|slot| declared.shape(slot).columns);
            if !width.is_multiple_of(columns) {
                return Err(Error::invalid("the width of a sum of rows", columns, format!("a divisor of {width}")));
            }
            declared.expect("the output of a sum of rows", [out], Shape::fixed([1, columns]))
        }
        Operation::Descend { parameter, gradient, moments, descent } => {
            check_index("descent", descent as usize, declared.descents)?;
            let others = [gradient].into_iter().chain(moments.into_iter().flatten());
            declared.expect("a gradient or a moment", others, declared.shape(parameter))
        }
        Operation::Convolve { out, ref how } => check_convolution(out, how, declared),
        Operation::Transform { ref how, ref inputs, ref outputs } => check_transform(how, inputs, outputs, declared),
        // The results of a call are checked when it returns.
        Operation::Call { .. } => Ok(()),
        Operation::Average(ref slots) => match slots.iter().find(|&&slot| declared.shape(slot).rows == Rows::Batch) {
            Some(slot) => Err(Error::other(format!("{slot} is averaged over ranks, but has a row for each sample"))),
            None => Ok(()),
        },
    }
}

/// Checks that each slot exists and is not empty, and that no output is also another operand. Only a sum may read its
/// own output, because its kernels read all terms at a position before they write there.
fn check_slots(operation: &Operation, declared: &Declarations<'_>) -> Result<()> {
    let mut accesses = operation.accesses();
    for &(slot, _) in &accesses {
        check_index("slot", slot.index(), declared.shapes.len())?;
        let shape = declared.shape(slot);
        if shape.dims(1).contains(&0) {
            return Err(Error::invalid(format!("the shape of {slot}"), shape, "at least 1 along both sides"));
        }
    }
    if matches!(operation, Operation::Sum { .. }) {
        return Ok(());
    }
    accesses.sort_unstable_by_key(|&(slot, _)| slot);
    for uses in accesses.chunk_by(|first, second| first.0 == second.0) {
        if uses.len() > 1 && uses.iter().any(|(_, access)| access.writes()) {
            return Err(Error::other(format!("{} is an output, and aliases another operand", uses[0].0)));
        }
    }
    Ok(())
}

fn check_convolution(out: Slot, convolution: &ScaledConvolution, declared: &Declarations<'_>) -> Result<()> {
    let &ScaledConvolution { pass, shape, operands: [first, second], scale, bias } = convolution;
    declared.check_scalar(scale)?;
    shape.check("a convolution")?;
    if shape != shape.bare() {
        return Err(Error::other("a convolution has pooling or is transposed, which its operation cannot compute"));
    }
    let [input, output] = shape.widths().map(Shape::batch);
    let weights = Shape::fixed([shape.patch(), shape.channels]);
    let ([expected_first, expected_second, result], channels) = match pass {
        ConvolutionPass::Forward => ([input, weights, output], shape.channels),
        ConvolutionPass::InputGradient => ([output, weights, input], shape.input[0]),
        ConvolutionPass::WeightGradient if bias.is_some() => {
            return Err(Error::other("the gradient of a convolution's weights is no image, and cannot take a bias"));
        }
        ConvolutionPass::WeightGradient => ([input, output, weights], 0),
    };
    declared.expect("the first operand of a convolution", [first], expected_first)?;
    declared.expect("the second operand of a convolution", [second], expected_second)?;
    declared.expect("the bias of a convolution", bias, Shape::fixed([1, channels]))?;
    declared.expect("the output of a convolution", [out], result)
}

fn check_transform(
    transform: &Transform,
    inputs: &[Slot],
    outputs: &[Slot],
    declared: &Declarations<'_>,
) -> Result<()> {
    let width = |index: usize| inputs.get(index).map_or(0, |&slot| declared.shape(slot).columns);
    let signature = signature(transform, [width(0), width(1)])?;
    let all = signature.inputs.len();
    if ![all, all - signature.optional].contains(&inputs.len()) || outputs.len() != signature.outputs.len() {
        let found = format!("{} inputs and {} outputs", inputs.len(), outputs.len());
        return Err(Error::other(format!("the transform {transform:?} cannot have {found}")));
    }
    for (&slot, input) in inputs.iter().zip(signature.inputs) {
        let expected = match input {
            Input::PerSample(columns) => Shape::batch(columns),
            Input::Any(columns) if declared.shape(slot).rows == Rows::Batch => Shape::batch(columns),
            Input::Shared(columns) | Input::Any(columns) => Shape::fixed([1, columns]),
        };
        declared.expect("an input of a transform", [slot], expected)?;
    }
    for (&slot, columns) in outputs.iter().zip(signature.outputs) {
        declared.expect("an output of a transform", [slot], Shape::batch(columns))?;
    }
    Ok(())
}

/// The operands that a transform needs. Those without a geometry take their widths from their first two inputs.
fn signature(transform: &Transform, [width, second_width]: [usize; 2]) -> Result<Signature> {
    use Input::{PerSample, Shared};
    Ok(match *transform {
        Transform::Shrink(shape) | Transform::Spread(shape) => {
            if (0..2).any(|axis| shape.grid[axis] > shape.image[axis]) {
                let requirement = format!("no larger than the image, {:?}", shape.image);
                return Err(Error::invalid("the grid of a shrunk image", format!("{:?}", shape.grid), requirement));
            }
            let [image, grid] = [shape.image, shape.grid].map(|sides| image_width(shape.channels, sides));
            let [from, to] = if matches!(transform, Transform::Shrink(_)) { [image, grid] } else { [grid, image] };
            Signature::new(&[PerSample(from)], &[to])
        }
        Transform::Pool(shape) | Transform::Unpool(shape) => {
            shape.pooling.window().check("a pooling", shape.image)?;
            let [image, pooled] = [shape.image, shape.places()].map(|sides| image_width(shape.channels, sides));
            // Max pooling has switches in the shape of the pooled image.
            let pooled_slots = if shape.has_switches() { 2 } else { 1 };
            if matches!(transform, Transform::Pool(_)) {
                Signature::new(&[PerSample(image)], &[pooled; 2][..pooled_slots])
                    .with_optional(&[Shared(shape.channels)])
            } else {
                Signature::new(&[PerSample(pooled); 2][..pooled_slots], &[image])
            }
        }
        Transform::Drop(_) | Transform::Normal(_) => Signature::new(&[PerSample(width)], &[width]),
        Transform::Norm(shape, pass) => norm_signature(shape, pass)?,
        Transform::Weigh(_) => Signature::new(&[PerSample(width); 2], &[width]).with_optional(&[Shared(width)]),
        Transform::Precise | Transform::Slack => {
            let precisions = if second_width == 1 { 1 } else { width };
            Signature::new(&[PerSample(width), Shared(precisions)], &[width])
        }
    })
}

fn norm_signature(NormShape { channels, pixels, groups, .. }: NormShape, pass: NormPass) -> Result<Signature> {
    use Input::{Any, PerSample, Shared};
    if groups == 0 || !channels.is_multiple_of(groups) {
        let requirement = format!("a divisor of its {channels} channels");
        return Err(Error::invalid("the number of groups of a norm", groups, requirement));
    }
    let width = channels.saturating_mul(pixels);
    let image = PerSample(width);
    let statistic = Any(groups);
    Ok(match pass {
        NormPass::Measure => Signature::new(&[image], &[groups; 2]),
        NormPass::Recentre => Signature::new(&[PerSample(groups), PerSample(groups), statistic], &[groups]),
        NormPass::Apply => Signature::new(&[image, statistic, statistic, Shared(channels)], &[width])
            .with_optional(&[Shared(channels)]),
        NormPass::Project => Signature::new(&[image, statistic, statistic, image], &[channels; 2]),
        NormPass::Back => Signature::new(&[image, statistic, statistic, image, Shared(channels)], &[width])
            .with_optional(&[Any(channels); 2]),
    })
}

fn image_width(channels: usize, [height, width]: [usize; 2]) -> usize {
    size_of_shape(&[channels, height, width])
}

impl Declarations<'_> {
    fn shape(&self, slot: Slot) -> Shape {
        self.shapes[slot.index()]
    }

    /// The rows and the columns of a factor, as the product sees them.
    fn sides(&self, factor: Factor) -> [Rows; 2] {
        let Shape { rows, columns } = self.shape(factor.slot);
        if factor.transposed { [Rows::Fixed(columns), rows] } else { [rows, Rows::Fixed(columns)] }
    }

    fn check_scalar(&self, scalar: Scalar) -> Result<()> {
        scalar.variable.map_or(Ok(()), |index| check_index("scalar", index as usize, self.scalars))
    }

    /// Checks that all these slots have the `expected` shape. `role` says what they are to their operation.
    fn expect(&self, role: &str, slots: impl IntoIterator<Item = Slot>, expected: Shape) -> Result<()> {
        match slots.into_iter().find(|&slot| self.shape(slot) != expected) {
            Some(slot) => Err(Error::invalid(format!("the shape of {slot}, {role},"), self.shape(slot), expected)),
            None => Ok(()),
        }
    }
}
