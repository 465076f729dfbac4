//! The route table of the admin API. The argument and return types of each handler determine who may call it,
//! how its request is parsed and its reply encoded, and its entry in the OpenAPI document.

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use bytes::Bytes;
use http::header::ALLOW;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use tower::ServiceExt;

use super::{
    addresses, audit, backup, bans, blocklists, diagnosis, groups, history, rules, servers, stats,
    watched,
};
use crate::model::Refusal;
use crate::net::http::openapi::{DescribeOpenApi, OpenApiDocument, OpenApiOperation};
use crate::net::http::reply::{self, Reply};

pub(super) const PREFIX: &str = "/admin/v1";

#[rustfmt::skip]
fn add_routes(table: &mut RouteTable) {
    table.add(Method::GET, "/stats", stats::get, "Live counts, the front ends and the store");
    table.add(Method::GET, "/diagnosis", diagnosis::get, "Check Redis, the database, the relays and the certificate");
    table.add(Method::GET, "/servers", servers::search, "Search the servers of every game");
    table.add(Method::GET, "/subnets", servers::subnets, "Rank subnets by their servers");
    table.add(Method::GET, "/groups", groups::list, "Group servers by operator, name, publisher or age");
    table.add(Method::DELETE, "/games/{game}/servers/{ip}/{port}", servers::unlist, "Unlist one server");
    table.add(Method::DELETE, "/games/{game}/history/{server}", history::erase, "Erase one server's history");
    table.add(Method::GET, "/watched", watched::list_all, "Search the watched servers of every game");
    table.add(Method::GET, "/games/{game}/watched", watched::list, "Search one game's watched servers");
    table.add(Method::POST, "/games/{game}/watched", watched::add, "Watch a server");
    table.add(Method::POST, "/games/{game}/watched/import", watched::import, "Watch every server in a file");
    table.add(Method::DELETE, "/games/{game}/watched/{id}", watched::remove, "Stop watching a server");
    table.add(Method::GET, "/addresses/{ip}", addresses::explain, "Explain why a host is or is not listed");
    table.add(Method::GET, "/bans", bans::list, "List the bans in force, the newest first");
    table.add(Method::POST, "/bans", bans::add, "Ban addresses, servers or network operators");
    table.add(Method::DELETE, "/bans/{id}", bans::lift, "Lift a ban");
    table.add(Method::GET, "/rules", rules::list, "List the word rules");
    table.add(Method::POST, "/rules", rules::add, "Refuse a word");
    table.add(Method::DELETE, "/rules/{id}", rules::remove, "Remove a word rule");
    table.add(Method::GET, "/blocklists", blocklists::list, "List the block lists");
    table.add(Method::GET, "/blocklists/{name}", blocklists::get, "Get a block list, one network a line");
    table.add(Method::PUT, "/blocklists/{name}", blocklists::replace, "Replace a block list with a file");
    table.add(Method::DELETE, "/blocklists/{name}", blocklists::remove, "Remove a block list");
    table.add(Method::PUT, "/pause", servers::pause, "Refuse new servers, or take them again");
    table.add(Method::GET, "/audit", audit::list, "List who did what, the newest first");
    table.add(Method::POST, "/audit/{id}/undo", audit::undo, "Undo a change");
    table.add(Method::GET, "/export", backup::export, "Get everything that admins entered");
    table.add(Method::POST, "/import", backup::import, "Add everything in an export");
}

/// Builds the router and the OpenAPI document together, so that every route is documented.
struct RouteTable {
    router: Router,
    document: OpenApiDocument,
}

impl RouteTable {
    fn add<H, Extractors: 'static, Arguments>(
        &mut self,
        method: Method,
        path: &str,
        handler: H,
        summary: &str,
    ) where
        H: Handler<Extractors, ()> + DescribedHandler<Arguments>,
    {
        let path = [PREFIX, path].concat();
        H::describe(&mut self.document.operation(&method.as_str().to_lowercase(), &path, summary));
        let method = MethodFilter::try_from(method).expect("the table has only common methods");
        self.router = std::mem::take(&mut self.router).route(&path, on(method, handler));
    }
}

/// A handler that can describe itself in the OpenAPI document, because its arguments and its result all
/// implement [`DescribeOpenApi`].
trait DescribedHandler<Arguments> {
    fn describe(operation: &mut OpenApiOperation<'_>);
}

macro_rules! describe_handlers_of {
    ($($argument:ident),+) => {
        impl<H, Answer, $($argument: DescribeOpenApi),+> DescribedHandler<($($argument),+)> for H
        where
            H: FnOnce($($argument),+) -> Answer,
            Answer: Future<Output: DescribeOpenApi>,
        {
            fn describe(operation: &mut OpenApiOperation<'_>) {
                $($argument::describe(operation);)+
                Answer::Output::describe(operation);
            }
        }
    };
}

describe_handlers_of!(A, B);
describe_handlers_of!(A, B, C);
describe_handlers_of!(A, B, C, D);

#[derive(Clone)]
pub(super) struct AdminRouter(Router);

impl AdminRouter {
    /// Builds the router, and returns it with the OpenAPI document for its routes.
    pub(super) fn with_document() -> (Self, Bytes) {
        let mut table = RouteTable { router: Router::new(), document: OpenApiDocument::new() };
        add_routes(&mut table);
        let document = table.document.finish("Muster admin API", "An admin token.");
        (Self(table.router.fallback(async || reply::not_found())), document)
    }

    pub(super) async fn answer(self, mut request: Request<Incoming>) -> Result<Reply, Refusal> {
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        *request.uri_mut() =
            format!("{}?{query}", path.trim_end_matches('/')).parse().map_err(Refusal::invalid)?;
        // Route HEAD as GET. The HTTP server needs the body to work out its length, and then drops it.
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
