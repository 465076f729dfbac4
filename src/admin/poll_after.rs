//! Adds the `Muster-Poll-After` header, which tells the console how many seconds to wait before it repeats a
//! request.
//!
//! A search takes microseconds on a small tracker, and most of a second with a million servers. A fixed
//! interval would either update the small tracker's console too slowly or keep the large tracker busy.

use cpu_time::ThreadTime;
use http::HeaderValue;

use crate::model::Refusal;
use crate::net::http::reply::Reply;

const POLL_AFTER: &str = "muster-poll-after";
/// The suggested wait is this many times the CPU time that the request took. A client that follows it uses a
/// third of a percent of one core.
const WAIT_FACTOR: u32 = 300;

/// Calls `answer`, and sets the header on its reply from the CPU time that it took. `answer` must do its work
/// on the calling thread, because only that thread's time is measured.
pub(super) fn timed(answer: impl FnOnce() -> Result<Reply, Refusal>) -> Result<Reply, Refusal> {
    // Measure CPU time rather than wall time, so that waiting for a slow store does not count.
    let before = ThreadTime::now();
    let mut reply = answer()?;
    let wait = before.elapsed() * WAIT_FACTOR;
    reply.headers_mut().insert(POLL_AFTER, HeaderValue::from(wait.as_secs()));
    Ok(reply)
}
