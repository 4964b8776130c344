//! The task on top of all schemes.

use std::{fs, io, path::Path};

use backburn::{
    OptimizerKind,
    batch::{Examples, Samples},
    checkpoint::DataInfo,
    data::{GaussianMixture, Label, Loader, Split, TableCodec, digits},
    gan::{Coevolution, CoevolutionConfig, Evolution, Member, Population, Selection, weighted_coverage},
    tasks::{GeneratorKind, Scheme, Synthesizer, SynthesizerConfig, SynthesizerData},
};
use burn::module::Module;
use serde_json::json;

use crate::{
    B, I,
    common::{assert_close, assert_refused, values},
    mlp,
};

fn quick() -> SynthesizerConfig {
    SynthesizerConfig::new().with_population(2).with_generations(6)
}

fn fit(config: &SynthesizerConfig, data: impl Into<SynthesizerData>) -> backburn::Result<Synthesizer<I>> {
    config.fit::<I>(data, &Default::default())
}

/// A fit that is stopped after 3 generations.
fn half_fit(config: &SynthesizerConfig, data: impl Into<SynthesizerData>) -> Synthesizer<I> {
    let fitted = config.fit_with::<I>(data, &Default::default(), |progress| {
        if progress.generations == 3 {
            progress.stop();
        }
        Ok(())
    });
    fitted.unwrap()
}

fn load(path: impl AsRef<Path>) -> Synthesizer<I> {
    Synthesizer::load(path, &Default::default()).unwrap()
}

fn flat(samples: &Samples) -> Vec<f64> {
    samples.iter().flat_map(|sample| sample.to_vec()).collect()
}

fn drawn(synthesizer: &Synthesizer<I>) -> Vec<f64> {
    flat(&synthesizer.sample(20, 1).unwrap())
}

/// 120 visits of 40 patients. One ward is rare, some ages are missing, and one bill is far above the others.
fn visits() -> String {
    let row = |row: usize| {
        let patient = row % 40;
        let ward = if patient == 7 { "leprosy" } else { ["heart", "=bone"][patient % 2] };
        let age = if row % 11 == 5 { String::new() } else { (20 + patient).to_string() };
        let bill = if row == 9 { "98765.4".into() } else { format!("{}.{}", 100 + row * row % 97, row % 10) };
        format!("user{patient}@example.org,{ward},{age},{bill},{}\n", ["mild", "grave"][row % 3 / 2])
    };
    format!("email,ward,age,bill,class\n{}", (0..120).map(row).collect::<String>())
}

#[test]
fn the_benchmarks_are_the_mixtures_that_they_describe() {
    for (name, modes) in [("ring", 8), ("grid", 25), ("grid10", 100), ("uneven", 25)] {
        let mixture = GaussianMixture::named(name).unwrap();
        let points = mixture.examples(3);
        let found =
            weighted_coverage(points.samples(), &mixture.centers(), &mixture.weights(), mixture.sigma()).unwrap();
        assert_eq!((points.samples().count(), found.modes), (100_000, modes));
        // The mass of a round Gaussian in the plane within 3σ.
        assert_close(&[found.high_quality, found.reverse_kl.unwrap()], &[1.0 - (-4.5f64).exp(), 0.0], 0.002, name);
    }
    let weights = GaussianMixture::Uneven.weights();
    assert!(weights.contains(&1.0) && weights.contains(&20.0));
}

#[test]
fn with_nothing_set_points_get_the_documented_recipe_and_are_learned() {
    let _turn = crate::turn();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let stopped = half_fit(&SynthesizerConfig::new().with_checkpoint(&path), GaussianMixture::Grid);
    assert_eq!(stopped.history().interruption.unwrap().saved_step, Some(3));

    let (run, _) = Coevolution::<B>::load(&path, &Default::default()).unwrap();
    let config = run.config();
    assert_eq!((run.fit_generations(), config.batch_size, config.placement), (Some(10_000), 512, true));
    let rates = [config.generator_optimizer.rate, config.discriminator_optimizer.rate, config.specialization];
    assert_eq!(rates, [1e-4, 3e-3, 5.0]);
    assert_eq!(run.population().num_params(), 128 * (3 * 16 + 17 * 16 + 17 * 2));

    // Two narrow modes far from the origin, of which one has three times the weight.
    let points = (0..800).map(|index| [1000.0, 1100.0, 1100.0, 1100.0][index % 4] + f64::from(index as u32 % 7) - 3.0);
    let examples = Examples::unlabeled(Samples::new(points.collect(), &[1]).unwrap());
    let learned = fit(&SynthesizerConfig::new().with_population(8).with_generations(300), &examples).unwrap();
    let samples = flat(&learned.sample(2000, 0).unwrap());
    let share = |mode: f64| samples.iter().filter(|sample| (*sample - mode).abs() < 20.0).count() as f64 / 2000.0;
    assert_close(&[share(1000.0), share(1100.0)], &[0.25, 0.75], 0.1, "the shares of the modes");
}

