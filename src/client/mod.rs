//! A client for a Muster tracker, which lists, announces and joins game servers. It runs on Tokio.
//!
//! ```no_run
//! # async fn list() -> Result<(), muster::client::Error> {
//! let tracker = muster::client::Client::new("http://127.0.0.1:8080")?;
//! for server in tracker.servers("mygame", &[("not_full", "true")]).await?.servers {
//!     println!("{} at {}", server.name, server.address());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Start with [`Client`]. A game server calls [`Client::announce`] to stay listed. A player calls
//! [`Client::servers`] to get a list, and [`Client::join`] to reach a server that is behind a NAT.

// This file builds requests and turns replies into results. `transport` sends the requests over TCP, or
// through `http3`, and `message` has the types that those two share. `announce` keeps a server listed and
// `join` connects a player to a host; both use the UDP helpers in `datagrams`. `fields`, `types` and `error`
// define the public data types.

mod announce;
mod datagrams;
mod error;
mod fields;
#[cfg(feature = "http3")]
mod http3;
mod join;
mod message;
mod transport;
mod types;

#[cfg(all(any(test, fuzzing), feature = "server"))]
pub(crate) use announce::fuzz;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::{HeaderMap, HeaderName, Method, Request, Response, Uri, request};
use http_body_util::{BodyExt, Full};
use serde::de::DeserializeOwned;

pub use self::announce::{Announcement, Announcer, Event};
pub use self::error::{Error, Problem};
pub use self::fields::Fields;
pub use self::join::Joined;
pub(crate) use self::message::RequestBody;
use self::message::TransportError;
use self::transport::{ReplyBody, Transport};
pub use self::types::{Caller, Facets, Server, ServerList};
use crate::net::PING_PORT_HEADER;

/// A connection to one tracker. Clones share it.
#[derive(Clone)]
pub struct Client {
    /// The tracker's base URL, without a trailing slash.
    url: Arc<str>,
    host: Arc<str>,
    settings: Arc<Builder>,
    transport: Arc<Transport>,
}

/// The settings of a [`Client`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    url: String,
    trusted_pem: Option<Vec<u8>>,
    local_address: Option<IpAddr>,
    ping_address: Option<String>,
    timeout: Duration,
    #[cfg(feature = "http3")]
    http3: bool,
}

impl Builder {
    /// Trusts the certificates in this PEM text instead of the system's.
    pub fn trust(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { trusted_pem: Some(pem.into()), ..self }
    }

    /// Connects from this address. A server is listed under the address that it connects from.
    pub fn local_address(self, address: IpAddr) -> Self {
        Self { local_address: Some(address), ..self }
    }

    /// Sets the `HOST:PORT` to which UDP datagrams for the tracker are sent. The default is the URL's host,
    /// with the port from the `Muster-Ping-Port` header of the tracker's replies.
    pub fn ping_address(self, address: &str) -> Self {
        Self { ping_address: Some(address.into()), ..self }
    }

    /// Sets the timeout of each request. The default is 10 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Uses HTTP/3, which needs an `https` URL.
    #[cfg(feature = "http3")]
    pub fn http3(self) -> Self {
        Self { http3: true, ..self }
    }

    /// Checks the settings and creates the client. The client does not connect until its first request.
    pub fn build(self) -> Result<Client, Error> {
        let url = self.url.trim_end_matches('/');
        let uri = url
            .parse::<Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or_else(|| {
            Error::Invalid(format!("{url:?} is not a URL that starts with http:// or https://"))
        })?;
        Ok(Client {
            url: url.into(),
            host: uri.host().unwrap_or_default().into(),
            transport: Transport::new(&uri, &self)?.into(),
            settings: self.into(),
        })
    }
}

