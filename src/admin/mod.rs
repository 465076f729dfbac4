//! The admin listener, which serves the admin API, the web console, `/metrics` and the health checks. Its
//! requests bypass the gate's rate limits and bans, so that a flood or a ban cannot lock the operator out.
//!
//! `auth` checks a request's token, `routes` picks the handler, and `authorized` checks the token's role. The
//! handlers are in `addresses`, `audit`, `backup`, `bans`, `blocklists`, `groups`, `history`, `rules`, `servers` and
//! `stats`, and they share `hits`, `listed_server`, `paging`, `parameters`, `removal_reply` and
//! `server_search`. `poll_after` adds a polling interval to their replies. `scrape` serves `/metrics`, and
//! `console` serves the web console's files.

mod addresses;
mod audit;
mod auth;
mod authorized;
mod backup;
mod bans;
mod blocklists;
mod console;
mod diagnosis;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod groups;
mod history;
mod hits;
mod listed_server;
mod paging;
mod parameters;
mod poll_after;
mod removal_reply;
mod routes;
mod rules;
mod scrape;
mod server_search;
mod servers;
mod stats;
mod watched;

use std::sync::Arc;

use bytes::Bytes;
use http::header::CACHE_CONTROL;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use self::auth::Authenticator;
pub(crate) use self::auth::{generated_token, token_path};
use self::authorized::ChangeId;
pub(crate) use self::diagnosis::Diagnosis;
use self::routes::{AdminRouter, PREFIX};
use crate::metrics::{CloseReason, HttpTransport};
use crate::model::{Refusal, Secret};
use crate::net::http::reply::{self, JSON, Reply};
use crate::net::http::server::{Handler, HttpServer};
use crate::net::http::{Peer, PeerOrigin, health};
use crate::tracker::Tracker;

const CHANGE_HEADER: &str = "muster-change";

pub(crate) struct AdminListener {
    tracker: Arc<Tracker>,
    auth: Authenticator,
    routes: AdminRouter,
    /// The admin API's OpenAPI document, which is served at `/openapi.json`.
    document: Bytes,
}

impl AdminListener {
    /// `generated` is the admin token from the data directory. It is accepted only while the settings define
    /// no tokens.
    pub(crate) fn new(tracker: Arc<Tracker>, generated: Option<Secret>) -> Self {
        let (routes, document) = AdminRouter::with_document();
        Self { tracker, auth: Authenticator::new(generated), routes, document }
    }

    /// Accepts connections until the tracker stops.
    pub(crate) async fn serve(self, socket: std::net::TcpListener) -> anyhow::Result<()> {
        let socket = TcpListener::from_std(socket)?;
        let tracker = self.tracker.clone();
        let server = Arc::new(HttpServer::new(self.into(), tracker.stopping().clone()));
        let permits = Arc::new(Semaphore::new(tracker.machine().files.admin_connections));
        while let Some((stream, ip)) = server.accept(&socket).await {
            let (server, owner) = (server.clone(), tracker.clone());
            let permit = permits.clone().try_acquire_owned();
            tracker.work().spawn(async move {
                let ending = match &permit {
                    Ok(_) => {
                        server
                            .http1(
                                stream,
                                owner.gate().peer(HttpTransport::Http, PeerOrigin::Direct(ip)),
                            )
                            .await
                    }
                    Err(_) => Err(CloseReason::Full),
                };
                if let Err(reason) = ending {
                    owner.metrics().connections_shed[reason].inc();
                }
            });
        }
        Ok(())
    }

    /// Serves `/metrics`. Encoding all the series takes a few milliseconds, so it runs on a blocking thread.
    async fn metrics(&self) -> Result<Reply, Refusal> {
        let tracker = self.tracker.clone();
        tokio::task::spawn_blocking(move || scrape::metrics(&tracker)).await?
    }

    async fn api(&self, peer: &Peer, mut request: Request<Incoming>) -> Result<Reply, Refusal> {
        let token = self.auth.authenticate(self.tracker.gate(), peer, request.headers()).await?;
        let change = ChangeId::default();
        request.extensions_mut().insert((self.tracker.clone(), token, change.clone()));
        // Each request runs on its own blocking thread. Its handler can then search millions of servers
        // without delaying other connections. The handler also runs to the end if the caller disconnects, so
        // a change is never left half done.
        let (routes, runtime) = (self.routes.clone(), Handle::current());
        let answer = move || poll_after::timed(|| runtime.block_on(routes.answer(request)));
        let answering = self.tracker.work().spawn_blocking(answer);
        let mut reply = peer.idle_deadline.postpone_during(answering).await??;
        if let Some(id) = change.get() {
            reply
                .headers_mut()
                .insert(CHANGE_HEADER, id.as_str().try_into().map_err(Refusal::internal)?);
        }
        Ok(reply)
    }
}

impl Handler<Incoming> for AdminListener {
    async fn handle(&self, peer: &Peer, request: Request<Incoming>) -> Reply {
        let result = match request.uri().path() {
            "/metrics" => self.metrics().await,
            "/healthz" => Ok(health::alive()),
            "/readyz" => health::ready(request.uri(), |store| self.tracker.readiness(store)),
            "/openapi.json" => Ok(reply::bytes(StatusCode::OK, JSON, self.document.clone())),
            path if path.starts_with(PREFIX) => self.api(peer, request).await,
            path => console::asset(path)
                .or_else(|| console::not_found_page(request.headers()))
                .ok_or_else(reply::not_found),
        };
        let reply = result.unwrap_or_else(|refusal| reply::problem(&refusal));
        reply::with(reply::with_security_headers(reply), [(CACHE_CONTROL, "no-store")])
    }
}
