//! Burn's module traits for a type that adds something to a derived module.
//!
//! Without autodiff, Burn forgets `no_grad`, and its derive leaves no way to hear of the call.

/// Hands everything on to the field `fields`, except that `no_grad` is the type's own `frozen`.
macro_rules! module_around {
    ($name:ident) => {
        #[allow(clippy::needless_update)]
        impl<B: Backend> Module<B> for $name<B> {
            type Record = <derived::$name<B> as Module<B>>::Record;

            fn collect_devices(&self, devices: Vec<B::Device>) -> Vec<B::Device> {
                self.fields.collect_devices(devices)
            }

            fn fork(self, device: &B::Device) -> Self {
                Self { fields: self.fields.fork(device), ..self }
            }

            fn to_device(self, device: &B::Device) -> Self {
                Self { fields: self.fields.to_device(device), ..self }
            }

            fn no_grad(self) -> Self {
                self.frozen()
            }

            fn visit<V: burn::module::ModuleVisitor<B>>(&self, visitor: &mut V) {
                self.fields.visit(visitor)
            }

            fn map<M: burn::module::ModuleMapper<B>>(self, mapper: &mut M) -> Self {
                Self { fields: self.fields.map(mapper), ..self }
            }

            fn load_record(self, record: Self::Record) -> Self {
                Self { fields: self.fields.load_record(record), ..self }
            }

            fn into_record(self) -> Self::Record {
                self.fields.into_record()
            }
        }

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

pub(super) use module_around;
