//! What a step costs a GPU. The counts are of the whole process, so this is one test in a program of its own.
#![cfg(all(feature = "wgpu", not(any(feature = "cuda", feature = "rocm"))))]

mod common;
#[path = "../benches/common/counter.rs"]
mod counter;

use backburn::pc::{FitConfig, KppcNetworkConfig, Trainer};
use common::*;
use counter::count;

fn trainer(depth: usize) -> Trainer<B> {
    let sizes = [&[64], &vec![8; depth][..], &[10]].concat();
    Trainer::new(KppcNetworkConfig::from_sizes(&sizes).init(&Default::default()).unwrap()).unwrap()
}

#[test]
fn launches_do_not_grow_with_depth_and_steps_read_nothing() {
    assert_eq!(count::<B, _>(|| values(uniform::<B, 2>([2, 2], 0).exp())), [1, 1], "the counter hears wgpu");
    let [shallow, deep] = [4, 24].map(|depth| {
        let (mut trainer, batch) = (trainer(depth), || (uniform([5, 64], 0), one_hot([5, 10])));
        for _ in 0..3 {
            assert_eq!(count::<B, _>(|| trainer.step(batch().0, batch().1).unwrap())[1], 0);
        }
        trainer.reset(..).unwrap();
        trainer.clamp_input(batch().0).and_then(|()| trainer.clamp_target(batch().1)).unwrap();
        trainer.initialize(..).unwrap();
        count::<B, _>(|| trainer.learn().unwrap())
    });
    assert_eq!(shallow, deep);

    let digits = backburn::data::digits().train.select(&Vec::from_iter(0..200)).unwrap();
    let digits = digits.standardized(&backburn::batch::Standardizer::new(digits.samples())).unwrap();
    let [few, many] = [100, 10].map(|batch_size| {
        let config = FitConfig::new().with_epochs(1).with_batch_size(batch_size);
        count::<B, _>(|| trainer(2).fit(&digits, None, &config, |_| Ok(())).unwrap())[1]
    });
    assert_eq!(few, many, "a fit reads at its checks alone");
}
