use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use backburn::{
    Result,
    batch::{
        DenseBreeder, Entry, Examples, ImageBreeder, Item, Minibatch, Samples, join_images, split_images, split_rows,
        stack_rows,
    },
};
use burn::{
    data::{
        dataloader::DataLoaderBuilder,
        dataset::{Dataset, InMemDataset},
    },
    prelude::*,
};

use crate::common::*;

type Pair = (Vec<f32>, Vec<u8>);

/// Sample `i` is `[i, −i]`, and its target `[i]`.
fn counting(count: u8) -> InMemDataset<Pair> {
    InMemDataset::new((0..count).map(|index| (vec![f32::from(index), -f32::from(index)], vec![index])).collect())
}

/// The targets of each batch, after checking that they still go with their samples.
fn order(batches: impl Iterator<Item = Result<Minibatch<B, 2>>>) -> Vec<Vec<f64>> {
    let targets = |batch: Result<Minibatch<B, 2>>| {
        let batch = batch.unwrap();
        let (size, targets) = (batch.size(), values(batch.targets));
        assert_eq!(values(batch.inputs), targets.iter().flat_map(|&target| [target, -target]).collect::<Vec<_>>());
        assert_eq!(size, targets.len());
        targets
    };
    // Batches that are all held at once must not be written over.
    batches.collect::<Vec<_>>().into_iter().map(targets).collect()
}

fn eager(breeder: DenseBreeder, count: u8) -> Vec<Vec<f64>> {
    order(breeder.breed(&counting(count), &Default::default()).unwrap().into_iter().map(Ok))
}

#[test]
fn batches_keep_their_order_and_the_last_may_be_short_or_dropped() {
    let breeder = DenseBreeder::new(2).unwrap();
    assert_eq!(eager(breeder, 5), [vec![0.0, 1.0], vec![2.0, 3.0], vec![4.0]]);
    assert_eq!(eager(breeder.with_drop_last(true), 5), [[0.0, 1.0], [2.0, 3.0]]);
    assert_eq!(eager(DenseBreeder::new(usize::MAX).unwrap(), 2), [[0.0, 1.0]]);
}

#[test]
fn the_order_depends_on_the_seed_and_the_epoch_alone() {
    let (dataset, device) = (Arc::new(counting(50)), Default::default());
    let breeder = |seed: u64| DenseBreeder::new(3).unwrap().with_shuffle(seed);
    let lazy = |seed: u64, epoch: usize| order(breeder(seed).batches(&*dataset, epoch, &device).unwrap());
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert_eq!(pool.install(|| eager(breeder(1), 50)), lazy(1, 0));
    }
    assert_eq!(order(breeder(1).stream(dataset.clone(), 4, &device).unwrap()), lazy(1, 4));
    assert!(lazy(1, 0) != lazy(1, 1) && lazy(1, 0) != lazy(2, 0) && lazy(0, 1) != lazy(1, 0));

    let mut all = lazy(1, 4).concat();
    all.sort_by(f64::total_cmp);
    assert_eq!(all, (0..50).map(f64::from).collect::<Vec<_>>());
    // Read one at a time, batches reuse the memory of earlier ones.
    let singly: Vec<_> =
        breeder(1).batches(&*dataset, 4, &device).unwrap().flat_map(|batch| order([batch].into_iter())).collect();
    assert_eq!(singly, lazy(1, 4));
}

/// Counts reads, has a hole at 40, and panics at 60.
struct Unreliable(AtomicUsize);

impl Dataset<Pair> for Unreliable {
    fn get(&self, index: usize) -> Option<Pair> {
        self.0.fetch_add(1, SeqCst);
        assert!(index != 60, "the disk is on fire");
        (index != 40).then(|| (vec![0.0], vec![0]))
    }

    fn len(&self) -> usize {
        100
    }
}

#[test]
fn a_stream_runs_a_few_batches_ahead_and_never_ends_early_in_silence() {
    let dataset = Arc::new(Unreliable(AtomicUsize::new(0)));
    let mut stream = DenseBreeder::new(1).unwrap().stream::<B, _, _>(dataset.clone(), 0, &Default::default()).unwrap();
    // One read finds the shapes, two batches wait in the queue, and a third is ready for it.
    let reads = || dataset.0.load(SeqCst);
    (0..10_000).take_while(|_| reads() < 4).for_each(|_| std::thread::sleep(std::time::Duration::from_millis(1)));
    assert_eq!((reads(), stream.len()), (4, 100));
    assert_refused(stream.nth(40).unwrap(), &["item 40 is missing", "100"]);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| stream.count())).is_err());
}

#[test]
fn breeders_work_in_burns_data_loader() {
    let breeder = DenseBreeder::new(1).unwrap();
    let loader = DataLoaderBuilder::<B, _, _>::new(breeder).batch_size(2).build(counting(3));
    assert_eq!(order(loader.iter()), [vec![0.0, 1.0], vec![2.0]]);
}

