//! The fuzz targets for this folder, which [`crate::fuzz`] calls.

use super::row::{ChangedTexts, meta_value};
use crate::model::{ServerDetails, plain};

/// Checks that every `meta` value can be read back from the row's `pairs` text, whatever the server sent.
pub(crate) fn row(details: &ServerDetails) {
    let pairs = ChangedTexts::of(None, details).pairs.unwrap_or_default();
    for (key, value) in details.meta.pairs() {
        assert_eq!(meta_value(&pairs, key), Some(&*plain(value)));
    }
}
