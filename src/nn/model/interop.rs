//! Converting to and from Burn's plain layers.

use burn::{
    module::{Param, RunningState},
    nn::{
        BatchNorm, GroupNorm, Linear, PaddingConfig2d,
        conv::{Conv2d, ConvTranspose2d},
    },
    prelude::*,
};

use super::{KppcLayer, KppcNetwork, StateDict};
use crate::{
    Activation, Error, Result,
    compute::{self, Convolution},
    nn::config::{KppcLayerConfig, LayerKind, NormConfig, NormKind, Part, UnitConfig, layer_entries},
    support::error::check_shape,
};

/// One of Burn's own modules, as [`KppcNetwork::to_burn`] gives them.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum BurnModule<B: Backend> {
    Linear(Linear<B>),
    Conv2d(Conv2d<B>),
    ConvTranspose2d(ConvTranspose2d<B>),
    BatchNorm(BatchNorm<B>),
    /// Layer norm is group norm with one group.
    GroupNorm(GroupNorm<B>),
}

impl<B: Backend> KppcLayer<B> {
    /// A layer with the parameters of `linear`, which applies `activation` to its *input*.
    pub fn from_linear(linear: Linear<B>, activation: Activation) -> Self {
        let [d_input, d_output] = linear.weight.dims();
        let config =
            KppcLayerConfig::new(d_input, d_output).with_activation(activation).with_bias(linear.bias.is_some());
        Self::new(config, linear.weight, linear.bias, Vec::new())
    }
}

impl<B: Backend> KppcNetwork<B> {
    /// The parameters as Burn's own modules, in the order in which they compute: each map and then its norm, with a
    /// projection after its block. A scale is folded into the weights. Reverse layers and precisions, which `forward` does
    /// not use, are left out.
    ///
    /// Activations, pooling and skips hold nothing, and are yours to apply as [`config`](Self::config) says.
    pub fn to_burn(&self) -> Result<Vec<BurnModule<B>>> {
        self.check_shapes()?;
        let mut modules = Vec::new();
        for (index, layer) in self.layers().iter().enumerate() {
            let (config, tensors) = (layer.config(), layer.values());
            let entries = layer_entries(config, None);
            for (number, unit) in config.forward_units().enumerate() {
                check_convertible(unit, index)?;
                let part = |part: Part| {
                    let at = entries.iter().position(|entry| (entry.unit, entry.part) == (number, part))?;
                    Some(compute::untracked(tensors[at].clone()))
                };
                let vector = |name: Part| part(name).map(|row| row.squeeze_dim::<1>(0));
                let (weight, bias) = (part(Part::Weight).expect("every unit has W") * unit.scale, vector(Part::Bias));
                modules.push(map(unit, weight, bias.clone().filter(|_| unit.norm.is_none()).map(parameter)));
                let Some((norm, gain)) = unit.norm.zip(vector(Part::Gain)) else { continue };
                let (beta, gamma) = (parameter(bias.unwrap_or_else(|| gain.zeros_like())), parameter(gain));
                let NormConfig { momentum, epsilon, .. } = norm;
                modules.push(match vector(Part::Mean).zip(vector(Part::Variance)) {
                    Some((mean, variance)) => {
                        let (running_mean, running_var) = (RunningState::new(mean), RunningState::new(variance));
                        BurnModule::BatchNorm(BatchNorm { gamma, beta, running_mean, running_var, momentum, epsilon })
                    }
                    None => BurnModule::GroupNorm(GroupNorm {
                        gamma: Some(gamma),
                        beta: Some(beta),
                        num_groups: norm.groups(unit.channels()),
                        num_channels: unit.channels(),
                        epsilon,
                        affine: true,
                    }),
                });
            }
        }
        Ok(modules)
    }

