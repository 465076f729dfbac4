//! The public routes: admits each request, answers it, and counts it once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ALT_SVC,
};
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode, Uri, Version};
use hyper::body::Body as _;

use super::player::Player;
use super::routes::{Gated, Resource, Route};
use super::{browser, document, events, joins, lists, look_up, servers};
use crate::directory::Document;
use crate::gate::{self, Allowance};
use crate::metrics::{By, Operation, RequestCounter, Transport};
use crate::model::{Code, Game, Ip, Protocol, Refusal};
use crate::net::PING_PORT_HEADER;
use crate::net::http::body::{self, RequestBody};
use crate::net::http::reply::{self, Reply};
use crate::net::http::server::Handler;
use crate::net::http::{Origin, Peer, authority, health};
use crate::protocols::http::{HttpAdapter, HttpAnswer, HttpRequest};
use crate::tracker::Tracker;

pub(crate) struct Api {
    tracker: Arc<Tracker>,
    adapters: Vec<(Protocol, Box<dyn HttpAdapter>)>,
    counters: By<Transport, By<Operation, Option<RequestCounter>>>,
    /// Where this front end takes pings, which a registration and a join are told.
    ping_port: Option<u16>,
    has_http3: bool,
}

impl<B: RequestBody> Handler<B> for Api {
    async fn handle(&self, peer: &Peer, request: Request<B>) -> Reply {
        let started = Instant::now();
        let metrics = self.tracker.metrics();
        let (head, body) = request.into_parts();
        let route = Route::parse(&head.method, &head.uri, || self.protocol_route(&head.uri));
        let operation = route.operation();
        let counter = match &route {
            Route::Gated(Gated::Protocol(_, route)) => Some(route.counter),
            _ => self.counters[peer.transport][operation].as_ref(),
        };
        let is_read =
            matches!(&route, Route::Gated(route) if route.allowance() == Allowance::Lists);
        let explain = explainer(&route);

        let mut body = pin!(body);
        let result = self.answer(route, peer, &head, body.as_mut()).await;
        if head.version == Version::HTTP_2 && !body.is_end_stream() {
            Box::pin(body::discard(body)).await;
        }
        let refusal = result.as_ref().err().map(|refusal| refusal.code);
        let mut reply = result.unwrap_or_else(|it| explain(reply::problem(&it), &it, &head));
        if let Some(offer) = http3_offer(peer, &head).filter(|_| self.has_http3) {
            reply.headers_mut().insert(ALT_SVC, offer);
        }
        let has_datagram = matches!(operation, Operation::Register | Operation::Join);
        if let Some(port) = self.ping_port.filter(|_| has_datagram) {
            reply.headers_mut().insert(PING_PORT_HEADER, port.into());
        }
        if is_read {
            let cors = [
                (ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
                (ACCESS_CONTROL_EXPOSE_HEADERS, "ETag, Retry-After"),
            ];
            reply = reply::with(reply, cors);
        }

        // The labels only: a path may hold a key.
        tracing::debug!(?operation, status = reply.status().as_u16(), "request");
        counter.inspect(|counter| counter.count(refusal));
        metrics.sent_bytes[peer.transport.into()].inc_by(reply.body().size_hint().lower());
        metrics.request_duration[peer.transport].observe(started.elapsed().as_secs_f64());
        reply
    }
}

impl Api {
    pub(crate) fn new(
        tracker: Arc<Tracker>,
        adapters: Vec<(Protocol, Box<dyn HttpAdapter>)>,
        ping_port: Option<u16>,
        has_http3: bool,
    ) -> Self {
        let counters = By::from_fn(|transport: Transport| {
            By::from_fn(|operation: Operation| {
                let counter = || tracker.metrics().request_counter(transport.into(), operation);
                (!operation.needs_datagram()).then(counter)
            })
        });
        Self { tracker, adapters, counters, ping_port, has_http3 }
    }

    pub(crate) fn tracker(&self) -> &Arc<Tracker> {
        &self.tracker
    }

