//! A user's model and optimiser as bytes.

use burn::{
    module::{AutodiffModule, ModuleVisitor, Param},
    optim::Optimizer,
    prelude::*,
    record::{DoublePrecisionSettings, FullPrecisionSettings, NamedMpkBytesRecorder, Record, Recorder},
    tensor::{DType, backend::AutodiffBackend},
};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    compute::{self, host},
};

/// The name and shape of each float tensor of a model. Burn loads a record of other shapes silently, or panics.
pub(super) type Shapes = Vec<(String, Vec<usize>)>;

/// The records of a model and of its optimiser.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredModel {
    pub shapes: Shapes,
    pub model: TensorData,
    pub optimizer: TensorData,
}

impl StoredModel {
    /// Refuses a model whose parameters are not finite.
    pub fn new<A: AutodiffBackend, M: AutodiffModule<A>>(model: &M, optimizer: &impl Optimizer<M, A>) -> Result<Self> {
        // Counting initialises lazy parameters, for which the clone would otherwise draw values of its own.
        model.num_params();
        let parameters = parameters(model);
        for (name, _, values) in &parameters {
            if compute::to_f64s((values.clone() * 0.0).sum())[0].is_nan() {
                return Err(Error::other(format!("the model's tensor `{name}` has a value that is not finite")));
            }
        }
        Ok(Self {
            shapes: parameters.into_iter().map(|(name, shape, _)| (name, shape)).collect(),
            model: encode(model.clone().into_record(), model)?,
            optimizer: encode(optimizer.to_record(), model)?,
        })
    }
}

/// Checks that a model has the tensors of a saved one.
pub(super) fn check_shapes<B: Backend>(saved: &Shapes, model: &impl Module<B>) -> Result<()> {
    let given: Shapes = parameters(model).into_iter().map(|(name, shape, _)| (name, shape)).collect();
    let Some(index) = (0..saved.len().max(given.len())).find(|&index| saved.get(index) != given.get(index)) else {
        return Ok(());
    };
    let [saved, given] = [saved, &given].map(|shapes| match shapes.get(index) {
        Some((name, shape)) => format!("`{name}` of shape {shape:?}"),
        None => "no further tensor".into(),
    });
    Err(Error::other(format!("it has {saved}, where the model has {given}. Build the model as the saved run did")))
}

/// A record as a tensor of bytes, in the precision of this model.
pub(super) fn encode<B: Backend>(record: impl Record<B>, model: &impl Module<B>) -> Result<TensorData> {
    let bytes = if parameters(model).iter().any(|(_, _, values)| values.dtype() == DType::F64) {
        NamedMpkBytesRecorder::<DoublePrecisionSettings>::new().record(record, ())
    } else {
        NamedMpkBytesRecorder::<FullPrecisionSettings>::new().record(record, ())
    };
    let bytes = bytes.map_err(Error::other)?;
    let length = bytes.len();
    Ok(TensorData::new(bytes, [length]))
}

/// The inverse of [`encode`]. An error calls the record by `name`.
pub(super) fn decode<B: Backend, R: Record<B>>(name: &str, bytes: &TensorData, device: &B::Device) -> Result<R> {
    // Each tensor tells its own precision, so this recorder reads both.
    NamedMpkBytesRecorder::<DoublePrecisionSettings>::new()
        .load(bytes.as_bytes().to_vec(), device)
        .map_err(|error| Error::other(format!("its {name} is of another type ({error})")))
}

pub(super) fn notes_as_json(notes: &impl Serialize) -> Result<serde_json::Value> {
    serde_json::to_value(notes).map_err(|error| Error::other(format!("the notes cannot be written as JSON: {error}")))
}

/// The path of a tensor's field, its shape, and its values outside any graph.
type Named<B> = (String, Vec<usize>, Tensor<B, 1>);

/// Each float tensor of a model. A tied one is listed at each use, since only an autodiff backend can tell ties.
fn parameters<B: Backend>(model: &impl Module<B>) -> Vec<Named<B>> {
    struct Lister<B: Backend> {
        path: Vec<String>,
        found: Vec<Named<B>>,
    }
    impl<B: Backend> ModuleVisitor<B> for Lister<B> {
        fn enter_module(&mut self, name: &str, _: &str) {
            self.path.push(name.into());
        }

        fn exit_module(&mut self, _: &str, _: &str) {
            self.path.pop();
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
            let shape = param.dims().to_vec();
            let values = host::reshape(param.val(), [shape.iter().product()]);
            self.found.push((self.path.join("."), shape, values));
        }
    }
    let mut lister = Lister { path: Vec::new(), found: Vec::new() };
    model.visit(&mut lister);
    lister.found
}
