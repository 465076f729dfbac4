//! The web console's files. They hold no data: the page asks the admin API with the admin's token.

use http::StatusCode;

use crate::net::http::assets::{self, HTML, SCRIPT};
use crate::net::http::reply::{self, Reply};

pub(super) fn asset(path: &str) -> Option<Reply> {
    let (content_type, text) = match path {
        "/" | "/admin" | "/admin/" => (HTML, include_str!("index.html")),
        "/assets/console.js" => (SCRIPT, include_str!("console.js")),
        _ => assets::shared(path.strip_prefix("/assets/")?)?,
    };
    Some(reply::bytes(StatusCode::OK, content_type, text))
}
