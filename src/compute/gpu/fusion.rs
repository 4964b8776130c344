//! From tensors of a plain `B: Backend` to a custom operation in Burn's fusion stream.

use std::any::{Any, TypeId};

use burn::{
    backend::Autodiff,
    prelude::*,
    tensor::{DType, TensorPrimitive, backend::AutodiffBackend, ops::FloatTensor},
};
use burn_cubecl::{
    BoolElement, CubeBackend, CubeRuntime, fusion::FusionCubeRuntime, ops::numeric::empty_device_contiguous_dtype,
};
use burn_fusion::{
    Fusion, FusionHandle, FusionTensor,
    stream::{Operation, OperationStreams},
};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorIr};

use super::{
    convolve::{self, Geometry},
    draw,
    elementwise::{self, ElementwiseKernel},
    product,
    stage::{self, Launches},
    transfer::{self, Direction},
};
use crate::compute::{Draw, Matrix, tensors::unbox};

type Boxes = Vec<Box<dyn Any>>;
type Primitive<R> = FusionTensor<FusionCubeRuntime<R>>;

/// A kernel with its arguments. `Get`, `Put` and `Stages` take an executor's buffer as their first input.
#[derive(Clone, Debug)]
pub(super) enum Kernel {
    Product {
        transposed: [bool; 2],
        scale: f32,
    },
    Convolve {
        geometry: Geometry,
        scale: f32,
    },
    Elementwise(ElementwiseKernel),
    /// Has the bits of each row. Its input gives only the device.
    Draw(Draw, Vec<u64>),
    /// Copies its output from this offset in the buffer.
    Get(usize),
    /// Copies its second input to this offset in the buffer, in place. Its output is the buffer.
    Put(usize),
    /// Runs stages on the buffer, in place. Its output is the buffer.
    Stages(Launches),
    /// Hides the end of each row, as the padding of CUDA's rows is hidden.
    #[cfg(test)]
    Crop,
}

/// How to launch kernels on the tensors of one backend.
struct Launcher {
    primitive: TypeId,
    launch: fn(Kernel, Boxes, [usize; 2], usize) -> Boxes,
    largest_buffer: fn(&dyn Any) -> u64,
}

trait Fused {
    /// The launchers for this backend and for `Autodiff` of it, whose tensors come back outside any graph.
    const LAUNCHERS: [Launcher; 2];
}

impl<R: CubeRuntime, Bit: BoolElement> Fused for Fusion<CubeBackend<R, f32, i32, Bit>> {
    const LAUNCHERS: [Launcher; 2] = [
        Launcher {
            primitive: TypeId::of::<Primitive<R>>(),
            launch: |kernel, inputs, dims, count| {
                let outputs = register::<R>(kernel, inputs.into_iter().map(unbox).collect(), dims, count);
                outputs.into_iter().map(|output| Box::new(output) as _).collect()
            },
            largest_buffer: largest_page::<R>,
        },
        Launcher {
            primitive: TypeId::of::<FloatTensor<Autodiff<Self>>>(),
            launch: |kernel, inputs, dims, count| {
                let inputs = inputs.into_iter().map(|input| Autodiff::<Self>::inner(unbox(input))).collect();
                let outputs = register::<R>(kernel, inputs, dims, count);
                outputs.into_iter().map(|output| Box::new(Autodiff::<Self>::from_inner(output)) as _).collect()
            },
            largest_buffer: largest_page::<R>,
        },
    ];
}

static LAUNCHERS: &[[Launcher; 2]] = &[
    #[cfg(feature = "wgpu")]
    <burn::backend::Wgpu>::LAUNCHERS,
    #[cfg(any(feature = "vulkan", feature = "metal"))]
    <burn::backend::Wgpu<f32, i32, u8>>::LAUNCHERS,
    #[cfg(feature = "cuda")]
    <burn::backend::Cuda>::LAUNCHERS,
    #[cfg(feature = "rocm")]
    <burn::backend::Rocm>::LAUNCHERS,
];

fn launcher<B: Backend>() -> Option<&'static Launcher> {
    LAUNCHERS.iter().flatten().find(|launcher| launcher.primitive == TypeId::of::<FloatTensor<B>>())
}

/// Whether the kernels run on tensors of this backend and element type.
pub(in crate::compute) fn holds<B: Backend>(dtype: DType) -> bool {
    dtype == DType::F32 && launcher::<B>().is_some()
}

