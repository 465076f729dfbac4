//! Live updates, as server-sent events.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::request::Parts;
use tokio::time::{Instant, sleep, timeout};

use super::player::Player;
use super::sse;
use crate::directory::{Document, Format, Freshness, Subscription};
use crate::gate::Permit;
use crate::metrics::{Held, Shed};
use crate::model::{Game, Ip, Refusal};
use crate::net::http::Peer;
use crate::net::http::reply::Reply;
use crate::tracker::Tracker;

/// Changes gather for this long, so that a busy game costs a reader ten writes a second.
const GATHERING: Duration = Duration::from_millis(100);
/// How soon an idle stream notices a ban or a shutdown.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn stream(
    tracker: &Arc<Tracker>,
    game: Game,
    client: Ip,
    peer: &Peer,
    head: &Parts,
) -> Result<Reply, Refusal> {
    let player = Player { tracker, ip: client };
    let query = player.query(game, head.uri.query())?;
    if query.format != Format::Json || query.after.is_some() {
        return Err(Refusal::invalid(
            "events take the parameters of a list, but not \"format\" or \"cursor\"",
        ));
    }
    let permit = sse::admit(tracker, client)?;
    // Subscribed first, and the snapshot no older, so that no change falls between the two.
    let changes = tracker.directory().subscribe(&query);
    let snapshot = tracker
        .directory()
        .encoded(&player, Document::Servers(query), false, Freshness::Current)
        .await?;

    let reader = Reader {
        tracker: tracker.clone(),
        client,
        changes,
        peer: peer.clone(),
        _permit: permit,
        _counted: Held::new(&tracker.metrics().event_readers, 1),
    };
    let opening = [
        Bytes::from_static(b"event: snapshot\ndata: "),
        snapshot.body,
        Bytes::from_static(b"\n\n"),
    ];
    let later = stream::unfold(reader, async |mut reader| Some((reader.next().await?, reader)));
    Ok(sse::reply(tracker, peer, stream::iter(opening).chain(later)))
}

struct Reader {
    tracker: Arc<Tracker>,
    client: Ip,
    changes: Subscription,
    peer: Peer,
    _permit: Permit,
    _counted: Held,
}

impl Reader {
    /// `None` ends the stream. A client that connects again starts from a new snapshot.
    async fn next(&mut self) -> Option<Bytes> {
        // This is called only when the connection has room for more, which is progress.
        self.peer.idle_deadline.renew(0);
        let quiet_until = Instant::now() + sse::keep_alive(&self.peer);
        loop {
            if self.changes.is_caught_up()
                && timeout(CHECK_INTERVAL, self.changes.until_changed()).await.is_ok()
            {
                sleep(GATHERING).await;
            }
            let (tracker, metrics) = (&self.tracker, self.tracker.metrics());
            if tracker.stopping().is_cancelled() || tracker.gate().barred_hosts()(self.client) {
                return None;
            }
            let events = self
                .changes
                .read()
                .inspect_err(|_| metrics.connections_shed[Shed::FellBehind].inc())
                .ok()?;
            if !events.is_empty() {
                return Some(events.into());
            }
            if Instant::now() >= quiet_until || self.peer.hang_up.is_seen() {
                return Some(sse::COMMENT);
            }
            tokio::task::consume_budget().await;
        }
    }
}
