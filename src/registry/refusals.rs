//! Puts a store's refusal into words for the server that is refused.

use std::time::Duration;

use super::{Registry, WHEN_FULL};
use crate::model::{Code, Extension, Listing, Quota, Refusal, ServerId};
use crate::store::WriteError;

impl Registry {
    pub(super) fn explain(&self, error: WriteError, id: &ServerId) -> Refusal {
        let ServerId { endpoint, game } = id;
        match error {
            WriteError::NotRegistered => Refusal::new(
                Code::NotRegistered,
                format!("{endpoint} is not listed in {game}; register it"),
            ),
            WriteError::NotYours => Refusal::new(
                Code::WrongKey,
                format!(
                    "{endpoint} is listed under another key; use its latest key, or register again"
                ),
            ),
            WriteError::AddressTaken { holder, expires_in } => {
                self.address_taken(&holder, expires_in)
            }
            WriteError::Quota(quota) => {
                let quotas = self.gate.policy().quotas(endpoint.ip, Some(game));
                let (holder, limit, of) = match quota {
                    Quota::ServersPerIp => ("", quotas.servers_per_ip, "server(s) in this game"),
                    Quota::GamesPerIp => ("", quotas.games_per_ip, "game(s) listed"),
                    Quota::ServersPerSubnet => {
                        ("the subnet of ", quotas.servers_per_subnet, "server(s)")
                    }
                };
                let detail = format!(
                    "{holder}{} has reached {quota}, which allows {limit} {of}; unlist some, or ask \
                     the tracker's operator to raise the limit",
                    endpoint.ip
                );
                Refusal::new(Code::QuotaExceeded, detail)
            }
            WriteError::Full => {
                Refusal::new(Code::Full, "the tracker's store is out of memory; try again later")
                    .retry_after(WHEN_FULL)
            }
            WriteError::Damaged => {
                self.metrics.report_damage(format_args!("the record of {id}"));
                Refusal::internal(format_args!("the stored record of {id} is damaged"))
            }
            WriteError::Unavailable => Refusal::store_unavailable(),
        }
    }

    fn address_taken(&self, holder: &Listing, expires_in: Duration) -> Refusal {
        let endpoint = holder.id.endpoint;
        let refusal = if let Some(make_claim) = self.terms(holder.protocol).claim {
            let claim =
                hex::encode(make_claim(holder, self.mirror.clock.now(), &self.gate.signer()));
            let detail = format!(
                "{endpoint} is listed under another key; wait until that listing expires, or send the \
                 bytes of `claim` over UDP from that port"
            );
            Refusal::new(Code::AddressTaken, detail).with(Extension::Claim { claim })
        } else {
            Refusal::new(
                Code::AddressTaken,
                format!("{endpoint} is already listed; wait until that listing expires"),
            )
        };
        refusal.retry_after(expires_in)
    }
}
