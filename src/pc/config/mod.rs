//! How a network learns: the settling of its states, and the rates of its layers.

mod inference;
mod learning;
mod method;

pub use inference::{InferenceConfig, LagrangianConfig, Nudging, Order, WeightUpdates};
pub use learning::LearningConfig;
pub use method::Method;
