//! Builds HTTP responses, and converts a [`Refusal`] into a status code and an error body.

use bytes::Bytes;
use http::header::{
    ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, RETRY_AFTER,
    WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::{Either, Full};
use schemars::JsonSchema;
use serde::Serialize;

use super::body::ReplyBody;
use crate::model::{ErrorCode, ProblemExtension, Refusal, json};

pub(crate) type Reply = Response<ReplyBody>;

pub(crate) const JSON: &str = "application/json";
pub(crate) const PROBLEM: &str = "application/problem+json";
pub(crate) const TEXT: &str = "text/plain; charset=utf-8";

pub(crate) fn empty(status: StatusCode) -> Reply {
    let mut reply = Response::new(Either::Left(Full::default()));
    *reply.status_mut() = status;
    // Reserve enough for the headers of a list reply, so that adding them does not reallocate the map.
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

/// Sets headers on a reply. It is always inlined so that the compiler can validate the constant header values
/// at compile time, instead of on every call.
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

pub(crate) fn redirect(status: StatusCode, location: &str) -> Result<Reply, Refusal> {
    let mut reply = empty(status);
    reply
        .headers_mut()
        .insert(http::header::LOCATION, location.try_into().map_err(Refusal::invalid)?);
    Ok(reply)
}

/// Forbids caches to store a reply that is personal, or that is true only for a moment. Without the header, a
/// CDN may keep even an error for minutes.
pub(crate) fn uncached(reply: Reply) -> Reply {
    with(reply, [(CACHE_CONTROL, "no-store")])
}

/// Adds the security headers for an HTML page. The page may load resources only from Muster itself, and no
/// site may show it in a frame.
pub(crate) fn with_security_headers(reply: Reply) -> Reply {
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

/// Returns an image that other sites may embed. If it is opened by itself, it can run no script and load nothing.
pub(crate) fn image(
    status: StatusCode,
    content_type: &'static str,
    image: impl Into<Bytes>,
) -> Reply {
    let headers = [
        (
            CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox",
        ),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (HeaderName::from_static("cross-origin-resource-policy"), "cross-origin"),
    ];
    with(bytes(status, content_type, image), headers)
}

/// An error, in the problem details format of RFC 9457.
#[derive(Serialize, JsonSchema)]
pub(super) struct Problem<'a> {
    /// The standard name of the HTTP status, such as `Not Found`.
    title: &'a str,
    status: u16,
    code: ErrorCode,
    /// A message for people that names the field or limit at fault, and says how to fix the problem.
    detail: &'a str,
    #[serde(flatten)]
    extension: &'a Option<ProblemExtension>,
}

pub(crate) fn problem(refusal: &Refusal) -> Reply {
    let Refusal { code, detail, extension, .. } = refusal;
    let status = status(*code);
    let title = status.canonical_reason().unwrap_or_default();
    let problem = Problem { title, status: status.as_u16(), code: *code, detail, extension };
    let mut reply = uncached(bytes(status, PROBLEM, json::to_bytes(&problem)));
    let headers = reply.headers_mut();
    if let Some(wait) = refusal.retry_after {
        headers.insert(RETRY_AFTER, (wait.as_millis() as u64).div_ceil(1000).max(1).into());
    }
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if let Some(ProblemExtension::Methods { allow }) = extension {
        headers.extend(allow.parse().map(|methods| (ALLOW, methods)));
    }
    reply
}

/// Replaces the JSON body of an error reply with one line of plain text, for clients that can only log it.
pub(crate) fn as_line(problem: Reply, Refusal { code, detail, .. }: &Refusal) -> Reply {
    let line = format!("{} ({})", detail.replace(char::is_control, " "), <&str>::from(code));
    with(problem.map(|_| Either::Left(Full::new(line.into()))), [(CONTENT_TYPE, TEXT)])
}

pub(crate) fn status(code: ErrorCode) -> StatusCode {
    match code {
        ErrorCode::Invalid => StatusCode::BAD_REQUEST,
        ErrorCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorCode::MissingKey => StatusCode::UNAUTHORIZED,
        ErrorCode::WrongKey
        | ErrorCode::WrongPublisher
        | ErrorCode::PublisherRequired
        | ErrorCode::WrongAccount
        | ErrorCode::AccountRequired
        | ErrorCode::Forbidden
        | ErrorCode::Banned
        | ErrorCode::TextRefused
        | ErrorCode::GameRefused
        | ErrorCode::TlsRequired => StatusCode::FORBIDDEN,
        ErrorCode::NotRegistered | ErrorCode::NotFound | ErrorCode::NoServer => {
            StatusCode::NOT_FOUND
        }
        ErrorCode::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        ErrorCode::AddressTaken
        | ErrorCode::IdentityInUse
        | ErrorCode::QuotaExceeded
        | ErrorCode::CodeNotShown
        | ErrorCode::NoRelay
        | ErrorCode::ServerFull
        | ErrorCode::HitsChanged
        | ErrorCode::CannotUndo
        | ErrorCode::NotJoinable => StatusCode::CONFLICT,
        ErrorCode::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        ErrorCode::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorCode::StoreUnavailable
        | ErrorCode::Full
        | ErrorCode::RegistrationPaused
        | ErrorCode::AccountsUnavailable
        | ErrorCode::DatabaseUnavailable
        | ErrorCode::RelayUnavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// Returns the error for an unknown route. The message omits the path, because a path may contain a secret
/// key.
pub(crate) fn not_found() -> Refusal {
    Refusal::new(ErrorCode::NotFound, "this port has no such route; /openapi.json lists its routes")
}

pub(crate) fn wrong_method(allowed: &str) -> Refusal {
    Refusal::new(ErrorCode::MethodNotAllowed, format!("this route takes {allowed}"))
        .with(ProblemExtension::Methods { allow: allowed.into() })
}

/// Returns the token from an `Authorization: Bearer TOKEN` header, if the request has one.
pub(crate) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, credentials) =
        headers.get(http::header::AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    Some(credentials.trim_ascii())
        .filter(|credentials| scheme.eq_ignore_ascii_case(b"bearer ") && !credentials.is_empty())
}
