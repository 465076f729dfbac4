//! Queries one watched server, and lists its answer. That has three steps, which a submission takes too: find the
//! server's IP, ask it, and write its listing.

use std::io::ErrorKind;

use super::address::WatchHost;
use super::{Watched, WatchedServer};
use crate::checks::{self, Answer};
use crate::config::QueryProtocol;
use crate::gate::RateLimitKind;
use crate::metrics::{CheckResult, RemovalReason};
use crate::model::{
    Endpoint, ErrorCode, Listing, ListingId, Patch, Protocol, Queried, Quotas, Refusal,
    ServerDetails,
};
use crate::registry::WriteTarget;

/// Why a poll did not list its server. Each kind has a sentence for admins.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum PollFailure {
    /// Nothing came back. That is also how it looks when the tracker's own network is down.
    Silent(String),
    /// The server's port is closed or has another program, or its name does not exist.
    Missed(String),
    /// The server must not be listed, or must not be asked.
    Refused(String),
    /// The fault is the tracker's or the DNS's, and says nothing about the server.
    Inconclusive(String),
}

impl From<Refusal> for PollFailure {
    fn from(refusal: Refusal) -> Self {
        use ErrorCode::{AddressTaken, Banned, GameRefused, Invalid, QuotaExceeded, TextRefused};
        match refusal.code {
            AddressTaken => {
                Self::Refused("another server is listed at the address that it has".into())
            }
            Banned | GameRefused | Invalid | QuotaExceeded | TextRefused => {
                Self::Refused(refusal.detail.into())
            }
            _ => Self::Inconclusive(refusal.detail.into()),
        }
    }
}

impl Watched {
    pub(super) async fn poll(&self, server: &WatchedServer) -> Result<(), PollFailure> {
        let protocol = self.protocol(&server.game)?;
        let id = self.locate(server, protocol).await?;
        self.gate.check_server(&id, None)?;
        // The owner of a name can point it at anyone's IP at any time.
        let is_listed_there = || self.listings(server).iter().any(|listing| listing.id == id);
        if server.is_submitted
            && !is_listed_there()
            && self.gate.policy().spend(RateLimitKind::Checks, id.endpoint.ip).is_err()
        {
            return Err(PollFailure::Inconclusive("its host has reached limits.checks".into()));
        }
        let answer = self.ask(server, protocol, id.endpoint).await?;
        if !server.is_submitted {
            self.displace_submitted(server, &id).await;
        }
        Ok(self.list(server, id, &answer).await?)
    }

    /// Unlists another submitted server that has this address. Its owner may have pointed its name there after it showed
    /// its code, so it gives way to an admin's server, and to one that has just shown a code.
    pub(super) async fn displace_submitted(&self, server: &WatchedServer, id: &ListingId) {
        let is_another =
            |it: &Listing| it.protocol == Protocol::Watched && it.stable_id() != Some(server.id);
        if let Some(holder) = self.registry.listing(id).filter(is_another)
            && let Some(id) = holder.stable_id()
            && let Ok(Some((WatchedServer { is_submitted: true, .. }, _))) =
                Box::pin(self.stored(id)).await
        {
            Box::pin(self.remove_listings(vec![holder], RemovalReason::Replaced)).await;
        }
    }

    /// Returns the address at which players reach the server. It is never one that the tracker must not contact.
    pub(super) async fn locate(
        &self,
        server: &WatchedServer,
        protocol: QueryProtocol,
    ) -> Result<ListingId, PollFailure> {
        let (address, game) = (&server.target.address, server.game.clone());
        let port = address.port.map_or(protocol.default_port(), |port| port.get());
        let candidates = match &address.host {
            WatchHost::Ip(ip) => vec![Endpoint { ip: *ip, port }],
            WatchHost::Name(name) => {
                let listed = self.listings(server).pop().map(|listing| listing.id.endpoint);
                let found =
                    Box::pin(self.querier.resolver.resolve(protocol, name, address.port.is_some()))
                        .await;
                let mut all = match found {
                    Ok(found) => Vec::from_iter(
                        found
                            .ips
                            .iter()
                            .map(|&ip| Endpoint { ip, port: found.port.unwrap_or(port) }),
                    ),
                    // While the DNS gives no answer, the server is asked where it was.
                    Err(error) => vec![listed.ok_or_else(|| {
                        PollFailure::Inconclusive(format!("cannot look up {name}: {error}"))
                    })?],
                };
                // A server with several addresses stays at the one that it is listed at.
                all.sort_by_key(|&endpoint| Some(endpoint) != listed);
                all
            }
        };
        let policy = self.gate.policy();
        match (candidates.iter().find(|it| policy.may_check(it.ip)), candidates.first()) {
            (Some(&endpoint), _) => Ok(ListingId { endpoint, game }),
            (None, Some(private)) => Err(PollFailure::Refused(format!(
                "{} is not a public address, so it is not asked; set checks.allow_private if it should be",
                private.ip
            ))),
            (None, None) => Err(PollFailure::Missed("the DNS has no address for its name".into())),
        }
    }

