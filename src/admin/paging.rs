//! Pages of a collection, with cursors that are good on any front end.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::directory::query::{DEFAULT_LIMIT, MAX_LIMIT};
use crate::model::{Refusal, json};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    /// The page size, 1,000 by default.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    pub limit: Option<usize>,
    /// The previous page's `next`.
    pub cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Position {
    /// All matches, on every page.
    total: usize,
    /// The `cursor` of the next page, if there is one.
    next: Option<String>,
    /// How many matches come before this page, if any do.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<NonZeroUsize>,
    /// The `cursor` of the page before, unless that is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<String>,
}

impl Paging {
    /// The page of `items` in the order of their keys, no two of which may be equal.
    pub(super) fn page<Key: Ord + Serialize + DeserializeOwned, T>(
        &self,
        items: impl Iterator<Item = (Key, T)>,
    ) -> Result<(Vec<T>, Position), Refusal> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Refusal::invalid(format_args!("limit: must be from 1 to {MAX_LIMIT}")));
        }
        let decode = |cursor| {
            serde_json::from_slice::<Key>(&BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()
        };
        let cursor = self.cursor.as_deref().filter(|cursor| !cursor.is_empty());
        let after = cursor
            .map(|cursor| {
                decode(cursor).ok_or_else(|| Refusal::invalid("cursor: must be a page's `next`"))
            })
            .transpose()?;

        // Each keeps one more than a page, which shows whether there is another beyond it.
        let (mut earlier, mut page) = (BTreeSet::new(), BTreeMap::new());
        let (mut total, mut offset) = (0, 0);
        for (key, item) in items {
            total += 1;
            if after.as_ref().is_some_and(|after| key <= *after) {
                offset += 1;
                if earlier.len() <= limit {
                    earlier.insert(key);
                } else if earlier.first().is_some_and(|first| key > *first) {
                    earlier.pop_first();
                    earlier.insert(key);
                }
            } else if page.len() <= limit {
                page.insert(key, item);
            } else if page.last_key_value().is_some_and(|(last, _)| key < *last) {
                page.pop_last();
                page.insert(key, item);
            }
        }
        let encode = |key: &Key| BASE64_URL_SAFE_NO_PAD.encode(json::to_bytes(key));
        let has_more = page.len() > limit && page.pop_last().is_some();
        let position = Position {
            total,
            next: page.keys().next_back().filter(|_| has_more).map(encode),
            offset: NonZeroUsize::new(offset),
            previous: earlier.first().filter(|_| offset > limit).map(encode),
        };
        Ok((page.into_values().collect(), position))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn next_and_previous_walk_the_same_pages_in_whatever_order_items_come() {
        let mut keys: Vec<usize> = (0..23).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut keys);
        let page = |cursor, first: usize| {
            let paging = Paging { limit: Some(5), cursor };
            let (items, position) = paging.page(keys.iter().map(|&key| (key, key))).unwrap();
            assert_eq!(items, Vec::from_iter(first..23.min(first + 5)));
            assert_eq!((position.total, position.offset), (23, NonZeroUsize::new(first)));
            position
        };
        let mut position = page(None, 0);
        for first in [5, 10, 15, 20] {
            position = page(position.next, first);
        }
        assert_eq!(position.next, None);
        for first in [15, 10, 5, 0] {
            position = page(position.previous, first);
        }
    }
}
