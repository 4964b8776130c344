//! The windows of a text, from which the example `language` learns.

use backburn::data::{Text, TextBatch};
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{common::assert_refused, *};

/// Each window of a batch, and the characters that follow, as text again.
fn spell(text: &Text, batch: TextBatch<Flex>) -> Vec<[String; 2]> {
    let spell = |row: Tensor<Flex, 2, Int>| {
        row.into_data().iter::<i64>().map(|token| text.alphabet()[token as usize]).collect()
    };
    batch.tokens.iter_dim(0).zip(batch.next.iter_dim(0)).map(|(tokens, next)| [spell(tokens), spell(next)]).collect()
}

#[test]
fn windows_stay_within_their_part_of_the_text() {
    let _turn = turn();
    let (training, device) = ("the quick brown föx ".repeat(5)[..94].to_string(), Default::default());
    let text = Text::new(&format!("{training}0123456789"), 3).unwrap();
    assert_eq!((text.training().len(), text.validation().len()), (90, 10));

    let batches: Vec<_> = text.validation_batches(2, &device).map(|batch| spell(&text, batch)).collect();
    assert_eq!(batches, [vec![["012", "123"], ["345", "456"]], vec![["678", "789"]]]);
    for [tokens, next] in spell(&text, text.training_batch(500, &mut Xoshiro256PlusPlus::seed_from_u64(0), &device)) {
        assert!(training.contains(&format!("{}{next}", tokens.chars().next().unwrap())), "{tokens} and {next}");
    }
}

#[test]
fn a_text_that_is_too_short_for_its_context_is_refused() {
    let _turn = turn();
    assert_refused(Text::new(&"a".repeat(39), 3), &["39 characters", "needs 40"]);
    assert_refused(Text::new("abc", 0), &["context"]);
    assert_eq!(Text::new(&"a".repeat(40), 3).unwrap().validation().len(), 4);
}