    pub(super) async fn ask(
        &self,
        server: &WatchedServer,
        protocol: QueryProtocol,
        endpoint: Endpoint,
    ) -> Result<Answer, PollFailure> {
        let target = Endpoint {
            port: server.target.query_port.map_or(endpoint.port, |port| port.get()),
            ..endpoint
        };
        let answer = self
            .querier
            .query(&server.game, protocol, target, server.target.address.hostname())
            .await;
        let result = match &answer {
            Ok(_) => CheckResult::Reachable,
            Err(error) if checks::is_miss(error) => CheckResult::Unreachable,
            Err(_) => CheckResult::Failed,
        };
        self.metrics.watched.queries[result].inc();
        answer.map_err(|error| match error.kind() {
            _ if !checks::is_miss(&error) => {
                PollFailure::Inconclusive(format!("the tracker cannot send to {target}: {error}"))
            }
            ErrorKind::ConnectionRefused => PollFailure::Missed(format!(
                "nothing listens at {target}; is it running, and is that its query port?"
            )),
            ErrorKind::TimedOut | ErrorKind::HostUnreachable => PollFailure::Silent(format!(
                "{target} does not answer; check its firewall, and its query port"
            )),
            _ => PollFailure::Missed(format!(
                "{target} answers, but not as a server of the kind \"{protocol}\" does"
            )),
        })
    }

    /// Makes the server's listing show its answer, with no write to the store if it already does.
    pub(super) async fn list(
        &self,
        server: &WatchedServer,
        id: ListingId,
        answer: &Answer,
    ) -> Result<(), Refusal> {
        let (mut current, moved): (Vec<_>, _) =
            self.listings(server).into_iter().partition(|it| it.id == id);
        let queried = Queried {
            hostname: server.target.address.hostname().cloned(),
            query_port: server
                .target
                .query_port
                .map(|port| port.get())
                .filter(|&port| port != id.endpoint.port),
            ..Queried::default()
        };
        let to_patch = |known: &ServerDetails| Patch {
            mode: Some(answer.tidy_mode()),
            ..answer.to_patch(known, queried)
        };
        match current.pop() {
            Some(listing) => self.update(&listing, to_patch(&listing.details)).await?,
            None => {
                let fields = Patch { id: Some(server.id), ..to_patch(&ServerDetails::blank()) };
                let quotas = (!server.is_submitted).then_some(Quotas::UNLIMITED);
                Box::pin(self.registry.register_watched(id, server.key(), fields, quotas)).await?;
            }
        }
        if !moved.is_empty() {
            Box::pin(self.remove_listings(moved, RemovalReason::Replaced)).await;
        }
        Ok(())
    }

    async fn update(&self, listing: &Listing, patch: Patch) -> Result<(), Refusal> {
        if listing.details.patched(patch.clone()) != listing.details {
            return Box::pin(self.registry.heartbeat(
                &WriteTarget::of(listing),
                patch.into(),
                None,
            ))
            .await
            .map(drop);
        }
        let (ListingId { endpoint, game }, now) = (&listing.id, self.mirror.clock.monotonic_now());
        self.registry
            .renew(game.as_str(), *endpoint, now, |it| it.registration == listing.registration);
        Ok(())
    }

    /// Returns the server's listings. It has two only for a moment, after its name has moved to another IP.
    pub(crate) fn listings(&self, server: &WatchedServer) -> Vec<Listing> {
        let mut listings = self.registry.listings_with_id(&server.game, Some(server.id));
        listings.retain(|listing| listing.protocol == Protocol::Watched);
        listings
    }

    pub(super) async fn unlist(&self, listings: Vec<Listing>) {
        self.remove_listings(listings, RemovalReason::Unlisted).await;
    }

    /// An error is ignored, because the server's next poll, or the search for strays, finds the listing again.
    pub(super) async fn remove_listings(&self, listings: Vec<Listing>, why: RemovalReason) {
        let _ = self
            .registry
            .remove_all(listings.into_iter().map(|listing| (listing, None)), why)
            .await;
    }
}
