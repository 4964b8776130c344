//! Any Burn module as a layer, with Burn's autodiff for the derivatives inside that layer.

use std::{
    any::Any,
    sync::{Arc, Mutex, PoisonError},
};

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};
use serde::{Deserialize, Serialize};

use super::{KppcLayer, KppcLayerConfig, LayerKind};
use crate::{
    Error, Result,
    error::{MEMORY_LIMIT, check_positive, check_shape, check_size},
    genes::{Form, Gene, express, genes, unflatten},
    graph,
    kernel::{self, Matrices},
    random::{self, Purpose},
};

/// A module inside a [`LayerKind`], as [`KppcLayerConfig::module`] makes it. A file holds its sizes
/// but not its code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrappedModule {
    name: String,
    #[serde(flatten)]
    outline: Outline,
    #[serde(skip)]
    code: Option<Arc<Code>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Outline {
    d_input: usize,
    d_output: usize,
    /// The trainable values in its matrices.
    weight_count: usize,
    /// Those in its vectors.
    bias_count: usize,
    /// Frozen parameters are not saved, so a restored module must bring the same ones.
    frozen_checksum: u32,
}

/// The name is left out, since a type can move or be renamed between a save and a load.
impl PartialEq for WrappedModule {
    fn eq(&self, other: &Self) -> bool {
        self.outline == other.outline
    }
}

#[derive(Debug)]
struct Code {
    first_values: [Vec<f64>; 2],
    /// [`Passes`] for the autodiff backend and for its inner one, and a [`Build`].
    parts: [Box<dyn Any + Send + Sync>; 3],
}

/// The input, W and b, each as a stack of one.
pub(super) type Arguments<B> = (Matrices<B>, Matrices<B>, Option<Matrices<B>>);
type Build<M, A> = Arc<dyn Fn(&Matrices<A>, Option<&Matrices<A>>, Form) -> M + Send + Sync>;
type Pull<B> = dyn Fn(Arguments<B>, Matrices<B>) -> Arguments<B> + Send + Sync;

pub(super) struct Passes<B: Backend> {
    pub forward: Arc<dyn Fn(Arguments<B>) -> Matrices<B> + Send + Sync>,
    /// From an error at the output to the gradients that it gives the arguments.
    pub backward: Arc<Pull<B>>,
}

fn convert<B: Backend, C: Backend>(all: Arguments<B>, each: impl Fn(Matrices<B>) -> Matrices<C>) -> Arguments<C> {
    (each(all.0), each(all.1), all.2.map(each))
}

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
        let d_input = crate::error::size_of_shape(input_shape);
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
        let [outer, inner] = passes::<A>(move |(input, weight, bias)| {
            let module = rebuild(&weight, bias.as_ref(), Form::Tracked);
            let output = forward(&module, unflatten(input.squeeze_dim(0), &shape));
            let dims = output.dims();
            output.reshape([1, dims[0], dims[1..].iter().product()])
        });
        let mut wrapped = WrappedModule {
            name: std::any::type_name::<M>().into(),
            outline: Outline {
                d_input,
                d_output: 0,
                weight_count: first_values[0].len(),
                bias_count: first_values[1].len(),
                frozen_checksum: frozen.finalize(),
            },
            code: Some(Arc::new(Code { first_values, parts: [outer, inner, Box::new(build)] })),
        };
        wrapped.outline.d_output = wrapped.probe::<A::InnerBackend>(&device)?;
        Ok(Self::new(d_input, wrapped.outline.d_output).with_kind(LayerKind::Module(wrapped)))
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

fn passes<A: AutodiffBackend>(
    forward: impl Fn(Arguments<A>) -> Matrices<A> + Send + Sync + 'static,
) -> [Box<dyn Any + Send + Sync>; 2] {
    let forward = Arc::new(forward);
    let [tracked, untracked] = [forward.clone(), forward.clone()];
    let backward: Arc<Pull<A::InnerBackend>> = Arc::new(move |arguments, error| {
        graph::exclusive(|| {
            let leaves = convert(arguments, |value| Matrices::<A>::from_inner(value).require_grad());
            let found = graph::backward_from(tracked(leaves.clone()), error);
            convert(leaves, |leaf| leaf.grad(&found).unwrap_or_else(|| leaf.inner().zeros_like()))
        })
    });
    let inner = Passes::<A::InnerBackend> {
        forward: Arc::new(move |arguments| {
            graph::forward_only::<A, _>(&arguments.0.device(), || {
                untracked(convert(arguments, Tensor::from_inner)).inner()
            })
        }),
        backward: backward.clone(),
    };
    let outer = Passes::<A> {
        forward,
        backward: Arc::new(move |arguments, error| {
            convert(backward(convert(arguments, Tensor::inner), error.inner()), Tensor::from_inner)
        }),
    };
    [Box::new(outer), Box::new(inner)]
}

