//! The database `store.redb` in the data directory. It holds the format version, the generated secret and
//! moderation's items.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use redb::{
    Database, DatabaseError, ReadTransaction, ReadableDatabase, ReadableTable,
    ReadableTableMetadata, WriteTransaction,
};

use super::tables::{ATTACHMENTS, ITEMS, META};
use crate::files::data_dir;
use crate::model::Secret;
use crate::store::{ItemBatch, ItemEdit, ModerationItem, migration};

pub(super) const NAME: &str = "store.redb";

pub(super) struct DatabaseFile {
    path: PathBuf,
    /// `None` if the database was closed after a failed write and could not be reopened.
    database: Option<Database>,
    /// The items that have changed since position `log_start`, oldest first. This log is only in memory,
    /// because no other process can change the items or needs to read it.
    log: Vec<ModerationItem>,
    log_start: usize,
}

impl DatabaseFile {
    /// Opens the file with an exclusive lock, creating or migrating it if necessary. Also returns the
    /// generated secret.
    pub(super) fn open(directory: &Path) -> Result<(Self, Secret)> {
        let path = directory.join(NAME);
        create_if_missing(directory, &path)?;
        let Some(database) = open(&path)? else {
            bail!("another Muster is using it; give each its own --data-dir, or share a Redis")
        };
        migration::disk::run(&database, directory)?;
        let meta = database.begin_read()?.open_table(META)?;
        let secret = meta.get("secret")?.context("it has no secret")?.value().to_owned().into();
        Ok((Self { path, database: Some(database), log: Vec::new(), log_start: 0 }, secret))
    }

    /// Returns the items changed since `position`, or all items if the log does not have that position. Log
    /// entries before `position` are discarded, which is safe because only one reader tracks a position.
    pub(super) fn read_items(&mut self, position: Option<usize>) -> Result<ItemBatch> {
        let end = self.log_start + self.log.len();
        let Some(start) = position.filter(|start| (self.log_start..=end).contains(start)) else {
            let items = read_items(&self.database()?.begin_read()?)?;
            return Ok(ItemBatch { items, is_complete: true, position: end.to_string() });
        };
        self.log = self.log.split_off(start - self.log_start);
        self.log_start = start;
        Ok(ItemBatch { items: self.log.clone(), is_complete: false, position: end.to_string() })
    }

    pub(super) fn read_attachment(&mut self, key: &str) -> Result<Option<Bytes>> {
        read_attachment(&self.database()?.begin_read()?, key)
    }

    /// Applies the edits in one transaction that is synced to disk, and returns the resulting number of
    /// items.
    pub(super) fn edit_items(&mut self, edits: Vec<ItemEdit>) -> Result<usize> {
        let (changed, count) = self.write(|transaction| {
            let mut items = transaction.open_table(ITEMS)?;
            let mut attachments = transaction.open_table(ATTACHMENTS)?;
            let mut changed = Vec::new();
            for edit in edits {
                match edit {
                    ItemEdit::Add(item) if items.get(&*item.key)?.is_some() => {}
                    ItemEdit::Add(ModerationItem { key, value, attachment })
                    | ItemEdit::Replace(ModerationItem { key, value, attachment }) => {
                        items.insert(&*key, &*value)?;
                        match attachment {
                            Some(bytes) => attachments.insert(&*key, &*bytes)?,
                            None => attachments.remove(&*key)?,
                        };
                        changed.push(ModerationItem::new(key, value));
                    }
                    ItemEdit::Delete(key) => drop(items.remove(&*key)?),
                }
            }
            Ok((changed, items.len()? as usize))
        })?;
        self.log.extend(changed);
        Ok(count)
    }

    fn database(&mut self) -> Result<&Database> {
        let database = match self.database.take() {
            Some(database) => database,
            None => open(&self.path)?.context("another Muster has taken it")?,
        };
        Ok(self.database.insert(database))
    }

    /// Runs `change` in a write transaction, and reopens the database if that fails. After one failed write,
    /// for example on a full disk, redb rejects all further writes until it is reopened.
    fn write<T>(&mut self, change: impl FnOnce(&WriteTransaction) -> Result<T>) -> Result<T> {
        let result = transact(self.database()?, change);
        if result.is_err() {
            self.database = None;
            // Reopen immediately, so that no other process takes the file's lock. If this fails, the next use
            // tries again and reports the error.
            let _ = self.database();
        }
        result
    }
}

/// Reads moderation's items and their attachments from a data directory, without changing or migrating it.
/// Returns no items if the directory has no database, or if a running Muster has it locked.
pub(crate) fn peek(directory: &Path) -> Result<Vec<ModerationItem>> {
    let path = directory.join(NAME);
    let read = || {
        let Some(database) = open(&path)? else { return Ok(Vec::new()) };
        let transaction = database.begin_read()?;
        if let Some(items) = migration::disk::read_old_items(&transaction)? {
            return Ok(items);
        }
        let with_attachment = |item: ModerationItem| {
            anyhow::Ok(ModerationItem {
                attachment: read_attachment(&transaction, &item.key)?,
                ..item
            })
        };
        read_items(&transaction)?.into_iter().map(with_attachment).collect()
    };
    if !path.exists() {
        return Ok(Vec::new());
    }
    read().with_context(|| format!("cannot open {}", path.display()))
}

/// Creates the database under a temporary name and then renames it. So a crash cannot leave an empty
/// `store.redb`, and `open` can treat an empty file as lost data.
fn create_if_missing(directory: &Path, path: &Path) -> Result<()> {
    let _lock = data_dir::lock(directory)?;
    if !path.exists() {
        let draft = path.with_extension("new");
        // The file holds the secret, so only its owner may read it.
        crate::os::create_private(&draft)?;
        transact(&Database::create(&draft)?, |transaction| {
            let mut meta = transaction.open_table(META)?;
            meta.insert("format", migration::FORMAT.to_string().as_str())?;
            meta.insert("secret", Secret::generate().expose())?;
            transaction.open_table(ITEMS)?;
            transaction.open_table(ATTACHMENTS)?;
            Ok(())
        })?;
        fs::rename(draft, path)?;
    }
    Ok(())
}

/// Opens the database, or returns `None` if another process has it locked.
fn open(path: &Path) -> Result<Option<Database>> {
    ensure!(
        path.metadata()?.len() > 0,
        "it is empty, so its bans are lost; restore it, or delete it to start with none"
    );
    // The cache is only 1 MiB. Nearly all data is read just once, at startup, so a larger one would waste
    // memory.
    match Database::builder().set_cache_size(1 << 20).open(path) {
        Err(DatabaseError::DatabaseAlreadyOpen) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn transact<T>(
    database: &Database,
    change: impl FnOnce(&WriteTransaction) -> Result<T>,
) -> Result<T> {
    let transaction = database.begin_write()?;
    let value = change(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

fn read_items(transaction: &ReadTransaction) -> Result<Vec<ModerationItem>> {
    let mut items = Vec::new();
    for row in transaction.open_table(ITEMS)?.iter()? {
        let (key, value) = row?;
        items.push(ModerationItem::new(key.value(), value.value().to_vec()));
    }
    Ok(items)
}

fn read_attachment(transaction: &ReadTransaction, key: &str) -> Result<Option<Bytes>> {
    let attachments = transaction.open_table(ATTACHMENTS)?;
    Ok(attachments.get(key)?.map(|bytes| Bytes::copy_from_slice(bytes.value())))
}
