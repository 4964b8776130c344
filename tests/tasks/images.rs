use backburn::{batch::Augmentation, data::Loader, tasks::Architecture};

use crate::*;

fn augmentation(config: &ClassifierConfig, data: &Split) -> Option<String> {
    let (_, notes) = fit_with_notes(&config.clone().with_epochs(1), data);
    notes.iter().find_map(|note| note.strip_prefix("augmentation: ").map(String::from))
}

fn convolutional() -> ClassifierConfig {
    ClassifierConfig::new().with_architecture(Architecture::Convolutional { width: 4 })
}

#[test]
fn images_whose_classes_are_mirror_images_are_learned() {
    // The left half is bright in one class, and the right half in the other.
    let pixel = |image: usize, at: usize| if (at % 16 < 8) == image.is_multiple_of(2) { 200u8 } else { 20 };
    let pixels = (0..40).flat_map(|image| (0..3 * 256).map(move |at| pixel(image, at))).collect();
    let labels = (0..40).map(|image| image % 2).collect();
    let images = Examples::labeled(Samples::new(pixels, &[3, 16, 16]).unwrap(), labels, ["left", "right"]).unwrap();
    let data = Split::new(images.clone(), images);

    assert_eq!(augmentation(&convolutional(), &data).unwrap(), "crops with a padding of 4, and no flips");
    let config = convolutional().with_epochs(15);
    let loss = |config: &ClassifierConfig| fit(config, &data).score_held_out().unwrap().loss();
    assert!(loss(&config) < 0.1, "{}", loss(&config));
    let flipping = config.with_augmentation(Augmentation::new().with_flip(true));
    assert_eq!(augmentation(&flipping, &data).unwrap(), "flips");
    assert!(loss(&flipping) > 0.5, "{}", loss(&flipping));
}

#[test]
fn grey_images_and_dense_networks_get_no_augmentation() {
    assert_eq!(
        augmentation(&convolutional(), &split_of_points(20, &[8, 8], |_, chance| chance < 0.5)).unwrap(),
        "none"
    );
    assert_eq!(augmentation(&quick(), &split_of_points(20, &[3, 8, 8], |_, chance| chance < 0.5)), None);
}

#[test]
fn cifar_keeps_its_flips_and_trains_a_vgg() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("cifar")).unwrap();
    folder.write("cifar/data_batch_1.bin", files::cifar_batch());
    let test = folder.write("cifar/test_batch.bin", files::cifar_batch());
    let data = Loader::new().load(folder.path("cifar")).unwrap();
    let vgg = ClassifierConfig::new().with_architecture(Architecture::Vgg { depth: 5, width: 4 }).with_batch_size(8);
    assert_eq!(augmentation(&vgg, &data).unwrap(), "flips, and crops with a padding of 4");
    assert_eq!(fit(&vgg.with_epochs(10), &data).predict(test).unwrap().labels[..2], ["airplane", "automobile"]);
}
