//! The embedded store's file in the data directory.

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};

use crate::model::{Secret, Shard};
use crate::store::Ledger;
use crate::store::codec::{self, FORMAT};

const META: TableDefinition<&str, &str> = TableDefinition::new("meta");
/// The ledger's sections, by hash. Its manifest is in `META`.
const BLOBS: TableDefinition<&str, &[u8]> = TableDefinition::new("blobs");
/// Each shard's servers, between a clean shutdown and the next start.
const SERVERS: TableDefinition<u8, &[u8]> = TableDefinition::new("servers");

pub(super) struct Disk(Database);

impl Disk {
    /// Opens the file, which this process then holds alone, and returns the generated secret.
    pub(super) fn open(path: &Path) -> Result<(Self, Secret)> {
        // It holds the secret, so only its owner may read it.
        std::fs::File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
        // Everything is read once, at the start, so a cache would only hold memory.
        let database = match Database::builder().set_cache_size(1 << 20).create(path) {
            Err(DatabaseError::DatabaseAlreadyOpen) => {
                bail!("another Muster is using it; give each its own --data-dir, or share a Redis")
            }
            other => other?,
        };
        let transaction = database.begin_write()?;
        let secret = {
            let mut meta = transaction.open_table(META)?;
            let mut get_or_set = |key: &str, initial: &str| -> Result<String> {
                if let Some(stored) = meta.get(key)? {
                    return Ok(stored.value().to_owned());
                }
                meta.insert(key, initial)?;
                Ok(initial.to_owned())
            };
            codec::check_format(get_or_set("format", &FORMAT.to_string())?.parse()?)?;
            get_or_set("secret", Secret::generate().expose())?
        };
        transaction.commit()?;
        Ok((Self(database), secret.into()))
    }

    pub(super) fn load_ledger(&self) -> Result<Ledger> {
        let transaction = self.0.begin_read()?;
        let meta = transaction.open_table(META)?;
        let Some(manifest) = meta.get("manifest")? else {
            return Ok(Ledger::default());
        };
        let blobs = transaction.open_table(BLOBS)?;
        let blobs =
            blobs.iter()?.map(|row| Ok(row?.1.value().to_vec().into())).collect::<Result<_>>()?;
        Ledger::default()
            .updated(serde_json::from_str(manifest.value())?, blobs)
            .context("the bans and rules are damaged")
    }

    /// Returns once `next` would survive a loss of power.
    pub(super) fn save_ledger(&self, base: &Ledger, next: &Ledger) -> Result<()> {
        let transaction = self.0.begin_write()?;
        {
            let mut blobs = transaction.open_table(BLOBS)?;
            for dropped in base.manifest().beyond(next.manifest()) {
                blobs.remove(dropped.hash.as_str())?;
            }
            for added in next.manifest().beyond(base.manifest()) {
                blobs.insert(added.hash.as_str(), &next.bytes(added)[..])?;
            }
            transaction
                .open_table(META)?
                .insert("manifest", str::from_utf8(&next.manifest().encode())?)?;
        }
        Ok(transaction.commit()?)
    }

    /// Reads the saved servers and deletes them. After a crash they would be out of date, and
    /// their old keys would lock the servers out.
    pub(super) fn take_servers(&self, mut restore: impl FnMut(&[u8]) -> Option<()>) -> Result<()> {
        let transaction = self.0.begin_write()?;
        for row in transaction.open_table(SERVERS)?.iter()? {
            restore(row?.1.value()).context("the saved servers are damaged")?;
        }
        transaction.delete_table(SERVERS)?;
        Ok(transaction.commit()?)
    }

    pub(super) fn save_servers(&self, encode: impl Fn(Shard) -> Vec<u8>) -> Result<()> {
        let transaction = self.0.begin_write()?;
        {
            let mut servers = transaction.open_table(SERVERS)?;
            for shard in Shard::all() {
                let bytes = encode(shard);
                if !bytes.is_empty() {
                    servers.insert(shard.number(), bytes.as_slice())?;
                }
            }
        }
        Ok(transaction.commit()?)
    }
}
