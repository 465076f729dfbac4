//! Lists that are encoded once and shared, in bounded memory.

use std::io::Write;
use std::time::{Duration, Instant};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::HeaderValue;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use super::{Filter, Query, Rendering, Sort};
use crate::metrics::{Held, Metrics};
use crate::model::{Game, Refusal};

const MIB: usize = 1 << 20;
const CACHE_BYTES: usize = 64 * MIB;
/// A slow reader keeps a list alive after the cache has let it go. Past this, only lists of under
/// 1 MiB are made, and past twice this, none.
const LIVE_BYTES: usize = 256 * MIB;
/// A list of more than `LARGE` servers is reused for this long even if its game has changed. With
/// the feed's delay, that stays within a second.
const REUSE: Duration = Duration::from_millis(400);
const LARGE: u64 = 1_000;
/// So that unwanted lists give their memory back. Making a wanted one again costs little.
const LONGEST_KEPT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Document {
    Servers(Query),
    Facets(Game),
    /// The query's page and its game's facets, in a form that the directory does not know.
    Rendered(Query, Rendering),
    Games {
        limit: usize,
    },
}

impl Document {
    /// `None` for one that is about all games.
    pub(super) fn game(&self) -> Option<&Game> {
        match self {
            Self::Servers(query) | Self::Rendered(query, _) => Some(&query.game),
            Self::Facets(game) => Some(game),
            Self::Games { .. } => None,
        }
    }

    /// Few ask for the same filtered list, so for those a tenth more bytes is worth half the time.
    pub(super) fn compression(&self) -> Compression {
        let is_filtered = matches!(self, Self::Servers(query) if query.filter != Filter::default());
        Compression::new(if is_filtered { 2 } else { 4 })
    }

    pub(crate) fn sort(&self) -> Option<Sort> {
        match self {
            Self::Servers(query) | Self::Rendered(query, _) => Some(query.order.sort),
            Self::Facets(_) | Self::Games { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub document: Document,
    pub gzip: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// With every change made before the request.
    Current,
    /// A large list may be a moment old.
    Recent,
}

/// The state of the directory that a list shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version {
    pub revision: u64,
    pub stale: bool,
}

#[derive(Clone)]
pub(crate) struct Encoded {
    pub body: Bytes,
    /// From the content alone, so it is the same on every front end of every release. It is weak
    /// because the compressed form shares it.
    pub etag: HeaderValue,
    /// The memory that `body` takes, which may be more than its length.
    size: usize,
    version: Version,
    read_at: Instant,
    total: u64,
}

impl Encoded {
    /// `read_at` is from before the directory was read.
    pub(crate) fn new(
        body: Vec<u8>,
        total: u64,
        version: Version,
        read_at: Instant,
        metrics: &Metrics,
    ) -> Result<Self, Refusal> {
        let etag = format!("W/\"{}\"", &blake3::hash(&body).to_hex()[..24]);
        let etag = etag.try_into().expect("it is ASCII");
        let (body, size) = account(body, metrics)?;
        Ok(Self { body, etag, size, version, read_at, total })
    }

    pub(crate) fn compressed(
        &self,
        level: Compression,
        metrics: &Metrics,
    ) -> Result<Self, Refusal> {
        let mut encoder = GzEncoder::new(Vec::new(), level);
        let body = encoder
            .write_all(&self.body)
            .and_then(|()| encoder.finish())
            .expect("memory takes every write");
        let (body, size) = account(body, metrics)?;
        Ok(Self { body, size, ..self.clone() })
    }

    /// Whether this may answer a request that came at `asked_at` and found `version`.
    pub(crate) fn serves(&self, version: Version, asked_at: Instant, freshness: Freshness) -> bool {
        let tolerance = if self.total > LARGE && freshness == Freshness::Recent {
            REUSE
        } else {
            Duration::ZERO
        };
        self.version == version || self.read_at + tolerance >= asked_at
    }
}

/// Counts `body` against [`LIVE_BYTES`] until its last reader is done, and returns its size.
fn account(mut body: Vec<u8>, metrics: &Metrics) -> Result<(Bytes, usize), Refusal> {
    struct Accounted {
        body: Vec<u8>,
        _held: Held,
    }
    impl AsRef<[u8]> for Accounted {
        fn as_ref(&self) -> &[u8] {
            &self.body
        }
    }
    let limit = if body.len() < MIB { 2 * LIVE_BYTES } else { LIVE_BYTES };
    if metrics.list_bytes.get() as usize + body.len() > limit {
        return Err(super::turns::busy());
    }
    if body.capacity() > body.len() + body.len() / 4 {
        body.shrink_to_fit();
    }
    let size = body.capacity();
    Ok((Bytes::from_owner(Accounted { _held: Held::new(&metrics.list_bytes, size), body }), size))
}

#[derive(Clone)]
pub(super) struct BySize;

impl Weighter<Key, Encoded> for BySize {
    fn weight(&self, key: &Key, list: &Encoded) -> u64 {
        const ENTRY: usize = 1024;
        let text = match &key.document {
            Document::Servers(query) => query.bytes(),
            Document::Rendered(query, rendering) => query.bytes() + rendering.context.len(),
            Document::Facets(_) | Document::Games { .. } => 0,
        };
        (ENTRY + text + list.size) as u64
    }
}

pub(super) type Lists = Cache<Key, Encoded, BySize>;

pub(super) fn new() -> Lists {
    // One shard, so that the largest list fits.
    let options = OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(4096)
        .weight_capacity(CACHE_BYTES as u64)
        .build();
    let options = options.expect("the options are complete");
    Cache::with_options(options, BySize, DefaultHashBuilder::default(), DefaultLifecycle::default())
}

pub(super) fn prune(lists: &Lists, now: Instant) {
    lists.retain(|_, list| now < list.read_at + LONGEST_KEPT);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_s_limit_counts_the_room_that_lists_do_not_fill() {
        let (lists, metrics, now) = (new(), Metrics::new().unwrap(), Instant::now());
        for limit in 0..100 {
            let mut body = vec![0; MIB];
            body.truncate(MIB - MIB / 6);
            let list = Encoded::new(body, 0, Version { revision: 0, stale: false }, now, &metrics);
            lists.insert(Key { document: Document::Games { limit }, gzip: false }, list.unwrap());
        }
        assert!((CACHE_BYTES / 2..=CACHE_BYTES).contains(&(metrics.list_bytes.get() as usize)));
    }

    #[test]
    fn an_old_list_gives_its_memory_back() {
        let (lists, metrics, now) = (new(), Metrics::new().unwrap(), Instant::now());
        let list =
            Encoded::new(vec![0; 9], 0, Version { revision: 0, stale: false }, now, &metrics);
        lists.insert(Key { document: Document::Games { limit: 1 }, gzip: false }, list.unwrap());
        for (age, bytes) in [(LONGEST_KEPT / 2, 9), (LONGEST_KEPT, 0)] {
            prune(&lists, now + age);
            assert_eq!(metrics.list_bytes.get(), bytes);
        }
    }
}
