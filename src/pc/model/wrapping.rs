//! Any Burn module as a layer, with Burn's autodiff for the derivatives inside that layer.

use std::{
    any::Any,
    sync::{Arc, Mutex, PoisonError},
};

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::KppcLayer;
use crate::{
    Error, Result,
    error::{MEMORY_LIMIT, check_positive, check_shape, check_size, size_of_shape},
    genes::{Form, Gene, express, genes, unflatten},
    graph,
    kernel::{self, Callee, Function, Matrices},
    pc::config::{Code, KppcLayerConfig, LayerKind, Outline, Passes, WrappedModule},
    random::{self, Purpose},
};

type Build<M, A> = Arc<dyn Fn(&Matrices<A>, Option<&Matrices<A>>, Form) -> M + Send + Sync>;
/// From the input, W and perhaps b, each as a stack of one, to the output and the shape of one sample of it.
type Apply<A> = Arc<dyn Fn(&[Matrices<A>]) -> (Matrices<A>, Vec<usize>) + Send + Sync>;

/// Which of W and b holds a gene.
fn slot(gene: &Gene) -> Option<usize> {
    gene.trainable.then_some(usize::from(gene.shape.len() == 1))
}

impl KppcLayerConfig {
    /// A layer that predicts `forward(module, f(z))`, and starts from the module's parameters.
    ///
    /// `input_shape` is that of one sample. The layer runs on `A` and on its inner backend. Matrices
    /// learn as W does, vectors as b does, and frozen parameters stay. Settling needs a prediction
    /// that is a fixed function of its own sample, so dropout and batch norm are refused.
    ///
    /// ```
    /// use backburn::pc::KppcLayerConfig;
    /// use burn::nn::{LayerNorm, LayerNormConfig};
    /// # type A = burn::backend::Autodiff<backburn::DefaultBackend>;
    ///
    /// let norm = LayerNormConfig::new(8).init::<A>(&Default::default());
    /// let layer = KppcLayerConfig::module(&norm, &[4, 8], LayerNorm::forward::<3>)?;
    /// assert_eq!(layer.d_output, 32);
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn module<A: AutodiffBackend, M: AutodiffModule<A> + 'static, const I: usize, const O: usize>(
        module: &M,
        input_shape: &[usize],
        forward: impl Fn(&M, Tensor<A, I>) -> Tensor<A, O> + Send + Sync + 'static,
    ) -> Result<Self> {
        check_shape("the list of a sample's sides", &[I.saturating_sub(1)], &[input_shape.len()])?;
        let d_input = size_of_shape(input_shape);
        check_positive("the size of a sample", d_input)?;
        check_size("a sample", (d_input as u64).saturating_mul(16), MEMORY_LIMIT)?;

        let (genes, values) = genes(module);
        let device = values.first().map(Tensor::device).unwrap_or_default();
        let (mut first_values, mut frozen) = ([Vec::new(), Vec::new()], crc32fast::Hasher::new());
        for (gene, value) in genes.iter().zip(&values) {
            match slot(gene) {
                Some(slot) => first_values[slot].extend(kernel::to_f64s(value.clone())),
                None => frozen.update(value.to_data().convert::<f32>().as_bytes()),
            }
        }
        let build = builder(module, genes, values);
        let (shape, rebuild) = (input_shape.to_vec(), build.clone());
        let apply: Apply<A> = Arc::new(move |arguments| {
            let module = rebuild(&arguments[1], arguments.get(2), Form::Tracked);
            let output = forward(&module, unflatten(arguments[0].clone().squeeze_dim(0), &shape));
            let dims = output.dims();
            (output.reshape([1, dims[0], dims[1..].iter().product()]), dims[1..].to_vec())
        });
        let name = std::any::type_name::<M>();
        let output_shape = probe(name, &apply, d_input, &first_values, &device)?;
        let [weight_count, bias_count] = first_values.each_ref().map(Vec::len);
        let d_output = size_of_shape(&output_shape);
        let code = Code {
            first_values,
            shapes: [input_shape.to_vec(), output_shape],
            passes: passes(apply),
            build: Box::new(build),
        };
        let outline = Outline { d_input, d_output, weight_count, bias_count, frozen_checksum: frozen.finalize() };
        let wrapped = WrappedModule { name: name.into(), outline, code: Some(Arc::new(code)) };
        Ok(Self::new(d_input, d_output).with_kind(LayerKind::Module(wrapped)))
    }
}

fn builder<A: AutodiffBackend, M: AutodiffModule<A> + 'static>(
    module: &M,
    genes: Vec<Gene>,
    frozen: Vec<Tensor<A, 1>>,
) -> Build<M, A> {
    // Only the way through `from_inner` leaves the user's running statistics alone.
    let template = Mutex::new(M::from_inner(module.valid()));
    Arc::new(move |weight, bias, form| {
        let mut ends = [0; 2];
        let value = |(gene, frozen): (&Gene, &Tensor<A, 1>)| {
            let Some(slot) = slot(gene) else { return frozen.clone().to_device(&weight.device()) };
            ends[slot] += gene.size();
            let source = bias.filter(|_| slot == 1).unwrap_or(weight);
            source.clone().narrow(2, ends[slot] - gene.size(), gene.size()).reshape([gene.size()])
        };
        let values: Vec<_> = genes.iter().zip(&frozen).map(value).collect();
        let module = template.lock().unwrap_or_else(PoisonError::into_inner).clone();
        express(module, &genes, &values, form)
    })
}

