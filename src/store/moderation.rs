//! The store's interface for moderation data: bans, rules, block lists and the audit log. The store keeps
//! each as a key-value item, and does not interpret the value.

use async_trait::async_trait;
use bytes::Bytes;

#[async_trait]
pub(crate) trait ModerationStore: Send + Sync {
    /// Returns the items that have been added or replaced since `position`. Returns all items if `position`
    /// is `None`, or if the store's change log no longer contains it.
    async fn read_items(&self, position: Option<&str>) -> Result<ItemBatch, ModerationError>;

    /// Returns the attachment of the item with this key, or `None` if the store has no such attachment.
    async fn read_attachment(&self, key: &str) -> Result<Option<Bytes>, ModerationError>;

    async fn has_attachment(&self, key: &str) -> Result<bool, ModerationError>;

    /// Applies the edits durably and in order, and returns the resulting number of items. A call with
    /// hundreds of edits is not atomic: after an error, the earlier edits may have been applied without the
    /// later ones.
    async fn edit_items(&self, edits: Vec<ItemEdit>) -> Result<usize, ModerationError>;
}

/// One stored piece of moderation data: a restriction (such as a ban), the removal of one, or an audit entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ModerationItem {
    pub key: String,
    pub value: Bytes,
    /// The networks of a block list. They may take megabytes, so `read_items` omits them and
    /// `read_attachment` fetches them on demand.
    pub attachment: Option<Bytes>,
}

impl ModerationItem {
    pub(crate) fn new(key: impl Into<String>, value: impl Into<Bytes>) -> Self {
        Self { key: key.into(), value: value.into(), attachment: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum ItemEdit {
    /// Stores the item, unless its key already has a different value. So an `Add` that arrives late cannot
    /// undo a `Replace`.
    Add(ModerationItem),
    /// Stores the item, overwriting any item with the same key and dropping the old item's attachment.
    Replace(ModerationItem),
    /// Deletes an obsolete item to free its space. Reads from a position do not report the deletion.
    Delete(String),
}

/// The result of [`ModerationStore::read_items`].
pub(crate) struct ItemBatch {
    /// The items, without their attachments. The same key may appear more than once.
    pub items: Vec<ModerationItem>,
    /// True if `items` has every item in the store. False if it has only the changes since the given
    /// position.
    pub is_complete: bool,
    /// The position to pass to the next `read_items` call.
    pub position: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ModerationError {
    /// The store could not be reached or could not do the work. A write may or may not have been applied.
    Unavailable,
    Damaged(String),
}
