//! The file of a run, which has one layout for all schemes.

use std::path::Path;

use burn::tensor::backend::AutodiffBackend;
use serde::{Deserialize, Serialize};

use super::{
    discriminator::DiscriminatorState,
    gan::Gan,
    members::{Group, Members},
    position::Position,
    scheme::Steps,
    state::State,
};
use crate::{
    Error, Result,
    checkpoint::{self, DataInfo, Stored, Tensors, check_same},
    gan::{
        mixture::Mixture,
        networks::{Individual, Inner, Layout, Optimizer},
    },
    support::error::{check_index, check_rate, check_shape, size_of_shape},
};

/// What must be the same for a file to fit a run.
#[derive(Serialize, Deserialize)]
struct StoredSetup<C> {
    config: C,
    shape: Vec<usize>,
    d_condition: usize,
    founders: Vec<Layout>,
    discriminators: Vec<Layout>,
}

#[derive(Serialize, Deserialize)]
struct StoredDiscriminator {
    founder: usize,
    rate: f64,
    loss: f64,
    updates: Vec<u64>,
}

/// Which optimisers are Burn's, whose code no file holds.
#[derive(Default, Serialize, Deserialize)]
struct Custom {
    generator_optimizer: bool,
    discriminator_optimizer: bool,
}

/// What a whole run holds beyond an export.
#[derive(Serialize, Deserialize)]
struct StoredRun {
    /// For each member, the number of optimiser steps that each of its tensors has taken.
    updates: Vec<Vec<u64>>,
    discriminators: Vec<StoredDiscriminator>,
    #[serde(default)]
    custom: Custom,
    fit: Option<Position>,
}

/// `C` is the scheme's configuration, and `T` its own state.
#[derive(Serialize, Deserialize)]
struct Description<C, T> {
    #[serde(flatten)]
    setup: StoredSetup<C>,
    data: DataInfo,
    /// The index of each member's founder.
    members: Vec<usize>,
    mixture: Mixture,
    generations: u64,
    run: Option<StoredRun>,
    #[serde(default)]
    scheme: T,
}

/// Files.
#[expect(private_bounds, reason = "only this crate's schemes can be trained")]
impl<B: AutodiffBackend, S: Steps<B>> Gan<B, S> {
    /// The kinds of file that hold such a run, and its export.
    pub(crate) const KINDS: [&str; 2] = S::KINDS;

    /// Saves the whole run. Called from `fit`'s callback, it also saves how far the fit has come.
    ///
    /// The file is replaced in one step and synced, so a kill or a full disk leaves the old one whole.
    pub fn save(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        self.write(path.as_ref(), data, true)
    }

    /// Saves what sampling needs: the averaged generators and the mixture.
    pub fn export(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        self.write(path.as_ref(), data, false)
    }

