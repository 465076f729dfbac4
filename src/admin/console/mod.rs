//! Serves the web console's static files, which are compiled into the binary. They contain no data, so they
//! need no token: the page fetches everything from the admin API with the admin's token.
//!
//! `index.html` loads `console.js`, which handles sign-in and navigation. The screens are `overview.js`,
//! `servers.js`, `watched.js`, `groups.js`, `bans.js`, `blocklists.js`, `rules.js`, `why.js` and `audit.js`. `api.js` sends
//! the requests, and the other scripts are components and helpers that the screens share.

use http::header::ACCEPT;
use http::{HeaderMap, StatusCode};

use crate::net::http::assets::{self, HTML, SCRIPT, STYLE};
use crate::net::http::reply::{self, Reply};

/// The screens' paths under `/admin/`. Each is served the same HTML page, whose script picks the screen from
/// the URL.
const SCREENS: [&str; 8] =
    ["servers", "watched", "groups", "bans", "blocklists", "rules", "why", "audit"];

pub(super) fn asset(path: &str) -> Option<Reply> {
    let (content_type, text) = match path.strip_prefix("/assets/") {
        Some("console.css") => (STYLE, include_str!("console.css")),
        Some(name) => script(name).map(|text| (SCRIPT, text)).or_else(|| assets::shared(name))?,
        None if is_screen(path.trim_end_matches('/')) => (HTML, include_str!("index.html")),
        None => return None,
    };
    Some(reply::bytes(StatusCode::OK, content_type, text))
}

/// Answers a browser's request for a path that does not exist with the console, which then says so. Returns
/// `None` for any other client.
pub(super) fn not_found_page(headers: &HeaderMap) -> Option<Reply> {
    let wants_html = headers.get(ACCEPT)?.to_str().ok()?.starts_with("text/html");
    wants_html.then(|| reply::bytes(StatusCode::NOT_FOUND, HTML, include_str!("index.html")))
}

fn is_screen(path: &str) -> bool {
    matches!(path, "" | "/admin")
        || path.strip_prefix("/admin/").is_some_and(|name| SCREENS.contains(&name))
}

fn script(name: &str) -> Option<&'static str> {
    Some(match name {
        "api.js" => include_str!("api.js"),
        "audit.js" => include_str!("audit.js"),
        "bans.js" => include_str!("bans.js"),
        "blocklists.js" => include_str!("blocklists.js"),
        "collection.js" => include_str!("collection.js"),
        "console.js" => include_str!("console.js"),
        "dialog.js" => include_str!("dialog.js"),
        "polled_view.js" => include_str!("polled_view.js"),
        "forms.js" => include_str!("forms.js"),
        "groups.js" => include_str!("groups.js"),
        "notices.js" => include_str!("notices.js"),
        "overview.js" => include_str!("overview.js"),
        "parts.js" => include_str!("parts.js"),
        "preview.js" => include_str!("preview.js"),
        "rules.js" => include_str!("rules.js"),
        "watched.js" => include_str!("watched.js"),
        "search.js" => include_str!("search.js"),
        "servers.js" => include_str!("servers.js"),
        "table.js" => include_str!("table.js"),
        "why.js" => include_str!("why.js"),
        "words.js" => include_str!("words.js"),
        _ => return None,
    })
}
