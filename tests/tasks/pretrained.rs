//! Pretrained ResNets. `benches/peers/make_pretrained_cases.py` has written the files, and PyTorch's logits in f64.

use std::{collections::BTreeMap, path::Path};

use backburn::{
    batch::Standardizer,
    pc::{KppcNetwork, KppcNetworkConfig, Method},
    tasks::{Architecture, Rates},
};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use crate::{common::*, resume::fit_until, *};

const IMAGE: [usize; 3] = [3, 16, 16];

#[derive(serde::Deserialize)]
struct Case {
    depth: usize,
    image: [usize; 3],
    pixels: Vec<u8>,
    logits: Vec<f64>,
}

fn own_cases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/pretrained")
}

fn tiny() -> PathBuf {
    own_cases().join("resnet18.safetensors")
}

fn open(depth: usize, image: [usize; 3], classes: Option<usize>, path: &Path) -> backburn::Result<KppcNetwork<B>> {
    KppcNetwork::pretrained_resnet(depth, image, classes, path, &Default::default())
}

fn logits(network: &KppcNetwork<B>, samples: &Samples) -> Vec<f64> {
    values(network.forward(samples.to_tensor(&Default::default())))
}

type Stored = BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>;

/// A copy of the tiny file, with a change.
fn changed(folder: &Folder, change: impl FnOnce(&mut Stored)) -> PathBuf {
    let bytes = std::fs::read(tiny()).unwrap();
    let views = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
    let mut stored: Stored =
        views.map(|(name, view)| (name, (view.dtype(), view.shape().to_vec(), view.data().to_vec()))).collect();
    change(&mut stored);
    let views = stored.iter().map(|(name, own)| (name, TensorView::new(own.0, own.1.clone(), &own.2).unwrap()));
    folder.write("changed.safetensors", safetensors::serialize(views, None).unwrap())
}

/// Noisy pictures with values up to `white`, which are reddish in one class and bluish in the other.
fn photos(white: f64) -> Split {
    let set = |seed: u64| {
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
        let tint = |at: usize| if at / 256 % 3 == at / 768 % 2 * 2 { 0.6 } else { 0.0 };
        let pixels: Vec<f64> = (0..32 * 768).map(|at| white * (tint(at) + generator.random_range(0.0..0.4))).collect();
        let labels = (0..32).map(|image| image % 2).collect();
        Examples::labeled(Samples::new(pixels, &IMAGE).unwrap(), labels, ["red", "blue"]).unwrap()
    };
    Split::new(set(0), set(1))
}

fn fine_tuning(path: PathBuf) -> ClassifierConfig {
    ClassifierConfig::new().with_architecture(Architecture::Pretrained { depth: 18, path })
}

#[test]
fn logits_are_pytorchs() {
    let given = std::env::var_os("BACKBURN_CASES").map(|root| Path::new(&root).join("pretrained"));
    let paths = std::fs::read_dir(given.filter(|folder| folder.is_dir()).unwrap_or_else(own_cases)).unwrap();
    let paths: Vec<PathBuf> =
        paths.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("json".as_ref())).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let case: Case = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let network = open(case.depth, case.image, None, &path.with_extension("safetensors")).unwrap();
        let scaling = Standardizer::imagenet(case.image, 255.0).unwrap();
        let found = logits(&network, &Samples::new(case.pixels, &case.image).unwrap().standardized(&scaling).unwrap());
        let worst = found.iter().zip(&case.logits).map(|(found, logit)| (found - logit).abs()).fold(0.0, f64::max);
        println!("{}: {worst:.1e}", path.display());
        assert!(found.len() == case.logits.len() && found.iter().all(|logit| logit.is_finite()) && worst < 1e-4);
    }
}

#[test]
fn the_networks_have_torchvisions_numbers_of_parameters() {
    for (depth, expected) in [(18, 11_689_512), (34, 21_797_672), (50, 25_557_032)] {
        let config = KppcNetworkConfig::imagenet_resnet(depth, [3, 224, 224], 64, 1000).unwrap();
        let state = Method::Sweep.network(config).init::<B>(&Default::default()).unwrap().state_dict();
        let learned = state.iter().filter(|(name, _)| !name.contains("running"));
        assert_eq!(learned.map(|(_, data)| data.num_elements()).sum::<usize>(), expected);
    }
}

#[test]
fn a_grey_image_counts_as_three_equal_colours() {
    let grey: Vec<f64> = (0..256).map(|at| f64::from(at).sin()).collect();
    let [one, three] = [1, 3].map(|channels| {
        let image = [channels, 16, 16];
        logits(&open(18, image, None, &tiny()).unwrap(), &Samples::new(grey.repeat(channels), &image).unwrap())
    });
    assert_close(&one, &three, 1e-4, "the logits");
    assert_refused(open(18, [4, 16, 16], None, &tiny()), &["channels", "4", "3 (RGB) or 1"]);
}

