//! Tells a console how soon it may ask again.
//!
//! A search costs microseconds on a small tracker and most of a second among a million servers, so
//! no one interval would keep the first current and the second idle.

use cpu_time::ThreadTime;
use http::HeaderValue;

use crate::model::Refusal;
use crate::net::http::reply::Reply;

const POLL_AFTER: &str = "muster-poll-after";
/// A caller who waits this many times a request's work takes a third of a percent of a core.
const REST: u32 = 300;

/// `answer` must do its work on this thread.
pub(super) fn timed(answer: impl FnOnce() -> Result<Reply, Refusal>) -> Result<Reply, Refusal> {
    // Processor time, so that a wait for a slow store does not count.
    let before = ThreadTime::now();
    let mut reply = answer()?;
    let rest = before.elapsed() * REST;
    reply.headers_mut().insert(POLL_AFTER, HeaderValue::from(rest.as_secs()));
    Ok(reply)
}