#[test]
fn the_control_is_the_narrowest_generator_with_the_parameters_of_the_population() {
    let _turn = crate::turn();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let config = quick().with_population(4).with_control(true).with_checkpoint(&path).with_resume(true);
    fit(&config, GaussianMixture::Ring).unwrap();
    let population = Coevolution::<B>::load(&path, &Default::default()).unwrap().0.population();
    // A width of w gives w² + 6w + 2 parameters. Four members of 16 have 1,416, which 34 misses and 35 reaches.
    assert_eq!((population.size(), population.num_params()), (1, 35 * 35 + 6 * 35 + 2));
    fit(&config, GaussianMixture::Ring).unwrap();
    assert_refused(fit(&config.with_population(5), GaussianMixture::Ring), &["control.parameters"]);
}

#[test]
fn a_resumed_fit_follows_its_checkpoint_and_equals_one_that_never_stopped() {
    let _turn = crate::turn();
    let folder = tempfile::tempdir().unwrap();
    let table = folder.path().join("visits.csv");
    fs::write(&table, visits()).unwrap();
    let egan = quick().with_scheme(Scheme::Egan).with_mixture(true).with_packing(2);
    let cases: [(SynthesizerConfig, SynthesizerData); 5] = [
        (quick().with_discriminators(2), GaussianMixture::Uneven.into()),
        (quick(), (&table).into()),
        (quick().with_scheme(Scheme::Coevolution), (&table).into()),
        (quick().with_model(GeneratorKind::Dcgan), (&digits()).into()),
        (egan, (&table).into()),
    ];
    for (index, (config, data)) in cases.into_iter().enumerate() {
        let (config, path) = (config.with_seed(5), folder.path().join(format!("run{index}")));
        let whole = fit(&config, data.clone()).unwrap();
        let half = half_fit(&config.with_checkpoint(&path), data.clone());
        assert_eq!(drawn(&load(&path)), drawn(&half));
        assert_ne!(drawn(&half), drawn(&whole));

        let resumed = fit(&SynthesizerConfig::new().with_checkpoint(&path).with_resume(true), data).unwrap();
        assert_eq!((resumed.history().generations, resumed.history().interruption), (6, None));
        assert_eq!(drawn(&resumed), drawn(&whole), "case {index}");
    }
}

#[test]
fn a_checkpoint_is_kept_from_other_settings_other_data_and_a_fresh_start() {
    [Scheme::Coevolution, Scheme::Likelihood].into_iter().for_each(keeps_its_checkpoint);
}

fn keeps_its_checkpoint(scheme: Scheme) {
    let _turn = crate::turn();
    let folder = tempfile::tempdir().unwrap();
    let [table, path, export] = ["visits.csv", "run", "export"].map(|name| folder.path().join(name));
    fs::write(&table, visits()).unwrap();
    let config = quick().with_checkpoint(&path).with_resume(true).with_scheme(scheme);
    half_fit(&config, &table).save(&export).unwrap();
    let saved = fs::read(&path).unwrap();

    assert_refused(fit(&config.clone().with_generations(7), &table), &["generations", "7", "6"]);
    assert_refused(fit(&config.clone().with_population(3), &table), &["population", "3", "2"]);
    assert_refused(fit(&config.clone().with_seed(1), &table), &["seed"]);
    assert_refused(fit(&config.clone().with_member_selection(false), &table), &["member_selection"]);
    assert_refused(fit(&config.clone().with_scheme(Scheme::Egan), &table), &[&format!("`{scheme}`"), "--scheme"]);
    assert_refused(fit(&config.clone().with_checkpoint(&export), &table), &["Only a checkpoint can be resumed"]);
    assert!(fit(&quick().with_checkpoint(&table), &table).is_err());
    assert_eq!(fs::read_to_string(&table).unwrap(), visits());
    fs::write(&table, visits().replace("101.1", "101.2")).unwrap();
    assert_refused(fit(&config, &table), &["changed"]);
    assert_eq!(fs::read(&path).unwrap(), saved);

    fit(&config.with_resume(false), &table).unwrap();
    assert_eq!(fs::read(path.with_extension("previous")).unwrap(), saved);
}

#[test]
fn the_checkpoint_is_saved_at_every_interval() {
    let _turn = crate::turn();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let mut saved = Vec::new();
    let config = quick().with_generations(5).with_checkpoint(&path).with_checkpoint_interval(2);
    let fitted = config.fit_with::<I>(GaussianMixture::Ring, &Default::default(), |_| {
        saved.push(if path.exists() { load(&path).history().generations } else { 0 });
        Ok(())
    });
    assert_eq!((saved, load(&path).history().generations), (vec![0, 0, 2, 2, 4, 4], 5));
    assert_eq!(fitted.unwrap().history().interruption, None);
}

