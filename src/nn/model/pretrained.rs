//! Loading ImageNet's ResNets from a safetensors file with timm's or torchvision's names.

use std::path::{Path, PathBuf};

use burn::{prelude::*, tensor::DType};
use safetensors::{Dtype, SafeTensors};

use super::KppcNetwork;
use crate::{
    Error, Result,
    checkpoint::Tensors,
    nn::config::{Entry, KppcNetworkConfig, Part, Role, UnitConfig, imagenet_stages, layer_entries},
    support::error::{Cause, check_size},
};

const STEM: &str = "conv1.weight";
const HEAD: [&str; 2] = ["fc.weight", "fc.bias"];
const COLOURS: usize = 3;

impl<B: Backend> KppcNetwork<B> {
    /// [ImageNet's ResNet](KppcNetworkConfig::imagenet_resnet) of depth 18, 34 or 50, with the weights of a safetensors
    /// file that has timm's or torchvision's names. A missing, extra or misshapen tensor is an error that names it.
    ///
    /// With a number of `classes` it gets a new head, and with `None` it keeps the file's. Images of
    /// `[channels, height, width]` may have any size, and three channels or one. Scale them by
    /// [`Standardizer::imagenet`](crate::batch::Standardizer::imagenet).
    pub fn pretrained_resnet(
        depth: usize,
        image: [usize; 3],
        classes: Option<usize>,
        path: impl AsRef<Path>,
        device: &B::Device,
    ) -> Result<Self> {
        let file = ResNetFile::open(path.as_ref(), depth)?;
        let mut network = file.config(image, classes)?.init(device)?;
        file.load(&mut network, classes.is_none())?;
        Ok(network)
    }
}

/// The tensors of a file that is to hold a ResNet of a known depth.
pub(crate) struct ResNetFile {
    path: PathBuf,
    depth: usize,
    tensors: Tensors,
}

impl ResNetFile {
    pub fn open(path: &Path, depth: usize) -> Result<Self> {
        imagenet_stages(depth)?;
        let tensors = read(path).map_err(|cause| Error::in_file(path, "", cause))?;
        Ok(Self { path: path.into(), depth, tensors })
    }

    /// The network that the file's tensors fit. Without `classes`, it has as many as the file's head.
    pub fn config(&self, image: [usize; 3], classes: Option<usize>) -> Result<KppcNetworkConfig> {
        if ![1, COLOURS].contains(&image[0]) {
            return Err(Error::invalid("the number of channels for a pretrained ResNet", image[0], "3 (RGB) or 1"));
        }
        let classes = classes.map_or_else(|| self.outputs(HEAD[0]), Ok)?;
        KppcNetworkConfig::imagenet_resnet(self.depth, image, self.outputs(STEM)?, classes)
    }

    /// Replaces the parameters of a network with the layers of [`config`](Self::config). Its readouts stay.
    #[inline(never)]
    pub fn load<B: Backend>(mut self, network: &mut KppcNetwork<B>, with_head: bool) -> Result<()> {
        let loaded = self.rename(network.config(), with_head).map_err(|cause| self.misfit(cause))?;
        let mut state = network.state_dict();
        state.extend(loaded);
        network.load_state_dict(state)
    }

    /// The number of channels or classes that a weight gives.
    fn outputs(&self, name: &str) -> Result<usize> {
        let data = self.tensors.0.get(name);
        let data = data.ok_or_else(|| self.misfit(Error::other(format!("the tensor `{name}` is missing"))))?;
        data.shape.first().copied().ok_or_else(|| self.misfit(Error::other(format!("the tensor `{name}` is a scalar"))))
    }

    fn misfit(&self, cause: Error) -> Error {
        Error::in_file(&self.path, &format!("it does not fit a ResNet-{}: ", self.depth), cause)
    }

