//! The one place where Cargo features choose a backend.

use std::{panic, sync::OnceLock};

use burn::{prelude::*, tensor::backend::DeviceId};

use crate::{Error, Result, cluster::Cluster, support::error::check_index};

/// Defines `chosen` by the first of these features that is on.
macro_rules! choose {
    ($feature:literal => $backend:ty, $($rest:tt)*) => {
        #[cfg(feature = $feature)]
        mod chosen {
            pub type Backend = $backend;
            pub const FEATURE: &str = $feature;
        }
        #[cfg(not(feature = $feature))]
        choose! { $($rest)* }
    };
    () => {
        compile_error!("the feature `_gpu` is only a part of `wgpu`, `cuda` and `rocm`: name one of those");
    };
}

choose! {
    "cuda" => burn::backend::Cuda,
    "rocm" => burn::backend::Rocm,
    "vulkan" => burn::backend::Vulkan,
    "metal" => burn::backend::Metal,
    "wgpu" => burn::backend::Wgpu,
    "ndarray" => burn::backend::NdArray,
    "flex" => crate::Tuned,
}

/// The backend of the first enabled feature among `cuda`, `rocm`, `vulkan`, `metal`, `wgpu`, `ndarray`
/// and `flex`. That of `flex` is `Tuned`, which is Flex with this crate's kernels.
pub type DefaultBackend = chosen::Backend;

/// The [`DefaultBackend`]'s default device, once it has run a kernel.
///
/// Burn panics where an adapter or a driver is missing, and this makes that an error. The process's panic hook still
/// prints Burn's message.
pub fn default_device() -> Result<Device<DefaultBackend>> {
    static TRIAL: OnceLock<Result<()>> = OnceLock::new();
    TRIAL.get_or_init(|| try_device(&Default::default())).clone().map(|()| Default::default())
}

/// The [`DefaultBackend`]'s device with this number, from 0. It is tried as in [`default_device`].
///
/// wgpu counts discrete GPUs first, then integrated, virtual and software ones. A CPU backend has one device.
pub fn device(number: usize) -> Result<Device<DefaultBackend>> {
    let mut all = devices()?.concat();
    check_index("device", number, all.len())?;
    try_device(&all[number]).map(|()| all.swap_remove(number))
}

/// This rank's own device: the ranks on a machine take its GPUs of the best kind in turn.
pub fn device_of(cluster: &Cluster) -> Result<Device<DefaultBackend>> {
    if cluster.size() == 1 { default_device() } else { device(cluster.local_rank() % devices()?[0].len()) }
}

/// Those of each kind that there is, from the best. There is at least one.
fn devices() -> Result<Vec<Vec<Device<DefaultBackend>>>> {
    type B = DefaultBackend;
    let (default, kinds) =
        (default_device()?, if ["wgpu", "vulkan", "metal"].contains(&chosen::FEATURE) { 4 } else { 1 });
    let of_kind = |kind: u16| (0..B::device_count(kind) as u16).map(move |at| DeviceId::new(kind, at));
    let all = (0..kinds).map(|kind| of_kind(kind).map(<Device<B> as burn::tensor::backend::Device>::from_id).collect());
    let all: Vec<Vec<Device<B>>> = all.filter(|own: &Vec<_>| !own.is_empty()).collect();
    Ok(if all.is_empty() { vec![vec![default]] } else { all })
}

fn try_device(device: &Device<DefaultBackend>) -> Result<()> {
    if !cfg!(feature = "_gpu") {
        return Ok(());
    }
    let cause = match panic::catch_unwind(|| (Tensor::<DefaultBackend, 1>::ones([2], device) * 2.0).into_data()) {
        Ok(data) if data.iter::<f32>().eq([2.0; 2]) => return Ok(()),
        Ok(_) => "its first result was wrong".into(),
        Err(panic) => {
            panic.downcast::<String>().map_or_else(|_| "its first kernel panicked".into(), |message| *message)
        }
    };
    // What follows a brace is a dump of the backend's own state.
    let cause = cause.split(['\n', '{']).next().unwrap_or_default().trim().chars().take(240).collect();
    Err(Error::Device { backend: chosen::FEATURE, cause })
}
