//! Builds replies.

use bytes::Bytes;
use http::header::{
    ALLOW, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, RETRY_AFTER,
    WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{Either, Full};
use hyper::body::Body as _;
use serde::Serialize;
use serde_json::json;

use super::body::{Body, RequestBody};
use super::{Handler, Peer};
use crate::directory::encode;
use crate::model::{Code, Refusal};

pub(crate) type Reply = Response<Body>;

pub(crate) const JSON: &str = "application/json";
pub(crate) const TEXT: &str = "text/plain; charset=utf-8";

/// The handler's reply, with what every listener does around it.
pub(crate) async fn respond(
    handler: &impl Handler,
    peer: &Peer,
    request: Request<impl RequestBody>,
) -> Reply {
    let is_head = request.method() == Method::HEAD;
    peer.patience.renew(0);
    let mut reply = handler.handle(peer, request).await;
    let length = reply.body().size_hint().exact();
    if is_head {
        reply.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
        *reply.body_mut() = Either::Left(Full::default());
    } else if let Some(length @ 4096..) = length {
        peer.patience.renew(length);
    }
    reply
}

pub(crate) fn empty(status: StatusCode) -> Reply {
    let mut reply = Response::new(Either::Left(Full::default()));
    *reply.status_mut() = status;
    // Room for a list's headers, so that the map never grows.
    reply.headers_mut().reserve(8);
    reply
}

pub(crate) fn bytes(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Reply {
    with(
        empty(status).map(|_| Either::Left(Full::new(body.into()))),
        [(CONTENT_TYPE, content_type)],
    )
}

pub(crate) fn json(status: StatusCode, value: &impl Serialize) -> Reply {
    bytes(status, JSON, encode::json(value))
}

pub(crate) fn with<const N: usize>(
    mut reply: Reply,
    headers: [(HeaderName, &'static str); N],
) -> Reply {
    for (name, value) in headers {
        reply.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    reply
}

/// For a page: it may use Muster's own files and nothing else, and no other site may frame it.
pub(crate) fn locked_down(reply: Reply) -> Reply {
    let policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                  form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
    with(
        reply,
        [
            (CONTENT_SECURITY_POLICY, policy),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "no-referrer"),
        ],
    )
}

/// RFC 9457.
pub(crate) fn problem(refusal: &Refusal) -> Reply {
    let status = status(refusal.code);
    let mut problem = json!({
        "title": status.canonical_reason(),
        "status": status.as_u16(),
        "code": <&str>::from(refusal.code),
        "detail": refusal.detail,
    });
    for (member, value) in &refusal.extensions {
        problem[member] = json!(value);
    }
    let mut reply = bytes(status, "application/problem+json", encode::json(&problem));
    let headers = reply.headers_mut();
    if let Some(wait) = refusal.retry_after {
        headers.insert(RETRY_AFTER, (wait.as_millis() as u64).div_ceil(1000).max(1).into());
    }
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    headers
        .extend(problem["allow"].as_str().and_then(|methods| Some((ALLOW, methods.parse().ok()?))));
    reply
}

pub(crate) fn status(code: Code) -> StatusCode {
    match code {
        Code::Invalid => StatusCode::BAD_REQUEST,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::MissingKey => StatusCode::UNAUTHORIZED,
        Code::WrongKey
        | Code::Forbidden
        | Code::Banned
        | Code::TextRefused
        | Code::GameRefused
        | Code::TlsRequired => StatusCode::FORBIDDEN,
        Code::NotRegistered | Code::NotFound => StatusCode::NOT_FOUND,
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::AddressTaken | Code::QuotaExceeded => StatusCode::CONFLICT,
        Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Code::StoreUnavailable | Code::Full | Code::RegistrationPaused => {
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}

/// It does not quote the path, which may hold a key.
pub(crate) fn not_found() -> Refusal {
    Refusal::new(Code::NotFound, "this port has no such route; /openapi.json lists its routes")
}

pub(crate) fn wrong_method(allowed: &str) -> Refusal {
    Refusal::new(Code::MethodNotAllowed, format!("this route takes {allowed}"))
        .with("allow", allowed.to_owned())
}

/// What follows `Authorization: Bearer`.
pub(crate) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, credentials) =
        headers.get(http::header::AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    Some(credentials.trim_ascii())
        .filter(|credentials| scheme.eq_ignore_ascii_case(b"bearer ") && !credentials.is_empty())
}
