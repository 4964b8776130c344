//! The losses of a single logit `d`, from which both schemes build their adversarial losses.

/// A function from a logit to its loss and the slope of that loss.
pub(super) type Term = fn(f64) -> (f64, f64);

/// The cross-entropy of calling a sample real, `−log σ(d)`, and its slope.
pub(super) fn as_real(d: f64) -> (f64, f64) {
    (softplus(-d), -sigmoid(-d))
}

/// The cross-entropy of calling a sample generated, `−log(1 − σ(d))`, and its slope.
pub(super) fn as_fake(d: f64) -> (f64, f64) {
    (softplus(d), sigmoid(d))
}

pub(super) fn sigmoid(d: f64) -> f64 {
    1.0 / (1.0 + (-d).exp())
}

pub(super) fn softplus(d: f64) -> f64 {
    d.max(0.0) + (-d.abs()).exp().ln_1p()
}
