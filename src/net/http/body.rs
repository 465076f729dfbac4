//! Defines the body types of requests and replies, and reads request bodies within size and time limits.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http::Version;
use http::header::EXPECT;
use http::request::Parts;
use http_body_util::{BodyExt, Either, Full, LengthLimitError, Limited, StreamBody};
use hyper::body::Frame;
use tokio::time::timeout;

use crate::model::{ErrorCode, Refusal};

pub(crate) type ReplyBody =
    Either<Full<Bytes>, StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;

pub(crate) trait RequestBody:
    hyper::body::Body<Data = Bytes, Error: std::error::Error + Send + Sync + 'static> + Send
{
}

impl<B> RequestBody for B where
    B: hyper::body::Body<Data = Bytes, Error: std::error::Error + Send + Sync + 'static> + Send
{
}

/// The maximum size of a request body, and the maximum time to wait for all of it.
#[derive(Clone, Copy)]
pub(crate) struct BodyLimit {
    pub kib: usize,
    pub time: Duration,
}

pub(crate) const SMALL: BodyLimit = BodyLimit { kib: 8, time: Duration::from_secs(10) };
/// The limits on reading and discarding a body that the handler did not read. Draining it ensures that the
/// client receives the error reply instead of a reset.
pub(super) const DRAIN_LIMIT: BodyLimit = BodyLimit { kib: 16 << 10, time: Duration::from_secs(1) };

pub(crate) async fn read(body: impl RequestBody, limit: BodyLimit) -> Result<Bytes, Refusal> {
    if body.is_end_stream() {
        return Ok(Bytes::new());
    }
    let too_large =
        || Refusal::new(ErrorCode::TooLarge, format!("the body must be at most {} KiB", limit.kib));
    if body.size_hint().lower() > (limit.kib as u64) << 10 {
        return Err(too_large());
    }
    match timeout(limit.time, Limited::new(body, limit.kib << 10).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(Refusal::invalid("the body was cut short")),
        Err(_) => Err(Refusal::invalid(format_args!(
            "the body must arrive within {} s",
            limit.time.as_secs()
        ))),
    }
}

/// Reads and discards the rest of a request body, within [`DRAIN_LIMIT`]. Returns true if it reached the end.
///
/// If an HTTP/2 request is answered before its body has ended, the stream is reset, and some clients then
/// drop the reply that explains the error. In HTTP/1.1, an unread body prevents reuse of the connection.
pub(crate) async fn discard(
    head: &Parts,
    body: impl RequestBody,
    refusal: Option<ErrorCode>,
) -> bool {
    let is_worth_reading = match head.version {
        Version::HTTP_2 => true,
        // A client that sent `Expect: 100-continue` sends its body only once we start reading. If the request
        // is refused, do not ask for that body. Do not read a body that is too large either.
        Version::HTTP_11 => refusal
            .is_none_or(|code| code != ErrorCode::TooLarge && !head.headers.contains_key(EXPECT)),
        _ => false,
    };
    let mut rest = pin!(Limited::new(body, DRAIN_LIMIT.kib << 10));
    let read_to_end = async {
        loop {
            match rest.frame().await {
                Some(Ok(_)) => {}
                end => return end.is_none(),
            }
        }
    };
    is_worth_reading && timeout(DRAIN_LIMIT.time, read_to_end).await.unwrap_or(false)
}
