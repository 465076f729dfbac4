//! What the client's transports have in common.

use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;

pub(crate) type RequestBody = UnsyncBoxBody<Bytes, Infallible>;
pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Above the largest reply that a tracker makes, which is an export of full block lists.
pub(super) const MAX_REPLY_BYTES: usize = 1 << 30;
