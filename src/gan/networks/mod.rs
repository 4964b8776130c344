//! Generators and discriminators, and how any of them is run forward and backward.

mod architecture;
mod dcgan;
mod individual;
mod layout;
mod mlp;
mod optimizer;
mod planned;
mod prepared;
pub(super) mod roles;

pub(super) use architecture::{Architecture, ModuleOutput};
pub use dcgan::{DcganConfig, DcganDiscriminator, DcganGenerator};
pub(super) use individual::{Individual, Rows, accumulate, norm, select};
pub(super) use layout::Layout;
pub use mlp::{Mlp, MlpConfig};
pub(super) use optimizer::Optimizer;
pub(super) use prepared::{Prepared, Update};
pub use roles::{ConditionalDiscriminator, ConditionalGenerator, Discriminator, Generator};

/// The backend without autodiff, on which evolution keeps all its tensors.
pub(super) type Inner<B> = <B as burn::tensor::backend::AutodiffBackend>::InnerBackend;