/// The bytes of the largest tensor that the device takes, and that the kernels' 32-bit offsets reach.
pub(super) fn largest_buffer<B: Backend>(device: &B::Device) -> u64 {
    launcher::<B>().map_or(0, |launcher| (launcher.largest_buffer)(device)).min(4 * i32::MAX as u64)
}

/// The same values in rows that are padded with NaN. Outside tests, only CUDA pads rows.
#[cfg(test)]
pub(in crate::compute) fn padded<B: Backend>(values: Matrix<B>) -> Matrix<B> {
    let dims @ [rows, columns] = values.dims();
    let wide = Tensor::full([rows, (columns + 1).next_multiple_of(32)], f32::NAN, &values.device());
    launch(Kernel::Crop, vec![wide.slice_assign([0..rows, 0..columns], values)], dims, 1).remove(0)
}

fn largest_page<R: CubeRuntime>(device: &dyn Any) -> u64 {
    device.downcast_ref().map_or(0, |device| R::client(device).properties().memory.max_page_size)
}

/// Queues a kernel that has `count` outputs of the shape `dims`.
pub(super) fn launch<B: Backend>(
    kernel: Kernel,
    inputs: Vec<Matrix<B>>,
    dims: [usize; 2],
    count: usize,
) -> Vec<Matrix<B>> {
    let inputs = inputs.into_iter().map(|input| Box::new(input.into_primitive().tensor()) as _).collect();
    let outputs = (launcher::<B>().expect("callers ask `holds` first").launch)(kernel, inputs, dims, count);
    outputs.into_iter().map(|output| Tensor::from_primitive(TensorPrimitive::Float(unbox(output)))).collect()
}

fn register<R: CubeRuntime>(
    kernel: Kernel,
    inputs: Vec<Primitive<R>>,
    dims: [usize; 2],
    count: usize,
) -> Vec<Primitive<R>> {
    let (streams, client) = (OperationStreams::with_inputs(&inputs), inputs[0].client.clone());
    let inputs: Vec<TensorIr> = inputs.into_iter().map(FusionTensor::into_ir).collect();
    let output = |_| TensorIr::uninit(client.create_empty_handle(), dims.into(), DType::F32);
    let description = CustomOpIr::new("backburn", &inputs, &(0..count).map(output).collect::<Vec<_>>());
    client.register(streams, OperationIr::Custom(description.clone()), Queued { kernel, description })
}

#[derive(Debug)]
struct Queued {
    kernel: Kernel,
    description: CustomOpIr,
}

impl<R: CubeRuntime> Operation<FusionCubeRuntime<R>> for Queued {
    fn execute(&self, handles: &mut HandleContainer<FusionHandle<FusionCubeRuntime<R>>>) {
        type Bare<R> = CubeBackend<R, f32, i32, u32>;
        let inputs: Vec<_> =
            self.description.inputs.iter().map(|input| handles.get_float_tensor::<Bare<R>>(input)).collect();
        let (client, device) = (inputs[0].client.clone(), inputs[0].device.clone());
        let empty = |output: &TensorIr| {
            empty_device_contiguous_dtype(client.clone(), device.clone(), output.shape.clone(), DType::F32)
        };
        let outputs: Vec<_> = match self.kernel {
            Kernel::Put(_) | Kernel::Stages(_) => vec![inputs[0].clone()],
            #[cfg(test)]
            Kernel::Crop => {
                let mut view = burn_cubecl::kernel::into_contiguous(inputs[0].clone());
                view.meta.shape = self.description.outputs[0].shape.clone();
                vec![view]
            }
            _ => self.description.outputs.iter().map(empty).collect(),
        };
        match self.kernel {
            Kernel::Product { transposed, scale } => product::launch(&inputs, &outputs[0], transposed, scale),
            Kernel::Convolve { geometry, scale } => convolve::launch(geometry, scale, inputs, &outputs[0]),
            Kernel::Draw(distribution, ref bits) => draw::launch(distribution, bits, &outputs[0]),
            Kernel::Elementwise(pass) => elementwise::launch(pass, inputs, &outputs),
            Kernel::Get(offset) => transfer::launch(Direction::OutOfArena, &inputs[0], offset, &outputs[0]),
            Kernel::Put(offset) => transfer::launch(Direction::IntoArena, &inputs[0], offset, &inputs[1]),
            Kernel::Stages(ref launches) => stage::launch(&inputs[0], launches),
            #[cfg(test)]
            Kernel::Crop => {}
        }
        for (description, output) in self.description.outputs.iter().zip(outputs) {
            handles.register_float_tensor::<Bare<R>>(&description.id, output);
        }
    }
}
