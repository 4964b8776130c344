//! A text as the numbers of its characters, for character-level language models.

use std::collections::BTreeSet;

use burn::prelude::*;
use rand::{Rng, RngExt};

use crate::{
    Error, Result,
    support::error::{check_positive, check_size},
};

/// A text whose characters are numbered, and which is read in windows of one length. Its last tenth is held out.
///
/// ```
/// use backburn::{DefaultBackend, data::Text};
///
/// let text = Text::new(&"abc".repeat(20), 2)?;
/// assert_eq!(text.alphabet(), ['a', 'b', 'c']);
/// let windows = text.validation_batches::<DefaultBackend>(8, &Default::default()).next().unwrap();
/// assert_eq!(windows.tokens.into_data().iter::<i64>().collect::<Vec<_>>(), [0, 1, 2, 0]);
/// assert_eq!(windows.next.into_data().iter::<i64>().collect::<Vec<_>>(), [1, 2, 0, 1]);
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Text {
    alphabet: Vec<char>,
    /// The index in the alphabet of each character of the text.
    tokens: Vec<u32>,
    context: usize,
}

/// A batch of windows of a [`Text`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TextBatch<B: Backend> {
    /// The characters' numbers, `[batch, context]`.
    pub tokens: Tensor<B, 2, Int>,
    /// The number of the character that follows each of those.
    pub next: Tensor<B, 2, Int>,
}

impl Text {
    /// Numbers the characters of a text, for windows of `context` characters. Its last tenth must be longer than that.
    pub fn new(text: &str, context: usize) -> Result<Self> {
        check_positive("the context", context)?;
        let length = text.chars().count();
        if length / 10 <= context {
            let needed = context.saturating_add(1).saturating_mul(10);
            return Err(Error::other(format!(
                "the text has {length} characters, but a context of {context} needs {needed}. \
                 Give a longer text or a shorter context"
            )));
        }
        // Half of the memory is left for the model that reads the text.
        let bytes = text.len() as u64 + 4 * length as u64;
        check_size("the text with its characters' numbers", bytes, crate::memory_limit() / 2)?;
        // Collecting into a set would first copy the whole text.
        let mut characters = BTreeSet::new();
        characters.extend(text.chars());
        let alphabet = Vec::from_iter(characters);
        let mut tokens = Vec::with_capacity(length);
        tokens.extend(text.chars().map(|character| alphabet.partition_point(|&other| other < character) as u32));
        Ok(Self { alphabet, tokens, context })
    }

    /// The characters that occur, in order. A character's number is its index here.
    pub fn alphabet(&self) -> &[char] {
        &self.alphabet
    }

    /// The numbers of the characters in the first nine tenths.
    pub fn training(&self) -> &[u32] {
        &self.tokens[..self.tokens.len() - self.tokens.len() / 10]
    }

    /// The numbers of the characters in the last tenth.
    pub fn validation(&self) -> &[u32] {
        &self.tokens[self.training().len()..]
    }

    /// So many windows from random places of the training part.
    pub fn training_batch<B: Backend>(
        &self,
        size: usize,
        generator: &mut impl Rng,
        device: &B::Device,
    ) -> TextBatch<B> {
        let places = self.training().len() - self.context;
        let starts: Vec<usize> = (0..size).map(|_| generator.random_range(0..places)).collect();
        self.batch(self.training(), &starts, device)
    }

    /// The windows that lie end to end in the last tenth, in batches of at most this size, and of at least one window.
    pub fn validation_batches<B: Backend>(
        &self,
        size: usize,
        device: &B::Device,
    ) -> impl Iterator<Item = TextBatch<B>> {
        let windows = (self.validation().len() - 1) / self.context;
        let size = size.clamp(1, windows);
        (0..windows).step_by(size).map(move |first| {
            let starts: Vec<usize> = (first..windows.min(first + size)).map(|window| window * self.context).collect();
            self.batch(self.validation(), &starts, device)
        })
    }

    fn batch<B: Backend>(&self, part: &[u32], starts: &[usize], device: &B::Device) -> TextBatch<B> {
        let [tokens, next] = [0, 1].map(|shift| {
            let values = starts.iter().flat_map(|start| &part[start + shift..][..self.context]).copied().collect();
            Tensor::from_data(TensorData::new::<u32, _>(values, [starts.len(), self.context]), device)
        });
        TextBatch { tokens, next }
    }
}
