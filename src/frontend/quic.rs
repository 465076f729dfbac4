//! The HTTP/3 listener, which accepts QUIC connections and passes their requests to [`PublicApi`].

use std::net::UdpSocket;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::{Buf, Bytes};
use futures_util::stream::{self, FuturesUnordered, StreamExt};
use h3::error::{Code, StreamError};
use h3::server::RequestResolver;
use http::header::{CONTENT_LENGTH, DATE};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body, Frame};
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{
    Endpoint, EndpointConfig, Incoming, ServerConfig, TokioRuntime, TransportConfig, VarInt,
};
use tokio::time::timeout;

use super::admission::assign;
use super::http::PublicApi;
use crate::gate::ConnectionPermit;
use crate::metrics::{CloseReason, GaugeGuard, HttpTransport};
use crate::model::Ip;
use crate::net::guarded_quic::GuardedQuic;
use crate::net::http::server::{self, SHUTDOWN_GRACE};
use crate::net::http::{IdleDeadline, MAX_HEADER_BYTES, Peer, PeerOrigin};

type GuardedConnection = GuardedQuic<h3_quinn::Connection>;

/// The most that a client may send on one stream before its connection is closed. It allows for the largest
/// headers and body, plus what a client may send before it learns that its request was refused.
const MAX_STREAM_BYTES: usize = 128 << 10;
const NO_ERROR: VarInt = VarInt::from_u32(Code::H3_NO_ERROR.value() as u32);

pub(crate) fn open(socket: UdpSocket, tls: rustls::ServerConfig) -> anyhow::Result<Endpoint> {
    Ok(Endpoint::new(
        EndpointConfig::default(),
        Some(config(tls)?),
        socket,
        Arc::new(TokioRuntime),
    )?)
}

/// Accepts connections until the tracker stops.
pub(crate) async fn serve(endpoint: Endpoint, api: Arc<PublicApi>) -> anyhow::Result<()> {
    let tracker = api.tracker();
    while let Some(Some(incoming)) = tracker.stopping().run_until_cancelled(endpoint.accept()).await
    {
        // Verify the source address with a QUIC Retry first. Otherwise a forged packet would cost us a TLS
        // handshake, and would count against the connection limit of the address's real owner.
        if !incoming.remote_address_validated() {
            let _ = incoming.retry();
            continue;
        }
        let client = incoming.remote_address().ip().into();
        let permit = tracker.gate().admit_connection();
        match permit.and_then(|permit| assign(&permit, client, tracker).map(|()| permit)) {
            Ok(permit) => drop(tracker.work().spawn(run(incoming, client, permit, api.clone()))),
            Err(reason) => {
                tracker.metrics().connections_shed[reason].inc();
                incoming.refuse();
            }
        }
    }
    // On Windows, an ICMP error about an undelivered datagram shuts down quinn's endpoint. Returning now
    // would stop the whole front end, so keep waiting while the other listeners serve.
    if cfg!(windows) && !tracker.stopping().is_cancelled() {
        tracing::error!("HTTP/3 is off until a restart, since its socket has failed");
        tracker.stopping().cancelled().await;
    }
    endpoint.set_server_config(None);
    let _ = timeout(SHUTDOWN_GRACE, endpoint.wait_idle()).await;
    Ok(())
}

fn config(tls: rustls::ServerConfig) -> anyhow::Result<ServerConfig> {
    let mut transport = TransportConfig::default();
    transport
        .max_concurrent_bidi_streams(32u8.into())
        .max_concurrent_uni_streams(8u8.into())
        .stream_receive_window((32u32 << 10).into())
        .receive_window((256u32 << 10).into())
        .send_window(2 << 20)
        .datagram_receive_buffer_size(None);
    let mut config = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
    // Connection migration is off, because the client's IP is read once, when it connects. After a migration,
    // its writes and rate limits would use an address that it no longer has.
    config.transport_config(transport.into()).migration(false).max_incoming(4096);
    Ok(config)
}

async fn run(incoming: Incoming, client: Ip, permit: ConnectionPermit, api: Arc<PublicApi>) {
    let metrics = api.tracker().metrics();
    let _open = GaugeGuard::new(&metrics.connections[HttpTransport::Http3], 1);
    let ending = match timeout(IdleDeadline::HANDSHAKE_TIMEOUT, incoming.into_future()).await {
        Ok(Ok(connection)) => {
            let peer = api.tracker().gate().peer(HttpTransport::Http3, PeerOrigin::Direct(client));
            let peer = Peer { activity: permit.activity().clone(), ..peer };
            let ending = tokio::select! {
                ending = requests(connection.clone(), &peer, &api) => ending,
                () = peer.idle_deadline.passed() => Err(CloseReason::Timeout),
                reason = peer.activity.until_closed() => Err(reason),
            };
            connection.close(NO_ERROR, b"");
            ending
        }
        Ok(Err(_)) => Err(CloseReason::Handshake),
        Err(_) => Err(CloseReason::Timeout),
    };
    if let Err(reason) = ending {
        metrics.connections_shed[reason].inc();
    }
}

async fn requests(
    quic: quinn::Connection,
    peer: &Peer,
    api: &PublicApi,
) -> Result<(), CloseReason> {
    let (transport, overflowed) =
        GuardedQuic::new(h3_quinn::Connection::new(quic.clone()), MAX_STREAM_BYTES);
    let mut builder = h3::server::builder();
    builder.max_field_section_size(MAX_HEADER_BYTES as u64);
    let mut connection = builder.build(transport).await.map_err(|_| CloseReason::Handshake)?;
    // The request futures are polled here instead of being spawned, so that they are dropped with the
    // connection.
    let mut answering = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = connection.accept() => match accepted {
                Ok(Some(request)) => answering.push(answer(request, peer, api)),
                Ok(None) => break,
                Err(_) => return Ok(()),
            },
            Some(_) = answering.next() => {}
            () = overflowed.notified() => return Err(CloseReason::Oversized),
            () = api.tracker().stopping().cancelled() => break,
        }
    }
    let finish = async {
        let _ = connection.shutdown(0).await;
        if !answering.is_empty() {
            while answering.next().await.is_some() {}
            // Wait for the client to close. Closing from our side would discard replies that are still in
            // transit.
            quic.closed().await;
        }
    };
    let _ = timeout(SHUTDOWN_GRACE, finish).await;
    Ok(())
}

async fn answer(
    request: RequestResolver<GuardedConnection, Bytes>,
    peer: &Peer,
    api: &PublicApi,
) -> Result<(), StreamError> {
    let Ok(resolved) = timeout(IdleDeadline::HANDSHAKE_TIMEOUT, request.resolve_request()).await
    else {
        return Ok(());
    };
    let (request, mut stream) = resolved?;
    let body = StreamBody::new(stream::poll_fn(|context| {
        let data = stream.poll_recv_data(context).map(Result::transpose);
        data.map_ok(|mut data| Frame::data(data.copy_to_bytes(data.remaining())))
    }));
    let (mut head, mut body) =
        server::respond(api, peer, request.map(|()| body)).await.into_parts();
    stream.stop_sending(Code::H3_NO_ERROR);
    head.headers.extend(
        body.size_hint()
            .exact()
            .filter(|&length| length > 0)
            .map(|length| (CONTENT_LENGTH, length.into())),
    );
    head.headers.extend(httpdate::fmt_http_date(SystemTime::now()).parse().map(|now| (DATE, now)));
    stream.send_response(http::Response::from_parts(head, ())).await?;
    while let Some(Ok(frame)) = body.frame().await {
        stream.send_data(frame.into_data().unwrap_or_default()).await?;
    }
    stream.finish().await
}
