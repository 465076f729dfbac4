//! Streams a game's server list as server-sent events: first a snapshot, and then each change.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Version;
use http::request::Parts;
use tokio::time::Instant;

use super::player::Player;
use super::sse;
use crate::directory::{EventSubscription, Freshness, ListFormat, ListRequest};
use crate::gate::ConnectionPermit;
use crate::metrics::{CloseReason, GaugeGuard};
use crate::model::{Game, Ip, Refusal};
use crate::net::http::reply::Reply;
use crate::net::http::{Peer, PeerOrigin};
use crate::tracker::Tracker;

/// How often an idle stream checks whether its client has been banned or the front end is shutting down.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn stream(
    tracker: &Arc<Tracker>,
    game: Game,
    client: Ip,
    peer: &Peer,
    head: &Parts,
) -> Result<Reply, Refusal> {
    let player = Player { tracker, ip: client };
    let query = player.query(game, head.uri.query()).await?;
    if query.format != ListFormat::Json || query.after.is_some() {
        return Err(Refusal::invalid(
            "events take the parameters of a list, but not \"format\" or \"cursor\"",
        ));
    }
    let permit = sse::admit(tracker, client, peer)?;
    // A reader that falls too far behind has its connection closed. The exception is an HTTP/2 connection
    // from a proxy, which may also carry other clients' streams.
    let is_shared = matches!(peer.origin, PeerOrigin::Trusted(_) | PeerOrigin::Forwarded)
        && head.version == Version::HTTP_2;
    let connection = (!is_shared).then(|| peer.activity.clone());
    let close = move || connection.iter().for_each(|it| it.close(CloseReason::FellBehind));
    // Subscribe first, and then take a snapshot that is at least as new as the subscription. That way, no
    // change is missed between the two.
    let (directory, requester) = (tracker.directory(), player.requester());
    let changes = directory.subscribe(&query, close);
    let snapshot = directory
        .encoded(&requester, ListRequest::Servers(query), false, Freshness::Current)
        .await?;

    let reader = EventStream {
        tracker: tracker.clone(),
        client,
        changes,
        peer: peer.clone(),
        _permit: permit,
        _counted: GaugeGuard::new(&tracker.metrics().event_readers, 1),
    };
    let opening = [
        Bytes::from_static(b"event: snapshot\ndata: "),
        directory.send(&requester, snapshot.body)?,
        Bytes::from_static(b"\n\n"),
    ];
    let later = stream::unfold(reader, async |mut reader| Some((reader.next().await?, reader)));
    Ok(sse::reply(tracker, peer, stream::iter(opening).chain(later)))
}

struct EventStream {
    tracker: Arc<Tracker>,
    client: Ip,
    changes: EventSubscription,
    peer: Peer,
    _permit: ConnectionPermit,
    _counted: GaugeGuard,
}

impl EventStream {
    /// Returns the next events or a keep-alive, or `None` to end the stream. A client that reconnects starts
    /// from a new snapshot.
    async fn next(&mut self) -> Option<Bytes> {
        // This method is called only when the connection can take more data, which shows that the client is
        // reading. That counts as progress, so extend the idle deadline.
        self.peer.idle_deadline.renew(0);
        let quiet_until = Instant::now() + sse::keep_alive(&self.peer);
        loop {
            let (tracker, metrics) = (&*self.tracker, self.tracker.metrics());
            if tracker.stopping().is_cancelled() || tracker.gate().blocked_hosts()(self.client) {
                return None;
            }
            let read = self
                .changes
                .read(&Player { tracker, ip: self.client }.requester().for_stream())
                .await;
            match read
                .inspect_err(|_| metrics.connections_shed[CloseReason::FellBehind].inc())
                .ok()?
            {
                Some(events) if !events.is_empty() => return Some(events),
                Some(_) => {}
                None => self.changes.wait(CHECK_INTERVAL).await,
            }
            if Instant::now() >= quiet_until || self.peer.client_closed.is_seen() {
                return Some(sse::COMMENT);
            }
        }
    }
}