    /// Takes the parameters of modules like those of [`to_burn`](Self::to_burn), such as pretrained ones. Ψ stays.
    ///
    /// The modules may end after any layer, and the layers above it keep theirs, as a new head would. A bias before batch
    /// norm is folded into its running mean. After an error the network is as it was.
    pub fn load_burn(&mut self, modules: impl IntoIterator<Item = BurnModule<B>>) -> Result<()> {
        let (mut given, mut own) = (modules.into_iter().peekable(), self.to_burn()?.into_iter());
        let mut state: StateDict = self.state_dict();
        for (index, layer) in self.config().layers.iter().enumerate() {
            if given.peek().is_none() {
                break;
            }
            let entries = layer_entries(layer, None);
            for (number, unit) in layer.forward_units().enumerate() {
                let mut next = || {
                    let (expected, found) = (own.next().map(describe), given.peek().cloned().map(describe));
                    let fault = Error::invalid(
                        format!("a module for layer {index}"),
                        found.as_deref().unwrap_or("missing"),
                        expected.as_deref().unwrap_or(""),
                    );
                    given.next().filter(|_| found == expected).map(tensors).ok_or(fault)
                };
                let mut parts = next()?;
                parts[0].1 = parts[0].1.clone() / unit.scale;
                if let Some(norm) = unit.norm {
                    let (bias, normed) = (parts.split_off(1).pop().map(|own| own.1), next()?);
                    if norm.kind != NormKind::Batch {
                        bias.iter().try_for_each(|bias| check_zero(bias, index, "before its group norm"))?;
                    }
                    let fold = |(part, value): (Part, Tensor<B, 2>)| match &bias {
                        Some(bias) if part == Part::Mean => (part, value - bias.clone()),
                        _ => (part, value),
                    };
                    parts.extend(normed.into_iter().map(fold));
                }
                let mut take =
                    |part: Part| parts.iter().position(|own| own.0 == part).map(|at| parts.swap_remove(at).1);
                for entry in entries.iter().filter(|entry| entry.unit == number && entry.part != Part::Precision) {
                    let missing = || Tensor::full(entry.dims, f32::from(entry.part == Part::Gain), &self.device());
                    let (value, name) =
                        (take(entry.part).unwrap_or_else(missing), format!("layers.{index}.{}", entry.name));
                    check_shape(format_args!("the tensor `{name}`"), &entry.dims, &value.dims())?;
                    let mut data = compute::to_data(value);
                    data.shape = entry.shape().to_vec().into();
                    state.insert(name, data);
                }
                take(Part::Bias).iter().try_for_each(|bias| check_zero(bias, index, "as the layer has none"))?;
            }
        }
        match given.next() {
            Some(extra) => Err(Error::invalid("the module after the last layer's", describe(extra), "left out")),
            None => self.load_state_dict(state),
        }
    }
}

fn check_convertible(unit: &UnitConfig, layer: usize) -> Result<()> {
    let pads_mean = unit.pooled().is_some_and(|own| !own.has_switches() && own.pooling.window().padding != [0; 2]);
    let (found, requirement) = match unit.kind {
        LayerKind::Module(_) => ("a wrapped module", "native: `to_module` gives a wrapped one back"),
        _ if pads_mean && unit.bias => ("padded average pooling with a bias after it", "without one of them"),
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("layer {layer}"), found, requirement))
}

fn check_zero<B: Backend>(bias: &Tensor<B, 2>, layer: usize, reason: &str) -> Result<()> {
    let other = compute::to_f64s(bias.clone()).into_iter().find(|&value| value != 0.0);
    other
        .map_or(Ok(()), |value| Err(Error::invalid(format!("a bias for layer {layer}"), value, format!("0, {reason}"))))
}

fn parameter<B: Backend, const D: usize>(value: Tensor<B, D>) -> Param<Tensor<B, D>> {
    Param::from_tensor(compute::untracked(value))
}

