//! Any Burn module's parameters as one vector, and offspring that share nothing with their parent.

use std::any::Any;

use burn::{
    module::{AutodiffModule, ModuleMapper, ModuleVisitor, Param, ParamId},
    optim::GradientsParams,
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use crate::{
    Result,
    error::check_shape,
    kernel::{self, host},
};

/// One float tensor of a module: a parameter, or a statistic such as batch norm's running mean.
#[derive(Clone, Debug)]
pub(super) struct Gene {
    pub id: ParamId,
    pub shape: Vec<usize>,
    pub trainable: bool,
}

impl Gene {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

/// The earlier gene that this id is another use of. Burn gives a copy of a running statistic the
/// original's id, so only trainable parameters count as tied.
fn tied(earlier: &[Gene], id: ParamId) -> Option<usize> {
    earlier.iter().position(|gene| gene.trainable && gene.id == id)
}

/// Each float tensor once, in the order of visiting, flat and outside any graph.
pub(super) fn genes<B: Backend>(module: &impl Module<B>) -> (Vec<Gene>, Vec<Tensor<B, 1>>) {
    struct Collect<B: Backend>(Vec<Gene>, Vec<Tensor<B, 1>>);
    impl<B: Backend> ModuleVisitor<B> for Collect<B> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
            if tied(&self.0, param.id).is_none() {
                let gene = Gene { id: param.id, shape: param.dims().to_vec(), trainable: param.is_require_grad() };
                self.1.push(host::reshape(param.val(), [gene.size()]));
                self.0.push(gene);
            }
        }
    }
    // Counting draws lazy parameters before the clone could draw others. Recording folds batch norm's
    // last update into the statistics that visitors see.
    module.num_params();
    module.clone().into_record();
    let mut collect = Collect(Vec::new(), Vec::new());
    module.visit(&mut collect);
    (collect.0, collect.1)
}

/// What values become in a module.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// They stay in their graph.
    Tracked,
    /// New leaves. A mapped tensor that is not a leaf would silently stop training.
    Leaves,
    /// New leaves with new ids.
    Offspring,
}

/// Puts `values` in the place of the module's `genes`.
pub(super) fn express<B: Backend, M: Module<B>>(module: M, genes: &[Gene], values: &[Tensor<B, 1>], form: Form) -> M {
    struct Express<'a, B: Backend> {
        genes: &'a [Gene],
        values: &'a [Tensor<B, 1>],
        form: Form,
        /// The parameters so far. Every use of a tied one must be the same leaf.
        made: Vec<Box<dyn Any>>,
    }
    impl<B: Backend> ModuleMapper<B> for Express<'_, B> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
            let at = self.made.len();
            if let Some(made) = tied(&self.genes[..at], param.id).and_then(|earlier| self.made[earlier].downcast_ref())
            {
                return Param::clone(made);
            }
            let value = self.values[at].clone().reshape(param.dims());
            let mut param = param.map(|_| match self.form {
                Form::Tracked => value,
                Form::Leaves | Form::Offspring => kernel::untracked(value).set_require_grad(self.genes[at].trainable),
            });
            if self.form == Form::Offspring {
                param.id = ParamId::new();
            }
            self.made.push(Box::new(param.clone()));
            param
        }
    }
    module.map(&mut Express { genes, values, form, made: Vec::new() })
}

/// All float tensors of a module, running statistics included, as one vector.
pub fn flatten<B: Backend>(module: &impl Module<B>) -> Tensor<B, 1> {
    let (_, values) = genes(module);
    if values.is_empty() {
        return Tensor::zeros([0], &Default::default());
    }
    kernel::untracked(Tensor::cat(values, 0))
}

/// The inverse of [`flatten`]. Too few or too many values are an error that changes nothing.
///
/// Burn's clones share their running statistics, so restore into an [`offspring`] to leave the
/// original's alone.
pub fn restore<B: Backend, M: Module<B>>(module: &mut M, values: Tensor<B, 1>) -> Result<()> {
    let (genes, old) = genes(module);
    check_shape("the vector of parameters", &[genes.iter().map(Gene::size).sum()], &values.dims())?;
    let mut start = 0;
    let part = |(gene, old): (&Gene, Tensor<B, 1>)| {
        start += gene.size();
        values.clone().slice(start - gene.size()..start).to_device(&old.device()).cast(old.dtype())
    };
    *module = express(module.clone(), &genes, &genes.iter().zip(old).map(part).collect::<Vec<_>>(), Form::Leaves);
    Ok(())
}

/// A copy that shares nothing: it has its own running statistics, its own autodiff leaves and new ids
/// for its parameters, by which optimisers keep their moments.
pub fn offspring<B: AutodiffBackend, M: AutodiffModule<B>>(parent: &M) -> M {
    let (genes, values) = genes(parent);
    express(M::from_inner(parent.valid()), &genes, &values, Form::Offspring)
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
