//! The routes of the admin API. Each handler's types say who may call it, and how it is parsed,
//! answered and documented.

use aide::axum::ApiRouter;
use aide::axum::routing::{delete_with, get_with, post_with, put_with};
use aide::transform::TransformOperation;
use axum::Router;
use bytes::Bytes;
use http::header::ALLOW;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use tower::ServiceExt;

use super::{addresses, audit, backup, bans, blocklists, rules, servers, stats};
use crate::model::Refusal;
use crate::net::http::openapi;
use crate::net::http::reply::{self, Reply};

pub(super) const PREFIX: &str = "/admin/v1";

#[rustfmt::skip]
fn table() -> ApiRouter {
    let table = [
        ("/stats", get_with(stats::get, about("Live counts, the front ends and the store"))),
        ("/servers", get_with(servers::search, about("Search the servers of every game"))),
        ("/subnets", get_with(servers::subnets, about("Rank subnets by their servers"))),
        ("/games/{game}/servers/{ip}/{port}", delete_with(servers::unlist, about("Unlist one server"))),
        ("/addresses/{ip}", get_with(addresses::explain, about("Explain why a host is or is not listed"))),
        ("/bans", get_with(bans::list, about("List the bans in force, the newest first"))),
        ("/bans", post_with(bans::add, about("Ban an IP, a network or one server"))),
        ("/bans/{id}", delete_with(bans::lift, about("Lift a ban"))),
        ("/rules", get_with(rules::list, about("List the word rules"))),
        ("/rules", post_with(rules::add, about("Refuse a word"))),
        ("/rules/{id}", delete_with(rules::remove, about("Remove a word rule"))),
        ("/blocklists", get_with(blocklists::list, about("List the block lists"))),
        ("/blocklists/{name}", get_with(blocklists::get, about("Get a block list, one network a line"))),
        ("/blocklists/{name}", put_with(blocklists::replace, about("Replace a block list with a file"))),
        ("/blocklists/{name}", delete_with(blocklists::remove, about("Remove a block list"))),
        ("/pause", put_with(servers::pause, about("Refuse new servers, or take them again"))),
        ("/audit", get_with(audit::list, about("List who did what, the newest first"))),
        ("/export", get_with(backup::export, about("Get everything that admins entered"))),
        ("/import", post_with(backup::import, about("Add everything in an export"))),
    ];
    let add = |router: ApiRouter, (path, route)| router.api_route(&[PREFIX, path].concat(), route);
    table.into_iter().fold(ApiRouter::new(), add)
}

fn about(summary: &str) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    move |operation| operation.summary(summary)
}

#[derive(Clone)]
pub(super) struct Routes(Router);

impl Routes {
    /// The routes, and their OpenAPI document.
    pub(super) fn with_document() -> (Self, Bytes) {
        let (router, document) = openapi::describe("Muster admin API", "An admin token.", table);
        (Self(router.fallback(async || reply::not_found())), document)
    }

    pub(super) async fn answer(self, mut request: Request<Incoming>) -> Result<Reply, Refusal> {
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        *request.uri_mut() =
            format!("{}?{query}", path.trim_end_matches('/')).parse().map_err(Refusal::invalid)?;
        // The server drops the body of a reply to HEAD, once it has taken its length.
        if request.method() == Method::HEAD {
            *request.method_mut() = Method::GET;
        }
        let Ok(response) = self.0.oneshot(request).await;
        let (head, body) = response.into_parts();
        if head.status == StatusCode::METHOD_NOT_ALLOWED {
            let allowed = head.headers.get(ALLOW).and_then(|methods| methods.to_str().ok());
            let allowed = allowed.unwrap_or_default().split(',').filter(|&method| method != "HEAD");
            return Err(reply::wrong_method(&allowed.collect::<Vec<_>>().join(", ")));
        }
        let body = body.collect().await.map_err(Refusal::internal)?.to_bytes();
        Ok(Response::from_parts(head, Either::Left(Full::new(body))))
    }
}
