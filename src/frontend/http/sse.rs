//! What the streams of server-sent events have in common.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::StatusCode;
use http::header::{CACHE_CONTROL, HeaderName};
use http_body_util::{Either, StreamBody};
use hyper::body::Frame;

use crate::gate::Permit;
use crate::metrics::{Shed, Transport};
use crate::model::{Code, Ip, Refusal};
use crate::net::http::Peer;
use crate::net::http::reply::{self, Reply};
use crate::tracker::Tracker;

/// It means nothing, but only a write shows whether a peer that has stopped sending still reads.
pub(super) const COMMENT: Bytes = Bytes::from_static(b":\n\n");
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// HTTP/3 tells of a stream that its reader has closed only at the next write.
const QUIC_KEEP_ALIVE: Duration = Duration::from_secs(2);

pub(super) fn admit(tracker: &Tracker, client: Ip) -> Result<Permit, Refusal> {
    tracker.gate().admit_event_reader(client).map_err(|reason| {
        let (code, limit) = match reason {
            Shed::PerHost => (Code::RateLimited, "connections_per_ip"),
            _ => (Code::Full, "max_connections"),
        };
        Refusal::new(code, format!("as many event streams are open as limits.{limit} allows"))
            .retry_after(KEEP_ALIVE)
    })
}

/// How long a stream may be silent.
pub(super) fn keep_alive(peer: &Peer) -> Duration {
    if peer.transport == Transport::Http3 { QUIC_KEEP_ALIVE } else { KEEP_ALIVE }
}

pub(super) fn reply(
    tracker: &Tracker,
    peer: &Peer,
    events: impl Stream<Item = Bytes> + Send + 'static,
) -> Reply {
    peer.hang_up.watch_for();
    let sent = tracker.metrics().sent_bytes[peer.transport.into()].clone();
    let frames = events.map(move |bytes| {
        sent.inc_by(bytes.len() as u64);
        Ok(Frame::data(bytes))
    });
    let reply = reply::bytes(StatusCode::OK, "text/event-stream", "")
        .map(|_| Either::Right(StreamBody::new(frames.boxed())));
    // The second keeps nginx from holding events back.
    reply::with(
        reply,
        [(CACHE_CONTROL, "no-store"), (HeaderName::from_static("x-accel-buffering"), "no")],
    )
}
