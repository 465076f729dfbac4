//! The entry point for public HTTP requests. It routes each request, applies bans and rate limits, calls the
//! route's handler, and records the outcome in the metrics once.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use bytes::Bytes;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ALT_SVC, CONNECTION,
};
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode, Uri, Version};
use hyper::body::Body as _;

use super::player::Player;
use super::routes::{GatedRoute, ReadRoute, Route};
use super::{
    browser, events, history, joins, lists, look_up, ordered_certificate, reservations,
    route_table, servers, submissions,
};
use crate::directory::ListRequest;
use crate::gate::{self, RateLimitKind};
use crate::metrics::{HttpTransport, Operation, PerLabel, RequestCounter};
use crate::model::{ErrorCode, Game, Ip, Protocol, Refusal};
use crate::net::http::body::{self, RequestBody};
use crate::net::http::reply::{self, Reply};
use crate::net::http::server::Handler;
use crate::net::http::{Peer, PeerOrigin, authority, health};
use crate::net::tls::CertificateResolver;
use crate::net::{PING_HOST_HEADER, PING_PORT_HEADER};
use crate::protocols::http::{HttpAdapter, HttpAnswer, HttpRequest};
use crate::tracker::Tracker;

/// The request handler of the public HTTP, HTTPS and HTTP/3 listeners.
pub(crate) struct PublicApi {
    tracker: Arc<Tracker>,
    adapters: Vec<(Protocol, Box<dyn HttpAdapter>)>,
    counters: PerLabel<HttpTransport, PerLabel<Operation, Option<RequestCounter>>>,
    /// The UDP port on which this front end receives pings. Replies to registrations and joins give it in the
    /// `Muster-Ping-Port` header.
    ping_port: Option<u16>,
    /// The value of the `Muster-Ping-Host` header, if the settings name a host.
    ping_host: Option<HeaderValue>,
    has_http3: bool,
    /// The certificate, if Muster orders it by itself.
    ordered: Option<Arc<CertificateResolver>>,
}

impl<B: RequestBody> Handler<B> for PublicApi {
    async fn handle(&self, peer: &Peer, request: Request<B>) -> Reply {
        let started = Instant::now();
        let metrics = self.tracker.metrics();
        let (head, body) = request.into_parts();
        let route = route_table::find(&head.method, &head.uri, || self.protocol_route(&head.uri));
        let operation = route.operation();
        let counter = match &route {
            Route::Gated(GatedRoute::Protocol(_, route)) => Some(route.counter),
            _ => self.counters[peer.transport][operation].as_ref(),
        };
        let is_read =
            matches!(&route, Route::Gated(route) if route.limit_kind() == RateLimitKind::Lists);
        let explain = explainer(&route);

        let mut body = pin!(body);
        let result = self.answer(route, peer, &head, body.as_mut()).await;
        let refusal = result.as_ref().err().map(|refusal| refusal.code);
        let is_fully_read =
            body.is_end_stream() || Box::pin(body::discard(&head, body, refusal)).await;
        let mut reply =
            result.unwrap_or_else(|it| explain(reply::problem(&it), &it, &head, &self.tracker));
        // Send `Connection: close` if the request was refused by a connection limit, so that the connection
        // does not stay open and idle. Also send it if the body was not fully read. The connection will close
        // anyway in that case, and a proxy that is not told would send another client's request on it.
        let is_stream = matches!(operation, Operation::Events | Operation::AwaitJoins);
        if (!is_fully_read
            || peer.is_over_host_limit
            || (is_stream && refusal == Some(ErrorCode::Full)))
            && head.version == Version::HTTP_11
        {
            reply = reply::with(reply, [(CONNECTION, "close")]);
        }
        if let Some(offer) = http3_offer(peer, &head).filter(|_| self.has_http3) {
            reply.headers_mut().insert(ALT_SVC, offer);
        }
        let has_datagram = matches!(operation, Operation::Register | Operation::Join);
        if let Some(port) = self.ping_port.filter(|_| has_datagram) {
            reply.headers_mut().insert(PING_PORT_HEADER, port.into());
            reply.headers_mut().extend(self.ping_host.clone().map(|host| (PING_HOST_HEADER, host)));
        }
        if is_read {
            let cors = [
                (ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
                (ACCESS_CONTROL_EXPOSE_HEADERS, "ETag, Retry-After"),
            ];
            reply = reply::with(reply, cors);
        }

        // Log the operation and not the path, because a path may contain a secret key.
        tracing::debug!(?operation, status = reply.status().as_u16(), "request");
        counter.inspect(|counter| counter.count(refusal));
        metrics.sent_bytes[peer.transport.into()].inc_by(reply.body().size_hint().lower());
        metrics.request_duration[peer.transport].observe(started.elapsed().as_secs_f64());
        reply
    }
}

impl PublicApi {
    pub(crate) fn new(
        tracker: Arc<Tracker>,
        adapters: Vec<(Protocol, Box<dyn HttpAdapter>)>,
        ping_port: Option<u16>,
        has_http3: bool,
        ordered: Option<Arc<CertificateResolver>>,
    ) -> Self {
        let counters = PerLabel::from_fn(|transport: HttpTransport| {
            PerLabel::from_fn(|operation: Operation| {
                let counter = || tracker.metrics().request_counter(transport.into(), operation);
                (!operation.needs_datagram()).then(counter)
            })
        });
        // Build the OpenAPI document now. It takes a few milliseconds, which would otherwise delay a request.
        LazyLock::force(&route_table::OPENAPI);
        let ping_host = tracker.gate().policy().settings.listen.public_ping_host.clone();
        let ping_host = ping_host.and_then(|host| host.try_into().ok());
        Self { tracker, adapters, counters, ping_port, ping_host, has_http3, ordered }
    }

