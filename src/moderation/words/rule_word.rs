//! Defines the word or phrase that a rule refuses, and how strictly it is compared.

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use unicode_normalization::UnicodeNormalization;

use super::tokens::Tokens;
use crate::model::{fold, fold_keeping_accents};

/// A word or a phrase of up to 64 characters. Matching ignores letter case. It also ignores accents and
/// punctuation, unless the word has some.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, example = &"cheats")]
pub(crate) struct RuleWord(String);

/// What a comparison keeps of a text. An admin who types an accent or a symbol means it, so a rule keeps what
/// its own word has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WordComparison {
    pub keeps_accents: bool,
    pub keeps_symbols: bool,
}

impl WordComparison {
    pub(super) fn tokens(self, text: &str) -> Tokens {
        let folded = if self.keeps_accents { fold_keeping_accents(text) } else { fold(text) };
        Tokens::of(&folded, self.keeps_symbols)
    }
}

impl RuleWord {
    const MAX_CHARACTERS: usize = 64;

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Deserializes a stored word, allowing twice the length that an admin may enter. The word is normalized
    /// again when it is read, which can double its length: `ß` becomes `ss`.
    pub(in crate::moderation) fn read_stored<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(from)?, 2 * Self::MAX_CHARACTERS).map_err(de::Error::custom)
    }

    fn new(text: &str, max_characters: usize) -> Result<Self, &'static str> {
        let normalize = |text: &str| -> CompactString {
            let exact = WordComparison { keeps_accents: true, keeps_symbols: true };
            exact.tokens(text).text.nfc().collect()
        };
        // A stored word must not change when it is read back. One pass does not ensure that, because removing a
        // colour code or an invisible character can bring two other characters together.
        let word = normalize(&normalize(text));
        let is_valid = (1..=max_characters).contains(&word.chars().count())
            && !word.contains(char::is_control)
            && normalize(&word) == word;
        let word = Self(word.into());
        (is_valid && word.comparison().tokens(&word.0).len() > 0)
            .then_some(word)
            .ok_or("must be a word or a phrase of 1 to 64 characters")
    }

    pub(super) fn comparison(&self) -> WordComparison {
        let folded = fold_keeping_accents(&self.0);
        WordComparison {
            keeps_accents: folded != fold(&self.0),
            keeps_symbols: Tokens::of(&folded, true).has_symbols(),
        }
    }
}

impl TryFrom<String> for RuleWord {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::new(&text, Self::MAX_CHARACTERS)
    }
}
