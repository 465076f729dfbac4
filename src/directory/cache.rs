//! A size-limited cache of encoded lists, so that identical requests share one encoding.

use std::io::Write;
use std::time::{Duration, Instant};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::HeaderValue;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use super::list_memory::MemoryReservation;
use super::{Filter, ListQuery, PageRenderer, Sort};
use crate::model::{Game, Refusal};
use crate::scheduler::{before_step, time_for};

/// The number of bytes that are compressed in one scheduler step.
const COMPRESSED_AT_ONCE: usize = 16 << 10;
const NANOSECONDS_TO_COMPRESS_A_BYTE: u64 = 10;
/// A cached list with more than `LARGE` matches is reused for this long even if its game has changed. Added
/// to the delay of the Redis change feed, this still lets every change reach lists within a second.
const REUSE: Duration = Duration::from_millis(400);
const LARGE: u64 = 1_000;
/// Cached lists are evicted at this age, to free the memory of those that are no longer requested. Rebuilding
/// a list that is still in demand this rarely costs little.
const LONGEST_KEPT: Duration = Duration::from_secs(20);

/// A response that the directory can build and cache.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum ListRequest {
    Servers(ListQuery),
    Facets(Game),
    /// A page of the query's results and its filter menus, encoded by a renderer that the caller supplies.
    Rendered(ListQuery, PageRenderer),
    Games {
        limit: usize,
    },
}

impl ListRequest {
    /// Returns the game that the request is about, or `None` for the list of all games.
    pub(super) fn game(&self) -> Option<&Game> {
        match self {
            Self::Servers(query) | Self::Rendered(query, _) => Some(&query.game),
            Self::Facets(game) => Some(game),
            Self::Games { .. } => None,
        }
    }

    /// Returns the gzip level. A filtered list is rarely requested twice, so it uses a faster level, which
    /// takes half the time and produces about 10% more bytes.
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

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CacheKey {
    pub document: ListRequest,
    pub gzip: bool,
}

/// How up to date a cached list must be to answer a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// The list must include every change that was made before the request.
    Current,
    /// A large list may be out of date by up to [`REUSE`].
    Recent,
}

/// Identifies the state of the directory from which a list was built.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DirectoryVersion {
    pub revision: u64,
    pub stale: bool,
}

#[derive(Clone)]
pub(crate) struct EncodedList {
    pub body: Bytes,
    /// A hash of the uncompressed body alone, so it is the same on every front end and in every release. It
    /// is a weak ETag because the gzip and plain forms have the same one.
    pub etag: HeaderValue,
    /// The size of `body`'s allocation, which may exceed its length.
    size: usize,
    version: DirectoryVersion,
    read_at: Instant,
    total: u64,
}

impl EncodedList {
    /// Computes the ETag and, if `compression` is set, compresses `body`. `read_at` must be a time from
    /// before the directory was read, so that the list includes every change up to that time.
    pub(super) async fn new(
        mut body: Vec<u8>,
        compression: Option<Compression>,
        total: u64,
        (version, read_at): (DirectoryVersion, Instant),
        mut memory: MemoryReservation,
    ) -> Result<Self, Refusal> {
        memory.grow_to(body.len())?;
        before_step(time_for(body.len() / 2, 1)).await;
        let etag = format!("W/\"{}\"", &blake3::hash(&body).to_hex()[..24]);
        let etag = etag.try_into().expect("it is ASCII");
        if let Some(level) = compression {
            body = compress(&body, level).await.expect("memory takes every write");
        }
        let (body, size) = memory.finish(body)?;
        Ok(Self { body, etag, size, version, read_at, total })
    }

    /// Returns whether this list is fresh enough for a request that arrived at `asked_at`, when the directory
    /// was at `version`.
    pub(crate) fn is_fresh_enough(
        &self,
        version: DirectoryVersion,
        asked_at: Instant,
        freshness: Freshness,
    ) -> bool {
        let tolerance = if self.total > LARGE && freshness == Freshness::Recent {
            REUSE
        } else {
            Duration::ZERO
        };
        self.version == version || self.read_at + tolerance >= asked_at
    }
}

async fn compress(body: &[u8], level: Compression) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    for part in body.chunks(COMPRESSED_AT_ONCE) {
        before_step(time_for(part.len(), NANOSECONDS_TO_COMPRESS_A_BYTE)).await;
        encoder.write_all(part)?;
    }
    encoder.finish()
}

#[derive(Clone)]
pub(super) struct SizeWeighter;

impl Weighter<CacheKey, EncodedList> for SizeWeighter {
    fn weight(&self, key: &CacheKey, list: &EncodedList) -> u64 {
        const ENTRY: usize = 1024;
        let text = match &key.document {
            ListRequest::Servers(query) => query.bytes(),
            ListRequest::Rendered(query, rendering) => query.bytes() + rendering.context.len(),
            ListRequest::Facets(_) | ListRequest::Games { .. } => 0,
        };
        (ENTRY + text + list.size) as u64
    }
}

pub(super) type ListCache = Cache<CacheKey, EncodedList, SizeWeighter>;

pub(super) fn new(bytes: usize) -> ListCache {
    // The cache divides its capacity among its internal shards. With only one, the largest list still fits.
    let options = OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(4096)
        .weight_capacity(bytes as u64)
        .build();
    let options = options.expect("the options are complete");
    Cache::with_options(
        options,
        SizeWeighter,
        DefaultHashBuilder::default(),
        DefaultLifecycle::default(),
    )
}

pub(super) fn prune(lists: &ListCache, now: Instant) {
    lists.retain(|_, list| now < list.read_at + LONGEST_KEPT);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::list_memory::ListMemoryBudget;
    use crate::metrics::Metrics;

    const MIB: usize = 1 << 20;
    const CACHE_BYTES: usize = 64 * MIB;

    async fn add(lists: &ListCache, limit: usize, body: Vec<u8>, now: Instant, metrics: &Metrics) {
        let memory =
            ListMemoryBudget::new(4 * CACHE_BYTES, metrics.list_bytes.clone()).reserve(None);
        let list = EncodedList::new(
            body,
            None,
            0,
            (DirectoryVersion { revision: 0, stale: false }, now),
            memory,
        );
        lists.insert(
            CacheKey { document: ListRequest::Games { limit }, gzip: false },
            list.await.unwrap(),
        );
    }

    #[tokio::test]
    async fn the_cache_s_limit_counts_the_room_that_lists_do_not_fill() {
        let (lists, metrics, now) = (new(CACHE_BYTES), Metrics::new().unwrap(), Instant::now());
        for limit in 0..100 {
            let mut body = vec![0; MIB];
            body.truncate(MIB - MIB / 6);
            add(&lists, limit, body, now, &metrics).await;
        }
        assert!((CACHE_BYTES / 2..=CACHE_BYTES).contains(&(metrics.list_bytes.get() as usize)));
    }

    #[tokio::test]
    async fn an_old_list_gives_its_memory_back() {
        let (lists, metrics, now) = (new(CACHE_BYTES), Metrics::new().unwrap(), Instant::now());
        add(&lists, 1, vec![0; 9], now, &metrics).await;
        for (age, bytes) in [(LONGEST_KEPT / 2, 9), (LONGEST_KEPT, 0)] {
            prune(&lists, now + age);
            assert_eq!(metrics.list_bytes.get(), bytes);
        }
    }
}
