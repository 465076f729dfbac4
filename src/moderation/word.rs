//! Defines the word that a word rule refuses, and normalizes a server's text so that the word is found even
//! if colour codes or markup hide it.

use std::borrow::{Borrow, Cow};
use std::sync::LazyLock;

use compact_str::CompactString;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::model::{fold, words};

/// A single word, made only of letters. Matching ignores case and accents.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, example = &"cheats")]
pub(crate) struct RuleWord(String);

impl RuleWord {
    const MAX_LETTERS: usize = 64;

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Deserializes a stored word, allowing twice the length that an admin may enter. The word is folded
    /// (normalized for case and accents) again when it is read, which can double its length: `ß` becomes
    /// `ss`.
    pub(super) fn read_stored<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(from)?, 2 * Self::MAX_LETTERS).map_err(de::Error::custom)
    }

    fn new(text: &str, max_letters: usize) -> Result<Self, &'static str> {
        // The text is folded twice. The first pass drops accents, and the combining marks that were on either
        // side of a dropped accent may be reordered by the next pass.
        let folded = fold(&fold(text.trim()));
        let is_word = words(&folded).eq([folded.as_str()]) && folded.chars().count() <= max_letters;
        is_word
            .then(|| Self(folded.into()))
            .ok_or("must be one word of up to 64 letters, with no digits or spaces")
    }
}

impl TryFrom<String> for RuleWord {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::new(&text, Self::MAX_LETTERS)
    }
}

impl Borrow<str> for RuleWord {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// The characters that can start a match of [`MARKUP`]. Text that has none of them skips the regex.
const OPENERS: [char; 9] = ['^', '<', '[', '{', '§', '&', '$', '|', '~'];

/// Matches the colour codes and formatting tags that games allow in server text.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        // The colour codes of Quake III and of games derived from it.
        r"\^(?:#[[:xdigit:]]{6}|x[[:xdigit:]]{3}|[^^ ])",
        // Unity's rich text, and Godot's BBCode.
        r"</?[a-z#][^<>]{0,64}>|\[/?[a-z#][^\[\]]{0,64}\]",
        // The remaining patterns are the codes of Minecraft, SA-MP, Trackmania, Warcraft and GTA, in that
        // order.
        r"[§&][0-9a-fk-or]",
        r"\{#?[[:xdigit:]]{6}\}",
        r"\$(?:[[:xdigit:]]{3}|[a-z])",
        r"\|(?:c[[:xdigit:]]{8}|r)",
        r"~[a-z]~",
    ];
    Regex::new(&format!("(?i){}", kinds.join("|"))).expect("the pattern is valid")
});

/// Returns up to three folded (lower-case, unaccented) versions of `text` to search for refused words: one
/// without the most common colour codes, one as it was sent, and one without any markup. All are needed
/// because Muster does not know which markup the game hides from its players.
pub(super) fn normalized_variants(text: &str) -> impl Iterator<Item = CompactString> {
    let others = text
        .contains(OPENERS)
        .then(|| [Cow::from(text.replace('^', " ")), MARKUP.replace_all(text, "")]);
    std::iter::once(Cow::from(text)).chain(others.into_iter().flatten()).map(|text| fold(&text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_cheats(text: &str) -> bool {
        normalized_variants(text).any(|reading| words(&reading).any(|word| word == "cheats"))
    }

    #[test]
    fn a_word_is_found_as_sent_and_under_any_markup() {
        for text in [
            "free ^dcheats",
            "free^1cheats",
            "^cheats",
            "che^#ff8800ats",
            "che<color=#f00>ats</COLOR>",
            "<cheats>",
            "che[b]a[/b]ts",
            "[EU]cheats",
            "§cche&lats",
            "che{FF0000}ats",
            "$f00che$oats",
            "|cffff0000che|rats",
            "che~r~ats",
        ] {
            assert!(has_cheats(text), "{text}");
        }
        for text in ["anti^1cheatsy", "che < ats", "che & ats", "che^ ats"] {
            assert!(!has_cheats(text), "{text}");
        }
    }

    #[test]
    fn the_limit_counts_the_letters_as_they_are_stored() {
        assert_eq!(RuleWord::try_from("ẞ".repeat(32)).unwrap().as_str(), "s".repeat(64));
        assert!(RuleWord::try_from("ẞ".repeat(33)).is_err());
    }
}
