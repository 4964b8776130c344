//! What layers and networks share as Burn modules.

use std::any::TypeId;

use burn::{
    module::{EmptyRecord, ModuleMapper, ModuleVisitor},
    prelude::*,
};

/// Whether `M` is the mapper that Burn's `no_grad` sends through a module and all that lies inside it.
///
/// Without autodiff that mapper changes nothing that could be observed, and its type is private. So this calls
/// `no_grad` on a probe, and compares the type of the mapper that arrives there.
pub(super) fn is_no_grad<B: Backend, M>() -> bool {
    Module::<B>::no_grad(Probe(None)).0 == Some(typeid::of::<M>())
}

/// A module without parameters, which notes the type of its last mapper.
#[derive(Clone, Debug)]
struct Probe(Option<TypeId>);

impl<B: Backend> Module<B> for Probe {
    type Record = EmptyRecord;

    fn map<M: ModuleMapper<B>>(self, _: &mut M) -> Self {
        Self(Some(typeid::of::<M>()))
    }

    fn visit<V: ModuleVisitor<B>>(&self, _: &mut V) {}

    fn collect_devices(&self, devices: Vec<B::Device>) -> Vec<B::Device> {
        devices
    }

    fn fork(self, _: &B::Device) -> Self {
        self
    }

    fn to_device(self, _: &B::Device) -> Self {
        self
    }

    fn load_record(self, _: Self::Record) -> Self {
        self
    }

    fn into_record(self) -> Self::Record {
        EmptyRecord::new()
    }
}

/// Implements the methods of `Module` that a type delegates to the derived module in its `fields`. Its `load_file`
/// returns the errors of `try_load_record`.
macro_rules! delegate_module {
    () => {
        fn collect_devices(&self, devices: Vec<B::Device>) -> Vec<B::Device> {
            self.fields.collect_devices(devices)
        }

        fn fork(self, device: &B::Device) -> Self {
            Self { fields: self.fields.fork(device), ..self }
        }

        fn to_device(self, device: &B::Device) -> Self {
            Self { fields: self.fields.to_device(device), ..self }
        }

        fn visit<V: burn::module::ModuleVisitor<B>>(&self, visitor: &mut V) {
            self.fields.visit(visitor)
        }

        fn load_file<R: burn::record::FileRecorder<B>, P: Into<std::path::PathBuf>>(
            self,
            path: P,
            recorder: &R,
            device: &B::Device,
        ) -> Result<Self, burn::record::RecorderError> {
            let record = recorder.load(path.into(), device)?;
            self.try_load_record(record).map_err(|error| burn::record::RecorderError::Unknown(error.to_string()))
        }
    };
}

/// Implements the traits that Burn's derive would give a type besides `Module`.
macro_rules! module_traits {
    ($name:ident) => {
        impl<B: burn::tensor::backend::AutodiffBackend> burn::module::HasAutodiffModule<B> for $name<B::InnerBackend> {
            type TrainModule = $name<B>;
        }

        impl<B: Backend> burn::module::ModuleDisplayDefault for $name<B> {
            fn content(&self, content: burn::module::Content) -> Option<burn::module::Content> {
                self.fields.content(content)
            }

            fn num_params(&self) -> usize {
                Module::num_params(self)
            }
        }

        impl<B: Backend> std::fmt::Display for $name<B> {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(&burn::module::ModuleDisplay::format(self, Default::default()))
            }
        }
    };
}

pub(super) use {delegate_module, module_traits};
