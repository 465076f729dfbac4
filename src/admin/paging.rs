//! Pages of a collection, with cursors that are good on any front end.

use std::collections::BTreeMap;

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

        let mut page = BTreeMap::new();
        let mut total = 0;
        let mut has_more = false;
        for (key, item) in items {
            total += 1;
            if after.as_ref().is_none_or(|after| key > *after) {
                page.insert(key, item);
                has_more |= page.len() > limit && page.pop_last().is_some();
            }
        }
        let last = page.keys().next_back().filter(|_| has_more);
        let next = last.map(|key| BASE64_URL_SAFE_NO_PAD.encode(json::to_bytes(key)));
        Ok((page.into_values().collect(), Position { total, next }))
    }
}
