//! The embedded store's file in the data directory.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use redb::{
    Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction,
};

use crate::files::data_dir;
use crate::model::{Secret, Shard};
use crate::store::Ledger;
use crate::store::codec::{self, FORMAT};
use crate::store::ledger::Manifest;

pub(super) const NAME: &str = "store.redb";

const META: TableDefinition<&str, &str> = TableDefinition::new("meta");
/// The ledger's sections, by hash. Its manifest is in `META`.
const BLOBS: TableDefinition<&str, &[u8]> = TableDefinition::new("blobs");
/// Each shard's servers, between a clean shutdown and the next start.
const SERVERS: TableDefinition<u8, &[u8]> = TableDefinition::new("servers");

pub(super) struct Disk {
    path: PathBuf,
    /// `None` if it could not be opened again after a failure.
    database: Option<Database>,
}

impl Disk {
    /// Opens the file, which this process then holds alone. Returns the generated secret too.
    pub(super) fn open(directory: &Path) -> Result<(Self, Secret, Ledger)> {
        let path = directory.join(NAME);
        create_if_missing(directory, &path)?;
        let Some(database) = open(&path)? else {
            bail!("another Muster is using it; give each its own --data-dir, or share a Redis")
        };
        let (secret, ledger) = read(&database)?;
        Ok((Self { path, database: Some(database) }, secret, ledger))
    }

    /// Returns once `next` would survive a loss of power.
    pub(super) fn save_ledger(&mut self, next: &Ledger) -> Result<()> {
        self.write(|transaction| {
            let mut meta = transaction.open_table(META)?;
            let mut blobs = transaction.open_table(BLOBS)?;
            // From the file, because a write that seemed to fail may have reached it.
            let stored = manifest(&meta)?;
            for dropped in stored.beyond(next.manifest()) {
                blobs.remove(dropped.hash.as_str())?;
            }
            for added in next.manifest().beyond(&stored) {
                blobs.insert(added.hash.as_str(), &next.bytes(added)[..])?;
            }
            meta.insert("manifest", str::from_utf8(&next.manifest().encode())?)?;
            Ok(())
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

    /// After one failed write, as on a full disk, redb refuses all others until it is opened again.
    fn write(&mut self, change: impl FnOnce(&WriteTransaction) -> Result<()>) -> Result<()> {
        let database = match self.database.take() {
            Some(database) => database,
            None => open(&self.path)?.context("another Muster has taken it")?,
        };
        let result = commit(&database, change);
        if result.is_ok() {
            self.database = Some(database);
        } else {
            drop(database);
            // At once if it can be, to keep the lock. If not, the next write says why.
            self.database = open(&self.path).ok().flatten();
        }
        result
    }
}

/// The ledger of a data directory, unless it has no store or a running Muster holds it.
pub(in crate::store) fn peek(directory: &Path) -> Result<Option<Ledger>> {
    let path = directory.join(NAME);
    let peek = || open(&path)?.map(|database| anyhow::Ok(read(&database)?.1)).transpose();
    if path.exists() {
        peek().with_context(|| format!("cannot open {}", path.display()))
    } else {
        Ok(None)
    }
}

/// Made under another name and then renamed, so that an empty file is never Muster's own doing.
fn create_if_missing(directory: &Path, path: &Path) -> Result<()> {
    let _lock = data_dir::lock(directory)?;
    if !path.exists() {
        let draft = path.with_extension("new");
        // It holds the secret, so only its owner may read it.
        fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        commit(&Database::create(&draft)?, |transaction| {
            let mut meta = transaction.open_table(META)?;
            meta.insert("format", FORMAT.to_string().as_str())?;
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
    // Everything is read once, at the start, so a cache would only hold memory.
    match Database::builder().set_cache_size(1 << 20).open(path) {
        Err(DatabaseError::DatabaseAlreadyOpen) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn commit(database: &Database, change: impl FnOnce(&WriteTransaction) -> Result<()>) -> Result<()> {
    let transaction = database.begin_write()?;
    change(&transaction)?;
    Ok(transaction.commit()?)
}

fn read(database: &Database) -> Result<(Secret, Ledger)> {
    let transaction = database.begin_read()?;
    let meta = transaction.open_table(META)?;
    let get = |key| {
        anyhow::Ok(meta.get(key)?.with_context(|| format!("it has no {key}"))?.value().to_owned())
    };
    codec::check_format(get("format")?.parse()?)?;
    let manifest = manifest(&meta)?;
    let mut blobs = Vec::new();
    if manifest.version > 0 {
        for row in transaction.open_table(BLOBS)?.iter()? {
            blobs.push(row?.1.value().to_vec().into());
        }
    }
    let ledger =
        Ledger::default().updated(manifest, blobs).context("the bans and rules are damaged")?;
    Ok((get("secret")?.into(), ledger))
}

fn manifest(meta: &impl ReadableTable<&'static str, &'static str>) -> Result<Manifest> {
    let stored = meta.get("manifest")?.map(|json| serde_json::from_str(json.value()));
    Ok(stored.transpose().context("the bans and rules are damaged")?.unwrap_or_default())
}
