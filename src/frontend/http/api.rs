//! The public routes: admits each request, answers it, and counts it once.

use std::sync::Arc;
use std::time::Instant;

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
};
use http::request::Parts;
use http::{Request, StatusCode};
use hyper::body::Body as _;

use super::body::{self, RequestBody};
use super::reply::{self, Reply};
use super::routes::{Call, Gated, Resource, Verb};
use super::{Handler, Peer, browser, document, events, health, lists, servers, skullrush};
use crate::client::PING_PORT_HEADER;
use crate::gate::Allowance;
use crate::model::{Code, Game, Ip, Protocol, Refusal};
use crate::tracker::Tracker;

pub(crate) struct Api {
    pub tracker: Arc<Tracker>,
    /// Where this front end takes pings, which a registration is told.
    pub ping_port: Option<u16>,
}

impl Handler for Api {
    async fn handle(&self, peer: &Peer, request: Request<impl RequestBody>) -> Reply {
        let started = Instant::now();
        let metrics = &self.tracker.metrics;
        let (head, body) = request.into_parts();
        let call = Call::parse(
            &head.method,
            &head.uri,
            self.tracker.gate.policy().speaks(Protocol::Skullrush),
        );
        let operation = call.operation(peer.transport);
        let is_read = matches!(&call, Call::Gated(call) if call.allowance() == Allowance::Lists);
        let is_registration =
            matches!(call, Call::Gated(Gated::Write { verb: Verb::Register, .. }));

        let result = self.answer(call, peer, &head, body).await;
        let refusal = result.as_ref().err().map(|refusal| refusal.code);
        let mut reply = result.unwrap_or_else(|refusal| reply::problem(&refusal));
        if let Some(port) = self.ping_port.filter(|_| is_registration) {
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
        metrics.count(operation, refusal);
        metrics.sent_bytes[peer.transport.into()].inc_by(reply.body().size_hint().lower());
        metrics.request_duration[peer.transport].observe(started.elapsed().as_secs_f64());
        reply
    }
}

impl Api {
    async fn answer(
        &self,
        call: Call<'_>,
        peer: &Peer,
        head: &Parts,
        body: impl RequestBody,
    ) -> Result<Reply, Refusal> {
        let tracker = &self.tracker;
        let call = match call {
            Call::Alive => return Ok(health::alive()),
            Call::Ready => return Ok(health::ready(tracker)),
            Call::Gated(call) => call,
        };
        let client = peer.client(&head.headers, &tracker.gate.policy().proxies)?;
        let is_write = call.allowance() == Allowance::Writes;
        self.serve(call, client, peer, head, body).await.inspect_err(|refusal| {
            if is_write {
                tracker.gate.refusals.note(client, refusal, tracker.mirror.clock.now());
            }
        })
    }

    async fn serve(
        &self,
        call: Gated<'_>,
        client: Ip,
        peer: &Peer,
        head: &Parts,
        body: impl RequestBody,
    ) -> Result<Reply, Refusal> {
        let tracker = &self.tracker;
        self.admit(client, peer, head, call.allowance())?;
        match call {
            Gated::Write { verb, game, port } => {
                let write =
                    servers::Write::new(verb, client, parse_game(game)?, port, &head.headers)?;
                let body = body::read(body, body::SMALL).await?;
                tracker.metrics.received_bytes[peer.transport.into()].inc_by(body.len() as u64);
                write.apply(tracker, &body).await
            }
            Gated::Read(Resource::Servers { game }) => {
                lists::servers(tracker, parse_game(game)?, head).await
            }
            Gated::Read(Resource::Games) => lists::games(tracker, head).await,
            Gated::Read(Resource::HomePage) => Box::pin(browser::home(tracker, peer, head)).await,
            Gated::Read(Resource::Events { game }) => {
                Box::pin(events::stream(tracker, parse_game(game)?, client, peer, head)).await
            }
            Gated::Read(Resource::Asset { name }) => browser::asset(name),
            Gated::Read(Resource::OpenApi) => {
                Ok(reply::bytes(StatusCode::OK, reply::JSON, document::OPENAPI.clone()))
            }
            Gated::Read(Resource::GamePage { game }) => {
                Box::pin(browser::game(tracker, parse_game(game)?, head)).await
            }
            Gated::Skullrush(call) => {
                Box::pin(skullrush::answer(tracker, call, client, head)).await
            }
            Gated::Preflight => Ok(preflight()),
            Gated::Refused(refusal) => Err(refusal),
        }
    }

    fn admit(
        &self,
        client: Ip,
        peer: &Peer,
        head: &Parts,
        allowance: Allowance,
    ) -> Result<(), Refusal> {
        let gate = &self.tracker.gate;
        gate.admit(client, allowance)?;
        if allowance == Allowance::Writes
            && gate.policy().settings.tls.required
            && !peer.used_tls(&head.headers)
        {
            return Err(Refusal::new(
                Code::TlsRequired,
                "this tracker takes writes only over HTTPS or HTTP/3",
            ));
        }
        Ok(())
    }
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
