//! The output loss with all its options.

use std::{any::Any, sync::Arc};

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use serde::{Deserialize, Serialize};

use super::Output;
use crate::{
    Error, Result,
    compute::{Callee, Function, Matrix, Weighing, graph, host},
    support::error::{check_fraction, check_rate, check_shape},
};

/// An output loss of your own, for [`KppcNetworkConfig::loss`](super::KppcNetworkConfig::loss). A file notes that there
/// is one, but cannot hold its code: build the network again, and call `restore`.
///
/// ```
/// use backburn::pc::{KppcNetworkConfig, Output, OwnLoss};
/// use burn::nn::loss::{HuberLossConfig, Reduction};
/// type A = burn::backend::Autodiff<backburn::DefaultBackend>;
///
/// let huber = HuberLossConfig::new(1.0).init();
/// let loss = OwnLoss::new::<A>(move |prediction, target| huber.forward(prediction, target, Reduction::Mean));
/// KppcNetworkConfig::from_sizes(&[4, 8, 1]).with_output(Output::Squared).with_loss(Some(loss));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OwnLoss {
    /// Maps the prediction and the target to the output error, and to the loss summed over the batch.
    #[serde(skip)]
    pub(crate) code: Callee,
}

/// Closures cannot be compared, so any two losses count as equal.
impl PartialEq for OwnLoss {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl OwnLoss {
    /// Wraps `loss(prediction, target)`, which returns the batch's mean loss, or values whose mean is that loss.
    ///
    /// Burn's autodiff differentiates it. The network may run on `A` or on its inner backend.
    pub fn new<A: AutodiffBackend>(
        loss: impl Fn(Tensor<A, 2>, Tensor<A, 2>) -> Tensor<A, 1> + Send + Sync + 'static,
    ) -> Self {
        let inner = Arc::new(move |arguments: Vec<Matrix<A::InnerBackend>>| {
            graph::exclusive(|| {
                let [prediction, target] = [0, 1].map(|at| Tensor::from_inner(arguments[at].clone()));
                let prediction = prediction.require_grad();
                let sum = loss(prediction.clone(), target).mean() * prediction.dims()[0] as f64;
                let value = sum.clone().inner();
                let gradients = graph::backward_from_all(vec![(sum, value.full_like(-1.0))]);
                vec![host::detached(graph::gradient(&prediction, &gradients)), value.unsqueeze()]
            })
        });
        let outer = inner.clone();
        let inner: Function<A::InnerBackend> = Box::new(move |arguments, _| Ok(inner(arguments)));
        let outer: Function<A> = Box::new(move |arguments, _| {
            Ok(outer(arguments.into_iter().map(Tensor::inner).collect()).into_iter().map(Tensor::from_inner).collect())
        });
        Self { code: Callee(vec![Arc::new(outer) as Arc<dyn Any + Send + Sync>, Arc::new(inner)]) }
    }
}

/// The fields of a network's configuration that bear on its loss.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Objective {
    pub output: Output,
    pub class_weights: Vec<f64>,
    pub label_smoothing: f64,
    pub custom_loss: Option<OwnLoss>,
}

impl Objective {
    /// How class weights and label smoothing change the output error, if either is set.
    pub fn weighing(&self) -> Option<Weighing> {
        let weighing = Weighing { smoothing: self.label_smoothing, is_exclusive: self.output == Output::CrossEntropy };
        (self.label_smoothing > 0.0 || !self.class_weights.is_empty()).then_some(weighing)
    }

    /// Whether the output error is simply the target minus the expected target, such as `y − softmax(μ)`.
    pub fn is_plain(&self) -> bool {
        self.weighing().is_none() && self.custom_loss.is_none()
    }

    /// The class weights as one row, if there are any.
    pub fn weights<B: Backend>(&self, home: (&B::Device, burn::tensor::DType)) -> Option<Matrix<B>> {
        let data = TensorData::new(self.class_weights.clone(), [1, self.class_weights.len()]);
        (!self.class_weights.is_empty()).then(|| Tensor::from_data(data, home))
    }

    pub fn check(&self, d_target: usize) -> Result<()> {
        if self.output == Output::CrossEntropy && d_target == 1 {
            let remedy = "at least 2 under cross-entropy. For regression, choose `Output::Squared`";
            return Err(Error::invalid("the output width", 1, remedy));
        }
        check_fraction("the label smoothing", self.label_smoothing)?;
        if !self.class_weights.is_empty() {
            check_shape("the list of class weights", &[d_target], &[self.class_weights.len()])?;
            for (class, &weight) in self.class_weights.iter().enumerate() {
                check_rate(format_args!("the weight of class {class}"), weight)?;
            }
            if self.class_weights.iter().all(|&weight| weight == 0.0) {
                return Err(Error::invalid("every class weight", 0, "above 0 for some class"));
            }
        }
        if self.weighing().is_some() && (self.output == Output::Squared || self.custom_loss.is_some()) {
            let found = if self.custom_loss.is_some() { "your own" } else { "squared" };
            return Err(Error::invalid(
                "the loss",
                found,
                "`CrossEntropy` or `Sigmoid` if there are class weights or label smoothing",
            ));
        }
        Ok(())
    }

    /// Checks that a custom loss has code for this backend. Training and scoring need that code, but prediction does
    /// not.
    pub fn check_code<B: Backend>(&self) -> Result<()> {
        if self.custom_loss.as_ref().is_some_and(|loss| loss.code.function::<B>().is_none()) {
            return Err(Error::other(
                "The network's own loss has no code for this backend, and a file cannot hold code. \
                 Build the network with `with_loss` on `Autodiff` of this backend, and then call `restore`.",
            ));
        }
        Ok(())
    }
}
