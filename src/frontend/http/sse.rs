//! Code shared by the two kinds of server-sent event (SSE) stream: list updates and join notifications.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::StatusCode;
use http::header::{CACHE_CONTROL, HeaderName};
use http_body_util::{Either, StreamBody};
use hyper::body::Frame;

use crate::gate::ConnectionPermit;
use crate::metrics::{CloseReason, HttpTransport};
use crate::model::{ErrorCode, Ip, Refusal};
use crate::net::http::Peer;
use crate::net::http::reply::{self, Reply};
use crate::tracker::Tracker;

/// An empty SSE comment, which clients ignore. It is sent as a keep-alive, because only a write reveals
/// whether a client that sends nothing is still connected.
pub(super) const COMMENT: Bytes = Bytes::from_static(b":\n\n");
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// The keep-alive interval for HTTP/3. It is shorter because HTTP/3 reports that the client has closed a
/// stream only when we next write to it.
const QUIC_KEEP_ALIVE: Duration = Duration::from_secs(2);

pub(super) fn admit(
    tracker: &Tracker,
    client: Ip,
    peer: &Peer,
) -> Result<ConnectionPermit, Refusal> {
    tracker.gate().admit_event_reader(client, peer).map_err(|reason| {
        let (code, limit) = match reason {
            CloseReason::PerHost => (ErrorCode::RateLimited, "connections_per_ip"),
            _ => (ErrorCode::Full, "max_connections, or the limit on open files,"),
        };
        Refusal::new(code, format!("as many event streams are open as limits.{limit} allows"))
            .retry_after(KEEP_ALIVE)
    })
}

/// Returns how long a stream on this connection may be silent before a keep-alive is sent.
pub(super) fn keep_alive(peer: &Peer) -> Duration {
    if peer.transport == HttpTransport::Http3 { QUIC_KEEP_ALIVE } else { KEEP_ALIVE }
}

pub(super) fn reply(
    tracker: &Tracker,
    peer: &Peer,
    events: impl Stream<Item = Bytes> + Send + 'static,
) -> Reply {
    peer.client_closed.enable();
    let sent = tracker.metrics().sent_bytes[peer.transport.into()].clone();
    let frames = events.map(move |bytes| {
        sent.inc_by(bytes.len() as u64);
        Ok(Frame::data(bytes))
    });
    let reply = reply::bytes(StatusCode::OK, "text/event-stream", "")
        .map(|_| Either::Right(StreamBody::new(frames.boxed())));
    // `X-Accel-Buffering: no` stops nginx from buffering the events.
    reply::with(
        reply,
        [(CACHE_CONTROL, "no-store"), (HeaderName::from_static("x-accel-buffering"), "no")],
    )
}
