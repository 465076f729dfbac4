//! Opens a MaxMind DB file, and walks over its networks.

use anyhow::{Context, Result, ensure};
use maxminddb::{LookupResult, Reader, WithinOptions};

/// The file is read into memory and not memory-mapped, because the process would crash if an updater rewrote
/// a mapped file.
pub(super) type MmdbReader = Reader<Vec<u8>>;
pub(super) type MmdbRecord<'a> = LookupResult<'a, Vec<u8>>;

pub(super) fn open(bytes: Vec<u8>) -> Result<MmdbReader> {
    Reader::from_source(bytes).context("it is not an .mmdb file, or is cut short")
}

/// Calls `visit` for each network that has a record, with the record's position in the file. Many networks
/// share one record.
///
/// This also validates the file's search tree. We cannot use `maxminddb`'s own `verify`, which rejects
/// ip-location-db's files because they have no description.
pub(super) fn for_each_network(
    reader: &MmdbReader,
    mut visit: impl FnMut(usize, &MmdbRecord<'_>) -> Result<()>,
) -> Result<()> {
    let mut walk = || {
        let networks = reader.networks(WithinOptions::default().include_networks_without_data())?;
        for (count, network) in networks.enumerate() {
            ensure!(count <= 2 * reader.metadata().node_count as usize, "its tree has a loop");
            let network = network?;
            if let Some(position) = network.offset() {
                visit(position, &network)?;
            }
        }
        Ok(())
    };
    walk().context("it is damaged")
}
