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
//! [`Client::quick_play`] has the tracker pick a server for a party.

// This file has the read requests, and sends each request to one URL after another until it is answered.
// `builder` has the settings. `tracker_url` turns one URL's replies into results, using `transport` (over TCP)
// or `http3`, which share `message` and `tls`. `announce` keeps a server listed and `join` connects a player to
// a host; both use the UDP helpers in `datagrams`. `quick_play` holds seats, and `history` reads past figures.
// `outside` makes the tracker's own requests to other services.
// `fields`, `types` and `error` define the public data types.

mod announce;
mod builder;
mod datagrams;
mod error;
mod fields;
mod history;
#[cfg(feature = "http3")]
mod http3;
mod join;
mod message;
#[cfg(feature = "server")]
mod outside;
#[cfg(feature = "server")]
mod probe;
mod quick_play;
mod tls;
mod tracker_url;
mod transport;
mod types;

#[cfg(all(any(test, fuzzing), feature = "server"))]
pub(crate) use announce::fuzz;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response};
use http_body_util::{BodyExt, Full};
use serde::de::DeserializeOwned;

pub use self::announce::{Announcement, Announcer, Event};
pub use self::builder::Builder;
pub use self::error::{Error, Problem};
pub use self::fields::Fields;
pub use self::history::{GameHistory, GamePoint, ServerHistory, ServerPoint};
pub use self::join::Joined;
use self::message::ApiRequest;
pub(crate) use self::message::RequestBody;
#[cfg(feature = "server")]
pub(crate) use self::outside::{OutsideClient, check_answers, download, tls_config};
#[cfg(feature = "server")]
pub(crate) use self::probe::PingProbe;
pub use self::quick_play::{Party, QuickPlay, Reservation};
use self::tracker_url::TrackerUrl;
pub use self::types::{Caller, Facets, Server, ServerList};

/// How many times in a row a later page of a list may be rate limited before the client gives up.
const RATE_LIMIT_RETRIES: usize = 20;

/// A client for a tracker, which it reaches at one URL or at several. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    /// The URLs, in order of preference. There is at least one.
    urls: Arc<[Arc<TrackerUrl>]>,
    local_address: Option<IpAddr>,
    ping_address: Option<Arc<str>>,
    timeout: Duration,
}

/// A successful reply, with its body parsed.
struct Answer<T> {
    body: T,
    head: http::response::Parts,
    /// The URL that gave the reply.
    url: Arc<TrackerUrl>,
}