    /// Takes over a saved run, or the generators of an export. This run must have been built as the saved one was, from
    /// the same kinds of networks in the same order. After an error it is as it was.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<DataInfo> {
        Stored::load(path.as_ref(), &S::KINDS, |mut stored| {
            let description = Self::description(&mut stored)?;
            self.read(description, stored.tensors)
        })
    }

    /// Opens the run or the export of [`Mlp`](crate::gan::Mlp)s or [DCGANs](crate::gan::DcganConfig). With a module, a
    /// mutation, a fitness or an optimiser of your own, call [`restore`](Self::restore), since no file holds code.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        Stored::load(path.as_ref(), &S::KINDS, |stored| Self::from_stored(stored, device))
    }

    /// [`load`](Self::load) from a file that has been read already.
    pub(crate) fn from_stored(mut stored: Stored, device: &B::Device) -> Result<(Self, DataInfo)> {
        let description = Self::description(&mut stored)?;
        let StoredSetup { config, shape, d_condition, founders, discriminators } = &description.setup;
        Layout::check_sizes(founders.iter().chain(discriminators))?;
        let build_all = |layouts: &[Layout]| {
            layouts.iter().map(|layout| layout.build(device)).collect::<Result<Vec<Individual<B>>>>()
        };
        let mut founders = build_all(founders)?;
        for (index, founder) in founders.iter_mut().enumerate() {
            founder.founder = index;
            let d_input = founder.architecture.input_width().unwrap_or(0);
            check_shape("a member's noise", &[d_input.saturating_sub(*d_condition).max(1)], &founder.input_shape)?;
            check_shape("a member's flattened sample", &[size_of_shape(shape)], &founder.trial(d_input)[1..])?;
        }
        let wrap = |network: Individual<B>| {
            let rows_are_independent = network.is_mlp();
            if !network.is_mlp() {
                check_shape("the list of a sample's axes", &[network.input_shape.len()], &[shape.len()])?;
            }
            Ok(DiscriminatorState::new(network, rows_are_independent))
        };
        let discriminators = build_all(discriminators)?.into_iter().map(wrap).collect::<Result<_>>()?;
        let mut run = Self::new(config.clone(), shape.clone(), *d_condition, founders, discriminators)?;
        let data = run.read(description, stored.tensors)?;
        Ok((run, data))
    }

    fn description(stored: &mut Stored) -> Result<Description<S::Config, S::Stored>> {
        let description = S::migrate(stored.state()?, &mut stored.tensors)?;
        serde_json::from_value(description)
            .map_err(|cause| Error::other(format!("its description is not understood: {cause}")))
    }

    fn stored_setup(&self) -> StoredSetup<S::Config> {
        StoredSetup {
            config: self.config().clone(),
            shape: self.setup.shape.clone(),
            d_condition: self.setup.d_condition,
            founders: self.state.members.founders.iter().map(Layout::of).collect(),
            discriminators: self.setup.discriminators.iter().map(|first| Layout::of(&first.network)).collect(),
        }
    }

    fn custom(&self) -> Custom {
        Custom {
            generator_optimizer: self.setup.generator_optimizer.is_custom(),
            discriminator_optimizer: self.setup.discriminator_optimizer.is_custom(),
        }
    }

    /// Saves the whole run, or only what sampling needs.
    fn write(&self, path: &Path, data: &DataInfo, whole_run: bool) -> Result<()> {
        let Self { setup, state, .. } = self;
        checkpoint::save(path, S::KINDS[usize::from(!whole_run)], |tensors| {
            let mut run = StoredRun {
                updates: Vec::new(),
                discriminators: Vec::new(),
                custom: self.custom(),
                fit: state.position,
            };
            for index in 0..state.members.size() {
                let Group { current, average } = state.members.member(index);
                average.put(tensors, &format!("averages.{index}"), None)?;
                if whole_run {
                    run.updates.push(current.put(
                        tensors,
                        &format!("members.{index}"),
                        Some(&setup.generator_optimizer),
                    )?);
                }
            }
            if whole_run {
                for (index, &DiscriminatorState { ref network, rate, loss, .. }) in
                    state.discriminators.iter().enumerate()
                {
                    let name = format!("discriminators.{index}");
                    let updates = network.put(tensors, &name, Some(&setup.discriminator_optimizer))?;
                    run.discriminators.push(StoredDiscriminator { founder: network.founder, rate, loss, updates });
                }
            }
            Ok(Description {
                setup: self.stored_setup(),
                data: data.clone(),
                members: self.founders(),
                mixture: state.mixture.clone(),
                generations: state.generations,
                run: whole_run.then_some(run),
                scheme: self.scheme.store(tensors, whole_run),
            })
        })
    }

    /// Takes over a file's state, or changes nothing. An export has no discriminators, so the present ones stay.
    fn read(&mut self, description: Description<S::Config, S::Stored>, mut tensors: Tensors) -> Result<DataInfo> {
        let Description { setup, data, members, mixture, generations, run, scheme: stored_scheme } = description;
        let Members { founders, .. } = &self.state.members;
        let is_stacked = self.state.members.is_stacked();
        check_same(S::NAME, &setup, &self.stored_setup())?;
        check_shape("the list of members", &[founders.len()], &[members.len()])?;
        mixture.check(founders.len())?;
        let mut scheme = self.scheme.clone();
        scheme.take_over(stored_scheme, &mut tensors)?;
        let mut take =
            |first: &Individual<B>, name: String, updates: Option<&[u64]>, optimizer: &Optimizer<Inner<B>>| {
                let (mut network, no_updates) = (first.clone(), vec![0; first.matrices().count()]);
                network.take(&mut tensors, &name, updates.unwrap_or(&no_updates), optimizer).map(|()| network)
            };

        let mut discriminators = self.state.discriminators.clone();
        if let Some(run) = &run {
            check_same("custom", &run.custom, &self.custom())?;
            check_shape("the list of the members' update counts", &[founders.len()], &[run.updates.len()])?;
            check_shape("the list of discriminators", &[discriminators.len()], &[run.discriminators.len()])?;
            // A stack of members keeps one count of updates for all of them.
            if is_stacked {
                run.updates.iter().try_for_each(|updates| check_same("updates", updates, &run.updates[0]))?;
            }
            for (index, &StoredDiscriminator { founder, rate, loss, ref updates }) in
                run.discriminators.iter().enumerate()
            {
                check_rate(format_args!("the rate of discriminator {index}"), rate)?;
                check_index("founder", founder, discriminators.len())?;
                let (first, name) = (&self.setup.discriminators[founder], format!("discriminators.{index}"));
                let network = take(&first.network, name, Some(updates), &self.setup.discriminator_optimizer)?;
                discriminators[index] = DiscriminatorState { network, rate, loss, ..*first };
            }
        }
        let (mut groups, optimizer) = (Vec::new(), &self.setup.generator_optimizer);
        for (index, founder) in members.into_iter().enumerate() {
            check_index("founder", founder, founders.len())?;
            let average = take(&founders[founder], format!("averages.{index}"), None, optimizer)?;
            let current = match &run {
                Some(run) => {
                    take(&founders[founder], format!("members.{index}"), Some(&run.updates[index]), optimizer)?
                }
                None => average.clone(),
            };
            groups.push(Group { current, average });
        }
        tensors.finish()?;
        let members = Members::from_groups(groups, founders.clone(), is_stacked);
        self.state = State { members, discriminators, mixture, generations, position: run.and_then(|run| run.fit) };
        (self.scheme, self.fallback) = (scheme, None);
        Ok(data)
    }
}
