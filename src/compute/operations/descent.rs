//! The numbers of one optimiser update.

/// One optimiser update of `p` by its gradient `g`:
///
/// ```text
/// g ← g + penalty · p
/// p ← keep · p − rate · g                                      without `adam`
/// p ← keep · p − rate · m / (√v · root_correction + epsilon)   with it
/// ```
#[derive(Clone, Copy, Debug)]
pub(crate) struct Descent {
    pub rate: f64,
    pub penalty: f64,
    pub keep: f64,
    pub adam: Option<Adam>,
}

/// The numbers of Adam, where `m` and `v` are the running means of `g` and of its square.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Adam {
    pub beta_1: f64,
    pub beta_2: f64,
    pub epsilon: f64,
    /// The bias correction of `√v`. That of `m` is part of the rate.
    pub root_correction: f64,
}