impl WrappedModule {
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn widths(&self) -> [usize; 2] {
        [self.outline.d_input, self.outline.d_output]
    }

    /// A module without matrices gets one unused weight, as backends dislike empty tensors.
    pub(super) fn weight_shape(&self) -> [usize; 2] {
        [1, self.outline.weight_count.max(1)]
    }

    pub(super) fn bias_width(&self) -> Option<usize> {
        Some(self.outline.bias_count).filter(|&count| count > 0)
    }

    fn part<T: 'static>(&self) -> Option<&T> {
        self.code.as_ref()?.parts.iter().find_map(|part| part.downcast_ref())
    }

    pub(super) fn passes<B: Backend>(&self) -> &Passes<B> {
        self.part().expect("a wrapped module stays on the backend that it was made on, or on its inner one")
    }

    pub(super) fn check<B: Backend>(&self, layer: &str) -> Result<()> {
        let (fault, remedy) = match (&self.code, self.part::<Passes<B>>()) {
            (_, Some(_)) => return Ok(()),
            (None, _) => ("without its code, which no file holds", "built by you, and then filled by `restore`"),
            (Some(_), None) => ("of another backend", "made on this backend, or on `Autodiff` of it"),
        };
        Err(Error::invalid(layer, format!("a `{}` {fault}", self.name), remedy))
    }

    pub(super) fn first_parameters<B: Backend>(&self, device: &B::Device) -> (Tensor<B, 2>, Option<Tensor<B, 1>>) {
        let [mut weight, bias] = self.code.as_ref().expect("the layer was checked").first_values.clone();
        weight.resize(self.weight_shape()[1], 0.0);
        let home = kernel::home::<B>(device);
        let bias = self.bias_width().map(|width| Tensor::from_data(TensorData::new(bias, [width]), home));
        (Tensor::from_data(TensorData::new(weight, self.weight_shape()), home), bias)
    }

    /// The output's width, if a sample gets the same prediction again in other company.
    fn probe<B: Backend>(&self, device: &B::Device) -> Result<usize> {
        let (weight, bias) = self.first_parameters::<B>(device);
        let (weight, bias) = (weight.unsqueeze(), bias.map(Tensor::unsqueeze));
        let mut generator = random::generator(0, Purpose::Probe, 0);
        let [kept, one, other] = [(64, 1.0), (4, 1.0), (4, 5.0)].map(|(rows, spread)| {
            random::normal(
                [1, rows.min(4 + 4096 / self.outline.d_input), self.outline.d_input],
                spread,
                &mut generator,
                device,
            )
        });
        let run = |company: Matrices<B>| -> Result<(usize, Vec<f64>)> {
            let input = Tensor::cat(vec![kept.clone(), company], 1);
            let (rows, output) = (input.dims()[1], (self.passes().forward)((input, weight.clone(), bias.clone())));
            check_shape("the module's list of output rows", &[rows], &output.dims()[1..2])?;
            Ok((output.dims()[2], kernel::to_f64s(output.narrow(1, 0, kept.dims()[1]))))
        };
        let ((width, first), (_, second)) = (run(one)?, run(other)?);
        if first.iter().zip(&second).any(|(first, second)| (first - second).abs() > 1e-4 * (1.0 + first.abs())) {
            let what = format!("the output of `{}` for a sample", self.name);
            let requirement = "a function of that sample alone: set dropout to 0, and use layer norm for batch norm";
            return Err(Error::invalid(what, "random or dependent on its batch", requirement));
        }
        Ok(width)
    }
}

impl<A: AutodiffBackend> KppcLayer<A> {
    /// The wrapped module, of its own type `M`, with this layer's parameters.
    pub fn to_module<M: 'static>(&self) -> Result<M> {
        self.check_shapes(0)?;
        let build = if let LayerKind::Module(module) = &self.config.kind { module.part::<Build<M, A>>() } else { None };
        let wrong = || Error::invalid("the layer", "of another type", format!("a `{}`", std::any::type_name::<M>()));
        let bias = self.bias().map(Tensor::unsqueeze);
        Ok(build.ok_or_else(wrong)?(&self.weight().unsqueeze(), bias.as_ref(), Form::Offspring))
    }
}
