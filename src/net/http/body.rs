//! The bodies of requests and replies.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http_body_util::{BodyExt, Either, Full, LengthLimitError, Limited, StreamBody};
use hyper::body::Frame;
use tokio::time::timeout;

use crate::model::{Code, Refusal};

pub(crate) type Body =
    Either<Full<Bytes>, StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;

pub(crate) trait RequestBody:
    hyper::body::Body<Data = Bytes, Error: std::error::Error + Send + Sync + 'static> + Send
{
}

impl<B> RequestBody for B where
    B: hyper::body::Body<Data = Bytes, Error: std::error::Error + Send + Sync + 'static> + Send
{
}

/// The size and the time that a request's body may take.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub kib: usize,
    pub time: Duration,
}

pub(crate) const SMALL: Limit = Limit { kib: 8, time: Duration::from_secs(10) };
/// What is read and thrown away, so that a refusal reaches its caller.
pub(super) const UNWANTED: Limit = Limit { kib: 16 << 10, time: Duration::from_secs(1) };

pub(crate) async fn read(body: impl RequestBody, limit: Limit) -> Result<Bytes, Refusal> {
    if body.is_end_stream() {
        return Ok(Bytes::new());
    }
    let too_large =
        || Refusal::new(Code::TooLarge, format!("the body must be at most {} KiB", limit.kib));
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

/// Reads what is left of a body, within limits. An HTTP/2 stream that is answered before its end is
/// reset, and some clients then drop the answer, though it says why the request was refused.
pub(crate) async fn discard(body: impl RequestBody) {
    let mut rest = pin!(Limited::new(body, UNWANTED.kib << 10));
    let _ = timeout(UNWANTED.time, async { while let Some(Ok(_)) = rest.frame().await {} }).await;
}
