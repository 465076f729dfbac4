//! The tables of the embedded store's database, `store.redb`.

use redb::TableDefinition;

/// Holds the format version and the generated secret.
pub(crate) const META: TableDefinition<&str, &str> = TableDefinition::new("meta");
/// Holds moderation's items, by key.
pub(crate) const ITEMS: TableDefinition<&str, &[u8]> = TableDefinition::new("items");
/// Holds the attachments (the networks of block lists), each under the key of its item.
pub(crate) const ATTACHMENTS: TableDefinition<&str, &[u8]> = TableDefinition::new("attachments");
