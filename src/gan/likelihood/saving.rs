//! The file of a population that learns by likelihood.

use std::path::Path;

use burn::tensor::{DType, TensorData};
use serde::{Deserialize, Serialize};

use super::{
    column::Column,
    population::{Likelihood, LikelihoodConfig},
    tree::Link,
};
use crate::{
    Error, Result,
    checkpoint::{self, DataInfo, Stored},
    cluster::Cluster,
    gan::{mixture::Mixture, run::Position},
    support::error::{check_positive, check_shape},
};

#[derive(Serialize, Deserialize)]
struct Description {
    config: LikelihoodConfig,
    data: DataInfo,
    links: Vec<Link>,
    mixture: Mixture,
    generations: u64,
    fit: Option<Position>,
}

impl Likelihood {
    /// The kinds of file that hold a whole run, and an export. Only the first says how far the fit has come.
    pub const KINDS: [&str; 2] = ["likelihood-run", "likelihood-model"];

    pub fn save(&self, path: &Path, data: &DataInfo, whole_run: bool) -> Result<()> {
        checkpoint::save(path, Self::KINDS[usize::from(!whole_run)], |tensors| {
            for Column { link, shared, own, levels } in &self.columns {
                let name = |part: &str| format!("columns.{}.{part}", link.column);
                tensors.0.insert(name("shared"), TensorData::new(shared.clone(), [shared.len() / levels, *levels]));
                tensors.0.insert(name("own"), TensorData::new(own.clone(), [*levels, self.config.members]));
            }
            Ok(Description {
                config: self.config.clone(),
                data: data.clone(),
                links: self.columns.iter().map(|column| column.link).collect(),
                mixture: self.mixture.clone(),
                generations: self.generations,
                fit: self.position.filter(|_| whole_run),
            })
        })
    }

    pub fn from_stored(mut stored: Stored) -> Result<(Self, DataInfo)> {
        let Description { config, data, links, mixture, generations, fit } = stored.state()?;
        let sizes = config.sizes();
        check_positive("the size of the population", config.members)?;
        check_positive("the number of columns, and of each one's levels,", sizes.iter().copied().min().unwrap_or(0))?;
        check_shape("the list of links", &[sizes.len()], &[links.len()])?;
        mixture.check(config.members)?;

        let mut columns: Vec<Column> = Vec::new();
        for link in links {
            let placed = |wanted: usize| columns.iter().find(|column| column.link.column == wanted);
            let parent_levels = link.parent.map_or(Some(1), |parent| placed(parent).map(|parent| parent.levels));
            let levels = sizes.get(link.column).filter(|_| placed(link.column).is_none() && link.prior_rows > 0.0);
            let Some((parent_levels, &levels)) = parent_levels.zip(levels) else {
                return Err(Error::other(format!("the link of column {} has no place in a tree", link.column)));
            };
            let mut take = |part: &str, shape: [usize; 2]| {
                let name = format!("columns.{}.{part}", link.column);
                let values: Vec<f64> = stored.tensors.take_checked(&name, &shape, DType::F64)?.iter().collect();
                match values.iter().find(|&&value| value < 0.0) {
                    Some(value) => Err(Error::invalid(format!("a value of the tensor `{name}`"), value, "at least 0")),
                    None => Ok(values),
                }
            };
            let (shared, own) = (take("shared", [parent_levels, levels])?, take("own", [levels, config.members])?);
            columns.push(Column { link, shared, own, levels });
        }
        stored.tensors.finish()?;
        Ok((Self { config, columns, mixture, generations, position: fit, cluster: Cluster::alone() }, data))
    }
}