#[test]
fn settings_that_cannot_hold_are_refused() {
    let _turn = crate::turn();
    let refused =
        |config: SynthesizerConfig, parts: &[&str]| assert_refused(fit(&config, GaussianMixture::Ring), parts);
    refused(quick().with_selection(Selection::None), &["`selection`", "--scheme egan"]);
    refused(quick().with_noise_centers(0), &["`noise_centers`", "--scheme egan"]);
    refused(quick().with_scheme(Scheme::Egan).with_control(true), &["`control`", "--scheme coevolution"]);
    refused(quick().with_scheme(Scheme::Likelihood), &["no table", "--scheme coevolution"]);
    refused(quick().with_scheme(Scheme::Likelihood).with_instance_noise(0.1), &["`instance_noise`", "`likelihood`"]);
    refused(quick().with_population(0), &["population is 0"]);
    refused(quick().with_discriminators(usize::MAX), &["discriminators", "from 1 to 64"]);
    refused(quick().with_generations(0), &["generations is 0"]);
    refused(quick().with_checkpoint_interval(0), &["interval is 0"]);
    refused(quick().with_model(GeneratorKind::Dcgan), &["[2]", "images"]);

    let mut standardized = digits();
    standardized.standardize().unwrap();
    assert_refused(fit(&quick(), &standardized), &["standardised", "as it was loaded"]);
}

#[test]
fn a_table_is_sampled_as_rows_that_hold_nothing_of_one_person() {
    [Scheme::Coevolution, Scheme::Likelihood].into_iter().for_each(holds_nothing_of_one_person);
}

fn holds_nothing_of_one_person(scheme: Scheme) {
    let quick = || quick().with_scheme(scheme);
    let _turn = crate::turn();
    let folder = tempfile::tempdir().unwrap();
    let [table, path] = ["visits.csv", "run"].map(|name| folder.path().join(name));
    fs::write(&table, visits()).unwrap();
    let synthesizer = fit(&quick().with_checkpoint(&path), &table).unwrap();
    assert_eq!(synthesizer.header(), ["ward", "age", "bill", "class"]);
    let rows = synthesizer.rows(300, 0).unwrap();
    for row in &rows {
        assert!(row[1].is_empty() || (20..60).contains(&row[1].parse::<u32>().unwrap()), "{row:?}");
        assert!(row[2].parse::<f64>().unwrap() >= 100.0 && ["mild", "grave"].contains(&&*row[3]), "{row:?}");
    }

    let mut csv = Vec::new();
    load(&path).write_csv(&mut csv, 300, 0).unwrap();
    let lines = rows.iter().map(|row| row.join(",").replace("=bone", "'=bone") + "\n");
    let csv = String::from_utf8(csv).unwrap();
    assert_eq!(csv, format!("ward,age,bill,class\n{}", lines.collect::<String>()));
    let everything = csv + &String::from_utf8_lossy(&fs::read(&path).unwrap());
    for secret in ["example.org", "leprosy", "98765"] {
        assert!(!everything.contains(secret), "{secret}");
    }

    let labeled = fit(&quick().with_label(Label::Column("class".into())), &table).unwrap();
    assert_eq!(labeled.header(), ["ward", "age", "bill"]);
    assert_eq!(labeled.score_held_out().unwrap().class_shares.unwrap().len(), 2);
}

#[test]
fn more_rows_than_any_memory_holds_are_written_as_they_are_drawn() {
    let _turn = crate::turn();
    let synthesizer = fit(&quick(), GaussianMixture::Ring).unwrap();
    assert_refused(synthesizer.sample(usize::MAX, 0), &["more than the limit"]);
    // The buffer is full after several batches.
    let mut buffer = vec![0u8; 1_500_000];
    assert_refused(synthesizer.write_csv(io::Cursor::new(&mut buffer[..]), usize::MAX, 0), &["cannot be written"]);
    let mut lines: Vec<&[u8]> = buffer.split(|&byte| byte == b'\n').collect();
    let count = lines.len();
    lines.sort();
    lines.dedup();
    assert!(count > 35_000 && lines.len() > count - 100, "{} of {count} rows differ", lines.len());
}

