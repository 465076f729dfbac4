//! What `layout.html` puts around every page: the site's name and logo, and the preview that chat apps show.

use std::sync::Arc;

use crate::site::Site;
use crate::tracker::Tracker;

pub(super) struct Frame {
    pub site: Arc<Site>,
    pub title: String,
    /// A sentence about the page, for previews and search engines. It may be empty.
    pub description: String,
    /// The page's own URL, if `site.url` is set and the page has one.
    pub url: Option<String>,
    pub is_stale: bool,
}

impl Frame {
    pub(super) fn new(site: Arc<Site>, title: &str, is_stale: bool) -> Self {
        Self { site, title: title.into(), description: String::new(), url: None, is_stale }
    }

    pub(super) fn of(tracker: &Tracker, title: &str) -> Self {
        Self::new(tracker.site(), title, tracker.directory().is_stale())
    }

    pub(super) fn with_preview(self, path: &str, description: String) -> Self {
        Self { url: self.site.url_of(path), description, ..self }
    }
}
