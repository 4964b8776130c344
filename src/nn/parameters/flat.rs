//! Reading a module's float tensors as flat values, and loading other values in their place.

use std::any::Any;

use burn::{
    module::{ModuleMapper, ModuleVisitor, Param, ParamId},
    prelude::*,
};

use crate::compute::host;

/// Describes one float tensor of a module: a parameter, or a statistic such as batch norm's running mean.
#[derive(Clone, Debug)]
pub(crate) struct ParameterInfo {
    pub id: ParamId,
    pub shape: Vec<usize>,
    /// False for frozen parameters and for running statistics.
    pub trainable: bool,
    /// Whether its field is called `gamma`, as the gain is in all of Burn's norms.
    pub is_gain: bool,
}

impl ParameterInfo {
    /// The number of values in the tensor.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

/// What flat values become when they are loaded into a module.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// They stay in their autodiff graph, so that gradients reach whatever they were computed from.
    Tracked,
    /// They belong to no graph, and get no gradients.
    Constants,
    /// The trainable ones are new leaves. A mapped tensor that is not a leaf would silently stop training.
    Leaves,
    /// They are new leaves with new ids, so that an optimiser keeps separate moments for them.
    Exported,
}

/// Describes each float tensor of a module, and gives its values flat and outside any graph.
///
/// The order is that of Burn's visitors. A tied parameter is listed once.
pub(crate) fn read<B: Backend>(module: &impl Module<B>) -> (Vec<ParameterInfo>, Vec<Tensor<B, 1>>) {
    struct Reader<B: Backend> {
        parameters: Vec<ParameterInfo>,
        values: Vec<Tensor<B, 1>>,
        in_gain: bool,
    }
    impl<B: Backend> ModuleVisitor<B> for Reader<B> {
        fn enter_module(&mut self, name: &str, _: &str) {
            self.in_gain = name == "gamma";
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
            if find_trainable(&self.parameters, param.id).is_none() {
                let info = ParameterInfo {
                    id: param.id,
                    shape: param.dims().to_vec(),
                    trainable: param.is_require_grad(),
                    is_gain: self.in_gain,
                };
                self.values.push(host::reshape(param.val(), [info.size()]));
                self.parameters.push(info);
            }
        }
    }
    // Counting initialises lazy parameters, for which the clone would otherwise draw values of its own.
    module.num_params();
    // Making a record folds batch norm's last update into the statistics that visitors see.
    module.clone().into_record();
    let mut reader = Reader { parameters: Vec::new(), values: Vec::new(), in_gain: false };
    module.visit(&mut reader);
    (reader.parameters, reader.values)
}

/// Replaces the float tensors of a module, which `parameters` describe, by `values`.
///
/// Clones of the module share its running statistics, and so see the new ones too.
pub(crate) fn load<B: Backend, M: Module<B>>(
    module: M,
    parameters: &[ParameterInfo],
    values: &[Tensor<B, 1>],
    form: Form,
) -> M {
    struct Loader<'a, B: Backend> {
        parameters: &'a [ParameterInfo],
        values: &'a [Tensor<B, 1>],
        form: Form,
        /// The parameters that have been loaded so far. Every use of a tied one must be the same leaf.
        loaded: Vec<Box<dyn Any>>,
    }
    impl<B: Backend> ModuleMapper<B> for Loader<'_, B> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
            let index = self.loaded.len();
            let earlier_use = find_trainable(&self.parameters[..index], param.id);
            if let Some(tied) = earlier_use.and_then(|earlier| self.loaded[earlier].downcast_ref()) {
                return Param::clone(tied);
            }
            let value = self.values[index].clone();
            let mut param = param.map(|old| match self.form {
                Form::Tracked => value.reshape(old.dims()),
                Form::Constants => host::reshape(value, old.dims()),
                Form::Leaves | Form::Exported => {
                    host::reshape(value, old.dims()).set_require_grad(self.parameters[index].trainable)
                }
            });
            if self.form == Form::Exported {
                param.id = ParamId::new();
            }
            self.loaded.push(Box::new(param.clone()));
            param
        }
    }
    module.map(&mut Loader { parameters, values, form, loaded: Vec::new() })
}

/// The index of the trainable parameter with this id.
///
/// An id that comes twice means a tie only for these, since Burn gives a copy of a running statistic the original's id.
pub(super) fn find_trainable(parameters: &[ParameterInfo], id: ParamId) -> Option<usize> {
    parameters.iter().position(|info| info.trainable && info.id == id)
}

/// Turns flat rows into a batch of samples of this shape.
pub(crate) fn unflatten<B: Backend, const D: usize>(rows: Tensor<B, 2>, shape: &[usize]) -> Tensor<B, D> {
    let count = rows.dims()[0];
    rows.reshape(std::array::from_fn::<usize, D, _>(|axis| if axis == 0 { count } else { shape[axis - 1] }))
}
