//! A stage as text.

use super::{settings::Setting, slots::Scope};
use crate::compute::{ConvolutionPass, Factor, NormPass, Onto, Operation, Scalar, Slot, Stage, Term, Transform};

/// Prints a stage as a heading, and a line for each chain.
pub(super) fn stage(stage: &Stage, scope: &Scope<'_>, settings: &[Setting]) -> String {
    let printer = Printer { scope, settings };
    let heading = match stage.chains.len() {
        1 => "one chain".to_string(),
        count if stage.by_rows => format!("{count} chains in order, for each group of samples"),
        count => format!("{count} chains side by side"),
    };
    let lines = stage.chains.iter().map(|chain| {
        chain.operations.iter().map(|operation| printer.operation(operation)).collect::<Vec<_>>().join(";  ")
    });
    [heading].into_iter().chain(lines).collect::<Vec<_>>().join("\n    ")
}

struct Printer<'a> {
    scope: &'a Scope<'a>,
    settings: &'a [Setting],
}

impl Printer<'_> {
    fn name(&self, slot: Slot) -> String {
        self.scope.name(slot).map_or("scratch".into(), |name| format!("{}{}", name.0, name.1))
    }

    fn names(&self, slots: impl IntoIterator<Item = Slot>) -> String {
        slots.into_iter().map(|slot| self.name(slot)).collect::<Vec<_>>().join(", ")
    }

    /// A scaled value with its sign, as in ` − rate e1`.
    fn scaled(&self, scale: Scalar, value: String) -> String {
        let size = scale.constant.abs();
        let constant = if size == 1.0 { String::new() } else { format!("{size:.3} ") };
        let variable =
            scale.variable.map(|index| format!("{} ", self.settings[index as usize].symbol())).unwrap_or_default();
        format!(" {} {constant}{variable}{value}", if scale.constant < 0.0 { '−' } else { '+' })
    }

    fn operation(&self, operation: &Operation) -> String {
        let name = |slot: Slot| self.name(slot);
        let value = match *operation {
            Operation::Product { out, left, right, scale, onto } => {
                let factor = |factor: Factor| name(factor.slot) + if factor.transposed { "ᵀ" } else { "" };
                let start = if onto == Onto::Itself { Some(out) } else { onto.row() };
                self.names(start) + &self.scaled(scale, format!("{} {}", factor(left), factor(right)))
            }
            Operation::Sum { ref terms, .. } if terms.is_empty() => "0".into(),
            Operation::Sum { ref terms, .. } => {
                let gated =
                    |term: &Term| term.gate.map(|gate| name(gate) + " ⊙ ").unwrap_or_default() + &name(term.slot);
                terms.iter().map(|term| self.scaled(term.scale, gated(term))).collect()
            }
            Operation::Activate { z, f, .. } => format!("{}({})", f.function, name(z)),
            Operation::Softmax { logits, .. } => format!("softmax({})", name(logits)),
            Operation::SumRows { source, scale, .. } => self.scaled(scale, format!("Σ {}", name(source))),
            Operation::Descend { parameter, gradient, moments, .. } => {
                return format!(
                    "{} ← {}({})",
                    name(parameter),
                    if moments.is_some() { "adam" } else { "sgd" },
                    name(gradient)
                );
            }
            Operation::Convolve { ref how, .. } => {
                let function = match how.pass {
                    ConvolutionPass::Forward => "convolve",
                    ConvolutionPass::InputGradient => "convolveᵀ",
                    ConvolutionPass::WeightGradient => "correlate",
                };
                self.scaled(how.scale, format!("{function}({})", self.names(how.operands.into_iter().chain(how.bias))))
            }
            Operation::Transform { ref how, ref inputs, .. } => {
                let function = match **how {
                    Transform::Shrink(_) => "shrink",
                    Transform::Spread(_) => "shrinkᵀ",
                    Transform::Pool(_) => "pool",
                    Transform::Unpool(_) => "poolᵀ",
                    Transform::Drop(_) => "drop",
                    Transform::Norm(_, NormPass::Measure) => "measure",
                    Transform::Norm(_, NormPass::Recentre) => "recentre",
                    Transform::Norm(_, NormPass::Apply) => "norm",
                    Transform::Norm(_, NormPass::Project) => "project",
                    Transform::Norm(_, NormPass::Back) => "normᵀ",
                    Transform::Weigh(_) => "weigh",
                    Transform::Precise => "precise",
                    Transform::Slack => "slack",
                    Transform::Normal(_) => "normal",
                };
                format!("{function}({})", self.names(inputs.iter().copied()))
            }
            Operation::Call { ref inputs, .. } => format!("module({})", self.names(inputs.iter().copied())),
            Operation::Average(_) => "the mean over all ranks".into(),
        };
        let outputs = operation.accesses().into_iter().filter(|(_, access)| access.writes()).map(|(slot, _)| slot);
        format!("{} ← {}", self.names(outputs), value.trim_start_matches([' ', '+']))
    }
}
