//! Checkpoints of a coevolution.

use std::path::Path;

use burn::tensor::backend::AutodiffBackend;
use serde::{Deserialize, Serialize};

use super::{
    CoevolutionConfig,
    judges::Judge,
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

/// Of a whole run, and of an export.
pub(super) const KINDS: [&str; 2] = ["coevolution-run", "coevolution-model"];

/// What a run is built from, beside its members' founders. None of it changes.
#[derive(Clone)]
pub(super) struct Setup<B: AutodiffBackend> {
    pub config: CoevolutionConfig,
    /// Of one sample.
    pub shape: Vec<usize>,
    pub d_condition: usize,
    /// The first discriminators.
    pub judges: Vec<Individual<B>>,
}

/// What must be the same for a file to fit a run.
#[derive(Serialize, Deserialize)]
struct Setting {
    config: CoevolutionConfig,
    shape: Vec<usize>,
    d_condition: usize,
    founders: Vec<Layout>,
    discriminators: Vec<Layout>,
}

impl Setting {
    fn of<B: AutodiffBackend>(setup: &Setup<B>, state: &State<B>) -> Self {
        let [founders, discriminators] =
            [&state.members.founders[..], &setup.judges].map(|all| all.iter().map(Layout::of).collect());
        let (config, shape) = (setup.config.clone(), setup.shape.clone());
        Self { config, shape, d_condition: setup.d_condition, founders, discriminators }
    }
}

#[derive(Serialize, Deserialize)]
struct SavedJudge {
    founder: usize,
    rate: f64,
    loss: f64,
    updates: Vec<u64>,
}

/// What only a whole run has.
#[derive(Serialize, Deserialize)]
struct Run {
    /// Of each member's tensors.
    updates: Vec<Vec<u64>>,
    discriminators: Vec<SavedJudge>,
    fit: Option<Position>,
}

#[derive(Serialize, Deserialize)]
struct Description {
    #[serde(flatten)]
    setting: Setting,
    data: DataInfo,
    /// Each member's founder.
    members: Vec<usize>,
    mixture: Mixture,
    generations: u64,
    run: Option<Run>,
}

pub(super) fn write<B: AutodiffBackend>(
    path: &Path,
    setup: &Setup<B>,
    state: &State<B>,
    data: &DataInfo,
    whole: bool,
) -> Result<()> {
    let optimizer = Optimizer::new(setup.config.generator_optimizer);
    checkpoint::save(path, KINDS[usize::from(!whole)], |tensors| {
        let (mut members, mut run) =
            (Vec::new(), Run { updates: Vec::new(), discriminators: Vec::new(), fit: state.position });
        for index in 0..state.members.size() {
            let Group { current, average } = state.members.member(index);
            average.put(tensors, &format!("averages.{index}"), None)?;
            members.push(average.founder);
            if whole {
                run.updates.push(current.put(tensors, &format!("members.{index}"), Some(&optimizer))?);
            }
        }
        for (index, &Judge { ref network, rate, loss }) in state.judges.iter().enumerate().filter(|_| whole) {
            let updates = network.put(tensors, &format!("discriminators.{index}"), Some(&optimizer))?;
            run.discriminators.push(SavedJudge { founder: network.founder, rate, loss, updates });
        }
        let (setting, mixture, generations) = (Setting::of(setup, state), state.mixture.clone(), state.generations);
        Ok(Description { setting, data: data.clone(), members, mixture, generations, run: whole.then_some(run) })
    })
}

/// The stored state, for a run that is now in this one.
pub(super) fn read<B: AutodiffBackend>(
    mut stored: Stored,
    setup: &Setup<B>,
    now: &State<B>,
) -> Result<(State<B>, DataInfo)> {
    let Description { setting, data, members, mixture, generations, run } = stored.state()?;
    let (founders, optimizer) = (&now.members.founders, Optimizer::new(setup.config.generator_optimizer));
    check_same("coevolution", &setting, &Setting::of(setup, now))?;
    check_shape("the list of members", &[founders.len()], &[members.len()])?;
    mixture.check(founders.len())?;
    let mut take = |all: &[Individual<B>], founder: usize, name: String, updates: Option<&[u64]>| {
        check_index("founder", founder, all.len())?;
        let (mut network, none) = (all[founder].clone(), vec![0; all[founder].architecture.parameters.len()]);
        network.founder = founder;
        network.take(&mut stored.tensors, &name, updates.unwrap_or(&none), &optimizer).map(|()| network)
    };

    let mut judges = now.judges.clone();
    if let Some(Run { updates, discriminators, .. }) = &run {
        check_shape("the lists of a run", &[founders.len(), judges.len()], &[updates.len(), discriminators.len()])?;
        // A stack has one count for all its members.
        updates
            .iter()
            .filter(|_| now.members.groups.len() == 1)
            .try_for_each(|own| check_same("updates", own, &updates[0]))?;
        for (index, &SavedJudge { founder, rate, loss, ref updates }) in discriminators.iter().enumerate() {
            check_rate(format_args!("the rate of discriminator {index}"), rate)?;
            let network = take(&setup.judges, founder, format!("discriminators.{index}"), Some(updates))?;
            judges[index] = Judge { network, rate, loss };
        }
    }
    let member = |(index, founder): (usize, usize)| {
        let average = take(founders, founder, format!("averages.{index}"), None)?;
        let current =
            run.as_ref().map(|run| take(founders, founder, format!("members.{index}"), Some(&run.updates[index])));
        Ok(Group { current: current.unwrap_or_else(|| Ok(average.clone()))?, average })
    };
    let members =
        Members::from_each(members.into_iter().enumerate().map(member).collect::<Result<_>>()?, founders.clone());
    let position = run.and_then(|run| run.fit);
    stored.tensors.finish().map(|()| (State { members, judges, mixture, generations, position }, data))
}

/// The setup and the founders that a file describes, with fresh values.
pub(super) fn build<B: AutodiffBackend>(stored: &Stored, device: &B::Device) -> Result<(Setup<B>, Vec<Individual<B>>)> {
    let Setting { config, shape, d_condition, founders, discriminators } = stored.state::<Description>()?.setting;
    Layout::check_sizes(founders.iter().chain(&discriminators))?;
    let [founders, judges] = [founders, discriminators]
        .map(|all| all.iter().map(|layout| layout.build(device)).collect::<Result<Vec<Individual<B>>>>());
    let founders = founders?;
    for founder in &founders {
        let d_input = founder.architecture.input_width().unwrap_or(0);
        check_shape("a member's noise", &[d_input.saturating_sub(d_condition).max(1)], &founder.input_shape)?;
        check_shape("a member's flattened sample", &[size_of_shape(&shape)], &founder.trial(d_input)[2..])?;
    }
    Ok((Setup { config, shape, d_condition, judges: judges? }, founders))
}
