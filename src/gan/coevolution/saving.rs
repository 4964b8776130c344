//! Checkpoints of a coevolution.

use std::path::Path;

use burn::tensor::backend::AutodiffBackend;
use serde::{Deserialize, Serialize};

use super::{
    config::CoevolutionConfig,
    discriminators::DiscriminatorState,
    members::{Group, Members},
    mixture::Mixture,
    state::State,
};
use crate::{
    Result,
    checkpoint::{self, DataInfo, Stored, check_same},
    gan::{
        fitting::Position,
        networks::{Individual, Layout, Optimizer},
    },
    support::error::{check_index, check_rate, check_shape, size_of_shape},
};

const RUN: &str = "coevolution-run";
const MODEL: &str = "coevolution-model";
/// The kinds of file that hold a coevolution: a whole run, and an export.
pub(crate) const KINDS: [&str; 2] = [RUN, MODEL];

/// What a run is built from, beside its members' founders. None of it changes.
#[derive(Clone)]
pub(super) struct Setup<B: AutodiffBackend> {
    pub config: CoevolutionConfig,
    /// The shape of one sample.
    pub shape: Vec<usize>,
    pub d_condition: usize,
    /// The discriminators as they were at the start.
    pub discriminators: Vec<Individual<B>>,
}

/// What must be the same for a file to fit a run.
#[derive(Serialize, Deserialize)]
struct StoredSetup {
    config: CoevolutionConfig,
    shape: Vec<usize>,
    d_condition: usize,
    founders: Vec<Layout>,
    discriminators: Vec<Layout>,
}

