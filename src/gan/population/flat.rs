//! Any Burn module's parameters as one vector, and offspring that share nothing with their parent.

use burn::{
    module::{AutodiffModule, ModuleVisitor, Param},
    optim::GradientsParams,
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use crate::{
    Result,
    compute::{self, graph},
    nn::parameters::{self, Form, ParameterInfo, Template},
    support::error::check_shape,
};

/// All float tensors of a module, running statistics included, as one vector.
pub fn flatten<B: Backend>(module: &impl Module<B>) -> Tensor<B, 1> {
    let (_, values) = parameters::read(module);
    if values.is_empty() {
        return Tensor::zeros([0], &Default::default());
    }
    compute::untracked(Tensor::cat(values, 0))
}

/// The inverse of [`flatten`]. Too few or too many values are an error that changes nothing.
///
/// Burn's clones share their running statistics, so load into an [`offspring`] to leave the
/// original's alone.
pub fn load_flat<B: Backend, M: Module<B>>(module: &mut M, values: Tensor<B, 1>) -> Result<()> {
    let (infos, old_values) = parameters::read(module);
    check_shape("the vector of parameters", &[infos.iter().map(ParameterInfo::size).sum()], &values.dims())?;
    let mut parts = Vec::new();
    let mut start = 0;
    for (info, old) in infos.iter().zip(old_values) {
        parts.push(values.clone().slice(start..start + info.size()).to_device(&old.device()).cast(old.dtype()));
        start += info.size();
    }
    *module = parameters::load(module.clone(), &infos, &parts, Form::Leaves);
    Ok(())
}

/// A copy that shares nothing: it has its own running statistics, its own autodiff leaves and new ids
/// for its parameters, by which optimisers keep their moments.
pub fn offspring<B: AutodiffBackend, M: AutodiffModule<B>>(parent: &M) -> M {
    let template = Template::new(parent);
    let values: Vec<_> = template.values().iter().cloned().map(Tensor::from_inner).collect();
    graph::forward_only::<B, _>(&template.device(), || template.export(&values))
}

/// Sets to zero the gradients that have been accumulated for this module, and leaves the others.
pub fn zero_gradients<B: AutodiffBackend>(module: &impl AutodiffModule<B>, gradients: &mut GradientsParams) {
    struct Zero<'a>(&'a mut GradientsParams);
    impl<B: AutodiffBackend> ModuleVisitor<B> for Zero<'_> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
            if let Some(gradient) = self.0.remove::<B::InnerBackend, D>(param.id) {
                self.0.register(param.id, gradient.zeros_like());
            }
        }
    }
    module.visit(&mut Zero(gradients));
}
