//! The one place where Cargo features choose a backend.

use std::{
    panic,
    sync::{Arc, OnceLock},
};

use burn::prelude::*;

use crate::{Error, Result};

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
    "flex" => burn::backend::Flex,
    "ndarray" => burn::backend::NdArray,
}

/// The backend of the first enabled feature among `cuda`, `rocm`, `vulkan`, `metal`, `wgpu`, `flex`
/// and `ndarray`.
pub type DefaultBackend = chosen::Backend;

/// The [`DefaultBackend`]'s default device, once it has run a kernel.
///
/// Burn panics where an adapter or a driver is missing, and this makes that an error. For the first
/// call on a GPU backend it replaces the panic hook, so call it before you start other threads.
pub fn default_device() -> Result<Device<DefaultBackend>> {
    static TRIAL: OnceLock<Result<()>> = OnceLock::new();
    if cfg!(feature = "_gpu") {
        TRIAL.get_or_init(try_device).clone()?;
    }
    Ok(Default::default())
}

fn try_device() -> Result<()> {
    // The first panic has the cause. It may be on a thread of the backend's own.
    let (first, hook) = (Arc::new(OnceLock::new()), panic::take_hook());
    let heard = first.clone();
    panic::set_hook(Box::new(move |panic| {
        heard.get_or_init(|| panic.payload_as_str().unwrap_or_default().to_string());
    }));
    let trial = panic::catch_unwind(|| (Tensor::<DefaultBackend, 1>::ones([2], &Default::default()) * 2.0).into_data());
    panic::set_hook(hook);
    if trial.is_ok_and(|data| data.iter::<f32>().eq([2.0; 2])) {
        return Ok(());
    }
    // What follows a brace is a dump of the backend's own state.
    let cause =
        first.get().and_then(|message| message.split(['\n', '{']).next()).unwrap_or("its first result was wrong");
    Err(Error::Device { backend: chosen::FEATURE, cause: cause.trim().chars().take(240).collect() })
}
