//! Named sections of bytes under one version.
//!
//! A store keeps each section under the hash of its bytes, and one manifest that names them. So a
//! change writes and reads only the sections that differ, and switching the manifest makes it atomic.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// Zero before the first commit.
    pub version: u64,
    pub sections: BTreeMap<String, Blob>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Blob {
    pub hash: String,
    pub length: usize,
}

impl Manifest {
    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a manifest has only text for keys")
    }

    /// Tells apart two histories that have reached the same version. Empty before the first change.
    pub(crate) fn fingerprint(&self) -> String {
        if self.version == 0 { String::new() } else { hash(&self.encode()) }
    }

    /// The blobs that this has and `other` does not.
    pub(crate) fn beyond<'a>(&'a self, other: &Self) -> HashSet<&'a Blob> {
        let theirs: HashSet<_> = other.sections.values().collect();
        self.sections.values().filter(|blob| !theirs.contains(blob)).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    manifest: Manifest,
    /// By hash.
    blobs: BTreeMap<String, Bytes>,
}

impl Ledger {
    /// Keeps `bytes` at hand for [`Self::under`].
    pub(super) fn learn(&mut self, bytes: Bytes) {
        self.blobs.insert(hash(&bytes), bytes);
    }

    pub(super) fn has(&self, blob: &Blob) -> bool {
        self.blobs.contains_key(&blob.hash)
    }

    /// The ledger that `manifest` names, if this one has all its blobs.
    pub(super) fn under(&self, manifest: Manifest) -> Option<Self> {
        let blobs = manifest
            .sections
            .values()
            .map(|blob| Some((blob.hash.clone(), self.blobs.get(&blob.hash)?.clone())));
        Some(Self { blobs: blobs.collect::<Option<_>>()?, manifest })
    }

    pub(crate) fn with_version(mut self, version: u64) -> Self {
        self.manifest.version = version;
        self
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(super) fn bytes(&self, blob: &Blob) -> &Bytes {
        &self.blobs[&blob.hash]
    }

    pub(crate) fn get(&self, section: &str) -> Option<&Bytes> {
        self.manifest.sections.get(section).map(|blob| self.bytes(blob))
    }

    /// The sections whose names begin with `prefix`, in order.
    pub(crate) fn sections<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl DoubleEndedIterator<Item = (&'a str, &'a Bytes)> {
        let matching =
            self.manifest.sections.iter().filter(move |(name, _)| name.starts_with(prefix));
        matching.map(|(name, blob)| (name.as_str(), self.bytes(blob)))
    }

    /// `None` removes the section.
    pub(crate) fn set(&mut self, section: &str, bytes: Option<Bytes>) {
        let replaced = match bytes {
            Some(bytes) => {
                let blob = Blob { hash: hash(&bytes), length: bytes.len() };
                self.blobs.insert(blob.hash.clone(), bytes);
                self.manifest.sections.insert(section.into(), blob)
            }
            None => self.manifest.sections.remove(section),
        };
        if let Some(old) =
            replaced.filter(|old| !self.manifest.sections.values().any(|blob| blob == old))
        {
            self.blobs.remove(&old.hash);
        }
    }
}

fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].into()
}
