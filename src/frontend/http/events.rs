//! Live updates, as server-sent events.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use http::header::{CACHE_CONTROL, HeaderName};
use http::request::Parts;
use http_body_util::{Either, StreamBody};
use hyper::body::Frame;
use tokio::time::{Instant, sleep, timeout};

use super::player::Player;
use crate::directory::{Document, Format, Freshness, Subscription};
use crate::gate::Permit;
use crate::metrics::{Held, Shed, Transport};
use crate::model::{Code, Game, Ip, Refusal};
use crate::net::http::Peer;
use crate::net::http::reply::{self, Reply};
use crate::tracker::Tracker;

/// Changes gather for this long, so that a busy game costs a reader ten writes a second.
const GATHERING: Duration = Duration::from_millis(100);
/// How soon an idle stream notices a ban or a shutdown.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// HTTP/3 tells of a stream that its reader has closed only at the next write.
const QUIC_KEEP_ALIVE: Duration = Duration::from_secs(2);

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
    let permit = tracker.gate().admit_event_reader(client).map_err(too_many)?;
    // Subscribed first, and the snapshot no older, so that no change falls between the two.
    let changes = tracker.directory().subscribe(&query);
    let snapshot = tracker
        .directory()
        .encoded(&player, Document::Servers(query), false, Freshness::Current)
        .await?;

    peer.hang_up.watch_for();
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
    let sent = tracker.metrics().sent_bytes[peer.transport.into()].clone();
    let frames = stream::iter(opening).chain(later).map(move |bytes| {
        sent.inc_by(bytes.len() as u64);
        Ok(Frame::data(bytes))
    });
    let reply = reply::bytes(StatusCode::OK, "text/event-stream", "")
        .map(|_| Either::Right(StreamBody::new(frames.boxed())));
    // The second keeps nginx from holding events back.
    Ok(reply::with(
        reply,
        [(CACHE_CONTROL, "no-store"), (HeaderName::from_static("x-accel-buffering"), "no")],
    ))
}

fn too_many(reason: Shed) -> Refusal {
    let (code, limit) = match reason {
        Shed::PerHost => (Code::RateLimited, "connections_per_ip"),
        _ => (Code::Full, "max_connections"),
    };
    Refusal::new(code, format!("as many event streams are open as limits.{limit} allows"))
        .retry_after(KEEP_ALIVE)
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
        let is_quic = self.peer.transport == Transport::Http3;
        let quiet_until = Instant::now() + if is_quic { QUIC_KEEP_ALIVE } else { KEEP_ALIVE };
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
            // Only a write shows whether a peer that has stopped sending still reads.
            if Instant::now() >= quiet_until || self.peer.hang_up.is_seen() {
                return Some(Bytes::from_static(b":\n\n"));
            }
            tokio::task::consume_budget().await;
        }
    }
}
