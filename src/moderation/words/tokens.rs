//! Splits folded text into tokens. A rule matches only whole tokens, so `tart` is not found in `start`.
//!
//! A token is a run of letters or a run of digits. Chinese, Japanese, Thai and their neighbours are written
//! without spaces, so there each character is a token. Katakana is the exception, because a run of it is one
//! word.

use std::ops::Range;

use compact_str::CompactString;
use smallvec::SmallVec;
use unicode_normalization::char::is_combining_mark;
use unicode_script::{Script, UnicodeScript};

#[derive(Clone, Copy, PartialEq)]
enum TokenKind {
    Letters,
    Digits,
    Katakana,
    /// One character of a script that is written without spaces.
    Unspaced,
    Symbol,
}

impl TokenKind {
    /// Returns `None` for white space.
    fn of(c: char) -> Option<Self> {
        use Script::{Han, Hiragana, Katakana, Khmer, Lao, Myanmar, Thai, Tibetan};
        Some(match c {
            _ if c.is_ascii_alphabetic() => Self::Letters,
            _ if c.is_whitespace() => return None,
            _ if c.is_alphabetic() || is_combining_mark(c) => match c.script() {
                Han | Hiragana | Khmer | Lao | Myanmar | Thai | Tibetan => Self::Unspaced,
                Katakana => Self::Katakana,
                _ => Self::Letters,
            },
            _ if c.is_numeric() => Self::Digits,
            _ => Self::Symbol,
        })
    }

    /// Whether a token of this kind goes on with `c`, whose own kind is `next`.
    fn continues_with(self, c: char, next: Self) -> bool {
        // `ー` lengthens the vowel before it, so it belongs to that character as a combining mark does.
        let is_attached = || is_combining_mark(c) || c == 'ー';
        match self {
            Self::Letters | Self::Katakana => next == self || is_attached(),
            Self::Unspaced => is_attached(),
            Self::Digits => next == self,
            Self::Symbol => false,
        }
    }
}

pub(super) struct Tokens {
    /// The tokens, with one space between those that were not adjacent. A rule's word is compared with a part
    /// of this text.
    pub text: CompactString,
    tokens: SmallVec<[(Range<usize>, TokenKind); 16]>,
}

impl Tokens {
    /// Splits `folded`. A symbol is a token if `keeps_symbols` is true, and otherwise counts as a space.
    pub(super) fn of(folded: &str, keeps_symbols: bool) -> Self {
        let mut all = Self { text: CompactString::default(), tokens: SmallVec::new() };
        let mut is_adjacent = true;
        for c in folded.chars() {
            match TokenKind::of(c).filter(|&kind| keeps_symbols || kind != TokenKind::Symbol) {
                Some(kind) => all.push(c, kind, std::mem::replace(&mut is_adjacent, true)),
                None => is_adjacent = all.tokens.is_empty(),
            }
        }
        all
    }

    fn push(&mut self, c: char, kind: TokenKind, is_adjacent: bool) {
        if !is_adjacent {
            self.text.push(' ');
        }
        let start = self.text.len();
        self.text.push(c);
        match self.tokens.last_mut() {
            Some((token, last)) if is_adjacent && last.continues_with(c, kind) => {
                token.end = self.text.len()
            }
            _ => self.tokens.push((start..self.text.len(), kind)),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.tokens.len()
    }

    pub(super) fn has_symbols(&self) -> bool {
        self.tokens.iter().any(|&(_, kind)| kind == TokenKind::Symbol)
    }

    /// Returns the text of the token numbered `first`, then that text with the next token, and so on.
    pub(super) fn phrases_from(&self, first: usize) -> impl Iterator<Item = &str> {
        let tokens = &self.tokens[first..];
        tokens.iter().map(|(last, _)| &self.text[tokens[0].0.start..last.end])
    }

    /// Whether the token is one character in the middle of text that has no spaces. A rule for one character
    /// must not match there, because that character is a part of countless honest words.
    pub(super) fn is_inside_unspaced_text(&self, number: usize) -> bool {
        let are_joined = |pair: &[(Range<usize>, TokenKind)]| {
            pair[0].0.end == pair[1].0.start
                && pair.iter().all(|&(_, kind)| kind == TokenKind::Unspaced)
        };
        self.tokens[number.saturating_sub(1)..self.len().min(number + 2)].windows(2).any(are_joined)
    }
}