#[test]
fn images_keep_their_axes_and_classes_are_one_hot() {
    let images = |shape: &[usize]| {
        Examples::labeled(Samples::new((0..24u8).collect(), shape).unwrap(), vec![2, 0], ["a", "b", "c"]).unwrap()
    };
    let breed = |shape: &[usize]| ImageBreeder::new(2).unwrap().breed::<B, _>(&images(shape), &Default::default());
    let batch = breed(&[2, 3, 2]).unwrap().remove(0);
    assert_eq!((batch.inputs.dims(), values(batch.targets)), ([2, 2, 3, 2], vec![0.0, 0.0, 1.0, 1.0, 0.0, 0.0]));
    assert_eq!(values(batch.inputs), (0..24).map(f64::from).collect::<Vec<_>>());
    assert_eq!(breed(&[4, 3]).unwrap()[0].inputs.dims(), [2, 1, 4, 3]);
    assert_refused(breed(&[12]), &["image 0", "[12]"]);
}

#[test]
fn unlabeled_items_have_targets_without_columns() {
    let examples = Examples::unlabeled(Samples::new(vec![1.0, 2.0], &[1]).unwrap());
    assert_eq!(
        DenseBreeder::new(5).unwrap().breed::<B, _>(&examples, &Default::default()).unwrap()[0].targets.dims(),
        [2, 0]
    );
}

#[cfg(feature = "ndarray")]
#[test]
fn f64_stays_exact_on_an_f64_backend() {
    let exact = [0.1, 1.0 + f64::EPSILON];
    let dataset = InMemDataset::new(vec![(exact.to_vec(), exact.to_vec())]);
    let batch = DenseBreeder::new(1)
        .unwrap()
        .breed::<burn::backend::NdArray<f64>, _>(&dataset, &Default::default())
        .unwrap()
        .remove(0);
    assert_eq!([values(batch.inputs), values(batch.targets)], [exact; 2]);
}

#[test]
fn misfits_are_errors_with_their_index_and_both_sizes() {
    let breed =
        |items: Vec<Pair>| DenseBreeder::new(2).unwrap().breed::<B, _>(&InMemDataset::new(items), &Default::default());
    let good = || (vec![0.0; 2], vec![0]);
    assert_refused(breed(vec![good(), good(), (vec![0.0; 3], vec![0])]), &["sample 2", "[3]", "[2]"]);
    assert_refused(breed(vec![good(), (vec![0.0; 2], vec![])]), &["target 1", "[0]", "[1]"]);
    assert_refused(breed(vec![]), &["number of samples is 0"]);
    assert_refused(DenseBreeder::new(0), &["batch size is 0"]);
    assert_refused(
        DenseBreeder::new(9).unwrap().with_drop_last(true).breed::<B, _>(&counting(3), &Default::default()),
        &["is 9", "3"],
    );

    #[derive(Clone)]
    struct Odd(&'static [usize], usize);
    impl Item for Odd {
        fn sample(&self) -> Entry<'_> {
            Entry::new(&[0u8; 4]).with_shape(self.0)
        }
        fn target(&self) -> Entry<'_> {
            Entry::class(self.1, 3)
        }
    }
    let breed =
        |item: Odd| DenseBreeder::new(2).unwrap().breed::<B, _>(&InMemDataset::new(vec![item]), &Default::default());
    assert_refused(breed(Odd(&[2, 3], 0)), &["sample 0", "[4]", "[2, 3]"]);
    assert_refused(breed(Odd(&[2, 2], 3)), &["class of target 0 is 3", "below 3"]);
}

#[test]
fn rows_and_images_are_laid_out_and_back() {
    let matrix = uniform::<B, 2>([3, 2], 0);
    let rows = split_rows(matrix.clone());
    assert_eq!(values(rows[1].clone()), values(matrix.clone())[2..4]);
    assert_eq!(values(stack_rows(rows.clone()).unwrap()), values(matrix));
    assert_refused(stack_rows(vec![rows[0].clone(), uniform([5], 0)]), &["row 1", "[5]", "[2]"]);
    assert_refused(stack_rows::<B>(vec![]), &["rows is 0"]);

    let images =
        Tensor::<B, 4>::from_data([[[[0.0, 1.0]], [[2.0, 3.0]]], [[[4.0, 5.0]], [[6.0, 7.0]]]], &Default::default());
    let joined = join_images(images.clone());
    assert_eq!((joined.dims(), values(joined.clone())), ([2, 4], vec![0.0, 1.0, 4.0, 5.0, 2.0, 3.0, 6.0, 7.0]));
    assert_eq!(split_images(joined.clone(), [1, 2]).unwrap().into_data(), images.into_data());
    assert_refused(split_images(joined, [3, 1]), &["columns is 4", "3 × 1"]);
}
