//! This folder's part of [`crate::fuzz`].

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::HeaderMap;

use super::auth;
use super::paging::Paging;
use crate::model::{Endpoint, Game, Id, Network, Timestamp};

pub(crate) fn origin(headers: &HeaderMap) {
    auth::is_cross_site(headers);
}

/// `key` is what a cursor holds.
pub(crate) fn cursor(key: &[u8]) {
    let paging = Paging { limit: None, cursor: Some(BASE64_URL_SAFE_NO_PAD.encode(key)) };
    let _ = paging.page([((Endpoint::LOWEST, Game::FIRST), ())].into_iter());
    let _ = paging.page(std::iter::empty::<((u64, Network), ())>());
    let _ = paging.page(std::iter::empty::<((Timestamp, Id), ())>());
}
