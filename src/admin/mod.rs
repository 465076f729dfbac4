//! The admin listener: the admin API, its console, and `/metrics`.

mod addresses;
mod audit;
mod auth;
mod backup;
mod bans;
pub(crate) mod blocklist_file;
mod blocklists;
mod call;
mod console;
mod paging;
mod route;
mod rules;
mod scrape;
mod servers;
mod stats;

use std::sync::Arc;

use http::{Method, Request};

use self::auth::Auth;
pub(crate) use self::auth::{generated_token, token_path};
use self::call::Call;
use self::route::{PREFIX, Route};
use crate::config::Role::{Admin as Everything, Moderator, Viewer};
use crate::frontend::http::body::{self, RequestBody};
use crate::frontend::http::reply::{self, Reply};
use crate::frontend::http::{Handler, Peer, health};
use crate::model::{Refusal, Secret};
use crate::tracker::Tracker;

fn routes() -> Vec<Route> {
    let [get, post, put, delete] = [Method::GET, Method::POST, Method::PUT, Method::DELETE]
        .map(|method| move || method.clone());
    vec![
        Route::new(
            get(),
            "/stats",
            Viewer,
            "Live counts, the front ends and the store",
            stats::get,
        ),
        Route::new(get(), "/servers", Viewer, "Search the servers of every game", servers::search),
        Route::new(get(), "/subnets", Viewer, "Rank subnets by their servers", servers::subnets),
        Route::new(
            delete(),
            "/games/{game}/servers/{ip}/{port}",
            Moderator,
            "Unlist one server",
            servers::unlist,
        ),
        Route::new(
            get(),
            "/addresses/{ip}",
            Viewer,
            "Explain why a host is or is not listed",
            addresses::explain,
        ),
        Route::new(get(), "/bans", Viewer, "List the bans in force, the newest first", bans::list),
        Route::new(post(), "/bans", Moderator, "Ban an IP, a network or one server", bans::add),
        Route::new(delete(), "/bans/{id}", Moderator, "Lift a ban", bans::lift),
        Route::new(get(), "/rules", Viewer, "List the word rules", rules::list),
        Route::new(post(), "/rules", Moderator, "Refuse a word", rules::add),
        Route::new(delete(), "/rules/{id}", Moderator, "Remove a word rule", rules::remove),
        Route::new(get(), "/blocklists", Viewer, "List the block lists", blocklists::list),
        Route::new(
            get(),
            "/blocklists/{name}",
            Viewer,
            "Get a block list, one network a line",
            blocklists::get,
        ),
        Route::new(
            put(),
            "/blocklists/{name}",
            Everything,
            "Replace a block list with a file",
            blocklists::replace,
        ),
        Route::new(
            delete(),
            "/blocklists/{name}",
            Everything,
            "Remove a block list",
            blocklists::remove,
        ),
        Route::new(
            put(),
            "/pause",
            Everything,
            "Refuse new servers, or take them again",
            servers::pause,
        ),
        Route::new(get(), "/audit", Viewer, "List who did what, the newest first", audit::list),
        Route::new(get(), "/export", Viewer, "Get everything that admins entered", backup::export),
        Route::new(post(), "/import", Everything, "Add everything in an export", backup::import),
    ]
}

pub(crate) struct Admin {
    tracker: Arc<Tracker>,
    auth: Auth,
    routes: Vec<Route>,
}

impl Admin {
    /// `generated` is good while the settings name no token.
    pub(crate) fn new(tracker: Arc<Tracker>, generated: Option<Secret>) -> Self {
        Self { tracker, auth: Auth::new(generated), routes: routes() }
    }

    async fn api(&self, peer: &Peer, request: Request<impl RequestBody>) -> Result<Reply, Refusal> {
        let (head, body) = request.into_parts();
        let token = self.auth.authenticate(&self.tracker.gate, peer, &head.headers).await?;
        let (route, arguments) =
            route::find(&self.routes, &head.method, &head.uri.path()[PREFIX.len()..])?;
        auth::authorize(&token, route.role)?;
        peer.patience.renew(
            body.size_hint().upper().unwrap_or(u64::MAX).min((route.body_limit.kib as u64) << 10),
        );
        let body = body::read(body, route.body_limit).await?;
        let call = Call::begin(self.tracker.clone(), token, arguments).await;
        // On a task of its own, so that a caller who hangs up cannot leave a change half made.
        let answer =
            self.tracker.work.spawn(route.answer(call, head.uri.query().unwrap_or_default(), body));
        answer.await.unwrap_or_else(|_| Err(Refusal::store_unavailable()))
    }
}

impl Handler for Admin {
    async fn handle(&self, peer: &Peer, request: Request<impl RequestBody>) -> Reply {
        let reply = match request.uri().path() {
            "/metrics" => scrape::metrics(&self.tracker),
            "/healthz" => health::alive(),
            "/readyz" => health::ready(&self.tracker),
            "/openapi.json" => reply::json(http::StatusCode::OK, &route::openapi(&self.routes)),
            path if path.starts_with(PREFIX) => {
                self.api(peer, request).await.unwrap_or_else(|refusal| reply::problem(&refusal))
            }
            path => console::asset(path).unwrap_or_else(|| reply::problem(&reply::not_found())),
        };
        reply::with(reply::locked_down(reply), [(http::header::CACHE_CONTROL, "no-store")])
    }
}
