//! Burn's records of layers and networks.

use backburn::{
    Activation,
    pc::{DirectFeedback, KppcNetwork, KppcNetworkConfig, Trainer},
};
use burn::{
    prelude::*,
    record::{BinBytesRecorder, CompactRecorder, FullPrecisionSettings, Recorder},
};

use crate::{common::*, modern};

fn config() -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(&[4, 6, 5, 3])
}

fn network(config: KppcNetworkConfig) -> KppcNetwork<B> {
    config.init(&Default::default()).unwrap()
}

#[test]
fn a_record_of_other_layers_is_refused_by_every_way_of_loading() {
    let mut scaled = config();
    scaled.layers[2].unit.scale = 0.5;
    let others: [(KppcNetworkConfig, &[&str]); 5] = [
        (config().with_activation(Activation::Tanh), &["layer 1 of the record", "tanh", "gelu"]),
        (KppcNetworkConfig::from_sizes(&[4, 7, 5, 3]), &["layer 0 of the record", "[7]", "[6]"]),
        (KppcNetworkConfig::from_sizes(&[4, 6, 3]), &["number of layers", "2", "3"]),
        (KppcNetworkConfig::from_sizes(&[4, 6, 5, 3, 3]), &["number of layers", "4", "3"]),
        (scaled, &["layer 2 of the record", "0.5"]),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (other, causes) in others {
        let record = || network(other.clone()).into_record();
        assert_refused(network(config()).try_load_record(record()), causes);

        // A module around the network can only call `load_record`, so the next use fails.
        let nested = vec![network(config())].load_record(vec![record()]).remove(0);
        assert_refused(Trainer::new(nested.clone()), causes);
        assert_refused(nested.to_burn(), causes);
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| nested.forward(uniform([1, 4], 0)))).is_err());
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| nested.state_dict())).is_err());

        let path = folder.path().join("network");
        network(other).save_file(&path, &CompactRecorder::new()).unwrap();
        let error = network(config()).load_file(&path, &CompactRecorder::new(), &Default::default()).unwrap_err();
        assert!(error.to_string().contains(causes[0]), "{error}");
    }
}

#[test]
fn a_record_may_differ_in_what_only_bears_on_training() {
    let mut other = config().with_seed(1).with_direct(DirectFeedback::None);
    other.layers[1].unit.dropout = 0.5;
    let loaded = network(config()).try_load_record(network(other.clone()).into_record()).unwrap();
    assert_eq!(values(loaded.forward(uniform([2, 4], 0))), values(network(other).forward(uniform([2, 4], 0))));
    Trainer::new(loaded).unwrap();
}

/// Version 0.1 wrote the same fields without the last tensor of each layer, which describes the layer.
#[test]
fn records_without_a_description_load_if_their_shapes_fit() {
    let recorder = BinBytesRecorder::<FullPrecisionSettings>::new();
    let as_released = |config: KppcNetworkConfig| {
        let mut record = network(config).into_record();
        for layer in &mut record.layers {
            layer.others.as_mut().unwrap().pop();
            layer.others.take_if(|others| others.is_empty());
        }
        let bytes = Recorder::<B>::record(&recorder, record, ()).unwrap();
        Recorder::<B>::load(&recorder, bytes, &Default::default()).unwrap()
    };
    let loaded = network(modern()).try_load_record(as_released(modern().with_seed(1))).unwrap();
    assert!(loaded.state_dict() == network(modern().with_seed(1)).state_dict());
    let wider = as_released(KppcNetworkConfig::from_sizes(&[4, 7, 5, 3]));
    assert_refused(network(config()).try_load_record(wider), &["weight of layer 0", "[4, 7]", "[4, 6]"]);
}
