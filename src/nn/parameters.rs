//! Taking any Burn module apart into flat tensors, and putting other values in their place.

use std::any::Any;

use burn::{
    module::{AutodiffModule, ModuleMapper, ModuleVisitor, Param, ParamId},
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use crate::compute::{self, host};

/// One float tensor of a module: a parameter, or a statistic such as batch norm's running mean.
#[derive(Clone, Debug)]
pub(crate) struct Gene {
    pub id: ParamId,
    pub shape: Vec<usize>,
    pub trainable: bool,
    /// Whether it is a `gamma`, as all of Burn's norms call their gain.
    pub is_gain: bool,
}

impl Gene {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Each float tensor once, in the order of visiting, flat and outside any graph.
pub(crate) fn genes<B: Backend>(module: &impl Module<B>) -> (Vec<Gene>, Vec<Tensor<B, 1>>) {
    struct Collect<B: Backend>(Vec<Gene>, Vec<Tensor<B, 1>>, bool);
    impl<B: Backend> ModuleVisitor<B> for Collect<B> {
        fn enter_module(&mut self, name: &str, _: &str) {
            self.2 = name == "gamma";
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
            if learner(&self.0, param.id).is_none() {
                let gene = Gene {
                    id: param.id,
                    shape: param.dims().to_vec(),
                    trainable: param.is_require_grad(),
                    is_gain: self.2,
                };
                self.1.push(host::reshape(param.val(), [gene.size()]));
                self.0.push(gene);
            }
        }
    }
    // Counting draws lazy parameters before the clone could draw others. Recording folds batch norm's
    // last update into the statistics that visitors see.
    module.num_params();
    module.clone().into_record();
    let mut collect = Collect(Vec::new(), Vec::new(), false);
    module.visit(&mut collect);
    (collect.0, collect.1)
}

/// The values that a module has for the genes of another form of it.
pub(crate) fn values_in<B: Backend>(module: &impl Module<B>, genes: &[Gene]) -> Vec<Tensor<B, 1>> {
    struct Collect<'a, B: Backend>(&'a [Gene], Vec<Tensor<B, 1>>);
    impl<B: Backend> ModuleVisitor<B> for Collect<'_, B> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
            if learner(&self.0[..self.1.len()], param.id).is_none() {
                self.1.push(host::reshape(param.val(), [self.0[self.1.len()].size()]));
            }
        }
    }
    let mut collect = Collect(genes, Vec::new());
    module.visit(&mut collect);
    collect.1
}

/// For each of a module's genes, whether it is a running statistic.
pub(crate) fn statistics<A: AutodiffBackend, M: AutodiffModule<A>>(
    module: &M,
    genes: &[Gene],
    values: &[Tensor<A, 1>],
) -> Vec<bool> {
    // They are what a module shares with its clones. Only `valid` and `from_inner` copy them.
    let original = M::from_inner(module.valid());
    let tracers: Vec<_> = values.iter().map(|value| value.full_like(f32::NAN)).collect();
    express(original.clone(), genes, &tracers, Form::Tracked);
    let is_shared =
        |(gene, value): (&Gene, Tensor<A, 1>)| !gene.trainable && compute::to_f64s(value.narrow(0, 0, 1))[0].is_nan();
    genes.iter().zip(values_in(&original, genes)).map(is_shared).collect()
}

/// What values become in a module.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// They stay in their graph.
    Tracked,
    /// They leave it.
    Constants,
    /// New leaves. A mapped tensor that is not a leaf would silently stop training.
    Leaves,
    /// New leaves with new ids.
    Offspring,
}

/// Puts `values` in the place of the module's `genes`.
pub(crate) fn express<B: Backend, M: Module<B>>(module: M, genes: &[Gene], values: &[Tensor<B, 1>], form: Form) -> M {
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
            if let Some(made) =
                learner(&self.genes[..at], param.id).and_then(|earlier| self.made[earlier].downcast_ref())
            {
                return Param::clone(made);
            }
            let (value, dims) = (self.values[at].clone(), param.dims());
            let mut param = param.map(|_| match self.form {
                Form::Tracked => value.reshape(dims),
                Form::Constants => host::reshape(value, dims),
                Form::Leaves | Form::Offspring => host::reshape(value, dims).set_require_grad(self.genes[at].trainable),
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

/// The gene of a parameter that learns. Only these count as tied where an id comes again, since Burn gives a copy of a
/// running statistic the original's id.
pub(crate) fn learner(genes: &[Gene], id: ParamId) -> Option<usize> {
    genes.iter().position(|gene| gene.trainable && gene.id == id)
}

/// Takes out each gene's flat gradient, for a module that was expressed in [`Form::Leaves`].
pub(crate) fn gradients<A: AutodiffBackend>(
    module: &impl Module<A>,
    genes: &[Gene],
    found: &mut A::Gradients,
) -> Vec<Option<Tensor<A::InnerBackend, 1>>> {
    struct Gather<'a, A: AutodiffBackend>(&'a [Gene], &'a mut A::Gradients, Vec<Option<Tensor<A::InnerBackend, 1>>>);
    impl<A: AutodiffBackend> ModuleVisitor<A> for Gather<'_, A> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<A, D>>) {
            if let Some((at, gradient)) = learner(self.0, param.id).zip(param.grad_remove(self.1)) {
                self.2[at] = Some(host::reshape(gradient, [self.0[at].size()]));
            }
        }
    }
    let mut gather = Gather(genes, found, vec![None; genes.len()]);
    module.visit(&mut gather);
    gather.2
}

/// Flat rows, which may be a stack of one matrix, as samples of this shape.
pub(crate) fn unflatten<B: Backend, const R: usize, const D: usize>(
    rows: Tensor<B, R>,
    shape: &[usize],
) -> Tensor<B, D> {
    let count = rows.dims()[R - 2];
    rows.reshape(std::array::from_fn::<usize, D, _>(|axis| if axis == 0 { count } else { shape[axis - 1] }))
}
