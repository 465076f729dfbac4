//! Fuzzing entry points for the parsers in this folder. [`crate::fuzz`] calls them.

use http::HeaderMap;

pub(crate) use super::browser::fuzz::page_address;
use super::{joins, lists};

pub(crate) fn list_headers(headers: &HeaderMap) {
    lists::accepts_gzip(headers);
    lists::is_cached(headers, b"W/\"0\"");
}

pub(crate) fn join_request(body: &[u8]) {
    let _ = joins::read(body);
    let _ = super::reservations::read(body);
    let _ = super::submissions::read(body).and_then(|request| request.into_target());
    super::browser::fuzz::submission_form(body);
}
