//! Builds replies.

use bytes::Bytes;
use http::header::{
    ALLOW, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, RETRY_AFTER, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::{Either, Full};
use schemars::JsonSchema;
use serde::Serialize;

use super::body::Body;
use crate::model::{Code, Extension, Refusal, json};

pub(crate) type Reply = Response<Body>;

pub(crate) const JSON: &str = "application/json";
pub(crate) const PROBLEM: &str = "application/problem+json";
pub(crate) const TEXT: &str = "text/plain; charset=utf-8";

pub(crate) fn empty(status: StatusCode) -> Reply {
    let mut reply = Response::new(Either::Left(Full::default()));
    *reply.status_mut() = status;
    // Room for a list's headers, so that the map never grows.
    reply.headers_mut().reserve(8);
    reply
}

#[inline]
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
    bytes(status, JSON, json::to_bytes(value))
}

/// Inlined, so that the values are checked when it is compiled.
#[inline(always)]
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

/// A refusal (RFC 9457).
#[derive(Serialize, JsonSchema)]
pub(super) struct Problem<'a> {
    /// The name of the status.
    title: &'a str,
    status: u16,
    code: Code,
    /// The field or limit, and the way out.
    detail: &'a str,
    #[serde(flatten)]
    extension: &'a Option<Extension>,
}

pub(crate) fn problem(refusal: &Refusal) -> Reply {
    let Refusal { code, detail, extension, .. } = refusal;
    let status = status(*code);
    let title = status.canonical_reason().unwrap_or_default();
    let problem = Problem { title, status: status.as_u16(), code: *code, detail, extension };
    let mut reply = bytes(status, PROBLEM, json::to_bytes(&problem));
    let headers = reply.headers_mut();
    if let Some(wait) = refusal.retry_after {
        headers.insert(RETRY_AFTER, (wait.as_millis() as u64).div_ceil(1000).max(1).into());
    }
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if let Some(Extension::Methods { allow }) = extension {
        headers.extend(allow.parse().map(|methods| (ALLOW, methods)));
    }
    reply
}

/// The same problem, for a caller that can only log it.
pub(crate) fn as_line(problem: Reply, Refusal { code, detail, .. }: &Refusal) -> Reply {
    let line = format!("{} ({})", detail.replace(char::is_control, " "), <&str>::from(code));
    with(problem.map(|_| Either::Left(Full::new(line.into()))), [(CONTENT_TYPE, TEXT)])
}

pub(crate) fn status(code: Code) -> StatusCode {
    match code {
        Code::Invalid => StatusCode::BAD_REQUEST,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::MissingKey => StatusCode::UNAUTHORIZED,
        Code::WrongKey
        | Code::WrongPublisher
        | Code::PublisherRequired
        | Code::Forbidden
        | Code::Banned
        | Code::TextRefused
        | Code::GameRefused
        | Code::TlsRequired => StatusCode::FORBIDDEN,
        Code::NotRegistered | Code::NotFound => StatusCode::NOT_FOUND,
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::AddressTaken | Code::QuotaExceeded | Code::NotJoinable => StatusCode::CONFLICT,
        Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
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
        .with(Extension::Methods { allow: allowed.into() })
}

/// What follows `Authorization: Bearer`.
pub(crate) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, credentials) =
        headers.get(http::header::AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    Some(credentials.trim_ascii())
        .filter(|credentials| scheme.eq_ignore_ascii_case(b"bearer ") && !credentials.is_empty())
}
