//! The colour codes that some games allow in a server's text. Each protocol says which codes its games have,
//! because the same characters are ordinary text in other games.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::FromRepr;

/// The kind of colour codes in a server's text. Every code begins with `^`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, FromRepr, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[repr(u8)]
pub(crate) enum Markup {
    // Records store these numbers, so they must never change.
    /// The text has no codes.
    #[default]
    None = 0,
    /// `^` and any printable ASCII character but `^`, as in Quake III and Enemy Territory.
    Quake3 = 1,
    /// `^0` to `^9` and `^xRGB`. `^^` stands for `^`.
    Darkplaces = 2,
    /// Unvanquished's codes: `^0` to `^O`, `^*`, `^xRGB` and `^#RRGGBB`. `^^` stands for `^`.
    Daemon = 3,
}

impl Markup {
    /// Returns `text` as the game draws it, without the codes.
    pub(crate) fn strip(self, text: &str) -> Cow<'_, str> {
        if self == Self::None || !text.contains('^') {
            return text.into();
        }
        let (mut kept, mut rest) = (String::with_capacity(text.len()), text);
        while let Some((before, after)) = rest.split_once('^') {
            kept.push_str(before);
            rest = match self.code_length(after.as_bytes()) {
                Some(length) => &after[length..],
                None => {
                    kept.push('^');
                    after.strip_prefix('^').filter(|_| self != Self::Quake3).unwrap_or(after)
                }
            };
        }
        (kept + rest).into()
    }

    /// Returns how many of the bytes that follow a `^` belong to its code, or `None` if it begins no code.
    fn code_length(self, after: &[u8]) -> Option<usize> {
        let hex_colour = |digits: usize| {
            after.get(1..=digits)?.iter().all(u8::is_ascii_hexdigit).then_some(1 + digits)
        };
        match (self, after.first()?) {
            (Self::None, _) | (_, b'^') => None,
            (Self::Quake3, byte) => byte.is_ascii_graphic().then_some(1),
            (Self::Darkplaces, b'0'..=b'9') => Some(1),
            (Self::Daemon, b'0'..=b'O' | b'a'..=b'o' | b'*') => Some(1),
            (Self::Darkplaces, b'x') | (Self::Daemon, b'x' | b'X') => hex_colour(3),
            (Self::Daemon, b'#') => hex_colour(6),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_engine_has_its_own_codes() {
        let kinds = [Markup::None, Markup::Quake3, Markup::Darkplaces, Markup::Daemon];
        for stripped in [
            ["kills^2", "kills", "kills", "kills"],
            ["^dRook^sies", "Rookies", "^dRook^sies", "Rook^sies"],
            ["^#ff8800Hive^* one", "ff8800Hive one", "^#ff8800Hive^* one", "Hive one"],
            ["^xF80a^xF8", "F80aF8", "a^xF8", "a^xF8"],
            ["^^1a^", "^a^", "^1a^", "^1a^"],
            ["^é^ ", "^é^ ", "^é^ ", "^é^ "],
        ] {
            assert_eq!(kinds.map(|markup| markup.strip(stripped[0])), stripped);
        }
    }
}