#[test]
fn wider_types_give_the_same_network_and_a_new_head_needs_none_in_the_file() {
    let folder = Folder::new();
    let path = changed(&folder, |stored| {
        stored.retain(|name, _| !name.starts_with("fc.") && !name.ends_with("tracked"));
        for (name, (dtype, _, bytes)) in stored {
            let singles = bytes.chunks(2).map(|half| f32::from_le_bytes([0, 0, half[0], half[1]]));
            (*dtype, *bytes) = match name.contains("conv") {
                true => (Dtype::F32, singles.flat_map(f32::to_le_bytes).collect()),
                false => (Dtype::F64, singles.map(f64::from).flat_map(f64::to_le_bytes).collect()),
            };
        }
    });
    let [wide, narrow] = [&path, &tiny()].map(|path| open(18, IMAGE, Some(7), path).unwrap().state_dict());
    assert_eq!(wide, narrow);
    assert_eq!(wide["layers.9.bias"].num_elements(), 7);
    assert_refused(open(18, IMAGE, None, &path), &["`fc.weight` is missing"]);
}

#[test]
fn a_tensor_that_does_not_fit_is_named() {
    let folder = Folder::new();
    let refuses = |change: fn(&mut Stored), parts: &[&str]| {
        assert_refused(open(18, IMAGE, Some(2), &changed(&folder, change)), parts);
    };
    refuses(|stored| drop(stored.remove("layer2.0.downsample.1.bias")), &["`layer2.0.downsample.1.bias` is missing"]);
    refuses(|stored| drop(stored.insert("se.bias".into(), stored["bn1.bias"].clone())), &["`se.bias` is extra"]);
    refuses(
        |stored| stored.get_mut("layer1.1.conv2.weight").unwrap().1 = vec![3, 3, 1, 9],
        &["changed.safetensors", "`layer1.1.conv2.weight`", "[3, 3, 3, 3]", "[3, 3, 1, 9]"],
    );
    refuses(|stored| stored.get_mut("bn1.bias").unwrap().0 = Dtype::I16, &["`bn1.bias`", "I16"]);
    refuses(|stored| stored.get_mut("bn1.weight").unwrap().2.fill(0xff), &["`bn1.weight`", "finite"]);
    assert_refused(open(34, IMAGE, None, &tiny()), &["ResNet-34", "`layer1.2.conv1.weight` is missing"]);
    assert_refused(open(20, IMAGE, None, &tiny()), &["18, 34 or 50"]);
    assert_refused(open(18, IMAGE, None, &folder.path("trees.csv")), &["trees.csv", "no safetensors file"]);
}

#[test]
fn a_standardizer_takes_given_numbers() {
    let apply = |standardizer: &Standardizer| {
        let [bytes, floats] =
            [Samples::new(vec![2u8, 4, 6, 8], &[2, 1, 2]), Samples::new(vec![2.0, 4.0, 6.0, 8.0], &[4])].map(
                |samples| {
                    samples?.standardized(standardizer).map(|own| values(own.to_tensor::<B>(&Default::default())))
                },
            );
        assert_eq!(bytes.as_ref().ok(), floats.as_ref().ok());
        bytes
    };
    assert_eq!(apply(&Standardizer::given(&[2.0], &[2.0]).unwrap()).unwrap(), [0.0, 1.0, 2.0, 3.0]);
    assert_eq!(apply(&Standardizer::given(&[0.0, 1.0, 2.0, 3.0], &[1.0; 4]).unwrap()).unwrap(), [2.0, 3.0, 4.0, 5.0]);
    let of_channels = Standardizer::per_channel(&[2.0, 4.0], &[2.0, 4.0], [1, 2]).unwrap();
    let mut standardized = apply(&of_channels).unwrap();
    assert_eq!(standardized, [0.0, 1.0, 0.5, 1.0]);
    of_channels.unstandardize(&mut standardized);
    assert_eq!(standardized, [2.0, 4.0, 6.0, 8.0]);

    assert_refused(apply(&Standardizer::per_channel(&[0.0], &[1.0], [1, 2]).unwrap()), &["[2]", "[4]"]);
    assert_refused(Standardizer::given(&[0.0], &[0.0]), &["deviation", "above 0"]);
    assert_refused(Standardizer::given(&[f64::NAN], &[1.0]), &["mean", "finite"]);
    assert_refused(Standardizer::given(&[0.0, 0.0], &[1.0]), &["deviation"]);
}

