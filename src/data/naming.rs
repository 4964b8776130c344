//! What the names of files, folders and arrays tell: which part of a data set they hold, and whether samples or labels.

use std::collections::HashSet;

use super::Cause;

/// Words for samples without labels.
const SAMPLES_ALONE: &[&str] = &["images", "image", "x", "features", "inputs"];
/// Words for samples that may also name a whole table, labels included.
const SAMPLES: &[&str] = &["data", "samples"];
const LABELS: &[&str] = &["labels", "label", "y", "targets", "target", "classes"];
/// Words that folders join to a set's name without a gap, as in `trainset`.
const SUFFIXES: &[&str] = &["set", "data", "images", "imgs"];

/// A part of a data set. Of the last two, the first that there is serves as the test set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Set {
    Train,
    Test,
    Validation,
}

impl Set {
    /// The set that a word in lower case names.
    pub fn named(word: &str) -> Option<Self> {
        match word {
            "train" | "training" => Some(Self::Train),
            "t10k" | "test" | "testing" => Some(Self::Test),
            "val" | "valid" | "validation" => Some(Self::Validation),
            _ => None,
        }
    }
}

/// The set that an array's name tells.
pub(super) fn array_set(name: &str) -> Option<Set> {
    words(name).iter().filter_map(|word| Set::named(word)).min()
}

/// The set that a folder's name tells, as `seg_train`, `TrainImages` and `train2017` do, and the rest of that name.
pub(super) fn folder_set(name: &str) -> Option<(Set, Vec<String>)> {
    if let Some(set) = Set::named(&name.to_lowercase()) {
        return Some((set, Vec::new()));
    }
    let mut spaced = String::new();
    for (previous, character) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if (previous.is_lowercase() && character.is_uppercase()) || previous.is_numeric() != character.is_numeric() {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    let mut rest = words(&spaced);
    let (position, set, suffix) = rest.iter().enumerate().find_map(|(position, word)| {
        [""].iter().chain(SUFFIXES).find_map(|suffix| Some((position, Set::named(word.strip_suffix(suffix)?)?, suffix)))
    })?;
    rest[position] = suffix.to_string();
    Some((set, rest))
}

/// A name as words, without the endings that say how it is packed. So `train-images-idx3-ubyte.gz` and
/// `train-images.idx3-ubyte` are the same.
fn words(name: &str) -> Vec<String> {
    let packing = |word: &str| ["", "gz", "ubyte", "int", "npy"].contains(&word) || word.starts_with("idx");
    name.to_lowercase()
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !packing(word))
        .map(String::from)
        .collect()
}

fn has(name: &str, choices: &[&str]) -> bool {
    words(name).iter().any(|word| choices.contains(&word.as_str()))
}

/// Whether the name says that it holds samples alone.
pub(super) fn names_samples_alone(name: &str) -> bool {
    has(name, SAMPLES_ALONE)
}

fn names_samples(name: &str) -> bool {
    (has(name, SAMPLES_ALONE) || has(name, SAMPLES)) && !has(name, LABELS) && !has(name, &["names"])
}

/// The names of all arrays of samples, in the order of their sets. Of twins, such as a file and its gzipped copy, the
/// first counts.
pub(super) fn all_samples(names: &[String]) -> Vec<&String> {
    let mut seen = HashSet::new();
    let mut found: Vec<&String> = names.iter().filter(|name| names_samples(name) && seen.insert(words(name))).collect();
    found.sort_by_key(|name| (array_set(name).is_none(), array_set(name)));
    found
}

/// The names of the training samples and of any test samples.
pub(super) fn train_and_test(names: &[String]) -> Result<Option<(&String, Option<&String>)>, Cause> {
    let all = all_samples(names);
    // The array of the first of these sets that there is.
    let first_of = |sets: [Option<Set>; 2]| {
        for set in sets {
            match Vec::from_iter(all.iter().copied().filter(|name| array_set(name) == set))[..] {
                [] => {}
                [only] => return Ok(Some(only)),
                [first, second, ..] => {
                    return Err(format!("it holds both {first} and {second}; keep or name one of these alone"));
                }
            }
        }
        Ok(None)
    };
    let Some(train) = first_of([Some(Set::Train), None])? else { return Ok(None) };
    Ok(Some((train, first_of([Some(Set::Test), Some(Set::Validation)])?)))
}

/// The name that has a word for labels where `samples` has its word for samples.
pub(super) fn labels<'a>(samples: &str, names: &'a [String]) -> Option<&'a String> {
    let rest = |name: &str| {
        let mut rest = words(name);
        rest.retain(|word| ![SAMPLES_ALONE, SAMPLES, LABELS].concat().contains(&word.as_str()));
        rest.sort_unstable();
        rest
    };
    names.iter().find(|name| names_samples(samples) && has(name, LABELS) && rest(name) == rest(samples))
}