fn map<B: Backend>(unit: &UnitConfig, weight: Tensor<B, 2>, bias: Option<Param<Tensor<B, 1>>>) -> BurnModule<B> {
    let Some(shape @ &Convolution { window, dilation, groups, .. }) = unit.convolves() else {
        return BurnModule::Linear(Linear { weight: parameter(weight), bias });
    };
    let (bare, stride, kernel_size @ [height, width], padding @ [top, left]) =
        (shape.bare(), window.stride, window.size, window.padding);
    let weight = parameter(weight.transpose().reshape([bare.channels, bare.input[0] / groups, height, width]));
    if !shape.transposed {
        let padding = PaddingConfig2d::Explicit(top, left, top, left);
        return BurnModule::Conv2d(Conv2d { weight, bias, stride, kernel_size, dilation, groups, padding });
    }
    let (padding_out, channels) = (shape.output_padding, [shape.input[0], shape.channels]);
    BurnModule::ConvTranspose2d(ConvTranspose2d {
        weight,
        bias,
        stride,
        kernel_size,
        dilation,
        groups,
        padding,
        padding_out,
        channels,
    })
}

/// All that decides what a module computes, but for its values.
fn describe<B: Backend>(module: BurnModule<B>) -> String {
    let convolution = |dims: [usize; 4], stride: [usize; 2], dilation: [usize; 2], groups: usize| {
        format!("of {dims:?} with stride {stride:?}, dilation {dilation:?}, {groups} groups")
    };
    match module {
        BurnModule::Linear(own) => format!("a `Linear` of {:?}", own.weight.dims()),
        BurnModule::Conv2d(own) => {
            let [height, width] = own.kernel_size.map(|side| side - 1);
            let padding = match own.padding {
                PaddingConfig2d::Explicit(top, left, bottom, right) => format!("{:?}", [top, left, bottom, right]),
                PaddingConfig2d::Valid => format!("{:?}", [0; 4]),
                PaddingConfig2d::Same if own.stride == [1; 2] => {
                    format!("{:?}", [height / 2, width / 2, height.div_ceil(2), width.div_ceil(2)])
                }
                PaddingConfig2d::Same => "`Same`".into(),
            };
            format!(
                "a `Conv2d` {} and padding {padding}",
                convolution(own.weight.dims(), own.stride, own.dilation, own.groups)
            )
        }
        BurnModule::ConvTranspose2d(own) => {
            let kernel = convolution(own.weight.dims(), own.stride, own.dilation, own.groups);
            format!("a `ConvTranspose2d` {kernel}, padding {:?} and output padding {:?}", own.padding, own.padding_out)
        }
        BurnModule::BatchNorm(own) => format!("a `BatchNorm` of {:?} with ε {}", own.gamma.dims(), own.epsilon as f32),
        BurnModule::GroupNorm(own) => {
            format!("a `GroupNorm` of {} in {} groups with ε {}", own.num_channels, own.num_groups, own.epsilon as f32)
        }
    }
}

/// A module's tensors as a layer holds them, with W first.
fn tensors<B: Backend>(module: BurnModule<B>) -> Vec<(Part, Tensor<B, 2>)> {
    let row = |part: Part, value: Option<Param<Tensor<B, 1>>>| value.map(|value| (part, value.val().unsqueeze()));
    let parts = match module {
        BurnModule::Linear(own) => vec![Some((Part::Weight, own.weight.val())), row(Part::Bias, own.bias)],
        BurnModule::Conv2d(Conv2d { weight, bias, .. })
        | BurnModule::ConvTranspose2d(ConvTranspose2d { weight, bias, .. }) => {
            vec![Some((Part::Weight, weight.val().flatten::<2>(1, 3).transpose())), row(Part::Bias, bias)]
        }
        BurnModule::BatchNorm(own) => vec![
            row(Part::Gain, Some(own.gamma)),
            row(Part::Bias, Some(own.beta)),
            row(Part::Mean, Some(own.running_mean.into_record())),
            row(Part::Variance, Some(own.running_var.into_record())),
        ],
        BurnModule::GroupNorm(own) => vec![row(Part::Gain, own.gamma), row(Part::Bias, own.beta)],
    };
    parts.into_iter().flatten().collect()
}
