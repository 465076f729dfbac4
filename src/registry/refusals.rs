//! Converts a store's `WriteError` into the error code and message that the game server receives.

use std::time::Duration;

use super::{RETRY_AFTER_WHEN_FULL, Registry};
use crate::metrics::FaultKind;
use crate::model::{ErrorCode, Listing, ListingId, ProblemExtension, Protocol, Quota, Refusal};
use crate::store::WriteError;

impl Registry {
    pub(super) fn to_refusal(&self, error: WriteError, id: &ListingId) -> Refusal {
        let ListingId { endpoint, game } = id;
        match error {
            WriteError::NotRegistered => Refusal::new(
                ErrorCode::NotRegistered,
                format!("{endpoint} is not listed in {game}; register it"),
            ),
            WriteError::NotYours => Refusal::new(
                ErrorCode::WrongKey,
                format!(
                    "{endpoint} is listed under another key; use its latest key, or register again"
                ),
            ),
            WriteError::AddressTaken { holder, expires_in } => {
                self.address_taken(&holder, expires_in)
            }
            WriteError::Quota(quota) => {
                let limit = self.gate.policy().quotas(endpoint.ip, Some(game)).get(quota);
                let (holder, of) = match quota {
                    Quota::ServersPerIp => ("", "server(s) in this game"),
                    Quota::GamesPerIp => ("", "game(s) listed"),
                    Quota::ServersPerSubnet => ("the subnet of ", "server(s)"),
                };
                let detail = format!(
                    "{holder}{} has reached {quota}, which allows {limit} {of}; unlist some, or ask \
                     the tracker's operator to raise the limit",
                    endpoint.ip
                );
                Refusal::new(ErrorCode::QuotaExceeded, detail)
            }
            WriteError::NoSeats => Refusal::new(
                ErrorCode::ServerFull,
                "the server has too few free seats; try another, or try again later",
            ),
            WriteError::Full => Refusal::new(
                ErrorCode::Full,
                "the tracker's store is out of memory; try again later",
            )
            .retry_after(RETRY_AFTER_WHEN_FULL),
            WriteError::Damaged => {
                self.metrics.report_damage(format_args!("the record of {id}"));
                Refusal::internal(format_args!("the stored record of {id} is damaged"))
            }
            WriteError::ScriptFailed => {
                self.metrics.faults[FaultKind::Script].inc();
                Refusal::internal(format_args!("the store's script failed for {id}"))
            }
            WriteError::Unavailable => Refusal::store_unavailable(),
        }
    }

    fn address_taken(&self, holder: &Listing, expires_in: Duration) -> Refusal {
        let endpoint = holder.id.endpoint;
        if holder.protocol == Protocol::Watched {
            let detail = format!(
                "{endpoint} is already listed, as a watched server; the tracker's admins can remove it"
            );
            return Refusal::new(ErrorCode::AddressTaken, detail)
                .retry_after(RETRY_AFTER_WHEN_FULL);
        }
        let refusal = if let Some(make_claim) = self.protocol_rules(holder.protocol).claim {
            let claim =
                hex::encode(make_claim(holder, self.mirror.clock.now(), &self.gate.signer()));
            let detail = format!(
                "{endpoint} is listed under another key; wait until that listing expires, or send the \
                 bytes of `claim` over UDP from that port"
            );
            Refusal::new(ErrorCode::AddressTaken, detail).with(ProblemExtension::Claim { claim })
        } else {
            Refusal::new(
                ErrorCode::AddressTaken,
                format!("{endpoint} is already listed; wait until that listing expires"),
            )
        };
        refusal.retry_after(expires_in)
    }
}
