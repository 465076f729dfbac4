//! The embedded store's file in the data directory.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use redb::{
    Database, DatabaseError, ReadableDatabase, ReadableTable, ReadableTableMetadata,
    TableDefinition, WriteTransaction,
};

use crate::files::data_dir;
use crate::model::{Secret, Shard};
use crate::store::archive::{ENTRIES_LEFT, PAGE_LENGTH};
use crate::store::codec::{self, FIRST_FORMAT};
use crate::store::ledger::Manifest;
use crate::store::{Archived, Commit, Ledger, Page, Place};

pub(super) const NAME: &str = "store.redb";

const META: TableDefinition<&str, &str> = TableDefinition::new("meta");
/// The ledger's sections, by hash. Its manifest is in `META`.
const BLOBS: TableDefinition<&str, &[u8]> = TableDefinition::new("blobs");
/// Moderation's changes, numbered. Format 1 has no such table.
const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
/// Each shard's servers, between a clean shutdown and the next start.
const SERVERS: TableDefinition<u8, &[u8]> = TableDefinition::new("servers");

pub(super) struct Disk {
    path: PathBuf,
    /// `None` if it could not be opened again after a failure.
    database: Option<Database>,
}

impl Disk {
    /// Opens the file, which this process then holds alone. Returns the generated secret too.
    pub(super) fn open(directory: &Path) -> Result<(Self, Secret)> {
        let path = directory.join(NAME);
        create_if_missing(directory, &path)?;
        let Some(database) = open(&path)? else {
            bail!("another Muster is using it; give each its own --data-dir, or share a Redis")
        };
        let meta = database.begin_read()?.open_table(META)?;
        format(&meta)?;
        let secret = get(&meta, "secret")?.into();
        Ok((Self { path, database: Some(database) }, secret))
    }

    pub(super) fn read_log(&mut self, position: Option<u64>) -> Result<Page> {
        read_log(self.database()?, position, PAGE_LENGTH)
    }

    pub(super) fn read_ledger(&mut self, held: Ledger) -> Result<Ledger> {
        read_ledger(self.database()?, held)
    }

    /// Returns the log's length once the entry would survive a loss of power, or `None` in format 1.
    pub(super) fn append(&mut self, entry: &[u8]) -> Result<Option<usize>> {
        self.write(|transaction| {
            let has_log = format(&transaction.open_table(META)?)? > FIRST_FORMAT;
            has_log.then(|| append(transaction, entry)).transpose()
        })
    }

    /// `None` if the file has another ledger than the base, as after a write that only seemed to fail.
    pub(super) fn commit(&mut self, commit: &Commit) -> Result<Option<()>> {
        let Commit { base, format, ledger, has_news } = commit;
        self.write(|transaction| {
            let mut meta = transaction.open_table(META)?;
            let stored = manifest(&meta)?;
            if stored.fingerprint() != base.fingerprint {
                return Ok(None);
            }
            let mut blobs = transaction.open_table(BLOBS)?;
            for dropped in stored.beyond(ledger.manifest()) {
                blobs.remove(dropped.hash.as_str())?;
            }
            for added in ledger.manifest().beyond(&stored) {
                blobs.insert(added.hash.as_str(), &ledger.bytes(added)[..])?;
            }
            meta.insert("manifest", str::from_utf8(&ledger.manifest().encode())?)?;
            meta.insert("format", format.to_string().as_str())?;
            if let Some(position) = &base.position {
                let first_left = position.parse::<u64>()?.saturating_sub(ENTRIES_LEFT as u64);
                transaction.open_table(LOG)?.retain_in(..first_left, |_, _| false)?;
            }
            if *has_news {
                append(transaction, &[])?;
            }
            Ok(Some(()))
        })
    }

    /// Reads the saved servers and deletes them. After a crash they would be out of date, and
    /// their old keys would lock the servers out.
    pub(super) fn take_servers(&mut self, restore: impl Fn(&[u8])) -> Result<()> {
        self.write(|transaction| {
            for row in transaction.open_table(SERVERS)?.iter()? {
                restore(row?.1.value());
            }
            Ok(transaction.delete_table(SERVERS).map(drop)?)
        })
    }

    pub(super) fn save_servers(&mut self, encode: impl Fn(Shard) -> Vec<u8>) -> Result<()> {
        self.write(|transaction| {
            let mut servers = transaction.open_table(SERVERS)?;
            for shard in Shard::all() {
                let bytes = encode(shard);
                if !bytes.is_empty() {
                    servers.insert(shard.number(), bytes.as_slice())?;
                }
            }
            Ok(())
        })
    }