impl Client {
    /// Creates a client with the default settings, for a URL such as `https://tracker.example.com`.
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::builder(url).build()
    }

    /// Returns a builder, for a client whose settings differ from the defaults.
    pub fn builder(url: &str) -> Builder {
        Builder::new(url)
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
        let (mut cursor, mut retries) = (String::new(), 0);
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(filters)
                .extend_pairs([("limit", "10000"), ("cursor", &cursor)])
                .finish();
            let page: types::ListPage =
                match self.get(game_path(game, &format!("servers?{query}"))).await {
                    Err(error) if !cursor.is_empty() && retries < RATE_LIMIT_RETRIES => {
                        tokio::time::sleep(error.retry_after().ok_or(error)?).await;
                        retries += 1;
                        continue;
                    }
                    page => page?,
                };
            all.servers.extend(page.servers);
            all.stale |= page.stale;
            match page.next {
                Some(next) if next == cursor => {
                    return Err(Error::BadReply("a page names itself as the next".into()));
                }
                Some(next) => (cursor, retries) = (next, 0),
                None => return Ok(all),
            }
        }
    }

    /// Returns the first `limit` servers that match `filters`. `limit` may be up to 10,000.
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
        let path = game_path(game, &format!("servers?{query}"));
        let types::ListPage { servers, stale, .. } = self.get(path).await?;
        Ok(ServerList { servers, stale })
    }

    /// Returns the most common maps, modes, versions, tags and countries among a game's servers, which a
    /// server browser can offer as filter choices.
    pub async fn facets(&self, game: &str) -> Result<Facets, Error> {
        self.get(game_path(game, "facets")).await
    }

    /// Finds one server by its `id`, join code or `IP:PORT`, or returns `None` if it is not listed. Unlike a
    /// list, the result includes the large fields: `description`, `player_names` and `mods`.
    pub async fn look_up(&self, game: &str, server: &str) -> Result<Option<Server>, Error> {
        let path = game_path(game, &format!("lookup/{}", encode_path_segment(server)));
        match self.get::<types::LookUpReply>(path).await {
            Err(error) if error.code() == Some("not_registered") => Ok(None),
            found => Ok(Some(found?.server)),
        }
    }

    /// Returns this machine's address and country, as the tracker sees them.
    pub async fn me(&self) -> Result<Caller, Error> {
        self.get("/v1/me".into()).await
    }

    /// Returns a client that connects from `own`, so that the tracker sees its requests come from the same IP
    /// as the datagrams of a socket bound to `own`. A `local_address` set by the user takes priority.
    fn bound_to(&self, own: IpAddr) -> Self {
        Self { local_address: self.local_address.or(Some(own)), ..self.clone() }
    }

    /// Returns a client that has only this one of the URLs.
    fn limited_to(&self, url: Arc<TrackerUrl>) -> Self {
        Self { urls: [url].into(), ..self.clone() }
    }

    /// Returns the `HOST:PORT` to send the tracker's datagrams to: the one that the user has set, or else the
    /// one that the tracker has `named`.
    fn ping_address(&self, named: Option<String>) -> Option<String> {
        self.ping_address.as_deref().map(Into::into).or(named)
    }

    async fn get<T: DeserializeOwned>(&self, path: String) -> Result<T, Error> {
        Ok(self.ask(&ApiRequest::new(Method::GET, path)).await?.body)
    }

    /// Sends a request to each URL in turn, until one gives a reply of type `T` or refuses the request. The
    /// URLs that have failed lately come last. If all fail, this returns an error that is worth retrying, if
    /// there is one.
    async fn ask<T: DeserializeOwned>(&self, request: &ApiRequest) -> Result<Answer<T>, Error> {
        let mut urls = self.urls.to_vec();
        urls.sort_by_cached_key(|url| url.has_failed_lately(self.local_address));
        let mut failures = Vec::new();
        for url in urls {
            let reply = self.exchange(&url, request, full_body(request.body.clone())).await;
            let answer = reply.map(Response::into_parts).and_then(|(head, body)| {
                // A 204 has no body, which is read as `null`. Only a `T` of `()` accepts that.
                let body = parse(if body.is_empty() { b"null" } else { &body })?;
                Ok(Answer { body, head, url: url.clone() })
            });
            let has_failed = answer.as_ref().is_err_and(Error::is_failure_of_url);
            url.note_outcome(self.local_address, has_failed);
            match answer {
                Err(error) if has_failed => failures.push(error),
                answer => return answer,
            }
        }
        Err(failures
            .into_iter()
            .min_by_key(Error::is_permanent)
            .expect("there is at least one URL"))
    }

    /// Sends a request whose body is a stream, and so can be sent only once. It goes to the first URL.
    #[cfg(feature = "server")]
    pub(crate) async fn send(
        &self,
        method: Method,
        path: String,
        bearer: &str,
        body: RequestBody,
    ) -> Result<Bytes, Error> {
        let request = ApiRequest::new(method, path).bearer(bearer);
        self.exchange(&self.urls[0], &request, body).await.map(Response::into_body)
    }

    async fn exchange(
        &self,
        url: &TrackerUrl,
        request: &ApiRequest,
        body: RequestBody,
    ) -> Result<Response<Bytes>, Error> {
        let exchange = async { url.read(url.open(self.local_address, request, body).await?).await };
        url.within(self.timeout, exchange).await
    }
}

fn game_path(game: &str, rest: &str) -> String {
    format!("/v1/games/{}/{rest}", encode_path_segment(game))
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
