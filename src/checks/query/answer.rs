//! What a server says about itself when it is queried, and how that becomes the fields of its listing.

use std::sync::Arc;

use crate::model::{
    AnsweredFields, BoundedText, LargeFieldValue, Markup, Patch, Queried, ServerDetails, Tags,
};

/// A field is `None` or empty if the reply did not give it. The texts are as the server sent them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Answer {
    pub name: String,
    pub map: Option<String>,
    pub mode: Option<String>,
    pub version: Option<String>,
    pub players: u16,
    pub max_players: u16,
    pub bots: Option<u16>,
    pub password: Option<bool>,
    pub markup: Markup,
    pub tags: Vec<String>,
    pub player_names: Vec<String>,
}

impl Answer {
    /// Returns true if the name that players see has this code in it, in any letter case.
    pub(crate) fn name_shows(&self, code: &str) -> bool {
        self.markup.strip(&self.name).to_ascii_uppercase().contains(code)
    }

    /// Returns the patch that makes a listing with the details `known` show this answer, apart from its mode. A field
    /// that only the previous answer gave is cleared.
    pub(crate) fn to_patch(&self, known: &ServerDetails, queried: Queried) -> Patch {
        let tags = tidy_list::<{ Tags::MAX_LENGTH }>(&self.tags, Tags::MAX_COUNT);
        let mut names = tidy_list::<{ LargeFieldValue::MAX_ITEM }>(
            &self.player_names,
            LargeFieldValue::MAX_PLAYER_NAMES,
        );
        // Minecraft shuffles the names for each reply, which would otherwise cause a write each time.
        names.sort_unstable();
        let mut patch = Patch {
            name: Some(tidy(&self.name)),
            map: self.map.as_deref().map(tidy),
            version: self.version.as_deref().map(tidy),
            players: Some(self.players),
            // Reserved slots and plugins put servers over their limit, and a list never shows more players than it.
            max_players: Some(if self.max_players == 0 {
                0
            } else {
                self.max_players.max(self.players)
            }),
            bots: self.bots,
            password: self.password,
            markup: (known.markup == Markup::None).then_some(self.markup),
            tags: Tags::new(&tags).ok().filter(|_| !tags.is_empty()),
            reachable: Some(true),
            ..Patch::default()
        };
        if !names.is_empty()
            && let Ok(names) = LargeFieldValue::list(&names, names.len())
        {
            patch = patch.with_player_names(names);
        }
        let answered = AnsweredFields::of(&patch);
        if let Some(before) = known.queried() {
            before.answered.without(answered).copy(&ServerDetails::blank(), &mut patch);
        }
        Patch { queried: Some(Some(Arc::new(Queried { answered, ..queried }))), ..patch }
    }

    pub(crate) fn tidy_mode(&self) -> BoundedText<64> {
        tidy(self.mode.as_deref().unwrap_or_default())
    }
}

/// Removes a text's padding and control characters, and the remains of a character that was cut in two.
fn tidy<const MAX: usize>(text: &str) -> BoundedText<MAX> {
    // Nearly every text is tidy already.
    if text
        .split(' ')
        .all(|word| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic()))
    {
        return BoundedText::cleaned(text.as_bytes());
    }
    let words = text.trim_end_matches(char::REPLACEMENT_CHARACTER).split_whitespace();
    let visible =
        words.map(|word| word.replace(char::is_control, "")).filter(|word| !word.is_empty());
    BoundedText::cleaned(Vec::from_iter(visible.take(MAX)).join(" ").as_bytes())
}

fn tidy_list<const MAX: usize>(items: &[String], most: usize) -> Vec<String> {
    let tidied = items.iter().map(|item| tidy::<MAX>(item).to_string());
    tidied.filter(|item| !item.is_empty()).take(most).collect()
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// Converts any count that a server claims into one that a listing can hold.
pub(super) fn count(claimed: impl Into<f64>) -> u16 {
    claimed.into() as u16
}

/// Removes Minecraft's colour codes, each of which is `§` and one more character.
pub(super) fn without_section_codes(text: &str) -> String {
    let mut characters = text.chars();
    let next = || loop {
        match characters.next()? {
            '§' => drop(characters.next()),
            other => return Some(other),
        }
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn untidy_text_is_cleaned_and_never_refused() {
        let answer = Answer {
            name: text(b"\x01\x01  \t Caf\xc3\xa9 \n\n  PvP \xe2\x98"),
            players: 70,
            max_players: 64,
            tags: [" \t", "\t\tpvp", &"x".repeat(99)].map(String::from).into(),
            player_names: ["zo\u{7}e", "", "al"].map(String::from).into(),
            ..Answer::default()
        };
        let details = answer.to_patch(&ServerDetails::blank(), Queried::default()).into_details();
        assert_eq!((&*details.name, details.players(), details.max_players), ("Café PvP", 70, 70));
        assert_eq!(Vec::from_iter(details.tags().iter()), ["pvp", &"x".repeat(32)]);
        assert_eq!(details.large().texts()[1], "al\nzoe\n");
    }

    #[test]
    fn an_answer_replaces_only_what_it_gives_or_has_given() {
        let registered =
            Patch { map: "own".parse().ok(), password: Some(true), ..Patch::default() }
                .into_details();
        let answered = |known: &Arc<ServerDetails>, answer: &Answer| {
            known.patched(answer.to_patch(known, Queried::default()))
        };
        let busy =
            answered(&registered, &Answer { player_names: vec!["al".into()], ..Answer::default() });
        let empty = answered(&busy, &Answer::default());
        assert_eq!([&busy, &empty].map(|it| it.large().texts()[1]), ["al\n", ""]);
        assert_eq!((&*empty.map, empty.password), ("own", true));
    }
}
