//! Lets the server browser's HTML pages be built and cached in the same way as lists.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{ListQuery, Menu, ResultPage};

/// The data from which a [`PageRenderer`] renders a page.
pub(crate) struct RenderInput<'a> {
    pub query: &'a ListQuery,
    pub page: ResultPage,
    /// The menus of the map, mode, version, tag and country, in that order.
    pub menus: Vec<Menu>,
    /// Whether the tracker checks that the game's servers are reachable.
    pub is_checked: bool,
    pub is_stale: bool,
}

/// A function that renders a query's results as a page, and the arguments that it needs.
#[derive(Clone)]
pub(crate) struct PageRenderer {
    /// Everything that the output depends on, besides the [`RenderInput`] and the settings. The cache compares
    /// renderers by this field alone.
    pub context: String,
    /// The number of rows per page. The query's `limit` covers all pages up to and including the requested
    /// one, and only the last of those pages is rendered.
    pub rows: usize,
    pub render: Arc<dyn Fn(RenderInput<'_>) -> Vec<u8> + Send + Sync>,
}

impl PartialEq for PageRenderer {
    fn eq(&self, other: &Self) -> bool {
        self.context == other.context
    }
}

impl Eq for PageRenderer {}

impl Hash for PageRenderer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.context.hash(state);
    }
}
