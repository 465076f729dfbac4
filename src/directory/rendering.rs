//! Lets a page of the server browser be cached and shared as a list is.

use std::hash::{Hash, Hasher};

use super::encode::Facets;
use super::{Page, Query};

pub(crate) struct Findings<'a> {
    pub query: &'a Query,
    pub page: Page,
    pub facets: Facets,
    pub is_stale: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Rendering {
    /// All else that `render` goes by. It alone tells one rendering from another in the cache.
    pub context: String,
    pub render: fn(&str, Findings<'_>) -> Vec<u8>,
}

impl PartialEq for Rendering {
    fn eq(&self, other: &Self) -> bool {
        self.context == other.context
    }
}

impl Eq for Rendering {}

impl Hash for Rendering {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.context.hash(state);
    }
}