    pub(crate) fn tracker(&self) -> &Arc<Tracker> {
        &self.tracker
    }

    /// Returns the route if the URI belongs to an enabled game-specific protocol, such as Luanti's.
    fn protocol_route(&self, uri: &Uri) -> Option<GatedRoute<'_>> {
        let policy = self.tracker.gate().policy();
        let mut enabled = self.adapters.iter().filter(|(protocol, _)| policy.is_enabled(*protocol));
        enabled.find_map(|(_, adapter)| Some(GatedRoute::Protocol(&**adapter, adapter.route(uri)?)))
    }

    async fn answer(
        &self,
        route: Route<'_>,
        peer: &Peer,
        head: &Parts,
        body: impl RequestBody,
    ) -> Result<Reply, Refusal> {
        let tracker = &self.tracker;
        let route = match route {
            Route::Alive => return Ok(health::alive()),
            Route::Ready => return health::ready(&head.uri, |store| tracker.readiness(store)),
            Route::Challenge { token } => {
                return ordered_certificate::answer(self.ordered.as_deref(), token);
            }
            Route::Gated(route) => route,
        };
        let client = tracker.gate().policy().proxies.client(peer, &head.headers)?;
        let is_write = route.limit_kind() == RateLimitKind::Writes;
        let (game, port) = match route {
            GatedRoute::Write { game, port, .. } | GatedRoute::AwaitJoins { game, port } => {
                (game, port)
            }
            _ => ("", ""),
        };
        self.serve(route, client, peer, head, body).await.inspect_err(|refusal| {
            if is_write {
                tracker.registry().note_refusal(
                    client,
                    port.parse().ok(),
                    game.parse().ok(),
                    refusal,
                );
            }
        })
    }

    async fn serve(
        &self,
        route: GatedRoute<'_>,
        client: Ip,
        peer: &Peer,
        head: &Parts,
        body: impl RequestBody,
    ) -> Result<Reply, Refusal> {
        let tracker = &self.tracker;
        self.admit(client, peer, head, route.limit_kind())?;
        if let (
            Some(certificate),
            GatedRoute::Read(ReadRoute::Page(_)) | GatedRoute::SubmissionPage { .. },
        ) = (&self.ordered, &route)
            && let Some(url) = ordered_certificate::secure_url(
                certificate,
                &tracker.gate().policy().settings,
                peer,
                head,
            )
        {
            return reply::redirect(StatusCode::TEMPORARY_REDIRECT, &url);
        }
        let player = Player { tracker, ip: client };
        let writing_server = |game, port| {
            servers::WritingServer::new(tracker, client, parse_game(game)?, port, &head.headers)
        };
        match route {
            GatedRoute::Write { verb, game, port } => {
                let sender = writing_server(game, port)?;
                let body = self.read(peer, body).await?;
                sender.write(verb, tracker, &head.headers, body).await
            }
            GatedRoute::Join { game } => {
                let (game, body) = (parse_game(game)?, self.read(peer, body).await?);
                Box::pin(joins::ask(&player, game, &body)).await
            }
            GatedRoute::AwaitJoins { game, port } => {
                let sender = writing_server(game, port)?;
                Box::pin(joins::wait(tracker, sender.into_target(), peer, head.uri.query())).await
            }
            GatedRoute::Reserve { game } => {
                let (game, body) = (parse_game(game)?, self.read(peer, body).await?);
                Box::pin(reservations::reserve(&player, game, head.uri.query(), &body)).await
            }
            GatedRoute::Release { game, reservation } => {
                Box::pin(reservations::release(&player, parse_game(game)?, reservation)).await
            }
            GatedRoute::Submit { game, code: None } => {
                let (game, body) = (parse_game(game)?, self.read(peer, body).await?);
                Box::pin(submissions::submit(&player, game, &body)).await
            }
            GatedRoute::Submit { game, code: Some(code) } => {
                Box::pin(submissions::verify(&player, parse_game(game)?, code)).await
            }
            GatedRoute::SubmissionPage { game, code } => {
                let posted = if head.method == http::Method::POST {
                    Some(self.read(peer, body).await?)
                } else {
                    None
                };
                Box::pin(browser::submission(&player, game, code, posted.as_deref())).await
            }
            GatedRoute::Read(ReadRoute::Servers { game }) => {
                lists::servers(&player, parse_game(game)?, head).await
            }
            GatedRoute::Read(ReadRoute::Games) => lists::games(&player, head).await,
            GatedRoute::Read(ReadRoute::Facets { game }) => {
                lists::facets(&player, parse_game(game)?, head).await
            }
            GatedRoute::Read(ReadRoute::Page(page)) => {
                Box::pin(browser::page(&player, page, peer, head)).await
            }
            GatedRoute::Read(ReadRoute::Events { game }) => {
                Box::pin(events::stream(tracker, parse_game(game)?, client, peer, head)).await
            }
            GatedRoute::Read(ReadRoute::LookUp { game, server }) => {
                Box::pin(look_up::server(&player, parse_game(game)?, server)).await
            }
            GatedRoute::Read(ReadRoute::GameHistory { game }) => {
                Box::pin(history::of_game(&player, parse_game(game)?, head)).await
            }
            GatedRoute::Read(ReadRoute::ServerHistory { game, server }) => {
                Box::pin(history::of_server(&player, parse_game(game)?, server, head)).await
            }
            GatedRoute::Read(ReadRoute::Badge { game, server }) => {
                Box::pin(browser::badge(&player, game, server)).await
            }
            GatedRoute::Read(ReadRoute::Me) => Ok(look_up::me(tracker, client)),
            GatedRoute::Read(ReadRoute::Asset { name }) => browser::asset(name, &tracker.site()),
            GatedRoute::Read(ReadRoute::OpenApi) => {
                Ok(reply::bytes(StatusCode::OK, reply::JSON, route_table::OPENAPI.clone()))
            }
            GatedRoute::Protocol(adapter, route) => {
                let body = if route.has_body { self.read(peer, body).await? } else { Bytes::new() };
                match adapter.answer(HttpRequest { client, head, body }).await? {
                    HttpAnswer::Reply(reply) => Ok(reply),
                    HttpAnswer::List(query) => {
                        lists::send(&player, ListRequest::Servers(*query), &head.headers).await
                    }
                }
            }
            GatedRoute::Preflight => Ok(preflight()),
            GatedRoute::Refused(refusal) => Err(refusal),
        }
    }