    fn protocol_route(&self, uri: &Uri) -> Option<Gated<'_>> {
        let policy = self.tracker.gate().policy();
        let mut spoken = self.adapters.iter().filter(|(protocol, _)| policy.speaks(*protocol));
        spoken.find_map(|(_, adapter)| Some(Gated::Protocol(&**adapter, adapter.route(uri)?)))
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
            Route::Gated(route) => route,
        };
        let client = tracker.gate().policy().proxies.client(peer, &head.headers)?;
        let is_write = route.allowance() == Allowance::Writes;
        let (game, port) = match route {
            Gated::Write { game, port, .. } | Gated::AwaitJoins { game, port } => (game, port),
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
        route: Gated<'_>,
        client: Ip,
        peer: &Peer,
        head: &Parts,
        body: impl RequestBody,
    ) -> Result<Reply, Refusal> {
        let tracker = &self.tracker;
        self.admit(client, peer, head, route.allowance())?;
        let player = Player { tracker, ip: client };
        match route {
            Gated::Write { verb, game, port } => {
                let sender = servers::Sender::new(client, parse_game(game)?, port, &head.headers)?;
                let body = self.read(peer, body).await?;
                sender.write(verb, tracker, &head.headers, &body).await
            }
            Gated::Join { game } => {
                let (game, body) = (parse_game(game)?, self.read(peer, body).await?);
                Box::pin(joins::ask(&player, game, &body)).await
            }
            Gated::AwaitJoins { game, port } => {
                let sender = servers::Sender::new(client, parse_game(game)?, port, &head.headers)?;
                Box::pin(joins::wait(tracker, sender.into_target(), peer)).await
            }
            Gated::Read(Resource::Servers { game }) => {
                lists::servers(&player, parse_game(game)?, head).await
            }
            Gated::Read(Resource::Games) => lists::games(&player, head).await,
            Gated::Read(Resource::Facets { game }) => {
                lists::facets(&player, parse_game(game)?, head).await
            }
            Gated::Read(Resource::Page(page)) => {
                Box::pin(browser::page(&player, page, peer, head)).await
            }
            Gated::Read(Resource::Events { game }) => {
                Box::pin(events::stream(tracker, parse_game(game)?, client, peer, head)).await
            }
            Gated::Read(Resource::LookUp { game, server }) => {
                Box::pin(look_up::server(&player, parse_game(game)?, server)).await
            }
            Gated::Read(Resource::Me) => Ok(look_up::me(tracker, client)),
            Gated::Read(Resource::Asset { name }) => browser::asset(name),
            Gated::Read(Resource::OpenApi) => {
                Ok(reply::bytes(StatusCode::OK, reply::JSON, document::OPENAPI.clone()))
            }
            Gated::Protocol(adapter, route) => {
                let body = if route.has_body { self.read(peer, body).await? } else { Bytes::new() };
                match adapter.answer(HttpRequest { client, head, body }).await? {
                    HttpAnswer::Reply(reply) => Ok(reply),
                    HttpAnswer::List(query) => {
                        lists::send(&player, Document::Servers(query), &head.headers).await
                    }
                }
            }
            Gated::Preflight => Ok(preflight()),
            Gated::Refused(refusal) => Err(refusal),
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
        allowance: Allowance,
    ) -> Result<(), Refusal> {
        let gate = self.tracker.gate();
        gate.admit(client, allowance)?;
        if allowance == Allowance::Writes
            && gate.policy().settings.tls.required
            && !gate::used_tls(peer, &head.headers)
        {
            return Err(Refusal::new(
                Code::TlsRequired,
                "this tracker takes writes only over HTTPS or HTTP/3",
            ));
        }
        Ok(())
    }
}

/// What turns a refusal's JSON into the form that the route's callers can read.
fn explainer(route: &Route<'_>) -> fn(Reply, &Refusal, &Parts) -> Reply {
    match route {
        Route::Gated(Gated::Read(Resource::Page(_)) | Gated::Refused(_)) => browser::explain,
        Route::Gated(Gated::Protocol(adapter, _)) if adapter.refuses_in_text() => {
            |problem, refusal, _| reply::as_line(problem, refusal)
        }
        _ => |problem, _, _| problem,
    }
}

/// HTTP/3 shares the port of HTTPS, and the one that the client dialled is the one that it can reach:
/// a balancer may map it to another here. A proxy that ends the connection carries no QUIC.
fn http3_offer(peer: &Peer, head: &Parts) -> Option<HeaderValue> {
    if peer.transport != Transport::Https || !matches!(peer.origin, Origin::Direct(_)) {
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
