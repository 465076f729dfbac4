//! The word of a rule, and the ways in which a text may be read when it is looked for.

use std::borrow::{Borrow, Cow};
use std::sync::LazyLock;

use compact_str::CompactString;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::model::{fold, words};

/// One run of letters. Case and accents do not matter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, example = &"cheats")]
pub(crate) struct Word(String);

impl Word {
    const MAX_LETTERS: usize = 64;

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Release 0.1.0 counted `ẞ` as one letter, though it folds to two, so a word that it stored may
    /// be over the limit.
    pub(super) fn read_stored<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(from)?, 2 * Self::MAX_LETTERS).map_err(de::Error::custom)
    }

    fn new(text: &str, max_letters: usize) -> Result<Self, &'static str> {
        // Twice, because the marks on either side of a dropped accent may then change places.
        let folded = fold(&fold(text.trim()));
        let is_word = words(&folded).eq([folded.as_str()]) && folded.chars().count() <= max_letters;
        is_word
            .then(|| Self(folded.into()))
            .ok_or("must be one word of up to 64 letters, with no digits or spaces")
    }
}

impl TryFrom<String> for Word {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::new(&text, Self::MAX_LETTERS)
    }
}

impl Borrow<str> for Word {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Every kind of markup begins with one of these.
const OPENERS: [char; 9] = ['^', '<', '[', '{', '§', '&', '$', '|', '~'];

static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        // The Quake III family.
        r"\^(?:#[[:xdigit:]]{6}|x[[:xdigit:]]{3}|[^^ ])",
        // Unity's rich text, and Godot's BBCode.
        r"</?[a-z#][^<>]{0,64}>|\[/?[a-z#][^\[\]]{0,64}\]",
        // Minecraft, SA-MP, Trackmania, Warcraft and GTA.
        r"[§&][0-9a-fk-or]",
        r"\{#?[[:xdigit:]]{6}\}",
        r"\$(?:[[:xdigit:]]{3}|[a-z])",
        r"\|(?:c[[:xdigit:]]{8}|r)",
        r"~[a-z]~",
    ];
    Regex::new(&format!("(?i){}", kinds.join("|"))).expect("the pattern is valid")
});

/// `text`, folded: without the commonest colour codes, as it was sent, and without any markup.
/// Which of them a player sees depends on the game, which Muster does not know.
pub(super) fn readings(text: &str) -> impl Iterator<Item = CompactString> {
    let others = text
        .contains(OPENERS)
        .then(|| [Cow::from(text.replace('^', " ")), MARKUP.replace_all(text, "")]);
    std::iter::once(Cow::from(text)).chain(others.into_iter().flatten()).map(|text| fold(&text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_cheats(text: &str) -> bool {
        readings(text).any(|reading| words(&reading).any(|word| word == "cheats"))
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
        assert_eq!(Word::try_from("ẞ".repeat(32)).unwrap().as_str(), "s".repeat(64));
        assert!(Word::try_from("ẞ".repeat(33)).is_err());
    }
}