#[test]
fn scores_tell_an_untrained_generator_from_real_data() {
    let _turn = crate::turn();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let all = digits();
    let first = |set: &Examples, count: usize| set.select(&Vec::from_iter(0..count)).unwrap();
    let data = Split::new(first(&all.train, 400), first(&all.test, 200));
    let synthesizer = fit(&quick().with_checkpoint(&path), &data).unwrap();
    assert_eq!(synthesizer.sample(3, 0).unwrap().shape(), data.train.samples().shape());
    let (run, _) = Coevolution::<B>::load(&path, &Default::default()).unwrap();
    assert_eq!(run.config().discriminator_optimizer.kind, OptimizerKind::AdamW);

    let scores = synthesizer.score_held_out().unwrap();
    assert!(
        scores.mmd > scores.gaussian_mmd && scores.frechet.unwrap() > 3.0 * scores.real_frechet.unwrap(),
        "{scores}"
    );
    assert_close(&[scores.class_shares.as_ref().unwrap().iter().sum()], &[1.0], 1e-12, "the sum of the shares");
    assert_eq!((&scores.to_json()["mmd"], scores.generations), (&json!(scores.mmd), 6));
    assert_refused(load(&path).score_held_out(), &["Give `score`"]);
}

#[test]
fn an_egan_of_format_1_samples_in_the_units_of_its_data_and_resumes() {
    let _turn = crate::turn();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    fs::copy("tests/stored/1/gan-run.safetensors", &path).unwrap();
    let (mut run, info) = Evolution::<B, 2>::load(&path, &Default::default()).unwrap();
    let standardizer = info.standardizer.unwrap();
    let in_units = |run: &Evolution<B, 2>| -> Vec<f64> {
        let samples = values(run.sample_mixture(20, 1).unwrap());
        samples.into_iter().map(|value| value * standardizer.deviation()[0] + standardizer.mean()[0]).collect()
    };
    assert_close(&drawn(&load(&path)), &in_units(&run), 1e-12, "the samples of the file");

    // The data that the file was trained on.
    let pixels = (0..12 * 42).map(|at| f64::from(at * at % 17) / 8.0 - 1.0).collect();
    let labels = (0..12).map(|index| index % 3).collect();
    let examples = Examples::labeled(Samples::new(pixels, &[1, 7, 6]).unwrap(), labels, ["a", "b", "ç"]).unwrap();
    let resumed = fit(&SynthesizerConfig::new().with_checkpoint(&path).with_resume(true), &examples).unwrap();
    run.resume(&examples.standardized(&standardizer).unwrap(), |_| Ok(())).unwrap();
    assert_eq!(resumed.history().generations, 4);
    assert_close(&drawn(&resumed), &in_units(&run), 1e-12, "the samples after the resume");
}

/// Format 2 described a table by its codec alone. That has a rare category and exact values, which a new one would not.
#[test]
fn a_table_that_format_2_described_resumes_under_its_own_codec() {
    let _turn = crate::turn();
    let folder = tempfile::tempdir().unwrap();
    let [table, path] = ["table.csv", "run"].map(|name| folder.path().join(name));
    let sizes: Vec<f64> = (0..16).map(|row| f64::from(row * row % 23) + 0.5).collect();
    let lines =
        sizes.iter().enumerate().map(|(row, size)| format!("{},{size}\n", if row == 3 { "elm" } else { "oak" }));
    fs::write(&table, format!("kind,size\n{}", lines.collect::<String>())).unwrap();
    let features = sizes.iter().enumerate().map(|(row, &size)| [f64::from(row == 3), f64::from(row != 3), size]);
    let mut knots = sizes.clone();
    knots.sort_by(f64::total_cmp);
    let info = json!({
        "sample_shape": [3], "standardizer": null, "class_names": [], "feature_names": ["kind=elm", "kind=oak", "size"],
        "codec": {"columns": [
            {"column": {"name": "kind", "kind": "category", "role": "feature", "categories": ["elm", "oak"]}, "numbers": []},
            {"column": {"name": "size", "kind": "number", "role": "feature", "fill": 9.5}, "numbers": [{"many": {"knots": knots, "decimals": 1}}]},
        ]},
    });
    let info: DataInfo = serde_json::from_value(info).unwrap();
    let codec: &TableCodec = info.codec.as_ref().unwrap();
    let train = Examples::unlabeled(codec.encode(&Samples::from_rows(&Vec::from_iter(features)).unwrap(), 0).unwrap());

    let population =
        Population::new((1..=2).map(|seed| Member::new(mlp(&[2, 4, 3], seed)).unwrap()).collect()).unwrap();
    let mut whole = CoevolutionConfig::new().init(population, vec![mlp(&[3, 4, 3], 0)]).unwrap();
    let fitted =
        whole.fit(&train, 6, |progress| if progress.done == 3 { progress.run.save(&path, &info) } else { Ok(()) });
    fitted.unwrap();

    let config =
        SynthesizerConfig::new().with_loader(Loader::new().with_test(&table)).with_checkpoint(&path).with_resume(true);
    let expected = codec.decode(&Samples::from_tensor(whole.sample::<2>(20, 1).unwrap()).unwrap()).unwrap();
    assert_eq!(drawn(&fit(&config, &table).unwrap()), flat(&expected));
    assert_eq!(load(&path).header(), ["kind", "size"]);
}
