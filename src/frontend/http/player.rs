//! Helpers for read requests, which parse queries and find servers while charging the work to the client.

use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::directory::{ListQuery, ServerSelector};
use crate::gate::RateLimitKind;
use crate::model::{ErrorCode, Game, IdOrAddress, Ip, Listing, Refusal};
use crate::scheduler::{Requester, time_for};
use crate::tracker::Tracker;

/// A query string of up to this many bytes is parsed directly, without the scheduler. That takes so little
/// time that counting the request against the rate limit already covers it.
const SHORT_PARAMETERS: usize = 1024;
/// The worst-case time to parse one byte of a query string and normalize it for matching.
const NANOSECONDS_PER_BYTE: u64 = 200;

/// The client of a request for a list, an event stream, a page or a join.
pub(super) struct Player<'a> {
    pub tracker: &'a Tracker,
    pub ip: Ip,
}

impl Player<'_> {
    /// Returns the scheduler's handle for this client, which charges CPU time to its `limits.lists` rate
    /// limit.
    pub(super) fn requester(&self) -> Requester {
        self.tracker.gate().policy().requester(RateLimitKind::Lists, self.ip)
    }

    /// Runs `work` through the scheduler as a single step, and charges its CPU time to this client. `longest`
    /// is the worst-case running time, which the scheduler uses to decide where to run it.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        longest: Duration,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        // The future is boxed, so that it does not enlarge the futures of requests that never reach this
        // call.
        Box::pin(self.tracker.directory().scheduler().run_step(&self.requester(), longest, work))
            .await
    }

    /// Calls `read` on a URL's query string. A long query string is parsed through the scheduler.
    pub(super) async fn read_parameters<T: Send + 'static>(
        &self,
        parameters: Option<&str>,
        read: impl FnOnce(&str) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let parameters = parameters.unwrap_or_default();
        if parameters.len() <= SHORT_PARAMETERS {
            return read(parameters);
        }
        let parameters = parameters.to_owned();
        self.run(time_for(parameters.len(), NANOSECONDS_PER_BYTE), move || read(&parameters))
            .await?
    }

    /// Parses a URL's query string into a list query for `game`, with this client's location for `sort=near`.
    pub(super) async fn query(
        &self,
        game: Game,
        parameters: Option<&str>,
    ) -> Result<ListQuery, Refusal> {
        let query =
            self.read_parameters(parameters, |text| ListQuery::new(game).with_parameters(text));
        Ok(self.locate(query.await?))
    }

    /// Adds this client's location to the query, if the query needs it to sort by distance.
    pub(super) fn locate(&self, query: ListQuery) -> ListQuery {
        query.asked_from(|| self.tracker.directory().location(self.ip))
    }

    /// Finds a server by its id, address or join code. Look-ups by join code are subject to the limits on
    /// wrong codes, and a code that matches no server counts against those limits.
    pub(super) async fn find(&self, game: &Game, name: &str) -> Result<Listing, Refusal> {
        let (gate, selector) = (self.tracker.gate(), name.parse()?);
        let is_code = matches!(selector, ServerSelector::Code(_));
        if is_code {
            gate.admit_code(self.ip)?;
        }
        self.tracker.directory().find(game, selector).await.inspect_err(|refusal| {
            if is_code && refusal.code == ErrorCode::NotRegistered {
                gate.count_wrong_code(self.ip);
            }
        })
    }
}

/// Parses the segment of a path that gives a server's id or address.
pub(super) fn public_server(segment: &str) -> Result<IdOrAddress, Refusal> {
    percent_decode_str(segment).decode_utf8_lossy().parse()
}