impl Client {
    /// Creates a client with the default settings, for a URL such as `https://tracker.example.com:8443`.
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::builder(url).build()
    }

    /// Returns a builder, for a client whose settings differ from the defaults.
    pub fn builder(url: &str) -> Builder {
        Builder {
            url: url.into(),
            trusted_pem: None,
            local_address: None,
            ping_address: None,
            timeout: Duration::from_secs(10),
            #[cfg(feature = "http3")]
            http3: false,
        }
    }

    /// Returns every server of `game` that matches `filters`. The filters are the list's URL parameters, such
    /// as `("map", "dust")` or `("sort", "players")`.
    ///
    /// This fetches all pages, and waits and retries if a page after the first is rate limited. With
    /// `("sort", "random")` there is only one page: a random sample of up to 10,000 servers.
    pub async fn servers(&self, game: &str, filters: &[(&str, &str)]) -> Result<ServerList, Error> {
        if let Some((name, _)) =
            filters.iter().find(|(name, _)| ["limit", "cursor", "format"].contains(name))
        {
            return Err(Error::Invalid(format!(
                "this reads the whole list, so it takes no {name}"
            )));
        }
        let mut all = ServerList { servers: Vec::new(), stale: false };
        let mut cursor = String::new();
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(filters)
                .extend_pairs([("limit", "10000"), ("cursor", &cursor)])
                .finish();
            let path = format!("/v1/games/{}/servers?{query}", encode_path_segment(game));
            let page: types::ListPage = match self.get(&path).await {
                Err(Error::Refused(problem))
                    if problem.code == "rate_limited" && !cursor.is_empty() =>
                {
                    tokio::time::sleep(problem.retry_after.unwrap_or(Duration::from_secs(1))).await;
                    continue;
                }
                page => page?,
            };
            all.servers.extend(page.servers);
            all.stale |= page.stale;
            match page.next {
                Some(next) => cursor = next,
                None => return Ok(all),
            }
        }
    }

    /// Returns the first `limit` servers that match `filters`. `limit` may be up to 10,000. To pick one
    /// server for quick play, use the filter `("sort", "random")` and a limit of 1.
    pub async fn first_servers(
        &self,
        game: &str,
        filters: &[(&str, &str)],
        limit: usize,
    ) -> Result<ServerList, Error> {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(filters)
            .append_pair("limit", &limit.to_string())
            .finish();
        let path = format!("/v1/games/{}/servers?{query}", encode_path_segment(game));
        let types::ListPage { servers, stale, .. } = self.get(&path).await?;
        Ok(ServerList { servers, stale })
    }

    /// Returns the most common maps, modes, versions, tags and countries among a game's servers, which a
    /// server browser can offer as filter choices.
    pub async fn facets(&self, game: &str) -> Result<Facets, Error> {
        self.get(&format!("/v1/games/{}/facets", encode_path_segment(game))).await
    }

    /// Finds one server by its `id`, join code or `IP:PORT`, or returns `None` if it is not listed. Unlike a
    /// list, the result includes the large fields: `description`, `player_names` and `mods`.
    pub async fn look_up(&self, game: &str, server: &str) -> Result<Option<Server>, Error> {
        let path = format!(
            "/v1/games/{}/lookup/{}",
            encode_path_segment(game),
            encode_path_segment(server)
        );
        match self.get::<types::LookUpReply>(&path).await {
            Err(error) if error.code() == Some("not_registered") => Ok(None),
            found => Ok(Some(found?.server)),
        }
    }

    /// Returns this machine's address and country, as the tracker sees them.
    pub async fn me(&self) -> Result<Caller, Error> {
        self.get("/v1/me").await
    }

    /// Returns a client that connects from `own`, so that the tracker sees its requests come from the same IP
    /// as the datagrams of a socket bound to `own`. A `local_address` set by the user takes priority.
    fn bound_to(&self, own: IpAddr) -> Result<Self, Error> {
        match self.settings.local_address {
            Some(_) => Ok(self.clone()),
            None => Builder::clone(&self.settings).local_address(own).build(),
        }
    }

    /// Returns the `HOST:PORT` to send the tracker's datagrams to: the configured `ping_address`, or else the
    /// URL's host with `port`, which comes from the `Muster-Ping-Port` header.
    fn ping_address(&self, port: Option<u16>) -> Option<String> {
        self.settings.ping_address.clone().or_else(|| Some(format!("{}:{}", self.host, port?)))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        parse(self.send(Method::GET, path, None, full_body(Bytes::new())).await?.body())
    }

    /// Sends a request and reads the complete reply. A status other than 2xx is returned as an error.
    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        bearer: Option<&str>,
        body: RequestBody,
    ) -> Result<Response<Bytes>, Error> {
        self.exchange(self.request(method, path, bearer), body).await
    }

    fn request(&self, method: Method, path: &str, bearer: Option<&str>) -> request::Builder {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        match bearer {
            Some(bearer) => request.header(AUTHORIZATION, format!("Bearer {bearer}")),
            None => request,
        }
    }

    async fn exchange(
        &self,
        request: request::Builder,
        body: RequestBody,
    ) -> Result<Response<Bytes>, Error> {
        self.with_timeout(async {
            let (head, body) = self.open(request, body).await?.into_parts();
            let body = body.read_to_end().await.map_err(|why| self.unreachable(why))?;
            Ok(Response::from_parts(head, body))
        })
        .await
    }

    /// Sends a request and returns as soon as the headers of a 2xx reply arrive, so that the caller can
    /// stream the body. Any other status is returned as an error.
    async fn open(
        &self,
        request: request::Builder,
        body: RequestBody,
    ) -> Result<Response<ReplyBody>, Error> {
        let request = request
            .body(body)
            .map_err(|why| Error::Invalid(format!("cannot make the request: {why}")))?;
        // The future is boxed because otherwise every future that contains it would be tens of kilobytes, and
        // a game's stack may be small.
        let reply =
            Box::pin(self.transport.send(request)).await.map_err(|why| self.unreachable(why))?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        let body = body.read_to_end().await.map_err(|why| self.unreachable(why))?;
        let problem = serde_json::from_slice(&body)
            .map_err(|_| Error::BadReply(format!("status {}", head.status)))?;
        let retry_after = numeric_header(&head.headers, RETRY_AFTER).map(Duration::from_secs);
        Err(Error::Refused(Problem {
            retry_after,
            ping_port: numeric_header(&head.headers, PING_PORT_HEADER),
            ..problem
        }))
    }

    async fn with_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.with_time_limit(self.settings.timeout, work).await
    }

    async fn with_time_limit<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let late = |_| Err(self.unreachable(format!("no answer within {limit:?}").into()));
        tokio::time::timeout(limit, work).await.unwrap_or_else(late)
    }

    fn unreachable(&self, why: TransportError) -> Error {
        Error::Unreachable { url: self.url.to_string(), source: transport::with_advice(why) }
    }
}

/// Parses the header `name` as a number. Returns `None` if it is missing or malformed.
fn numeric_header<T: std::str::FromStr>(headers: &HeaderMap, name: HeaderName) -> Option<T> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

/// Makes a request body from bytes that are already in memory.
pub(crate) fn full_body(body: impl Into<Bytes>) -> RequestBody {
    Full::new(body.into()).boxed_unsync()
}

pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|why| Error::BadReply(why.to_string()))
}

/// Percent-encodes `text` as one segment of a URL path. Any text can be sent this way, which leaves it to the
/// tracker to validate it.
pub(crate) fn encode_path_segment(text: &str) -> String {
    // Form encoding writes a space as `+`, but a path needs `%20`. A `+` in the original text has already
    // been encoded as `%2B`, so it is not affected.
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
