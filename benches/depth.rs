//! The time of a step of deep networks. Run it by `benches/run depth`.

mod common;

use backburn::pc::{DirectFeedback, InferenceConfig, Order, WeightUpdates};
use common::{peer::torch_variants, race, training::Job};

fn residual() {
    for depth in [32, 128] {
        let direct = Job { residual: true, ..Job::gated(&vec![64; depth]) };
        let job = Job { direct: DirectFeedback::None, ..direct.clone() };
        let mut sweeper = job.trainer();
        sweeper
            .set_inference(InferenceConfig::new().with_order(Order::Sweep).with_updates(WeightUpdates::InSweep))
            .unwrap();
        sweeper.configure(.., |layer| layer.inference_rate = 1.0).unwrap();
        let mut contenders = vec![
            Job { direct: DirectFeedback::Primed, ..job.clone() }.ours("primed"),
            job.stepping("sweep", sweeper, false),
            direct.ours("gated"),
        ];
        contenders.extend(torch_variants("PyTorch backprop", &job.json(), "torch_backprop"));
        race(&format!("{depth} residual layers of 64, batch 128"), contenders);
    }
}

fn main() {
    common::run(&[("residual", residual)]);
}