    /// Takes all tensors, and gives them in this crate's names and layouts.
    fn rename(&mut self, network: &KppcNetworkConfig, with_head: bool) -> Result<Vec<(String, TensorData)>> {
        let mut prefixes = vec![String::new()];
        for (stage, blocks) in (1..).zip(imagenet_stages(self.depth)?) {
            prefixes.extend((0..blocks).map(|block| format!("layer{stage}.{block}.")));
        }
        let mut state = Vec::new();
        for (index, layer) in network.layers.iter().enumerate().take(prefixes.len() + usize::from(with_head)) {
            let units: Vec<&UnitConfig> = layer.forward_units().collect();
            for entry in layer_entries(layer, None).into_iter().filter(|entry| entry.unit < units.len()) {
                let name = match prefixes.get(index) {
                    Some(prefix) => format!("{prefix}{}", name_in_block(&entry, layer.role(entry.unit))),
                    None => HEAD[usize::from(entry.part == Part::Bias)].into(),
                };
                let data = match entry.part {
                    Part::Weight => self.take_weight(&name, units[entry.unit])?,
                    _ => self.tensors.take_checked(&name, entry.shape(), DType::F64)?,
                };
                state.push((format!("layers.{index}.{}", entry.name), data));
            }
        }
        self.tensors.0.retain(|name, _| !HEAD.contains(&name.as_str()));
        self.tensors.finish().map(|()| state)
    }

    /// PyTorch has the outputs as a weight's first axis, and this crate as its last.
    fn take_weight(&mut self, name: &str, unit: &UnitConfig) -> Result<TensorData> {
        let [rows, columns] = unit.weight_shape();
        let shape = match unit.convolves() {
            Some(convolution) => {
                let [height, width] = convolution.window.size;
                vec![columns, if name == STEM { COLOURS } else { convolution.input[0] }, height, width]
            }
            None => vec![columns, rows],
        };
        let data = self.tensors.take_checked(name, &shape, DType::F64)?;
        let values = data.as_slice::<f64>().expect("it was converted");
        let mut weight = vec![0.0; rows * columns];
        for (column, filter) in values.chunks(values.len() / columns).enumerate() {
            // A grey image counts as three equal colours, so its stem has one plane, which is the sum of the three.
            for plane in filter.chunks(rows) {
                for (row, value) in plane.iter().enumerate() {
                    weight[row * columns + column] += value;
                }
            }
        }
        Ok(TensorData::new(weight, [rows, columns]))
    }
}

/// PyTorch's name for a tensor of the stem or of a block, without the block's own.
fn name_in_block(entry: &Entry, role: Role) -> String {
    let [convolution, norm] = match role {
        Role::Projection => ["downsample.0".into(), "downsample.1".into()],
        _ => ["conv", "bn"].map(|module| format!("{module}{}", entry.unit + 1)),
    };
    match entry.part {
        Part::Weight => format!("{convolution}.weight"),
        Part::Gain => format!("{norm}.weight"),
        Part::Mean => format!("{norm}.running_mean"),
        Part::Variance => format!("{norm}.running_var"),
        _ => format!("{norm}.bias"),
    }
}

fn read(path: &Path) -> Result<Tensors, Cause> {
    check_size("the file", std::fs::metadata(path)?.len(), crate::memory_limit())?;
    let bytes = std::fs::read(path)?;
    let file = SafeTensors::deserialize(&bytes).map_err(|error| {
        format!("it is truncated, or is no safetensors file ({error}); a `.pth` or `.bin` file must be converted first")
    })?;
    let mut tensors = Tensors::default();
    for (name, view) in file.iter().filter(|(name, _)| !name.ends_with("num_batches_tracked")) {
        let dtype = match view.dtype() {
            Dtype::F16 => DType::F16,
            Dtype::BF16 => DType::BF16,
            Dtype::F32 => DType::F32,
            Dtype::F64 => DType::F64,
            other => return Err(format!("the tensor `{name}` is of type {other:?}, not F16, BF16, F32 or F64").into()),
        };
        if view.data().is_empty() {
            return Err(format!("the tensor `{name}` is empty: its shape is {:?}", view.shape()).into());
        }
        tensors.0.insert(name.into(), TensorData::from_bytes_vec(view.data().to_vec(), view.shape().to_vec(), dtype));
    }
    Ok(tensors)
}
