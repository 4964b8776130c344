//! A marked run in one file: the model, its optimiser, the rule, and the user's notes.

use std::path::{Path, PathBuf};

use burn::{
    module::{AutodiffModule, ModuleVisitor, Param},
    optim::Optimizer,
    prelude::*,
    record::{DoublePrecisionSettings, FullPrecisionSettings, NamedMpkBytesRecorder, Record, Recorder},
    tensor::{DType, backend::AutodiffBackend},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{config::MarkedRuleConfig, rule::MarkedRule};
use crate::{
    Error, Result,
    checkpoint::{self, Stored, Tensors},
    compute::{self, host},
};

const KIND: &str = "marked-run";

#[derive(Serialize, Deserialize)]
struct Description {
    rule: MarkedRuleConfig,
    rate_scale: f64,
    /// The name and shape of each float tensor. Burn loads a record of other shapes silently, or panics.
    shapes: Vec<(String, Vec<usize>)>,
    notes: serde_json::Value,
}

impl<A: AutodiffBackend> MarkedRule<A> {
    /// Saves the model, its optimiser, this rule and any notes of yours in one file, which [`MarkedRun`] opens.
    ///
    /// The file is replaced in one step, so a save that fails leaves the earlier one. A model whose parameters are not
    /// finite is refused, and so is a path that holds anything but a checkpoint.
    pub fn save<M: AutodiffModule<A>>(
        &self,
        path: impl AsRef<Path>,
        model: &M,
        optimizer: &impl Optimizer<M, A>,
        notes: &impl Serialize,
    ) -> Result<()> {
        checkpoint::save(path.as_ref(), KIND, |tensors| {
            // Counting initialises lazy parameters, for which the clone would otherwise draw values of its own.
            model.num_params();
            let record = model.clone().into_record();
            let parameters = parameters(model);
            for (name, _, values) in &parameters {
                if compute::to_f64s((values.clone() * 0.0).sum())[0].is_nan() {
                    return Err(Error::other(format!("the model's tensor `{name}` has a value that is not finite")));
                }
            }
            let is_double = parameters.iter().any(|(_, _, values)| values.dtype() == DType::F64);
            tensors.put_bytes("model".into(), encode(record, is_double)?);
            tensors.put_bytes("optimizer".into(), encode(optimizer.to_record(), is_double)?);
            tensors.put_bytes("rule".into(), encode::<A>(self.clone().into_record(), is_double)?);
            Ok(Description {
                rule: *self.config(),
                rate_scale: self.rate_scale(),
                shapes: parameters.into_iter().map(|(name, shape, _)| (name, shape)).collect(),
                notes: serde_json::to_value(notes)
                    .map_err(|error| Error::other(format!("the notes cannot be written as JSON: {error}")))?,
            })
        })
    }
}

/// A run that [`MarkedRule::save`] has saved. Build the model and the optimiser as that run did, and load them from here.
pub struct MarkedRun {
    path: PathBuf,
    description: Description,
    tensors: Tensors,
}

impl MarkedRun {
    /// Reads the file whole, and verifies it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Stored::load(path, &[KIND], |stored| {
            Ok(Self { path: path.into(), description: stored.state()?, tensors: stored.tensors })
        })
    }

    /// The notes that were saved with the run.
    pub fn notes<N: DeserializeOwned>(&self) -> Result<N> {
        N::deserialize(&self.description.notes)
            .map_err(|error| Error::file(&self.path, format!("its notes are not understood: {error}")))
    }

    /// The rule, with its settings, its readouts and its number of steps.
    pub fn rule<B: Backend>(&self, device: &B::Device) -> Result<MarkedRule<B>> {
        let in_file = |cause: Error| Error::in_file(&self.path, "", cause);
        let rule = self.description.rule.init::<B>().map_err(in_file)?;
        rule.set_rate_scale(self.description.rate_scale).map_err(in_file)?;
        Ok(rule.load_record(self.decode::<B, _>("rule", device)?))
    }

    /// Gives `model` with the saved parameters. Its backend need not have autodiff. A model with other tensors or other
    /// shapes is an error.
    pub fn load_model<B: Backend, M: Module<B>>(&self, model: M, device: &B::Device) -> Result<M> {
        let saved = &self.description.shapes;
        let given: Vec<_> = parameters(&model).into_iter().map(|(name, shape, _)| (name, shape)).collect();
        if let Some(index) = (0..saved.len().max(given.len())).find(|&index| saved.get(index) != given.get(index)) {
            let [saved, given] = [saved, &given].map(|shapes| match shapes.get(index) {
                Some((name, shape)) => format!("`{name}` of shape {shape:?}"),
                None => "no further tensor".into(),
            });
            let cause = format!("it has {saved}, where the model has {given}. Build the model as the saved run did");
            return Err(Error::file(&self.path, cause));
        }
        Ok(model.load_record(self.decode("model", device)?))
    }

    /// Gives `optimizer` with the saved moments. They belong to the model that [`load_model`](Self::load_model) gives.
    pub fn load_optimizer<A: AutodiffBackend, M: AutodiffModule<A>, O: Optimizer<M, A>>(
        &self,
        optimizer: O,
        device: &A::Device,
    ) -> Result<O> {
        Ok(optimizer.load_record(self.decode("optimizer", device)?))
    }

    fn decode<B: Backend, R: Record<B>>(&self, name: &str, device: &B::Device) -> Result<R> {
        let data = self.tensors.0.get(name).ok_or_else(|| Error::file(&self.path, format!("its {name} is missing")))?;
        // Each tensor tells its own precision, so this recorder reads both.
        NamedMpkBytesRecorder::<DoublePrecisionSettings>::new()
            .load(data.as_bytes().to_vec(), device)
            .map_err(|error| Error::file(&self.path, format!("its {name} is of another type ({error})")))
    }
}

impl std::fmt::Debug for MarkedRun {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("MarkedRun").field(&self.path).finish()
    }
}

fn encode<B: Backend>(record: impl Record<B>, is_double: bool) -> Result<Vec<u8>> {
    let bytes = if is_double {
        NamedMpkBytesRecorder::<DoublePrecisionSettings>::new().record(record, ())
    } else {
        NamedMpkBytesRecorder::<FullPrecisionSettings>::new().record(record, ())
    };
    bytes.map_err(Error::other)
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
