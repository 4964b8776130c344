//! Any Burn module as a layer, with Burn's autodiff for the derivatives inside that layer.

mod masks;
mod packing;
mod passes;

use std::sync::Arc;

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use self::{
    packing::Packing,
    passes::{Apply, ModulePasses},
};
use super::parameters::check_strides;
use super::{
    config::{KppcLayerConfig, LayerKind, ModuleCode, ModuleSizes, WrappedModule},
    model::KppcLayer,
    parameters::unflatten,
};
use crate::{
    Error, Result,
    compute::Matrix,
    support::error::{check_positive, check_size, size_of_shape},
};

impl KppcLayerConfig {
    /// A layer that predicts `train(module, f(z))`, and starts from the module's parameters.
    ///
    /// `input_shape` is that of one sample. The layer runs on `A` and on its inner backend. Matrices
    /// learn as W does, vectors as b does, and frozen parameters stay. So a norm's gain takes no direct step, and under
    /// `Gated` or `Plain` it shrinks in a long run: use `Primed`.
    ///
    /// Burn turns batch norm and dropout to inference only on the inner backend. So pass the module's forward function
    /// twice: as `train` for `A`, and as `infer` for the inner backend. Predictions use `infer`, and so the running
    /// statistics and no dropout. Training uses it too, if this layer and all below it are frozen.
    ///
    /// ```
    /// use backburn::pc::KppcLayerConfig;
    /// use burn::nn::{LayerNorm, LayerNormConfig};
    /// # type A = burn::backend::Autodiff<backburn::DefaultBackend>;
    ///
    /// let norm = LayerNormConfig::new(8).init::<A>(&Default::default());
    /// let layer = KppcLayerConfig::module(&norm, &[4, 8], LayerNorm::forward::<3>, LayerNorm::forward::<3>)?;
    /// assert_eq!(layer.d_output(), 32);
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn module<A: AutodiffBackend, M: AutodiffModule<A> + 'static, const I: usize, const O: usize>(
        module: &M,
        input_shape: &[usize],
        train: impl Fn(&M, Tensor<A, I>) -> Tensor<A, O> + Send + Sync + 'static,
        infer: impl Fn(&M::InnerModule, Tensor<A::InnerBackend, I>) -> Tensor<A::InnerBackend, O> + Send + Sync + 'static,
    ) -> Result<Self> {
        if input_shape.len() + 1 != I {
            return Err(Error::other(format!(
                "a sample has the shape {input_shape:?}, but the module takes batches with {I} axes. \
                 Give the sizes of all axes but the first"
            )));
        }
        wrap(module, input_shape, on_rows(input_shape, train), on_rows(input_shape, infer))
    }
}

/// Turns a function of samples with this shape into one of flat rows.
fn on_rows<B: Backend, M, const I: usize, const O: usize>(
    shape: &[usize],
    forward: impl Fn(&M, Tensor<B, I>) -> Tensor<B, O> + Send + Sync + 'static,
) -> Apply<M, B> {
    let shape = shape.to_vec();
    Box::new(move |module, rows| {
        let output = forward(module, unflatten(rows, &shape));
        let dims = output.dims();
        (output.reshape([dims[0], dims[1..].iter().product()]), dims[1..].to_vec())
    })
}

fn wrap<A: AutodiffBackend, M: AutodiffModule<A> + 'static>(
    module: &M,
    input_shape: &[usize],
    train: Apply<M, A>,
    infer: Apply<M::InnerModule, A::InnerBackend>,
) -> Result<KppcLayerConfig> {
    let d_input = size_of_shape(input_shape);
    check_positive("the size of a sample", d_input)?;
    check_size("a sample", (d_input as u64).saturating_mul(16), crate::memory_limit())?;

    check_strides(module)?;
    let packing = Arc::new(Packing::new(module));
    let (passes, output_shape) = ModulePasses::new(packing.clone(), train, infer, d_input)?;
    let d_output = size_of_shape(&output_shape);
    let first_values = packing.first_values();
    let [weight_count, bias_count, statistic_count] = first_values.each_ref().map(Vec::len);
    let frozen_checksum = packing.frozen_checksum();
    let sizes = ModuleSizes { d_input, d_output, weight_count, bias_count, statistic_count, frozen_checksum };
    let shapes = [input_shape.to_vec(), output_shape];
    let build: Build<M, A> = Box::new(move |rows| packing.template.export(&packing.unpack_tracked(rows)));
    let code = ModuleCode { first_values, shapes, functions: passes.into_functions(), build: Box::new(build) };
    let wrapped = WrappedModule { name: std::any::type_name::<M>().into(), sizes, code: Some(Arc::new(code)) };
    Ok(KppcLayerConfig::new(d_input, d_output).with_kind(LayerKind::Module(wrapped)))
}

/// Makes the module again from a layer's rows of weights, biases and statistics.
type Build<M, A> = Box<dyn Fn(&[Matrix<A>]) -> M + Send + Sync>;

impl<A: AutodiffBackend> KppcLayer<A> {
    /// The wrapped module, of its own type `M`, with this layer's parameters and running statistics.
    pub fn to_module<M: 'static>(&self) -> Result<M> {
        self.check_shapes(0)?;
        let code = if let LayerKind::Module(module) = &self.config().unit.kind { module.code.as_ref() } else { None };
        let wrong = || {
            Error::other(format!(
                "the layer does not wrap a `{}`. Ask for the type that it was made from",
                std::any::type_name::<M>()
            ))
        };
        let build = code.and_then(|code| code.build.downcast_ref::<Build<M, A>>()).ok_or_else(wrong)?;
        Ok(build(&self.values()))
    }
}
