//! How a linear readout gets from a state of any shape to an output of any shape.

use burn::prelude::*;

use crate::compute::Shrinking;

/// The most cells along each side of an image that is read out as a whole.
const GRID: usize = 4;
/// The ε of the layer norm through which a sequence is read.
const EPSILON: f64 = 1e-5;

/// A tensor as rows of features, one for each sample and place.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    shape: Vec<usize>,
    /// The axis of the features.
    axis: usize,
}

impl Layout {
    pub fn new(shape: &[usize], axis: Option<usize>) -> Self {
        Self { shape: shape.into(), axis: axis.unwrap_or(if shape.len() == 3 { 2 } else { 1 }) }
    }

    /// The layout of so many time steps of this one, on an axis after that of the samples.
    pub fn repeated(mut self, steps: usize) -> Self {
        self.shape.resize(self.shape.len().max(2), 1);
        self.shape.insert(1, steps);
        Self { axis: self.axis + 1, ..self }
    }

    /// An output has its features where a state of its rank has them.
    pub fn of_output(&self, shape: &[usize]) -> Self {
        Self::new(shape, (shape.len() == self.shape.len()).then_some(self.axis))
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn features(&self) -> usize {
        self.shape.get(self.axis).copied().unwrap_or(1)
    }

    pub fn rows(&self) -> usize {
        self.shape[0] * self.places().iter().product::<usize>()
    }

    pub fn is_sequence(&self) -> bool {
        self.shape.len() > 2 && self.axis + 1 == self.shape.len()
    }

    /// The channels, height and width, if it is a batch of plain images.
    pub fn image(&self) -> Option<[usize; 3]> {
        self.shape[1..].try_into().ok().filter(|_| self.axis == 1)
    }

    /// Averages or repeats the places to these sides.
    pub fn resize<B: Backend>(&self, values: Tensor<B, 1>, sides: &[usize]) -> Tensor<B, 1> {
        if self.places() == sides {
            return values;
        }
        let mut resized = Self::new(&[&self.shape[..1], sides].concat(), Some(self.axis));
        resized.shape.insert(self.axis, self.features());
        resized.to_values(resample(self.to_rows(values), self.shape[0], &self.places(), sides))
    }

    /// Averages an image's last side down to [`GRID`] in one product, so that little is left to transpose.
    fn shrink_last_side<B: Backend>(&self, values: Tensor<B, 1>) -> (Self, Tensor<B, 1>) {
        let (mut shrunk, last) = (self.clone(), self.shape.len() - 1);
        if self.axis >= last || self.shape[last] <= GRID {
            return (shrunk, values);
        }
        shrunk.shape[last] = GRID;
        let lines = values.reshape([-1, self.shape[last] as i64]);
        let shares = shares(self.shape[last], GRID, &lines);
        (shrunk, lines.matmul(shares).reshape([-1]))
    }

    /// The sizes of the axes that hold neither samples nor features.
    fn places(&self) -> Vec<usize> {
        (1..self.shape.len()).filter(|&axis| axis != self.axis).map(|axis| self.shape[axis]).collect()
    }

    /// The products of the axes before the features, and of those after them.
    fn around(&self) -> [usize; 2] {
        let before: usize = self.shape[..self.axis].iter().product();
        [before, self.rows() / before]
    }

    fn to_rows<B: Backend>(&self, values: Tensor<B, 1>) -> Tensor<B, 2> {
        match self.around() {
            [rows, 1] => values.reshape([rows, self.features()]),
            [before, after] => {
                values.reshape([before, self.features(), after]).swap_dims(1, 2).reshape([self.rows(), self.features()])
            }
        }
    }

    fn to_values<B: Backend>(&self, rows: Tensor<B, 2>) -> Tensor<B, 1> {
        match self.around() {
            [_, 1] => rows.reshape([-1]),
            [before, after] => rows.reshape([before, after, self.features()]).swap_dims(1, 2).reshape([-1]),
        }
    }
}

/// How a state's places correspond to an output's.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    /// One prediction for each sample, which serves all the output's places.
    Whole,
    /// Each place of the state predicts the same place of the output.
    EachPlace,
    /// Each place predicts, and the predictions are averaged or repeated to the output's size.
    Resampled,
}

/// The linear map by which one state predicts one output.
#[derive(Clone, Debug)]
pub(super) struct Projection {
    state: Layout,
    output: Layout,
    mode: Mode,
}

