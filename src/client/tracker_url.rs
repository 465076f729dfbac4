//! One of a client's URLs: its connections, whether it has failed lately, and how its replies become results.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, Response, StatusCode, Uri};
use tokio::time::{Instant, timeout};

use super::error::ProxyError;
use super::message::{ApiRequest, RequestBody, TransportError};
use super::tls::TlsSettings;
use super::transport::{self, ReplyBody, Transport};
use super::{Error, Problem};
use crate::net::{PING_HOST_HEADER, PING_PORT_HEADER};

/// How long a URL that has failed is tried only after the others.
const PASSED_OVER_FOR: Duration = Duration::from_secs(60);
/// The longest `Retry-After` that the client obeys, so that one wrong reply cannot stop it for good.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

pub(super) struct TrackerUrl {
    /// The URL, without a trailing slash.
    base: String,
    uri: Uri,
    tls: Arc<TlsSettings>,
    uses_http3: bool,
    /// The state for each local address that requests have come from. A URL may work over IPv4 and fail over
    /// IPv6, so each local address has its own.
    by_source: Mutex<HashMap<Option<IpAddr>, SourceState>>,
}

#[derive(Default)]
struct SourceState {
    transport: Option<Arc<Transport>>,
    failed_at: Option<Instant>,
}

impl TrackerUrl {
    pub(super) fn new(url: &str, tls: Arc<TlsSettings>, uses_http3: bool) -> Result<Self, Error> {
        let base = url.trim().trim_end_matches('/');
        let uri = base.parse::<Uri>().ok();
        let uri = uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or_else(|| {
            Error::Invalid(format!("{base:?} is not a URL that starts with http:// or https://"))
        })?;
        if uses_http3 && uri.scheme_str() != Some("https") {
            return Err(Error::Invalid("HTTP/3 needs a URL that starts with https://".into()));
        }
        Ok(Self { base: base.into(), uri, tls, uses_http3, by_source: Mutex::default() })
    }

    pub(super) fn has_literal_ip(&self) -> bool {
        self.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    }

    pub(super) fn has_failed_lately(&self, source: Option<IpAddr>) -> bool {
        let failed_at = self.by_source().get(&source).and_then(|state| state.failed_at);
        failed_at.is_some_and(|at| at.elapsed() < PASSED_OVER_FOR)
    }

    pub(super) fn note_outcome(&self, source: Option<IpAddr>, has_failed: bool) {
        self.by_source().entry(source).or_default().failed_at = has_failed.then(Instant::now);
    }

    /// Returns the `HOST:PORT` at which the tracker takes datagrams, if a reply's headers name the port.
    pub(super) fn ping_address(&self, headers: &HeaderMap) -> Option<String> {
        let port: u16 = header(headers, PING_PORT_HEADER)?;
        let host: String = header(headers, PING_HOST_HEADER).unwrap_or_else(|| self.host().into());
        Some(match host.parse::<IpAddr>() {
            Ok(IpAddr::V6(ip)) => format!("[{ip}]:{port}"),
            _ => format!("{host}:{port}"),
        })
    }

    /// Sends a request and returns as soon as the headers of a 2xx reply arrive, so that the caller can
    /// stream the body. Any other status is returned as an error.
    pub(super) async fn open(
        &self,
        source: Option<IpAddr>,
        request: &ApiRequest,
        body: RequestBody,
    ) -> Result<Response<ReplyBody>, Error> {
        let reply = self.send(source, request, body).await?;
        match reply.status().is_success() {
            true => Ok(reply),
            false => Err(self.to_error(&self.read(reply).await?)),
        }
    }

    /// Sends a request, and returns a reply of any status.
    pub(super) async fn send(
        &self,
        source: Option<IpAddr>,
        request: &ApiRequest,
        body: RequestBody,
    ) -> Result<Response<ReplyBody>, Error> {
        let request = request.to_http(&self.base, body)?;
        // The future is boxed because otherwise every future that contains it would be tens of kilobytes, and
        // a game's stack may be small.
        let send = Box::pin(async { self.transport(source).await?.send(request).await });
        send.await.map_err(|why| self.unreachable(why))
    }

    pub(super) async fn read(&self, reply: Response<ReplyBody>) -> Result<Response<Bytes>, Error> {
        let (head, body) = reply.into_parts();
        let body = body.read_to_end().await.map_err(|why| self.unreachable(why))?;
        Ok(Response::from_parts(head, body))
    }

    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let late = |_| Err(self.unreachable(format!("no answer within {limit:?}").into()));
        timeout(limit, work).await.unwrap_or_else(late)
    }

    pub(super) fn unreachable(&self, why: TransportError) -> Error {
        Error::Unreachable { url: self.base.clone(), source: transport::with_advice(why) }
    }

    fn to_error(&self, reply: &Response<Bytes>) -> Error {
        let (status, headers) = (reply.status(), reply.headers());
        let retry_after = header(headers, RETRY_AFTER)
            .map(|seconds| LONGEST_RETRY_AFTER.min(Duration::from_secs(seconds)));
        match serde_json::from_slice(reply.body()) {
            Ok(problem) => Error::Refused(Problem {
                retry_after,
                ping_address: self.ping_address(headers),
                ..problem
            }),
            Err(_) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                self.unreachable(ProxyError { status, retry_after }.into())
            }
            Err(_) => Error::BadReply(format!("status {status}")),
        }
    }

    async fn transport(&self, source: Option<IpAddr>) -> Result<Arc<Transport>, TransportError> {
        if let Some(known) = self.by_source().get(&source).and_then(|it| it.transport.clone()) {
            return Ok(known);
        }
        let tls = self.tls.config(self.uri.scheme_str() == Some("https")).await?;
        let new = match self.uses_http3 {
            #[cfg(feature = "http3")]
            true => {
                Transport::Quic(super::http3::Http3Transport::new(&self.uri, tls, source)?.into())
            }
            _ => Transport::tcp(tls, source),
        };
        Ok(self.by_source().entry(source).or_default().transport.get_or_insert(new.into()).clone())
    }

    fn host(&self) -> &str {
        self.uri.host().unwrap_or_default()
    }

    fn by_source(&self) -> MutexGuard<'_, HashMap<Option<IpAddr>, SourceState>> {
        self.by_source.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Parses the header `name`. Returns `None` if it is missing or malformed.
fn header<T: std::str::FromStr>(headers: &HeaderMap, name: HeaderName) -> Option<T> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_url_that_failed_is_preferred_again_after_a_minute() {
        let url =
            TrackerUrl::new("http://a", TlsSettings::new(None).unwrap().into(), false).unwrap();
        url.note_outcome(None, true);
        assert!(url.has_failed_lately(None) && !url.has_failed_lately(Some([10, 0, 0, 1].into())));
        tokio::time::advance(PASSED_OVER_FOR).await;
        assert!(!url.has_failed_lately(None));
    }
}
