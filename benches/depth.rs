//! The time of a step of deep networks. Run it by `benches/run depth`.

mod common;

use backburn::pc::DirectFeedback;
use common::{peer::torch_variants, race, training::Job};

fn residual() {
    for depth in [32, 128] {
        let direct = Job { residual: true, ..Job::gated(&vec![64; depth]) };
        let job = Job { direct: DirectFeedback::None, ..direct.clone() };
        let primed = Job { direct: DirectFeedback::Primed, ..job.clone() };
        let mut contenders = vec![primed.ours("primed"), job.swept("sweep"), direct.ours("gated")];
        contenders.extend(torch_variants("PyTorch backprop", &job.json(), "torch_backprop"));
        race(&format!("{depth} residual layers of 64, batch 128"), contenders);
    }
}

fn main() {
    common::run(&[("residual", residual)]);
}
