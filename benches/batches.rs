//! An epoch of batches beside Burn's and PyTorch's loaders, and the cost of a sequence's step.
//! `BACKBURN_FASHION` names the folder of Fashion-MNIST.

mod common;

use std::{hint::black_box, sync::Arc};

use backburn::{
    DefaultBackend as B,
    batch::{DenseBreeder, Item, Sequence},
    data::Loader,
};
use burn::{
    data::{
        dataloader::{DataLoaderBuilder, batcher::Batcher},
        dataset::{Dataset, InMemDataset},
    },
    prelude::*,
};
use common::{Contender, peer::script, race};
use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

const BATCH: usize = 128;

type Row = (Vec<f32>, Vec<f32>);

/// The batcher of Burn's own examples: a tensor for each item, then `cat`. Its items are already
/// standardised and one-hot.
struct Concatenate;

impl Batcher<B, Row, [Tensor<B, 2>; 2]> for Concatenate {
    fn batch(&self, items: Vec<Row>, device: &Device<B>) -> [Tensor<B, 2>; 2] {
        let row =
            |values: Vec<f32>| Tensor::<B, 2>::from_data(TensorData::new(values.clone(), [1, values.len()]), device);
        let (inputs, targets) = items.into_iter().map(|(input, target)| (row(input), row(target))).unzip();
        [Tensor::cat(inputs, 0), Tensor::cat(targets, 0)]
    }
}

fn epoch() {
    let folder = std::env::var("BACKBURN_FASHION").unwrap_or("/usr/share/datasets/fashion-mnist".into());
    let mut data = Loader::new().load(&folder).unwrap();
    data.standardize().unwrap();
    let (train, breeder) = (Arc::new(data.train), DenseBreeder::new(BATCH).unwrap().with_shuffle(0));

    let before = ALLOCATOR.current_usage();
    ALLOCATOR.reset_peak_usage();
    breeder.stream::<B, _, _>(train.clone(), 0, &Default::default()).unwrap().for_each(drop);
    let streaming = ALLOCATOR.peak_usage() - before;
    drop(breeder.breed::<B, _>(&*train, &Default::default()).unwrap());
    let (eager, as_floats) = (ALLOCATOR.peak_usage() - before, 4 * train.len() * (train.d_input() + train.d_target()));
    println!(
        "\nbeyond the data: a stream holds {:.1} MB, and eager breeding {:.3} times the data as f32",
        streaming as f64 / 1e6,
        eager as f64 / as_floats as f64
    );

    let floats = |values: Vec<f64>| values.into_iter().map(|value| value as f32).collect();
    let rows: Arc<InMemDataset<Row>> = Arc::new(InMemDataset::new(
        train.iter().map(|item| (floats(item.sample().to_vec()), floats(item.target().to_vec()))).collect(),
    ));
    let (streamed, lazy) = (train.clone(), train);
    let mut contenders = vec![
        Contender::new("stream", move || {
            breeder
                .stream::<B, _, _>(streamed.clone(), 0, &Default::default())
                .unwrap()
                .for_each(|batch| drop(black_box(batch)))
        }),
        Contender::new("batches, on the caller's thread", move || {
            breeder.batches::<B, _, _>(&*lazy, 0, &Default::default()).unwrap().for_each(|batch| drop(black_box(batch)))
        }),
    ];
    for workers in [0, rayon::current_num_threads()] {
        let loader =
            DataLoaderBuilder::new(Concatenate).batch_size(BATCH).shuffle(0).num_workers(workers).build(rows.clone());
        contenders.push(Contender::new(format!("Burn's DataLoader, {workers} workers"), move || {
            loader.iter().for_each(|batch| drop(black_box(batch)))
        }));
        let arguments = [folder.clone(), BATCH.to_string(), workers.to_string()];
        contenders.push(script(&format!("PyTorch's DataLoader, {workers} workers"), "loader.py", &arguments, &[]));
    }
    race("one shuffled Fashion-MNIST epoch, batch 128", contenders);
}

fn sequence() {
    let contender = |steps: usize| {
        let mut sequence = Sequence::<B>::zeros([steps, 16, 32], &Default::default()).unwrap();
        let mut step = 0;
        Contender::new(format!("{steps} steps"), move || {
            step = (step + 1) % steps;
            let batch = sequence.step(step).unwrap();
            sequence.set_value(step, batch.gradient()).and(sequence.add_gradient(step, batch.value())).unwrap();
        })
    };
    race("read, write and accumulate one step of 16 x 32", vec![contender(100), contender(10_000)]);
}

fn main() {
    common::run(&[("epoch", epoch), ("sequence", sequence)]);
}
