//! Runs the parts of a write whose cost grows with the length of its text: parsing, and checking the word
//! rules. Work that may be slow goes through the scheduler, which can move it off the async workers and
//! charges its time to the writer's rate limit.

use std::sync::Arc;
use std::time::Duration;

use super::Registry;
use crate::gate::RateLimitKind;
use crate::model::{Ip, LargeFieldValue, ListingId, Refusal, ServerDetails};
use crate::scheduler::{Requester, before_step, time_for};

/// The worst-case time per byte to parse a body, and (below) to check text against the word rules.
const NANOSECONDS_TO_PARSE: u64 = 100;
const NANOSECONDS_TO_CHECK: u64 = 1000;
/// Work whose worst case is no longer than this runs directly, without the scheduler. The request's ordinary
/// charge to the rate limit covers it.
const NEGLIGIBLE: Duration = Duration::from_micros(200);

impl Registry {
    /// Runs `parse`, a future that parses a request body from `writer`. `bytes` is the size of that body.
    pub(crate) async fn parse<T: Send + 'static>(
        &self,
        writer: Ip,
        bytes: usize,
        parse: impl Future<Output = Result<T, Refusal>> + Send + 'static,
    ) -> Result<T, Refusal> {
        let longest = time_for(bytes, NANOSECONDS_TO_PARSE);
        if longest <= NEGLIGIBLE {
            return parse.await;
        }
        let work = async move {
            before_step(longest).await;
            parse.await
        };
        // Boxing keeps this function's future small for the usual short body, which never gets here.
        Box::pin(self.scheduler.run(&self.requester(writer), work)).await?
    }

    /// Returns a refusal if any text in `details` breaks the word rules that apply to the server's game. If only
    /// some player names do, it returns the other names, which the caller must store instead.
    pub(super) async fn check_words(
        &self,
        id: &ListingId,
        details: &Arc<ServerDetails>,
    ) -> Result<Option<LargeFieldValue>, Refusal> {
        let restrictions = Arc::clone(&self.moderation.restrictions());
        let longest = time_for(restrictions.unchecked_bytes(details), NANOSECONDS_TO_CHECK);
        let (ListingId { endpoint, game }, details) = (id.clone(), details.clone());
        let check = move || {
            restrictions.check_words(&game, &details).map_err(|it| it.to_refusal(endpoint))?;
            Ok(restrictions.allowed_player_names(&game, &details))
        };
        if longest <= NEGLIGIBLE {
            return check();
        }
        Box::pin(self.scheduler.run_step(&self.requester(endpoint.ip), longest, check)).await?
    }

    fn requester(&self, writer: Ip) -> Requester {
        self.gate.policy().requester(RateLimitKind::Writes, writer)
    }
}