    async fn read(&self, peer: &Peer, body: impl RequestBody) -> Result<Bytes, Refusal> {
        let body = body::read(body, servers::BODY).await?;
        self.tracker.metrics().received_bytes[peer.transport.into()].inc_by(body.len() as u64);
        Ok(body)
    }

    fn admit(
        &self,
        client: Ip,
        peer: &Peer,
        head: &Parts,
        limit_kind: RateLimitKind,
    ) -> Result<(), Refusal> {
        let gate = self.tracker.gate();
        if peer.is_over_host_limit {
            return Err(gate.too_many_connections());
        }
        gate.admit(client, limit_kind)?;
        if limit_kind == RateLimitKind::Writes
            && gate.policy().settings.tls.required
            && !gate::used_tls(peer, &head.headers)
        {
            return Err(Refusal::new(
                ErrorCode::TlsRequired,
                "this tracker takes writes only over HTTPS or HTTP/3",
            ));
        }
        Ok(())
    }
}

/// Returns the function that converts a JSON error reply into the format that this route's clients expect: an
/// HTML page for browsers, plain text for some game protocols, and otherwise the JSON unchanged.
fn explainer(route: &Route<'_>) -> fn(Reply, &Refusal, &Parts, &Tracker) -> Reply {
    match route {
        Route::Gated(
            GatedRoute::Read(ReadRoute::Page(_))
            | GatedRoute::SubmissionPage { .. }
            | GatedRoute::Refused(_),
        ) => browser::explain,
        Route::Gated(GatedRoute::Protocol(adapter, _)) if adapter.refuses_in_text() => {
            |problem, refusal, _, _| reply::as_line(problem, refusal)
        }
        _ => |problem, _, _, _| problem,
    }
}

/// Returns the `Alt-Svc` value that advertises HTTP/3 to an HTTPS client.
///
/// HTTP/3 uses the same port number as HTTPS. The header gives the port that the client connected to, not the
/// one that we listen on, because a load balancer may map one to the other. Nothing is advertised through a
/// trusted proxy, because a proxy that terminates the connection does not forward QUIC.
fn http3_offer(peer: &Peer, head: &Parts) -> Option<HeaderValue> {
    if peer.transport != HttpTransport::Https || !matches!(peer.origin, PeerOrigin::Direct(_)) {
        return None;
    }
    format!("h3=\":{}\"", authority(head)?.port_u16().unwrap_or(443)).try_into().ok()
}

fn parse_game(name: &str) -> Result<Game, Refusal> {
    name.parse().map_err(Refusal::invalid)
}

fn preflight() -> Reply {
    let headers = [
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD"),
        (ACCESS_CONTROL_ALLOW_HEADERS, "*"),
        (ACCESS_CONTROL_MAX_AGE, "86400"),
    ];
    reply::with(reply::empty(StatusCode::NO_CONTENT), headers)
}