#[test]
fn fine_tuning_starts_from_the_file_and_learns() {
    let (data, pretrained) = (photos(255.0), open(18, IMAGE, Some(2), &tiny()).unwrap().state_dict());
    for method in [Method::Primed, Method::Sweep] {
        let config = fine_tuning(tiny()).with_method(method);
        let first = config.trainer::<B>(&data, &Default::default()).unwrap().network().state_dict();
        assert_eq!(first["layers.7.projection.weight"], pretrained["layers.7.projection.weight"]);
        let model = fit(&config, &data);
        assert!(accuracy(&model) > 0.9, "{method}: {}", accuracy(&model));
        assert_ne!(parameters(&model)["layers.0.weight"], pretrained["layers.0.weight"]);
    }
}

#[test]
fn the_rate_follows_the_size_of_the_weights() {
    let (folder, data) = (Folder::new(), photos(255.0));
    for (size, rate) in [(0.2f32, 2e-3), (-0.02, 2e-4)] {
        let file = changed(&folder, |stored| {
            for (dtype, shape, bytes) in stored.values_mut().filter(|(_, shape, _)| shape.len() == 4) {
                (*dtype, *bytes) = (Dtype::F32, size.to_le_bytes().repeat(shape.iter().product()));
            }
        });
        let trainer = fine_tuning(file).trainer::<B>(&data, &Default::default()).unwrap();
        assert_eq!([0, 8, 9].map(|layer| trainer.learning()[layer].weights.rate), [rate, rate, 5.0 * rate]);
    }
}

#[test]
fn pixels_get_imagenets_scaling_in_their_own_range() {
    let config = fine_tuning(tiny()).with_epochs(1);
    for white in [1.0, 255.0] {
        let model = fit(&config, &photos(white));
        assert_eq!(model.info().standardizer.as_ref().unwrap().mean(), [0.485, 0.456, 0.406].map(|mean| white * mean));
    }
    assert_refused(config.fit::<B>(&photos(-1.0), &Default::default()), &["range of the pixels", "0 to 255"]);
    assert_refused(config.fit::<B>(&halves(), &Default::default()), &["no images"]);
}

#[test]
fn a_fine_tuning_resumes_without_its_file() {
    let (folder, data) = (Folder::new(), photos(255.0));
    let config = fine_tuning(changed(&folder, |_| ())).with_epochs(3);
    let config = config.with_rates(Rates::new().with_learning_rate(Some(2e-3)));
    let whole = parameters(&fit(&config, &data));
    for name in ["named", "unnamed"] {
        fit_until(&config.clone().with_checkpoint(folder.path(name)), &data, 1);
    }
    std::fs::remove_file(folder.path("changed.safetensors")).unwrap();
    for (name, config) in [("named", config), ("unnamed", ClassifierConfig::new())] {
        let config = config.with_checkpoint(folder.path(name)).with_resume(true);
        assert_refused(config.fit::<B>(&photos(200.0), &Default::default()), &["have changed"]);
        assert_eq!(parameters(&fit(&config, &data)), whole);
    }
}

#[cfg(feature = "image")]
#[test]
fn grey_and_transparent_files_are_read_as_rgb() {
    let folder = Folder::new();
    for (class, pixel) in [("dark", [30, 255]), ("clear", [0, 0])] {
        std::fs::create_dir_all(folder.path(&format!("photos/{class}"))).unwrap();
        for index in 0..5 {
            let image = image::GrayAlphaImage::from_pixel(16, 16, image::LumaA(pixel));
            image.save(folder.path(&format!("photos/{class}/{index}.png"))).unwrap();
        }
    }
    let data = fine_tuning(tiny()).loader(Loader::new()).unwrap().load(folder.path("photos")).unwrap();
    assert_eq!(data.train.samples().shape(), IMAGE);
    for (sample, &label) in data.train.samples().iter().zip(data.train.labels()) {
        assert_eq!(sample.to_vec(), [if data.train.class_names()[label] == "dark" { 30.0 } else { 255.0 }; 768]);
    }
}

#[test]
fn the_head_can_learn_alone() {
    let (data, pretrained) = (photos(255.0), open(18, IMAGE, Some(2), &tiny()).unwrap().state_dict());
    for method in [Method::Primed, Method::Sweep] {
        let config = fine_tuning(tiny()).with_method(method).with_epochs(2).with_readouts_first(1.0);
        let tuned = parameters(&fit(&config, &data));
        for name in ["layers.0.weight", "layers.5.rest.0.gain", "layers.8.bias"] {
            assert_eq!(tuned[name], pretrained[name], "{method}: {name}");
        }
        assert_ne!(tuned["layers.9.weight"], pretrained["layers.9.weight"]);
    }
    let by_autodiff = quick().with_method(Method::Backprop).with_readouts_first(0.5);
    assert_refused(by_autodiff.fit::<B>(&halves(), &Default::default()), &["`backprop`", "`sweep`"]);
}
