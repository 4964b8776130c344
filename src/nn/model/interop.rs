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
    nn::config::{KppcLayerConfig, NormConfig, NormKind, Part, UnitConfig, layer_entries},
    support::error::check_shape,
};

/// One of Burn's own modules, as [`KppcNetwork::to_burn`] returns them.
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
    /// projection after its block. A scale is folded into the weights. Reverse layers and precisions, which `forward`
    /// does not use, are left out.
    ///
    /// Activations, pooling and skips have no parameters, so apply them yourself, as [`config`](Self::config) describes
    /// them.
    pub fn to_burn(&self) -> Result<Vec<BurnModule<B>>> {
        self.check_shapes()?;
        let mut modules = Vec::new();
        for (index, layer) in self.layers().iter().enumerate() {
            let config = layer.config();
            let tensors = layer.values();
            let entries = layer_entries(config, None);
            for (number, unit) in config.forward_units().enumerate() {
                check_convertible(unit, index)?;
                let part = |part: Part| {
                    let at = entries.iter().position(|entry| (entry.unit, entry.part) == (number, part))?;
                    Some(compute::untracked(tensors[at].clone()))
                };
                let vector = |name: Part| part(name).map(|row| row.squeeze_dim::<1>(0));
                let weight = part(Part::Weight).expect("every unit has W") * unit.scale;
                let bias = vector(Part::Bias);
                // A unit with a norm adds its bias after the norm, so the bias becomes the norm's β.
                modules.push(map_module(unit, weight, bias.clone().filter(|_| unit.norm.is_none()).map(parameter)));
                let Some((norm, gain)) = unit.norm.zip(vector(Part::Gain)) else { continue };
                let beta = parameter(bias.unwrap_or_else(|| gain.zeros_like()));
                let gamma = parameter(gain);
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

    /// Loads the parameters of modules like those of [`to_burn`](Self::to_burn), such as pretrained ones. Ψ does not
    /// change.
    ///
    /// The modules may end after any layer. The layers above it keep their parameters, as a new head needs. A bias
    /// before batch norm is folded into the running mean. After an error the network is unchanged.
    pub fn load_burn(&mut self, modules: impl IntoIterator<Item = BurnModule<B>>) -> Result<()> {
        let mut given = modules.into_iter().peekable();
        let mut present = self.to_burn()?.into_iter();
        let mut state: StateDict = self.state_dict();
        for (index, layer) in self.config().layers.iter().enumerate() {
            if given.peek().is_none() {
                break;
            }
            let entries = layer_entries(layer, None);
            for (number, unit) in layer.forward_units().enumerate() {
                // The tensors of the next given module, which must match the next module of this network.
                let mut next_module = || {
                    let expected = present.next().map(describe).expect("`to_burn` has a module for each map and norm");
                    let found = given.peek().cloned().map_or("missing".into(), describe);
                    match given.next() {
                        Some(module) if found == expected => Ok(tensors(module)),
                        _ => Err(Error::invalid(format!("a module for layer {index}"), found, expected)),
                    }
                };
                let mut parts = next_module()?;
                parts[0].1 = parts[0].1.clone() / unit.scale;
                if let Some(norm) = unit.norm {
                    let map_bias = parts.split_off(1).pop().map(|(_, bias)| bias);
                    let norm_parts = next_module()?;
                    if let Some(bias) = &map_bias
                        && norm.kind != NormKind::Batch
                    {
                        check_zero(bias, index, "as it comes before a group norm")?;
                    }
                    parts.extend(norm_parts.into_iter().map(|(part, value)| match &map_bias {
                        Some(bias) if part == Part::Mean => (part, value - bias.clone()),
                        _ => (part, value),
                    }));
                }
                let mut take =
                    |wanted: Part| parts.iter().position(|(part, _)| *part == wanted).map(|at| parts.swap_remove(at).1);
                for entry in entries.iter().filter(|entry| entry.unit == number && entry.part != Part::Precision) {
                    // A module without a gain or a bias computes as if they were 1 and 0.
                    let neutral = || Tensor::full(entry.dims, f32::from(entry.part == Part::Gain), &self.device());
                    let value = take(entry.part).unwrap_or_else(neutral);
                    let name = format!("layers.{index}.{}", entry.name);
                    check_shape(format_args!("the tensor `{name}`"), &entry.dims, &value.dims())?;
                    let mut data = compute::to_data(value);
                    data.shape = entry.shape().to_vec().into();
                    state.insert(name, data);
                }
                if let Some(bias) = take(Part::Bias) {
                    check_zero(&bias, index, "as the layer has no bias")?;
                }
            }
        }
        match given.next() {
            Some(extra) => Err(Error::invalid("the module after the last layer's", describe(extra), "left out")),
            None => self.load_state_dict(state),
        }
    }
}

/// Refuses a unit that Burn's plain modules cannot express.
fn check_convertible(unit: &UnitConfig, layer: usize) -> Result<()> {
    if unit.wrapped().is_some() {
        return Err(Error::other(format!(
            "Layer {layer} is a wrapped module, but only native layers can be converted. \
             Call `to_module` on that layer to get the module back."
        )));
    }
    let pooled = unit.pooled();
    if unit.bias && pooled.is_some_and(|pooled| !pooled.has_switches() && pooled.pooling.window().padding != [0; 2]) {
        return Err(Error::other(format!(
            "Layer {layer} adds its bias after a padded average pooling, which Burn's modules cannot express. \
             Remove the padding or the bias."
        )));
    }
    Ok(())
}

fn check_zero<B: Backend>(bias: &Tensor<B, 2>, layer: usize, reason: &str) -> Result<()> {
    match compute::to_f64s(bias.clone()).into_iter().find(|&value| value != 0.0) {
        Some(value) => Err(Error::invalid(format!("a bias for layer {layer}"), value, format!("0, {reason}"))),
        None => Ok(()),
    }
}

fn parameter<B: Backend, const D: usize>(value: Tensor<B, D>) -> Param<Tensor<B, D>> {
    Param::from_tensor(compute::untracked(value))
}

/// A unit's map as one of Burn's modules.
fn map_module<B: Backend>(unit: &UnitConfig, weight: Tensor<B, 2>, bias: Option<Param<Tensor<B, 1>>>) -> BurnModule<B> {
    let Some(shape @ &Convolution { window, dilation, groups, .. }) = unit.convolves() else {
        return BurnModule::Linear(Linear { weight: parameter(weight), bias });
    };
    let bare = shape.bare();
    let stride = window.stride;
    let kernel_size @ [height, width] = window.size;
    let padding @ [top, left] = window.padding;
    let weight = parameter(weight.transpose().reshape([bare.channels, bare.input[0] / groups, height, width]));
    if !shape.transposed {
        let padding = PaddingConfig2d::Explicit(top, left, top, left);
        return BurnModule::Conv2d(Conv2d { weight, bias, stride, kernel_size, dilation, groups, padding });
    }
    let padding_out = shape.output_padding;
    let channels = [shape.input[0], shape.channels];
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

/// A module's kind, shapes and options as text. Two modules with the same text differ only in their values.
fn describe<B: Backend>(module: BurnModule<B>) -> String {
    let convolution = |dims: [usize; 4], stride: [usize; 2], dilation: [usize; 2], groups: usize| {
        format!("of {dims:?} with stride {stride:?}, dilation {dilation:?}, {groups} groups")
    };
    match module {
        BurnModule::Linear(module) => format!("a `Linear` of {:?}", module.weight.dims()),
        BurnModule::Conv2d(module) => {
            let [height, width] = module.kernel_size.map(|side| side - 1);
            let padding = match module.padding {
                PaddingConfig2d::Explicit(top, left, bottom, right) => format!("{:?}", [top, left, bottom, right]),
                PaddingConfig2d::Valid => format!("{:?}", [0; 4]),
                PaddingConfig2d::Same if module.stride == [1; 2] => {
                    format!("{:?}", [height / 2, width / 2, height.div_ceil(2), width.div_ceil(2)])
                }
                PaddingConfig2d::Same => "`Same`".into(),
            };
            format!(
                "a `Conv2d` {} and padding {padding}",
                convolution(module.weight.dims(), module.stride, module.dilation, module.groups)
            )
        }
        BurnModule::ConvTranspose2d(module) => {
            let kernel = convolution(module.weight.dims(), module.stride, module.dilation, module.groups);
            format!(
                "a `ConvTranspose2d` {kernel}, padding {:?} and output padding {:?}",
                module.padding, module.padding_out
            )
        }
        BurnModule::BatchNorm(module) => {
            format!("a `BatchNorm` of {:?} with ε {}", module.gamma.dims(), module.epsilon as f32)
        }
        BurnModule::GroupNorm(module) => {
            format!(
                "a `GroupNorm` of {} in {} groups with ε {}",
                module.num_channels, module.num_groups, module.epsilon as f32
            )
        }
    }
}

/// A module's tensors as a layer holds them, with W first.
fn tensors<B: Backend>(module: BurnModule<B>) -> Vec<(Part, Tensor<B, 2>)> {
    let row = |part: Part, value: Option<Param<Tensor<B, 1>>>| value.map(|value| (part, value.val().unsqueeze()));
    let parts = match module {
        BurnModule::Linear(module) => vec![Some((Part::Weight, module.weight.val())), row(Part::Bias, module.bias)],
        BurnModule::Conv2d(Conv2d { weight, bias, .. })
        | BurnModule::ConvTranspose2d(ConvTranspose2d { weight, bias, .. }) => {
            vec![Some((Part::Weight, weight.val().flatten::<2>(1, 3).transpose())), row(Part::Bias, bias)]
        }
        BurnModule::BatchNorm(module) => vec![
            row(Part::Gain, Some(module.gamma)),
            row(Part::Bias, Some(module.beta)),
            row(Part::Mean, Some(module.running_mean.into_record())),
            row(Part::Variance, Some(module.running_var.into_record())),
        ],
        BurnModule::GroupNorm(module) => vec![row(Part::Gain, module.gamma), row(Part::Bias, module.beta)],
    };
    parts.into_iter().flatten().collect()
}
