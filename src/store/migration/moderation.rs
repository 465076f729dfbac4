//! Converts the moderation data of format 1 or 2 into the items of the current format.
//!
//! Both old formats store the data as named sections of bytes. Each section is stored under its hash, and a
//! manifest maps the names to the hashes. The sections are:
//!
//! ```text
//! format 1   bans/XX, rules, blocklists, audit/N   JSON arrays
//!            networks/NAME                         a block list's networks
//!            paused                                present while registration is paused
//! format 2   snapshot                              an `OldChange`; later changes are in a separate log
//!            networks/ID                           a block list's networks
//! ```

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{RandomId, json::to_bytes};
use crate::store::ModerationItem;

pub(super) const DAMAGED: &str = "its bans and rules are damaged, so it has not been migrated";

#[derive(Default, Deserialize)]
pub(super) struct OldManifest {
    pub sections: BTreeMap<String, OldBlob>,
}

/// The hash under which a section is stored, and the section's length in bytes.
#[derive(Deserialize)]
pub(super) struct OldBlob {
    pub hash: String,
    pub length: usize,
}

impl OldManifest {
    /// Parses the manifest. A store whose moderation data was never changed has none, which gives an empty
    /// one.
    pub(super) fn read(json: Option<&str>) -> Result<Self> {
        json.map_or(Ok(Self::default()), serde_json::from_str).context(DAMAGED)
    }
}

#[derive(Default)]
pub(super) struct OldModeration {
    sections: BTreeMap<String, Bytes>,
    pub log: Vec<Vec<u8>>,
}

/// A set of changes to the moderation data, as format 2 stored it in its snapshot and in each log entry.
#[derive(Default, Deserialize)]
struct OldChange {
    /// The added restrictions. Each is a JSON object whose only key is its kind, such as `{"ban": ...}`.
    adds: Vec<Value>,
    /// The ids of the removed restrictions, each with the date of its removal.
    removes: Vec<(String, Value)>,
    audit: Vec<Value>,
}

impl OldModeration {
    pub(super) fn add_section(&mut self, name: &str, blob: &OldBlob, bytes: Vec<u8>) -> Result<()> {
        ensure!(blake3::hash(&bytes).to_hex().starts_with(&blob.hash), DAMAGED);
        self.sections.insert(name.into(), bytes.into());
        Ok(())
    }

    pub(super) fn into_items(mut self) -> Result<Vec<ModerationItem>> {
        self.convert().context(DAMAGED)
    }

    /// Reads the sections of both formats. A store has only one format's sections, so the other finds
    /// nothing.
    fn convert(&mut self) -> Result<Vec<ModerationItem>> {
        let mut changes = vec![self.read_format_1()?];
        let snapshot = self.sections.get("snapshot").map(|bytes| &bytes[..]);
        for bytes in snapshot.into_iter().chain(self.log.iter().map(Vec::as_slice)) {
            // An empty log entry holds no change. It was a signal for front ends to reload the snapshot.
            if !bytes.is_empty() {
                changes.push(serde_json::from_slice(bytes)?);
            }
        }
        let mut items = BTreeMap::new();
        let mut put = |item: ModerationItem| items.insert(item.key.clone(), item);
        for added in changes.iter().flat_map(|change| &change.adds) {
            let fields = added.as_object().and_then(|object| object.values().next());
            let fields = fields.context("an addition is empty")?;
            // For a pause, the value is the id itself. For the other kinds, it is an object with an `id`
            // member.
            let id = text(fields.get("id").unwrap_or(fields))?;
            let networks = || self.sections.get(&format!("networks/{id}")).cloned();
            let attachment =
                added.get("blocklist").map(|_| networks().context("a block list is missing"));
            put(ModerationItem {
                attachment: attachment.transpose()?,
                ..ModerationItem::new(id, to_bytes(added))
            });
        }
        for (id, at) in changes.iter().flat_map(|change| &change.removes) {
            put(ModerationItem::new(id, to_bytes(&json!({ "removed": at }))));
        }
        for numbered in changes.iter().flat_map(|change| &change.audit) {
            let key = format!("audit:{}:{}", text(&numbered["entry"]["id"])?, numbered["tie"]);
            put(ModerationItem::new(key, to_bytes(numbered)));
        }
        Ok(items.into_values().collect())
    }

    /// Reads format 1's sections as one change. Format 1 has no ids for block lists or the pause, so they are
    /// derived from the content. A repeated migration then produces the same ids.
    fn read_format_1(&mut self) -> Result<OldChange> {
        let mut change = OldChange::default();
        change.adds.extend(self.array("bans/")?.into_iter().map(|ban| json!({ "ban": ban })));
        change.adds.extend(self.array("rules")?.into_iter().map(|rule| json!({ "rule": rule })));
        for list in self.array("blocklists")? {
            let id = RandomId::derive(&list.to_string());
            let networks = self.sections.remove(&format!("networks/{}", text(&list["name"])?));
            self.sections.extend(networks.map(|networks| (format!("networks/{id}"), networks)));
            change.adds.push(json!({ "blocklist": { "id": id, "list": list } }));
        }
        let mut earlier_in_millisecond = HashMap::new();
        for entry in self.array("audit/")? {
            let tie = earlier_in_millisecond.entry(entry["at"].to_string()).or_insert(0);
            change.audit.push(json!({ "tie": *tie, "entry": entry }));
            *tie += 1;
        }
        if self.sections.contains_key("paused") {
            let id = RandomId::derive(&json!({ "pause after": change.audit.last() }).to_string());
            change.adds.push(json!({ "pause": id }));
        }
        Ok(change)
    }

    /// Parses each section whose name begins with `prefix` as a JSON array, and concatenates the arrays.
    fn array(&self, prefix: &str) -> Result<Vec<Value>> {
        let mut elements = Vec::new();
        for (_, bytes) in self.sections.iter().filter(|(name, _)| name.starts_with(prefix)) {
            elements.append(&mut serde_json::from_slice(bytes)?);
        }
        Ok(elements)
    }
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().context("an id or a name is not text")
}
