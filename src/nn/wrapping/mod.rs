//! Any Burn module as a layer, with Burn's autodiff for the derivatives inside that layer.

mod packing;
mod passes;

use std::sync::Arc;

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use self::{
    packing::Packing,
    passes::{Apply, Runner},
};
use super::{
    config::{Code, KppcLayerConfig, LayerKind, Outline, WrappedModule},
    model::KppcLayer,
    parameters::unflatten,
};
use crate::{
    Error, Result,
    compute::Matrices,
    support::error::{check_positive, check_shape, check_size, size_of_shape},
};

impl KppcLayerConfig {
    /// A layer that predicts `forward(module, f(z))`, and starts from the module's parameters.
    ///
    /// `input_shape` is that of one sample. The layer runs on `A` and on its inner backend. Matrices
    /// learn as W does, vectors as b does, and frozen parameters stay. So a norm's gain takes no direct step, and under
    /// `Gated` or `Plain` it shrinks in a long run: use `Primed`.
    ///
    /// `forward` runs on `A`, where Burn's batch norm and dropout always train. If the module has either, use
    /// [`module_with_inference`](Self::module_with_inference), or else its predictions will too.
    ///
    /// ```
    /// use backburn::pc::KppcLayerConfig;
    /// use burn::nn::{LayerNorm, LayerNormConfig};
    /// # type A = burn::backend::Autodiff<backburn::DefaultBackend>;
    ///
    /// let norm = LayerNormConfig::new(8).init::<A>(&Default::default());
    /// let layer = KppcLayerConfig::module(&norm, &[4, 8], LayerNorm::forward::<3>)?;
    /// assert_eq!(layer.d_output(), 32);
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn module<A: AutodiffBackend, M: AutodiffModule<A> + 'static, const I: usize, const O: usize>(
        module: &M,
        input_shape: &[usize],
        forward: impl Fn(&M, Tensor<A, I>) -> Tensor<A, O> + Send + Sync + 'static,
    ) -> Result<Self> {
        wrap(module, input_shape, on_rows(input_shape, forward)?, None)
    }

    /// [`module`](Self::module), with the same function again for the inner backend. Inference uses that one, and so
    /// the running statistics and no dropout. So does training, if this layer and all below it are frozen.
    ///
    /// ```
    /// use backburn::pc::KppcLayerConfig;
    /// use burn::nn::{BatchNorm, BatchNormConfig};
    /// # type A = burn::backend::Autodiff<backburn::DefaultBackend>;
    ///
    /// let norm = BatchNormConfig::new(8).init::<A>(&Default::default());
    /// KppcLayerConfig::module_with_inference(&norm, &[8], BatchNorm::forward::<2>, BatchNorm::forward::<2>)?;
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn module_with_inference<A: AutodiffBackend, M: AutodiffModule<A> + 'static, const I: usize, const O: usize>(
        module: &M,
        input_shape: &[usize],
        forward: impl Fn(&M, Tensor<A, I>) -> Tensor<A, O> + Send + Sync + 'static,
        infer: impl Fn(&M::InnerModule, Tensor<A::InnerBackend, I>) -> Tensor<A::InnerBackend, O> + Send + Sync + 'static,
    ) -> Result<Self> {
        wrap(module, input_shape, on_rows(input_shape, forward)?, Some(on_rows(input_shape, infer)?))
    }
}

fn on_rows<B: Backend, M, const I: usize, const O: usize>(
    shape: &[usize],
    forward: impl Fn(&M, Tensor<B, I>) -> Tensor<B, O> + Send + Sync + 'static,
) -> Result<Apply<M, B>> {
    check_shape("the list of a sample's sides", &[I.saturating_sub(1)], &[shape.len()])?;
    let shape = shape.to_vec();
    Ok(Box::new(move |module, rows| {
        let output = forward(module, unflatten(rows, &shape));
        let dims = output.dims();
        (output.reshape([1, dims[0], dims[1..].iter().product()]), dims[1..].to_vec())
    }))
}

fn wrap<A: AutodiffBackend, M: AutodiffModule<A> + 'static>(
    module: &M,
    input_shape: &[usize],
    forward: Apply<M, A>,
    infer: Option<Apply<M::InnerModule, A::InnerBackend>>,
) -> Result<KppcLayerConfig> {
    let d_input = size_of_shape(input_shape);
    check_positive("the size of a sample", d_input)?;
    check_size("a sample", (d_input as u64).saturating_mul(16), crate::memory_limit())?;

    let packing = Arc::new(Packing::new(module));
    let (runner, output_shape) = Runner::new(packing.clone(), forward, infer, d_input)?;
    let (first_values, d_output) = (packing.first_values(), size_of_shape(&output_shape));
    let [weight_count, bias_count, statistic_count] = first_values.each_ref().map(Vec::len);
    let frozen_checksum = packing.frozen_checksum();
    let outline = Outline { d_input, d_output, weight_count, bias_count, statistic_count, frozen_checksum };
    let shapes = [input_shape.to_vec(), output_shape];
    let build: Build<M, A> = Box::new(move |rows| packing.template.export(&packing.unpack_tracked(rows)));
    let code = Code { first_values, shapes, passes: runner.passes(), build: Box::new(build) };
    let wrapped = WrappedModule { name: std::any::type_name::<M>().into(), outline, code: Some(Arc::new(code)) };
    Ok(KppcLayerConfig::new(d_input, d_output).with_kind(LayerKind::Module(wrapped)))
}

type Build<M, A> = Box<dyn Fn(&[Matrices<A>]) -> M + Send + Sync>;

impl<A: AutodiffBackend> KppcLayer<A> {
    /// The wrapped module, of its own type `M`, with this layer's parameters and running statistics.
    pub fn to_module<M: 'static>(&self) -> Result<M> {
        self.check_shapes(0)?;
        let code = if let LayerKind::Module(module) = &self.config().unit.kind { module.code.as_ref() } else { None };
        let wrong = || Error::invalid("the layer", "of another type", format!("a `{}`", std::any::type_name::<M>()));
        let build = code.and_then(|code| code.build.downcast_ref::<Build<M, A>>()).ok_or_else(wrong)?;
        Ok(build(&self.values().into_iter().map(Tensor::unsqueeze).collect::<Vec<_>>()))
    }
}
