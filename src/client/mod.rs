//! A client for a Muster tracker. It runs on Tokio.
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
//! A game server calls [`Client::announce`]. A player gets to one that is behind a NAT with
//! [`Client::join`].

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
use self::message::Failure;
pub(crate) use self::message::RequestBody;
use self::transport::{ReplyBody, Transport};
pub use self::types::{Caller, Facets, Server, ServerList};
use crate::net::PING_PORT_HEADER;

/// A connection to one tracker. Clones share it.
#[derive(Clone)]
pub struct Client {
    /// Without a slash at its end.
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

    /// Where datagrams for the tracker go, as `HOST:PORT`. By default that is the URL's host, and the
    /// port that the tracker names.
    pub fn ping_address(self, address: &str) -> Self {
        Self { ping_address: Some(address.into()), ..self }
    }

    /// How long one request may take: 10 s unless it is set.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Uses HTTP/3, which needs an `https` URL.
    #[cfg(feature = "http3")]
    pub fn http3(self) -> Self {
        Self { http3: true, ..self }
    }

    /// Checks the settings. It does not connect yet.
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
    /// A client with the default settings, for a URL such as `https://tracker.example.com:8443`.
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::builder(url).build()
    }

    /// Starts on a client with other settings.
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

    /// Every server of `game` that matches `filters`, which are the list's URL parameters, such as
    /// `("map", "dust")` or `("sort", "players")`. It waits out the rate limit between pages.
    /// With `("sort", "random")` it gives one draw, of up to 10,000.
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
            let path = format!("/v1/games/{}/servers?{query}", segment(game));
            let page: types::Page = match self.get(&path).await {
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

    /// The first `limit` servers that match, up to 10,000. Quick play is `("sort", "random")` with a
    /// limit of 1.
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
        let path = format!("/v1/games/{}/servers?{query}", segment(game));
        let types::Page { servers, stale, .. } = self.get(&path).await?;
        Ok(ServerList { servers, stale })
    }

    /// The values that a game's filters can offer.
    pub async fn facets(&self, game: &str) -> Result<Facets, Error> {
        self.get(&format!("/v1/games/{}/facets", segment(game))).await
    }

    /// One server with its large fields, by its `id`, join code or `IP:PORT`. `None` if it is not listed.
    pub async fn look_up(&self, game: &str, server: &str) -> Result<Option<Server>, Error> {
        let path = format!("/v1/games/{}/lookup/{}", segment(game), segment(server));
        match self.get::<types::LookUp>(&path).await {
            Err(error) if error.code() == Some("not_registered") => Ok(None),
            found => Ok(Some(found?.server)),
        }
    }

    /// This machine's address and country, as the tracker sees them.
    pub async fn me(&self) -> Result<Caller, Error> {
        self.get("/v1/me").await
    }

    /// A client that the tracker sees at the same IP as a socket that is bound to `own`.
    fn beside(&self, own: IpAddr) -> Result<Self, Error> {
        match self.settings.local_address {
            Some(_) => Ok(self.clone()),
            None => Builder::clone(&self.settings).local_address(own).build(),
        }
    }

    /// Where the tracker takes datagrams, as `HOST:PORT`, given the port that it has named.
    fn ping_address(&self, port: Option<u16>) -> Option<String> {
        self.settings.ping_address.clone().or_else(|| Some(format!("{}:{}", self.host, port?)))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        parse(self.send(Method::GET, path, None, whole(Bytes::new())).await?.body())
    }

    /// A reply that is not a success is an error.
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
        self.in_time(async {
            let (head, body) = self.open(request, body).await?.into_parts();
            let body = body.whole().await.map_err(|why| self.unreachable(why))?;
            Ok(Response::from_parts(head, body))
        })
        .await
    }

    /// Returns once the headers of a success have come.
    async fn open(
        &self,
        request: request::Builder,
        body: RequestBody,
    ) -> Result<Response<ReplyBody>, Error> {
        let request = request
            .body(body)
            .map_err(|why| Error::Invalid(format!("cannot make the request: {why}")))?;
        // Boxed, or every future around it would be tens of kilobytes, and a game's stack may be small.
        let reply =
            Box::pin(self.transport.send(request)).await.map_err(|why| self.unreachable(why))?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        let body = body.whole().await.map_err(|why| self.unreachable(why))?;
        let problem = serde_json::from_slice(&body)
            .map_err(|_| Error::BadReply(format!("status {}", head.status)))?;
        let retry_after = number(&head.headers, RETRY_AFTER).map(Duration::from_secs);
        Err(Error::Refused(Problem {
            retry_after,
            ping_port: number(&head.headers, PING_PORT_HEADER),
            ..problem
        }))
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.within(self.settings.timeout, work).await
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let late = |_| Err(self.unreachable(format!("no answer within {limit:?}").into()));
        tokio::time::timeout(limit, work).await.unwrap_or_else(late)
    }

    fn unreachable(&self, why: Failure) -> Error {
        Error::Unreachable { url: self.url.to_string(), source: transport::with_advice(why) }
    }
}

fn number<T: std::str::FromStr>(headers: &HeaderMap, name: HeaderName) -> Option<T> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

pub(crate) fn whole(body: impl Into<Bytes>) -> RequestBody {
    Full::new(body.into()).boxed_unsync()
}

pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|why| Error::BadReply(why.to_string()))
}

/// Text as one segment of a path, so that the tracker is the one to judge it.
pub(crate) fn segment(text: &str) -> String {
    // In a path, a plus is not a space. One in the text has become %2B.
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
