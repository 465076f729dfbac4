//! Holds the word rules in hash tables, so that the time to search a text does not depend on their number.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use compact_str::CompactString;

use super::readings;
use super::rule_word::WordComparison;
use crate::model::Game;
use crate::moderation::entries::WordRule;

/// The rules, in one table for each way of comparing that some rule needs. Most trackers have only one.
#[derive(Clone, Default)]
pub(in crate::moderation) struct WordIndex(
    BTreeMap<WordComparison, HashMap<CompactString, Phrase>>,
);

/// The whole of a rule's word, or its first few tokens.
#[derive(Clone, Default)]
struct Phrase {
    /// The rules whose word is exactly this phrase.
    rules: Vec<Arc<WordRule>>,
    /// The number of rules whose word is this phrase or begins with it.
    uses: usize,
}

impl WordIndex {
    pub(in crate::moderation) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(in crate::moderation) fn rules(&self) -> impl Iterator<Item = &Arc<WordRule>> {
        self.0.values().flat_map(HashMap::values).flat_map(|phrase| &phrase.rules)
    }

    pub(in crate::moderation) fn insert(&mut self, rule: &Arc<WordRule>) {
        let comparison = rule.word.comparison();
        let (tokens, table) =
            (comparison.tokens(rule.word.as_str()), self.0.entry(comparison).or_default());
        for text in tokens.phrases_from(0) {
            let phrase = table.entry(text.into()).or_default();
            phrase.uses += 1;
            phrase.rules.extend((text == tokens.text).then(|| rule.clone()));
        }
    }

    /// Removes `rule`, which must be in the index.
    pub(in crate::moderation) fn remove(&mut self, rule: &WordRule) {
        let comparison = rule.word.comparison();
        let table = self.0.entry(comparison).or_default();
        for text in comparison.tokens(rule.word.as_str()).phrases_from(0) {
            if let Some((text, mut phrase)) = table.remove_entry(text).filter(|(_, it)| it.uses > 1)
            {
                phrase.uses -= 1;
                phrase.rules.retain(|other| other.id != rule.id);
                table.insert(text, phrase);
            }
        }
        self.0.retain(|_, table| !table.is_empty());
    }

    /// Returns a rule whose word is in `text`, among those for which `applies` is true.
    pub(in crate::moderation) fn find(
        &self,
        text: &str,
        applies: impl Fn(&WordRule) -> bool,
    ) -> Option<&Arc<WordRule>> {
        if text.is_empty() {
            return None;
        }
        readings::find_map(text, |reading| {
            self.0.iter().find_map(|(comparison, table)| {
                let tokens = comparison.tokens(reading);
                (0..tokens.len()).find_map(|first| {
                    let known = tokens.phrases_from(first).map_while(|text| table.get(text));
                    let phrases = known.skip(tokens.is_inside_unspaced_text(first).into());
                    phrases.flat_map(|phrase| &phrase.rules).find(|rule| applies(rule))
                })
            })
        })
    }

    /// Whether any two or more adjacent characters of `code` spell a word that is refused in `game`. A join
    /// code has no spaces, so a reader sees a word wherever it begins.
    pub(in crate::moderation) fn is_spelt_in_code(&self, game: &Game, code: &str) -> bool {
        let mut parts = (0..code.len())
            .flat_map(|start| (start + 2..=code.len()).filter_map(move |end| code.get(start..end)));
        !self.is_empty()
            && parts.any(|part| {
                self.find(part, |rule| {
                    rule.applies_to(game) && rule.word.as_str().len() == part.len()
                })
                .is_some()
            })
    }
}
