//! Builds a list that is not in the cache.

use std::sync::Arc;
use std::time::Instant;

use super::cache::{CacheKey, DirectoryVersion, EncodedList, ListRequest};
use super::encode::{self, Facets};
use super::list_memory::MemoryReservation;
use super::{
    EncodeFn, GameIndex, ListEncoder, ListFormat, ListQuery, PageRenderer, RenderInput, Sort, menus,
};
use crate::mirror::Mirror;
use crate::model::{Refusal, json};
use crate::scheduler::{before_step, time_for};

/// Reads the directory and encodes the requested list. This runs as a scheduler job, so the only thing that
/// it may wait for is [`before_step`].
pub(super) async fn build(
    games: Arc<GameIndex>,
    mirror: Arc<Mirror>,
    CacheKey { document, gzip }: CacheKey,
    mut memory: MemoryReservation,
) -> Result<EncodedList, Refusal> {
    if let (Some(Sort::Rank), Some(game)) = (document.sort(), document.game())
        && !games.display_settings.load().has_history(game)
    {
        return Err(Refusal::invalid(format_args!(
            "sort=rank needs history, and this tracker keeps none for {game}"
        )));
    }
    let read_at = Instant::now();
    let version = version(&games, &mirror, &document);
    let (body, total) = match &document {
        ListRequest::Servers(query) => {
            encode::servers(&games, &mirror, query, version.stale, &mut memory).await?
        }
        ListRequest::Rendered(query, PageRenderer { context, rows, render }) => {
            let page = games.select(query, *rows).await;
            let menus = menus::count(&games, query).await;
            let is_checked = games.display_settings.load().is_checked(&query.game);
            // Every link on the page repeats the URL's parameters, so rendering time also grows with
            // `context`.
            let options = menus.iter().map(|menu| menu.options.len()).sum();
            before_step(
                time_for(options, 1000)
                    + time_for(page.servers.len(), 10_000)
                    + time_for(context.len(), 1000),
            )
            .await;
            let (total, is_stale) = (page.total, version.stale);
            (render(RenderInput { query, page, menus, is_checked, is_stale }), total)
        }
        ListRequest::Facets(game) => {
            (json::to_bytes(&Facets::of(&games, game).await), games.counts(game).servers())
        }
        ListRequest::Games { limit } => {
            let (games, total) = games.find("", 0..*limit).await;
            (encode::games(&games, total), total as u64)
        }
    };
    EncodedList::new(body, gzip.then(|| document.compression()), total, (version, read_at), memory)
        .await
}

/// Returns the current version of the data that `document` is built from. A cached list with the same version
/// is up to date.
pub(super) fn version(
    games: &GameIndex,
    mirror: &Mirror,
    document: &ListRequest,
) -> DirectoryVersion {
    let counts = document.game().map_or_else(|| games.totals(), |game| games.counts(game));
    let revision = match document {
        ListRequest::Servers(ListQuery {
            format: ListFormat::Protocol(ListEncoder { encode: EncodeFn::Whole(_), .. }),
            ..
        }) => counts.revision_with_large_fields,
        _ => counts.revision,
    };
    DirectoryVersion { revision, stale: mirror.is_stale() }
}
