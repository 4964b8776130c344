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
        let mut contenders = vec![job.stepping("sweep", sweeper, false), direct.ours("DKP-PC")];
        contenders.extend(torch_variants("PyTorch backprop", &job.json(), "torch_backprop"));
        race(&format!("{depth} residual layers of 64, batch 128"), contenders);
    }
}

/// Where one batched product for all layers beats one product for each.
fn stacking() {
    for (width, batch) in [(8, 16), (16, 32), (32, 32), (32, 128), (64, 128)] {
        let job = Job { sizes: [&[width; 33][..], &[10]].concat(), batch, ..Job::gated(&[]) };
        let contender = |(name, stacking): (&str, bool)| {
            let mut trainer = job.trainer();
            trainer.set_stacking(Some(stacking));
            job.stepping(name, trainer, false)
        };
        race(
            &format!("gated, 32 layers of {width}, batch {batch}"),
            [("single", false), ("stacked", true)].map(contender).into(),
        );
    }
}

fn main() {
    common::run(&[("residual", residual), ("stacking", stacking)]);
}