    fn database(&mut self) -> Result<&Database> {
        let database = match self.database.take() {
            Some(database) => database,
            None => open(&self.path)?.context("another Muster has taken it")?,
        };
        Ok(self.database.insert(database))
    }

    /// After one failed write, as on a full disk, redb refuses all others until it is opened again.
    fn write<T>(&mut self, change: impl FnOnce(&WriteTransaction) -> Result<T>) -> Result<T> {
        let result = transact(self.database()?, change);
        if result.is_err() {
            self.database = None;
            // At once if it can be, to keep the lock. If not, the next use says why.
            let _ = self.database();
        }
        result
    }
}

/// The archive of a data directory, unless it has no store or a running Muster holds it.
pub(crate) fn peek(directory: &Path) -> Result<Option<Archived>> {
    let path = directory.join(NAME);
    let read = |database| {
        let Page { place, entries, .. } = read_log(&database, None, usize::MAX)?;
        let ledger = read_ledger(&database, Ledger::default())?.into();
        Ok(Archived { place, ledger, log: entries })
    };
    if !path.exists() {
        return Ok(None);
    }
    let archived = open(&path).and_then(|database| database.map(read).transpose());
    archived.with_context(|| format!("cannot open {}", path.display()))
}

/// Made under another name and then renamed, so that an empty file is never Muster's own doing.
fn create_if_missing(directory: &Path, path: &Path) -> Result<()> {
    let _lock = data_dir::lock(directory)?;
    if !path.exists() {
        let draft = path.with_extension("new");
        // It holds the secret, so only its owner may read it.
        crate::os::create_private(&draft)?;
        transact(&Database::create(&draft)?, |transaction| {
            let mut meta = transaction.open_table(META)?;
            meta.insert("format", FIRST_FORMAT.to_string().as_str())?;
            meta.insert("secret", Secret::generate().expose())?;
            Ok(())
        })?;
        fs::rename(draft, path)?;
    }
    Ok(())
}

/// `None` if another process holds it.
fn open(path: &Path) -> Result<Option<Database>> {
    ensure!(
        path.metadata()?.len() > 0,
        "it is empty, so its bans are lost; restore it, or delete it to start with none"
    );
    // Nearly everything is read once, at the start, so a larger cache would only hold memory.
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

fn append(transaction: &WriteTransaction, entry: &[u8]) -> Result<usize> {
    let mut log = transaction.open_table(LOG)?;
    let next = log.last()?.map_or(0, |(last, _)| last.value() + 1);
    log.insert(next, entry)?;
    Ok(log.len()? as usize)
}

fn read_log(database: &Database, after: Option<u64>, limit: usize) -> Result<Page> {
    let transaction = database.begin_read()?;
    let meta = transaction.open_table(META)?;
    let (format, fingerprint) = (format(&meta)?, manifest(&meta)?.fingerprint());
    let (mut last, mut entries) = (None, Vec::new());
    let mut follows = false;
    if format > FIRST_FORMAT {
        let log = transaction.open_table(LOG)?;
        if let Some(after) = after {
            follows = log.get(after)?.is_some();
            last = follows.then_some(after);
        }
        for row in log.range(last.map_or(0, |last| last + 1)..)?.take(limit) {
            let (number, entry) = row?;
            last = Some(number.value());
            entries.push(Bytes::copy_from_slice(entry.value()));
        }
    }
    let position = last.map(|last| last.to_string());
    Ok(Page { place: Place { format, fingerprint, position }, follows, entries })
}

fn read_ledger(database: &Database, mut held: Ledger) -> Result<Ledger> {
    let transaction = database.begin_read()?;
    let manifest = manifest(&transaction.open_table(META)?)?;
    for blob in manifest.sections.values() {
        if !held.has(blob)
            && let Some(bytes) = transaction.open_table(BLOBS)?.get(blob.hash.as_str())?
        {
            held.learn(Bytes::copy_from_slice(bytes.value()));
        }
    }
    held.under(manifest).context("the bans and rules are damaged")
}

fn get(meta: &impl ReadableTable<&'static str, &'static str>, key: &str) -> Result<String> {
    Ok(meta.get(key)?.with_context(|| format!("it has no {key}"))?.value().to_owned())
}

fn format(meta: &impl ReadableTable<&'static str, &'static str>) -> Result<u32> {
    let format = get(meta, "format")?.parse()?;
    codec::check_format(format).map(|()| format)
}

fn manifest(meta: &impl ReadableTable<&'static str, &'static str>) -> Result<Manifest> {
    let stored = meta.get("manifest")?.map(|json| serde_json::from_str(json.value()));
    Ok(stored.transpose().context("the bans and rules are damaged")?.unwrap_or_default())
}
