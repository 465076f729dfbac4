//! Makes one check of a registered server, and stores the result in its listing.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::Instant;

use super::{ReachabilityChecker, enet, is_miss, probe, schedule};
use crate::config::{CheckMethod, QueryProtocol};
use crate::metrics::CheckResult;
use crate::model::{
    Endpoint, ErrorCode, Listing, ListingId, Patch, Protocol, Queried, RegistrationId,
};
use crate::registry::WriteTarget;

impl ReachabilityChecker {
    /// Returns the server's registration and a cooldown, during which the server is not queued again even if it still
    /// has no result.
    pub(super) async fn check(
        self,
        listing: Listing,
        method: CheckMethod,
    ) -> (RegistrationId, Duration) {
        let started = Instant::now();
        let (result, mut patch) = match self.reach(&listing, &method).await {
            Ok(patch) => (CheckResult::Reachable, patch),
            Err(error) if is_miss(&error) => (CheckResult::Unreachable, without_answer(false)),
            Err(error) => {
                tracing::warn!("cannot check {}: {error}", listing.id);
                self.metrics.checks[CheckResult::Failed].inc();
                return (listing.registration, schedule::AFTER_FAILURE);
            }
        };
        self.metrics.checks[result].inc();
        if patch.reachable != listing.details.reachable() {
            patch.round_trip_ms = started.elapsed().as_millis().try_into().ok();
        }
        self.store(&listing, patch).await;
        (listing.registration, Duration::ZERO)
    }

    async fn reach(&self, listing: &Listing, method: &CheckMethod) -> io::Result<Patch> {
        let Endpoint { ip, port } = listing.id.endpoint;
        let question = match method {
            CheckMethod::Query(protocol) => return self.query(listing, *protocol).await,
            CheckMethod::Tcp => None,
            CheckMethod::Udp(payload) => Some((
                payload.0.clone(),
                self.registry.protocol_rules(listing.protocol).make_disconnect,
            )),
            CheckMethod::Enet => Some((enet::connect(), enet::disconnect as _)),
        };
        let (_socket, target) =
            (self.querier.reserve_socket().await, SocketAddr::new(ip.get(), port));
        match question {
            Some((datagram, make_disconnect)) => {
                probe::ask(target, &datagram, make_disconnect).await?
            }
            None => probe::connect(target).await?,
        }
        Ok(without_answer(true))
    }

    async fn query(&self, listing: &Listing, protocol: QueryProtocol) -> io::Result<Patch> {
        let Listing { id: ListingId { endpoint, game }, details, .. } = listing;
        let mut hostname = details.claimed_hostname();
        if let Some(name) = hostname {
            // While the DNS gives no answer, the last verdict stands.
            let leads_here =
                Box::pin(self.querier.resolver.leads_to(protocol, name, endpoint.ip)).await;
            hostname =
                hostname.filter(|_| leads_here.unwrap_or(hostname == details.verified_hostname()));
        }
        let query_port = details.query_port().filter(|&port| port != endpoint.port);
        let target = Endpoint { port: query_port.unwrap_or(endpoint.port), ..*endpoint };
        let mut answer = self.querier.query(game, protocol, target, hostname).await?;
        // Quake III's own lists choose servers by this field, in which such a server has its protocol's number.
        if listing.protocol == Protocol::Quake3 {
            answer.version = None;
        }
        Ok(answer.to_patch(
            details,
            Queried { hostname: hostname.cloned(), query_port, ..Queried::default() },
        ))
    }

    /// A failed write is ignored: the listing keeps its old result, or none, and is checked again when it is next due.
    async fn store(&self, listing: &Listing, patch: Patch) {
        let Patch { players, max_players, bots, reachable, .. } = patch;
        let write = async |patch: Patch| {
            if listing.details.patched(patch.clone()) == listing.details {
                return Ok(());
            }
            self.registry.patch_fields(&WriteTarget::of(listing), patch).await.map(drop)
        };
        // A server whose answer breaks a word rule keeps the text that it had, but cannot keep false counts that way.
        if write(patch).await.is_err_and(|refusal| refusal.code == ErrorCode::TextRefused) {
            let queried = Some(Some(listing.details.queried().cloned().unwrap_or_default().into()));
            let _ =
                write(Patch { players, max_players, bots, reachable, queried, ..Patch::default() })
                    .await;
        }
    }
}

fn without_answer(is_reachable: bool) -> Patch {
    Patch { reachable: Some(is_reachable), queried: Some(None), ..Patch::default() }
}
