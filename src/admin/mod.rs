//! The admin listener: the admin API, its console, and `/metrics`.
//!
//! It is outside the gate, so that no flood and no ban can lock the operator out.

mod addresses;
mod audit;
mod auth;
mod authorized;
mod backup;
mod bans;
mod blocklists;
mod console;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod hits;
mod listed;
mod pace;
mod paging;
mod parameters;
mod routes;
mod rules;
mod scrape;
mod servers;
mod stats;

use std::sync::Arc;

use bytes::Bytes;
use http::header::CACHE_CONTROL;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use self::auth::Auth;
pub(crate) use self::auth::{generated_token, token_path};
use self::routes::{PREFIX, Routes};
use crate::metrics::{Shed, Transport};
use crate::model::{Refusal, Secret};
use crate::net::http::reply::{self, JSON, Reply};
use crate::net::http::server::{Handler, Server};
use crate::net::http::{Origin, Peer, health};
use crate::tracker::Tracker;

const MAX_CONNECTIONS: usize = 256;

pub(crate) struct Admin {
    tracker: Arc<Tracker>,
    auth: Auth,
    routes: Routes,
    document: Bytes,
}

impl Admin {
    /// `generated` is good while the settings name no token.
    pub(crate) fn new(tracker: Arc<Tracker>, generated: Option<Secret>) -> Self {
        let (routes, document) = Routes::with_document();
        Self { tracker, auth: Auth::new(generated), routes, document }
    }

    /// Accepts connections until the tracker stops.
    pub(crate) async fn serve(self, socket: std::net::TcpListener) -> anyhow::Result<()> {
        let socket = TcpListener::from_std(socket)?;
        let tracker = self.tracker.clone();
        let server = Arc::new(Server::new(self.into(), tracker.stopping().clone()));
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Some((stream, ip)) = server.accept(&socket).await {
            let (server, owner) = (server.clone(), tracker.clone());
            let permit = permits.clone().try_acquire_owned();
            tracker.work().spawn(async move {
                let ending = match &permit {
                    Ok(_) => {
                        server
                            .http1(stream, owner.gate().peer(Transport::Http, Origin::Direct(ip)))
                            .await
                    }
                    Err(_) => Err(Shed::Full),
                };
                if let Err(reason) = ending {
                    owner.metrics().connections_shed[reason].inc();
                }
            });
        }
        Ok(())
    }

    async fn api(&self, peer: &Peer, mut request: Request<Incoming>) -> Result<Reply, Refusal> {
        let token = self.auth.authenticate(self.tracker.gate(), peer, request.headers()).await?;
        request.extensions_mut().insert((self.tracker.clone(), token));
        request.extensions_mut().insert(peer.idle_deadline.clone());
        // Each request gets a thread. Its handler may then search millions of servers without
        // holding up connections, and a caller who hangs up cannot leave a change half made.
        let (routes, runtime) = (self.routes.clone(), Handle::current());
        let answer = move || pace::timed(|| runtime.block_on(routes.answer(request)));
        self.tracker.work().spawn_blocking(answer).await?
    }
}

impl Handler<Incoming> for Admin {
    async fn handle(&self, peer: &Peer, request: Request<Incoming>) -> Reply {
        let result = match request.uri().path() {
            "/metrics" => scrape::metrics(&self.tracker),
            "/healthz" => Ok(health::alive()),
            "/readyz" => health::ready(request.uri(), |store| self.tracker.readiness(store)),
            "/openapi.json" => Ok(reply::bytes(StatusCode::OK, JSON, self.document.clone())),
            path if path.starts_with(PREFIX) => self.api(peer, request).await,
            path => console::asset(path).ok_or_else(reply::not_found),
        };
        let reply = result.unwrap_or_else(|refusal| reply::problem(&refusal));
        reply::with(reply::locked_down(reply), [(CACHE_CONTROL, "no-store")])
    }
}
