//! The fuzz targets for the admin API's parsers, which [`crate::fuzz`] calls.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::HeaderMap;

use super::auth;
use super::paging::PageRequest;
use crate::model::{Endpoint, Game, Network, RandomId, Timestamp};

pub(crate) fn origin(headers: &HeaderMap) {
    auth::is_cross_site(headers);
}

/// Encodes `key` as a paging cursor, and has it decoded as several types of sort key.
pub(crate) fn cursor(key: &[u8]) {
    let paging = PageRequest { limit: None, cursor: Some(BASE64_URL_SAFE_NO_PAD.encode(key)) };
    let _ = paging.page([((Endpoint::LOWEST, Game::FIRST), ())].into_iter());
    let _ = paging.page(std::iter::empty::<((u64, Network), ())>());
    let _ = paging.page(std::iter::empty::<((Timestamp, RandomId), ())>());
}
