//! Migrates the embedded store's database in one transaction, so an interruption leaves it unchanged. The
//! saved servers are written to a log file before the commit. If the migration runs again, it replaces that
//! file.

use std::path::Path;

use anyhow::{Context, Result};
use redb::{
    Database, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, TableError,
};

use super::moderation::{DAMAGED, OldManifest, OldModeration};
use super::{FORMAT, is_old, record};
use crate::store::ModerationItem;
use crate::store::codec::read_sized;
use crate::store::embedded::log_entry::write_entry;
use crate::store::embedded::log_file::LogFile;
use crate::store::embedded::tables::{ATTACHMENTS, ITEMS, META};

/// The old table of moderation sections, keyed by hash. The manifest that lists them is in `META`.
const BLOBS: TableDefinition<&str, &[u8]> = TableDefinition::new("blobs");
const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
/// The old table of servers, with one row for each shard. It was written at a clean shutdown.
const SERVERS: TableDefinition<u8, &[u8]> = TableDefinition::new("servers");

pub(crate) fn run(database: &Database, directory: &Path) -> Result<()> {
    let Some(old_items) = read_old_items(&database.begin_read()?)? else { return Ok(()) };
    let transaction = database.begin_write()?;
    {
        let mut items = transaction.open_table(ITEMS)?;
        let mut attachments = transaction.open_table(ATTACHMENTS)?;
        for ModerationItem { key, value, attachment } in old_items {
            items.insert(&*key, &*value)?;
            attachment.map(|bytes| attachments.insert(&*key, &*bytes)).transpose()?;
        }
        let mut servers = LogFile::create(directory)?;
        for row in transaction.open_table(SERVERS)?.iter()? {
            servers.append(&convert_servers(row?.1.value()))?;
        }
        servers.replace_earlier()?;
        let mut meta = transaction.open_table(META)?;
        meta.remove("manifest")?;
        meta.insert("format", FORMAT.to_string().as_str())?;
    }
    transaction.delete_table(BLOBS)?;
    transaction.delete_table(LOG)?;
    transaction.delete_table(SERVERS)?;
    transaction.commit()?;
    tracing::info!("migrated the data directory to format {FORMAT}");
    Ok(())
}

/// Reads the old moderation data and converts it to items. Returns `None` if the database is already in the
/// current format.
pub(crate) fn read_old_items(transaction: &ReadTransaction) -> Result<Option<Vec<ModerationItem>>> {
    let meta = transaction.open_table(META)?;
    if !is_old(meta.get("format")?.context("it has no format")?.value().parse()?)? {
        return Ok(None);
    }
    let manifest = OldManifest::read(meta.get("manifest")?.as_ref().map(|json| json.value()))?;
    let mut old = OldModeration::default();
    for (name, blob) in &manifest.sections {
        let blobs = transaction.open_table(BLOBS)?;
        let bytes = blobs.get(&*blob.hash)?.context(DAMAGED)?;
        old.add_section(name, blob, bytes.value().into())?;
    }
    match transaction.open_table(LOG) {
        Err(TableError::TableDoesNotExist(_)) => {}
        log => {
            for row in log?.iter()? {
                old.log.push(row?.1.value().into());
            }
        }
    }
    old.into_items().map(Some)
}

/// Converts one shard's saved servers to the entries that `embedded/log_entry.rs` describes. An old entry
/// ends with 4 more bytes, the server's remaining TTL, which are dropped. Damaged data is copied unchanged,
/// and is reported later, when the store loads the servers.
pub(super) fn convert_servers(mut old: &[u8]) -> Vec<u8> {
    let mut new = Vec::with_capacity(old.len());
    loop {
        let mut rest = old;
        let mut entry =
            || Some((read_sized(&mut rest)?, read_sized(&mut rest)?, rest.split_off(..4)?));
        let Some((name, bytes, _time_left)) = entry() else {
            new.extend(old);
            return new;
        };
        // An entry without a name is the text of a large field.
        let converted = record::convert(bytes).filter(|_| !name.is_empty());
        write_entry(name, converted.as_ref().map_or(bytes, |(record, _)| record), &mut new);
        old = rest;
    }
}
