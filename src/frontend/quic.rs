//! HTTP/3.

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

use super::http::Api;
use crate::gate::Permit;
use crate::metrics::{Held, Shed, Transport};
use crate::model::Ip;
use crate::net::guarded_quic::Guarded;
use crate::net::http::server::{self, CLOSING};
use crate::net::http::{IdleDeadline, MAX_HEADER_BYTES, Origin, Peer};

type Connection = Guarded<h3_quinn::Connection>;

/// Room for the largest headers and body, and for what a peer sends before it hears a refusal.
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
pub(crate) async fn serve(endpoint: Endpoint, api: Arc<Api>) -> anyhow::Result<()> {
    let tracker = api.tracker();
    while let Some(Some(incoming)) = tracker.stopping().run_until_cancelled(endpoint.accept()).await
    {
        // A forged address must not cost a handshake, nor spend its owner's connections.
        if !incoming.remote_address_validated() {
            let _ = incoming.retry();
            continue;
        }
        let client = incoming.remote_address().ip().into();
        match tracker.gate().admit_connection_from(client) {
            Ok(permit) => drop(tracker.work().spawn(run(incoming, client, permit, api.clone()))),
            Err(reason) => {
                tracker.metrics().connections_shed[reason].inc();
                incoming.refuse();
            }
        }
    }
    // There, a router's report of a lost datagram ends quinn's endpoint, and must not end the rest.
    if cfg!(windows) && !tracker.stopping().is_cancelled() {
        tracing::error!("HTTP/3 is off until a restart, since its socket has failed");
        tracker.stopping().cancelled().await;
    }
    endpoint.set_server_config(None);
    let _ = timeout(CLOSING, endpoint.wait_idle()).await;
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
    // A connection that moved would write and be limited under an address that is no longer its own.
    config.transport_config(transport.into()).migration(false).max_incoming(4096);
    Ok(config)
}

async fn run(incoming: Incoming, client: Ip, _permit: Permit, api: Arc<Api>) {
    let metrics = api.tracker().metrics();
    let _open = Held::new(&metrics.connections[Transport::Http3], 1);
    let ending = match timeout(IdleDeadline::OPENING, incoming.into_future()).await {
        Ok(Ok(connection)) => {
            let peer = api.tracker().gate().peer(Transport::Http3, Origin::Direct(client));
            let ending = tokio::select! {
                ending = requests(connection.clone(), &peer, &api) => ending,
                () = peer.idle_deadline.passed() => Err(Shed::Timeout),
            };
            connection.close(NO_ERROR, b"");
            ending
        }
        Ok(Err(_)) => Err(Shed::Handshake),
        Err(_) => Err(Shed::Timeout),
    };
    if let Err(reason) = ending {
        metrics.connections_shed[reason].inc();
    }
}

async fn requests(quic: quinn::Connection, peer: &Peer, api: &Api) -> Result<(), Shed> {
    let (transport, overflowed) =
        Guarded::new(h3_quinn::Connection::new(quic.clone()), MAX_STREAM_BYTES);
    let mut builder = h3::server::builder();
    builder.max_field_section_size(MAX_HEADER_BYTES as u64);
    let mut connection = builder.build(transport).await.map_err(|_| Shed::Handshake)?;
    // Polled here rather than spawned, so that they end with their connection.
    let mut answering = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = connection.accept() => match accepted {
                Ok(Some(request)) => answering.push(answer(request, peer, api)),
                Ok(None) => break,
                Err(_) => return Ok(()),
            },
            Some(_) = answering.next() => {}
            () = overflowed.notified() => return Err(Shed::Oversized),
            () = api.tracker().stopping().cancelled() => break,
        }
    }
    let finish = async {
        let _ = connection.shutdown(0).await;
        if !answering.is_empty() {
            while answering.next().await.is_some() {}
            // Closing would discard the replies that are still on their way.
            quic.closed().await;
        }
    };
    let _ = timeout(CLOSING, finish).await;
    Ok(())
}

async fn answer(
    request: RequestResolver<Connection, Bytes>,
    peer: &Peer,
    api: &Api,
) -> Result<(), StreamError> {
    let Ok(resolved) = timeout(IdleDeadline::OPENING, request.resolve_request()).await else {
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
