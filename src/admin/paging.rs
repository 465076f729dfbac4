//! Splits a collection into pages. A cursor encodes only the sort key of the last item on a page, so it works
//! on any front end.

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
pub(super) struct PageRequest {
    /// The page size, 1,000 by default.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    pub limit: Option<usize>,
    /// The `next` value from the previous page.
    pub cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct PageInfo {
    /// The total number of matches across all pages.
    total: usize,
    /// The `cursor` for the next page, or `null` on the last page.
    next: Option<String>,
    /// The number of matches before this page. It is omitted if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<NonZeroUsize>,
    /// The `cursor` for the previous page. It is omitted if there is none, or if that is the first page,
    /// which needs no cursor.
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<String>,
}

impl PageRequest {
    /// Returns the requested page of `items`, sorted by key. The items may come in any order, but their keys
    /// must be unique.
    pub(super) fn page<Key: Ord + Serialize + DeserializeOwned, T>(
        &self,
        items: impl Iterator<Item = (Key, T)>,
    ) -> Result<(Vec<T>, PageInfo), Refusal> {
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

        // `earlier` keeps the last keys up to the cursor, and `page` keeps the first items after it. Each
        // holds up to `limit + 1` entries, and the extra entry shows that there is another page in that
        // direction.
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
        let position = PageInfo {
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
            let paging = PageRequest { limit: Some(5), cursor };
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
