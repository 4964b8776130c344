//! An E-GAN's own part of a file, and the layout that formats 1 and 2 gave the whole of it.

use burn::tensor::{DType, TensorData, backend::AutodiffBackend};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::generation::Egan;
use crate::{
    Error, Result,
    checkpoint::{Tensors, check_same},
    gan::mixture::Mixture,
    support::error::{check_rate, check_shape},
};

/// The tensor of the noise centres. The seed would give them again, but only while the `rand` crates keep their algorithms.
const CENTERS: &str = "noise.centers";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StoredEgan {
    fitness: Vec<Option<f64>>,
    run: Option<StoredRun>,
}

/// What a whole run holds beyond an export.
#[derive(Serialize, Deserialize)]
struct StoredRun {
    mutations: Vec<String>,
    has_custom_fitness: bool,
    rate_scale: f64,
    instance_noise: f64,
    /// The number of random streams used.
    draws: u64,
}

fn mutation_names<B: AutodiffBackend, const D: usize>(scheme: &Egan<B, D>) -> Vec<String> {
    scheme.variation.mutations.iter().map(|mutation| mutation.name().into()).collect()
}

pub(super) fn store<B: AutodiffBackend, const D: usize>(
    scheme: &Egan<B, D>,
    tensors: &mut Tensors,
    whole_run: bool,
) -> StoredEgan {
    let Egan { config, noise, .. } = scheme;
    if config.noise_centers > 0 {
        tensors.0.insert(CENTERS.into(), TensorData::new(noise.centers.to_vec(), [config.noise_centers, noise.width]));
    }
    let run = StoredRun {
        mutations: mutation_names(scheme),
        has_custom_fitness: scheme.scoring.fitness.is_some(),
        rate_scale: scheme.rate_scale,
        instance_noise: noise.instance_deviation,
        draws: noise.streams,
    };
    StoredEgan { fitness: scheme.fitness.clone(), run: whole_run.then_some(run) }
}

pub(super) fn take_over<B: AutodiffBackend, const D: usize>(
    scheme: &mut Egan<B, D>,
    stored: StoredEgan,
    tensors: &mut Tensors,
) -> Result<()> {
    check_shape("the list of the members' fitness", &[scheme.fitness.len()], &[stored.fitness.len()])?;
    scheme.fitness = stored.fitness;
    if scheme.config.noise_centers > 0 {
        let centers = tensors.take_checked(CENTERS, &[scheme.config.noise_centers, scheme.noise.width], DType::F64)?;
        scheme.noise.centers = centers.iter().collect();
    }
    if let Some(run) = stored.run {
        check_same("mutations", &run.mutations, &mutation_names(scheme))?;
        check_same("custom.fitness", &run.has_custom_fitness, &scheme.scoring.fitness.is_some())?;
        check_rate("the instance noise", run.instance_noise)?;
        check_rate("the rate scale", run.rate_scale)?;
        scheme.rate_scale = run.rate_scale;
        scheme.noise.instance_deviation = run.instance_noise;
        scheme.noise.streams = run.draws;
    }
    Ok(())
}

/// Formats 1 and 2 had one `discriminator`, no averages, and an object for each member.
pub(super) fn migrate(old: Value, tensors: &mut Tensors) -> Result<Value> {
    #[derive(Deserialize)]
    struct OldMember {
        founder: usize,
        fitness: Option<f64>,
        weight: f64,
        updates: Vec<u64>,
    }
    let Some(discriminator) = old.get("discriminator") else { return Ok(old) };
    let invalid = |cause: serde_json::Error| Error::other(format!("its description is not understood: {cause}"));
    let members = Vec::<OldMember>::deserialize(&old["members"]).map_err(invalid)?;
    let mut shape = Vec::<u64>::deserialize(&discriminator["input_shape"]).map_err(invalid)?;
    if let Some(first) = shape.first_mut() {
        *first /= old["config"]["packing"].as_u64().unwrap_or(1).max(1);
    }

    let (run, is_run) = (&old["run"], old["run"].is_object());
    for (name, data) in std::mem::take(&mut tensors.0) {
        match name.split('.').collect::<Vec<_>>()[..] {
            ["discriminator", ..] => {
                drop(tensors.0.insert(name.replacen("discriminator", "discriminators.0", 1), data))
            }
            ["members", member, parameter] => {
                tensors.0.insert(format!("averages.{member}.{parameter}"), data.clone());
                tensors.0.extend(is_run.then_some((name, data)));
            }
            _ => drop(tensors.0.insert(name, data)),
        }
    }
    let mut mixture = Mixture::even(members.len());
    mixture.weights = members.iter().map(|member| member.weight).collect();
    let shared_run = json!({
        "updates": Vec::from_iter(members.iter().map(|member| &member.updates)),
        "discriminators": [{"founder": 0, "rate": 1.0, "loss": 0.0, "updates": run["discriminator_updates"]}],
        "custom": run["custom"],
        "fit": run["fit"],
    });
    let egan_run = json!({
        "mutations": run["mutations"],
        "has_custom_fitness": run["custom"]["fitness"],
        "rate_scale": run["rate_scale"],
        "instance_noise": run["instance_noise"],
        "draws": run["draws"],
    });
    Ok(json!({
        "config": old["config"],
        "shape": shape,
        "d_condition": 0,
        "founders": old["founders"],
        "discriminators": [discriminator],
        "data": old["data"],
        "members": Vec::from_iter(members.iter().map(|member| member.founder)),
        "mixture": mixture,
        "generations": old["generations"],
        "run": is_run.then_some(shared_run),
        "scheme": {"fitness": Vec::from_iter(members.iter().map(|member| member.fitness)), "run": is_run.then_some(egan_run)},
    }))
}