impl Projection {
    /// There is none if the output has no rows for the state's samples, as a penalty has none.
    pub fn new(state: &Layout, output: &[usize]) -> Option<Self> {
        let output = state.of_output(output);
        let (from, to) = (state.places(), output.places());
        let same_samples = state.shape[0] == output.shape[0];
        let mode = if same_samples && to.is_empty() {
            Mode::Whole
        } else if state.rows() == output.rows()
            && (from == to || from.is_empty() || to.is_empty() || same_samples && from.len() != to.len())
        {
            Mode::EachPlace
        } else if same_samples && from.len() == to.len() {
            Mode::Resampled
        } else if same_samples
            || from.is_empty() && output.shape.len() > 1 && state.rows().is_multiple_of(output.shape[0])
        {
            Mode::Whole
        } else {
            return None;
        };
        Some(Self { state: state.clone(), output, mode })
    }

    /// The output's shape in a batch that gives the state this layout, if it follows from that.
    pub fn foresee(&self, state: &Layout) -> Option<Vec<usize>> {
        let mut shape = self.output.shape.clone();
        match self.mode {
            _ if state.shape.len() != self.state.shape.len() => return None,
            Mode::Whole if self.state.shape[0] == shape[0] && shape.len() <= 2 => shape[0] = state.shape[0],
            Mode::EachPlace if shape.len() <= 2 => shape[0] = state.rows(),
            Mode::EachPlace if shape.len() == state.shape.len() => {
                shape.clone_from(&state.shape);
                shape[state.axis] = self.output.features();
            }
            _ => return None,
        }
        Some(shape)
    }

    /// The sides that the state is averaged down to before it is read as a whole.
    fn grid(&self) -> Vec<usize> {
        let most = if self.state.is_sequence() { 1 } else { GRID };
        self.state.places().into_iter().map(|side| side.min(most)).collect()
    }

    pub fn feedback_shape(&self) -> [usize; 2] {
        let cells = if self.mode == Mode::Whole { self.grid().iter().product() } else { 1 };
        [self.output.features(), cells * self.state.features()]
    }

    /// The output that a state's activation predicts through Ψ.
    pub fn predict<B: Backend>(&self, activation: Tensor<B, 1>, feedback: Tensor<B, 2>) -> Tensor<B, 1> {
        let samples = self.output.shape[0];
        let mut features = if self.mode == Mode::Whole {
            let (state, activation) = self.state.shrink_last_side(activation);
            // A flat state may have several rows for each sample.
            let [mut from, mut to] = [state.places(), self.grid()];
            from.insert(0, state.shape[0] / samples);
            to.insert(0, 1);
            resample(state.to_rows(activation), samples, &from, &to).reshape([samples, self.feedback_shape()[1]])
        } else {
            self.state.to_rows(activation)
        };
        if self.state.is_sequence() {
            let centred = features.clone() - features.mean_dim(1);
            features = centred.clone() / (centred.square().mean_dim(1) + EPSILON).sqrt();
        }
        let rows = features.matmul(feedback.transpose());
        let places = self.output.places();
        self.output.to_values(match self.mode {
            Mode::Whole => resample(rows, samples, &[1], &[places.iter().product()]),
            Mode::EachPlace => rows,
            Mode::Resampled => resample(rows, samples, &self.state.places(), &places),
        })
    }
}

/// The matrix `[from, to]` that averages a side of one length to another.
fn shares<B: Backend>(from: usize, to: usize, like: &Tensor<B, 2>) -> Tensor<B, 2> {
    let shares = Shrinking { channels: 1, image: [from, 1], grid: [to, 1], sums: false }.shares(0);
    Tensor::from_data(TensorData::new(shares, [from, to]), (&like.device(), like.dtype()))
}

/// Adaptive average pooling of each sample's rows, along one side after another. It repeats where a side grows.
fn resample<B: Backend>(mut rows: Tensor<B, 2>, samples: usize, from: &[usize], to: &[usize]) -> Tensor<B, 2> {
    let features = rows.dims()[1];
    let mut before = samples;
    for (&from, &to) in from.iter().zip(to) {
        if from != to {
            let shares = shares(from, to, &rows).unsqueeze::<3>();
            let lines = rows.reshape([before as i64, from as i64, -1]);
            rows = shares.swap_dims(1, 2).matmul(lines).reshape([-1, features as i64]);
        }
        before *= to;
    }
    rows
}