impl StoredSetup {
    fn of<B: AutodiffBackend>(setup: &Setup<B>, state: &State<B>) -> Self {
        Self {
            config: setup.config.clone(),
            shape: setup.shape.clone(),
            d_condition: setup.d_condition,
            founders: state.members.founders.iter().map(Layout::of).collect(),
            discriminators: setup.discriminators.iter().map(Layout::of).collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredDiscriminator {
    founder: usize,
    rate: f64,
    loss: f64,
    updates: Vec<u64>,
}

/// What a whole run holds beyond an export.
#[derive(Serialize, Deserialize)]
struct StoredRun {
    /// For each member, the number of optimiser steps that each of its tensors has taken.
    updates: Vec<Vec<u64>>,
    discriminators: Vec<StoredDiscriminator>,
    fit: Option<Position>,
}

#[derive(Serialize, Deserialize)]
struct Description {
    #[serde(flatten)]
    setup: StoredSetup,
    data: DataInfo,
    /// The index of each member's founder.
    members: Vec<usize>,
    mixture: Mixture,
    generations: u64,
    run: Option<StoredRun>,
}

/// Saves the whole run, or only what sampling needs.
pub(super) fn write<B: AutodiffBackend>(
    path: &Path,
    setup: &Setup<B>,
    state: &State<B>,
    data: &DataInfo,
    whole_run: bool,
) -> Result<()> {
    let optimizer = Optimizer::new(setup.config.generator_optimizer);
    checkpoint::save(path, if whole_run { RUN } else { MODEL }, |tensors| {
        let mut members = Vec::new();
        let mut run = StoredRun { updates: Vec::new(), discriminators: Vec::new(), fit: state.position };
        for index in 0..state.members.size() {
            let Group { current, average } = state.members.member(index);
            average.put(tensors, &format!("averages.{index}"), None)?;
            members.push(average.founder);
            if whole_run {
                run.updates.push(current.put(tensors, &format!("members.{index}"), Some(&optimizer))?);
            }
        }
        if whole_run {
            for (index, &DiscriminatorState { ref network, rate, loss }) in state.discriminators.iter().enumerate() {
                let updates = network.put(tensors, &format!("discriminators.{index}"), Some(&optimizer))?;
                run.discriminators.push(StoredDiscriminator { founder: network.founder, rate, loss, updates });
            }
        }
        Ok(Description {
            setup: StoredSetup::of(setup, state),
            data: data.clone(),
            members,
            mixture: state.mixture.clone(),
            generations: state.generations,
            run: whole_run.then_some(run),
        })
    })
}

/// Reads the stored state, for a run with this setup that is in the state `present`. An export has no discriminators, so
/// the present ones stay.
pub(super) fn read<B: AutodiffBackend>(
    mut stored: Stored,
    setup: &Setup<B>,
    present: &State<B>,
) -> Result<(State<B>, DataInfo)> {
    let Description { setup: stored_setup, data, members, mixture, generations, run } = stored.state()?;
    let founders = &present.members.founders;
    let optimizer = Optimizer::new(setup.config.generator_optimizer);
    check_same("coevolution", &stored_setup, &StoredSetup::of(setup, present))?;
    check_shape("the list of members", &[founders.len()], &[members.len()])?;
    mixture.check(founders.len())?;
    let mut take = |founders: &[Individual<B>], founder: usize, name: String, updates: Option<&[u64]>| {
        check_index("founder", founder, founders.len())?;
        let mut network = founders[founder].clone();
        network.founder = founder;
        let no_updates = vec![0; network.matrices().count()];
        network.take(&mut stored.tensors, &name, updates.unwrap_or(&no_updates), &optimizer).map(|()| network)
    };

    let mut discriminators = present.discriminators.clone();
    if let Some(run) = &run {
        check_shape("the list of the members' update counts", &[founders.len()], &[run.updates.len()])?;
        check_shape("the list of discriminators", &[discriminators.len()], &[run.discriminators.len()])?;
        // A stack of members keeps one count of updates for all of them.
        if present.members.groups.len() == 1 {
            run.updates.iter().try_for_each(|updates| check_same("updates", updates, &run.updates[0]))?;
        }
        for (index, &StoredDiscriminator { founder, rate, loss, ref updates }) in run.discriminators.iter().enumerate()
        {
            check_rate(format_args!("the rate of discriminator {index}"), rate)?;
            let network = take(&setup.discriminators, founder, format!("discriminators.{index}"), Some(updates))?;
            discriminators[index] = DiscriminatorState { network, rate, loss };
        }
    }
    let mut groups = Vec::new();
    for (index, founder) in members.into_iter().enumerate() {
        let average = take(founders, founder, format!("averages.{index}"), None)?;
        let current = match &run {
            Some(run) => take(founders, founder, format!("members.{index}"), Some(&run.updates[index]))?,
            None => average.clone(),
        };
        groups.push(Group { current, average });
    }
    stored.tensors.finish()?;
    let members = Members::from_groups(groups, founders.clone());
    let position = run.and_then(|run| run.fit);
    Ok((State { members, discriminators, mixture, generations, position }, data))
}

/// Builds the setup and the founders that a file describes, with fresh values.
pub(super) fn build<B: AutodiffBackend>(stored: &Stored, device: &B::Device) -> Result<(Setup<B>, Vec<Individual<B>>)> {
    let StoredSetup { config, shape, d_condition, founders, discriminators } = stored.state::<Description>()?.setup;
    Layout::check_sizes(founders.iter().chain(&discriminators))?;
    let build_all =
        |layouts: &[Layout]| layouts.iter().map(|layout| layout.build(device)).collect::<Result<Vec<Individual<B>>>>();
    let founders = build_all(&founders)?;
    for founder in &founders {
        let d_input = founder.architecture.input_width().unwrap_or(0);
        check_shape("a member's noise", &[d_input.saturating_sub(d_condition).max(1)], &founder.input_shape)?;
        check_shape("a member's flattened sample", &[size_of_shape(&shape)], &founder.trial(d_input)[2..])?;
    }
    Ok((Setup { config, shape, d_condition, discriminators: build_all(&discriminators)? }, founders))
}
