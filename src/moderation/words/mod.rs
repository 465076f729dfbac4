//! Finds the words that rules refuse in a server's text.
//!
//! `rule_word` defines what a rule may refuse, and `index` holds all the rules and searches a text for them.
//! It takes each reading of the text from `readings`, which removes markup and uses `look_alikes`, and splits
//! the reading with `tokens`.

mod index;
mod look_alikes;
mod readings;
mod rule_word;
#[cfg(test)]
mod tests;
mod tokens;

pub(super) use self::index::WordIndex;
pub(crate) use self::rule_word::RuleWord;