/// Each pass for the autodiff backend and for its inner one.
fn passes<A: AutodiffBackend>(apply: Apply<A>) -> Passes {
    type Inner<A> = Matrices<<A as AutodiffBackend>::InnerBackend>;
    let callee = |outer: Function<A>, inner: Function<A::InnerBackend>| {
        Callee(vec![Arc::new(outer) as Arc<dyn Any + Send + Sync>, Arc::new(inner)])
    };
    // Only the arguments whose gradients are wanted are tracked.
    let backward = |wanted: fn(usize) -> bool| {
        let apply = apply.clone();
        let pull = Arc::new(move |mut arguments: Vec<Inner<A>>| -> Vec<Inner<A>> {
            graph::exclusive(|| {
                let error = arguments.remove(0);
                let leaves = (0..)
                    .zip(arguments)
                    .map(|(index, value)| Matrices::<A>::from_inner(value).set_require_grad(wanted(index)));
                let leaves: Vec<_> = leaves.collect();
                // A module that ignores what is wanted would otherwise have no graph at all.
                let anchor = Matrices::<A>::zeros([1; 3], (&error.device(), error.dtype())).require_grad();
                let found = graph::backward_from(apply(&leaves).0 + anchor, error);
                let gradient = |leaf: Matrices<A>| leaf.grad(&found).unwrap_or_else(|| leaf.inner().zeros_like());
                leaves.into_iter().filter(Tensor::is_require_grad).map(gradient).collect()
            })
        });
        let inner = pull.clone();
        callee(
            Box::new(move |arguments| {
                pull(arguments.into_iter().map(Tensor::inner).collect()).into_iter().map(Tensor::from_inner).collect()
            }),
            Box::new(move |arguments| inner(arguments)),
        )
    };
    let (to_input, to_parameters, tracked) = (backward(|index| index == 0), backward(|index| index > 0), apply.clone());
    let forward = callee(
        Box::new(move |arguments| vec![tracked(&arguments).0]),
        Box::new(move |arguments| {
            let arguments: Vec<_> = arguments.into_iter().map(Tensor::from_inner).collect();
            vec![graph::forward_only::<A, _>(&arguments[0].device(), || apply(&arguments).0.inner())]
        }),
    );
    Passes { forward, to_input, to_parameters }
}

/// The shape of a sample of the output, if a sample gets the same prediction again in other company.
fn probe<A: AutodiffBackend>(
    name: &str,
    apply: &Apply<A>,
    d_input: usize,
    values: &[Vec<f64>; 2],
    device: &A::Device,
) -> Result<Vec<usize>> {
    let row = |values: &Vec<f64>| {
        let padded: Vec<f64> = values.iter().copied().chain(values.is_empty().then_some(0.0)).collect();
        Matrices::<A>::from_data(TensorData::new(padded, [1, 1, values.len().max(1)]), kernel::home::<A>(device))
    };
    let mut generator = random::generator(0, Purpose::Probe, 0);
    let [kept, one, other] = [(64, 1.0), (4, 1.0), (4, 5.0)].map(|(rows, spread)| {
        random::normal([1, rows.min(4 + 4096 / d_input), d_input], spread, &mut generator, device)
    });
    let run = |company: Matrices<A>| -> Result<(Vec<usize>, Vec<f64>)> {
        let input = Tensor::cat(vec![kept.clone(), company], 1);
        let rows = input.dims()[1];
        let (output, shape) = graph::forward_only::<A, _>(device, || apply(&[input, row(&values[0]), row(&values[1])]));
        check_shape("the module's list of output rows", &[rows], &output.dims()[1..2])?;
        Ok((shape, kernel::to_f64s(output.inner().narrow(1, 0, kept.dims()[1]))))
    };
    let ((shape, first), (_, second)) = (run(one)?, run(other)?);
    if first.iter().zip(&second).any(|(first, second)| (first - second).abs() > 1e-4 * (1.0 + first.abs())) {
        let requirement = "a function of that sample alone: set dropout to 0, and use layer norm for batch norm";
        return Err(Error::invalid(
            format!("the output of `{name}` for a sample"),
            "random or dependent on its batch",
            requirement,
        ));
    }
    Ok(shape)
}

impl<A: AutodiffBackend> KppcLayer<A> {
    /// The wrapped module, of its own type `M`, with this layer's parameters.
    pub fn to_module<M: 'static>(&self) -> Result<M> {
        self.check_shapes(0)?;
        let code = if let LayerKind::Module(module) = &self.config().kind { module.code.as_ref() } else { None };
        let wrong = || Error::invalid("the layer", "of another type", format!("a `{}`", std::any::type_name::<M>()));
        let build = code.and_then(|code| code.build.downcast_ref::<Build<M, A>>()).ok_or_else(wrong)?;
        Ok(build(&self.weight().unsqueeze(), self.bias().map(Tensor::unsqueeze).as_ref(), Form::Offspring))
    }
}
